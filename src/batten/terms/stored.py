"""An expression as JSON: a flat list of nodes, the root last, in which a child is an earlier node's position.

a*log(x) + 2    [["parameter", "a"], ["input", "x"], ["log", [1]], ["*", [0, 2]], 2.0, ["+", [3, 4]]]
"""

import math
from typing import Any

from batten.errors import InputError, ModelFileError
from batten.terms.expression import (
    Expression,
    Indicator,
    Named,
    Number,
    Operation,
    Parameter,
    Piecewise,
    Variable,
    walk,
)


def to_json(expression: Expression) -> list[Any]:
    order = walk(expression)
    position = {id(node): i for i, node in enumerate(order)}

    def entry(node: Expression) -> Any:
        children = [position[id(child)] for child in node.children]
        match node:
            case Number(value) if math.isfinite(value):
                return value
            case Variable(name):
                return ["input", name]
            case Parameter(name):
                return ["parameter", name]
            case Indicator(name, level):
                return ["indicator", name, level]
            case Named(name):
                return ["named", name, children[0]]
            case Piecewise(_, breaks):
                return ["piecewise", children[0], list(breaks), children[1:]]
            case Operation(name):
                return [name, children]
        raise InputError("A number in the expression overflows float64. Express the inputs in other units.")

    return [entry(node) for node in order]


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not math.isfinite(value):
        raise InputError("It holds something other than a finite number.")
    return float(value)


def _node(entry: Any, earlier: list[Expression]) -> Expression:
    def child(position: Any) -> Expression:
        if type(position) is not int or not 0 <= position < len(earlier):
            raise InputError("It refers to something other than an earlier node.")
        return earlier[position]

    match entry:
        case ["input", str(name)]:
            return Variable(name)
        case ["parameter", str(name)]:
            return Parameter(name)
        case ["indicator", str(name), str(level)]:
            return Indicator(name, level)
        case ["named", str(name), position]:
            return Named(name, child(position))
        case ["piecewise", position, list(breaks), list(pieces)]:
            return Piecewise(child(position), tuple(map(_number, breaks)), tuple(map(child, pieces)))
        case [str(name), list(arguments)]:
            return Operation(name, tuple(map(child, arguments)))
        case list():
            raise InputError("It is of no known kind.")
    return Number(_number(entry))


def from_json(entries: Any) -> Expression:
    if not isinstance(entries, list) or not entries:
        raise ModelFileError("The stored expression is not a list of nodes.")
    nodes: list[Expression] = []
    for entry in entries:
        try:
            nodes.append(_node(entry, nodes))
        except (InputError, OverflowError) as error:
            raise ModelFileError(f"Node {len(nodes)} of the stored expression is damaged. {error}") from None
    return nodes[-1]
