"""The search: families propose candidates, the sample's held-out rows score them, and one rule chooses."""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from batten import threads
from batten.data.training import Data
from batten.errors import InputError, collect_warnings, require_choice, require_count, warn
from batten.losses.loss import Loss
from batten.models.objective import Objective
from batten.models.result import Result
from batten.selection.alternatives import Alternatives, counterpart
from batten.selection.averaging import average
from batten.selection.candidate import Candidate, Family
from batten.selection.choose import Comparison, beaten, choose
from batten.selection.classifier import ClassifierSpec
from batten.selection.climbing import LadderSettings, can_hold_out
from batten.selection.copies import copy_counts
from batten.selection.explaining import explained, explained_alone
from batten.selection.filling.searching import as_fitted, hidden_size, ready_for_gaps, searched_with_gaps
from batten.selection.floor import floored
from batten.selection.folds import distinct_groups, inner_cv, obstacle_to_folds
from batten.selection.given import DegreeSpec
from batten.selection.least_squares import LadderSpec
from batten.selection.refit import corrected_residuals
from batten.selection.rule import Scores
from batten.selection.sample import SAMPLE_ROWS, Sample
from batten.selection.sizes import is_large, is_short_of_rows
from batten.selection.spec import Shortcut, Spec
from batten.values import frozen
from batten.wording import option

PREFERENCES = ("simple", "accurate")

FAMILIES = ("polynomial", "equation", "smooth", "season", "curve", "law")
"""The modules of `families`, each with a `propose`, in the order in which they are asked."""

_FEWEST_ROWS, _FEWEST_CLASS_ROWS = 5, 20
"""With fewer, held-out rows cannot tell one kind of model from another."""

_MOST_INPUTS, _MOST_RIDGE_INPUTS = 2500, 5000
_COSTLY_CELLS = 200_000

_LOSING_EFFORT = 0.2
"""Where no law won on all of the rows, a fold looks for one with this share of the work."""

Outcome = tuple[Sequence[Candidate], Comparison, int]
"""A search's candidates, their comparison, and the winner."""


def _report_part(report: Callable[[float], None], before: int, count: int, share: float) -> None:
    report((before + share) / count)


def _proposed(sample: Sample, families: Sequence[str]) -> list[Candidate]:
    """A family drops out where the data are beyond its limits, unless no other has a model."""
    found, refusals = list[Candidate](), list[InputError]()
    with threads.progress() as report, collect_warnings(), np.errstate(all="ignore"):
        for done, name in enumerate(families, 1):
            propose: Family = import_module(f"batten.selection.families.{name}").propose
            if name == "law":  # the one family that can take seconds on few rows, and tells how far it is
                threads.on_progress.set(partial(_report_part, report, done - 1, len(families)))
            try:
                for candidate in propose(sample, tuple(found)):
                    if not sample.alone:
                        _ = candidate.held_out
                    found.append(candidate)
            except InputError as error:
                refusals.append(error)
            report(done / len(families))
    if not found:
        raise refusals[0]
    return found


