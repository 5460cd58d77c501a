"""Fit a classifier of a given degree and penalty. Rows carry each class as its number, from 0."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.basis.terms import MAX_TERMS
from batten.basis.units import to_raw
from batten.errors import ConvergenceWarning, InputError, RankWarning, warn
from batten.linalg.double import Double
from batten.linalg.orthogonal import Cholesky
from batten.linalg.survey import Survey
from batten.records import stored
from batten.rows import Chunk
from batten.solvers.direct import factorise, solve_direct
from batten.solvers.history import Descent, Recorder
from batten.solvers.logistic import ALL_ROWS, MOST_STEPS, Logistic, minimise
from batten.solvers.problem import Problem, with_gram
from batten.wording import option


@stored("separator", "basis theta standard_errors=raw_se log_likelihood")
@dataclass(frozen=True)
class Separator:
    """Scores Z·theta: one that is positive for class 1 if there are two classes, else one for each class."""

    basis: Basis
    theta: Double
    raw_se: Array | None = None
    log_likelihood: float | None = None

    def __post_init__(self) -> None:
        if self.theta.shape[0] != self.basis.size:
            raise ValueError("the coefficients do not match the basis")

    def scores(self, X: Array) -> Array:
        return self.basis.evaluate(X, self.theta, exact=True)

    def predict(self, X: Array) -> Array:
        return winners(self.scores(X))

    def log_probabilities(self, X: Array) -> Array:
        return log_probabilities(self.scores(X))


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


def fit_logistic(problem: Problem, classes: int, start: Array | None = None) -> tuple[Separator, Descent]:
    model, recorder, survey = logistic_model(problem, classes), Recorder(), problem.survey
    start = np.zeros((1, (classes - 1) * model.size)) if start is None else start
    goal = 1e-12 * weight_scale(survey)
    end = minimise(problem.rows, model, problem.alpha, start, np.array([ALL_ROWS]), goal, recorder=recorder)
    # Near a minimum the steps vanish with the gain. Where classes separate, scores keep growing by about 1.
    separable = (
        not problem.alpha
        and np.abs(problem.basis.evaluate(survey.rows.X, model.in_basis(end.step[0]), False)).max(initial=0)
        > 0.1
    )
    if separable:
        warn(
            ConvergenceWarning(
                "The classes are separable, wholly or in part, so the likelihood has no maximum. The boundary is "
                "usable, but the size of the coefficients and the probabilities are not. Use "
                f"{option('alpha', 'auto')}."
            )
        )
    elif not end.converged:
        warn(
            ConvergenceWarning(
                f"Newton's method did not converge in {MOST_STEPS} steps. Raise alpha or lower the degree."
            )
        )
    errors = None
    if model.size < problem.basis.size:
        warn(
            RankWarning(
                f"The {problem.basis.size:,} terms have rank {model.size:,}, so those that depend on earlier ones were "
                f"left out. Drop a redundant column, lower the degree, or use {option('alpha', 'auto')}."
            )
        )
    elif model.mix is not None and classes == 2 and not separable:
        spread = to_raw(problem.basis, model.mix @ Double.of(Cholesky.of(end.fold_sums.hessian[0]).inverse))
        errors = np.hypot.reduce(spread, axis=1, keepdims=True)
    theta = model.in_basis(end.theta[0] + end.step[0] * end.converged)
    in_raw_units = partial(_raw_path, problem.basis)
    descent = recorder.finish(in_raw_units, end.iterations, end.iterations, end.converged and not separable)
    return Separator(problem.basis, theta, errors, -float(end.fold_sums.loss[0])), descent


def _raw_path(basis: Basis, path: Array) -> Array:
    return to_raw(basis, Double.of(path))


def confusion(separator: Separator, classes: int, chunk: Chunk) -> Array:
    """The weight of each true class (rows) that gets each predicted class (columns)."""
    cells = chunk.y[:, 0].astype(np.intp) * classes + separator.predict(chunk.X)
    return np.bincount(cells, chunk.full_weights, classes**2).reshape(classes, classes)
