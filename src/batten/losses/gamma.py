"""Positive amounts whose scatter is a fixed share of their mean: the deviance 2·(y/μ − 1 − log(y/μ))."""

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.losses.log_link import PowerVariance
from batten.losses.loss import refuse_rows
from batten.records import stored
from batten.rows import Chunk
from batten.values import frozen
from batten.wording import option


def gamma_quantiles(level: Array | float, mean: Array, variance: Array) -> Array:
    shape = np.square(mean) / np.maximum(variance, 1e-24 * np.square(mean))
    return np.asarray(special.gammaincinv(shape, level) * mean / shape)


@stored("gamma_loss", "linked unit")
@frozen
class Gamma(PowerVariance):
    name, metric, power = "gamma", "gamma_deviance", 2.0

    def _kernel(self, eta: Array, y: Array) -> Array:
        return np.asarray(y * np.exp(-eta) + eta)

    def _least_kernel(self, y: Array) -> Array:
        return np.asarray(1 + np.log(y))

    def log_likelihood(self, y: Array, mean: Array, w: Array) -> float:
        """With the mean deviance for φ, as in R."""
        shape = w / max(float(w @ self.losses(mean, y)) / len(y), 1e-300)
        ratio = shape * y / mean
        return float(np.sum(shape * np.log(ratio) - ratio - np.log(y) - special.gammaln(shape)))

    def quantiles(self, level: float, mean: Array, doubt: Array, weights: Array, dispersion: float) -> Array:
        mean = np.maximum(mean, 1e-100)
        return gamma_quantiles(level, mean, dispersion * self.variance(mean) / weights + doubt)

    def check(self, chunk: Chunk, target: str) -> None:
        rule = f"{self.setting} needs values above 0. For amounts that may be 0, use {option('loss', 'tweedie')}."
        refuse_rows(chunk, target, chunk.y[:, 0] <= 0, rule)
