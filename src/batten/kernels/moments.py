"""The Gram matrix of a Chebyshev basis, from its moments."""

import numpy as np

from batten.arrays import Array, spans
from batten.kernels.jit import (
    IntMat,
    Ints,
    Mat,
    OutCube,
    OutMat,
    Strided,
    Vec,
    fast_helper,
    fast_kernel,
    kernel,
)
from batten.kernels.lift import lift_rows, plain_lift
from batten.kernels.vectors import aligned, widest_vectors

_BLOCK = 248  # rows


@fast_helper
def _add_staircase(A: Array, B: Array, count: int, widths: Array, out: Array) -> None:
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
            for r in range(count):
                s00, s01, s02 = s00 + a0[r] * b0[r], s01 + a0[r] * b1[r], s02 + a0[r] * b2[r]
                s10, s11, s12 = s10 + a1[r] * b0[r], s11 + a1[r] * b1[r], s12 + a1[r] * b2[r]
                s20, s21, s22 = s20 + a2[r] * b0[r], s21 + a2[r] * b1[r], s22 + a2[r] * b2[r]
                s30, s31, s32 = s30 + a3[r] * b0[r], s31 + a3[r] * b1[r], s32 + a3[r] * b2[r]
            sums = (s00, s01, s02, s10, s11, s12, s20, s21, s22, s30, s31, s32)
            for k in range(12):
                out[i + k // 3, j + k % 3] += sums[k]


@fast_kernel
def add_moments(
    left: Strided, left_ops: IntMat, left_maps: Mat, right: Strided, right_ops: IntMat, right_maps: Mat,
    y: Mat, w: Vec, widths: Ints, y_widths: Ints, plain: OutMat, with_y: OutCube,
) -> None:  # fmt: skip
    """With A and B the lifts of the two halves of the inputs, add the staircases of Σ w·A·B and of each Σ w·y·A·B.

    `y` is targets by rows. An empty w stands for 1.
    """
    widest_vectors()
    A, B = aligned((left_ops.shape[0], _BLOCK)), aligned((right_ops.shape[0], _BLOCK))
    loaded = aligned((y_widths.shape[0], _BLOCK))
    for start in range(0, left.shape[0], _BLOCK):
        count = min(_BLOCK, left.shape[0] - start)
        lift_rows(left[start : start + count], left_ops, left_maps, A)
        lift_rows(right[start : start + count], right_ops, right_maps, B)
        weights = w[start:]
        for i in range(A.shape[0] if w.shape[0] else 0):
            for r in range(count):
                A[i, r] *= weights[r]
        _add_staircase(A, B, count, widths, plain)
        for j in range(y.shape[0]):
            own = y[j, start:]
            for i in range(loaded.shape[0]):
                for r in range(count):
                    loaded[i, r] = A[i, r] * own[r]
            _add_staircase(loaded, B, count, y_widths, with_y[j])


@add_moments.twin(interchangeable=False)
def _plain_moments(
    left: Array, left_ops: Array, left_maps: Array, right: Array, right_ops: Array, right_maps: Array,
    y: Array, w: Array, widths: Array, y_widths: Array, plain: Array, with_y: Array,
) -> None:  # fmt: skip
    for part in spans(len(left), 8 * _BLOCK):
        A, B = (np.empty((len(ops), part.stop - part.start)) for ops in (left_ops, right_ops))
        plain_lift(left[part], left_ops, left_maps, A)
        plain_lift(right[part], right_ops, right_maps, B)
        if len(w):
            A *= w[part]
        plain[: len(A), : len(B)] += A @ B.T
        for own, out in zip(y[:, part], with_y, strict=True):
            out[: len(y_widths), : y_widths[0]] += (A[: len(y_widths)] * own) @ B[: y_widths[0]].T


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


@gram_from_moments.twin(bearable=lambda powers, *_: len(powers) <= 1000)
def _plain_gram_from_moments(
    powers: Array, strides: Array, split: int, left_at: Array, right_at: Array, moments: Array, gram: Array
) -> None:
    a, b = np.tril_indices(len(powers))
    pairs, codes = np.arange(len(a)), np.zeros((2, len(a)), np.int64)
    for j, stride in enumerate(strides):
        first, second, half = powers[a[pairs], j], powers[b[pairs], j], int(j >= split)
        shared = np.flatnonzero(first * second)
        lower = codes[:, shared]
        lower[half] += np.abs(first - second)[shared] * stride
        codes[half] += (first + second) * stride
        pairs, codes = np.append(pairs, pairs[shared]), np.hstack([codes, lower])
    gram[a, b] = gram[b, a] = np.bincount(
        pairs, moments[left_at[codes[0]], right_at[codes[1]]]
    ) / np.bincount(pairs)
