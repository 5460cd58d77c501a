"""Double-double scalars: a value is an unevaluated sum hi + lo, good to about 32 digits."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from batten.kernels.jit import helper

Pair = tuple[float, float]


def _fused(context: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), emit


fma: Any = intrinsic(_fused)


@helper
def two_sum(a: float, b: float) -> Pair:
    """Return a + b and its exact rounding error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@helper
def add(ah: float, al: float, bh: float, bl: float) -> Pair:
    total, error = two_sum(ah, bh)
    return two_sum(total, error + (al + bl))


@helper
def multiply(ah: float, al: float, bh: float, bl: float) -> Pair:
    """Return a·b, with a low part that may be a few units of the high part's last place."""
    product = ah * bh
    return product, fma(ah, bl, fma(al, bh, fma(ah, bh, -product)))


@helper
def accumulate(sh: float, sl: float, ah: float, al: float, bh: float, bl: float) -> Pair:
    """Return s + a·b, leaving the renormalisation to the end of the sum."""
    ph, pl = multiply(ah, al, bh, bl)
    total, error = two_sum(sh, ph)
    return total, sl + (error + pl)
