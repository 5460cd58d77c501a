"""What makes compiled loops use whole vectors and cache lines. None of it changes a result."""

import numpy as np

from batten.arrays import Array
from batten.kernels.jit import intrinsic


@intrinsic
def widest_vectors() -> None:
    """Let the calling function use 512-bit vectors where there are any. LLVM stops at 256 on Intel by default."""


@intrinsic
def aligned(shape: tuple[int, ...]) -> Array:
    """Zeros that start on a cache line. A 512-bit vector that lies across two lines takes twice as long."""
    return np.zeros(shape)


@intrinsic
def prefetch(array: Array, at: int | np.integer) -> None:
    """Start loading the cache line of an array's flat element `at`. Any address is harmless."""
