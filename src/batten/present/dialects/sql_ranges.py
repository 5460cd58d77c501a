"""Keep each step of a SQL expression within its domain, and within float64's range.

NumPy answers log(0), 1/0 and exp(±1000) with an infinity or 0, and goes on. PostgreSQL stops the whole query, even
at an underflow, and DuckDB at some of these. So every node carries bounds on its size, and a step that may fail is
put in a CASE. What is too small becomes 0, and what is undefined NULL. The engines share no way to write infinity:
it is NULL where the prediction would be infinite too, and 1e300 below a step that may bring it back, as 1/x does.
"""

import math
from collections.abc import Callable, Sequence

from batten.terms.calculus import evaluate
from batten.terms.expression import (
    Expression,
    Indicator,
    Named,
    Number,
    Operation,
    Piecewise,
    apply,
    fold,
)
from batten.values import frozen

_EDGE, _LOG_EDGE = 300, 690.0  # 1e300, and about its logarithm
_LEAST, _MOST = -320, 305  # powers of 10 that float64 holds with room to spare
_TINY_INPUT, _HUGE_INPUT = -200, 30
_DIGITS = 17
_INFINITY = "1e300"
_DOMAINS = {"sqrt": "{0} >= 0", "acosh": "{0} >= 1", "asin": "ABS({0}) <= 1", "acos": "ABS({0}) <= 1"}
_KEEP_INFINITY = ("+", "-", "*", "abs", "floor", "sqrt", "log", "log10", "asinh", "acosh", "sinh", "cosh")
_BOUNDED = ("sin", "cos", "tan", "tanh", "asin", "acos", "atan", "asinh", "acosh")


@frozen
class Spelt(Expression):
    """SQL with {0}, {1}, … for the operands. Each is a child once for each use, so that a long one is shared."""

    template: str
    operands: tuple[Expression, ...]

    @property
    def children(self) -> tuple[Expression, ...]:
        repeated = (each for j, each in enumerate(self.operands) if self.template.count(f"{{{j}}}") > 1)
        return (*self.operands, *repeated)


@frozen
class _Part:
    """A node that cannot fail. `null` has NULL for an infinity, and `huge` has 1e300.

    Unless it is 0, its size lies between 10^low and 10^high. `high` takes the inputs for 1: where a part is not
    `fixed` by constants and levels alone, room is left for them.
    """

    null: Expression
    huge: Expression
    low: float
    high: float
    fixed: bool = False


def _step(
    build: Callable[..., Expression], parts: Sequence[_Part], low: float, high: float, keeps: Sequence[bool]
) -> _Part:
    """`keeps` tells for each operand whether the step's result is infinite or undefined when that one is."""
    huge = build(*(part.huge for part in parts))
    nulls = [part.null if kept else part.huge for part, kept in zip(parts, keeps, strict=True)]
    same = all(null is part.huge for null, part in zip(nulls, parts, strict=True))
    return _Part(huge if same else build(*nulls), huge, low, high, all(part.fixed for part in parts))


def _case(
    finite: str, infinite: str, parts: Sequence[_Part], low: float, high: float, keeps: Sequence[bool]
) -> _Part:
    """A CASE with the branches `finite`. `infinite` has those that follow where an infinity must be carried."""

    def spelt(branches: str) -> _Part:
        template = f"CAST(CASE {branches} END AS DOUBLE PRECISION)"
        return _step(lambda *operands: Spelt(template, operands), parts, low, high, keeps)

    return _Part(spelt(finite).null, spelt(f"{finite} {infinite}").huge, low, high)


def _product(a: _Part, b: _Part) -> _Part:
    """The roots of two numbers can always be multiplied."""
    low, high = a.low + b.low, a.high + b.high
    if low > _LEAST and high + (0 if a.fixed or b.fixed else _HUGE_INPUT) < _MOST:
        return _step(lambda x, y: Operation("*", (x, y)), [a, b], low, high, [True, True])
    size = "SQRT(ABS({0}))*SQRT(ABS({1}))"
    return _case(
        f"WHEN {size} < 1e-150 THEN 0 WHEN {size} < 1e150 THEN {{0}}*{{1}}",
        f"ELSE SIGN({{0}})*SIGN({{1}})*{_INFINITY}",
        [a, b],
        max(low, -_EDGE),
        min(high, _EDGE),
        [True, True],
    )


def _quotient(a: _Part, b: _Part) -> _Part:
    low, high = a.low - b.high, a.high - b.low
    fits = low - (0 if b.fixed else _HUGE_INPUT) > _LEAST and high + (0 if a.fixed else _HUGE_INPUT) < _MOST
    if fits and isinstance(b.huge, Number) and b.huge.value:
        return _step(lambda x, y: Operation("/", (x, y)), [a, b], low, high, [True, False])
    top, bottom = "SQRT(ABS({0}))", "SQRT(ABS({1}))"
    finite = f"WHEN {top} < 1e-150*{bottom} THEN 0 WHEN {top} < 1e150*{bottom} THEN {{0}}/NULLIF({{1}}, 0)"
    return _case(
        "WHEN {1} <> 0 THEN {0}/NULLIF({1}, 0)" if fits else finite,
        f"WHEN {{0}} <> 0 THEN SIGN({{0}})*SIGN(SIGN({{1}}) + 0.5)*{_INFINITY}",
        [a, b],
        max(low, -_EDGE),
        min(high, _EDGE),
        [True, False],
    )


