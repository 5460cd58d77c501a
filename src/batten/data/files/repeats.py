"""Where a table's header comes again: on a new page of the same table, or over another one."""

import re

import polars as pl

from batten.data.files.layout import TableLayout
from batten.data.files.lines import GAP, MARKED, NUMBER, TEXT, Row, rows_of
from batten.values import frozen

_REACH = 60
_PAGE = re.compile(r"(?i)\b(page|seite|cont(inued|'?d)?)\b")


@frozen
class Repeat:
    """The `names` and their title and units fill these `lines`. Both count from 0."""

    names: int
    lines: range
    title: str
    starts_table: bool


def wording(line: str) -> str:
    """A line's words, in which Run 1 and Run 2 are alike."""
    return " ".join(re.findall(r"[^\W\d]+", line))


def _is_data(row: Row, layout: TableLayout) -> bool:
    return row.looks.strip(GAP) != TEXT and not row.comment and layout.shape.resembles(row)


def _edge(lines: pl.Series, at: int, step: int, layout: TableLayout) -> tuple[int, Row | None]:
    """Go up or down from a header to the last line before the data. Also return their nearest row."""
    for _ in range(_REACH if layout.shape.valued else 0):
        if not 0 <= at + step < len(lines):
            break
        row = Row.of(lines[at + step], layout.separator, 0, 0)
        if row.cells and _is_data(row, layout):
            return at, row
        at += step
    return at, None


def _goes_on(opening: Row, before: Row | None, after: Row | None) -> bool:
    """Whether the first column, which has risen since the `opening` row, rises on past a header."""
    if before is None or after is None:
        return True
    if opening.looks[0] in (GAP, TEXT, MARKED) or not opening.looks[0] == before.looks[0] == after.looks[0]:
        return False
    cells = [row.cells[0] for row in (opening, before, after)]
    plain = opening.looks[0] == NUMBER and all(re.fullmatch(r"-?\d+([.,]\d+)?", cell) for cell in cells)
    keys = [
        [float(cell.replace(",", "."))] if plain else list(map(float, re.findall(r"\d+", cell)))
        for cell in cells
    ]
    return keys[0] <= keys[1] < keys[2]


def repeats_in(lines: pl.Series, blank: str, layout: TableLayout, titles: set[str]) -> list[Repeat]:
    """Another table has a title that is worded like none of the first one's `titles`, and starts its rows afresh."""
    bare, found = lines.str.strip_chars(blank), list[Repeat]()
    places = {at for names in layout.header.rows for at in (bare == names.text.strip(blank)).arg_true()}
    for at in sorted(places):
        if found and at in found[-1].lines:
            continue
        (top, before), (bottom, after) = (_edge(lines, at, step, layout) for step in (-1, 1))
        above = [row for row in rows_of(lines[top:at].to_list(), layout.separator) if wording(row.text)]
        new = [row for row in above if wording(row.text) not in titles]
        paged = any(_PAGE.search(row.text) for row in above)
        starts = bool(new and layout.body) and not paged and not _goes_on(layout.body[0], before, after)
        title = (new or above)[-1].text.strip(blank + '"') if above else ""
        found.append(Repeat(at, range(top, bottom + 1), title, starts))
    return found
