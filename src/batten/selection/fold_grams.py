"""One Gram matrix for each fold, from one pass over the rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.basis.grams import gram_steps
from batten.basis.polynomial import Basis
from batten.errors import InputError
from batten.linalg.gram import Frame
from batten.rows import Chunk
from batten.selection.folds import NEVER, Folds
from batten.solvers.problem import Problem
from batten.values import frozen

_MOST_BYTES = 4 << 30
_FEW_CELLS = 1 << 16


def _weighed(measure: Callable[[Chunk], Any], chunk: Chunk) -> tuple[Any, float]:
    return measure(chunk), float(chunk.full_weights.sum())


def _by_fold(folds: Folds, measure: Callable[[Chunk], Any], chunk: Chunk) -> tuple[Any, ...]:
    labels = folds.labels(chunk)
    parts = (np.flatnonzero(labels == fold) for fold in range(NEVER, folds.count))
    return tuple(_weighed(measure, chunk.take(part)) if len(part) else None for part in parts)


def _by_fold_at_once(folds: Folds, basis: Basis, frame: Frame, chunk: Chunk) -> tuple[Any, ...]:
    """The fast path of `_by_fold` for few rows, whose columns cost as much for one fold as for all."""
    labels, U, weights = folds.labels(chunk), frame.columns(basis, chunk).T, chunk.full_weights
    parts = (np.flatnonzero(labels == fold) for fold in range(NEVER, folds.count))
    return tuple(
        ((own := U[part]).T @ own, float(weights[part].sum())) if len(part) else None for part in parts
    )


@frozen
class FoldGrams:
    """A stack of Gram matrices: all rows, then each test set, then each training set.

    The training sets are left out when they are simply the other rows.
    """

    stack: Array
    weights: Array

    @property
    def count(self) -> int:
        return len(self.weights)

    def test(self, fold: int | Array) -> Array:
        return self.stack[1 + fold]

    def train(self, fold: int | Array) -> Array:
        listed = len(self.stack) > 1 + self.count
        return self.stack[1 + self.count + fold] if listed else self.stack[0] - self.test(fold)


def measure_folds(problem: Problem, folds: Folds, frame: Frame) -> FoldGrams:
    """Measure the folds in a frame. Empty folds are left out."""
    count = folds.count
    if count * frame.size**2 * 8 > _MOST_BYTES:
        raise InputError(f"{count:,} folds of {frame.size:,} terms need too much memory. Use fewer folds.")
    measure, finish = gram_steps(problem.basis, frame, problem.survey.n)
    rows = problem.rows
    if folds.overlap:
        assert isinstance(rows, Chunk)
        splits = folds.splits(rows)
        tests = [rows.take(test).reduce(partial(_weighed, measure)) for _, test in splits]
        trains = [rows.take(train).reduce(measure) for train, _ in splits]
        stack = np.stack(
            [finish(part) for part in [rows.reduce(measure), *(test for test, _ in tests), *trains]]
        )
    else:
        by_fold = partial(_by_fold, folds, measure)
        if (
            isinstance(rows, Chunk)
            and isinstance(rows.X, np.ndarray)
            and len(rows) * frame.size <= _FEW_CELLS
        ):
            by_fold, finish = partial(_by_fold_at_once, folds, problem.basis, frame), np.asarray
        never, *tests = rows.reduce(by_fold)
        tests = [test for test in tests if test is not None]
        stack = np.zeros((1 + len(tests), *[frame.size + len(frame.centre)] * 2))
        for at, (test, _) in enumerate(tests, 1):
            stack[at] = finish(test)
        stack[0] = stack[1:].sum(axis=0) + (0.0 if never is None else finish(never[0]))
    if not tests:
        raise InputError("No fold holds out any row of positive weight. Choose another cv.")
    return FoldGrams(stack, np.array([weight for _, weight in tests]))
