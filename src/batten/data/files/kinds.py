"""Tell whether a column holds a "number", a "time", a "duration" or a "category"."""

import re

import polars as pl

from batten.data.files import cells, dates, digit_dates
from batten.data.files.batch import Options
from batten.data.files.codes import without_named
from batten.errors import InputError
from batten.wording import option

SAMPLE = 2000
_LONG_DIGITS = re.compile(r"\s*\d{5}")


def as_digits(column: pl.Series) -> pl.Series:
    """Numbers as text, in which a whole one has no decimals. Text stays as it is."""
    return column.cast(pl.String).str.replace(r"^(\d+)\.0$", "${1}")


def _holds_digit_dates(column: pl.Series, options: Options) -> bool:
    head = column.head(50).to_list()
    if column.dtype.is_numeric():
        head = [cell for cell in head if cell and cell >= 10_000]
    if not any(_LONG_DIGITS.match(str(cell)) for cell in head):
        return False
    sample = cells.present(as_digits(column.gather_every(len(column) // SAMPLE + 1))).drop_nulls()
    return digit_dates.are_digit_dates(sample, column.name, options.dates)


def _text_kind(column: pl.Series, options: Options) -> str:
    """Go by the majority of the cells, so that a typo does not change the kind."""
    if not column.head(SAMPLE).cast(pl.Float64, strict=False).null_count():
        return "number"
    sample = cells.present(column.head(SAMPLE)).drop_nulls()
    sample = sample.set(sample.str.contains(cells.ZERO_AMOUNT), "0")
    sample = sample if len(sample) else cells.present(column).drop_nulls().head(SAMPLE)
    if not len(sample) and column.filter(column.str.contains(r"^\s*\*")).n_unique() > 1:
        return "category"  # a rating in stars
    numeric = "|".join([*cells.STYLES.values(), r"^~ ?[\d.,]+$", "^" + cells.CENSORED + r"[\d.,]*$"])

    def numbers(text: pl.Series) -> pl.Series:
        return cells.bare_numbers(text.str.replace(cells.FLAG, "")).str.contains(numeric)

    def most(found: pl.Series) -> bool:
        return 2 * found.sum() >= len(sample)

    found = numbers(sample)
    if (
        sample.filter(~found).str.contains(r"^[\d.]+ ?(-|–|to) ?[\d.]+$").any()
    ):  # <25 is then a band, as 25-29 is
        found &= ~sample.str.contains("^[<>≤≥]")
    if most(found):
        return "number"
    if most(dates.looks_like_dates(sample, options.dates == "ymd")):
        return "time"
    if most(dates.looks_like_durations(sample)):
        return "duration"
    bare, units = cells.parted_units(sample)
    if units.count() and most(numbers(bare)) and cells.are_measures(bare, units):
        return "number"
    words = sample.filter(~found).n_unique()  # many different numbers outweigh one word, however common
    return "number" if sample.filter(found).n_unique() >= 5 * words else "category"


def kind_of(column: pl.Series, source: str, options: Options) -> str:
    kind = None if column.dtype == pl.String else native_kind(column, source)
    if kind not in (None, "number"):
        return kind
    column = without_named(column, options.missing)
    return "time" if _holds_digit_dates(column, options) else kind or _text_kind(column, options)


def native_kind(column: pl.Series, source: str) -> str:
    dtype = column.dtype
    if dtype.is_numeric() or dtype == pl.Null:
        return "number"
    if dtype.is_temporal():
        return "duration" if dtype in (pl.Duration, pl.Time) else "time"
    if dtype in (pl.Boolean, pl.Categorical, pl.Enum):
        return "category"
    raise InputError(
        f"Column {column.name!r} of {source} has type {dtype}, which is not a number, a date or text. "
        f"Name the other columns with {option('features')}."
    )
