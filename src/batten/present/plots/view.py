"""A model as the plots see it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.data.schema import Column, Schema

_MOST_PANELS = 12
_MOST_RANKED = 2000


@dataclass(frozen=True)
class View:
    """One target of a model, with some of `total` rows. A classifier's y holds class numbers.

    `values` gives the fitted mean as one column, or each class's probability or score. `logged` names the inputs,
    and perhaps the target, that get logarithmic axes. `points` is the legend's word for the rows.
    """

    schema: Schema
    target: str
    X: Array
    y: Array
    weights: Array
    total: int
    low: Array
    high: Array
    values: Callable[[Array], Array]
    band: Callable[[Array], Array | None] = lambda X: None
    band_name: str = "95% confidence band"
    classes: tuple[str, ...] = ()
    quantity: str = ""
    logged: frozenset[str] = frozenset()
    title: str = ""
    points: str = "data"

    @property
    def caption(self) -> str:
        shown = f"{len(self.X):,} of {self.total:,} rows shown" if len(self.X) < self.total else ""
        return self.title or shown

    def spaced(self, column: Column, low: Array | float, high: Array | float, count: int) -> Array:
        """Values that lie evenly along a column's axis."""
        return (np.geomspace if column.name in self.logged else np.linspace)(low, high, count)

    @cached_property
    def places(self) -> list[tuple[Column, slice]]:
        """Each column of the table, with its columns of X."""
        return list(self.schema.places.values())

    @property
    def is_plane(self) -> bool:
        return (
            len(self.places) == 2
            and not any(c.levels for c, _ in self.places)
            and bool((self.low < self.high).all())
        )

    @cached_property
    def typical(self) -> Array:
        """Each number's median, and the commonest combination of categories."""
        if not len(self.X):
            return np.where(self.schema.alone, 0.0, self.low / 2 + self.high / 2)
        row, alone = np.median(self.X, axis=0), self.schema.alone
        if alone.any():
            combinations, counts = np.unique(self.X[:, alone], axis=0, return_counts=True)
            row[alone] = combinations[counts.argmax()]
        return row

    def sweep(self, column: Column, place: slice, count: int, base: Array | None = None) -> Array:
        """Rows that differ from the typical one in a single column: over its range, or its levels."""
        if column.levels:
            values = np.eye(len(column.levels))[:, int(column.baseline) :]
        else:
            values = self.spaced(column, self.low[place], self.high[place], count)
        rows = np.tile(self.typical if base is None else base, (len(values), 1))
        rows[:, place] = values
        return rows

    def levels_of(self, column: Column, place: slice) -> Array:
        """Each row's level of a category, as its number."""
        return (self.X[:, place] @ (np.arange(len(column.indicated)) + int(column.baseline))).astype(int)

    def strongest(self) -> list[tuple[Column, slice]]:
        """The columns to show: all of a few, or else those that move the fit most."""
        places = self.places[:_MOST_RANKED]
        if len(places) <= _MOST_PANELS:
            return places
        reach = [np.ptp(self.values(self.sweep(*place, 3)), axis=0).max() for place in places]
        return [places[i] for i in np.argsort(reach)[::-1][:_MOST_PANELS]]

    def grid(self, count: int, margin: float = 0.0) -> tuple[Array, Array, Array]:
        """Both axes of a grid over two inputs, and its points."""
        pad = margin * (self.high - self.low)
        ends = zip(self.places, self.low - pad, self.high + pad, strict=True)
        a, b = (self.spaced(column, low, high, count) for (column, _), low, high in ends)
        return a, b, np.stack(np.meshgrid(a, b), axis=-1).reshape(-1, 2)
