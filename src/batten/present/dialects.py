"""How each target language spells a column, an indicator and a finished formula."""

import json
import keyword
import re
import unicodedata
from collections.abc import Callable, Sequence

from batten.data.schema import SECONDS, Column, Input
from batten.errors import BattenWarning, warn

_C_WORDS = frozenset(
    [
        "alignas",
        "alignof",
        "asm",
        "auto",
        "bool",
        "break",
        "case",
        "char",
        "const",
        "constexpr",
        "continue",
        "default",
        "do",
        "double",
        "else",
        "enum",
        "extern",
        "false",
        "float",
        "for",
        "goto",
        "if",
        "inline",
        "int",
        "linux",
        "long",
        "nullptr",
        "register",
        "restrict",
        "return",
        "short",
        "signed",
        "sizeof",
        "static",
        "static_assert",
        "strcmp",
        "struct",
        "switch",
        "thread_local",
        "true",
        "typedef",
        "typeof",
        "typeof_unqual",
        "union",
        "unix",
        "unsigned",
        "void",
        "volatile",
        "while",
        "NULL",
    ]
)
_EXCEL_LENGTH = 8192
_EXCEL_1970 = 25_569


def _identifiers(columns: Sequence[Column], usable: Callable[[str], bool]) -> dict[str, str]:
    """Keep each name that the language accepts, and give the others a similar one that is free."""
    kept = {column.name for column in columns if usable(column.name) and not column.unit}
    taken, mapped = set(kept), {}
    for column in columns:
        name = column.name
        if name not in kept:
            stem = re.sub(r"[^A-Za-z0-9]+", "_", f"{name} {column.unit}s" if column.unit else name).strip("_")
            name = stem if usable(stem) else f"x_{stem}"
            while name in taken:
                name += "_"
            taken.add(name)
        mapped[column.name] = name
    return mapped


def _legend(columns: Sequence[Column], names: dict[str, str], quote: Callable[[str], str]) -> str:
    changed = (column for column in columns if names[column.name] != column.name)
    return "; ".join(
        f"{names[c.name]} is {quote(c.name)}" + (f" in {c.measure}" if c.unit else "") for c in changed
    )


def _is_boolean(column: Column) -> bool:
    return set(column.levels) <= {"false", "true"}


def _is_number(level: str) -> bool:
    return re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", level) is not None


class Python:
    def __init__(self, columns: Sequence[Column]) -> None:
        def usable(name: str) -> bool:
            return (
                name.isidentifier()
                and not keyword.iskeyword(name)
                and unicodedata.is_normalized("NFKC", name)
            )

        self.columns, self.names = columns, _identifiers(columns, usable)

    def spell(self, item: Input) -> str:
        name = self.names[item.column.name]
        if item.level is None:
            return name
        if _is_number(item.level):  # the column may hold the level as a number or as text
            return f"(({name} == {item.level}) | ({name} == {item.level!r}))"
        return f"({name} == {item.level == 'true' if _is_boolean(item.column) else item.level!r})"

    def finish(self, expressions: list[str]) -> str:
        legend = _legend(self.columns, self.names, repr)
        return ", ".join(expressions) + (f"  # {legend}" if legend else "")


def _c_string(text: str) -> str:
    safe = (
        chr(b) if 32 <= b < 127 and chr(b) not in '"\\?*' else f"\\{b:03o}"
        for b in text.encode(errors="replace")
    )
    return '"' + "".join(safe) + '"'


class C:
    def __init__(self, columns: Sequence[Column]) -> None:
        def usable(name: str) -> bool:
            return re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) is not None and name not in _C_WORDS

        self.columns, self.names = columns, _identifiers(columns, usable)

    def spell(self, item: Input) -> str:
        name = self.names[item.column.name]
        if item.level is None:
            return name
        if _is_boolean(item.column):
            return f"({name} {'!=' if item.level == 'true' else '=='} 0)"
        return f"(strcmp({name}, {_c_string(item.level)}) == 0)"

    def finish(self, expressions: list[str]) -> str:
        types = [
            "double " if not c.levels else "int " if _is_boolean(c) else "const char *" for c in self.columns
        ]
        parameters = ", ".join(kind + self.names[c.name] for kind, c in zip(types, self.columns, strict=True))
        legend = _legend(self.columns, self.names, lambda name: json.dumps(name).replace("*", "\\u002a"))
        lines = ["#include <string.h>"] * ("const char *" in types) + [f"/* {legend} */"] * bool(legend)
        for j, expression in enumerate(expressions):
            name = f"predict_{j}" if len(expressions) > 1 else "predict"
            lines += [f"double {name}({parameters}) {{", f"    return {expression};", "}"]
        return "\n".join(lines)


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, 2 * mark) + mark


