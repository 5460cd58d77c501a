"""Between `@stored` objects and the current format's JSON. Only those classes are built, so loading runs nothing."""

import math
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.errors import InputError, ModelFileError
from batten.records import BY_KIND, BY_TAG, Record
from batten.store.archive import Arrays
from batten.terms import stored as expressions
from batten.terms.expression import Expression
from batten.values import frozen

_COMMONEST = ("models.term_model", "terms.plain", "terms.additive", "answers.review")
_HOMES = ("terms", "models", "losses", "curves", "solvers", "linear", "answers", "data")


def _modules() -> Iterator[str]:
    """Those that may hold stored classes. Importing them all would slow a command down."""
    yield from _COMMONEST
    for package in _HOMES:
        for module in pkgutil.iter_modules(import_module(f"batten.{package}").__path__):
            yield f"{package}.{module.name}"


def import_stored_classes(until: str | None = None) -> None:
    """All of them, or as many as it takes to find a tag."""
    for name in _modules():
        if until in BY_TAG:
            return
        import_module(f"batten.{name}")


def _layout(tag: str) -> Record:
    import_stored_classes(tag)
    if tag not in BY_TAG:
        raise ModelFileError(f"The model holds a part, {tag!r}, from a newer release. Upgrade batten.")
    return BY_TAG[tag]


@frozen
class Encoder:
    """`arrays` collects the archive's members."""

    arrays: list[Array]

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"type": "float", "value": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) and value.dtype != object:
            self.arrays.append(value)
            return {"type": "array", "value": f"{len(self.arrays) - 1}.npy"}
        if isinstance(value, tuple):
            return [self(item) for item in value]
        if isinstance(value, list | np.ndarray):
            return {"type": "list" if isinstance(value, list) else "objects", "value": self(tuple(value))}
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"type": "dict", "value": {key: self(item) for key, item in value.items()}}
        if isinstance(value, Expression):
            return {"type": "expression", "value": expressions.to_json(value)}
        if (layout := BY_KIND.get(type(value))) is None:
            raise InputError(
                f"A model file cannot hold {value!r}. Use plain numbers or text for labels and settings."
            )
        return {"type": layout.tag} | {key: self(getattr(value, name)) for key, name in layout.keys.items()}


def decode(node: Any, arrays: Arrays) -> Any:
    match node:
        case list():
            return tuple(decode(item, arrays) for item in node)
        case {"type": "float", "value": str(text)}:
            return float(text)
        case {"type": "array", "value": str(member)}:
            return arrays(member)
        case {"type": "list", "value": list(items)}:
            return list(decode(items, arrays))
        case {"type": "objects", "value": list(items)}:
            return np.array(decode(items, arrays), dtype=object)
        case {"type": "dict", "value": dict(items)}:
            return {key: decode(item, arrays) for key, item in items.items()}
        case {"type": "expression", "value": nodes}:
            return expressions.from_json(nodes)
        case {"type": str(tag), **fields}:
            layout = _layout(tag)
            if unknown := set(map(str, fields)) - layout.keys.keys():
                raise ModelFileError(
                    f"The model holds {tag}.{min(unknown)}, from a newer release. Upgrade batten."
                )
            return layout.kind(
                **{layout.keys[str(key)]: decode(item, arrays) for key, item in fields.items()}
            )
        case dict():
            raise ValueError("an unknown entry")
    return node
