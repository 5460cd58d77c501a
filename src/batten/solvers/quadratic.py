"""The least-squares loss as gradient descent sees it: a quadratic in standardised or in raw coordinates."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from batten.arrays import Array, positive
from batten.basis.grams import plain_gram
from batten.basis.polynomial import Basis
from batten.basis.units import to_raw
from batten.errors import ConvergenceWarning, InputError, warn
from batten.linalg.double import Double
from batten.rows import Chunk
from batten.solvers.direct import factorise, geometry_of
from batten.solvers.history import Recorder
from batten.solvers.problem import Geometry, Problem, Solution
from batten.values import frozen
from batten.wording import option

_EXACT = 1e-6
"""A descent so near the answer has reached it, however little noise there is."""


@frozen
class Standardised:
    """Terms u = (z − means)/sizes, and a target less its `centre`. The constant is left as it is."""

    basis: Basis
    means: Array
    sizes: Array
    centre: Array

    @staticmethod
    def standard(
        basis: Basis, sums: Array | None, squares: Array, weight: float, centre: Array
    ) -> "Standardised":
        """From each term's weighted sum of squares and, to centre it too, its sum."""
        means = np.zeros(basis.size)
        if basis.intercept and sums is not None:
            means[1:] = sums[1:] / weight
        variances = squares / weight - means**2
        return Standardised(
            basis, means, np.sqrt(np.where(variances > 1e-14 * squares / weight, variances, 1.0)), centre
        )

    @staticmethod
    def raw(basis: Basis, targets: int) -> "Standardised":
        return Standardised(basis.raw(), np.zeros(basis.size), np.ones(basis.size), np.zeros(targets))

    def direction(self, v: Array) -> Array:
        """The change of the basis's coefficients that a change of these amounts to."""
        theta = v / self.sizes[:, None]
        theta[0] -= self.means @ theta
        return theta

    def slope(self, slope: Array) -> Array:
        """Carry a gradient from the basis's coefficients to these."""
        return (slope - self.means[:, None] * slope[0]) / self.sizes[:, None]

    def theta(self, v: Array) -> Array:
        theta = self.direction(v)
        theta[0] += np.tile(self.centre, v.shape[1] // len(self.centre))
        return theta

    def of_theta(self, theta: Array) -> Array:
        v = theta * self.sizes[:, None]
        v[0] += self.means @ theta - self.centre
        return v

    def in_raw_units(self, v: Array) -> Array:
        return to_raw(self.basis, Double.of(self.theta(v)))


def require_textbook_ridge(problem: Problem) -> None:
    if problem.alpha and not problem.in_raw_units:
        raise InputError(
            "A polynomial's ridge acts in the scaled basis, so it needs a solver with scale=True. "
            "For the textbook ridge use LinearRegression on PolynomialLift's output."
        )


class QuadraticLoss:
    """J(v) = ½ (Σ w (uᵀv − y)² + Σ ridge·v²), with one column of v for each target."""

    def __init__(self, problem: Problem, scale: bool) -> None:
        rows, basis, centre, gram = problem.rows, problem.basis, problem.centre, problem.gram
        self.problem, self.scale, weight, p = problem, scale, problem.survey.weight, problem.basis.size
        penalty = problem.penalty()
        if not scale:
            require_textbook_ridge(problem)
            basis, centre, penalty = basis.raw(), 0 * centre, problem.alpha * (problem.metric > 0)
            with np.errstate(over="ignore", invalid="ignore"):
                gram = None if gram is None else plain_gram(rows, basis, centre, problem.survey.n)
        if gram is None:
            assert isinstance(rows, Chunk)
            Z, w = (
                basis.sparse_lift(rows.X) if basis.is_sparse(rows.X) else basis.lift(rows.X).T,
                rows.full_weights,
            )
            self._times = lambda theta: Z.T @ (w[:, None] * (Z @ theta))
            sums, squares, right = Z.T @ w, (Z * Z).T @ w, Z.T @ (w[:, None] * (rows.y - centre))
            self.total = w @ (rows.y - centre) ** 2
        else:
            self._times = gram[:p, :p].__matmul__
            sums, squares, right, self.total = (
                gram[0, :p],
                gram.diagonal()[:p],
                gram[:p, p:],
                gram.diagonal()[p:],
            )
        if not np.isfinite(squares).all():
            raise InputError("The squares of the unscaled terms overflow. Use scale=True.")
        sparse = isinstance(rows, Chunk) and basis.is_sparse(rows.X)
        standard = Standardised.standard(basis, None if sparse else sums, squares, weight, centre)
        self.coordinates = standard if scale else Standardised.raw(basis, len(centre))
        if scale:  # a heavy ridge on one term must not slow the others
            self.coordinates = replace(standard, sizes=np.sqrt(standard.sizes**2 + penalty / weight))
        self.ridge = penalty / self.coordinates.sizes**2
        self.right = self.coordinates.slope(right)
        self._norms = np.sqrt(weight) * (np.ones(p) if scale else standard.sizes + np.abs(standard.means))

    def curvature(self, v: Array) -> Array:
        """The Hessian times v."""
        return self.coordinates.slope(self._times(self.coordinates.direction(v))) + self.ridge[:, None] * v

    def loss(self, v: Array, slope: Array) -> Array:
        return 0.5 * np.maximum(self.total + np.einsum("ij,ij->j", v, slope - self.right), 0.0)

    @cached_property
    def steepest(self) -> float:
        """The Hessian's largest eigenvalue."""
        p = len(self.ridge)
        if p <= 300:
            return float(positive(np.linalg.eigvalsh(self.curvature(np.eye(p)))[-1]))
        from scipy.sparse.linalg import LinearOperator, eigsh

        operator = LinearOperator((p, p), lambda v: self.curvature(v.reshape(-1, 1)), dtype=float)
        return float(
            eigsh(operator, 1, v0=np.random.default_rng(0).random(p), tol=1e-8, return_eigenvectors=False)[0]
        )

    @cached_property
    def geometry(self) -> Geometry | None:
        if self.problem.gram is None:
            return None
        factors = factorise(self.problem)
        geometry = geometry_of(self.problem, factors, factors.orthonormal())
        return (
            geometry
            if self.scale
            else replace(
                geometry,
                whitener=Double.of(to_raw(self.problem.basis, geometry.whitener)),
                null=None if geometry.null is None else to_raw(self.problem.basis, Double.of(geometry.null)),
            )
        )

    @cached_property
    def _whitener(self) -> Array | None:
        if self.geometry is None:
            return None
        return replace(self.coordinates, centre=np.zeros(1)).of_theta(self.geometry.whitener.hi).T

    def distance(self, slope: Array) -> float:
        """How far the fitted values are from the best ones, relative to y; without a Gram matrix, the slope's size."""
        whitened = slope / self._norms[:, None] if self._whitener is None else self._whitener @ slope
        return float(np.sqrt((np.einsum("ij,ij->j", whitened, whitened) / positive(self.total)).max()))

    def solution(
        self,
        v: Array,
        slope: Array,
        recorder: Recorder,
        route: str,
        counts: tuple[int, int],
        tol: float | None,
    ) -> Solution:
        """Finish a descent of `counts` (iterations, updates), with a warning if it fell short of `tol`."""
        basis, distance = self.coordinates.basis, self.distance(slope)
        if tol is not None and distance > tol:
            remedy = "raise max_iter" if self.scale else "use scale=True, raise max_iter"
            warn(
                ConvergenceWarning(
                    f"{route.capitalize()} did not converge within max_iter={counts[0]:,}: it is {distance:.1e} from "
                    f'the answer, and tol is {tol:g}. To go on, {remedy}, use learning_rate="auto", or '
                    f"{option('solver', 'direct')}."
                )
            )
        theta, rss = Double.of(self.coordinates.theta(v)), 2 * self.loss(v, slope) - self.ridge @ v**2
        if self.problem.small or (rss < 1e-6 * self.total).any():
            rss = self.problem.rows.reduce(partial(basis.gradient, theta=theta))[1]
        descent = recorder.finish(self.coordinates.in_raw_units, *counts, distance <= (tol or 1e-9))
        shortfall = 0.0
        if self._whitener is not None and distance > _EXACT:
            gaps = np.square(self._whitener @ slope).sum(axis=0)
            df = max(self.problem.survey.n - len(self._whitener), 1)
            shortfall = float(np.sqrt(gaps * df / np.maximum(rss - gaps, 1e-12 * positive(self.total))).max())
        return Solution(basis, theta, rss, route, self.geometry, descent, shortfall)
