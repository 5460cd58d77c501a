"""A model's encoded inputs, looked up by name as terms and expressions need them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from batten.arrays import Array, Matrix, dense
from batten.data.schema import Schema
from batten.terms.expression import Indicator


class Inputs(Mapping[Any, Array]):
    """A number or a date under its column's name, and every level of a category under its `Indicator`.

    This is the mapping that `calculus.evaluate` takes. No column is copied.
    """

    def __init__(self, schema: Schema, X: Matrix) -> None:
        self.schema, self.X = schema, dense(X)

    @property
    def count(self) -> int:
        """The number of rows."""
        return len(self.X)

    def codes(self, name: str) -> Array:
        """Each row's level of a category, as its place in the column's `levels`."""
        column, place = self.schema.places[name]
        return (self.X[:, place] @ np.arange(int(column.baseline), len(column.levels))).astype(np.intp)

    def __getitem__(self, key: Any) -> Array:
        column, place = self.schema.places[key.name if isinstance(key, Indicator) else key]
        if not isinstance(key, Indicator) and not column.levels:
            return self.X[:, place.start]
        if not isinstance(key, Indicator) or key.level not in column.levels:
            raise KeyError(key)
        at = column.levels.index(key.level) - column.baseline
        return self.X[:, place.start + at] if at >= 0 else 1 - self.X[:, place].sum(axis=1)

    def __iter__(self) -> Iterator[Any]:
        for column in self.schema.all_columns:
            yield from (Indicator(column.name, level) for level in column.levels)
            yield from ([column.name] if not column.levels else [])

    def __len__(self) -> int:
        return sum(len(column.levels) or 1 for column in self.schema.all_columns)
