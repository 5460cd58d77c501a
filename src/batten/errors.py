"""Exceptions and warnings. Each message names the cause and the remedy."""

import os
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any


class BattenError(ValueError):
    """Base class of every error that batten raises on purpose."""


class InputError(BattenError):
    """The data or the settings cannot be used as they are."""


class NotFiniteError(InputError):
    """A pass over the rows met NaN or infinity."""


class OutsideDomain(InputError):
    """`values` are the columns at fault, by which a reader can find the row that the message calls `place`."""

    place: str
    values: dict[str, float]

    @staticmethod
    def at(place: str, values: dict[str, float], message: str) -> "OutsideDomain":
        error = OutsideDomain(message)
        error.place, error.values = place, values
        return error


class UnavailableError(InputError, AttributeError):
    """A method does not apply with these settings, so `hasattr` denies that it exists."""


class ModelFileError(BattenError):
    """A model file is damaged, foreign, or from a newer release."""


class DivergenceError(BattenError):
    """An iterative solver's step is too large for the data."""


class ConvergenceError(BattenError):
    """An iterative fit found no answer."""


class BattenWarning(UserWarning):
    """Base class of every warning about a doubtful result."""


class RankWarning(BattenWarning):
    """The data cannot determine every term that was asked for."""


class ConvergenceWarning(BattenWarning):
    """An iterative solver stopped before it reached the answer."""


class SelectionWarning(BattenWarning):
    """An automatic choice of complexity deserves a second look."""


class PrecisionWarning(BattenWarning):
    """A result has fewer correct digits than usual."""


_collector: ContextVar[list[BattenWarning] | None] = ContextVar("batten_warnings", default=None)
_PACKAGE = os.path.dirname(__file__) + os.sep


def warn(warning: BattenWarning) -> None:
    """Hand a warning to the innermost collector, or else show it at the caller's own line."""
    collected = _collector.get()
    if collected is not None:
        if all(str(warning) != str(other) for other in collected):
            collected.append(warning)
        return
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)


def was_raised(kind: type[BattenWarning]) -> bool:
    """Whether the innermost collector holds a warning of this kind."""
    return any(isinstance(warning, kind) for warning in _collector.get() or ())


@contextmanager
def collect_warnings() -> Iterator[list[BattenWarning]]:
    """Gather batten's warnings, each once. Unlike `catch_warnings`, this is safe across threads."""
    collected: list[BattenWarning] = []
    token = _collector.set(collected)
    try:
        yield collected
    finally:
        _collector.reset(token)


@contextmanager
def warnings_about(subject: str) -> Iterator[None]:
    """Pass warnings on with their subject in front, if the block succeeds."""
    with collect_warnings() as raised:
        yield
    for warning in raised:
        warn(type(warning)(f"{subject}: {warning}"))


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote a few items for a message."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" for a near miss, or nothing."""
    folded = {item.casefold(): item for item in known}
    close = get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def require_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value` if it is one of the named choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {listing(choices)}, not {value!r}.")
    return value


def require_count(name: str, value: Any, least: int, also: str = "") -> int:
    """Return `value` if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}{also}, not {value!r}.")
    return int(value)


def require_number(name: str, value: Any, *, zero: bool, also: str = "") -> float:
    """Return `value` if it is a finite positive number, or zero where that is allowed."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else -1.0
    if not (0 < number < float("inf") or (zero and number == 0)):
        raise InputError(
            f"{name} must be a number {'of at least' if zero else 'above'} 0{also}, not {value!r}."
        )
    return number


def require_fraction(name: str, value: Any) -> float:
    """Return `value` if it lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, not {value!r}.")
    return float(value)
