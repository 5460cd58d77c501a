"""From rows and settings to the least-squares problem that wins."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.basis.levels import FEW_ROWS, Distinct, distinct_values, power_caps
from batten.basis.terms import LINEAR_ONLY, MAX_TERMS, attainable_degree, largest_degree, require_size
from batten.errors import InputError, RankWarning, SelectionWarning, warn
from batten.linalg.orthogonal import Cholesky
from batten.linalg.scatter import Scatter, survey_and_scatter
from batten.linalg.survey import Survey
from batten.linear.problems import Settings, linear_problem, polynomial_problem, scattered_problem
from batten.rows import Chunk, Rows
from batten.selection.degrees import HIGHEST, default_top_degree, has_room_above, warn_of_choice
from batten.selection.fold_grams import FoldGrams
from batten.selection.folds import Folds, Hashed, distinct_groups, fold_count, make_folds, obstacle_to_folds
from batten.selection.ladder import Ladder
from batten.solvers.problem import Problem, with_gram
from batten.values import frozen
from batten.wording import option

_COSTLY_WORK = 1e9
"""Rows × terms²."""
_SKEWED_CONDITION = 1e6
_FIRST_STAGE, _PATIENCE = 5, 3


@frozen
class LadderSettings:
    """What to choose and how. `degree` is None where it is to be chosen."""

    degree: int | None = 1
    max_degree: int | None = None
    choose_alpha: bool = False
    cv: Any = None
    seed: int = 0
    grouped: bool = False
    always_score: bool = False
    """Whether to cross-validate even when there is nothing to choose."""
    most_terms: int = MAX_TERMS
    """Where the default ladder ends at the latest, though never below a line."""


@frozen
class Overview:
    """What a first pass tells a ladder: each input's highest power, the top degree, and the groups."""

    survey: Survey
    caps: Array
    top: int
    groups: Distinct | None
    room_above: bool


def _look(
    is_indicator: Array, reach: int, scored: bool, chunk: Chunk
) -> tuple[Survey, tuple, Distinct | None, Distinct]:
    """The survey, each input's values, the groups, and the distinct rows."""
    distinct = Distinct.of(chunk.X, FEW_ROWS) if scored else Distinct(None, 0)
    return Survey.of(chunk), distinct_values(chunk, is_indicator, reach), distinct_groups(chunk), distinct


def can_hold_out(search: LadderSettings, n: int, groups: Distinct | None, indicators: int = 0) -> bool:
    obstacle = None if isinstance(search.cv, Folds) else obstacle_to_folds(n, groups, indicators)
    if obstacle:
        warn(SelectionWarning(f"Nothing was chosen by cross-validation. {obstacle}"))
    return not obstacle


def _climb(
    problem: Problem, degrees: Array, groups: Distinct | None, search: LadderSettings
) -> tuple[Problem, Ladder]:
    folds = make_folds(search.cv, problem.rows, problem.survey, groups, search.seed)
    ladder = Ladder(problem, folds, degrees, None if search.choose_alpha else np.array([problem.alpha]))
    return ladder.problem_at(ladder.chosen), ladder


def _is_costly(problem: Problem) -> bool:
    """Whether the top rung would take several long passes in double-double, as it does on skewed inputs."""
    basis, sample = problem.basis, problem.survey.rows
    if problem.survey.n * basis.size**2 < _COSTLY_WORK or basis.degree <= _FIRST_STAGE or len(sample) < 100:
        return False
    Z = replace(basis, degree=3).lift(sample.X)
    return Cholesky.of(Z @ Z.T).condition > _SKEWED_CONDITION


def _climb_in_stages(
    problem: Problem, degrees: Array, groups: Distinct | None, search: LadderSettings
) -> tuple[Problem, Ladder]:
    """Raise the top only until it is well above the best rung, and high enough for the chosen rung's band."""
    top = _FIRST_STAGE
    while True:
        basis = replace(problem.basis, degree=top)
        chosen, ladder = _climb(replace(problem, basis=basis), degrees[degrees <= top], groups, search)
        best = int(ladder.degrees[np.nanargmin(ladder.scores.mean)])
        wanted = min(max(best + _PATIENCE, 2 * chosen.basis.degree + 1), int(degrees[-1]))
        if wanted <= top or (ladder.swinging[-1] and best + _PATIENCE <= top):
            return chosen, ladder
        top = wanted


