"""The Specs of linear and polynomial least squares."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np

from batten.basis.terms import MAX_TERMS
from batten.data.checks import check_flag, check_seed, is_auto
from batten.data.columns import require_finite
from batten.data.training import Data, in_memory
from batten.errors import NotFiniteError, collect_warnings, require_count, require_number
from batten.linear.fit import GlobalFit, assemble, with_covariance
from batten.linear.incremental import Shape, add_directly, add_stochastically, judged_by_sample
from batten.linear.problems import Settings, is_sparse
from batten.linear.robust import warn_if_serial
from batten.linear.sandwich import resolve_covariance
from batten.linear.small import fit_small, lift_small
from batten.models.fit import titled
from batten.models.polynomial import least_squares_of, polynomial_model
from batten.models.result import Result
from batten.models.solvers import REGRESSION, SGD, choose_solver
from batten.models.term_model import TermModel
from batten.rows import Chunk
from batten.selection.climbing import LadderSettings, search_linear, search_polynomial
from batten.selection.folds import check_cv, inner_cv, is_blocked
from batten.selection.ladder import Ladder
from batten.selection.rule import Scores
from batten.selection.spec import Shortcut, Spec
from batten.solvers.direct import solve_direct
from batten.solvers.problem import Problem
from batten.tables import number
from batten.values import frozen

_SHORT = 0.5
"""A descent that stops so many standard errors from the answer leaves a 95% interval holding in 92%."""


def degree_search(spec: Any, data: Data, least: int) -> LadderSettings:
    """Check the settings that the ladders of degrees share."""
    return LadderSettings(
        None if is_auto(spec.degree) else require_count("degree", spec.degree, least, ' or "auto"'),
        None if spec.max_degree is None else require_count("max_degree", spec.max_degree, least),
        is_auto(spec.alpha),
        check_cv(spec.cv, data.rows),
        check_seed(spec.random_state),
        data.grouped,
    )


def swing_remarks(degrees: Sequence[int]) -> tuple[str, ...]:
    """Explain why rungs with a lower error than the chosen one's were passed over."""
    listed = ", ".join(map(str, degrees))
    named = f"Degrees {listed} were" if degrees[1:] else f"Degree {listed} was"
    return (
        (
            f"{named} refused despite a lower error: such a curve could swing far between the inputs' values, "
            "where no row tests it. Rows at more values would settle that.",
        )
        if degrees
        else ()
    )


def _fit_for_bands(ladder: Ladder, settings: Settings) -> GlobalFit | None:
    """Nobody reads this fit's coefficients, so it raises no warnings and keeps no sample of the rows."""
    if (problem := ladder.problem_for_bands()) is None:
        return None
    with collect_warnings():
        fit = assemble(problem, solve_direct(problem), settings)
    return replace(fit, survey=fit.survey.without_rows())


def _nested_scores(ladder: Ladder | None) -> Scores | None:
    """None where a training fold might not determine every term."""
    if (
        ladder is None
        or ladder.problem.basis.size > ladder.problem.survey.n * (1 - 1 / len(ladder.weights)) + 1e-9
    ):
        return None
    scores = ladder.nested()
    return scores if scores is not None and np.isfinite(scores.losses).all() else None


