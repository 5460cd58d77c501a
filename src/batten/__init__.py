"""Fit lines, curves, surfaces and class boundaries: exact, fast and honest about the error.

The names in `__all__` are the public interface. Submodules are private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from batten.errors import (
    BattenError,
    BattenWarning,
    ConvergenceWarning,
    DivergenceError,
    InputError,
    ModelFileError,
    PrecisionWarning,
    RankWarning,
    SelectionWarning,
)

if TYPE_CHECKING:
    from batten.estimators.local import LocalRegression
    from batten.estimators.lift import PolynomialLift
    from batten.estimators.linear import LinearRegression
    from batten.estimators.polynomial import PolynomialRegression
    from batten.estimators.storage import load

__version__ = "0.1.0"

# Imported on first use, so that `batten --help` loads neither scikit-learn nor numba.
_HOMES = {
    "LinearRegression": "estimators.linear",
    "LocalRegression": "estimators.local",
    "PolynomialLift": "estimators.lift",
    "PolynomialRegression": "estimators.polynomial",
    "load": "estimators.storage",
}

__all__ = [
    "LocalRegression",
    "BattenError",
    "BattenWarning",
    "ConvergenceWarning",
    "DivergenceError",
    "InputError",
    "LinearRegression",
    "ModelFileError",
    "PolynomialLift",
    "PolynomialRegression",
    "PrecisionWarning",
    "RankWarning",
    "SelectionWarning",
    "load",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'batten' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"batten.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
