"""Write a table's rows back out with new columns beside them."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import polars as pl

from batten.data.atomic import replacing, scratch_folder, writing
from batten.data.files import cells
from batten.data.files.batch import folded
from batten.errors import InputError, listing

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


def _inert(text: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = text.str.contains(_FORMULA).fill_null(False)
    if not risky.any():
        return text
    bare = cells.bare_numbers(cells.present(text))
    harmless = bare.str.contains("|".join([*cells.STYLES.values(), cells.INFINITE])).fill_null(True)
    return ("'" + text).zip_with(risky & ~harmless, text)


def _as_text(frame: pl.DataFrame, decimal: str, terminal: bool) -> pl.DataFrame:
    columns = []
    for column, name in zip(frame, _inert(pl.Series(frame.columns)), strict=True):
        if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
            column = pl.Series(
                [None if item is None else str(item) for item in column.to_list()], dtype=pl.String
            )
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            text = column.cast(pl.String)
            column = _inert(text.str.replace_all(_CONTROL, "?") if terminal else text).replace("", None)
        elif column.dtype.is_float() and decimal == ",":
            column = column.cast(pl.String).str.replace(".", ",", literal=True)
        columns.append(
            column.alias(pl.Series([name]).str.replace_all(_CONTROL, "?")[0] if terminal else name)
        )
    return pl.DataFrame(columns)


def beside(frame: pl.DataFrame, added: dict[str, pl.Series]) -> pl.DataFrame:
    """Add columns. A name that the input already has gets a number, so that nothing is overwritten."""
    for name, column in added.items():
        free = next(
            n for n in (name, *(f"{name}_{i}" for i in range(2, frame.width + 3))) if n not in frame.columns
        )
        frame = frame.with_columns(column.alias(free))
    return frame


def _typed(column: pl.Series, decimal: str) -> pl.Series:
    """Text becomes numbers where that loses nothing, as it would for a code such as 007."""
    if column.dtype != pl.String:
        return column
    text = cells.present(column)
    numbers = cells.to_floats(text, decimal)
    lossless = (
        numbers.null_count() == text.null_count() and not text.str.contains(r"^(0\d|\+|-?\d{16,}$)").any()
    )
    whole = text.cast(pl.Int64, strict=False)
    return column if not lossless else whole if whole.null_count() == text.null_count() else numbers


def _aligned(frames: Iterator[tuple[pl.DataFrame, str]]) -> Iterator[tuple[pl.DataFrame, str]]:
    """Give every frame the first one's columns, in its order."""
    names: dict[str, str] = {}
    first: list[str] = []
    for frame, decimal in frames:
        if not first:
            first, names = frame.columns, {folded(name): name for name in frame.columns}
        own = [name if name in first else names.get(folded(name), name) for name in frame.columns]
        if sorted(own) != sorted(first):
            raise InputError(
                f"The input files differ in the columns {listing(set(own) ^ set(first))}. "
                "Run the command on each kind of file."
            )
        yield frame.rename(dict(zip(frame.columns, own, strict=True)))[first], decimal


def _write_parquet(frames: Iterator[tuple[pl.DataFrame, str]], path: Path) -> None:
    """By way of a file for each frame, since a column's type is known only after the last."""
    with replacing(path) as stream, scratch_folder(path) as folder:
        parts: list[Path] = []
        for frame, decimal in _aligned(frames):
            parts.append(folder / f"{len(parts)}.parquet")
            with writing(parts[-1], str(path)) as part:
                pl.DataFrame([_typed(column, decimal) for column in frame]).write_parquet(
                    part, compression="lz4"
                )
        scans = [pl.scan_parquet(part, glob=False) for part in parts]
        pl.concat(scans, how="vertical_relaxed").sink_parquet(stream)


def write_rows(frames: Iterator[tuple[pl.DataFrame, str]], path: Path | None, separator: str) -> None:
    """Write (frame, decimal mark) pairs as CSV, TSV or Parquet, to a file or to standard output."""
    suffix = path.suffix.lower() if path else ""
    if suffix in (".xlsx", ".xls"):
        raise InputError(
            f"batten does not write {suffix} files. Use .csv, which a spreadsheet opens, or .parquet."
        )
    if path and suffix in (".parquet", ".pq"):
        _write_parquet(frames, path)
        return
    separator = (
        "\t"
        if suffix == ".tsv"
        else separator
        if separator in (";", "|") or (separator == "\t" and suffix != ".csv")
        else ","
    )
    with replacing(path) if path else nullcontext(sys.stdout.buffer) as stream:
        for at, (frame, decimal) in enumerate(_aligned(frames)):
            text = _as_text(frame, decimal, terminal=path is None and sys.stdout.isatty())
            stream.write(text.write_csv(separator=separator, include_header=not at).encode())
        stream.flush()
