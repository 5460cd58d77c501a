"""Cut delimited text into batches of cells, keeping each row's line number."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from typing import BinaryIO, NoReturn

import numpy as np
import polars as pl

from batten.arrays import Array
from batten.data.files.batch import MAX_LINE, Batch, Options
from batten.data.files.layout import (
    ALIGNED,
    SPACES,
    Layout,
    Row,
    choose_separator,
    find_layout,
    is_comment,
    is_footer,
    split_line,
    trimmed,
)
from batten.errors import InputError

_BLOCK = 8 << 20
_HEAD_LINES = 400
_FOOTER_LINES = 5


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return bytes(error.object[error.start : error.end]).decode("cp1252", "replace"), error.end


codecs.register_error("batten-1252", _as_windows_1252)


def _decoded(stream: BinaryIO) -> io.TextIOWrapper:
    """UTF-16 by its mark or its zero bytes; else UTF-8, with other bytes read as Windows-1252."""
    start = stream.read(4)
    stream.seek(0)
    if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) or 0 in start[:2]:
        encoding = "utf-16-be" if start[0] == 0 else "utf-16-le" if start[1:2] == b"\0" else "utf-16"
        return io.TextIOWrapper(stream, encoding, "replace")
    return io.TextIOWrapper(stream, "utf-8-sig", "batten-1252")


def _blocks(text: io.TextIOWrapper) -> Iterator[tuple[str, bool]]:
    """Whole lines that end outside quotes, and whether they are the last."""
    block = text.read(_BLOCK)
    while block:
        block += text.readline(MAX_LINE + 1)
        quotes, spare = block.count('"'), 100
        while quotes % 2 and spare and (line := text.readline(MAX_LINE + 1)):
            block, quotes, spare = block + line, quotes + line.count('"'), spare - 1
        following = text.read(_BLOCK)
        if len(following) < _BLOCK // 8:  # so that a footer never stands alone
            block, following = block + following, ""
        yield block, not following
        block = following


class _Cutter:
    def __init__(self, source: str, separator: str, layout: Layout, options: Options) -> None:
        self.source, self.separator, self.names, self.options = source, separator, layout.names, options

    def ragged(self, line: int, cells: list[str]) -> NoReturn:
        shown = self.separator.join(cells)
        raise InputError(
            f"{self.source}, line {line} has {len(cells)} cells, but the table has {len(self.names)} columns: "
            f"{shown[:80]!r}. Complete the row, quote a cell that holds the separator, or set --separator."
        )

    def plain(self, lines: pl.Series, numbers: Array) -> Batch:
        """Cut lines that hold no quotes."""
        separator, width = self.separator, len(self.names)
        if separator in (SPACES, ALIGNED):
            gap = r"\s+" if separator == SPACES else r"\s{2,}|\t"
            lines, separator = lines.str.strip_chars().str.replace_all(gap, "\t"), "\t"
        odd = np.flatnonzero((lines.str.count_matches(separator, literal=True) != width - 1).to_numpy())
        if len(odd):
            extra = (
                lines.gather(odd)
                .str.strip_chars_end(separator + " ")
                .str.count_matches(separator, literal=True)
            )
            short = lines.gather(odd).str.count_matches(separator, literal=True) < width - 1
            for row in odd[((extra >= width) | short).to_numpy()][:1]:
                self.ragged(int(numbers[row]), lines[int(row)].split(separator))
        frame = lines.str.split_exact(separator, width - 1).struct.unnest()
        frame.columns = self.names
        return Batch(frame, numbers, self.source, separator=self.separator)

    def quoted(self, lines: list[str], first: int) -> Batch:
        """Cut lines by the full CSV rules, under which a cell may span lines."""
        width, rows, numbers = len(self.names), [], []
        spaced = self.separator in (SPACES, ALIGNED)
        start = 0

        def feed() -> Iterator[str]:
            for at, line in enumerate(lines):
                if at == start and (is_comment(line) or not line.strip()):
                    line = ""
                yield (line.strip().replace("\t", " ") if spaced else line) + "\n"

        reader = csv.reader(feed(), delimiter=self.separator[0], skipinitialspace=True)
        try:
            for cells in reader:
                if reader.line_num - start > 1 and self._swallows_rows(cells):
                    raise csv.Error("a quote is not closed")
                if any(cell.strip() for cell in cells):
                    if len(cells) < width or len(trimmed(cells)) > width:
                        self.ragged(first + start, cells)
                    rows.append(cells[:width])
                    numbers.append(first + start)
                start = reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self.source}, line {first + start} cannot be read ({error}). Check its quotes."
            ) from error
        frame = pl.DataFrame(rows, schema=dict.fromkeys(self.names, pl.String), orient="row")
        return Batch(frame, np.array(numbers, dtype=np.int64), self.source, separator=self.separator)

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Whether a cell of several lines holds what looks like a whole row of the table."""
        inner = (line for cell in cells for line in cell.split("\n")[1:])
        rows = (line.split(self.separator) for line in inner)
        return any(
            len(row) == len(self.names) > 1 and any(re.fullmatch(r"[-+.\d]+", c) for c in row) for row in rows
        )

    def cut(self, lines: pl.Series, first: int) -> Batch:
        marked = np.flatnonzero(lines.str.contains(r"^\s*[#/`%]").to_numpy()).tolist()
        comments = [row for row in marked if is_comment(lines[row])]
        if comments:
            self.options.notice(
                f"{self.source}: lines that start like a comment, such as line {first + comments[0]}, were skipped."
            )
        if lines.str.contains('"', literal=True).any():
            batch = self.quoted(lines.to_list(), first)
        else:
            kept = (lines.str.strip_chars(self.separator + " \t\x1a\xa0") != "").to_numpy(writable=True)
            kept[comments] = False
            batch = self.plain(
                lines if kept.all() else lines.filter(pl.Series(kept)), first + np.flatnonzero(kept)
            )
        repeats = batch.frame.to_series(0) == self.names[0]
        if repeats.any():
            again = batch.frame.select(pl.all_horizontal(s.str.strip_chars() == s.name for s in batch.frame))
            batch = batch.take(~again.to_series().to_numpy())
        return batch

    def without_footer(self, lines: pl.Series, first: int) -> pl.Series:
        end = len(lines)
        for row in range(len(lines) - 1, 0, -1):
            cells = split_line(lines[row], self.separator)
            if trimmed(cells) and not is_comment(lines[row]):
                note = len(cells) < len(self.names) or len(trimmed(cells)) > 1
                unique = (
                    not lines.head(row).str.starts_with(lines[row][: len(cells[0]) + 1]).any() or not cells[0]
                )
                if (
                    not note
                    and unique
                    and is_footer(cells, len(self.names))
                    and len(lines) - row <= _FOOTER_LINES
                ):
                    continue  # a row of gaps, unless it proves to stand below a footer
                if not (note and unique and is_footer(cells, len(self.names))) or lines[row].count('"') % 2:
                    break
                self.options.notice(
                    f"{self.source}: line {first + row}, {lines[row][:40]!r}, was skipped as a footer."
                )
                end = row
                if len(lines) - end > 2 * _FOOTER_LINES:
                    break
        return lines.head(end)


