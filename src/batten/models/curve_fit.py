"""Fit the curve that the user names or writes out."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.curves.catalogue import Entry
from batten.curves.diagnosis import doubts, find_pole
from batten.curves.fitting import fit_expression, from_start
from batten.curves.form import Form
from batten.curves.limits import Limits
from batten.curves.marquardt import ROUGH, polish
from batten.curves.named import fit_entry
from batten.curves.reading import TypedCurve, written_for
from batten.curves.scatter import Points
from batten.curves.search import SECOND_SAMPLE, better
from batten.curves.solution import CurveSolution
from batten.curves.twins import twin_remarks
from batten.data.schema import Column, Schema
from batten.data.training import Data, in_memory
from batten.errors import BattenWarning, ConvergenceError, InputError, listing, warn
from batten.models.curve import CurveModel, curve_model
from batten.models.objective import require_one_target
from batten.rows import Chunk, require_rows
from batten.terms.calculus import evaluate
from batten.terms.domain import undefined
from batten.terms.expression import (
    Expression,
    Indicator,
    Variable,
    inputs_of,
    parameters_of,
    substitute,
    walk,
)
from batten.terms.inputs import Inputs
from batten.terms.scale import IDENTITY
from batten.wording import option

MOST_LEVELS, MOST_RANKED_LEVELS = 50, 20


def curve_rows(data: Data) -> Chunk:
    require_one_target(data)
    rows = in_memory(data.rows, "A curve")
    require_rows(len(rows.weighed()) or None)
    data.survey.centre(intercept=False)  # refuses a target whose squares overflow
    return rows


def axes(schema: Schema, most: int = MOST_LEVELS) -> tuple[Column, Column | None] | None:
    """The input of a named curve and its category, if the columns are one number and at most one category."""
    numbers = [column for column in schema.all_columns if not column.levels]
    categories = [column for column in schema.all_columns if len(column.levels) > 1]
    if len(numbers) != 1 or len(categories) > 1 or any(len(c.levels) > most for c in categories):
        return None
    return numbers[0], next(iter(categories), None)


def require_axes(schema: Schema) -> tuple[Column, Column | None]:
    if found := axes(schema):
        return found
    raise InputError(
        f"A named curve takes one numeric input, and at most one category of up to {MOST_LEVELS} levels. "
        f"The inputs are {listing(column.name for column in schema.all_columns)}. Choose with "
        f"{option('features')}, fit each group on its own with {option('by')}, or write the curve out as an expression."
    )


def _indicators(category: Column | None, inputs: Inputs) -> dict[Any, Array]:
    levels = [Indicator(category.name, level) for level in category.levels] if category else []
    return {level: inputs[level] for level in levels}


def scatter_of(schema: Schema, rows: Chunk) -> Points:
    (number, category), inputs = require_axes(schema), Inputs(schema, rows.X)
    return Points(inputs[number.name], rows.y[:, 0], rows.weights, _indicators(category, inputs))


def _category(schema: Schema, limits: Limits) -> Column | None:
    """The one whose levels get parameters of their own."""
    found = [column for column in schema.all_columns if len(column.levels) > 1]
    if len(found) > 1 or any(len(column.levels) > MOST_LEVELS for column in found):
        raise InputError(
            f"A curve takes at most one category, of up to {MOST_LEVELS} levels, and {listing(c.name for c in found)} "
            f"would be more. Choose with {option('features')}, or fit each group on its own with {option('by')}."
        )
    if not found and limits.needs_levels:
        subject = option("shared") if limits.shared is not None else repr(limits.by_level[0])
        raise InputError(
            f"{subject} is about the levels of a category, and no input is one of two or more levels. Name it in "
            f"{option('features')}, and not in {option('by')}, which fits the levels apart. If it holds numbers, "
            f"name it in {option('categories')} too."
        )
    return next(iter(found), None)


def entry_title(entry: Entry, solution: CurveSolution | None) -> str:
    """The entry's name, and the parameters that differ by level."""
    varying = ", ".join(solution.problem.form.varying) if solution else ""
    return f"{entry.name} ({varying} by level)" if varying else entry.name


