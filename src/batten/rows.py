"""Sources of rows. A fit sees its data only through `Rows.reduce`.

Every pass turns each chunk into a summary, and summaries add up. The same fitting code therefore
serves arrays in memory, streamed files and a cluster.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np

from batten import threads
from batten.arrays import Array, Matrix, rows_at, spans
from batten.errors import InputError
from batten.values import frozen

Summary = TypeVar("Summary")

_CHUNK_ROWS = 32_768
_CHUNK_CELLS = 1 << 22


def merge(first: Any, second: Any) -> Any:
    """Add two summaries. Plain tuples add item by item, and None stands for no rows."""
    if first is None or second is None:
        return second if first is None else first
    if type(first) is tuple:
        return tuple(merge(a, b) for a, b in zip(first, second, strict=True))
    return first + second


def require_rows(summary: Summary | None) -> Summary:
    """Return the outcome of a pass, unless it met no row."""
    if summary is None:
        raise InputError("There are no rows to fit: the data are empty or every weight is zero.")
    return summary


class Rows(Protocol):
    """Rows that can be read any number of times."""

    @property
    def width(self) -> int:
        """The number of inputs."""

    def reduce(self, summarise: Callable[["Chunk"], Summary]) -> Summary:
        """Return the sum of `summarise` over chunks that hold every row of positive weight."""


@frozen
class Chunk:
    """Rows in memory: inputs, targets (rows by targets), and optional weights and group keys.

    `position` is each row's place in the whole data: the first row's alone while rows are consecutive.
    """

    X: Matrix
    y: Array
    weights: Array | None = None
    groups: Array | None = None
    position: int | Array = 0
    x_sigmas: Array | None = None
    """The inputs' known standard deviations, in the shape of X."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def width(self) -> int:
        return self.X.shape[1]

    @property
    def positions(self) -> Array:
        if isinstance(self.position, np.ndarray):
            return self.position
        return np.arange(self.position, self.position + len(self))

    @property
    def full_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    def take(self, index: slice | Array) -> "Chunk":
        """Return some rows: a view for a slice, a copy for a mask or for indices."""
        if isinstance(index, np.ndarray) and index.dtype == bool:
            index = index.nonzero()[0]
        if isinstance(index, slice) and not isinstance(self.position, np.ndarray):
            position = self.position + index.start
        elif isinstance(index, slice) or isinstance(self.position, np.ndarray) or 8 * len(index) > len(self):
            position = self.positions[index]
        else:  # a few of many rows, which need not all be numbered
            position = self.position + np.asarray(index, np.int64) % max(len(self), 1)
        extras = self.weights, self.groups, self.x_sigmas
        weights, groups, x_sigmas = (None if part is None else part[index] for part in extras)
        return Chunk(rows_at(self.X, index), rows_at(self.y, index), weights, groups, position, x_sigmas)

    def copy(self) -> "Chunk":
        """Return the same rows in arrays of their own."""
        weights, groups = (None if part is None else part.copy() for part in (self.weights, self.groups))
        X = self.X.copy(order="K") if isinstance(self.X, np.ndarray) else self.X.copy()
        return Chunk(X, self.y.copy(order="K"), weights, groups, self.position, self.x_sigmas)

    def weighed(self) -> "Chunk":
        """Return the rows of positive weight."""
        return self if self.weights is None or self.weights.all() else self.take(self.weights > 0)

    def renumbered(self) -> "Chunk":
        """Return the same rows as a whole data set of their own."""
        return replace(self, position=0)

    def summarise(self, summarise: Callable[["Chunk"], Summary]) -> Summary | None:
        """Like `reduce`, but None when no row has any weight."""
        total = None

        def one(part: slice) -> Summary | None:
            chunk = (self if part.stop - part.start == len(self) else self.take(part)).weighed()
            return summarise(chunk) if len(chunk) else None

        def add(result: Summary | None) -> None:
            nonlocal total
            total = merge(total, result)

        threads.run(one, self._parts(), add)
        return total

    def reduce(self, summarise: Callable[["Chunk"], Summary]) -> Summary:
        return require_rows(self.summarise(summarise))

    def _parts(self) -> list[slice]:
        """Equal parts, an even number of them, sized by the data alone."""
        size = _CHUNK_ROWS if len(self) < 4 * _CHUNK_ROWS else 4 * _CHUNK_ROWS
        if isinstance(self.X, np.ndarray):
            size = min(size, max(4096, _CHUNK_CELLS // max(self.width, 1)))
        if 2 * len(self) <= size:
            return spans(len(self), size)
        count = 2 * -(-len(self) // (2 * size))
        return spans(len(self), -(-len(self) // count))
