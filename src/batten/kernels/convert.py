"""Change the basis of polynomial coefficients, one input at a time, in double-double."""

import numpy as np

from batten.arrays import Array
from batten.kernels.arithmetic import add, multiply
from batten.kernels.jit import Cube, IntMat, OutCube, OutMat, Vec, kernel


@kernel
def power_tables(centre: Vec, scale: Vec, chebyshev: bool, H: OutCube, L: OutCube) -> None:
    """Set [j, k, i] to the coefficient of xⁱ in T_k(t), or in tᵏ, where t = (x − centre[j])·scale[j]."""
    for j in range(H.shape[0]):
        H[j, 0, 0] = 1.0
        for k in range(1, H.shape[1]):
            recur = chebyshev and k > 1
            for i in range(k + 1):
                hi, lo = multiply(H[j, k - 1, i], L[j, k - 1, i], -centre[j], 0.0)
                if i > 0:
                    hi, lo = add(hi, lo, H[j, k - 1, i - 1], L[j, k - 1, i - 1])
                hi, lo = multiply(hi, lo, 2.0 * scale[j] if recur else scale[j], 0.0)
                if recur:
                    hi, lo = add(hi, lo, -H[j, k - 2, i], -L[j, k - 2, i])
                H[j, k, i], L[j, k, i] = hi, lo


@kernel
def convert(links: IntMat, Th: Cube, Tl: Cube, H: OutMat, L: OutMat) -> None:
    """Rewrite coefficients (terms by columns) in place, given each input's table.

    A link is (input, term, power, the term with that power lowered by one, that term's link).
    Links are sorted by input and then by term, so lower terms are always rewritten first.
    """
    for link in range(links.shape[0]):
        axis, term, power = links[link, 0], links[link, 1], links[link, 2]
        at = link
        for i in range(power - 1, -1, -1):
            lower, th, tl = links[at, 3], Th[axis, power, i], Tl[axis, power, i]
            for j in range(H.shape[1]):
                hi, lo = multiply(H[term, j], L[term, j], th, tl)
                H[lower, j], L[lower, j] = add(H[lower, j], L[lower, j], hi, lo)
            at = links[at, 4]
        th, tl = Th[axis, power, power], Tl[axis, power, power]
        for j in range(H.shape[1]):
            H[term, j], L[term, j] = multiply(H[term, j], L[term, j], th, tl)


@power_tables.twin(lambda centre, scale, chebyshev, H, L: H.size <= 100_000)
def _plain_power_tables(centre: Array, scale: Array, chebyshev: bool, H: Array, L: Array) -> None:
    H[:, 0, 0] = 1.0
    for k in range(1, H.shape[1]):
        recur, used = chebyshev and k > 1, slice(k + 1)
        hi, lo = multiply(H[:, k - 1, used], L[:, k - 1, used], -centre[:, None], 0.0)
        hi[:, 1:], lo[:, 1:] = add(hi[:, 1:], lo[:, 1:], H[:, k - 1, :k], L[:, k - 1, :k])
        hi, lo = multiply(hi, lo, (2.0 * scale if recur else scale)[:, None], 0.0)
        if recur:
            hi, lo = add(hi, lo, -H[:, k - 2, used], -L[:, k - 2, used])
        H[:, k, used], L[:, k, used] = hi, lo


@convert.twin(lambda links, Th, Tl, H, L: len(links) * H.shape[1] <= 300_000)
def _plain_convert(links: Array, Th: Array, Tl: Array, H: Array, L: Array) -> None:
    for axis in np.unique(links[:, 0]):
        at = np.flatnonzero(links[:, 0] == axis)
        terms, powers = links[at, 1], links[at, 2]
        hi, lo, th, tl = H[terms], L[terms], Th[axis, :, :, None], Tl[axis, :, :, None]
        H[terms], L[terms] = multiply(hi, lo, th[powers, powers], tl[powers, powers])
        for drop in range(1, powers.max() + 1):  # each term adds to the one `drop` powers below it
            left = powers >= drop
            at, powers, hi, lo = at[left], powers[left], hi[left], lo[left]
            share = multiply(hi, lo, th[powers, powers - drop], tl[powers, powers - drop])
            lower, at = links[at, 3], links[at, 4]
            H[lower], L[lower] = add(H[lower], L[lower], *share)
