"""The weight of a new row, which its prediction interval needs, inferred from the training rows' weights.

The logarithm of the weights is smoothed against each input and each fitted target in turn, and the law with
the least leave-one-out error wins. A straight line in logarithms holds 1/x, 1/x² and 1/y² exactly.
"""

from collections.abc import Callable, Iterator
from dataclasses import field, replace
from functools import partial

import numpy as np

from batten.arrays import Array, Matrix, coarse, dense, positive
from batten.errors import BattenWarning, InputError, collect_warnings, warn
from batten.linalg.survey import Survey
from batten.records import stored
from batten.values import frozen
from batten.wording import option

OfRows = Callable[[Matrix], Array]

MOST_DRIVERS = 30  # with more, only the fitted values are tried
_PIECES = (1, 2, 4, 8)
_CLEARLY_BETTER = 0.9
_LAWLIKE = 0.02  # whole numbers are precisions if a law leaves less than this share of their variance
_EXACT = 1e-8


class AssumedWeight(BattenWarning):
    """A prediction interval rests on a weight that was not given."""


@stored("weight_law", "level assumed columns logged knots centre slopes ceiling")
@frozen
class WeightLaw:
    """log w = level + (Z − centre)·slopes, up to `ceiling`. `assumed` ends the warning that goes with it.

    Z holds some `columns` of the drivers, as logarithms where they are `logged`, and a hinge at each knot.
    """

    level: float = 0.0
    assumed: str = ""
    columns: tuple[int, ...] = ()
    logged: Array | bool = False
    knots: Array = field(default_factory=lambda: np.empty(0))
    centre: Array = field(default_factory=lambda: np.empty(0))
    slopes: Array = field(default_factory=lambda: np.empty(0))
    ceiling: float = 300.0

    def design(self, drivers: Array) -> Array:
        values = drivers[:, list(self.columns)]
        values = np.where(self.logged, np.log(np.maximum(np.abs(values), 1e-300)), values)
        return np.c_[values, np.maximum(values - self.knots, 0)] if len(self.knots) else values

    def fitted(self, drivers: Array, logs: Array) -> tuple["WeightLaw", float]:
        """The law of this shape for these log weights, and its leave-one-out variance."""
        columns, gaps = self.design(drivers), logs - logs.mean()
        centre, size = columns.mean(axis=0), positive(np.ptp(columns, axis=0))
        scaled = (columns - centre) / size
        inverse = np.linalg.pinv(scaled)
        residuals = gaps - scaled @ (inverse @ gaps)
        one_less_leverage = 1 - 1 / len(logs) - np.einsum("ij,ji->i", scaled, inverse)
        error = (
            float(np.mean((residuals / one_less_leverage) ** 2)) if one_less_leverage.min() > 1e-9 else np.inf
        )
        # A new row's variance is the mean of 1/w, which scatter about the law raises.
        level = float(logs.mean() - np.log(np.mean(np.exp(-residuals))))
        ceiling = 300.0 if error < _EXACT else float(coarse(logs.max(), 1.0, np.ceil))
        return replace(self, level=level, centre=centre, slopes=inverse @ gaps / size, ceiling=ceiling), error

    def __call__(self, predict: OfRows, X: Matrix) -> Array:
        if not self.columns:
            return np.full(X.shape[0], np.exp(self.level))
        logs = self.level + (self.design(_drivers(predict, X)) - self.centre) @ self.slopes
        return np.exp(np.clip(logs, -300, self.ceiling))


def _drivers(predict: OfRows, X: Matrix) -> Array:
    """The inputs, unless they are many, and then the fitted values."""
    with collect_warnings():
        return np.c_[dense(X), predict(X)] if X.shape[1] <= MOST_DRIVERS else predict(X)


def _shapes(drivers: Array, inputs: int) -> Iterator[WeightLaw]:
    """Laws to fit, simplest first. `drivers` holds that many inputs, and then the fitted values."""
    nonzero, varying = np.asarray(drivers.all(axis=0)), np.flatnonzero(np.ptp(drivers, axis=0)).tolist()
    for pieces in _PIECES:
        for j in varying:
            for logged in (True, False) if nonzero[j] else (False,):
                line = WeightLaw(columns=(j,), logged=logged)
                if len(levels := np.unique(line.design(drivers))) > pieces:
                    knots = np.quantile(levels, np.arange(1, pieces) / pieces)
                    yield replace(line, knots=coarse(knots, levels.std()))
    if len(plane := [j for j in varying if j < inputs]) > 1:
        yield WeightLaw(columns=tuple(plane), logged=nonzero[plane])
        yield WeightLaw(columns=tuple(plane))


def weight_law(survey: Survey, predict: OfRows) -> WeightLaw:
    """Whole numbers that follow no law are counts, and a new row then counts once. Unused inputs drive no law."""
    if survey.outline is not None and survey.outline.weight_law is not None:
        return survey.outline.weight_law
    if survey.filled or (survey.weight == survey.n and survey.log_weight == 0):
        return WeightLaw()
    rows, mean = survey.blanked().rows, survey.weight / survey.n
    weights, inputs = rows.full_weights, rows.width if rows.width <= MOST_DRIVERS else 0
    if len(rows) < 2 or not np.ptp(weights):
        return WeightLaw(float(np.log(mean)), f"taken to be {mean:.4g}, like the training rows'")
    known, logs = _drivers(predict, rows.X), np.log(weights)
    best, least = _, flat = WeightLaw().fitted(known, logs)
    for shape in _shapes(known, inputs):
        if least > _EXACT and (found := shape.fitted(known, logs))[1] < _CLEARLY_BETTER * least:
            best, least = found
    lawlike = least < _LAWLIKE * flat and len(np.unique(weights)) > 3
    if (weights == np.round(weights)).all() and not lawlike:
        counts = "taken to be 1, since the training weights look like counts"
        return WeightLaw(assumed=counts if weights.min() > 1 else "")
    return replace(best, assumed="inferred from how the training weights vary")


def infer_weights(survey: Survey, predict: OfRows) -> OfRows:
    """Return the function that gives new rows their weights, and warn of what it assumes.

    `predict` gives the fitted values, rows by targets.
    """
    if (law := weight_law(survey, predict)).assumed:
        warn(
            AssumedWeight(
                f"The fit is weighted, and a new row's weight was not given, so it is {law.assumed}. "
                f"To set it, give {option('weight', python='sample_weight')}."
            )
        )
    return partial(law, predict)


def complete_weights(survey: Survey, predict: OfRows, X: Matrix, given: Array | None) -> Array:
    """The weights of the rows of X: as `given`, and inferred where that is None, NaN or 0."""
    weights = np.zeros(X.shape[0]) if given is None else np.array(given, dtype=np.float64)
    if (bad := (weights < 0) | np.isinf(weights)).any():
        raise InputError(f"A new row's weight is {weights[bad][0]:g}. It must be finite and above 0.")
    unknown = np.flatnonzero(~(weights > 0))
    if len(unknown):
        weights[unknown] = infer_weights(survey, predict)(X if len(unknown) == len(weights) else X[unknown])
    return weights
