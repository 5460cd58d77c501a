"""The global search: draw many starts, descend from the best, and redraw one part of the curve at a time."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from batten.arrays import Array
from batten.curves.marquardt import FULL, ROUGH, Effort, polish
from batten.curves.problem import CurveProblem
from batten.curves.projection import descend, project
from batten.curves.scales import WAVES, draw_starts
from batten.curves.solution import CurveSolution
from batten.terms.calculus import derivative, evaluate
from batten.terms.expression import Number, Parameter, is_operation, parameters_of, walk

SAMPLE = 400
"""The rows on which starts are compared."""
SECOND_SAMPLE = 10_000
"""The rows on which the best few are polished, before the winner meets every row."""
STARTS_EACH = 500
MOST_ROUNDS = 8


def better(new: CurveSolution | None, old: CurveSolution | None, margin: float = 1e-7) -> bool:
    """Whether `new` should replace `old`. A tie keeps the old, unless only the new one has converged."""
    if new is None or old is None:
        return new is not None
    if new.converged != old.converged:
        margin = (-0.1 if new.converged else 0.1) / old.problem.n
    return new.rss < (1 - margin) * old.rss - 1e-28 * old.problem.energy * np.sign(margin)


def best_of(problem: CurveProblem, starts: Iterable[Array], effort: Effort = FULL) -> CurveSolution | None:
    """Polish each start, and return the best. Large data are met only by the winner."""
    rows, best = problem.sample(SECOND_SAMPLE), None
    for start in starts:
        found = polish(rows, start, effort if rows is problem else ROUGH)
        best = found if better(found, best) else best
    return best if best is None or rows is problem else polish(problem, best.values, effort)


def leaders(problem: CurveProblem, values: Array, rss: Array, count: int) -> Array:
    """The best starts that differ in RSS. One whose linear parameters break their bounds is judged within them."""
    if problem.bounded[problem.form.linear].any():
        values = np.clip(values, problem.lower, problem.upper)
        rss = np.sum(problem.tangent(values, [])[:, 0] ** 2, axis=1)
    order = np.argsort(rss, kind="stable")
    ranked = rss[order]
    distinct = np.isfinite(ranked)
    distinct[1:] &= ranked[1:] > ranked[:-1] * (1 + 1e-5)
    return values[order[distinct][:count]]


def _round(rows: CurveProblem, starts: Array, count: int) -> tuple[Array, Array]:
    """Descend from the most promising starts, and from some others, whose promise may show only later."""
    values, rss = project(rows, starts)
    others = values[np.isfinite(rss)][: count // 2]
    values, rss = descend(rows, np.vstack([leaders(rows, values, rss, count), others]), 8)
    return descend(rows, leaders(rows, values, rss, count // 3), 25)


def search(problem: CurveProblem) -> CurveSolution | None:
    """The best minimum found from no start. The draws are the same at every call, and scale with the data."""
    shape = [i for i in problem.form.shape if problem.free[i]]
    if not shape:
        return polish(problem, np.where(problem.free, 0.0, problem.lower))
    rows, rng, size = problem.sample(SAMPLE), np.random.default_rng(0), min(len(shape), 6)
    parts = list(dict.fromkeys([*problem.form.components, *((i,) for i in shape)]))
    with np.errstate(all="ignore"):
        values, rss = _round(rows, draw_starts(problem, STARTS_EACH * size, rng), 18 * size)
        failures = 0
        for _ in range(MOST_ROUNDS if size > 1 else 0):
            least, fresh = rss.min(initial=np.inf), draw_starts(problem, STARTS_EACH * size, rng)
            if len(parents := leaders(rows, values, rss, 3)):
                redrawn = np.array([np.isin(np.arange(fresh.shape[1]), part) for part in parts])
                chosen = redrawn[rng.integers(len(parts), size=len(fresh))]
                fresh = np.where(chosen, fresh, parents[rng.integers(len(parents), size=len(fresh))])
            found, reached = _round(rows, fresh, 12 * size)
            values, rss = np.vstack([values, found]), np.concatenate([rss, reached])
            failures = 0 if rss.min(initial=np.inf) < 0.999 * least else failures + 1
            if failures > (size > 3) or rss.min(initial=np.inf) < 1e-24 * rows.energy:
                break
        finalists = sorted(leaders(rows, values, rss, 4), key=lambda start: _pace(rows, start))
        best = best_of(problem, finalists)
        return best and _tidy(best)


def _pace(problem: CurveProblem, values: Array) -> float:
    """How far the curve's waves turn across the data. Of aliases, which fit alike, the slowest is meant."""
    waves = [node.children[0] for node in walk(problem.form.expression) if is_operation(node, *WAVES)]
    return sum(float(np.ptp(evaluate(wave, problem.inputs, problem.named(values)))) for wave in waves)


def _tidy(solution: CurveSolution) -> CurveSolution:
    """Among the same curve's spellings, take positive values, phases within ±π, and like parts in rising order."""
    problem, values = solution.problem, solution.values
    form, rows = problem.form, problem.sample(SAMPLE)
    least = project(rows, values[None])[1][0]

    def adopt(trial: Array) -> None:
        nonlocal values
        (trial,), (rss,) = project(rows, trial[None])
        inside = np.all((problem.lower <= trial) & (trial <= problem.upper))
        if inside and abs(rss - least) <= 1e-9 * least + 1e-14 * np.sqrt(least * rows.energy):
            values = trial

    def changed(indices: Iterable[int], new: Array | float) -> Array:
        trial = values.copy()
        trial[list(indices)] = new
        return trial

    for part in [*((i,) for i in form.shape), *combinations(form.shape[:12], 2)]:
        if values[part[0]] < 0:
            adopt(changed(part, -values[list(part)]))
    for wave in (node.children[0] for node in walk(form.expression) if is_operation(node, *WAVES)):
        for i in (form.names.index(name) for name in parameters_of(wave)):
            slope = derivative(wave, Parameter(form.names[i]))
            slopes = evaluate(slope, rows.inputs, rows.named(values))
            if not isinstance(slope, Number) and np.ptp(slopes) > 0:
                continue
            turn, before = 2 * np.pi / slopes[0], values
            adopt(changed([i], values[i] + turn / 2))
            if np.sum(values[form.linear] < 0) >= np.sum(before[form.linear] < 0):
                values = before
            adopt(changed([i], values[i] - turn * np.round(values[i] / turn)))
    for first, second in combinations(form.components, 2):
        if len(first) == len(second) and values[first[0]] > values[second[0]]:
            adopt(changed(first + second, values[list(second + first)]))
    again = None if values is solution.values else polish(problem, values)
    return solution if again is None or better(solution, again) else again
