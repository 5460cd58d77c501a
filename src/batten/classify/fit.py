"""Fit a classifier of a given degree and penalty. Rows carry each class as its number, from 0."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.basis.terms import MAX_TERMS
from batten.errors import InputError
from batten.linalg.double import Double
from batten.linalg.survey import Survey
from batten.rows import Chunk
from batten.solvers.direct import factorise, solve_direct
from batten.solvers.history import Descent
from batten.solvers.logistic import Logistic
from batten.solvers.problem import Problem, with_gram
from batten.values import frozen


@frozen
class Separator:
    """Scores Z·theta: one that is positive for class 1 if there are two classes, else one for each class."""

    basis: Basis
    theta: Double

    def scores(self, X: Array) -> Array:
        return self.basis.evaluate(X, self.theta, exact=True)


Trainer = Callable[[Problem, int], tuple[Separator, Descent | None]]
"""Fits a problem whose target is one of so many classes."""


def log_probabilities(scores: Array) -> Array:
    return (
        special.log_expit(scores * [-1, 1]) if scores.shape[1] == 1 else special.log_softmax(scores, axis=1)
    )


def winners(scores: Array) -> Array:
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)


def output_count(classes: int) -> int:
    return 1 if classes <= 2 else classes


def signs(y: Array, classes: int) -> Array:
    """+1 in each row's own class and −1 elsewhere, one column for each score."""
    return np.where(y == (np.arange(classes) if classes > 2 else 1), 1.0, -1.0)


def fit_least_squares(problem: Problem, classes: int) -> tuple[Separator, None]:
    """Regress the signs of the classes on the lift."""
    assert isinstance(problem.rows, Chunk)
    rows = replace(problem.rows, y=signs(problem.rows.y, classes))
    solution = solve_direct(with_gram(replace(problem, rows=rows, survey=rows.reduce(Survey.of), gram=None)))
    return Separator(problem.basis, solution.theta), None


def logistic_model(problem: Problem, classes: int) -> Logistic:
    """Without a ridge to steady it, Newton's method works on the orthonormalised lift."""
    if (classes - 1) * problem.basis.size > MAX_TERMS:
        raise InputError(
            f"{classes:,} classes of {problem.basis.size:,} terms each are above the limit of {MAX_TERMS:,} "
            "coefficients. Lower the degree, merge classes, or fit a regression if the target is a quantity."
        )
    if problem.alpha:
        return Logistic(problem.basis, classes)
    factors = factorise(with_gram(problem))
    return Logistic(problem.basis, classes, factors.orthonormal().mix, factors.growth > 1e6)


def weight_scale(survey: Survey) -> float:
    """What a loss of one row amounts to."""
    return min(survey.weight / survey.n, 1.0)
