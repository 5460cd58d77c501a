"""The model of a law: a curve whose form was searched for."""

import math
import re
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from batten.arrays import Array, Matrix
from batten.curves.form import Form
from batten.curves.marquardt import polish
from batten.curves.problem import CurveProblem
from batten.data.schema import Column, Schema
from batten.data.training import Data
from batten.kernels.law_twin import FREE, TERM
from batten.laws.estimates import Unrounded, bias, rounded_places, smearing, unrounded
from batten.laws.fitting import Fitted, Fitter
from batten.laws.writing import Writer, round_text
from batten.linear.statistics import t_quantile
from batten.models.base import Coefficients, Description
from batten.models.curve import CurveModel, curve_model
from batten.models.curve_fit import curve_rows
from batten.records import BY_KIND, stored
from batten.tables import Table, number
from batten.terms.calculus import evaluate
from batten.terms.expression import (
    Expression,
    Indicator,
    Number,
    Operation,
    Parameter,
    Variable,
    apply,
    substitute,
    total,
)
from batten.terms.inputs import Inputs
from batten.terms.parser import parse
from batten.terms.scale import IDENTITY, LOG, VALUE, Scale
from batten.values import frozen

_LOG_OF_MINUS = Scale.of(apply("log", -VALUE), "log(-{})")


@stored("rounded", "name value estimate std_error low high")
@frozen
class Rounded:
    """A constant that is held at a round `value`, beside its free estimate and that one's 95% interval."""

    name: str
    value: str
    estimate: float
    std_error: float
    low: float
    high: float


def _times(factor: float, law: Expression) -> Expression:
    """With the factor in each leading coefficient."""
    match law:
        case Operation("+", terms) if factor != 1:
            return total(_times(factor, term) for term in terms)
        case Operation("*" | "/" | "-" as name, [first, *rest]) if factor != 1:
            return apply(name, _times(factor, first), *rest)
    return Number(factor) * law


@stored("law", " ".join(f"{key}={own}" for key, own in BY_KIND[CurveModel].keys.items()) + " rounded")
@frozen
class LawModel(CurveModel):
    """Under relative noise, the curve is the logarithm of a law or a named curve, and is fitted to the target's."""

    rounded: tuple[Rounded, ...] = ()

    @staticmethod
    def of(model: CurveModel, rounded: tuple[Rounded, ...] = ()) -> "LawModel":
        parts: dict[str, Any] = {item.name: getattr(model, item.name) for item in fields(CurveModel)}
        return replace(LawModel(**parts), kind="law", rounded=rounded)

    def _expression(self, curve: Expression) -> Expression:
        if not self.scale.bends:
            return super()._expression(curve)
        (size,) = curve.children
        return _times(self.scale.factor, size if self.scale.forward == LOG.forward else -size)

    def mean(self, X: Matrix) -> Array:
        """The law holds where it changes sign, though its logarithm does not."""
        values = super().mean(X)
        if self.scale.bends and (lost := np.flatnonzero(np.isnan(values[:, 0]))).size:
            values[lost, 0] = evaluate(
                self._expression(self.design.offset), Inputs(self.design.schema, X[lost])
            )
        return values

    def title(self, targets: str) -> str:
        return f"{self.heading} for {targets}"

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients:
        """A law whose every constant is round has none."""
        if self.size:
            return super().coefficients(schema, level)
        none = np.zeros((0, 1))
        return Coefficients([], none, none, none, False, None, self.estimate.covariance.kind)

    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description:
        found, target = super().describe(schema, outputs), outputs[0]
        remarks = [line for line in found.remarks if self.size or "fixed, and not fitted" not in line]
        small_print = list(found.small_print)
        if self.scale.bends:
            small_print.append(f"The noise grows with {target}, so the fit is to its logarithm.")
        if self.scale.is_corrected:
            remarks.append(
                f"The coefficients give the median of {target}. The equation gives the mean, which is "
                f"{self.scale.factor - 1:.1%} more."
            )
        rows = [
            [own.name, own.value, *map(number, (own.estimate, own.low, own.high))] for own in self.rounded
        ]
        headers = ["constant", "held at", "free estimate", "95% low", "95% high"]
        tables = [Table("Rounded, as the data allow", headers, rows)] if rows else []
        form = [f"from {target} = {self.formula}"] if self.size and self.classes is None else []
        moves = ((number(own.estimate, 3), own.value) for own in self.rounded)
        held = ", ".join(f"{free} to {value}" for free, value in moves if free != value)
        return replace(
            found,
            sections=[*tables, *found.sections],
            remarks=remarks,
            small_print=small_print,
            captions=form + [f"Rounded, as the data allow: {held}."] * (bool(held) and not self.is_exact),
        )

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        return super().json_fields(schema) | {"rounded": [vars(own).copy() for own in self.rounded]}


