"""Tell whether a column holds a "number", a "time", a "duration" or a "category"."""

import polars as pl

from batten.data.files import cells, dates
from batten.data.files.batch import Options
from batten.data.files.codes import without_named
from batten.errors import InputError
from batten.wording import option

SAMPLE = 2000


def text_kind(column: pl.Series, options: Options) -> str:
    """Go by the majority of the cells, so that a typo does not change the kind."""
    if not column.head(SAMPLE).cast(pl.Float64, strict=False).null_count():
        return "number"
    column = without_named(column, options)
    sample = cells.present(column.head(SAMPLE)).drop_nulls()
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
