"""A loss that is the deviance of a distribution whose variance follows from its mean: a generalised linear model."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import special

from batten.arrays import Array, positive
from batten.errors import BattenWarning, InputError, warn
from batten.fitting.coordinates import Coordinates
from batten.fitting.estimate import Estimate
from batten.fitting.passes import blocks, parabola_of
from batten.fitting.problem import Linearised, LossProblem
from batten.linalg.survey import Survey, spread_out
from batten.linear.statistics import t_quantile
from batten.linear.working import mapped
from batten.losses.loss import (
    ROBUST_COVARIANCES,
    Findings,
    Forecast,
    Loss,
    Working,
    loss_at,
    weighted,
    working_at,
)
from batten.losses.separation import warn_of_separation
from batten.rows import Chunk
from batten.solvers.newton import Minimum, newton
from batten.solvers.reml import Smoothing
from batten.tables import number
from batten.terms.expression import ZERO
from batten.terms.scale import IDENTITY, Scale
from batten.values import frozen
from batten.wording import option

_WARM_FROM = 40_000
"""From so many rows, the fit of a sample saves about half of the passes."""
_DOUBTED = 0.04
"""The share of sound fits that are taken to be overdispersed."""
_EDGE = 1e-6
"""How near a mean without a link may come to the end of its range before the deviance goes on as a parabola."""


@frozen
class ExponentialFamily(Loss):
    """`linked` is False where the model is of the mean itself. The estimate's σ is the root of the dispersion.

    canonical : the link
    most : the greatest mean
    fraction_warning : what to say of targets that are not whole events
    """

    linked: bool = True

    canonical: ClassVar[Scale]
    most: ClassVar[float] = np.inf
    fraction_warning: ClassVar[str]
    covariances: ClassVar[tuple[str, ...] | None] = ("quasi", *ROBUST_COVARIANCES)
    reported: ClassVar[tuple[str, ...]] = ("deviance", "null_deviance", "dispersion")
    reading_interval, has_noise = "confidence", False

    @abstractmethod
    def variance(self, mean: Any) -> Any:
        """That of a row of weight 1."""

    @abstractmethod
    def linked_working(self, eta: Array, y: Array, w: Array | None) -> Working: ...

    @abstractmethod
    def saturated(self, y: Array, w: Array | None) -> tuple[float, float]:
        """`linked_working`'s loss, and the log-likelihood, of a model that predicts every row exactly."""

    @abstractmethod
    def quantiles(self, level: float, mean: Array, doubt: Array, weights: Array, dispersion: float) -> Array:
        """A quantile of each new row's target, where `doubt` is the variance of its estimated mean."""

    def graded(self, y: Array) -> int:
        """How many of the rows could show extra scatter."""
        return len(y)

    @property
    def link(self) -> Scale:
        return self.canonical if self.linked else IDENTITY

    @property
    def unlinked(self) -> Loss:
        return replace(self, linked=False)

    def optimism(self, mean_loss: Array, weights: Array) -> Array:
        """A parameter saves 2 of the deviance, in units of the dispersion where that is above 1."""
        return np.asarray(2 * np.maximum(1 / (max(weights.mean(), 1.0) * positive(mean_loss)), 1.0))

    def working(self, eta: Array, y: Array, w: Array | None) -> Working:
        if self.linked:
            return self.linked_working(eta, y, w)
        mean = np.clip(eta, _EDGE, self.most - _EDGE)
        weights = 1 / self.variance(mean)
        losses = self.losses(mean, y) + weights * (np.square(y - eta) - np.square(y - mean))
        return weighted(w, losses, weights, weights * (y - eta))

    def information(self, survey: Survey) -> float:
        """The working weight of a row of weight 1 under a constant."""
        mean = float(survey.y_mean[0])
        if not (variance := self.variance(mean)) > 0:
            raise InputError(
                f"The target is {mean:g} in every row, so {self.setting} has nothing to fit. Check the target."
            )
        return float(variance if self.linked else 1 / variance)

    def _warm_start(self, problem: LossProblem) -> Minimum | None:
        """The fit of a sample, if that settles every term."""
        if problem.n < _WARM_FROM:
            return None
        held = isinstance(problem.rows, Chunk)
        sample = problem.chunk.take(spread_out(problem.n, problem.n // 8)) if held else problem.survey.rows
        if len(sample) < 50 * problem.size:
            return None
        precision = None if problem.precision is None else problem.precision * len(sample) / problem.n
        few = replace(problem, rows=sample, held=None, precision=precision, watch=None)
        found = self._newton(few, None, 0.1)
        system = found.hessian if precision is None else found.hessian + np.diag(precision)
        return found if found.converged and system is not None and np.linalg.cond(system) < 1e10 else None

    def _newton(
        self, problem: LossProblem, start: Minimum | None, tolerance: float, most_steps: int = 100
    ) -> Minimum:
        """`tolerance` is for the root mean square of a step in η."""
        unit, start = self.information(problem.survey) * problem.weight, start or self._warm_start(problem)
        theta = self.first_theta(problem) if start is None else start.theta
        may_escape = self.linked and (problem.precision is None or problem.free.sum() > self.outputs)
        return newton(
            parabola_of(self, problem),
            theta,
            problem.precision,
            tolerance**2 * unit,
            floors=problem.floors,
            most_steps=most_steps,
            flat=1e-11 * unit if may_escape else 0.0,
            watch=problem.watch,
        )

    def minimise(self, problem: LossProblem, start: Minimum | None = None) -> Minimum:
        """The last step is taken but not checked, so the tolerance bears only on the standard errors."""
        # It is a mean over the rows, in which a rare level counts for little, so categories need a tighter one.
        even = problem.n >= _WARM_FROM and not problem.design.schema.is_indicator.any()
        return self._newton(
            problem, None if start and start.escape is not None else start, 1e-7 if even else 1e-9
        )

    def refit(self, problem: LossProblem, start: Minimum) -> Minimum:
        """A few steps. That also bounds the coefficients where leaving rows out separates the classes."""
        return self._newton(problem, start, 1e-3, 6)

    def left_out(self, problem: LossProblem, minimum: Minimum, linear: Linearised) -> Array | None:
        (Q, offset), rows = problem.columns, problem.chunk
        eta = Q @ minimum.theta + offset
        _, weights, scores = self.working(eta, rows.y[:, 0], rows.weights)
        variances = np.square(Q @ linear.root).sum(axis=1)
        return np.asarray(eta - variances * scores / np.maximum(1 - weights * variances, 1e-6))

    def smooth(
        self, problem: LossProblem, smoothing: Smoothing, start: Minimum | None = None
    ) -> tuple[LossProblem, Minimum]:
        """Extra scatter would be taken for wiggles, so the penalties are set again once it has been measured."""
        unit = self.information(problem.survey) * problem.weight
        if start is None:
            start = self._newton(
                replace(problem, precision=1e-4 * unit * smoothing.penalties.sum(axis=0)), None, 0.1
            )
        for _ in range(3):
            goal = smoothing.tolerance**2 * smoothing.dispersion
            flat = 1e-11 * unit if smoothing.prior is None else 0.0
            start = newton(parabola_of(self, problem), start.theta, smoothing, goal, most_steps=60, flat=flat)
            assert start.tuned is not None
            problem = replace(problem, precision=start.tuned.precision)
            if not self.graded(problem.survey.rows.y[:, 0]):
                break
            linear = self.linearise(problem, start)
            if not is_overdispersed(linear) or linear.statistics["dispersion"] < 1.05 * smoothing.dispersion:
                break
            smoothing = replace(smoothing, start=start.tuned.logs, dispersion=linear.statistics["dispersion"])
        return problem, start

    def _sums(self, eta: Callable[[Array], Array], size: int, chunk: Chunk) -> Array:
        """The loss, Pearson's χ² and its variance, the loss and the log-likelihood of a perfect fit, and two counts."""
        total = np.zeros(7)
        for block in blocks(chunk, size):
            y, w = block.y[:, 0], block.weights
            loss, weights, scores = self.working(eta(block.X), y, w)
            events, tolerance = (y, 0.01) if w is None else (y * w, 0.01 * np.sqrt(w))
            fractional = np.count_nonzero(np.abs(events - np.rint(events)) > tolerance)
            pearson = (scores / np.maximum(weights, 1e-300)) @ scores
            expected = weights if self.linked else np.square(block.full_weights) / weights
            least, likelihood = self.saturated(y, w)
            variance = (2 + 1 / np.maximum(expected, 0.02)).sum()
            total += np.array(
                [loss, pearson, variance, least * self.linked, likelihood, fractional, self.graded(y)]
            )
        return total

    def linearise(self, problem: LossProblem, minimum: Minimum) -> Linearised:
        assert minimum.hessian is not None
        rows = partial(mapped, problem.rows, partial(working_at, self, problem.coordinates, minimum.theta))
        found, n = Linearised.at(problem, rows, minimum.hessian), problem.n
        sums = problem.rows.reduce(
            partial(self._sums, partial(problem.coordinates.eta, minimum.theta), problem.size)
        )
        loss, pearson, variance, least, likelihood, fractional, graded = sums.tolist()
        size = float(found.edf.sum())
        df, deviance = max(n - size, 0.0), max(loss - least, 0.0)
        # Sparse counts make χ² vary more than its name says, so it is referred to one of fewer degrees of freedom.
        share = 2 * n / variance
        statistics = {
            "deviance": deviance,
            "saturated": least,
            "pearson_chi2": pearson,
            "dispersion": pearson / df if df > 1e-9 else np.nan,
            "dispersion_p": float(special.chdtrc(df * share, pearson * share))
            if df > 1e-9 and graded
            else np.nan,
        }
        if not fractional:
            statistics |= criteria(likelihood - deviance / 2, size, n)
        return replace(found, dispersion=statistics["dispersion"], statistics=statistics)

    def dispersion(self, linear: Linearised) -> float | None:
        """Targets that are not whole events have no dispersion but their own."""
        if "dispersion_p" not in (s := linear.statistics):
            return None
        fractional = "log_likelihood" not in s and not np.isnan(s["dispersion_p"])
        return linear.dispersion if fractional or is_overdispersed(linear, _DOUBTED) else None

    def _null_loss(self, problem: LossProblem) -> float:
        """The loss of the offset with a constant, or of the offset alone where the model has no intercept."""
        design, survey = problem.design, problem.survey
        if not self.linked:
            return problem.rows.reduce(partial(_loss_of_constant, self, float(survey.y_mean[0])))
        if (
            design.intercept and design.offset == ZERO
        ):  # the loss is linear in y, so its mean stands for every row
            return self.working(self.link.to(survey.y_mean), survey.y_mean, np.array([survey.weight])).loss
        coordinates = Coordinates.centred(replace(design, terms=(), intercept=True), np.zeros(1))
        null = LossProblem(coordinates, problem.rows, survey)
        level = self._newton(null, None, 1e-6).theta if design.intercept else np.zeros(1)
        return problem.rows.reduce(partial(loss_at, self, coordinates, level))

    def findings(
        self, problem: LossProblem, minimum: Minimum, linear: Linearised, estimate: Estimate, scale: Scale
    ) -> Findings:
        s, trusting = dict(linear.statistics), estimate.covariance.kind == "classical"
        s["null_deviance"] = max(self._null_loss(problem) - s.pop("saturated"), 0.0)
        s["deviance_explained"] = 1 - s["deviance"] / (s["null_deviance"] or np.nan)
        if minimum.escape is not None:
            s["separating"], moving = warn_of_separation(self, problem, minimum.escape)
            estimate = replace(estimate, unidentified=estimate.unidentified | moving)
        elif trusting and "log_likelihood" not in s and not np.isnan(s["dispersion_p"]):
            warn(
                BattenWarning(
                    f"{self.fraction_warning}, or use {option('covariance', 'quasi')}, which measures the scatter."
                )
            )
        elif trusting and is_overdispersed(linear):
            warn(
                BattenWarning(
                    f"The data are overdispersed: they scatter {s['dispersion']:.3g} times as much as a "
                    f"{self.title} model allows, so the standard errors are about {s['dispersion'] ** 0.5:.2g} "
                    f"times too small. Use {option('covariance', 'quasi')}, which scales them, or add a missing term."
                )
            )
        facts = [
            (
                "deviance",
                f"{number(s['deviance'])} on {problem.n - linear.edf.sum():,.10g} degrees of freedom",
            ),
            ("null deviance", f"{number(s['null_deviance'])} ({s['deviance_explained']:.1%} explained)"),
        ]
        if "dispersion" in s and (not trusting or not np.isnan(s["dispersion_p"])):
            facts.append(
                ("dispersion", f"{number(s['dispersion'], 4)} (Pearson){', taken as 1' if trusting else ''}")
            )
        remark = f"The coefficients are on the scale of {self.link.label('mean')}. Predictions are the mean itself."
        return Findings(estimate, s, facts, [remark] if self.linked else [])

    def prediction_limits(self, forecast: Forecast, level: float, weights: Array) -> Array:
        """A new row's weight is its exposure or its number of trials."""
        eta, scale = forecast.eta[:, 0], forecast.scale
        mean, doubt = scale.back(eta), np.square(forecast.errors[:, 0] * scale.slope(eta))
        tails, dispersion = ((1 - level) / 2, (1 + level) / 2), forecast.estimate.sigma**2
        low, high = (self.quantiles(tail, mean, doubt, weights, dispersion) for tail in tails)
        # Far from the data the mean's own doubt is too skewed for its variance to describe it.
        ends = scale.limits(eta, forecast.errors[:, 0] * t_quantile(forecast.df, level).ravel())
        far = np.sqrt(doubt) > mean
        high = np.where(
            far, np.maximum(high, np.minimum(np.ceil(ends[:, 1] * weights) / weights, self.most)), high
        )
        return np.stack([low, high], axis=1)[:, :, None]


def _loss_of_constant(loss: Loss, mean: float, chunk: Chunk) -> float:
    return float(chunk.full_weights @ loss.losses(np.full(len(chunk), mean), chunk.y[:, 0]))


def criteria(log_likelihood: float, size: float, n: int) -> dict[str, float]:
    return {
        "log_likelihood": log_likelihood,
        "aic": 2 * size - 2 * log_likelihood,
        "bic": float(np.log(n)) * size - 2 * log_likelihood,
    }


def is_overdispersed(linear: Linearised, chance: float = 0.01) -> bool:
    return bool(linear.statistics["dispersion_p"] < chance and linear.statistics["dispersion"] > 1.2)


def least_count(reached: Callable[[Array], Array], most: Array) -> Array:
    """The least whole number up to `most` at which `reached` holds, by bisection."""
    low, high = np.full(len(most), -1.0), np.ceil(np.minimum(np.nan_to_num(most), 2.0**52))
    while (high - low > 1).any():
        middle = np.ceil(low / 2 + high / 2)
        enough = reached(middle) | (middle == high)
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return high
