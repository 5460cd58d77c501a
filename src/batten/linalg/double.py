"""Matrices in double-double."""

import numpy as np

from batten.arrays import Array, contiguous
from batten.kernels import exact
from batten.records import stored
from batten.values import frozen


@stored("double", "hi lo")
@frozen
class Double:
    """A matrix held as the unevaluated sum hi + lo of two C-ordered arrays."""

    hi: Array
    lo: Array

    def __post_init__(self) -> None:
        if self.hi.ndim != 2 or self.hi.shape != self.lo.shape:
            raise ValueError("the two parts of a matrix differ in shape")

    @staticmethod
    def of(values: Array) -> "Double":
        return Double(contiguous(values), np.zeros(values.shape))

    @staticmethod
    def zeros(rows: int, columns: int) -> "Double":
        return Double(np.zeros((rows, columns)), np.zeros((rows, columns)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.hi.shape

    @property
    def T(self) -> "Double":
        return Double(contiguous(self.hi.T), contiguous(self.lo.T))

    def copy(self) -> "Double":
        return Double(self.hi.copy(), self.lo.copy())

    def columns(self, index: Array | slice) -> "Double":
        return Double(contiguous(self.hi[:, index]), contiguous(self.lo[:, index]))

    def beside(self, other: "Double") -> "Double":
        return Double(np.hstack([self.hi, other.hi]), np.hstack([self.lo, other.lo]))

    def plus_scaled(self, factors: Array, other: "Double") -> "Double":
        """Return self + diag(factors) other."""
        total = self.copy()
        exact.add_scaled(contiguous(factors), other.hi, other.lo, total.hi, total.lo)
        return total

    def __neg__(self) -> "Double":
        return Double(-self.hi, -self.lo)

    def __add__(self, other: "Double") -> "Double":
        return self.plus_scaled(np.ones(len(self.hi)), other)

    def __matmul__(self, other: "Double") -> "Double":
        result = Double.zeros(self.shape[0], other.shape[1])
        exact.product(self.hi, self.lo, other.hi, other.lo, result.hi, result.lo)
        return result
