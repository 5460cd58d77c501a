"""Fit lines, curves, surfaces and class boundaries: exact, fast and honest about the error.

The names in `__all__` are the public interface. Submodules are private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from batten.errors import (
    BattenError,
    BattenWarning,
    ConvergenceError,
    ConvergenceWarning,
    DivergenceError,
    InputError,
    ModelFileError,
    PrecisionWarning,
    RankWarning,
    SelectionWarning,
)
from batten.version import VERSION

if TYPE_CHECKING:
    from batten.api.door import fit
    from batten.api.fit import Fit
    from batten.api.holdout import Holdout
    from batten.estimators.assess import assess, compare
    from batten.estimators.classifier import PolynomialClassifier
    from batten.estimators.lift import PolynomialLift
    from batten.estimators.linear import LinearRegression
    from batten.estimators.local import LocalRegression
    from batten.estimators.polynomial import PolynomialRegression
    from batten.estimators.search import BattenClassifier, BattenRegressor
    from batten.estimators.solvers import PLA, SGD, BatchGD, Pocket
    from batten.loading import load
    from batten.seaborn_stat import Smooth
    from batten.selection.vc import n_terms, vc_bound, vc_sample_size

__version__ = VERSION

# Imported on first use, so that `batten --help` loads neither scikit-learn nor numba.
_HOMES = {
    "BatchGD": "estimators.solvers",
    "BattenClassifier": "estimators.search",
    "BattenRegressor": "estimators.search",
    "Fit": "api.fit",
    "Holdout": "api.holdout",
    "LinearRegression": "estimators.linear",
    "LocalRegression": "estimators.local",
    "PLA": "estimators.solvers",
    "Pocket": "estimators.solvers",
    "PolynomialClassifier": "estimators.classifier",
    "PolynomialLift": "estimators.lift",
    "PolynomialRegression": "estimators.polynomial",
    "SGD": "estimators.solvers",
    "Smooth": "seaborn_stat",
    "assess": "estimators.assess",
    "compare": "estimators.assess",
    "fit": "api.door",
    "load": "loading",
    "n_terms": "selection.vc",
    "vc_bound": "selection.vc",
    "vc_sample_size": "selection.vc",
}

__all__ = [
    "PLA",
    "SGD",
    "BatchGD",
    "BattenClassifier",
    "BattenError",
    "BattenRegressor",
    "BattenWarning",
    "ConvergenceError",
    "ConvergenceWarning",
    "DivergenceError",
    "Fit",
    "Holdout",
    "InputError",
    "LinearRegression",
    "LocalRegression",
    "ModelFileError",
    "Pocket",
    "PolynomialClassifier",
    "PolynomialLift",
    "PolynomialRegression",
    "PrecisionWarning",
    "RankWarning",
    "SelectionWarning",
    "Smooth",
    "assess",
    "compare",
    "fit",
    "load",
    "n_terms",
    "vc_bound",
    "vc_sample_size",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'batten' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"batten.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
