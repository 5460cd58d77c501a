"""Hints to the compiler's back end. They do nothing in Python."""

import numpy as np

from batten.arrays import Array
from batten.kernels.jit import intrinsic


@intrinsic
def widest_vectors() -> None:
    """Let the calling function use 512-bit vectors where there are any. LLVM stops at 256 on Intel by default."""


@intrinsic
def prefetch(array: Array, at: int | np.integer) -> None:
    """Start loading the cache line of an array's flat element `at`. Any address is harmless."""
