"""The Specs of linear and polynomial least squares."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from batten.data.checks import check_flag, check_seed, is_auto
from batten.data.columns import require_finite
from batten.data.training import Data, in_memory
from batten.errors import NotFiniteError, require_count, require_number
from batten.linear.bands import fit_for_bands
from batten.linear.fit import GlobalFit, assemble
from batten.linear.incremental import Shape, add_directly, add_stochastically
from batten.linear.problems import Settings, is_sparse
from batten.linear.robust import warn_if_serial
from batten.linear.sandwich import resolve_covariance
from batten.linear.small import fit_small
from batten.models.polynomial import PolynomialModel
from batten.models.result import Result, Spec
from batten.models.solvers import REGRESSION, SGD, choose_solver
from batten.rows import Chunk
from batten.selection.folds import Folds, Split, check_cv, inner_cv, is_blocked
from batten.selection.ladder import Ladder
from batten.selection.refit import SelfScoring
from batten.selection.rule import Scores
from batten.selection.search import Search, search_linear, search_polynomial
from batten.solvers.problem import Problem


def degree_search(spec: Any, data: Data, least: int) -> Search:
    """Check the settings that the ladders of degrees share."""
    return Search(
        None if is_auto(spec.degree) else require_count("degree", spec.degree, least, ' or "auto"'),
        None if spec.max_degree is None else require_count("max_degree", spec.max_degree, least),
        is_auto(spec.alpha),
        check_cv(spec.cv, data.rows),
        check_seed(spec.random_state),
        data.grouped,
    )


def swing_remarks(degrees: Sequence[int]) -> tuple[str, ...]:
    """Explain why rungs with a lower error than the chosen one's were passed over."""
    named = (
        f"Degree{'s' * (len(degrees) > 1)} {', '.join(map(str, degrees))} {'were' if degrees[1:] else 'was'}"
    )
    return (
        f"{named} refused despite a lower error: such a curve could swing far between the inputs' values, "
        "where no row tests it. Rows at more values would settle that.",
    ) * bool(degrees)


def _nested_scores(ladder: Ladder | None) -> Scores | None:
    """None where a training fold might not determine every term."""
    if (
        ladder is None
        or ladder.problem.basis.size > ladder.problem.survey.n * (1 - 1 / len(ladder.weights)) + 1e-9
    ):
        return None
    scores = ladder.nested()
    return scores if scores is not None and np.isfinite(scores.losses).all() else None