def _start(head: list[str], options: Options, source: str) -> tuple[_Cutter, int]:
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*', head[0], re.I)
    if declared:
        head = ["", *head[1:]]
    separator = options.separator or (declared[1] if declared else choose_separator(head, options.expect))
    rows, comments = list[Row](), list[Row]()
    for number, line in enumerate(head, 1):
        cells = trimmed(split_line(line.lstrip("#/% \t") if is_comment(line) else line, separator))
        if cells:
            (comments if is_comment(line) else rows).append((number, cells))
    layout = find_layout(rows, comments, options, source, "line")
    return _Cutter(source, separator, layout, options), layout.first_line


def read_text(stream: BinaryIO, source: str, options: Options) -> Iterator[Batch]:
    cutter, first = None, 1
    for block, last in _blocks(
        io.TextIOWrapper(stream, options.encoding, "replace") if options.encoding else _decoded(stream)
    ):
        if first == 1 and len(re.findall("[\x00-\x08\x0e-\x19]", block[:2000])) > 20:
            raise InputError(f"{source} is not a table that batten reads. Save it as CSV, Parquet or xlsx.")
        lines = pl.Series([block.replace("\0", "").removesuffix("\n")]).str.split("\n").explode()
        long = lines.str.len_bytes() > MAX_LINE
        if long.any():
            raise InputError(
                f"{source}, line {first + long.arg_true()[0]} is longer than the limit of {MAX_LINE:,} bytes. "
                "Check that the file is a table with one row to a line."
            )
        following = first + len(lines)
        if cutter is None:
            head = lines.head(max(_HEAD_LINES, 2 * (options.header or 0)))
            head = head.head(max(5, int((head.str.len_bytes().cum_sum() < MAX_LINE).sum())))
            cutter, first = _start(head.to_list(), options, source)
            lines = lines.slice(first - 1)
        yield cutter.cut(cutter.without_footer(lines, first) if last else lines, first)
        first = following
    if cutter is None:
        raise InputError(f"{source} is empty. Check the export that made it.")
