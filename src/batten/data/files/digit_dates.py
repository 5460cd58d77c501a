"""Dates without marks: 20240131 with or without a time, 202401, 31012024 and 240131."""

import re

import polars as pl

_YEAR, _MONTH_NUMBER, _DAY = r"((?:1[89]|2[01])\d\d)", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_CLOCK_DIGITS = r"([01]\d|2[0-4])(?::?([0-5]\d)(?::?([0-5]\d(?:\.\d+)?))?)?"
_DIGITS = rf"(?i)^{_YEAR}{_MONTH_NUMBER}{_DAY}(?:[t_:. -]?{_CLOCK_DIGITS} ?(z|utc|[+-][\d:]+)?)?$"
_MONTH_DIGITS = rf"^{_YEAR}{_MONTH_NUMBER}$"
_YEAR_LAST_DIGITS = rf"^([0-3]?\d)([0-3]\d){_YEAR}$"
_SIX_DIGITS = r"^(\d?\d)([0-3]\d)(\d\d)$"
_NAMED_ORDERS = {"ymd": r"yy\W?mm\W?dd", "dmy": r"dd\W?mm\W?yy", "mdy": r"mm\W?dd\W?yy"}
_DATE_NAME = re.compile(
    r"(?i)(?<![a-z])(dat(e|um|a)|day|month|period|fecha)|date$|time ?stamp|yy\W?mm|mm\W?yy|dd\W?yy"
)


def named_order(name: str) -> str | None:
    """The order that a name such as YYMMDD or "Date (dd/mm/yyyy)" states."""
    return next((order for order, form in _NAMED_ORDERS.items() if re.search(form, name, re.I)), None)


def are_months(cells: pl.Series) -> bool:
    """Whether the cells are all like 202401."""
    return bool(cells.count()) and cells.str.contains(_MONTH_DIGITS).all()


def could_be_six_digit_dates(cells: pl.Series) -> bool:
    first, second, third = (cells.str.extract(_SIX_DIGITS, group).cast(pl.Int32) for group in (1, 2, 3))
    orders = [(second, third), (second, first), (first, second)]
    return not first.null_count() and any(
        month.is_between(1, 12).all() and day.is_between(1, 31).all() for month, day in orders
    )


def are_digit_dates(cells: pl.Series, name: str, order: str | None) -> bool:
    """Whether digits are dates, as 20240131 is. The likelier that is by chance, the more must speak for it."""
    named, distinct = bool(_DATE_NAME.search(name)), cells.n_unique()
    if not len(cells):
        return False
    if cells.str.contains(_DIGITS).sum() >= 0.9 * len(cells):
        return named or distinct > 2
    if are_months(cells):
        return named or distinct > 5
    if cells.str.contains(_YEAR_LAST_DIGITS).all():
        return named
    return named and bool(order or named_order(name)) and could_be_six_digit_dates(cells)


def with_marks(cells: pl.Series, months: bool) -> pl.Series:
    """Put the marks into dates that are only digits. With `months`, six digits are a year and a month."""
    if not cells.str.contains(r"^\d{5}").any():
        return cells
    year, month, day, *clock, zone = (pl.col(str(group)) for group in range(1, 8))
    parts = year, month, day, *(part.fill_null("00") for part in clock), zone.fill_null("")
    whole = cells.str.extract_groups(_DIGITS).struct.unnest().select(pl.format("{}-{}-{} {}:{}:{}{}", *parts))
    cells = (
        whole.to_series().alias(cells.name).fill_null(cells).str.replace(_YEAR_LAST_DIGITS, "${1}/${2}/${3}")
    )
    return (
        cells.str.replace(_MONTH_DIGITS, "${1}-${2}")
        if months
        else cells.str.replace(_SIX_DIGITS, "${1}/${2}/${3}")
    )
