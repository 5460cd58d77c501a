"""Training data as they come: one number for each column, until a search has learnt how to fill and pool them."""

from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.data.schema import Column, Schema
from batten.data.training import Data
from batten.linalg.survey import Survey
from batten.rows import Chunk, Rows

MOST_INDICATED, _FEW_LEVELS = 100, 20
_RARE_ROWS, _RARE_SHARE = 5, 1 / 3


def is_crowded(levels: int, rows: float) -> bool:
    """Whether a category has too many levels for each to have a coefficient."""
    return levels > MOST_INDICATED or levels > max(_FEW_LEVELS, rows / 2)


def rare(counts: Array) -> Array:
    """Flag the levels that have few rows, and far fewer than another level. A balanced design has none."""
    return np.asarray((counts > 0) & (counts < _RARE_ROWS) & (counts < _RARE_SHARE * counts.max()))


def _as_coded(data: Data) -> Data:
    """The data, whose rows are coded and whose schema is the table's, marked as such."""
    table = data.schema
    numbers = Schema(table.count, tuple(Column(column.name) for column in table.columns), table.named)
    return replace(data, schema=numbers, table=table)


def _is_tidy(table: Schema, coded: Array) -> bool:
    with np.errstate(all="ignore"):
        if np.isnan(coded.sum()) and np.isnan(coded).any():
            return False
    return not any(
        is_crowded(len(column.levels), len(coded))
        or rare(np.bincount(coded[:, at].astype(np.intp))).sum() > 1
        for at, column in enumerate(table.columns)
        if column.levels
    )


def _indicated(table: Schema, coded: Array) -> Array:
    if not table.is_indicator.any() and len(table.names) == table.count:
        return coded
    X = np.empty((len(coded), len(table.names)), order="F")
    for x, (column, place) in zip(coded.T, table.places.values(), strict=True):
        X[:, place] = (
            x[:, None] == np.arange(column.baseline, len(column.levels)) if column.levels else x[:, None]
        )
    return X


def as_they_come(data: Data) -> Data:
    """From coded rows in memory under the table's schema. A table with nothing to fill or pool is encoded as usual."""
    rows = data.rows
    assert isinstance(rows, Chunk)
    if not _is_tidy(data.schema, rows.X):
        return _as_coded(data)
    return replace(data, rows=replace(rows, X=_indicated(data.schema, rows.X)))


def _look(chunk: Chunk) -> tuple[Survey, int]:
    return Survey.of(chunk), int(np.isnan(chunk.X).any())


def streamed_as_they_come(data: Data, encoded: Rows) -> Data:
    """Likewise from a stream of coded rows, which are `encoded` as usual if they have no gap and few levels."""
    (survey, gaps), table = data.rows.reduce(_look), data.schema
    if gaps or any(is_crowded(len(column.levels), survey.n) for column in table.columns):
        return _as_coded(data).surveyed(survey)
    data = replace(data, rows=encoded)
    return data if any(column.levels for column in table.columns) else data.surveyed(survey)


def coded_from(schema: Schema, X: Array) -> Array:
    """Encoded rows as coded ones."""
    columns = [
        X[:, place] @ np.arange(column.baseline, len(column.levels)) if column.levels else X[:, place.start]
        for column, place in schema.places.values()
    ]
    return np.array(columns, dtype=np.float64).T
