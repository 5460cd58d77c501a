"""(y − mean)²: the likelihood of Gaussian noise."""

from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.fitting.estimate import Estimate
from batten.fitting.problem import Linearised, LossProblem
from batten.linalg.survey import Survey
from batten.linear.working import mapped
from batten.losses.loss import Findings, Forecast, Loss, Working, weighted
from batten.records import stored
from batten.solvers.newton import Minimum
from batten.terms.scale import IDENTITY, LOG, Scale
from batten.values import frozen


@stored("squared_loss", "")
@frozen
class Squared(Loss):
    name, metric, squares = "squared", "rmse", True
    title, setting = "", "shape"

    def losses(self, predicted: Array, y: Array) -> Array:
        return np.square(predicted - y)

    def findings(
        self, problem: LossProblem, minimum: Minimum, linear: Linearised, estimate: Estimate, scale: Scale
    ) -> Findings:
        intercept, rss = problem.design.intercept, linear.statistics["rss"]
        rows = problem.rows if self.link.bends else mapped(problem.rows, problem.design.response)
        total = float(rows.reduce(Survey.of).total_squares(intercept)[0]) or np.nan
        statistics = {
            "rss": rss,
            "sigma": linear.noise**0.5,
            "r_squared": 1 - rss / total,
            "adj_r_squared": 1 - linear.noise * (problem.n - intercept) / total,
        }
        return Findings(estimate, statistics)


@stored("log_link_loss", "")
@frozen
class LogLink(Squared):
    """y = exp(η) + noise: a power law whose noise does not grow with it. σ is in the target's own units."""

    link, setting = LOG, "additive noise"

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, 330.0))  # its square is still finite

    def working(self, eta: Array, y: Array, w: Array | None) -> Working:
        mean = self.mean(eta)
        return weighted(w, np.square(y - mean), mean * mean, mean * (y - mean))

    def start(self, y: Array, w: Array | None) -> Array:
        return np.log(np.maximum(y, 1e-6 * np.abs(y).max()))

    def prediction_limits(self, forecast: Forecast, level: float, weights: Array) -> Array:
        mean = self.mean(forecast.eta)
        own = replace(forecast, eta=mean, errors=mean * forecast.errors, scale=IDENTITY)
        return super().prediction_limits(own, level, weights)


SQUARED = Squared()
