"""The programming languages: Python, C and JavaScript."""

import json
import keyword
import re
import unicodedata
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import numpy as np

from batten.data.schema import SECONDS, Column
from batten.errors import InputError
from batten.present.dialects.printer import ATOM, CIRCULAR, POWER, PRODUCT, SUM, Code, Printer, in_comment
from batten.terms.conditions import is_boolean
from batten.terms.expression import Number, Operation

_COMMON = ["exp", "expm1", "log", "log1p", "log10", "log2", "sqrt", "floor", *CIRCULAR]
_BOTH_WORDS = (
    "break|case|const|continue|default|do|else|enum|false|for|if|return|static|switch|true|typeof|void|while"
)
_C_WORDS = (
    f"{_BOTH_WORDS}|alignas|alignof|asm|auto|bool|char|constexpr|double|extern|float|goto|inline|int|linux|long|"
    "nullptr|register|restrict|short|signed|sizeof|static_assert|struct|thread_local|typedef|typeof_unqual|union|"
    r"unix|unsigned|volatile|NULL|NAN|INFINITY|MAXFLOAT|HUGE_VAL\w*|math_errhandling|MATH_ERR\w+|FP_[A-Z0-9]{3,}|"
    rf"M_(E|L\w+|\w*PI\w*|SQRT\w+)|is_level|local_\w*|pow|fabs|erff?|{'|'.join(_COMMON)}"
)
_JAVASCRIPT_WORDS = (
    f"{_BOTH_WORDS}|arguments|await|catch|class|debugger|delete|eval|export|extends|finally|function|implements|"
    "import|in|instanceof|interface|let|new|null|package|private|protected|public|super|this|throw|try|undefined|"
    r"var|with|yield|Date|Infinity|Math|NaN|Number|String"
)
_IS_LEVEL = """static int is_level(const char *text, const char *level, const char *padding) {
    size_t length = strlen(level);
    if (!text) return 0;
    text += strspn(text, padding);
    return strncmp(text, level, length) == 0 && text[length + strspn(text + length, padding)] == 0;
}"""


class _Language(Printer):
    """A language in which the inputs are identifiers."""

    local_prefix, deepest = "_", 120
    reserved = ""

    def usable(self, name: str) -> bool:
        return bool(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)) and not re.fullmatch(self.reserved, name)

    @cached_property
    def names(self) -> dict[str, str]:
        """Keep each name that the language accepts, and give the others a similar one that is free."""
        kept = {name for name, column in self.columns.items() if self.usable(name) and not column.unit}
        taken, mapped = set(kept), {}
        for name, column in self.columns.items():
            if name not in kept:
                stem = re.sub(r"[^A-Za-z0-9]+", "_", f"{name} {column.unit}s" if column.unit else name).strip(
                    "_"
                )
                name = stem if self.usable(stem) else f"x_{stem}"
                while name in taken:
                    name += "_"
                taken.add(name)
            mapped[column.name] = name
        return mapped

    def legend(self, quote: Callable[[str], str]) -> list[str]:
        return [
            f"{self.names[name]} is {quote(name)}" + (f" in {column.measure}" if column.measure else "")
            for name, column in self.columns.items()
            if self.names[name] != name
        ]

    def variable(self, column: Column) -> Code:
        return Code(self.names[column.name])


