"""What the regressors share: predictions with their uncertainty."""

from abc import abstractmethod
from typing import Any

from sklearn.base import MultiOutputMixin, RegressorMixin

from batten import threads
from batten.arrays import Array, Matrix
from batten.estimators.base import Model


class Regressor(MultiOutputMixin, RegressorMixin, Model):
    @abstractmethod
    def _standard_errors(self, X: Matrix) -> Array: ...

    @property
    def _metric(self) -> str:
        targets = self._fitted.targets
        return f"RMSE of {targets[0]}" if len(targets) == 1 else "RMSE relative to each target's SD"

    def _shaped(self, values: Array) -> Array:
        """Drop the last axis, of targets, if y had none."""
        return values[..., 0] if self._fitted.flat else values

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict; with `return_std`, also give the standard error of the fitted mean."""
        inputs = self._inputs(X)
        with threads.single_blas:
            mean = self._shaped(self._fitted.fit.predict(inputs))
            return (mean, self._shaped(self._standard_errors(inputs))) if return_std else mean
