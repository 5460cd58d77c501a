"""The command as a process: its standard streams, and the signals that end it."""

import io
import os
import signal
import sys
from contextlib import suppress

from batten.data.atomic import NamedOutput, remove_unfinished

STANDARD_OUTPUT = "standard output"


def prepare_streams() -> None:
    """Give redirected output a buffer of its own: under PYTHONUNBUFFERED, Python ignores a short write."""
    if sys.stdout is None:  # closed by the caller
        sys.stdout = io.TextIOWrapper(io.BytesIO())
    elif sys.__stdout__ and sys.stdout is sys.__stdout__ and not sys.__stdout__.isatty():
        plain = sys.__stdout__
        buffer = io.BufferedWriter(NamedOutput(plain.fileno(), STANDARD_OUTPUT))
        sys.stdout = io.TextIOWrapper(buffer, plain.encoding, line_buffering=plain.write_through)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")


def abandon_output() -> None:
    """Drop what standard output still holds, which Python would try to write again at exit."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _end(number: int, _: object) -> None:
    remove_unfinished()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process ignores a signal that it does not handle


def tidy_on_termination() -> None:
    """Remove temporary files when told to stop. A signal that is ignored, as under nohup, stays so."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), _end)
