"""Fit one named curve."""

from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.curves.catalogue import Entry
from batten.curves.diagnosis import unidentified
from batten.curves.fitting import NO_LIMITS, from_start, require_rows, settled
from batten.curves.limits import Limits
from batten.curves.marquardt import FULL, Effort, polish
from batten.curves.problem import CurveProblem
from batten.curves.projection import descend, project
from batten.curves.scatter import Points
from batten.curves.search import SAMPLE, SECOND_SAMPLE, best_of, better, leaders, search
from batten.curves.solution import CurveSolution
from batten.errors import InputError


def from_grid(
    entry: Entry, scatter: Points, problem: CurveProblem, effort: Effort = FULL
) -> CurveSolution | None:
    rows = problem.sample(SAMPLE)
    with np.errstate(all="ignore"):
        tries = entry.tries + 2 * (rows is not problem)
        starts = scatter.starts(entry, problem if entry.hunts else problem.sample(SECOND_SAMPLE))
        return best_of(problem, leaders(rows, *project(rows, starts), tries), effort)


def _candidates(
    entry: Entry, scatter: Points, problem: CurveProblem, limits: Limits
) -> list[CurveSolution | None]:
    given = from_start(problem, limits.start) if limits.start else None
    found = from_grid(entry, scatter, problem)
    if found is not None and found.converged and not limits.bounds and not unidentified(found, entry, 6.0):
        return [given, found]
    rows = problem.sample(SAMPLE)  # weak data may have several minima, so descend from the whole grid
    with np.errstate(all="ignore"):
        starts = leaders(rows, *descend(rows, scatter.starts(entry, problem), 15), 2)
        return [given, found, best_of(problem, starts)]


def _by_level(entry: Entry, scatter: Points, problem: CurveProblem, limits: Limits) -> CurveSolution | None:
    """Each level's own fit, joined so that the levels share one noise."""
    names = problem.form.names
    joined = scatter.spread(problem, [name for name in names if name not in limits.held])
    start = np.zeros(len(joined.form.names))
    for level, rows, places in zip(
        scatter.levels, scatter.members, scatter.places(joined.form, names), strict=True
    ):
        part = problem.take(rows)
        if len(np.unique(part.inputs["x"])) < max(problem.free.sum(), 3):
            raise InputError(
                f"The level {level.level!r} of {level.name!r} has too few distinct inputs for a curve of its own. "
                "Drop that level, or leave the category out."
            )
        best = None
        for found in _candidates(entry, scatter, part, limits):
            best = found if better(found, best) else best
        if best is None:
            return None
        start[places] = best.values
    return polish(joined, start)


def _fit_formula(entry: Entry, formula: str, scatter: Points, limits: Limits) -> list[CurveSolution | None]:
    problem = scatter.pose(entry, formula, limits)
    require_rows(problem)
    if scatter.levels:
        return [_by_level(entry, scatter, problem, limits)]
    return _candidates(entry, scatter, problem, limits)


def tidied(entry: Entry, scatter: Points, solution: CurveSolution) -> CurveSolution:
    """The same curve in the entry's usual spelling, if the bounds and the shared parameters allow it."""
    if entry.tidy is None:
        return solution
    problem, start = solution.problem, solution.values.copy()
    stems = list(dict.fromkeys(problem.form.stems))
    places = scatter.places(problem.form, stems)
    tidy = [entry.tidy(dict(zip(stems, row, strict=True))) for row in start[places].tolist()]
    start[places] = wanted = np.array([[values[stem] for stem in stems] for values in tidy])
    allowed = np.all(start[places] == wanted) and np.all((problem.lower <= start) & (start <= problem.upper))
    again = (
        polish(problem, start, replace(FULL, steps=0))
        if allowed and np.any(start != solution.values)
        else None
    )
    return solution if again is None else replace(again, converged=solution.converged)


def fit_entry(entry: Entry, scatter: Points, limits: Limits = NO_LIMITS) -> CurveSolution:
    """The least-squares fit of a named curve, whose input is called `x`. Each level gets its own parameters."""
    if objection := scatter.objection(entry):
        raise InputError(f"The curve {entry.name!r} does not apply: {objection}.")
    found = _fit_formula(entry, entry.formula, scatter, limits)
    fits = [solution for solution in found if solution is not None and solution.converged]
    if entry.mirror and (not fits or scatter.levels or _mirror_may_win(entry, scatter, fits[-1], limits)):
        mirrored = _fit_formula(entry, entry.mirror, scatter, limits)
        found += [other for other in mirrored if all(better(other, fit, 10 / fit.problem.n) for fit in fits)]
    converged = [solution for solution in found if solution is not None and solution.converged]
    problem = converged[0].problem if converged else scatter.pose(entry, entry.formula, limits)
    if not converged and not scatter.levels:
        found.append(search(problem))
    return tidied(entry, scatter, settled(problem, *found, remedy=entry.remedy))


def ordered_residuals(solution: CurveSolution) -> Array:
    """The weighted residuals of a sample, level by level and along the input. Ties come in no order."""
    rows = solution.problem.sample(10_000)
    with np.errstate(all="ignore"):
        residuals = rows.weigh(rows.y - rows.fitted(solution.values))
    scrambled = np.sin(1e4 * residuals / (np.abs(residuals).max() or 1.0))
    return residuals[np.lexsort([scrambled, *rows.inputs.values()])]


def _mirror_may_win(entry: Entry, scatter: Points, fit: CurveSolution, limits: Limits) -> bool:
    rough = from_grid(entry, scatter, scatter.pose(entry, entry.mirror, limits), Effort(1.0, 0.2, 3))
    return rough is not None and rough.rss - rough.promise < fit.rss - 8 * fit.variance
