"""Leave out the rows with which an instrument fills its table when a run is stopped early."""

import re

import numpy as np
import polars as pl

from batten.arrays import Array
from batten.data.files import cells, dates
from batten.data.files.batch import Batch, Options

_CLOCK_NAME = re.compile(r"(?i)time|cycle|elapsed|zeit|^t\b|\b(sec|min|hour)")
_COLUMNS = 12


def _clock(column: pl.Series, options: Options) -> Array | None:
    """A column's values, if it times the rows."""
    if column.dtype == pl.String and dates.looks_like_durations(column.head(1).str.strip_chars()).all():
        return (
            dates.to_durations(column.str.strip_chars()).dt.total_milliseconds().cast(pl.Float64).to_numpy()
        )
    return (
        cells.rough_numbers(column.to_frame(), options.decimal)[:, 0]
        if _CLOCK_NAME.search(column.name)
        else None
    )


def _padding(frame: pl.DataFrame, options: Options) -> int:
    """How many of the last rows hold no reading but 0, while the clock is reset or every reading falls at once."""
    if np.nan_to_num(cells.rough_numbers(frame.tail(1)[:, -1:], options.decimal)).any():
        return 0
    clock = _clock(frame.to_series(0), options)
    if clock is None:
        return 0
    readings = cells.rough_numbers(frame[:, 1:], options.decimal)
    filled = np.flatnonzero(np.nan_to_num(readings).any(axis=1))
    end = filled[-1] + 1 if len(filled) else 0
    if not 2 < end < frame.height or not (np.diff(clock[:end]) > 0).all():
        return 0
    sizes = np.nan_to_num(np.abs(readings[:end]))
    sizes = sizes[:, sizes.any(axis=0)]
    falling = (sizes[-1] >= 0.5 * sizes.max(axis=0)) & sizes[1:].all(axis=0)
    if not clock[end:].any():
        stopped = frame.height - end > 1 or falling.all()
    else:
        stopped = falling.sum() > max(1, len(falling) / 2) and (readings[end:] == 0).any()
    return frame.height - end if stopped else 0


def without_padding(batch: Batch, options: Options) -> Batch:
    schema = list(batch.frame.schema.items())[:_COLUMNS]
    frame = batch.frame[[name for name, dtype in schema if dtype.is_numeric() or dtype == pl.String]]
    starts = (
        range(min(2, frame.width - 1)) if frame.height > 3 else ()
    )  # the clock may follow a cycle's number
    count = max((_padding(frame[:, start:], options) for start in starts), default=0)
    if not count:
        return batch
    options.notice(
        f"{batch.source}: the rows from {batch.unit} {batch.lines[-count]} on hold only zeros or gaps, as when a "
        "run is stopped early, and were skipped."
    )
    return batch.take(np.arange(frame.height) < frame.height - count)