class Sql:
    def __init__(self, columns: Sequence[Column]) -> None:
        for column in columns:
            if column.kind == "duration":
                warn(
                    BattenWarning(
                        f"The SQL expression expects the duration {column.name!r} as a number of seconds."
                    )
                )

    def spell(self, item: Input) -> str:
        column, name = item.column, _quoted(item.column.name, '"')
        if item.level is not None:
            value = item.level.upper() if _is_boolean(column) else _quoted(item.level, "'")
            if _is_number(item.level):
                either = f"{name} = {value} OR {name} = {item.level}"
                return f"(CASE WHEN {either} THEN 1.0 WHEN {name} IS NOT NULL THEN 0.0 END)"
            return f"(CASE WHEN {name} = {value} THEN 1.0 WHEN {name} <> {value} THEN 0.0 END)"
        if column.kind == "time":  # SQLite's spelling; other engines refuse it rather than misread it
            whole = f"strftime('%s', {name}) - ({column.origin})"
            name = f"({whole} + (strftime('%f', {name}) - strftime('%S', {name})))"
        return f"({name} / {SECONDS[column.unit]}.0)" if column.unit else name

    def finish(self, expressions: list[str]) -> str:
        return ", ".join(expressions)


def excel_cell(position: int) -> str:
    """The second-row cell of the column at a position: A2, B2, …, AA2, …"""
    letters, rest = "", position + 1
    while rest:
        rest, letter = divmod(rest - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return letters + "2"


def excel_cells(columns: Sequence[Column]) -> str:
    return ", ".join(
        f"{column.name}{' (UTC)' * bool(column.zone)} in {excel_cell(j)}" for j, column in enumerate(columns)
    )


class Excel:
    def __init__(self, columns: Sequence[Column]) -> None:
        self.cells = {column.name: excel_cell(j) for j, column in enumerate(columns)}
        for column in columns:
            if column.zone not in ("", "UTC"):
                warn(
                    BattenWarning(
                        f"A spreadsheet has no time zones, so the formula expects {column.name!r} in UTC."
                    )
                )

    def spell(self, item: Input) -> str:
        column, cell = item.column, self.cells[item.column.name]
        if item.level is not None:
            if _is_boolean(column):
                return f"IF({cell}, {'1, 0' if item.level == 'true' else '0, 1'})"
            return "EXACT(" + cell + ", " + _quoted(item.level, '"') + ")"
        if column.kind == "time":
            cell = f"({cell} - {_EXCEL_1970 + column.origin // SECONDS['day']})"
        return f"({cell}*{SECONDS['day']}/{SECONDS[column.unit]})" if column.unit not in ("", "day") else cell

    def finish(self, expressions: list[str]) -> str:
        if max(map(len, expressions)) >= _EXCEL_LENGTH:
            warn(
                BattenWarning(
                    f"The formula is over Excel's limit of {_EXCEL_LENGTH:,} characters. Lower the degree."
                )
            )
        return "\t".join("=" + expression for expression in expressions)


DIALECTS = {"python": Python, "excel": Excel, "c": C, "sql": Sql}

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


def latex_name(name: str) -> str:
    if re.fullmatch(r"[A-Za-z]\d*", name):
        return name[0] + (f"_{{{name[1:]}}}" if name[1:] else "")
    escaped = (_LATEX.get(c, "\\" + c if c in "#$%&_{}" else c) for c in " ".join(name.split()))
    return r"\text{" + "".join(escaped) + "}"
