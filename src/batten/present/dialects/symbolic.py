"""Text that `sympy.sympify` reads."""

import math
import re
from typing import ClassVar

from batten.data.schema import Column
from batten.present.dialects.printer import ATOM, CIRCULAR, POWER, Code, Printer
from batten.terms.expression import Operation


def _symbol(name: str) -> Code:
    """SymPy would take many a plain name, such as E, N or gamma, for one of its own."""
    return Code(name if re.fullmatch(r"[a-z]\d*", name) else f"Symbol({name!a})")


class Sympy(Printer):
    """The right side alone, as one expression. Several outputs make a list."""

    functions: ClassVar = {name: name + "({})" for name in ("exp", "log", "sqrt", "floor", *CIRCULAR)} | {
        **{name: name.title() + "({})" for name in ("abs", "min", "max", "mod")},
        "pi": "pi",
        "log10": "log({}, 10)",
        "log2": "log({}, 2)",
        "log1p": "log(1 + {})",
        "expm1": "(exp({}) - 1)",
    }

    def variable(self, column: Column) -> Code:
        return _symbol(column.name)

    def indicator(self, column: Column, level: str) -> Code:
        return _symbol(f"{column.name}[{level}]")

    def literal(self, value: float) -> str:
        """Whole numbers stay whole, so that their ratios are exact."""
        return str(int(value)) if math.fabs(value) < 1e15 and value == int(value) else repr(value)

    def as_float(self, code: Code) -> Code:
        return code

    def share(self, code: Code, hint: str) -> Code:
        return code

    def operation(self, node: Operation, arguments: list[Code]) -> Code:
        if node.name == "^":
            return Code(f"{arguments[0].within(ATOM)}**{arguments[1].within(ATOM)}", POWER)
        return super().operation(node, arguments)

    def piecewise(self, x: Code, breaks: list[str], pieces: list[Code]) -> Code:
        conditions = [*(f"{x.text} < {end}" for end in breaks), "True"]
        cases = (f"({piece.text}, {where})" for piece, where in zip(pieces, conditions, strict=True))
        return Code(f"Piecewise({', '.join(cases)})")

    def write(self) -> str:
        texts = [self.print(value).text for value in self.outputs.values()]
        return f"[{', '.join(texts)}]" if texts[1:] else texts[0]
