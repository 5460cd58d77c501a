"""The NumPy twins of `law`, which also describe its arguments.

A law is a tree, stored as a table in which a parent comes before its children. Row 0 is the whole sum.

    a term:      values[0] · Π xⱼ^values[1 + j] · Π (its children)
    a function:  f(Σ its children)^values[0]

Inputs come as `logs` of their sizes and as `signs`, with a row for each input. A sign counts under an odd power.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array

TERM, SUM, EXP, LOG, LOG1P, EXPM1, EXPP1, SIN, COS, TANH, COSH, ASIN, ATAN = range(13)
LOCKED, ROUNDED, FREE = range(3)

FUNCTIONS: dict[int, tuple[Callable[[Array], Array], Callable[[Array], Array | float]]] = {
    SUM: (lambda u: u, lambda u: 1.0),
    EXP: (np.exp, np.exp),
    LOG: (np.log, lambda u: 1 / u),
    LOG1P: (np.log1p, lambda u: 1 / (1 + u)),
    EXPM1: (np.expm1, np.exp),
    EXPP1: (lambda u: np.exp(u) + 1, np.exp),
    SIN: (np.sin, np.cos),
    COS: (np.cos, lambda u: -np.sin(u)),
    TANH: (np.tanh, lambda u: 1 - np.tanh(u) ** 2),
    COSH: (np.cosh, np.sinh),
    ASIN: (np.arcsin, lambda u: 1 / np.sqrt(1 - u * u)),
    ATAN: (np.arctan, lambda u: 1 / (1 + u * u)),
}
"""Each function and its derivative."""

TINY = 1e-150
"""Added to a function's value, so that a zero can be divided out of a product."""

FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-5, 1e-13, 1e3


def forward(kinds: Array, parents: Array, values: Array, logs: Array, signs: Array) -> tuple[Array, Array]:
    """Each row's inner value, and its outer one. A function that divides by a changing sign is NaN.

    A term's are without and with its coefficient. A function's are its argument, and its value before the power.
    """
    inner = np.exp(values[:, 1:] @ logs)
    if signs.size:
        for row, j in zip(*np.nonzero(values[:, 1:] % 2 == 1), strict=True):
            inner[row] *= signs[j]
    inner[kinds != TERM] = 0.0
    outer = np.empty_like(inner)
    table = zip(range(len(kinds)), kinds.tolist(), parents.tolist(), values[:, 0].tolist(), strict=True)
    for row, kind, parent, value in list(table)[:0:-1]:
        if kind == TERM:
            inner[parent] += np.multiply(inner[row], value, out=outer[row])
        else:
            own = np.add(FUNCTIONS[kind][0](inner[row]), TINY, out=outer[row])
            inner[parent] *= np.nan if value < 0 and own.min() < 0 < own.max() else own**value
    outer[0] = inner[0]
    return inner, outer


def backward(kinds: Array, parents: Array, values: Array, inner: Array, outer: Array, top: Array) -> Array:
    """`top` times the law's slope by each function's argument, and by the logarithm of each term."""
    slopes = np.empty_like(inner)
    slopes[0] = top
    for row, (kind, parent) in enumerate(zip(kinds[1:].tolist(), parents[1:].tolist(), strict=True), 1):
        if kind == TERM:
            np.multiply(slopes[parent], outer[row], out=slopes[row])
        else:
            slopes[row] = slopes[parent] * (values[row, 0] * FUNCTIONS[kind][1](inner[row]) / outer[row])
    return slopes


def jacobian(
    kinds: Array, parents: Array, free: Array, logs: Array, inner: Array, outer: Array, slopes: Array
) -> Array:
    """A row for each flagged value, in the table's order."""
    rows, columns = np.nonzero(free)
    J = slopes[rows] * logs[columns - 1]
    for at, row in zip(np.flatnonzero(columns == 0).tolist(), rows[columns == 0].tolist(), strict=True):
        J[at] = slopes[parents[row]] * (inner[row] if kinds[row] == TERM else np.log(outer[row]))
    return J


