"""BattenRegressor and BattenClassifier: `batten.fit` behind scikit-learn's interface."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin, is_classifier

from batten.answers.dominance import watched
from batten.answers.screening import screened
from batten.api.formulas import formula_inputs
from batten.api.preparing import prepared
from batten.api.recipe import SEARCHES, Recipe
from batten.api.using import Exporting, Regressing
from batten.data.checks import Encoded, is_lazy
from batten.data.column_sample import has_names
from batten.data.columns import as_frame
from batten.data.files.numbering import Lines
from batten.data.labelled import LabelledArray
from batten.data.sizes import require_sizes
from batten.data.training import Data
from batten.estimators.base import Classifier, Estimator, PairedScore
from batten.models.result import Result
from batten.selection.filling.searching import as_fitted
from batten.selection.spec import Spec

_NAMING = ("curve", "start", "bounds", "fixed", "tolerance")
"""The parameters that name a model, which then takes no gaps."""


class _Search(Estimator):
    _kept_cells = 2e7

    def _recipe(self) -> Recipe:
        settings = self.get_params(deep=False)
        return Recipe.of(settings.pop("model"), **settings).settled(is_classifier(self))

    def _spec(self) -> Spec:
        return self._recipe().spec()

    def _result_of(self, spec: Spec, data: Data) -> Result:
        require_sizes(data, self._recipe().scales_inputs)
        recipe, data, remarks = prepared(self._recipe(), data, Lines())
        result = (recipe.spec() if remarks else spec).fit(data)
        result = screened(watched(result, as_fitted(result, data)))
        return replace(result, remarks=(*remarks, *result.remarks))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        plain = self.formula is None and self.degree is None and self.model in SEARCHES
        tags.input_tags.allow_nan = plain and all(getattr(self, name, None) is None for name in _NAMING)
        return tags

    def _data(self, X: Any, y: Any, sample_weight: Any, groups: Any, **options: Any) -> Data:
        if self.formula is not None:
            X = np.asarray(X) if isinstance(X, LabelledArray) else X  # a formula calls its columns x0, x1, …
            X = formula_inputs(X, self._recipe().settings["formula"])
        return super()._data(X, y, sample_weight, groups, ordered=True, coded=self._recipe().is_search)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to X, an array or a frame. Rows with the same value in `groups` share a fold."""
        super().fit(X, y, sample_weight, groups)
        result = self._result
        frame = None if self.formula is None else as_frame(getattr(X, "_meta", None) if is_lazy(X) else X)
        if frame is not None and has_names(frame) and len(frame.columns) > result.schema.count:
            given = {"columns_given": list(map(str, frame.columns))}
            self._keep(replace(result, provenance=result.provenance | given), self._origin)
        return self

    def _all_rows(self, X: Any) -> Encoded:
        """An array may hold every column that `fit` was given, or only those that the formula reads."""
        given = self._fitted.provenance.get("columns_given", ())
        if given and isinstance(X, np.ndarray | list):
            table = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
            if table.shape[1:] == (len(given),):
                X = table[:, [given.index(column.name) for column in self._fitted.schema.columns]]
        return super()._all_rows(X)


class BattenRegressor(PairedScore, RegressorMixin, Regressing, Exporting, _Search):
    """Find the equation for y. The parameters are the keywords of `batten.fit`, and `result_` is its `Fit`.

    The attributes are those of the kind of model that was chosen: `coef_` follows `result_.coefficients`.
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        model: str = "auto",
        prefer: str = "simple",
        degree: int | str | None = None,
        curve: str | None = None,
        start: Any = None,
        bounds: Any = None,
        fixed: Any = None,
        loss: str = "squared",
        quantile: float | None = None,
        shape: str | None = None,
        tolerance: float | None = None,
        covariance: str = "auto",
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.formula = formula
        self.model = model
        self.prefer = prefer
        self.degree = degree
        self.curve = curve
        self.start = start
        self.bounds = bounds
        self.fixed = fixed
        self.loss = loss
        self.quantile = quantile
        self.shape = shape
        self.tolerance = tolerance
        self.covariance = covariance
        self.cv = cv
        self.random_state = random_state


class BattenClassifier(Classifier, _Search):
    """Find the equation for the classes of y. The parameters are the keywords of `batten.fit`."""

    def __init__(
        self,
        formula: str | None = None,
        *,
        model: str = "auto",
        prefer: str = "simple",
        degree: int | str | None = None,
        class_weight: Any = None,
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.formula = formula
        self.model = model
        self.prefer = prefer
        self.degree = degree
        self.class_weight = class_weight
        self.cv = cv
        self.random_state = random_state
