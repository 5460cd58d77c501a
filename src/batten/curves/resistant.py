"""The MM estimate of a curve: the fit of least robust scale among many starts, then an efficient bisquare step.

Both stages are least squares with the rows reweighted, so they share the solver with the plain fit.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from batten.arrays import Array
from batten.curves.marquardt import FULL, GLANCE, Effort, polish
from batten.curves.problem import Problem
from batten.curves.solution import Solution
from batten.errors import ConvergenceError
from batten.losses.robust import EFFICIENT, RESISTANT, Robust, m_scale

Fitter = Callable[[Array | None], Solution]
"""The least-squares fit, with the weight of each row that counts multiplied by its share, if shares are given."""

LEAST_SHARE = 1e-12
"""A row that is set aside keeps this share, so that the fitter sees the same rows every time."""
SUBSETS = 30
SAMPLE = 1000
_ONE_STEP = replace(GLANCE, offset=1e-3, steps=1)


@dataclass(frozen=True)
class Resistant:
    """`solution` is least squares under the final weights, and `problem` has the rows' own."""

    solution: Solution
    problem: Problem
    loss: Robust


def reweighted(problem: Problem, shares: Array) -> Problem:
    return replace(problem, root=problem.weigh(np.sqrt(shares)))


def _misses(problem: Problem, values: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.nan_to_num(problem.weigh(problem.y - problem.fitted(values)), nan=1e150).clip(-1e150, 1e150)


def _scale(problem: Problem, misses: Array) -> float:
    """The S scale, or the level of rounding where most rows lie on the curve."""
    sizes = np.abs(problem.weigh(problem.y))
    rounding = 1e-12 * float(np.median(sizes) or sizes.max())
    return max(float(m_scale(misses, problem.free.sum())), rounding, 1e-150)


def _lowered(problem: Problem, values: Array, steps: int) -> tuple[float, Array]:
    """Reweight while the scale falls. Returns the scale and the values."""
    misses = _misses(problem, values)
    scale = _scale(problem, misses)
    for _ in range(steps):
        found = polish(reweighted(problem, Robust(scale, RESISTANT).trust(misses)), values, _ONE_STEP)
        if found is None:
            break
        misses = _misses(problem, found.values)
        if not (reached := _scale(problem, misses)) < (1 - 1e-9) * scale:
            break
        scale, values = reached, found.values
    return scale, values


def _shares_near(misses: Array, reach: float) -> Array:
    return np.where(np.abs(misses) <= reach * np.quantile(np.abs(misses), 0.65), 1.0, LEAST_SHARE)


def _shares_near_median(problem: Problem, width: int) -> Array:
    """Trust the rows that lie near the running median along the first input, level by level."""
    order = np.lexsort([problem.y, *problem.inputs.values()])
    y = problem.y[order]
    misses = np.empty(problem.n)
    misses[order] = y - np.median(sliding_window_view(np.pad(y, width // 2, "reflect"), width), axis=1)
    return _shares_near(misses, 5.0)


def _attempt(fit: Fitter, shares: Array | None) -> list[Solution]:
    try:
        return [fit(shares)]
    except ConvergenceError:
        return []


def _through_few_rows(problem: Problem, values: Array) -> Iterator[Array]:
    """Fits to a few random rows, some of which will miss every wrong one."""
    order, rng = np.lexsort([problem.y, *problem.inputs.values()]), np.random.default_rng(0)
    count = min(int(problem.free.sum()) + 2, problem.n)
    for _ in range(SUBSETS):
        rows = order[((np.arange(count) + rng.random(count)) * problem.n / count).astype(int)]
        if found := polish(problem.take(rows), values, replace(GLANCE, steps=6)):
            yield found.values


def _efficient(problem: Problem, values: Array, loss: Robust, steps: int, effort: Effort) -> Solution | None:
    """Reweight at a fixed scale. The result has converged if the trusted rows' misses have stopped changing."""
    misses, found = _misses(problem, values), None
    tolerance = 1e-7 * loss.scale + 1e-14 * np.abs(problem.weigh(problem.y))
    for _ in range(steps):
        if (found := polish(reweighted(problem, loss.trust(misses)), values, effort)) is None:
            return None
        before, values = misses, found.values
        misses = _misses(problem, values)
        if np.all((np.abs(misses - before) <= tolerance) | (np.abs(misses) >= loss.reach)):
            return found
    return found and replace(found, converged=False)


def _least_loss(starts: list[tuple[Problem, Array]], loss: Robust) -> tuple[Problem, Array]:
    """The start that leads lowest. A scale hardly tells whether a narrow peak is followed, but this loss does."""

    def reached(start: tuple[Problem, Array]) -> float:
        rows = start[0].sample(SAMPLE)
        found = _efficient(rows, start[1], loss, 6, _ONE_STEP)
        return np.inf if found is None else loss.losses(_misses(rows, found.values), np.zeros(rows.n)).sum()

    totals = np.array([reached(start) for start in starts])
    return starts[int(np.argmax(totals <= totals.min() + 2 * loss.scale**2))]


def fit_resistant(fit: Fitter, rows: Problem) -> Resistant:
    """`rows` is any problem on the fitter's rows. Its form plays no part."""

    def own(solution: Solution) -> Problem:
        return replace(solution.problem, root=rows.root)

    def lowest(starts: list[tuple[Problem, Array]], steps: int, keep: int) -> list[tuple[Problem, Array]]:
        found = [_lowered(problem.sample(SAMPLE), values, steps) for problem, values in starts]
        order = np.argsort([scale for scale, _ in found], kind="stable")[:keep]
        return [(starts[i][0], found[i][1]) for i in order]

    widths = sorted({5, min(rows.n // 8, 25) | 1} - {1, 3})
    guesses = [None, *(_shares_near_median(rows, width) for width in widths)]
    guesses.append(_shares_near(rows.y - np.median(rows.y), 1.3))
    fits = [found for shares in guesses for found in _attempt(fit, shares)] or [fit(None)]
    starts = lowest([(own(found), found.values) for found in fits], 5, 3)
    problem, values = starts[0]
    starts += lowest([(problem, start) for start in _through_few_rows(problem.sample(SAMPLE), values)], 1, 3)
    ((problem, values),) = lowest(starts, 12, 1)
    misses = _misses(problem, values)
    shares = np.maximum(Robust(_scale(problem, misses)).trust(misses), LEAST_SHARE)
    again = [
        (own(found), found.values) for found in _attempt(fit, shares)
    ]  # the trusted rows may have a better basin
    ((problem, values),) = lowest([(problem, values), *again], 12, 1)
    scale, values = _lowered(problem, values, 200)
    loss = Robust(scale, EFFICIENT)
    problem, values = _least_loss([(problem, values), *((own(found), found.values) for found in fits)], loss)
    if (solution := _efficient(problem, values, loss, 500, FULL)) is None or not solution.converged:
        raise ConvergenceError(
            "The robust fit of the curve did not converge: the rows that it trusts do not settle the parameters. "
            "Fix or bound a parameter, or choose a simpler curve."
        )
    return Resistant(solution, problem, loss)