def _logarithm(function: str, x: _Part) -> _Part:
    finite, infinite = f"WHEN {{0}} > 0 THEN {function}({{0}})", f"WHEN {{0}} = 0 THEN -{_INFINITY}"
    return _case(finite, infinite, [x], -_DIGITS, _EDGE, [True])


def _exponential(value: str, logarithm: str, parts: Sequence[_Part]) -> _Part:
    """A positive value, given its natural logarithm."""
    finite = f"WHEN {logarithm} < -{_LOG_EDGE:g} THEN 0 WHEN {logarithm} < {_LOG_EDGE:g} THEN {value}"
    infinite = f"WHEN {logarithm} > 0 THEN {_INFINITY}"
    return _case(finite, infinite, parts, -_EDGE, _EDGE, [False] * len(parts))


def _power(a: _Part, b: _Part) -> _Part:
    """A negative base needs a whole exponent, and 0 to a negative one is infinite."""
    if not isinstance(b.huge, Number):
        logged = _step(lambda x: Spelt("LN(NULLIF(ABS({0}), 0))", (x,)), [a], -_DIGITS, 3, [False])
        finite = (
            "WHEN {0} = 0 AND {1} >= 0 THEN 1 - SIGN({1}) WHEN {0} < 0 AND {1} <> FLOOR({1}) THEN NULL "
            f"WHEN {{2}} < -{_LOG_EDGE:g} THEN 0 WHEN {{2}} < {_LOG_EDGE:g} THEN POWER({{0}}, {{1}})"
        )
        infinite = f"WHEN {{0}} + 0*{{1}} >= 0 THEN {_INFINITY}"
        return _case(finite, infinite, [a, b, _product(b, logged)], -_EDGE, _EDGE, [False] * 3)
    power, edge = b.huge.value, _EDGE / max(abs(b.huge.value), 1)
    size = "ABS({0})" if power.is_integer() else "{0}"
    small, large, value = f"{size} < {10**-edge:.17e}", f"{size} < {10**edge:.17e}", "POWER({0}, {1})"
    finite = "" if power.is_integer() else "WHEN {0} < 0 THEN NULL "
    sign = "SIGN(SIGN({0}) + 0.5)*" if power % 2 == 1 else ""
    if power > 0:
        finite += f"WHEN {small} THEN 0 WHEN {large} THEN {value}"
    else:
        finite += f"WHEN NOT {large} THEN 0 WHEN NOT {small} THEN {value}"
    infinite = f"WHEN {size} >= 0 THEN {sign}{_INFINITY}"
    return _case(finite, infinite, [a, b], -_EDGE, _EDGE, [power > 0, False])


def _sum_size(parts: Sequence[_Part]) -> tuple[float, float]:
    """Adding a constant to anything leaves 0, or at least the constant's last digit."""
    last = [part for part in parts[0 if len(parts) == 2 else -1 :] if isinstance(part.huge, Number)]
    return min(part.low for part in last or parts) - _DIGITS, max(part.high for part in parts)


def _operation(name: str, parts: list[_Part]) -> _Part:
    x, keeps = parts[0], [name in _KEEP_INFINITY] * len(parts)
    if name in ("*", "/", "^"):
        return {"*": _product, "/": _quotient, "^": _power}[name](*parts)
    if name in ("log", "log10"):
        return _logarithm("LN" if name == "log" else "LOG10", x)
    if name == "exp":
        return _exponential("EXP({0})", "{0}", parts)
    value = f"{name.upper()}({{0}})"
    if name in ("sinh", "cosh", "atanh"):
        sign, end = "" if name == "cosh" else "SIGN({0})*", 1 if name == "atanh" else _LOG_EDGE
        infinite = f"WHEN ABS({{0}}) {'=' if name == 'atanh' else '>='} {end:g} THEN {sign}{_INFINITY}"
        return _case(f"WHEN ABS({{0}}) < {end:g} THEN {value}", infinite, parts, min(x.low, 0), _EDGE, keeps)
    size = x.low, x.high
    if name == "+":
        size = _sum_size(parts)
    elif name == "sqrt":
        size = x.low / 2, x.high / 2
    elif name in ("floor", "cos"):
        size = -_DIGITS, x.high if name == "floor" else 0
    elif name in _BOUNDED:
        size = min(x.low, -_DIGITS), _DIGITS if name == "tan" else 3
    if name in _DOMAINS:
        template = f"CASE WHEN {_DOMAINS[name]} THEN {value} END"
        return _step(lambda operand: Spelt(template, (operand,)), parts, *size, keeps)
    return _step(lambda *operands: Operation(name, operands), parts, *size, keeps)


def _part(node: Expression, parts: list[_Part]) -> _Part:
    if isinstance(node, Operation) and all(isinstance(part.huge, Number) for part in parts):
        value = float(evaluate(apply(node.name, *(part.huge for part in parts)), {}))
        node = Number(value) if math.isfinite(value) else node
    match node:
        case Number(value):
            size = math.log10(abs(value)) if value else 0.0
            return _Part(node, node, size, size, True)
        case Indicator():
            return _Part(node, node, 0, 0, True)
        case Operation(name):
            return _operation(name, parts)
        case Piecewise(_, breaks):
            low, high = min(part.low for part in parts[1:]), max(part.high for part in parts[1:])
            keeps = [False] + [True] * len(parts[1:])
            return _step(lambda x, *pieces: Piecewise(x, breaks, pieces), parts, low, high, keeps)
        case Named(name):
            return _step(lambda value: Named(name, value), parts, parts[0].low, parts[0].high, [True])
    return _Part(node, node, _TINY_INPUT, 0)


def within_range(expression: Expression) -> Expression:
    return fold([expression], _part)[0].null
