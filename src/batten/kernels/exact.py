"""Products with a basis in double-double, for residuals that do not cancel."""

from collections.abc import Callable

import numpy as np

from batten.arrays import Array, spans
from batten.kernels.arithmetic import Pair, accumulate, add, multiply, sum_rows, two_sum
from batten.kernels.jit import (
    Function,
    Indices,
    IntMat,
    Ints,
    Kernel,
    Mat,
    OutMat,
    OutVec,
    Strided,
    Vec,
    helper,
    kernel,
)
from batten.kernels.lift import CONSTANT, INPUT, PRODUCT

_BLOCK = 64
_TWIN_WORK = 1_000_000  # products in one call, which take a twin about 30 ms
_TWIN_CELLS = 32_768  # of a block of the basis, whose temporaries then stay in cache


@helper
def _lift(X: Array, start: int, m: int, ops: Array, maps: Array, H: Array, L: Array) -> None:
    for i in range(ops.shape[0]):
        operation, a, b, c = ops[i, 0], ops[i, 1], ops[i, 2], ops[i, 3]
        if operation == CONSTANT:
            for r in range(m):
                H[i, r], L[i, r] = 1.0, 0.0
        elif operation == INPUT:
            centre, scale = maps[i, 0], maps[i, 1]
            for r in range(m):
                H[i, r] = X[start + r, a]
            for r in range(m):
                hi, lo = two_sum(H[i, r], -centre)
                H[i, r], L[i, r] = multiply(hi, lo, scale, 0.0)
        elif operation == PRODUCT:
            for r in range(m):
                H[i, r], L[i, r] = multiply(H[a, r], L[a, r], H[b, r], L[b, r])
        else:
            for r in range(m):
                hi, lo = multiply(H[a, r], L[a, r], H[b, r], L[b, r])
                H[i, r], L[i, r] = add(2.0 * hi, 2.0 * lo, -H[c, r], -L[c, r])


@helper
def _add_column(H: Array, L: Array, m: int, Ah: Array, Al: Array, j: int, sh: Array, sl: Array) -> None:
    """Add the basis times column j of A. The basis is the last rows of H and L."""
    first = H.shape[0] - Ah.shape[0]
    for i in range(Ah.shape[0]):
        ah, al = Ah[i, j], Al[i, j]
        if ah != 0.0:
            for r in range(m):
                sh[r], sl[r] = accumulate(sh[r], sl[r], H[first + i, r], L[first + i, r], ah, al)


@kernel
def combine(X: Strided, y: Strided, ops: IntMat, maps: Mat, Ah: Mat, Al: Mat, out: OutMat) -> None:
    """Set out = (Z A)ᵀ, with y added to the last columns of Z A before the one rounding."""
    H, L = np.empty((ops.shape[0], _BLOCK)), np.empty((ops.shape[0], _BLOCK))
    sh, sl = np.empty(_BLOCK), np.empty(_BLOCK)
    plain = Ah.shape[1] - y.shape[1]
    for start in range(0, X.shape[0], _BLOCK):
        m = min(_BLOCK, X.shape[0] - start)
        _lift(X, start, m, ops, maps, H, L)
        for j in range(Ah.shape[1]):
            for r in range(m):
                sh[r], sl[r] = y[start + r, j - plain] if j >= plain else 0.0, 0.0
            _add_column(H, L, m, Ah, Al, j, sh, sl)
            for r in range(m):
                out[j, start + r] = sh[r] + sl[r]


