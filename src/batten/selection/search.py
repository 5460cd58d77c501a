"""From rows and settings to the least-squares problem that wins."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.basis.levels import FEW_ROWS, Distinct, distinct_values, power_caps
from batten.basis.terms import ALONE, MAX_TERMS, attainable_degree, require_size
from batten.errors import InputError, RankWarning, SelectionWarning, warn
from batten.linalg.scatter import Scatter, survey_and_scatter
from batten.linalg.survey import Survey
from batten.linear.problems import Settings, leading, linear_problem, polynomial_problem, scattered_problem
from batten.rows import Chunk, Rows
from batten.selection.degrees import HIGHEST, default_top_degree, warn_of_choice
from batten.selection.fold_grams import FoldGrams
from batten.selection.folds import Hashed, distinct_units, fold_count, make_folds
from batten.selection.ladder import Ladder
from batten.solvers.problem import Problem, with_gram


@dataclass(frozen=True)
class Search:
    """What to choose and how. `degree` is None where it is to be chosen."""

    degree: int | None = 1
    max_degree: int | None = None
    choose_alpha: bool = False
    cv: Any = None
    seed: int = 0
    grouped: bool = False
    always_score: bool = False
    """Whether to cross-validate even when there is nothing to choose."""


def _look(alone: Array, reach: int, scored: bool, chunk: Chunk) -> tuple[Survey, tuple, Distinct, Distinct]:
    """The survey, each input's values, the units that share a fold, and the distinct rows."""
    units = distinct_units(chunk) if scored else Distinct(None, 0)
    distinct = Distinct.of(chunk.X, FEW_ROWS) if scored and chunk.groups is not None else units
    return Survey.of(chunk), distinct_values(chunk, alone, reach), units, distinct


def can_hold_out(search: Search, units: Distinct) -> bool:
    if isinstance(search.cv, list) or units.count(FEW_ROWS) > (1 if search.grouped else 2):
        return True
    what = "groups" if search.grouped else "distinct rows of inputs"
    warn(
        SelectionWarning(
            f"Cross-validation cannot work with {units.count(0)} {what}, so nothing was chosen by it. "
            "Add rows, or set the degree and alpha yourself."
        )
    )
    return False


def _climb(problem: Problem, degrees: Array, units: Distinct, search: Search) -> tuple[Problem, Ladder]:
    folds = make_folds(search.cv, problem.rows, problem.survey, units, search.seed, search.grouped)
    ladder = Ladder(problem, folds, degrees, None if search.choose_alpha else np.array([problem.alpha]))
    winner = leading(ladder.problem, int(ladder.degrees[ladder.chosen]))
    return replace(winner, alpha=float(ladder.alphas[ladder.chosen])), ladder


def _scatter_folds(folds: Hashed, chunk: Chunk) -> tuple[Survey, Scatter, Distinct]:
    return *survey_and_scatter(chunk, folds.labels(chunk), folds.count), distinct_units(chunk)


def _score_in_one_pass(rows: Rows, settings: Settings, search: Search) -> tuple[Problem, Ladder | None]:
    """Folds hashed from exact values need no earlier survey, so one reading gives the fit and its error."""
    folds = Hashed(fold_count(search.cv, False), search.seed)
    survey, scatter, units = rows.reduce(partial(_scatter_folds, folds))
    problem, grams = scattered_problem(rows, survey, scatter, settings)
    if grams is None or units.rows is not None or not scatter.weights.all():
        return (
            _climb(problem, np.array([1]), units, search) if can_hold_out(search, units) else (problem, None)
        )
    first = FoldGrams(np.concatenate([grams.sum(axis=0)[None], grams]), scatter.weights)
    return problem, Ladder(problem, folds, np.array([1]), np.array([problem.alpha]), first)


def search_linear(rows: Rows, settings: Settings, search: Search) -> tuple[Problem, Ladder | None]:
    """Set up a linear model, choosing its penalty if asked to."""
    if search.choose_alpha and rows.width >= MAX_TERMS:
        raise InputError(
            f'alpha="auto" serves up to {MAX_TERMS - 1:,} columns, not {rows.width:,}. Give alpha a value.'
        )
    counted = search.cv is None or (isinstance(search.cv, int) and search.cv <= 100)
    if search.always_score and counted and not (search.choose_alpha or isinstance(rows, Chunk)):
        return _score_in_one_pass(rows, settings, search)
    problem = linear_problem(rows, settings)
    if search.choose_alpha or search.always_score:
        units = rows.reduce(distinct_units)
        if can_hold_out(search, units):
            return _climb(problem, np.array([1]), units, search)
    return problem, None


def explore(rows: Rows, alone: Array, search: Search, scored: bool) -> tuple[Survey, Array, int, Distinct]:
    """One pass for the survey, each input's highest power, the top degree, and the units of the folds.

    `alone` flags indicator columns.
    """
    asked = search.degree if search.degree is not None else search.max_degree
    reach = (HIGHEST if asked is None else asked) + 1
    require_size([ALONE] * len(alone), 1)
    survey, values, units, distinct = rows.reduce(partial(_look, alone, reach, scored))
    caps = power_caps(values, alone, reach)
    if asked is None:
        return survey, caps, default_top_degree(caps, distinct.count(survey.n)), units
    require_size(caps.tolist(), asked)
    top = min(asked, attainable_degree(caps))
    if search.degree is not None and top < search.degree:
        warn(
            RankWarning(
                f"The inputs have too few distinct values for degree {search.degree}: an input with k values "
                f"supports powers below k. The fit has degree {top}."
            )
        )
    return survey, caps, top, units


def search_polynomial(
    rows: Rows, alone: Array, settings: Settings, search: Search
) -> tuple[Problem, Ladder | None]:
    """Set up a polynomial, choosing its degree and penalty if asked to."""
    scored = search.degree is None or search.choose_alpha or search.always_score
    survey, caps, top, units = explore(rows, alone, search, scored)
    if not (scored and can_hold_out(search, units)):
        degree = top if search.degree is not None else min(top, 1)
        return with_gram(polynomial_problem(rows, survey, caps, degree, settings)), None
    degrees = np.arange(int(not settings.intercept) if search.degree is None else top, top + 1)
    problem, ladder = _climb(polynomial_problem(rows, survey, caps, top, settings), degrees, units, search)
    if search.degree is None:
        warn_of_choice(problem.basis.degree, top, caps)
    return problem, ladder
