"""How a table's columns become a model's numeric inputs. The schema is saved with the model."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.column_sample import (
    KINDS,
    MAX_LEVELS,
    MAX_SHRUNK_LEVELS,
    ColumnSample,
    default_names,
    has_names,
    reader,
)
from batten.data.columns import Values, looks_numeric, require_finite
from batten.errors import BattenWarning, InputError, listing, suggestion, warn
from batten.records import stored
from batten.values import frozen

Orders = Mapping[str, Sequence[str]]
UNSEEN = -1.0
"""The code of a level that the fit never saw."""

SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "year": 31_557_600}


def _split_seconds(data: Array) -> tuple[Array, Array]:
    """Whole seconds and their fraction, which are the same at every resolution."""
    whole = data.astype(f"{data.dtype.kind}8[s]")
    return whole.astype(np.int64), (data - whole) / np.timedelta64(1, "s")


@stored("column", "name kind levels baseline origin unit zone day_start unused lenient")
@frozen
class Column:
    """One column of the table.

    Times count in `unit` from `origin` (seconds since 1970, UTC). A category has an indicator for each of
    its `levels`, less the first where that is the `baseline`. A clock's time before `day_start`, in seconds,
    belongs to the next day. That is 86,400 if the times ran on for days, so that only their order tells the day.
    A category or a time that the model leaves `unused` is encoded as 0, whatever it holds.
    In exported code, a `lenient` column may have a gap or an unseen level.
    """

    name: str
    kind: str = "number"
    levels: tuple[str, ...] = ()
    baseline: bool = True
    origin: int = 0
    unit: str = ""
    zone: str = ""
    day_start: int = 0
    unused: bool = False
    lenient: bool = False

    @staticmethod
    def of(values: Values, most: int = MAX_LEVELS) -> "Column":
        if values.kind == "number":
            return Column(values.name)
        if values.kind == "category":
            levels = np.unique(values.data)
            if len(levels) > most:
                raise InputError(
                    f"Column {values.name!r} has {len(levels):,} different texts, above the limit of {most:,} "
                    "levels for a category. Leave it out, or convert it to numbers or dates."
                )
            return Column(values.name, "category", tuple(levels.tolist()))
        seconds = _split_seconds(values.data)[0]
        first, span = int(seconds.min()), int(seconds.max() - seconds.min())
        unit = next((name for name in reversed(SECONDS) if span >= 3 * SECONDS[name]), "second")
        start = np.datetime64(first, "s").astype("M8[Y]" if unit == "year" else "M8[D]")
        origin = int(start.astype("M8[s]").astype(np.int64)) if values.kind == "time" else 0
        return Column(values.name, values.kind, origin=origin, unit=unit, zone=values.zone)

    def blanked(self) -> "Column":
        """The column without its levels' names or its first date. It takes as many columns of X as before."""
        levels = tuple(f"level {j + 1}" for j in range(len(self.levels)))
        return replace(self, levels=levels, origin=0)

    @property
    def indicated(self) -> tuple[str, ...]:
        return self.levels[int(self.baseline) :]

    @property
    def by_value(self) -> tuple[str, ...]:
        """The levels, in numerical order if they are numbers and have no declared order."""
        plain = list(self.levels) == sorted(self.levels) and all(map(looks_numeric, self.levels))
        return tuple(sorted(self.levels, key=float)) if plain else self.levels

    @property
    def measure(self) -> str:
        """The unit of a time in words, such as "days since 2020-01-01"."""
        if self.unused:
            return ""
        if self.kind != "time":
            return f"{self.unit}s" if self.unit else ""
        return f"{self.unit}s since {np.datetime64(self.origin, 's').astype('M8[D]')}" + (
            " UTC" if self.zone else ""
        )

    def times(self, values: Array) -> Array:
        """Turn a time's numbers back into NumPy times."""
        elapsed = np.round(values * (SECONDS[self.unit] * 1e6)).astype("m8[us]")
        return np.datetime64(self.origin, "s") + elapsed if self.kind == "time" else elapsed

    def _matched(self, values: Values) -> Values:
        if (values.kind, self.kind) == ("number", "category") and all(map(looks_numeric, self.levels)):
            spelt = {float(level): level for level in self.levels}
            found, at = np.unique(values.data, return_inverse=True)
            values = Values(
                self.name, "category", np.array([spelt.get(x, repr(x)) for x in found.tolist()])[at]
            )
        if values.kind != self.kind:
            raise InputError(
                f"Column {self.name!r} held {KINDS[self.kind]} when the model was fitted, "
                f"but now holds {KINDS[values.kind]}. Convert it to the same type."
            )
        return values

    def code(self, values: Values, out: Array) -> None:
        """Fill `out` with one number for each row: a level's place or `UNSEEN` for a category, and NaN for a gap."""
        own = out if values.present is None else np.empty(len(values.data))
        if values.kind == "number" != self.kind and np.isnan(values.data).all():
            own[:] = np.nan
        elif self.levels and not self.unused:
            levels, data = np.array(self.levels), self._matched(values).data
            order = np.argsort(levels)
            at = order[np.minimum(np.searchsorted(levels, data, sorter=order), len(order) - 1)]
            own[:] = np.where(levels[at] == data, at, UNSEEN)
            if values.kind == "number":
                own[np.isnan(values.data)] = np.nan
        else:
            self.encode(values, own[:, None])
        if values.present is not None:
            out[:] = np.nan
            out[values.present] = own

    def encode(self, values: Values, out: Array) -> None:
        """Fill this column's part of X."""
        if self.unused:
            out[:] = 0.0
            return
        values = self._matched(values)
        if self.kind == "number":
            out[:, 0] = values.data
        elif self.kind == "category":
            unseen = ~np.isin(values.data, self.levels)
            if unseen.any():
                row = int(unseen.argmax())
                level = str(values.data[row])
                raise InputError(
                    f"Column {self.name!r} has the level {level!r} at row {row}, which the fit never saw."
                    f"{suggestion(level, self.levels)} The known levels are {listing(self.levels)}; "
                    "drop such rows, or refit with that level."
                )
            for j, level in enumerate(self.indicated):
                out[:, j] = values.data == level
        else:
            if not (values.zone and self.zone) and {values.zone, self.zone} - {"", "UTC"}:
                warn(
                    BattenWarning(
                        f"Column {self.name!r} has a time zone only {'now' if values.zone else 'in the fit'}, so the "
                        "times without one count as UTC. Give both a zone if that is wrong."
                    )
                )
            whole, fraction = _split_seconds(values.data)
            out[:, 0] = ((whole - self.origin) + fraction) / SECONDS[self.unit]