class Python(_Language):
    """One expression, for numbers or for arrays."""

    functions: ClassVar = {name: f"np.{re.sub('^a', 'arc', name)}({{}})" for name in _COMMON} | {
        "abs": "np.abs({})",
        "mod": "np.mod({})",
        "^": "np.power({})",
        "min": "np.minimum({})",
        "max": "np.maximum({})",
        "pi": "np.pi",
    }

    def usable(self, name: str) -> bool:
        plain = (
            name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name)
        )
        return plain and (name != "np" or self.is_arithmetic())

    def variable(self, column: Column) -> Code:
        return Code(self.names[column.name], floating=False)

    def indicator(self, column: Column, level: str) -> Code:
        name = self.names[column.name]
        native = level.title() if is_boolean(column) else self.numeric[column.name].get(level)
        as_text = f"({name} == {level!a})"
        return Code(f"(({name} == {native}) | {as_text})" if native else as_text, floating=False)

    def missing(self, column: Column) -> Code:
        name = self.names[column.name]
        as_text = f" | ({name} == None) | ({name} == '')" * bool(column.levels)
        return Code(f"(({name} != {name}){as_text})", floating=False)

    def operation(self, node: Operation, arguments: list[Code]) -> Code:
        if node.name == "^":
            base, power = self.as_float(arguments[0]), node.arguments[1]
            if isinstance(power, Number) and power.value > 0 and power.value.is_integer():
                return Code(f"{arguments[0].within(ATOM)}**{arguments[1].text}", POWER)
            arguments = [base, arguments[1]]
        if node.name in ("min", "max") and len(arguments) > 2:
            arguments = [self.operation(node, arguments[:-1]), arguments[-1]]
        return super().operation(node, arguments)

    def piecewise(self, x: Code, breaks: list[str], pieces: list[Code]) -> Code:
        tests = [f"np.less({x.text}, {end})" for end in breaks] + [
            f"np.greater_equal({x.text}, {breaks[-1]})"
        ]
        return Code(
            f"np.select([{', '.join(tests)}], [{', '.join(piece.text for piece in pieces)}], np.nan)[()]"
        )

    def guard(self, value: Code, categories: list[Column]) -> Code:
        """0*1e999 is NaN without an import, and NaN to the power 0 is 1."""
        gaps = (
            f"*(0*1e999)**(1 - {self.as_float(self.known(column)).within(PRODUCT)})" for column in categories
        )
        return Code(value.within(PRODUCT) + "".join(gaps), PRODUCT)

    def write(self) -> str:
        values = []
        for expression in self.outputs.values():
            value = self.print(expression).text
            steps = "".join(f"{name} := {text}, " for name, text in self.take_shared())
            values.append(f"({steps}{value})[-1]" if steps else value)
        notes = self.meaning(repr) + self.legend(repr) + (["np is numpy"] if not self.is_arithmetic() else [])
        return ", ".join(values) + (f"  # {'; '.join(notes)}" if notes else "")


class _Braces(_Language):
    """A function for each output, in the syntax that C and JavaScript share."""

    gap = declaration = ""

    def piecewise(self, x: Code, breaks: list[str], pieces: list[Code]) -> Code:
        tests = [f"{x.text} < {end}" for end in breaks] + [f"{x.text} >= {breaks[-1]}"]
        rows = (f"{test} ? {self.as_float(piece).text}" for test, piece in zip(tests, pieces, strict=True))
        return Code("(" + "\n        : ".join([*rows, self.gap]) + ")")

    def guard(self, value: Code, categories: list[Column]) -> Code:
        known = " && ".join(f"{self.known(column).text} > 0" for column in categories)
        return Code(f"!({known}) ? {self.gap}\n        : {value.text}", SUM)

    def comment(self) -> list[str]:
        return [
            f"/* {'; '.join(notes)} */"
            for notes in (self.meaning(in_comment), self.legend(in_comment))
            if notes
        ]

    def definitions(self, head: str, parameters: list[str], opening: list[str]) -> list[str]:
        lines = []
        for j, (output, expression) in enumerate(self.outputs.items()):
            if len(self.outputs) > 1:
                lines.append(f"/* {in_comment(output)} */")
            value = self.print(expression).text
            steps = [f"{self.declaration} {name} = {text}" for name, text in self.take_shared()]
            lines.append(
                f"{head} predict{(f'_{j}' if len(self.outputs) > 1 else '')}({', '.join(parameters)}) {{"
            )
            lines += [f"    {line};" for line in (*opening, *steps, f"return {value}")] + ["}"]
        return lines


def _c_string(text: str) -> str:
    safe = (
        chr(b) if 32 <= b < 127 and chr(b) not in '"\\?*' else f"\\{b:03o}"
        for b in text.encode(errors="replace")
    )
    return '"' + "".join(safe) + '"'


