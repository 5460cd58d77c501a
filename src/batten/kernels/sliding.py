"""One-predictor fits with a polynomial kernel, in constant time for each query.

The plain method is, for each query x₀ with radius h:

    M[i, j] = Σ a·K((x − x₀)/h)·t^(i+j),   b[i] = Σ a·K((x − x₀)/h)·y·tⁱ,   solve M θ = b

K is a polynomial on either side of the query, so M and b follow from running sums of a·tᵏ and a·y·tᵏ
over the two half-windows. Here t is measured from a centre that is renewed as the query moves on.
Within δ radii of its edge the tricube is below (3δ)³, and as near its middle its two sides differ by less. So
neighbouring queries share their sums wherever the sites that this misplaces weigh no more than rounding.
A query whose answer could have lost digits gets NaN, and is left to `kernels.window_fit`.
"""

import numpy as np

from batten.arrays import Array
from batten.kernels.jit import OutMat, Vec, fast_helper, fast_kernel, intrinsic, until_repaid
from batten.kernels.shared import SUMS_WIDTH
from batten.kernels.sliding_twin import plain_slide
from batten.kernels.vectors import aligned, widest_vectors

_LANES = 18  # powers 0 to 17: the tricube's 9, and twice a quartic's 4
_NARROW = 16  # lanes that serve up to a quadratic
_BLOCK = 64
_STRIDE = _BLOCK + 8  # rows a power of two apart would evict each other from the cache
_DRIFT = 0.3
_GROUP = 16  # queries that may share their sums
_NEGLIGIBLE = 1e-13  # of a window's weight: what the running sums may lose to rounding in any case
_WINDOW_FIT_COST = 1000  # a window fit costs about as much as adding this many sites


@fast_helper
def _sum_run(
    x: Array,
    a: Array,
    b: Array,
    start: int,
    stop: int,
    centre: float,
    shrink: float,
    sums: Array,
    side: int,
    powers: int,
    scratch: Array,
) -> None:
    """Set one side's sums (side, a or a·y, 1 + power), whose first slot totals absolute values."""
    widest_vectors()
    for k in range(_LANES + 1):
        sums[side, 0, k], sums[side, 1, k] = 0.0, 0.0
    for first in range(start, stop, scratch.shape[1]):
        count, xs, weights, loads = min(scratch.shape[1], stop - first), x[first:], a[first:], b[first:]
        mass, size = 0.0, 0.0
        for r in range(count):
            scratch[0, r], scratch[1, r] = (xs[r] - centre) * shrink, 1.0
            mass, size = mass + weights[r], size + abs(loads[r])
        sums[side, 0, 0] += mass
        sums[side, 1, 0] += size
        for k in range(1, powers + 1, 2):
            even_a, even_b, odd_a, odd_b = 0.0, 0.0, 0.0, 0.0
            for r in range(count):
                even = scratch[1, r]
                odd = even * scratch[0, r]
                even_a, even_b = even_a + even * weights[r], even_b + even * loads[r]
                odd_a, odd_b = odd_a + odd * weights[r], odd_b + odd * loads[r]
                scratch[1, r] = odd * scratch[0, r]
            sums[side, 0, k] += even_a
            sums[side, 1, k] += even_b
            sums[side, 0, k + 1] += odd_a
            sums[side, 1, k + 1] += odd_b


@intrinsic
def move(sums: Array, side: int, t: float, a: float, b: float, size: float, wide: bool) -> None:
    """Add a and `size`, then a·tᵏ and b·tᵏ, to one side's sums."""
    powers = t ** np.arange((SUMS_WIDTH if wide else _NARROW) - 1)
    sums[side, :, 0] += a, size
    sums[side, :, 1 : 1 + len(powers)] += np.outer([a, b], powers)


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
def _passed(x: Array, a: Array, b: Array, at: int, edge: float, typical: float) -> float:
    """The weight and the load, in typical values, of the sites from `at` up to `edge`."""
    mass, size = 0.0, 0.0
    while at < x.shape[0] and x[at] <= edge:
        mass, size, at = mass + a[at], size + abs(b[at]), at + 1
    return mass + size / typical


