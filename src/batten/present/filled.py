"""What stands in for gaps and levels: as lines under an equation, and as part of exported code."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from batten.data.filling import Clue, EffectFill, Filling, LevelFill, NumberFill
from batten.data.schema import Column, Schema
from batten.present.export import export
from batten.terms.expression import (
    GAP,
    ZERO,
    Expression,
    Indicator,
    Named,
    Number,
    Piecewise,
    Variable,
    apply,
    inputs_of,
    substitute,
    total,
)


def _unless_missing(name: str, value: Expression, otherwise: Expression) -> Expression:
    return Piecewise(Indicator(name, GAP), (0.5,), (value, otherwise))


def _clue(clue: Clue, columns: Sequence[Column], exact: bool) -> Expression:
    """As it is read, without its centre; or `exact`, as it is computed."""
    column = columns[clue.column]
    if clue.level is not None:
        return Indicator(column.name, column.levels[clue.level]) - clue.centre * exact
    value: Expression = Variable(column.name)
    if clue.floor is not None:
        value = apply("log", apply("max", value, clue.floor) if exact else value)
    return _unless_missing(column.name, value - clue.centre, ZERO) if exact else value


def _guess(fill: NumberFill, columns: Sequence[Column], exact: bool) -> Expression:
    if not fill.clues:
        return Number(fill.guess(np.empty((1, 0)))[0])
    pairs = list(zip(fill.clues, fill.slopes, strict=True))
    constant = fill.centre - (0 if exact else sum(slope * clue.centre for clue, slope in pairs))
    value = total([constant, *(slope * _clue(clue, columns, exact) for clue, slope in pairs)])
    value = apply("exp", value) if fill.logged else value
    return apply("min", apply("max", value, fill.low), fill.high) if exact else value


def _changes(filling: Filling, at: int) -> Iterator[tuple[Expression, Expression]]:
    """Each of the model's inputs that a column gives, in terms of the table's columns."""
    column, fill = filling.columns[at], filling.fills[at]
    name, each = column.name, [Indicator(column.name, level) for level in (*column.levels, GAP)]
    if isinstance(fill, NumberFill):
        filled = _unless_missing(name, Variable(name), _guess(fill, filling.columns, True))
        yield Variable(name), Named(f"{name} filled", filled)
        if fill.flag:
            yield from ((Indicator(fill.flag, "yes"), each[-1]), (Indicator(fill.flag, "no"), 1 - each[-1]))
    elif isinstance(fill, EffectFill):
        for output, effects in zip(fill.names, fill.effects.T.tolist(), strict=True):
            yield Variable(output), Named(output, total(a * b for a, b in zip(effects, each, strict=True)))
    elif isinstance(fill, LevelFill):
        unseen = Named(f"{name} unseen", 1 - total(each[j] for j in np.flatnonzero(fill.places >= 0)))
        for place, (level, share) in enumerate(zip(fill.levels, fill.shares.tolist(), strict=True)):
            members = (each[j] for j in np.flatnonzero(fill.places == place))
            yield Indicator(name, level), total([*members, share * unseen])


def _sources(filling: Filling, expressions: Sequence[Expression]) -> list[int]:
    used = set(inputs_of(*expressions))
    return [at for at, own in enumerate(filling.outputs) if any(column.name in used for column in own)]


def as_code(
    expressions: Sequence[Expression], schema: Schema
) -> tuple[Sequence[Expression], Sequence[Column]]:
    """The expressions in the columns of the user's table, with those columns.

    Code fills gaps only if the model's own columns needed filling or pooling. Otherwise a gap gives a gap.
    """
    filling: Filling | None = schema.filling
    if filling is None:
        return expressions, schema.all_columns
    sources = _sources(filling, expressions)
    if not any(filling.fills[at].gaps or not filling.keeps(at) for at in sources):
        return expressions, filling.columns
    changes: dict[Any, Expression] = {leaf: value for at in sources for leaf, value in _changes(filling, at)}
    columns = [replace(column, lenient=not filling.drops) for column in filling.columns]
    return [substitute(expression, changes) for expression in expressions], columns


def fill_lines(expressions: Sequence[Expression], schema: Schema) -> list[str]:
    """One for each input of the equation that had gaps, or whose levels were pooled or shrunk."""
    filling, lines, used = schema.filling, [], set(inputs_of(*expressions))
    for at in () if filling is None else _sources(filling, expressions):
        column, fill = filling.columns[at], filling.fills[at]
        if isinstance(fill, NumberFill) and fill.gaps and column.name in used:
            left, _, right = export({column.name: _guess(fill, filling.columns, False)}, ()).partition(" = ")
            lines.append(f"where {left} is missing, use {right}")
        elif isinstance(fill, EffectFill):
            lines.append(
                f"where {', '.join(fill.names)} is the shrunken effect of each of the {fill.seen.sum():,} levels of "
                f"{column.name}, and 0 for a new one"
            )
        elif isinstance(fill, LevelFill) and fill.pooled:
            lines.append(f"where {column.name}[{fill.levels[-1]}] stands for {fill.pooled:,} rare levels")
    return lines