@kernel
def gradient(
    X: Strided,
    y: Strided,
    w: Vec,
    ops: IntMat,
    maps: Mat,
    Th: Mat,
    Tl: Mat,
    Gh: OutMat,
    Gl: OutMat,
    rss: OutVec,
) -> None:
    """With e = Zθ − y, add Zᵀ(w e) to G and Σ w e² to rss."""
    p, k = Th.shape
    first = ops.shape[0] - p
    H, L = np.empty((ops.shape[0], _BLOCK)), np.empty((ops.shape[0], _BLOCK))
    sh, sl = np.empty(_BLOCK), np.empty(_BLOCK)
    lanes_h, lanes_l = np.empty((p, _BLOCK)), np.empty((p, _BLOCK))
    for j in range(k):
        for i in range(p):
            for r in range(_BLOCK):
                lanes_h[i, r], lanes_l[i, r] = 0.0, 0.0
        qh, ql = 0.0, 0.0
        for start in range(0, X.shape[0], _BLOCK):
            m = min(_BLOCK, X.shape[0] - start)
            _lift(X, start, m, ops, maps, H, L)
            for r in range(m):
                sh[r], sl[r] = -y[start + r, j], 0.0
            _add_column(H, L, m, Th, Tl, j, sh, sl)
            for r in range(m):
                eh, el = two_sum(sh[r], sl[r])
                sh[r], sl[r] = multiply(eh, el, w[start + r], 0.0)
                qh, ql = accumulate(qh, ql, sh[r], sl[r], eh, el)
            for i in range(p):
                for r in range(m):
                    lanes_h[i, r], lanes_l[i, r] = accumulate(
                        lanes_h[i, r], lanes_l[i, r], H[first + i, r], L[first + i, r], sh[r], sl[r]
                    )
        rss[j] += qh + ql
        for i in range(p):
            for r in range(_BLOCK):
                Gh[i, j], Gl[i, j] = add(Gh[i, j], Gl[i, j], lanes_h[i, r], lanes_l[i, r])


@kernel
def sparse_gradient(
    values: Vec,
    columns: Indices,
    starts: Ints,
    y: Strided,
    w: Vec,
    Th: Mat,
    Tl: Mat,
    Gh: OutMat,
    Gl: OutMat,
    rss: OutVec,
) -> None:
    """The same as `gradient`, for a basis given as a CSR matrix."""
    for j in range(y.shape[1]):
        qh, ql = 0.0, 0.0
        for r in range(y.shape[0]):
            eh, el = -y[r, j], 0.0
            for at in range(starts[r], starts[r + 1]):
                eh, el = accumulate(eh, el, values[at], 0.0, Th[columns[at], j], Tl[columns[at], j])
            eh, el = two_sum(eh, el)
            wh, wl = multiply(eh, el, w[r], 0.0)
            qh, ql = accumulate(qh, ql, wh, wl, eh, el)
            for at in range(starts[r], starts[r + 1]):
                i = columns[at]
                ph, pl = multiply(wh, wl, values[at], 0.0)
                Gh[i, j], Gl[i, j] = add(Gh[i, j], Gl[i, j], ph, pl)
        rss[j] += qh + ql


@kernel
def product(Ah: Mat, Al: Mat, Bh: Mat, Bl: Mat, Ch: OutMat, Cl: OutMat) -> None:
    """Add the matrix product A B to C."""
    for i in range(Ah.shape[0]):
        for s in range(Ah.shape[1]):
            ah, al = Ah[i, s], Al[i, s]
            if ah != 0.0:
                for j in range(Bh.shape[1]):
                    Ch[i, j], Cl[i, j] = accumulate(Ch[i, j], Cl[i, j], ah, al, Bh[s, j], Bl[s, j])
        for j in range(Bh.shape[1]):
            Ch[i, j], Cl[i, j] = two_sum(Ch[i, j], Cl[i, j])


@kernel
def add_scaled(factors: Vec, Ah: Mat, Al: Mat, Ch: OutMat, Cl: OutMat) -> None:
    """Add diag(factors) A to C."""
    for i in range(Ah.shape[0]):
        for j in range(Ah.shape[1]):
            ph, pl = multiply(Ah[i, j], Al[i, j], factors[i], 0.0)
            Ch[i, j], Cl[i, j] = add(Ch[i, j], Cl[i, j], ph, pl)


def _twin_by_work(own: Kernel[..., None], work: Callable[..., int]) -> Callable[[Function], Function]:
    return own.twin(
        lambda *arguments: work(*arguments) <= _TWIN_WORK,
        bearable=lambda *arguments: work(*arguments) <= 20 * _TWIN_WORK,
    )


