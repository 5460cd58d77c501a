"""Cut a table's lines into cells, keeping each row's line number."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import polars as pl

from batten.arrays import Array
from batten.data.files.batch import Batch, Options, column_names, folded
from batten.data.files.cells import ZERO_LEGEND
from batten.data.files.layout import TableLayout, last_line
from batten.data.files.lines import (
    ALIGNED,
    CELLS,
    SPACES,
    TEXT,
    described,
    is_comment,
    rows_of,
    shown,
    trimmed,
)
from batten.data.files.repeats import Repeat, repeats_in, wording
from batten.errors import InputError
from batten.wording import option


def _names_of(layout: TableLayout, source: str, options: Options) -> list[str]:
    """A repeated name gets a number, if the user has chosen the columns and that name is not among them.

    Replicates are numbered as polars numbers them.
    """
    cells, seen, wanted = [], Counter[str](), set(map(folded, options.expect))
    for cell in layout.header.cells:
        seen[cell] += 1
        if options.replicates and cell and seen[cell] > 1:
            cells.append(f"{cell}_duplicated_{seen[cell] - 2}")
            continue
        spare = cell and seen[cell] > 1 and len(wanted) > 1 and folded(cell) not in wanted
        cells.append(f"{cell}_{seen[cell]}" if spare else cell)
        if spare:
            options.notice(
                f"{source} has more than one column named {cell!r}, so a later one is called {cells[-1]}."
            )
    return column_names([*cells, *[""] * (layout.width - len(cells))], source)


class Cutter:
    def __init__(self, source: str, layout: TableLayout, options: Options) -> None:
        self.source, self.layout, self.options, self.separator = source, layout, options, layout.separator
        self.names, self.unit = (
            _names_of(layout, source, options),
            "row" if layout.separator == CELLS else "line",
        )
        self._least = min(len(self.names), layout.shape.count)
        self._blank = self.separator + " \t\x1a\xa0\ufeff\x0c"
        self._comments: list[int] = []
        self._titles = set[str]()  # the wording of the lines above the table
        self._dash_is_zero = False

    def _batch(self, frame: pl.DataFrame, numbers: Array) -> Batch:
        return Batch(
            frame,
            numbers,
            self.source,
            self.unit,
            self.separator.replace(CELLS, ""),
            dash_is_zero=self._dash_is_zero,
        )

    def _ragged(self, line: int, cells: list[str]) -> NoReturn:
        raise InputError(
            f"{self.source}, {self.unit} {line} has {len(cells)} cells, but the table has {len(self.names)} columns: "
            f"{shown(self.separator.join(cells), self.separator)[:80]!r}. Complete the row or start it with #, "
            f"quote a cell that holds the separator, or set {option('separator')}."
        )

    @cached_property
    def _edges(self) -> list[int] | None:
        """Where each column ends, if the full rows are set flush right in fixed places."""
        full = (row.text for row in self.layout.body if row.count == len(self.names))
        edges = {tuple(word.end() for word in re.finditer(r"\S+", text)) for text in full}
        return list(edges.pop()) if len(edges) == 1 and self.separator == SPACES else None

    def _by_place(self, line: str, number: int) -> str:
        """Part a short line by tabs, if it shows by its padding which of the fixed places are blank."""
        words = {word.end(): word[0] for word in re.finditer(r"\S+", line)}
        if not self._edges or not set(words) <= set(self._edges) or len(line) < self._edges[-1]:
            self._ragged(number, line.split())
        return "\t".join(words.get(edge, "") for edge in self._edges)

    def _plain(self, lines: pl.Series, numbers: Array) -> Batch:
        """Cut lines that hold no quotes."""
        separator, width, written = self.separator, len(self.names), lines
        if separator in (SPACES, ALIGNED):
            gap = r"\s+" if separator == SPACES else r"\s{2,}|\t"
            lines, separator = lines.str.strip_chars().str.replace_all(gap, "\t"), "\t"
        counts = lines.str.count_matches(separator, literal=True).to_numpy() + 1
        long, short = np.flatnonzero(counts > width), np.flatnonzero(counts < self._least)
        if len(long):
            ends = lines.gather(long).str.strip_chars_end(separator + " ")
            long = long[(ends.str.count_matches(separator, literal=True) >= width).to_numpy()]
        if len(long) and self.separator == SPACES and not self.layout.shape.looks.endswith(TEXT):
            worded = (
                lines.gather(long)
                .str.split("\t")
                .list.get(width)
                .str.contains(r"^[#(\[]?(\p{L}{3}|$)")
                .to_numpy()
            )
            if worded.any():
                self.options.notice(f"{self.source}: remarks after the last column were skipped.")
            long = long[~worded]
        if len(short) and self._edges:
            lines = lines.scatter(
                short, [self._by_place(written[row], numbers[row]) for row in short.tolist()]
            )
            short = short[:0]
        for row in sorted([*long[:1].tolist(), *short[:1].tolist()]):
            self._ragged(int(numbers[row]), lines[row].split(separator))
        frame = lines.str.split_exact(separator, width - 1).struct.unnest()
        frame.columns = self.names
        return self._batch(frame, numbers)

    def _quoted(self, lines: list[str], first: int) -> Batch:
        """Cut lines by the full CSV rules, under which a cell may span lines."""
        width, rows, numbers = len(self.names), [], []
        spaced = self.separator in (SPACES, ALIGNED)
        start = 0

        def feed() -> Iterator[str]:
            for at, line in enumerate(lines):
                if at == start and is_comment(line):
                    self._comments.append(first + at)
                    line = ""
                elif at == start and not line.strip(self._blank):
                    line = ""
                yield (line.strip().replace("\t", " ") if spaced else line) + "\n"

        reader = csv.reader(feed(), delimiter=self.separator[0], skipinitialspace=True)
        try:
            for cells in reader:
                if reader.line_num - start > 1 and self._swallows_rows(cells):
                    raise csv.Error("a quote is not closed")
                if any(cell.strip() for cell in cells):
                    if len(cells) != width and (len(cells) < self._least or len(trimmed(cells)) > width):
                        self._ragged(first + start, cells)
                    rows.append(cells if len(cells) == width else [*cells, *[""] * width][:width])
                    numbers.append(first + start)
                start = reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self.source}, line {first + start} cannot be read ({error}). Check its quotes."
            ) from error
        frame = pl.DataFrame(rows, schema=dict.fromkeys(self.names, pl.String), orient="row")
        return self._batch(frame, np.array(numbers, dtype=np.int64))

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Whether a cell of several lines holds what looks like a whole row of the table."""
        inner = (line for cell in cells for line in cell.split("\n")[1:])
        rows = (line.split(self.separator) for line in inner)
        return any(
            len(row) == len(self.names) > 1 and any(re.fullmatch(r"[-+.\d]+", c) for c in row) for row in rows
        )

    def _cut(self, lines: pl.Series, first: int, repeats: list[Repeat]) -> Batch:
        """Cut consecutive lines of the table, of which the first has the number `first`."""
        kept = (lines.str.strip_chars(self._blank) != "").to_numpy(writable=True)
        headings = [at for repeat in repeats for at in repeat.lines]
        if repeats:
            under = f", under {repeats[0].title[:60]!r}" if repeats[0].title else ""
            self.options.notice(
                f"{self.source}: the header comes again at {self.unit} {first + repeats[0].names}{under}. "
                "It was skipped, and the rows on both sides were read as one table."
            )
        if self.separator != CELLS and lines.str.contains('"', literal=True).any():
            batch = self._quoted(lines.clone().scatter(headings, "").to_list(), first)
        else:
            marked = [] if self.separator == CELLS else lines.str.contains(r"^\s*[#/`%]").arg_true().to_list()
            comments = [row for row in marked if is_comment(lines[row])]
            self._comments += [first + row for row in comments]
            kept[comments + headings] = False
            batch = self._plain(
                lines if kept.all() else lines.filter(pl.Series(kept)), first + np.flatnonzero(kept)
            )
        if self._comments:
            self.options.notice(
                f"{self.source}: lines that start like a comment, such as line {self._comments[0]}, were skipped."
            )
            del self._comments[1:]
        return batch

    def _note_footer(self, below: pl.Series, first: int) -> None:
        filled = (below.str.strip_chars(self._blank) != "").arg_true()
        ends = sorted({*filled[:3], *filled[-3:]})
        if rows := [row for at in ends for row in rows_of([below[at]], self.separator, first + at)]:
            self.options.notice(
                f"{self.source}: {described(rows, self.unit, self.separator)} skipped as a footer."
                + (
                    f" For another table, give its names' place with {option('header')}."
                    if len(filled) > 5
                    else ""
                )
            )

    def table_in(self, lines: pl.Series, first: int, last: bool) -> Batch:
        """Cut the part of some lines that belongs to the table. `last` says that the file ends with them."""
        start, end = max(self.layout.first_line - first, 0), self.layout.last_line
        above, lines, first = lines.head(start), lines.slice(start), first + start
        self._titles.update(map(wording, above))
        if end is None and last:
            end = last_line(self.layout, lines, first)
        count = len(lines) if end is None else max(end + 1 - first, 0)
        around = pl.concat([above, lines.slice(count)])
        self._dash_is_zero |= around.str.strip_chars().str.contains(ZERO_LEGEND).any()
        repeats = repeats_in(lines.head(count), self._blank, self.layout, self._titles)
        other = next((repeat for repeat in repeats if repeat.starts_table), None)
        if other:
            self.options.notice(
                f"{self.source}: another table with the same names, {other.title[:60]!r}, starts at {self.unit} "
                f"{first + other.lines[0]}. Only the one above it was read. For this one, add "
                f"{option('header', first + other.names)}. To use both, remove the title."
            )
            return self._cut(lines.head(other.lines[0]), first, repeats[: repeats.index(other)])
        self._note_footer(lines.slice(count), first + count)
        return replace(self._cut(lines.head(count), first, repeats), last=end is not None)
