"""Read bytes as lines of text, and those as a table or as JSON."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO

import polars as pl
from charset_normalizer import CharsetMatch, from_bytes

from batten.data.files.batch import MAX_LINE, Batch, Options
from batten.data.files.cutting import Cutter
from batten.data.files.json_records import is_json, read_json
from batten.data.files.layout import find_layout
from batten.data.files.lines import QUOTED_LINES
from batten.errors import InputError
from batten.wording import option

_BLOCK = 8 << 20
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "latin_1"]
"""The encodings that are assumed. A table has too few words to tell any others from these."""


def _plainness(reading: CharsetMatch) -> float:
    """The share of ASCII. The detector's own order is made for prose, and takes some tables for Chinese."""
    text = str(reading)
    return len(text.encode("ascii", "ignore").replace(b"\0", b"")) / max(len(text), 1)


def _encoding(data: bytes) -> str:
    """Latin-1 decodes any bytes, and is read as Windows-1252, as browsers read it."""
    readings = from_bytes(data, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    return max(readings, key=_plainness).encoding.replace("latin_1", "cp1252")


def _decoded(stream: IO[bytes], source: str, options: Options) -> Iterator[str]:
    """Text in large pieces. ASCII settles nothing, so the first piece with other bytes decides."""
    encoding, decoder = options.encoding or "ascii", None
    while data := stream.read(_BLOCK):
        while data[-1] > 127 and len(data) < _BLOCK + 1000 and (more := stream.read(2)):
            data += more  # to the end of a character
        if decoder is None or (encoding == "ascii" and not options.encoding and not data.isascii()):
            encoding = options.encoding or _encoding(data)
            decoder = codecs.getincrementaldecoder(encoding)("replace")
            if not options.encoding and encoding not in ("ascii", "utf_8"):
                options.notice(
                    f"{source} is not UTF-8, and was read as {encoding.replace('_', '-')}. "
                    f"If its text comes out wrong, name its encoding with {option('encoding')}."
                )
        try:
            yield decoder.decode(data).removeprefix("\ufeff")
        except UnicodeError as error:
            raise InputError(
                f"{source} cannot be read as {encoding} ({error}). Check {option('encoding')}."
            ) from error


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
    if len(re.findall("[\x00-\x08\x0e-\x19]", opening[0][:2000])) > 20:
        raise InputError(
            f"{source} is not a table that batten reads. Save it as CSV, Parquet or xlsx, or set "
            f"{option('encoding')}."
        )
    blocks, cutter, first = chain([opening], blocks), None, 1
    if is_json(opening[0]):
        yield from read_json(blocks, source)
        return
    del opening
    for block, last in blocks:
        lines = pl.Series([block.replace("\0", "").removesuffix("\n")]).str.split("\n").explode()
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
