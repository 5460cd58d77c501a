"""Counts: the deviance 2·(y·log(y/μ) − y + μ), with μ = exp(η)."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.losses.loss import Loss, Working, refuse_rows, weighted
from batten.records import stored
from batten.rows import Chunk

_LARGEST_ETA = 300.0


@stored("poisson_loss", "")
@dataclass(frozen=True)
class Poisson(Loss):
    name = "poisson"
    metric = "poisson_deviance"

    def losses(self, predicted: Array, y: Array) -> Array:
        return 2 * np.maximum(special.kl_div(y, np.maximum(predicted, 1e-300)), 0.0)

    def working(self, eta: Array, y: Array, w: Array | None) -> Working:
        eta = np.minimum(eta, _LARGEST_ETA)
        mean = np.exp(eta)
        return weighted(w, 2 * (mean - y * eta), mean, y - mean)

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, _LARGEST_ETA))

    def start(self, y: Array, w: Array | None) -> Array:
        return np.log(y + 0.1 * min(float(y.mean()) or 1.0, 1.0))

    def check(self, chunk: Chunk) -> None:
        refuse_rows(
            chunk, chunk.y[:, 0] < 0, 'loss="poisson" needs counts of 0 or more. Correct or drop the row.'
        )
