"""Distinct values and distinct rows, counted exactly while they are few."""

import numpy as np

from batten.arrays import Array, Matrix, dense
from batten.basis.terms import LINEAR_ONLY
from batten.kernels import columns
from batten.records import stored
from batten.rows import Chunk
from batten.values import frozen

FEW_ROWS = 2048
_NO_GRID = np.empty(0)


def row_keys(X: Matrix, seed: int = 0, origin: Array = _NO_GRID, cells: Array = _NO_GRID) -> Array:
    """Hash each row: equal rows get equal keys, wherever they stand."""
    keys = np.empty(X.shape[0], dtype=np.int64)
    columns.row_keys(dense(X), origin, cells, seed, keys)
    return keys


@stored("distinct", "rows most")
@frozen
class Distinct:
    """The distinct rows of a matrix, or None once there are more than `most`."""

    rows: Array | None
    most: int

    @staticmethod
    def of(X: Matrix, most: int) -> "Distinct":
        for rows in (X[: most + most // 8 + 1], X):
            keys = row_keys(rows)
            if np.count_nonzero(np.diff(np.sort(keys))) >= most:
                return Distinct(None, most)
        return Distinct(dense(X[np.unique(keys, return_index=True)[1]]), most)

    def __add__(self, other: "Distinct") -> "Distinct":
        if self.rows is None or other.rows is None:
            return Distinct(None, self.most)
        return Distinct.of(np.vstack([self.rows, other.rows]), self.most)

    def count(self, otherwise: int) -> int:
        return otherwise if self.rows is None else len(self.rows)


def distinct_values(chunk: Chunk, is_indicator: Array, degree: int) -> tuple[Distinct, ...]:
    """Find each input's values, as far as they could limit a polynomial of this degree."""
    return tuple(
        Distinct(None, 0) if skip else Distinct.of(chunk.X[:, j : j + 1], degree)
        for j, skip in enumerate(is_indicator)
    )


def power_caps(values: tuple[Distinct, ...], is_indicator: Array, degree: int) -> Array:
    """An input with k distinct values supports powers below k only. A constant one joins no product."""
    caps = np.array([found.count(degree + 1) - 1 for found in values], dtype=np.int64)
    return np.where(is_indicator, LINEAR_ONLY, caps)
