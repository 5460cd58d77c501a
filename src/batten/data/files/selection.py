"""Which of a file's rows are complete, and what is odd about its columns."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from batten.arrays import Array
from batten.data.column_sample import MAX_LEVELS
from batten.data.files.batch import Batch, find_column, folded
from batten.data.files.dates import lacks_years
from batten.data.files.digit_dates import could_be_six_digit_dates
from batten.data.files.kinds import as_digits
from batten.data.files.numbering import Lines
from batten.data.files.source import Source
from batten.data.files.typed import Typer
from batten.errors import InputError
from batten.wording import option

_WIDE = 100


@dataclass
class Dropped:
    """Counts the rows that lack a value, by cause."""

    rows: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    places: list[str] = field(default_factory=list)
    notices: dict[str, None] = field(default_factory=dict)  # of a piece that another process read
    levels: set[tuple[str, str]] = field(default_factory=set)  # of the categories in those rows

    def __add__(self, other: "Dropped") -> "Dropped":
        places = (self.places + other.places)[:5]
        return Dropped(
            self.rows + other.rows,
            self.causes + other.causes,
            places,
            self.notices | other.notices,
            self.levels | other.levels,
        )

    def count(self, batch: Batch, lacking: Array) -> None:
        self.rows += int(np.count_nonzero(lacking))
        self.places += [f"{batch.unit} {line}" for line in batch.lines[lacking][: 5 - len(self.places)]]

    def require_others(self, found: bool, target: str = "") -> None:
        if not found and self.causes[f"{target} is missing"] == self.rows > 0:
            raise InputError(
                f"The target {target!r} is empty in all {self.rows:,} rows. Fill it in, or choose another."
            )
        if not found:
            raise InputError(
                f"No row is complete: {self.describe()}. Leave such columns out with {option('features')}."
            )

    def sentence(self, fate: str) -> list[str]:
        return (
            [f"{self.rows:,} row{' was' if self.rows == 1 else 's were'} {fate}: {self.describe()}."]
            if self.rows
            else []
        )

    def describe(self) -> str:
        causes = "; ".join(f"{cause} in {count:,}" for cause, count in self.causes.most_common(8))
        places = ", ".join(self.places) + (" and others" if self.rows > len(self.places) else "")
        return f"{causes} ({places})"


def _read(batch: Batch, typer: Typer, name: str, kind: str, optional: bool) -> pl.Series:
    try:
        return typer.read(batch, find_column(name, batch), kind).alias(name)
    except InputError:
        if not optional:
            raise
        return pl.Series(name, np.full(batch.frame.height, np.nan))


def _finite(column: pl.Series) -> pl.Series:
    if column.dtype != pl.Float64 or np.isfinite(float(column.sum())):
        return column
    infinite = column.is_infinite().fill_null(False)
    return column.set(infinite, None) if infinite.any() else column


def read_columns(
    batch: Batch,
    typer: Typer,
    kinds: dict[str, str],
    dropped: Dropped,
    fillable: Collection[str] = (),
    optional: Collection[str] = (),
) -> tuple[pl.DataFrame, Array]:
    """Type the named columns, and flag the rows in which none is missing or infinite.

    A `fillable` column rules out no row, and its infinities become gaps. If it is `optional` too, and cannot be
    read, it is all gaps.
    """
    columns = [_read(batch, typer, name, kind, name in optional) for name, kind in kinds.items()]
    columns = [_finite(column) if column.name in fillable else column for column in columns]
    complete = np.ones(batch.frame.height, bool)
    for column in (column for column in columns if column.name not in fillable):
        numeric = column.dtype == pl.Float64
        if column.null_count() or (numeric and not np.isfinite(float(column.sum()))):
            missing = (column.is_nan().fill_null(True) if numeric else column.is_null()).to_numpy()
            infinite = column.is_infinite().fill_null(False).to_numpy() if numeric else missing & False
            dropped.causes += Counter(
                {
                    f"{column.name} is missing": int(missing.sum()),
                    f"{column.name} is infinite": int(infinite.sum()),
                }
            )
            complete &= ~(missing | infinite)
    dropped.count(batch, ~complete)
    if not complete.all():
        lacking = pl.Series(~complete)
        for column in columns:
            if column.dtype == pl.String:
                levels = column.filter(lacking).drop_nulls().unique().sort().head(MAX_LEVELS)
                dropped.levels |= {(column.name, level) for level in levels}
    return pl.DataFrame(columns), complete


def complete_rows(
    source: Source,
    kinds: dict[str, str],
    dropped: Dropped,
    place: str = "",
    lines: Lines | None = None,
    fillable: Collection[str] = (),
) -> Iterator[pl.DataFrame]:
    """`place` names a further column, for each row's number in the source. `lines` collects their lines."""
    start = 0
    for batch, typer in source.batches(list(kinds)):
        frame, complete = read_columns(batch, typer, kinds, dropped, fillable)
        frame, start = frame.with_row_index(place, start) if place else frame, start + frame.height
        if lines is not None:
            lines.batches.append((batch.source, batch.unit, batch.lines))
        yield frame if complete.all() else frame.filter(pl.Series(complete))