@frozen
class LeastSquaresSpec(Spec):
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

    def _checked(self, data: Data, fit: GlobalFit, settings: Settings, converged: bool = True) -> TermModel:
        """Rows that are not in memory are judged by the survey's sample, which keeps their order."""
        if converged and not data.grouped and (fit.covariance is None or fit.covariance.kind != "HAC"):
            rows = data.rows if isinstance(data.rows, Chunk) else fit.survey.rows
            tested = settings.covariance == "auto" and (rows is data.rows or len(rows) == fit.survey.n)
            warn_if_serial(rows, fit.predict_roughly, settings.time, tested and fit.covariance is not None)
        return polynomial_model(self.kind, data.schema, fit)

    def finish(self, data: Data, problem: Problem, ladder: Ladder | None, banded: bool = True) -> Result:
        """`banded` asks for a higher degree too, whose band allows for the choice."""
        solution, settings = choose_solver(self.solver, REGRESSION).solve(problem), self.settings(data)
        converged = solution.descent is None or solution.descent.converged
        if short := solution.shortfall > _SHORT:
            solution = replace(solution, geometry=None)
        own = assemble(problem, solution, settings)
        model = self._checked(data, own, settings, converged and not short)
        if short:
            remark = (
                f"The descent stopped {number(solution.shortfall, 2)} standard errors from the least squares answer, "
                "so there are no standard errors, p-values or intervals. Raise max_iter, or use the direct solver."
            )
            model = replace(model, remarks=[remark])
        result = Result.of(data, model, descent=solution.descent)
        if ladder is None or not (len(ladder.degrees) > 1 or is_auto(self.degree)):
            return result
        if (
            own.covariance is not None and own.covariance.kind == "classical"
        ):  # its assumptions have been tested
            settings = replace(settings, covariance="classical")
        fit, remarks = _fit_for_bands(ladder, settings) if banded else None, swing_remarks(ladder.refused)
        if fit is not None:
            line = f"Confidence bands allow for the choice: they come from degree {fit.basis.degree}."
            result = replace(result, small_print=(line,))
        return replace(
            result,
            ladder=ladder.table(),
            wider=None if fit is None else polynomial_model(self.kind, data.schema, fit),
            remarks=remarks,
        )

    def _has_summaries(self, data: Data) -> bool:
        rows = data.rows
        narrow = not isinstance(rows, Chunk) or len(rows) > 2 * rows.width + 2
        return narrow and isinstance(self.solver, str) and not is_sparse(rows)

    def shortcut(self, data: Data, cv: Any, seed: int, result: Result | None = None) -> Shortcut:
        """The folds' Gram matrices give both, so the rows are read no more often than for the fit alone."""
        if not self._has_summaries(data):
            return super().shortcut(data, cv, seed, result)
        search = cache(lambda: self.search(data, cv=check_cv(cv, data.rows), seed=seed, always_score=True))
        return Shortcut(lambda: result or self.finish(data, *search()), lambda: _nested_scores(search()[1]))

    def add(self, earlier: Result | None, data: Data) -> Result:
        """Add a chunk of rows to the fit so far."""
        rows, asked = in_memory(data.rows, "partial_fit"), self.settings(data)
        settings = replace(asked, covariance="classical")
        degree = (
            None
            if self.kind == "linear"
            else require_count("degree", self.degree, int(not settings.intercept))
        )
        shape, solver = (
            Shape(degree, data.schema.is_indicator, settings),
            choose_solver(self.solver, REGRESSION),
        )
        fit = None if earlier is None else least_squares_of(earlier.model)
        running, descent = (earlier.running, earlier.descent) if earlier else (None, None)
        if isinstance(solver, SGD):
            fit, running, descent = add_stochastically(shape, fit, running, descent, rows, solver.steps())
        else:
            (later, running), descent = add_directly(shape, fit, running, rows), None
            fit = judged_by_sample(later, fit, asked.time) if self.covariance == "auto" else later
        return Result.of(
            data, polynomial_model(self.kind, data.schema, fit), descent=descent, running=running
        )


@frozen
class LinearSpec(LeastSquaresSpec):
    kind = "linear"

    def fit(self, data: Data) -> Result:
        settings = self.settings(data)
        plain = self.alpha == 0 and self.solver == "direct" and settings.covariance in ("auto", "classical")
        with suppress(NotFiniteError):  # the general route names the cell
            if (
                plain
                and settings.intercept
                and isinstance(data.rows, Chunk)
                and (fit := fit_small(data.rows))
            ):
                source = partial(lift_small, fit), fit.survey, data.rows
                fit = with_covariance(fit, settings.covariance, data.rows, settings.time, source)
                return Result.of(data, self._checked(data, fit, settings))
        return super().fit(data)

    def search(self, data: Data, **overrides: Any) -> tuple[Problem, Ladder | None]:
        search = LadderSettings(
            choose_alpha=is_auto(self.alpha), grouped=data.grouped, **{"cv": self.cv} | overrides
        )
        try:
            return search_linear(
                data.rows, self.settings(data), replace(search, cv=check_cv(search.cv, data.rows))
            )
        except NotFiniteError:
            if isinstance(data.rows, Chunk):
                require_finite(data.rows.X, "X", data.schema.names if data.schema.named else None)
            raise


@frozen
class PolynomialSpec(LeastSquaresSpec):
    kind = "polynomial"
    degree: Any = "auto"
    max_degree: int | None = None
    random_state: Any = 0

    def search(self, data: Data, **overrides: Any) -> tuple[Problem, Ladder | None]:
        settings = self.settings(data)
        search = replace(degree_search(self, data, int(not settings.intercept)), **overrides)
        return search_polynomial(data.rows, data.schema.is_indicator, settings, search)


@frozen
class LadderSpec(PolynomialSpec):
    """The polynomials as the search offers them: a line is of the kind "linear", and may have any number of inputs."""

    def search(self, data: Data, **overrides: Any) -> tuple[Problem, Ladder | None]:
        if data.rows.width < MAX_TERMS:
            return super().search(data, **overrides)
        common = {field.name: getattr(self, field.name) for field in fields(LeastSquaresSpec)}
        return LinearSpec(**common).search(data, **overrides)

    def finish(self, data: Data, problem: Problem, ladder: Ladder | None, banded: bool = True) -> Result:
        result = super().finish(data, problem, ladder, banded)
        assert isinstance(result.model, TermModel)
        if problem.basis.degree != 1 or (problem.alpha and not problem.in_raw_units):
            return result
        return replace(result, model=titled(result.model, "linear", "Linear regression", 1))
