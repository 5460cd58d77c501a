"""Set the splines' penalties under any loss, by the restricted likelihood of its working problem."""

from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.models.by_loss.coordinates import Coordinates
from batten.models.by_loss.method import Method, Solved, Task
from batten.rows import Chunk
from batten.solvers.reml import Criterion

_MOST_ROUNDS = 12


def _pull(coordinates: Coordinates, chunk: Chunk) -> Array:
    """QᵀW·r, and then rᵀW·r."""
    pull = chunk.full_weights * chunk.y[:, 0]
    return np.append(pull @ coordinates.columns(chunk.X)[0], pull @ chunk.y[:, 0])


def smooth(method: Method, task: Task) -> tuple[Task, Solved]:
    """Alternate between the fit and the penalties until the degrees of freedom settle. A shape is imposed last."""
    penalties, floors = task.coordinates.penalties(), task.floors
    task = replace(task, precision=method.first_penalty(task) * penalties.sum(axis=0), floors=None)
    solved, logs, before = method.resolve(task, None), None, np.inf
    for turn in range(_MOST_ROUNDS):
        linear = method.for_smoothing(task, solved)
        if not linear.noise > 0:
            break
        # The free columns' share is left out of the working response, where it would only cancel.
        beta, sums = (
            solved.beta * penalties.any(axis=0),
            linear.rows().reduce(partial(_pull, task.coordinates)),
        )
        side = linear.gram @ beta + sums[:-1]
        gram = np.block([[linear.gram, side[:, None]], [side, beta @ (side + sums[:-1]) + sums[-1]]])
        found = Criterion(gram, task.n, penalties, linear.noise).minimise(logs, 1e-3)
        # A rough loss can send the penalties to and fro, so later rounds go half of the way.
        logs = found.logs if logs is None or turn < 3 else (found.logs + logs) / 2
        task = replace(task, precision=np.exp(logs) @ penalties)
        solved, used = method.resolve(task, solved), task.used(linear.gram)
        if abs(used.sum() - before) < 0.02 * used.sum():
            break
        before = used.sum()
    if floors is not None:
        task = replace(task, floors=floors)
        solved = method.resolve(task, solved)
    return method.smoothed(task, solved)
