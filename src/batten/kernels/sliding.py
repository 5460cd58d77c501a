"""One-predictor fits with a polynomial kernel, in constant time for each query.

The plain method is, for each query x₀ with radius h:

    M[i, j] = Σ a·K((x − x₀)/h)·t^(i+j),   b[i] = Σ a·K((x − x₀)/h)·y·tⁱ,   solve M θ = b

K is a polynomial on either side of the query, so M and b follow from running sums of a·tᵏ and a·y·tᵏ
over the two half-windows. Here t is measured from a centre that is renewed as the query moves on.
A query whose answer could have lost digits gets NaN, and is left to `kernels.careful`.
"""

import numpy as np

from batten.arrays import Array
from batten.kernels.jit import OutMat, Vec, fast_helper, fast_kernel

_BLOCK = 64
_DRIFT = 0.3
_CAREFUL_COST = 1000  # a careful fit costs about as much as adding this many sites


@fast_helper
def _add_run(
    x: Array,
    a: Array,
    b: Array,
    start: int,
    stop: int,
    centre: float,
    shrink: float,
    sums: Array,
    side: int,
    sign: float,
    scratch: Array,
) -> None:
    """Add sites to one side's sums (a or a·y, side, power), whose last slot totals absolute values."""
    powers = sums.shape[2] - 1
    if stop - start < 12:
        for i in range(start, stop):
            t, weight, load = (x[i] - centre) * shrink, sign * a[i], sign * b[i]
            sums[0, side, powers] += weight
            sums[1, side, powers] += sign * abs(b[i])
            for k in range(powers):
                sums[0, side, k] += weight
                sums[1, side, k] += load
                weight, load = weight * t, load * t
        return
    for first in range(start, stop, scratch.shape[1]):
        count, xs, weights, loads = min(scratch.shape[1], stop - first), x[first:], a[first:], b[first:]
        mass, size = 0.0, 0.0
        for r in range(count):
            scratch[0, r], scratch[1, r] = (xs[r] - centre) * shrink, sign
            mass, size = mass + weights[r], size + abs(loads[r])
        sums[0, side, powers] += sign * mass
        sums[1, side, powers] += sign * size
        for k in range(powers):
            weight, load = 0.0, 0.0
            for r in range(count):
                power = scratch[1, r]
                weight, load = weight + power * weights[r], load + power * loads[r]
                scratch[1, r] = power * scratch[0, r]
            sums[0, side, k] += weight
            sums[1, side, k] += load


@fast_helper
def _advance(x: Array, at: int, edge: float) -> int:
    """The first site from `at` on that is not below `edge`, by galloping."""
    step = 1
    while at + step <= x.shape[0] and x[at + step - 1] < edge:
        at, step = at + step, 2 * step
    while step > 1:
        step //= 2
        if at + step <= x.shape[0] and x[at + step - 1] < edge:
            at += step
    return at


@fast_helper
def _solve(
    S: Array,
    facts: Array,
    count: int,
    shape: Array,
    p: int,
    typical: float,
    heaviest: float,
    W: Array,
    M: Array,
) -> None:
    """Fit a block of queries from their sums, all in step. facts: t₀, 1/h, Σ a, Σ |a·y|; then the results."""
    top = shape.shape[0]
    # W[side, k]: the coefficient of tᵏ in K((t − t₀)/h) on that side.
    for r in range(count):
        facts[4, r] = 1.0
    for k in range(top):
        for r in range(count):
            W[1, k, r] = shape[k] * facts[4, r]
            W[0, k, r] = -W[1, k, r] if k % 2 else W[1, k, r]
            facts[4, r] *= facts[1, r]
    for i in range(top - 1):
        for k in range(top - 2, i - 1, -1):
            for side in range(2):
                for r in range(count):
                    W[side, k, r] -= facts[0, r] * W[side, k + 1, r]
    # Rows 0 to p − 1 of M hold the system; row p holds b, and row p + 1 the terms at the query.
    for j in range(3 * p - 1):
        load, power = (0, j) if j < 2 * p - 1 else (1, j - 2 * p + 1)
        row, column = (p, power) if load else (min(j, p - 1), j - min(j, p - 1))
        for r in range(count):
            M[row, column, r] = 0.0
        for k in range(top):
            for r in range(count):
                M[row, column, r] += (
                    W[0, k, r] * S[load, 0, k + power, r] + W[1, k, r] * S[load, 1, k + power, r]
                )
    for i in range(p):
        for r in range(count):
            M[p + 1, i, r] = M[p + 1, i - 1, r] * facts[0, r] if i else 1.0
        for j in range(1, i + 1 if i < p - 1 else 0):
            row = min(i + j, p - 1)
            for r in range(count):
                M[i, j, r] = M[row, i + j - row, r]
    for j in range(p):  # Cholesky, which also solves forwards for the last two rows
        for r in range(count):
            M[j, j, r] = 1 / np.sqrt(M[j, j, r]) if M[j, j, r] > 1e-7 * facts[2, r] else np.nan
        for i in range(j + 1, p + 2):
            for r in range(count):
                M[i, j, r] *= M[j, j, r]
            for k in range(j + 1, min(i + 1, p)):
                for r in range(count):
                    M[i, k, r] -= M[i, j, r] * M[k, j, r]
    for r in range(count):
        facts[4, r], facts[5, r], W[0, 0, r], W[1, 0, r] = 0.0, 0.0, 0.0, 0.0
    for j in range(p):
        for r in range(count):
            facts[4, r] += M[p, j, r] * M[p + 1, j, r]
            facts[5, r] += M[p + 1, j, r] ** 2
    for side in range(2):  # the sizes of θ and of M⁻¹z, which bound the rounding error
        for j in range(p - 1, -1, -1):
            for r in range(count):
                M[p + side, j, r] *= M[j, j, r]
                W[side, 0, r] += abs(M[p + side, j, r])
            for k in range(j):
                for r in range(count):
                    M[p + side, k, r] -= M[j, k, r] * M[p + side, j, r]
    for r in range(count):
        error = W[1, 0, r] * (facts[2, r] * W[0, 0, r] + facts[3, r])
        sound = error <= 2e3 * (abs(facts[4, r]) + typical) and W[1, 0, r] * facts[2, r] < 1e4
        facts[4, r] = facts[4, r] if sound and heaviest * facts[5, r] <= 1.0 else np.nan


