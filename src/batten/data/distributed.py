"""Passes over Dask collections. Rows stay where they are, and their summaries are merged in a tree."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import key_split

from batten import threads
from batten.arrays import Array
from batten.data.pairing import pandas_index
from batten.errors import InputError, collect_warnings
from batten.rows import merge
from batten.values import frozen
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
_SHUFFLING_STAGES = ("shuffle-", "group-")  # a persisted shuffle keeps its name, but has none of these


def _apply(function: Callable[..., Any], flags: bool, count: int, number: int, *part: Any) -> Any:
    """Where there are partitions enough to fill the cores, each keeps to one."""
    alone = threads.as_worker() if count >= threads.thread_count() else nullcontext()
    try:
        with collect_warnings(), as_flags(flags), threads.single_blas, alone:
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


@frozen
class Partitions:
    """Each item holds one partition's arguments."""

    parts: Sequence[tuple[Any, ...]]

    @staticmethod
    def of_values(values: Sequence[Any]) -> "Partitions":
        return Partitions([(_whole(value),) for value in values])

    def total(self, function: Callable[..., Any]) -> Any:
        """The sum of `function` over the partitions. The tree is fixed, so a lost worker changes nothing."""
        shared = _whole([function])[0], uses_flags(), len(self.parts)
        level = [dask.delayed(_apply)(*shared, number, *part) for number, part in enumerate(self.parts)]
        while len(level) > 1:
            level = [dask.delayed(_merge)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        return level[0].compute()


def _is_array(values: Any) -> bool:
    return isinstance(values, da.Array)


def _is_frame(values: Any) -> bool:
    """Whether this is a Dask frame or series."""
    return dask.is_dask_collection(values) and not _is_array(values)


def _task_names(values: Any) -> set[str]:
    graph = values.__dask_graph__() if dask.is_dask_collection(values) else ()
    return {key[0] if isinstance(key, tuple) else key for key in graph}


def _shuffles(values: Any) -> set[str]:
    """The sorts, merges and shuffles, which may put a partition's rows in another order each time they run."""
    kinds = {name: key_split(name) for name in _task_names(values)}
    if not any(kind.startswith(_SHUFFLING_STAGES) for kind in kinds.values()):
        return set()
    return {name for name, kind in kinds.items() if kind.startswith(_SHUFFLING_TASKS)}


def _pieces(values: Any) -> list[Any]:
    """One delayed value for each partition.

    Dask optimises each collection on its own: it gives each its own shuffle, and joins small Parquet files by
    the columns that each reads. Left as written, the columns of one frame come from the same tasks.
    """
    if _is_array(values):
        return list((values.rechunk({1: -1}) if values.ndim == 2 else values).to_delayed().ravel())
    if not is_shuffled(values) and len(pieces := values.to_delayed()) == values.npartitions:
        return list(pieces)
    return list(values.to_delayed(optimize_graph=False))


def is_shuffled(values: Any) -> bool:
    return bool(_shuffles(values))


def require_fixed_pairs(columns: Mapping[str, Any]) -> None:
    """Refuse shuffled rows beside any others, unless all are columns of one frame, cut alike."""
    shuffles = {name: _shuffles(values) for name, values in columns.items()}
    if not any(shuffles.values()):
        return
    owner = next(name for name in shuffles if shuffles[name])
    for name, values in columns.items():
        framed = _is_frame(values) and _is_frame(columns[owner])
        alike = (
            framed and shuffles[name] == shuffles[owner] and values.npartitions == columns[owner].npartitions
        )
        if name != owner and not alike:
            raise InputError(
                f"{owner} comes from a Dask sort, merge or shuffle, so its rows have no fixed order, and cannot be "
                f"paired with those of {name}. Pass columns of the one Dask frame, not arrays, or persist that "
                "frame before taking anything from it."
            )


def indexes_to_compare(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The indexes of the Dask frames, unless only columns of one frame have an index."""
    frames = {name: values for name, values in columns.items() if _is_frame(values)}
    in_memory = any(pandas_index(values) is not None for values in columns.values())
    if not frames or (not in_memory and set.intersection(*map(_task_names, frames.values()))):
        return {}
    return {name: values.index.compute() for name, values in frames.items()}


def gathered(*columns: Any) -> list[Any]:
    """Bring collections into memory in one computation, so that their rows stay paired."""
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
    if _is_frame(X) and like.ndim <= 2 and is_shuffled(X):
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
