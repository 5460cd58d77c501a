"""Column statistics and row keys."""

from typing import Any

import numpy as np

from batten.arrays import Array
from batten.kernels.jit import Mat, OutInts, OutMat, OutVec, Strided, Vec, helper, kernel
from batten.kernels.vectors import prefetch, widest_vectors

_AHEAD = 512  # cells
_GRID_OFFSET = 0.381966  # keeps round values away from the edges of the cells


@kernel
def shift_rows(X: Mat, y: Strided, centre: Vec, low: OutVec, high: OutVec, out: OutMat) -> None:
    """Set out = [X − centre, y − centre, 1] and widen X's extent, for row-major X."""
    d, k = X.shape[1], y.shape[1]
    for r in range(X.shape[0]):
        for j in range(0, d, 8):
            prefetch(X, r * d + j + _AHEAD)
        outside = False
        for j in range(d):
            value = X[r, j]
            out[r, j] = value - centre[j]
            outside |= (value < low[j]) | (value > high[j])
        for j in range(d if outside else 0):  # a new extreme soon becomes rare
            value = X[r, j]
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
        for j in range(k):
            out[r, d + j] = y[r, j] - centre[d + j]
        out[r, d + k] = 1.0


@kernel
def shift_columns(X: Strided, y: Strided, centre: Vec, low: OutVec, high: OutVec, out: OutMat) -> None:
    """The same as `shift_rows` with `out` transposed, for column-major X."""
    (n, d), k = X.shape, y.shape[1]
    for j in range(d):
        least, most, shift, outside = low[j], high[j], centre[j], 0
        for r in range(n):
            out[j, r] = X[r, j]
        for r in range(n):  # counting vectorises; the slower search below runs only for a new extreme
            outside += (out[j, r] < least) | (out[j, r] > most)
            out[j, r] -= shift
        for r in range(n if outside else 0):
            least, most = min(least, X[r, j]), max(most, X[r, j])
        low[j], high[j] = least, most
    for j in range(k):
        for r in range(n):
            out[d + j, r] = y[r, j] - centre[d + j]
    for r in range(n):
        out[d + k, r] = 1.0


@kernel
def extent(X: Strided, low: OutVec, high: OutVec) -> None:
    """Widen each column's extent."""
    for start in range(0, X.shape[0], 256):
        for j in range(X.shape[1]):
            least, most, column = low[j], high[j], X[start : start + 256, j]
            for r in range(column.shape[0]):
                value = column[r]
                least, most = value if value < least else least, value if value > most else most
            low[j], high[j] = least, most


@helper
def mix(key: Any) -> Any:
    """The SplitMix64 step: a bijection that scatters nearby keys."""
    key = key + np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@kernel
def row_keys(X: Strided, origin: Vec, cells: Vec, seed: int, keys: OutInts) -> None:
    """Hash each row to a non-negative integer: its exact values, or its grid cell if `cells` is given."""
    widest_vectors()
    state, values = np.empty(256, np.uint64), np.empty(256)
    for start in range(0, X.shape[0], 256):  # column by column, so that the rows' hashes advance together
        count = min(256, X.shape[0] - start)
        for r in range(count):
            state[r] = seed
        for j in range(X.shape[1]):
            column = X[start:, j]
            for r in range(count):
                values[r] = column[r] + 0.0  # turns -0.0 into 0.0
            for r in range(count if cells.shape[0] else 0):
                values[r] = np.floor((values[r] - origin[j]) * cells[j] + _GRID_OFFSET)
            for r in range(count):
                state[r] = mix(state[r] ^ np.float64(values[r]).view(np.uint64))
        for r in range(count):
            keys[start + r] = np.int64(state[r] >> np.uint64(1))


def _few_cells(X: Array, *_: object) -> bool:
    return X.size <= 1_000_000


@extent.twin(_few_cells)
def plain_extent(X: Array, low: Array, high: Array) -> None:
    np.fmin(low, np.fmin.reduce(X, axis=0, initial=np.inf), out=low)
    np.fmax(high, np.fmax.reduce(X, axis=0, initial=-np.inf), out=high)


@shift_rows.twin(_few_cells)
def plain_shift_rows(X: Array, y: Array, centre: Array, low: Array, high: Array, out: Array) -> None:
    d = X.shape[1]
    out[:, :d], out[:, d:-1], out[:, -1] = X - centre[:d], y - centre[d:], 1.0
    plain_extent(X, low, high)


@shift_columns.twin(_few_cells)
def _plain_shift_columns(X: Array, y: Array, centre: Array, low: Array, high: Array, out: Array) -> None:
    plain_shift_rows(X, y, centre, low, high, out.T)


@row_keys.twin(_few_cells)
def _plain_row_keys(X: Array, origin: Array, cells: Array, seed: int, keys: Array) -> None:
    values = np.floor((X - origin) * cells + _GRID_OFFSET) if len(cells) else X + 0.0
    state = np.full(len(X), int(seed) % 2**64, np.uint64)
    for column in values.T:
        state = mix(state ^ column.view(np.uint64))
    keys[:] = state >> np.uint64(1)
