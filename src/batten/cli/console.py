"""Standard error: notices, warnings, the progress bar, and one message for bad input."""

import errno
import json
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from batten.cli.process import STANDARD_OUTPUT, abandon_output
from batten.errors import BattenError, collect_warnings
from batten.wording import as_flags

_QUIET_SECONDS = 1.0
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def say(kind: str, text: str) -> None:
    from batten.tables import printable

    print(f"{kind}: {printable(text)}", file=sys.stderr)


def print_json(value: dict[str, Any]) -> None:
    from batten.present.json_object import plain

    print(json.dumps(plain(value), indent=2))


def print_equation(text: str) -> None:
    """Into a file or a pipe as UTF-8, whatever the locale, since code must spell names and levels exactly."""
    from batten.tables import printable

    if not sys.stdout.isatty():
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode(errors="backslashreplace") + b"\n")
        return
    safe = re.sub(r"[^\t\n]+", lambda part: printable(part[0]), text)
    print(safe)
    if safe.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding) != text:
        say("Warning", "This terminal cannot show every character. Send the equation to a file with `>`.")


@contextmanager
def progress_bar(task: str, shown: bool = True) -> Iterator[None]:
    """Show a bar on a terminal, once the work has proved long. It starts again with every pass."""
    if not (shown and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    from batten.threads import on_progress

    columns = (task, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    line, timer = bar.add_task(task, total=None), threading.Timer(_QUIET_SECONDS, bar.start)
    token = on_progress.set(lambda share: bar.update(line, total=1.001, completed=share))
    timer.daemon = True  # or nothing would fork
    timer.start()
    try:
        yield
    finally:
        on_progress.reset(token)
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()


@contextmanager
def failures_reported() -> Iterator[None]:
    """Turn bad input or a failed write into one message and exit status 2."""
    try:
        yield
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise SystemExit(130) from None
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        abandon_output()
        raise SystemExit(141) from None
    except (BattenError, OSError, MemoryError) as error:
        if isinstance(error, OSError) and error.filename == STANDARD_OUTPUT:
            abandon_output()
        say("Error", _explained(error))
        raise SystemExit(2) from None


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Report a failure, or else print each warning once."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        with as_flags(), failures_reported(), collect_warnings() as raised:
            command(**arguments)
        for warning in raised:
            say("Warning", str(warning))

    return run


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Memory ran out. Use fewer rows or columns, or a lower degree."
    if isinstance(error, OSError) and error.filename:
        full = error.errno in _NO_ROOM
        remedy = (
            "Free some space, or write somewhere else." if full else "Check the path and its permissions."
        )
        return f"{error.filename}: {error.strerror}. {remedy}"
    return str(error)
