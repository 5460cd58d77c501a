"""What a cell of text means: a number in either decimal convention, or nothing."""

import re

import numpy as np
import polars as pl

from batten.arrays import Array

MISSING_TEXT = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "<na>", "\\n"})
"""What stands for a gap in any column. Words such as "none" may be a category's level."""

MISSING = MISSING_TEXT | {
    "none",
    "nil",
    "missing",
    "nat",
    "-nan",
    "n.a.",
    "n.a",
    "nd",
    "n.d.",
    "no data",
    "(na)",
}
"""What stands for a gap among numbers and times, together with the marks below."""

ERROR_VALUE = r"#[A-Z_/0]+[!?]|#GETTING_DATA"
_GAP_MARK = rf"^(\*+|#+|\.+|-+|/+|_+|\?+|[–—…:]|-\.-+|MM|\[[a-z]\]|\([A-Z]\)|(?i:{ERROR_VALUE}))$"
_IS_GAP_MARK = re.compile(_GAP_MARK)

CENSORED = (
    r"(?i:([<>≤≥]=? ?([.,]?\d|l?lo[dqr]|[mr]?[dr]l)|(bdl|bl[doq]q?|l?lo[dq]|trace|below .*|not detected)$))"
)
"""How a reading starts if it lies beyond what the instrument can measure."""

FLAG = r" ?(\*+|[#†‡]|\([A-Za-z]{1,2}\)|\[[\w ]{1,8}\])$| [bepruEPR]{1,2}$"
"""A footnote's mark after a number."""

_WITH_UNIT = (
    r"^([-+−]?[.,]?\d[\d.,' ]*?(?:[eE][-+]?\d+)?)\p{Zs}?"
    r"([\p{L}°‰Ω][\p{L}°²³·^/.]*(?:[-^]?\d)?(?:[ /]\p{L}+\d?)?)$"
)
_UNIT = re.compile(
    r"([pnuµμmcdhkMGT]?(m|g|s|l|L|A|V|W|Wh|J|N|Pa|Hz|M|mol|K|B|bar|Ω|ohm|eV|F|S|rad|t)|°[CFK]?|deg ?[CF]?|[CkK]|‰|bn"
    r"|sec|min|h|hr|hour|d|day|wk|week|mo|month|y|yr|year|minute|second|in|ft|yd|mi|lb|oz|gal|psi|atm|ppm|ppb|rpm"
    r"|mph|kph|kn|dBm?|k?cal|ha|IU|U|cc|hp|mmHg)s?\.?[23²³]?(/.*)?"
)

_SIGNS = r"[$€£¥₹₩₽%]|R\$|US\$|USD|EUR|GBP|CHF|JPY"
SIGN = f"({_SIGNS})"


