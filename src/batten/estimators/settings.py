"""An estimator's parameters as a model file holds them, solvers and splitters among them."""

import inspect
from typing import Any

import numpy as np

from batten.errors import BattenWarning, warn
from batten.estimators import solvers
from batten.store.model_file import Configured

_SOLVERS = ("BatchGD", "SGD", "PLA", "Pocket")
_SPLITTERS = [
    "KFold",
    "GroupKFold",
    "StratifiedKFold",
    "StratifiedGroupKFold",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "GroupShuffleSplit",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
    "LeaveOneOut",
    "LeavePOut",
    "LeaveOneGroupOut",
    "LeavePGroupsOut",
    "PredefinedSplit",
]


def _class_named(name: str) -> Any:
    if name in _SPLITTERS:
        from sklearn import model_selection

        return getattr(model_selection, name)
    return getattr(solvers, name) if name in _SOLVERS else None


def _arguments(value: Any, kind: type) -> dict[str, Any]:
    held = getattr(value, "cvargs", {}) | vars(value)  # the repeated splitters keep n_splits in cvargs
    return {name: _frozen(held[name]) for name in inspect.signature(kind).parameters}


def _frozen(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_frozen(item) for item in value)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _frozen(item) for key, item in value.items()}
    if value is None or isinstance(value, str | int | float | np.generic | np.ndarray):
        return value
    ancestors = type(value).__mro__ if hasattr(value, "get_params") else [type(value)]
    if kind := next((kind for kind in ancestors if _class_named(kind.__name__) is kind), None):
        return Configured(kind.__name__, _arguments(value, kind))
    warn(
        BattenWarning(
            f"A model file cannot hold the setting {value!r}, so it is saved as None. The fit is whole."
        )
    )
    return None


def frozen_settings(estimator: Any) -> tuple[str, dict[str, Any]]:
    """A user's subclass is saved as the class of batten's that it extends."""
    kind = next(kind for kind in type(estimator).__mro__ if kind.__module__.startswith("batten."))
    return kind.__name__, _arguments(estimator, kind)


def thawed(value: Any) -> Any:
    if not isinstance(value, Configured):
        return value
    return _class_named(value.name)(**{name: thawed(item) for name, item in value.settings.items()})
