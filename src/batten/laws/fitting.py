"""Fit a law's free values, and charge for its description.

A cost is −2 log likelihood plus a charge for each thing that must be said, so that the least cost marks the law with
the greatest posterior probability.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.kernels import law as compiled
from batten.kernels import law_twin as twin
from batten.kernels.law_twin import COS, EXP, EXPM1, EXPP1, FREE, LOG, LOG1P, SIN, SUM, TERM
from batten.laws.law import Law
from batten.laws.table import Table
from batten.values import frozen_object

POWERS = {0: 0.0, 1: 2.0, -1: 2.5, 2: 4.0, -2: 4.5, 0.5: 5.5, -0.5: 5.5, 3: 7.0, -3: 7.5}
POWERS |= {sign * power: 8.5 for power in (1.5, 4) for sign in (1, -1)}
POWERS |= {sign * power: 10.5 for power in (5, 1 / 3, 2 / 3, 2.5, 0.25, 0.75, 6) for sign in (1, -1)}
"""The round exponents, and their charges: about −2 log of how common each is."""

_SUM_POWERS = {1: 0.0, -1: 0.0, 0.5: 2.0, -0.5: 2.0, 2: 2.0, -2: 2.5}
_FUNCTIONS = {SUM: 1.0, EXP: 3.0, LOG: 5.0, SIN: 6.0, COS: 6.0, LOG1P: 7.0, EXPM1: 6.0, EXPP1: 7.0}
_BROKEN_POWER = dict.fromkeys([SIN, COS], 16.0) | dict.fromkeys([EXP, EXPM1, EXPP1], 4.0)
"""A phase or a rate seldom has a power that is not whole. With one, a piece of a wave can pass for any bend."""

_STEEP, _STEEPNESS = 4.0, 6.0
"""Fitted exponents beyond the first are rare, and grow rarer at the second rate. They stand in for an exponential."""

_NESTED = 6.0
"""A function within another's argument is rare, and can follow almost any curve."""

_REPEAT, _VAGUE = 4.0, 0.03
_RARE_FUNCTION, _TERM, _ROUND_COEFFICIENT, _SHARING = 9.5, 3.0, 2.5, 3.0

_PLAIN_FITS, _PLAIN_ROWS = 150, 500_000
"""NumPy serves so many fits or rows fitted, so that a short search need not load the kernels."""


def _discount_repeats(law: Law, variances: Array, charges: Array) -> None:
    """Laws often use one exponent twice, so one that matches a better known one is cheap to state."""
    places = zip(variances.tolist(), *(own.tolist() for own in np.nonzero(law.states == FREE)), strict=True)
    sizes = list[float]()
    for variance, row, column in sorted(own for own in places if own[2] or law.kinds[own[1]] != TERM):
        size = abs(law.values[row, column])
        if variance < _VAGUE and any((size - other) ** 2 < 3 * variance for other in sizes):
            charges[row, column] -= _REPEAT
        sizes.append(size)


def _given_the_others(law: Law, covariance: Array) -> Array:
    """The free values' variances, with each exponent's given the earlier ones.

    Exponents that offset one another are each vague, and yet must together be stated to many digits.
    """
    is_power = np.ones(law.values.shape, bool)
    is_power[:, 0] = law.kinds != TERM
    variances, at = covariance.diagonal().copy(), np.flatnonzero(is_power[law.states == FREE])
    if len(at) > 1:
        root, failed = lapack.dpotrf(covariance[at][:, at])
        variances[at] = 0.0 if failed else np.square(root.diagonal())
    return variances


