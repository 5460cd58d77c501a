"""Find the table in a file's first rows: its separator, its header and where its data begin."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from batten.data.files.batch import Options, column_names, folded
from batten.data.files.cells import is_missing, is_value
from batten.errors import InputError

SPACES = " "
ALIGNED = "  "
"""Runs of two or more spaces, for names or values that hold single ones."""

_UNCUT = "\x1f"  # ASCII's unit separator, which no number holds
_SEPARATORS = ("\t", ";", ",", "|", SPACES, ALIGNED)
_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum(me)?|gesamt|average|avg|mean|median|sd|sem|std\.? ?(dev\.?)?|stdev|min|max|count)"
    r"( ?\(.*\))?",
    re.I,
)

Row = tuple[int, list[str]]
"""A line number and the cells on that line."""


def split_line(line: str, separator: str) -> list[str]:
    if separator == ALIGNED:
        return re.split(r"\s{2,}|\t", line.strip())
    if separator == SPACES:
        line = line.strip().replace("\t", " ")
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def trimmed(cells: Sequence[str]) -> list[str]:
    """The cells, stripped, without the empty ones at the end."""
    kept = [cell.strip() for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    return kept


def is_comment(line: str) -> bool:
    """A line that starts with #, unless it is a spreadsheet's error value or a label such as #12."""
    return (
        re.match(r"\s*(#(?![A-Za-z-]*\d[\w-]*[,;\t]|[0-9A-F]+[,;\t]|[A-Z/0]+[!?]|N/A)|//|```|%\s)", line)
        is not None
    )


def _is_aligned(sample: Sequence[str]) -> bool:
    """Whether wide gaps cut every line alike, leaving single spaces only inside names."""
    rows = [split_line(line, ALIGNED) for line in sample]
    joined = (cell.split() for row in rows for cell in row if " " in cell)
    return len(set(map(len, rows))) == 1 < len(rows[0]) and not any(is_value(words[0]) for words in joined)


