"""A file's rows for a fit: gathered in memory, or read again for every pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from batten import threads
from batten.arrays import Array, spans
from batten.data.coded import MOST_INDICATED
from batten.data.column_sample import MAX_LEVELS, ColumnSample
from batten.data.files.numbering import Lines
from batten.data.files.selection import Dropped, complete_rows
from batten.data.files.source import Source
from batten.data.schema import Orders, Schema, group_keys
from batten.errors import InputError
from batten.rows import Chunk, Summary, merge, require_rows
from batten.values import frozen

_ENCODED_CELLS = 1 << 24


def with_categories(frame: pl.DataFrame) -> pl.DataFrame:
    """The reader has settled which columns are categories, so their text must not be checked for numbers again."""
    return frame.cast({pl.String: pl.Categorical}) if pl.String in frame.dtypes else frame


@frozen
class Roles:
    """Which columns play which part, and the kind that each is read as.

    `derive` computes the target and the weight from the columns read, where the table does not hold them as such.
    With `coded`, a category is one column of numbers, and rows are kept despite gaps in their features, unless
    they must be `complete`. `sigmas` has the known standard deviations of the target and of inputs, each a column
    or a number. `weight_rule` gives a new row its weight from its columns.
    """

    features: tuple[str, ...]
    target: str
    kinds: dict[str, str]
    weight: str | None = None
    group: str | None = None
    derive: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    coded: bool = False
    complete: bool = False
    sigmas: dict[str, str | float] = field(default_factory=dict)
    weight_rule: Any = None

    @property
    def fillable(self) -> set[str]:
        return set(self.features) - {self.group} if self.coded and not self.complete else set()

    def derived(self, frame: pl.DataFrame) -> pl.DataFrame:
        return self.derive(frame) if self.derive else frame

    def inputs(self, frame: pl.DataFrame) -> Any:
        return nw.from_native(with_categories(frame[list(self.features)]))

    def width(self, source: Source) -> int:
        """About how many numbers a row becomes, counting an indicator for each level in the first batch."""
        first = source.first.first.frame
        return len(self.kinds) + sum(
            min(first[name].n_unique(), MOST_INDICATED if self.coded else MAX_LEVELS) - 1
            for name in self.features
            if self.kinds[name] == "category"
        )

    def deviations(self, frame: pl.DataFrame, name: str) -> Array:
        """Those of an input may be 0."""
        given = self.sigmas.get(name, 0.0)
        values = frame[given].to_numpy() if isinstance(given, str) else np.full(frame.height, given)
        if (bad := (values < 0) | ((values == 0) & (name == self.target))).any():
            raise InputError(
                f"Column {given!r} holds {values[bad][0]:g}, but a standard deviation of {name!r} must be "
                f"{'above' if name == self.target else 'at least'} 0. Correct it, or leave the row out."
            )
        return values

    def x_sigmas(self, frame: pl.DataFrame, schema: Schema) -> Array | None:
        if len(self.sigmas) < 2:
            return None
        return np.column_stack([self.deviations(frame, item.column.name) for item in schema.inputs])

    def weighing(self, schema: Schema) -> Schema:
        return replace(schema, weight=self.weight or "", weight_rule=self.weight_rule)

    def weights(self, frame: pl.DataFrame) -> Array | None:
        if self.sigmas:
            self.deviations(frame, self.target)
        weights = None if self.weight is None else frame[self.weight].to_numpy()
        if weights is not None and (weights < 0).any():
            raise InputError(
                f"Column {self.weight!r} holds {weights.min():g}, but a weight cannot be negative. Correct it."
            )
        return weights

    def groups(self, frame: pl.DataFrame) -> Array | None:
        return None if self.group is None else frame[self.group].to_physical().to_numpy()

    def chunk(self, frame: pl.DataFrame, schema: Schema) -> Chunk:
        groups, y = self.groups(frame), frame[self.target].to_numpy()[:, None]
        keys = None if groups is None else group_keys(groups)
        X = (
            schema.coded(self.inputs(frame))
            if self.coded
            else schema.encode(self.inputs(frame), finite=False)
        )
        return Chunk(X, y, self.weights(frame), keys)


Total = Callable[[Callable[[Source], Any]], Any]
"""Adds up a function of every piece of a source."""


def _read(roles: Roles, function: Callable[[pl.DataFrame], Any], source: Source) -> tuple[Any, Dropped]:
    dropped, total, seen = Dropped(), None, 0
    with threads.progress() as report:
        frames = complete_rows(source, roles.kinds, dropped, fillable=roles.fillable)
        for frame in threads.ahead(map(roles.derived, frames)):
            total, seen = merge(total, function(frame) if frame.height else None), seen + frame.height
            if not source.is_piece:
                report(min((seen + dropped.rows) / source.rows_estimate, 1.0))
    return total, replace(dropped, notices=dict(source.options.notices))


def _sample_columns(roles: Roles, frame: pl.DataFrame) -> ColumnSample | None:
    return ColumnSample.of(roles.inputs(frame), roles.coded)


def _summarise(roles: Roles, schema: Schema, summarise: Callable[[Chunk], Any], frame: pl.DataFrame) -> Any:
    """A category's indicators can make a batch a thousand times wider, so it is encoded a part at a time."""
    total = None
    for part in spans(
        frame.height, max(_ENCODED_CELLS // (schema.count if roles.coded else len(schema.names)), 1)
    ):
        chunk = replace(roles.chunk(frame[part], schema), position=part.start)
        total = merge(total, chunk.summarise(summarise))
    return total


@dataclass
class Stream:
    """Rows that are read a batch at a time. `dropped` is known after the first pass."""

    roles: Roles
    total: Total
    schema: Schema = field(default_factory=lambda: Schema(0))
    dropped: Dropped = field(default_factory=Dropped)

    @staticmethod
    def of(source: Source, roles: Roles, intercept: bool, total: Total | None, orders: Orders) -> "Stream":
        """Categories and dates cost one pass to learn; plain numbers none."""
        stream = Stream(roles, total or (lambda function: function(source)))
        if all(roles.kinds[name] == "number" for name in roles.features):
            column_sample = ColumnSample.whole(
                nw.from_native(pl.DataFrame(schema=dict.fromkeys(roles.features, pl.Float64)))
            )
        else:
            column_sample = stream._pass(partial(_sample_columns, roles))
        return replace(stream, schema=Schema.learnt(column_sample, intercept, orders, roles.coded))

    @property
    def width(self) -> int:
        return self.schema.count if self.roles.coded else len(self.schema.names)

    def _pass(self, function: Callable[[pl.DataFrame], Any]) -> Any:
        total, self.dropped = self.total(partial(_read, self.roles, function))
        self.dropped.require_others(total is not None or not self.dropped.rows, self.roles.target)
        return require_rows(total)

    def reduce(self, summarise: Callable[[Chunk], Summary]) -> Summary:
        return self._pass(partial(_summarise, self.roles, self.schema, summarise))


def _agreed(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Put every batch's zoned times in UTC, so that the batches can be joined."""
    for frame in frames:
        zoned = [column for column in frame if getattr(column.dtype, "time_zone", None)]
        yield frame.with_columns(column.dt.convert_time_zone("UTC") for column in zoned) if zoned else frame


PLACE = "\0row"


def gathered(source: Source, roles: Roles, dropped: Dropped, lines: Lines | None = None) -> pl.DataFrame:
    """The complete rows, with their numbers in the column `PLACE`."""
    frames = list(_agreed(complete_rows(source, roles.kinds, dropped, PLACE, lines, roles.fillable)))
    try:
        frame = pl.concat(frames, how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"The parts of {source.name} disagree on a column's type, such as times with and without a zone. "
            "Save them alike."
        ) from error
    dropped.require_others(frame.height > 0, roles.target)
    return roles.derived(frame)
