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

from batten.kernels import intrinsics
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


def _load_quickly(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """Load cached code without numba's own loader, which first imports its whole compiler, for half a second.

    This uses numba's internals, so it serves only the version that it was tested with.
    """
    if not numba.__version__.startswith("0.68."):
        return False
    with global_compiler_lock:
        rtsys.initialize(dispatcher.targetctx)
        found = dispatcher._cache._load_overload(signature, dispatcher.targetctx)
        if found is not None:
            dispatcher.add_overload(found)
    return found is not None


def _through_cache(function: Any, signature: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Load or compile. Damaged machine code would crash the process, so an entry must match its checksum."""
    dispatcher: Any = numba.njit(cache=True, **options)(function)
    folder = Path(dispatcher.stats.cache_path)
    entry = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}"
    pattern, seal = f"{entry}-*.nb[ic]", folder / f"{entry}.crc"
    sound = seal.is_file() and seal.read_bytes() == _checksum(folder.glob(pattern)).encode()
    if not sound:
        for file in folder.glob(pattern):
            file.unlink(missing_ok=True)
    if not (sound and _load_quickly(dispatcher, signature)):
        dispatcher.compile(signature)
        with suppress(OSError):
            seal.write_text(_checksum(folder.glob(pattern)))
    dispatcher.disable_compile()
    return dispatcher


def build(function: Callable[..., Any], reorder: bool) -> Callable[..., Any]:
    """Return a kernel's machine code, for the signature in its annotations."""
    hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
    signature, options = tuple(map(_argument_type, hints)), {"nogil": True, **_options(reorder)}
    linked = _linked(function)
    # numba notices changes to the kernel's own file only, so the entry's name covers the files of its helpers.
    linked.__qualname__ = f"{function.__name__}_{_checksum(Path(__file__).parent.glob('*.py'))}"
    with event.install_listener("numba:compile", _Notice()):
        try:
            return _through_cache(linked, signature, options)
        except Exception:  # an unusable cache; an error in the kernel itself is raised again below
            return numba.njit(signature, **options)(linked)
