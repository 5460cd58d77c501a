"""The default search for a target of numbers."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from batten import threads
from batten.arrays import Array
from batten.data.training import Data
from batten.errors import InputError, collect_warnings, require_choice, warn
from batten.linear.robust import warn_if_serial
from batten.linear.sandwich import resolve_covariance
from batten.models.base import Model
from batten.models.result import Candidate, Result, Spec
from batten.models.spread import Spread
from batten.rows import Chunk
from batten.selection.default import edges
from batten.selection.default.entrants import equations, polynomials, smooths
from batten.selection.default.field import Entrant, Field
from batten.selection.default.judging import TOLERANCE, Judged
from batten.selection.default.named import curves
from batten.selection.default.seasons import seasons
from batten.selection.degrees import warn_of_choice
from batten.selection.folds import (
    Folds,
    Split,
    check_cv,
    distinct_groups,
    hashed_rows,
    inner_cv,
    is_blocked,
    obstacle_to_folds,
)
from batten.selection.polynomial_or_local import PolynomialOrLocalSpec
from batten.selection.refit import SelfScoring
from batten.selection.rule import Scores
from batten.selection.serial import warn_if_noise_was_fitted
from batten.selection.smooth.stage import MOST_COLUMNS, SAMPLE_ROWS, Sample, sample_of

PREFERENCES = ("simple", "accurate")
_FEWEST_ROWS = 8
_ROWS_FOR_SPREAD = 30
_FEW_BENDS = 5
_TEST_FOLDS = 20


def _needs_curves(field: Field, found: list[Entrant]) -> bool:
    """Curves cost the most. They are left out where a line, or a power law in several inputs, does as well as any."""
    excess = Judged.of(found, field.sample.rows).excess
    several = sum(not column.levels for column in field.sample.schema.all_columns) > 1
    plain = [e.family == "line" or (e.family == "power law" and several and e.size > 2) for e in found]
    return not (excess[plain] < TOLERANCE / 2).any()


def _entrants(field: Field) -> list[Entrant]:
    found: list[Entrant] = []
    with threads.progress() as report, collect_warnings(), np.errstate(all="ignore"):
        for done, family in enumerate((polynomials, smooths, equations, seasons, curves), 1):
            with suppress(InputError):  # these data are beyond the family's limits
                found += family(field) if family is not curves or _needs_curves(field, found) else []
            report(done / 5)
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
            wildness[at] = edges.wildness(edges.values_at(result.model, X), field.sample)
            if not wildness[at]:
                break
    least = min(wildness.values(), default=0.0)
    tame = [at for at, own in wildness.items() if own <= 2 * least + 0.1]
    return next(at for at in [*tame, *order] if entrants[at].result is not None)


def _fold_sums(model: Model, folds: Folds, chunk: Chunk) -> Array:
    labels, w = folds.labels(chunk), chunk.full_weights
    misses = np.square(model.predict(chunk.X) - chunk.y)[:, 0]
    return np.stack([np.bincount(labels, w * misses, folds.count), np.bincount(labels, w, folds.count)])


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
        folds = hashed_rows(survey, _TEST_FOLDS, seed)
        losses, weights = data.rows.reduce(partial(_fold_sums, result.model, folds))
        size = max([result.model.size, *(item.size for item in result.candidates)])
        method = f"all rows' misses, corrected for the search, which saw {SAMPLE_ROWS:,} of them"
        return Scores(losses[None] * (1 + 2 * size / survey.n), weights, method)

    def fit(self, data: Data) -> Result:
        simple = require_choice("prefer", self.prefer, PREFERENCES) == "simple"
        covariance = resolve_covariance(self.covariance, data.grouped, is_blocked(self.cv))
        plain = PolynomialOrLocalSpec(cv=self.cv, random_state=self.random_state, covariance=self.covariance)
        survey, cv = data.survey, check_cv(self.cv, data.rows)
        survey.centre(True)  # refuses a target whose squares cannot be held
        groups = data.rows.reduce(distinct_groups) if data.grouped else None
        few = survey.n < _FEWEST_ROWS or obstacle_to_folds(survey.n, groups, data.schema.is_indicator.sum())
        if few or len(data.targets) > 1 or survey.y_constant[0] or data.rows.width > MOST_COLUMNS:
            return plain.fit(data)
        if not isinstance(data.rows, Chunk) and survey.n <= SAMPLE_ROWS:
            data = replace(data, rows=sample_of(data, survey).renumbered())
        field = Field(Sample.of(data, cv, self.random_state), cv, self.random_state, covariance)
        entrants = _entrants(field)
        if self.covariance != "auto":  # the smooth model has a covariance of its own
            entrants = [entrant for entrant in entrants if entrant.family != "smooth"]
        judged = Judged.of(entrants, field.sample.rows, TOLERANCE * simple)
        chosen = _winner(field, entrants, judged)
        result, raised = entrants[chosen].outcome
        assert result is not None
        if self.bare:
            return result
        for warning in raised:
            warn(warning)
        return _explained(field, entrants, judged, chosen, result)


def _spread(field: Field, winner: Entrant) -> Spread | None:
    scored = np.isfinite(winner.held_out)
    rows, predicted = field.sample.rows.take(scored), winner.held_out[scored]
    misses = (rows.y[:, 0] - predicted) * np.sqrt(rows.full_weights)
    return Spread.of(rows.X, predicted, misses) if len(rows) >= _ROWS_FOR_SPREAD else None


def _explained(field: Field, entrants: list[Entrant], judged: Judged, chosen: int, result: Result) -> Result:
    """Add the table of candidates, intervals that allow for the choice, and what the reader should know."""
    sample, winner, remarks = field.sample, entrants[chosen], list(result.remarks)
    smooth = next((entrant for entrant in entrants if entrant.family == "smooth"), None)
    short = [at for at, entrant in enumerate(entrants) if np.isfinite(entrant.length) and entrant.size > 1]
    if winner.size == 1 and winner is not smooth:
        warn_of_choice(0, False)
    if not sample.data.grouped and field.covariance != "HAC":
        rows = sample.data.rows if isinstance(sample.data.rows, Chunk) else sample.survey.rows
        warn_if_serial(rows, result.model.predict, sample.data.time)
    along = sample.data.time if sample.rows.width > 1 else 0
    if winner is smooth and along is not None and sample.splits is None and winner.size > _FEW_BENDS:
        X, y = sample.rows.X, sample.rows.y[:, 0]
        warn_if_noise_was_fitted(sample.schema.names[along], X[:, along], y, result.model.predict(X)[:, 0])
    if (
        result.wider is None
        and smooth not in (None, winner)
        and judged.errors[chosen] > 1e-9 * np.ptp(sample.rows.y)
    ):
        assert smooth is not None and smooth.result is not None
        result = replace(result, wider=replace(smooth.result.model, survey=sample.survey.without_rows()))  # type: ignore[type-var]
        remarks.append("Confidence bands allow for the choice: they come from the smooth model.")
    if np.isinf(winner.length) and short:
        at = min(short, key=lambda at: judged.excess[at])
        if (rival := entrants[at].result) is not None:
            result = replace(
                result, shortest=(rival.model, float(judged.errors[at] / judged.errors[chosen] - 1))
            )
    if judged.errors[chosen] > (1 + TOLERANCE) * judged.errors.min():
        remarks.append(
            "Another model scored a lower error, but not by enough: the choice allows for chance, for each kind's "
            "own search, and for behaviour just outside the data."
        )
    if not sample.whole:
        remarks.append(
            f"The model was chosen on {len(sample.rows):,} of the rows, and then fitted to all of them."
        )
    tried = [
        Candidate(entrant.description, entrant.size, float(error), float(spread), entrant is winner)
        for entrant, error, spread in zip(entrants, judged.errors, judged.standard_errors, strict=True)
    ]
    tried.sort(key=lambda item: item.size)
    return replace(result, candidates=tuple(tried), remarks=tuple(remarks), spread=_spread(field, winner))
