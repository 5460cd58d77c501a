"""What every estimator shares: its parameters make a Spec, and the Spec's result gives its attributes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import column_or_1d
from sklearn.utils.metaestimators import available_if

from batten.api.fit import Fit
from batten.api.origin import Origin, run
from batten.api.using import Classifying, Exporting, FittedModel, Regressing, result_of
from batten.data.checks import check_seed
from batten.data.lazy import paired, require_paired, training_data
from batten.data.sizes import require_sizes
from batten.data.training import Data
from batten.errors import BattenError, collect_warnings, warn
from batten.estimators.settings import frozen_settings
from batten.models.base import PER_TARGET
from batten.models.result import Result
from batten.rows import Chunk
from batten.selection.spec import Spec
from batten.store.model_file import Saved


class Estimator(FittedModel, BaseEstimator, ABC):
    _kept_cells: ClassVar[float] = 100_000
    """Up to this size a copy of the rows is kept, from which `result_.error` is found on first use."""

    # Like scikit-learn's group splitters, a model asks for groups without being told to.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    @abstractmethod
    def _spec(self) -> Spec: ...

    def _from_parameters(self, kind: Any) -> Any:
        return kind(
            **{field.name: getattr(self, field.name) for field in fields(kind) if field.name in vars(self)}
        )

    def _data(self, X: Any, y: Any, sample_weight: Any, groups: Any, **options: Any) -> Data:
        intercept = bool(getattr(self, "fit_intercept", True))
        return training_data(X, y, sample_weight, groups, is_classifier(self), intercept, **options)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to X, an array or a frame. Rows with the same value in `groups` share a fold."""
        require_paired(X, y=y, sample_weight=sample_weight, groups=groups)
        data, spec = self._data(X, y, sample_weight, groups), self._spec()
        rows = data.rows
        kept = rows.copy() if isinstance(rows, Chunk) and rows.X.size <= self._kept_cells else None
        seed = getattr(self, "random_state", 0)
        origin = Origin.of(
            spec,
            None if kept is None else replace(data, rows=kept),
            getattr(self, "cv", None),
            check_seed(seed) if isinstance(seed, int) else 0,
        )
        return self._learn(lambda: self._result_of(spec, data), origin)

    def _result_of(self, spec: Spec, data: Data) -> Result:
        require_sizes(data, scaled=True)
        return spec.fit(data)

    def _learn(self, work: Callable[[], Result], origin: Origin) -> Self:
        with collect_warnings() as raised:
            result = run(work)
        self._keep(replace(result, provenance=origin.provenance(result, {})), origin)
        for warning in raised:
            warn(warning)
        return self

    def _keep(self, result: Result, origin: Origin | None) -> None:
        for name in [name for name in vars(self) if name.endswith("_") or name == "_fit_object"]:
            delattr(self, name)
        self._result, self._origin, model = result, origin, result.model
        found = model.estimates(result.schema) | model.attributes(result.schema)
        if result.classes is not None:
            found["classes_"] = result.classes
        elif result.flat:
            found |= {
                name: value[0] if value.ndim > 1 else float(value[0])
                for name, value in found.items()
                if name in PER_TARGET
            }
        if (descent := result.descent) is not None:
            found |= {"history_": descent.history(result.flat), "converged_": descent.converged}
            found |= {"n_iter_": descent.iterations, "n_updates_": descent.updates}
        names = result.provenance.get("columns_given") or [
            column.name for column in result.schema.table.columns
        ]
        if result.schema.named:
            found["feature_names_in_"] = np.array(names, dtype=object)
        self.__dict__.update(
            found, n_features_in_=len(names) or result.schema.table.count, ladder_=result.ladder
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "_result" in vars(self)

    @property
    def _fitted(self) -> Result:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._result

    @property
    def result_(self) -> Fit:
        """The fitted model as a `batten.Fit`."""
        if "_fit_object" not in vars(self):
            self._fit_object = Fit(self._fitted, self._origin)
        return self._fit_object

    def _saved(self) -> Saved:
        result, (name, settings) = self._with_provenance(), frozen_settings(self)
        plain = {key: value for key, value in settings.items() if isinstance(value, str | int | float | None)}
        return Saved(name, settings, replace(result, provenance=result.provenance | {"settings": plain}))

    def _to_save(self) -> Saved:
        fit = self.result_
        with collect_warnings(), suppress(BattenError):  # the rows were not kept, or cannot be split
            _ = fit.error
        found = result_of(fit)
        return replace(self._saved(), assessed={"error": found.error, "held_classes": found.held_classes})

    def _restore(self, saved: Saved) -> None:
        """Attributes that a subclass has added are kept."""
        added = {name: value for name, value in vars(self).items() if name.endswith("_")}
        self._keep(saved.result, None)
        self.__dict__.update(added | self.__dict__)
        self._fit_object = Fit(saved.with_error)


class PairedScore:
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² for a regression, and the share of right classes for a classifier, as in scikit-learn."""
        return super().score(*paired(X, y=y, sample_weight=sample_weight))  # type: ignore[misc]


class Regressor(PairedScore, MultiOutputMixin, RegressorMixin, Regressing, Estimator):
    pass


def _has_probabilities(model: Any) -> bool:
    if model.__sklearn_is_fitted__():
        return result_of(model).model.has_probabilities
    return getattr(model, "solver", "logistic") == "logistic"


class Classifier(PairedScore, ClassifierMixin, Classifying, Exporting, Estimator):
    predict_log_proba = available_if(_has_probabilities)(Classifying.predict_log_proba)
    predict_proba = available_if(_has_probabilities)(Classifying.predict_proba)

    def _data(self, X: Any, y: Any, sample_weight: Any, groups: Any, **options: Any) -> Data:
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            column_or_1d(y, warn=True)
        return super()._data(X, y, sample_weight, groups, **options)


Restored = TypeVar("Restored", bound=Estimator)


def spec_and_data(model: Estimator, X: Any, y: Any, weights: Any, groups: Any) -> tuple[Spec, Data]:
    return model._spec(), model._data(X, y, weights, groups)


def restored(model: Restored, saved: Saved) -> Restored:
    model._restore(saved)
    return model
