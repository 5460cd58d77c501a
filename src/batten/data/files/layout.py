"""Find the table among a file's lines: the longest steady run of rows, under whichever separator suits it best."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from batten.data.files.batch import MAX_LINE, Options, folded
from batten.data.files.header import Header, find_header, header_at
from batten.data.files.lines import (
    ALIGNED,
    CELLS,
    GAP,
    MARKED,
    NUMBER,
    SPACES,
    TEXT,
    TIME,
    Row,
    described,
    is_comment,
    look,
    rows_of,
)
from batten.data.files.runs import RowShape, numbers_columns, relabelled, steady_runs, table_end, tables
from batten.errors import InputError
from batten.values import frozen
from batten.wording import option

_SEPARATORS = (",", "\t", ";", "|", SPACES, ALIGNED)
_WINDOWS = (60, 600, 6000)
"""How many lines are looked at. The next number is tried if that leaves the matter open."""
_RUNS_TRIED = 4


@frozen
class TableLayout:
    """Where a table lies. `last_line` is None while it runs on past the lines that were looked at."""

    separator: str
    shape: RowShape
    header: Header
    body: list[Row]
    first_line: int
    last_line: int | None
    matches: int

    @property
    def width(self) -> int:
        header = self.header.cells
        most = max((row.count for row in self.header.rows), default=self.shape.count)
        return max(len(header), len(self.shape.looks), *(len(r.cells) for r in self.body if r.count <= most))

    @property
    def merit(self) -> tuple[int, bool, float]:
        fitting = sum(map(self.shape.fits, self.body))
        own = any(row.cells == self.header.cells for row in self.header.rows)
        sound = self.header.exact and (
            len(self.body) > 2 or bool(self.shape.valued)
        )  # not just a header's rows
        return self.matches, sound, fitting * _weight(self.shape) * (1.2 if own else 1)


def _weight(shape: RowShape) -> float:
    """What a row of this shape counts for. Prose counts for little, and so do a key and its value."""
    looks = shape.looks.replace(GAP, "")
    plain = (looks.count(NUMBER) + looks.count(TIME) + 0.3 * looks.count(MARKED)) / max(len(looks), 1)
    return (0.05 + plain) * (1 if len(shape.valued) > 1 else 0.5) * (1 if len(looks) > 1 else 0.5)


def _settled(rows: list[Row], shape: RowShape, at: int) -> tuple[RowShape, range] | None:
    """The table around a row, and its shape when all its rows have had their say."""
    found = next((table for table in tables(rows, shape) if table.stop > at), None)
    if found is None:
        return None
    whole = RowShape.of([row for row in rows[found.start : found.stop] if shape.spans(row)], shape.count)
    again = found if whole == shape else next((t for t in tables(rows, whole) if t.stop > at), found)
    return (whole, again) if whole.valued or not shape.valued else (shape, found)


def _layout(
    every: list[Row], rows: list[Row], shape: RowShape, found: range, separator: str, options: Options
) -> TableLayout:
    body = rows[found.start : table_end(rows, shape, found.stop)]
    above = [row for row in every if row.line < body[0].line]
    if options.header is None:
        header = find_header(above, body, shape, separator, options.expect)
    elif options.header:
        row = next(row for row in every if row.line == options.header)
        header = header_at(row, rows, body, shape, separator)
    else:
        header = Header([])
    start = found.start
    if header.rows:  # what lies between the names and the fitting rows is units, until it resembles data
        below = (at for at, row in enumerate(rows) if row.line > header.rows[-1].last)
        start = next(
            (at for at in below if shape.holds_data(rows[at]) and not numbers_columns(rows[at])), len(rows)
        )
    else:
        while start and not rows[start].spaced and rows[start - 1].looks[:1] != TEXT:
            if not (shape.spans(rows[start - 1]) and shape.resembles(rows[start - 1])):
                break
            start -= 1
    first = rows[start].line if start < len(rows) else body[-1].last + 1
    kept = [row for row in rows if first <= row.line <= body[-1].line]
    matches = header.matches(options.expect, len(shape.looks))
    return TableLayout(separator, shape, header, kept, first, body[-1].last, matches)


def _layouts(lines: Sequence[str], separator: str, options: Options) -> Iterator[TableLayout]:
    """Try the longest runs, and those that follow an expected name or the line given as the header."""
    every = rows_of(lines, separator)
    rows = [row for row in every if not row.comment and row.line > (options.header or 0)]
    if options.header and all(row.line != options.header for row in every):
        return
    runs = sorted(steady_runs(rows), key=lambda run: -len(run[1]) * _weight(run[0]))
    wanted = {folded(name) for name in options.expect if look(name) == TEXT}
    named = [
        (shape, run)
        for shape, run in runs[_RUNS_TRIED:]
        if any(wanted.intersection(map(folded, row.cells)) for row in rows[max(run.start - 2, 0) : run.start])
        or (options.header and run.start < 3)
    ]
    seen: list[tuple[int, range]] = []
    for seed, run in [*runs[:_RUNS_TRIED], *named[:_RUNS_TRIED]]:
        if any(count == seed.count and run.start in table and run[-1] in table for count, table in seen):
            continue
        changed = relabelled(rows, seed)
        own, around = ([changed.get(row.line, row) for row in some] for some in (rows, every))
        if settled := _settled(own, seed, run.start):
            seen += [(seed.count, settled[1])] if settled[0].valued else []
            layout = _layout(around, own, *settled, separator, options)
            passed = [row for row in layout.body if row.line < rows[settled[1].start].line]
            if not (
                options.header and any(map(settled[0].names, passed)) and any(row.spaced for row in passed)
            ):
                yield layout


def _holds_single_spaces(layout: TableLayout) -> bool:
    """Whether wide gaps cut every line alike, leaving single spaces only inside names."""
    texts = [row.text for row in (*layout.header.rows, *layout.body)]
    rows = rows_of(texts, ALIGNED)
    words = [cell.split()[0] for row in rows for cell in row.cells if " " in cell]
    alike = len({row.count for row in rows}) == 1 < rows[0].count and not any('"' in text for text in texts)
    return alike and bool(words) and all(look(word) not in (NUMBER, TIME) for word in words)


def _best(lines: list[str], separator: str | None, options: Options) -> TableLayout | None:
    text = "\n".join(lines)
    present = [mark for mark in _SEPARATORS if mark in text or (mark == SPACES and "\t" in text)]
    absent = [mark for mark in (",", ";") if mark not in present][:1]  # for a table of one column
    found = [
        item
        for mark in ([separator] if separator else present + absent)
        for item in _layouts(lines, mark, options)
    ]
    if options.header:  # the table that the line heads is the next one
        found = [item for item in found if item.shape.valued and len(item.body) > 1] or found
        nearest = {
            mark: min(x.first_line for x in found if x.separator == mark)
            for mark in {x.separator for x in found}
        }
        found = [
            item for item in found if item.header.exact and item.first_line == nearest[item.separator]
        ] or found
    best = max(found, key=lambda item: (bool(item.body), *item.merit), default=None)
    headed = max(found, key=lambda item: item.merit, default=None)
    best = headed if headed and best and headed.matches > best.matches else best
    if best and best.separator == SPACES and not separator and best.body and _holds_single_spaces(best):
        return _best(lines, ALIGNED, options)
    return best


def _window(lines: pl.Series, count: int) -> int:
    """So many lines, or fewer if they are long."""
    return max(5, int((lines.head(count).str.len_bytes().cum_sum() < min(1000 * count, MAX_LINE)).sum()))


def find_layout(
    lines: pl.Series, whole: bool, options: Options, source: str, separator: str | None = None
) -> TableLayout:
    """Find the table that starts among a file's first lines. `whole` says that the file has no others."""
    unit = "row" if separator == CELLS else "line"
    declared = None if separator else re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0], re.I)
    separator = separator or options.separator or (declared[1] if declared else None)
    for count in _WINDOWS:
        skipped = options.header or 0
        head = lines.head(skipped + _window(lines.slice(skipped), count)).to_list()
        layout = _best(["", *head[1:]] if declared else head, separator, options)
        below = [
            line
            for line in head[layout.last_line if layout else 0 :]
            if line.strip(", ;\t") and not is_comment(line)
        ]
        if layout and (len(head) < len(lines) or not whole) and len(below) < len(head) // 10 + 2:
            layout = replace(layout, last_line=None)
        sure = layout and layout.last_line is None and layout.matches >= len(set(options.expect))
        if len(head) == len(lines) or (layout and sure and len(layout.body) > len(head) // 2):
            break
    if layout is None and options.header and "".join(head[options.header - 1 : options.header]).strip():
        raise InputError(
            f"{source} has a header but no rows. Check {option('header')}, and the export that made it."
        )
    if layout is None and options.header:
        raise InputError(
            f"{source} has no header at {unit} {options.header}. Count from 1, or give 0 for none."
        )
    if layout is None:
        raise InputError(f"{source} is empty. Check the export that made it.")
    if not layout.header.exact and layout.body:
        raise InputError(
            f"{source}: the header on {unit} {layout.header.rows[0].line} has {len(layout.header.cells)} names, but "
            f"most rows have {len(layout.shape.looks)} cells. Name every column, quote a name that holds the "
            f"separator, or set {option('separator')} or {option('header')}."
        )
    _report(
        layout, head[: layout.first_line - 1][bool(declared) :], 1 + bool(declared), options, source, unit
    )
    return layout


def _report(
    layout: TableLayout, above: list[str], first: int, options: Options, source: str, unit: str
) -> None:
    names = layout.header.rows
    others = [
        row for row in rows_of(above, layout.separator, first) if all(row.line != own.line for own in names)
    ]
    start = names[0].line if names else layout.first_line
    if not names:
        options.notice(f"{source} has no header, so its columns are called column_1, column_2 and so on.")
    if len(names) > 1:
        options.notice(
            f"{source}: the names on {unit}s {start} to {names[-1].line} were joined. Choose one {unit} "
            f"with {option('header')}."
        )
    if any(row.line < start for row in others):
        options.notice(f"{source}: the text above {unit} {start} was skipped.")
    if units := [row for row in others if row.line > start]:
        options.notice(f"{source}: {described(units, unit, layout.separator)} skipped as part of the header.")


def last_line(layout: TableLayout, lines: pl.Series, first: int) -> int:
    """Find the table's end among a file's last lines, of which the first has the number `first`."""
    heading = [row.cells for row in layout.header.rows]
    for count in _WINDOWS:
        start = max(len(lines) - _window(lines.reverse(), count), 0)
        rows = [
            row
            for row in rows_of(lines.slice(start).to_list(), layout.separator, first + start)
            if not row.comment
        ]
        changed = relabelled([*layout.body, *rows], layout.shape)
        rows = [changed.get(row.line, row) for row in rows]
        found = tables(rows, layout.shape, heading)
        if found and (not start or (found[0].start < 3 and len(found[0]) > len(rows) // 2)):
            break
    if not found:
        return first + len(lines) - 1
    table = found[0] if not start else next((table for table in found if len(table) > 3), found[-1])
    return rows[table_end(rows, layout.shape, table.stop) - 1].last
