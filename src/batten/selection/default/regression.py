"""The default search for a target of numbers."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from batten import threads
from batten.data.training import Data
from batten.errors import InputError, collect_warnings, require_choice, warn
from batten.linear.sandwich import resolve_covariance
from batten.models.result import Result, Spec
from batten.rows import Chunk
from batten.selection.default import edges
from batten.selection.default.averaging import average
from batten.selection.default.entrants import equations, polynomials, smooths
from batten.selection.default.explaining import explained
from batten.selection.default.field import Entrant, Field
from batten.selection.default.judging import TOLERANCE, Judged
from batten.selection.default.named import curves
from batten.selection.default.pilots import Outcome, common_kind
from batten.selection.default.seasons import seasons
from batten.selection.default.wide import MOST_INPUTS, is_short_of_rows, is_wide, ridges, screened_smooths
from batten.selection.folds import (
    Folds,
    Split,
    check_cv,
    distinct_groups,
    inner_cv,
    is_blocked,
    obstacle_to_folds,
)
from batten.selection.polynomial_or_local import PolynomialOrLocalSpec
from batten.selection.refit import SelfScoring, corrected_misses
from batten.selection.rule import Scores
from batten.selection.smooth.stage import MOST_COLUMNS, SAMPLE_ROWS, Sample, sample_of

PREFERENCES = ("simple", "accurate")
_FEWEST_ROWS = 8
_COSTLY_CELLS = 200_000


def _needs_curves(field: Field, found: list[Entrant]) -> bool:
    """Curves cost the most. They are left out where a line, or a power law in several inputs, does as well as any."""
    excess = Judged.of(found, field.sample.rows).excess
    several = sum(not column.levels for column in field.sample.schema.all_columns) > 1
    plain = [e.family == "line" or (e.family == "power law" and several and e.size > 2) for e in found]
    return not (excess[plain] < TOLERANCE / 2).any()


def _entrants(field: Field) -> list[Entrant]:
    found: list[Entrant] = []
    families: list[Callable[[Field], Iterable[Entrant]]] = (
        [
            ridges if is_short_of_rows(field.data) else polynomials,
            equations,
            partial(screened_smooths, found=found),
        ]
        if is_wide(field.data)
        else [polynomials, smooths, equations, seasons, curves]
    )
    with threads.progress() as report, collect_warnings(), np.errstate(all="ignore"):
        for done, family in enumerate(families, 1):
            with suppress(InputError):  # these data are beyond the family's limits
                found += family(field) if family is not curves or _needs_curves(field, found) else []
            report(done / len(families))
    designed = any(entrant.family == "design" for entrant in found)
    return [entrant for entrant in found if not (designed and entrant.family == "part of a quadratic")]


def _winner(field: Field, entrants: list[Entrant], judged: Judged) -> int:
    """The most preferred entrant, unless it runs wild just outside the data and an equally good one does not."""
    order, adequate = judged.preferred(entrants)
    rivals = [
        at
        for place, at in enumerate(order)
        if place < adequate or judged.excess[at] <= 2 * judged.allowance[at]
    ]
    X, wildness = edges.probes(field.sample), {}
    for at in rivals:
        if (result := entrants[at].result) is not None:
            wildness[at] = edges.wildness(result.model, X, field.sample)
            if not wildness[at]:
                break
    least = min(wildness.values(), default=0.0)
    tame = [at for at, own in wildness.items() if own <= edges.tolerated(least)]
    return next(at for at in [*tame, *order] if entrants[at].result is not None)


def _swings(field: Field, entrant: Entrant) -> bool:
    """Whether a long polynomial runs wild between the rows. Its good score then rests on a few lone ones."""
    if entrant.family != "polynomial" or np.isfinite(entrant.length) or entrant.result is None:
        return False
    return edges.wildness(entrant.result.model, edges.in_gaps(field.sample), field.sample) > 0


def _shortened(field: Field, winner: Entrant) -> Entrant | None:
    """The winner's shorter form, if it has one that behaves as well just outside the data."""
    shorter = winner.shorter() if winner.shorter else None
    if shorter is None or shorter.result is None or winner.result is None:
        return None
    X = edges.probes(field.sample)
    new, old = (edges.wildness(result.model, X, field.sample) for result in (shorter.result, winner.result))
    return shorter if new <= edges.tolerated(old) else None


