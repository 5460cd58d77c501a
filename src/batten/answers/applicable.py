"""The answers that apply to a result, for the summary, the JSON object and the report."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from batten.answers.answer import Answer
from batten.answers.classes import class_scores
from batten.errors import BattenError, collect_warnings
from batten.models.result import Result
from batten.tables import Section

Question = Callable[[Result, float], Answer | None]
"""Given a result and a level, it gives None, or raises a `BattenError`, where it does not apply."""

LEADING: dict[str, Question] = {
    "held_out": lambda result, level: class_scores(result),
}
"""What the fit was for. These follow the equation and its error, under their names in the JSON object."""

SUPPORTING: dict[str, Question] = {}
"""These follow the coefficients."""


@dataclass(frozen=True)
class Answers:
    found: dict[str, Answer]

    def _sections(self, names: dict[str, Question]) -> list[Section]:
        return [section for name in names if name in self.found for section in self.found[name].sections()]

    @property
    def leading(self) -> list[Section]:
        return self._sections(LEADING)

    @property
    def supporting(self) -> list[Section]:
        return self._sections(SUPPORTING)

    @property
    def fields(self) -> dict[str, Any]:
        return {name: answer.to_dict() for name, answer in self.found.items()}


def answers_of(result: Result, level: float = 0.95) -> Answers:
    found = {}
    for name, question in (LEADING | SUPPORTING).items():
        with collect_warnings(), suppress(BattenError):
            if (answer := question(result, level)) is not None:
                found[name] = answer
    return Answers(found)
