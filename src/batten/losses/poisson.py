"""Counts: the deviance 2·(y·log(y/μ) − y + μ), with μ = exp(η)."""

from typing import Any

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.losses.family import ExponentialFamily, least_count
from batten.losses.loss import Working, refuse_rows, weighted
from batten.records import stored
from batten.rows import Chunk
from batten.terms.scale import LOG
from batten.values import frozen
from batten.wording import option

_LARGEST_ETA = 300.0


@stored("poisson_loss", "linked")
@frozen
class Poisson(ExponentialFamily):
    name, metric, title, canonical = "poisson", "poisson_deviance", "Poisson", LOG
    fraction_warning = (
        "The target is not a count, so Poisson standard errors have no basis. For a rate, give the exposure as the "
        "weight, or fit the counts with offset(log(exposure))"
    )

    def losses(self, predicted: Array, y: Array) -> Array:
        return 2 * np.maximum(special.kl_div(y, np.maximum(predicted, 1e-300)), 0.0)

    def linked_working(self, eta: Array, y: Array, w: Array | None) -> Working:
        eta = np.minimum(eta, _LARGEST_ETA)
        mean = np.exp(eta)
        return weighted(w, 2 * (mean - y * eta), mean, y - mean)

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, _LARGEST_ETA)) if self.linked else eta

    def start(self, y: Array, w: Array | None) -> Array:
        return np.log(y + 0.1 * min(float(y.mean()) or 1.0, 1.0))

    def variance(self, mean: Any) -> Any:
        return mean

    def saturated(self, y: Array, w: Array | None) -> tuple[float, float]:
        w = None if w is None or (w == 1).all() else w
        if y.max() < len(y) and (y == (counts := y.astype(np.intp))).all():  # each value is computed once
            w = np.bincount(counts, w).astype(float)
            y = np.arange(float(len(w)))
        w, half = np.ones(len(y)) if w is None else w, y - special.xlogy(y, y)
        return 2 * float(w @ half), -float(w @ (half + special.gammaln(y + 1)))

    def quantiles(self, level: float, mean: Array, doubt: Array, weights: Array, dispersion: float) -> Array:
        """From the negative binomial distribution that has the count's mean and variance."""
        expected = np.maximum(mean * weights, 1e-300)
        ratio = np.maximum(dispersion + doubt * weights**2 / expected, 1 + 1e-9)
        size, most = expected / (ratio - 1), expected + np.sqrt(expected * ratio / (1 - level))
        return least_count(lambda k: special.betainc(size, k + 1, 1 / ratio) >= level, most) / weights

    def check(self, chunk: Chunk, target: str) -> None:
        refuse_rows(
            chunk,
            target,
            chunk.y[:, 0] < 0,
            f"{option('loss', 'poisson')} needs counts of 0 or more. Correct or drop the row.",
        )
