"""What a table, or a piece of one, says about its columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from batten.data.columns import Values, declared_levels, from_array, from_series, with_gaps
from batten.errors import InputError
from batten.values import frozen

MAX_LEVELS = 1000
MAX_SHRUNK_LEVELS = 100_000
"""A search shrinks the levels' effects, and so needs no indicator for each."""
KINDS = {"number": "numbers", "time": "dates or times", "duration": "durations", "category": "categories"}


@lru_cache(maxsize=8)
def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


def reader(table: Any, gaps: bool = False) -> Callable[[int, str], Values]:
    if isinstance(table, np.ndarray):
        return lambda j, name: (with_gaps if gaps else from_array)(name, table[:, j])
    labels = table.columns
    return lambda j, name: (with_gaps if gaps else from_series)(name, table.get_column(labels[j]))


def has_names(table: Any) -> bool:
    """pandas labels unnamed columns 0, 1, …"""
    return not isinstance(table, np.ndarray) and list(table.columns) != list(range(table.shape[1]))


def _telling(values: Values) -> Values:
    """As few of the values as give the same `Column`."""
    data = values.data
    if values.kind == "category":
        data = np.unique(data)[: 2 * MAX_SHRUNK_LEVELS]
    else:
        data = data[:1] if values.kind == "number" else data[[data.argmin(), data.argmax()]]
    return replace(values, data=data, present=None)


def _joined(mine: Values, theirs: Values) -> Values:
    if not (len(mine.data) and len(theirs.data)):  # a piece that holds only gaps says nothing of the type
        return mine if len(mine.data) else theirs
    if mine.kind != theirs.kind:
        raise InputError(
            f"Column {mine.name!r} holds {KINDS[mine.kind]} in some rows and {KINDS[theirs.kind]} "
            "in others. Give it one type."
        )
    return _telling(replace(mine, data=np.concatenate([mine.data, theirs.data])))


@frozen
class ColumnSample:
    """What a piece of a table says about its columns. Pieces add up, so a schema can be learnt in chunks."""

    values: tuple[Values, ...]
    named: bool

    @staticmethod
    def whole(table: Any, gaps: bool = False) -> "ColumnSample":
        named = has_names(table)
        names, read = (
            list(map(str, table.columns)) if named else default_names(table.shape[1]),
            reader(table, gaps),
        )
        return ColumnSample(tuple(read(j, name) for j, name in enumerate(names)), named)

    @staticmethod
    def of(table: Any, gaps: bool = False) -> "ColumnSample | None":
        whole = ColumnSample.whole(table, gaps) if table.shape[0] else None
        return whole and ColumnSample(tuple(map(_telling, whole.values)), whole.named)

    @staticmethod
    def declared(table: Any) -> "ColumnSample":
        """A frame's columns with the levels that their types allow, which later chunks may bring."""
        whole = ColumnSample.whole(table)
        values = (
            replace(item, data=np.concatenate([item.data, declared_levels(table.get_column(label))]))
            if item.kind == "category"
            else item
            for item, label in zip(whole.values, table.columns, strict=True)
        )
        return ColumnSample(tuple(values), whole.named)

    def __add__(self, other: "ColumnSample") -> "ColumnSample":
        pairs = zip(self.values, other.values, strict=True)
        return ColumnSample(tuple(_joined(*pair) for pair in pairs), self.named)
