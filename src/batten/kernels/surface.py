"""Fits in several predictors, from the distinct weighted moments of each window.

A query whose normal equation is poorly conditioned gets NaN, and is left to `kernels.careful`.
"""

import numpy as np

from batten.arrays import Array
from batten.kernels.jit import IntMat, Mat, OutMat, Vec, fast_helper, fast_kernel
from batten.kernels.weights import box_distances, weigh

_BLOCK = 256


@fast_helper
def _add_block(
    T: Array, K: Array, loads: Array, count: int, terms: Array, p: int, P: Array, sums: Array
) -> None:
    """Add Σ a·K·term for every term, then Σ a·y·K·term for the first p."""
    for load in range(2):
        total, first = 0.0, load * terms.shape[0]
        for r in range(count):
            P[0, r] = K[r] * loads[load, r]
            total += P[0, r]
        sums[first] += total
        for i in range(1, p if load else terms.shape[0]):
            parent, axis, total = terms[i, 0], terms[i, 1], 0.0
            if terms[i, 2] and (not load or terms[i, 2] < p):  # a later term builds on this one
                for r in range(count):
                    P[i, r] = P[parent, r] * T[axis, r]
                    total += P[i, r]
            else:
                for r in range(count):
                    total += P[parent, r] * T[axis, r]
            sums[first + i] += total


@fast_kernel
def fit_surface(
    points: Mat,
    loads: Mat,
    low: Mat,
    high: Mat,
    bounds: IntMat,
    shrink: Vec,
    kind: int,
    terms: IntMat,
    pairs: IntMat,
    heaviest: float,
    queries: Mat,
    windows: Mat,
    out: OutMat,
) -> None:
    """Set each row of `out` to the value and the leverage of a unit weight.

    `terms` lists (parent, axis, first child) up to twice the degree, and `pairs` the product of two terms.
    """
    d, p = points.shape[0], pairs.shape[0]
    room = _BLOCK + bounds[bounds.shape[0] // 2, 1]
    T, K, L, P = np.empty((d, room)), np.empty(room), np.empty((2, room)), np.empty((terms.shape[0], room))
    sums, M, stack = np.empty(terms.shape[0] + p), np.empty((p + 2, p)), np.empty(128, np.int64)
    for q in range(queries.shape[0]):
        radius, reach = windows[q, 0], windows[q, 1]
        for i in range(sums.shape[0]):
            sums[i] = 0.0
        count, depth = 0, 1 if radius > 0 else 0
        stack[0] = 1
        while depth:
            depth -= 1
            node = stack[depth]
            start, size = bounds[node, 0], bounds[node, 1] - bounds[node, 0]
            if size and box_distances(low, high, node, queries, q, shrink)[0] <= reach * reach:
                if 2 * node < bounds.shape[0]:
                    stack[depth], stack[depth + 1] = 2 * node + 1, 2 * node
                    depth += 2
                else:
                    at, source = np.uint64(count), np.uint64(start)  # unsigned, so no index can wrap round
                    for r in range(np.uint64(size)):
                        K[at + r], L[0, at + r], L[1, at + r] = (
                            0.0,
                            loads[0, source + r],
                            loads[1, source + r],
                        )
                    for j in range(d):
                        origin, factor = queries[q, j], shrink[j] / radius
                        for r in range(np.uint64(size)):
                            T[j, at + r] = (points[j, source + r] - origin) * factor
                            K[at + r] += T[j, at + r] ** 2
                    count += size
            if count >= _BLOCK or (count and not depth):
                weigh(kind, K, count, 0.0)
                _add_block(T, K, L, count, terms, p, P, sums)
                count = 0

        value, leverage = 0.0, 0.0
        for j in range(p):  # Cholesky, which also solves forwards for b and for the query's terms
            for i in range(j, p + 2):
                entry = sums[pairs[i, j]] if i < p else sums[terms.shape[0] + j] if i == p else 1.0 * (j == 0)
                rest = entry
                for k in range(j):
                    rest -= M[i, k] * M[j, k]
                if i == j:
                    M[j, j] = np.sqrt(rest) if rest > 1e-4 * entry and rest > 1e-100 else np.nan
                else:
                    M[i, j] = rest / M[j, j]
            value, leverage = value + M[p, j] * M[p + 1, j], leverage + M[p + 1, j] ** 2
        out[q, 0], out[q, 1] = value if heaviest * leverage <= 1.0 else np.nan, leverage
