"""What every loss gives: how to score a prediction, how to find the minimum, and how far to trust it.

η is the linear predictor, and the prediction is `mean(η)`. A smooth loss needs only `losses` and `working`:
the rest has defaults, which fit it by Newton's method on any source of rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from batten.arrays import Array
from batten.data.files.numbering import Lines
from batten.errors import OutsideDomain
from batten.fitting.alternation import alternate
from batten.fitting.coordinates import Coordinates
from batten.fitting.estimate import Estimate
from batten.fitting.passes import first_step, parabola_of
from batten.fitting.problem import Linearised, LossProblem, working_rows
from batten.linalg.eigen import symmetric_eigen
from batten.linalg.survey import spread_out
from batten.linear.robust import SERIES_ROWS, Fitting, RobustCovariance
from batten.linear.statistics import t_quantile
from batten.linear.tested import covariance_of
from batten.linear.working import mapped, sampled
from batten.rows import Chunk
from batten.solvers.newton import Minimum, Parabola, newton
from batten.solvers.reml import Smoothing
from batten.terms.scale import IDENTITY, Scale
from batten.values import frozen
from batten.wording import option

ROBUST_COVARIANCES = ("HC0", "HC1", "HC2", "HC3", "cluster", "HAC")

_MOST_ESTIMATED = 50_000
_LEAST_CURVATURE = 0.1

Facts = Sequence[tuple[str, str]]
"""Lines of the summary's table of the fit, as (label, text)."""


class Working(NamedTuple):
    """The parabola that stands in for each row's loss around η.

    The working residual is scores / weights. The product is kept, since it stays finite where a weight vanishes.
    `loss` is the rows' weighted sum, up to a constant, and its slope in η is −2·scores.
    """

    loss: float
    weights: Array
    scores: Array


class Scored(NamedTuple):
    """Weights in proportion to the rows' own, the rows' scores, and the Gram matrix of the loss's curvature."""

    weights: Array
    scores: Array
    curvature: Array


@frozen
class Forecast:
    """A model at some new rows. Arrays are rows by outputs, on the scale of η, and `df` are those of `errors`."""

    eta: Array
    errors: Array
    df: Array | float
    scale: Scale
    estimate: Estimate
    statistics: Mapping[str, Any]


@frozen
class Findings:
    """What a loss adds to a fitted model."""

    estimate: Estimate
    statistics: dict[str, Any]
    facts: Facts = ()
    remarks: Sequence[str] = ()


