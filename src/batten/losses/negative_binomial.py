"""Counts that scatter more than Poisson's: their variance is μ + μ²/θ."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.fitting.estimate import Estimate
from batten.fitting.problem import Linearised, LossProblem
from batten.losses.family import criteria
from batten.losses.log_link import LARGEST_ETA, LogLinked
from batten.losses.loss import Findings, Working, refuse_rows, weighted
from batten.losses.poisson import Poisson
from batten.records import stored
from batten.rows import Chunk
from batten.solvers.newton import Minimum
from batten.tables import number
from batten.terms.scale import Scale
from batten.values import frozen
from batten.wording import option

_LEAST_THETA, _AS_POISSON = 1e-4, 1e4
"""Once θ is so many times the mean, the extra variance cannot be seen."""


@stored("negative_binomial_loss", "linked theta")
@frozen
class NegativeBinomial(LogLinked):
    theta: float = 1.0

    name, metric, title = "negative-binomial", "negative_binomial_deviance", "negative binomial"
    reported = ("deviance", "null_deviance", "dispersion", "theta")

    def _kernel(self, mean: Array, y: Array) -> Array:
        return np.asarray((y + self.theta) * np.log1p(mean / self.theta) - special.xlogy(y, mean))

    def losses(self, predicted: Array, y: Array) -> Array:
        return 2 * np.maximum(self._kernel(np.maximum(predicted, 1e-300), y) - self._kernel(y, y), 0.0)

    def linked_working(self, eta: Array, y: Array, w: Array | None) -> Working:
        mean = np.exp(np.clip(eta, -LARGEST_ETA, LARGEST_ETA))
        share = 1 / (1 + mean / self.theta)
        return weighted(w, 2 * self._kernel(mean, y), share * mean, share * (y - mean))

    def variance(self, mean: Any) -> Any:
        return mean + mean * mean / self.theta

    def saturated(self, y: Array, w: Array | None) -> tuple[float, float]:
        w, least, theta = np.ones(len(y)) if w is None else w, self._kernel(y, y), self.theta
        ways = -special.betaln(y + 1, theta) - np.log(y + theta) - y * np.log(theta)
        return 2 * float(w @ least), float(w @ (ways - least))

    def estimated(self, y: Array, mean: Array, w: Array) -> Self:
        """By maximum likelihood, as MASS's glm.nb does."""
        from scipy.optimize import brentq

        def score(log: float) -> float:
            theta = np.exp(log)
            rise = special.digamma(y + theta) - special.digamma(theta)
            return float(w @ (rise - np.log1p(mean / theta) + (mean - y) / (mean + theta)))

        mean = np.maximum(mean, 1e-300)
        low, high = np.log([_LEAST_THETA, _AS_POISSON * max(float(y.mean()), 1.0)])
        log = high if score(high) >= 0 else low if score(low) <= 0 else brentq(score, low, high, xtol=1e-10)
        return self if abs(log - np.log(self.theta)) < 1e-7 else replace(self, theta=float(np.exp(log)))

    def dispersion(self, linear: Linearised) -> float | None:
        """θ has taken up the extra scatter."""
        return None

    def findings(
        self, problem: LossProblem, minimum: Minimum, linear: Linearised, estimate: Estimate, scale: Scale
    ) -> Findings:
        statistics = linear.statistics | {"theta": self.theta}
        if "log_likelihood" in statistics:
            statistics |= criteria(statistics["log_likelihood"], float(linear.edf.sum()) + 1, problem.n)
            statistics["dispersion_p"] = np.nan
        found = super().findings(problem, minimum, replace(linear, statistics=statistics), estimate, scale)
        plain = self.theta > _AS_POISSON / 2 * max(float(problem.survey.y_mean[0]), 1.0)
        remark = f"The counts scatter no more than {option('loss', 'poisson')} allows, so theta has no upper limit."
        fact = ("theta", f"{number(self.theta, 6)}, by maximum likelihood")
        return replace(found, facts=[*found.facts, fact], remarks=[*found.remarks, *[remark] * plain])

    def quantiles(self, level: float, mean: Array, doubt: Array, weights: Array, dispersion: float) -> Array:
        """Of the mean of so many counts as the weight says."""
        extra = dispersion * np.square(mean) / self.theta / weights
        return Poisson().quantiles(level, mean, doubt + extra, weights, dispersion)

    def check(self, chunk: Chunk, target: str) -> None:
        refuse_rows(
            chunk, target, chunk.y[:, 0] < 0, f"{self.setting} needs counts of 0 or more. Correct the row."
        )
