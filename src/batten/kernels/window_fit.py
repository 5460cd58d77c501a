"""The local fit that serves every window: gather its sources, then orthogonalise the terms on them.

A source is a site or, with one predictor, an equivalent source of a whole node (see `kernels.sources`).
Its loads are: 0 the weight a, 1 a·y, 2 a², and then any whose sum with the squared equivalent kernel is
wanted. The equivalent kernel is l = a·K·p, with p a polynomial, and the fit is Σ l·y.
"""

from typing import Any

import numpy as np

from batten.arrays import Array
from batten.kernels.jit import (
    Cube,
    IntMat,
    Ints,
    Mat,
    OutInts,
    OutMat,
    Vec,
    fast_helper,
    fast_kernel,
    until_repaid,
)
from batten.kernels.weights import GAUSSIAN, box_distances, twins_serve, weigh
from batten.kernels.window_twin import (
    CANCELLED,
    EMPTY,
    FULL,
    LOWERED,
    NEAR_TIES,
    STARVED,
    WELL_SPREAD,
    plain_fit_windows,
    sites_read,
)


@fast_helper
def _dot(left: Array, i: int, right: Array, j: int, weights: Array, count: int) -> float:
    total = 0.0
    for r in range(count):
        total += left[i, r] * right[j, r] * weights[r]
    return total


@fast_helper
def _orthogonalise(
    T: Array,
    count: int,
    loads: Array,
    K: Array,
    aK: Array,
    terms: Array,
    limit: float,
    Z: Array,
    norms: Array,
    P: Array,
) -> int:
    """Fill Z with orthogonal terms and P[0] with K·p. Drop each term that is dependent or exceeds `limit`.

    After the sources, Z carries each term's value at the query, and then its gradient there.
    """
    d, status = T.shape[0], FULL
    size = count + 1 + d
    for i in range(terms.shape[0]):
        parent, axis = terms[i, 0], terms[i, 1]
        for r in range(size):
            Z[i, r] = 1.0 if r <= count else 0.0
        if i:
            for r in range(count + 1):
                Z[i, r] = Z[parent, r] * T[axis, r]
            for j in range(d):
                Z[i, count + 1 + j] = Z[parent, count + 1 + j] * T[axis, count] + Z[parent, count] * (
                    j == axis
                )
    for r in range(count):
        P[0, r] = 0.0
    for i in range(terms.shape[0]):
        norms[i] = 0.0
        if i and norms[terms[i, 0]] == 0:
            continue
        before = norm = _dot(Z, i, Z, i, aK, count)
        for _ in range(2):
            previous = norm
            for j in range(i):
                if norms[j]:
                    share = _dot(Z, i, Z, j, aK, count) / norms[j]
                    for r in range(size):
                        Z[i, r] -= share * Z[j, r]
            norm = _dot(Z, i, Z, i, aK, count)
            if norm > 1e-4 * previous:
                break
        bulk = 0.0
        for r in range(count):
            bulk += abs(aK[r]) * Z[i, r] ** 2
        if bulk > 1e4 * norm and bulk > 0:
            return CANCELLED
        share, gain = Z[i, count] / norm, 0.0
        for r in range(count):
            P[1, r] = P[0, r] + share * K[r] * Z[i, r]
            gain += loads[2, r] * P[1, r] ** 2
        allowed = limit if norm < NEAR_TIES * norms[terms[i, 0]] else WELL_SPREAD * limit
        if i and not (norm > 1e-24 * before and norm > 1e-290 and gain <= allowed):
            status = LOWERED
            continue
        norms[i] = norm
        for r in range(count):
            P[0, r] = P[1, r]
    return status


