"""Which of a file's columns play which part in a fit, and which rows are complete."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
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
from batten.errors import InputError, listing
from batten.wording import option

_IDENTIFIER = re.compile(
    r"(.* )?(id|uuid|key)|index|idx|row( ?(no|number|names?))?|#|no\.?|unnamed: \d+|index level \d+"
)
_WIDE = 100
_COUNTER = re.compile(
    r"((std|standard|run|trial|test) ?order|(run|trial|obs|observation|sample|exp|experiment|case|record|"
    r"serial|subject|specimen|item|entry|line|seq|sequence|std|order) ?(no\.?|nr\.?|num|number|#)?)"
)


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

    def require_others(self, found: bool) -> None:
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


def read_columns(
    batch: Batch,
    typer: Typer,
    kinds: dict[str, str],
    dropped: Dropped,
    fillable: Collection[str] = (),
    optional: Collection[str] = (),
) -> tuple[pl.DataFrame, Array]:
    """Type the named columns, and flag the rows in which none is missing or infinite.

    A `fillable` column may have gaps. An `optional` one rules out no row, and is all gaps if it cannot be read.
    """
    columns = [_read(batch, typer, name, kind, name in optional) for name, kind in kinds.items()]
    complete = np.ones(batch.frame.height, bool)
    for column in (column for column in columns if column.name not in optional):
        numeric = column.dtype == pl.Float64
        if column.null_count() or (numeric and not np.isfinite(float(column.sum()))):
            missing = (column.is_nan().fill_null(True) if numeric else column.is_null()).to_numpy()
            missing = missing & (column.name not in fillable)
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


def name_in_words(name: str) -> str:
    """Folded, and with a closing ID set apart: patientID is "patient id"."""
    return folded(re.sub("(?<=[a-z])(?=I[Dd]$)", " ", name))


def _named_as_identifier(name: str) -> bool:
    return _IDENTIFIER.fullmatch(name_in_words(name)) is not None


def _useless(name: str, column: pl.Series, headed: bool) -> str | None:
    """Say why a column cannot be an input."""
    if column.dtype == pl.Float64 and name != "column_1" and not _named_as_identifier(name):
        numbers = column.head(1000).to_numpy()
        if np.fmin.reduce(numbers, initial=np.inf) < np.fmax.reduce(numbers, initial=-np.inf):
            return None
    values = (column.fill_nan(None) if column.dtype == pl.Float64 else column).drop_nulls()
    if column.dtype != pl.String and len(values) > 5000 and not _named_as_identifier(name):
        values = values if values.head(1000).n_unique() == 1 else values.head(1000)
    distinct = values.n_unique()
    if distinct <= 1:
        return "it is constant" if distinct else "it is empty"
    if column.dtype == pl.String:
        many = distinct > MAX_LEVELS or distinct == len(values) or distinct > max(20, len(values) / 2)
        return "it looks like an identifier or free text" if many else None
    unnamed = headed and name == "column_1"
    counted = column.dtype == pl.Float64 and distinct == len(values) and (values == values.round()).all()
    return "it looks like an identifier" if counted and (unnamed or _named_as_identifier(name)) else None


def _counts_rows(column: pl.Series) -> bool:
    """Whether a column holds consecutive whole numbers in any order."""
    values = column.drop_nulls()
    if column.dtype != pl.Float64 or len(values) < 3:
        return False
    steps = values.sort().diff().drop_nulls()
    return bool(
        (values == values.round()).all() and (steps >= 1).all() and (steps == 1).sum() >= 0.8 * len(steps)
    )


def default_features(source: Source, taken: Sequence[str], categories: Sequence[str]) -> list[str]:
    """Every other column, less those that cannot be inputs."""
    typer, features = source.first, []
    batch = typer.first
    headed = "column_2" not in batch.frame.columns
    for name in batch.frame.columns:
        if name not in taken:
            kind = "category" if name in categories else typer.kind(name)
            reason = None if name in categories else _useless(name, typer.read(batch, name, kind), headed)
            if reason in ("it is constant", "it is empty") and len(first_values(source, name, kind, 2)) > 1:
                reason = None
            if reason:
                source.options.notice(
                    f"{name} was left out: {reason}. Name it in {option('features')} to use it."
                )
            else:
                features.append(name)
    counters = [
        name
        for name in features
        if name not in categories
        and _COUNTER.fullmatch(folded(name))
        and _counts_rows(typer.read(batch, name, typer.kind(name)))
    ]
    for name in counters if len(counters) < len(features) else ():
        source.options.notice(
            f"{name} was left out: it numbers the rows. Name it in {option('features')} to use it."
        )
        features.remove(name)
    if not features:
        raise InputError(
            " ".join(
                [f"{source.name} has no column to fit on besides {listing(taken)}.", *source.options.notices]
            )
        )
    return features


def note_serial_dates(source: Source, column: pl.Series) -> None:
    """Point out a column that is named like a date, but holds day numbers or digits such as 250131."""
    if column.n_unique() > 5 and (column >= 100_000).all() and could_be_six_digit_dates(as_digits(column)):
        source.options.notice(
            f"{column.name} holds plain numbers, and is used as such. To read them as dates, name the column "
            f"for their order, such as YYMMDD, or call it date and add {option('dates', 'ymd')}, dmy or mdy."
        )
    elif re.search(r"\bdat(e|um)", folded(column.name)) and len(column) and (column >= 10_000).all():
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
