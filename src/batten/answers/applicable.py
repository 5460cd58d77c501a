"""The answers that apply to a result, for the summary, the JSON object and the report."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from batten.answers import review
from batten.answers.anova import Anova, anova
from batten.answers.answer import Answer, KeptAnswer
from batten.answers.chi_square import chi_square
from batten.answers.classes import class_scores
from batten.answers.derive import derived_quantities
from batten.answers.detection import DetectionLimits, detection_limits
from batten.answers.effects import CodedEffects, coded_effects
from batten.answers.experiment import is_block, is_designed
from batten.answers.half_response import half_response
from batten.answers.importance import importance
from batten.answers.optimum import GOALS, Optimum, optimum
from batten.answers.ratios import ratios
from batten.answers.recovery import Recovery, recovery
from batten.answers.slopes import slopes, work_of_a_row
from batten.answers.standard_curve import StandardCurve
from batten.answers.stationary import Quadratic
from batten.data.files.batch import folded
from batten.errors import BattenError, collect_warnings
from batten.models.result import Result
from batten.tables import Paragraphs, Section
from batten.values import frozen

Question = Callable[[Result, float], Answer | None]
"""Given a result and a level, it gives None, or raises a `BattenError`, where it does not apply."""

_MOST_SHOWN, _MOST_STANDARDS, _MOST_SETTINGS = 40, 16, 4
_KEPT_WORK = 1e9
_NO_AMOUNT = re.compile(
    r"\b(t|time|age|temp|temperature|speed|distance|depth|(second|minute|hour|day|week|month|year)s?)\b"
)
"""Nobody detects a trace of these."""


@frozen
class BestSettings(Answer):
    """Nothing says which end the user wants, so both are given unless the surface has a peak or a pit."""

    found: Sequence[Optimum]

    def to_dict(self) -> dict[str, Any]:
        return {item.goal: item.to_dict() for item in self.found}

    def _lines(self) -> list[str]:
        return [line for item in self.found for line in item.lines(remarks=item is self.found[0])]

    def sections(self) -> list[Section]:
        return [Paragraphs("The best setting", self._lines() + self.found[0].shape())]

    def brief(self) -> list[Section]:
        return [Paragraphs("The best setting", self._lines())]


def _best_settings(result: Result, level: float) -> BestSettings | None:
    """For a designed experiment, and for one input that was set to a few levels and has a peak or a pit.

    The ends of a series of doses are no finding, nor is a plateau that it reaches.
    """
    schema, X = result.schema, result.model.survey.rows.X
    numbers = np.flatnonzero(~schema.is_indicator & [not is_block(name) for name in schema.names])
    lone = (
        schema.count == len(numbers) == 1 and schema.numeric and 0 < 2 * len(np.unique(X)) <= len(X) <= 1000
    )
    if result.classes is not None or not (lone or (len(numbers) and is_designed(result))):
        return None
    if len(numbers) == 1 and len(np.unique(X[:, numbers])) <= 2:
        return None
    quadratic, goals = Quadratic.of(result.on_numbers, X[0], numbers), list(GOALS)
    if lone and quadratic is None:
        return None
    if quadratic is not None and np.trace(quadratic.B) > 0:
        goals.reverse()
    first = optimum(result, goals[0], level)
    is_series = len(numbers) == 1 and len(np.unique(X[:, numbers])) > _MOST_SETTINGS
    if first.kind != "edge":
        return None if is_series and first.flat and quadratic is None else BestSettings([first])
    return None if lone or is_series else BestSettings([first, optimum(result, goals[1], level)])


def _standards(result: Result) -> StandardCurve | None:
    """The curve, if the rows look like standards: a few amounts, and readings that follow them closely one way."""
    model, rows = result.model, result.model.survey.rows
    if (
        result.classes is not None
        or model.loss.reading_interval != "prediction"
        or len(rows) < model.survey.n
    ):
        return None
    if model.scoring is not None and not model.scoring.squares:
        return None
    curve = StandardCurve.of(result, "A calibration")
    if _NO_AMOUNT.search(folded(curve.name)):
        return None
    if not curve.near_blank or not 3 <= len(levels := np.unique(rows.X)) <= _MOST_STANDARDS:
        return None
    steps, left = np.diff(curve.values(levels)), rows.full_weights @ (rows.y - model.predict(rows.X)) ** 2
    close = 1e-20 * model.survey.y_scatter < left <= 0.1 * model.survey.y_scatter
    return curve if close and ((steps > 0).all() or (steps < 0).all()) else None


def _recovery(result: Result, level: float) -> Recovery | None:
    return None if (curve := _standards(result)) is None else recovery(curve)


def _detection_limits(result: Result, level: float) -> DetectionLimits | None:
    return None if (curve := _standards(result)) is None else detection_limits(curve)


def _coded_effects(result: Result, level: float) -> CodedEffects | None:
    return (
        coded_effects(result, level) if is_designed(result) and not result.schema.is_indicator.all() else None
    )


def _anova(result: Result, level: float) -> Anova | None:
    """For a designed experiment, and wherever a term has several columns, and so no single test elsewhere."""
    form = result.model.linear_form(result.schema) if result.model.size <= 5 * _MOST_SHOWN else None
    if form is None or len(form.sources) > _MOST_SHOWN:
        return None
    several = len(form.sources) > 1 and any(len(source.place) > 1 for source in form.sources)
    return anova(result) if several or is_designed(result) else None


LEADING: dict[str, Question] = {
    "held_out": lambda result, level: class_scores(result),
    "chi_square": chi_square,
    "derived": derived_quantities,
    "half_response": half_response,
    "optimum": _best_settings,
    "trend": lambda result, level: (
        None if result.model.is_exact and result.schema.count > 1 else review.trend(result, level)
    ),
    "importance": lambda result, level: (
        importance(result) if 1 < result.schema.count <= _MOST_SHOWN else None
    ),
    "diagnostics": lambda result, level: review.diagnostics(result),
}
"""What the fit was for. These follow the equation and its error, under their names in the JSON object."""

_AFTER = ("chi_square", "derived", "diagnostics")

SUPPORTING: dict[str, Question] = {
    "ratios": ratios,
    "coded_effects": _coded_effects,
    "anova": _anova,
    "recovery": _recovery,
    "detection_limits": _detection_limits,
    "lack_of_fit": lambda result, level: review.lack_of_fit(result),
}
"""These follow the coefficients, in the details."""

_ON_REQUEST: dict[str, Question] = {
    "slopes": lambda result, level: (
        slopes(result, None, level) if work_of_a_row(result) * len(result.model.rows) <= _KEPT_WORK else None
    )
}
"""No summary shows these."""

_KEPT = {
    "slopes": True,
    "optimum": True,
    "importance": False,
    "coded_effects": True,
    "anova": False,
    "detection_limits": False,
}
"""These need the rows but show none, so a saved model keeps them. True for those that depend on the level."""


@frozen
class Answers:
    found: dict[str, Answer]

    def _sections(self, names: dict[str, Question]) -> list[Section]:
        shown = (self.found[name] for name in names if self.found.get(name))  # no diagnostics, no section
        return [section for answer in shown for section in answer.sections()]

    @property
    def leading(self) -> list[Section]:
        return self._sections(LEADING)

    @property
    def supporting(self) -> list[Section]:
        return self._sections(SUPPORTING)

    def brief(self, after: bool) -> list[Section]:
        """Those that stand before the coefficients in a summary without its details, or those `after` them."""
        shown = self.found.keys() - {"importance"}
        names = (name for name in LEADING if name in shown and (name in _AFTER) == after)
        return [section for name in names for section in self.found[name].brief()]

    @property
    def closing(self) -> Sequence[Section]:
        """What ends such a summary."""
        wanted = "importance" in self.found and "optimum" not in self.found
        return self.found["importance"].brief() if wanted else ()

    @property
    def fields(self) -> dict[str, Any]:
        return {name: answer.to_dict() for name, answer in self.found.items()}


def _asked(result: Result, level: float, names: Iterable[str]) -> dict[str, Answer]:
    """Without rows, a kept answer stands at its own level, which its text states."""
    found, kept = {}, {} if result.review is None else result.review.answers
    survey = result.model.survey
    has_rows = len(survey.sample) > 0
    if survey.unused is not None and not np.any((survey.high - survey.low)[survey.unused]):
        names = [name for name in names if name in kept or name not in _KEPT]  # blanked rows look designed
    for name in names:
        with collect_warnings(), np.errstate(all="ignore"), suppress(BattenError, np.linalg.LinAlgError):
            known = name in kept and (kept[name].level in (None, level) or not has_rows)
            if (
                answer := kept[name] if known else (LEADING | SUPPORTING | _ON_REQUEST)[name](result, level)
            ) is not None:
                found[name] = answer
    return found


def kept_fields(result: Result, name: str, level: float | None = None) -> Any:
    """The `to_dict` of an answer that a saved model keeps at this level, or None."""
    kept = None if result.review is None else result.review.answers.get(name)
    return None if kept is None or kept.level != level else kept.fields


def answers_of(result: Result, level: float = 0.95, details: bool = True) -> Answers:
    return Answers(_asked(review.reviewed(result), level, LEADING | SUPPORTING if details else LEADING))


def with_answers(result: Result, level: float = 0.95) -> Result:
    """The result with all that its summary needs of the rows in its review."""
    if (result := review.reviewed(result)).review is None or not len(result.model.survey.sample):
        return result
    answers = {
        name: KeptAnswer(
            tuple(answer.sections()), answer.to_dict(), level if _KEPT[name] else None, tuple(answer.brief())
        )
        for name, answer in _asked(result, level, _KEPT).items()
    }
    return replace(result, review=replace(result.review, answers=answers))
