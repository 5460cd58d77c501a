"""Passes over Dask collections. Rows stay where they are, and their summaries are merged in a tree."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import key_split

from batten.arrays import Array
from batten.errors import BattenWarning, InputError, collect_warnings, warn
from batten.rows import merge
from batten.wording import as_flags, uses_flags

_FAN_IN = 8
_SHUFFLING_TASKS = (
    "diskshuffle",
    "taskshuffle",
    "simpleshuffle",
    "p2pshuffle",
    "shuffle-transfer",
    "hash-join",
    "hashjoin",
)


def _apply(function: Callable[..., Any], flags: bool, number: int, *part: Any) -> Any:
    try:
        with collect_warnings(), as_flags(flags):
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
        shared, flags = _whole([function])[0], uses_flags()
        level = [dask.delayed(_apply)(shared, flags, number, *part) for number, part in enumerate(self.parts)]
        while len(level) > 1:
            level = [dask.delayed(_merge)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        return level[0].compute()


def _is_array(values: Any) -> bool:
    return isinstance(values, da.Array)


def _is_frame(values: Any) -> bool:
    """Whether this is a Dask frame or series."""
    return dask.is_dask_collection(values) and not _is_array(values)


def _is_shuffled(values: Any) -> bool:
    """Whether a sort, merge or shuffle may put a partition's rows in another order each time it runs."""
    graph = values.__dask_graph__() if dask.is_dask_collection(values) else ()
    return any(key_split(key).startswith(_SHUFFLING_TASKS) for key in graph)


def _pieces(values: Any) -> list[Any]:
    """One delayed value for each partition.

    Dask optimises each collection on its own: it gives each its own shuffle, and joins small Parquet files by
    the columns that each reads. Left as written, the columns of one frame come from the same tasks.
    """
    if _is_array(values):
        return list((values.rechunk({1: -1}) if values.ndim == 2 else values).to_delayed().ravel())
    if not _is_shuffled(values) and len(pieces := values.to_delayed()) == values.npartitions:
        return list(pieces)
    return list(values.to_delayed(optimize_graph=False))


def _warn_if_unpaired(*columns: Any) -> None:
    given = [values for values in columns if values is not None]
    if not all(map(_is_frame, given)) and any(map(_is_shuffled, given)):
        warn(
            BattenWarning(
                "After a Dask sort, merge or shuffle, rows have no fixed order, so an array may be paired with the "
                "wrong ones. Pass columns of the one Dask frame, or persist it before taking arrays from it."
            )
        )


def gathered(*columns: Any) -> list[Any]:
    """Bring collections into memory in one computation, so that their rows stay paired."""
    _warn_if_unpaired(*columns)
    parts = (
        dask.delayed(values.__dask_postcompute__()[0])(_pieces(values)) if _is_frame(values) else values
        for values in columns
    )
    return list(dask.compute(*parts, traverse=False))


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
    _warn_if_unpaired(X, *columns.values())
    pieces = _pieces(X)
    others = [
        [None] * len(pieces) if v is None else _beside(X, len(pieces), v, what) for what, v in columns.items()
    ]
    return Partitions(list(zip(pieces, *others, strict=True)))


def _filled(function: Callable[[Any], Array], like: Array, rows: Any) -> Array:
    return function(rows) if rows.shape[0] else like[:0]


def _labelled(function: Callable[[Any], Array], like: Array, rows: Any) -> Any:
    import pandas as pd

    return (pd.Series if like.ndim == 1 else pd.DataFrame)(_filled(function, like, rows), index=rows.index)


def map_rows(function: Callable[[Any], Array], X: Any, like: Array) -> Any:
    """Apply `function` lazily. Its results have the type of `like`, and its shape after the rows.

    The result is an array. Where a frame's rows have no fixed order, it is a series or frame in the same
    expression instead, which `assign` keeps beside its rows.
    """
    if _is_frame(X) and like.ndim <= 2 and _is_shuffled(X):
        labelled = partial(_labelled, function, like)
        return X.map_partitions(labelled, meta=labelled(X._meta))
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
