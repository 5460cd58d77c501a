"""SQL: one expression for a SELECT list."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar

from batten.data.schema import SECONDS, Column
from batten.errors import BattenWarning, warn
from batten.present.dialects.printer import CIRCULAR, Code, Printer, is_boolean, quoted
from batten.terms.expression import ZERO, Expression, Piecewise, is_operation

_TRUTHS = {"true": ("true", "t", "1", "1.0"), "false": ("false", "f", "0", "0.0")}
_UNDERFLOW = -600.0


def _among(key: str, texts: Sequence[str]) -> str:
    listed = ", ".join(quoted(text, "'") for text in texts)
    return f"{key} = {listed}" if len(texts) == 1 else f"{key} IN ({listed})"


class Sql(Printer):
    """What SQLite, DuckDB and PostgreSQL all read, but for dates, which are SQLite's."""

    functions: ClassVar = {
        name: name.upper() + "({})" for name in ("exp", "log10", "sqrt", "abs", "floor", *CIRCULAR)
    } | {
        "log": "LN({})",
        "^": "POWER({})",
    }
    local_prefix, deepest = "_", 50

    def literal(self, value: float) -> str:
        """With an exponent, or DuckDB reads a decimal type that overflows in a product."""
        return repr(value) + "e0" * ("e" not in repr(value))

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
        return f"({name} / {SECONDS[column.unit]}.0)"

    def variable(self, column: Column) -> Code:
        name = quoted(column.name, '"')
        return Code(self.elapsed(column, name)) if column.unit else Code(name, floating=False)

    def _holds(self, column: Column, levels: Sequence[str]) -> str:
        """Compare as text, which every engine allows whatever the column's type."""
        key = "CAST(" + quoted(column.name, '"') + " AS TEXT)"
        key = f"TRIM({key})" if column.name in self.trimmed else key
        if is_boolean(column):
            return _among(f"LOWER({key})", [text for level in levels for text in _TRUTHS[level]])
        numeric = self.numeric[column.name]
        exact = _among(key, [numeric.get(level, level) for level in levels])
        pointed = [text + "." * ("." not in text) for level in levels if (text := numeric.get(level))]
        zeros = f"RTRIM({key}, '0')"  # 2.00 becomes "2.", and 20 becomes "2", which has no point
        return f"({exact} OR {_among(zeros, pointed)})" if pointed else exact

    def indicator(self, column: Column, level: str) -> Code:
        return Code(f"(CASE WHEN {self._holds(column, [level])} THEN 1e0 ELSE 0e0 END)")

    def piecewise(self, x: Code, breaks: list[str], pieces: list[Code]) -> Code:
        tests = [f"{x.text} < {end}" for end in breaks] + [f"{x.text} >= {breaks[-1]}"]
        rows = (f"WHEN {test} THEN {self.as_float(p).text}" for test, p in zip(tests, pieces, strict=True))
        return Code(f"(CASE {' '.join(rows)} END)")

    def guard(self, value: Code, categories: list[Column]) -> Code:
        known = " AND ".join(self._holds(column, column.levels) for column in categories)
        return Code(f"CASE WHEN {known} THEN {value.text} END")

    def _selected(self, expression: Expression) -> str:
        """Shared subexpressions are columns of subqueries, each of which sees those inside it.

        LIMIT keeps a planner from copying a column's expression into each of its uses.
        """
        value = self.print(expression).text
        depths: dict[str, int] = {}
        layers = defaultdict[int, dict[str, str]](dict)
        for name, text in self.take_shared():  # as few layers as can be, since SQLite parses only about 15
            depths[name] = 1 + max((depths.get(word, 0) for word in re.findall(r"\b_\w+", text)), default=0)
            layers[depths[name]][name] = text
        source = ""
        for layer in layers.values():
            listed = ", ".join(["*"] * bool(source) + [f"{text} AS {name}" for name, text in layer.items()])
            source = f" FROM (SELECT {listed}{source} LIMIT 1) AS _shared"
        return f"(SELECT {value}{source})" if source else value

    def write(self) -> str:
        return ", ".join(map(self._selected, self.outputs.values()))


class PostgreSql(Sql):
    """Dates and intervals as PostgreSQL and DuckDB hold them."""

    def elapsed(self, column: Column, name: str) -> str:
        """Rounding to whole microseconds undoes the error of seconds since 1970 as a float."""
        seconds = f"CAST(EXTRACT(EPOCH FROM {name}) - ({column.origin}) AS DOUBLE PRECISION)"
        return f"(ROUND({seconds}*1e6) / {SECONDS[column.unit]}e6)"

    def rewritten(self, node: Expression) -> Expression:
        if is_operation(node, "exp"):  # PostgreSQL stops at an underflow, as in the tail of a peak
            return Piecewise(node.children[0], (_UNDERFLOW,), (ZERO, node))
        return super().rewritten(node)