@dataclass(frozen=True)
class DefaultSpec(SelfScoring):
    """A `bare` search gives the model alone, which is all that a fold needs."""

    prefer: str = "simple"
    covariance: str = "auto"
    cv: Any = None
    random_state: int = 0
    bare: bool = False

    slow = True

    @property
    def streams(self) -> bool:
        return not is_blocked(self.cv) and self.covariance != "HAC"

    def is_costly(self, data: Data) -> bool:
        return data.survey.n * max(data.rows.width, 20) > _COSTLY_CELLS

    def for_a_fold(self, whole: Result | None) -> Spec:
        return replace(self, cv=inner_cv(self.cv), bare=True)

    def score(self, data: Data, folds: Folds | list[Split]) -> None:
        return None

    def fit_and_score(self, data: Data, cv: Any, seed: int) -> tuple[Result, Scores | None]:
        result = self.fit(data)
        return result, self.score_fit(result, data, cv, seed)

    def fit_as_scored(self, data: Data, cv: Any, seed: int) -> Result:
        return self.fit(data)

    def score_fit(self, result: Result, data: Data, cv: Any, seed: int) -> Scores | None:
        """Where the choices saw only a small share of many rows, the fit's own misses serve, with Akaike's
        correction for its coefficients."""
        survey = data.survey
        if survey.n < 2.5 * SAMPLE_ROWS or data.grouped or cv is not None or len(data.targets) > 1:
            return None
        size = max([result.model.size, *(item.size for item in result.candidates)])
        method = f"all rows' misses, corrected for the search, which saw {SAMPLE_ROWS:,} of them"
        return corrected_misses(result.model, data, size, seed, method)

    def _field(self, data: Data) -> Field | None:
        """None where the data allow no search."""
        covariance = resolve_covariance(self.covariance, data.grouped, is_blocked(self.cv))
        survey, cv = data.survey, check_cv(self.cv, data.rows)
        survey.centre(True)  # refuses a target whose squares cannot be held
        groups = data.rows.reduce(distinct_groups) if data.grouped else None
        few = survey.n < _FEWEST_ROWS or obstacle_to_folds(survey.n, groups, data.schema.is_indicator.sum())
        too_wide = data.rows.width > (MOST_INPUTS if is_short_of_rows(data) else MOST_COLUMNS)
        if few or too_wide or len(data.targets) > 1 or survey.y_constant[0]:
            return None
        if not isinstance(data.rows, Chunk) and survey.n <= SAMPLE_ROWS:
            data = replace(data, rows=sample_of(data, survey).renumbered())
        sample = Sample.of(data, cv, self.random_state)
        return Field(sample, cv, self.random_state, covariance, self.prefer == "simple")

    def _outcome(self, field: Field) -> Outcome:
        entrants = _entrants(field)
        if self.covariance != "auto":  # the smooth model has a covariance of its own
            entrants = [entrant for entrant in entrants if entrant.family != "smooth"]
        judge = partial(Judged.of, rows=field.sample.rows, tolerance=TOLERANCE * field.simple)
        judged = judge(entrants)
        chosen = _winner(field, entrants, judged)
        if _swings(field, entrants[chosen]):
            del entrants[chosen]
            judged = judge(entrants)
            chosen = _winner(field, entrants, judged)
        if shorter := _shortened(field, entrants[chosen]):
            entrants[chosen] = shorter
            judged = judge(entrants)
        may_average = not field.simple and field.sample.whole and self.covariance == "auto"
        if may_average and (mean := average(field, entrants, judged, entrants[chosen])):
            return [*entrants, mean], judge([*entrants, mean]), len(entrants)
        return entrants, judged, chosen

    def for_many_groups(self, pilots: Sequence[Data]) -> tuple[str, str | None] | None:
        fields = [field for data in pilots if (field := self._field(data))] if self.prefer == "simple" else []
        return common_kind(list(map(self._outcome, fields))) if fields else None

    def _without_search(self, data: Data) -> Result:
        spec = PolynomialOrLocalSpec(cv=self.cv, random_state=self.random_state, covariance=self.covariance)
        result, few = spec.fit(data), data.survey.n < _FEWEST_ROWS and data.rows.width == 1
        remark = (
            f"With under {_FEWEST_ROWS} rows only polynomials are tried. If you expect a shape, such as a "
            "saturation, name it with --curve."
        )
        return replace(result, remarks=(*result.remarks, *[remark] * few))

    def fit(self, data: Data) -> Result:
        require_choice("prefer", self.prefer, PREFERENCES)
        if (field := self._field(data)) is None:
            return self._without_search(data)
        entrants, judged, chosen = self._outcome(field)
        result, raised = entrants[chosen].outcome
        assert result is not None
        if self.bare:
            return result
        for warning in raised:
            warn(warning)
        return explained(field, entrants, judged, chosen, result)
