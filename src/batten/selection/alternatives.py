"""The models that a search passed over, as far as each buys accuracy with length."""

from collections.abc import Sequence
from dataclasses import replace

from batten.errors import InputError, warn
from batten.models.result import CandidateRow, Result
from batten.selection.candidate import Candidate
from batten.selection.choose import Comparison
from batten.selection.explaining import explained, with_band_of
from batten.selection.sample import Sample
from batten.values import frozen
from batten.wording import option

_GAIN = 0.995
"""A longer model must have at most this share of the error of the one before."""


def with_spares(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [*candidates, *(spare for own in candidates for spare in own.spares())]


@frozen
class Alternatives:
    """`front` holds places in `candidates`: the shortest model first, and each more accurate than the one before."""

    sample: Sample
    candidates: list[Candidate]
    comparison: Comparison | None
    front: list[int]
    chosen: int = 0

    @staticmethod
    def of(sample: Sample, candidates: Sequence[Candidate], chosen: int) -> "Alternatives":
        """Neither the chosen model nor a constant is among them."""
        every, front = with_spares(candidates), list[int]()
        if len(every) == 1:
            return Alternatives(sample, every, None, front)
        errors = (comparison := Comparison.of(sample, every)).errors
        for at in sorted(range(len(every)), key=lambda at: (every[at].length, errors[at])):
            if (
                at != chosen
                and every[at].degree != 0
                and (not front or errors[at] < _GAIN * errors[front[-1]])
            ):
                front.append(at)
        return Alternatives(sample, every, comparison, front, chosen)

    @property
    def rows(self) -> tuple[CandidateRow, ...]:
        """A classifier's errors are log losses, which are half of its deviances."""
        if (comparison := self.comparison) is None:
            return ()
        halved = self.sample.data.classes is not None and self.sample.objective.scoring is None
        errors, doubts = comparison.errors / (1 + halved), comparison.standard_errors / (1 + halved)
        picked = ((self.candidates[at], float(errors[at]), float(doubts[at])) for at in self.front)
        return tuple(CandidateRow(own.formula or own.name, float(own.size), a, b) for own, a, b in picked)

    def result(self, number: int) -> Result:
        """Counted from 1."""
        if self.comparison is None or number > len(self.front):
            count = len(self.front)
            raise InputError(
                f"{option('alternative')} is {number}, but the search has {count or 'no'} "
                f"alternative{'s' * (count != 1)}. Fit without it to see them listed."
            )
        at = self.front[number - 1]
        if (result := self.candidates[at].result) is None:
            raise InputError(f"Alternative {number}, {self.candidates[at].name}, fails on all of the rows.")
        for warning in self.candidates[at].outcome[1]:
            warn(warning)
        result = explained(self.sample, self.candidates, self.comparison, at, result)
        result = with_band_of(self.sample, self.candidates, self.candidates[self.chosen], result)
        remark = f"This is alternative {number}, and not the model that the search chose."
        return replace(result, remarks=(remark, *result.remarks), alternatives=self.rows)


def counterpart(candidates: Sequence[Candidate], kind: str, size: float) -> Result:
    """In a fold, the model that is most like the whole search's alternative."""
    ranked = sorted(with_spares(candidates), key=lambda own: (own.family != kind, abs(own.size - size)))
    return next(own.result for own in ranked if own.result is not None)
