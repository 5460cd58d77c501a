"""Gram matrices for noise that is correlated within groups or along a series, and the correlation by REML.

A smoother that takes such noise for independent draws it as signal. With R the noise's correlation matrix and U
the rows of √w·[Z, y], each summary here gives UᵀR⁻¹U and log|R| for any correlation from 0 to 1. Summaries add up.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.solvers.reml import Criterion, Penalised
from batten.values import frozen

_GRID = (0.0, 0.5, 1.2, 2.0, 3.0, 4.5, 7.0)
"""Values of −log(1 − correlation)."""
_GOLDEN = 0.6180339887498949


@frozen
class Independent:
    """R = I."""

    gram: Array

    @classmethod
    def of(cls, U: Array, groups: Array | None) -> "Independent":
        """`U` has a row for each column."""
        return cls(U @ U.T)

    def __add__(self, other: Any) -> "Independent":
        return Independent(self.gram + other.gram)

    @property
    def correlated(self) -> bool:
        return False

    def at(self, correlation: float) -> tuple[Array, float]:
        return self.gram, 0.0


@frozen
class Clustered(Independent):
    """Any two rows of a group correlate alike. `sums` holds each group's count, and then its sums of U."""

    keys: Array
    sums: Array

    @staticmethod
    def _gathered(gram: Array, keys: Array, rows: Array) -> "Clustered":
        order = np.argsort(keys, kind="stable")
        distinct, starts = np.unique(keys[order], return_index=True)
        return Clustered(gram, distinct, np.add.reduceat(rows[order], starts))

    @classmethod
    def of(cls, U: Array, groups: Array | None) -> "Clustered":
        assert groups is not None
        return cls._gathered(U @ U.T, groups, np.c_[np.ones(len(groups)), U.T])

    def __add__(self, other: "Clustered") -> "Clustered":
        return self._gathered(
            self.gram + other.gram, np.append(self.keys, other.keys), np.vstack([self.sums, other.sums])
        )

    @property
    def correlated(self) -> bool:
        return bool(self.sums[:, 0].max() > 1)

    def at(self, correlation: float) -> tuple[Array, float]:
        counts, rest = self.sums[:, 0], 1 - correlation
        whole = rest + correlation * counts
        between = self.sums[:, 1:] * np.sqrt(correlation / whole)[:, None]
        log_det = (counts - 1).sum() * np.log(rest) + np.log(whole).sum()
        return (self.gram - between.T @ between) / rest, float(log_det)


@frozen
class Serial(Independent):
    """AR(1) noise, which starts afresh in each summarised stretch. `steps` and `ends` are Gram matrices too."""

    steps: Array
    ends: Array
    count: int

    @classmethod
    def of(cls, U: Array, groups: Array | None) -> "Serial":
        steps, ends = np.diff(U, axis=1), U[:, [0, -1]]
        return cls(U @ U.T, steps @ steps.T, ends @ ends.T, U.shape[1] - 1)

    def __add__(self, other: "Serial") -> "Serial":
        return Serial(
            self.gram + other.gram, self.steps + other.steps, self.ends + other.ends, self.count + other.count
        )

    @property
    def correlated(self) -> bool:
        return True

    def at(self, correlation: float) -> tuple[Array, float]:
        rest, fresh = 1 - correlation, 1 - correlation**2
        gram = rest**2 * self.gram + correlation * (self.steps + rest * self.ends)
        return gram / fresh, self.count * float(np.log(fresh))


def _golden_section(function: Callable[[float], float], low: float, high: float) -> float:
    inner = low + _GOLDEN * (high - low)
    least = function(inner)
    while abs(high - low) > 2e-3:
        other = high + low - inner
        if (value := function(other)) < least:
            inner, other, least = other, inner, value
        low, high = (other, high) if other < inner else (low, other)
    return inner


def minimise_jointly(
    sums: Independent, criterion: Criterion, start: Array | None, tolerance: float
) -> tuple[Penalised, float]:
    """The fit and the correlation that minimise V. `sums` supplies the criterion's Gram matrix.

    Wiggles and correlation can stand in for each other, so V may have two minima, and a grid comes first.
    """
    if not sums.correlated:
        return criterion.minimise(start, tolerance), 0.0

    def attempt(reach: float, logs: Array | None, move: bool = True) -> tuple[float, Penalised]:
        gram, log_det = sums.at(-np.expm1(-reach))
        at = replace(criterion, gram=gram)
        fit = at.minimise(logs, tolerance) if move or logs is None else at.at(logs)
        return fit.score + log_det / 2, fit

    tried = [attempt(reach, start) for reach in _GRID]
    best = min(range(len(_GRID)), key=lambda j: tried[j][0])
    fit, low, high = tried[best][1], _GRID[max(best - 1, 0)], _GRID[min(best + 1, len(_GRID) - 1)]
    for _ in range(2):
        reach = _golden_section(lambda u: attempt(u, fit.logs, False)[0], low, high)  # noqa: B023
        fit = attempt(reach, fit.logs)[1]
    return fit, float(-np.expm1(-reach))
