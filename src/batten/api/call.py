"""The user's call of `fit`, as plain values for the provenance."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from batten.api.options import DEFAULTS
from batten.data.frames import is_path
from batten.data.libraries import library_of

_NO_EFFECT = ("save", "report", "table", "plot", "rows", "scheduler")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | set):
        return [_plain(item) for item in value]
    if isinstance(value, bool | int | float | str | None):
        return value
    raise TypeError(f"{type(value).__name__} is not a plain value.")


def call_of(data: Any, target: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """`file` leaves out the folders of an absolute path. `objects` names the keywords that held Python objects."""
    keywords, objects = {}, []
    for name, value in options.items():
        default = DEFAULTS.get(name)
        if value is None or name in _NO_EFFECT or (np.isscalar(value) and value == default):
            continue
        try:
            keywords[name] = _plain(value)
        except TypeError:
            objects.append(name)
    file = os.fspath(data) if is_path(data) else None
    file = Path(file).name if file and os.path.isabs(file) else file
    library = {"library": "pandas"} if library_of(data) == "pandas" else {}
    return {"file": file, "target": target, "keywords": keywords, "objects": objects} | library
