"""Read dates and times in their usual spellings."""

import re

import polars as pl

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = "(?:" + "|".join(_MONTHS) + r")[a-z]*\.?"
_CLOCK = (
    r"(?:(?:t|,? +)(?<H>\d{1,2}):(?<M>\d\d)(?::(?<S>\d\d)(?:[.,](?<F>\d{1,9}))?)?"
    r"(?: ?(?<P>[ap])m)? ?(?<Z>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?$"
)
_FORMS = (
    r"^(?<y>\d{4})[-/.](?<m>\d{1,2})[-/.](?<d>\d{1,2})",
    r"^(?<y>\d{4})-(?<m>\d\d)(?<d>)",
    rf"^(?<d>\d{{1,2}})\.?[- ](?<m>{_MONTH})[-, ]+(?<y>\d{{4}}|\d\d)",
    rf"^(?<m>{_MONTH}) (?<d>\d{{1,2}}),? (?<y>\d{{4}})",
    rf"^(?<m>{_MONTH})[- ](?<y>\d{{4}})(?<d>)",
)
_EITHER_ORDER = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)(?:$|[ ,tT])"
_ORDERED = {
    "dmy": r"^(?<d>\d{1,2})[-/.](?<m>\d{1,2})[-/.](?<y>\d{4}|\d\d)",
    "mdy": r"^(?<m>\d{1,2})[-/.](?<d>\d{1,2})[-/.](?<y>\d{4}|\d\d)",
    "ymd": r"^(?<y>\d\d)[-/.](?<m>\d{1,2})[-/.](?<d>\d{1,2})",
}
CENTURY_TURN = 50
_DURATION = r"(?i)^(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?$"


def looks_like_dates(cells: pl.Series) -> pl.Series:
    unnamed = (re.sub(r"\?<\w>", "", form) for form in (*_FORMS, _ORDERED["dmy"]))
    return cells.str.to_lowercase().str.contains("|".join(f"{form}($|[ ,t])" for form in unnamed))


def looks_like_durations(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_DURATION)


def has_short_years(cells: pl.Series) -> bool:
    return not cells.str.contains(r"\d{4}").all()


def _fields(cells: pl.Series) -> list[pl.Series]:
    return [cells.str.extract(_EITHER_ORDER, group).cast(pl.Int32).drop_nulls() for group in (1, 2, 3)]


def order_votes(cells: pl.Series) -> dict[str, int]:
    """Count the dates in which a number above 12 shows where the day stands."""
    first, second, _ = _fields(cells)
    return {"dmy": int((first > 12).sum()), "mdy": int((second > 12).sum())}


def date_order(cells: pl.Series) -> str | None:
    """Tell whether the day comes first. None means that nothing tells, or that a two-digit year might."""
    (first, second, third), votes = _fields(cells), order_votes(cells)
    if third.n_unique() > first.n_unique() and third.is_between(1, 31).all() and not votes["mdy"]:
        return None
    if votes["dmy"] != votes["mdy"]:
        return max(votes, key=votes.__getitem__)
    return None if (first != second).any() else "dmy"


def _assemble(parts: pl.DataFrame) -> pl.Series:
    def field(name: str, default: int) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(default)

    months = {name: number for number, name in enumerate(_MONTHS, 1)}
    month = pl.col("m").str.head(3).replace_strict(months, default=field("m", 0), return_dtype=pl.Int64)
    year = field("y", 0)
    year += (
        pl.when(pl.col("y").str.len_chars() > 2).then(0).when(year < CENTURY_TURN).then(2000).otherwise(1900)
    )
    day = pl.format("{}-{}-{}", year, month, field("d", 1)).str.to_date("%Y-%m-%d", strict=False)
    hour = (
        pl.when(pl.col("P").is_null())
        .then(field("H", 0))
        .otherwise(field("H", 0) % 12 + 12 * (pl.col("P") == "p"))
    )
    offset = pl.col("Z").str.replace(":", "").str.pad_end(5, "0").cast(pl.Int64, strict=False).fill_null(0)
    minutes = 60 * hour + field("M", 0) - offset.sign() * (offset.abs() // 100 * 60 + offset.abs() % 100)
    fraction = pl.col("F").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    elapsed = pl.duration(microseconds=(60 * minutes + field("S", 0)) * 1_000_000 + fraction)
    valid = (hour <= 24) & (field("M", 0) < 60) & (field("S", 0) <= 60)
    return parts.select(pl.when(valid).then(day.cast(pl.Datetime("us")) + elapsed)).to_series()


def to_times(cells: pl.Series, order: str) -> pl.Series:
    """Read times, in UTC if they carry an offset; any other cell becomes null."""
    lower = cells.str.to_lowercase()
    times = pl.Series(cells.name, [None], pl.Datetime("us")).new_from_index(0, len(cells))
    for form in (*_FORMS, _ORDERED[order]):
        if times.null_count() > cells.null_count() and lower.str.contains(form).any():
            times = times.fill_null(_assemble(lower.str.extract_groups(form + _CLOCK).struct.unnest()))
    zoned = lower.str.contains(r":\d\d.*(z|utc|gmt|[+-]\d\d(:?\d\d)?)$").any()
    return times.dt.replace_time_zone("UTC") if zoned else times


def to_durations(cells: pl.Series) -> pl.Series:
    hours, minutes, seconds = (
        cells.str.extract(_DURATION, group).cast(pl.Float64, strict=False) for group in (1, 2, 3)
    )
    half = cells.str.extract(_DURATION, 4).str.to_lowercase()
    hours = hours.zip_with(half.is_null(), hours % 12 + (half == "p").cast(pl.Float64) * 12)
    return (
        (((60 * hours + minutes) * 60 + seconds.fill_null(0)) * 1e6)
        .round()
        .cast(pl.Int64, strict=False)
        .cast(pl.Duration("us"))
    )
