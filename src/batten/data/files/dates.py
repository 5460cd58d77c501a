"""Read dates and times in their usual spellings."""

import re
from functools import cache

import polars as pl

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = "(?:" + "|".join(_MONTHS) + r")[a-z]*\.?"
_CLOCK = (
    r"(?:(?:t|,? +)(?<H>\d{1,2}):(?<M>\d\d)(?::(?<S>\d\d)(?:[.,](?<F>\d{1,9}))?)?"
    r"(?: ?(?<P>[ap])m)? ?(?<Z>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?$"
)
_FORMS = (
    r"^(?<y>\d{4})[-/.](?<m>\d{1,2})[-/.](?<d>\d{1,2})",
    r"^(?<y>\d{4})[-/](?<m>\d\d)(?<d>)",
    rf"^(?<d>\d{{1,2}})\.?[- ](?<m>{_MONTH})[-, ]+(?<y>\d{{4}}|\d\d)",
    rf"^(?<m>{_MONTH}) (?<d>\d{{1,2}}),? (?<y>\d{{4}})",
    rf"^(?<m>{_MONTH})[- ](?<y>\d{{4}})(?<d>)",
    rf"^(?<y>\d{{4}})[- ](?<m>{_MONTH})(?:[- ](?<d>\d{{1,2}}))?",
    rf"^(?<d>\d\d)/?(?<m>{_MONTH})/?(?<y>\d{{4}})",
    r"^(?<m>\d{1,2})/(?<y>\d{4})(?<d>)",
)
_PERIODS = (
    r"^(?<y>\d{4})[- :./]?(?<p>[qtkhsmw])(?<n>\d{1,2})$",
    r"^(?<p>[qthw])(?<n>\d{1,2})[- /]+'?(?<y>\d{4}|\d\d)$",
    r"^(?<n>\d)(?<p>[qh])[- ]?(?<y>\d{4}|\d\d)$",
    r"^(?<y>\d{4})[- ]+(?<p>q)(?:tr|uarter) ?(?<n>\d)$",
)
"""Quarters, half-years, months and ISO weeks by their number. Each is read as its first day."""
_MONTHS_IN = {"q": 3, "t": 3, "k": 3, "h": 6, "s": 6, "m": 1}
_MONTH_AND_NUMBER = rf"^(?:(?<m>{_MONTH})[- ]'?(?<y>\d\d)|(?<Y>\d\d)-(?<M>{_MONTH}))$"
_YEAR_SPAN = r"^(\d{4})[-/–](?:\d\d)?(\d\d)$"
_EITHER_ORDER = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)(?:$|[ ,tT])"
_ORDERED = {
    "dmy": r"^(?<d>\d{1,2})[-/.](?<m>\d{1,2})[-/.](?<y>\d{4}|\d\d)",
    "mdy": r"^(?<m>\d{1,2})[-/.](?<d>\d{1,2})[-/.](?<y>\d{4}|\d\d)",
    "ymd": r"^(?<y>\d\d)[-/.](?<m>\d{1,2})[-/.](?<d>\d{1,2})",
}
_ISO = {
    "%Y-%m-%d" + clock: r"^[0-9]{4}-[0-9]{2}-[0-9]{2}" + pattern + "$"
    for clock, pattern in [
        ("", ""),
        (" %H:%M", " ([01][0-9]|2[0-3]):[0-9]{2}"),
        *((f"{mark}%H:%M:%S", f"{mark}([01][0-9]|2[0-3]):[0-9]{{2}}:[0-5][0-9]") for mark in " T"),
    ]
}
"""The commonest spellings, which a whole column is read in at once."""
_DURATION = (
    r"(?i)^(?<sign>-)?(?:(?<D>\d+) ?d(?:ays?)?,? )?(?<H>\d+):(?<M>[0-5]\d)(?::(?<S>[0-5]\d))?(?:[.,](?<F>\d+))?"
    r"(?: ?(?<P>[ap])m)?$"
)


def _unnamed(pattern: str) -> str:
    return re.sub(r"\?<\w+>", "", pattern.removeprefix("(?i)"))


_WHOLE = "|".join(map(_unnamed, _PERIODS))
_DATED = "|".join(f"{_unnamed(form)}($|[ ,t])" for form in (*_FORMS, _ORDERED["dmy"]))


@cache
def _any_time() -> re.Pattern[str]:
    days, stamp = "|".join(map(_unnamed, (*_FORMS, _ORDERED["dmy"]))), r"\d{8}[t_: -]\d\d:?\d\d[\d:.]*z?$"
    others = map(_unnamed, (*_PERIODS, _MONTH_AND_NUMBER, _YEAR_SPAN, _DURATION.replace("[.,]", r"\.")))
    return re.compile(
        "|".join(
            [rf"({days})([t, ]+\d+:\d\d[\d:.]*( ?[ap]m)? ?([a-z]{{1,4}}|[-+][\d:]+)?)?$", stamp, *others]
        )
    )


def is_time(cell: str) -> bool:
    """Whether a cell, in lower case, looks like a date, a period or a clock's time."""
    return bool(re.search(r"\d", cell) and _any_time().match(cell))


def spans_years(cells: pl.Series) -> bool:
    """Whether the cells are all like 2019/20 or 2019-2020."""
    first, second = (cells.drop_nulls().str.extract(_YEAR_SPAN, group).cast(pl.Int32) for group in (1, 2))
    return (
        bool(len(first))
        and bool(((first + 1) % 100 == second).fill_null(False).all())
        and second.n_unique() > 1
    )


