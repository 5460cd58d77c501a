"""Lines of text as rows of cells, each cell classed by how it looks."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

from batten.data.files import cells, dates
from batten.values import frozen

SPACES = " "
ALIGNED = "  "
"""Runs of two or more spaces, for names or values that hold single ones."""
CELLS = "\x1f"
"""Parts the cells of a workbook's row, which has no quotes and no comments."""

GAP, NUMBER, TIME, MARKED, TEXT = ".", "n", "T", "m", "a"
"""The looks of a cell. A marked one starts like a number but is not plainly one, such as 5 mg or <0.1."""

QUOTED_LINES = 100
_ZEROS = str.maketrans("123456789", "0" * 9)
_NUMBER = re.compile(r"[+-]?(\(?(\d[\d.,']*( \d{3}[\d.,]*)*(?<!,)|[.,]\d+)([ed][+-]?\d+)?\)?-?|inf(inity)?)")
_MARKED = re.compile(rf"[-+~]? ?[.,]?\d(?!/[^\d])|{cells.CENSORED}")
_COMMENT = re.compile(
    r"\s*(#(?![A-Za-z-]*\d[\w-]*[,;\t]|[0-9A-F]+[,;\t]|[A-Z/0]+[!?]|N/A|#+[,;\t])|//(?!/+[,;\s])|```|%\s)"
)
_RULE = re.compile(r"(?=.*(---|===|___|~~~))[-=_~+|:,;\s\x1f]+")
_OPEN_QUOTE = re.compile(r'(^|[,;\t|]) *"([^"]|"")*$')


@lru_cache(4096)
def _look(cell: str) -> str:
    if cells.is_missing(cell):
        return GAP
    bare = re.sub(cells.SIGN, "", unicodedata.normalize("NFKC", cell)).replace("−", "-").strip().lower()
    if _NUMBER.fullmatch(bare):
        return NUMBER
    return TIME if dates.is_time(bare) else MARKED if _MARKED.match(bare) else TEXT


def look(cell: str) -> str:
    """Class a cell. This guides the search for the table, and reads no value."""
    return _look(cell[:80].translate(_ZEROS))


def split_line(line: str, separator: str) -> list[str]:
    if separator == ALIGNED:
        return re.split(r"\s{2,}|\t", line.strip())
    if separator == CELLS or '"' not in line:
        return line.split(None if separator == SPACES else separator)
    if separator == SPACES:
        line = line.strip().replace("\t", " ")
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def trimmed(parts: Sequence[str]) -> list[str]:
    """The cells, stripped, without the empty ones at the end."""
    kept = [cell.strip() for cell in parts]
    while kept and not kept[-1]:
        kept.pop()
    return kept


def is_comment(line: str) -> bool:
    """A line that starts with #, unless it is a spreadsheet's error value or a label such as #12."""
    return _COMMENT.match(line) is not None


@frozen
class Row:
    """The cells on `line` to `last`. `count` includes the empty ones at the end, which `cells` leaves out."""

    line: int
    last: int
    text: str
    cells: list[str]
    count: int
    looks: str
    spaced: bool = False  # a blank line or a rule stands above it
    comment: bool = False

    @staticmethod
    def of(text: str, separator: str, line: int, last: int, spaced: bool = False) -> "Row":
        comment = separator != CELLS and is_comment(text)
        parts = split_line(text.lstrip("#/% \t") if comment else text.rstrip("\x1a"), separator)
        kept = trimmed(parts)
        return Row(line, last, text, kept, len(parts), "".join(map(look, kept)), spaced, comment)


def _records(lines: Sequence[str], quotes: bool) -> Iterator[tuple[int, int]]:
    """The first and last line of each record, since a quoted cell may hold line breaks."""
    at = 0
    while at < len(lines):
        last = at
        if (
            quotes
            and lines[at].count('"') % 2
            and _OPEN_QUOTE.search(lines[at])
            and not is_comment(lines[at])
        ):
            ahead = range(at + 1, min(at + QUOTED_LINES, len(lines)))
            last = next((i for i in ahead if lines[i].count('"') % 2), at)
        yield at, last
        at = last + 1


def rows_of(lines: Sequence[str], separator: str, first: int = 1) -> list[Row]:
    """The rows that are neither blank nor rules. `first` is the number of the first line."""
    rows, spaced = [], False
    for at, last in _records(lines, separator != CELLS):
        row = Row.of("\n".join(lines[at : last + 1]), separator, first + at, first + last, spaced)
        spaced = not row.cells or (not row.looks.strip(GAP + TEXT) and _RULE.fullmatch(row.text) is not None)
        if not spaced:
            rows.append(row)
    return rows


def described(rows: Sequence[Row], unit: str, separator: str) -> str:
    """The subject of a notice about some rows, with its verb."""
    start = shown(rows[0].text, separator)[:40]
    if len(rows) == 1:
        return f"{unit} {rows[0].line}, {start!r}, was"
    return f"{unit}s {rows[0].line} to {rows[-1].last}, from {start!r} on, were"


def shown(text: str, separator: str) -> str:
    return text.replace(CELLS, ",") if separator == CELLS else text
