"""The normal equation ZᵀWZ θ = ZᵀWy: Cholesky, Cholesky QR where needed, then refinement."""

from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import EPS, Array
from batten.errors import PrecisionWarning, warn
from batten.linalg.double import Double
from batten.linalg.gram import Frame
from batten.linalg.orthogonal import Factors, orthogonalise
from batten.linalg.rank import clean_null, least_norm, row_space
from batten.linalg.refine import refine
from batten.rows import Chunk
from batten.solvers.problem import Geometry, Problem, Solution

_PROMISED = 1e-12
_PROJECTABLE_GROWTH = 1e10  # beyond it the null vectors are too coarse to move along


def factorise(problem: Problem) -> Factors:
    """Orthogonalise the problem's basis, reading the rows again only if the Gram matrix needs it."""
    basis, rows = problem.basis, problem.rows

    def measure(frame: Frame) -> Array:
        return rows.reduce(partial(frame.gram, basis))[None]

    if problem.gram is None:
        assert isinstance(rows, Chunk)
        frame = row_space(basis, rows, problem.centre, problem.metric)
        grams = measure(frame)
    else:
        frame, grams = Frame.plain(basis.size, problem.centre), problem.gram[None]
    limit = 1e3 if problem.small else 1e5
    return orthogonalise(basis, frame, grams, measure, problem.penalty(), problem.norms, limit, problem.small)


def geometry_of(problem: Problem, factors: Factors, orthonormal: Frame) -> Geometry:
    """Describe the design, choosing the least-norm solution if there are several."""
    whitener, growth, r = orthonormal.mix, factors.growth, orthonormal.size
    assert whitener is not None
    null = clean_null(factors.null, problem.norms)
    if null.size and growth < _PROJECTABLE_GROWTH:
        whitener = least_norm(whitener, null, problem.metric)
    step = factors.cholesky.inverse
    data_part = step.T @ factors.grams[0, :r, :r] @ step if problem.alpha else None
    return Geometry(whitener, null if r + null.shape[1] == problem.basis.size else None, growth, data_part)


def solve_direct(problem: Problem) -> Solution:
    """Solve to the last digit. Large, well-conditioned problems stop at 12 and skip the refinement."""
    factors = factorise(problem)
    frame = factors.orthonormal()
    geometry = geometry_of(problem, factors, frame)
    theta = replace(frame, mix=geometry.whitener).theta(problem.basis)
    route = "Cholesky" if factors.passes == 1 else "QR in double-double" if frame.exact else "QR"

    total = problem.survey.total_squares(problem.basis.intercept)
    error = EPS * factors.cholesky.condition
    if not problem.small and factors.passes == 1 and frame.size == problem.basis.size and error < _PROMISED:
        rss = factors.residual_squares(frame)
        if (rss > 1e-6 * total).all():
            return Solution(problem.basis, theta, rss, route, geometry)

    whitener, transposed = geometry.whitener, geometry.whitener.T

    def solve(slope: Double) -> Double:
        return whitener @ (transposed @ slope)

    contraction = 100 * (error + geometry.growth * (EPS**2 if frame.exact else EPS))
    goal = 1e-30 if problem.small else 1e-20
    result = refine(
        problem.rows, problem.basis, theta, problem.penalty(), solve, np.sqrt(total), contraction, goal
    )
    if result.error > 1e-10:
        warn(
            PrecisionWarning(
                f"The terms are so nearly dependent that the fit is good only to {result.error:.0e} of the "
                "target's spread. Lower the degree, take logarithms of skewed inputs, or set alpha."
            )
        )
    return Solution(problem.basis, result.theta, result.rss, route + ", refined", geometry)
