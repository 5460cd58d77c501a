"""The ladder of degrees and penalties, scored from the folds' Gram matrices.

Each degree's Gram matrix is a leading block of the top one, so one Cholesky factor for each fold and
penalty serves every degree.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.linalg import lapack

from batten import threads
from batten.arrays import EPS, Array
from batten.linalg.gram import Frame
from batten.linalg.orthogonal import Factors, orthogonalise, squares
from batten.selection.fold_grams import FoldGrams, measure_folds
from batten.selection.folds import Folds, Split
from batten.selection.rule import Scores, simplest_adequate, table, target_shares
from batten.solvers.problem import Problem

_CONDITION_LIMIT = 1e8
_LOST = 1e-13
_MOST_NESTED_FOLDS = 100


def _cholesky_in_order(system: Array, sizes: Array) -> tuple[Array, Array]:
    """Factor a training set's matrix, leaving out the columns that it cannot determine."""
    root, failed = lapack.dpotrf(system)
    if not failed and (root.diagonal() ** 2 > _LOST * sizes).all():
        return root, np.ones(len(system), bool)
    root, kept = np.zeros_like(system), np.zeros(len(system), bool)
    for i in range(len(system)):
        row = system[i, i:] - root[:i, i] @ root[:i, i:]
        kept[i] = row[0] > 1e3 * _LOST * sizes[i]
        if kept[i]:
            root[i, i:] = row / np.sqrt(row[0])
    root[:, ~kept] = 0.0
    return root + np.diag(~kept), kept


@dataclass(frozen=True)
class _Rail:
    """Every degree at one penalty. `active` says which of the frame's columns each degree uses."""

    frame: Frame
    grams: FoldGrams
    penalty: Array
    active: Array

    def fit(self, gram: Array) -> Array:
        """Return what each degree adds to the frame's own fit: columns by (degree, target)."""
        r, k = self.frame.fitted.shape
        repeats = self.active.shape[1]
        active, fitted = np.repeat(self.active, k, axis=1), np.tile(self.frame.fitted, repeats)
        undone = np.where(active, 0.0, fitted)
        right = np.tile(gram[:r, r:], repeats) + gram[:r, :r] @ undone - self.penalty @ (fitted - undone)
        root, kept = _cholesky_in_order(gram[:r, :r] + self.penalty, self.grams.stack[0].diagonal()[:r])
        half = lapack.dtrtrs(root, right, trans=1)[0]
        return lapack.dtrtrs(root, half * (active & kept[:, None]))[0] - undone


def _cancels(factors: Factors) -> bool:
    """Whether the fit is so close that errors found by subtraction would lose their digits."""
    orthonormal, gram, r = factors.orthonormal(), factors.grams[0], factors.frame.size
    change = factors.cholesky.inverse @ orthonormal.fitted - factors.frame.fitted
    bulk = gram.diagonal()[r:] + (np.sqrt(gram.diagonal()[:r]) @ np.abs(change)) ** 2
    return bool((1e8 * EPS * bulk > factors.residual_squares(orthonormal)).any())


