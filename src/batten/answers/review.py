"""The answers that need every row, found while the rows are at hand and saved with the model."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import TypeVar

import numpy as np

from batten.answers.answer import KeptAnswer, kept_rows
from batten.answers.diagnostics import Diagnostics, Finding, findings_of
from batten.answers.lack_of_fit import LackOfFit, lack_of_fit_of
from batten.answers.residuals import Residuals
from batten.answers.trend import Trend, clock_of, trend_of
from batten.arrays import Array
from batten.data.files.numbering import Lines
from batten.errors import BattenError, UnavailableError, collect_warnings
from batten.linalg.survey import spread_out
from batten.models.result import Result
from batten.records import stored
from batten.rows import Chunk
from batten.values import frozen

Found = TypeVar("Found")
_TREND_ROWS, _MOST_INPUTS = 20_000, 2000


def _or_reason(work: Callable[[], Found]) -> Found | str:
    try:
        return work()
    except BattenError as error:
        return str(error)


def _given(found: Found | str) -> Found:
    if isinstance(found, str):
        raise UnavailableError(found)
    return found


@stored("review", "findings lack_of_fit trend answers centre")
@frozen
class Review:
    """Text in place of an answer says why there is none. `answers` are those of the summary that needed rows.

    `centre` has the mean of each encoded input.
    """

    findings: tuple[Finding, ...] | str
    lack_of_fit: LackOfFit | str
    trend: Trend | str
    answers: dict[str, KeptAnswer] = field(default_factory=dict)
    centre: Array | None = None

    @staticmethod
    def of(result: Result, rows: Chunk, lines: Lines | None) -> "Review":
        """`lines` is None for a sample of the rows."""
        if rows.width > _MOST_INPUTS or not isinstance(rows.X, np.ndarray):
            reason = f"The residuals are tested only for up to {_MOST_INPUTS:,} dense inputs."
            return Review(reason, reason, reason)
        with collect_warnings(), np.errstate(all="ignore"):
            few = rows if len(rows) <= _TREND_ROWS else rows.take(spread_out(len(rows), _TREND_ROWS))
            trend = _or_reason(lambda: trend_of(result, few))
            if isinstance(residuals := _or_reason(lambda: Residuals.of(result, rows)), str):
                return Review(residuals, residuals, trend)
            test, clock = _or_reason(lambda: lack_of_fit_of(residuals)), clock_of(result)
            known, time = None if isinstance(test, str) else test, None if clock is None else clock[0]
            return Review(_or_reason(lambda: findings_of(result, residuals, known, lines, time)), test, trend)


def _with_review(result: Result, rows: Chunk, lines: Lines | None) -> Result:
    centre = result.model.survey.masked(rows.X.mean(axis=0)) if isinstance(rows.X, np.ndarray) else None
    return replace(result, review=replace(Review.of(result, rows, lines), centre=centre))


def reviewed(result: Result, rows: Chunk | None = None, lines: Lines | None = None) -> Result:
    """The result with its review. Without `rows`, those that the model keeps serve, if it keeps any."""
    if result.review is not None:
        return result
    if rows is not None:
        return _with_review(result, rows.weighed(), lines or Lines())
    if not len(kept := result.model.survey.rows):
        return result
    whole = len(kept) == result.model.survey.n and not result.provenance.get("rows_dropped")
    return _with_review(result, kept, Lines() if whole else None)


def _review(result: Result, question: str) -> Review:
    if result.review is None:
        kept_rows(result, question)
    review: Review = reviewed(result).review
    return review


def diagnostics(result: Result) -> Diagnostics:
    return Diagnostics(_given(_review(result, "diagnostics").findings))


def lack_of_fit(result: Result) -> LackOfFit:
    return _given(_review(result, "lack_of_fit").lack_of_fit)


def trend(result: Result, level: float) -> Trend:
    return replace(_given(_review(result, "trend").trend), level=level)
