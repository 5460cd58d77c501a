"""Encode the rows of a table that a model can use, and say why it cannot use the others."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from batten.arrays import Array, Matrix
from batten.data.checks import Encoded, encode_inputs, encoded
from batten.data.columns import as_frame
from batten.data.files.batch import Options
from batten.data.files.selection import Dropped, read_columns
from batten.data.files.stream import with_categories
from batten.data.frames import is_path, open_table
from batten.data.schema import Column, Schema
from batten.errors import InputError, listing


def is_table(X: Any) -> bool:
    return is_path(X) or isinstance(X, dict) or as_frame(X) is not None


def leniency(*schemas: Schema) -> tuple[Collection[str], Collection[str]]:
    """The columns in which every one of these models fills gaps, and those that none of them needs."""
    if any(schema.filling is None for schema in schemas):
        return (), ()
    fillings = [schema.filling for schema in schemas]
    return (
        frozenset.intersection(*(filling.fillable for filling in fillings)),
        frozenset.intersection(*(filling.optional for filling in fillings)),
    )


def kinds_of(schema: Schema) -> dict[str, str]:
    """The columns of the user's table, with the kind that each is read as."""
    return {column.name: column.kind for column in schema.table.all_columns}


def expected(schema: Schema) -> tuple[str, ...]:
    """The columns that a new table must have."""
    return tuple(kinds_of(schema)) if schema.filling is None else schema.filling.needed


def closed_categories(schema: Schema) -> list[Column]:
    """Those in which an unseen level leaves a row without a prediction."""
    fillable = leniency(schema)[0]
    return [c for c in schema.table.columns if c.levels and not c.unused and c.name not in fillable]


def read_rows(X: Any, schema: Schema) -> tuple[Encoded, Array, Counter[str]]:
    """Return the usable rows' inputs, a flag for every row, and how many rows each cause rules out."""
    table, filling = schema.table, schema.filling
    if not is_table(X):
        values = np.ma.filled(np.ma.asarray(X, float), np.nan) if table.numeric else np.asarray(X, object)
        if values.ndim != 2 or values.shape[1] != table.count:
            encode_inputs(X, schema, "the fit")
        X = {column.name: values[:, j] for j, column in enumerate(table.all_columns)}
    kinds, dropped = kinds_of(schema), Dropped()
    parts, flags = [np.empty((0, len(schema.names) if filling is None else table.count))], [np.empty(0, bool)]
    for batch, typer in open_table(X, Options(expect=expected(schema))).as_read_for(schema).batches():
        frame, usable = read_columns(batch, typer, kinds, dropped, *leniency(schema))
        for column in closed_categories(schema):
            unseen = ~frame[column.name].is_in(list(column.levels)).fill_null(True)
            if unseen.any():
                levels = listing(frame[column.name].filter(unseen).unique(maintain_order=True), 3)
                dropped.causes[f"{column.name} has a level that the fit never saw ({levels})"] += int(
                    unseen.sum()
                )
                usable &= ~unseen.to_numpy()
        rows = nw.from_native(with_categories(frame.filter(pl.Series(usable))))
        parts.append(schema.encode(rows) if filling is None else table.coded(rows, filling.optional))
        flags.append(usable)
    values = np.concatenate(parts)
    inputs = Encoded(values) if filling is None else Encoded(filling.inputs(values), values)
    return inputs, np.concatenate(flags), dropped.causes


def usable_rows(X: Any, schema: Schema) -> tuple[Matrix, Array, Counter[str]]:
    """As `read_rows`, with the inputs as a plain matrix."""
    inputs, usable, causes = read_rows(X, schema)
    return inputs.X, usable, causes


def all_rows(X: Any, schema: Schema, owner: str, *, sparse: bool = False) -> Encoded:
    """The inputs of all the rows, read with the spellings and codes of the fit. An unusable row is an error."""
    if not schema.spellings or isinstance(X, Encoded) or hasattr(X, "tocsr"):
        return encoded(X, schema, owner, sparse=sparse)
    refusal = None
    if not is_path(X):
        try:
            inputs = encoded(X, schema, owner)
        except InputError as error:  # text may yet be a date or a number, as the fit's file spelt them
            if not is_table(X):
                raise
            refusal = error
        if refusal is None and not schema.has_codes:
            return inputs
    inputs, usable, causes = read_rows(X, schema)
    if not usable.all():
        reasons = "; ".join(f"{cause} in {count:,}" for cause, count in causes.items())
        codes = " The fit's missing-value codes count as gaps." * schema.has_codes
        raise refusal or InputError(
            f"Row {int(usable.argmin()):,} of X cannot be used: {reasons}.{codes} Drop such rows, or fill them in."
        )
    return inputs


def every_row(X: Any, schema: Schema, owner: str, *, sparse: bool = False) -> Matrix:
    """As `all_rows`, with the inputs as a plain matrix."""
    return all_rows(X, schema, owner, sparse=sparse).X


def spread(values: Array, usable: Array, filler: Any) -> Array:
    """Put the usable rows' values in their places."""
    out = np.full((len(usable), *values.shape[1:]), filler, object if filler is None else values.dtype)
    out[usable] = values
    return out
