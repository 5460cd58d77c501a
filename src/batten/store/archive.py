"""The container of a model file: a zip archive of one JSON document and the plain arrays that it refers to."""

import io
import json
import os
import zipfile
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any, TypeVar

import numpy as np

from batten.arrays import Array
from batten.data.atomic import replacing
from batten.errors import ModelFileError

FORMAT = 3
MAX_UNPACKED = 4 << 30
_MAX_DOCUMENT = 64 << 20
_DOCUMENT, _CHECKSUM = "model.json", "checksum"

Content = TypeVar("Content")
Arrays = Callable[[str], Array]
"""Reads an array by its member's name."""


def _read_array(data: bytes) -> Array:
    stream = io.BytesIO(data)
    version = np.lib.format.read_magic(stream)
    read_header = (
        np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    )
    shape, fortran, dtype = read_header(stream)
    # Unlike `np.load`, this neither unpickles nor allocates what a header merely claims.
    array = np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape, order="F" if fortran else "C")
    return np.array(array, dtype=dtype.newbyteorder("="), order="C")


def _checksum(archive: zipfile.ZipFile) -> bytes:
    """Ties the members together, so that a file with one of them edited or swapped is refused."""
    members = sorted((item.filename, item.CRC) for item in archive.infolist() if item.filename != _CHECKSUM)
    return sha256("".join(f"{name} {crc:08x}\n" for name, crc in members).encode()).hexdigest().encode()


def write_archive(path: str | os.PathLike[str], content: dict[str, Any], arrays: Sequence[Array]) -> None:
    document = {"batten_model": True, "format": FORMAT, **content}
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, indent=1, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(
                zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=array.nbytes > 1 << 30
            ) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        archive.writestr(zipfile.ZipInfo(_CHECKSUM), _checksum(archive))


def damaged(path: str | os.PathLike[str], error: Exception) -> ModelFileError:
    return ModelFileError(
        f"{os.fspath(path)} is damaged or truncated ({type(error).__name__}: {error}). "
        "Copy it again, or refit and save the model."
    )


def read_archive(path: str | os.PathLike[str], read: Callable[[dict[str, Any], Arrays], Content]) -> Content:
    name = os.fspath(path)
    foreign = ModelFileError(
        f"{name} is not a batten model. Make one with `batten fit --save` or `model.save`."
    )
    with open(path, "rb") as stream:
        start = stream.read(2)
        if not start:
            raise ModelFileError(
                f"{name} is empty, so it may be truncated. Copy it again, or save the model again."
            )
        if not b"PK".startswith(start):
            raise foreign
        try:
            with zipfile.ZipFile(stream) as archive:
                if _DOCUMENT not in archive.namelist():
                    raise foreign
                unpacked = sum(member.file_size for member in archive.infolist())
                if unpacked > MAX_UNPACKED or archive.getinfo(_DOCUMENT).file_size > _MAX_DOCUMENT:
                    raise ModelFileError(
                        f"{name} unpacks to {unpacked:,} bytes, above the limits of {MAX_UNPACKED >> 30} GiB in all "
                        f"and {_MAX_DOCUMENT >> 20} MiB of JSON. Check where it came from."
                    )
                document = json.loads(archive.read(_DOCUMENT))
                if not isinstance(document, dict) or not document.get("batten_model"):
                    raise foreign
                if document["format"] > FORMAT:
                    raise ModelFileError(
                        f"{name} has format {document['format']}, from a newer release; this one reads up to "
                        f"format {FORMAT}. Upgrade batten."
                    )
                if archive.read(_CHECKSUM) != _checksum(archive):
                    raise ValueError("its contents have been changed")
                return read(document, lambda member: _read_array(archive.read(member)))
        except ModelFileError:
            raise
        except Exception as error:  # zip, JSON and array parsers each fail in their own ways
            raise damaged(path, error) from error
