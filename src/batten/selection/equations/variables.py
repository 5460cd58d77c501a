"""The forms that each input may take in an equation, and what each form costs.

Costs are in units of −2 log likelihood. Everything here looks at the inputs alone, never at the target.
"""

import numpy as np

from batten.arrays import Array, positive
from batten.selection.swings import LEVERAGE_LIMIT
from batten.values import frozen

PLAIN, LOG, ROOT, INVERSE = range(4)
FORMS = 4
"""Forms are centred. A form plus `FORMS` is the same form measured from its own zero."""

_FORM_COSTS = np.array([[0.0, 4.0, 6.0, 6.0], [5.0, 0.0, 8.0, 8.0]])
_EDGE_COST = 6.0
_STARTED_COST = 8.0
_CURVED_LOG_COST = 8.0
_MOST_START = 0.03
_MARGIN = 0.1
_LEAST_RATIO = 1.1
_WAVE_LEVERAGE = 1.05
_GRID = np.linspace(-1.1, 1.1, 23)


def _transformed(X: Array, starts: Array) -> Array:
    """Forms by inputs by rows. Where a form does not exist, its values are finite and mean nothing."""
    x = np.maximum(X.T, 1e-100)
    return np.stack([X.T, np.log(x + starts[:, None]), np.sqrt(np.maximum(X.T, 0)), 1 / x])


def _start(levels: Array) -> float:
    """The c of log(x + c) that centres the distinct values of an input that runs from 0 to 1."""
    middle = float(levels[(len(levels) - 1) // 2] + levels[len(levels) // 2]) / 2
    return float(f"{np.clip(middle**2 / max(1 - 2 * middle, 1e-9), 1e-6, _MOST_START):.0e}")


def _steady_degrees(levels: Array, counted: Array, most: int) -> Array:
    """The highest degree, 1 at least, whose leverage stays low between and just beyond levels in [−1, 1].

    A cubic or a quartic must be as well known between the levels as it is at a lone one.
    """
    powers, power, moments = np.arange(most + 1), counted * np.ones_like(levels), []
    for _ in range(2 * most + 1):
        moments.append(power.sum(axis=-1))
        power = power * levels
    hankel = np.stack(moments, axis=-1)[..., powers + powers[:, None]] + 1e-9 * np.eye(most + 1)
    orthonormal = np.linalg.inv(np.linalg.cholesky(hankel)) @ _GRID ** powers[:, None]
    leverage = np.square(orthonormal).cumsum(axis=-2)
    steady = leverage.max(axis=-1) <= LEVERAGE_LIMIT
    steady[..., 3:] &= leverage[..., 3:, 1:-1].max(axis=-1) <= _WAVE_LEVERAGE
    return np.maximum(steady.sum(axis=-1) - 1, 1)


def _costs(exists: Array, low: Array, safe_log: Array, safe_inverse: Array) -> Array:
    """Off a log scale the plain form is free, and on one the logarithm, so that power laws come first."""
    costs = np.where(exists, _FORM_COSTS[:, :, None], np.inf)
    costs[0, LOG] += _EDGE_COST * ~safe_log
    costs[:, INVERSE] += _EDGE_COST * ~safe_inverse
    costs[1] -= np.where(exists[INVERSE], 0.0, _FORM_COSTS[1, PLAIN])
    costs[:, LOG, exists[LOG] & (low == 0)] = _STARTED_COST
    return costs


@frozen
class Numbers:
    """The numeric inputs. Arrays are forms by inputs, or else have one value for each input.

    starts : what is added under the logarithm of an input that reaches 0, in multiples of `units`
    costs : with a first axis, off and on a log scale
    square_costs : what tells against a polynomial in a logarithm, unless the input spans a decade
    degrees : the highest power on offer
    anchored : whether the form's zero is near the data, so that a power or a product may lack its lower terms
    straddles : whether 0 lies well inside the input's range
    beyond : a value just past each end of each input
    """

    units: Array
    starts: Array
    centres: Array
    widths: Array
    costs: Array
    square_costs: Array
    degrees: Array
    anchored: Array
    straddles: Array
    beyond: Array

    @staticmethod
    def of(X: Array, low: Array, high: Array, dated: Array) -> "Numbers":
        """`low` and `high` cover all rows, of which X may be a sample. A `dated` input has no true zero."""
        units = positive(np.maximum(np.abs(low), np.abs(high)))
        X, low, high = np.sort(X, axis=0) / units, low / units, high / units
        counted, starts = np.diff(X.T, prepend=-np.inf) > 0, np.zeros(len(low))
        for j in np.flatnonzero(low == 0):
            starts[j] = _start(X[counted[j], j])
        values, ends = _transformed(X, starts), _transformed(np.stack([low, high]), starts)

        bends = (counted.sum(axis=1) > 2) & (low >= 0) & (high >= _LEAST_RATIO * low) & ~dated
        above = bends & (low > 1e-90)
        exists = np.stack([high > low, above | (bends & (low == 0)), bends, above])
        centres, widths = values.mean(axis=2), np.where(exists, positive(np.ptp(ends, axis=2)), np.inf)

        # A pole or a logarithm is safe if 0 is well clear of the data, or they spread evenly over decades.
        clear, middles = low >= 0.04 * high, ends.mean(axis=2)
        safe_log = (
            clear | (low == 0) | (np.abs(values[LOG, :, len(X) // 2] - middles[LOG]) < 0.2 * widths[LOG])
        )
        most, degrees = 4 if X.shape[1] <= 2 else 3, np.ones(exists.shape, int)
        spread = 2 * (values[: LOG + 1] - middles[: LOG + 1, :, None]) / widths[: LOG + 1, :, None]
        degrees[: LOG + 1] = _steady_degrees(spread, counted, most)
        degrees[LOG] = np.minimum(degrees[LOG], np.where(safe_log, most - 1, 1))

        anchored = exists & (np.abs(middles) <= 4 * widths) & ~dated
        anchored[LOG] = False  # the zero of a logarithm depends on the units
        square_costs = np.zeros(exists.shape)
        square_costs[LOG] = _CURVED_LOG_COST * (low > 0.1 * high)
        straddles = (np.abs(low + high) < (high - low) / 2) & ~dated
        margin = _MARGIN * (high - low)
        beyond = np.stack(
            [np.where(low >= 0, np.maximum(low - margin, 0.8 * low), low - margin), high + margin]
        )
        costs = _costs(exists, low, safe_log, clear)
        return Numbers(
            units, starts, centres, widths, costs, square_costs, degrees, anchored, straddles, beyond * units
        )

    def values(self, X: Array) -> Array:
        """Centred forms and then anchored ones, by inputs by rows, each of about unit size."""
        centred = (_transformed(X / self.units, self.starts) - self.centres[..., None]) / self.widths[
            ..., None
        ]
        return np.concatenate([centred, centred + (self.anchored * self.centres / self.widths)[..., None]])
