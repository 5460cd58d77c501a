"""The values and the exact derivatives of an expression."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.errors import InputError
from batten.terms.expression import (
    COMPARISONS,
    ONE,
    OPERATIONS,
    ZERO,
    Expression,
    Indicator,
    Named,
    Number,
    Operand,
    Operation,
    Parameter,
    Piecewise,
    Variable,
    apply,
    fold,
    is_operation,
    total,
    walk,
)
from batten.values import frozen

Evaluator = Callable[[Mapping[Any, Any], Mapping[str, Any]], list[Any]]
_TINY = sys.float_info.min


def _given(values: Mapping[Any, Any], name: str) -> Any:
    if name not in values:
        raise InputError(f"The expression needs a value for {name!r}.")
    return values[name]


def _leaf(node: Variable | Indicator, inputs: Mapping[Any, Any]) -> Any:
    if isinstance(node, Variable):
        return np.asarray(_given(inputs, node.name), np.float64)
    found = inputs[node] if node in inputs else np.asarray(_given(inputs, node.name)) == node.level
    return np.asarray(found, np.float64)


def _chooser(breaks: Sequence[float]) -> Callable[..., Array]:
    def choose(x: Any, *pieces: Any) -> Array:
        result = np.where(np.isnan(x), np.nan, pieces[0])
        for start, piece in zip(breaks, pieces[1:], strict=True):
            result = np.where(x >= start, piece, result)
        return result

    return choose


@frozen
class _Planned:
    """An evaluator that pickles as its expressions, so that a model may keep one."""

    expressions: tuple[Expression, ...]
    run: Evaluator

    def __call__(self, inputs: Mapping[Any, Any], parameters: Mapping[str, Any]) -> list[Any]:
        return self.run(inputs, parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        return evaluator, (self.expressions,)


def evaluator(expressions: Sequence[Expression]) -> Evaluator:
    """Plan the work once, for a function `(inputs, parameters) -> one value for each expression`.

    Shared nodes are computed once. Values broadcast as in NumPy, so a constant stays a scalar.
    """
    order = walk(*expressions)
    slot = {id(node): i for i, node in enumerate(order)}
    outputs = [slot[id(expression)] for expression in expressions]
    last_use = {slot[id(child)]: i for i, node in enumerate(order) for child in node.children}
    last_use |= dict.fromkeys(outputs, len(order))
    start = [np.float64(node.value) if isinstance(node, Number) else None for node in order]
    named, leaves, steps = [], [], []
    for i, node in enumerate(order):
        if isinstance(node, Parameter):
            named.append((i, node.name))
        elif isinstance(node, Variable | Indicator):
            leaves.append((i, node))
        elif not isinstance(node, Number):
            compute = OPERATIONS[node.name].compute if isinstance(node, Operation) else np.asarray
            compute = _chooser(node.breaks) if isinstance(node, Piecewise) else compute
            sources = [slot[id(child)] for child in node.children]
            compute = np.add if len(sources) == 2 and is_operation(node, "+") else compute
            steps.append((i, compute, sources, [j for j in sources if last_use[j] == i]))

    def run(inputs: Mapping[Any, Any], parameters: Mapping[str, Any]) -> list[Any]:
        values: list[Any] = list(start)
        for i, leaf in leaves:
            values[i] = _leaf(leaf, inputs)
        for i, name in named:
            values[i] = np.asarray(_given(parameters, name), np.float64)
        with np.errstate(all="ignore"):
            for i, compute, sources, spent in steps:
                if (
                    len(sources) == 2
                ):  # the common case, spelt out because a curve's fit runs it thousands of times
                    values[i] = compute(values[sources[0]], values[sources[1]])
                else:
                    values[i] = compute(*map(values.__getitem__, sources))
                for j in spent:
                    values[j] = None
        return [values[i] for i in outputs]

    return _Planned(tuple(expressions), run)


def evaluate(
    expression: Expression, inputs: Mapping[Any, Any], parameters: Mapping[str, Any] | None = None
) -> Array:
    """One value for each row, NaN or infinite outside an operation's domain.

    `inputs` maps names to columns. A category is a column of its levels as text, unless the `Indicator`
    itself is a key, with its column of zeros and ones.
    """
    (value,) = evaluator([expression])(inputs, parameters or {})
    shape = np.broadcast_shapes(np.shape(value), *map(np.shape, inputs.values()))
    return np.array(np.broadcast_to(value, shape), dtype=np.float64)


# The slope of y = f(x), from x and y.
_SLOPES: dict[str, Callable[[Expression, Expression], Operand]] = {
    "-": lambda x, y: -1.0,
    "exp": lambda x, y: y,
    "expm1": lambda x, y: apply("exp", x),
    "log": lambda x, y: 1 / x,
    "log1p": lambda x, y: 1 / (1 + x),
    "log10": lambda x, y: 1 / (math.log(10) * x),
    "log2": lambda x, y: 1 / (math.log(2) * x),
    "abs": lambda x, y: Piecewise(x, (0.0,), (-ONE, ONE)),
    "floor": lambda x, y: 0.0,
    "erf": lambda x, y: 2 / math.sqrt(math.pi) * apply("exp", -(x * x)),
    "sin": lambda x, y: apply("cos", x),
    "cos": lambda x, y: -apply("sin", x),
    "tan": lambda x, y: 1 + y * y,
    "sinh": lambda x, y: apply("cosh", x),
    "cosh": lambda x, y: apply("sinh", x),
    "tanh": lambda x, y: 1 / apply("cosh", x) ** 2,
    "asin": lambda x, y: 1 / apply("sqrt", (1 - x) * (1 + x)),
    "acos": lambda x, y: -1 / apply("sqrt", (1 - x) * (1 + x)),
    "atan": lambda x, y: 1 / (1 + x * x),
    "asinh": lambda x, y: 1 / apply("sqrt", x * x + 1),
    "acosh": lambda x, y: 1 / apply("sqrt", (x - 1) * (x + 1)),
    "atanh": lambda x, y: 1 / ((1 - x) * (1 + x)),
}


def _steep(slope: Expression, change: Expression) -> Expression:
    """slope · change, where no change outweighs an infinite slope, as for (dose/half)^0.5 at a dose of 0."""
    if isinstance(change, Number):
        return slope * change
    return Piecewise(apply("abs", change), (_TINY,), (ZERO, slope * change))


def _chain(y: Operation, changes: list[Expression]) -> Expression:
    match y.name, y.arguments, changes:
        case "+", _, _:
            return total(changes)
        case "*", [a, b], [da, db]:
            return da * b + a * db
        case "/", [_, b], [da, db]:
            return (da - y * db) / b
        case "^", [a, Number(power)], [da, _] if power >= 1:
            return power * a ** (power - 1) * da
        case "^", [a, b], [da, db]:  # 0^b does not change with b
            return _steep(b * a ** (b - 1), da) + y * apply("log", apply("max", a, _TINY)) * db
        case "sqrt", _, [da]:
            return _steep(0.5 / y, da)
        case "mod", [a, b], [da, db]:
            return da - apply("floor", a / b) * db
        case sign, _, _ if sign in COMPARISONS:
            return ZERO
        case "min" | "max", arguments, _:
            result = changes[0]
            for argument, change in zip(arguments[1:], changes[1:], strict=True):
                result = Piecewise(
                    argument - y if y.name == "max" else y - argument, (0.0,), (result, change)
                )
            return result
    return _SLOPES[y.name](y.arguments[0], y) * changes[0]


def derivative(expression: Expression, by: Variable | Parameter | Indicator) -> Expression:
    """The exact derivative, which shares nodes with the expression. At a corner it is one side's."""

    def visit(node: Expression, changes: list[Expression]) -> Expression:
        if all(change == ZERO for change in changes):
            return ONE if not changes and node == by else ZERO
        if isinstance(node, Operation):
            return _chain(node, changes)
        if isinstance(node, Named):
            return Named(f"{node.name}_slope", ONE).with_children(changes)
        return node.with_children([node.children[0], *changes[1:]])

    return fold([expression], visit)[0]
