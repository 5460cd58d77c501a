"""What the kernels and their compiler both read, so that neither imports the other."""

from collections.abc import Callable
from typing import Any

HELPERS: dict[Callable[..., Any], bool] = {}
"""The functions that kernels may call, and whether their sums may be reordered."""

INTRINSICS: set[Callable[..., Any]] = set()

SUMS_WIDTH = 24
