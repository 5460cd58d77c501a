"""What LinearRegression and PolynomialRegression share: `partial_fit`."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from batten.api.origin import Origin
from batten.api.using import Exporting
from batten.data.checks import in_order, is_auto, learn_inputs, regression_data, require_target
from batten.data.column_sample import ColumnSample
from batten.data.columns import as_frame
from batten.data.lazy import paired
from batten.data.schema import Schema
from batten.data.training import Data
from batten.errors import InputError, UnavailableError
from batten.estimators.base import Regressor
from batten.models.result import Result
from batten.models.solvers import REGRESSION
from batten.selection.least_squares import LeastSquaresSpec
from batten.selection.spec import Spec


class LeastSquares(Exporting, Regressor):
    @abstractmethod
    def _spec(self) -> LeastSquaresSpec: ...

    def _result_of(self, spec: Spec, data: Data) -> Result:
        """Least squares serves inputs of any size, so it spends no pass on checking them."""
        return spec.fit(data)

    @property
    def partial_fit(self) -> Callable[..., Self]:
        """`partial_fit(X, y, sample_weight=None)` adds a chunk of rows to the fit so far.

        The direct solver gives the fit of all the rows. SGD makes one pass over the chunk.
        """
        spec = self._spec()
        if is_auto(spec.alpha) or is_auto(spec.degree):
            raise UnavailableError(
                'partial_fit cannot choose as it goes. Give the degree and alpha numbers, not "auto".'
            )
        whole = any(
            not kind.takes_chunks and (spec.solver == name or isinstance(spec.solver, kind))
            for name, kind in REGRESSION.items()
        )
        if whole or spec.covariance not in ("auto", "classical"):
            raise UnavailableError(
                "A named robust covariance and batch descent need every row at once. For partial_fit use "
                'covariance="auto" or "classical", with solver="direct" or "stochastic".'
            )
        return self._partial_fit

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        require_target(y)
        X, y, sample_weight = paired(X, y=y, sample_weight=sample_weight)
        if np.shape(y)[:1] == (0,) or (sample_weight is not None and not np.any(sample_weight)):
            return self
        spec, earlier = self._spec(), self._result if self.__sklearn_is_fitted__() else None
        if earlier is not None:
            schema, X, y = earlier.schema, self._inputs(X), in_order(y, earlier.targets)
        elif (frame := as_frame(X)) is None or not len(frame):
            schema, X = learn_inputs(X, intercept=bool(spec.fit_intercept), sparse=self._takes_sparse)
        else:
            schema = Schema.learnt(ColumnSample.declared(frame), bool(spec.fit_intercept))
            X = schema.encode(frame)
        data = regression_data(schema, X, y, sample_weight, None)
        if earlier is not None:
            if len(data.targets) != len(earlier.targets):
                raise InputError(
                    f"y has {len(data.targets)} columns, but the earlier chunks had {len(earlier.targets)}."
                )
            data = replace(data, targets=earlier.targets, flat=earlier.flat)
        return self._learn(lambda: spec.add(earlier, data), Origin.of(spec, None, None, 0))
