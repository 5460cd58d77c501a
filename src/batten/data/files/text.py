"""Read bytes as lines of text, and those as a table or as JSON."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO

import polars as pl
from charset_normalizer import from_bytes

from batten.data.files.batch import MAX_LINE, Batch, Options
from batten.data.files.cutting import Cutter
from batten.data.files.json_records import is_json, read_json
from batten.data.files.layout import find_layout
from batten.data.files.lines import QUOTED_LINES
from batten.errors import InputError
from batten.wording import option

_BLOCK = 8 << 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""The encodings that are assumed. A table has too few words to tell any others from these."""


def _encoding(data: bytes) -> str:
    """The detector judges prose, which a table is not. So it is shown one character, and goes by what decodes."""
    found = from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    return found.encoding if found else "utf_8"


def _pieces(stream: IO[bytes]) -> Iterator[bytes]:
    while data := stream.read(_BLOCK):
        while data[-1] > 127 and len(data) < _BLOCK + 1000 and (more := stream.read(2)):
            data += more  # to the end of a character
        yield data


def _decoded(stream: IO[bytes], source: str, options: Options) -> Iterator[str]:
    """Text in large pieces. A byte that is no character is an error, since a stand-in could merge two levels."""
    pieces = _pieces(stream)
    opening = next(pieces, b"")
    encoding = options.encoding or _encoding(opening).replace("_", "-")
    if not options.encoding and encoding != "utf-8":
        options.notice(
            f"{source} is not UTF-8, and was read as {encoding}. "
            f"If its text comes out wrong, name its encoding with {option('encoding')}."
        )
    try:
        for text in codecs.iterdecode(chain([opening], pieces), encoding):
            yield text.removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(
            f"{source} cannot be read as {encoding} ({error}). If it is a table of text, name its encoding "
            f"with {option('encoding')}, such as cp1252, cp1251 or shift_jis. "
            "If not, save it as CSV, Parquet or xlsx."
        ) from error


def _lines(block: str) -> pl.Series:
    """NULs pad the lines of a logger that lost power. Within a line they stand for lost text, and are shown."""
    lines = pl.Series([block.removesuffix("\n")]).str.split("\n").explode()
    return lines.str.strip_chars("\0").str.replace_all("\0+", "␀") if "\0" in block else lines


def _blocks(pieces: Iterator[str]) -> Iterator[tuple[str, bool]]:
    """Whole lines that end outside quotes, and whether they are the last."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    block = ""
    for piece in map(newlines.decode, pieces):
        end = piece.find("\n") + 1
        if (
            block and len(piece) >= _BLOCK // 8 and (end or len(block) > MAX_LINE)
        ):  # a footer never stands alone
            quotes = block.count('"') + piece.count('"', 0, end) if '"' in block or '"' in piece[:end] else 0
            for _ in range(QUOTED_LINES):
                if quotes % 2 and (further := piece.find("\n", end) + 1):
                    quotes, end = quotes + piece.count('"', end, further), further
            yield block + piece[:end], False
            block, piece = "", piece[end:]
        block += piece
    if block:
        yield block, True


def read_text(stream: IO[bytes], source: str, options: Options) -> Iterator[Batch]:
    blocks = _blocks(_decoded(stream, source, options))
    opening = next(blocks, ("", True))
    if not opening[0].strip():
        raise InputError(f"{source} is empty. Check the export that made it.")
    if len(re.findall("[\x01-\x08\x0e-\x19]|\0+", opening[0][:2000])) > min(20, len(opening[0]) // 4):
        raise InputError(
            f"{source} is not a table that batten reads. Save it as CSV, Parquet or xlsx, "
            f"or set {option('encoding')}, such as utf-16-le."
        )
    blocks, cutter, first = chain([opening], blocks), None, 1
    if is_json(opening[0]):
        yield from read_json(blocks, source)
        return
    del opening
    for block, last in blocks:
        lines = _lines(block)
        long = lines.str.len_bytes() > MAX_LINE
        if long.any():
            raise InputError(
                f"{source}, line {first + long.arg_true()[0]} is longer than the limit of {MAX_LINE:,} bytes. "
                "Check that the file is a table with one row to a line."
            )
        cutter = cutter or Cutter(source, find_layout(lines, last, options, source), options)
        batch = cutter.table_in(lines, first, last)
        yield batch
        if batch.last:
            return
        first += len(lines)
