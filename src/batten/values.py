"""Dataclasses that are quick to define and to make. A command defines some 250, and a small fit makes dozens."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

Kind = TypeVar("Kind", bound=type)


def _shown(value: Any) -> str:
    parts = (f"{own.name}={getattr(value, own.name)!r}" for own in fields(value) if own.repr)
    return f"{type(value).__qualname__}({', '.join(parts)})"


def _with_methods(kind: Any, **methods: Callable[..., Any]) -> None:
    for name, method in methods.items():
        if name not in vars(kind):
            setattr(kind, name, method)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def frozen_object(kind: Kind) -> Kind:
    """As `frozen`, for objects that equal only themselves."""
    kind.__doc__ = kind.__doc__ or kind.__name__  # or `dataclass` would work out a signature to put there
    _with_methods(dataclass(kind, repr=False, eq=False), __repr__=_shown)
    return kind


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: Kind) -> Kind:
    """As `dataclass(frozen=True)`, which compiles six methods for each class. This compiles only `__init__`.

    It is mypy that keeps the fields from changing, so the classes that users are given are plain frozen dataclasses.
    """
    key = attrgetter("__class__", *(own.name for own in fields(frozen_object(kind)) if own.compare))
    _with_methods(
        kind,
        __eq__=lambda one, other: key(one) == key(other) if type(one) is type(other) else NotImplemented,
        __hash__=lambda one: hash(key(one)),
    )
    return kind
