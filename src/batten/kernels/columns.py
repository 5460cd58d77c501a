"""Column statistics and row keys."""

import numpy as np

from batten.kernels.jit import Mat, OutInts, OutMat, OutVec, Strided, Vec, helper, kernel
from batten.kernels.vectors import widest_vectors


@kernel
def shift_rows(X: Mat, y: Strided, centre: Vec, low: OutVec, high: OutVec, out: OutMat) -> None:
    """Set out = [X − centre, y − centre, 1] and widen X's extent, for row-major X."""
    d, k = X.shape[1], y.shape[1]
    for r in range(X.shape[0]):
        for j in range(d):
            value = X[r, j]
            out[r, j] = value - centre[j]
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
        for r in range(n):  # this vectorises, and a new extreme soon becomes rare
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
            least, most = low[j], high[j]
            for r in range(start, min(start + 256, X.shape[0])):
                value = X[r, j]
                if not least <= value <= most:
                    least, most = min(least, value), max(most, value)
            low[j], high[j] = least, most


@helper
def mix(key: np.uint64) -> np.uint64:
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
                values[r] = np.floor(
                    (values[r] - origin[j]) * cells[j] + 0.381966
                )  # round values miss the edges
            for r in range(count):
                state[r] = mix(state[r] ^ np.float64(values[r]).view(np.uint64))
        for r in range(count):
            keys[start + r] = np.int64(state[r] >> np.uint64(1))
