"""The inner loop of the search for a law. `law_twin` describes the arguments."""

import math

import numpy as np

from batten.arrays import Array
from batten.kernels import law_twin
from batten.kernels.jit import (
    IntMat,
    Ints,
    Mat,
    OutInts,
    OutMat,
    OutVec,
    Vec,
    fast_helper,
    fast_kernel,
    helper,
    until_repaid,
)
from batten.kernels.law_twin import (
    ASIN,
    COS,
    COSH,
    EXP,
    EXPM1,
    EXPP1,
    FIRST_DAMPING,
    FREE,
    LEAST_DAMPING,
    LOG,
    LOG1P,
    MOST_DAMPING,
    SIN,
    SUM,
    TANH,
    TERM,
    TINY,
)


@helper
def _exponentiate(u: Array) -> None:
    """exp(u/2048) by its series, squared 11 times. It is right to 12 digits, and unlike libm's it vectorises."""
    for i in range(len(u)):
        t = (-709.0 if u[i] < -709.0 else u[i]) / 2048
        e = 1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t * (1 / 362880 + t * (1 / 3628800))))
        e = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * e)))))
        for _ in range(11):
            e *= e
        u[i] = 0.0 if u[i] < -700.0 else e


@helper
def _apply(kind: int, u: Array, f: Array, slope: Array) -> None:
    n = len(u)
    if kind == SUM:
        for i in range(n):
            f[i], slope[i] = u[i], 1.0
    elif kind in (EXP, EXPP1):
        for i in range(n):
            slope[i] = u[i]
        _exponentiate(slope)
        for i in range(n):
            f[i] = slope[i] + (kind == EXPP1)
    else:
        for i in range(n):
            x = u[i]
            if kind == LOG:
                f[i], slope[i] = math.log(x), 1 / x
            elif kind == LOG1P:
                f[i], slope[i] = math.log1p(x), 1 / (1 + x)
            elif kind == EXPM1:
                f[i] = math.expm1(x)
                slope[i] = f[i] + 1
            elif kind == SIN:
                f[i], slope[i] = math.sin(x), math.cos(x)
            elif kind == COS:
                f[i], slope[i] = math.cos(x), -math.sin(x)
            elif kind == TANH:
                f[i] = math.tanh(x)
                slope[i] = 1 - f[i] * f[i]
            elif kind == COSH:
                e = math.exp(x)
                f[i], slope[i] = (e + 1 / e) / 2, (e - 1 / e) / 2
            elif kind == ASIN:
                f[i], slope[i] = math.asin(x), 1 / math.sqrt(1 - x * x)
            else:
                f[i], slope[i] = math.atan(x), 1 / (1 + x * x)
    for i in range(n):
        f[i] += TINY


