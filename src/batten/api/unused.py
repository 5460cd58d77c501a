"""The inputs that a model does not use: freeing its bands and flags of them, and blanking them for storage."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from batten.answers.review import Review
from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.data.filling import Filling
from batten.data.schema import Column
from batten.errors import BattenError, collect_warnings
from batten.linalg.survey import Survey, spread_out
from batten.linear.fit import Covariance
from batten.models.base import Model
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.records import rebuilt
from batten.selection.filling.searching import columns_read
from batten.terms.additive import Additive
from batten.terms.expression import ZERO
from batten.terms.lift import Lift
from batten.terms.spline import Spline

_ROWS = 200


def _unused_names(result: Result) -> set[str]:
    """A lone input counts as used, and so does a category or a time that sets the size of the noise."""
    if result.schema.count == 1 or result.running is not None:
        return set()
    if isinstance(model := result.model, TermModel) and any(
        isinstance(term, Lift) and term.basis.degree for term in model.design.terms
    ):
        return set()
    if (used := columns_read([result.model, result.shortest])) is None:
        return set()
    if result.spread is not None and result.spread.driver >= 0:
        column = result.schema.inputs[result.spread.driver].column
        used |= set() if column.kind == "number" else {column.name}
    return result.schema.places.keys() - used


def _held(term: Additive, names: Collection[str]) -> Additive:
    """The effects of these inputs become constants: their columns' means."""
    effects = list(term.effects)
    for j in range(len(effects)):
        if term.part_inputs((j,))[0] in names:
            means = term.centre[term.parts[j,]]
            level = np.zeros((2, len(means)))
            effects[j] = Spline(f"held {j}", ZERO, 0.0, 1.0, np.arange(2.0), np.r_[[means], level[:1]], level)
    return replace(term, effects=tuple(effects))


def _shortfall(whole: Model, held: Model, X: Array) -> float:
    """The factor by which `held`'s standard errors fall short of its distance from the truth, as `whole` sees it."""
    try:
        with collect_warnings(), np.errstate(all="ignore"):
            distances = np.hypot(whole.standard_errors(X), whole.mean(X) - held.mean(X))
            squares = np.square(distances / held.standard_errors(X))
    except BattenError:  # there are no standard errors
        return 1.0
    squares = squares[np.isfinite(squares)]
    return max(float(np.sqrt(squares.mean())), 1.0) if squares.size else 1.0


def _band_without(result: Result, wider: Model, names: set[str]) -> Result:
    """With `wider` averaged over the unused inputs, and widened by what those might add.

    Where they are near copies of a used input, that average loses its effect, and the model itself lies nearer.
    """
    held = averaged = rebuilt(
        wider, lambda part: _held(part, names) if isinstance(part, Additive) else part, shared=True
    )
    X = result.model.survey.points
    X = X[spread_out(len(X), _ROWS)]
    gaps = [np.linalg.norm(own.mean(X) - wider.mean(X)) for own in (held, result.model)]
    is_averaged = (reads := columns_read(held)) is not None and not reads & names
    if not is_averaged or gaps[0] > gaps[1]:
        held = result.model
    unused = [item.column.name in names for item in result.schema.inputs]
    factor = _shortfall(wider, held, X)
    at_means = _shortfall(averaged, held, X if is_averaged else np.where(unused, X.mean(axis=0), X))

    def widened(part: Any) -> Any:
        if not isinstance(part, Covariance):
            return part
        plain = np.stack([np.eye(part.whitener.shape[1])] * len(result.targets))
        return replace(part, factors=factor * (plain if part.factors is None else part.factors))

    return replace(result, wider=rebuilt(held, widened, shared=True), widening=max(factor / at_means, 1.0))


def settled(result: Result) -> Result:
    """The result with its unused inputs marked. No interval or flag then needs anything that was learnt of them."""
    if result.model.survey.unused is not None or not (names := _unused_names(result)):
        return result
    if result.wider is not None and ((reads := columns_read(result.wider)) is None or reads & names):
        result = _band_without(result, result.wider, names)
    unused = np.array([item.column.name in names for item in result.schema.inputs])

    def marked(part: Any) -> Any:
        if isinstance(part, Filling):  # a column that the model leaves out may still help to fill another
            return result.schema.filling.marked(names)
        if isinstance(part, Column) and part.name in names and part.kind != "number":
            return replace(part, unused=True)
        return replace(part, unused=unused) if isinstance(part, Survey) else part

    return rebuilt(result, marked, shared=True)


def unused_columns(result: Result) -> dict[str, Column]:
    unused = result.model.survey.unused
    pairs = () if unused is None else zip(result.schema.inputs, unused, strict=True)
    return {item.column.name: item.column for item, flag in pairs if flag}


def blanked(result: Result) -> Result:
    """Of each unused input only the name, the type and the place among the columns remain."""
    columns = unused_columns(result := settled(result))
    filling = result.schema.filling and result.schema.filling.without(columns)
    if not columns:
        return replace(result, schema=replace(result.schema, filling=filling))
    levels = [rf"(?<={re.escape(name)}\[)[^\]]*" for name, column in columns.items() if column.levels]

    def blank(part: Any) -> Any:
        if isinstance(part, Filling):
            return filling
        if isinstance(part, Survey):
            return part.blanked()
        if isinstance(part, Review) and part.centre is not None:
            return replace(part, centre=result.model.survey.masked(part.centre))
        if isinstance(part, Column) and part.name in columns:
            return part.blanked()
        if isinstance(part, Basis) and not part.degree:
            return replace(part.raw(), chebyshev=part.chebyshev)
        return re.sub("|".join(levels), "…", part) if levels and isinstance(part, str) else part

    notes = result.provenance.get("notes", ())
    notes = tuple(note for note in notes if not note.startswith(tuple(f"{name} " for name in columns)))
    return rebuilt(replace(result, provenance=result.provenance | {"notes": notes}), blank)
