"""Apply a saved model to the rows of a file."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from batten.api.grouped import Grouped, members
from batten.api.new_rows import own_weights
from batten.api.using import result_of
from batten.arrays import Array
from batten.data.files.batch import Batch, find_column, folded
from batten.data.files.selection import Dropped, read_columns
from batten.data.files.stream import with_categories
from batten.data.files.typed import Typer
from batten.data.schema import Column
from batten.data.untidy import closed_categories, kinds_of, leniency
from batten.errors import InputError, listing, suggestion
from batten.models.result import Result


def first_result(saved: Any) -> Result:
    """The models of a group share their columns and their target."""
    return result_of(next(iter(members(saved).values())))


def _leniency(saved: Any) -> tuple[Collection[str], Collection[str]]:
    return leniency(*(result_of(model).schema for model in members(saved).values()))


def needed(saved: Any) -> dict[str, str]:
    """The columns that a model must be given, with their kinds."""
    optional = _leniency(saved)[1]
    kinds = {
        name: kind for name, kind in kinds_of(first_result(saved).schema).items() if name not in optional
    }
    return kinds | ({saved.by: "category"} if isinstance(saved, Grouped) else {})


def _named_by_position(saved: Any, batch: Batch) -> Batch:
    """A model fitted on an array takes a file's columns in order, unless they are called x0, x1, …"""
    schema, frame = first_result(saved).schema.table, batch.frame
    names = [column.name for column in schema.all_columns]
    if schema.named or set(names) <= set(map(folded, frame.columns)):
        return batch
    if frame.width != len(names) + ("y" in frame.columns) or "y" in frame.columns[: len(names)]:
        raise InputError(
            f"The model was fitted on an array of {len(names)} columns, and {batch.source} has {frame.width}. "
            f"Name the ones to use {listing(names, 3)}, or remove the others."
        )
    return replace(batch, frame=frame.rename(dict(zip(frame.columns, names, strict=False))))


def _require_known(column: Column, values: pl.Series, batch: Batch, rows: Array) -> None:
    unseen = ~values.is_in(list(column.levels))
    if unseen.any():
        at = int(unseen.arg_true()[0])
        raise InputError(
            f"{batch.place(int(rows[at]))}: {column.name} is {values[at]!r}, a level that the fit never saw."
            f"{suggestion(values[at], column.levels)} It knows {listing(column.levels)}. "
            "Remove such rows, or refit with them."
        )


def usable_parts(
    saved: Any, batch: Batch, typer: Typer, dropped: Dropped, also: dict[str, str]
) -> Iterator[tuple[Any, Array, pl.DataFrame]]:
    """Yield each model with the usable rows that are its to predict: their places and their typed columns."""
    renamed = _named_by_position(saved, batch)
    kinds, (fillable, optional) = (
        kinds_of(first_result(saved).schema) | needed(saved) | also,
        _leniency(saved),
    )
    frame, complete = read_columns(
        renamed, typer, kinds, dropped, set(fillable) - set(also), set(optional) - set(also)
    )
    owners: list[tuple[Any, Array]] = [(saved, complete)]
    if isinstance(saved, Grouped):
        owners = saved.owners(batch, frame[saved.by], complete, dropped)
    for model, mine in owners:
        rows = np.flatnonzero(mine)
        if len(rows):
            part = frame if len(rows) == frame.height else frame[rows]
            for column in closed_categories(result_of(model).schema):
                _require_known(column, part[column.name], batch, rows)
            yield model, rows, part


def inputs_of(model: Any, part: pl.DataFrame) -> pl.DataFrame:
    return with_categories(part[list(kinds_of(result_of(model).schema))])


def weights_in(saved: Any, batch: Batch, typer: Typer, name: str | None) -> Array:
    """The named column, or the one that the fit was weighted by if the file has it. NaN where there is none."""

    def column(name: str) -> Array:
        return typer.read(batch, find_column(name, batch), "number").to_numpy()

    if name is not None:
        return column(name)
    held, n = set(map(folded, batch.frame.columns)), batch.frame.height
    found = own_weights(
        first_result(saved).schema, lambda own: column(own) if folded(own) in held else None, n
    )
    return np.full(n, np.nan) if found is None else found


def spread(parts: list[tuple[Array, pl.DataFrame]], n: int, empty: pl.DataFrame) -> dict[str, pl.Series]:
    """Put results for some rows in their places among n, with nulls for the rest. `empty` has their columns."""
    frame = pl.concat([empty, *(results for _, results in parts)], how="diagonal_relaxed")
    if len(parts) != 1 or len(parts[0][0]) != n:
        source = np.full(n, frame.height)
        source[np.concatenate([np.zeros(0, int), *(rows for rows, _ in parts)])] = np.arange(frame.height)
        frame = pl.concat([frame, frame.clear(1)])[source]
    return frame.to_dict()