def lacks_years(cells: pl.Series) -> bool:
    """Whether the number in cells such as Feb-24 could be a day: it is a year if the months change faster."""
    parts = cells.str.to_lowercase().str.extract_groups(_MONTH_AND_NUMBER).struct.unnest()
    parts = parts.select(m=pl.coalesce("m", "M"), y=pl.coalesce("y", "Y").cast(pl.Int32)).drop_nulls()
    months, numbers = parts.unique(maintain_order=True)
    if not len(months) or not numbers.is_between(1, 31).all():
        return False
    changes = [int((part != part.shift()).sum()) for part in (months, numbers)]
    return changes[0] <= 1.5 * changes[1] and not (
        numbers.n_unique() < months.n_unique() > 3 and numbers.n_unique() < 12
    )


def looks_like_dates(cells: pl.Series, years_first: bool) -> pl.Series:
    """`years_first` says that the number in Feb-24 or 24-Feb is a year."""
    short = years_first or not lacks_years(cells)
    pattern = f"{_DATED}|{_WHOLE}" + f"|{_unnamed(_MONTH_AND_NUMBER)}" * short
    found = cells.str.to_lowercase().str.contains(pattern)
    return found | spans_years(cells) if cells.str.contains(_YEAR_SPAN).any() else found


def looks_like_durations(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_DURATION)


def has_short_years(cells: pl.Series) -> bool:
    return not cells.str.contains(r"\d{4}").all()


def needs_order(cells: pl.Series) -> bool:
    return cells.str.contains(_EITHER_ORDER).any()


def are_dotted(cells: pl.Series) -> bool:
    return cells.head(100).str.contains(r"^\d\d?\.\d\d?\.").any()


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


def _full_year(century: int) -> pl.Expr:
    year = pl.col("y").cast(pl.Int64, strict=False)
    return pl.when(pl.col("y").str.len_chars() > 2).then(year).otherwise(century + (year - century) % 100)


def _assemble(parts: pl.DataFrame, century: int) -> pl.Series:
    def field(name: str, default: int) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(default)

    months = {name: number for number, name in enumerate(_MONTHS, 1)}
    month = pl.col("m").str.head(3).replace_strict(months, default=field("m", 0), return_dtype=pl.Int64)
    year = _full_year(century)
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


def _periods_as_days(lower: pl.Series, century: int) -> pl.Series:
    """Spell periods and months with short years as ISO dates, and leave the other cells."""
    lower = lower.str.replace(_MONTH_AND_NUMBER, "1-${m}${M}-${y}${Y}")
    year, number = _full_year(century), pl.col("n").cast(pl.Int32)
    month = (number - 1) * pl.col("p").replace_strict(_MONTHS_IN, default=None, return_dtype=pl.Int32) + 1
    week = pl.format("{}-{}-1", year, number).str.to_date("%G-%V-%u", strict=False).cast(pl.String)
    day = pl.when(pl.col("p") == "w").then(week).otherwise(pl.format("{}-{}-1", year, month))
    for form in _PERIODS if lower.str.contains(_WHOLE).any() else ():
        lower = lower.str.extract_groups(form).struct.unnest().select(day).to_series().fill_null(lower)
    return lower


def to_times(cells: pl.Series, order: str, century: int, spans: bool = False) -> pl.Series:
    """Read times, in UTC if they carry an offset; any other cell becomes null. With `spans`, 2019/20 is 2019."""
    for spelling, form in _ISO.items():
        if cells.head(1).str.contains(form).all() and cells.str.contains(form).all():
            return cells.str.to_datetime(spelling, time_unit="us", strict=False)
    lower = cells.str.to_lowercase()
    if spans:
        lower = lower.str.replace(_YEAR_SPAN, "${1}-1-1")
    elif ((lower.str.len_bytes() < 15) & lower.str.contains("[a-z]")).any():
        lower = _periods_as_days(lower, century)
    times = pl.Series(cells.name, [None], pl.Datetime("us")).new_from_index(0, len(cells))
    for form in (*_FORMS, _ORDERED[order]):
        if times.null_count() > cells.null_count() and lower.str.contains(form).any():
            times = times.fill_null(
                _assemble(lower.str.extract_groups(form + _CLOCK).struct.unnest(), century)
            )
    zoned = lower.str.contains(r":\d\d.*(z|utc|gmt|[+-]\d\d(:?\d\d)?)$").any()
    return times.dt.replace_time_zone("UTC") if zoned else times


def to_durations(cells: pl.Series) -> pl.Series:
    """Read h:mm, h:mm:ss and, by its fraction, mm:ss.f, with days in front or AM and PM behind."""
    days, first, second, third = (pl.col(name).cast(pl.Float64) for name in "DHMS")
    half = pl.col("P").str.to_lowercase()
    hours = pl.when(half.is_null()).then(first).otherwise(first % 12 + 12 * (half == "p"))
    minutes = 60 * (24 * days.fill_null(0) + hours) + second
    seconds = (
        pl.when(third.is_null() & pl.col("F").is_not_null())
        .then(minutes)
        .otherwise(60 * minutes + third.fill_null(0))
    )
    seconds += ("0." + pl.col("F")).cast(pl.Float64).fill_null(0)
    signed = pl.when(pl.col("sign").is_null()).then(seconds).otherwise(-seconds)
    found = (signed * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))
    cells = cells.str.replace(r"(?i)^(\d\d?) ?([ap]m)$", "${1}:00${2}")
    return cells.str.extract_groups(_DURATION).struct.unnest().select(found.alias(cells.name)).to_series()
