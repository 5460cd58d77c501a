"""Fit one design under a loss, and predict every row from the other folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, positive
from batten.data.training import Data
from batten.errors import collect_warnings
from batten.linalg.survey import Survey
from batten.models.by_loss.fit import Objective
from batten.models.by_loss.method import Solved, Task, gram_of
from batten.models.by_loss.model import LossModel
from batten.selection.by_loss.designs import Option
from batten.selection.folds import Split
from batten.selection.rule import Scores
from batten.selection.swings import LEVERAGE_LIMIT, Gaps
from batten.solvers.ordered import inverse_root


@dataclass(frozen=True)
class Attempt:
    """An option, solved on rows in memory."""

    objective: Objective
    option: Option
    task: Task
    solved: Solved

    @staticmethod
    def of(objective: Objective, data: Data, survey: Survey, option: Option) -> "Attempt":
        with collect_warnings():
            task, solved = objective.solved(data, option.design, survey, option.scale)
        return Attempt(objective, option, task if task.held else task.holding(True), solved)

    @cached_property
    def size(self) -> float:
        if self.task.precision is None:
            return self.task.size
        return float(self.task.used(self.objective.method.for_smoothing(self.task, self.solved).gram).sum())

    @cached_property
    def eta(self) -> Array:
        return self.task.chunk.y[:, 0] - self.task.misses(self.solved.beta)

    def swings(self, gaps: Gaps) -> bool:
        """Whether the curve could move far between the rows without their noticing."""
        if not len(gaps.X):
            return False
        root = inverse_root(gram_of(self.task.arrays[0], self.task.chunk.full_weights))
        leverages = np.square(self.task.coordinates.columns(gaps.X)[0] @ root).sum(axis=1) * gaps.weights
        return bool(leverages.max() > LEVERAGE_LIMIT)

    def _without(self, train: Array) -> Array:
        """The coefficients from some rows. Those that they leave open stay 0, and then no shape is imposed."""
        task, solved, beta = self.task.take(train), self.solved, np.zeros(self.task.size)
        gram = gram_of(task.arrays[0], task.chunk.full_weights) + (
            0 if task.penalty is None else task.penalty
        )
        sizes = np.sqrt(positive(gram.diagonal()))
        _, order, rank, _ = lapack.dpstrf(gram / sizes / sizes[:, None], tol=1e-10)
        kept = np.sort(order[:rank] - 1)
        if rank < task.size:
            start = np.linalg.lstsq(gram[:, kept], gram @ solved.beta, rcond=None)[0]
            task, solved = replace(task, floors=None).narrowed(kept), replace(solved, beta=start)
        beta[kept] = self.objective.method.rough(task, solved).beta
        return beta

    def held_out(self, splits: Sequence[Split]) -> Array:
        """Predictions of each split's test rows, end to end.

        They are kept near the whole fit's range, so that one row which a fold must reach far for cannot decide.
        """
        Q, offset = self.task.arrays[0], self.eta - self.task.arrays[0] @ self.solved.beta
        eta = np.concatenate([Q[test] @ self._without(train) + offset[test] for train, test in splits])
        reach = np.ptp(self.eta) / 2 or np.inf
        eta = np.clip(eta, self.eta.min() - reach, self.eta.max() + reach)
        return self.option.scale.back(self.objective.loss.mean(eta))


def scores_of(
    objective: Objective,
    task: Task,
    splits: Sequence[Split],
    predictions: Sequence[Array],
    logged: bool = False,
) -> Scores:
    """Every attempt's held-out loss by fold, on one scale."""
    tested = task.chunk.take(np.concatenate([test for _, test in splits]))
    y, w = tested.y[:, 0], tested.full_weights
    if logged:
        y, predictions = np.log(y), [np.log(np.maximum(own, y.min() / 10)) for own in predictions]
    loss = objective.loss.scaled_to(y - np.array(predictions), w)
    folds = np.split(np.arange(len(y)), np.cumsum([len(test) for _, test in splits])[:-1])
    losses = [[loss.pooled(own[fold], y[fold], w[fold]) for fold in folds] for own in predictions]
    return Scores(np.array(losses), np.array([w[fold].sum() for fold in folds]))


def finished(
    objective: Objective, data: Data, survey: Survey, option: Option, known: Attempt | None = None
) -> LossModel:
    """The option's model on all the rows. `known` is its attempt on those same rows, if there was one."""
    if known is not None and known.task.size == known.task.coordinates.design.size:
        task, solved = known.task, known.solved
    else:  # also where the rank is deficient, so that its warning is raised
        task, solved = objective.solved(data, option.design, survey, option.scale)
    model = objective.model(data, task, solved, option.kind, option.scale)
    return replace(model, heading=objective.heading(option.noun), order=option.degree)