@frozen
class Input:
    """One column of X: a table's column, or the indicator of one of its levels."""

    column: Column
    level: str | None = None

    @property
    def name(self) -> str:
        return self.column.name if self.level is None else f"{self.column.name}[{self.level}]"


@stored("spelling", "name codes decimal separator suffix dash_is_zero order style century")
@frozen
class Spelling:
    """How a column was written when a model was fitted on it. What its cells did not show is left empty.

    `codes` stood for a gap. Numbers had the mark `decimal` in a file parted by `separator`, and the unit or sign
    `suffix`. Dates had their day, month and year in `order`, and the `style` "dotted" (31.12.2024), "months"
    (202412) or "spans" (2011/12). Two-digit years count in the hundred years from `century` on.
    """

    name: str
    codes: tuple[str, ...] = ()
    decimal: str = ""
    separator: str = ""
    suffix: str = ""
    dash_is_zero: bool = False
    order: str = ""
    style: str = ""
    century: int = 0


@stored("inputs", "count columns named weight as_shown spellings filling weight_rule")
@frozen
class Schema:
    """`columns` is empty for a plain numeric array, whose columns are called x0, x1, …

    `weight` names the column that the training weights came from, if they came from one. `as_shown` says
    that the rows came from a file, with a workbook's 12% read as 12 and clock times counted on past midnight.
    `spellings` says how the inputs, the target and the weights were written, so that new rows are read alike.
    After a search, `filling` is the `Filling` that makes these columns of those of the user's `table`.
    """

    count: int
    columns: tuple[Column, ...] = ()
    named: bool = False
    weight: str = ""
    as_shown: bool = False
    spellings: tuple[Spelling, ...] = ()
    filling: Any = None
    weight_rule: Any = None
    """An expression that gives a row its weight from its columns, where that is no column itself."""

    @staticmethod
    def of(
        table: Any,
        intercept: bool = True,
        finite: bool = True,
        orders: Orders | None = None,
        coded: bool = False,
    ) -> tuple["Schema", Array]:
        """Learn the schema of a narwhals frame or a mixed array, and encode it, or give its rows `coded`."""
        if 0 in table.shape:
            raise InputError(
                f"X has {table.shape[0]} rows and {table.shape[1]} columns; it needs at least one of each."
            )
        if _is_floats(table):
            schema = Schema.learnt(ColumnSample.whole(table.head(0)), intercept)
            return schema, schema.coded(table) if coded else schema.encode(table, finite)
        column_sample = ColumnSample.whole(table, coded)
        schema = Schema.learnt(column_sample, intercept, orders, coded)
        if coded:
            return schema, schema._codes(table.shape[0], lambda j, _: column_sample.values[j])
        return schema, schema._fill(table, column_sample.values)

    @staticmethod
    def learnt(
        column_sample: ColumnSample, intercept: bool, orders: Orders | None = None, coded: bool = False
    ) -> "Schema":
        """Levels are sorted, unless `orders` lists them. A list that lacks one sorts numbers by value."""
        most, named = MAX_SHRUNK_LEVELS if coded else MAX_LEVELS, column_sample.named
        columns = [Column.of(item, most) for item in column_sample.values]
        for j, column in enumerate(columns):
            if orders and column.name in orders:
                order = (
                    orders[column.name] if set(column.levels) <= set(orders[column.name]) else column.by_value
                )
                columns[j] = replace(column, levels=tuple(filter(set(column.levels).__contains__, order)))
        first = next((j for j, column in enumerate(columns) if column.levels), None)
        if first is not None and not intercept:  # its levels then take the intercept's place
            columns[first] = replace(columns[first], baseline=False)
        schema = Schema(len(columns), tuple(columns), named)
        if all(column.levels and not column.indicated for column in columns):
            raise InputError(
                f"{listing(column.name for column in columns)} holds one value only, so there is nothing to "
                "fit on. Add a column."
            )
        return schema

    @cached_property
    def table(self) -> "Schema":
        """The columns as the user's table has them."""
        if self.filling is None:
            return self
        columns = self.filling.columns
        plain = not self.named and columns == Schema(len(columns)).all_columns
        return replace(self, count=len(columns), columns=() if plain else columns, filling=None)

    @property
    def all_columns(self) -> tuple[Column, ...]:
        return self.columns or tuple(Column(f"x{j}") for j in range(self.count))

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(
            Input(c, level) for c in self.all_columns for level in (c.indicated if c.levels else [None])
        )

    @cached_property
    def places(self) -> dict[str, tuple[Column, slice]]:
        """Each column by its name, with its columns of X."""
        columns = self.all_columns
        ends = np.cumsum([len(c.indicated) if c.levels else 1 for c in columns]).tolist()
        return {c.name: (c, slice(a, b)) for c, a, b in zip(columns, [0, *ends], ends, strict=False)}

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(item.name for item in self.inputs) if self.columns else default_names(self.count)

    @property
    def is_indicator(self) -> Array:
        """Flags the indicators, which are never raised to powers or multiplied."""
        return (
            np.array([item.level is not None for item in self.inputs])
            if self.columns
            else np.zeros(self.count, bool)
        )

    @property
    def numeric(self) -> bool:
        return all(column.kind == "number" for column in self.columns)

    @property
    def has_codes(self) -> bool:
        """Whether some number in an input stands for a gap."""
        return any(spelling.codes and spelling.name in self.table.places for spelling in self.spellings)

    def units(self) -> dict[str, str]:
        return {column.name: column.measure for column in self.columns if column.measure}

    def _labels_in(self, table: Any) -> list[str] | None:
        """The labels to look for, or None to go by position. pandas' 0, 1, … count if the other side has one."""
        if isinstance(table, np.ndarray) or not self.columns:
            return None
        labels = [column.name if self.named else str(j) for j, column in enumerate(self.columns)]
        shared = not set(labels).isdisjoint(map(str, table.columns))
        return labels if shared or (self.named and has_names(table)) else None

    def encode(self, table: Any, finite: bool = True) -> Array:
        """Encode a narwhals frame or a mixed array: by label where both sides have labels, else by position.

        Without `finite`, the caller answers for gaps in plain floats.
        """
        columns = self.all_columns
        if wanted := self._labels_in(table):
            places = {str(name): j for j, name in enumerate(table.columns)}
            missing = [name for name in wanted if name not in places]
            if missing:
                raise _lacks(missing, table)
            if list(places) != wanted:
                table = table[:, [places[name] for name in wanted]]
        elif table.shape[1] != self.count:
            raise InputError(f"X has {table.shape[1]} columns, but the model was fitted on {self.count}.")
        if not table.shape[0]:
            return np.empty((0, len(self.inputs)))
        if self.numeric and _is_floats(table):
            X = np.asarray(table.to_numpy(), dtype=np.float64)  # a view where the frame allows
            if finite:
                require_finite(X, "X", self.names)
            return X
        read = reader(table)
        return self._fill(table, [read(j, column.name) for j, column in enumerate(columns)])

    def coded(self, table: Any, optional: Collection[str] = ()) -> Array:
        """One number for each cell of a narwhals frame or a mixed array, as `Column.code` gives it.

        An `optional` column that is absent, or cannot be read, is all gaps.
        """
        places: list[int | None] = list(range(self.count))
        if wanted := self._labels_in(table):
            found = {str(name): j for j, name in enumerate(table.columns)}
            places = list(map(found.get, wanted))
        pairs = zip(wanted or (), places, self.all_columns, strict=False)
        if missing := [label for label, at, column in pairs if at is None and column.name not in optional]:
            raise _lacks(missing, table)
        if not wanted and table.shape[1] != self.count:
            raise InputError(f"X has {table.shape[1]} columns, but the model was fitted on {self.count}.")
        if self.numeric and places == list(range(table.shape[1])) and _is_floats(table) and not optional:
            X = np.asarray(table.to_numpy(), dtype=np.float64)
            require_finite(X, "X", self.names, gaps=True)
            return X
        read, nothing = reader(table, True), np.full(table.shape[0], np.nan)

        def values(j: int, name: str) -> Values:
            return Values(name, "number", nothing) if (at := places[j]) is None else read(at, name)

        return self._codes(table.shape[0], values, optional)

    def _codes(self, n: int, read: Callable[[int, str], Values], optional: Collection[str] = ()) -> Array:
        X, columns = np.empty((n, self.count), order="F"), self.all_columns
        for j, column in enumerate(columns if n else ()):
            try:
                column.code(read(j, column.name), X[:, j])
            except InputError:
                if column.name not in optional:
                    raise
                X[:, j] = np.nan
            if column.name in optional:
                X[np.isinf(X[:, j]), j] = np.nan
        require_finite(X, "X", [column.name for column in columns], gaps=True)
        return X

    def _fill(self, table: Any, values: Sequence[Values]) -> Array:
        X, at = np.empty((table.shape[0], len(self.inputs)), order="F"), 0
        for column, item in zip(self.all_columns, values, strict=True):
            width = len(column.indicated) if column.levels else 1
            column.encode(item, X[:, at : at + width])
            at += width
        require_finite(X, "X", self.names)
        return X


def _lacks(missing: list[str], table: Any) -> InputError:
    return InputError(
        f"X lacks the column {listing(missing)}, which the model was fitted on."
        f"{suggestion(missing[0], map(str, table.columns))} Its columns are {listing(table.columns)}."
    )


def _is_floats(table: Any) -> bool:
    """Whether a frame converts to an array as a whole. pandas' nullable types do not."""
    if isinstance(table, np.ndarray):
        return False
    return all(
        str(dtype) == ("float64" if table.implementation.is_pandas_like() else "Float64")
        for dtype in getattr(table.to_native(), "dtypes", [None])
    )


def group_keys(groups: Array) -> Array:
    """Turn group labels into numbers that do not depend on which other labels are present."""
    if groups.dtype.kind in "fb" or (groups.dtype.kind in "iu" and np.abs(groups).max(initial=0) < 2**53):
        return groups.astype(np.float64)
    labels, at = np.unique(groups.astype(str), return_inverse=True)
    digests = (blake2b(label.encode(errors="replace"), digest_size=6).digest() for label in labels.tolist())
    return np.array([int.from_bytes(digest) for digest in digests], dtype=np.float64)[at]
