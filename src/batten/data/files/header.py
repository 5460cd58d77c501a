"""Name a table's columns from the rows above it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise, zip_longest

from batten.data.files.batch import folded
from batten.data.files.lines import (
    ALIGNED,
    CELLS,
    GAP,
    NUMBER,
    SPACES,
    TEXT,
    TIME,
    Row,
    look,
    split_line,
    trimmed,
)
from batten.data.files.runs import RowShape
from batten.values import frozen

_REACH = 60
_MOST_ROWS = 3
_UNIT = re.compile(r"[(\[].*[)\]]|.*[/%°µ²³^].*|[a-z]?[a-zA-Z][23]?|deg ?[A-Z]?")
_REMARK = re.compile(r"(comment|note|remark|flag|event|marker|annotation|label|status|alarm)s?", re.I)


@frozen
class Header:
    """Names, with the rows that they come from. Without rows, the columns go by number."""

    cells: list[str]
    rows: tuple[Row, ...] = ()
    exact: bool = True  # it has a name for each column, and no more

    def matches(self, expect: Sequence[str], width: int) -> int:
        """How many of the expected names it holds. A small number means a column's place, and not a name."""
        names = {folded(cell or f"column_{j}") for j, cell in enumerate(self.cells or [""] * width, 1)}
        places = set(map(str, range(1, width + 1)))
        return sum(folded(f"column_{name}" if name in places else name) in names for name in set(expect))


def _numbers_rows(body: Sequence[Row]) -> bool:
    """R's write.table leaves its column of row names unnamed."""
    counted = all(row.cells[0] == str(at) for at, row in enumerate(body[:50], 1))
    return counted or all(re.match(r'"[^"]*" ', row.text) for row in body[:50])


def _spellings(row: Row, separator: str) -> Iterator[list[str]]:
    """Ways to cut a line of names, which is often written less strictly than the rows below it."""
    text = row.text.lstrip("#/% \t") if row.comment else row.text
    for line in (re.sub(r"^\s*(\w[\w ]{0,15}[:=]|[!;*@%'#]+|~\w+)\s*", "", text), text):
        for mark in (separator, ALIGNED, ",", ";", SPACES):
            yield trimmed(split_line(line, mark))
        yield re.findall(r"\S+?(?:\s*(?:\([^)]*\)|\[[^\]]*\]))?(?=\s|$)", line)


def single(
    row: Row, shape: RowShape, body: Sequence[Row], separator: str, near: Sequence[Row] = ()
) -> Header:
    """The names on one row."""
    width, cells = len(shape.looks), row.cells
    if width <= row.count and len(cells) <= shape.count:
        marked = separator == SPACES and re.match(r"[!;]\w", cells[0])
        return Header([cells[0][1:], *cells[1:]] if marked else cells, (row,))
    if (
        separator not in (SPACES, ALIGNED) and 0 < len(cells) - shape.count <= 2
    ):  # columns that rows leave off
        filled = any(len(below.cells) == len(cells) for below in (*near, *body) if below.line > row.line)
        if filled or all(map(_REMARK.fullmatch, cells[shape.count :])):
            return Header(cells, (row,))
    if len(cells) == width - 1 and (width > 2 or separator != ",") and _numbers_rows(body):
        return Header(["", *cells], (row,))
    if separator != CELLS and width > 1:
        for names in _spellings(row, separator):
            if len(names) == width:
                return Header(names, (row,))
    return Header(cells, (row,), exact=False)


def _spans_columns(upper: Row, lower: Row) -> bool:
    """Whether a name is followed by an empty cell that the row below fills, as under a merged cell."""
    named = [j for j, cell in enumerate(upper.cells) if cell]
    return any(cell and j > named[0] and j not in named for j, cell in enumerate(lower.cells))


def joined(rows: Sequence[Row], shape: RowShape) -> Header:
    """Names from several rows. One that is followed by empty cells reaches over their columns."""
    names, held = [], [""] * len(rows)
    for column in zip_longest(*(row.cells for row in rows), fillvalue=""):
        top = next((i for i, cell in enumerate(column) if cell), len(rows))
        held = [*held[:top], *column[top:]]
        names.append(" ".join(dict.fromkeys(filter(None, held))) if any(column) else "")
        held = held if any(column[1:]) else [""] * len(rows)
    return Header(
        names, tuple(rows), len(shape.looks) <= max(row.count for row in rows) and len(names) <= shape.count
    )


