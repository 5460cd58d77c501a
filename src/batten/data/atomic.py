"""Write a file whole or not at all, and name it in every error."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

_unfinished: set[Path] = set()


class NamedOutput(io.FileIO):
    """A file whose write errors carry the name that the user knows it by."""

    failure: OSError | None = None

    def __init__(self, file: Path | int, name: str, mode: str = "wb") -> None:
        self.shown = name
        with _naming(name):
            super().__init__(file, mode, closefd=not isinstance(file, int))

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            error.filename, self.failure = self.shown, error
            raise


class _Watched(NamedOutput):
    def fileno(self) -> int:
        """Withheld, or polars would write to the descriptor and word the errors its own way."""
        raise io.UnsupportedOperation("fileno")

    def sync(self) -> None:
        os.fsync(super().fileno())


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None


@contextmanager
def writing(file: Path, name: str, mode: str = "wb", durable: bool = False) -> Iterator[BinaryIO]:
    """A failed write is raised as itself, even where a library has wrapped or swallowed it."""
    raw = _Watched(file, name, mode)
    try:
        with io.BufferedWriter(raw) as stream:
            yield stream
            if durable:
                stream.flush()
                with _naming(name):
                    raw.sync()
    finally:
        if raw.failure:
            raise raw.failure from None


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def remove_unfinished() -> None:
    """Remove every temporary file, for a process that is about to end without unwinding."""
    for path in list(_unfinished):
        _remove(path)


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()


@contextmanager
def _temporary(beside: Path) -> Iterator[Path]:
    folder = Path(tempfile.gettempdir()) if _is_device(beside) else beside.resolve().parent
    path = folder / f".batten-{os.urandom(6).hex()}.tmp"
    _unfinished.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _unfinished.discard(path)


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """A folder for the parts of an output, on the same disk, which lasts as long as the block."""
    with _temporary(beside) as folder:
        with _naming(str(beside)):
            folder.mkdir(0o700)
        yield folder


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the place of `path` only if the block succeeds."""
    name = os.fspath(path)
    if _is_device(Path(path)):  # a device or a pipe must not be replaced
        with writing(Path(path), name) as stream:
            yield stream
        return
    target = Path(path).resolve()
    with _temporary(target) as temporary:
        with writing(temporary, name, "xb", durable=True) as stream:
            yield stream
        with _naming(name):
            if target.exists():
                shutil.copymode(target, temporary)
            os.replace(temporary, target)
