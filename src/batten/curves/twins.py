"""Pairs of parameters that can trade places and draw the same curve, as the rates of an oral dose can."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from batten.arrays import Array
from batten.curves.marquardt import Effort, polish
from batten.curves.search import SAMPLE
from batten.curves.solution import CurveSolution

_MOST_SHAPES = 6
_BRIEF = Effort(1e-7, 1e-4, 40)


def _traded(solution: CurveSolution, first: int, second: int) -> Array | None:
    """The values with these two exchanged and the rest adapted, if that gives the same curve."""
    rows, values, pair = solution.problem.sample(SAMPLE), solution.values.copy(), [first, second]
    values[pair] = values[pair[::-1]]
    if np.any((values < rows.lower) | (values > rows.upper)):
        return None
    found = polish(rows.fixing(first, values[first]).fixing(second, values[second]), values, _BRIEF)
    own = polish(rows.fixing(first, values[second]).fixing(second, values[first]), solution.values, _BRIEF)
    if found is None or own is None:
        return None
    with np.errstate(all="ignore"):
        curve = rows.fitted(own.values)
        return (
            found.values if np.abs(rows.fitted(found.values) - curve).max() <= 1e-6 * np.ptp(curve) else None
        )


def twins(solution: CurveSolution) -> Iterator[tuple[int, int, Array]]:
    """Each such pair within one part of the curve, in the order of their names, with the other solution."""
    problem, values = solution.problem, solution.values
    form = problem.form
    shape = sorted((i for i in form.shape if problem.free[i]), key=form.names.__getitem__)
    for first, second in combinations(
        shape if len(shape) <= _MOST_SHAPES and not solution.lost.any() else (), 2
    ):
        together = any(first in part and second in part for part in form.components)
        apart = abs(values[first] - values[second]) > 1e-4 * abs(values[first])
        if together and apart and (other := _traded(solution, first, second)) is not None:
            yield first, second, other


def in_order(solution: CurveSolution) -> CurveSolution:
    """Of twins, the one in which the first name has the greater value, as in ka > ke."""
    for first, second, other in twins(solution):
        if other[first] > other[second] and (found := polish(solution.problem, other)) and found.converged:
            return found
    return solution


def twin_remarks(solution: CurveSolution) -> list[str]:
    if solution.problem.form.varying:
        return []
    names, remarks = solution.problem.form.names, []
    for first, second, other in twins(solution):
        changed = np.flatnonzero(np.abs(other - solution.values) > 1e-5 * np.abs(other))
        listed = ", ".join(f"{names[i]} = {other[i]:.6g}" for i in changed)
        remarks.append(
            f"{names[first]} and {names[second]} can trade places: {listed} is a second solution that draws the same "
            "curve. The data cannot tell them apart. A start or bounds select the other."
        )
    return remarks
