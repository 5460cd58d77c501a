"""Newton's method with step halving: minimise loss(θ) + Σ precision·θ².

The loss enters only through its parabola at θ. Parabolas add up over rows, so a step is one pass of `Rows.reduce`.
For a loss of one linear predictor this is iteratively reweighted least squares.
"""

from collections.abc import Callable

import numpy as np

from batten.arrays import Array
from batten.solvers.ordered import Floors, bounded_step
from batten.solvers.reml import Penalised, Smoothing
from batten.values import frozen

_HALVINGS = 30
_MOST_RETUNINGS = 30
"""The penalties and the coefficients can chase each other, so the penalties rest after so many steps."""


@frozen
class Parabola:
    """A loss at some θ, with half its slope downhill and half its Hessian."""

    loss: float
    score: Array
    hessian: Array

    @staticmethod
    def of(Z: Array, loss: float, weights: Array, scores: Array) -> "Parabola":
        """From each row's working weight and score. `Z` has a row for each column."""
        scaled = Z * np.sqrt(weights)
        return Parabola(loss, Z @ scores, scaled @ scaled.T)

    def __add__(self, other: "Parabola") -> "Parabola":
        return Parabola(self.loss + other.loss, self.score + other.score, self.hessian + other.hessian)

    def gram(self, theta: Array) -> Array:
        """The Gram matrix of the least squares problem whose sum of squares is this parabola, less a constant."""
        gram = np.empty((len(theta) + 1,) * 2)
        gram[:-1, :-1] = self.hessian
        gram[-1, :-1] = gram[:-1, -1] = self.hessian @ theta + self.score
        gram[-1, -1] = theta @ (gram[-1, :-1] + self.score)
        return gram


@frozen
class Minimum:
    """Where a solver ended.

    hessian : half the loss's Hessian there, where the solver has it
    escape : a direction along which the loss falls without end
    tuned : the penalties that REML settled on, if it was asked to
    scale : the noise's scale, for a loss that estimates one; the least attainable loss, for minimax
    """

    theta: Array
    converged: bool = True
    hessian: Array | None = None
    escape: Array | None = None
    tuned: Penalised | None = None
    scale: float = 0.0


def newton(
    parabola: Callable[[Array], Parabola],
    theta: Array,
    penalty: Array | Smoothing | None,
    goal: float,
    *,
    floors: Floors | None = None,
    most_steps: int = 100,
    flat: float = 0.0,
    watch: Callable[[int, float, Array], None] | None = None,
) -> Minimum:
    """Step from θ until a step promises to lower the loss by less than `goal`. That last step is taken unchecked.

    `penalty` is the precision, or a `Smoothing`, whose strengths then take one step of REML on each parabola
    (Gu, 1992). A step that gains less than `flat`, yet is hardly shorter than the one before, shows that θ is
    escaping to infinity. `watch` sees each step's number, penalised loss and θ.
    """
    here, before, tuned = parabola(theta), 0.0, None
    precision = penalty if isinstance(penalty, np.ndarray) else np.zeros(len(theta))
    logs = penalty.start if isinstance(penalty, Smoothing) else None
    if floors is not None and (floors.matrix @ theta < floors.least).any():
        theta = theta + bounded_step(here.hessian + np.diag(precision), 0 * theta, theta, floors)
        here = parabola(theta)
    for count in range(most_steps):
        if isinstance(penalty, Smoothing):
            criterion = penalty.criterion(here.gram(theta), 0, penalty.dispersion)
            tuned = criterion.minimise(logs, penalty.tolerance, steps=int(count < _MOST_RETUNINGS))
            rested = logs is not None and np.allclose(tuned.logs, logs, rtol=0, atol=0.02)
            step, precision, logs = tuned.theta - theta, tuned.precision, tuned.logs
        else:
            system = here.hessian + np.diag(precision)
            step, rested = bounded_step(system, here.score - precision * theta, theta, floors), True
        objective = here.loss + precision @ theta**2
        gain = step @ here.hessian @ step + precision @ step**2
        if watch is not None:
            watch(count, objective, theta)
        if gain < flat and np.abs(step).max(initial=0) > max(before / 2, 1e-4):
            return Minimum(theta, False, here.hessian, step, tuned)
        if rested and gain <= goal:
            return Minimum(theta + step, True, here.hessian, None, tuned)
        for _ in range(_HALVINGS):
            there = parabola(theta + step)
            reached = there.loss + precision @ (theta + step) ** 2
            if reached <= objective + 1e-11 * abs(objective):
                theta, here, before = theta + step, there, np.abs(step).max(initial=0)
                break
            step = step / (2 if reached < 4 * abs(objective) else 8)
        else:  # only rounding is left to gain
            return Minimum(theta, bool(gain <= 1e-9 * abs(objective)), here.hessian, None, tuned)
    return Minimum(theta, False, here.hessian, None, tuned)
