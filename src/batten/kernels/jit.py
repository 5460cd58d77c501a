"""Decorators that compile a kernel on its first call, for the one signature in its annotations."""

import functools
import logging
import os
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar, cast, get_args

import numba
from numba import types
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

from batten.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# A read-only argument accepts writable arrays too, so one compilation serves both.
Vec: TypeAlias = Annotated[Array, types.Array(types.float64, 1, "C", readonly=True)]
Mat: TypeAlias = Annotated[Array, types.Array(types.float64, 2, "C", readonly=True)]
Cube: TypeAlias = Annotated[Array, types.Array(types.float64, 3, "C", readonly=True)]
Strided: TypeAlias = Annotated[Array, types.Array(types.float64, 2, "A", readonly=True)]
Ints: TypeAlias = Annotated[Array, types.Array(types.int64, 1, "C", readonly=True)]
Indices: TypeAlias = Annotated[Array, types.Array(types.int32, 1, "C", readonly=True)]
IntMat: TypeAlias = Annotated[Array, types.Array(types.int64, 2, "C", readonly=True)]
OutVec: TypeAlias = Annotated[Array, types.Array(types.float64, 1, "C")]
OutMat: TypeAlias = Annotated[Array, types.Array(types.float64, 2, "C")]
OutCube: TypeAlias = Annotated[Array, types.Array(types.float64, 3, "C")]
OutInts: TypeAlias = Annotated[Array, types.Array(types.int64, 1, "C")]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# Reordered sums let reductions vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class _Notice(event.Listener):
    """Says once why the first run is slow."""

    shown = False

    def on_start(self, _: event.Event) -> None:
        if not _Notice.shown:
            _Notice.shown = True
            logging.getLogger("batten").warning(
                "batten is compiling its numerical kernels for this machine. This takes a few seconds, once."
            )

    def on_end(self, _: event.Event) -> None:
        pass


def _helper_digest(function: Callable[..., Any]) -> int:
    """Checksum the files of the helpers in reach, since numba's cache watches the kernel's file only."""
    helpers = [value for value in function.__globals__.values() if isinstance(value, Dispatcher)]
    files = sorted({Path(item.py_func.__code__.co_filename) for item in helpers})
    return zlib.crc32(b"".join(file.read_bytes() for file in files if file.is_file()))


def _cached(function: Callable[..., Any], signature: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Load compiled code, or give None. numba's own loader first imports its whole compiler, for half a second.

    This leans on numba's internals, so it serves only the version that it was tested with.
    """
    if not numba.__version__.startswith("0.68."):
        return None
    dispatcher: Any = numba.njit(cache=True, **options)(function)
    with global_compiler_lock:
        rtsys.initialize(dispatcher.targetctx)
        found = dispatcher._cache._load_overload(signature, dispatcher.targetctx)
        if found is None:
            return None
        dispatcher.add_overload(found)
    dispatcher.disable_compile()
    return dispatcher


def _compile(function: Callable[..., Any], fastmath: set[str] | bool) -> Callable[..., Any]:
    hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
    signature = tuple(_SCALARS.get(hint) or get_args(hint)[1] for hint in hints)
    function.__qualname__ = f"{function.__name__}_{_helper_digest(function):08x}"
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    with event.install_listener("numba:compile", _Notice()):
        try:
            return _cached(function, signature, options) or numba.njit(signature, cache=True, **options)(
                function
            )
        except (RuntimeError, OSError):  # no writable cache folder
            return numba.njit(signature, **options)(function)


def _lazy(function: Function, fastmath: set[str] | bool) -> Function:
    compiled: Callable[..., Any] | None = None

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            with _lock:
                compiled = compiled or _compile(function, fastmath)
        return compiled(*arguments)

    return cast(Function, call)


def kernel(function: Function) -> Function:
    """An entry point with strict IEEE arithmetic."""
    return _lazy(function, False)


def fast_kernel(function: Function) -> Function:
    """An entry point whose sums may be reordered."""
    return _lazy(function, _REORDER)


def _helper(function: Function, fastmath: set[str] | bool) -> Function:
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", fastmath=fastmath, **options)(function))


def helper(function: Function) -> Function:
    """A function that only kernels call, with strict arithmetic whatever its caller's."""
    return _helper(function, False)


def fast_helper(function: Function) -> Function:
    """A function that only kernels call, whose sums may be reordered."""
    return _helper(function, _REORDER)
