"""A file, a folder, a glob or standard input, as batches that can be read again and again."""

import io
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO, cast

import polars as pl

from batten.data.files.archives import ZIP, Unpacked, unpacked
from batten.data.files.batch import Batch, Options
from batten.data.files.parquet import PARQUET, count_rows, read_parquet
from batten.data.files.paths import partition_of, paths_of
from batten.data.files.summaries import without_summaries
from batten.data.files.text import read_text
from batten.data.files.typed import Typer
from batten.data.schema import Schema
from batten.errors import InputError

_BATCH_CELLS = 1 << 21
_PIECE_ROWS = 1 << 21


class Source:
    def __init__(self, name: str, options: Options, stretch: range | None = None) -> None:
        """`stretch` limits a Parquet file to some of its rows."""
        self._stretch = stretch
        self.name, self.options = "standard input" if name == "-" else name, options
        self.paths = [] if name == "-" else paths_of(name)
        self._partitions = [partition_of(path, name) for path in self.paths] or [{}]
        self._piped: bytes | None = None
        if not all(path.is_file() for path in self.paths) or not self.paths:  # a pipe can be read only once
            self._piped = self.paths[0].read_bytes() if self.paths else sys.stdin.buffer.read()
        self._typers: dict[int, Typer] = {}

    @property
    def is_piece(self) -> bool:
        return self._stretch is not None

    def _options_for(self, schema: Schema, aliases: Mapping[str, str]) -> Options:
        fitted = {spelling.name: spelling for spelling in schema.spellings}
        fitted |= {alias: fitted[name] for alias, name in aliases.items() if name in fitted}
        starts = {column.name: column.day_start for column in schema.table.columns}
        return replace(self.options, as_shown=schema.as_shown, day_starts=starts, fitted=fitted)

    def as_read_for(self, schema: Schema, aliases: Mapping[str, str] | None = None) -> "Source":
        """The same rows, read as a model's own were. `aliases` maps names here to those in the model."""
        other = copy(self)
        other.options, other._typers = self._options_for(schema, aliases or {}), {}
        for cached in ("_head", "first"):
            vars(other).pop(cached, None)
        return other

    def with_conventions(self, schema: Schema, kinds: Mapping[str, str]) -> Schema:
        """Record in a schema how the columns of these `kinds` were read, so that new rows can be read alike."""
        spellings = self.first.spellings(kinds)
        starts = {name: clock.start or 0 for name, clock in self.first.clocks.items()}
        columns = tuple(replace(column, day_start=starts.get(column.name, 0)) for column in schema.columns)
        return replace(schema, columns=columns, as_shown=True, spellings=spellings)

    def pieces(self) -> list["Source"]:
        """Parts that other processes can read on their own: each file, and stretches of a Parquet file."""
        if self._piped is not None:
            raise InputError("Workers cannot read standard input. Save it to a file that they can reach.")
        pieces = []
        for at, path in enumerate(self.paths):
            starts = range(0, self._parquet_rows(at) or 1, _PIECE_ROWS)
            for start in starts:
                pieces.append(Source(str(path.resolve()), self.options, range(start, start + _PIECE_ROWS)))
                pieces[-1]._partitions = [self._partitions[at]]
        return pieces

    def _label(self, at: int) -> str:
        return str(self.paths[at]) if self.paths else self.name

    @contextmanager
    def _open(self, at: int) -> Iterator[tuple[IO[bytes], bytes]]:
        """A file's bytes, unpacked, and the first four of them."""
        with open(self.paths[at], "rb") if self._piped is None else io.BytesIO(self._piped) as stream:
            inner = unpacked(stream, self._label(at), self.options)
            start = (inner or stream).read(262)
            if start[257:] == b"ustar":
                raise InputError(f"{self._label(at)} is a tar archive. Unpack it, and give the folder.")
            inner.rewind() if inner else stream.seek(0)
            whole = inner and start[:4] in (PARQUET, ZIP)  # these are read from their end
            yield io.BytesIO(inner.read()) if inner and whole else cast(IO[bytes], inner or stream), start[:4]

    def _parquet_file(self, at: int, stream: IO[bytes]) -> Path | IO[bytes]:
        return stream if isinstance(stream, io.BytesIO) else self.paths[at].resolve()

    def _parquet_rows(self, at: int) -> int | None:
        with self._open(at) as (stream, start):
            return count_rows(self._parquet_file(at, stream), self._label(at)) if start == PARQUET else None

    def _read(self, at: int, wanted: list[str] | None) -> Iterator[Batch]:
        label, partition = self._label(at), self._partitions[at]
        with self._open(at) as (stream, start):
            if start == PARQUET:
                stored = wanted and [name for name in wanted if name not in partition]
                batches = read_parquet(
                    self._parquet_file(at, stream), label, stored, _BATCH_CELLS, self._stretch
                )
            elif start == ZIP:
                from batten.data.files.workbook import read_workbook

                batches = iter([read_workbook(stream, label, self.options)])
            else:
                batches = read_text(stream, label, self.options)
            if start != PARQUET or (len(self.paths) <= 1 and not self.is_piece and wanted is None):
                batches = without_summaries(batches, self.options, only_whole=start == PARQUET)
            for batch in batches:
                added = {
                    k: pl.lit(v, pl.String) for k, v in partition.items() if k not in batch.frame.columns
                }
                yield replace(batch, frame=batch.frame.with_columns(**added)) if added else batch

    @cached_property
    def _head(self) -> tuple[Batch, bool]:
        """The first batch that has rows, and whether it is the only one."""
        filled = (batch for batch, _ in self._batches(None) if batch.frame.height)
        batch = next(filled, None)
        if batch is None:
            raise InputError(f"{self.name} has a header but no rows. Check the export that made it.")
        return batch, batch.last and next(filled, None) is None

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
        if not self.is_piece and self._head[1]:
            yield self._head[0], self.first
        else:
            yield from (pair for pair in self._batches(wanted) if pair[0].frame.height)

    @cached_property
    def rows_estimate(self) -> int:
        """About how many rows there are, without reading them."""
        first = self._head[0].frame
        if self._head[1]:
            return first.height
        per_row = max(first.estimated_size() / first.height + first.width, 1)
        total = 0.0
        for at in range(max(len(self.paths), 1)):
            rows = self._parquet_rows(at)
            with self._open(at) as (stream, _):
                size = stream.size if isinstance(stream, Unpacked) else stream.seek(0, 2)
                total += size / per_row if rows is None else rows
        return max(int(total), first.height)
