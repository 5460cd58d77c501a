"""What a new row's own columns say of its weight."""

from collections.abc import Callable

import numpy as np

from batten.arrays import Array
from batten.data.schema import Schema
from batten.terms.calculus import evaluate
from batten.terms.expression import inputs_of


def own_weights(schema: Schema, column: Callable[[str], Array | None], n: int) -> Array | None:
    """From the column that the fit was weighted by, or else from those that gave its trials or its known errors."""
    if schema.weight and (found := column(schema.weight)) is not None:
        return found
    if schema.weight_rule is None:
        return None
    columns = {name: column(name) for name in inputs_of(schema.weight_rule)}
    if any(own is None for own in columns.values()):
        return None
    return np.asarray(evaluate(schema.weight_rule, columns) + np.zeros(n))