@fast_kernel
def slide(
    x: Vec,
    a: Vec,
    b: Vec,
    shape: Vec,
    degree: int,
    typical: float,
    heaviest: float,
    queries: Vec,
    radii: Vec,
    out: OutMat,
) -> None:
    """Set each sorted query's row of `out` to its value and to the leverage of a unit weight there.

    `shape` holds K's coefficients to the right of the query. `typical` is the usual size of y, and
    `heaviest` the greatest weight divided by the limit on Σ l².
    """
    p, powers, total = degree + 1, shape.shape[0] + 2 * degree, queries.shape[0]
    sums, S, scratch = np.empty((2, 2, powers + 1)), np.empty((2, 2, powers, _BLOCK)), np.empty((2, 512))
    facts, W, M = np.empty((6, _BLOCK)), np.empty((2, shape.shape[0], _BLOCK)), np.empty((p + 2, p, _BLOCK))
    left, middle, right = 0, 0, 0
    centre, shrink, peak_mass, peak_size = 0.0, np.nan, 0.0, 0.0
    for start in range(0, total, _BLOCK):
        count = min(_BLOCK, total - start)
        for r in range(count):
            q, h = queries[start + r], radii[start + r]
            new_left = _advance(x, left, q - h)
            new_left += new_left < x.shape[0] and q - x[new_left] >= h
            new_middle = _advance(x, max(middle, new_left), q)
            new_right = _advance(x, max(right, new_middle), q + h)
            new_right += new_right < x.shape[0] and x[new_right] - q < h
            fresh = not (
                (q - centre) * shrink <= _DRIFT and 0.75 <= h * shrink <= 1.33 and new_left <= middle
            )
            for attempt in range(2):
                if fresh:
                    served = min(start + r + (new_right - new_left) // _CAREFUL_COST, total - 1)
                    if not h > 0 or queries[served] - q > 2 * _DRIFT * h or abs(radii[served] - h) > h / 4:
                        shrink = np.nan
                        break
                    centre, shrink, peak_mass, peak_size = q + _DRIFT * h, 1 / h, 0.0, 0.0
                    left, middle, right = new_left, new_left, new_left
                    for k in range(powers + 1):
                        sums[0, 0, k], sums[0, 1, k], sums[1, 0, k], sums[1, 1, k] = 0.0, 0.0, 0.0, 0.0
                for move in range(4):  # into the right half, across the query, out of the left half
                    first = max(right, new_middle) if move == 0 else left if move == 3 else middle
                    stop = (
                        new_right
                        if move == 0
                        else new_left
                        if move == 3
                        else min(new_middle, right)
                        if move == 1
                        else new_middle
                    )
                    if first < stop:
                        _add_run(
                            x,
                            a,
                            b,
                            first,
                            stop,
                            centre,
                            shrink,
                            sums,
                            int(move < 2),
                            1.0 - 2 * (move % 2),
                            scratch,
                        )
                left, middle, right = new_left, new_middle, new_right
                mass, size = sums[0, 0, powers] + sums[0, 1, powers], sums[1, 0, powers] + sums[1, 1, powers]
                peak_mass, peak_size = max(peak_mass, mass), max(peak_size, size)
                fresh = not attempt and (peak_mass > 8 * mass or peak_size > 8 * (size + typical * mass))
                if not fresh:  # else something huge has left, and taken digits with it
                    break
            left, middle, right = new_left, new_middle, new_right
            facts[0, r], facts[1, r], facts[2, r], facts[3, r] = (
                (q - centre) * shrink,
                1 / (h * shrink),
                peak_mass,
                peak_size,
            )
            for k in range(powers):
                S[0, 0, k, r], S[0, 1, k, r] = sums[0, 0, k], sums[0, 1, k]
                S[1, 0, k, r], S[1, 1, k, r] = sums[1, 0, k], sums[1, 1, k]
        _solve(S, facts, count, shape, p, typical, heaviest, W, M)
        for r in range(count):
            out[start + r, 0], out[start + r, 1] = facts[4, r], facts[5, r]
