"""Double-double arithmetic: a value is an unevaluated sum hi + lo, good to about 32 digits.

Kernels call these functions on scalars, and their twins on whole arrays.
"""

from typing import Any, TypeAlias

import numpy as np

from batten.arrays import Array
from batten.kernels.jit import helper, intrinsic

Real: TypeAlias = Any
"""A float or an array of floats."""

Pair = tuple[Real, Real]


def _halves(a: Real) -> Pair:
    """Split into two parts of 26 bits. Rounding the bit pattern, unlike Dekker's product, cannot overflow early."""
    high = ((np.asarray(a, np.float64).view(np.int64) + (1 << 26)) & (-1 << 27)).view(np.float64)
    return high, a - high


@intrinsic
def product_error(a: Real, b: Real, product: Real) -> Real:
    """Return a·b − product exactly, where `product` is the rounded a·b."""
    (ah, al), (bh, bl) = _halves(a), _halves(b)
    return ((ah * bh - product) + ah * bl + al * bh) + al * bl


@intrinsic
def fma(a: Real, b: Real, c: Real) -> Real:
    """Return a·b + c in one instruction. Only compiled code rounds once, so nothing may rely on that."""
    return a * b + c


@helper
def two_sum(a: Real, b: Real) -> Pair:
    """Return a + b and its exact rounding error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@helper
def add(ah: Real, al: Real, bh: Real, bl: Real) -> Pair:
    total, error = two_sum(ah, bh)
    return two_sum(total, error + (al + bl))


@helper
def multiply(ah: Real, al: Real, bh: Real, bl: Real) -> Pair:
    """Return a·b, with a low part that may be a few units of the high part's last place."""
    product = ah * bh
    return product, fma(ah, bl, fma(al, bh, product_error(ah, bh, product)))


@helper
def accumulate(sh: Real, sl: Real, ah: Real, al: Real, bh: Real, bl: Real) -> Pair:
    """Return s + a·b, leaving the renormalisation to the end of the sum."""
    ph, pl = multiply(ah, al, bh, bl)
    total, error = two_sum(sh, ph)
    return total, sl + (error + pl)


def sum_rows(hi: Array, lo: Array) -> Pair:
    """Add up arrays along their first axis, recovering the rounding error of each partial sum."""
    partial = np.cumsum(hi, axis=0)
    errors = two_sum(partial[:-1], hi[1:])[1]
    return two_sum(hi[:0].sum(axis=0) if not len(hi) else partial[-1], errors.sum(axis=0) + lo.sum(axis=0))
