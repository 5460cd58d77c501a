"""The weight of a new row, which its prediction interval needs, inferred from the training rows' weights.

The logarithm of the weights is smoothed against each input and each fitted target in turn, and the law with
the least leave-one-out error wins. A straight line in logarithms holds 1/x, 1/x² and 1/y² exactly.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from batten.arrays import Array, Matrix, dense, positive
from batten.errors import BattenWarning, InputError, collect_warnings, warn
from batten.linalg.survey import Survey
from batten.wording import option

OfRows = Callable[[Matrix], Array]

_MOST_INPUTS = 30  # with more, only the fitted values are tried
_PIECES = (1, 2, 4, 8)
_CLEARLY_BETTER = 0.9
_LAWLIKE = 0.02  # whole numbers are precisions if a law leaves less than this share of their variance
_EXACT = 1e-8


class AssumedWeight(BattenWarning):
    """A prediction interval rests on a weight that was not given."""


def _constant(drivers: Array) -> Array:
    return np.empty((len(drivers), 0))


def _logarithms(values: Array) -> Array:
    return np.log(np.maximum(np.abs(values), 1e-300))


def _broken_line(column: int, scale: Callable[[Array], Array], knots: Array, drivers: Array) -> Array:
    values = scale(drivers[:, [column]])
    return np.c_[values, np.maximum(values - knots, 0)]


def _plane(count: int, logged: Array, drivers: Array) -> Array:
    return np.where(logged, _logarithms(drivers), drivers)[:, :count]


def _designs(drivers: Array, inputs: int) -> Iterator[Callable[[Array], Array]]:
    """Columns to regress on, simplest first. `drivers` holds that many inputs, and then the fitted values."""
    nonzero = np.asarray(drivers.all(axis=0))
    for pieces in _PIECES:
        for j in np.flatnonzero(np.ptp(drivers, axis=0)).tolist():
            for scale in (_logarithms, np.positive) if nonzero[j] else (np.positive,):
                levels = np.unique(scale(drivers[:, j]))
                if len(levels) > pieces:
                    yield partial(_broken_line, j, scale, np.quantile(levels, np.arange(1, pieces) / pieces))
    if inputs > 1:
        yield partial(_plane, inputs, nonzero)
        yield partial(_plane, inputs, nonzero & False)


@dataclass(frozen=True)
class _Law:
    """`error` is the leave-one-out variance of the log weights, and `ceiling` the greatest one to predict."""

    design: Callable[[Array], Array]
    centre: Array
    slopes: Array
    level: float
    error: float
    ceiling: float

    @staticmethod
    def of(design: Callable[[Array], Array], drivers: Array, logs: Array) -> "_Law":
        columns, gaps = design(drivers), logs - logs.mean()
        centre, size = columns.mean(axis=0), positive(np.ptp(columns, axis=0))
        scaled = (columns - centre) / size
        inverse = np.linalg.pinv(scaled)
        residuals = gaps - scaled @ (inverse @ gaps)
        slack = 1 - 1 / len(logs) - np.einsum("ij,ji->i", scaled, inverse)
        error = float(np.mean((residuals / slack) ** 2)) if slack.min() > 1e-9 else np.inf
        # A new row's variance is the mean of 1/w, which scatter about the law raises.
        level = float(logs.mean() - np.log(np.mean(np.exp(-residuals))))
        return _Law(
            design, centre, inverse @ gaps / size, level, error, 300 if error < _EXACT else logs.max()
        )

    def __call__(self, drivers: Array) -> Array:
        logs = self.level + (self.design(drivers) - self.centre) @ self.slopes
        return np.exp(np.clip(logs, -300, self.ceiling))


def _assume(what: str) -> None:
    warn(
        AssumedWeight(
            f"The fit is weighted, and a new row's weight was not given, so it is {what}. "
            f"To set it, give {option('weight', python='sample_weight')}."
        )
    )


def _everywhere(weight: float, X: Matrix) -> Array:
    return np.full(X.shape[0], weight)


def infer_weights(survey: Survey, predict: OfRows) -> OfRows:
    """Return the function that gives new rows their weights, and warn of what it assumes.

    `predict` gives the fitted values, rows by targets. Whole numbers that follow no law are counts, and a
    new row then counts once.
    """
    rows, mean = survey.rows, survey.weight / survey.n
    weights, inputs = rows.full_weights, rows.width if rows.width <= _MOST_INPUTS else 0
    if survey.weight == survey.n and survey.log_weight == 0:
        return partial(_everywhere, 1.0)
    if len(rows) < 2 or not np.ptp(weights):
        _assume(f"taken to be {mean:.4g}, like the training rows'")
        return partial(_everywhere, mean)

    def drivers(X: Matrix) -> Array:
        with collect_warnings():
            return np.c_[dense(X), predict(X)] if inputs else predict(X)

    known, logs = drivers(rows.X), np.log(weights)
    best = flat = _Law.of(_constant, known, logs)
    for design in _designs(known, inputs):
        if best.error > _EXACT and (law := _Law.of(design, known, logs)).error < _CLEARLY_BETTER * best.error:
            best = law
    lawlike = best.error < _LAWLIKE * flat.error and len(np.unique(weights)) > 3
    if (weights == np.round(weights)).all() and not lawlike:
        if weights.min() > 1:
            _assume("taken to be 1, since the training weights look like counts")
        return partial(_everywhere, 1.0)
    _assume("inferred from how the training weights vary")
    return lambda X: best(drivers(X))


def complete_weights(survey: Survey, predict: OfRows, X: Matrix, given: Array | None) -> Array:
    """The weights of the rows of X: as `given`, and inferred where that is None, NaN or 0."""
    weights = np.zeros(X.shape[0]) if given is None else np.array(given, dtype=np.float64)
    if (bad := (weights < 0) | np.isinf(weights)).any():
        raise InputError(f"A new row's weight is {weights[bad][0]:g}. It must be finite and above 0.")
    unknown = np.flatnonzero(~(weights > 0))
    if len(unknown):
        weights[unknown] = infer_weights(survey, predict)(X if len(unknown) == len(weights) else X[unknown])
    return weights
