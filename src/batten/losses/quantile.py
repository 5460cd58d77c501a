"""The pinball loss: τ·miss above the curve and (1 − τ)·|miss| below it."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.errors import require_fraction
from batten.losses.loss import Loss, Working, weighted, weighted_quantile
from batten.records import stored


@stored("quantile_loss", "level")
@dataclass(frozen=True)
class Quantile(Loss):
    level: float = 0.5

    name = "quantile"
    metric = "pinball"

    def __post_init__(self) -> None:
        require_fraction("quantile", self.level)

    def losses(self, predicted: Array, y: Array) -> Array:
        misses = y - predicted
        return misses * (self.level - (misses < 0))

    def working(self, eta: Array, y: Array, w: Array | None) -> Working:
        """The parabola that lies above the loss and touches it at η (Hunter and Lange)."""
        misses = y - eta
        sizes = np.abs(misses)
        weights = 0.5 / np.maximum(sizes, 1e-6 * np.median(sizes) + 1e-150)
        return weighted(w, 2 * self.losses(eta, y), weights, weights * misses + self.level - 0.5)

    def centre(self, y: Array, w: Array) -> float:
        return weighted_quantile(y, w, self.level)
