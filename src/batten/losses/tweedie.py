"""Amounts that are often 0: a Poisson number of gamma parts, whose variance is φ·μ^power with 1 < power < 2."""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.fitting.estimate import Estimate
from batten.fitting.problem import Linearised, LossProblem
from batten.losses.gamma import gamma_quantiles
from batten.losses.log_link import PowerVariance
from batten.losses.loss import Findings, refuse_rows
from batten.records import stored
from batten.rows import Chunk
from batten.solvers.newton import Minimum
from batten.tables import number
from batten.terms.scale import Scale
from batten.values import frozen

_POWERS = 1.05, 1.99
"""Nearer to 1 the density has a spike at each whole number of parts, which rounded amounts would be taken for."""

_TERMS = 32


def log_density(y: Array, mean: Array, dispersion: Array, power: float) -> Array:
    """By the series of Dunn and Smyth (2005), summed over a grid about its largest term."""
    found = (y * mean ** (1 - power) / (1 - power) - mean ** (2 - power) / (2 - power)) / dispersion
    shape, phi, y = (2 - power) / (power - 1), dispersion[y > 0], y[positive := y > 0]
    peak = y ** (2 - power) / (phi * (2 - power))
    step = np.ceil(np.sqrt(peak / (1 + shape)) / 2)
    j = np.maximum(np.round(peak) - step * _TERMS // 2, 1)[:, None] + step[:, None] * np.arange(_TERMS)
    slope = shape * np.log(y / (power - 1)) - (1 + shape) * np.log(phi) - np.log(2 - power)
    terms = j * slope[:, None] - special.gammaln(1 + j) - special.gammaln(shape * j)
    found[positive] += special.logsumexp(terms, axis=1) + np.log(step / y)
    return np.asarray(found)


@stored("tweedie_loss", "linked unit power")
@frozen
class Tweedie(PowerVariance):
    power: float = 1.5  # type: ignore[misc]

    name, metric, title = "tweedie", "tweedie_deviance", "Tweedie"
    reported = ("deviance", "null_deviance", "dispersion", "power")

    def _kernel(self, eta: Array, y: Array) -> Array:
        p = self.power
        return np.asarray(np.exp((1 - p) * eta) * (y / (p - 1) + np.exp(eta) / (2 - p)))

    def _least_kernel(self, y: Array) -> Array:
        return np.asarray(y ** (2 - self.power) / ((self.power - 1) * (2 - self.power)))

    def _likeliest(self, y: Array, mean: Array, w: Array, powers: tuple[float, float]) -> tuple[float, float]:
        """The power and the log-likelihood, at the best φ. The search is in units of the mean of y."""
        from scipy.optimize import minimize

        usual = float(y.mean())
        y, mean = y / usual, np.maximum(mean / usual, 1e-100)
        start = np.log(max(w @ self.losses(mean, y) / len(y), 1e-8))
        found = minimize(
            lambda at: -log_density(y, mean, np.exp(at[1]) / w, at[0] / 5).mean(),
            [5 * self.power, start],
            method="L-BFGS-B",
            bounds=[np.multiply(5, powers), (start - 5, start + 5)],
            options={"ftol": 1e-12, "gtol": 1e-6, "eps": 1e-7, "maxiter": 30},
        )
        return float(found.x[0] / 5), float(-found.fun * len(y) - np.count_nonzero(y) * np.log(usual))

    def estimated(self, y: Array, mean: Array, w: Array) -> Self:
        """`unit` moves with the power, so that the working weights keep their size."""
        power = self._likeliest(y, mean, w, _POWERS)[0]
        if abs(power - self.power) < 1e-5:
            return self
        return replace(self, power=power, unit=float(self.unit * y.mean() ** (self.power - power)))

    def log_likelihood(self, y: Array, mean: Array, w: Array) -> float:
        return self._likeliest(y, mean, w, (self.power, self.power))[1]

    def findings(
        self, problem: LossProblem, minimum: Minimum, linear: Linearised, estimate: Estimate, scale: Scale
    ) -> Findings:
        found = super().findings(problem, minimum, linear, estimate, scale)
        fact = ("power", f"{number(self.power, 4)}, by maximum likelihood")
        return replace(found, statistics=found.statistics | {"power": self.power}, facts=[*found.facts, fact])

    def quantiles(self, level: float, mean: Array, doubt: Array, weights: Array, dispersion: float) -> Array:
        """The chance of 0 is exact. Above it, a shifted gamma distribution has the right three moments."""
        mean = np.maximum(mean, 1e-100)
        variance = np.maximum(dispersion * self.variance(mean) / weights + doubt, 1e-24 * mean**2)
        some = np.maximum(-np.expm1(-(mean**2) / variance / (2 - self.power)), 1e-100)
        share, above = variance / mean**2, 1 - (1 - level) / some  # the moments are in units of the mean
        second = (share + (1 - 1 / some)) / some
        third = self.power * share**2 / some + (1 - 1 / some) * (3 * share + 1 - 2 / some) / some
        reach = 2 * second**2 / third
        found = 1 / some - reach + gamma_quantiles(np.maximum(above, 0), reach, second)
        return np.where(above > 0, mean * np.maximum(found, 0), 0.0)

    def check(self, chunk: Chunk, target: str) -> None:
        refuse_rows(
            chunk, target, chunk.y[:, 0] < 0, f"{self.setting} needs amounts of 0 or more. Correct the row."
        )
