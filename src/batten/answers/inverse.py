"""`inverse_predict`: the input at which a one-input model gives each reading."""

import numpy as np

from batten.answers.calibration import Calibration
from batten.answers.new_weights import infer_weights
from batten.arrays import Array
from batten.errors import InputError, collect_warnings
from batten.models.result import Result

_GRID = 1001


def calibration_of(result: Result, ends: Array | None = None) -> Calibration:
    """The model's curve over the data's range, or between two ends."""
    model, survey = result.model, result.model.survey
    if (
        len(survey.low) != 1
        or len(result.targets) != 1
        or result.schema.is_indicator.any()
        or result.classes is not None
    ):
        raise InputError("inverse_predict needs a curve with one numeric input and one target.")
    low, high = (survey.low[0], survey.high[0]) if ends is None else np.sort(ends)
    seen = survey.rows.X[:, 0]

    def curve(x: Array) -> Array:
        with collect_warnings():
            return model.predict(x[:, None])[:, 0]

    return Calibration(curve, np.union1d(np.linspace(low, high, _GRID), seen[(low < seen) & (seen < high)]))


def inverse_limits(
    result: Result,
    curve: Calibration,
    readings: Array,
    roots: Array,
    level: float,
    kind: str,
    weights: Array | None,
) -> Array:
    """Without `weights`, a reading's weight is inferred from the training weights."""
    inferred = weights is None and kind == "prediction"
    law = infer_weights(result.model.survey, result.model.predict) if inferred else None

    def band(x: Array, given: Array) -> Array:
        return result.interval(x[:, None], level, kind, law(x[:, None]) if law else given)[:, :, 0]

    return curve.limits(band, readings, roots, np.ones(len(roots)) if weights is None else weights)
