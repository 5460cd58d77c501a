"""Choose among a line, a polynomial and a local fit."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from batten.basis.levels import Distinct
from batten.basis.terms import MAX_TERMS
from batten.data.training import Data
from batten.errors import collect_warnings, warn
from batten.models.polynomial import PolynomialModel
from batten.models.result import Candidate, Result
from batten.rows import Chunk
from batten.selection.folds import LEAVE_ONE_OUT_ROWS, Folds, Split
from batten.selection.ladder import Ladder
from batten.selection.least_squares import LeastSquaresSpec, LinearSpec, PolynomialSpec, swing_remarks
from batten.selection.refit import refit_scores
from batten.selection.rule import Scores, simplest_adequate
from batten.solvers.problem import Problem

_LOCAL_ROWS = {1: (20, 200_000), 2: (50, 5000), 3: (100, 5000)}
"""For each number of predictors: the fewest distinct rows and the most rows for which a local fit is tried."""

_LOCAL_RANK = 6.5  # higher degrees are no easier to read than a local fit, and swing wildly near the ends


def polynomial_name(degree: int) -> str:
    return {0: "constant", 1: "linear"}.get(degree, f"polynomial of degree {degree}")


@dataclass(frozen=True)
class PolynomialOrLocalSpec(PolynomialSpec):
    weight_kind: str = "auto"

    slow = True

    def _suits_local(self, data: Data) -> bool:
        rows, plain = data.rows, self.solver == "direct" and self.fit_intercept and self.alpha == 0
        plain = plain and self.covariance in ("auto", "classical")  # a local fit has no other covariance
        if (
            not (plain and isinstance(rows, Chunk) and rows.width in _LOCAL_ROWS)
            or data.schema.is_indicator.any()
        ):
            return False
        fewest, most = _LOCAL_ROWS[rows.width]
        return len(rows) <= most and Distinct.of(rows.X, fewest).rows is None

    def search(self, data: Data, **overrides: Any) -> tuple[Problem, Ladder | None]:
        if data.rows.width < MAX_TERMS:
            return super().search(data, **overrides)
        shared = {field.name: getattr(self, field.name) for field in fields(LeastSquaresSpec)}
        return LinearSpec(**shared).search(data, **overrides)

    def finish(self, data: Data, problem: Problem, ladder: Ladder | None) -> Result:
        result = super().finish(data, problem, ladder)
        assert isinstance(result.model, PolynomialModel)
        line = problem.basis.degree == 1 and (not problem.alpha or problem.in_raw_units)
        return replace(result, model=replace(result.model, kind="linear")) if line else result

    def score(self, data: Data, folds: Folds | list[Split]) -> Scores | None:
        return None if self._suits_local(data) else super().score(data, folds)

    def fit_and_score(self, data: Data, cv: Any, seed: int) -> tuple[Result, Scores | None]:
        return (self.fit(data), None) if self._suits_local(data) else super().fit_and_score(data, cv, seed)

    def fit(self, data: Data) -> Result:
        """The local fit wins if it is adequate and no polynomial of a modest degree is."""
        if not (isinstance(data.rows, Chunk) and self._suits_local(data)):
            return super().fit(data)
        spec = replace(self, cv=10) if self.cv is None and len(data.rows) <= LEAVE_ONE_OUT_ROWS else self
        with collect_warnings() as of_polynomial:
            problem, ladder = spec.search(data)
        if ladder is None:
            return super().fit(data)
        from batten.selection.local import LocalSpec

        local = LocalSpec(cv=spec.cv, random_state=self.random_state, weight_kind=self.weight_kind)
        with collect_warnings() as of_local:
            result = local.fit(data)
        span = result.model.attributes(data.schema)["span_"]
        settled = refit_scores(replace(local, span=span), data, ladder.folds, problem.survey)
        losses = np.vstack([np.where(ladder.swinging[:, None], np.inf, ladder.scores.losses), settled.losses])
        scores, last = Scores(losses, ladder.weights), len(losses) - 1
        wins = simplest_adequate(scores, np.append(ladder.degrees, _LOCAL_RANK), ladder.floor) == last
        for warning in of_local if wins else of_polynomial:
            warn(warning)
        rungs, (error, spread) = ladder.table(), scores.root()
        tried = [
            Candidate(
                polynomial_name(rungs["degree"][i]),
                rungs["terms"][i],
                error[i],
                spread[i],
                not wins and i == ladder.chosen,
            )
            for i in sorted({int(np.searchsorted(ladder.degrees, 1)), ladder.chosen})
        ]
        tried.append(
            Candidate(f"local with span {span:.3g}", result.model.size, error[last], spread[last], wins)
        )
        if wins:
            result = replace(result, ladder_of_degrees=rungs, remarks=swing_remarks(ladder.refused))
        return replace(result if wins else self.finish(data, problem, ladder), candidates=tuple(tried))
