"""Batch gradient descent: θ ← θ − α Σ w (θᵀz − y) z, from θ = 0."""

import numpy as np

from batten.errors import DivergenceError
from batten.solvers.history import Recorder
from batten.solvers.problem import Problem, Solution
from batten.solvers.quadratic import QuadraticLoss


def diverged(name: str, rate: float, stable: float) -> DivergenceError:
    return DivergenceError(
        f"{name} diverges with learning_rate={rate:g}. The largest stable rate for these data is {stable:.4g}. "
        'Use a smaller one, or learning_rate="auto" with scale=True.'
    )


def solve_batch(
    problem: Problem, rate: float | None, max_iter: int, tol: float | None, scale: bool
) -> Solution:
    """Descend with a fixed `rate`, or if it is None with the inverse of the steepest curvature and momentum.

    On standardised terms a fixed rate multiplies the mean gradient rather than the sum.
    """
    quadratic = QuadraticLoss(problem, scale)
    per_row = problem.survey.weight if scale else 1.0
    step = 1 / quadratic.steepest if rate is None else rate / per_row
    v, slope = np.zeros(quadratic.right.shape), -quadratic.right
    earlier_v, earlier_slope, streak = v, slope, np.zeros(slope.shape[1])
    recorder, start, iterations = Recorder(), quadratic.loss(v, slope).sum(), 0
    recorder.add(0, start, v)
    unstable = rate is not None and step * quadratic.steepest > 2
    while iterations < max_iter and (tol is None or quadratic.distance(slope) > tol):
        # Nesterov's momentum. The slope is linear in v, so the look-ahead needs no second product.
        momentum = streak / (streak + 3) if rate is None else 0.0
        move = momentum * (v - earlier_v) - step * (slope + momentum * (slope - earlier_slope))
        moved = quadratic.curvature(v + move) - quadratic.right
        if rate is None:
            rises = np.einsum("ij,ij->j", move, slope + moved) > 0
            streak = np.where(rises, 0, streak + 1)
            if rises.any():  # drop the momentum, so that the loss never rises
                move = np.where(rises, -step * slope, move)
                moved = quadratic.curvature(v + move) - quadratic.right
        earlier_v, earlier_slope, v, slope, iterations = v, slope, v + move, moved, iterations + 1
        loss = quadratic.loss(v, slope).sum()
        recorder.add(iterations, loss, v)
        if rate is not None and unstable and (tol is not None or loss > start):
            raise diverged("Batch gradient descent", rate, 2 * per_row / quadratic.steepest)
    return quadratic.solution(v, slope, recorder, "batch gradient descent", (iterations, iterations), tol)
