"""Compare designs by their held-out loss, climbing the degrees only while that pays."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from batten.arrays import Array, dense
from batten.basis.terms import count_terms
from batten.data.training import Data
from batten.errors import InputError
from batten.linalg.survey import Survey
from batten.losses.robust import Robust
from batten.models.by_loss.fit import Objective
from batten.models.by_loss.robust import SET_ASIDE
from batten.models.result import Candidate
from batten.rows import Chunk
from batten.selection.by_loss.designs import Designs, Option
from batten.selection.by_loss.trials import Attempt, scores_of
from batten.selection.folds import Split
from batten.selection.rule import Scores, simplest_adequate
from batten.selection.swings import Gaps

MOST_TERMS = 150
_PATIENCE = 2
_MOST_LOGGED = 12
_PLAIN = 0.01


@dataclass
class Contest:
    """`data` are in memory, and hold only rows of positive weight."""

    objective: Objective
    data: Data
    survey: Survey
    splits: list[Split]
    attempts: list[Attempt] = field(default_factory=list)
    predictions: list[Array] = field(default_factory=list)
    known: dict[str, Attempt] = field(default_factory=dict)

    def attempt(self, option: Option) -> Attempt | None:
        """None where the rows cannot support the option."""
        try:
            return self.known.get(option.noun) or Attempt.of(self.objective, self.data, self.survey, option)
        except InputError:
            if not self.attempts:
                raise
            return None

    def enter(self, attempt: Attempt | None) -> None:
        if attempt is not None:
            self.predictions.append(attempt.held_out(self.splits))
            self.attempts.append(attempt)

    @property
    def logged(self) -> bool:
        """Beside a power law all are judged in logarithms, or only the rows of one size would have a say."""
        return any(found.option.scale.bends for found in self.attempts)

    @property
    def scores(self) -> Scores:
        return scores_of(self.objective, self.attempts[0].task, self.splits, self.predictions, self.logged)

    def steady(self, option: Option, gaps: Gaps) -> Attempt | None:
        """The attempt, unless it swings between the rows, or has coefficients that are infinite."""
        found = self.attempt(option)
        if found is None or (option.degree or 0) < 2:
            return found
        return None if found.solved.escape is not None or found.swings(gaps) else found

    def climb(self, designs: Designs, caps: Array, top: int, first: int) -> None:
        gaps, stale = Gaps.of(self.survey), 0
        for degree in range(first, top + 1):
            if degree > 1 and count_terms(caps.tolist(), degree) > MOST_TERMS:
                break
            if (found := self.steady(designs.polynomial(degree, caps), gaps)) is None:
                break
            self.enter(found)
            stale = 0 if self.scores.mean.argmin() == len(self.attempts) - 1 else stale + 1
            if stale >= _PATIENCE + (degree < 3):
                break

    def try_logarithms(self, designs: Designs) -> None:
        """Take each wide input's logarithm where the fit is closer for it."""
        line = next((found for found in self.attempts if found.option.degree == 1), None)
        if line is None:
            return
        best, logged, y, w = line, list[str](), line.task.chunk.y[:, 0], line.task.chunk.full_weights
        for name in designs.wide[:_MOST_LOGGED]:
            if (found := self.attempt(designs.line([*logged, name]))) is not None:
                fits = self.objective.loss.mean(np.array([best.eta, found.eta]))
                loss = self.objective.loss.scaled_to(y - fits, w)
                if loss.pooled(fits[1], y, w) < loss.pooled(fits[0], y, w):
                    best, logged = found, [*logged, name]
        self.enter(best if logged else None)

    def _refutes_a_constant(self, evidence: Array) -> bool:
        """Whether the line beats it on held-out rows, and by a likelihood ratio that chance hardly gives.

        Many slight inputs pay BIC's charge poorly, yet to say that none matters would be false.
        """
        if (
            len(self.attempts) < 2
            or self.attempts[0].option.degree != 0
            or self.data.grouped
            or self.objective.blocked
        ):
            return False
        gain, terms = evidence[0] - evidence[1], self.attempts[1].size - 1
        return bool(gain > 0 and special.chdtrc(terms, gain + 2 * terms) < _PLAIN)

    def winner(self, prefer: str) -> int:
        """The shortest adequate design. A logarithm counts for half a term, and a spline for two more than it uses.

        Cross-validation charges a term about 2, as AIC does. A shorter design is also adequate where BIC's charge
        makes up for its loss, unless the folds tell plainly against it.
        """
        scores, loss = self.scores, self.objective.loss
        best = int(np.nanargmin(scores.mean))
        if prefer == "accurate":
            return best
        extra = {"equation": 0.5, "smooth": 2.0}
        sizes = np.array([found.size + extra.get(found.option.kind, 0.0) for found in self.attempts])
        rows = self.attempts[0].task.chunk
        y = np.log(rows.y[:, 0]) if self.logged else rows.y[:, 0]
        rounding = loss.baseline(y, rows.full_weights) * (1e-22 if loss.squares else 1e-11)
        evidence, count = loss.evidence(scores.mean, scores.mean[best], self.survey.n, self.survey.weight)
        if self._refutes_a_constant(evidence):
            sizes[0] = 1e9
        chosen = simplest_adequate(scores, sizes, rounding)
        paired, saved = (
            scores.minus(best),
            self.attempts[best].size - np.array([a.size for a in self.attempts]),
        )
        adequate = (evidence <= max(np.log(count) - 2, 0.5) * saved) & (
            paired.mean <= 3 * paired.standard_error
        )
        adequate[chosen] = True
        return int(np.argmin(np.where(adequate, sizes, np.inf)))

    def excuse_far_rows(self, designs: Designs) -> None:
        """If the robust line sets remote rows aside, test on none such: a term would win just by reaching them."""
        line, rows = self.attempt(designs.line()), self.data.rows
        assert line is not None and isinstance(line.solved.loss, Robust) and isinstance(rows, Chunk)
        self.known[line.option.noun] = line
        X = dense(rows.X)[:, list(designs.numbers.values())]
        low, high = np.quantile(X, [0.25, 0.75], axis=0)
        far = ((low < high) & ((1.5 * (high - low) < low - X) | (1.5 * (high - low) < X - high))).any(axis=1)
        if (line.solved.loss.trust(line.task.misses(line.solved.beta), rows.weights)[far] < SET_ASIDE).any():
            splits = [(train, test[~far[test]]) for train, test in self.splits if not far[test].all()]
            self.splits = splits if far.mean() < 0.25 else self.splits

    def candidates(self, winner: int) -> tuple[Candidate, ...]:
        scores = self.scores
        errors, doubts = (
            scores.root() if self.objective.loss.squares else (scores.mean, scores.standard_error)
        )
        return tuple(
            Candidate(found.option.noun, found.size, float(errors[i]), float(doubts[i]), i == winner)
            for i, found in enumerate(self.attempts)
        )
