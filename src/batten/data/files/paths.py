"""The files that a name stands for, and the columns that their folders' names hold."""

import glob
import re
from pathlib import Path
from urllib.parse import unquote

from batten.errors import InputError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_PACKED = r"(\.(gz|bz2|xz))?$"
_TABLES = (
    rf"(?i)\.(csv|tsv|txt|dat|parquet|pq|xlsx){_PACKED}",
    rf"(?i)\.(jsonl|ndjson|json|lvm|zip){_PACKED}",
)
"""The second kind is read only where there is none of the first, beside which it is usually a note or a copy."""


def _inside(folder: Path) -> list[Path]:
    files = {
        item
        for item in folder.rglob("*")
        if item.is_file() and not any(part[0] in "._~" for part in item.relative_to(folder).parts)
    }
    for pattern in _TABLES:
        found = {item for item in files if re.search(pattern, item.name)}
        if found:  # a packed file beside its unpacked self counts once
            return [item for item in found if item.with_suffix("") not in found]
    return []


def paths_of(name: str) -> list[Path]:
    path = Path(name)
    if path.is_dir():
        found = _inside(path)
    elif path.exists():
        found = [path]
    else:
        found = [Path(item) for item in glob.glob(name, recursive=True) if Path(item).is_file()]
    if not found:
        problem = "holds no CSV, TSV, JSON, Parquet or xlsx file" if path.is_dir() else "does not exist"
        raise InputError(f"{name} {problem}. Check the path.")
    return sorted(found, key=lambda item: (_NO_VALUE in str(item), item))  # the first file settles the kinds


def partition_of(path: Path, name: str) -> dict[str, str | None]:
    """The values in folder names such as year=2020, below the folder or within the glob that `name` gives."""
    given = Path(name).parts
    start = next((at for at, part in enumerate(given) if glob.has_magic(part)), len(given))
    pairs = (part.partition("=") for part in path.parts[start:-1])
    return {
        unquote(key): None if value == _NO_VALUE else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }
