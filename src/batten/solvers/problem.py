"""What a least-squares solver is given, and what it returns."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.basis.grams import plain_gram
from batten.basis.polynomial import Basis
from batten.linalg.double import Double
from batten.linalg.survey import Survey
from batten.rows import Chunk, Rows
from batten.solvers.history import Descent
from batten.values import frozen


@frozen
class Problem:
    """Minimise Σ w (θᵀz − y)² + alpha·‖metric·θ‖².

    `gram` is the Gram matrix of [Z, y − centre], or None where there are too many terms to form it.
    `in_raw_units` says whether the norm is that of the user's coefficients or of the basis's own.
    """

    rows: Rows
    basis: Basis
    survey: Survey
    gram: Array | None
    alpha: float
    in_raw_units: bool
    whole: bool = True
    """False where `rows` is only a sample of what the survey covers."""

    @cached_property
    def centre(self) -> Array:
        return self.survey.centre(self.basis.intercept)

    @cached_property
    def metric(self) -> Array:
        metric = np.ones(self.basis.size)
        free = int(self.basis.intercept)
        metric[:free] = 0.0
        if self.in_raw_units:
            metric[free:] = self.basis.scale
        return metric

    def penalty(self, alpha: float | None = None) -> Array:
        """The diagonal that the ridge adds to the Gram matrix."""
        return np.minimum(np.sqrt(self.alpha if alpha is None else alpha) * self.metric, 1e145) ** 2

    @cached_property
    def norms(self) -> Array:
        if self.gram is None:
            return np.full(self.basis.size, np.sqrt(self.survey.weight))
        return np.sqrt(np.maximum(self.gram.diagonal()[: self.basis.size], 0.0))

    @property
    def small(self) -> bool:
        """Whether a pass over the rows in double-double costs too little to save."""
        cells = self.survey.n * self.basis.size
        return self.whole and cells <= 2e6 and cells * self.basis.size <= 1e8


def with_gram(problem: Problem) -> Problem:
    """Measure the Gram matrix, unless the terms outnumber rows that are in memory."""
    if isinstance(problem.rows, Chunk) and problem.basis.size > max(problem.survey.n, 100):
        return problem
    return replace(problem, gram=plain_gram(problem.rows, problem.basis, problem.centre, problem.survey.n))


@frozen
class Geometry:
    """The shape of a design, from which rank and standard errors follow.

    Z·whitener has orthonormal columns once the ridge's rows are added; `data_part` is the Gram matrix
    of the data's rows alone, or None where it is the identity.
    """

    whitener: Double
    null: Array | None
    """Combinations of terms that vanish on the data; None where there are too many to list."""
    growth: float
    data_part: Array | None = None


@frozen
class Solution:
    basis: Basis
    theta: Double
    rss: Array
    route: str
    geometry: Geometry | None = None
    descent: Descent | None = None
    shortfall: float = 0.0
    """How far a descent stopped from the least squares answer, in standard errors."""