@fast_helper
def _solve(
    S: Array,
    facts: Array,
    shape: Array,
    p: int,
    typical: float,
    heaviest: float,
    W: Array,
    M: Array,
) -> None:
    """Fit a block of queries from their sums, all in step. facts: t₀, 1/h, Σ a, Σ |a·y|; then the results."""
    widest_vectors()
    top, count = shape.shape[0], _BLOCK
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
    widest_vectors()
    p, powers, total, n = degree + 1, shape.shape[0] + 2 * degree, queries.shape[0], x.shape[0]
    sums, S, scratch = aligned((2, 2, SUMS_WIDTH)), aligned((2, 2, powers, _STRIDE)), aligned((2, 512))
    facts, W, M = aligned((6, _BLOCK)), aligned((2, shape.shape[0], _STRIDE)), aligned((p + 2, p, _BLOCK))
    left, middle, right, wide, is_tricube = 0, 0, 0, powers >= _NARROW, shape.shape[0] > 3
    centre, shrink, peak_mass, peak_size = 0.0, np.nan, 0.0, 0.0
    for start in range(0, total, _BLOCK):
        count = min(_BLOCK, total - start)
        r = 0
        while r < count:
            q, h = queries[start + r], radii[start + r]
            holds = (q - centre) * shrink <= _DRIFT and 0.75 <= h * shrink <= 1.33
            if holds:
                while right < n and x[right] - q < h:
                    move(sums, 1, (x[right] - centre) * shrink, a[right], b[right], abs(b[right]), wide)
                    right += 1
                while middle < right and x[middle] < q:
                    t = (x[middle] - centre) * shrink
                    move(sums, 1, t, -a[middle], -b[middle], -abs(b[middle]), wide)
                    move(sums, 0, t, a[middle], b[middle], abs(b[middle]), wide)
                    middle += 1
                while left < middle and q - x[left] >= h:
                    move(sums, 0, (x[left] - centre) * shrink, -a[left], -b[left], -abs(b[left]), wide)
                    left += 1
                mass, size = sums[0, 0, 0] + sums[1, 0, 0], sums[0, 1, 0] + sums[1, 1, 0]
                peak_mass, peak_size = max(peak_mass, mass), max(peak_size, size)
                # Something huge that has left the window has taken digits with it.
                holds = peak_mass <= 8 * mass and peak_size <= 8 * (size + typical * mass)
            if not holds:
                left = _advance(x, left, q - h)
                left += left < n and q - x[left] >= h
                middle = _advance(x, max(middle, left), q)
                right = _advance(x, max(right, middle), q + h)
                right += right < n and x[right] - q < h
                served = min(start + r + (right - left) // _WINDOW_FIT_COST, total - 1)
                centre, shrink = q + _DRIFT * h, np.nan
                if h > 0 and queries[served] - q <= 2 * _DRIFT * h and abs(radii[served] - h) <= h / 4:
                    shrink = 1 / h
                    for side in range(2):
                        _sum_run(
                            x,
                            a,
                            b,
                            middle if side else left,
                            right if side else middle,
                            centre,
                            shrink,
                            sums,
                            side,
                            powers,
                            scratch,
                        )
                    peak_mass = sums[0, 0, 0] + sums[1, 0, 0]
                    peak_size = sums[0, 1, 0] + sums[1, 1, 0]
            shared = 1
            if is_tricube and r % _GROUP == 0 and r + _GROUP <= count:
                last, reach = queries[start + r + _GROUP - 1], radii[start + r + _GROUP - 1]
                shift = (last - q + abs(reach - h)) * shrink
                if shift < 1e-3:
                    doubt = _passed(x, a, b, left, last - reach, typical)
                    doubt += _passed(x, a, b, middle, last, typical)
                    doubt += _passed(x, a, b, right, last + reach, typical)
                    if (3 * shift / (h * shrink)) ** 3 * doubt <= _NEGLIGIBLE * (
                        sums[0, 0, 0] + sums[1, 0, 0]
                    ):
                        shared = _GROUP
            for i in range(r, r + shared):
                facts[0, i] = (queries[start + i] - centre) * shrink
                facts[1, i], facts[2, i], facts[3, i] = 1 / (radii[start + i] * shrink), peak_mass, peak_size
            for k in range(powers if shared == 1 else 0):
                S[0, 0, k, r], S[0, 1, k, r] = sums[0, 0, k + 1], sums[1, 0, k + 1]
                S[1, 0, k, r], S[1, 1, k, r] = sums[0, 1, k + 1], sums[1, 1, k + 1]
            for k in range(powers if shared > 1 else 0):
                for row in range(4):
                    total_k = sums[row % 2, row // 2, k + 1]
                    for i in range(_GROUP):
                        S[row // 2, row % 2, k, np.uint64(r + i)] = total_k
            r += shared
        _solve(S, facts, shape, p, typical, heaviest, W, M)
        for r in range(count):
            out[start + r, 0], out[start + r, 1] = facts[4, r], facts[5, r]


slide.twin(
    interchangeable=False, bearable=until_repaid(4.0, lambda x, *rest: 2e-7 * len(x) + 6e-7 * len(rest[-1]))
)(plain_slide)
