"""Variable projection (Golub and Pereyra) for many starts at once. A start is a row of parameter values."""

from typing import Any

import numpy as np

from batten.arrays import Array, spans
from batten.curves.problem import CurveProblem, settle_slopes

CELLS = 30_000
"""Starts × rows evaluated at once."""


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i->...", a, b)


def project_at_once(
    problem: CurveProblem, starts: Array, alike: bool = False
) -> tuple[Array, Array, list[Array]]:
    """Solve for the linear parameters by Gram–Schmidt. Return the values, the RSS and the orthonormal basis.

    The members of a stack that are `alike` in their inputs and their starts share one basis.
    """
    inputs = {name: x[0] for name, x in problem.inputs.items()} if alike else problem.inputs
    *columns, offset = problem.form.basis(inputs, problem.named(starts[0] if alike else starts))
    residual = problem.weigh(problem.y - offset)
    basis: list[Array] = []
    steps: list[list[Any]] = []
    for raw in columns:
        column = problem.weigh(raw if np.shape(raw)[-1:] == (problem.n,) else raw + np.zeros(problem.n))
        whole = own = _dots(column, column)
        shares = []
        for unit in basis:
            shares.append(_dots(unit, column))
            column = column - shares[-1][..., None] * unit
            own = _dots(column, column)
        inverse = (own > 1e-22 * whole) / np.sqrt(own + 1e-300)  # a dependent column is left out
        basis.append(column * inverse[..., None])
        along = _dots(basis[-1], residual)
        residual = residual - along[..., None] * basis[-1]
        steps.append([along, inverse, shares])
    values = starts.copy()
    for j in reversed(range(len(steps))):
        along, inverse, shares = steps[j]
        values[:, problem.form.linear[j]] = coefficient = along * inverse
        for earlier, share in zip(steps, shares, strict=False):
            earlier[0] = earlier[0] - share * coefficient
    return values, np.fmin(_dots(residual, residual), np.full(len(starts), np.inf)), basis


def project(problem: CurveProblem, starts: Array) -> tuple[Array, Array]:
    """Each start with its best linear parameters, whatever their bounds, and its RSS (∞ if it has none)."""
    size = max(CELLS // problem.n, 1)
    if len(starts) <= size:
        return project_at_once(problem, starts)[:2]
    parts = [project_at_once(problem, starts[some])[:2] for some in spans(len(starts), size)]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def descend(problem: CurveProblem, starts: Array, steps: int) -> tuple[Array, Array]:
    """Take rough Levenberg–Marquardt steps from every start, with Kaufman's Jacobian. Return values and RSS."""
    shape = [i for i in problem.form.shape if problem.free[i]]
    values, rss = project(problem, starts)
    damping, live = np.full(len(values), 1e-2), np.flatnonzero(np.isfinite(rss))
    for _ in range(steps if shape else 0):
        if not len(live):
            break
        rows = problem.tangent(values[live], shape)
        slopes = settle_slopes(rows[:, :-1])
        whole = _dots(slopes, slopes)
        for unit in project_at_once(problem, values[live])[2]:
            slopes -= _dots(slopes, unit[..., None, :])[..., None] * unit[..., None, :]
        slopes[_dots(slopes, slopes) < 1e-24 * whole] = 0.0  # a linear parameter does the same job
        gram = np.nan_to_num(slopes @ rows.transpose(0, 2, 1), posinf=0.0, neginf=0.0)
        scale = np.sqrt(np.einsum("sii->si", gram[:, :, :-1])) + 1e-150
        system = (
            gram[:, :, :-1] / scale[:, :, None] / scale[:, None]
            + np.eye(len(shape)) * damping[live, None, None]
        )
        step = np.linalg.solve(system, gram[:, :, -1:] / scale[:, :, None])[:, :, 0] / scale
        trial, here = values[live], values[live][:, shape]
        moved = np.where(problem.positive[shape], here * np.exp(np.clip(step / here, -2, 2)), here + step)
        trial[:, shape] = np.clip(moved, problem.lower[shape], problem.upper[shape])
        trial, reached = project(problem, trial)
        better = (reached < rss[live]) & ~problem.has_run_away(trial)
        done = np.where(better, reached > (1 - 1e-7) * rss[live], damping[live] > 1e4)
        values[live[better]], rss[live[better]] = trial[better], reached[better]
        damping[live] = np.maximum(damping[live] * np.where(better, 0.15, 8.0), 1e-12)
        live = live[~done]
    return values, rss
