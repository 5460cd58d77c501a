"""How far new rows scatter about a model's predictions, learnt from held-out residuals.

log E|residual| is a broken line in the prediction, in its logarithm, or in one input: whichever the residuals support.
The quantiles of the residuals so standardised give the limits.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from batten.arrays import Array, Matrix, coarse, dense
from batten.models.base import Model
from batten.records import stored

PREDICTION, LOG_PREDICTION = -1, -2
_MOST_INPUTS = 12
_ROWS_A_KNOT = 12
_CHARGE = 1.5
_QUANTILES = 401
_PRIOR_ROWS = 100


def _driver(driver: int, X: Array, predicted: Array) -> Array:
    if driver == LOG_PREDICTION:
        return np.log(np.maximum(predicted, 1e-300))
    return predicted if driver == PREDICTION else X[:, driver]


def _shapes(X: Array, predicted: Array, inputs: bool) -> Iterator[tuple[int, Array]]:
    """Each driver with its knots."""
    yield PREDICTION, np.zeros(1)
    spans_scales = predicted.min() > 0 and predicted.max() > 3 * predicted.min()
    columns = range(X.shape[1] if inputs and X.shape[1] <= _MOST_INPUTS else 0)
    for driver in (LOG_PREDICTION if spans_scales else PREDICTION, *columns):
        values = _driver(driver, X, predicted)
        for count in (2, 3, 6) if driver < 0 or X.shape[1] <= 2 else (2,):
            knots = np.quantile(values, np.linspace(0, 1, count))
            knots = np.unique(knots if driver < 0 else coarse(knots, np.ptp(values)))
            if len(knots) > 1 and len(values) >= _ROWS_A_KNOT * (count - 1):
                yield driver, knots


def _fit_sizes(B: Array, sizes: Array) -> tuple[Array, float, Array]:
    """A gamma regression with a log link, by scoring: its coefficients, its misfit, and the leverages."""
    inverse = np.linalg.solve(B.T @ B + 1e-3 * (np.eye(B.shape[1]) - 1 / B.shape[1]), B.T)
    logs = inverse @ np.log(sizes + 0.1 * sizes.mean()) + 0.2
    for _ in range(6):
        logs += np.clip(inverse @ (sizes * np.exp(-B @ logs) - 1), -1, 1)
    eta = B @ logs
    return logs, float((sizes * np.exp(-eta) + eta).sum()), np.einsum("ij,ji->i", B, inverse)


@stored("spread", "driver knots logs quantiles count")
@dataclass(frozen=True)
class Spread:
    """`driver` is a column of X, or stands for the prediction. `quantiles` are at evenly spaced levels."""

    driver: int
    knots: Array
    logs: Array
    quantiles: Array
    count: int

    @staticmethod
    def of(X: Array, predicted: Array, residuals: Array, inputs: bool = True) -> "Spread | None":
        """`residuals` are y less its held-out prediction, at a weight of 1. None if all are 0."""
        unit = float(np.abs(residuals).mean())
        if not unit > 0:
            return None
        sizes, fits = np.abs(residuals) / unit + 1e-6, []
        for driver, knots in _shapes(X, predicted, inputs):
            values = _driver(driver, X, predicted)
            B = np.stack([np.interp(values, knots, row) for row in np.eye(len(knots))], axis=1)
            logs, misfit, leverages = _fit_sizes(B, sizes)
            charge = _CHARGE * (len(knots) - 1 + (driver >= 0) * np.log(1 + X.shape[1]))
            fits.append((1.75 * misfit + charge, driver, knots, logs, B @ logs, leverages))
        _, driver, knots, logs, eta, leverages = min(fits, key=lambda fit: fit[0])
        without_row = np.maximum(1 - leverages * sizes * np.exp(-eta), 0.25) / np.maximum(1 - leverages, 0.25)
        standard = np.sort(residuals / unit * np.exp(-eta) / without_row)
        kept = np.quantile(standard, np.linspace(0, 1, min(len(standard), _QUANTILES)))
        kept = coarse(
            kept, 10 * np.quantile(np.abs(kept), 0.9)
        )  # a histogram: no row's own residual is stored
        return Spread(driver, knots, logs + np.log(unit), kept, len(residuals))

    @property
    def _levels(self) -> Array:
        return np.linspace(0, 1, len(self.quantiles))

    def size(self, X: Array, predicted: Array) -> Array:
        """The mean absolute residual. Noise that grows as a power of the prediction goes on growing beyond the data."""
        values = _driver(self.driver, X, predicted)
        logs = np.interp(values, self.knots, self.logs)
        if self.driver == LOG_PREDICTION:
            power = np.clip((self.logs[-1] - self.logs[0]) / np.ptp(self.knots), 0, 1)
            logs += power * np.maximum(values - self.knots[-1], 0)
        return np.exp(logs)

    def reaches(self, level: float) -> Array:
        """The standardised limits. With few rows, or far in the tails, they lean on Student's t."""
        n, tail = self.count, (1 - level) / 2
        at = np.clip((np.array([tail, 1 - tail]) * (n + 1) - 1) / (n - 1), 0, 1)
        seen = np.interp(at, self._levels, self.quantiles)
        deviation = np.sqrt(
            np.mean(np.square(np.interp((np.arange(n) + 0.5) / n, self._levels, self.quantiles)))
        )
        normal = special.stdtrit(n - 1, [tail, 1 - tail]) * deviation
        if tail * (n + 1) < 1:
            return np.array([min(seen[0], normal[0]), max(seen[1], normal[1])]) if n > _PRIOR_ROWS else normal
        return (n * seen + _PRIOR_ROWS * normal) / (n + _PRIOR_ROWS)

    def limits(self, model: Model, X: Matrix, level: float, weights: Array) -> Array:
        """Rows by (lower, upper). The residuals hold the model's usual uncertainty, so only an excess is added."""
        predicted, errors = model.predict(X)[:, 0], model.standard_errors(X)[:, 0]
        size = self.size(dense(X), predicted) / np.sqrt(weights)
        usual = 1.25 * np.maximum(size, np.exp(self.logs).mean() / np.sqrt(weights))
        excess = np.maximum(np.square(errors / usual) - model.size / model.survey.n, 0)
        limits = predicted[:, None] + (size * np.sqrt(1 + excess))[:, None] * self.reaches(level)
        positive = self.driver == LOG_PREDICTION and model.survey.y_low[0] >= 0
        return np.maximum(limits, np.minimum(predicted[:, None], 0)) if positive else limits
