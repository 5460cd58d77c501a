"""Count a clock's times on past midnight, where the order of the rows shows that it was passed."""

import numpy as np
import polars as pl

from batten.arrays import Array
from batten.data.files.batch import Batch, Options, by_name

DAY = 86_400


def _days(seconds: Array) -> Array:
    """The day of each time, if no step between rows is longer than twelve hours."""
    return np.r_[0, np.cumsum(-np.round(np.diff(seconds) / DAY))]


def passes_midnight(seconds: Array) -> bool:
    """Whether the times run one way, and cross midnight as they go rather than start again."""
    days = _days(seconds)
    counted = seconds + DAY * days
    steps, turns = np.diff(counted), np.diff(days)
    way = np.sign(np.median(steps[steps != 0])) if steps.any() else 0
    if not way or not (turns == way).any() or np.mean(way * steps >= 0) < 0.75:
        return False
    if np.ptp(counted) < DAY:
        return True
    return bool(np.median(way * steps[turns == way]) <= 1.5 * np.median(way * steps[way * steps > 0]))


def _marked_elsewhere(batch: Batch, rows: Array, days: Array) -> bool:
    """Whether another column, such as a date or a site, changes at every midnight and at no other time."""
    turns = np.diff(days) != 0
    columns = (column.gather(rows) for column in batch.frame if not column.dtype.is_nested())
    return any(np.array_equal(column.ne_missing(column.shift()).to_numpy()[1:], turns) for column in columns)


class Clock:
    """One column of one file, whose batches come in order. `start` is explained at `Column.day_start`."""

    def __init__(self, name: str, options: Options, earlier: "Clock | None") -> None:
        self.name, self.options = name, options
        inherited = (earlier and earlier.start) or None
        starts = options.day_starts
        self.start: int | None = inherited if starts is None else by_name(starts, name) or 0
        self._ends: dict[
            int, tuple[float, float]
        ] = {}  # the last time and day of each batch, by its last line

    def _settle(self, seconds: Array, batch: Batch, rows: Array) -> int | None:
        days = _days(seconds)
        if not passes_midnight(seconds):
            ordered = np.sort(seconds)
            if len(ordered) > 4 and np.diff(ordered).max() > max(DAY / 2, 4 * np.sort(np.diff(ordered))[-2]):
                self.options.notice(
                    f"{self.name} has times on both sides of midnight, in no order, which were read as one day's. "
                    "If some are of the next day, add their dates."
                )
            return None if (np.diff(seconds) >= 0).all() else 0
        counted = seconds + DAY * (days - days.min())
        if np.ptp(counted) >= DAY and _marked_elsewhere(batch, rows, days):
            self.options.notice(
                f"{self.name} starts again at midnight, and was read as the time of day. "
                "For the time that has passed, put the date and the time in one column."
            )
            return 0
        self.options.notice(
            f"{self.name} passes midnight, and was counted on into the next day: 01:00 is then 25 hours. "
            "For the time of day, write it as a number of hours."
        )
        return DAY if np.ptp(counted) >= DAY else int(np.ceil((counted.min() + counted.max() - DAY) / 2))

    def counted_on(self, times: pl.Series, batch: Batch) -> pl.Series:
        rows = times.is_not_null().arg_true().to_numpy()
        seconds = times.drop_nulls().dt.total_microseconds().to_numpy() / 1e6
        if self.start == 0 or not len(rows) or seconds.min() < 0 or seconds.max() > DAY:
            return times
        earlier = [line for line in self._ends if line < batch.lines[0]]
        time, day = self._ends[max(earlier)] if earlier else (seconds[0], 0.0)
        if self.start is None:
            steady = np.r_[time, seconds]
            self.start = self._settle(steady, batch, np.r_[rows[0], rows]) if len(steady) > 2 else None
            self.start = DAY if self.start and earlier else self.start
        if self.start and self.start < DAY and (not earlier or self.options.day_starts is not None):
            days = (seconds < self.start).astype(float)
        elif self.start:
            days = day + _days(np.r_[time, seconds])[1:]
            days -= 0 if earlier else days.min()
        else:
            days = np.zeros(len(rows))
        if self.start and days.max() * DAY + seconds[days.argmax() :].max() > DAY + self.start and earlier:
            self.start = DAY
        self._ends[int(batch.lines[-1])] = seconds[-1], days[-1]
        shifts = np.zeros(len(times), np.int64)
        shifts[rows] = days * DAY * 1000
        return times + pl.Series(shifts).cast(pl.Duration("ms")).cast(times.dtype) if days.any() else times
