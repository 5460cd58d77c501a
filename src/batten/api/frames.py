"""`Fit.to_frame`: which table, of which rows, in which library."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from batten import threads
from batten.api import filled
from batten.api.tallies import counts_of
from batten.api.unused import unused_columns
from batten.arrays import Array
from batten.data.checks import Encoded, is_lazy
from batten.data.files.batch import Options
from batten.data.files.output import beside
from batten.data.frames import open_table
from batten.data.schema import Schema
from batten.data.training import Data
from batten.data.untidy import expected, kinds_of
from batten.errors import InputError, require_choice, require_fraction
from batten.models.result import Result
from batten.present import frames
from batten.rows import Chunk
from batten.terms.calculus import evaluate

TABLES = ("term", "model", "candidate", "row")
Usable = Callable[[Any], tuple[Encoded, Array | None]]


def _as_they_came(table: Schema, coded: Array) -> pl.DataFrame:
    columns = []
    for column, x in zip(table.all_columns, coded.T, strict=True):
        if column.levels:
            values = pl.Series(column.levels).gather(pl.Series(x, nan_to_null=True).cast(pl.Int64))
        else:
            values = frames.decoded(Schema(1, (column,)), np.nan_to_num(x)[:, None])[column.name]
        columns.append(values.scatter(np.flatnonzero(np.isnan(x)), None).alias(column.name))
    return pl.DataFrame(columns)


def _by_row(result: Result, rows: Encoded, y: Array, level: float) -> dict[str, Array]:
    found = frames.by_row(result, rows.X, y, level)
    if result.schema.filling is None:
        return found
    if "lower" in found:
        with suppress(InputError):  # the model has no intervals
            limits = filled.interval(result, rows, level, "confidence", np.ones(len(y)))
            found["lower"], found["upper"] = limits[:, :, 0].T
    return found | {"extrapolating": filled.extrapolating(result, rows)}


def _training_rows(result: Result, data: Data | None, level: float) -> pl.DataFrame:
    kept, coded = data and data.rows, data is not None and data.table is not None
    rows = kept if isinstance(kept, Chunk) else result.model.rows
    if len(rows) < result.model.survey.n:
        raise InputError("This model does not keep all its rows. Pass them as data=.")
    filling, given = result.schema.filling, Encoded(rows.X)
    if rows is kept and filling is not None and coded:
        given = Encoded(filling.inputs(rows.X), rows.X)
    targets = rows.y if result.classes is None else result.classes[rows.y.astype(np.intp)]
    added = dict(zip(result.targets, targets.T, strict=True))
    places = result.schema.places
    if given.coded is None:
        blank = [name for name in unused_columns(result) if not rows.X[:, places[name][1]].any()]
        table = frames.decoded(result.schema, rows.X).drop(blank)
    else:
        table = _as_they_came(result.schema.table, given.coded)
    table = beside(table, {name: pl.Series(v) for name, v in added.items()})
    return beside(table, {k: pl.Series(v) for k, v in _by_row(result, given, rows.y, level).items()})


def _given_rows(result: Result, data: Any, usable: Usable, level: float) -> pl.DataFrame:
    """A file's columns come typed. A row that cannot be predicted gets gaps."""
    if is_lazy(data):
        raise InputError("A table by row is held in memory. Compute the Dask frame first, or use predict.")
    kinds = kinds_of(result.schema)
    source, parts, targets = open_table(data, Options(expect=expected(result.schema))), [], []
    for batch, typer in source.as_read_for(result.schema).batches():
        frame = batch.frame
        typed = (typer.read(batch, n, kinds.get(n) or typer.kind(n)).alias(n) for n in frame.columns)
        parts.append(pl.DataFrame(list(typed)) if source.paths else frame)
        known = [name for name in result.targets if name in frame.columns and result.classes is None]
        read = {name: typer.read(batch, name, "number").to_numpy() for name in known}
        if (counts := counts_of(result)) and set(counts.columns) <= set(frame.columns):
            columns = {name: typer.read(batch, name, "number").to_numpy() for name in counts.columns}
            events, others = (evaluate(own.value, columns) for own in (counts.successes, counts.failures))
            read[result.targets[0]] = events / np.where(events + others > 0, events + others, np.nan)
        targets.append(np.stack([read.get(n, np.full(frame.height, np.nan)) for n in result.targets], axis=1))
    table, y, (X, flags) = pl.concat(parts, how="vertical_relaxed"), np.concatenate(targets), usable(data)
    flags = np.ones(len(y), bool) if flags is None else flags
    places = pl.Series(np.cumsum(flags) - 1).scatter(np.flatnonzero(~flags), None)
    added = _by_row(result, X, y[flags], level)
    return beside(table, {name: pl.Series(values).gather(places) for name, values in added.items()})


def table_of(
    result: Result, by: str, data: Any, level: float, kept: Data | None, usable: Usable
) -> pl.DataFrame:
    """`kept` are the training rows, and `usable` encodes the rows of a table that can be predicted."""
    by, level = require_choice("by", by, TABLES), require_fraction("level", level)
    with threads.single_blas:
        if by == "row":
            return (
                _training_rows(result, kept, level)
                if data is None
                else _given_rows(result, data, usable, level)
            )
        if data is not None:
            raise InputError('data= goes with by="row". Leave it out.')
        if by == "term":
            return frames.by_term(result, level)
        return frames.by_model(result) if by == "model" else frames.by_candidate(result)
