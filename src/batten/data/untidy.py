"""Encode the rows of a table that a model can use, and say why it cannot use the others."""

from collections import Counter
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from batten.arrays import Array, Matrix
from batten.data.checks import Encoded, encode_inputs
from batten.data.columns import as_frame
from batten.data.files.batch import Options
from batten.data.files.selection import Dropped, read_columns
from batten.data.files.stream import with_categories
from batten.data.frames import is_path, open_table
from batten.data.schema import Schema
from batten.errors import InputError, listing


def is_table(X: Any) -> bool:
    return is_path(X) or isinstance(X, dict) or as_frame(X) is not None


def usable_rows(X: Any, schema: Schema) -> tuple[Matrix, Array, Counter[str]]:
    """Return the usable rows' inputs, a flag for every row, and how many rows each cause rules out."""
    if not is_table(X):
        values = np.ma.filled(np.ma.asarray(X, float), np.nan) if schema.numeric else np.asarray(X, object)
        if values.ndim != 2 or values.shape[1] != schema.count:
            encode_inputs(X, schema, "the fit")
        X = {column.name: values[:, j] for j, column in enumerate(schema.all_columns)}
    kinds, dropped = {column.name: column.kind for column in schema.all_columns}, Dropped()
    parts, flags = [np.empty((0, len(schema.names)))], [np.empty(0, bool)]
    for batch, typer in open_table(X, Options(expect=tuple(kinds))).as_read_for(schema).batches():
        frame, usable = read_columns(batch, typer, kinds, dropped)
        for column in (column for column in schema.columns if column.levels and not column.unused):
            unseen = ~frame[column.name].is_in(list(column.levels)).fill_null(True)
            if unseen.any():
                levels = listing(frame[column.name].filter(unseen).unique(maintain_order=True), 3)
                dropped.causes[f"{column.name} has a level that the fit never saw ({levels})"] += int(
                    unseen.sum()
                )
                usable &= ~unseen.to_numpy()
        parts.append(schema.encode(nw.from_native(with_categories(frame.filter(pl.Series(usable))))))
        flags.append(usable)
    return np.concatenate(parts), np.concatenate(flags), dropped.causes


def every_row(X: Any, schema: Schema, owner: str, *, sparse: bool = False) -> Matrix:
    """The inputs of all the rows, read with the spellings and codes of the fit. A row with a gap is an error."""
    if not schema.spellings or isinstance(X, Encoded) or hasattr(X, "tocsr"):
        return encode_inputs(X, schema, owner, sparse=sparse)
    refusal = None
    if not is_path(X):
        try:
            inputs = encode_inputs(X, schema, owner)
        except InputError as error:  # text may yet be a date or a number, as the fit's file spelt them
            if not is_table(X):
                raise
            refusal = error
        if refusal is None and not schema.has_codes:
            return inputs
    inputs, usable, causes = usable_rows(X, schema)
    if not usable.all():
        reasons = "; ".join(f"{cause} in {count:,}" for cause, count in causes.items())
        codes = " The fit's missing-value codes count as gaps." * schema.has_codes
        raise refusal or InputError(
            f"Row {int(usable.argmin()):,} of X cannot be used: {reasons}.{codes} Drop such rows, or fill them in."
        )
    return inputs


def spread(values: Array, usable: Array, filler: Any) -> Array:
    """Put the usable rows' values in their places."""
    out = np.full((len(usable), *values.shape[1:]), filler, object if filler is None else values.dtype)
    out[usable] = values
    return out
