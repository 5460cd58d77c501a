"""Unpack gzip, bzip2, xz and zip as they are read, up to a limit."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import IO, Any

from batten.data.files.batch import Options, folded
from batten.errors import InputError, listing
from batten.wording import option

LEAST_LIMIT = 256 << 20
MOST_RATIO = 100
"""A file may unpack to the greater of LEAST_LIMIT bytes and MOST_RATIO times its size."""

ZIP = b"PK\x03\x04"
_USUAL_RATIO = 20
_PIECE = 1 << 20
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    RuntimeError,
    OverflowError,
)
_NOT_A_TABLE = re.compile(
    r"(?i)(^|/)(readme|licen[cs]e|meta_?data|copying)|\.(md|pdf|html?|xml|docx?|png|jpe?g)$"
)


def _damaged(source: str, error: Exception) -> InputError:
    locked = "encrypted" in str(error)
    return InputError(
        f"{source} is locked with a password. Unpack it first."
        if locked
        else f"{source} cannot be unpacked as an archive or workbook ({error}). It may be truncated: fetch it again."
    )


class Unpacked(io.RawIOBase):
    """The bytes of a packed file. `size` is their number, or an estimate from the first of them."""

    def __init__(
        self, opener: Callable[[], IO[bytes]], packed: IO[bytes], source: str, size: int | None
    ) -> None:
        self._source, self._packed_size = source, packed.seek(0, 2)
        self._limit = max(LEAST_LIMIT, MOST_RATIO * self._packed_size)
        self._require_within(size or 0)
        self._opener, self._packed = opener, packed
        self.rewind()
        self.size = self._measured() if size is None else size

    def rewind(self) -> None:
        self._packed.seek(0)
        try:
            self._stream, self._count = self._opener(), 0
        except _DAMAGE as error:
            raise _damaged(self._source, error) from error

    def _measured(self) -> int:
        """Read ahead while the file swells more than tables do, so that it is refused before any of it is kept."""
        while self.read(_PIECE) and self._count > _USUAL_RATIO * self._packed.tell():
            pass
        size = self._count * self._packed_size // max(self._packed.tell(), 1)
        self.rewind()
        return size

    def _require_within(self, size: int) -> None:
        if size > self._limit:
            raise InputError(
                f"{self._source} unpacks to more than the limit of {LEAST_LIMIT >> 20} MiB or {MOST_RATIO} times "
                "its size. If it is a table, unpack it first."
            )

    def read(self, size: int = -1) -> bytes:
        try:
            data = self._stream.read(size if size >= 0 else self._limit + 1 - self._count)
        except _DAMAGE as error:
            raise _damaged(self._source, error) from error
        self._count += len(data)
        self._require_within(self._count)
        return data


def _member(archive: zipfile.ZipFile, source: str, options: Options) -> zipfile.ZipInfo:
    files = {
        item.filename: item
        for item in archive.infolist()
        if not item.is_dir() and not re.search(r"(^|/)(\.|__MACOSX/)", item.filename)
    }
    names = [name for name in files if not _NOT_A_TABLE.search(name)] or list(files)
    if options.sheet and len(files) > 1:
        paths = map(PurePosixPath, files)
        names = [
            str(p) for p in paths if folded(options.sheet) in map(folded, (str(p), p.name, p.stem))
        ] or names
    if len(names) != 1 or names[0] not in files:
        raise InputError(
            f"{source} holds {listing(names) or 'no file'}. Choose one with {option('sheet')}, or unpack it."
        )
    if files[names[0]].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(
            f"{source} is packed by a method other than zip's usual one, deflate. Unpack it first."
        )
    if len(files) > 1:
        options.notice(
            f"{source} holds several files; {names[0]!r} was read. Choose another with {option('sheet')}."
        )
    return files[names[0]]


def unpacked(stream: IO[bytes], source: str, options: Options) -> Unpacked | None:
    """What a packed file holds. None means that it is not packed, or is a workbook."""
    start = stream.read(10)
    stream.seek(0)
    for mark, opener in _OPENERS.items():
        if re.match(mark, start):
            return Unpacked(lambda: opener(stream), stream, source, None)  # noqa: B023
    if not start.startswith(ZIP):
        return None
    try:
        archive = zipfile.ZipFile(stream)
    except _DAMAGE as error:
        raise _damaged(source, error) from error
    if {"[Content_Types].xml", "xl/workbook.xml", "mimetype"} & set(archive.namelist()):
        stream.seek(0)
        return None
    member = _member(archive, source, options)
    return Unpacked(lambda: archive.open(member), stream, source, member.file_size)
