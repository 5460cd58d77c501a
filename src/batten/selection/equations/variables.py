"""The forms that each input may take in an equation, and what each form costs.

Costs are in units of −2 log likelihood. Everything here looks at the inputs alone, never at the target.
"""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array, positive
from batten.selection.swings import LEVERAGE_LIMIT

PLAIN, LOG, ROOT, INVERSE = range(4)
FORMS = 4
"""Forms are centred. A form plus `FORMS` is the same form measured from its own zero."""

_FORM_COSTS = np.array([[0.0, 4.0, 6.0, 6.0], [5.0, 0.0, 8.0, 8.0]])
_EDGE_COST = 6.0
_LEAST_RATIO = 1.1
_GRID = np.linspace(-1.1, 1.1, 23)


def _transformed(X: Array) -> Array:
    """Forms by inputs by rows, with 0 where a form does not exist."""
    safe = np.where(X.T > 0, X.T, 1.0)
    return np.stack([X.T, np.log(safe), np.sqrt(np.maximum(X.T, 0)), 1 / safe])


def _steady_degrees(levels: Array, counted: Array, most: int) -> Array:
    """The highest degree, 1 at least, whose leverage stays low between and just beyond levels in [−1, 1]."""
    powers, power, moments = np.arange(most + 1), counted * np.ones_like(levels), []
    for _ in range(2 * most + 1):
        moments.append(power.sum(axis=-1))
        power = power * levels
    hankel = np.stack(moments, axis=-1)[..., powers + powers[:, None]] + 1e-9 * np.eye(most + 1)
    orthonormal = np.linalg.inv(np.linalg.cholesky(hankel)) @ _GRID ** powers[:, None]
    leverage = np.square(orthonormal).cumsum(axis=-2).max(axis=-1)
    return np.maximum((leverage <= LEVERAGE_LIMIT).sum(axis=-1) - 1, 1)


@dataclass(frozen=True)
class Numbers:
    """The numeric inputs. Arrays are forms by inputs, and `costs` has a first axis: off and on a log scale.

    A form is `anchored` where its zero is near enough to the data to mean something, so that a power or a
    product of it may stand without its lower terms. `beyond` holds a value just past each end of each input.
    """

    units: Array
    centres: Array
    widths: Array
    costs: Array
    degrees: Array
    anchored: Array
    beyond: Array

    @staticmethod
    def of(X: Array, low: Array, high: Array, dated: Array) -> "Numbers":
        """`low` and `high` cover all rows, of which X may be a sample. A `dated` input has no true zero."""
        units = positive(np.maximum(np.abs(low), np.abs(high)))
        X, low, high = np.sort(X, axis=0) / units, low / units, high / units
        values, ends = _transformed(X), _transformed(np.stack([low, high]))
        centres, widths = values.mean(axis=2), positive(np.abs(ends[..., 1] - ends[..., 0]))
        counted = np.diff(X.T, prepend=-np.inf) > 0

        bends = (counted.sum(axis=1) > 2) & (high >= _LEAST_RATIO * low) & ~dated
        above = bends & (low > 1e-100)
        exists = np.stack([high > low, above, bends & (low >= 0), above])
        clear = low >= 0.04 * high
        decades = above & (np.abs(values[LOG, :, len(X) // 2] - ends[LOG].mean(axis=1)) < 0.2 * widths[LOG])
        costs = np.where(exists, _FORM_COSTS[:, :, None], np.inf)
        costs[0, LOG] += _EDGE_COST * ~(clear | decades)
        costs[:, INVERSE] += _EDGE_COST * ~clear
        costs[1] -= np.where(above, 0.0, _FORM_COSTS[1, PLAIN])

        most = 4 if X.shape[1] <= 2 else 3
        spread = 2 * (values[:2] - ends[:2].mean(axis=2)[..., None]) / widths[:2, :, None]
        degrees = np.ones(exists.shape, int)
        degrees[:2] = _steady_degrees(spread, counted, most)
        degrees[LOG] = np.minimum(degrees[LOG], np.where(clear | decades, most - 1, 1))

        anchored = exists & (np.abs(ends.sum(axis=2)) <= 8 * widths) & ~dated
        anchored[LOG] = False  # the zero of a logarithm depends on the units
        margin = 0.05 * (high - low)
        below = np.where(low >= 0, np.maximum(low - margin, 0.8 * low), low - margin)
        return Numbers(
            units, centres, widths, costs, degrees, anchored, np.stack([below, high + margin]) * units
        )

    def values(self, X: Array) -> Array:
        """Centred forms and then anchored ones, by inputs by rows, each of about unit size."""
        centred = (_transformed(X / self.units) - self.centres[..., None]) / self.widths[..., None]
        return np.concatenate([centred, centred + (self.anchored * self.centres / self.widths)[..., None]])
