"""Compile a kernel with numba, or load it from a disk cache that is checked first."""

import logging
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, get_args

import numba
from numba import types
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from batten.kernels import background, intrinsics
from batten.kernels.shared import HELPERS, INTRINSICS

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# Reordered sums let reductions vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}


class _Notice(event.Listener):
    """Says why this run is slow, once in a process."""

    shown = False

    def on_start(self, _: event.Event) -> None:
        if not _Notice.shown:
            _Notice.shown = True
            logging.getLogger("batten").warning(
                "batten is compiling the numerical kernels that this job needs. Each takes a few seconds, "
                "and is kept for later runs where a cache can be written."
            )

    def on_end(self, _: event.Event) -> None:
        pass


def is_disabled() -> bool:
    """Whether NUMBA_DISABLE_JIT is set."""
    return bool(numba.config.DISABLE_JIT)


def _options(reorder: bool) -> dict[str, Any]:
    return {"error_model": "numpy", "fastmath": _REORDER if reorder else False}


def _argument_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    dtype, ndim, layout, readonly = get_args(hint)[1]
    return types.Array(getattr(types, dtype), ndim, layout, readonly=readonly)


@cache
def _callee(function: Any) -> Any:
    """What compiled code calls in place of a Python function."""
    if function in INTRINSICS:
        return intrinsic(getattr(intrinsics, function.__name__))
    if function not in HELPERS:
        return function
    internal: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(**_options(HELPERS[function]), **internal)(_linked(function))


def _linked(function: Any) -> Any:
    """A copy of the function that calls the compiled forms of its helpers."""
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        if isinstance(scope.get(name), FunctionType):
            scope[name] = _callee(scope[name])
    return FunctionType(function.__code__, scope, function.__name__, function.__defaults__)


def _checksum(files: Iterable[Path]) -> str:
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in sorted(files))):08x}"


@cache
def _sources() -> str:
    return _checksum(Path(__file__).parent.glob("*.py")) + "_" + numba.__version__.replace(".", "_")


def _load(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """Load cached code without numba's own loader, which first imports its whole compiler, for half a second.

    This uses numba's internals, so any version but the one that it was tested with takes the usual way.
    """
    if not numba.__version__.startswith("0.68."):
        dispatcher.compile(signature)
        return True
    with global_compiler_lock:
        rtsys.initialize(dispatcher.targetctx)
        found = dispatcher._cache._load_overload(signature, dispatcher.targetctx)
        if found is not None:
            dispatcher.add_overload(found)
    return found is not None


class Entry:
    """A kernel's place in the disk cache. Damaged machine code would crash the process, so each has a checksum."""

    def __init__(self, function: Callable[..., Any], reorder: bool) -> None:
        hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
        self.signature, self.options = tuple(map(_argument_type, hints)), {"nogil": True, **_options(reorder)}
        self.linked, module = _linked(function), Path(function.__code__.co_filename).stem
        # numba notices changes to the kernel's own file only, so the name covers the files of its helpers.
        self.linked.__qualname__ = f"{function.__name__}_{_sources()}"
        self.name, self.stem = f"{module}.{function.__name__}", f"{module}.{self.linked.__qualname__}"
        self.dispatcher: Any = None
        with suppress(Exception):  # there is nowhere to cache
            self.dispatcher = numba.njit(cache=True, **self.options)(self.linked)

    @property
    def _folder(self) -> Path:
        return Path(self.dispatcher.stats.cache_path)

    @property
    def _seal(self) -> Path:
        return self._folder / f"{self.stem}.crc"

    def _files(self) -> list[Path]:
        return list(self._folder.glob(f"{self.stem}-*.nb[ic]"))

    def _is_sound(self) -> bool:
        return self._seal.is_file() and self._seal.read_bytes() == _checksum(self._files()).encode()

    def load(self) -> Callable[..., Any] | None:
        """The machine code, if the cache has it."""
        with suppress(Exception):
            if self._is_sound() and _load(self.dispatcher, self.signature):
                self.dispatcher.disable_compile()
                return self.dispatcher
        return None

    def request(self) -> None:
        """Have another process compile it into the cache."""
        if self.dispatcher is not None:
            background.request(self._folder, self.name)

    def awaited(self) -> Callable[..., Any] | None:
        """The machine code, if the process that was asked for it is about to finish."""
        if self.dispatcher is not None:
            background.await_turn(self._folder, self.name)
        return self.load()

    def compile(self) -> Callable[..., Any]:
        with event.install_listener("numba:compile", _Notice()):
            try:
                for file in [] if self._is_sound() else self._files():
                    file.unlink(missing_ok=True)
                self.dispatcher.compile(self.signature)
            except Exception:  # an unusable cache; an error in the kernel itself is raised again
                return numba.njit(self.signature, **self.options)(self.linked)
        with suppress(OSError):
            self._seal.write_text(_checksum(self._files()))
        self.dispatcher.disable_compile()
        return self.dispatcher