def in_logarithms(model: CurveModel, data: Data) -> tuple[CurveModel, Array] | None:
    """A curve refitted to the logarithm of a positive target, and each row's prediction by the fit without it."""
    rows, scale = curve_rows(data), LOG.named(data.targets[0])
    slopes = replace(model.slopes, curve=substitute(scale.forward, {VALUE: model.slopes.curve}))
    solution = polish(problem := slopes.problem(data.schema, scale, rows), slopes.values)
    if solution is None or not solution.converged:
        return None
    words = model.name, model.heading, model.remarks
    found = LawModel.of(curve_model(data, solution, slopes.curve, model.formula, "classical", scale, *words))
    gaps, left_out = (
        problem.y - problem.fitted(solution.values),
        solution.left_out() / np.sqrt(rows.full_weights),
    )
    factor = smearing(gaps, rows.full_weights / rows.full_weights.mean(), solution.df)
    return replace(found, kind="curve", scale=scale.corrected(factor)), factor * np.exp(problem.y - left_out)


def _shown(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


@frozen
class Statement:
    """A fitted law in the names of its `numbers` and `categories`, which follow the rows of its table."""

    fitted: Fitted
    numbers: Sequence[str]
    categories: Sequence[Column]
    taken: Sequence[str]

    @property
    def writer(self) -> Writer:
        return Writer(self.fitted.law, self.fitted.table, self.taken)

    @property
    def formula(self) -> str:
        return self.writer.text.format(*map(_shown, self.numbers))

    def _expression(self) -> tuple[Expression, dict[str, float]]:
        """The law, and its parameters' values."""
        writer, stand_ins = self.writer, [f"x_{j}" for j in range(len(self.numbers))]
        changes: dict[Expression, Expression] = {
            Variable(own): Variable(name) for own, name in zip(stand_ins, self.numbers, strict=True)
        }
        values = dict(writer.parameters)
        for letter, (at, factors) in writer.levels.items():
            column, first = self.categories[at], values.pop(letter)
            names = [f"{letter}[{level}]" for level in column.levels]
            values |= zip(names, (first * np.r_[1, factors]).tolist(), strict=True)
            pairs = zip(names, column.levels, strict=True)
            changes[Parameter(letter)] = total(
                Parameter(name) * Indicator(column.name, level) for name, level in pairs
            )
        return substitute(parse(writer.text.format(*stand_ins), stand_ins, "curve"), changes), values

    def _name(self, own: Unrounded) -> str:
        law, writer = self.fitted.law, self.writer
        if law.kinds[own.row] != TERM:
            return f"power of {writer.part(own.row).format(*map(_shown, self.numbers))}"
        alone = len(law.terms) == 1
        term = writer.part(own.row).format(*map(_shown, self.numbers))
        if own.column:
            return f"exponent of {_shown(self.numbers[own.column - 1])}" + f" in {term}" * (not alone)
        return "coefficient" + f" of {term}" * (not alone)

    def rounded(self) -> tuple[Rounded, ...]:
        """Each as the equation has it, where a sum was multiplied through."""
        fitted, written, found = self.fitted, self.writer.law.values, []
        for own in unrounded(fitted):
            t = float(t_quantile(np.array(own.df), 0.95))
            if value := float(written[own.row, own.column]):
                turned = math.isclose(value, -own.value) and not own.column
                estimate, reach = -own.estimate if turned else own.estimate + value - own.value, t * own.error
                limits = estimate - reach, estimate + reach
                found.append(Rounded(self._name(own), round_text(value), estimate, own.error, *limits))
        return tuple(found)

    def freed(self, outermost: bool = False) -> "Statement":
        """With its round constants free, or only its `outermost` coefficients, if it can be fitted so."""
        law, table = self.fitted.law, self.fitted.table
        powers, coefficients = rounded_places(self.fitted)
        freed = coefficients & (law.parents == 0)[:, None] if outermost else powers | coefficients
        states = np.where(freed, FREE, law.states)
        return replace(self, fitted=Fitter(table).closely(law.with_values(law.values, states)) or self.fitted)

    def model(self, data: Data, covariance: str = "classical", corrected: bool = True) -> CurveModel | None:
        """Least squares on all of the rows, or None if the law fails at one. `covariance` is resolved."""
        (law, values), rows, scale = self._expression(), curve_rows(data).weighed(), IDENTITY
        fixed = () if values else ("factor",)
        if fixed:  # a curve has a parameter
            law, values = Parameter(fixed[0]) * law, {fixed[0]: 1.0}
        if self.fitted.law.relative:
            scale = (LOG if self.fitted.table.y[0] > 0 else _LOG_OF_MINUS).named(data.targets[0])
        form, inputs = Form(substitute(scale.forward, {VALUE: law}), fixed), Inputs(data.schema, rows.X)
        start, reach = np.array([values[name] for name in form.names]), 0.0 if fixed else np.inf
        root = None if rows.weights is None else np.sqrt(rows.weights)
        problem = CurveProblem(
            form,
            dict(inputs.items()),
            scale.to(rows.y[:, 0]),
            root,
            start - reach,
            start + reach,
            np.zeros(len(start), bool),
        )
        if (solution := polish(problem, start)) is None:
            return None
        model = curve_model(data, solution, form.expression, self.formula, covariance, scale, heading="Law")
        return replace(model, scale=scale.corrected(bias(self.fitted))) if corrected else model
