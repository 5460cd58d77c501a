"""Many small fits on every core. They hold the interpreter's lock, so threads cannot share them, and forks can.

A fork needs no main guard and imports nothing. It is only ever a short cut: the caller works too, and does again
whatever a fork has not delivered because it failed, warned, hung or was killed. So the results, warnings and errors
are those of a plain loop, which is also what runs wherever forking is not safe.
"""

import gc
import mmap
import os
import pickle
import select
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO, Generic, NoReturn, TypeVar

from batten import threads
from batten.errors import BattenWarning, collect_warnings, warn

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_A_FORK = 0.04
"""Seconds of work that repay one fork."""

_MOST_FORKS = 15
_LEAST_WAIT, _PATIENCE = 2.0, 4
"""A fork's last item is awaited for so many seconds, or so many times as long as the caller's slowest took."""


def available() -> int:
    """How many forks may help. Only Linux's libraries survive a fork, and only while no other thread uses them."""
    main = threading.main_thread()
    alone = threading.current_thread() is main and all(t is main or t.daemon for t in threading.enumerate())
    safe = sys.platform == "linux" and hasattr(os, "memfd_create") and alone and not threads.in_worker()
    return min(threads.thread_count() - 1, _MOST_FORKS) if safe else 0


class _Writer(pickle.Pickler):
    """An object from before the fork has the same id in both processes, so that is all that need be sent."""

    def __init__(self, file: BinaryIO, known: Mapping[int, object]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.known = known

    def persistent_id(self, value: object) -> int | None:
        return id(value) if id(value) in self.known else None


class _Reader(pickle.Unpickler):
    def __init__(self, file: mmap.mmap, known: Mapping[int, object]) -> None:
        super().__init__(file)
        self.known = known

    def persistent_load(self, key: int) -> object:
        return self.known[key]


class _Work(Generic[Item, Result]):
    """Each process claims the next item in shared memory. Two that claim the same one only waste time."""

    def __init__(
        self, function: Callable[[Item], Result], items: Sequence[Item], known: Sequence[object]
    ) -> None:
        self.function, self.items, self.known = function, items, {id(own): own for own in known}
        self.claimed = mmap.mmap(-1, len(items))
        self.done: dict[int, tuple[Result, list[BattenWarning]]] = {}

    def claims(self) -> Iterator[int]:
        while (at := self.claimed.find(b"\0", 0)) >= 0:
            self.claimed[at] = 1
            yield at

    def one(self, at: int) -> tuple[Result, list[BattenWarning]]:
        with collect_warnings() as raised, threads.as_worker():
            return self.function(self.items[at]), raised

    def in_a_fork(self, parent: int, outbox: BinaryIO) -> NoReturn:
        """It leaves the caller's garbage, signal handlers and exit handlers alone."""
        try:
            gc.freeze()
            signal.set_wakeup_fd(-1)
            for number in signal.valid_signals():
                if callable(signal.getsignal(number)):
                    signal.signal(number, signal.SIG_DFL)
            with warnings.catch_warnings(record=True) as foreign:
                for at in self.claims():
                    outcome = self.one(at)
                    if foreign or os.getppid() != parent:
                        break
                    _Writer(outbox, self.known).dump((at, outcome))
                    outbox.flush()
        finally:
            os._exit(0)

    def fork(self, stack: ExitStack) -> tuple[int, BinaryIO]:
        """Return a pipe that closes when the fork ends, and the file that holds its results."""
        outbox, parent = stack.enter_context(os.fdopen(os.memfd_create("batten"), "w+b")), os.getpid()
        ended, alive = os.pipe()
        stack.callback(os.close, ended)
        try:
            with warnings.catch_warnings(action="ignore"):  # Python warns of any thread, even an idle one
                child = os.fork()
            if not child:
                self.in_a_fork(parent, outbox)
            stack.callback(_end, child)
        finally:
            os.close(alive)
        return ended, outbox

    def take_part(self, report: Callable[[int], None]) -> float:
        """Return the longest time that an item took. An error is met again, in its turn, by `results`."""
        longest = 0.0
        try:
            for at in self.claims():
                start = time.perf_counter()
                self.done[at] = self.one(at)
                longest = max(longest, time.perf_counter() - start)
                report(at + 1)
        except Exception:
            self.claimed[:] = b"\1" * len(self.items)
        return longest

    def collect(self, ended: int, outbox: BinaryIO, seconds: float) -> None:
        watch = select.poll()
        watch.register(ended)
        watch.poll(1000 * seconds)
        with suppress(Exception), mmap.mmap(outbox.fileno(), 0, access=mmap.ACCESS_READ) as written:
            while written.tell() < len(written):  # the last record may be cut short
                at, outcome = _Reader(written, self.known).load()
                self.done[at] = outcome

    def results(self) -> list[Result]:
        results = []
        for at, item in enumerate(self.items):
            result, raised = self.done.pop(at) if at in self.done else (self.function(item), [])
            for warning in raised:
                warn(warning)
            results.append(result)
        return results


def _end(child: int) -> None:
    with suppress(OSError):  # the program may reap its children itself
        if os.waitpid(child, os.WNOHANG)[0] == 0:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _with_forks(work: _Work[Item, Result], count: int, report: Callable[[int], None]) -> list[Result]:
    forks = list[tuple[int, BinaryIO]]()
    with threads.single_blas, ExitStack() as stack:
        with suppress(OSError, RuntimeError):  # out of memory or of processes
            forks.extend(work.fork(stack) for _ in range(count))
        seconds = max(_PATIENCE * work.take_part(report), _LEAST_WAIT)
        for fork in forks:
            work.collect(*fork, seconds)
        return work.results()


def gather(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    slow: bool = False,
    known: Sequence[object] = (),
) -> list[Result]:
    """Return `[function(item) for item in items]`. Forks help at once if items are `slow`, or else once they prove so.

    A result must survive pickling, and is all that comes back: `function` may change nothing else that matters.
    It must not use polars, whose threads a fork lacks. Results may refer to the `known` objects without copying them.
    """
    results, times, most = list[Result](), list[float](), available()
    with threads.progress() as show:

        def report(more: int) -> None:
            show((len(results) + more) / len(items))

        for done, item in enumerate(items):
            left = len(items) - done
            # The first item also pays for imports, so the quicker of the last two speaks for the rest.
            repaid = most if slow else int(min(times[-2:]) * left / _WORTH_A_FORK) if done > 1 else 0
            if count := min(most, left - 1, repaid):
                return results + _with_forks(_Work(function, items[done:], known), count, report)
            start = time.perf_counter()
            results.append(function(item))
            times.append(time.perf_counter() - start)
            report(0)
    return results
