"""Fixed pieces of work on a thread pool, delivered in order.

The pieces never depend on the number of threads, so neither does any result. The pool lives for one
call only, which keeps it safe across `fork`.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from operator import call
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

on_progress: ContextVar[Callable[[float], None] | None] = ContextVar("batten_progress", default=None)
"""Called with the finished share of the outermost piece of long work."""

_in_worker: ContextVar[bool] = ContextVar("batten_worker", default=False)
_abandoned: ContextVar[threading.Event | None] = ContextVar("batten_abandoned", default=None)


def thread_count() -> int:
    """Threads to use: BATTEN_NUM_THREADS, else OMP_NUM_THREADS (which joblib sets), else every core."""
    for variable in ("BATTEN_NUM_THREADS", "OMP_NUM_THREADS"):
        value = os.environ.get(variable, "")
        if value.isdigit() and int(value) > 0:
            return int(value)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _blas() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy ships a BLAS of its own, which must be loaded to be found)

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _SingleBlas:
    """Holds BLAS to one thread for as long as any caller, on any thread, is inside. A worker's owner already is."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._held: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        if _in_worker.get():
            return
        with self._lock:
            if self._users == 0:
                self._held = [(own, count) for own in _blas() if (count := own.get_num_threads()) != 1]
                for own, _ in self._held:
                    own.set_num_threads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        if _in_worker.get():
            return
        with self._lock:
            self._users -= 1
            if self._users == 0:
                for own, count in self._held:
                    own.set_num_threads(count)


single_blas = _SingleBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_blas.reset)


@contextmanager
def progress() -> Iterator[Callable[[float], None]]:
    """Claim the progress display, so that work nested inside does not report as well."""
    report = on_progress.get()
    token = on_progress.set(None)
    try:
        yield report or (lambda share: None)
    finally:
        on_progress.reset(token)


def in_worker() -> bool:
    return _in_worker.get()


@contextmanager
def as_worker() -> Iterator[None]:
    """The other cores are busy, so work inside stays on this one."""
    token = _in_worker.set(True)
    try:
        yield
    finally:
        _in_worker.reset(token)


def _work(function: Callable[[Item], Result], item: Item, abandoned: threading.Event) -> Result:
    _in_worker.set(True)
    _abandoned.set(abandoned)
    return function(item)


def run(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    deliver: Callable[[Result], object] = lambda result: None,
) -> None:
    """Apply `function` to every item in parallel and pass the results to `deliver` in order."""
    workers = 1 if len(items) < 2 or _in_worker.get() else min(thread_count(), len(items))
    with single_blas, progress() as report:
        if workers == 1:
            abandoned = _abandoned.get()
            for done, item in enumerate(items, 1):
                if abandoned is not None and abandoned.is_set():
                    raise KeyboardInterrupt
                deliver(function(item))
                report(done / len(items))
            return
        pool, abandoned = ThreadPoolExecutor(workers), threading.Event()
        pending: deque[Future[Result]] = deque()
        submitted = 0
        try:
            for done in range(1, len(items) + 1):
                while submitted < len(items) and len(pending) < 2 * workers:
                    pending.append(
                        pool.submit(copy_context().run, _work, function, items[submitted], abandoned)
                    )
                    submitted += 1
                deliver(pending.popleft().result())
                report(done / len(items))
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)


def gather(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `[function(item) for item in items]`, computed in parallel."""
    results: list[Result] = []
    run(function, items, results.append)
    return results


def both(one: Callable[[], Item], other: Callable[[], Result]) -> tuple[Item, Result]:
    """Do two jobs at once."""
    jobs: list[Callable[[], Any]] = [one, other]
    first, second = gather(call, jobs)
    return first, second


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Yield the items, none of them None, while another thread makes the next one."""
    context = copy_context()

    def following() -> Item | None:
        return context.run(lambda: next(items, None))

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(following)
        while (item := coming.result()) is not None:
            coming = pool.submit(following)
            yield item
