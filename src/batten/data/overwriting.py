"""Which existing files an output may replace. An empty file, a device or a pipe may always be written."""

import os
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from batten.errors import InputError
from batten.wording import option

Kind = Literal["model", "report", "table"]

_HEAD = 1 << 16
_MODEL_MARK = b'"batten_model": true'
_REPORT_MARKS = (b"default-src 'none'; img-src data:; style-src 'unsafe-inline'", b".verdict")
"""Every release's report begins with this policy and this style."""


def _kind_of(path: Path) -> Kind:
    """A truncated model is still a model. Any file of another program counts as a table."""
    with path.open("rb") as stream:
        head = stream.read(_HEAD)
    if head.startswith(b"PK"):
        with suppress(Exception), zipfile.ZipFile(path) as archive, archive.open("model.json") as member:
            head = member.read(_HEAD)
        return "model" if _MODEL_MARK in head[:200] else "table"
    is_report = head.startswith(b"<!doctype html>") and all(mark in head for mark in _REPORT_MARKS)
    return "report" if is_report else "table"


def _is_standard_input(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(0))
    return False


def require_replaceable(
    output: str | os.PathLike[str] | None, kind: Kind, inputs: Sequence[Path] = ()
) -> None:
    """Refuse a path that cannot be written, is one of the inputs, or holds a file of another kind."""
    if output is None:
        return
    if not isinstance(output, str | os.PathLike):
        raise InputError(f"A {kind} is written to a path, not to {output!r}. Give the name of a file.")
    path = Path(output)
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise InputError(f"{path} is a folder, or its folder does not exist. Give the path of a file.")
    if not path.is_file() or not path.stat().st_size:
        return
    if _is_standard_input(path) or any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is an input and would be overwritten. Choose another name.")
    if (found := _kind_of(path)) != kind:
        what = f"is not a batten {kind}" if found == "table" else f"is a batten {found}"
        raise InputError(
            f"{path} exists and {what}, so it will not be overwritten. Choose another name, or delete it first."
        )


def require_apart(save: str | os.PathLike[str], report: str | os.PathLike[str]) -> None:
    model, page = Path(save), Path(report)
    if model.resolve() == page.resolve() or (model.is_file() and page.is_file() and model.samefile(page)):
        raise InputError(f"{option('save')} and {option('report')} name the same file. Give each its own.")