@dataclass(frozen=True)
class LeastSquaresSpec(SelfScoring):
    kind: ClassVar[str]
    degree: Any = 1
    alpha: Any = 0.0
    fit_intercept: bool = True
    solver: Any = "direct"
    covariance: str = "auto"
    cv: Any = None

    @abstractmethod
    def search(self, data: Data, **overrides: Any) -> tuple[Problem, Ladder | None]:
        """Make every automatic choice, and set up the problem that wins."""

    @property
    def streams(self) -> bool:
        return (
            choose_solver(self.solver, REGRESSION).streams
            and not is_blocked(self.cv)
            and self.covariance != "HAC"
        )

    def for_a_fold(self, whole: Result | None) -> Spec:
        return replace(self, cv=inner_cv(self.cv), covariance="classical")

    def settings(self, data: Data) -> Settings:
        alpha = (
            0.0 if is_auto(self.alpha) else require_number("alpha", self.alpha, zero=True, also=' or "auto"')
        )
        covariance = resolve_covariance(self.covariance, data.grouped, is_blocked(self.cv))
        intercept = check_flag("fit_intercept", self.fit_intercept)
        return Settings(alpha, intercept, covariance, data.schema.names, data.time)

    def fit(self, data: Data) -> Result:
        return self.finish(data, *self.search(data))

    def _checked(
        self, data: Data, fit: GlobalFit, settings: Settings, converged: bool = True
    ) -> PolynomialModel:
        """Rows that are not in memory are judged by the survey's sample, which keeps their order."""
        if converged and not data.grouped and settings.covariance != "HAC":
            rows = data.rows if isinstance(data.rows, Chunk) else fit.survey.rows
            warn_if_serial(rows, fit.predict_roughly, settings.time)
        return PolynomialModel(self.kind, fit)

    def finish(self, data: Data, problem: Problem, ladder: Ladder | None) -> Result:
        solution, settings = choose_solver(self.solver, REGRESSION).solve(problem), self.settings(data)
        converged = solution.descent is None or solution.descent.converged
        model = self._checked(data, assemble(problem, solution, settings), settings, converged)
        result = Result.of(data, model, descent=solution.descent)
        if ladder is None or not (len(ladder.degrees) > 1 or is_auto(self.degree)):
            return result
        fit, remarks = fit_for_bands(ladder.problem_for_bands(), settings), swing_remarks(ladder.refused)
        if fit is not None:
            remarks += (f"Confidence bands allow for the choice: they come from degree {fit.basis.degree}.",)
        return replace(
            result,
            ladder=ladder.table(),
            wider=None if fit is None else PolynomialModel(self.kind, fit),
            remarks=remarks,
        )

    def _has_summaries(self, data: Data) -> bool:
        rows = data.rows
        narrow = not isinstance(rows, Chunk) or len(rows) > 2 * rows.width + 2
        return narrow and isinstance(self.solver, str) and not is_sparse(rows)

    def score(self, data: Data, folds: Folds | list[Split]) -> Scores | None:
        return (
            _nested_scores(self.search(data, cv=folds, always_score=True)[1])
            if self._has_summaries(data)
            else None
        )

    def fit_and_score(self, data: Data, cv: Any, seed: int) -> tuple[Result, Scores | None]:
        if not self._has_summaries(data):
            return self.fit(data), None
        problem, ladder = self.search(data, cv=check_cv(cv, data.rows), seed=seed, always_score=True)
        return self.finish(data, problem, ladder), _nested_scores(ladder)

    def add(self, earlier: Result | None, data: Data) -> Result:
        """Add a chunk of rows to the fit so far."""
        rows, settings = (
            in_memory(data.rows, "partial_fit"),
            replace(self.settings(data), covariance="classical"),
        )
        degree = (
            None
            if self.kind == "linear"
            else require_count("degree", self.degree, int(not settings.intercept))
        )
        shape, solver = (
            Shape(degree, data.schema.is_indicator, settings),
            choose_solver(self.solver, REGRESSION),
        )
        fit: Any = earlier and getattr(earlier.model, "fit", None)
        running, descent = (earlier.running, earlier.descent) if earlier else (None, None)
        if isinstance(solver, SGD):
            fit, running, descent = add_stochastically(shape, fit, running, descent, rows, solver.steps())
        else:
            (fit, running), descent = add_directly(shape, fit, running, rows), None
        return Result.of(data, PolynomialModel(self.kind, fit), descent=descent, running=running)


@dataclass(frozen=True)
class LinearSpec(LeastSquaresSpec):
    kind = "linear"

    def fit(self, data: Data) -> Result:
        settings = self.settings(data)
        plain = self.alpha == 0 and self.solver == "direct" and settings.covariance == "classical"
        with suppress(NotFiniteError):  # the general route names the cell
            if (
                plain
                and settings.intercept
                and isinstance(data.rows, Chunk)
                and (fit := fit_small(data.rows))
            ):
                return Result.of(data, self._checked(data, fit, settings))
        return super().fit(data)

    def search(self, data: Data, **overrides: Any) -> tuple[Problem, Ladder | None]:
        search = Search(choose_alpha=is_auto(self.alpha), grouped=data.grouped, **{"cv": self.cv} | overrides)
        try:
            return search_linear(
                data.rows, self.settings(data), replace(search, cv=check_cv(search.cv, data.rows))
            )
        except NotFiniteError:
            if isinstance(data.rows, Chunk):
                require_finite(data.rows.X, "X", data.schema.names if data.schema.named else None)
            raise


@dataclass(frozen=True)
class PolynomialSpec(LeastSquaresSpec):
    kind = "polynomial"
    degree: Any = "auto"
    max_degree: int | None = None
    random_state: Any = 0

    def search(self, data: Data, **overrides: Any) -> tuple[Problem, Ladder | None]:
        settings = self.settings(data)
        search = replace(degree_search(self, data, int(not settings.intercept)), **overrides)
        return search_polynomial(data.rows, data.schema.is_indicator, settings, search)
