"""Proportions: the deviance of one trial, with μ = 1 / (1 + exp(−η)). A row's weight is its number of trials."""

from typing import Any

import numpy as np
from scipy import special

from batten.arrays import EPS, Array
from batten.losses.family import ExponentialFamily, least_count
from batten.losses.loss import Working, refuse_rows, weighted
from batten.records import stored
from batten.rows import Chunk
from batten.terms.scale import LOGIT
from batten.values import frozen
from batten.wording import option


@stored("binomial_loss", "linked")
@frozen
class Binomial(ExponentialFamily):
    name, metric, canonical, most = "binomial", "binomial_deviance", LOGIT, 1.0
    fraction_warning = (
        "The proportions are not whole successes out of their weights, so binomial standard errors have no basis. "
        "Give the number of trials as the weight"
    )

    def losses(self, predicted: Array, y: Array) -> Array:
        chance = np.clip(predicted, EPS, 1 - EPS)
        return 2 * np.maximum(special.rel_entr(y, chance) + special.rel_entr(1 - y, 1 - chance), 0.0)

    def linked_working(self, eta: Array, y: Array, w: Array | None) -> Working:
        """Everything is taken from the rarer outcome's side, where nothing cancels."""
        size, sign = np.abs(eta), np.copysign(1.0, eta)
        odds = np.exp(-size)
        common = 1 / (1 + odds)
        rare, against = odds * common, 0.5 + sign * (0.5 - y)
        return weighted(w, 2 * (np.log1p(odds) + against * size), rare * common, sign * (rare - against))

    def mean(self, eta: Array) -> Array:
        return special.expit(eta) if self.linked else eta

    def start(self, y: Array, w: Array | None) -> Array:
        trials = 1.0 if w is None else w
        return special.logit((trials * y + 0.5) / (trials + 1))

    def variance(self, mean: Any) -> Any:
        return mean * (1 - mean)

    def graded(self, y: Array) -> int:
        return int(np.count_nonzero((y > 0) & (y < 1)))

    def saturated(self, y: Array, w: Array | None) -> tuple[float, float]:
        mixed = (y > 0) & (y < 1)
        y, trials = y[mixed], np.ones(mixed.sum()) if w is None else w[mixed]
        entropy = float(trials @ (special.entr(y) + special.entr(1 - y)))
        ways = -np.log1p(trials) - special.betaln(trials * y + 1, trials * (1 - y) + 1)
        return 2 * entropy, float(ways.sum()) - entropy

    def quantiles(self, level: float, mean: Array, doubt: Array, weights: Array, dispersion: float) -> Array:
        """From the binomial distribution whose fewer trials give the proportion its variance."""
        mean, trials = np.clip(mean, 1e-300, 1 - EPS), np.maximum(weights, 1.0)
        fewer = 1 / np.minimum(dispersion / trials + (1 - 1 / trials) * doubt / (mean * (1 - mean)), 1.0)

        def reached(successes: Array) -> Array:
            k = np.clip((successes + 0.5) * fewer / trials - 0.5, -1 + 1e-9, fewer - 1e-9)
            return np.asarray(special.betainc(fewer - k, k + 1, 1 - mean) >= level)

        return np.minimum(least_count(reached, trials) / trials, 1.0)

    def check(self, chunk: Chunk, target: str) -> None:
        y = chunk.y[:, 0]
        refuse_rows(
            chunk,
            target,
            (y < 0) | (y > 1),
            f"{option('loss', 'binomial')} needs two classes, or proportions from 0 to 1. Divide successes "
            "by trials, and give "
            "the trials as the weight.",
        )
