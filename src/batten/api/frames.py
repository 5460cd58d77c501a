"""`Fit.to_frame`: which table, of which rows, in which library."""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from batten import threads
from batten.api.unused import unused_columns
from batten.arrays import Array, Matrix
from batten.data.checks import is_lazy
from batten.data.files.batch import Options
from batten.data.files.output import beside
from batten.data.frames import open_table
from batten.errors import InputError, require_choice, require_fraction
from batten.models.result import Result
from batten.present import frames
from batten.rows import Chunk

TABLES = ("term", "model", "candidate", "row")
Usable = Callable[[Any], tuple[Matrix, Array | None]]


def library_for(data: Any, library: str | None) -> str:
    own = "pandas" if nw.dependencies.is_pandas_dataframe(data) else "polars"
    return require_choice("library", library or own, ("polars", "pandas"))


def _training_rows(result: Result, kept: Any, level: float) -> pl.DataFrame:
    rows = kept if isinstance(kept, Chunk) else result.model.rows
    if len(rows) < result.model.survey.n:
        raise InputError("This model does not keep all its rows. Pass them as data=.")
    targets = rows.y if result.classes is None else result.classes[rows.y.astype(np.intp)]
    added = dict(zip(result.targets, targets.T, strict=True))
    places = result.schema.places
    blank = [name for name in unused_columns(result) if not rows.X[:, places[name][1]].any()]
    table = beside(
        frames.decoded(result.schema, rows.X).drop(blank), {name: pl.Series(v) for name, v in added.items()}
    )
    return beside(table, {k: pl.Series(v) for k, v in frames.by_row(result, rows.X, rows.y, level).items()})


def _given_rows(result: Result, data: Any, usable: Usable, level: float) -> pl.DataFrame:
    """A file's columns come typed. A row that cannot be predicted gets gaps."""
    if is_lazy(data):
        raise InputError("A table by row is held in memory. Compute the Dask frame first, or use predict.")
    kinds = {column.name: column.kind for column in result.schema.all_columns}
    source, parts, targets = open_table(data, Options(expect=tuple(kinds))), [], []
    for batch, typer in source.as_read_for(result.schema).batches():
        frame = batch.frame
        typed = (typer.read(batch, n, kinds.get(n) or typer.kind(n)).alias(n) for n in frame.columns)
        parts.append(pl.DataFrame(list(typed)) if source.paths else frame)
        known = [name for name in result.targets if name in frame.columns and result.classes is None]
        read = {name: typer.read(batch, name, "number").to_numpy() for name in known}
        targets.append(np.stack([read.get(n, np.full(frame.height, np.nan)) for n in result.targets], axis=1))
    table, y, (X, flags) = pl.concat(parts, how="vertical_relaxed"), np.concatenate(targets), usable(data)
    flags = np.ones(len(y), bool) if flags is None else flags
    places = pl.Series(np.cumsum(flags) - 1).scatter(np.flatnonzero(~flags), None)
    added = frames.by_row(result, X, y[flags], level)
    return beside(table, {name: pl.Series(values).gather(places) for name, values in added.items()})


def table_of(result: Result, by: str, data: Any, level: float, kept: Any, usable: Usable) -> pl.DataFrame:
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
