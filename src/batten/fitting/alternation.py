"""Set penalties under a loss that has no Hessian, by the restricted likelihood of its working problem."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.fitting.coordinates import Coordinates
from batten.fitting.problem import Linearised, LossProblem
from batten.rows import Chunk
from batten.solvers.newton import Minimum, Parabola
from batten.solvers.reml import Smoothing

_MOST_ROUNDS = 12
_LIGHT = 1e-4
"""The first penalty, as a share of the rows' weight."""

Minimiser = Callable[[LossProblem], Minimum]


def _score(coordinates: Coordinates, chunk: Chunk) -> Array:
    """QᵀW·r, and then rᵀW·r."""
    scores = chunk.full_weights * chunk.y[:, 0]
    return np.append(scores @ coordinates.columns(chunk.X)[0], scores @ chunk.y[:, 0])


def alternate(
    minimise: Minimiser,
    linearise: Callable[[LossProblem, Minimum], Linearised],
    problem: LossProblem,
    smoothing: Smoothing,
    unit: float,
) -> tuple[LossProblem, Minimum]:
    """Find the fit and the penalties in turn, until the degrees of freedom settle.

    `unit` is a guess at the working weight of a row of weight 1. The penalties' strengths are in rows.
    """
    penalties, logs, before, tuned = smoothing.penalties, smoothing.start, np.inf, None
    problem = replace(problem, precision=_LIGHT * unit * problem.weight * penalties.sum(axis=0))
    minimum = minimise(problem)
    for turn in range(_MOST_ROUNDS):
        linear = linearise(problem, minimum)
        if not linear.noise > 0:
            break
        # The free columns' share is left out of the working response, where it would only cancel.
        theta, sums = (
            minimum.theta * penalties.any(axis=0),
            linear.rows().reduce(partial(_score, problem.coordinates)),
        )
        gram = Parabola(0.0, sums[:-1], linear.gram).gram(theta)
        gram[-1, -1] += sums[-1]
        row = linear.gram[0, 0] / problem.n
        tuned = smoothing.criterion(gram / row, problem.n, linear.noise / row).minimise(
            logs, max(smoothing.tolerance, 1e-3)
        )
        # A rough loss can send the penalties to and fro, so later rounds go half of the way.
        logs = tuned.logs if logs is None or turn < 3 else (tuned.logs + logs) / 2
        problem = replace(problem, precision=row * np.exp(logs) @ penalties)
        minimum, edf = minimise(problem), Linearised.at(problem, linear.rows, linear.gram).edf.sum()
        if abs(edf - before) < 0.02 * edf:
            break
        before = edf
    return problem, replace(minimum, tuned=tuned)
