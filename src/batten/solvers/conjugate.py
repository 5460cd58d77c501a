"""The normal equation for sparse problems too wide for a Gram matrix: conjugate gradients, refined."""

import numpy as np

from batten.arrays import Array, positive
from batten.errors import ConvergenceWarning, warn
from batten.linalg.double import Double
from batten.linalg.gram import Frame
from batten.linalg.refine import refine
from batten.rows import Chunk
from batten.solvers.problem import Problem, Solution

_MOST_STEPS = 5000
_TOLERANCE = 1e-9


def solve_conjugate(problem: Problem) -> Solution:
    """Solve with centred, scaled columns, neither of which is formed."""
    from scipy.sparse.linalg import LinearOperator, cg

    basis, rows, penalty = problem.basis, problem.rows, problem.penalty()
    assert isinstance(rows, Chunk)
    Z, w = basis.sparse_lift(rows.X), rows.full_weights
    means = Z.T @ w / w.sum() if basis.intercept else np.zeros(basis.size)
    means[0] = 0.0
    diagonal = positive(Z.multiply(Z).T @ w - w.sum() * means**2 + penalty)

    def precondition(slope: Array) -> Array:
        step = (slope - means * slope[0]) / diagonal
        step[0] -= means @ step
        return step

    shape = (basis.size, basis.size)
    normal = LinearOperator(shape, lambda v: Z.T @ (w * (Z @ v)) + penalty * v, dtype=float)
    inverse = LinearOperator(shape, precondition, dtype=float)
    stalled = False

    def solve(slope: Double) -> Double:
        nonlocal stalled
        results = [
            cg(normal, column, rtol=_TOLERANCE, maxiter=_MOST_STEPS, M=inverse) for column in slope.hi.T
        ]
        stalled = stalled or any(status for _, status in results)
        return Double.of(np.stack([step for step, _ in results], axis=1))

    start = Frame.plain(basis.size, problem.centre).theta(basis)
    spread = np.sqrt(problem.survey.total_squares(basis.intercept))
    result = refine(rows, basis, start, penalty, solve, spread, 1e3 * _TOLERANCE, 1e-13)
    if stalled or result.error > 1e-10:
        warn(
            ConvergenceWarning(
                f"Conjugate gradients did not converge in {_MOST_STEPS:,} steps, because the sparse columns are "
                "nearly dependent. Set alpha above 0, or drop rare columns."
            )
        )
    return Solution(basis, result.theta, result.rss, "conjugate gradients, refined")
