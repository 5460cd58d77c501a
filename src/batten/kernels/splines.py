"""Cubic splines with knots from 0 to 1, in powers of the distance u from each piece's left knot.

Piece 0 lies left of the first knot, and measures u from that knot too.
"""

from itertools import accumulate

import numpy as np

from batten.arrays import Array, contiguous
from batten.kernels.jit import Cube, IntMat, Ints, Mat, OutCube, OutInts, OutMat, OutVec, Vec, kernel

_CELLS = 1024
_FEW = 200_000


@kernel
def find_pieces(knots: Vec, t: Vec, first: OutInts, at: OutInts, u: OutVec) -> None:
    """`first` is room for a table of equal cells, which leaves a step or two to search."""
    count, piece = len(knots), 0
    for cell in range(_CELLS + 1):
        while piece < count and knots[piece] <= cell / _CELLS:
            piece += 1
        first[cell] = piece
    for r in range(len(t)):
        value, piece = t[r], 0
        if not value < 0:
            piece = first[int(value * _CELLS) if value < 1 else _CELLS]
            while piece < count and knots[piece] <= value:
                piece += 1
        at[r], u[r] = piece, value - knots[max(piece - 1, 0)]


@find_pieces.twin(lambda knots, t, *_: len(t) < _FEW)
def _(knots: Array, t: Array, first: Array, at: Array, u: Array) -> None:
    at[:] = np.searchsorted(knots, t, side="right")
    u[:] = t - knots[np.maximum(at - 1, 0)]


def locate(knots: Array, t: Array) -> tuple[Array, Array]:
    """Each value's piece and its u."""
    at, u = np.empty(len(t), np.int64), np.empty(len(t))
    find_pieces(contiguous(knots), contiguous(t), np.empty(_CELLS + 1, np.int64), at, u)
    return at, u


@kernel
def spline_values(pieces: Cube, at: Ints, u: Vec, out: OutMat) -> None:
    """`pieces` is functions by pieces by powers, and `out` functions by rows."""
    for start in range(0, len(u), 1024):
        for j in range(len(pieces)):
            own, row = pieces[j], out[j]
            for r in range(np.uint64(start), np.uint64(min(start + 1024, len(u)))):
                i, x = np.uint64(at[r]), u[r]
                row[r] = ((own[i, 3] * x + own[i, 2]) * x + own[i, 1]) * x + own[i, 0]


@spline_values.twin(lambda pieces, at, u, out: len(u) < _FEW)
def _(pieces: Array, at: Array, u: Array, out: Array) -> None:
    out[:] = pieces[:, :, 3].take(at, axis=1)
    for power in (2, 1, 0):
        out *= u
        out += pieces[:, :, power].take(at, axis=1)


@kernel
def piece_moments(at: IntMat, u: Mat, others: Mat, w: Vec, among: OutCube, beside: OutCube) -> None:
    """Add up the products of the four powers that are not zero in each spline.

    Each spline has a row of `at` and of `u`, and its pieces are numbered on from the last one's. For pieces i ≤ j,
    among[i, j, 4p + q] gains w·uᵢᵖ·uⱼ^q. For each row c of `others`, beside[i, c, p] gains w·uᵢᵖ·others[c].
    """
    d, n = u.shape
    for a in range(d):
        for c in range(len(others)):
            for r in range(n):
                i, x, value = np.uint64(at[a, r]), u[a, r], w[r] * others[c, r]
                for p in range(4):
                    beside[i, c, p] += value
                    value *= x
        for b in range(a, d):
            for r in range(n):
                i, j = np.uint64(at[a, r]), np.uint64(at[b, r])
                x, y, value = u[a, r], u[b, r], w[r]
                powers = (1.0, y, y * y, y * y * y)
                for p in range(4):
                    for q in range(4):
                        among[i, j, 4 * p + q] += value * powers[q]
                    value *= x


@piece_moments.twin()
def _(at: Array, u: Array, others: Array, w: Array, among: Array, beside: Array) -> None:
    """`np.add.at` adds in the kernel's order."""
    powers = [(1.0, y, y * y, y * y * y) for y in u]
    for a, x in enumerate(u):
        for c, other in enumerate(others):
            value = w * other
            for p in range(4):
                np.add.at(beside[:, c, p], at[a], value)
                value *= x
        weighted = list(accumulate([w, x, x, x], np.multiply))
        for b in range(a, len(u)):
            cells = at[a] * among.shape[1] + at[b]
            for k, sums in enumerate(among.reshape(-1, 16).T):
                np.add.at(sums, cells, weighted[k // 4] * powers[b][k % 4])
