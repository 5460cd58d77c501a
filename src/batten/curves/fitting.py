"""Fit any expression to arrays."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.curves.diagnosis import no_convergence
from batten.curves.form import Form
from batten.curves.levels import Levelled, fit_levels
from batten.curves.limits import Limits
from batten.curves.problem import CurveProblem
from batten.curves.search import best_of, better, search
from batten.curves.solution import CurveSolution
from batten.curves.twins import in_order
from batten.errors import InputError, listing
from batten.terms.expression import Expression, Indicator, parameters_of

MOST_PARAMETERS = 40
NO_LIMITS = Limits()


def counted_rows(
    inputs: Mapping[Any, Array], y: Array, weights: Array | None
) -> tuple[dict[Any, Array], Array, Array | None]:
    """The rows that count, with the roots of their weights."""
    kept = slice(None) if weights is None or weights.all() else weights > 0
    columns = {name: np.ascontiguousarray(x[kept], dtype=np.float64) for name, x in inputs.items()}
    return (
        columns,
        np.ascontiguousarray(y[kept], np.float64),
        None if weights is None else np.sqrt(weights[kept]),
    )


def require_rows(problem: CurveProblem) -> None:
    free = [name for name, free in zip(problem.form.names, problem.free, strict=True) if free]
    if not free:
        raise InputError("Every parameter of the curve is fixed, which leaves nothing to fit.")
    if problem.n < len(free):
        raise InputError(
            f"The curve has {len(free)} parameters to fit ({listing(free)}), and there are only {problem.n} rows. "
            "Fix some of them, or add rows."
        )


def from_start(problem: CurveProblem, start: Mapping[str, float]) -> CurveSolution | None:
    """The minimum below the user's start. Shape parameters that it leaves out are searched for first."""
    names, held = problem.form.names, problem
    for i in problem.form.shape:
        if names[i] in start and problem.free[i]:
            held = held.fixing(i, start[names[i]])
    if not held.free[problem.form.shape].any():
        values = np.array([start.get(name, 0.0) for name in names])
        return best_of(problem, [np.where(held.free, values, held.lower)])
    rest = search(held)
    return rest and best_of(problem, [rest.values])


def the_best(*found: CurveSolution | None) -> CurveSolution | None:
    """The first among equals."""
    best = None
    for solution in found:
        best = solution if better(solution, best) else best
    return best


def settled(problem: CurveProblem, *found: CurveSolution | None, remedy: str = "") -> CurveSolution:
    best = the_best(*found)
    if best is None or not best.converged:
        raise no_convergence(problem, best, remedy)
    return best


def fit_expression(
    expression: Expression,
    inputs: Mapping[Any, Array],
    y: Array,
    weights: Array | None = None,
    limits: Limits = NO_LIMITS,
) -> CurveSolution:
    """The least-squares fit. A start is one more candidate, which wins a tie.

    Among the `inputs` may be the indicators of a category, whose levels differ in what is not shared.
    """
    if not 0 < (count := len(parameters_of(expression))) <= MOST_PARAMETERS:
        raise InputError(
            f"A curve needs from 1 to {MOST_PARAMETERS} parameters, and this one has {count}. "
            "Its parameters are the names that are not columns."
        )
    columns, y, root = counted_rows(inputs, y, weights)
    levels = [key for key in columns if isinstance(key, Indicator)]
    form = cache(partial(Form, expression))

    def pose(rows: Array | slice, own: Limits) -> CurveProblem:
        numbers = {name: x[rows] for name, x in columns.items() if isinstance(name, str)}
        return own.pose(form(own.held), numbers, y[rows], None if root is None else root[rows])

    def solve(rows: Array | slice, own: Limits) -> CurveSolution | None:
        problem = pose(rows, own)
        found = search(problem)
        return the_best(from_start(problem, own.start) if own.start else None, found and in_order(found))

    whole = pose(slice(None), limits.at(None))
    if levels:
        return settled(whole, fit_levels(Levelled(columns, levels), pose, solve, limits))
    require_rows(whole)
    return settled(whole, solve(slice(None), limits))
