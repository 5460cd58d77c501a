"""The Spec of a line, a polynomial, a sum of splines or the best of them, under a loss or a shape."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array, dense
from batten.basis.terms import count_terms, largest_degree
from batten.data.training import Data
from batten.errors import SelectionWarning, collect_warnings, warn
from batten.linalg.survey import Survey, spread_out
from batten.losses.loss import Loss
from batten.models.by_loss.fit import Objective
from batten.models.result import Result, Spec
from batten.rows import Chunk
from batten.selection.by_loss import tolerance
from batten.selection.by_loss.contest import MOST_TERMS, Contest
from batten.selection.by_loss.designs import Designs, Option
from batten.selection.by_loss.trials import Attempt, finished
from batten.selection.degrees import warn_of_choice
from batten.selection.folds import check_cv, inner_cv, splits_of
from batten.selection.search import Overview, Search, can_hold_out, explore
from batten.selection.swings import Gaps

MODELS = ("auto", "linear", "polynomial", "equation", "smooth")
_HIGHEST_BESIDE_SPLINES = 5


def _some_rows(share: float, chunk: Chunk) -> list[Chunk]:
    some = chunk.take(spread_out(len(chunk), max(round(share * len(chunk)), 1)))
    return [replace(some, X=dense(some.X))]


def _sample(data: Data, n: int, most: int) -> Chunk:
    """An even spread of about `most` of the rows of positive weight, as a data set of their own."""
    if isinstance(data.rows, Chunk) and n <= most:
        return data.rows.weighed()
    parts = data.rows.reduce(partial(_some_rows, most / n))

    def joined(name: str) -> Any:
        return None if getattr(parts[0], name) is None else np.concatenate([getattr(p, name) for p in parts])

    return Chunk(joined("X"), joined("y"), joined("weights"), joined("groups"), joined("positions"))


@dataclass(frozen=True)
class LossSpec(Spec):
    """`model` is one of `MODELS`. `banded` asks for a more flexible fit too, whose band allows for the choice."""

    objective: Objective
    model: str = "auto"
    degree: int | None = None
    max_degree: int | None = None
    prefer: str = "simple"
    intercept: bool = True
    cv: Any = None
    banded: bool = True

    @property
    def streams(self) -> bool:
        return self.objective.streams

    @property
    def slow(self) -> bool:
        return self.model != "linear" and self.degree is None

    @property
    def scoring(self) -> Loss | None:
        return self.objective.scoring

    def for_a_fold(self, whole: Result | None) -> Spec:
        return replace(self, objective=self.objective.for_a_fold(), cv=inner_cv(self.cv) or 5, banded=False)

    def _overview(self, data: Data) -> Overview:
        highest = self.max_degree
        if highest is None and self.objective.tolerance is not None and data.rows.width < 3:
            highest = tolerance.HIGHEST
        return explore(data.rows, data.schema.is_indicator, Search(self.degree, highest), self.degree is None)

    def fit(self, data: Data) -> Result:
        objective, survey = self.objective, self.objective.survey(data)
        designs = Designs(data.schema, survey, self.intercept)
        if self.model in ("linear", "smooth") or self.degree == 1:
            line = designs.line(kind="linear" if self.model == "linear" else "polynomial")
            option = designs.splines() if self.model == "smooth" else None
            return Result.of(data, finished(objective, data, survey, option or line))
        seen = self._overview(data)
        if self.degree is not None:
            return Result.of(data, finished(objective, data, survey, designs.polynomial(seen.top, seen.caps)))
        # A polynomial can be monotone only in one input, and only within its range.
        curved = not objective.shape or (self.model == "polynomial" or objective.tolerance is not None)
        top = seen.top if curved and not (objective.shape and len(designs.numbers) > 1) else min(seen.top, 1)
        if objective.tolerance is not None:
            return tolerance.within_tolerance(objective, data, designs, seen.caps, top, objective.tolerance)
        if not can_hold_out(Search(cv=self.cv), survey.n, seen.groups, int(data.schema.is_indicator.sum())):
            return Result.of(data, finished(objective, data, survey, designs.line()))
        return self._search(data, designs, seen.caps, top)

    def _contest(self, data: Data, survey: Survey) -> Contest:
        cv = check_cv(self.cv, data.rows)
        if isinstance(cv, list) and isinstance(
            data.rows, Chunk
        ):  # its indices count the rows of weight 0 too
            places = np.cumsum(data.rows.full_weights > 0) - 1
            splits = [(places[a], places[b]) for a, b in splits_of(data.rows, cv, self.objective.seed)]
            return Contest(self.objective, data, survey, splits)
        rows = _sample(data, survey.n, 100_000 if self.streams else 20_000)
        count = 10 if cv is None and survey.n <= 40 else cv
        splits = splits_of(rows.renumbered(), count, self.objective.seed)
        own = (
            survey if len(rows) == survey.n else replace(survey, n=len(rows), weight=rows.full_weights.sum())
        )
        return Contest(self.objective, replace(data, rows=rows), own, splits)

    def _laws(self, data: Data, designs: Designs) -> list[Option]:
        """A logarithm keeps a quantile and the bulk of the rows, so those two losses may take the target's."""
        if self.objective.shape:
            return []
        logged = self.objective.loss.name in ("robust", "quantile")
        options = [designs.season(data.time), designs.power_law(data.targets[0]) if logged else None]
        return [option for option in options if option]

    def _search(self, data: Data, designs: Designs, caps: Array, top: int) -> Result:
        contest, survey, shape = self._contest(data, designs.survey), designs.survey, self.objective.shape
        if self.objective.loss.has_scale:
            contest.excuse_far_rows(designs)
            # With fewer than six rows to a term, some half of the rows can always be followed closely.
            top = min(top, max(largest_degree(caps.tolist(), max(survey.n // 6, 3), top), 1))
        if self.model == "auto" and self.max_degree is None:
            top = min(top, _HIGHEST_BESIDE_SPLINES)
        if shape:  # a constant has no direction
            contest.enter(contest.attempt(designs.line()))
        contest.climb(designs, caps, top, 2 if shape else int(not self.intercept))
        if self.model != "polynomial":
            contest.try_logarithms(designs)
            for option in self._laws(data, designs):
                contest.enter(contest.attempt(option))
        if self.model == "auto" and (splines := designs.splines()) and splines.design.size <= 2 * MOST_TERMS:
            found = contest.attempt(splines)
            contest.enter(found if found and found.solved.escape is None else None)
        winner = contest.winner(self.prefer)
        best, whole = contest.attempts[winner], contest.survey.n == survey.n
        model = finished(self.objective, data, survey, best.option, best if whole else None)
        degree, remarks = best.option.degree, list[str]()
        warn_of_choice(1 if degree is None else degree, False)
        if degree is not None and degree == self.max_degree:
            warn(
                SelectionWarning(
                    f"The chosen degree, {degree}, is max_degree, so a higher one might do better."
                )
            )
        if not whole:
            remarks.append(
                f"The model was chosen on an even sample of {contest.survey.n:,} rows, and fitted to all."
            )
        wider = (
            self._wider(contest, designs, caps, top, best)
            if self.banded and self.objective.method.infers
            else None
        )
        band = None
        if wider is not None:
            with collect_warnings():
                band = finished(self.objective, data, survey, wider.option, wider if whole else None)
            remarks.append(f"Confidence bands allow for the choice: they come from the {wider.option.noun}.")
        metric = f"{model.ladder_metric(data.targets)} of log({data.targets[0]})" * contest.logged
        return Result.of(
            data,
            model,
            candidates=contest.candidates(winner),
            wider=band,
            remarks=tuple(remarks),
            judged_by=metric,
        )

    def _wider(
        self, contest: Contest, designs: Designs, caps: Array, top: int, best: Attempt
    ) -> Attempt | None:
        """Degree 2q + 1 after degree q, as far as it is steady, and otherwise the splines."""
        degree, gaps = best.option.degree, Gaps.of(contest.survey)
        for higher in range(min(2 * degree + 1, top), degree, -1) if degree is not None else ():
            if count_terms(caps.tolist(), higher) <= min(MOST_TERMS, contest.survey.n / 4):
                tried = [found for found in contest.attempts if found.option.degree == higher]
                if found := tried[0] if tried else contest.steady(designs.polynomial(higher, caps), gaps):
                    return found
        smooth = [found for found in contest.attempts if found.option.kind == "smooth" and found is not best]
        beyond_splines = best.option.scale.bends or any(term.cycle for term in best.option.design.terms)
        return smooth[0] if smooth and (degree or 0) < 2 and not beyond_splines else None