def description(law: Law, n: int, covariance: Array) -> float:
    """A term's exponents are told outright, or as they differ from an earlier term's in its sum.

    `covariance` is that of the free values. A free exponent costs more the more digits it has.
    """
    charges: Array = np.zeros(law.values.shape)
    earlier = dict[int, list[list[float]]]()
    charges[law.states == FREE] = twin.free_charge(_given_the_others(law, covariance))
    _discount_repeats(law, covariance.diagonal(), charges)
    charges += (charges > 0) * _STEEPNESS * np.log(np.maximum(np.abs(law.values) / _STEEP, 1.0))
    total, coefficient, is_argument = 0.0, math.log(n) + 3, [False]
    rows = zip(law.kinds.tolist(), law.parents.tolist(), law.values.tolist(), charges.tolist(), strict=True)
    for row, (kind, parent, values, free) in list(enumerate(rows))[1:]:
        own = [charge or POWERS.get(value, 12.0) for value, charge in zip(values, free, strict=True)]
        is_argument.append(is_argument[parent] or kind > SUM)
        if kind != TERM:
            power = _SUM_POWERS.get(values[0], own[0]) if kind == SUM else own[0] * (values[0] != 1)
            total += _FUNCTIONS.get(kind, _RARE_FUNCTION) + (free[0] or power)
            total += _NESTED * (kind != SUM and is_argument[parent])
            continue
        least = sum(own[1:])
        for other in earlier.setdefault(parent, []):
            changes = zip(own[1:], values[1:], other, strict=True)
            least = min(least, _SHARING + sum(max(charge, 2.0) for charge, a, b in changes if a != b))
        earlier[parent].append(values[1:])
        if any(value % 1 for value in values[1:]):
            least += _BROKEN_POWER.get(law.kinds[parent], 0.0)
        total += least + (
            0.0 if law.is_anchor(row) else _TERM + (coefficient if free[0] else _ROUND_COEFFICIENT)
        )
    return total


@frozen_object
class Fitted:
    """`gram` is JᵀJ of the free values, and `lows` holds each function's least value."""

    law: Law
    table: Table
    rss: float
    gram: Array
    lows: Array

    @cached_property
    def misfit(self) -> float:
        """−2 log likelihood, but for a constant."""
        table, relative = self.table, self.law.relative
        return table.n * math.log(self.rss / table.n) + (table.log_size if relative else 0.0)

    @cached_property
    def length(self) -> float:
        return description(self.law, self.table.n, self.covariance)

    @cached_property
    def cost(self) -> float:
        """With the small-sample term of AICc."""
        n, p = self.table.n, len(self.gram)
        return self.misfit + self.length + 2 * p * (p + 1) / (n - p - 1) if p < n - 1 else math.inf

    @property
    def is_exact(self) -> bool:
        return self.rss <= self.table.floors[self.law.relative]

    @property
    def variance(self) -> float:
        return self.rss / max(self.table.n - len(self.gram), 1)

    @cached_property
    def covariance(self) -> Array:
        """A direction that the rows leave open gets a great variance, and not an infinite one."""
        sizes = np.sqrt(self.gram.diagonal()) + 1e-150
        scaled = self.gram / sizes / sizes[:, None] + 1e-12 * np.eye(len(sizes))
        return np.asarray(np.linalg.inv(scaled) * (self.variance / sizes) / sizes[:, None])

    @cached_property
    def is_sound(self) -> bool:
        """Whether it has a value, and no pole, among the rows and just outside them."""
        law, around = self.law, self.table.surroundings
        inner, outer = twin.forward(law.kinds, law.parents, law.values, around.logs, around.signs)
        return bool(np.isfinite(outer).all() and np.isfinite(inner).all())

    def on(self, table: Table) -> "Fitted":
        """For the same rows in another order."""
        return replace(self, table=table)

    def thawed(self) -> Law:
        return self.law.thawed(self.table, self.lows)


@dataclass
class Fitter:
    """Counts its fits. Which of the twins serves depends only on that count, the table and `starts_plain`."""

    table: Table
    starts_plain: bool = True
    fits: int = 0
    work: int = 0

    @property
    def is_plain(self) -> bool:
        return self.starts_plain and self.fits <= min(_PLAIN_FITS, _PLAIN_ROWS / self.table.n)

    def closely(self, law: Law) -> Fitted | None:
        """For figures that are shown."""
        return self(law, 60, 1e-12)

    @np.errstate(all="ignore")
    def __call__(self, law: Law, steps: int = 20, settled: float = 3e-4) -> Fitted | None:
        """None if the law has no value at some row."""
        table, values, size = self.table, law.values.copy(), law.size
        gram, lows, floor = np.empty((size, size)), np.empty(len(values)), table.floors[law.relative]
        self.fits, self.work = self.fits + 1, self.work + values.size + 30
        rss = (twin.descend if self.is_plain else compiled.descend)(
            law.kinds, law.parents, values, law.states, table.logs, table.signs, table.y, table.root,
            law.relative, steps, floor / 100, settled, gram, lows,
        )  # fmt: skip
        if not rss < math.inf or (
            table.reaches_zero.any() and (values[:, 1:][:, table.reaches_zero] < 0).any()
        ):
            return None
        return Fitted(law.with_values(values), table, max(rss, floor), gram, lows)
