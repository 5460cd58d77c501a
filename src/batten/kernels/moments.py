"""The Gram matrix of a Chebyshev basis, from its moments."""

import numpy as np

from batten.arrays import Array
from batten.kernels.jit import IntMat, Ints, Mat, OutMat, fast_kernel, kernel
from batten.kernels.vectors import widest_vectors


@fast_kernel
def add_staircase(A: Mat, B: Mat, widths: Ints, out: OutMat) -> None:
    """Add A[i]·B[j] to out[i, j] for j < widths[i], which never rise, in tiles of 4 × 3.

    Tiles overhang, so `out` needs 3 rows and 2 columns to spare, and holds nothing of use beyond the staircase.
    """
    widest_vectors()
    last, final = widths.shape[0] - 1, B.shape[0] - 1
    for i in range(0, last + 1, 4):
        a0, a1, a2, a3 = A[i], A[min(i + 1, last)], A[min(i + 2, last)], A[min(i + 3, last)]
        for j in range(0, widths[i], 3):
            b0, b1, b2 = B[j], B[min(j + 1, final)], B[min(j + 2, final)]
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = s30 = s31 = s32 = 0.0
            for r in range(A.shape[1]):
                s00, s01, s02 = s00 + a0[r] * b0[r], s01 + a0[r] * b1[r], s02 + a0[r] * b2[r]
                s10, s11, s12 = s10 + a1[r] * b0[r], s11 + a1[r] * b1[r], s12 + a1[r] * b2[r]
                s20, s21, s22 = s20 + a2[r] * b0[r], s21 + a2[r] * b1[r], s22 + a2[r] * b2[r]
                s30, s31, s32 = s30 + a3[r] * b0[r], s31 + a3[r] * b1[r], s32 + a3[r] * b2[r]
            sums = (s00, s01, s02, s10, s11, s12, s20, s21, s22, s30, s31, s32)
            for k in range(12):
                out[i + k // 3, j + k % 3] += sums[k]


@add_staircase.twin(lambda *_: False)
def _plain_add_staircase(A: Array, B: Array, widths: Array, out: Array) -> None:
    out[: len(widths), : widths[0]] += A[: len(widths)] @ B[: widths[0]].T


@kernel
def gram_from_moments(
    powers: IntMat, strides: Ints, split: int, left_at: Ints, right_at: Ints, moments: Mat, gram: OutMat
) -> None:
    """Apply T_a·T_b = (T_(a+b) + T_|a−b|)/2 along every input that two terms share.

    The exponents of either half of the inputs form a number with the given strides, which `left_at`
    and `right_at` turn into the row and the column of a moment.
    """
    p, d = powers.shape
    left, right = np.empty(1 << d, np.int64), np.empty(1 << d, np.int64)
    for a in range(p):
        for b in range(a + 1):
            left[0], right[0], count = 0, 0, 1
            for j in range(d):
                codes = left if j < split else right
                total = (powers[a, j] + powers[b, j]) * strides[j]
                gap = abs(powers[a, j] - powers[b, j]) * strides[j]
                if total != gap:
                    for i in range(count):
                        left[count + i], right[count + i] = left[i], right[i]
                        codes[count + i] += gap
                for i in range(count):
                    codes[i] += total
                if total != gap:
                    count *= 2
            value = 0.0
            for i in range(count):
                value += moments[left_at[left[i]], right_at[right[i]]]
            gram[a, b] = gram[b, a] = value / count
