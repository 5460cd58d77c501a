"""The NumPy twin of `window_fit.fit_windows`, and the constants that the two share.

It takes a block of queries at a time. Arrays run over (term or axis, query, site).
"""

import numpy as np

from batten.arrays import Array, spans
from batten.kernels.weights import GAUSSIAN, plain_weights

FULL, LOWERED, EMPTY, STARVED, CANCELLED = 0, 1, 2, 3, 4

NEAR_TIES = 1e-3  # a term's squared spread, in radii, below which it rests on nearly tied sites
WELL_SPREAD = 40.0  # how many times the limit on Σ l² any other term is allowed


def _dot(left: Array, right: Array) -> Array:
    return np.matmul(left[:, None, :], right[:, :, None])[:, 0, 0]


def _orthogonalise(
    T: Array, at_query: Array, K: Array, aK: Array, squares: Array, terms: Array, limits: Array | None
) -> tuple[Array, ...]:
    """Return orthogonal terms, their value and gradient at the query, their norms, K·p and the status.

    A term that is dependent, or takes Σ l² above the limit, is dropped: its norm is infinite.
    """
    d, queries, count = T.shape
    Z, V = np.empty((len(terms), queries, count)), np.zeros((len(terms), queries, 1 + d))
    Z[0], V[0, :, 0] = 1.0, 1.0
    for i, (parent, axis) in enumerate(terms[1:, :2].tolist(), 1):
        np.multiply(Z[parent], T[axis], out=Z[i])
        V[i] = V[parent] * at_query[axis, :, None]
        V[i, :, 1 + axis] += V[parent, :, 0]
    norms, status = np.full((len(terms), queries), np.inf), np.full(queries, FULL)
    norms[0] = aK.sum(axis=1)
    P, weighted = K / norms[0, :, None], [aK]
    for i in range(1, len(terms)):
        own = aK * Z[i]
        before = norm = _dot(own, Z[i])
        again = np.ones(queries, bool)
        for _ in range(2):
            for j in range(i):
                share = np.where(again, _dot(Z[i], weighted[j]) / norms[j], 0.0)[:, None]
                Z[i] -= share * Z[j]
                V[i] -= share * V[j]
            own, previous = aK * Z[i], norm
            norm = _dot(own, Z[i])
            again = ~(norm > 1e-4 * previous)
            if not again.any():
                break
        weighted.append(own)
        parent_norm = norms[terms[i, 0]]
        kept = (norm > 1e-24 * before) & (norm > 1e-290) & (parent_norm < np.inf)
        step = K * Z[i]
        if limits is not None:
            gain = _dot(squares, np.square(P + (V[i, :, 0] / norm)[:, None] * step))
            kept &= gain <= np.where(norm < NEAR_TIES * parent_norm, limits, WELL_SPREAD * limits)
        norms[i, kept], status[~kept] = norm[kept], LOWERED
        step *= (V[i, :, 0] / norms[i])[:, None]
        P += step
    return Z, V, norms, P, status


def _nearby(points: Array, queries: Array, reaches: Array) -> tuple[Array, int]:
    """On a line, the starts and the length of equally long runs of sites, which cover each query's reach."""
    first = np.maximum(np.searchsorted(points, queries - reaches) - 1, 0)
    lengths = np.searchsorted(points, queries + reaches, "right") + 1 - first
    count = min(int(lengths.max(initial=1)), len(points))
    return np.minimum(first, len(points) - count), count


def sites_read(points: Array, kind: int, queries: Array, reaches: Array) -> int:
    """The most sites that the twin reads for a query."""
    on_a_line = len(points) == 1 and kind != GAUSSIAN
    return _nearby(points[0], queries[:, 0], reaches)[1] if on_a_line else int(points.shape[1])


def plain_fit_windows(
    points: Array, loads: Array, low: Array, high: Array, bounds: Array, sources: Array, places: Array,
    shrink: Array, kind: int, terms: Array, queries: Array, windows: Array, left_out: Array, quartic: bool,
    out: Array, status: Array, rows: Array,
) -> None:  # fmt: skip
    (d, n), leaves = points.shape, slice(len(bounds) // 2, None)
    most = n if n <= 1000 else sites_read(points, kind, queries, windows[:, 1] / shrink[0])
    for part in spans(len(queries), max(32_768 // most, 1)):
        where, (radii, reaches, limits) = queries[part], windows[part].T
        if d == 1 and kind != GAUSSIAN:
            first, count = _nearby(points[0], where[:, 0], reaches / shrink[0])
            sites = first[:, None] + np.arange(count)
        else:
            sites = np.arange(n)[None]
        factors = shrink[:, None] / radii
        T = (points.take(sites, axis=1) - where.T[:, :, None]) * factors[:, :, None]
        L = np.broadcast_to(loads.take(sites, axis=1), (len(loads), *T.shape[1:]))
        gathered = (sites != left_out[part, None]) & (radii > 0)[:, None]
        squares, nearest = np.einsum("jqr,jqr->qr", T, T), np.zeros(0)
        if kind == GAUSSIAN:  # the kernel reads every leaf of the tree that comes within reach
            gaps = np.maximum(np.maximum(low[leaves] - where[:, None], where[:, None] - high[leaves]), 0.0)
            reached = np.square(gaps * shrink).sum(axis=2) <= reaches[:, None] ** 2
            gathered &= reached.repeat(bounds[leaves, 1] - bounds[leaves, 0], axis=1)
            nearest = np.where(gathered & (L[0] != 0), squares, np.inf).min(axis=1, keepdims=True)
        K = np.where(gathered, plain_weights(kind, squares, nearest), 0.0)
        aK = L[0] * K
        inside, alive = np.count_nonzero(K, axis=1), np.count_nonzero(aK, axis=1)
        short = (alive < np.minimum(inside, len(terms))) | (alive == 0)
        origins = T[:, np.arange(len(K)), aK.argmax(axis=1)]
        T = np.where(K > 0, T - origins[:, :, None], 0.0)

        Z, V, norms, P, outcome = _orthogonalise(T, -origins, K, aK, L[2], terms, None)
        noisy = np.flatnonzero(~(_dot(P * P, L[2]) <= limits) & (alive > 0))
        if len(noisy):
            Z[:, noisy], V[:, noisy], norms[:, noisy], P[noisy], outcome[noisy] = _orthogonalise(
                T[:, noisy], -origins[:, noisy], K[noisy], aK[noisy], L[2, noisy], terms, limits[noisy]
            )
        status[part] = np.where(short, np.where(inside > 0, STARVED, EMPTY), outcome)

        found, rest = np.zeros((len(K), out.shape[1])), L[1] * K
        for i in range(len(terms)):
            coefficients = (_dot(Z[i], rest) / norms[i])[:, None]
            if i + 1 < len(terms):
                rest -= coefficients * aK * Z[i]
            found[:, :1] += coefficients * V[i, :, :1]
            found[:, 1] += V[i, :, 0] ** 2 / norms[i]
            found[:, 2 : 2 + d] += coefficients * V[i, :, 1:] * factors.T
        served, squared = (alive > 0)[:, None], P * P
        if len(rows):
            np.put_along_axis(rows[part], sites, np.where(served, L[0] * P, 0.0), axis=1)
        for c in range(2, len(L)):
            found[:, d + c] = _dot(squared * squared if quartic and c == len(L) - 1 else squared, L[c])
        np.copyto(out[part], found, where=served)
