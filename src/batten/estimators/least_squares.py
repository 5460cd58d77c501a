"""What LinearRegression and PolynomialRegression share."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from batten.arrays import Array, Matrix
from batten.data.columns import as_frame
from batten.data.glimpse import Glimpse
from batten.data.schema import Schema
from batten.errors import (
    InputError,
    UnavailableError,
    collect_warnings,
    require_count,
    require_fraction,
    require_number,
)
from batten.estimators.base import Record
from batten.estimators.regressor import Regressor
from batten.estimators.solvers import REGRESSION, BatchGD, resolve, solve_regression
from batten.estimators.validation import (
    Data,
    check_flag,
    in_memory,
    in_order,
    is_auto,
    learn_inputs,
    regression_data,
    require_target,
)
from batten.linear import bands, inference
from batten.linear.fit import GlobalFit, assemble
from batten.linear.incremental import Shape, add_directly, add_stochastically
from batten.linear.problems import Settings
from batten.linear.robust import warn_if_serial
from batten.linear.sandwich import resolve_covariance
from batten.linear.statistics import log_likelihood, model_statistics
from batten.present.equations import equation
from batten.present.forms import forms
from batten.present.summary import (
    LONGEST_EQUATION,
    Summary,
    regression_remarks,
    regression_sections,
    statistics_of,
    terms_of,
)
from batten.rows import Chunk
from batten.selection.ladder import Ladder
from batten.solvers.online import Steps
from batten.solvers.problem import Problem
from batten.tables import Paragraphs


class LeastSquares(Regressor):
    alpha: float | str
    fit_intercept: bool
    solver: Any
    covariance: str

    @abstractmethod
    def _search(self, data: Data, **overrides: Any) -> tuple[Problem, Ladder | None]:
        """Make every automatic choice, and set up the problem that wins."""

    def _settings(self, data: Data) -> Settings:
        alpha = (
            0.0 if is_auto(self.alpha) else require_number("alpha", self.alpha, zero=True, also=' or "auto"')
        )
        cv, schema = getattr(self, "cv", None), data.schema
        covariance = resolve_covariance(
            self.covariance, data.grouped, isinstance(cv, str) and cv == "blocked"
        )
        dated = (schema.names.index(column.name) for column in schema.columns if column.kind == "time")
        intercept = check_flag("fit_intercept", self.fit_intercept)
        return Settings(alpha, intercept, covariance, schema.names, next(dated, None))

    def _check_independence(self, data: Data, fit: GlobalFit, settings: Settings) -> None:
        """Rows that are not in memory are judged by the survey's sample, which keeps their order."""
        if not data.grouped and settings.covariance != "HAC":
            rows = data.rows if isinstance(data.rows, Chunk) else fit.survey.rows
            warn_if_serial(rows, fit.predict, settings.time)

    def _solve(self, data: Data) -> Record:
        return self._finish(data, *self._search(data))

    def _finish(self, data: Data, problem: Problem, ladder: Ladder | None) -> Record:
        solution = solve_regression(self.solver, problem)
        fit = assemble(problem, solution, settings := self._settings(data))
        if solution.descent is None or solution.descent.converged:
            self._check_independence(data, fit, settings)
        record = Record(data.schema, data.targets, data.flat, fit, descent=solution.descent)
        if ladder is None or not (len(ladder.degrees) > 1 or is_auto(getattr(self, "degree", None))):
            return record
        wider = bands.fit_for_bands(ladder.problem_for_bands(), settings)
        return replace(record, ladder=ladder.table(), wider=wider, refused=ladder.refused)

    @property
    def partial_fit(self) -> Callable[..., Self]:
        """`partial_fit(X, y, sample_weight=None)` adds a chunk of rows to the fit so far.

        The direct solver gives the fit of all the rows. SGD makes one pass over the chunk.
        """
        if is_auto(self.alpha) or is_auto(getattr(self, "degree", None)):
            raise UnavailableError(
                'partial_fit cannot choose as it goes. Give the degree and alpha numbers, not "auto".'
            )
        if (
            self.covariance not in ("auto", "classical")
            or self.solver == "batch"
            or isinstance(self.solver, BatchGD)
        ):
            raise UnavailableError(
                "Robust standard errors and batch descent need every row at once. For partial_fit use "
                'covariance="classical", with solver="direct" or "stochastic".'
            )
        return self._partial_fit

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        require_target(y)
        if np.shape(y)[:1] == (0,) or (sample_weight is not None and not np.any(sample_weight)):
            return self
        if not self.__sklearn_is_fitted__():
            frame, intercept = as_frame(X), bool(self.fit_intercept)
            if frame is None or not len(frame):
                schema, X = learn_inputs(X, intercept=intercept, sparse=self._takes_sparse)
            else:
                schema = Schema.learnt(Glimpse.declared(frame), intercept)
                X = schema.encode(frame)
            return self._fit(regression_data(schema, X, y, sample_weight, None), self._add_chunk)
        record = self._record
        data = regression_data(
            record.schema, self._inputs(X), in_order(y, record.targets), sample_weight, None
        )
        if len(data.targets) != len(record.targets):
            raise InputError(
                f"y has {len(data.targets)} columns, but the earlier chunks had {len(record.targets)}."
            )
        return self._fit(replace(data, targets=record.targets, flat=record.flat), self._add_chunk)

    def _add_chunk(self, data: Data) -> Record:
        record = vars(self).get("_record") or Record(data.schema, data.targets, data.flat, None)
        rows, settings = (
            in_memory(data.rows, "partial_fit"),
            replace(self._settings(data), covariance="classical"),
        )
        degree = (
            require_count("degree", self.degree, int(not settings.intercept))
            if hasattr(self, "degree")
            else None
        )
        shape, solver = Shape(degree, data.schema.alone, settings), resolve(self.solver, REGRESSION)
        if solver == "direct":
            fit, running = add_directly(shape, record.fit, record.running, rows)
            return Record(data.schema, data.targets, data.flat, fit, running=running)
        fit, online, descent = add_stochastically(
            shape,
            record.fit,
            record.running,
            record.descent,
            rows,
            Steps(solver._schedule()[0], *solver._stepping()),
        )
        return Record(data.schema, data.targets, data.flat, fit, descent=descent, running=online)

    def _attributes(self) -> dict[str, Any]:
        fit, flat = self._record.fit, self._record.flat
        free = int(fit.basis.intercept)

        def each(values: Array) -> Any:
            return float(values[0]) if flat else values.copy()

        return {
            "coef_": self._shaped(fit.raw[free:]).T.copy(),
            "coef_se_": self._shaped(fit.raw_se[free:]).T.copy(),
            "intercept_": each(fit.raw[0] if free else np.zeros(len(fit.rss))),
            "intercept_se_": each(fit.raw_se[0] if free else np.zeros(len(fit.rss))),
            "sigma_": each(fit.sigma),
            "log_likelihood_": each(log_likelihood(fit)),
            "rank_": fit.rank,
            "alpha_": fit.alpha,
        }

    def _standard_errors(self, X: Matrix) -> Array:
        return inference.standard_errors(self._fitted.fit, X)

    def _interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        return bands.limits(self._fitted.fit, self._fitted.wider, X, level, kind, weights)

    def _gradient(self, X: Matrix) -> Array:
        return inference.gradient(self._fitted.fit, X)

    def _extrapolating(self, X: Matrix) -> Array:
        return inference.extrapolating(self._fitted.fit, X)

    def equation(self, format: str = "text") -> str:
        """Write the fit in the user's units as "text", "latex", "python", "excel", "c" or "sql"."""
        record = self._fitted
        both = forms(record.fit.basis, record.fit.theta, record.fit.survey, record.schema.alone)
        return equation(*both, record.schema, record.targets, format)

    def summary(self, level: float = 0.95) -> Summary:
        """The ladder, the equation, the coefficient table with intervals at `level`, and the statistics of R's `lm`."""
        record, fit = self._fitted, self._fitted.fit
        terms = terms_of(fit, record.schema.names, record.targets, require_fraction("level", level))
        body, remarks = regression_sections(fit, terms, record.targets, level), list[str]()
        if fit.basis.size <= LONGEST_EQUATION and np.isfinite(fit.raw).all():
            with collect_warnings() as raised:
                body.insert(0, Paragraphs("Equation", self.equation().splitlines()[: len(record.targets)]))
            remarks += map(str, raised)
        chosen = record.ladder is not None and len(record.ladder) > 1
        remarks += regression_remarks(fit, record.wider, record.targets, chosen)
        title = f"{self._title()}, fitted to {fit.survey.n:,} rows"
        return self._summary(
            title, body, remarks, terms=terms, statistics=statistics_of(model_statistics(fit))
        )
