"""Read one sheet of an xlsx workbook."""

import zipfile
from typing import Any, BinaryIO

import fastexcel
import numpy as np
import polars as pl

from batten.data.files.batch import Batch, Options, folded
from batten.data.files.cells import is_value
from batten.data.files.layout import find_layout, is_footer, trimmed
from batten.errors import InputError, listing, suggestion

MAX_UNPACKED = 1 << 30
_HEAD_ROWS = 400


def _choose_sheet(names: list[str], options: Options, source: str) -> str:
    if options.sheet is None:
        if len(names) > 1:
            options.notice(
                f"{source} has the sheets {listing(names)}; the first was read. Choose with --sheet."
            )
        return names[0]
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    sheet = (numbered | {folded(name): name for name in names}).get(folded(options.sheet))
    if sheet is None:
        raise InputError(
            f"{source} has no sheet {options.sheet!r}.{suggestion(options.sheet, names)} It has {listing(names)}."
        )
    return sheet


def _as_text(book: Any, sheet: str) -> pl.DataFrame:
    """Every cell as text. The reader rounds the numbers that it writes as text, so they are read again."""

    def load(dtype: str) -> pl.DataFrame:
        return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    text, numbers = load("string"), load("float")
    columns = []
    for words, values in zip(text, numbers, strict=True):
        rounded = (words.cast(pl.Float64, strict=False) - values).abs() > 0
        exact = values.cast(pl.String).zip_with(rounded.fill_null(False), words).fill_null("")
        # A fourth decimal keeps a number such as 1.125 from being taken for thousands.
        columns.append(exact.str.replace(r"^(-?[1-9]\d{0,2}\.\d{3})$", "${1}0").alias(words.name))
    return pl.DataFrame(columns)


def read_workbook(stream: BinaryIO, source: str, options: Options) -> Batch:
    try:
        with zipfile.ZipFile(stream) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MAX_UNPACKED:
            raise InputError(
                f"{source} unpacks to {unpacked:,} bytes, above the limit of {MAX_UNPACKED >> 30} GiB. "
                "Save the sheet as CSV or Parquet."
            )
        stream.seek(0)
        book = fastexcel.read_excel(stream.read())
        cells = _as_text(book, _choose_sheet(book.sheet_names, options, source))
    except (zipfile.BadZipFile, NotImplementedError, fastexcel.FastExcelError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"{source} cannot be read as an xlsx workbook ({reason}). Save it again, or as CSV."
        ) from error
    if not cells.height:
        raise InputError(
            f"That sheet of {source} is empty. Choose among {listing(book.sheet_names)} with --sheet."
        )
    cells = cells[[column.name for column in cells if (column != "").any()]]
    head = [(number, trimmed(row)) for number, row in enumerate(cells.head(_HEAD_ROWS).iter_rows(), 1)]
    layout = find_layout([row for row in head if row[1]], [], options, source, "row")
    rows = np.arange(1, cells.height + 1)
    kept = cells.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series().to_numpy() & (
        rows >= layout.first_line
    )
    for row in np.flatnonzero(kept)[:0:-1][:5]:
        last = cells.row(int(row))
        if not is_footer(last, cells.width) or (
            last[0] and not is_value(last[0]) and last[0] in cells[:row, 0]
        ):
            break
        options.notice(f"{source}: row {row + 1} was skipped as a footer.")
        kept[row] = False
    frame = cells[:, : len(layout.names)]
    frame.columns = layout.names
    return Batch(frame, rows, source, "row").take(kept)