class Loss(ABC):
    """A frozen, `@stored` dataclass.

    name : what `loss=` takes
    metric : the key in `METRICS` of what `losses` measures
    squares : whether the losses are like squares, so that the error is the root of their mean
    has_scale : whether the loss depends on the noise's scale
    has_parameters : whether it has some of its own, which are estimated with the fit
    resists : whether a few wild rows leave the fit as it is
    streams : whether `minimise` needs only `Rows.reduce`
    covariances : those that have a meaning, besides "classical"; None where there are no standard errors at all
    reported : the statistics that the JSON object shows
    reading_interval : the kind of interval that `inverse_predict` turns into limits, unless told otherwise
    """

    name: ClassVar[str]
    metric: ClassVar[str]
    squares: ClassVar[bool] = False
    has_scale: ClassVar[bool] = False
    has_parameters: ClassVar[bool] = False
    resists: ClassVar[bool] = False
    streams: ClassVar[bool] = True
    covariances: ClassVar[tuple[str, ...] | None] = ROBUST_COVARIANCES
    reported: ClassVar[tuple[str, ...]] = ()
    reading_interval: ClassVar[str] = "prediction"
    band_name: ClassVar[str] = "95% confidence band"

    @property
    def title(self) -> str:
        """How a heading names it, as in "Robust line"."""
        return self.name

    @property
    def setting(self) -> str:
        """The keyword that asks for it, for messages."""
        return option("loss", self.name)

    @property
    def link(self) -> Scale:
        """The scale on which the model is linear, where the loss fixes it."""
        return IDENTITY

    @property
    def outputs(self) -> int:
        """The number of linear predictors. With several, η has a row for each."""
        return 1

    @property
    def has_noise(self) -> bool:
        """Whether it is of residuals that scatter by chance, by an amount that the mean does not fix."""
        return self.covariances is not None

    @property
    def unlinked(self) -> "Loss":
        """The same loss for a model of the mean itself, as a named curve is."""
        return self

    # Scoring predictions

    @abstractmethod
    def losses(self, predicted: Array, y: Array) -> Array:
        """Each prediction's loss. Both arguments are in the target's units."""

    def weighted_losses(self, predicted: Array, y: Array, w: Array) -> Array:
        """Values for some rows, whose mean is the rows' loss in all over their number."""
        return w * self.losses(predicted, y)

    def scaled_to(self, residuals: Array, w: Array, terms: float = 0) -> "Loss":
        """The loss for judging models of so many `terms`, each of which has a row of `residuals`."""
        return self

    def piloted(self, rows: Chunk) -> Self:
        """The loss with its parameters at rough values for these rows."""
        return self

    def estimated(self, y: Array, mean: Array, w: Array) -> Self:
        """The loss with the parameters that suit these means best. It is itself once they have settled."""
        return self

    def optimism(self, mean_loss: Array, weights: Array) -> Array:
        """The share of a mean loss by which one fitted parameter for each row flatters it."""
        return np.full(len(mean_loss), 2.0 if self.squares else 1.0)

    def centre(self, y: Array, w: Array) -> float:
        """The best constant prediction."""
        return float(w @ y / w.sum())

    def baseline(self, y: Array, w: Array) -> float:
        """The mean loss of the best constant."""
        return float(w @ self.losses(np.full(len(y), self.centre(y, w)), y) / w.sum())

    def error(self, mean_loss: Any) -> Any:
        """A mean loss in the units of the metric."""
        return mean_loss**0.5 if self.squares else mean_loss

    def check(self, chunk: Chunk, target: str) -> None:
        """Refuse targets for which the loss has no meaning."""
        return

    # Minimising

    def working(self, eta: Array, y: Array, w: Array | None) -> Working:
        """One step of reweighted least squares from η, for rows with weights `w`. By default, that of squares."""
        residuals = y - eta
        return weighted(w, residuals * residuals, np.ones(len(y)), residuals)

    def parabola(self, Z: Array, eta: Array, y: Array, w: Array | None) -> Parabola:
        """`Z` has a row for each column."""
        return Parabola.of(Z, *self.working(eta, y, w))

    def eta(self, Q: Array, theta: Array) -> Array:
        return np.asarray(Q @ theta)

    def mean(self, eta: Array) -> Array:
        return eta

    def start(self, y: Array, w: Array | None) -> Array:
        """A first guess at η from each row alone."""
        return y

    def working_response(self, eta: Array, y: Array, w: Array | None) -> tuple[Array, Array]:
        """The targets and the weights of the least squares problem that stands in for the loss around η."""
        _, weights, scores = self.working(eta, y, w)
        weights = np.maximum(weights, 1e-300)
        return eta + scores / weights, weights

    def first_theta(self, problem: LossProblem) -> Array:
        """One step of reweighted least squares from `start`."""
        return first_step(self, problem)

    def minimise(self, problem: LossProblem, start: Minimum | None = None) -> Minimum:
        """`start` is the minimum of nearly the same problem, which may be leant on."""
        theta = self.first_theta(problem) if start is None else start.theta
        survey = problem.survey
        goal = 1e-20 * survey.y_scatter[0] + 1e-29 * survey.weight * survey.y_mean[0] ** 2
        return newton(parabola_of(self, problem), theta, problem.precision, goal, floors=problem.floors)

    def refit(self, problem: LossProblem, start: Minimum) -> Minimum:
        """The minimum for some of the rows, close enough to compare models by."""
        return self.minimise(problem, start)

    def left_out(self, problem: LossProblem, minimum: Minimum, linear: Linearised) -> Array | None:
        """Each row's η without that row, by one Newton step. None where only refitting can tell."""
        return None

    def smooth(
        self, problem: LossProblem, smoothing: Smoothing, start: Minimum | None = None
    ) -> tuple[LossProblem, Minimum]:
        """Set the penalties by REML. Returns the problem with their precision, and its minimum."""
        return alternate(self.minimise, self.linearise, problem, smoothing, 1.0)

    def suffices(self, minimum: Minimum) -> bool:
        """Whether more knots would be of no use, however many of these the fit takes."""
        return minimum.escape is not None

    # Inference

    def linearise(self, problem: LossProblem, minimum: Minimum) -> Linearised:
        """By default the noise's variance is estimated from the loss, as a sum of squares."""
        assert minimum.hessian is not None
        rows = partial(mapped, problem.rows, partial(working_at, self, problem.coordinates, minimum.theta))
        squares = problem.rows.reduce(partial(loss_at, self, problem.coordinates, minimum.theta))
        found = Linearised.at(problem, rows, minimum.hessian).with_noise(squares, problem.n)
        return replace(found, statistics={"rss": squares})

    def dispersion(self, linear: Linearised) -> float | None:
        """The measured dispersion, where the loss fixes one that the rows plainly do not have."""
        return None

    def scores_apart(self, problem: LossProblem, minimum: Minimum, linear: Linearised) -> Scored | None:
        """Needed where the working weights follow the residuals, since tests would take them for precisions."""
        return None

    def sandwich(
        self,
        problem: LossProblem,
        minimum: Minimum,
        linear: Linearised,
        kind: str,
        time: int | None,
        even: bool,
    ) -> RobustCovariance | None:
        """The covariance of rootᵀ·QᵀW·r, or None where the classical one serves. `even` is as in `covariance_of`."""
        if kind == "auto" and even and time is None and problem.n > SERIES_ROWS:
            return None
        spare, survey, flat, bread = problem.n - float(linear.edf.sum()), problem.survey, linear, None
        if (scored := self.scores_apart(problem, minimum, linear)) is not None:
            flat = Linearised.of(problem, scored.weights, scored.scores, 1.0)
            bread = _bread(flat, scored.curvature)
        rows, squares = flat.rows(), np.array([linear.noise * spare])
        lift = partial(_whitened, problem.coordinates, flat.root)
        reach = np.zeros(1) if self.link.bends else np.maximum(-survey.y_low, survey.y_high)
        working = replace(survey, y_low=-reach, y_high=reach)
        fitting = Fitting(
            rows,
            lift,
            problem.size,
            working,
            squares,
            spare,
            False,
            time,
            survey,
            sampled(rows, survey),
            bread,
        )
        found = covariance_of(kind, fitting, even, overdispersed=not (even or self.has_noise))
        if found is None or bread is None:
            return found
        carry = np.linalg.solve(linear.root, flat.root @ bread)
        return replace(found, covariance=carry @ found.covariance @ carry.T)

    def findings(
        self, problem: LossProblem, minimum: Minimum, linear: Linearised, estimate: Estimate, scale: Scale
    ) -> Findings:
        """The loss's own statistics. It raises its warnings here."""
        return Findings(estimate, {})

    def prediction_limits(self, forecast: Forecast, level: float, weights: Array) -> Array:
        """Rows by (lower, upper) by outputs, for new rows of these weights. By default the noise is Gaussian on η."""
        estimate, eta, scale = forecast.estimate, forecast.eta, forecast.scale.corrected()
        noise = estimate.sigmas / np.sqrt(weights)[:, None] * t_quantile(estimate.df, level)
        reach = np.hypot(forecast.errors * t_quantile(forecast.df, level), noise)
        if scale.bends and (plain := scale.untamed) != scale:  # rows scatter alike however the mean was tamed
            eta, scale = plain.to(scale.back(eta)), plain
        return scale.limits(eta, reach)

    def reworded(self, facts: Facts, statistics: Mapping[str, Any], lines: Lines) -> Facts:
        """The facts with any rows that they mention named as their source numbers them."""
        return facts


