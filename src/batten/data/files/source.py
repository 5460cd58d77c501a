"""A file, a folder, a glob or standard input, as batches that can be read again and again."""

import glob
import io
import sys
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from batten.arrays import spans
from batten.data.files.batch import MAX_COLUMNS, Batch, Options
from batten.data.files.text import read_text
from batten.data.files.typed import Typer
from batten.data.schema import Schema
from batten.errors import InputError

_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".parquet", ".pq", ".xlsx"}
_BATCH_CELLS = 1 << 21
_PIECE_ROWS = 1 << 21
_PARQUET, _ZIP = b"PAR1", b"PK\x03\x04"


def _paths(name: str) -> list[Path]:
    path = Path(name)
    if path.is_dir():
        inside = (item for item in path.rglob("*") if item.suffix.lower() in _SUFFIXES and item.is_file())
        found = [
            item for item in inside if not any(part[0] in "._~" for part in item.relative_to(path).parts)
        ]
    else:
        found = (
            [path]
            if path.exists()
            else [Path(item) for item in glob.glob(name, recursive=True) if Path(item).is_file()]
        )
    if not found:
        problem = "holds no CSV, TSV, Parquet or xlsx file" if path.is_dir() else "does not exist"
        raise InputError(f"{name} {problem}. Check the path.")
    return sorted(found)


def _stride(scan: pl.LazyFrame, size: int) -> int:
    """Rows to decode at once: whole row groups, since a cut through one decodes much of it twice."""
    most = 6 * size
    group = scan.select(pl.nth(0)).head(most).collect().to_series().chunk_lengths()[0]
    return max(size // group, 1) * group if group < most else most // 2


class Source:
    def __init__(self, name: str, options: Options, stretch: range | None = None) -> None:
        """`stretch` limits a Parquet file to some of its rows."""
        self._stretch = stretch
        self.name, self.options = "standard input" if name == "-" else name, options
        self.paths = [] if name == "-" else _paths(name)
        self._piped: bytes | None = None
        if not all(path.is_file() for path in self.paths) or not self.paths:  # a pipe can be read only once
            self._piped = self.paths[0].read_bytes() if self.paths else sys.stdin.buffer.read()
        self._typers: dict[int, Typer] = {}

    @property
    def is_piece(self) -> bool:
        return self._stretch is not None

    def as_read_for(self, schema: Schema) -> "Source":
        """The same rows, read by the conventions that a saved model's rows were read by."""
        other = copy(self)
        other.options, other._typers = replace(self.options, as_shown=schema.as_shown), {}
        for cached in ("_head", "first"):
            vars(other).pop(cached, None)
        return self if schema.as_shown == self.options.as_shown else other

    def pieces(self) -> list["Source"]:
        """Parts that other processes can read on their own: each file, and stretches of a Parquet file."""
        if self._piped is not None:
            raise InputError("Workers cannot read standard input. Save it to a file that they can reach.")
        pieces = []
        for at, path in enumerate(self.paths):
            starts = range(0, self._parquet_rows(at) or 1, _PIECE_ROWS)
            pieces += [
                Source(str(path.resolve()), self.options, range(start, start + _PIECE_ROWS))
                for start in starts
            ]
        return pieces

    def _parquet_rows(self, at: int) -> int | None:
        with self._open(at) as stream:
            return self._scan(at).select(pl.len()).collect().item() if stream.read(4) == _PARQUET else None

    def _open(self, at: int) -> BinaryIO:
        return open(self.paths[at], "rb") if self._piped is None else io.BytesIO(self._piped)

    def _scan(self, at: int) -> pl.LazyFrame:
        return pl.scan_parquet(
            self.paths[at].resolve() if self._piped is None else self._open(at), glob=False
        )

    def _parquet(self, at: int, label: str, wanted: list[str] | None) -> Iterator[Batch]:
        try:
            scan = self._scan(at)
            names = scan.collect_schema().names()
            if len(names) > MAX_COLUMNS:
                raise InputError(f"{label} has {len(names):,} columns, above the limit of {MAX_COLUMNS:,}.")
            n = scan.select(pl.len()).collect().item()
            if wanted is not None and set(wanted) <= set(names):
                scan, names = scan.select(pl.nth([names.index(name) for name in wanted])), wanted
            size = max(_BATCH_CELLS // max(len(names), 8), 1)
            step = size if wanted is None or n <= size else _stride(scan, size)
            first, n = (0, n) if self._stretch is None else (self._stretch.start, min(self._stretch.stop, n))
            for start in range(first, max(n, 1), step):
                frame = scan.slice(start, min(step, n - start)).collect()
                for part in spans(frame.height, -(-step // max(step // size, 1))):
                    yield Batch(
                        frame[part], np.arange(start + part.start + 1, start + part.stop + 1), label, "row"
                    )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"{label} cannot be read as Parquet ({reason}). It may be truncated.") from error

    def _read(self, at: int, wanted: list[str] | None) -> Iterator[Batch]:
        label = str(self.paths[at]) if self.paths else self.name
        with self._open(at) as stream:
            start = stream.read(4)
            stream.seek(0)
            if start == _PARQUET:
                yield from self._parquet(at, label, wanted)
            elif start == _ZIP:
                from batten.data.files.workbook import read_workbook

                yield read_workbook(stream, label, self.options)
            else:
                yield from read_text(stream, label, self.options)

    @cached_property
    def _head(self) -> list[Batch]:
        """The first batch that has rows, and the one after it if there is one."""
        found = []
        for batch, _ in self._batches(None):
            found += [batch] if batch.frame.height else []
            if len(found) == 2:
                break
        if not found:
            raise InputError(f"{self.name} has a header but no rows. Check the export that made it.")
        return found

    @cached_property
    def first(self) -> Typer:
        """The reader of the first batch, which settles the kinds of the columns."""
        batch = self._head[0]
        return next(typer for typer in self._typers.values() if typer.first.source == batch.source)

    def _batches(self, wanted: list[str] | None) -> Iterator[tuple[Batch, Typer]]:
        for at in range(max(len(self.paths), 1)):
            typer = self._typers.get(at)
            for batch in self._read(at, wanted):
                typer = typer or Typer(batch, self.options, next(iter(self._typers.values()), None))
                if batch.frame.height and not self._typers:  # each holds a batch, so keep the first only
                    self._typers[at] = typer
                yield batch, typer

    def batches(self, wanted: list[str] | None = None) -> Iterator[tuple[Batch, Typer]]:
        """Yield each batch with its file's reader. Columns outside `wanted` may be left out."""
        if not self.is_piece and len(self._head) == 1:
            yield self._head[0], self.first
        else:
            yield from (pair for pair in self._batches(wanted) if pair[0].frame.height)

    @cached_property
    def rows_estimate(self) -> int:
        """About how many rows there are, without reading them."""
        first = self._head[0].frame
        if len(self._head) == 1:
            return first.height
        per_row = max(first.estimated_size() / first.height + first.width, 1)
        total = 0.0
        for at in range(max(len(self.paths), 1)):
            rows = self._parquet_rows(at)
            with self._open(at) as stream:
                total += stream.seek(0, 2) / per_row if rows is None else rows
        return max(int(total), first.height)
