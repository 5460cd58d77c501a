"""Save and load models. The tags and field names of the types below are the file format."""

import inspect
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from batten.basis.levels import Distinct
from batten.basis.polynomial import Basis
from batten.classify.fit import ClassifierFit, Separator
from batten.data.model_file import damaged, read_model, write_model
from batten.data.schema import Column, Schema
from batten.errors import BattenWarning, warn
from batten.estimators.base import Model, Record
from batten.estimators.classifier import PolynomialClassifier
from batten.estimators.grouped import Grouped
from batten.estimators.linear import LinearRegression
from batten.estimators.local import LocalRegression
from batten.estimators.polynomial import PolynomialRegression
from batten.estimators.solvers import PLA, SGD, BatchGD, Pocket
from batten.linalg.double import Double
from batten.linalg.survey import Survey
from batten.linear.cluster import Freedom
from batten.linear.fit import Covariance, GlobalFit
from batten.linear.sandwich import Wald
from batten.local.fit import LocalFit
from batten.local.window import Window
from batten.selection.assessment import Assessment
from batten.selection.rule import Contest
from batten.solvers.history import Descent
from batten.solvers.online import Online
from batten.solvers.running import Running


@dataclass(frozen=True)
class _Configured:
    """An estimator, a solver or a splitter: its class and its constructor's arguments."""

    name: str
    settings: dict[str, Any]
    record: Record | None = None


_TYPES = {
    "configured": _Configured,
    "record": Record,
    "schema": Schema,
    "column": Column,
    "basis": Basis,
    "double": Double,
    "survey": Survey,
    "global_fit": GlobalFit,
    "covariance": Covariance,
    "freedom": Freedom,
    "wald": Wald,
    "local_fit": LocalFit,
    "window": Window,
    "classifier_fit": ClassifierFit,
    "separator": Separator,
    "descent": Descent,
    "running": Running,
    "distinct": Distinct,
    "online": Online,
    "assessment": Assessment,
    "contest": Contest,
    "grouped": Grouped,
}
_OURS = {
    kind.__name__: kind
    for kind in (
        LinearRegression,
        PolynomialRegression,
        LocalRegression,
        PolynomialClassifier,
        BatchGD,
        SGD,
        PLA,
        Pocket,
    )
}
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
    return _OURS.get(name)


def _freeze(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_freeze(item) for item in value)
    if value is None or isinstance(value, str | int | float | np.generic | np.ndarray):
        return value
    ancestors = type(value).__mro__ if isinstance(value, BaseEstimator) else [type(value)]
    kind = next((kind for kind in ancestors if _class_named(kind.__name__) is kind), None)
    if kind is None:
        warn(
            BattenWarning(
                f"A model file cannot hold the setting {value!r}, so it is saved as None. The fit is whole."
            )
        )
        return None
    held = getattr(value, "cvargs", {}) | vars(value)  # the repeated splitters keep n_splits in cvargs
    return _Configured(
        kind.__name__, {name: _freeze(held[name]) for name in inspect.signature(kind).parameters}
    )


def _thaw(value: Any) -> Any:
    if not isinstance(value, _Configured):
        return value
    return _class_named(value.name)(**{name: _thaw(item) for name, item in value.settings.items()})


def _stored(model: Model | Grouped) -> _Configured | Grouped:
    if isinstance(model, Grouped):
        members: dict[str, Any] = {level: _stored(member) for level, member in model.models.items()}
        return Grouped(model.by, members)
    return replace(_freeze(model), record=model._fitted)


def _restored(stored: Any) -> Any:
    if isinstance(stored, Grouped):
        return Grouped(stored.by, {level: _restored(member) for level, member in stored.models.items()})
    model = _thaw(stored)
    model._store(stored.record)
    if len(stored.record.schema.names) != stored.record.fit.width:
        raise ValueError("the columns do not match the fit")
    return model


def save(model: Model | Grouped, path: str | os.PathLike[str]) -> None:
    write_model(path, _stored(model), _TYPES)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model written by `model.save` or `batten fit --save`, in this or any earlier release."""
    stored = read_model(path, _TYPES)
    try:
        return _restored(stored)
    except Exception as error:  # well-formed parts that do not fit together
        raise damaged(path, error) from error
