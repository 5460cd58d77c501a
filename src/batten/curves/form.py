"""A curve's expression, split as f = offset(β) + Σ θⱼ φⱼ(β) and planned for evaluation."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from batten.terms.calculus import derivative, evaluator
from batten.terms.expression import (
    ZERO,
    Expression,
    Operation,
    Parameter,
    fold,
    is_operation,
    parameters_of,
    substitute,
    walk,
)


class Form:
    """`linear` and `shape` hold positions in `names`: those of θ and of β. No name in `held` counts as linear.

    `text` is the curve as a summary shows it.
    """

    def __init__(self, expression: Expression, held: Collection[str] = (), text: str = "") -> None:
        self.expression, self.held, self.text = expression, tuple(held), text
        self.names = tuple(parameters_of(expression))
        self.stems = tuple(name.partition("[")[0] for name in self.names)
        """The names without their levels: `km` for `km[treated]`."""
        slopes = {name: derivative(expression, Parameter(name)) for name in self.names}
        linear = _linear(expression, slopes, held)
        self.linear = [i for i, name in enumerate(self.names) if name in linear]
        self.shape = [i for i, name in enumerate(self.names) if name not in linear]
        columns = [slopes[self.names[i]] for i in self.linear]
        offset = substitute(expression, {Parameter(name): 0.0 for name in linear})
        self.moving = np.array([name in linear and bool(parameters_of(slopes[name])) for name in self.names])
        """Marks the linear parameters whose columns change with the shape."""
        parts = (tuple(map(self.names.index, parameters_of(part))) for part in (*columns, offset))
        self.components = list(dict.fromkeys(filter(None, parts)))
        """The shape parameters of each column, such as a peak's centre and width."""
        self.value = evaluator([expression])
        self.basis = evaluator(_shared([*columns, offset]))
        self.tangent = evaluator(_shared([*slopes.values(), expression]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Form, (self.expression, self.held, self.text)


def _linear(expression: Expression, slopes: dict[str, Expression], held: Collection[str]) -> list[str]:
    """Parameters that enter linearly all at once. A factor of the whole curve comes first."""
    stepwise = parameters_of(*(node for node in walk(expression) if is_operation(node, "floor", "mod")))
    chosen: list[str] = []
    for name in sorted(slopes, key=lambda name: substitute(expression, {Parameter(name): 0.0}) != ZERO):
        if name not in (*held, *stepwise) and {name, *chosen}.isdisjoint(parameters_of(slopes[name])):
            chosen.append(name)
    return chosen


def _shared(roots: Sequence[Expression]) -> list[Expression]:
    """The same expressions, with equal parts made one node so that each is computed once."""
    seen: dict[Any, Expression] = {}

    def visit(node: Expression, children: list[Expression]) -> Expression:
        if not children:
            return seen.setdefault(node, node)
        label = node.name if isinstance(node, Operation) else getattr(node, "breaks", None)
        return seen.setdefault((label, *map(id, children)), node.with_children(children))

    return fold(roots, visit)
