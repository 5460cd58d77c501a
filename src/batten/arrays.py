"""Array type names shared by every layer."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""A two-dimensional NumPy array or a SciPy CSR matrix."""

EPS = float(np.finfo(np.float64).eps)


def dense(X: Matrix) -> Array:
    """Return a block of rows as a float64 array, without a copy if it is one already."""
    return np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), dtype=np.float64)


def contiguous(values: Array) -> Array:
    """Return C-ordered float64 values, as most kernels need them."""
    return np.ascontiguousarray(values, dtype=np.float64)


def csr_parts(X: Matrix) -> tuple[Array, Array, Array]:
    """Return a CSR matrix's values, columns and row starts, typed as the kernels take them."""
    return (
        contiguous(X.data),
        np.ascontiguousarray(X.indices, np.int32),
        np.ascontiguousarray(X.indptr, np.int64),
    )


def rows_at(X: Matrix, index: slice | Array) -> Matrix:
    """X[index], for a slice or indices. `take` is several times as quick, where each row is in one piece."""
    in_pieces = type(X) is np.ndarray and X.flags.c_contiguous and not isinstance(index, slice)
    return X.take(index, axis=0) if in_pieces else X[index]


def spans(n: int, size: int) -> list[slice]:
    """Cut `n` rows into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def positive(values: Array, negligible: float = 0.0) -> Array:
    """Replace zeros, and values up to `negligible`, by ones, so that the values can serve as divisors."""
    return np.where(values > negligible, values, 1.0)


def coarse(values: Array, size: Array | float, direction: Callable[[Array], Array] = np.round) -> Array:
    """Round to the third digit of `size`, so that a value that one row holds is no longer that row's own."""
    step = 10.0 ** np.clip(np.floor(np.log10(positive(np.asarray(size)))) - 2, -300, 300)
    return np.where(np.asarray(size) > 0, direction(values / step) * step, values)
