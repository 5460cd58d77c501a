"""The Gram matrix of a Chebyshev basis, from its moments."""

import numpy as np

from batten.kernels.jit import IntMat, Ints, Mat, OutMat, kernel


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
