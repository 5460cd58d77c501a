"""The formats that people read: plain text and LaTeX."""

import re
from typing import ClassVar

from batten.data.schema import Column
from batten.present.dialects.printer import ATOM, POWER, PRODUCT, SUM, Code, Printer
from batten.terms.expression import (
    COMPARISONS,
    OPERATIONS,
    ZERO,
    Expression,
    Number,
    Operation,
    Piecewise,
    Variable,
)

_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


def text_name(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def latex_name(name: str) -> str:
    if re.fullmatch(r"[A-Za-z]\d*", name):
        return name[0] + (f"_{{{name[1:]}}}" if name[1:] else "")
    escaped = (_ESCAPES.get(c, "\\" + c if c in "#$%&_{}" else c) for c in " ".join(name.split()))
    return r"\text{" + "".join(escaped) + "}"


def is_shift(node: Expression) -> bool:
    """Whether this is an input less a round origin, which is written in full. A fitted one is rounded."""
    match node:
        case Operation("+", [Variable(), Number(origin)]):
            return float(f"{origin:.13g}") == origin
    return False


class Text(Printer):
    functions: ClassVar = {name: name + "({})" for name in OPERATIONS} | {"pi": "pi"}
    signs: ClassVar[dict[str, str]] = {}
    """The comparisons that are not written as in a formula."""

    def name(self, name: str) -> str:
        return text_name(name)

    def variable(self, column: Column) -> Code:
        return Code(self.name(column.name))

    def parameter(self, name: str) -> Code:
        return Code(self.name(name))

    def indicator(self, column: Column, level: str) -> Code:
        return Code(f"{text_name(column.name)}[{level}]")

    def as_float(self, code: Code) -> Code:
        return code

    def literal(self, value: float) -> str:
        return f"{value:.{self.digits}g}"

    def exact(self, value: float) -> str:
        return f"{value:.15g}"

    def operation(self, node: Operation, arguments: list[Code]) -> Code:
        if is_shift(node) and isinstance(origin := node.arguments[1], Number):
            return self.sum([arguments[0], Code(self.exact(origin.value), PRODUCT)])
        if node.name in COMPARISONS:
            sides = zip(node.arguments, arguments, strict=True)
            a, b = (self.exact(side.value) if isinstance(side, Number) else code.text for side, code in sides)
            return Code(f"({a} {self.signs.get(node.name, node.name)} {b})")
        if node.name == "^":
            return Code(f"{arguments[0].within(ATOM)}^{arguments[1].within(ATOM)}", POWER)
        return super().operation(node, arguments)

    def ranges(self, x: Code, breaks: list[str]) -> list[str]:
        lows = ["", *(f"{start} {self.signs.get('<=', '<=')} " for start in breaks)]
        return [
            low + x.text + high for low, high in zip(lows, [*(f" < {b}" for b in breaks), ""], strict=True)
        ]

    def piecewise(self, x: Code, breaks: list[str], pieces: list[Code]) -> Code:
        rows = zip(self.ranges(x, breaks), pieces, strict=True)
        return Code("".join(f"\n    if {where}: {piece.text}" for where, piece in rows), SUM)

    def wants_name(self, node: Expression, code: Code, uses: int) -> bool:
        return isinstance(node, Piecewise) or super().wants_name(node, code, uses)

    def free_name(self, hint: str) -> str:
        name, count = hint, 1
        while name.casefold() in self.taken:
            count += 1
            name = f"{hint}{count}"
        self.taken.add(name.casefold())
        return self.name(name)

    def equations(self) -> list[str]:
        return [
            f"{self.name(name)} = {'0.0' if value == ZERO else self.print(value).text}"
            for name, value in self.outputs.items()
        ]

    def write(self) -> str:
        lines = self.equations()
        lines += [f"where {name} = {text}".replace("= \n", "=\n") for name, text in self.take_shared()]
        lines += [f"with {text_name(c.name)} in {c.measure}" for c in self.columns.values() if c.measure]
        return "\n".join(lines)


class Latex(Text):
    functions: ClassVar = {name: rf"\operatorname{{{{{name}}}}}({{}})" for name in OPERATIONS} | {
        **{
            name: rf"\{name}({{}})"
            for name in ("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh", "min", "max")
        },
        **{f"a{name}": rf"\arc{name}({{}})" for name in ("sin", "cos", "tan")},
        "pi": r"\pi",
        "log": r"\ln({})",
        "log10": r"\log_{{10}}({})",
        "log2": r"\log_{{2}}({})",
        "sqrt": r"\sqrt{{{}}}",
        "abs": r"\left|{}\right|",
        "floor": r"\lfloor {} \rfloor",
    }
    signs: ClassVar = {"<=": r"\leq", ">=": r"\geq", "==": "=", "!=": r"\neq"}

    def name(self, name: str) -> str:
        return latex_name(name)

    def indicator(self, column: Column, level: str) -> Code:
        return Code(latex_name(f"{column.name}[{level}]"))

    def literal(self, value: float) -> str:
        return re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", super().literal(value))

    def operation(self, node: Operation, arguments: list[Code]) -> Code:
        match node.name, arguments:
            case "*", [a, b]:
                return self.product(a, b, r" \cdot " if re.match(r"\d|\\frac", b.within(POWER)) else r"\,")
            case "/", [a, b]:
                return Code(rf"\frac{{{a.text}}}{{{b.text}}}", POWER)
            case "^", [a, b]:
                return Code(f"{a.within(ATOM)}^{{{b.text}}}", POWER)
        return super().operation(node, arguments)

    def piecewise(self, x: Code, breaks: list[str], pieces: list[Code]) -> Code:
        rows = (
            f"{piece.text} & {where}" for where, piece in zip(self.ranges(x, breaks), pieces, strict=True)
        )
        return Code("\\begin{cases}\n" + " \\\\\n".join(rows) + "\n\\end{cases}", SUM)

    def write(self) -> str:
        lines = self.equations()
        lines += [f"{name} = {text}" for name, text in self.take_shared()]
        lines += [latex_name(f"{c.name} in {c.measure}") for c in self.columns.values() if c.measure]
        return " \\\\\n".join(lines)
