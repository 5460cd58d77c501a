"""Survey the rows and set up a linear or a polynomial least-squares problem."""

from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.basis.terms import MAX_TERMS
from batten.errors import InputError, NotFiniteError
from batten.linalg.scatter import Scatter, survey_and_scatter
from batten.linalg.survey import Survey
from batten.rows import Chunk, Rows
from batten.solvers.problem import Problem, with_gram
from batten.values import frozen

SPARSE_GRAM_TERMS = 2000
_SAFE_SCALE = 1e100


@frozen
class Settings:
    """What a linear and a polynomial fit have in common. `names` are the inputs' names, for messages."""

    alpha: float
    intercept: bool
    covariance: str
    names: tuple[str, ...]
    time: int | None = None
    """The input that puts the rows in time order, if any."""
    remedy: str = ""
    """What to advise for collinear columns, where the fit has no degree or penalty to set."""


def is_sparse(rows: Rows) -> bool:
    return isinstance(rows, Chunk) and not isinstance(rows.X, np.ndarray)


def linear_basis(survey: Survey, sparse: bool, intercept: bool) -> Basis:
    """Centre each column on its range. Sparse ones move only where that is exact and fills nothing in."""
    low, high = survey.low, survey.high
    centre = np.where(low == high, low, low / 2 + high / 2)
    if sparse:
        centre = np.where(((low > 0) & (high / 2 <= low)) | ((high < 0) & (low / 2 >= high)), centre, 0.0)
    return Basis.linear(centre, low, high, intercept)


def linear_problem(rows: Rows, settings: Settings) -> Problem:
    """Set up y ≈ b + X·coef. For dense rows, one pass gives both the survey and the Gram matrix."""
    d, intercept = rows.width, settings.intercept
    wide = isinstance(rows, Chunk) and d >= max(len(rows), 100)
    if is_sparse(rows) or wide:
        survey = rows.reduce(Survey.of)
        if isinstance(rows, Chunk) and not is_sparse(rows) and not np.isfinite(rows.X).all():
            raise NotFiniteError("X holds NaN or infinity.")
        problem = Problem(
            rows, linear_basis(survey, is_sparse(rows), intercept), survey, None, settings.alpha, True
        )
        return problem if d > SPARSE_GRAM_TERMS else with_gram(problem)
    if d > 4 * MAX_TERMS:
        raise InputError(
            f"X has {d:,} dense columns and more rows than that, above the limit of {4 * MAX_TERMS:,}. "
            "Use fewer columns, or pass a sparse matrix."
        )
    return scattered_problem(rows, *rows.reduce(survey_and_scatter), settings)[0]


def scattered_problem(
    rows: Rows, survey: Survey, scatter: Scatter, settings: Settings
) -> tuple[Problem, Array | None]:
    """The linear problem, and its folds' Gram matrices unless extreme values spoilt them."""
    intercept = settings.intercept
    low, high, y_centre = survey.low, survey.high, survey.centre(intercept)
    sizes = np.maximum(np.abs(low), np.abs(high))
    if sizes.max() > _SAFE_SCALE or ((sizes > 0) & (sizes < 1 / _SAFE_SCALE)).any():
        basis = linear_basis(survey, False, intercept)
        return with_gram(Problem(rows, basis, survey, None, settings.alpha, True)), None
    basis = Basis.linear(np.clip(scatter.mean[: rows.width], low, high), low, high, intercept)
    grams = scatter.about(np.concatenate([basis.centre, y_centre]))
    vanishing = np.flatnonzero((low == basis.centre) & (high == basis.centre))
    grams[:, vanishing], grams[:, :, vanishing] = 0.0, 0.0
    scale = np.concatenate([basis.scale, np.ones(len(y_centre) + 1)])
    order = np.arange(-1 if intercept else 0, len(scale) - 1)
    grams = (grams * scale * scale[:, None])[:, order[:, None], order]
    return Problem(rows, basis, survey, grams.sum(axis=0), settings.alpha, True), grams


def polynomial_problem(rows: Rows, survey: Survey, caps: Array, degree: int, settings: Settings) -> Problem:
    """Set up a polynomial of the given degree, without its Gram matrix."""
    basis = Basis.on_range(survey.low, survey.high, caps, degree, settings.intercept)
    return Problem(rows, basis, survey, None, settings.alpha, False)


def leading(problem: Problem, degree: int) -> Problem:
    """The problem of a lower degree, whose Gram matrix is a leading block of this one's."""
    assert problem.gram is not None
    basis = replace(problem.basis, degree=degree)
    kept = np.r_[: basis.size, problem.basis.size : len(problem.gram)]
    return replace(problem, basis=basis, gram=problem.gram[np.ix_(kept, kept)])
