"""Fit one named curve."""

from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.curves.catalogue import Entry
from batten.curves.diagnosis import unidentified
from batten.curves.fitting import NO_LIMITS, from_start, require_rows, settled, the_best
from batten.curves.levels import fit_levels
from batten.curves.limits import Limits
from batten.curves.marquardt import FULL, Effort, polish
from batten.curves.problem import CurveProblem
from batten.curves.projection import descend, project
from batten.curves.scatter import Points
from batten.curves.search import SAMPLE, SECOND_SAMPLE, best_of, better, leaders, search
from batten.curves.solution import CurveSolution
from batten.errors import InputError

_GAPS = 4


def from_grid(
    entry: Entry, scatter: Points, problem: CurveProblem, effort: Effort = FULL
) -> CurveSolution | None:
    rows = problem.sample(SAMPLE)
    with np.errstate(all="ignore"):
        tries = 1 + entry.cornered + 2 * (rows is not problem)
        starts = scatter.starts(entry, problem if entry.hunts else problem.sample(SECOND_SAMPLE))
        return best_of(problem, leaders(rows, *project(rows, starts), tries), effort)


def _between_rows(entry: Entry, problem: CurveProblem) -> CurveSolution | None:
    """The RSS is smooth only between two rows, so each likely gap is searched on its own (Hudson, 1966)."""
    rows, at = problem.sample(SAMPLE), problem.form.names.index(entry.place)
    edges = np.unique(np.clip(np.unique(rows.inputs["x"])[1:-1], problem.lower[at], problem.upper[at]))
    places = edges[:-1, None] + np.diff(edges)[:, None] * [1e-6, 0.5, 1 - 1e-6]
    starts, found = np.zeros((places.size, len(problem.lower))), []
    if not len(starts):
        return None
    starts[:, at] = places.ravel()
    starts, rss = project(rows, np.clip(starts, problem.lower, problem.upper))
    rss = rss.reshape(places.shape)
    starts = starts.reshape(*places.shape, -1)[np.arange(len(rss)), rss.argmin(axis=1)]
    for i in np.argsort(rss.min(axis=1))[:_GAPS]:
        lower, upper = problem.lower.copy(), problem.upper.copy()
        lower[at], upper[at] = np.nextafter(edges[i], np.inf), np.nextafter(edges[i + 1], -np.inf)
        found.append(polish(replace(rows, lower=lower, upper=upper), starts[i]))
    best = the_best(*found)
    return best and best_of(problem, [best.values])


def _candidates(
    entry: Entry, scatter: Points, problem: CurveProblem, limits: Limits
) -> list[CurveSolution | None]:
    given = from_start(problem, scatter.oriented(entry, limits).start) if limits.start else None
    found = from_grid(entry, scatter, problem)
    if found is not None and entry.cornered:
        return [given, found, _between_rows(entry, problem)]
    if found is not None and found.converged and not limits.bounds and not unidentified(found, entry, 6.0):
        return [given, found]
    rows = problem.sample(SAMPLE)  # weak data may have several minima, so descend from the whole grid
    with np.errstate(all="ignore"):
        starts = leaders(rows, *descend(rows, scatter.starts(entry, problem), 15), 2)
        return [given, found, best_of(problem, starts)]


def _by_level(entry: Entry, formula: str, scatter: Points, limits: Limits) -> CurveSolution | None:
    def pose(rows: Array | slice, own: Limits) -> CurveProblem:
        return scatter.part(rows).pose(entry, formula, own)

    def solve(rows: Array | slice, own: Limits) -> CurveSolution | None:
        if not np.ptp((part := scatter.part(rows)).x):
            return None
        return the_best(*_candidates(entry, part, part.pose(entry, formula, own), own))

    return fit_levels(scatter, pose, solve, limits)


def _fit_formula(entry: Entry, formula: str, scatter: Points, limits: Limits) -> list[CurveSolution | None]:
    if scatter.levels:
        return [_by_level(entry, formula, scatter, limits)]
    require_rows(problem := scatter.pose(entry, formula, limits))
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


def _may_go_the_other_way(entry: Entry, found: CurveSolution | None, limits: Limits) -> bool:
    """The rows' trend is only a guess at the direction. Plateaus that are free show a wrong one by their order."""
    if not entry.slope or limits.is_negative(entry.slope):
        return False
    if found is None or not found.converged or limits.bounds.keys() & {"top", "bottom"}:
        return True
    return found.parameters["top"] < found.parameters["bottom"]


def _solutions(entry: Entry, scatter: Points, limits: Limits) -> list[CurveSolution | None]:
    found = _fit_formula(entry, entry.formula, scatter, limits)
    fits = [solution for solution in found if solution is not None and solution.converged]
    if entry.mirror and (not fits or scatter.levels or _mirror_may_win(entry, scatter, fits[-1], limits)):
        mirrored = _fit_formula(entry, entry.mirror, scatter, limits)
        found += [other for other in mirrored if all(better(other, fit, 10 / fit.problem.n) for fit in fits)]
    return found


def fit_entry(entry: Entry, scatter: Points, limits: Limits = NO_LIMITS) -> CurveSolution:
    """The least-squares fit of a named curve, whose input is called `x`. Levels differ in what is not shared."""
    if objection := scatter.objection(entry):
        raise InputError(f"The curve {entry.name!r} does not apply: {objection}.")
    if entry.slope and limits.is_negative(entry.slope) and not scatter.falls:
        scatter = scatter.turned()
    found = _solutions(entry, scatter, limits)
    if not scatter.levels and _may_go_the_other_way(entry, best := the_best(*found), limits):
        others = _solutions(entry, scatter.turned(), limits)
        inverted = best is not None and best.parameters["top"] < best.parameters["bottom"]
        found = [*others, *found] if inverted else [*found, *others]
    converged = [solution for solution in found if solution is not None and solution.converged]
    problem = converged[0].problem if converged else scatter.pose(entry, entry.formula, limits.at(None))
    if not converged and not scatter.levels and not (entry.slope and scatter.falls):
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
