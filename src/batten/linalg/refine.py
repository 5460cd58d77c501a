"""Iterative refinement, with the residual and Zᵀr in double-double."""

from collections.abc import Callable
from functools import partial

import numpy as np

from batten.arrays import Array, positive
from batten.linalg.design import Functions
from batten.linalg.double import Double
from batten.rows import Rows
from batten.values import frozen

_MOST_STEPS = 10


@frozen
class Refined:
    theta: Double
    rss: Array
    error: float
    """The error that remains in the fitted values, relative to the spread of y."""


def refine(
    rows: Rows,
    design: Functions,
    theta: Double,
    penalty: Array,
    solve: Callable[[Double], Double],
    spread: Array,
    contraction: float,
    goal: float,
) -> Refined:
    """Repeat θ ← θ − (ZᵀWZ + P)⁻¹(ZᵀW(Zθ − y) + Pθ) until the error falls below `goal`·`spread`.

    `solve` applies the inverse approximately, and is expected to shrink the error by `contraction`.
    """
    previous = np.inf
    for _ in range(_MOST_STEPS):
        slope, rss = rows.reduce(partial(design.gradient, theta=theta))
        full = slope.plus_scaled(penalty, theta)
        step = solve(full)
        gain = np.abs(np.diagonal((step.T @ full).hi))
        size = float((np.sqrt(gain) / positive(spread)).max())
        if size > previous:
            return Refined(theta, rss, size)
        theta = theta + -step
        # The exact change of a quadratic: −2 stepᵀslope + stepᵀ(ZᵀWZ)step.
        change = gain - penalty @ step.hi**2 - 2 * np.diagonal((step.T @ slope).hi)
        rss_holds = bool(np.all((np.abs(change) <= 1e-3 * rss) | (rss <= (1e-28 * spread) ** 2)))
        rss = np.maximum(rss + change, 0.0)
        error = size * max(contraction, size / previous if previous else 0.0)
        if (error <= goal and rss_holds) or size > 0.5 * previous:
            break
        previous = size
    return Refined(theta, np.where(rss <= (1e-28 * spread) ** 2, 0.0, rss), error)