def _holds_years(row: Row) -> bool:
    values = [cell for cell in row.cells if look(cell) == NUMBER]
    order = list(dict.fromkeys(values))
    years = all(re.fullmatch(r"(1[89]|20)\d\d", cell) for cell in values)
    return years and len(order) > 1 and order in (sorted(order), sorted(order, reverse=True))


def _nearby(above: Sequence[Row], shape: RowShape) -> list[Row]:
    """The rows above a table, up to the values that stand above its own names."""
    named, start = False, len(above)
    for row in above[: -_REACH - 1 : -1]:
        start -= 1
        if named and NUMBER in row.looks and not shape.names(row):
            break
        named |= shape.names(row) and not row.comment
    return list(above[start:])


def _joins(near: Sequence[Row], shape: RowShape) -> Iterator[Header]:
    """Names from two or three adjoining rows, of which the first is no title."""
    for size in range(2, _MOST_ROWS + 1):
        for block in (near[at : at + size] for at in range(len(near) - size + 1)):
            adjoining = all(a.last + 1 == b.line and a.comment == b.comment for a, b in pairwise(block))
            worded = NUMBER not in block[-1].looks and TEXT in block[-1].looks
            fitting = (
                len(block[0].cells) > 1 and shape.spans(block[-1]) and (worded or _holds_years(block[-1]))
            )
            if adjoining and fitting and all(len(row.cells) <= shape.count for row in block):
                yield joined(block, shape)


def _candidates(
    near: list[Row], body: Sequence[Row], shape: RowShape, separator: str, expect: Sequence[str]
) -> Iterator[Header]:
    """Every header that holds an expected name, and any that stands right above the table."""
    first = body[0]

    def expected(header: Header) -> bool:
        named = [cell for cell in header.cells if cell]
        return bool(named) and Header(named).matches(expect, len(shape.looks)) > 0

    def close(header: Header) -> bool:
        last = header.rows[-1]
        between = (row for row in near if last.line < row.line < first.line and row.comment == last.comment)
        return header.exact and all(map(shape.spans, between))

    years = _holds_years(first) and not any(map(_holds_years, body[1:3]))
    near = [*near, first] if years or not shape.valued or expected(Header(first.cells)) else near
    joins = [header for header in _joins(near, shape) if expected(header) or close(header)]
    yield from joins
    spanning = {
        upper.line
        for upper, lower, *_ in (header.rows for header in joins)
        if _spans_columns(upper, lower) and not all(map(_UNIT.fullmatch, filter(None, lower.cells)))
    }
    for row in near:
        if row.line not in spanning and row.looks.strip(GAP):
            header = single(row, shape, body[row is first :], separator, near)
            worded = not {NUMBER, TIME} & set(map(look, header.cells))
            if expected(header) or (row is first and years) or (worded and close(header)):
                yield header
    inside = (single(row, shape, body, separator) for row in body[1:] if shape.names(row))
    yield from filter(expected, islice(inside, 1))


def find_header(
    above: Sequence[Row], body: Sequence[Row], shape: RowShape, separator: str, expect: Sequence[str]
) -> Header:
    """Prefer the expected names, then a full set of different ones, then few rows and near ones."""
    width = len(shape.looks)

    def merit(header: Header) -> tuple[float, ...]:
        names = [cell for cell, look in zip_longest(header.cells, shape.looks) if look not in (GAP, None)]
        units = sum(bool(_UNIT.fullmatch(name or "")) for name in names) > len(names) / 2
        complete = all(names) and len(set(names)) == len(names)
        last, matches = header.rows[-1], header.matches(expect, width)
        plain = (last.line < body[0].line, not last.comment, matches or not units)
        return (matches, header.exact, complete, -len(header.rows), *plain, last.line)

    best = max(_candidates(_nearby(above, shape), body, shape, separator, expect), key=merit, default=None)
    if best is None:
        return Header([])
    opens_file = best.rows[0] is (above[0] if above else body[0]) and not best.rows[0].comment
    numbered = Header([]).matches(expect, width) > best.matches(expect, width)
    return Header([]) if numbered and not opens_file else best


def header_at(row: Row, below: Sequence[Row], body: Sequence[Row], shape: RowShape, separator: str) -> Header:
    """The names that start on a given row, and go on in the next if they span columns."""
    if below and below[0] is not body[0] and shape.spans(below[0]) and _spans_columns(row, below[0]):
        return replace(joined([row, below[0]], shape), exact=True)
    return single(row, shape, body, separator)