@fast_helper
def _multiply(a: Array, b: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = a[i] * b[i]


@fast_helper
def _scale(out: Array, by: Array) -> None:
    for i in range(len(out)):
        out[i] *= by[i]


@fast_helper
def _add(out: Array, factor: float, other: Array) -> None:
    for i in range(len(out)):
        out[i] += factor * other[i]


@helper
def _fill(out: Array, value: float) -> None:
    for i in range(len(out)):
        out[i] = value


@fast_helper
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def _forward(
    kinds: Array, parents: Array, values: Array, states: Array, logs: Array, signs: Array, work: Array
) -> bool:
    """`work` holds the inner and the outer values, each function's slope and logarithm, and a spare row."""
    inner, outer, spare, n = work[0], work[1], work[3, 0], logs.shape[1]
    for row in range(len(kinds)):
        _fill(inner[row], 0.0)
        if kinds[row] == TERM:
            for j in range(len(logs)):
                if values[row, j + 1] != 0:
                    _add(inner[row], values[row, j + 1], logs[j])
            _exponentiate(inner[row])
            for j in range(len(signs)):
                if values[row, j + 1] % 2 == 1:
                    _scale(inner[row], signs[j])
    for row in range(len(kinds) - 1, 0, -1):
        value, own, above = values[row, 0], outer[row], inner[parents[row]]
        _fill(own, 0.0)
        if kinds[row] == TERM:
            _add(own, value, inner[row])
            _add(above, 1.0, own)
            continue
        _apply(kinds[row], inner[row], own, work[2, row])
        below = 0
        for i in range(n):
            below += own[i] < 0
        if value < 0 < below < n:
            return False
        if states[row, 0] != FREE and abs(value) <= 8 and value == math.floor(value):
            for i in range(n):
                spare[i] = own[i] if value > 0 else 1 / own[i]
            for _ in range(int(abs(value))):
                _scale(above, spare)
        elif below:
            return False
        else:
            for i in range(n):
                work[3, row, i] = math.log(own[i])
                spare[i] = value * work[3, row, i]
            _exponentiate(spare)
            _scale(above, spare)
    for i in range(n):
        outer[0, i] = inner[0, i]
    return True


@helper
def _jacobian(
    kinds: Array, parents: Array, values: Array, states: Array, logs: Array, work: Array, J: Array
) -> None:
    slopes, at = work[4], 0
    for row in range(1, len(kinds)):
        above, own = slopes[parents[row]], slopes[row]
        if kinds[row] == TERM:
            _multiply(above, work[1, row], own)
        else:
            power, slope, outer = values[row, 0], work[2, row], work[1, row]
            for i in range(len(own)):
                own[i] = above[i] * (power * slope[i] / outer[i])
        if states[row, 0] == FREE:
            _multiply(above, work[0 if kinds[row] == TERM else 3, row], J[at])
            at += 1
        for j in range(len(logs)):
            if states[row, j + 1] == FREE:
                _multiply(own, logs[j], J[at])
                at += 1


@helper
def _solve(gram: Array, damping: float, pull: Array, L: Array, move: Array) -> bool:
    """By Cholesky's factors."""
    p = len(pull)
    for a in range(p):
        for b in range(a + 1):
            rest = gram[a, b] + (damping * (gram[a, a] + 1e-200) if a == b else 0.0)
            for k in range(b):
                rest -= L[a, k] * L[b, k]
            if a == b and not rest > 0:
                return False
            L[a, b] = math.sqrt(rest) if a == b else rest / L[b, b]
        rest = pull[a]
        for k in range(a):
            rest -= L[a, k] * move[k]
        move[a] = rest / L[a, a]
    for a in range(p - 1, -1, -1):
        for k in range(a + 1, p):
            move[a] -= L[k, a] * move[k]
        move[a] /= L[a, a]
    return True


@fast_kernel
def descend(
    kinds: Ints,
    parents: Ints,
    values: OutMat,
    states: IntMat,
    logs: Mat,
    signs: Mat,
    y: Vec,
    root: Vec,
    relative: bool,
    steps: int,
    floor: float,
    settled: float,
    gram: OutMat,
    lows: OutVec,
) -> float:
    (count, width), n, p = values.shape, len(y), len(gram)
    work, J, L, trial = (
        np.empty((5, count, n)),
        np.empty((p + 1, n)),
        np.empty((p, p)),
        np.empty((count, width)),
    )
    r, top, fitted, vectors = J[p], work[4, 0], work[1, 0], np.empty((2, p))
    pull, move, damping, rss, terms = vectors[0], vectors[1], FIRST_DAMPING, np.inf, 0
    for row in range(count):
        terms += parents[row] == 0
        for j in range(width):
            trial[row, j] = values[row, j]
    for step in range(steps + 1):
        new = np.inf
        if _forward(kinds, parents, trial, states, logs, signs, work):
            for i in range(n):
                r[i] = root[i] * (math.log(y[i] / fitted[i]) if relative else y[i] - fitted[i])
                top[i] = root[i] / fitted[i] if relative else root[i]
            new = _dot(r, r)
        if new < rss:
            _jacobian(kinds, parents, trial, states, logs, work, J)
            for a in range(p):
                new = new if _dot(J[a], J[a]) < np.inf else np.inf
        if new < rss:
            done, rss = (rss - new < settled * new and damping <= FIRST_DAMPING) or new <= floor, new
            for a in range(p):
                pull[a] = _dot(J[a], r)
                for b in range(a + 1):
                    gram[a, b] = gram[b, a] = _dot(J[a], J[b])
            for row in range(count):
                least = work[1, row, 0]
                for i in range(n if kinds[row] != TERM else 0):
                    least = min(least, work[1, row, i])
                lows[row] = least
                for j in range(width):
                    values[row, j] = trial[row, j]
            damping = max(damping / 10, LEAST_DAMPING)
            if done or p == 0:
                break
        else:
            damping = max(damping * 20, FIRST_DAMPING)
            if damping > MOST_DAMPING or step == 0:
                break
        if not _solve(gram, damping, pull, L, move):
            break
        if _dot(move, pull) < settled / 30 * rss and damping <= FIRST_DAMPING:
            break
        at = 0
        for row in range(count):
            for j in range(width):
                if states[row, j] == FREE:
                    trial[row, j] = values[row, j] + move[at]
                    at += 1
        if terms == 1 and states[1, 0] == FREE and values[1, 0] != 0:
            trial[1, 0] = values[1, 0] * math.exp(move[0] / values[1, 0])
    return rss


@fast_kernel
def snap(covariance: OutMat, theta: OutVec, open_: Ints, menu: Mat, most: int, taken: OutInts) -> int:
    p = len(theta)
    for count in range(most):
        least, at, choice = np.inf, -1, 0
        for a in range(p):
            variance = max(covariance[a, a], 1e-300)
            bar = min(max(4 - math.log(variance), 9.0), 22.0)
            for k in range(menu.shape[1] if open_[a] > taken[a] else 0):
                square = (theta[a] - menu[0, k]) ** 2 / variance
                if square <= menu[2, k] and square + menu[1, k] <= bar and square + menu[1, k] < least:
                    least, at, choice = square + menu[1, k], a, k
        if at < 0:
            return count
        gap, variance = menu[0, choice] - theta[at], max(covariance[at, at], 1e-300)
        for a in range(p):
            if a != at:
                along = covariance[at, a] / variance
                theta[a] += along * gap
                for b in range(p):
                    covariance[a, b] -= along * covariance[at, b]
        for a in range(p):
            covariance[at, a] = covariance[a, at] = 0.0
        theta[at], taken[at] = menu[0, choice], 1
    return most


_STAND_IN_FITS = 4000
"""By then the twin has cost about what compiling does."""

_FEW_ROWS = 200
"""A table of fewer rows never waits for the compiler."""


def _counted_fits(*arguments: Array) -> int:
    return int(arguments[4].shape[1] >= _FEW_ROWS)


descend.twin(interchangeable=False, bearable=until_repaid(_STAND_IN_FITS, _counted_fits))(law_twin.descend)
snap.twin(interchangeable=False)(law_twin.snap)