def _bread(flat: Linearised, curvature: Array) -> Array:
    """The inverse of the curvature, with any penalty, in whitened columns. Few rows may leave it near 0 by chance."""
    values, vectors = symmetric_eigen(flat.root.T @ (curvature - flat.gram) @ flat.root)
    return np.asarray((vectors / np.maximum(1 + values, _LEAST_CURVATURE)) @ vectors.T)


def _whitened(coordinates: Coordinates, root: Array, chunk: Chunk) -> tuple[Array, Array]:
    return coordinates.columns(chunk.X)[0] @ root, chunk.y


def fitted_rows(loss: Loss, problem: LossProblem, minimum: Minimum) -> tuple[Chunk, Array]:
    """The rows in memory, or else a sample of them, with their fitted means."""
    rows = problem.rows if isinstance(problem.rows, Chunk) else problem.survey.rows
    rows = rows.take(spread_out(len(rows), _MOST_ESTIMATED))
    return rows, loss.mean(problem.coordinates.eta(minimum.theta, rows.X))


def working_at(loss: Loss, coordinates: Coordinates, theta: Array, chunk: Chunk) -> Chunk:
    return working_rows(
        chunk, *loss.working(coordinates.eta(theta, chunk.X), chunk.y[:, 0], chunk.weights)[1:]
    )


def loss_at(loss: Loss, coordinates: Coordinates, theta: Array, chunk: Chunk) -> float:
    return loss.working(coordinates.eta(theta, chunk.X), chunk.y[:, 0], chunk.weights).loss


def weighted(w: Array | None, losses: Array, weights: Array, scores: Array) -> Working:
    """Apply the rows' own weights, if they have any."""
    if w is None:
        return Working(float(losses.sum()), weights, scores)
    return Working(float(w @ losses), w * weights, w * scores)


def refuse_rows(chunk: Chunk, target: str, bad: Array, rule: str) -> None:
    """Name the first flagged row."""
    if bad.any():
        at = int(np.argmax(bad))
        place, value = f"row {chunk.positions[at]:,}", float(chunk.y[at, 0])
        raise OutsideDomain.at(
            place, {target: value}, f"Column {target!r} is {value:g} at {place}, but {rule}"
        )


def weighted_quantile(values: Array, weights: Array, level: float) -> float:
    order = np.argsort(values)
    reached = np.cumsum(weights[order])
    return float(values[order[min(np.searchsorted(reached, level * reached[-1]), len(order) - 1)]])
