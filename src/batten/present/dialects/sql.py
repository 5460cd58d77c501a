"""SQL: one expression for a SELECT list."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar

from batten.data.columns import looks_numeric
from batten.data.schema import SECONDS, Column
from batten.errors import BattenWarning, warn
from batten.present.dialects.printer import CIRCULAR, POWER, Code, Printer, in_comment, quoted
from batten.present.dialects.sql_ranges import Spelt, within_range
from batten.terms.conditions import is_boolean
from batten.terms.expression import Expression, inputs_of

_TRUTHS = {"true": ("true", "t", "1", "1.0"), "false": ("false", "f", "0", "0.0")}
_WORTH_A_SUBQUERY = 100  # characters


def _double(text: str) -> str:
    """PostgreSQL computes with integers and literals as decimals, which lose a small power or quotient."""
    return f"CAST({text} AS DOUBLE PRECISION)"


def _among(key: str, texts: Sequence[str]) -> str:
    listed = ", ".join(quoted(text, "'") for text in texts)
    return f"{key} = {listed}" if len(texts) == 1 else f"{key} IN ({listed})"


class Sql(Printer):
    """What SQLite, DuckDB and PostgreSQL all read, but for dates, which are SQLite's.

    A row that has no prediction gives NULL, and never stops the query.
    """

    functions: ClassVar = {
        name: name.upper() + "({})" for name in ("exp", "log10", "sqrt", "abs", "floor", *CIRCULAR)
    } | {
        "log": "LN({})",
        "^": "POWER({})",
    }
    local_prefix, deepest = "_", 50

    def literal(self, value: float) -> str:
        """With an exponent, or DuckDB reads a decimal type that overflows in a product."""
        return repr(value) + ("e0" if "e" not in repr(value) else "")

    def elapsed(self, column: Column, name: str) -> str:
        if column.kind == "time":  # other engines refuse this spelling rather than misread it
            whole = f"strftime('%s', {name}) - ({column.origin})"
            name = f"({whole} + (strftime('%f', {name}) - strftime('%S', {name})))"
        else:
            warn(
                BattenWarning(
                    f"The SQL expression expects the duration {column.name!r} as a number of seconds."
                )
            )
        return f"({_double(name)} / {SECONDS[column.unit]}e0)"

    def variable(self, column: Column) -> Code:
        name = quoted(column.name, '"')
        return Code(self.elapsed(column, name)) if column.unit else Code(_double(name))

    def _is_number(self, column: Column) -> str:
        """False for NaN and infinity. SQLite puts text above every number, unless the text spells one.

        It reads a quoted name that is no column as text. If that name spells a number, the sign + keeps it text.
        """
        name = quoted(column.name, '"')
        test = f"{name} BETWEEN {_double('-1e308')} AND {_double('1e308')}"
        if looks_numeric(column.name):
            test += f" AND NOT (+{name} > 1e308 AND {_among(f'CAST({name} AS TEXT)', [column.name])})"
        return test

    def takes_number(self, column: Column) -> bool:
        return column.kind in ("number", "duration")

    def _holds(self, column: Column, levels: Sequence[str]) -> str:
        """Compare as text, which every engine allows whatever the column's type."""
        key = "CAST(" + quoted(column.name, '"') + " AS TEXT)"
        key = f"TRIM({key})" if column.name in self.trimmed else key
        if is_boolean(column):
            return _among(f"LOWER({key})", [text for level in levels for text in _TRUTHS[level]])
        numeric = self.numeric[column.name]
        exact = _among(key, [numeric.get(level, level) for level in levels])
        pointed = [
            text + ("." if "." not in text else "") for level in levels if (text := numeric.get(level))
        ]
        zeros = f"RTRIM({key}, '0')"  # 2.00 becomes "2.", and 20 becomes "2", which has no point
        return f"({exact} OR {_among(zeros, pointed)})" if pointed else exact

    def indicator(self, column: Column, level: str) -> Code:
        return Code(_double(f"CASE WHEN {self._holds(column, [level])} THEN 1 ELSE 0 END"))

    def missing(self, column: Column) -> Code:
        name = quoted(column.name, '"')
        known = self._is_number(column) if self.takes_number(column) else f"TRIM(CAST({name} AS TEXT)) <> ''"
        return Code(_double(f"CASE WHEN {known} THEN 0 ELSE 1 END"))

    def piecewise(self, x: Code, breaks: list[str], pieces: list[Code]) -> Code:
        tests = [f"{x.text} < {end}" for end in breaks] + [f"{x.text} >= {breaks[-1]}"]
        rows = (f"WHEN {test} THEN {self.as_float(p).text}" for test, p in zip(tests, pieces, strict=True))
        return Code(_double(f"CASE {' '.join(rows)} END"))

    def wants_name(self, node: Expression, code: Code, uses: int) -> bool:
        return uses > 1 and len(code.text) > _WORTH_A_SUBQUERY

    def prepared(self, expression: Expression) -> Expression:
        return within_range(super().prepared(expression))

    def spell(self, node: Expression, children: list[Code]) -> Code:
        if isinstance(node, Spelt):
            return Code(node.template.format(*(child.within(POWER) for child in children)))
        return super().spell(node, children)

    def _selected(self, expression: Expression) -> str:
        """Shared subexpressions are columns of a chain of tables, each of which sees those before it.

        LIMIT keeps a planner from copying a column's expression into each of its uses.
        """
        value = self.print(expression).text
        depths: dict[str, int] = {}
        layers = defaultdict[int, list[str]](list)
        for name, text in self.take_shared():
            depths[name] = 1 + max((depths.get(word, 0) for word in re.findall(r"\b_\w+", text)), default=0)
            layers[depths[name]].append(f"{text} AS {name}")
        tables, source = list[str](), ""
        for depth, layer in layers.items():
            listed = ", ".join(["*", *layer] if source else layer)
            tables.append(f"_step{depth} AS (SELECT {listed}{source} LIMIT 1)")
            source = f" FROM _step{depth}"
        if tables:
            value = f"(WITH {', '.join(tables)} SELECT {value}{source})"
        used = set(inputs_of(expression))
        known = " AND ".join(
            self._holds(column, column.levels) if column.levels else self._is_number(column)
            for column in self.columns.values()
            if column.name in used and not column.lenient and (column.levels or self.takes_number(column))
        )
        return f"CASE WHEN {known} THEN {value} END" if known else value

    def write(self) -> str:
        values = list(map(self._selected, self.outputs.values()))
        if len(values) > 1:
            names = (quoted(name, '"') for name in self.outputs)
            return ", ".join(f"{value} AS {name}" for value, name in zip(values, names, strict=True))
        return "".join([*values, *(f" /* {note} */" for note in self.meaning(in_comment))])


class PostgreSql(Sql):
    """Dates and intervals as PostgreSQL and DuckDB hold them."""

    def elapsed(self, column: Column, name: str) -> str:
        """Rounding to whole microseconds undoes the error of seconds since 1970 as a float."""
        seconds = _double(f"EXTRACT(EPOCH FROM {name}) - ({column.origin})")
        return f"(ROUND({seconds}*1e6) / {SECONDS[column.unit]}e6)"

    def takes_number(self, column: Column) -> bool:
        return column.kind == "number"
