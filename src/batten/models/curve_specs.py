"""Fit the curve that the user names or writes out."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from batten.arrays import Array
from batten.curves.catalogue import CATALOGUE, Entry, find_entry
from batten.curves.diagnosis import doubts, find_pole
from batten.curves.fitting import NO_LIMITS, fit_expression
from batten.curves.limits import Limits
from batten.curves.named import fit_entry
from batten.curves.scatter import Scatter
from batten.curves.solution import Solution
from batten.data.schema import Column, Schema
from batten.data.training import Data, in_memory
from batten.errors import BattenWarning, InputError, listing, suggestion, warn
from batten.linear.sandwich import resolve_covariance
from batten.models.curve import CurveModel, curve_model
from batten.models.result import Result, Spec
from batten.models.term_fit import require_one_target
from batten.rows import Chunk, require_rows
from batten.terms.expression import (
    Expression,
    Indicator,
    Parameter,
    Variable,
    inputs_of,
    parameters_of,
    substitute,
)
from batten.terms.inputs import Inputs
from batten.terms.parser import parse

MOST_LEVELS = 20


def curve_rows(data: Data) -> Chunk:
    if data.classes is not None:
        raise InputError(f"A curve needs a target of numbers, and {data.targets[0]!r} holds classes.")
    require_one_target(data)
    rows = in_memory(data.rows, "A curve")
    require_rows(len(rows.weighed()) or None)
    return rows


def axes(schema: Schema) -> tuple[Column, Column | None] | None:
    """The input of a named curve and its category, if the columns are one number and at most one category."""
    numbers = [column for column in schema.all_columns if not column.levels]
    categories = [column for column in schema.all_columns if len(column.levels) > 1]
    if len(numbers) != 1 or len(categories) > 1 or any(len(c.levels) > MOST_LEVELS for c in categories):
        return None
    return numbers[0], next(iter(categories), None)


def require_axes(schema: Schema) -> tuple[Column, Column | None]:
    if found := axes(schema):
        return found
    raise InputError(
        f"A named curve takes one numeric input, and at most one category of up to {MOST_LEVELS} levels. "
        f"The inputs are {listing(column.name for column in schema.all_columns)}. Choose with features "
        "(--features), fit each group on its own with by (--by), or write the curve out as an expression."
    )


def scatter_of(schema: Schema, rows: Chunk) -> Scatter:
    (number, category), inputs = require_axes(schema), Inputs(schema, rows.X)
    levels = [Indicator(category.name, level) for level in category.levels] if category else []
    return Scatter(
        inputs[number.name], rows.y[:, 0], rows.weights, {level: inputs[level] for level in levels}
    )


def _written_for(text: str, column: str) -> str:
    name = column if re.fullmatch(r"[^\W\d][\w.]*", column) else f"`{column.replace('`', '``')}`"
    return re.sub(r"\bx\b", lambda _: name, text)


def entry_title(entry: Entry, solution: Solution | None) -> str:
    """The entry's name, and the parameters that differ by level."""
    form = solution and solution.problem.form
    pairs = zip(form.names, form.stems, strict=True) if form else ()
    varying = ", ".join(dict.fromkeys(stem for name, stem in pairs if name != stem))
    return f"{entry.name} ({varying} by level)" if varying else entry.name


def named_model(data: Data, entry: Entry, solution: Solution, covariance: str = "classical") -> CurveModel:
    form, name = solution.problem.form, require_axes(data.schema)[0].name
    curve = substitute(form.expression, {Variable("x"): Variable(name)})
    formula = _written_for(form.text, name)
    return curve_model(data, solution, curve, formula, covariance, name=entry.name, heading=entry.heading)


@dataclass(frozen=True)
class NamedCurveSpec(Spec):
    """An entry of the catalogue. With a category, each level has its own parameters, and all share one noise."""

    entry: Entry
    limits: Limits = NO_LIMITS
    covariance: str = "auto"
    blocked: bool = False

    def fit(self, data: Data) -> Result:
        covariance = resolve_covariance(self.covariance, data.grouped, self.blocked)
        solution = fit_entry(self.entry, scatter_of(data.schema, curve_rows(data)), self.limits)
        for doubt in doubts(solution, self.entry):
            warn(doubt)
        return Result.of(data, named_model(data, self.entry, solution, covariance))


