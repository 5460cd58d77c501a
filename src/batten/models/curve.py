"""The model of a named curve or an expression. Its errors are those of the linear model that touches it."""

from collections.abc import Sequence
from dataclasses import field, fields, replace
from functools import cached_property, lru_cache, partial
from itertools import compress
from typing import Any

import numpy as np

from batten.arrays import Array, Matrix, dense, spans
from batten.curves.catalogue import CATALOGUE
from batten.curves.form import Form
from batten.curves.marquardt import ROUGH, polish
from batten.curves.problem import CHUNK, CurveProblem, settle_slopes
from batten.curves.profile import profile_limits
from batten.curves.solution import CurveSolution
from batten.data.schema import Schema
from batten.data.training import Data
from batten.errors import ConvergenceError, collect_warnings
from batten.fitting.estimate import Estimate
from batten.linalg.double import Double
from batten.linalg.survey import Survey
from batten.linear.robust import Fitting
from batten.linear.statistics import t_quantile
from batten.linear.support import outside_range
from batten.linear.tested import covariance_of
from batten.losses.family import ExponentialFamily
from batten.losses.squared import SQUARED
from batten.models.base import TEXT_ERROR, Coefficients, Description, Model, Written
from batten.models.curve_deviance import DevianceProblem
from batten.models.least_squares import fit_exactly
from batten.models.predictor import Part, Predictor
from batten.models.term_model import KEYS, TermModel
from batten.records import stored
from batten.rows import Chunk
from batten.tables import number
from batten.terms.calculus import derivative, evaluate, evaluator
from batten.terms.design import Design
from batten.terms.expression import Expression, Parameter, parameters_of, substitute, total
from batten.terms.inputs import Inputs
from batten.terms.scale import IDENTITY, LOGIT, VALUE, Scale
from batten.terms.term import Term
from batten.values import frozen

_form = lru_cache(32)(Form)
"""Folds and groups fit the same curve many times, and its derivatives cost more than a small fit."""


@stored("curve_slopes", "curve values lower upper positive lost factor")
@frozen
class Slopes(Term):
    """The columns J·factor, where J holds the curve's slopes by its parameters at `values`.

    The arrays follow the parameters' first appearance in `curve`. Equal bounds mark a fixed parameter.
    """

    curve: Expression
    values: Array
    lower: Array
    upper: Array
    positive: Array
    lost: Array
    factor: Array

    is_effect = False

    @cached_property
    def parameters(self) -> dict[str, float]:
        return dict(zip(parameters_of(self.curve), self.values.tolist(), strict=True))

    @cached_property
    def form(self) -> Form:
        fixed = (self.lower == self.upper).tolist()
        return _form(self.curve, tuple(compress(self.parameters, fixed)))

    @property
    def label(self) -> str:
        return "The curve"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"direction {j + 1}" for j in range(self.factor.shape[1]))

    def columns(self, inputs: Inputs) -> Array:
        *slopes, _ = self.form.tangent(inputs, self.parameters)
        return (
            settle_slopes(np.array([np.broadcast_to(slope, inputs.count) for slope in slopes])).T
            @ self.factor
        )

    def problem(self, schema: Schema, scale: Scale, rows: Chunk) -> CurveProblem:
        inputs = {key: np.ascontiguousarray(x) for key, x in Inputs(schema, rows.X).items()}
        y, root = scale.to(rows.y[:, 0]), None if rows.weights is None else np.sqrt(rows.weights)
        return CurveProblem(self.form, inputs, y, root, self.lower, self.upper, self.positive)

    def touching(self, schema: Schema, scale: Scale, rows: Chunk) -> tuple[Array, Array]:
        """`columns`, and a column of residuals, from one evaluation."""
        with np.errstate(all="ignore"):
            found = self.problem(schema, scale, replace(rows, weights=None)).tangent(
                self.values, range(len(self.values))
            )
            return settle_slopes(found[:-1]).T @ self.factor, found[-1][:, None]

    def filled(self, expression: Expression) -> Expression:
        """With numbers for the parameters."""
        return substitute(expression, {Parameter(name): value for name, value in self.parameters.items()})

    def expression(self, coefficients: Array) -> Expression:
        pairs = zip(self.parameters, (self.factor @ coefficients).tolist(), strict=True)
        return total(
            step * self.filled(derivative(self.curve, Parameter(name))) for name, step in pairs if step
        )


