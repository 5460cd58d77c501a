"""A curve's expression, split as f = offset(β) + Σ θⱼ φⱼ(β) and planned for evaluation."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.terms.calculus import derivative, evaluator
from batten.terms.expression import (
    ONE,
    ZERO,
    Expression,
    Indicator,
    Operation,
    Parameter,
    fold,
    is_operation,
    parameters_of,
    substitute,
    total,
    walk,
)


def _is_complement(column: Expression) -> bool:
    return is_operation(column, "+") and ONE in column.children and bool(parameters_of(column))


class Form:
    """`linear` and `shape` hold positions in `names`: those of θ and of β. No name in `held` counts as linear.

    `text` is the curve as a summary shows it.
    """

    def __init__(self, expression: Expression, held: Collection[str] = (), text: str = "") -> None:
        self._expression, self.held, self.text = expression, tuple(held), text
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
        self.plateaus = np.array(
            [name in linear and _is_complement(slopes[name]) for name in self.names], bool
        )
        """Marks the linear parameters whose columns, such as 1 − exp(−u), have few digits where they are small."""
        parts = (tuple(map(self.names.index, parameters_of(part))) for part in (*columns, offset))
        self.components = list(dict.fromkeys(filter(None, parts)))
        """The shape parameters of each column, such as a peak's centre and width."""
        self.value = evaluator([expression])
        self.basis = evaluator(_shared([*columns, offset]))
        self.tangent = evaluator(_shared([*slopes.values(), expression]))

    @property
    def expression(self) -> Expression:
        return self._expression

    @property
    def varying(self) -> list[str]:
        """The stems that have a value for each level."""
        pairs = zip(self.names, self.stems, strict=True)
        return list(dict.fromkeys(stem for name, stem in pairs if name != stem))

    def __reduce__(self) -> tuple[Any, ...]:
        return Form, (self.expression, self.held, self.text)


class SpreadForm(Form):
    """A form whose `varying` parameters have a value for each level, for one start at a time.

    It gives each row its level's values, which is far quicker than `Form` on the same `expression`.
    """

    def __init__(self, base: Form, levels: Sequence[Indicator], varying: Collection[str]) -> None:
        self.base, self.levels, self.held, self.text = base, levels, base.held, base.text
        self.copies = {
            name: [f"{name}[{level.level}]" for level in levels] for name in base.names if name in varying
        }
        pairs = [(copy, i) for i, name in enumerate(base.names) for copy in self.copies.get(name, [name])]
        self.names, self.stems = tuple(copy for copy, _ in pairs), tuple(base.names[i] for _, i in pairs)
        self.linear = [j for j, (_, i) in enumerate(pairs) if i in base.linear]
        self.shape = [j for j, (_, i) in enumerate(pairs) if i in base.shape]
        self.moving = base.moving[[i for _, i in pairs]]
        self.plateaus = base.plateaus[[i for _, i in pairs]]
        self.value, self.tangent = self._value, self._tangent

    @property
    def expression(self) -> Expression:
        changes = {
            Parameter(name): total(
                Parameter(copy) * level for copy, level in zip(copies, self.levels, strict=True)
            )
            for name, copies in self.copies.items()
        }
        return substitute(self.base.expression, changes)

    def _by_row(self, marks: Array, parameters: Mapping[str, Any]) -> dict[str, Any]:
        spread = {
            name: np.array([parameters[copy] for copy in copies]) @ marks
            for name, copies in self.copies.items()
        }
        return {**parameters, **spread}

    def _value(self, inputs: Mapping[Any, Any], parameters: Mapping[str, Any]) -> list[Any]:
        return self.base.value(
            inputs, self._by_row(np.array([inputs[level] for level in self.levels]), parameters)
        )

    def _tangent(self, inputs: Mapping[Any, Any], parameters: Mapping[str, Any]) -> list[Any]:
        marks, rows = np.array([inputs[level] for level in self.levels]), []
        *slopes, value = self.base.tangent(inputs, self._by_row(marks, parameters))
        for name, slope in zip(self.base.names, slopes, strict=True):
            rows += list(marks * slope) if name in self.copies else [slope]
        return [*rows, value]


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
