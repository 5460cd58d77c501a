"""Stochastic gradient descent on chunks that are seen once.

The automatic rate takes implicit steps that shrink slowly, on terms standardised by the rows so far. The
answer is an average of the iterates that favours the later ones. A fixed rate is the plain update.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from batten.arrays import Array, positive
from batten.basis.polynomial import Basis
from batten.basis.units import rebase, to_raw
from batten.linalg.double import Double
from batten.linalg.survey import Survey
from batten.records import stored
from batten.rows import Chunk
from batten.solvers.batch import diverged
from batten.solvers.epoch import Stepper, shuffled
from batten.solvers.history import Descent
from batten.solvers.problem import Problem, Solution
from batten.solvers.quadratic import Standardised, require_textbook_ridge
from batten.solvers.stochastic import AUTO_RATE
from batten.values import frozen

_LEAST_SAMPLE = 200
_RECENCY = 4  # the average weighs step t by t³
_PATIENCE = 100  # rows for each term before the rate begins to fall


class Steps(NamedTuple):
    """`rate` is None for the automatic one."""

    rate: float | None
    batch: int
    scale: bool
    seed: int


@stored("online", "basis theta average moments seen")
@frozen
class Online:
    """Where the descent stands: its iterate and average (terms by targets), and the rows that it has met.

    `moments` holds the weight, the sum and the sum of squares of each term.
    """

    basis: Basis
    theta: Array
    average: Array
    moments: Array
    seen: int

    @staticmethod
    def at(basis: Basis, theta: Array, seen: int) -> "Online":
        return Online(basis, theta, theta, np.zeros((3, basis.size)), seen)

    def solution(self, survey: Survey) -> Solution:
        """The residual sum of squares is estimated from the sample of the rows so far, or NaN if that is too small."""
        theta, rows = Double.of(self.average), survey.rows
        rss = np.full(theta.shape[1], np.nan)
        if len(rows) >= min(survey.n, _LEAST_SAMPLE):
            rss = (
                np.square(self.basis.combine(rows.X, -theta, False, rows.y))
                @ rows.full_weights
                * survey.n
                / len(rows)
            )
        return Solution(self.basis, theta, rss, "stochastic gradient descent, in chunks")

    def widened(self, basis: Basis, earlier: Survey) -> "Online":
        """Move to a polynomial basis on a wider range, dropping what the narrow one could not determine."""
        if np.array_equal(basis.scale, self.basis.scale) and np.array_equal(basis.centre, self.basis.centre):
            return self
        back = np.linalg.pinv(rebase(self.basis, basis, earlier.low == earlier.high), rcond=1e-2)
        moments = (
            term_moments(basis, earlier.rows) * earlier.weight / positive(earlier.rows.full_weights.sum())
        )
        return replace(
            self, basis=basis, theta=back @ self.theta, average=back @ self.average, moments=moments
        )


def term_moments(basis: Basis, chunk: Chunk) -> Array:
    w, moments = chunk.full_weights, np.zeros((3, basis.size))
    moments[0] = w.sum()
    if basis.is_sparse(chunk.X):
        moments[2] = basis.sparse_lift(chunk.X).power(2).T @ w
        return moments
    for part in basis.blocks(chunk.X):
        Z = basis.lift(chunk.X[part])
        moments[1] += Z @ w[part]
        moments[2] += np.square(Z, out=Z) @ w[part]
    return moments


def descend(
    problem: Problem,
    state: Online,
    steps: Steps,
    earlier: Descent | None,
) -> tuple[Online, Descent]:
    """One pass over the problem's rows. Its survey covers the earlier rows too."""
    rows, basis, survey = problem.rows, state.basis, problem.survey
    assert isinstance(rows, Chunk)
    (rate, batch, scale, seed), moments, n, penalty = steps, state.moments, len(rows), problem.penalty()
    if scale:
        sums = None if basis.is_sparse(rows.X) else moments[1]
        coordinates = Standardised.standard(basis, sums, moments[2], moments[0, 0], problem.centre)
    else:
        require_textbook_ridge(problem)
        coordinates, penalty = (
            Standardised.raw(basis, len(problem.centre)),
            problem.alpha * (problem.metric > 0),
        )
    unit = survey.weight / survey.n if scale or rate is None else 1.0
    weights = None if rows.weights is None and unit == 1 else rows.full_weights / unit
    stepper = Stepper(
        rows, coordinates, weights, penalty / coordinates.sizes**2 / (survey.n * unit), batch, rate is None
    )
    if rate is None:
        length = basis.size if scale else float(positive(moments[2].sum() / moments[0, 0]))
        step = AUTO_RATE / length / np.sqrt(1 + state.seen / (_PATIENCE * basis.size))
    else:
        step = rate / batch if scale else rate
    order = shuffled(np.random.default_rng([seed, state.seen]), rows, anywhere=False)
    v, average, targets = (
        coordinates.of_theta(state.theta),
        coordinates.of_theta(state.average),
        rows.y - coordinates.centre,
    )
    seen, squares = state.seen, np.zeros(v.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        # Early on, a chunk goes in pieces, so that the first steps soon fade from the average.
        for piece in np.array_split(order, 8 if rate is None and n >= max(64 * batch, seen) else 1):
            runs = [stepper.run(piece, step, *own, None) for own in zip(v.T, targets.T, strict=True)]
            v, mean, met = (np.stack(part, axis=-1) for part in zip(*runs, strict=True))
            kept = (seen / (seen + len(piece))) ** _RECENCY
            average, seen, squares = (
                kept * average + (1 - kept) * mean if rate is None else v,
                seen + len(piece),
                squares + met * unit,
            )
    reach = float(survey.total_squares(False).sum())
    if rate is not None and not (squares.sum() <= 1e3 * reach and np.isfinite(v).all()):
        steepest = batch * (stepper.row_norms().max() + stepper.ridge.max())
        if step * steepest > 2:
            raise diverged("Stochastic gradient descent", rate, 2 / steepest * rate / step)
    state = Online(basis, coordinates.theta(v), coordinates.theta(average), moments, seen)
    raw = to_raw(basis, Double.of(state.average))
    return state, Descent.extended(earlier, float(squares.sum()) / 2, raw, -(-n // batch))
