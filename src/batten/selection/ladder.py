"""The ladder of degrees and penalties, scored from the folds' Gram matrices.

Each degree's Gram matrix is a leading block of the top one, so one Cholesky factor for each fold and
penalty serves every degree.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from batten import threads
from batten.arrays import EPS, Array, spans
from batten.basis.polynomial import Basis
from batten.linalg.gram import Frame
from batten.linalg.orthogonal import Factors, orthogonalise, squares
from batten.linear.problems import leading
from batten.selection.fold_grams import FoldGrams, measure_folds
from batten.selection.folds import Folds
from batten.selection.nested_cholesky import NestedCholesky
from batten.selection.rule import Scores, simplest_adequate, table, target_shares
from batten.selection.swings import LEVERAGE_LIMIT, Gaps
from batten.solvers.problem import Problem
from batten.values import frozen

_CONDITION_LIMIT = 1e8
_MOST_NESTED_FOLDS = 100
_BATCH_CELLS = 40_000
_F_LEVEL = 0.99
_NEARLY_LOST = np.log(0.01)  # of 1 − leverage


@frozen
class _Fits:
    """Every candidate fitted to some sets of `n` rows: training loss, rank and log-determinant (sets by candidates),
    and the loss on each fold that a set leaves out (sets by folds by candidates)."""

    n: int
    training: Array
    ranks: Array
    volumes: Array
    tests: Array

    def __getitem__(self, at: int) -> "_Fits":
        return _Fits(self.n, self.training[at], self.ranks[at], self.volumes[at], self.tests[at])


def _cancels(factors: Factors) -> bool:
    """Whether the fit is so close that errors found by subtraction would lose their digits."""
    orthonormal, gram, r = factors.orthonormal(), factors.grams[0], factors.frame.size
    change = factors.cholesky.inverse @ orthonormal.fitted - factors.frame.fitted
    bulk = gram.diagonal()[r:] + (np.sqrt(gram.diagonal()[:r]) @ np.abs(change)) ** 2
    return bool((1e8 * EPS * bulk > factors.residual_squares(orthonormal)).any())


def _central(basis: Basis, grams: FoldGrams) -> Array:
    """Flag the folds to which a straight line gives less than half the average leverage."""
    size = int((basis.layout.degrees <= 1).sum())
    inverse = np.linalg.pinv(grams.stack[0][:size, :size], hermitian=True)
    leverages = np.array([np.vdot(inverse, grams.test(fold)[:size, :size]) for fold in range(grams.count)])
    return (leverages < leverages.mean() / 2) & (basis.degree > 1)


class Ladder:
    """Candidates (penalty by degree) with their training and held-out errors.

    With several targets, each one's squared error counts relative to its variance.
    """

    def __init__(
        self,
        problem: Problem,
        folds: Folds,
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
        self._factors: list[NestedCholesky] = []
        for group in (alphas[alphas > 0], alphas[alphas == 0]):
            if len(group):
                frame, grams = self._condition(folds, plain, first, group.min())
                active = problem.basis.layout.degrees[frame.leaders][:, None] <= degrees
                self._factors += [
                    NestedCholesky(frame, grams, frame.penalty(problem.penalty(a)), active) for a in group
                ]

        survey = problem.survey
        variance, self._shares = survey.y_scatter / survey.weight, target_shares(survey)
        rounding = EPS * np.maximum(np.abs(survey.y_low), np.abs(survey.y_high)) + 1e-13 * np.sqrt(variance)
        self.floor = float(
            self._shares @ (rounding + survey.y_constant * (survey.y_high - survey.y_low)) ** 2
        )
        self._one_by_one = survey.n - 2 <= first.count <= _MOST_NESTED_FOLDS and not folds.overlap
        self._central = _central(problem.basis, first) if self._one_by_one else np.zeros(first.count, bool)
        self._whole = self._fits(np.zeros((1, 0), int))[0]
        self._exact = self._whole.training <= self.floor * survey.weight
        self._leverages = np.zeros(len(self.degrees))
        if len(degrees) > 1 and degrees[-1] > 1 and len((gaps := Gaps.of(survey)).X):
            self._leverages = np.concatenate(
                [factor.leverages(problem.basis, gaps) for factor in self._factors]
            )
        levels = len(np.unique(survey.rows.X, axis=0)) if self._exact.any() else 0
        proven = self._exact & (self._whole.ranks + 1 < levels)
        self.swinging = ~(self._leverages <= LEVERAGE_LIMIT) & (self.degrees > 1) & ~proven
        """Flags the candidates that could swing far between the rows, which are never chosen."""
        self._folds = self._without(np.arange(first.count)[:, None])
        self.scores = Scores(self._folds.tests[:, 0].T, self.weights)
        self.chosen = self._choose(self.scores, self._whole, self._folds.ranks.min(axis=0))

    def _condition(
        self, folds: Folds, plain: Frame, first: FoldGrams, alpha: float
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

    def _loss(self, grams: Array, change: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return squares(grams, change).reshape(len(grams), -1, len(self._shares)) @ self._shares

    def _measures(self, left_out: Array) -> Array:
        """The fields of `_Fits` in one array: sets by fields by candidates."""
        parts = []
        for factor in self._factors:
            tests = [factor.grams.test(folds) for folds in left_out.T]
            grams = factor.grams.train(left_out[:, 0]) - sum(tests[1:]) if tests else factor.grams.stack[:1]
            change, ranks, volumes = factor.fit(grams)
            own = self._loss(grams, change) if self._one_by_one or not tests else 0.0 * ranks
            parts.append(
                np.stack([own, ranks, volumes, *(self._loss(test, change) for test in tests)], axis=1)
            )
        return np.concatenate(parts, axis=2)

    def _fits(self, left_out: Array) -> _Fits:
        """Each row of `left_out` names the folds that one training set lacks. Small sets are fitted together."""
        size = self.problem.basis.size
        batches = [left_out[part] for part in spans(len(left_out), max(_BATCH_CELLS // (size + 1) ** 2, 1))]
        found = np.concatenate(
            threads.gather(self._measures, batches) if size > 100 else list(map(self._measures, batches))
        )
        return _Fits(
            self.problem.survey.n - left_out.shape[1], found[:, 0], found[:, 1], found[:, 2], found[:, 3:]
        )

    def _without(self, left_out: Array) -> _Fits:
        """Fit without some folds, and test on them.

        A single row of leverage 1 cannot be predicted from the others. It gets the loss that theory expects.
        So does a central row that comes close, such as the one centre point of a design with rounded settings.
        """
        fits, central = self._fits(left_out), self._central[left_out].sum(axis=1)[:, None] > 0
        nearly = fits.volumes - self._whole.volumes < _NEARLY_LOST
        ranks = np.where(central, np.minimum(fits.ranks, self._whole.ranks - nearly), fits.ranks)
        lost, spare = (ranks < self._whole.ranks) & self._one_by_one, fits.n - ranks
        expected = np.where(
            spare > 0, fits.training / np.maximum(spare, 1) * (1 + ranks / max(fits.n, 1)), np.inf
        )
        return replace(fits, ranks=ranks, tests=np.where(lost[:, None], expected[:, None], fits.tests))

    def _choose(self, scores: Scores, whole: _Fits, least_ranks: Array) -> int:
        """The simplest adequate candidate, unless a rung with rows of leverage 1 beats it by the F test."""
        allowed = np.flatnonzero(~self.swinging)
        scores = Scores(scores.losses[allowed], scores.weights)
        chosen = int(allowed[simplest_adequate(scores, self.degrees[allowed], self.floor)])
        untested = (least_ranks < whole.ranks) & ~self.swinging & (self.alphas == 0) & self._one_by_one
        for rival in np.flatnonzero(untested).tolist():
            added, spare = whole.ranks[rival] - whole.ranks[chosen], whole.n - whole.ranks[rival]
            gain = whole.training[chosen] - whole.training[rival] - self.floor * self.problem.survey.weight
            if added > 0 and spare > 0:
                limit = special.fdtri(added, spare, _F_LEVEL) * added / spare * whole.training[rival]
                chosen = rival if gain > limit else chosen
        return chosen

    def nested(self) -> Scores | None:
        """Score the whole procedure: choose on the other folds, then test the choice on this one.

        None where the folds overlap, or are too few to choose on.
        """
        count = len(self.weights)
        if len(self.degrees) == 1:
            return self.scores
        if self.folds.overlap or not 4 <= count <= _MOST_NESTED_FOLDS:
            return None
        (a, b), (inner, ranks) = np.triu_indices(count, 1), np.zeros((2, count, len(self.degrees), count))
        pairs = self._without(np.c_[a, b])
        inner[b, :, a], inner[a, :, b] = pairs.tests[:, 0], pairs.tests[:, 1]
        ranks[b, :, a] = ranks[a, :, b] = pairs.ranks
        outer = np.empty((1, count))
        for fold in range(count):
            fits = self._folds[fold]
            others = np.arange(count) != fold
            scores = Scores(inner[fold][:, others], self.weights[others])
            outer[0, fold] = fits.tests[0, self._choose(scores, fits, ranks[fold][:, others].min(axis=1))]
        return Scores(outer, self.weights)

    @property
    def has_room_above(self) -> bool:
        """Whether the chosen fit leaves something to explain, and is far from swinging."""
        return not self._exact[self.chosen] and bool(self._leverages[self.chosen] < LEVERAGE_LIMIT / 2)

    @property
    def refused(self) -> tuple[int, ...]:
        """The degrees that scored better than the chosen candidate, but could swing between the rows."""
        better = self.scores.mean < self.scores.mean[self.chosen] - self.floor
        higher = self.degrees > self.degrees[self.chosen]
        return tuple(np.unique(self.degrees[self.swinging & better & higher]).tolist())

    def problem_at(self, candidate: int) -> Problem:
        problem = leading(self.problem, int(self.degrees[candidate]))
        return replace(problem, alpha=float(self.alphas[candidate]))

    def problem_for_bands(self) -> Problem | None:
        """Degree 2q + 1, or as near as the ladder goes. Its band covers what the choice of q may have missed."""
        degree, n = self.degrees[self.chosen], self.problem.survey.n
        fits = (self.alphas == self.alphas[self.chosen]) & (self._whole.ranks <= n - max(3, n // 4))
        higher = np.flatnonzero(
            fits & ~self.swinging & (degree < self.degrees) & (self.degrees <= 2 * degree + 1)
        )
        return self.problem_at(higher[-1]) if len(higher) and not self._exact[self.chosen] else None

    def table(self) -> Array:
        """One row for each candidate, with errors as root mean squares."""
        training = self._whole.training.reshape(len(self._factors), -1).copy()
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
