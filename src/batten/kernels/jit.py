"""Decorators for kernels, which are compiled on first use, and for the NumPy twins that serve small data."""

import functools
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


policy = Policy()

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Kernel(Generic[Arguments, Result]):
    """A function that is compiled for the one signature in its annotations, unless its twin serves the call."""

    def __init__(self, function: Callable[Arguments, Result], reorder: bool) -> None:
        functools.update_wrapper(self, function)
        self.function, self.reorder = function, reorder
        self.plain: Callable[..., Result] = function
        self._is_small: Callable[..., bool] | None = None
        self._interchangeable = False
        self._compiled: Callable[..., Result] | None = None

    def twin(
        self, small: Callable[..., bool], interchangeable: bool = True
    ) -> Callable[[Function], Function]:
        """Register the NumPy function that serves whenever `small(*arguments)` holds.

        An interchangeable twin gives the kernel's bits, or its double-double value. It retires once numba is
        loaded or would have paid for itself. Any other twin rounds differently, so it is chosen by size alone,
        and a result never depends on what the process did before.
        """

        def register(function: Function) -> Function:
            self.plain, self._is_small, self._interchangeable = function, small, interchangeable
            return function

        return register

    @property
    def compiled(self) -> Callable[..., Result]:
        if self._compiled is None:
            with _lock:
                from batten.kernels import compiler

                policy.twin_seconds = 0.0
                self._compiled = self._compiled or (
                    self._run_plain if compiler.is_disabled() else compiler.build(self.function, self.reorder)
                )
        return self._compiled

    def _run_plain(self, *arguments: Any) -> Result:
        with np.errstate(all="ignore"):  # compiled code raises no warnings either
            return self.plain(*arguments)

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        retired = self._interchangeable and policy.twin_seconds <= 0
        if retired or not (policy.use_twins and self._is_small and self._is_small(*arguments)):
            return self.compiled(*arguments)
        start = time.thread_time()
        result = self._run_plain(*arguments)
        if self._interchangeable:
            policy.twin_seconds -= time.thread_time() - start
        return result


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
