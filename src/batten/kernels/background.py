"""Compile kernels in a process of their own, while their twins do the work.

The queue is a set of empty files in the kernels' cache, so any number of processes share one compiler. It runs at
the lowest priority, may outlive the program that started it by a few seconds, and ends when the queue is empty.
"""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

_LOCK = "compiler.lock"
_STALE_SECONDS = 60
"""A lock that nobody has touched for so long has lost its compiler."""

_MOST_WAIT = 3.0  # seconds: on a busy machine the compiler hardly runs


def _queue(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.wanted"), key=lambda file: file.stat().st_mtime_ns)


def _take_lock(folder: Path) -> bool:
    lock = folder / _LOCK
    with suppress(FileNotFoundError):
        if abs(time.time() - lock.stat().st_mtime) > _STALE_SECONDS:
            lock.unlink()
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _start(folder: Path) -> None:
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(folder)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
        process_group=0,
        creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),
    )
    if hasattr(os, "setpriority"):
        os.setpriority(os.PRIO_PROCESS, process.pid, 19)
    threading.Thread(target=process.wait, daemon=True).start()


def request(folder: Path, name: str) -> None:
    """Queue the kernel `module.function`. An application that embeds Python has no interpreter to start."""
    if getattr(sys, "frozen", False) or not Path(sys.executable or "").name.lower().startswith("python"):
        return
    with suppress(OSError, RuntimeError):
        (folder / f"{name}.wanted").touch()
        if _take_lock(folder):
            _start(folder)


def await_turn(folder: Path, name: str) -> None:
    """Wait a little for a kernel that the compiler is at work on, which is quicker than starting afresh."""
    deadline = time.monotonic() + _MOST_WAIT
    with suppress(OSError):  # the queue has moved on
        while (
            time.monotonic() < deadline
            and abs(time.time() - (folder / _LOCK).stat().st_mtime) < _STALE_SECONDS
            and [file.stem for file in _queue(folder)[:1]] == [name]
        ):
            time.sleep(0.05)


def serve(folder: Path) -> None:
    """Compile what is wanted, oldest first. The caller has taken the lock."""
    while True:
        while wanted := _queue(folder):
            (folder / _LOCK).touch()
            with suppress(Exception):  # whoever needs the kernel will meet the same error
                module, function = wanted[0].stem.split(".")
                _ = getattr(import_module(f"batten.kernels.{module}"), function).compiled
            wanted[0].unlink(missing_ok=True)
        (folder / _LOCK).unlink(missing_ok=True)
        if not (any(folder.glob("*.wanted")) and _take_lock(folder)):  # a request may have just met the lock
            return


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
