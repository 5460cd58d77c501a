"""Declare what a model file holds of a class. The tag and the keys are the format; the class is free to change."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import is_
from typing import Any, TypeVar

Kind = TypeVar("Kind", bound=type)


@dataclass(frozen=True)
class Record:
    """`keys` maps each key in the file to the attribute, and the constructor's argument, that it stands for."""

    tag: str
    kind: type
    keys: dict[str, str]


_PLAIN = {str, int, float, bool, type(None)}

BY_TAG: dict[str, Record] = {}
BY_KIND: dict[type, Record] = {}


def stored(tag: str, keys: str) -> Callable[[Kind], Kind]:
    """Give a class its tag and its keys, as in `@stored("window", "kernel span scale=widths")`.

    `key=attribute` keeps a key when its attribute is renamed. A key that is added later needs a default in the
    constructor, for the files that lack it. Values may be numbers, text, arrays, expressions, other stored
    classes, and lists, tuples and dicts of these.
    """

    def declare(kind: Kind) -> Kind:
        pairs = (item.partition("=") for item in keys.split())
        layout = Record(tag, kind, {key: attribute or key for key, _, attribute in pairs})
        if BY_TAG.setdefault(tag, layout).kind.__qualname__ != kind.__qualname__:
            raise TypeError(f"The tag {tag!r} is taken.")
        BY_TAG[tag] = BY_KIND[kind] = layout
        return kind

    return declare


def _members(value: Any) -> dict[Any, Any]:
    if layout := BY_KIND.get(type(value)):
        return {name: getattr(value, name) for name in layout.keys.values()}
    if type(value) in (list, tuple):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def parts(value: Any, *kinds: type) -> Iterator[Any]:
    """The outermost stored parts of `value` that are of these kinds."""
    if isinstance(value, kinds):
        yield value
    else:
        for member in _members(value).values():
            if type(member) not in _PLAIN:
                yield from parts(member, *kinds)


def rebuilt(value: Any, change: Callable[[Any], Any], shared: bool = False) -> Any:
    """A copy in which `change` has replaced each stored part, the innermost first. Cached values are left behind.

    With `shared`, the parts in which nothing changes stay as they are, and no text or number is offered to `change`.
    """
    done: dict[int, tuple[Any, Any]] = {}

    def visit(part: Any) -> Any:
        if shared and type(part) in _PLAIN:
            return part
        if id(part) not in done:
            old, new = _members(part), part
            members = {key: visit(member) for key, member in old.items()}
            if shared and all(map(is_, members.values(), old.values())):
                pass
            elif type(part) in BY_KIND:
                new = replace(part, **members)
            elif members:
                new = members if isinstance(part, dict) else type(part)(members.values())
            done[id(part)] = part, change(new)
        return done[id(part)][1]

    return visit(value)