def _plain_lift(X: Array, ops: Array, maps: Array, terms: int) -> Pair:
    """The basis, terms by rows."""
    H, L = np.ones((len(ops), len(X))), np.zeros((len(ops), len(X)))
    inputs = np.flatnonzero(ops[:, 0] == INPUT)
    H[inputs], L[inputs] = multiply(*two_sum(X.T[ops[inputs, 1]], -maps[inputs, :1]), maps[inputs, 1:2], 0.0)
    for i, (operation, a, b, c) in enumerate(ops.tolist()):
        if operation not in (INPUT, CONSTANT):
            hi, lo = multiply(H[a], L[a], H[b], L[b])
            H[i], L[i] = (hi, lo) if operation == PRODUCT else add(2.0 * hi, 2.0 * lo, -H[c], -L[c])
    return H[len(ops) - terms :], L[len(ops) - terms :]


@_twin_by_work(product, lambda Ah, Al, Bh, *_: len(Ah) * Bh.size)
def _plain_product(Ah: Array, Al: Array, Bh: Array, Bl: Array, Ch: Array, Cl: Array) -> None:
    for rows in spans(len(Ah), max(16_384 // max(Bh.size, 1), 1)):
        ah, al = Ah[rows].T[:, :, None], Al[rows].T[:, :, None]
        hi, lo = np.where(ah != 0, multiply(ah, al, Bh[:, None], Bl[:, None]), 0.0)
        Ch[rows], Cl[rows] = sum_rows(
            np.concatenate([Ch[None, rows], hi]), np.concatenate([Cl[None, rows], lo])
        )


@_twin_by_work(combine, lambda X, y, ops, maps, Ah, *_: len(X) * (len(ops) + Ah.size))
def _plain_combine(X: Array, y: Array, ops: Array, maps: Array, Ah: Array, Al: Array, out: Array) -> None:
    out[:] = 0.0
    out[len(out) - y.shape[1] :] = y.T
    for part in spans(len(X), max(_TWIN_CELLS // len(ops), 64)):
        own = out[:, part]
        _plain_product(Ah.T, Al.T, *_plain_lift(X[part], ops, maps, len(Ah)), own, np.zeros_like(own))


def _add_gradient(
    lift: Callable[[slice], Pair], y: Array, w: Array, Th: Array, Tl: Array, Gh: Array, Gl: Array, rss: Array
) -> None:
    squares = np.zeros(len(rss)), np.zeros(len(rss))
    for part in spans(len(y), max(_TWIN_CELLS // max(len(Th), 1), 64)):
        H, L = lift(part)
        eh, el = -y[part].T, np.zeros(y[part].T.shape)
        _plain_product(Th.T, Tl.T, H, L, eh, el)
        wh, wl = multiply(eh.T, el.T, w[part, None], 0.0)
        own = sum_rows(*multiply(wh, wl, eh.T, el.T))
        squares = add(*squares, *own) if part.start else own
        _plain_product(H, L, wh, wl, Gh, Gl)
    rss += squares[0]


@_twin_by_work(gradient, lambda X, y, w, ops, maps, Th, *_: len(X) * (len(ops) + 2 * Th.size))
def _plain_gradient(X: Array, y: Array, w: Array, ops: Array, maps: Array, Th: Array, *rest: Array) -> None:
    _add_gradient(lambda part: _plain_lift(X[part], ops, maps, len(Th)), y, w, Th, *rest)


@_twin_by_work(sparse_gradient, lambda values, columns, starts, y, w, Th, *_: 2 * len(y) * Th.size)
def _plain_sparse_gradient(
    values: Array, columns: Array, starts: Array, y: Array, w: Array, Th: Array, *rest: Array
) -> None:
    from scipy.sparse import csr_array

    Z = csr_array((values, columns, starts), (len(y), len(Th)))
    _add_gradient(lambda part: (H := Z[part].toarray().T, np.zeros(H.shape)), y, w, Th, *rest)


@_twin_by_work(add_scaled, lambda factors, Ah, *_: Ah.size)
def _plain_add_scaled(factors: Array, Ah: Array, Al: Array, Ch: Array, Cl: Array) -> None:
    Ch[:], Cl[:] = add(Ch, Cl, *multiply(Ah, Al, factors[:, None], 0.0))
