"""(y − η)²: the likelihood of Gaussian noise."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.losses.loss import Loss, Working, weighted
from batten.records import stored


@stored("squared_loss", "")
@dataclass(frozen=True)
class Squared(Loss):
    name = "squared"
    metric = "rmse"
    squares = True

    def losses(self, predicted: Array, y: Array) -> Array:
        return np.square(predicted - y)

    def working(self, eta: Array, y: Array, w: Array | None) -> Working:
        misses = y - eta
        return weighted(w, misses * misses, np.ones(len(y)), misses)
