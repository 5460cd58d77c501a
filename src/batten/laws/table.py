"""The rows that a law is fitted to."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.values import frozen_object

_LOG_OF_ZERO = -1e4
_DIGITS = 1e-10
"""A relative miss that counts as none."""

_STEP = 0.06
"""How far past each input's ends a law must still have a value, as a share of the range."""


@frozen_object
class Table:
    """`X` has a row for each number, and then one for each level of a category but its first.

    A level enters as the input exp(indicator), so that its exponent scales a term's coefficient at that level.

    categories : for each row of `X`, the index of its category, or −1 for a number
    centre : what is taken from the logarithms, so that coefficients and exponents are nearly uncorrelated
    root : the square roots of the weights
    """

    X: Array
    y: Array
    root: Array
    categories: Array
    centre: Array
    low: Array
    high: Array

    @staticmethod
    def of(X: Array, y: Array, weights: Array, categories: Array) -> "Table":
        logs, counts = np.log(np.where(X != 0, np.abs(X), 1)), np.maximum((X != 0).sum(axis=1), 1)
        centre = np.where((X >= 0).all(axis=1) & (categories < 0), logs.sum(axis=1) / counts, 0.0)
        root = np.sqrt(weights / weights.mean())
        return Table(X, np.ascontiguousarray(y), root, categories, centre, X.min(axis=1), X.max(axis=1))

    def take(self, rows: Array) -> "Table":
        return replace(self, X=self.X[:, rows], y=self.y[rows], root=self.root[rows])

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def width(self) -> int:
        return len(self.X)

    @cached_property
    def is_number(self) -> Array:
        return self.categories < 0

    @cached_property
    def positive(self) -> Array:
        """The numbers that take any power."""
        return self.is_number & (self.low > 0)

    @cached_property
    def signed(self) -> Array:
        """The numbers that take only whole powers."""
        return self.is_number & (self.low < 0)

    @cached_property
    def reaches_zero(self) -> Array:
        """The numbers that take no negative power."""
        return self.is_number & (self.low <= 0) & (self.high >= 0)

    @cached_property
    def logs(self) -> Array:
        with np.errstate(divide="ignore"):
            logs = np.maximum(np.log(np.abs(self.X)) - self.centre[:, None], _LOG_OF_ZERO)
        return np.ascontiguousarray(np.where(self.is_number[:, None], logs, self.X))

    @cached_property
    def signs(self) -> Array:
        """Empty where no input is negative."""
        return np.ascontiguousarray(np.where(self.X < 0, -1.0, 1.0)[: self.width * self.signed.any()])

    def monomials(self, powers: Array) -> Array:
        """A row of values for each row of exponents."""
        values = np.exp(powers @ self.logs)
        for j in np.flatnonzero(self.signed):
            values[powers[:, j] % 2 == 1] *= self.signs[j]
        return np.asarray(values)

    @cached_property
    def keeps_sign(self) -> bool:
        return bool((self.y > 0).all() or (self.y < 0).all())

    @cached_property
    def floors(self) -> tuple[float, float]:
        """The RSS of an exact fit, under constant and under relative noise."""
        return float(np.square(_DIGITS * self.root * self.y).sum()) + 1e-300, self.n * _DIGITS**2

    @cached_property
    def log_size(self) -> float:
        """2 Σ log |y|, which makes a likelihood of the logarithms one of the values."""
        return float(2 * np.log(np.abs(self.y)).sum()) if self.keeps_sign else np.inf

    @cached_property
    def surroundings(self) -> "Table":
        """The rows, points between them, and the outermost moved a little further. No number crosses zero."""
        X, parts = self.X, [self.X]
        for j in np.flatnonzero(self.is_number):
            low, high, order = self.low[j], self.high[j], np.argsort(X[j], kind="stable")
            step, ends = _STEP * (high - low), X[:, order[[0, -1]]]
            ends[j, 0] = max(low - step, 0.8 * low if low >= 0 else -np.inf)
            ends[j, 1] = min(high + step, 0.8 * high if high <= 0 else np.inf)
            parts.append(ends)
        if self.is_number.sum() == 1:
            between = X[:, np.arange(400) % self.n]
            between[self.is_number] = np.linspace(self.low, self.high, 400).T[self.is_number]
            parts.append(between)
        return replace(self, X=np.concatenate(parts, axis=1))