def _pattern(group: str, point: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"^[+-]?(({grouped}|\d+)({point}\d*)?|{point}\d+)([eE][+-]?\d+)?$"


STYLES = {".": _pattern("[, ']", r"\."), ",": _pattern("[. ']", ",")}
"""The numbers that can be written with each decimal mark."""

DASH = r"^[-–—−]$"
ZERO_AMOUNT = rf"^(({_SIGNS})\s*[-–—]|[-–—]\s*({_SIGNS}))$"
"""Accounts write a zero as a dash beside the currency's sign."""
ZERO_LEGEND = (
    r"""(?i)((^|[\s,;:\x1f(\["'“‘])[-–—]|\bdash(es)?)[)\]"'”’]*[\s,;\x1f]*(=|:|\w+s( for)? |indicate |denote )?\s*"""
    r"(a |true |magnitude |quantity |value )*(nil|zero|0$|nichts vorhanden|néant)"
    r"([\s,;.\x1f)\"]*$|[,;.]| or (round|less|negl))"
)
"""A note such as "- = nil"."""

INFINITE = r"(?i)^[+-]?(inf|infinity|∞)$"


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING or _IS_GAP_MARK.match(cell.strip()) is not None


def present(cells: pl.Series, gaps: frozenset[str] = MISSING) -> pl.Series:
    """Strip the cells, and turn the spellings of a gap into nulls."""
    cells = cells.str.strip_chars()
    absent = cells.str.to_lowercase().is_in(list(gaps))
    return cells.set(
        (absent | cells.str.contains(_GAP_MARK) if gaps is MISSING else absent).fill_null(False), None
    )


def parted_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Part cells such as 2.5 mg into the number and the unit. Other cells stay whole, with no unit."""
    number, unit = cells.str.extract_groups(_WITH_UNIT).struct.unnest()
    unit = unit.set(unit.str.contains(r"^([dDeE]-?\d|st|nd|rd|th|[QH]\d)$").fill_null(False), None)
    return number.zip_with(unit.is_not_null(), cells), unit.str.normalize("NFKC")


def are_measures(numbers: pl.Series, units: pl.Series) -> bool:
    """Whether what follows some numbers are units, and not parts of labels such as 1A, 1B or 4WD."""
    names = units.drop_nulls().unique().to_list()
    hours = numbers.filter(units.str.contains(r"(?i)^[ap]\.?m\.?$").fill_null(False))
    if 2 * len(hours) > units.count() and hours.str.contains(r"^(0?\d|1[0-2])(\.[0-5]\d)?$").all():
        return False  # 2am and 6pm are no attometres and picometres
    if len(names) == 1:
        return bool(_UNIT.fullmatch(names[0])) or numbers.n_unique() > 3
    lettered = all(len(name) == 1 for name in names) and not numbers.str.contains("[.,]").any()
    if lettered and not any(set(names) <= set(scale) for scale in ("kKMGBT", "smhdwy")):
        return False
    known = [name for name in names if _UNIT.fullmatch(name) or _UNIT.fullmatch(name.lower())]
    return 2 * units.is_in(known).sum() > units.count()


def bare_numbers(cells: pl.Series) -> pl.Series:
    """Take currency and percent signs off, and spell minus signs and exponents plainly."""
    cells = cells.str.replace_all(r"\p{No}", "?")  # a superscript or a fraction is no digit
    cells = cells.str.normalize("NFKC").str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    cells = cells.str.replace(r"^\((.*)\)$", "-${1}").str.replace(
        rf"^([+-]?)(?:{_SIGNS}) ?| ?(?:{_SIGNS})$", "${1}"
    )
    return cells.str.replace(r"^([\d.,]+)-$", "-${1}").str.replace(
        r"([.,]\d*)[dDqQ]([+-]?\d+)$|(\d)[dD]([+-]\d+)$|(\.\d{4,})([+-]\d{3})$", "${1}${3}${5}e${2}${4}${6}"
    )


def to_floats(bare: pl.Series, decimal: str) -> pl.Series:
    """Read numbers in one convention; any other cell becomes null."""
    plain = bare.str.replace_all("[, ']" if decimal == "." else "[. ']", "").str.replace(
        ",", ".", literal=True
    )
    valid = bare.str.contains(STYLES[decimal]).fill_null(False)
    numbers = plain.set(~valid, None).cast(pl.Float64, strict=False)
    return numbers.set(bare.str.contains(INFINITE).fill_null(False), float("inf"))


def rough_numbers(frame: pl.DataFrame, decimal: str | None) -> Array:
    """The values of some columns, with NaN for every other cell."""
    text = pl.concat([column.alias("") for column in frame.cast(pl.String)])
    values = text.cast(pl.Float64, strict=False)
    if decimal == "," or (
        values.null_count() and text.filter(values.is_null()).str.contains(r"^\P{L}*\d").any()
    ):
        text = bare_numbers(parted_units(text.str.strip_chars())[0])
        votes = decimal_votes(text)
        values = to_floats(text, decimal or max(votes, key=votes.__getitem__))
    found = values.to_numpy().reshape(frame.width, -1).T
    return np.where(np.abs(found) < 1e150, found, np.nan)


def decimal_votes(bare: pl.Series) -> dict[str, int]:
    """Count the cells that only one convention can read."""
    point, comma = (bare.str.contains(STYLES[mark]) for mark in ".,")
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}
