"""Declare what a model file holds of a class. The tag and the keys are the format; the class is free to change."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

Kind = TypeVar("Kind", bound=type)


@dataclass(frozen=True)
class Layout:
    """`keys` maps each key in the file to the attribute, and the constructor's argument, that it stands for."""

    tag: str
    kind: type
    keys: dict[str, str]


BY_TAG: dict[str, Layout] = {}
BY_KIND: dict[type, Layout] = {}


def stored(tag: str, keys: str) -> Callable[[Kind], Kind]:
    """Give a class its tag and its keys, as in `@stored("window", "kernel span scale=widths")`.

    `key=attribute` keeps a key when its attribute is renamed. A key that is added later needs a default in the
    constructor, for the files that lack it. Values may be numbers, text, arrays, expressions, other stored
    classes, and lists, tuples and dicts of these.
    """

    def declare(kind: Kind) -> Kind:
        pairs = (item.partition("=") for item in keys.split())
        layout = Layout(tag, kind, {key: attribute or key for key, _, attribute in pairs})
        if BY_TAG.setdefault(tag, layout).kind.__qualname__ != kind.__qualname__:
            raise TypeError(f"The tag {tag!r} is taken.")
        BY_TAG[tag] = BY_KIND[kind] = layout
        return kind

    return declare
