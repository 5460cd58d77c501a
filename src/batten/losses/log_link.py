"""What the negative binomial, gamma and Tweedie losses share: a log link, and parameters besides the mean.

A search holds those at a pilot's values, so that its candidates' losses compare. The final fit estimates them.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from batten.arrays import Array, dense, positive
from batten.fitting.estimate import Estimate
from batten.fitting.problem import Linearised, LossProblem
from batten.linalg.survey import Survey
from batten.losses.family import ExponentialFamily, criteria
from batten.losses.loss import Findings, Working, fitted_rows, weighted
from batten.rows import Chunk
from batten.solvers.newton import Minimum, Parabola, newton
from batten.solvers.reml import Smoothing
from batten.tables import number
from batten.terms.scale import LOG, Scale
from batten.values import frozen

LARGEST_ETA = 300.0
_ROWS_A_TERM, _FARTHEST = 8, 4.0


def _pilot_columns(X: Array) -> Array:
    """The constant, and as many powers of the standardised inputs as the rows allow. Columns by rows."""
    X = np.clip((X - X.mean(axis=0)) / positive(X.std(axis=0)), -_FARTHEST, _FARTHEST).T
    degree = int(np.clip(len(X.T) // (_ROWS_A_TERM * len(X)), 1, 4))
    return np.vstack([np.ones(X.shape[1]), *(X**k / 2**k for k in range(1, degree + 1))])


@frozen
class LogLinked(ExponentialFamily):
    canonical, has_parameters = LOG, True
    fraction_warning = "The target is not a count, so these standard errors have no basis. Round it"

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, LARGEST_ETA)) if self.linked else eta

    def start(self, y: Array, w: Array | None) -> Array:
        return np.log((y + (y.mean() or 1.0)) / 2)

    def information(self, survey: Survey) -> float:
        weight, mean = super().information(survey), float(survey.y_mean[0])
        return mean * (mean / weight) if self.linked else weight

    def piloted(self, rows: Chunk) -> Self:
        """At the means of a polynomial in each input, with a slight ridge."""
        y, w, Z = rows.y[:, 0], rows.full_weights, _pilot_columns(dense(rows.X))
        if len(y) < 2 or not np.ptp(y):
            return self
        usual = w @ y / w.sum()

        def parabola(theta: Array) -> Parabola:
            mean = np.exp(eta := np.minimum(theta @ Z, 30.0))
            return Parabola.of(
                Z, *weighted(w / w.mean(), 2 * (mean - y / usual * eta), mean, y / usual - mean)
            )

        theta = newton(parabola, np.zeros(len(Z)), np.r_[0.0, np.full(len(Z) - 1, 0.1)], 1e-3).theta
        means = usual * np.exp(np.minimum(theta @ Z, 30.0))
        return self._with_unit(y, means, w, len(Z)).estimated(y, means, w)._with_unit(y, means, w, len(Z))

    def _with_unit(self, y: Array, mean: Array, w: Array, size: int) -> Self:
        return self


@frozen
class PowerVariance(LogLinked):
    """The variance is φ·μ^power, and φ is measured by Pearson's χ², as R's glm does.

    The working loss is the deviance over `unit`, a first guess at φ, so that a search can weigh it as a likelihood.
    """

    unit: float = 1.0

    power: ClassVar[float]

    @abstractmethod
    def _kernel(self, eta: Array, y: Array) -> Array:
        """Half the deviance, less what does not depend on η."""

    @abstractmethod
    def _least_kernel(self, y: Array) -> Array: ...

    @abstractmethod
    def log_likelihood(self, y: Array, mean: Array, w: Array) -> float:
        """At the best φ."""

    def variance(self, mean: Array) -> Array:
        return self.unit * mean**self.power

    def losses(self, predicted: Array, y: Array) -> Array:
        eta = np.log(np.maximum(predicted, 1e-100))
        return 2 * np.maximum(self._kernel(eta, y) - self._least_kernel(y), 0.0)

    def linked_working(self, eta: Array, y: Array, w: Array | None) -> Working:
        eta = np.clip(eta, -LARGEST_ETA, LARGEST_ETA)
        mean, share = np.exp(eta), np.exp((1 - self.power) * eta) / self.unit
        return weighted(w, 2 * self._kernel(eta, y) / self.unit, share * mean, share * (y - mean))

    def working(self, eta: Array, y: Array, w: Array | None) -> Working:
        if self.linked:
            return self.linked_working(eta, y, w)
        mean = np.maximum(
            eta, 1e-6 * (np.abs(y).max() or 1.0)
        )  # below that the deviance goes on as a parabola
        weights = 1 / self.variance(mean)
        losses = self.losses(mean, y) / self.unit + weights * (np.square(y - eta) - np.square(y - mean))
        return weighted(w, losses, weights, weights * (y - eta))

    def saturated(self, y: Array, w: Array | None) -> tuple[float, float]:
        least = self._least_kernel(y)
        return 2 * float(least.sum() if w is None else w @ least) / self.unit, np.nan

    def graded(self, y: Array) -> int:
        """Any scatter is as expected."""
        return 0

    def optimism(self, mean_loss: Array, weights: Array) -> Array:
        """A parameter saves 2φ of the deviance, and φ is about the mean deviance."""
        return np.full(len(mean_loss), 2.0)

    def _with_unit(self, y: Array, mean: Array, w: Array, size: int) -> Self:
        pearson = w @ (np.square(y - mean) / mean**self.power) / max(len(y) - size, len(y) / 4)
        return replace(self, unit=float(max(pearson, 1e-12 * np.mean(w * mean ** (2 - self.power)))))

    def linearise(self, problem: LossProblem, minimum: Minimum) -> Linearised:
        found = super().linearise(problem, minimum)
        return found.with_noise(found.statistics["pearson_chi2"], problem.n)

    def smooth(
        self, problem: LossProblem, smoothing: Smoothing, start: Minimum | None = None
    ) -> tuple[LossProblem, Minimum]:
        """The penalties are set again once φ has been measured."""
        for _ in range(4):
            smoothed, start = super().smooth(problem, smoothing, start)
            measured = max(self.linearise(smoothed, start).noise, 1e-8)
            if not abs(np.log(measured / smoothing.dispersion)) > 0.1 or start.tuned is None:
                break
            smoothing = replace(smoothing, start=start.tuned.logs, dispersion=measured)
        assert start is not None
        return smoothed, start

    def findings(
        self, problem: LossProblem, minimum: Minimum, linear: Linearised, estimate: Estimate, scale: Scale
    ) -> Findings:
        scaled = ("deviance", "saturated", "pearson_chi2", "dispersion")
        statistics = linear.statistics | {name: linear.statistics[name] * self.unit for name in scaled}
        rows, mean = fitted_rows(self, problem, minimum)
        likelihood = self.log_likelihood(rows.y[:, 0], mean, rows.full_weights) * problem.n / len(rows)
        statistics |= criteria(likelihood, float(linear.edf.sum()) + len(self.reported) - 2, problem.n)
        plain, linear = replace(self, unit=1.0), replace(linear, statistics=statistics)
        found = ExponentialFamily.findings(plain, problem, minimum, linear, estimate, scale)
        facts = [fact for fact in found.facts if fact[0] != "dispersion"]
        return replace(
            found, facts=[*facts, ("dispersion", f"{number(statistics['dispersion'], 4)} (Pearson)")]
        )