@frozen
class Search(Spec):
    """`model` is "auto", or the one family to search. A `bare` search gives the model alone, as a fold needs it.

    alternative : which of the models passed over to take, from 1
    whole : in a fold, the kind and the size of the model of all the rows
    beaten : in a fold, the searches that lost beyond doubt on all the rows
    """

    objective: Objective = field(default_factory=Objective)
    model: str = "auto"
    prefer: str = "simple"
    max_degree: int | None = None
    fit_intercept: bool = True
    cv: Any = None
    bare: bool = False
    gaps: str = "auto"
    alternative: int | None = None
    whole: tuple[str, float] | None = None
    beaten: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        require_choice("prefer", self.prefer, PREFERENCES)
        if self.alternative is not None:
            require_count(option("alternative"), self.alternative, 1)

    @property
    def streams(self) -> bool:
        return self.objective.streams

    @property
    def slow(self) -> bool:
        return self.model != "equation" or self.objective.asked

    @property
    def scoring(self) -> Loss | None:
        return self.objective.scoring

    def is_costly(self, data: Data) -> bool:
        cells = data.survey.n * max(data.rows.width, 20)
        return (self.model == "auto" and cells > _COSTLY_CELLS) or is_large(data)

    def for_a_fold(self, whole: Result | None) -> Spec:
        own = replace(self, cv=inner_cv(self.cv), bare=True)
        return replace(own, whole=(whole.model.kind, whole.model.size), beaten=whole.beaten) if whole else own

    def shortcut(self, data: Data, cv: Any, seed: int, result: Result | None = None) -> Shortcut:
        """Where the choices saw only a small share of many rows, the fit's own residuals serve."""
        fit = cache(lambda: result or self.fit(data))

        def scores() -> Scores | None:
            plain = self.model == "auto" and self.objective.is_least_squares and data.classes is None
            plain &= len(data.targets) == 1
            if not plain or data.survey.n < 2.5 * SAMPLE_ROWS or data.grouped or cv is not None:
                return None
            size = max([fit().model.size, *(item.size for item in fit().candidates)])
            method = f"all rows' residuals, corrected for the search, which saw {SAMPLE_ROWS:,} of them"
            rows = as_fitted(fit(), data, weigh=False)
            return corrected_residuals(fit().model, rows, size + hidden_size(fit()), seed, method)

        return Shortcut(fit, scores)

    def _can_compare(self, data: Data) -> bool:
        survey, groups = data.survey, data.rows.reduce(distinct_groups) if data.grouped else None
        if data.classes is not None and len(data.classes) < 2:
            return False
        few = survey.n < (_FEWEST_ROWS if data.classes is None else _FEWEST_CLASS_ROWS)
        wide = data.rows.width > (_MOST_RIDGE_INPUTS if is_short_of_rows(data) else _MOST_INPUTS)
        obstacle = obstacle_to_folds(survey.n, groups, data.schema.is_indicator.sum())
        return not (few or wide or obstacle or len(data.targets) > 1 or survey.y_constant[0])

    def _without_search(self, data: Data) -> Result:
        """The ladder of degrees, which serves any data, or else a line."""
        objective, cv, seed = self.objective, self.cv, self.objective.seed
        if objective.asked:
            can_hold_out(
                LadderSettings(),
                data.survey.n,
                data.rows.reduce(distinct_groups) if data.grouped else None,
                int(data.schema.is_indicator.sum()),
            )
            return DegreeSpec(objective, 1, self.fit_intercept).fit(data)
        if data.classes is not None:
            return ClassifierSpec(cv=cv, random_state=seed, objective=objective).fit(data)
        result = LadderSpec(cv=cv, random_state=seed, covariance=objective.covariance).fit(data)
        if data.survey.n >= _FEWEST_ROWS or data.rows.width > 1:
            return result
        remark = (
            f"With under {_FEWEST_ROWS} rows only polynomials are tried. If you expect a shape, such as a "
            f"saturation, name it with {option('curve')}."
        )
        return replace(result, remarks=(*result.remarks, remark))

    def _sample(self, data: Data) -> Sample:
        objective = self.objective.on(data)
        objective.check(data)
        return Sample.of(
            data,
            objective,
            self.cv,
            simple=self.prefer == "simple",
            alone=self.model != "auto",
            bare=self.bare,
            max_degree=self.max_degree,
            intercept=self.fit_intercept,
            effort=_LOSING_EFFORT if self.whole and self.whole[0] != "law" else 1.0,
            beaten=self.beaten,
        )

    def _outcome(self, sample: Sample, proposed: Sequence[Candidate]) -> Outcome:
        candidates, comparison, chosen = choose(sample, proposed)
        may_average = sample.whole and sample.data.classes is None and sample.loss.covariances is not None
        may_average &= not (sample.simple or sample.alone) and self.objective.covariance == "auto"
        if may_average and (mean := average(sample, candidates, comparison, candidates[chosen])):
            return [*candidates, mean], Comparison.of(sample, [*candidates, mean]), len(candidates)
        return candidates, comparison, chosen

    def fit(self, data: Data) -> Result:
        """A table in which every row recurs equally often is fitted as its distinct rows."""
        counts = copy_counts(data.rows) if self.cv is None or isinstance(self.cv, int | str) else None
        if counts is not None and np.ptp(counts[counts > 0]) == 0:
            result = self.fit(data.take(np.flatnonzero(counts)))
            remark = f"Every row occurs {counts.max()} times, and was counted once."
            return replace(result, remarks=(remark, *result.remarks))
        if data.table is not None:
            first = replace(self, alternative=None)
            return searched_with_gaps(
                first._of_complete_rows,
                replace(first, cv=None, bare=True)._of_complete_rows,
                data,
                self.objective,
                self.bare,
                self.gaps == "drop",
                self._of_complete_rows if self.alternative else None,
            )
        return self._for_new_rows(self._of_complete_rows(data), data)

    def _for_new_rows(self, result: Result, data: Data) -> Result:
        if self.bare or self.model in ("polynomial", "curve"):
            return result
        return ready_for_gaps(result, data, self.gaps == "drop")

    def _is_searched(self, data: Data) -> bool:
        data.survey.centre(True)  # refuses a target whose squares cannot be held
        return self.model not in ("auto", "polynomial") or self._can_compare(data)

    def _searched(self, data: Data) -> tuple[Sample, Sequence[Candidate], Outcome | None]:
        """One candidate needs no comparison."""
        sample = self._sample(data)
        fewest = _FEWEST_ROWS if data.classes is None else _FEWEST_CLASS_ROWS
        if (counts := copy_counts(sample.rows)) is not None and np.count_nonzero(counts) >= fewest:
            sample = sample.take(counts > 0)
        proposed = _proposed(sample, (self.model,) if sample.alone else FAMILIES)
        outcome = self._outcome(sample, proposed) if len(proposed) > 1 else None
        return sample, outcome[0] if outcome else proposed, outcome

    def taking(self, alternative: int) -> Spec:
        return replace(self, alternative=alternative)

    def alternative_fits(self, data: Data) -> Callable[[int], Result]:
        """Complete rows are searched once for all of them."""
        if data.table is not None:
            return super().alternative_fits(data)
        sample, candidates, outcome = self._searched(data)
        others = Alternatives.of(sample, candidates, outcome[2] if outcome else 0)
        return lambda number: self._for_new_rows(floored(others.result(number), sample.rows), data)

    def _of_complete_rows(self, data: Data) -> Result:
        if not self._is_searched(data):
            if self.alternative and not self.bare:
                raise InputError(
                    f"These data allow no search, and so no {option('alternative')}. Leave it out."
                )
            return self._without_search(data)
        sample, candidates, outcome = self._searched(data)
        chosen = outcome[2] if outcome else 0
        if self.alternative and self.whole:
            return floored(counterpart(candidates, *self.whole), sample.rows)
        result, raised = candidates[chosen].outcome
        assert result is not None
        if self.bare and not self.alternative:
            return floored(result, sample.rows)
        others = Alternatives.of(sample, candidates, chosen)
        if self.alternative:
            result = others.result(self.alternative)
        else:
            for warning in raised:
                warn(warning)
            result = replace(
                explained(sample, *outcome, result, last=True)
                if outcome
                else explained_alone(sample, candidates[0], result),
                alternatives=others.rows,
                beaten=beaten(sample, *outcome) if outcome else frozenset(),
            )
        result = floored(result, sample.rows)
        is_thinned = len(sample.rows) < min(data.survey.n, 0.9 * SAMPLE_ROWS)
        chosen_on = "rows that are no copies of others" if is_thinned else "of the rows"
        remark = f"The model was chosen on {len(sample.rows):,} {chosen_on}, and then fitted to all of them."
        return result if sample.whole else replace(result, remarks=(*result.remarks, remark))