@lru_cache(64)
def _in_terms_of(form: Form, name: str) -> Expression:
    return substitute(form.expression, {Variable("x"): Variable(name)})


def named_model(
    data: Data, entry: Entry, solution: CurveSolution, covariance: str = "classical"
) -> CurveModel:
    form, name = solution.problem.form, require_axes(data.schema)[0].name
    curve = _in_terms_of(form, name)
    formula = written_for(form.text, name)
    remarks = [entry.twin] if entry.twin else []
    return curve_model(
        data, solution, curve, formula, covariance, IDENTITY, entry.name, entry.heading, remarks
    )


def _about_start(solution: CurveSolution, limits: Limits) -> tuple[str, ...]:
    """Say so if the search has overruled the user's start."""
    if not limits.start or solution.problem.form.varying or limits.needs_levels:
        return ()
    rows = solution.problem.sample(SECOND_SAMPLE)
    own, best = from_start(rows, limits.start), polish(rows, solution.values, ROUGH)
    if best is None or (own is not None and not better(best, own, 1e-3)):
        return ()
    return (
        "The start led to a worse fit than the search found. To keep a parameter near its start, bound it.",
    )


def fit_named(data: Data, entry: Entry, limits: Limits, covariance: str) -> CurveModel:
    """With a category, each level has its own value of each parameter that is not shared. All share one noise."""
    scatter = scatter_of(data.schema, curve_rows(data))
    _category(data.schema, limits)
    solution = fit_entry(entry, scatter, limits)
    for doubt in doubts(solution, entry):
        warn(doubt)
    model = named_model(data, entry, solution, covariance)
    if entry.slope and solution.parameters.get(entry.slope, 0) < 0:
        limits = limits.negated(entry.slope)
    return replace(model, remarks=(*model.remarks, *_about_start(solution, limits)))


def fit_typed(data: Data, typed: TypedCurve, limits: Limits, covariance: str) -> CurveModel:
    """A name with a start, a bound or a fixed value is a parameter, even if a column has it too."""
    rows, known, target = curve_rows(data).weighed(), data.schema.places, data.targets[0]
    offered = [name for name in known if name not in limits.names] or list(known)
    numbers = [name for name in offered if not known[name][0].levels]
    curve, formula = typed.over(offered if typed.uses(offered) else numbers or offered)
    for name in inputs_of(curve):
        if known[name][0].levels:
            raise InputError(
                f"The curve uses {name!r}, which is a category, as a number. Take it out of the curve, and name it in "
                f"{option('features')} to give each level its own parameters, or in {option('by')} to fit them apart."
            )
    typed.check_spelling(curve, known, target, limits.names)
    table, scale = Inputs(data.schema, rows.X), typed.scale.named(target)
    inputs = {name: table[name] for name in inputs_of(curve)}
    _require_defined(curve, inputs, rows, np.isnan)
    try:
        levels = _indicators(_category(data.schema, limits), table)
        solution = fit_expression(curve, inputs | levels, scale.of_rows(rows)[:, 0], rows.weights, limits)
    except ConvergenceError:
        _require_defined(curve, inputs, rows, np.isinf)
        raise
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
    remarks = [f"Predictions undo {scale.label(target)} without a correction, so they estimate a median."]
    remarks = [*remarks * scale.is_curved, *_about_start(solution, limits), *twin_remarks(solution)]
    return curve_model(
        data, solution, solution.problem.form.expression, formula, covariance, scale, remarks=remarks
    )


def _require_defined(curve: Expression, inputs: dict[str, Array], rows: Chunk, fails: np.ufunc) -> None:
    """Name a row that no parameters can save. An infinite part may yet be tamed, as log(0) is in a logistic."""
    parts = [child for node in walk(curve) if parameters_of(node) for child in node.children]
    for part in (part for part in parts if part.children and not parameters_of(part)):
        if (broken := fails(evaluate(part, inputs))).any():
            at = int(broken.argmax())
            raise undefined(
                "The curve", part, {name: x[at] for name, x in inputs.items()}, int(rows.positions[at])
            )
