"""Read a Parquet file a few row groups at a time."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import polars as pl

from batten.arrays import spans
from batten.data.files.batch import MAX_COLUMNS, Batch
from batten.errors import InputError

PARQUET = b"PAR1"

# Without this, polars panics at a zone such as +05:30. The stored times are in UTC whatever their zone.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


_REDIRECTING = threading.Lock()


@contextmanager
def _holding_panics() -> Iterator[None]:
    """Rust prints a panic itself. So what is written to standard error is held, and passed on if all goes well."""
    if sys.__stderr__ is None or not _REDIRECTING.acquire(blocking=False):
        yield
        return
    with ExitStack() as stack:
        stack.callback(_REDIRECTING.release)
        held = stack.enter_context(TemporaryFile())
        real = stack.enter_context(open(os.dup(2), "wb"))
        stack.callback(os.dup2, real.fileno(), 2)
        os.dup2(held.fileno(), 2)
        yield
        os.dup2(real.fileno(), 2)
        held.seek(0)
        real.write(held.read())


@contextmanager
def _explained(source: str, hold: bool = True) -> Iterator[None]:
    with _holding_panics() if hold else nullcontext():
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            panic = isinstance(error, pl.exceptions.PanicException) or "panic" in str(error)
            reason = (
                "it is damaged, or has an unusual type of column" if panic else str(error).partition("\n")[0]
            )
            raise InputError(
                f"{source} cannot be read as Parquet ({reason}). Fetch or save it again."
            ) from error


def _scan(file: Path | IO[bytes]) -> pl.LazyFrame:
    return pl.scan_parquet(file, glob=False, hive_partitioning=False)


def count_rows(file: Path | IO[bytes], source: str) -> int:
    with _explained(source):
        return _scan(file).select(pl.len()).collect().item()


def _stride(scan: pl.LazyFrame, size: int) -> int:
    """Rows to decode at once: whole row groups, since a cut through one decodes much of it twice."""
    most = 6 * size
    group = scan.select(pl.nth(0)).head(most).collect().to_series().chunk_lengths()[0]
    return max(size // group, 1) * group if group < most else most // 2


def _without_offsets(frame: pl.DataFrame) -> pl.DataFrame:
    """Call a time with a fixed offset UTC, which it is stored in."""
    for name, dtype in frame.schema.items():
        if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "A")[0] in "+-":
            frame = frame.with_columns(frame[name].to_physical().cast(pl.Datetime(dtype.time_unit, "UTC")))
    return frame


def read_parquet(
    file: Path | IO[bytes], source: str, wanted: list[str] | None, cells: int, stretch: range | None
) -> Iterator[Batch]:
    """Batches of about so many `cells`, from the `stretch` of rows or from all."""
    with _explained(source):
        scan = _scan(file)
        names = scan.collect_schema().names()
        if len(names) > MAX_COLUMNS:
            raise InputError(f"{source} has {len(names):,} columns, above the limit of {MAX_COLUMNS:,}.")
        n = scan.select(pl.len()).collect().item()
        if wanted and set(wanted) <= set(names):
            scan, names = scan.select(pl.nth([names.index(name) for name in wanted])), wanted
        size = max(cells // max(len(names), 8), 1)
        step = size if wanted is None or n <= size else _stride(scan, size)
    first, n = (0, n) if stretch is None else (stretch.start, min(stretch.stop, n))
    for start in range(first, max(n, 1), step):
        with _explained(source, hold=start == first or not os.isatty(2)):  # a terminal shows a progress bar
            frame = _without_offsets(scan.slice(start, min(step, n - start)).collect())
        for part in spans(frame.height, -(-step // max(step // size, 1))):
            rows = np.arange(start + part.start + 1, start + part.stop + 1)
            yield Batch(frame[part], rows, source, "row", last=start + part.stop >= n)
