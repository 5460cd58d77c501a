"""The largest miss. A row's weight is its precision, so its miss is multiplied by the weight's root."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.errors import require_number
from batten.losses.loss import Loss, Working
from batten.records import stored


@stored("minimax_loss", "tolerance")
@dataclass(frozen=True)
class Minimax(Loss):
    tolerance: float | None = None

    name = "minimax"
    metric = "max_error"

    def __post_init__(self) -> None:
        if self.tolerance is not None:
            require_number("tolerance", self.tolerance, zero=False)

    def losses(self, predicted: Array, y: Array) -> Array:
        return np.abs(predicted - y)

    def working(self, eta: Array, y: Array, w: Array | None) -> Working:
        """Lawson's step, which shifts weight to the rows that miss most."""
        misses = y - eta
        weights = np.abs(misses) * (1.0 if w is None else w**1.5)
        return Working(
            float(np.abs(misses if w is None else misses * np.sqrt(w)).max()), weights, weights * misses
        )

    def pooled(self, predicted: Array, y: Array, w: Array) -> float:
        return float((self.losses(predicted, y) * np.sqrt(w)).max() * w.sum())

    def shares(self, predicted: Array, y: Array) -> Array:
        return np.full(len(y), self.losses(predicted, y).max())

    def centre(self, y: Array, w: Array) -> float:
        return float(y.min() + y.max()) / 2

    def baseline(self, y: Array, w: Array) -> float:
        return float(np.ptp(y)) / 2