@frozen
class _Whole(Predictor):
    """A curve has no terms to draw apart. `crowded` inputs, such as serial dilutions, suit a logarithmic axis."""

    crowded: frozenset[str] = frozenset()

    @cached_property
    def parts(self) -> list[Part]:
        return []

    @cached_property
    def logged_inputs(self) -> set[str]:
        return set(self.crowded)


@stored("curve", f"{KEYS} name formula")
@frozen
class CurveModel(TermModel):
    """The design's offset is the fitted curve, and its one term is `Slopes`, whose coefficients are 0.

    name : the catalogue's name, or nothing for the user's own expression
    formula : the curve in its parameters' names
    """

    name: str = ""
    formula: str = field(default="")

    @property
    def slopes(self) -> Slopes:
        (term,) = self.design.terms
        assert isinstance(term, Slopes)
        return term

    def written(self, schema: Schema, format: str) -> Written:
        """Text keeps every digit of what is taken from an input, so a centre or a midpoint is rounded here."""
        slopes, X = self.slopes, self.survey.points
        if format not in ("text", "latex"):
            return Written([self._expression(self.design.offset)])
        inputs, shape, values = Inputs(schema, X), slopes.form.shape, slopes.values.copy()
        exact = evaluate(slopes.curve, inputs, slopes.parameters)
        for digits in range(6, 18):
            values[shape] = [float(f"{value:.{digits}g}") for value in slopes.values[shape]]
            curve = replace(slopes, values=values).filled(slopes.curve)
            if np.abs(evaluate(curve, inputs) - exact).max() <= TEXT_ERROR / 2 * exact.std():
                break
        return Written([self._expression(curve)])

    def eta(self, X: Matrix) -> Array:
        run, out = evaluator([self.design.offset]), np.empty((X.shape[0], 1))
        for part in spans(len(out), 4 * CHUNK):
            out[part, 0] = run(Inputs(self.design.schema, X[part]), {})[0]
        return out

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        """Between two doses a step may lie anywhere, and its linearised band has no bound. But a monotone curve stays
        within its limits at the two ends of the data."""
        limits, survey, entry = (
            super().interval(X, level, kind, weights),
            self.survey,
            CATALOGUE.get(self.name),
        )
        wild = (limits[:, 1, 0] - limits[:, 0, 0]) > survey.y_high[0] - survey.y_low[0]
        if not (entry and entry.is_monotone and wild.any()):
            return limits
        numbers, X = ~self.design.schema.is_indicator, dense(X)
        ends = [
            TermModel.interval(self, np.where(numbers, end, X), level, kind, weights)
            for end in (survey.low, survey.high)
        ]
        least, most = np.min(ends, axis=(0, 2))[:, None], np.max(ends, axis=(0, 2))[:, None]
        wild &= ~outside_range(survey, X)
        limits[wild] = np.clip(limits, least, most)[wild]
        return limits

    def tangent(self, rows: Chunk) -> tuple[Array, Array] | None:
        if self.loss != SQUARED or self.estimate.covariance.kind == "none":
            return super().tangent(rows)
        columns, residuals = self.slopes.touching(self.design.schema, self.scale, rows)
        return self.estimate.whitened(columns), residuals[:, 0]

    def scores(self, X: Matrix) -> Array:
        """The curve is the second class's probability, and the score its log odds."""
        return Model.scores(self, X)

    def _expression(self, curve: Expression) -> Expression:
        return (
            self.scale.expression(curve)
            if self.classes is None
            else substitute(LOGIT.forward, {VALUE: curve})
        )

    def extrapolating(self, X: Matrix) -> Array:
        """Leverage is no guide here: it peaks where the curve is steep, which may be between two rows."""
        inputs = self.design.schema.inputs
        used = np.array([item.column.name in self.design.used for item in inputs])
        if used.all() and sum(item.level is None for item in inputs) > 1:
            return Model.extrapolating(self, X)
        return outside_range(self.survey, np.where(used, dense(X), self.survey.any_row))

    @property
    def predictors(self) -> Sequence[Predictor]:
        X, places = self.rows.X, self.design.schema.places
        crowded = {
            name
            for name, (column, place) in places.items()
            if len(X) and column.kind == "number" and np.median(X[:, place]) < 0.15 * X[:, place].max()
        }
        return (_Whole(self.design, self.estimate, self.scale, self.residuals, crowded=frozenset(crowded)),)

    def whitened_coefficients(self) -> Array:
        return np.where(self.slopes.lost[:, None], np.nan, self.estimate.whitened(self.slopes.factor))

    def named_values(self, schema: Schema) -> tuple[Sequence[str], Array]:
        return list(self.slopes.parameters), self.slopes.values[:, None]

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients:
        """The parameters, with profile intervals, which a `level` of 0 skips. A fixed one has no error."""
        slopes, estimate = self.slopes, self.estimate
        whitened = estimate.whitened(slopes.factor)
        errors = np.where(slopes.lost | (slopes.lower == slopes.upper), np.nan, estimate.errors(whitened))
        errors[:] = np.nan if estimate.covariance.kind == "none" else errors
        df = estimate.freedom(whitened)
        limits = self.parameter_limits(level, errors * t_quantile(df, level))
        columns = slopes.values[:, None], errors[:, None], df[:, None]
        found = Coefficients(
            list(slopes.parameters), *columns, False, limits[:, None], estimate.covariance.kind
        )
        if not self._lists_classical_errors:
            return found
        classical = np.where(np.isnan(errors), np.nan, estimate.sigma * np.linalg.norm(whitened, axis=1))
        return replace(
            found, errors=classical[:, None], covariance="classical", robust=(found.covariance, found.errors)
        )

    @property
    def _lists_classical_errors(self) -> bool:
        """The user's own expression lists the standard errors that `nls` gives and NIST certifies. Its limits, tests
        and bands follow the covariance that holds."""
        own, typed = self.estimate.covariance, self.kind == "curve" and not self.name
        return typed and self.loss == SQUARED and bool(own.tested) and own.kind != "classical"

    @cached_property
    def _profiled(self) -> dict[float, Array]:
        return {}

    @property
    def undetermined(self) -> list[str]:
        """The parameters that are lost, or that are loose and have an interval with an open end."""
        slopes, schema = self.slopes, self.design.schema
        loose = 4 * self.coefficients(schema, 0.0).errors[:, 0] > np.abs(slopes.values)
        loose &= np.isin(np.arange(len(loose)), slopes.form.shape)
        if loose.any() and (limits := self.coefficients(schema).limits) is not None:
            ends = limits[:, 0]
            loose &= (
                ~np.isfinite(ends) | (slopes.positive[:, None] & (ends * slopes.values[:, None] <= 0))
            ).any(axis=1)
        return list(compress(slopes.parameters, loose | slopes.lost))

    @property
    def _has_profile(self) -> bool:
        """A deviance has one where it is a likelihood and every row was kept."""
        if isinstance(self.loss, ExponentialFamily):
            whole = len(self.rows) == self.survey.n or (self.survey.outline and self.survey.outline.limits)
            return bool(whole) and self.estimate.covariance.kind in ("classical", "quasi")
        return self.loss == SQUARED

    def parameter_limits(self, level: float, reach: Array) -> Array:
        if not level or not self._has_profile:
            return np.asarray(self.slopes.values[:, None] + np.outer(reach, [-1, 1]))
        if self.survey.outline and (kept := self.survey.outline.limits_at(level)) is not None:
            return kept
        if level not in self._profiled:
            problem, rise = self.problem(self.rows), None
            if isinstance(self.loss, ExponentialFamily):
                problem = DevianceProblem(
                    **{f.name: getattr(problem, f.name) for f in fields(problem)}, loss=self.loss
                )
                rise = float(self.estimate.sigma * t_quantile(self.estimate.df, level)) ** 2
            self._profiled[level] = profile_limits(problem, self.slopes.values, reach, rise)
        return self._profiled[level]

    def problem(self, rows: Chunk) -> CurveProblem:
        """Least squares for this curve on some rows of positive weight."""
        return self.slopes.problem(self.design.schema, self.scale, rows)

    def refitted(self, rows: Chunk) -> "CurveModel":
        """Least squares on some of its rows, fit only to predict. Where they leave it open, it stops at a good fit."""
        if (found := polish(self.problem(rows), self.slopes.values, ROUGH)) is None:
            raise ConvergenceError("The curve has no finite value at some row of a fold.")
        slopes = replace(self.slopes, values=found.values)
        return replace(self, design=replace(self.design, terms=(slopes,), offset=slopes.filled(slopes.curve)))

    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description:
        slopes, found = self.slopes, super().describe(schema, outputs)
        fixed = [
            name for name, held in zip(slopes.parameters, slopes.lower == slopes.upper, strict=True) if held
        ]
        remarks = (
            [f"{', '.join(fixed)} {'were' if fixed[1:] else 'was'} fixed, and not fitted."] if fixed else []
        )
        if (self.rows.y.size or self.survey.outline) and self._has_profile:
            line = "The parameters' intervals follow the profile of the fit, so they need not be symmetric."
            found = replace(found, small_print=[line])
        caption = f"from {self.scale.label(outputs[0])} = {self.formula}"
        return replace(found, remarks=[*found.remarks, *remarks], captions=[caption])

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        return super().json_fields(schema) | {
            "curve": self.name or self.formula,
            "curve_formula": self.formula,
        }


