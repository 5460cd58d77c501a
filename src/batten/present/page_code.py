"""The JavaScript functions of a page, gathered from expressions, and the arrays that go with them."""

import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.schema import Column, Schema
from batten.present.export import export
from batten.terms.expression import Expression, Indicator, Variable, inputs_of, substitute, total
from batten.values import frozen


def packed(values: Array) -> str:
    """Little-endian float64 in base 64, which takes half the room of decimal text."""
    return b64encode(np.ascontiguousarray(values, "<f8").tobytes()).decode()


@frozen
class Functions:
    """Expressions of the same arguments. The page's settings name each by its place."""

    expressions: list[Expression] = field(default_factory=list)

    def add(self, expression: Expression) -> int:
        self.expressions.append(expression)
        return len(self.expressions) - 1

    def code(self, columns: Sequence[Column]) -> str:
        """A JavaScript expression for the list of functions, each of which takes a list of the columns' values."""
        return f"[{', '.join(_function(expression, columns) for expression in self.expressions)}]"


def _function(expression: Expression, columns: Sequence[Column]) -> str:
    read = set(inputs_of(expression))
    places = [j for j, column in enumerate(columns) if column.name in read]
    code = export({"": expression}, [columns[j] for j in places], "javascript")
    # A comparison is followed by a space or =. Any other < is users' text, in a string or a comment.
    code = re.sub(r"<(?![ =])", r"\\u003c", code)
    return f"row => {{\n{code}\nreturn predict({', '.join(f'row[{j}]' for j in places)});\n}}"


def leaves_of(schema: Schema) -> list[Expression]:
    """Each column of X."""
    return [
        Variable(i.column.name) if i.level is None else Indicator(i.column.name, i.level)
        for i in schema.inputs
    ]


def of_encoded(functions: Functions, schema: Schema) -> str:
    """The code of functions that take a row of X."""
    columns = [Column(f"x{j}") for j in range(len(schema.inputs))]
    changes: dict[Any, Expression] = {
        leaf: Variable(c.name) for leaf, c in zip(leaves_of(schema), columns, strict=True)
    }
    for column, place in schema.places.values():
        if column.levels and column.baseline:
            changes[Indicator(column.name, column.levels[0])] = 1 - total(
                Variable(c.name) for c in columns[place]
            )
    return Functions([substitute(own, changes) for own in functions.expressions]).code(columns)
