"""Least squares that is held to a shape."""

from dataclasses import replace

import numpy as np

from batten.models.by_loss.method import Linearised, Method, Solved, Task, gram_of
from batten.models.by_loss.model import LossModel
from batten.solvers.ordered import bounded_step


class Squares(Method):
    title = ""

    def solve(self, task: Task, start: Solved | None = None) -> Solved:
        Q, y, w = task.arrays
        w = np.ones(len(y)) if w is None else w
        beta, gram = np.zeros(task.size), gram_of(Q, w)
        penalty = np.zeros(gram.shape) if task.penalty is None else task.penalty
        for _ in range(2):  # the second step refines the first
            slope = (w * task.misses(beta)) @ Q - penalty @ beta
            beta = beta + bounded_step(gram + penalty, slope, beta, task.floors)
        return Solved(beta, self.loss)

    def linearise(self, task: Task, solved: Solved) -> Linearised:
        misses, w = task.misses(solved.beta), task.chunk.full_weights
        return Linearised.of(task, w, w * misses, float(w @ misses**2) / task.n)

    def finish(self, model: LossModel, task: Task, solved: Solved, linear: Linearised) -> LossModel:
        misses, w, y = task.misses(solved.beta), task.chunk.full_weights, task.arrays[1]
        total = float(w @ np.square(y - model.design.intercept * np.average(y, weights=w))) or np.nan
        rss = float(w @ misses**2)
        statistics = {
            "rss": rss,
            "sigma": linear.noise**0.5,
            "r_squared": 1 - rss / total,
            "adj_r_squared": 1 - linear.noise * (task.n - model.design.intercept) / total,
        }
        return replace(model, statistics=model.statistics | statistics)