class Ladder:
    """Candidates (penalty by degree) with their training and held-out errors.

    With several targets, each one's squared error counts relative to its variance.
    """

    def __init__(
        self,
        problem: Problem,
        folds: Folds | list[Split],
        degrees: Array,
        alphas: Array | None,
        first: FoldGrams | None = None,
    ) -> None:
        """`alphas` is None for an automatic grid of penalties. `first` holds the folds if they are measured."""
        plain = Frame.plain(problem.basis.size, problem.centre)
        first, self.folds = first or measure_folds(problem, folds, plain), folds
        self.problem = problem = replace(problem, gram=first.stack[0])
        self.weights = first.weights
        alphas = _penalty_grid(problem) if alphas is None else alphas
        self.degrees, self.alphas = np.tile(degrees, len(alphas)), np.repeat(alphas, len(degrees))
        self._rails: list[_Rail] = []
        for group in (alphas[alphas > 0], alphas[alphas == 0]):
            if len(group):
                frame, grams = self._condition(folds, plain, first, group.min())
                active = problem.basis.layout.degrees[frame.leaders][:, None] <= degrees
                self._rails += [_Rail(frame, grams, frame.penalty(problem.penalty(a)), active) for a in group]

        survey = problem.survey
        variance, self._shares = survey.y_scatter / survey.weight, target_shares(survey)
        rounding = EPS * np.maximum(np.abs(survey.y_low), np.abs(survey.y_high)) + 1e-13 * np.sqrt(variance)
        self.floor = float(self._shares @ rounding**2)
        held_out = self._each(self._held_out, list(range(first.count)))
        self.scores = Scores(np.stack(held_out, axis=1), self.weights)
        self.chosen = simplest_adequate(self.scores, self.degrees, self.floor)

    def _condition(
        self, folds: Folds | list[Split], plain: Frame, first: FoldGrams, alpha: float
    ) -> tuple[Frame, FoldGrams]:
        problem = self.problem

        def measure(frame: Frame) -> Array:
            return measure_folds(problem, folds, frame).stack

        penalty = problem.penalty(alpha)
        factors = orthogonalise(
            problem.basis,
            plain,
            first.stack,
            measure,
            penalty,
            problem.norms,
            _CONDITION_LIMIT,
            problem.small,
        )
        if not _cancels(factors):
            return factors.frame, FoldGrams(factors.grams, first.weights)
        frame = replace(factors.orthonormal(), exact=problem.small or factors.frame.exact)
        return frame, FoldGrams(measure(frame), first.weights)

    def _each(self, function: Callable[[threads.Item], Array], items: list[threads.Item]) -> list[Array]:
        return (
            threads.gather(function, items) if self.problem.basis.size > 100 else [function(i) for i in items]
        )

    def _loss(self, gram: Array, change: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return squares(gram, change).reshape(-1, len(self._shares)) @ self._shares

    def _held_out(self, fold: int) -> Array:
        return np.concatenate(
            [self._loss(r.grams.test(fold), r.fit(r.grams.train(fold))) for r in self._rails]
        )

    def _held_out_pair(self, pair: tuple[int, int]) -> Array:
        parts = []
        for rail in self._rails:
            change = rail.fit(rail.grams.train(pair[0]) - rail.grams.test(pair[1]))
            parts.append([self._loss(rail.grams.test(fold), change) for fold in pair])
        return np.concatenate(parts, axis=1)

    def nested(self) -> Scores | None:
        """Score the whole procedure: choose on the other folds, then test the choice on this one.

        None where the folds overlap, or are too few to choose on.
        """
        count = len(self.weights)
        if len(self.degrees) == 1:
            return self.scores
        if isinstance(self.folds, list) or not 4 <= count <= _MOST_NESTED_FOLDS:
            return None
        pairs = list(combinations(range(count), 2))
        inner = np.zeros((count, len(self.degrees), count))
        for (a, b), losses in zip(pairs, self._each(self._held_out_pair, pairs), strict=True):
            inner[b, :, a], inner[a, :, b] = losses
        outer = np.empty((1, count))
        for fold in range(count):
            others = np.arange(count) != fold
            choice = simplest_adequate(
                Scores(inner[fold][:, others], self.weights[others]), self.degrees, self.floor
            )
            outer[0, fold] = self.scores.losses[choice, fold]
        return Scores(outer, self.weights)

    def table(self) -> Array:
        """One row for each candidate, with errors as root mean squares."""
        training = np.stack([self._loss(r.grams.stack[0], r.fit(r.grams.stack[0])) for r in self._rails])
        if self.alphas[-1] == 0:
            training[-1] = np.minimum.accumulate(training[-1])  # nested models differ by rounding at most
        error, standard_error = self.scores.root()
        return table(
            degree=self.degrees,
            terms=np.searchsorted(self.problem.basis.layout.degrees, self.degrees, side="right"),
            alpha=self.alphas,
            train_error=np.sqrt(training.ravel() / self.problem.survey.weight),
            cv_error=error,
            cv_se=standard_error,
            chosen=np.arange(len(error)) == self.chosen,
        )


def _penalty_grid(problem: Problem) -> Array:
    """Penalties from heavy to none, in step with the size of the terms."""
    shrunk = (problem.metric > 0) & (problem.norms > 0)
    if not shrunk.any():
        return np.zeros(1)
    if not problem.in_raw_units:
        return np.append(problem.survey.weight * 10.0 ** np.arange(0, -8.1, -1), 0.0)
    powers = 2 * np.log10(problem.norms[shrunk] / problem.metric[shrunk])
    top, bottom = min(powers.max() + 2, 300), max(powers.min() - 5, -300)
    return np.append(np.logspace(top, bottom, int(min(2 * (top - bottom), 40))), 0.0)
