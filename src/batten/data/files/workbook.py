"""Read one sheet of an xlsx workbook, as its CSV would be read."""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from dataclasses import replace
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import fastexcel
import polars as pl

from batten.data.files.batch import Batch, Options, folded
from batten.data.files.cutting import Cutter
from batten.data.files.formats import hidden_sheets, shown_cells
from batten.data.files.layout import find_layout
from batten.data.files.lines import CELLS
from batten.errors import InputError, listing, suggestion
from batten.wording import option

MAX_UNPACKED = 1 << 30
_ERROR_CELL = re.compile(rb"(<(?:\w+:)?v>)#[A-Z_]+[!?]?(?=</)")
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    RuntimeError,
    EOFError,
    ParseError,
    KeyError,
    ValueError,
    OverflowError,
)


def _choose_sheet(book: Any, archive: zipfile.ZipFile, options: Options, source: str) -> str:
    names = book.sheet_names
    if options.sheet is None:
        hidden = hidden_sheets(archive)
        sheet = next((name for name in names if name not in hidden), names[0])
        if len(names) > 1:
            which = "the first" if sheet == names[0] else f"the first visible one, {sheet!r},"
            options.notice(
                f"{source} has the sheets {listing(names)}; {which} was read. Choose with {option('sheet')}."
            )
        return sheet
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    sheet = (numbered | {folded(name): name for name in names}).get(folded(options.sheet))
    if sheet is None:
        raise InputError(
            f"{source} has no sheet {options.sheet!r}.{suggestion(options.sheet, names)} It has {listing(names)}."
        )
    return sheet


def _with_plain_errors(archive: zipfile.ZipFile) -> bytes:
    """The workbook with #N/A for every error value, since the reader knows only the older ones."""
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as plain:
        for name in archive.namelist():
            plain.writestr(name, _ERROR_CELL.sub(rb"\1#N/A", archive.read(name)))
    return copy.getvalue()


def _as_text(book: Any, sheet: str) -> dict[int, pl.Series]:
    """Each column by its place, as text. The reader rounds the numbers that it writes so, and they are read again."""
    text, numbers = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=t) for t in ("string", "float")
    )
    columns = {}
    for about, words, values in zip(
        text.selected_columns, text.to_polars(), numbers.to_polars(), strict=True
    ):
        rounded = (words.cast(pl.Float64, strict=False) - values).abs() > 0
        exact = values.cast(pl.String).zip_with(rounded.fill_null(False), words).fill_null("")
        # A fourth decimal keeps a number such as 1.125 from being taken for thousands.
        columns[about.absolute_index] = exact.str.replace(r"^(-?[1-9]\d{0,2}\.\d{3})$", "${1}0").alias(
            words.name
        )
    return columns


def _show(columns: dict[int, pl.Series], archive: zipfile.ZipFile, sheet: str) -> None:
    """Put percentages, times of day and durations as the sheet shows them."""
    changes = defaultdict[int, dict[int, str]](dict)
    for row, column, text in shown_cells(archive, sheet):
        changes[column][row] = text
    for column, texts in changes.items():
        columns[column].scatter(list(texts), list(texts.values()))


def _cells(data: bytes, source: str, options: Options) -> pl.DataFrame:
    archive = zipfile.ZipFile(io.BytesIO(data))
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > MAX_UNPACKED:
        raise InputError(
            f"{source} unpacks to {unpacked:,} bytes, above the limit of {MAX_UNPACKED >> 30} GiB. "
            "Save the sheet as CSV or Parquet."
        )
    book = fastexcel.read_excel(data)
    sheet = _choose_sheet(book, archive, options, source)
    try:
        columns = _as_text(book, sheet)
    except fastexcel.CalamineError:
        columns = _as_text(fastexcel.read_excel(_with_plain_errors(archive)), sheet)
    if options.as_shown:
        _show(columns, archive, sheet)
    filled = [column for column in columns.values() if (column != "").any()]
    if not filled:
        raise InputError(
            f"That sheet of {source} is empty. Choose among {listing(book.sheet_names)} with {option('sheet')}."
        )
    return pl.DataFrame(filled)


def read_workbook(stream: IO[bytes], source: str, options: Options) -> Batch:
    try:
        cells = _cells(stream.read(), source, options)
    except InputError:
        raise
    except (*_DAMAGE, IndexError, fastexcel.FastExcelError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{source} cannot be read as an xlsx workbook ({reason}). Save it again, or as CSV."
        ) from error
    lines = cells.select(pl.concat_str(pl.all(), separator=CELLS)).to_series()
    batch = Cutter(source, find_layout(lines, True, options, source, CELLS), options).table_in(lines, 1, True)
    return replace(
        batch, hint=f" If it is on another sheet or row, set {option('sheet')} or {option('header')}."
    )