def choose_separator(lines: Sequence[str], expect: Sequence[str]) -> str:
    """Take the separator that cuts most lines alike and leaves most cells looking like values."""
    sample = [line for line in lines if line.strip() and not is_comment(line)]

    def score(separator: str) -> float:
        rows = [split_line(line, separator) for line in sample]
        widths = Counter(len(row) for row in rows[len(rows) // 3 :])
        width = max(widths, key=lambda w: (widths[w], w), default=0)
        alike = [row for row in rows if len(row) == width]
        if width < 2:
            return 0.0
        cells = [cell.strip() for row in alike[-40:] for cell in row[:40]]
        values = sum(is_value(cell) or is_missing(cell) for cell in cells) / len(cells)
        headed = any(not any(map(is_value, row)) for row in alike[:30])
        unheaded = not headed and any(len(row) == 1 for row in rows[:1])  # perhaps one column of 1,5
        return (0.5 + values + 0.3 * headed) * (len(alike) / len(rows)) ** 0.5 * (0.9 if unheaded else 1)

    if sample and [folded(sample[0])] == list(map(folded, expect)) and all(map(is_value, sample[1:])):
        # One column, so a comma is part of a number. Output follows a semicolon, so that needs a comma.
        return ";" if any("," in line for line in sample) else _UNCUT
    best = max(_SEPARATORS, key=score) if any(map(score, _SEPARATORS)) else ","
    return (
        ALIGNED
        if best == SPACES and _is_aligned(sample) and not any('"' in line for line in sample)
        else best
    )


@dataclass(frozen=True)
class Layout:
    names: list[str]
    first_line: int


def _is_label_row(cells: Sequence[str]) -> bool:
    return not any(map(is_value, cells))


def _find_header(rows: Sequence[Row], width: int, expect: Sequence[str]) -> int | None:
    wanted = {folded(name) for name in expect if not is_value(name)}
    full = [i for i, (_, cells) in enumerate(rows) if len(cells) >= width - 1 and len(cells) >= min(width, 2)]
    matches = {i: len(wanted & set(map(folded, rows[i][1]))) for i in full}
    if any(matches.values()):
        return max(
            full,
            key=lambda i: (
                matches[i],
                _is_label_row(rows[i][1]),
                len(rows[i][1]) >= width,
                any(not _is_label_row(cells) for _, cells in rows[i + 1 : i + 2]),
            ),
        )
    labels = [i for i in full if _is_label_row(rows[i][1]) and not all(map(is_missing, rows[i][1]))]
    data = next((i for i in full if not _is_label_row(rows[i][1])), None)
    if data is None:
        return labels[0] if labels else None
    return max((i for i in labels if i < data), default=None)


def find_layout(
    rows: Sequence[Row], comments: Sequence[Row], options: Options, source: str, unit: str
) -> Layout:
    """Name the columns and find the first line of data. `rows` are the first rows that are not blank."""
    if not rows:
        raise InputError(f"{source} is empty. Check the export that made it.")
    widths = Counter(len(cells) for _, cells in rows[len(rows) // 3 :])
    width = max(widths, key=lambda w: (widths[w], w))
    if options.header is None:
        at = _find_header(rows, width, options.expect)
        header = None if at is None else rows[at]
    else:
        header = next((row for row in (*rows, *comments) if row[0] == options.header), None)
        if header is None and options.header:
            raise InputError(
                f"{source} has no header at {unit} {options.header}. Count from 1, or give 0 for none."
            )
    if header is None:
        start = next(line for line, cells in rows if len(cells) >= width or not _is_label_row(cells))
        above = [row for row in comments if row[0] < start and len(row[1]) == width][-1:]
        named = {folded(cell) for _, cells in above for cell in cells}
        if options.header is None and named & set(map(folded, options.expect)):
            return Layout(column_names(above[0][1], source), start)
        options.notice(f"{source} has no header, so its columns are called column_1, column_2 and so on.")
        header, body = (start - 1, []), [row for row in rows if row[0] >= start]
    else:
        body = [row for row in rows if row[0] > header[0]]
    if any(line <= header[0] and cells is not header[1] for line, cells in rows):
        options.notice(f"{source}: the text above {unit} {header[0] + (not header[1])} was skipped.")
    units = next((i for i, (_, cells) in enumerate(body[:3]) if not _is_label_row(cells)), 0)
    if units and header[1] and all(_holds_units(cells, body[units:]) for _, cells in body[:units]):
        options.notice(
            f"{source}: {unit} {body[0][0]} holds no number, so it was skipped as part of the header."
        )
        body = body[units:]
    cells = header[1]
    if cells and body and all(len(row) == len(cells) + 1 for _, row in body[:50]) and _numbered(body):
        cells = ["", *cells]  # R's write.table leaves the column of row names unnamed
    # A row wider than the header is a mistake, unless most rows are.
    cells = [*cells, *[""] * ((width if cells else max(len(row) for _, row in body)) - len(cells))]
    if header[1] and len(cells) > len(header[1]) and cells[: len(header[1])] == header[1]:
        raise InputError(
            f"{source}: the header on {unit} {header[0]} has {len(header[1])} names, but most rows have {width} cells. "
            "Name every column, or set --separator if a decimal comma was taken for it."
        )
    return Layout(column_names(cells, source), body[0][0] if body else header[0] + 1)


def _holds_units(cells: Sequence[str], below: Sequence[Row]) -> bool:
    """Whether a row without numbers has words over the numeric columns, rather than gaps or mistyped numbers."""
    over = [
        cell
        for cell, value in zip(cells, below[0][1], strict=False)
        if is_value(value) and not is_missing(cell)
    ]
    repeated = set(cells) & {cell for _, row in below for cell in row if not is_missing(cell)}
    return bool(over) and not repeated and not any(re.match(r"[-+<>.]?\d(?!/)", cell) for cell in over)


def _numbered(rows: Sequence[Row]) -> bool:
    return [cells[0] for _, cells in rows[:50]] == [str(i) for i in range(1, len(rows[:50]) + 1)]


def is_footer(cells: Sequence[str], width: int) -> bool:
    """A closing row of totals, or a note under the table."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    if filled and _TOTAL.fullmatch(filled[0].rstrip(":")):
        return True
    return len(trimmed(cells)) == 1 < width and not is_value(filled[0]) and not is_missing(filled[0])
