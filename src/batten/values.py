"""Dataclasses that are quick to define and to make. A command defines some 300, and a small fit makes dozens."""

from dataclasses import dataclass, field, fields, make_dataclass
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

Kind = TypeVar("Kind", bound=type)


def _shown(value: Any) -> str:
    parts = (f"{own.name}={getattr(value, own.name)!r}" for own in fields(value) if own.repr)
    return f"{type(value).__qualname__}({', '.join(parts)})"


class _Init:
    """An `__init__` that is compiled when it is first looked up. A command makes only a third of its classes."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind

    def __get__(self, value: Any, owner: type) -> Any:
        kind, copied = self.kind, ("default", "default_factory", "kw_only")
        same = [
            (own.name, own.type, field(**{key: getattr(own, key) for key in copied})) for own in fields(kind)
        ]
        rest = {"__doc__": kind.__doc__} | ({"__post_init__": None} if hasattr(kind, "__post_init__") else {})
        locked = kind.__setattr__ is not object.__setattr__
        twin: Any = make_dataclass(kind.__name__, same, namespace=rest, repr=False, eq=False, frozen=locked)
        kind.__init__ = twin.__init__
        return twin.__init__.__get__(value, owner)


def _with_methods(kind: Any, **methods: Any) -> None:
    for name, method in methods.items():
        if name not in vars(kind):
            setattr(kind, name, method)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def frozen_object(kind: Kind) -> Kind:
    """As `frozen`, for objects that equal only themselves."""
    kind.__doc__ = kind.__doc__ or kind.__name__  # or `dataclass` would work out a signature to put there
    shown = {"__repr__": _shown} if kind.__repr__ is object.__repr__ else {}
    _with_methods(dataclass(kind, init=False, repr=False, eq=False), __init__=_Init(kind), **shown)
    return kind


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: Kind) -> Kind:
    """As `dataclass(frozen=True)`, which compiles six methods for each class. This compiles at most `__init__`.

    It is mypy that keeps the fields from changing. A class that users are given must refuse in `__setattr__` too.
    """
    key = attrgetter("__class__", *(own.name for own in fields(frozen_object(kind)) if own.compare))
    _with_methods(
        kind,
        __eq__=lambda one, other: key(one) == key(other) if type(one) is type(other) else NotImplemented,
        __hash__=lambda one: hash(key(one)),
    )
    return kind