def misses(fitted: Array, y: Array, root: Array, relative: bool) -> tuple[Array, Array]:
    """The weighted residuals, of the logarithms if the noise is `relative`, and minus their slopes by the fit."""
    return (root * np.log(y / fitted), root / fitted) if relative else (root * (y - fitted), root)


def descend(
    kinds: Array,
    parents: Array,
    values: Array,
    states: Array,
    logs: Array,
    signs: Array,
    y: Array,
    root: Array,
    relative: bool,
    steps: int,
    floor: float,
    settled: float,
    gram: Array,
    lows: Array,
) -> float:
    """Levenberg–Marquardt on the free `values`, in place. It returns the RSS, or ∞ if the start has no value.

    It stops at an RSS of `floor`, or where a step gains less than the share `settled`. `gram` gets JᵀJ, and `lows` each
    row's least outer value. The coefficient of a law's only term moves by factors.
    """
    free, trial, damping, rss = states == FREE, values.copy(), FIRST_DAMPING, np.inf
    by_factors = states[1, 0] == FREE and np.count_nonzero(parents == 0) == 1
    pull = sizes = np.zeros(len(gram))
    for step in range(steps + 1):
        inner, outer = forward(kinds, parents, trial, logs, signs)
        r, top = misses(outer[0], y, root, relative)
        new = float(r @ r)
        if new < rss:
            J = jacobian(
                kinds, parents, free, logs, inner, outer, backward(kinds, parents, trial, inner, outer, top)
            )
            squares = J @ J.T
            new = new if np.isfinite(squares.trace()) else np.inf
        if new < rss:
            done = (rss - new < settled * new and damping <= FIRST_DAMPING) or new <= floor
            values[:], gram[:], lows[:], rss = trial, squares, outer.min(axis=1), new
            pull, sizes, damping = J @ r, gram.diagonal() + 1e-200, max(damping / 10, LEAST_DAMPING)
            if done or not len(pull):
                break
        elif (damping := max(damping * 20, FIRST_DAMPING)) > MOST_DAMPING or not step:
            break
        _, move, failed = lapack.dposv(gram + np.diag(damping * sizes), pull)
        if failed or (move @ pull < settled / 30 * rss and damping <= FIRST_DAMPING):
            break
        trial[free] = values[free] + move
        if by_factors and values[1, 0] != 0:
            trial[1, 0] = values[1, 0] * np.exp(move[0] / values[1, 0])
    return rss


def free_charge(variances: Array) -> Array:
    """Occam's factor for a fitted exponent: −2 log of the share of likely exponents in its interval."""
    return np.asarray(np.minimum(np.maximum(4 - np.log(np.abs(variances) + 1e-300), 9.0), 22.0))


def snap(covariance: Array, theta: Array, open_: Array, menu: Array, most: int, taken: Array) -> int:
    """Fix one value after another at a round number, and move the rest as a normal distribution would.

    `menu` has a row of round numbers, one of their charges, and one of the greatest z² at which each is taken. The
    least z² plus charge goes first, if that is within `free_charge`. Only `open_` values are fixed, and flagged in
    `taken`. It returns their count.
    """
    for count in range(most):
        variances = np.maximum(covariance.diagonal(), 1e-300)
        squares = np.square(theta[:, None] - menu[0]) / variances[:, None]
        bars = np.where(open_ > taken, free_charge(variances), -1.0)[:, None]
        costs = np.where((squares <= menu[2]) & (squares + menu[1] <= bars), squares + menu[1], np.inf)
        at, choice = divmod(int(costs.argmin()), menu.shape[1])
        if costs[at, choice] == np.inf:
            return count
        along = covariance[at] / variances[at]
        theta += along * (menu[0, choice] - theta[at])
        covariance -= np.outer(along, covariance[at])
        covariance[at] = covariance[:, at] = 0.0
        theta[at], taken[at] = menu[0, choice], 1
    return most
