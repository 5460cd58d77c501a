"""Spreadsheet formulas, which read the inputs from the second row."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import ClassVar

from batten.data.schema import SECONDS, Column
from batten.errors import BattenWarning, warn
from batten.present.dialects.printer import CIRCULAR, Code, Printer, quoted
from batten.terms.conditions import is_boolean
from batten.terms.expression import Expression, Operation

LONGEST_FORMULA = 8192
DEEPEST_BRACKETS = 64
_LONGEST_PART = 2500  # no operation below joins more than three parts
_EXCEL_1970 = 25_569


def excel_cell(position: int) -> str:
    """The second-row cell of the column at a position: A2, B2, …, AA2, …"""
    letters, rest = "", position + 1
    while rest:
        rest, letter = divmod(rest - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return letters + "2"


def excel_cells(columns: Sequence[Column]) -> str:
    return ", ".join(
        f"{column.name}{(' (UTC)' if column.zone else '')} in {excel_cell(j)}"
        for j, column in enumerate(columns)
    )


def _string(text: str) -> str:
    """A literal holds at most 255 characters, and a tab or a line break would end the pasted cell."""
    parts = re.findall(r"[\x00-\x1f]|[^\x00-\x1f]{1,120}", text) or [""]
    return "&".join(f"CHAR({ord(part)})" if "" < part < " " else quoted(part, '"') for part in parts)


def _fits(formula: str) -> bool:
    steps = ({"(": 1, ")": -1}.get(part, 0) for part in re.findall(r'"[^"]*"|[()]', formula))
    return len(formula) <= LONGEST_FORMULA and max(accumulate(steps), default=0) <= DEEPEST_BRACKETS


class Excel(Printer):
    """One formula for each output where they fit, and otherwise a row of formulas with helper cells."""

    functions: ClassVar = {
        name: name.upper() + "({})"
        for name in ("exp", "log10", "sqrt", "abs", "min", "max", "pi", "erf", *CIRCULAR)
    } | {"log": "LN({})", "^": "POWER({})", "floor": "INT({})"}
    helpers, deepest = False, 50

    def cell(self, column: Column) -> str:
        return excel_cell(list(self.columns).index(column.name))

    def variable(self, column: Column) -> Code:
        cell = self.cell(column)
        if column.kind == "time":
            cell = f"({cell} - {_EXCEL_1970 + column.origin // SECONDS['day']})"
        return Code(
            f"({cell}*{SECONDS['day']}/{SECONDS[column.unit]})" if column.unit not in ("", "day") else cell
        )

    def indicator(self, column: Column, level: str) -> Code:
        cell, number = self.cell(column), self.numeric[column.name].get(level)
        if is_boolean(column):
            as_text = f'TRIM({cell})="{level}", TRIM({cell})="{int(level == "true")}"'
            return Code(f"OR(AND(ISLOGICAL({cell}), {cell}={level.upper()}), {as_text})", floating=False)
        trim = column.name in self.trimmed and "  " not in "\n".join(
            column.levels
        )  # TRIM joins inner spaces too
        same = f"EXACT({f'TRIM({cell})' if trim else cell}, {_string(level)})"
        return Code(f"OR({same}, AND(ISNUMBER({cell}), {cell}={number}))" if number else same, floating=False)

    def missing(self, column: Column) -> Code:
        cell = self.cell(column)
        return Code(f'(TRIM({cell})="")' if column.levels else f"NOT(ISNUMBER({cell}))", floating=False)

    def free_name(self, hint: str) -> str:
        return excel_cell(len(self.columns) + len(self.outputs) + len(self.shared))

    def share(self, code: Code, hint: str) -> Code:
        """In one formula a part is repeated, unless that formula is already too long."""
        return super().share(code, hint) if self.helpers or len(code.text) > LONGEST_FORMULA else code

    def _short(self, code: Code) -> Code:
        return self.share(code, "") if len(code.text) > _LONGEST_PART else code

    def wants_name(self, node: Expression, code: Code, uses: int) -> bool:
        return len(code.text) > _LONGEST_PART or super().wants_name(node, code, uses)

    def sum(self, parts: list[Code]) -> Code:
        if self.helpers and len(parts) > 2 and sum(len(part.text) + 5 for part in parts) > 3 * _LONGEST_PART:
            parts = [
                self._short(self.sum(half)) for half in (parts[: len(parts) // 2], parts[len(parts) // 2 :])
            ]
        return super().sum(parts)

    def operation(self, node: Operation, arguments: list[Code]) -> Code:
        if node.name in ("min", "max"):  # these skip a cell that holds a truth value
            first = self.operation(node, arguments[:-1]) if len(arguments) > 2 else arguments[0]
            arguments = [self.as_float(self._short(first)), self.as_float(arguments[-1])]
        return super().operation(node, arguments)

    def piecewise(self, x: Code, breaks: list[str], pieces: list[Code]) -> Code:
        """By halves, since functions nest only 64 deep."""
        if not breaks:
            return self.as_float(pieces[0])
        half = len(breaks) // 2
        left = self._short(self.piecewise(x, breaks[:half], pieces[: half + 1]))
        right = self._short(self.piecewise(x, breaks[half + 1 :], pieces[half + 1 :]))
        return Code(f"IF({self.as_float(x).text} < {breaks[half]}, {left.text}, {right.text})")

    def guard(self, value: Code, categories: list[Column]) -> Code:
        known = self._short(self.sum([self._short(self.known(column)) for column in categories]))
        return Code(f"IF({self.as_float(known).text} = {len(categories)}, {self._short(value).text}, NA())")

    def _row(self) -> list[str]:
        formulas = [self.print(expression).text for expression in self.outputs.values()]
        if len(formulas) > 1:  # N of a text is 0, which makes it a spreadsheet's comment
            formulas = [
                f"{text} + N({_string(name)})" for text, name in zip(formulas, self.outputs, strict=True)
            ]
        return ["=" + text for text in formulas + [text for _, text in self.take_shared()]]

    def write(self) -> str:
        for column in self.columns.values():
            if column.zone not in ("", "UTC"):
                warn(
                    BattenWarning(
                        f"A spreadsheet has no time zones, so the formula expects {column.name!r} in UTC."
                    )
                )
        row = self._row()
        if len(row) > len(self.outputs) or not all(map(_fits, row)):
            self.helpers = True
            row = self._row()
            first, results = len(self.columns), len(self.outputs)
            warn(
                BattenWarning(
                    f"One formula would pass Excel's limit of {LONGEST_FORMULA:,} characters or {DEEPEST_BRACKETS} "
                    f"nested brackets, so this is a row of {len(row)} formulas with tabs between them. Paste it "
                    f"into {excel_cell(first)}: the result comes first, and helper cells follow from "
                    f"{excel_cell(first + results)}. Or let `batten predict --out` write the values."
                )
            )
        return "\t".join(row)
