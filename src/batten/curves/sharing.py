"""Which of a named curve's parameters the levels of a category share."""

import math
from collections.abc import Collection, Iterator
from itertools import combinations

import numpy as np

from batten.arrays import Array, positive
from batten.curves.catalogue import Entry
from batten.curves.marquardt import GLANCE, polish
from batten.curves.problem import lengths
from batten.curves.projection import project
from batten.curves.scatter import Points
from batten.curves.search import SAMPLE
from batten.curves.solution import CurveSolution

PICK = 3.0
"""The charge for picking a parameter to differ by level, about 2 log(choices), beyond BIC's for its values."""
MOST_SPREAD = 50
"""The most parameters of a curve whose every parameter differs by level."""
_NO_EFFECT = 1e-290
"""A slope that has all but underflowed, as of a decay that ends before the first row. Its inverse would overflow."""


def _fit(
    scatter: Points, pooled: CurveSolution, varying: Collection[str], table: Array
) -> CurveSolution | None:
    """`table` holds the starts, levels by parameters."""
    problem = scatter.spread(pooled.problem, varying)
    start = np.zeros(len(problem.form.names))
    start[scatter.places(problem.form, pooled.problem.form.names)] = table
    return polish(problem, start, GLANCE)


def rescaled(scatter: Points, pooled: CurveSolution) -> CurveSolution | None:
    """A rough fit in which the levels share the shape, and differ in the linear parameters."""
    form = pooled.problem.form
    return _fit(scatter, pooled, [form.names[i] for i in form.linear], pooled.values)


def _own_starts(entry: Entry, scatter: Points, pooled: CurveSolution) -> Iterator[Array]:
    """Each level's best start, among its own grid and the pooled fit."""
    for rows in scatter.members:
        part = pooled.problem.take(rows)
        starts = np.vstack([pooled.values, scatter.part(rows).starts(entry, part)])
        with np.errstate(all="ignore"):
            values, rss = project(part.sample(SAMPLE), starts)
        yield values[rss.argmin()]


def _worth_varying(free: CurveSolution, places: Array) -> tuple[tuple[int, ...], Array]:
    """The parameters that BIC would let differ, with their starts, judged by the quadratic around the free fit."""
    (count, size), n = places.shape, free.problem.n
    slopes = free.triangle[:, np.argsort(free.columns)]
    target, best = slopes @ free.values, (math.inf, tuple(range(size)), free.values[places])
    for varying in (part for k in range(1, size + 1) for part in combinations(range(size), k)):
        units = [places[i, j : j + 1] for j in varying for i in range(count)]
        units += [places[:, j] for j in range(size) if j not in varying]
        tie = np.zeros((len(free.values), len(units)))
        for j, unit in enumerate(units):
            tie[unit, j] = 1.0
        tie /= positive(lengths(slopes @ tie), _NO_EFFECT)
        values = tie @ np.linalg.lstsq(slopes @ tie, target, rcond=1e-10)[0]
        rss = free.rss + float(np.sum((slopes @ values - target) ** 2)) + 1e-24 * free.problem.energy
        if (score := n * math.log(rss + 1e-300) + math.log(n) * len(units) + PICK * len(varying)) < best[0]:
            best = score, varying, values[places]
    return best[1:]


def variants(entry: Entry, scatter: Points, pooled: CurveSolution) -> Iterator[CurveSolution | None]:
    """Rough fits in which every parameter differs by level, and in which only those do that seem to."""
    form = pooled.problem.form
    if (
        scatter.fewest_distinct < max(len(form.names), 3)
        or len(form.names) * len(scatter.levels) > MOST_SPREAD
    ):
        return
    yield (free := _fit(scatter, pooled, form.names, np.array(list(_own_starts(entry, scatter, pooled)))))
    if free is not None and np.isfinite(free.triangle @ free.values[free.columns]).all():
        places = scatter.places(free.problem.form, form.names)
        varying, table = _worth_varying(free, places)
        table = np.where(pooled.problem.positive & (table * free.values[places] <= 0), pooled.values, table)
        if list(varying) != form.linear and len(varying) < len(form.names):
            yield _fit(scatter, pooled, [form.names[j] for j in varying], table)