class C(_Braces):
    functions: ClassVar = {name: name + "({})" for name in (*_COMMON, "erf")} | {
        "abs": "fabs({})",
        "^": "pow({})",
    }
    reserved, local_prefix, gap, declaration = _C_WORDS, "local_", "NAN", "const double"
    real, precision = (
        "double",
        "Needs 64-bit doubles: do not change them to float, or build where double has 32 bits.",
    )

    def indicator(self, column: Column, level: str) -> Code:
        name, padding = self.names[column.name], (" " if column.name in self.trimmed else "")
        if is_boolean(column):
            true = ">" if column.lenient else "!="
            return Code(f"({name} {true if level == 'true' else '=='} 0)", floating=False)
        return Code(f'is_level({name}, {_c_string(level)}, "{padding}")', floating=False)

    def missing(self, column: Column) -> Code:
        name = self.names[column.name]
        test = (
            f"{name} < 0"
            if is_boolean(column)
            else f"!{name} || !*{name}"
            if column.levels
            else f"{name} != {name}"
        )
        return Code(f"({test})", floating=False)

    def write(self) -> str:
        parameters = [
            ("int " if is_boolean(column) else "const char *" if column.levels else f"{self.real} ")
            + self.names[name]
            for name, column in self.columns.items()
        ]
        body = self.definitions(self.real, parameters or ["void"], [])
        levels, gaps = (any(word in line for line in body) for word in ("is_level(", "NAN"))
        lines = (["#include <math.h>"] if gaps or not self.is_arithmetic() else []) + (
            ["#include <string.h>"] if levels else []
        )
        lines += [f"/* {self.precision}{(f' {self.remark}' if self.remark else '')} */", *self.comment()]
        return "\n".join(lines + ([_IS_LEVEL] if levels else []) + body)


class SingleC(C):
    """C in which no value is ever a double."""

    functions: ClassVar = {name: template.replace("(", "f(") for name, template in C.functions.items()}
    reserved = f"{_C_WORDS}|({'|'.join(_COMMON)}|pow|fabs)f"
    declaration, real, precision = "const float", "float", "All in float32."

    def literal(self, value: float) -> str:
        with np.errstate(over="ignore"):
            single = np.float32(value)
        if not np.isfinite(single):
            raise InputError(
                "A coefficient overflows float32. Express the inputs in other units, or use the c format."
            )
        return f"{single!s}f"


class JavaScript(_Braces):
    functions: ClassVar = {name: f"Math.{name}({{}})" for name in (*_COMMON, "abs", "min", "max")} | {
        "^": "Math.pow({})",
        "pi": "Math.PI",
    }
    reserved, gap, declaration = _JAVASCRIPT_WORDS, "NaN", "const"

    def as_float(self, code: Code) -> Code:
        return code

    def indicator(self, column: Column, level: str) -> Code:
        native = (
            str(int(level == "true")) if is_boolean(column) else self.numeric[column.name].get(level, level)
        )
        name = self.names[column.name]
        tests = (f"{name} === {json.dumps(text)}" for text in dict.fromkeys([level, native]))
        return Code(f"({' || '.join(tests)} ? 1 : 0)")

    def missing(self, column: Column) -> Code:
        name = self.names[column.name]
        return Code(f"({f'!{name}' if column.levels else f'Number.isNaN({name})'} ? 1 : 0)")

    def _converted(self, column: Column) -> str:
        """Text from a form becomes a number, and null or an empty text becomes a gap."""
        name = self.names[column.name]
        if column.levels:
            tidy = (".trim()" if column.name in self.trimmed else "") + (
                ".toLowerCase()" if is_boolean(column) else ""
            )
            return f"{name} = {name} == null ? null : String({name}){tidy}"
        number = f"Number(String({name}).trim() || NaN)"
        if column.kind == "time" and not column.unused:
            elapsed = f"({name}.getTime() - ({column.origin * 1000}))/{SECONDS[column.unit] * 1000}"
            number = f"{name} instanceof Date ? {elapsed} : {number}"
        return f'if (typeof {name} !== "number") {name} = {number}'

    def write(self) -> str:
        opening = [self._converted(column) for column in self.columns.values()]
        return "\n".join(self.comment() + self.definitions("function", list(self.names.values()), opening))
