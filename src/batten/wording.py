"""A message names its remedy as a keyword in Python, and as a flag on the command line.

The choice is made where the message is built, so a finished message, with the user's text in it, is never
rewritten. Build messages inside functions: a module's constant would keep one wording for both readers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_flags: ContextVar[bool] = ContextVar("batten_flags", default=False)


def uses_flags() -> bool:
    return _flags.get()


@contextmanager
def as_flags(flags: bool = True) -> Iterator[None]:
    """Word the messages that are built inside for the command line."""
    token = _flags.set(flags)
    try:
        yield
    finally:
        _flags.reset(token)


def option(keyword: str, value: str | float | bool | None = None, *, python: str | None = None) -> str:
    """`option("model", "smooth")` is `--model smooth` or `model="smooth"`; the value may be left out.

    `python` is the whole wording for Python, where that is not the flag's own name.
    """
    if not uses_flags():
        written = "" if value is None else f'"{value}"' if isinstance(value, str) else str(value)
        return python or f"{keyword}={written}"
    flag = keyword.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    if value is None:
        return f"--{flag}"
    return f"--{flag}={value}" if str(value).startswith("-") else f"--{flag} {value}"
