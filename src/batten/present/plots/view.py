"""A model as the plots see it."""

from collections.abc import Callable, Mapping
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.schema import Column, Schema
from batten.linear.copies import mid_ranks, near_copies
from batten.values import frozen

_MOST_PANELS, _FEWEST_ALIKE = 12, 5
_MOST_RANKED = 2000
_MOST_PROBED, _PROBES = 100, 40
_TAIL = 0.005
"""Near copies move in step up to the last few rows, among which one may be wild."""
_DECADES, _CROWDED = 100, 0.15


def spans_decades(values: Array) -> bool:
    """Whether the values cover two powers of ten, and half of them crowd the low end of a plain axis."""
    above = values[values > 0]
    if len(np.unique(above)) < 4 or values.min() < 0:
        return False
    return bool(above.max() >= _DECADES * above.min() and np.median(above) < _CROWDED * above.max())


@frozen
class View:
    """One target of a model, with some of `total` rows. A classifier's y holds class numbers.

    `values` gives the fitted mean as one column, or each class's probability or score. `logged` names the inputs,
    and perhaps the target, that get logarithmic axes. `points` is the legend's word for the rows. Without
    rows, `middle` is the typical one, as it is where the user has `pinned` some inputs, each with its setting in
    words. `outside` flags the rows that would be extrapolations.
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
    middle: Array | None = None
    pinned: Mapping[str, str] = field(default_factory=dict)
    outside: Callable[[Array], Array] = lambda X: np.zeros(len(X), bool)

    @property
    def caption(self) -> str:
        shown = f"{len(self.X):,} of {self.total:,} rows shown" if 0 < len(self.X) < self.total else ""
        return self.title or shown

    def floor(self, name: str) -> float:
        """Where a logarithmic axis turns plain, to show the zeros: at the least value above 0. Else 0."""
        if name not in self.logged or name not in self.schema.places:
            return 0.0
        j = self.schema.places[name][1].start
        return 0.0 if self.low[j] > 0 else float(self.X[self.X[:, j] > 0, j].min(initial=self.high[j]))

    def warped(self, column: Column, values: Any) -> Array:
        """Positions along a column's axis."""
        if column.name not in self.logged:
            return np.asarray(values)
        return np.arcsinh(values / floor) if (floor := self.floor(column.name)) else np.log(values)

    def spaced(self, column: Column, low: Any, high: Any, count: int, margin: float = 0.0) -> Array:
        """Values that lie evenly along a column's axis, and run past the ends by a share of its length."""
        start, end = self.warped(column, low), self.warped(column, high)
        values = np.linspace(start - margin * (end - start), end + margin * (end - start), count)
        if column.name in self.logged:
            values = floor * np.sinh(values) if (floor := self.floor(column.name)) else np.exp(values)
        return values if margin else np.clip(values, low, high)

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
        """Each number's median, and the commonest combination of categories.

        Where no row is like that, the medians are those of that combination's rows.
        """
        if self.middle is not None and (self.pinned or not len(self.X)):
            return self.middle
        if not len(self.X):
            return np.where(self.schema.is_indicator, 0.0, self.low / 2 + self.high / 2)
        row, is_indicator = np.median(self.X, axis=0), self.schema.is_indicator
        if is_indicator.any():
            combinations, counts = np.unique(self.X[:, is_indicator], axis=0, return_counts=True)
            row[is_indicator] = combinations[counts.argmax()]
            if counts.max() >= _FEWEST_ALIKE and self.outside(row[None])[0]:
                row = np.median(self.X[(row == self.X)[:, is_indicator].all(axis=1)], axis=0)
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

    @cached_property
    def _copies(self) -> list[list[int]]:
        numbers = [at.start for c, at in self.places[:_MOST_PROBED] if not c.levels]
        return near_copies(self.X, numbers)

    def followers(self, place: slice) -> list[int]:
        """The near copies of a column. To hold them still while it moves would leave the data at once."""
        group = next((group for group in self._copies if place.start in group), [])
        return [j for j in group if j != place.start and self.schema.names[j] not in self.pinned]

    def along(self, place: slice, values: Array) -> Array:
        """The typical row with these values of one column, and its near copies at the same rank."""
        rows, x = np.tile(self.typical, (len(values), 1)), self.X[:, place.start]
        rows[:, place] = values
        for j in self.followers(place):
            shares = np.linspace(_TAIL, 1 - _TAIL, 41)
            rising = np.corrcoef(mid_ranks(x), mid_ranks(self.X[:, j]))[0, 1] > 0
            own = np.quantile(self.X[:, j], shares if rising else 1 - shares)
            rows[:, j] = np.interp(values[:, 0], np.quantile(x, shares), own)
        return rows

    def effect(self, column: Column, place: slice, count: int) -> tuple[Array, Array, str]:
        """Rows along one column, flags for those to leave blank since no data lie there, and a title."""
        rows = self.along(place, self.sweep(column, place, count)[:, place])
        blank, following = self.outside(rows), [self.schema.names[j] for j in self.followers(place)]
        if following:
            low, high = np.quantile(self.X[:, place.start], [_TAIL, 1 - _TAIL])
            blank = blank | (rows[:, place.start] < low) | (rows[:, place.start] > high)
        words = [text for name, text in self.pinned.items() if name != column.name]
        words += [f"with {', '.join(following)} in step"] * bool(following)
        if len(words) + len(following) - bool(following) < len(self.moving) - 1:
            words.append("others typical" if words else "other inputs held typical")
        return rows, blank & ~blank.all(), "; ".join(["outside the data"] * bool(blank.all()) + words)

    def levels_of(self, column: Column, place: slice) -> Array:
        """Each row's level of a category, as its number."""
        return (self.X[:, place] @ (np.arange(len(column.indicated)) + int(column.baseline))).astype(int)

    @cached_property
    def moving(self) -> list[tuple[Column, slice]]:
        """The columns that the fit depends on. A search may have left some out."""
        if not 1 < len(self.places) <= _MOST_PROBED:
            return self.places
        rows = np.vstack([self.X[:: len(self.X) // _PROBES + 1], self.typical])

        def moves(column: Column, place: slice) -> bool:
            settings = self.sweep(column, place, 4)[:, place]
            moved = np.tile(rows, (len(settings), 1))
            moved[:, place] = np.repeat(settings, len(rows), axis=0)
            values = self.values(moved).reshape(len(settings), -1)
            return not (np.ptp(values, axis=0) <= 1e-14 * np.abs(values[0])).all()

        return [place for place in self.places if moves(*place)]

    def narrowed(self) -> "View":
        """The same model, seen without the columns that it ignores."""
        return self if len(self.moving) in (0, len(self.places)) else self.only(self.moving)

    def only(self, places: list[tuple[Column, slice]]) -> "View":
        """The model along some columns, with the others held typical."""
        columns, kept = tuple(c for c, _ in places), np.r_[tuple(place for _, place in places)]

        def whole(X: Array) -> Array:
            rows = np.tile(self.typical, (len(X), 1))
            rows[:, kept] = X
            return rows

        return replace(
            self,
            schema=Schema(len(columns), columns),
            X=self.X[:, kept],
            middle=self.typical[kept],
            low=self.low[kept],
            high=self.high[kept],
            values=lambda X: self.values(whole(X)),
            band=lambda X: self.band(whole(X)),
            outside=lambda X: self.outside(whole(X)),
        )

    def with_log_axes(self) -> "View":
        """Give a logarithmic axis to whatever spans decades. The target needs a fit that stays above 0."""
        numbers = [(c.name, place.start) for c, place in self.places[:_MOST_RANKED] if c.kind == "number"]
        X, y = self.X, self.y
        if not len(X):  # the typical row, the ends and a point on the way to each show the spread
            X = np.vstack(
                [np.linspace(self.low, self.typical, 3), np.linspace(self.high, self.typical, 2, False)]
            )
            y, numbers = self.values(X)[:, 0], [(name, j) for name, j in numbers if self.low[j] > 0]
        logged = {name for name, j in numbers if self.low[j] >= 0 and spans_decades(X[:, j])}
        if not self.classes and spans_decades(y) and min(y.min(), self.values(X).min()) > 0:
            logged.add(self.target)
        return replace(self, logged=self.logged | logged)

    def strongest(self) -> list[tuple[Column, slice]]:
        """The columns to show: all of a few, or else those that move the fit most."""
        places = self.places[:_MOST_RANKED]
        if len(places) <= _MOST_PANELS:
            return places
        return self.by_reach(places)[:_MOST_PANELS]

    def by_reach(self, places: list[tuple[Column, slice]]) -> list[tuple[Column, slice]]:
        """Those that move the fit most come first."""
        reach = [np.ptp(self.values(self.sweep(*place, 3)), axis=0).max() for place in places]
        return [places[i] for i in np.argsort(reach)[::-1]]

    def grid(self, count: int, margin: float = 0.0) -> tuple[Array, Array, Array]:
        """Both axes of a grid over two inputs, and its points."""
        ends = zip(self.places, self.low, self.high, strict=True)
        a, b = (self.spaced(column, low, high, count, margin) for (column, _), low, high in ends)
        return a, b, np.stack(np.meshgrid(a, b), axis=-1).reshape(-1, 2)
