"""What the regressors share: predictions with their uncertainty."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from batten import threads
from batten.arrays import Array, Matrix
from batten.data.pairing import weight_column
from batten.errors import InputError, collect_warnings, require_choice, require_fraction
from batten.estimators.base import Model
from batten.estimators.lazy import lazily
from batten.estimators.validation import check_targets, check_weights
from batten.selection.calibration import Calibration
from batten.selection.new_weights import complete_weights, infer_weights

_KINDS = ("confidence", "prediction", "simultaneous")
_GRID = 1001


def _given_weights(sample_weight: Any, n: int) -> Array:
    weights = check_weights(sample_weight, n or 1)
    if weights is None or not weights.all():
        raise InputError("A new observation's sample_weight must be above 0.")
    return weights


class Regressor(MultiOutputMixin, RegressorMixin, Model):
    @abstractmethod
    def _standard_errors(self, X: Matrix) -> Array: ...

    @abstractmethod
    def _interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array: ...

    @abstractmethod
    def _gradient(self, X: Matrix) -> Array: ...

    @property
    def _ladder_metric(self) -> str:
        targets = self._fitted.targets
        return f"RMSE of {targets[0]}" if len(targets) == 1 else "RMSE relative to each target's SD"

    def _shaped(self, values: Array) -> Array:
        """Drop the last axis, of targets, if y had none."""
        return values[..., 0] if self._fitted.flat else values

    @lazily
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict; with `return_std`, also give the standard error of the fitted mean."""
        inputs = self._inputs(X)
        with threads.single_blas:
            mean = self._shaped(self._fitted.fit.predict(inputs))
            return (mean, self._shaped(self._standard_errors(inputs))) if return_std else mean

    @lazily
    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "confidence", *, sample_weight: Any = None
    ) -> Array:
        """Lower and upper limits, of shape (n, 2), or (n, 2, targets) for a two-dimensional y.

        "confidence" covers the mean at each row, "simultaneous" the whole curve at once, and "prediction"
        a new observation. Its weight is `sample_weight`: numbers, or the name of a column of X. By default it
        comes from the column that the fit was weighted by, or else is inferred from the training weights.
        """
        inputs, record, named = self._inputs(X), self._fitted, isinstance(sample_weight, str)
        with threads.single_blas:
            if kind == "prediction" and (named or sample_weight is None):
                given = weight_column(X, sample_weight or record.schema.weight, required=named)
                weights = complete_weights(record.fit.survey, record.fit.predict, inputs, given)
            else:
                weights = _given_weights(
                    1.0 if named or sample_weight is None else sample_weight, inputs.shape[0]
                )
            limits = self._interval(
                inputs, require_fraction("level", level), require_choice("kind", kind, _KINDS), weights
            )
        return self._shaped(limits)

    @lazily
    def gradient(self, X: Any) -> Array:
        """∂ŷ/∂x in the user's units, of shape (n, inputs), or (n, inputs, targets) for a two-dimensional y."""
        with threads.single_blas:
            return self._shaped(self._gradient(self._inputs(X)))

    def inverse_predict(
        self,
        y: Any,
        return_interval: bool = False,
        *,
        level: float = 0.95,
        kind: str = "prediction",
        between: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        """Find the x at which a one-input curve gives each y, within the data's range or `between` two values.

        With `return_interval`, also return limits of shape (n, 2): the x whose band of that `kind` holds y.
        A limit is infinite where the interval runs off the range. No solution, or several, is an error.
        A dated input is given in its own unit, as its slope is. `sample_weight` is each reading's weight;
        by default it is inferred from the training weights.
        """
        record, fit = self._fitted, self._fitted.fit
        if fit.width != 1 or len(record.targets) != 1 or record.schema.alone.any():
            raise InputError("inverse_predict needs a curve with one numeric input and one target.")
        readings = check_targets(np.ravel(y), np.size(y))
        require_fraction("level", level), require_choice("kind", kind, _KINDS)
        low, high = fit.survey.low[0], fit.survey.high[0]
        if between is not None:
            ends = np.reshape(between, (-1, 1))
            if len(ends) != 2:
                raise InputError(f"between must be a pair of values of the input, not {between!r}.")
            low, high = np.sort(ends[:, 0] if ends.dtype.kind in "fiu" else self._inputs(ends)[:, 0])
        seen = fit.survey.rows.X[:, 0]
        grid = np.union1d(np.linspace(low, high, _GRID), seen[(low < seen) & (seen < high)])

        def curve(x: Array) -> Array:
            with collect_warnings():
                return fit.predict(x[:, None])[:, 0]

        with threads.single_blas:
            calibration = Calibration(curve, grid)
            roots = calibration.solve(readings)
            if not return_interval:
                return roots
            given = _given_weights(1.0 if sample_weight is None else sample_weight, len(roots))
            inferred = sample_weight is None and kind == "prediction"
            law = infer_weights(fit.survey, fit.predict) if inferred else None

            def band(x: Array, weights: Array) -> Array:
                return self._interval(x[:, None], level, kind, law(x[:, None]) if law else weights)[:, :, 0]

            return roots, calibration.limits(band, readings, roots, given)
