"""Stochastic gradient descent: the batch step, from one random row or a small batch at a time.

A fixed rate gives the textbook update, which ends near the answer but never on it. The automatic rate
reaches the answer itself: each epoch's steps are implicit, corrected by the full gradient at the epoch's
start (SVRG) and averaged, and the epoch's net move is then scaled to the least loss.
"""

import numpy as np

from batten import threads
from batten.arrays import Array, positive
from batten.errors import InputError
from batten.rows import Chunk
from batten.solvers.batch import diverged
from batten.solvers.epoch import Stepper, shuffled
from batten.solvers.history import Recorder
from batten.solvers.problem import Problem, Solution
from batten.solvers.quadratic import QuadraticLoss
from batten.wording import option

AUTO_RATE = 0.5
"""The automatic rate, times the mean squared length of a row."""


def _best_move(
    quadratic: QuadraticLoss, slope: Array, move: Array, last: Array, last_change: Array
) -> tuple[Array, Array]:
    """The best combination of an epoch's move and the last one, and the change of slope that it brings."""

    def dot(a: Array, b: Array) -> Array:
        return np.einsum("ij,ij->j", a, b)

    move = move - last * dot(move, last_change) / positive(dot(last, last_change))
    change = quadratic.curvature(move)
    length = -dot(move, slope) / positive(dot(move, change))
    return length * move, length * change


def solve_stochastic(
    problem: Problem, rate: float | None, max_iter: int, tol: float | None, batch: int, scale: bool, seed: int
) -> Solution:
    if not isinstance(problem.rows, Chunk):
        raise InputError(
            f"SGD needs its rows in memory. Feed chunks to partial_fit, or use {option('solver', 'direct')} "
            f"or {option('solver', 'batch')}."
        )
    rows, quadratic, rng = problem.rows.weighed(), QuadraticLoss(problem, scale), np.random.default_rng(seed)
    n, batch = len(rows), min(batch, len(rows))
    unit = problem.survey.weight / n if scale or rate is None else 1.0
    weights = None if rows.weights is None else rows.weights / unit
    stepper = Stepper(
        rows, quadratic.coordinates, weights, quadratic.ridge / (n * unit), batch, implicit=rate is None
    )
    if rate is None:
        step = AUTO_RATE / (len(quadratic.ridge) if scale else float(positive(stepper.row_norms().mean())))
        step = min(step, n * unit / (batch * quadratic.steepest)) if batch > 1 else step
    else:
        step = rate / batch if scale else rate
    v, slope = np.zeros(quadratic.right.shape), -quadratic.right
    move, change, targets = np.zeros(v.shape), np.zeros(v.shape), rows.y - quadratic.coordinates.centre
    recorder, start, epochs = Recorder(), quadratic.loss(v, slope).sum(), 0
    recorder.add(0, start, v)
    with threads.progress() as report, np.errstate(over="ignore", invalid="ignore"):
        while epochs < max_iter and (tol is None or quadratic.distance(slope) > tol):
            order, epochs = shuffled(rng, rows, anywhere=rate is not None), epochs + 1
            if rate is None:
                moves = [stepper.run(order, step, 0 * g, None, g / (n * unit))[1] for g in slope.T]
                move, change = _best_move(quadratic, slope, np.stack(moves, axis=1), move, change)
                v, slope = v + move, slope + change
            else:
                v = np.stack(
                    [stepper.run(order, step, *own, None)[0] for own in zip(v.T, targets.T, strict=True)],
                    axis=1,
                )
                slope = quadratic.curvature(v) - quadratic.right
            loss = quadratic.loss(v, slope).sum()
            recorder.add(epochs, loss, v)
            report(epochs / max_iter)
            if rate is not None and not loss <= (1 if epochs == max_iter else 1e3) * start:
                steepest = min(
                    batch * (stepper.row_norms().max() + stepper.ridge.max()), quadratic.steepest / unit
                )
                if step * steepest > 2:
                    raise diverged("Stochastic gradient descent", rate, 2 / steepest * rate / step)
    return quadratic.solution(
        v, slope, recorder, "stochastic gradient descent", (epochs, epochs * -(-n // batch)), tol
    )
