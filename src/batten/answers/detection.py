"""The limits of DIN 32645, by its calibration method. For a curve, its prediction band takes the line's place."""

import numpy as np

from batten.answers.answer import Answer
from batten.answers.calibration import Calibration
from batten.answers.standard_curve import StandardCurve
from batten.arrays import Array
from batten.errors import UnavailableError, collect_warnings
from batten.tables import Section, Table, number
from batten.values import frozen


@frozen
class DetectionLimits(Answer):
    """In the input's units. A limit that lies beyond the standards is NaN.

    decision : a blank reads above it with chance `alpha`
    detection : so much reads above the decision limit, except with chance `alpha`
    quantification : from here on the interval's half-width, at 1 − `alpha`, is at most 1/k of the estimate
    """

    decision: float
    detection: float
    quantification: float
    alpha: float

    def sections(self) -> list[Section]:
        names = ("decision", "detection", "quantification")
        rows = [[f"{name} limit", number(getattr(self, name), 4)] for name in names]
        return [Table(f"Limits of the input, by DIN 32645 at alpha = {self.alpha:g}", [], rows)]


def _first(found: Array) -> Array:
    return np.asarray(np.fmin.reduce(found, axis=1, initial=np.nan))


def detection_limits(
    curve: StandardCurve, alpha: float = 0.01, k: float = 3, replicates: float = 1
) -> DetectionLimits:
    model, blank = curve.result.model, np.zeros(1)
    if model.loss.reading_interval != "prediction" or curve.ends[0] < 0:
        raise UnavailableError(
            f"detection_limits needs measured readings, and amounts of {curve.name} from 0 upwards."
        )
    if not curve.knows(blank)[0]:
        raise UnavailableError(
            f"This model has no value at {curve.name} = 0, so it cannot say how a blank reads. Fit a line or a named "
            "curve to the low standards."
        )
    terms = (term for predictor in model.predictors for term in predictor.design.terms)
    if curve.ends[0] > 0 and (
        model.linear_form(curve.result.schema) is None or any(term.penalties for term in terms)
    ):
        raise UnavailableError(
            "A flexible curve says nothing of a blank unless it was fitted to one. Add standards at "
            f"{curve.name} = 0, or fit a line or a named curve."
        )
    grid, one_sided, two_sided = curve.among.grid, curve.band(1 - 2 * alpha), curve.band(1 - alpha)
    grid = np.union1d(np.linspace(0, grid[0], 33), grid)
    with collect_warnings(), np.errstate(all="ignore"):
        level, start = curve.values(blank)[0], curve.values(grid[[len(grid) // 3]])[0]
        reach = one_sided(blank, np.full(1, replicates))[0, int(start > level)] - level
        if not np.isfinite(reach) or start == level:
            raise UnavailableError(
                f"This model does not change with {curve.name} near 0, so it detects nothing."
            )
        decision, detection = _first(
            Calibration(curve.values, grid).solutions(level + reach * np.array([1, 2]))
        )

        def margin(x: Array) -> Array:
            widths = np.ptp(two_sided(x, np.full(len(x), replicates)), axis=1)
            return np.nan_to_num(x * np.abs(curve.slopes(x)) - k * widths / 2, nan=-np.inf)

        if len(enough := np.flatnonzero(margin(grid) >= 0)) and enough[0]:
            quantification = _first(
                Calibration(margin, grid[enough[0] - 1 : enough[0] + 1]).solutions(blank)
            )[0]
        else:
            quantification = 0.0 if len(enough) else np.nan
    quantification = np.maximum(quantification, detection)  # a band may be widest at the blank
    return DetectionLimits(float(decision), float(detection), float(quantification), alpha)
