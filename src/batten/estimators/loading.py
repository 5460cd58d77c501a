"""Turn what a model file holds into the estimator that it names."""

from inspect import signature
from typing import Any, get_args

from batten.estimators.base import restored
from batten.estimators.classifier import PolynomialClassifier
from batten.estimators.linear import LinearRegression
from batten.estimators.local import LocalRegression
from batten.estimators.polynomial import PolynomialRegression
from batten.estimators.search import BattenClassifier, BattenRegressor
from batten.estimators.settings import thawed
from batten.store.model_file import Saved

AnyEstimator = (
    LinearRegression
    | PolynomialRegression
    | LocalRegression
    | PolynomialClassifier
    | BattenRegressor
    | BattenClassifier
)

_ESTIMATORS: dict[str | None, Any] = {kind.__name__: kind for kind in get_args(AnyEstimator)}


def estimator_of(saved: Saved) -> AnyEstimator:
    """The command saves all its settings, of which an estimator takes those that it has."""
    kind = _ESTIMATORS[saved.estimator]
    taken = signature(kind).parameters
    return restored(
        kind(**{name: thawed(item) for name, item in saved.settings.items() if name in taken}), saved
    )
