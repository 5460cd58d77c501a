"""An immutable tree that states any model, built with Python's operators.

    rate = Parameter("top") * Variable("dose") / (Parameter("half") + Variable("dose"))

`calculus` evaluates and differentiates a tree, `stored` turns it to and from JSON, and `parser` reads it from text.
Nothing here recurses, and a node that is used twice is visited once.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import eq, ge, gt, le, lt, ne
from typing import Any, TypeVar

import numpy as np
from scipy import special

from batten.errors import InputError
from batten.values import frozen

T = TypeVar("T")


class Expression:
    """The base of every node. The operators drop zeros and ones, and otherwise keep the order as written."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to these operators

    @property
    def children(self) -> tuple["Expression", ...]:
        return ()

    def with_children(self, children: Sequence["Expression"]) -> "Expression":
        return self

    def __add__(self, other: "Operand") -> "Expression":
        return total([self, other])

    def __radd__(self, other: "Operand") -> "Expression":
        return total([other, self])

    def __sub__(self, other: "Operand") -> "Expression":
        return total([self, -lifted(other)])

    def __rsub__(self, other: "Operand") -> "Expression":
        return total([other, -self])

    def __mul__(self, other: "Operand") -> "Expression":
        return apply("*", self, other)

    def __rmul__(self, other: "Operand") -> "Expression":
        return apply("*", other, self)

    def __truediv__(self, other: "Operand") -> "Expression":
        return apply("/", self, other)

    def __rtruediv__(self, other: "Operand") -> "Expression":
        return apply("/", other, self)

    def __pow__(self, other: "Operand") -> "Expression":
        return apply("^", self, other)

    def __rpow__(self, other: "Operand") -> "Expression":
        return apply("^", other, self)

    def __neg__(self) -> "Expression":
        return apply("-", self)


Operand = Expression | float


@frozen
class Number(Expression):
    value: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", float(self.value))


@frozen
class Variable(Expression):
    """A numeric input, by its column's name. A date is a count of the column's unit from its origin."""

    name: str


@frozen
class Parameter(Expression):
    name: str


GAP = "\0"
"""In exported code, the level of any column that a gap has."""


@frozen
class Indicator(Expression):
    """1 where the category `name` has this level, and otherwise 0."""

    name: str
    level: str


@frozen
class Operation(Expression):
    """An entry of `OPERATIONS` applied to arguments. Build it with `apply` or with the operators."""

    name: str
    arguments: tuple[Expression, ...]

    def __post_init__(self) -> None:
        if self.name not in OPERATIONS:
            raise InputError(f"There is no operation {self.name!r}.")
        count, given = OPERATIONS[self.name].count, len(self.arguments)
        if given < 2 if count is None else given != count:
            wanted = (
                "two or more arguments" if count is None else f"{count} argument{('s' if count != 1 else '')}"
            )
            raise InputError(f"{self.name} takes {wanted}, not {given}.")

    @property
    def children(self) -> tuple[Expression, ...]:
        return self.arguments

    def with_children(self, children: Sequence[Expression]) -> Expression:
        return apply(self.name, *children)


@frozen
class Piecewise(Expression):
    """`pieces[i]` where `breaks[i - 1] <= argument < breaks[i]`. The first and last pieces have no end."""

    argument: Expression
    breaks: tuple[float, ...]
    pieces: tuple[Expression, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "breaks", tuple(map(float, self.breaks)))
        object.__setattr__(self, "pieces", tuple(map(lifted, self.pieces)))
        rising = all(a < b for a, b in pairwise((-math.inf, *self.breaks, math.inf)))
        if not rising or len(self.pieces) != len(self.breaks) + 1:
            raise InputError(
                "A piecewise expression needs rising, finite breaks, and one more piece than breaks."
            )

    @property
    def children(self) -> tuple[Expression, ...]:
        return (self.argument, *self.pieces)

    def with_children(self, children: Sequence[Expression]) -> Expression:
        if all(piece == ZERO for piece in children[1:]):
            return ZERO
        return Piecewise(children[0], self.breaks, tuple(children[1:]))


@frozen
class Named(Expression):
    """A shared subexpression, which exported code computes once. The name is a hint, and need not be unique."""

    name: str
    value: Expression

    @property
    def children(self) -> tuple[Expression, ...]:
        return (self.value,)

    def with_children(self, children: Sequence[Expression]) -> Expression:
        return children[0] if isinstance(children[0], Number) else replace(self, value=children[0])


@frozen
class Rule:
    count: int | None
    """The number of arguments, or None for two or more."""
    compute: Callable[..., Any]


def _chained(step: Callable[[Any, Any], Any]) -> Rule:
    return Rule(None, lambda *values: functools.reduce(step, values))


def _compared(test: Callable[[Any, Any], Any]) -> Rule:
    """1 or 0, and NaN where either side is."""
    return Rule(2, lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, test(a, b)))