@dataclass(frozen=True)
class ExpressionSpec(Spec):
    """A curve as the user wrote it. `columns` names every column of the table, to catch a misspelt one."""

    text: str
    limits: Limits = NO_LIMITS
    covariance: str = "auto"
    blocked: bool = False
    columns: Sequence[str] = ()

    def fit(self, data: Data) -> Result:
        covariance = resolve_covariance(self.covariance, data.grouped, self.blocked)
        rows = curve_rows(data)
        curve, formula = self._read(data)
        table = Inputs(data.schema, rows.X)
        inputs: dict[str, Array] = {name: table[name] for name in inputs_of(curve)}
        solution = fit_expression(curve, inputs, rows.y[:, 0], rows.weights, self.limits)
        for doubt in doubts(solution):
            warn(doubt)
        if pole := find_pole(solution):
            where = ", ".join(f"{name} = {value:.6g}" for name, value in pole.items())
            warn(
                BattenWarning(
                    f"The fitted curve is infinite among the data, at {where}. Bounds on its parameters, or "
                    "another curve, can keep the pole out of the range."
                )
            )
        return Result.of(data, curve_model(data, solution, curve, formula, covariance))

    def _read(self, data: Data) -> tuple[Expression, str]:
        """The curve and its text. Where it names no column, `x` stands for the only input."""
        known, text = data.schema.places, " ".join(self.text.split()) if "`" not in self.text else self.text
        curve = parse(self.text, known, "curve")
        names = parameters_of(curve)
        if not inputs_of(curve) and "x" in names and len(known) == 1:
            (only,) = known
            curve, text = substitute(curve, {Parameter("x"): Variable(only)}), _written_for(text, only)
        if not inputs_of(curve):
            hint = next(filter(None, (suggestion(name, known) for name in names if len(name) > 1)), "")
            raise InputError(
                f"The curve uses none of the inputs, which are {listing(known)}: "
                f"{listing(names)} would all be parameters.{hint} Write it in the columns' names."
            )
        for name in inputs_of(curve):
            if known[name][0].levels:
                raise InputError(
                    f"The curve uses {name!r}, which is a category, as a number. Fit each level on its own with "
                    "by (--by), or give a named curve the category as a second input."
                )
        self._check_spelling(
            parameters_of(curve), {*known, *self.columns} - set(data.targets), data.targets[0]
        )
        return curve, text

    def _check_spelling(self, names: Sequence[str], columns: Collection[str], target: str) -> None:
        """A parameter with a start or a bound is meant. So is `t0` or `t_half` beside a column `t`."""
        folded = {column.casefold(): column for column in sorted(columns)}
        for name in names:
            close = get_close_matches(name.casefold(), folded, n=1, cutoff=0.74)
            derived = close and re.fullmatch(rf"{re.escape(folded[close[0]])}(\d+|_\w+)", name)
            if name in self.limits.start or name in self.limits.bounds:
                continue
            if name == target or (close and not derived):
                like = (
                    "is the target's name too"
                    if name == target
                    else f"looks like the column {folded[close[0]]!r}"
                )
                warn(
                    BattenWarning(
                        f"{name!r} was fitted as a parameter, but it {like}. The parameters are "
                        f"{listing(names, 20)}. Correct the name, or give it a start if it is meant."
                    )
                )


def curve_columns(curve: str, columns: Collection[str]) -> list[str]:
    """Those of a table's columns that a curve names. A catalogue's name is no column."""
    return [] if find_entry(curve) else inputs_of(parse(_checked(curve), columns, "curve"))


def _checked(curve: str) -> str:
    if re.fullmatch(r"[\w\s–-]*", curve) and " - " not in curve:
        known = [name for entry in CATALOGUE.values() for name in (entry.name, *entry.aliases)]
        raise InputError(
            f"There is no curve called {curve!r}.{suggestion(curve, known)} The named curves are "
            f"{listing(CATALOGUE, 40)}. Or write an expression, such as 'a*exp(-b*x)'."
        )
    return curve


def curve_spec(
    curve: str,
    limits: Limits = NO_LIMITS,
    covariance: str = "auto",
    blocked: bool = False,
    columns: Sequence[str] = (),
) -> Spec:
    """The Spec of `curve=`, which is a name from the catalogue or an expression."""
    if not isinstance(curve, str):
        raise InputError(
            f"curve must be text: a curve's name, or an expression such as 'a*exp(-b*x)', not {curve!r}."
        )
    if entry := find_entry(curve):
        return NamedCurveSpec(entry, limits, covariance, blocked)
    return ExpressionSpec(_checked(curve), limits, covariance, blocked, columns)