def first_values(source: Source, name: str, kind: str, most: int) -> pl.Series:
    """A column's distinct values, reading no further once there are `most`."""
    found, head = None, source.first.first
    if kind == "number" and head.frame.width > _WIDE:  # another reading would cost more than this look
        seen = source.first.read(head, name, kind).head(1000).drop_nulls().unique()
        if len(seen := seen.filter(seen.is_finite())) >= most:
            return seen
    for frame in complete_rows(source, {name: kind}, Dropped()):
        column = frame[name]
        column = column.head(1000) if column.head(1000).n_unique() >= most else column
        found = (column if found is None else found.append(column)).unique()
        if len(found) >= most:
            break
    assert found is not None
    return found


def note_serial_dates(source: Source, column: pl.Series) -> None:
    """Point out a column that is named like a date, but holds day numbers or digits such as 250131."""
    if not len(column) or column[0] < 10_000:
        return
    if column.n_unique() > 5 and (column >= 100_000).all() and could_be_six_digit_dates(as_digits(column)):
        source.options.notice(
            f"{column.name} holds plain numbers, and is used as such. To read them as dates, name the column "
            f"for their order, such as YYMMDD, or call it date and add {option('dates', 'ymd')}, dmy or mdy."
        )
    elif re.search(r"\bdat(e|um)", folded(column.name)) and (column >= 10_000).all():
        source.options.notice(
            f"{column.name} holds plain numbers, and is used as such. "
            "To count it in days or years, save it as dates such as 2025-01-31."
        )


def note_lookalikes(source: Source, column: pl.Series) -> None:
    """Point out levels that are numbers, or that differ only in case, spacing or punctuation."""
    seen: dict[str, str] = {}
    sample = column.head(2000)
    if 0 < column.cast(pl.Float64, strict=False).count() < len(column):
        source.options.notice(f"{column.name} mixes numbers with text, and is used as a category.")
    elif lacks_years(sample):
        source.options.notice(
            f"{column.name} holds dates such as {sample[0]!r}, and is used as a category because the number could "
            f"be a day. If it is the year, add {option('dates', 'ymd')}; if not, write the years out."
        )
    elif 2 * sample.str.contains(r"^[-+~]?[.,]?\d.*[^\d.]|^[<>≤≥] ?[\d.]").sum() > len(sample):
        source.options.notice(
            f"{column.name} holds numbers with text, such as {sample[0]!r}, and is used as a category. "
            "To fit a slope, write plain numbers."
        )
    for level in column.unique().sort().head(MAX_LEVELS):
        twin = seen.setdefault(folded(level).rstrip(".") or level, level)
        if twin != level:
            source.options.notice(
                f"{column.name} has both {twin!r} and {level!r}, which count as different levels."
            )