@fast_kernel
def fit_windows(
    points: Mat,
    loads: Mat,
    low: Mat,
    high: Mat,
    bounds: IntMat,
    sources: Cube,
    places: Vec,
    shrink: Vec,
    kind: int,
    terms: IntMat,
    queries: Mat,
    windows: Mat,
    left_out: Ints,
    quartic: bool,
    out: OutMat,
    status: OutInts,
    rows: OutMat,
) -> None:
    """Fit at each query, given its window's (radius, reach, limit on Σ l²) and a site to leave out.

    A row of `out` gets the value, p at the query, the gradient, and Σ load·(K·p)² for loads 2 and up; with
    `quartic` the last load goes with (K·p)⁴. `rows`, if it has any, gets l itself.
    """
    (d, n), width = points.shape, loads.shape[0]
    T, L, Z = np.empty((d, n + 1)), np.empty((width, n)), np.empty((terms.shape[0], n + 1 + d))
    K, aK, P, norms = np.empty(n), np.empty(n), np.empty((2, n)), np.empty(terms.shape[0])
    stack, sites = np.empty(128, np.int64), np.empty(n if rows.shape[0] else 0, np.int64)
    for q in range(queries.shape[0]):
        radius, reach, limit = windows[q, 0], windows[q, 1], windows[q, 2]
        count, depth = 0, 1 if radius > 0 else 0
        stack[0] = 1
        while depth:
            depth -= 1
            node = stack[depth]
            start, size = bounds[node, 0], bounds[node, 1] - bounds[node, 0]
            near, far = box_distances(low, high, node, queries, q, shrink)
            if size == 0 or near > reach * reach:
                continue
            skips = start <= left_out[q] < start + size
            whole = node < sources.shape[0] and size > places.shape[0] and not skips
            length = (high[node, 0] - low[node, 0]) * shrink[0] / radius
            if whole and kind == GAUSSIAN:
                whole = length * (np.sqrt(far) / radius + 2) < 5
            elif whole:
                whole = near > 0 and far < radius * radius * (1 - 1e-11)
            if whole:
                size = places.shape[0]
                for r in range(size):
                    T[0, count + r] = (low[node, 0] - queries[q, 0]) * shrink[0] / radius + length * places[r]
                    for c in range(width):
                        L[c, count + r] = sources[node, c, r]
            elif 2 * node < bounds.shape[0]:
                stack[depth], stack[depth + 1] = 2 * node + 1, 2 * node
                depth += 2
                continue
            else:
                for j in range(d + width):
                    source = points[j, start:] if j < d else loads[j - d, start:]
                    target = T[j, count:] if j < d else L[j - d, count:]
                    origin, factor = (queries[q, j], shrink[j] / radius) if j < d else (0.0, 1.0)
                    for r in range(size):
                        target[r] = (source[r] - origin) * factor
                for r in range(size if rows.shape[0] else 0):
                    sites[count + r] = start + r
                if skips:  # drop the left-out site by moving the last one into its place
                    size -= 1
                    for j in range(d):
                        T[j, count + left_out[q] - start] = T[j, count + size]
                    for c in range(width):
                        L[c, count + left_out[q] - start] = L[c, count + size]
            count += size

        nearest, inside, alive, heaviest = np.inf, 0, 0, 0
        for r in range(count):
            K[r] = 0.0
        for j in range(d):
            for r in range(count):
                K[r] += T[j, r] ** 2
        for r in range(count if kind == GAUSSIAN else 0):
            nearest = min(nearest, K[r] if L[0, r] != 0 else np.inf)
        weigh(kind, K, count, nearest)
        for r in range(count):
            aK[r] = L[0, r] * K[r]
            inside += K[r] > 0
            alive += aK[r] != 0
        if alive < min(inside, terms.shape[0]) or alive == 0:
            status[q] = STARVED if inside else EMPTY
            if alive == 0:
                continue
        greatest = 0.0
        for r in range(count):
            if aK[r] > greatest:
                heaviest, greatest = r, aK[r]
        for j in range(d):  # centring on the heaviest source keeps very unequal weights accurate
            T[j, count], origin = 0.0, T[j, heaviest]
            for r in range(count + 1):
                T[j, r] -= origin

        outcome = FULL
        for guarded in range(2):
            outcome = _orthogonalise(T, count, L, K, aK, terms, limit if guarded else np.inf, Z, norms, P)
            if outcome == CANCELLED or _dot(P, 0, P, 0, L[2], count) <= limit:
                break
        status[q] = max(status[q], outcome)
        for j in range(out.shape[1]):
            out[q, j] = 0.0
        for i in range(terms.shape[0] if outcome != CANCELLED else 0):
            if norms[i]:
                coefficient = _dot(Z, i, L, 1, K, count) / norms[i]
                for r in range(count):
                    L[1, r] -= coefficient * L[0, r] * Z[i, r]
                out[q, 0] += coefficient * Z[i, count]
                out[q, 1] += Z[i, count] ** 2 / norms[i]
                for j in range(d):
                    out[q, 2 + j] += coefficient * Z[i, count + 1 + j] * shrink[j] / radius
        for r in range(count if rows.shape[0] else 0):
            rows[q, sites[r]] = L[0, r] * P[0, r]
        for c in range(2, width):
            for r in range(count if quartic and c == width - 1 else 0):
                P[0, r] *= P[0, r]
            out[q, d + c] = _dot(P, 0, P, 0, L[c], count)


def _is_small(points: Array, *rest: Array) -> bool:
    return twins_serve(points.shape[1], len(rest[-2]))  # `status` has one entry for each query


def _twin_seconds(points: Array, *rest: Any) -> float:
    shrink, kind, terms, queries, windows = rest[6:11]
    return 4e-8 * len(terms) * len(queries) * sites_read(points, kind, queries, windows[:, 1] / shrink[0])


fit_windows.twin(_is_small, interchangeable=False, bearable=until_repaid(3.0, _twin_seconds))(
    plain_fit_windows
)
