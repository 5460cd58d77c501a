"""Fits in several predictors, from the distinct weighted moments of each window.

A query whose normal equation is poorly conditioned gets NaN, and is left to `kernels.window_fit`.
"""

import numpy as np

from batten.arrays import Array
from batten.kernels.jit import IntMat, Mat, OutMat, Vec, fast_helper, fast_kernel
from batten.kernels.vectors import widest_vectors
from batten.kernels.weights import EDGE, TRICUBE, box_distances, weigh

_BLOCK = 512


@fast_helper
def _add_block(
    T: Array, K: Array, loads: Array, count: int, terms: Array, p: int, P: Array, sums: Array
) -> None:
    """Add Σ a·K·term for every term, then Σ a·y·K·term for the first p."""
    widest_vectors()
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


@fast_helper
def _add_plane(
    points: Array,
    loads: Array,
    start: int,
    stop: int,
    queries: Array,
    q: int,
    shrink: Array,
    radius: float,
    moments: int,
    sums: Array,
) -> None:
    """The same for a run of sites, in the usual case: two predictors, tricube weights, a line or a quadratic.

    With the terms written out, every sum stays in a register.
    """
    widest_vectors()
    u0, v0, per_u, per_v = queries[q, 0], queries[q, 1], shrink[0] / radius, shrink[1] / radius
    m00 = m10 = m01 = m20 = m11 = m02 = m30 = m21 = m12 = m03 = m40 = m31 = m22 = m13 = m04 = 0.0
    b00 = b10 = b01 = b20 = b11 = b02 = 0.0
    for r in range(np.uint64(start), np.uint64(stop)):
        u, v = (points[0, r] - u0) * per_u, (points[1, r] - v0) * per_v
        uu, uv, vv = u * u, u * v, v * v
        rest = 1.0 - (uu + vv) * np.sqrt(uu + vv)
        weight = rest * rest * rest if uu + vv < EDGE else 0.0
        a, b = weight * loads[0, r], weight * loads[1, r]
        auu, avv = a * uu, a * vv
        m00, m10, m01, m20, m11, m02 = m00 + a, m10 + a * u, m01 + a * v, m20 + auu, m11 + a * uv, m02 + avv
        m30, m21, m12, m03 = m30 + auu * u, m21 + auu * v, m12 + avv * u, m03 + avv * v
        m40, m31, m22, m13, m04 = (
            m40 + auu * uu,
            m31 + auu * uv,
            m22 + auu * vv,
            m13 + avv * uv,
            m04 + avv * vv,
        )
        b00, b10, b01, b20, b11, b02 = (
            b00 + b,
            b10 + b * u,
            b01 + b * v,
            b20 + b * uu,
            b11 + b * uv,
            b02 + b * vv,
        )
    found = (
        m00,
        m10,
        m01,
        m20,
        m11,
        m02,
        m30,
        m21,
        m12,
        m03,
        m40,
        m31,
        m22,
        m13,
        m04,
        b00,
        b10,
        b01,
        b20,
        b11,
        b02,
    )
    for i in range(sums.shape[0]):
        sums[i] += found[i if i < moments else i - moments + 15]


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
    widest_vectors()
    d, p = points.shape[0], pairs.shape[0]
    room = _BLOCK + bounds[bounds.shape[0] // 2, 1]
    T, K, L, P = np.empty((d, room)), np.empty(room), np.empty((2, room)), np.empty((terms.shape[0], room))
    sums, M, stack = np.empty(terms.shape[0] + p), np.empty((p + 2, p)), np.empty(128, np.int64)
    plane = d == 2 and p <= 6 and kind == TRICUBE
    for q in range(queries.shape[0]):
        radius, reach = windows[q, 0], windows[q, 1]
        for i in range(sums.shape[0]):
            sums[i] = 0.0
        count, depth, first, last = 0, 1 if radius > 0 else 0, 0, 0
        stack[0] = 1
        while depth:
            depth -= 1
            node = stack[depth]
            start, size = bounds[node, 0], bounds[node, 1] - bounds[node, 0]
            near, far = box_distances(low, high, node, queries, q, shrink)
            if size and near <= reach * reach:
                if 2 * node < bounds.shape[0] and not (plane and (far <= reach * reach or size <= 64)):
                    stack[depth], stack[depth + 1] = 2 * node + 1, 2 * node
                    depth += 2
                elif plane:
                    first, last = first if start == last else start, start + size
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
            if first < last and (not depth or bounds[stack[depth - 1], 0] > last):  # the run has ended
                _add_plane(points, loads, first, last, queries, q, shrink, radius, terms.shape[0], sums)
                first = last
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
