"""The score by which equations are compared, across the scales of the target."""

from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.values import frozen

OWN, LOGGED, ROOTED = range(3)

# By kind of scale: its own cost, its cost for each row, and a factor on its terms. A root is the hardest to read.
_SCALE_COSTS = np.array([0.0, 4.0, 5.0])
_ROW_COSTS = np.array([0.0, 0.005, 0.02])
_TERM_FACTORS = np.array([1.0, 1.0, 1.3])

_LEAST_TERM_COST = 2.5
_LOG_ROWS_SHARE = 0.75
_FIRST_COST = 2.0
_TIGHT_SHARE = 0.6
_MOST_ROWS = 1000
_LEAST_RATIO = 1.1
EXACT, TIGHT = 1e-10, 0.05
"""The shares of the squares that an exact fit, and a tight one, leave."""


def _term_cost(n: int) -> float:
    return float(max(_LOG_ROWS_SHARE * np.log(min(n, _MOST_ROWS)), _LEAST_TERM_COST))


def least_t(n: int, inputs: int, size: float) -> float:
    """How many standard errors an input's plain term needs, to earn its place among `size` coefficients."""
    df = max(n - size, 1.0)
    charge = (_term_cost(n) + 2 * np.log(max(inputs, 1))) * n / df
    return float(np.sqrt(df * np.expm1(min(charge / min(n, _MOST_ROWS), 10))))


@frozen
class Target:
    """The target in multiples of `unit`, and on each kind of scale that suits it. `slopes` are log |dy/dz|.

    `noise` is the variance at weight 1, where that is known.
    """

    y: Array
    weights: Array
    unit: float
    kinds: Array
    centred: Array
    means: Array
    slopes: Array
    noise: float | None = None

    @staticmethod
    def of(y: Array, weights: Array, least: float) -> "Target":
        """`least` is the least value over all rows, of which y may be a sample."""
        unit = float(np.abs(y).max()) or 1.0
        y, weights = y / unit, weights / weights.max()
        kinds, values, slopes = np.array([OWN]), y[None], np.zeros((1, len(y)))
        if least >= 0 and y.min() < 1 / _LEAST_RATIO and y.any():
            # A zero stands for a small value: taken as exact, it would give the root an infinite likelihood.
            logs = np.log(y if y.all() else np.where(y > 0, y, np.median(y[y > 0]) / 4))
            kinds = np.array([OWN, LOGGED, ROOTED] if least > 0 and y.all() else [OWN, ROOTED])
            values = np.stack([y, logs, np.sqrt(y)])[kinds]
            slopes = np.stack([slopes[0], logs, np.log(2) + logs / 2])[kinds]
        means = values @ weights / weights.sum()
        return Target(y, weights, unit, kinds, values - means[:, None], means, slopes)

    @staticmethod
    def working(z: Array, weights: Array) -> "Target":
        """The working response of a likelihood, whose weights are its inverse variances."""
        return replace(Target.of(z, weights, -np.inf), noise=1 / (weights.max() * np.abs(z).max() ** 2))


@frozen
class Scoring:
    """Each problem's training set, its target in the dictionary, and the kind of that target's scale.

    Rows past `_MOST_ROWS` add no weight to the fit, so a term must always earn about 0.5% of the error.
    A fit that passes its `knee` leaves under 5% of the variance, and further gains then count for less.
    `inflation` raises the charges where few residual degrees of freedom are left, as an F test would.
    `noise`, if known, is the sum of squares to expect of it.
    """

    sets: Array
    scales: Array
    kinds: Array
    rows: Array
    offsets: Array
    jacobians: Array
    knees: Array
    inflation: Array
    term_cost: float
    patience: float
    noise: Array | None

    @staticmethod
    def of(target: Target, lengths: Array, totals: Array, used: Array, share: float) -> "Scoring":
        """`lengths` are the targets' before scaling, `totals` a constant's squares, and `share` a row's evidence."""
        counts, n, kinds = used.sum(axis=1), used.shape[1], target.kinds
        sets, scales = np.divmod(np.arange(len(used) * len(kinds)), len(kinds))
        jacobians = 2 * (used @ target.slopes.T / counts[:, None]).ravel()
        offsets = 2 * np.log(lengths)[scales] + jacobians
        knees = (np.log(np.maximum(totals, EXACT) * TIGHT) + offsets.reshape(totals.shape)).min(axis=1)
        sizes = np.arange(min(n, 600) + 1)
        steps = counts[:, None] / np.maximum(counts[:, None] - sizes - 1.0, 0.5)
        inflation = np.where(sizes <= counts[:, None] - 2, steps.cumsum(axis=1) / (sizes + 1), 1e30)
        rows = np.minimum(counts * share, _MOST_ROWS)[sets]
        return Scoring(
            sets,
            scales,
            kinds[scales],
            rows,
            offsets,
            jacobians,
            knees[sets],
            inflation[sets],
            _term_cost(n),
            2 + 250 / n,
            None if target.noise is None else target.noise * counts[sets],
        )

    @property
    def logged(self) -> Array:
        return self.kinds == LOGGED

    def misfit(self, problems: Array, squares: Array, extra: Array | float = 0.0) -> Array:
        """−2 log likelihood, with `extra` added for each row. Exact fits tie, whatever their scale."""
        if self.noise is not None:
            return self.rows[problems] * squares * np.exp(self.offsets[problems]) / self.noise[problems]
        each = np.log(np.maximum(squares, EXACT)) + self.offsets[problems] + extra
        each += (1 - _TIGHT_SHARE) * np.maximum(self.knees[problems] - each, 0)
        return self.rows[problems] * np.where(squares > EXACT, each, -1e3)

    def score(self, problems: Array, squares: Array, charges: Array, sizes: Array) -> Array:
        inflation = self.inflation[problems, np.minimum(sizes, self.inflation.shape[1] - 1)]
        kinds = self.kinds[problems]
        scale_costs = _SCALE_COSTS[kinds] + self.rows[problems] * _ROW_COSTS[kinds]
        charges = charges * inflation * _TERM_FACTORS[kinds] + _FIRST_COST * (sizes > 0)
        return self.misfit(problems, squares) + charges + scale_costs
