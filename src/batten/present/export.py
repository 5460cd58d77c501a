"""Write any model's expressions as text, LaTeX or code."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from batten.arrays import EPS
from batten.data.schema import Column
from batten.errors import InputError, require_choice
from batten.models.base import OVERFLOW, TEXT_ERROR
from batten.present.dialects import DIALECTS
from batten.present.dialects.readable import is_shift
from batten.terms.calculus import evaluate
from batten.terms.expression import COMPARISONS, Expression, Number, Operation, fold, inputs_of, walk

FORMATS = tuple(DIALECTS)


def export(
    outputs: Mapping[str, Expression],
    columns: Sequence[Column],
    format: str = "text",
    *,
    digits: int = 6,
    remark: str = "",
    classes: Sequence[Any] = (),
) -> str:
    """Write one formula for each output, from the inputs in the order of `columns`.

    The outputs' names and `digits` apply to text and LaTeX; code keeps every digit. `remark` is a sentence
    for the C function's comment on precision. `classes` are those that a classifier's scores choose among.
    """
    require_choice("format", format, FORMATS)
    if any(isinstance(node, Number) and not math.isfinite(node.value) for node in walk(*outputs.values())):
        raise InputError(OVERFLOW)
    known = {column.name for column in columns}
    columns = [*columns, *(Column(name) for name in inputs_of(*outputs.values()) if name not in known)]
    return DIALECTS[format](outputs, columns, digits, remark, classes).write()


def digits_needed(outputs: Mapping[str, Expression], sample: Mapping[Any, Any]) -> int:
    """The fewest digits, from 6, at which rounding does not show on these rows (as `evaluate` takes them)."""

    def rounded(expression: Expression, digits: int) -> Expression:
        def visit(node: Expression, children: list[Expression]) -> Expression:
            if isinstance(node, Number):
                return Number(float(f"{node.value:.{digits}g}"))
            if isinstance(node, Operation):
                exact = is_shift(node) or node.name in COMPARISONS
                return node if exact else replace(node, arguments=tuple(children))
            return node.with_children(children)

        return fold([expression], visit)[0]

    def needed(expression: Expression) -> int:
        exact = evaluate(expression, sample)
        finite = np.isfinite(exact)
        values = exact[finite] if finite.any() else np.zeros(1)
        allowed = TEXT_ERROR * (values.std() if values.std() > 1e4 * EPS * np.abs(values).max() else np.inf)
        misses = ((n, evaluate(rounded(expression, n), sample)[finite] - exact[finite]) for n in range(6, 17))
        return next((n for n, miss in misses if (np.abs(miss) <= allowed).all()), 17)

    return max(map(needed, outputs.values()))
