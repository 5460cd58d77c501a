"""`inverse_predict`: the input at which a one-input model gives each reading."""

import numpy as np

from batten.answers.calibration import Calibration
from batten.answers.idle import in_play
from batten.answers.new_weights import infer_weights
from batten.arrays import Array
from batten.errors import InputError, collect_warnings
from batten.models.result import Result

_GRID = 1001


def _along(result: Result) -> int:
    """The one input that the model uses."""
    active = np.flatnonzero(in_play(result))
    if (
        len(active) != 1
        or len(result.targets) != 1
        or result.schema.is_indicator[active[0]]
        or result.classes is not None
    ):
        raise InputError("inverse_predict needs a curve with one numeric input and one target.")
    return int(active[0])


def _rows(result: Result, along: int, x: Array) -> Array:
    X = np.tile(result.model.survey.low, (len(x), 1))
    X[:, along] = x
    return X


def calibration_of(result: Result, ends: Array | None = None) -> Calibration:
    """The model's curve over the data's range, or between two ends."""
    model, survey, along = result.model, result.model.survey, _along(result)
    low, high = (survey.low[along], survey.high[along]) if ends is None else np.sort(ends)
    seen = survey.rows.X[:, along]

    def curve(x: Array) -> Array:
        with collect_warnings():
            return model.predict(_rows(result, along, x))[:, 0]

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
    inferred, along = weights is None and kind == "prediction", _along(result)
    law = infer_weights(result.model.survey, result.model.predict) if inferred else None

    def band(x: Array, given: Array) -> Array:
        X = _rows(result, along, x)
        return result.interval(X, level, kind, law(X) if law else given)[:, :, 0]

    return curve.limits(band, readings, roots, np.ones(len(roots)) if weights is None else weights)
