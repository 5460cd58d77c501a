"""Decorators for kernels, which are compiled on first use, and for the NumPy twins that serve small data."""

import functools
import math
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, NamedTuple, ParamSpec, TypeAlias, TypeVar

import numpy as np

from batten.arrays import Array
from batten.kernels.shared import HELPERS, INTRINSICS

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class ArrayType(NamedTuple):
    """An argument's type. A read-only one accepts writable arrays too, so one compilation serves both."""

    dtype: str
    ndim: int
    layout: str = "C"
    readonly: bool = True


Vec: TypeAlias = Annotated[Array, ArrayType("float64", 1)]
Mat: TypeAlias = Annotated[Array, ArrayType("float64", 2)]
Cube: TypeAlias = Annotated[Array, ArrayType("float64", 3)]
Strided: TypeAlias = Annotated[Array, ArrayType("float64", 2, "A")]
Ints: TypeAlias = Annotated[Array, ArrayType("int64", 1)]
Indices: TypeAlias = Annotated[Array, ArrayType("int32", 1)]
IntMat: TypeAlias = Annotated[Array, ArrayType("int64", 2)]
OutVec: TypeAlias = Annotated[Array, ArrayType("float64", 1, readonly=False)]
OutMat: TypeAlias = Annotated[Array, ArrayType("float64", 2, readonly=False)]
OutCube: TypeAlias = Annotated[Array, ArrayType("float64", 3, readonly=False)]
OutInts: TypeAlias = Annotated[Array, ArrayType("int64", 1, readonly=False)]


@dataclass
class Policy:
    use_twins: bool = True
    """False sends all work to the kernels, so that tests reach them with small data."""

    twin_seconds: float = 2.0
    """CPU time left to the interchangeable twins: more than loading kernels costs, and far less than compiling them."""

    stand_in_seconds: float = 6.0
    """CPU time left to them for kernels that are not compiled yet. After it, waiting for the compiler is quicker."""

    waits: bool = os.environ.get("BATTEN_COMPILE") == "wait"
    """Whether this process compiles each kernel that it needs, so that a first run has the bits of later ones."""


policy = Policy()

_LOOK_SECONDS = 0.25  # between looks at the cache
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def never(*_: object) -> bool:
    return False


def until_repaid(compiling: float, seconds: Callable[..., float]) -> Callable[..., bool]:
    """Let a twin stand in until it has cost about what compiling does. `seconds` estimates a call's cost from
    its arguments: a count, unlike a clock, gives every run one result."""

    def bearable(*arguments: Any) -> bool:
        nonlocal compiling
        cost = seconds(*arguments)
        compiling -= cost * (affordable := cost <= compiling)
        return affordable

    return bearable


class Kernel(Generic[Arguments, Result]):
    """A function that is compiled for the one signature in its annotations, unless its twin serves the call.

    A twin serves small calls, and stands in for larger ones while another process compiles the kernel.
    """

    def __init__(self, function: Callable[Arguments, Result], reorder: bool) -> None:
        functools.update_wrapper(self, function)
        self.function, self.reorder = function, reorder
        self.plain: Callable[..., Result] = function
        self._is_small: Callable[..., bool] = never
        self._can_stand_in: Callable[..., bool] = never
        self._interchangeable = False
        self._compiled: Callable[..., Result] | None = None
        self._next_look = 0.0

    def twin(
        self,
        small: Callable[..., bool] = never,
        interchangeable: bool = True,
        bearable: Callable[..., bool] = lambda *_: True,
    ) -> Callable[[Function], Function]:
        """Register the NumPy function that serves whenever `small(*arguments)` holds, and stands in if `bearable` does.

        An interchangeable twin gives the kernel's bits, or its double-double value. It retires once numba is
        loaded or would have paid for itself. Any other twin rounds differently, so it is chosen by size alone, and
        one that stands in does so for as long as it is bearable. A result never depends on when a compiler finishes.
        """

        def register(function: Function) -> Function:
            self.plain, self._interchangeable = function, interchangeable
            self._is_small, self._can_stand_in = small, bearable
            return function

        return register

    @functools.cached_property
    def _entry(self) -> Any:
        """None under NUMBA_DISABLE_JIT."""
        from batten.kernels import compiler

        policy.twin_seconds = 0.0
        return None if compiler.is_disabled() else compiler.Entry(self.function, self.reorder)

    def _load(self) -> Callable[..., Result] | None:
        return self._compiled or (self._entry.load() if self._entry else self._run_plain)

    @property
    def compiled(self) -> Callable[..., Result]:
        if self._compiled is None:
            with _lock:
                self._compiled = (
                    self._load() or (self._next_look and self._entry.awaited()) or self._entry.compile()
                )
        assert self._compiled is not None
        return self._compiled

    def prepare(self) -> None:
        """Load the kernel if it is in the cache, and else have it compiled meanwhile."""
        if self._compiled is not None or policy.waits or time.monotonic() < self._next_look:
            return
        with _lock:
            if time.monotonic() >= self._next_look:
                self._compiled = self._load()
                if self._compiled is None and not self._next_look:
                    self._entry.request()
                self._next_look = time.monotonic() + _LOOK_SECONDS if self._interchangeable else math.inf

    def _run_plain(self, *arguments: Any) -> Result:
        with np.errstate(all="ignore"):  # compiled code raises no warnings either
            return self.plain(*arguments)

    def _timed_plain(self, arguments: tuple[Any, ...]) -> tuple[Result, float]:
        start = time.thread_time()
        return self._run_plain(*arguments), self._interchangeable * (time.thread_time() - start)

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        retired = self._interchangeable and policy.twin_seconds <= 0
        if not retired and policy.use_twins and self._is_small(*arguments):
            result, seconds = self._timed_plain(arguments)
            policy.twin_seconds -= seconds
            return result
        if self._compiled is None and policy.use_twins and not policy.waits:
            patient = policy.stand_in_seconds > 0 or not self._interchangeable
            if patient and self._can_stand_in(*arguments):
                self.prepare()
                if self._compiled is None:
                    result, seconds = self._timed_plain(arguments)
                    policy.stand_in_seconds -= seconds
                    return result
        return self.compiled(*arguments)


def kernel(function: Callable[Arguments, Result]) -> Kernel[Arguments, Result]:
    """An entry point with strict IEEE arithmetic."""
    return Kernel(function, False)


def fast_kernel(function: Callable[Arguments, Result]) -> Kernel[Arguments, Result]:
    """An entry point whose sums may be reordered."""
    return Kernel(function, True)


def helper(function: Function) -> Function:
    """A function that kernels may call, with strict arithmetic whatever its caller's. Twins call it as it is."""
    HELPERS[function] = False
    return function


def fast_helper(function: Function) -> Function:
    """A function that kernels may call, whose sums may be reordered."""
    HELPERS[function] = True
    return function


def intrinsic(function: Function) -> Function:
    """A function that compiled code replaces with the instructions of its namesake in `intrinsics`."""
    INTRINSICS.add(function)
    return function
