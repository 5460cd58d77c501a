"""Passes over Dask collections. Rows stay where they are, and their summaries are merged in a tree."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import dask
import dask.array as da
import numpy as np

from batten.arrays import Array
from batten.errors import InputError, collect_warnings
from batten.rows import merge

_FAN_IN = 8


def _apply(function: Callable[..., Any], number: int, *part: Any) -> Any:
    try:
        with collect_warnings():
            return function(*part)
    except InputError as error:
        if len(part) == 1:
            raise
        raise InputError(f"In partition {number}: {error}") from None


def _merge(*summaries: Any) -> Any:
    return reduce(merge, summaries)


def _whole(value: Any) -> Any:
    """One node of the graph, which Dask neither searches nor hashes."""
    return dask.delayed(value, traverse=False, pure=False)


@dataclass(frozen=True)
class Partitions:
    """Each item holds one partition's arguments."""

    parts: Sequence[tuple[Any, ...]]

    @staticmethod
    def of_values(values: Sequence[Any]) -> "Partitions":
        return Partitions([(_whole(value),) for value in values])

    def total(self, function: Callable[..., Any]) -> Any:
        """The sum of `function` over the partitions. The tree is fixed, so a lost worker changes nothing."""
        shared = _whole([function])[0]
        level = [dask.delayed(_apply)(shared, number, *part) for number, part in enumerate(self.parts)]
        while len(level) > 1:
            level = [dask.delayed(_merge)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        return level[0].compute()


def _is_array(values: Any) -> bool:
    return isinstance(values, da.Array)


def _pieces(values: Any) -> list[Any]:
    if _is_array(values):
        return list((values.rechunk({1: -1}) if values.ndim == 2 else values).to_delayed().ravel())
    return list(values.to_delayed())


def _known_lengths(values: Any) -> tuple[int, ...] | None:
    return values.chunks[0] if _is_array(values) and not np.isnan(values.shape[0]) else None


def _lengths(values: Any) -> tuple[int, ...]:
    return _known_lengths(values) or dask.compute(*(dask.delayed(len)(piece) for piece in _pieces(values)))


def _beside(X: Any, count: int, values: Any, what: str) -> list[Any]:
    """Cut `values` as X is cut, into `count` pieces."""
    lazy = dask.is_dask_collection(values)
    if lazy and len(pieces := _pieces(values)) == count and _known_lengths(values) == _known_lengths(X):
        return pieces
    if not lazy:
        values = da.from_array(np.asarray(values))
    elif not _known_lengths(values):
        values = (
            values.copy().compute_chunk_sizes() if _is_array(values) else values.to_dask_array(lengths=True)
        )
    edges = np.cumsum([0, *_lengths(X)])
    if values.shape[:1] != (edges[-1],):
        raise InputError(
            f"{what} has shape {values.shape}, but X has {edges[-1]:,} rows. Give one value for each row."
        )
    return _pieces(values.rechunk({0: tuple(np.diff(edges).tolist())}))


def aligned(X: Any, **columns: Any) -> Partitions:
    """X's partitions, each with its rows of the other columns, or None for a column that is None."""
    if X.ndim != 2:
        raise InputError(
            f"X must have rows and columns, but it has {X.ndim} dimension. Use X[:, None] for one input."
        )
    pieces = _pieces(X)
    others = [
        [None] * len(pieces) if v is None else _beside(X, len(pieces), v, what) for what, v in columns.items()
    ]
    return Partitions(list(zip(pieces, *others, strict=True)))


def _filled(function: Callable[[Any], Array], like: Array, rows: Any) -> Array:
    return function(rows) if rows.shape[0] else like[:0]


def map_rows(function: Callable[[Any], Array], X: Any, like: Array) -> Any:
    """Apply `function` lazily. Its results have the type of `like`, and its shape after the rows."""
    pieces, shared = _pieces(X), _whole([function])[0]
    lengths = _known_lengths(X) or [np.nan] * len(pieces)
    blocks = [
        da.from_delayed(dask.delayed(_filled)(shared, like, piece), (n, *like.shape[1:]), like.dtype)
        for piece, n in zip(pieces, lengths, strict=True)
    ]
    return da.concatenate(blocks, allow_unknown_chunksizes=True)


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Send every pass inside to the cluster whose scheduler is at `address`."""
    from dask.distributed import Client

    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, and give its address."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=30)
        except TimeoutError as error:
            raise InputError(
                f"The scheduler has no workers. Start one with `dask worker {address}`."
            ) from error
        yield
