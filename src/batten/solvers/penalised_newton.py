"""Penalised likelihood by Newton's method, with the penalties by REML on each step's parabola (Gu, 1992)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.solvers.reml import Penalised, Smoothing

Parabola = tuple[float, Array, Array]
"""At some θ: the deviance, half its slope downhill, and half its Hessian. These add up over rows."""

_MOST_STEPS = 60
_HALVINGS = 20
_MOST_RETUNINGS = 30


@dataclass(frozen=True)
class Reached:
    """`fit.theta` lies one `step` from the last point, whose deviance this is."""

    fit: Penalised
    deviance: float
    step: Array
    converged: bool


def working_gram(theta: Array, slope: Array, hessian: Array) -> Array:
    """The least squares problem whose sum of squares is the parabola, less its value at θ."""
    gram = np.empty((len(theta) + 1,) * 2)
    gram[:-1, :-1] = hessian
    gram[-1, :-1] = gram[:-1, -1] = hessian @ theta + slope
    gram[-1, -1] = theta @ (gram[-1, :-1] + slope)
    return gram


def minimise_penalised(parabola: Callable[[Array], Parabola], theta: Array, smoothing: Smoothing) -> Reached:
    """Each step moves the penalties once, and then θ, until neither promises more than the tolerance."""
    (deviance, slope, hessian), logs, tolerance = parabola(theta), smoothing.start, smoothing.tolerance
    for count in range(_MOST_STEPS):
        gram = working_gram(theta, slope, hessian)
        criterion = smoothing.criterion(gram, 0, 1.0)
        # The two minimisations can chase each other, so the penalties come to rest in the end.
        fit = criterion.minimise(logs, tolerance, steps=int(count < _MOST_RETUNINGS))
        step, rested = fit.theta - theta, logs is not None and np.allclose(fit.logs, logs, rtol=0, atol=0.02)
        if rested and np.square(step @ fit.factor).sum() < tolerance**2:
            return Reached(fit, deviance, step, True)
        objective, logs = deviance + fit.precision @ theta**2, fit.logs
        for _ in range(_HALVINGS):
            found = parabola(theta + step)
            reached = found[0] + fit.precision @ (theta + step) ** 2
            if reached <= objective + 1e-10 * abs(objective):
                theta, (deviance, slope, hessian) = theta + step, found
                break
            step = step / (2 if reached < 4 * abs(objective) else 8)
    return Reached(replace(fit, theta=theta), deviance, step, False)