COMPARISONS = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}
_CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_PLAIN = ("exp", "expm1", "log", "log1p", "log10", "log2", "sqrt", "abs", "floor", *_CIRCULAR)
OPERATIONS: dict[str, Rule] = {
    "+": _chained(np.add),
    "-": Rule(1, np.negative),  # a - b is a + (-b), which rounds alike
    "*": Rule(2, np.multiply),
    "/": Rule(2, np.divide),
    "^": Rule(2, np.power),
    "min": _chained(np.minimum),
    "max": _chained(np.maximum),
    "mod": Rule(2, np.mod),  # with the sign of the divisor
    "erf": Rule(1, special.erf),
    "pi": Rule(0, lambda: np.pi),
    **{sign: _compared(test) for sign, test in COMPARISONS.items()},
    **{name: Rule(1, getattr(np, name)) for name in _PLAIN},
    **{f"a{name}": Rule(1, getattr(np, f"arc{name}")) for name in _CIRCULAR},
}
ZERO, ONE, PI = Number(0.0), Number(1.0), Operation("pi", ())


def lifted(value: Operand) -> Expression:
    return value if isinstance(value, Expression) else Number(value)


def is_operation(node: Expression, *names: str) -> bool:
    return isinstance(node, Operation) and node.name in names


def total(terms: Iterable[Operand]) -> Expression:
    """The sum, from left to right, as one flat node."""
    kept = [term for term in map(lifted, terms) if term != ZERO]
    if kept and is_operation(kept[0], "+"):
        kept[:1] = kept[0].children
    while len(kept) > 1 and isinstance(kept[0], Number) and isinstance(kept[1], Number):
        kept[:2] = [Number(kept[0].value + kept[1].value)]
    return Operation("+", tuple(kept)) if len(kept) > 1 else kept[0] if kept else ZERO


def apply(name: str, *operands: Operand) -> Expression:
    """An operation by its name, as in `apply("log", x)`, with light simplification."""
    arguments = tuple(map(lifted, operands))
    match name, arguments:
        case "+", _:
            return total(arguments)
        case "-", [Number(a)]:
            return Number(0.0 - a)
        case "-", [Operation("-", [inner])]:
            return inner
        case "*", [Number(a), Number(b)]:
            return Number(a * b)
        case ("*", [_, Number(0.0)]) | ("*" | "/", [Number(0.0), _]):
            return ZERO
        case ("*", [Number(1.0), other]) | ("*" | "/" | "^", [other, Number(1.0)]):
            return other
        case ("*", [Number(-1.0), other]) | ("*", [other, Number(-1.0)]):
            return -other
        case "^", [_, Number(0.0)]:
            return ONE
    return Operation(name, arguments)


def horner(x: Expression, coefficients: Sequence[Operand]) -> Expression:
    """c₀ + c₁x + c₂x² + …, nested."""
    return functools.reduce(lambda inner, c: inner * x + c, reversed(coefficients), lifted(0.0))


def polynomial_pieces(x: Expression, breaks: Sequence[float], coefficients: Sequence[Any]) -> Expression:
    """A spline: for each piece, the coefficients of rising powers of x − its left break.

    The first piece, which lies left of every break, is in powers of x − `breaks[0]`.
    """
    origins = [breaks[0], *breaks]
    pieces = [horner(x - origin, list(row)) for origin, row in zip(origins, coefficients, strict=True)]
    return Piecewise(x, tuple(breaks), tuple(pieces))


def walk(*roots: Expression) -> list[Expression]:
    """Every node once, each after its children, from left to right."""
    order, seen, stack = [], set(), [(root, False) for root in reversed(roots)]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
        elif id(node) not in seen:
            seen.add(id(node))
            stack += [(node, True), *((child, False) for child in reversed(node.children))]
    return order


def fold(roots: Sequence[Expression], visit: Callable[[Expression, list[T]], T]) -> list[T]:
    """Compute `visit(node, its children's results)` for each root. A result is dropped after its last use."""
    order = walk(*roots)
    uses = Counter([id(child) for node in order for child in node.children] + [id(root) for root in roots])
    results: dict[int, T] = {}
    for node in order:
        results[id(node)] = visit(node, [results[id(child)] for child in node.children])
        for key in map(id, node.children):
            uses[key] -= 1
            if not uses[key]:
                del results[key]
    return [results[id(root)] for root in roots]


def substitute(expression: Expression, changes: Mapping[Any, Operand]) -> Expression:
    """Replace leaves, as in `{Parameter("k"): 0.3, Variable("x"): apply("log", Variable("x"))}`."""

    def visit(node: Expression, children: list[Expression]) -> Expression:
        return node.with_children(children) if children else lifted(changes.get(node, node))

    return fold([expression], visit)[0]


def inputs_of(*expressions: Expression) -> list[str]:
    """The columns used, numeric or not, in order of appearance."""
    return list(dict.fromkeys(n.name for n in walk(*expressions) if isinstance(n, Variable | Indicator)))


def parameters_of(*expressions: Expression) -> list[str]:
    return list(dict.fromkeys(node.name for node in walk(*expressions) if isinstance(node, Parameter)))
