"""Frames, dicts of arrays and Dask frames as sources, so that they are read as a file is."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from batten.data.checks import is_lazy
from batten.data.columns import as_frame, declared_levels, level_names
from batten.data.files import cells
from batten.data.files.batch import Batch, Options
from batten.data.files.source import Source
from batten.data.files.typed import Typer
from batten.data.lazy import require_paired
from batten.data.schema import Schema
from batten.errors import InputError

LONG_ROWS, _SLICE_ROWS = 4_000_000, 1 << 19
"""A frame of more rows is read in slices, as a large file is."""


def _from_objects(name: str, items: list[Any]) -> pl.Series:
    """Values of mixed types are read as text, like the cells of a file."""
    items = [None if item is None or item != item else item for item in items]
    try:
        series = pl.Series(name, items)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        series = pl.Series(name, [None if item is None else str(item) for item in items], pl.String)
    return series


def _from_pandas(name: str, column: Any) -> pl.Series:
    """This needs no pyarrow."""
    dtype = column.dtype
    if hasattr(dtype, "categories"):
        levels = level_names(list(dtype.categories)).tolist()
        text = pl.Series(name, [*levels, None], pl.String)[column.cat.codes.to_numpy().astype(np.int64)]
        return text.cast(pl.Enum(list(dict.fromkeys(levels))))
    if hasattr(dtype, "freq"):  # a period counts as its first moment
        return _from_pandas(name, column.dt.to_timestamp())
    if getattr(dtype, "tz", None) is not None:
        return pl.Series(name, column.dt.tz_convert(None).to_numpy("M8[us]")).dt.replace_time_zone("UTC")
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_values(name, column.to_numpy())
    return _from_objects(name, column.astype(object).where(column.notna(), None).tolist())


def _from_values(name: str, values: Any) -> pl.Series:
    """Arrays are copied, since the error may be worked out after the caller has changed them. Long ones are not."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if nw.dependencies.is_pandas_like_series(values):
        return _from_pandas(name, values)
    if isinstance(values, list | tuple | np.ma.MaskedArray) and np.ndim(np.asarray(values, object)) == 1:
        return _from_objects(name, values.tolist() if isinstance(values, np.ndarray) else list(values))
    array = np.asarray(values)
    array = array if array.size > LONG_ROWS else array.copy()
    if array.ndim != 1 or array.dtype.kind in "cV":
        raise InputError(f"Column {name!r} must hold one number, date or text for each row. Convert it.")
    if array.dtype.kind in "Mm":
        array = array.astype(f"{array.dtype.kind}8[{'ns' if 'ns' in str(array.dtype) else 'us'}]")
    return _from_objects(name, array.tolist()) if array.dtype.kind in "OSUT" else pl.Series(name, array)


def as_polars(data: Any) -> pl.DataFrame:
    frame = None if isinstance(data, Mapping) else as_frame(data)
    if frame is not None and not frame.implementation.is_pandas_like():
        return frame.to_polars()
    if frame is None and not isinstance(data, Mapping):
        raise InputError(
            f"data must be a pandas, polars or Dask frame, a dict of columns, or a file's path, not "
            f"{type(data).__name__}. For arrays, pass {{'x': x, 'y': y}}."
        )
    if frame is None:
        require_paired(data)
        if any(map(is_lazy, data.values())):
            from batten.data.distributed import gathered

            data = dict(zip(data, gathered(*data.values()), strict=True))
    columns = [_from_values(str(name), values) for name, values in data.items()]
    if len({len(column) for column in columns}) > 1:
        lengths = ", ".join(f"{column.name} {len(column):,}" for column in columns[:8])
        raise InputError(f"The columns differ in length ({lengths}). Give each one value for each row.")
    return pl.DataFrame(columns)


class _FrameTyper(Typer):
    """A frame marks its own gaps, so a level such as "NA" is a level."""

    def kind(self, name: str) -> str:
        column = self.first.frame[name]
        worded = (
            column.dtype == pl.String
            and cells.present(column).null_count() == len(column) > column.null_count()
        )
        return "category" if worded else super().kind(name)

    def read(self, batch: Batch, name: str, kind: str) -> pl.Series:
        column = batch.frame[name]
        if kind != "category" or column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return super().read(batch, name, kind)
        return column.cast(pl.String).replace("", None)


class FrameSource(Source):
    """Rows count from 0. A Dask frame is read a partition at a time."""

    def __init__(self, data: Any, options: Options) -> None:
        self.name, self.paths, self.options = "the data", [], options
        self._data: Any = data if is_lazy(data) else as_polars(data)
        self._typer: Typer | None = None

    @property
    def is_piece(self) -> bool:
        return True

    @property
    def is_long(self) -> bool:
        return not is_lazy(self._data) and self._data.height > LONG_ROWS

    def as_read_for(self, schema: Schema, aliases: Mapping[str, str] | None = None) -> Source:
        """A frame's only codes are those that the model learnt."""
        options = self._options_for(schema, aliases or {})
        missing = options.missing or (None if schema.spellings else ())
        return FrameSource(self._data, replace(options, as_shown=True, missing=missing))

    def _frames(self) -> Iterator[pl.DataFrame]:
        if not is_lazy(self._data):
            return self._data.iter_slices(_SLICE_ROWS) if self.is_long else iter([self._data])
        later = (as_polars(part.compute()) for part in self._data.to_delayed()[1:])
        return chain([self._first_partition], later)

    @cached_property
    def _first_partition(self) -> pl.DataFrame:
        """It settles the kinds of the columns, so it is looked at several times."""
        return as_polars(self._data.to_delayed()[0].compute())

    @cached_property
    def _numbers(self) -> np.ndarray:
        """Those of a frame that is one batch, which is read several times."""
        return np.arange(self._data.height)

    @cached_property
    def first(self) -> Typer:
        for _, typer in self.batches():
            return typer
        raise InputError("The data have no rows. Check the step that made them.")

    def batches(self, wanted: list[str] | None = None) -> Iterator[tuple[Batch, Typer]]:
        start = 0
        for frame in self._frames():
            numbers = np.arange(start, start + frame.height) if frame is not self._data else self._numbers
            batch, start = Batch(frame, numbers, self.name, "row"), start + frame.height
            if frame.height:
                self._typer = self._typer or _FrameTyper(batch, self.options)
                yield batch, self._typer

    @cached_property
    def rows_estimate(self) -> int:
        lazy = is_lazy(self._data)
        return int(self.first.first.frame.height * self._data.npartitions if lazy else self._data.height)

    def on_workers(self, function: Callable[[Source], Any]) -> Any:
        """Add up a function of each partition of a Dask frame, where the partition is."""
        from batten.data.distributed import Partitions

        parts = Partitions([(part,) for part in self._data.to_delayed()])
        return parts.total(partial(_of_partition, function, self.options))


def _of_partition(function: Callable[[Source], Any], options: Options, part: Any) -> Any:
    return function(FrameSource(part, options))


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def open_table(data: Any, options: Options) -> Source:
    """A frame has no missing-value codes unless the options name some, and its clocks tell the time of day."""
    if is_path(data):
        return Source(os.fspath(data), options)
    return FrameSource(data, replace(options, missing=options.missing or (), day_starts={}))


def level_orders(source: Source) -> dict[str, list[str]]:
    """The declared order of each Enum's levels."""
    enums = (column for column in source.first.first.frame if column.dtype == pl.Enum)
    return {
        column.name: declared_levels(nw.from_native(column, series_only=True)).tolist() for column in enums
    }