def _statistics(solution: CurveSolution, survey: Survey) -> dict[str, float]:
    """R² is measured against the mean, on the scale of the fit."""
    problem, df = solution.problem, solution.df
    n, rss = problem.n, solution.rss
    with np.errstate(all="ignore"):
        unexplained = np.float64(rss) / problem.scatter
        likelihood = (survey.log_weight - n * (np.log(2 * np.pi * rss / n) + 1)) / 2
    found = {
        "n": n,
        "df_model": n - df,
        "df_residual": df,
        "rss": rss,
        "sigma": np.sqrt(solution.variance),
        "r_squared": 1 - unexplained,
        "log_likelihood": likelihood,
        "aic": 2 * (n - df + 1) - 2 * likelihood,
        "bic": np.log(n) * (n - df + 1) - 2 * likelihood,
    }
    return {name: float(value) for name, value in found.items()}


def _is_sound(data: Data, slopes: Slopes, solution: CurveSolution) -> bool:
    """Whether the classical covariance passes its tests, which the solution's own slopes serve without a refit."""
    survey, lift = data.survey, partial(slopes.touching, data.schema, IDENTITY)
    rss, size = np.array([solution.rss]), slopes.factor.shape[1]
    fitting = Fitting(data.rows, lift, size, survey, rss, solution.df, False, data.time, survey, survey.rows)
    with collect_warnings():
        return covariance_of("auto", fitting) is None


