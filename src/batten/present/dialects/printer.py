"""What every format shares: brackets, long sums, shared subexpressions, and the rules for levels."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from scipy import special

from batten.data.schema import Column
from batten.errors import InputError
from batten.terms.expression import (
    GAP,
    ONE,
    ZERO,
    Expression,
    Indicator,
    Named,
    Number,
    Operation,
    Parameter,
    Piecewise,
    Variable,
    apply,
    fold,
    horner,
    is_operation,
    walk,
)
from batten.values import frozen

SUM, PRODUCT, POWER, ATOM = range(4)
CIRCULAR = [a + name + h for name in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h")]
LONGEST_SUM = 100  # parsers limit the depth of an expression's tree
_WORTH_SHARING = 40  # characters


@frozen
class Code:
    text: str
    binding: int = ATOM
    """How tightly it holds together. A leading minus sign counts as a product."""
    floating: bool = True
    """False for what may be an integer or a truth value, whose arithmetic differs."""

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def _near_zero(x: Expression, series: list[float], elsewhere: Expression) -> Expression:
    return Piecewise(apply("abs", x), (1e-4,), (horner(x, series), elsewhere))


def _below_zero(x: Expression) -> Expression:
    return Piecewise(x, (0.0,), (ONE, ZERO))


def _modulo(a: Expression, b: Expression) -> Expression:
    """a − b·floor(a/b) would give 0 for mod(1, 0.1), where the remainder is just under 0.1.

    So b is split into halves whose products with the quotient are exact (Dekker), and a quotient that was rounded
    up to a whole number is put right.
    """
    spread = (2.0**27 + 1) * b
    high, quotient = spread - (spread - b), apply("floor", a / b)
    rest = a - high * quotient - (b - high) * quotient
    along = math.copysign(1.0, b.value) * rest if isinstance(b, Number) else rest / b
    return Piecewise(along, (0.0,), (rest + b, rest))


def _error_function(x: Expression) -> Expression:
    """Its series near 0. Elsewhere erfc(z) = exp(−z²)·p(1/(2 + z)), with p interpolated up to z = 6, where erf is 1."""
    series = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(12)]
    chebyshev = np.polynomial.chebyshev
    p = chebyshev.cheb2poly(chebyshev.chebinterpolate(lambda u: special.erfcx(80 / (11 * u + 21) - 2), 17))
    z = apply("abs", x)
    rest = 1 - apply("exp", -(z * z)) * horner((80 / (2 + z) - 21) / 11, p.tolist())
    return Piecewise(x, (-6.0, -0.5, 0.5, 6.0), (-ONE, -rest, x * horner(x * x, series), rest, ONE))


# Each operation that some language lacks, in terms of the others. A gap in an argument stays a gap.
_REWRITES: dict[str, Callable[..., Expression]] = {
    "pi": lambda: Number(math.pi),
    "log2": lambda x: apply("log", x) / math.log(2),
    "log1p": lambda x: _near_zero(x, [0, 1, -1 / 2, 1 / 3], apply("log", 1 + x)),
    "expm1": lambda x: _near_zero(x, [0, 1, 1 / 2, 1 / 6], apply("exp", x) - 1),
    "mod": _modulo,
    "erf": _error_function,
    "<": lambda a, b: _below_zero(a - b),
    ">": lambda a, b: _below_zero(b - a),
    "!=": lambda a, b: _below_zero(-apply("abs", a - b)),
    ">=": lambda a, b: 1 - _below_zero(a - b),
    "<=": lambda a, b: 1 - _below_zero(b - a),
    "==": lambda a, b: 1 - _below_zero(-apply("abs", a - b)),
    "min": lambda *values: reduce(lambda a, b: Piecewise(a - b, (0.0,), (a, b)), values),
    "max": lambda *values: reduce(lambda a, b: Piecewise(a - b, (0.0,), (b, a)), values),
}


def is_trimmed(column: Column) -> bool:
    """Whether spaces around a value can be ignored, because no level has any of its own."""
    return all(level == level.strip() for level in column.levels)


def numeric_levels(column: Column) -> dict[str, str]:
    """The levels that a table may hold as numbers, each with its shortest spelling. 2 beside 2.0 stays text."""
    short = {
        level: level.rstrip("0").rstrip(".") if "." in level else level
        for level in column.levels
        if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", level)
    }
    counts = Counter(short.values())
    return {level: text for level, text in short.items() if counts[text] == 1}


def in_comment(value: Any) -> str:
    """As JSON, with nothing that would open or close a /* comment */."""
    return json.dumps(value, default=str).replace("*", "\\u002a")


def quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, 2 * mark) + mark


class Printer:
    """Prints one set of outputs, once. A subclass spells the leaves, the pieces and the whole."""

    functions: ClassVar[Mapping[str, str]] = {}
    """A template for each operation that the language has, such as "log({})". `{}` is all the arguments."""
    local_prefix = ""
    deepest = math.inf
    """A part with this many operations inside one another is set aside, since parsers limit the nesting."""

    def __init__(
        self,
        outputs: Mapping[str, Expression],
        columns: Sequence[Column],
        digits: int = 6,
        remark: str = "",
        classes: Sequence[Any] = (),
    ) -> None:
        self.outputs, self.digits, self.remark, self.classes = outputs, digits, remark, classes
        self.columns = {column.name: column for column in columns}
        self.numeric = {column.name: numeric_levels(column) for column in columns}
        self.trimmed = {column.name for column in columns if is_trimmed(column)}
        self.taken = {name.casefold() for name in (*self.columns, *outputs)}
        self.shared: dict[str, str] = {}
        """The name of each shared subexpression, by its text, in the order of computing."""

    def meaning(self, quote: Callable[[Any], str]) -> list[str]:
        """What the outputs stand for, in a phrase for a comment. A lone target needs none."""
        if len(self.outputs) > 1:
            names = ", ".join(map(quote, self.classes or self.outputs))
            return [
                f"scores of {names}, in that order; the greatest wins" if self.classes else f"gives {names}"
            ]
        return [
            f"a score above 0 means {quote(last)}, and any other means {quote(self.classes[0])}"
            for last in self.classes[-1:]
        ]

    def write(self) -> str:
        raise NotImplementedError

    def variable(self, column: Column) -> Code:
        raise NotImplementedError

    def indicator(self, column: Column, level: str) -> Code:
        raise NotImplementedError

    def missing(self, column: Column) -> Code:
        """1 for a gap, and otherwise 0."""
        raise NotImplementedError

    def piecewise(self, x: Code, breaks: list[str], pieces: list[Code]) -> Code:
        raise NotImplementedError

    def guard(self, value: Code, categories: list[Column]) -> Code:
        """The value, or the language's gap where a category has a level that the fit never saw."""
        return value

    def known(self, column: Column) -> Code:
        """1 for any of the column's levels, and otherwise 0."""
        return self.sum([self.indicator(column, level) for level in column.levels])

    def parameter(self, name: str) -> Code:
        raise InputError(f"The parameter {name!r} has no value, so the model cannot be written as code.")

    def literal(self, value: float) -> str:
        return repr(value)

    def number(self, value: float) -> Code:
        text = self.literal(value)
        return Code(text, PRODUCT if text[0] == "-" or " " in text else ATOM)

    def as_float(self, code: Code) -> Code:
        return code if code.floating else self.product(self.number(1.0), code)

    def sum(self, parts: list[Code]) -> Code:
        if len(parts) > LONGEST_SUM:
            groups = [self.sum(parts[i : i + LONGEST_SUM]) for i in range(0, len(parts), LONGEST_SUM)]
            return self.sum([replace(group, binding=SUM) for group in groups])
        first, *rest = parts
        if not rest:
            return first
        texts = [part.within(PRODUCT) for part in rest]
        tail = "".join(f" - {text[1:]}" if text[0] == "-" else f" + {text}" for text in texts)
        return Code((first if rest[0].floating else self.as_float(first)).within(PRODUCT) + tail, SUM)

    def product(self, a: Code, b: Code, sign: str = "*") -> Code:
        return Code((a if b.floating else self.as_float(a)).within(PRODUCT) + sign + b.within(POWER), PRODUCT)

    def operation(self, node: Operation, arguments: list[Code]) -> Code:
        if node.name == "+":
            return self.sum(arguments)
        if node.name in ("*", "/"):
            return self.product(arguments[0], arguments[1], node.name)
        if node.name == "-":
            text = self.as_float(arguments[0]).within(PRODUCT)
            return Code(text[1:] if text[0] == "-" else f"-{text}", PRODUCT)
        floating = node.name not in ("abs", "floor", "min", "max", "mod")
        return Code(
            self.functions[node.name].format(", ".join(code.text for code in arguments)), ATOM, floating
        )

    def free_name(self, hint: str) -> str:
        stem = self.local_prefix + (re.sub(r"[^A-Za-z0-9]+", "_", hint).strip("_")[:40] or "u")
        name, count = stem, 1
        while name.casefold() in self.taken:
            count += 1
            name = f"{stem}{count}"
        self.taken.add(name.casefold())
        return name

    def share(self, code: Code, hint: str) -> Code:
        """Set the code aside under a name, and return what refers to it."""
        if code.text not in self.shared:
            self.shared[code.text] = self.free_name(hint)
        return Code(self.shared[code.text], ATOM, code.floating)

    def take_shared(self) -> list[tuple[str, str]]:
        """Each (name, text) set aside since the last call."""
        shared, self.shared = self.shared, {}
        return [(name, text) for text, name in shared.items()]

    def wants_name(self, node: Expression, code: Code, uses: int) -> bool:
        return uses > 1 and len(code.text) > _WORTH_SHARING

    def rewritten(self, node: Expression) -> Expression:
        """The node in the operations that the language has."""
        if isinstance(node, Operation) and node.name in _REWRITES and node.name not in self.functions:
            return _REWRITES[node.name](*node.arguments)
        return node.pieces[0] if isinstance(node, Piecewise) and not node.breaks else node

    def spell(self, node: Expression, children: list[Code]) -> Code:
        match node:
            case Number(value):
                return self.number(value)
            case Variable(name):
                return self.variable(self.columns[name])
            case Indicator(name, level):
                column = self.columns[name]
                return self.missing(column) if level == GAP else self.indicator(column, level)
            case Parameter(name):
                return self.parameter(name)
            case Piecewise(_, breaks):
                return self.piecewise(children[0], [self.exact(value) for value in breaks], children[1:])
            case Operation():
                return self.operation(node, children)
        return children[0]

    def exact(self, value: float) -> str:
        """A break or an origin, which is never rounded to `digits`."""
        return self.literal(value)

    def prepared(self, expression: Expression) -> Expression:
        """The whole tree in the operations that the language has."""

        def rebuilt(node: Expression, children: list[Expression]) -> Expression:
            same = all(new is old for new, old in zip(children, node.children, strict=True))
            return self.rewritten(node if same else node.with_children(children))

        return fold([expression], rebuilt)[0]

    def print(self, expression: Expression) -> Code:
        nodes = walk(root := self.prepared(expression))
        hints = {id(node.value): node.name for node in nodes if isinstance(node, Named)}
        uses = Counter(id(child) for node in nodes for child in node.children)
        uses.update(id(node.argument) for node in nodes if isinstance(node, Piecewise))

        depths: dict[int, int] = {}

        def visit(node: Expression, children: list[Code]) -> Code:
            code, key = self.spell(node, children), id(node)
            depth = max((1 + depths.get(id(child), 0) for child in node.children), default=0)
            if children and (key in hints or depth > self.deepest or self.wants_name(node, code, uses[key])):
                return self.share(code, hints.get(key, "u"))
            depths[key] = depth
            return code

        used = {node.name for node in nodes if isinstance(node, Indicator)}
        value = self.as_float(fold([root], visit)[0])
        closed = [c for c in self.columns.values() if c.name in used and c.levels and not c.lenient]
        return self.guard(value, closed) if closed else value

    def is_arithmetic(self) -> bool:
        """Whether the outputs need no function from a library."""
        return all(
            is_operation(node, "+", "-", "*", "/") or not isinstance(node, Operation | Piecewise)
            for node in walk(*self.outputs.values())
        )
