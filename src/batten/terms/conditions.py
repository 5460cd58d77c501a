"""Give a formula's comparisons their meaning, once it is known which columns hold levels, truth values and dates."""

from datetime import UTC, datetime

from batten.data.columns import looks_numeric
from batten.data.schema import SECONDS, Column, Schema
from batten.errors import InputError, listing, suggestion
from batten.terms.expression import (
    COMPARISONS,
    ZERO,
    Expression,
    Indicator,
    Number,
    Operation,
    Variable,
    apply,
    fold,
    substitute,
)
from batten.values import frozen


@frozen
class Quoted(Expression):
    """A level or a date in quotes, which is compared with a column. `resolved` replaces it."""

    value: str


def is_boolean(column: Column) -> bool:
    return bool(column.levels) and set(column.levels) <= {"false", "true"}


def level_of(column: Column, value: str | float) -> str:
    """The level that some text or a number names. TRUE and FALSE are 1 and 0."""
    spelt: dict[str | float, str] = {float(level): level for level in column.levels if looks_numeric(level)}
    if is_boolean(column):
        spelt |= {1.0: "true", 0.0: "false", "TRUE": "true", "FALSE": "false"}
    level = value if value in column.levels else spelt.get(value)
    if not isinstance(level, str) or level not in column.levels:
        text = value if isinstance(value, str) else f"{value:g}"
        raise InputError(
            f"{column.name!r} has no level {text!r}.{suggestion(text, column.levels)} "
            f"Its levels are {listing(column.levels)}."
        )
    return level


def _moment(column: Column, text: str) -> Number:
    """A date in the column's own unit. One without an offset is in UTC."""
    if column.kind != "time":
        raise InputError(f"{column.name!r} holds numbers. Compare it with one, without quotes.")
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f'{text!r} is not a date. Write one as "2024-03-31" or "2024-03-31 18:00".'
        ) from None
    elapsed = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - column.origin
    return Number(elapsed / SECONDS[column.unit])


def _comparison(sign: str, sides: list[Expression], schema: Schema) -> Expression:
    for at, (side, other) in enumerate((sides, sides[::-1])):
        if isinstance(side, Variable) and isinstance(other, Quoted | Number):
            column = schema.places[side.name][0]
            if column.levels and sign in ("==", "!="):
                indicator = Indicator(column.name, level_of(column, other.value))
                return indicator if sign == "==" else 1 - indicator
            if column.levels and not (is_boolean(column) and isinstance(other, Number)):
                raise InputError(f"{column.name!r} is a category. Compare it with ==, != or %in%.")
            if isinstance(other, Quoted):
                sides[1 - at] = _moment(column, other.value)
    return apply(sign, *sides)


def resolved(expression: Expression, schema: Schema) -> Expression:
    """With an indicator for `site == "north"` and for a column of truth values, and a number for a date."""

    def visit(node: Expression, children: list[Expression]) -> Expression:
        if isinstance(node, Operation) and node.name in COMPARISONS:
            if node.name == "!=" and children[1] == ZERO and _is_truth(children[0]):
                return children[0]
            return _comparison(node.name, children, schema)
        return node.with_children(children) if children else node

    truths = {
        Variable(column.name): Indicator(column.name, "true") if "true" in column.levels else ZERO
        for column in schema.all_columns
        if is_boolean(column)
    }
    return substitute(fold([expression], visit)[0], truths)


def _is_truth(node: Expression) -> bool:
    return isinstance(node, Indicator) or (isinstance(node, Operation) and node.name in COMPARISONS)