def curve_model(
    data: Data,
    solution: CurveSolution,
    curve: Expression,
    formula: str,
    covariance: str = "classical",
    scale: Scale = IDENTITY,
    name: str = "",
    heading: str = "Curve",
    remarks: Sequence[str] = (),
) -> CurveModel:
    """`curve` is the solution's expression in the schema's names. `covariance` is resolved."""
    problem, factor = solution.problem, solution.factor
    slopes = Slopes(
        curve, solution.values, problem.lower, problem.upper, problem.positive, solution.lost, factor
    )
    design, rank = Design(data.schema, (slopes,), False, slopes.filled(curve)), factor.shape[1]
    estimate = Estimate.of(np.zeros(rank), np.eye(rank), np.sqrt(solution.variance), solution.df)
    survey = data.survey
    if covariance == "auto" and rank and not scale.bends and _is_sound(data, slopes, solution):
        estimate = replace(estimate, covariance=replace(estimate.covariance, tested=True))
    elif covariance != "classical" and rank:
        touching = fit_exactly(data, design, scale, covariance)
        if (own := touching.estimate.covariance).kind == "classical":
            estimate = replace(estimate, covariance=replace(estimate.covariance, tested=own.tested))
        else:
            estimate = replace(touching.estimate, theta=Double.of(np.zeros((rank, 1))))
    statistics = _statistics(solution, survey)
    facts = [("R-squared", number(statistics["r_squared"], 8))]
    words: dict[str, Any] = {
        "heading": heading,
        "facts": facts,
        "remarks": tuple(remarks),
        "name": name,
        "formula": formula,
    }
    return CurveModel("curve", design, estimate, survey, rank, scale, statistics=statistics, **words)