def _scatter_folds(folds: Hashed, chunk: Chunk) -> tuple[Survey, Scatter, Distinct | None]:
    return *survey_and_scatter(chunk, folds.labels(chunk), folds.count), distinct_groups(chunk)


def _score_in_one_pass(
    rows: Rows, settings: Settings, search: LadderSettings
) -> tuple[Problem, Ladder | None]:
    """Folds hashed from exact values need no earlier survey, so one reading gives the fit and its error."""
    folds = Hashed(fold_count(search.cv, False), search.seed)
    survey, scatter, groups = rows.reduce(partial(_scatter_folds, folds))
    problem, grams = scattered_problem(rows, survey, scatter, settings)
    few = survey.n <= FEW_ROWS or (groups is not None and groups.rows is not None)
    if grams is not None and not few and scatter.weights.all():
        first = FoldGrams(np.concatenate([grams.sum(axis=0)[None], grams]), scatter.weights)
        return problem, Ladder(problem, folds, np.array([1]), np.array([problem.alpha]), first)
    if can_hold_out(search, survey.n, groups):
        return _climb(problem, np.array([1]), groups, search)
    return problem, None


def search_linear(rows: Rows, settings: Settings, search: LadderSettings) -> tuple[Problem, Ladder | None]:
    """Set up a linear model, choosing its penalty if asked to."""
    if search.choose_alpha and rows.width >= MAX_TERMS:
        raise InputError(
            f"{option('alpha', 'auto')} serves up to {MAX_TERMS - 1:,} columns, not {rows.width:,}. Give alpha a value."
        )
    counted = search.cv is None or (isinstance(search.cv, int) and search.cv <= 100)
    if search.always_score and counted and not (search.choose_alpha or isinstance(rows, Chunk)):
        return _score_in_one_pass(rows, settings, search)
    problem = linear_problem(rows, settings)
    if search.choose_alpha or search.always_score:
        groups = rows.reduce(distinct_groups) if search.grouped else None
        if can_hold_out(search, problem.survey.n, groups):
            return _climb(problem, np.array([1]), groups, search)
    return problem, None


def explore(rows: Rows, is_indicator: Array, search: LadderSettings, scored: bool) -> Overview:
    """Read the rows once. `is_indicator` flags indicator columns."""
    asked = search.degree if search.degree is not None else search.max_degree
    reach = (HIGHEST if asked is None else asked) + 1
    require_size([LINEAR_ONLY] * len(is_indicator), 1)
    survey, values, groups, distinct = rows.reduce(partial(_look, is_indicator, reach, scored))
    caps, levels = power_caps(values, is_indicator, reach), distinct.count(survey.n)
    if asked is not None:
        require_size(caps.tolist(), asked)
    top = default_top_degree(caps, levels, survey.n) if asked is None else min(asked, attainable_degree(caps))
    if asked is None:
        top = max(largest_degree(caps.tolist(), search.most_terms, top), 1)
    if search.degree is not None and top < search.degree:
        warn(
            RankWarning(
                f"The inputs have too few distinct values for degree {search.degree}: an input with k values "
                f"supports powers below k. The fit has degree {top}."
            )
        )
    return Overview(survey, caps, top, groups, has_room_above(top, caps, levels, survey.n))


def search_polynomial(
    rows: Rows, is_indicator: Array, settings: Settings, search: LadderSettings
) -> tuple[Problem, Ladder | None]:
    """Set up a polynomial, choosing its degree and penalty if asked to."""
    scored = search.degree is None or search.choose_alpha or search.always_score
    seen = explore(rows, is_indicator, search, scored)
    survey, caps, top = seen.survey, seen.caps, seen.top
    if not (scored and can_hold_out(search, survey.n, seen.groups, int(is_indicator.sum()))):
        degree = top if search.degree is not None else min(top, 1)
        return with_gram(polynomial_problem(rows, survey, caps, degree, settings)), None
    degrees = np.arange(int(not settings.intercept) if search.degree is None else top, top + 1)
    problem = polynomial_problem(rows, survey, caps, top, settings)
    if search.degree is None and search.max_degree is None and _is_costly(problem):
        problem, ladder = _climb_in_stages(problem, degrees, seen.groups, search)
    else:
        problem, ladder = _climb(problem, degrees, seen.groups, search)
    if search.degree is None:
        at_top = problem.basis.degree == top
        warn_of_choice(problem.basis.degree, at_top and seen.room_above and ladder.has_room_above)
    return problem, ladder
