"""What a cell of text means: a number in either decimal convention, or nothing."""

import re
import unicodedata

import polars as pl

MISSING_TEXT = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "<na>", "\\n"})
"""What stands for a gap in any column. Words such as "none" may be a category's level."""

MISSING = MISSING_TEXT | frozenset(
    [
        "none",
        "nil",
        "missing",
        "nat",
        "n.a.",
        "n.a",
        "nd",
        "n.d.",
        "-",
        "--",
        "---",
        "–",
        "—",
        "?",
        ".",
        "..",
        "#div/0!",
        "#value!",
        "#ref!",
        "#num!",
        "#name?",
        "#null!",
        "-nan",
    ]
)

_SIGNS = r"[$€£¥₹₩₽%]|R\$|US\$|USD|EUR|GBP|CHF|JPY"
SIGN = f"({_SIGNS})"


def _pattern(group: str, point: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"^[+-]?(({grouped}|\d+)({point}\d*)?|{point}\d+)([eE][+-]?\d+)?$"


STYLES = {".": _pattern("[, ']", r"\."), ",": _pattern("[. ']", ",")}
"""The numbers that can be written with each decimal mark."""

INFINITE = r"(?i)^[+-]?(inf|infinity|∞)$"

_DATE = re.compile(
    r"(\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ,]+\d{1,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}|\d{4}-\d\d$|\d+:\d\d)"
)
_NUMBER = re.compile(r"[+-]?\(?(\d[\d.,']*( \d{3}[\d.,]*)*|[.,]\d+)([eEdD][+-]?\d+)?\)?")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date. This only guides the search for the header."""
    bare = re.sub(SIGN, "", unicodedata.normalize("NFKC", cell)).replace("−", "-").strip()
    return (_NUMBER.fullmatch(bare) is not None and not bare.endswith(",")) or (
        _DATE.match(bare) is not None and not re.search(r"[;\t|]|\d,\S", bare)
    )


def present(cells: pl.Series, gaps: frozenset[str] = MISSING) -> pl.Series:
    """Strip the cells, and turn the spellings of a gap into nulls."""
    cells = cells.str.strip_chars()
    return cells.set(cells.str.to_lowercase().is_in(list(gaps)).fill_null(False), None)


def bare_numbers(cells: pl.Series) -> pl.Series:
    """Take currency and percent signs off, and spell minus signs and exponents plainly."""
    cells = cells.str.replace_all(r"\p{No}", "?")  # a superscript or a fraction is no digit
    cells = cells.str.normalize("NFKC").str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    cells = cells.str.replace(r"^\((.*)\)$", "-${1}").str.replace(
        rf"^([+-]?)(?:{_SIGNS}) ?| ?(?:{_SIGNS})$", "${1}"
    )
    return cells.str.replace(r"^([\d.,]+)-$", "-${1}").str.replace(r"(\.\d*)[dD]([+-]\d+)$", "${1}e${2}")


def to_floats(bare: pl.Series, decimal: str) -> pl.Series:
    """Read numbers in one convention; any other cell becomes null."""
    plain = bare.str.replace_all("[, ']" if decimal == "." else "[. ']", "").str.replace(
        ",", ".", literal=True
    )
    valid = bare.str.contains(STYLES[decimal]).fill_null(False)
    numbers = plain.set(~valid, None).cast(pl.Float64, strict=False)
    return numbers.set(bare.str.contains(INFINITE).fill_null(False), float("inf"))


def decimal_votes(bare: pl.Series) -> dict[str, int]:
    """Count the cells that only one convention can read."""
    point, comma = (bare.str.contains(STYLES[mark]) for mark in ".,")
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}
