"""The S estimate of a curve: the parameters at which the robust scale of its residuals is least."""

from dataclasses import replace

import numpy as np

from batten.arrays import EPS, Array
from batten.curves.marquardt import GLANCE, ROUGH, Effort, polish
from batten.curves.problem import CurveProblem
from batten.solvers.bisquare import RESISTANT, Bisquare, m_scale

_SUBSETS = 30

_START_ROWS = 500


def _residuals(problem: CurveProblem, values: Array) -> Array:
    """Weighted. A row at which the curve has no value is very far off."""
    with np.errstate(all="ignore"):
        residuals = problem.weigh(problem.y - problem.fitted(values))
    return np.clip(np.nan_to_num(residuals, nan=1e100), -1e100, 1e100)


def _scale(problem: CurveProblem, values: Array) -> float:
    rounding = 1e4 * EPS * float(np.median(np.abs(problem.weigh(problem.y))))
    return max(float(m_scale(_residuals(problem, values), problem.free.sum())), rounding, 1e-150)


def _step(problem: CurveProblem, values: Array, loss: Bisquare, effort: Effort) -> Array:
    root = problem.weigh(np.sqrt(loss.weights(_residuals(problem, values))))
    found = polish(replace(problem, root=root).take(root > 0), values, effort)
    return values if found is None else found.values


def _lowered(problem: CurveProblem, values: Array, steps: int) -> tuple[float, Array]:
    """Reweighted steps, for as long as they lower the robust scale."""
    scale = _scale(problem, values)
    for _ in range(steps):
        trial = _step(problem, values, Bisquare(scale, RESISTANT), ROUGH)
        if not (lower := _scale(problem, trial)) < scale * (1 - 1e-6):
            break
        scale, values = lower, trial
    return scale, values


def resistant_start(problem: CurveProblem, start: Array, seed: int, searched: bool) -> tuple[float, Array]:
    """From the start, and if `searched`, from the best of some fits through a few random rows."""
    if not searched:
        return _lowered(problem, start, 10)
    few, rng = problem.sample(_START_ROWS), np.random.default_rng(seed)
    subsets = (rng.choice(few.n, problem.free.sum() + 1, replace=False) for _ in range(_SUBSETS))
    found = [fit.values for rows in subsets if (fit := polish(few.take(rows), start, GLANCE))]
    leaders = [start, *sorted(found, key=lambda values: _scale(few, values))[:2]]
    return _lowered(problem, min((_lowered(few, v, 3) for v in leaders), key=lambda pair: pair[0])[1], 40)
