"""How far new rows scatter about a model's predictions, learnt from held-out residuals.

log E|residual| is a broken line in the prediction, in its logarithm, or in one input: whichever the residuals support.
The quantiles of the residuals so standardised give the limits.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from batten.arrays import Array, Matrix, coarse, dense
from batten.errors import collect_warnings
from batten.linear.assumptions import drivers_of, uneven_scatter
from batten.losses.robust import are_inliers
from batten.models.base import Model
from batten.models.term_model import TermModel
from batten.records import stored
from batten.rows import Chunk
from batten.terms.scale import IDENTITY, LOG, SQRT, Scale
from batten.values import frozen

PREDICTION, LOG_PREDICTION = -1, -2
_MOST_INPUTS = 12
_ROWS_A_KNOT = 12
_CHARGE = 1.5
_QUANTILES = 401
_PRIOR_ROWS = 100
_ROWS_FOR_LOGS = 25
_CAUTION_ROWS = 75.0
"""On few rows a law of the scatter that is there by chance does much harm, so it is charged this over their number."""
_DOUBTED = 0.01


def _driver(driver: int, X: Array, predicted: Array) -> Array:
    if driver == LOG_PREDICTION:
        return np.log(np.maximum(predicted, 1e-300))
    return predicted if driver == PREDICTION else X[:, driver]


def _shapes(X: Array, predicted: Array, inputs: bool) -> Iterator[tuple[int, Array]]:
    """Each driver with its knots."""
    yield PREDICTION, np.zeros(1)
    spans_scales = predicted.min() > 0 and predicted.max() > 3 * predicted.min()
    columns = range(X.shape[1] if inputs and X.shape[1] <= _MOST_INPUTS else 0)
    for driver in (LOG_PREDICTION if spans_scales else PREDICTION, *columns):
        values = _driver(driver, X, predicted)
        for count in (2, 3, 6) if driver < 0 or X.shape[1] <= 2 else (2,):
            knots = np.quantile(values, np.linspace(0, 1, count))
            knots = np.unique(knots if driver < 0 else coarse(knots, np.ptp(values)))
            if len(knots) > 1 and len(values) >= _ROWS_A_KNOT * (count - 1):
                yield driver, knots


def _fit_sizes(B: Array, sizes: Array) -> tuple[Array, float, Array]:
    """A gamma regression with a log link, by scoring: its coefficients, its misfit, and the leverages."""
    inverse = np.linalg.solve(B.T @ B + 1e-3 * (np.eye(B.shape[1]) - 1 / B.shape[1]), B.T)
    logs = inverse @ np.log(sizes + 0.1 * sizes.mean()) + 0.2
    for _ in range(6):
        logs += np.clip(inverse @ (sizes * np.exp(-B @ logs) - 1), -1, 1)
    eta = B @ logs
    return logs, float((sizes * np.exp(-eta) + eta).sum()), np.einsum("ij,ji->i", B, inverse)


@stored("spread", "driver knots logs quantiles count scale")
@frozen
class Spread:
    """`driver` is a column of X, or stands for the prediction. `quantiles` are at evenly spaced levels.

    The residuals are those on `scale`.
    """

    driver: int
    knots: Array
    logs: Array
    quantiles: Array
    count: int
    scale: Scale = IDENTITY

    @staticmethod
    def of(
        X: Array, predicted: Array, residuals: Array, inputs: bool = True, caution: float = 0.0
    ) -> "Spread | None":
        """`residuals` are y less its held-out prediction, at a weight of 1. None if all are 0.

        `caution` is a further charge for any law but an even one.
        """
        unit = float(np.abs(residuals).mean())
        if not unit > 0:
            return None
        sizes, fits = np.abs(residuals) / unit + 1e-6, []
        for driver, knots in _shapes(X, predicted, inputs):
            values = _driver(driver, X, predicted)
            B = np.stack([np.interp(values, knots, row) for row in np.eye(len(knots))], axis=1)
            logs, misfit, leverages = _fit_sizes(B, sizes)
            charge = _CHARGE * (len(knots) - 1 + (driver >= 0) * np.log(1 + X.shape[1]))
            fits.append(
                (
                    1.75 * misfit + charge + caution * (len(knots) > 1),
                    driver,
                    knots,
                    logs,
                    B @ logs,
                    leverages,
                )
            )
        _, driver, knots, logs, eta, leverages = min(fits, key=lambda fit: fit[0])
        without_row = np.maximum(1 - leverages * sizes * np.exp(-eta), 0.25) / np.maximum(1 - leverages, 0.25)
        standard = np.sort(residuals / unit * np.exp(-eta) / without_row)
        kept = np.quantile(standard, np.linspace(0, 1, min(len(standard), _QUANTILES)))
        kept = coarse(
            kept, 10 * np.quantile(np.abs(kept), 0.9)
        )  # a histogram: no row's own residual is stored
        return Spread(driver, knots, logs + np.log(unit), kept, len(residuals))

    @staticmethod
    def around(model: Model, rows: Chunk, held_out: Array, uneven: bool = False) -> "Spread | None":
        """From the rows' held-out predictions, on the model's own scale, or in logarithms where those suit better.

        `uneven` says that a test has found the scatter to be so.
        """
        X, y, root = dense(rows.X), rows.y[:, 0], np.sqrt(rows.full_weights)
        predicted, own, found = model.predict(X)[:, 0], own_scale(model), []
        X, caution = model.survey.masked(X), _CAUTION_ROWS / len(y) * (not uneven)
        logged = own != LOG and len(y) >= _ROWS_FOR_LOGS and min(y.min(), held_out.min(), predicted.min()) > 0
        for scale in (own, LOG) if logged else (own,):
            with np.errstate(all="ignore"):
                residuals = (scale.to(y) - scale.to(held_out)) * root
            kept = np.isfinite(residuals)
            if kept.sum() > 2 and (
                spread := Spread.of(X[kept], predicted[kept], residuals[kept], caution=caution)
            ):
                sizes = spread.size(X, predicted)
                steps = np.maximum(scale.slope(scale.to(np.maximum(y, 1e-300))), 1e-300) if logged else 1.0
                misfit = np.log(sizes * steps * (residuals / sizes)[kept].std() + 1e-300).sum()
                found.append(
                    (
                        misfit + _CHARGE * (len(spread.knots) + 2 * (scale != own)),
                        replace(spread, scale=scale),
                    )
                )
        return min(found, key=lambda pair: pair[0])[1].smoothed() if found else None

    def smoothed(self) -> "Spread":
        """With normal quantiles, unless the residuals plainly have another shape. Few rows' own are mostly chance."""
        values = self.quantiles
        if self.count > _QUANTILES or not _looks_normal(values, 2.5):
            return self
        scores = special.ndtri((np.arange(len(values)) + 0.625) / (len(values) + 0.25))
        return replace(self, quantiles=values.mean() + values.std() * scores / scores.std())

    def widened(self, factor: float) -> "Spread":
        return replace(self, logs=self.logs + np.log(factor))

    @property
    def _levels(self) -> Array:
        return np.linspace(0, 1, len(self.quantiles))

    def size(self, X: Array, predicted: Array) -> Array:
        """The mean absolute residual. Noise that grows as a power of the prediction goes on growing beyond the data."""
        values = _driver(self.driver, X, predicted)
        logs = np.interp(values, self.knots, self.logs)
        if self.driver == LOG_PREDICTION and self.scale != LOG:
            power = np.clip((self.logs[-1] - self.logs[0]) / np.ptp(self.knots), 0, 1)
            logs += power * np.maximum(values - self.knots[-1], 0)
        return np.exp(logs)

    def reaches(self, level: float) -> Array:
        """The standardised limits. With few rows, or far in the tails, they lean on Student's t."""
        n, tail = self.count, (1 - level) / 2
        at = np.clip((np.array([tail, 1 - tail]) * (n + 1) - 1) / (n - 1), 0, 1)
        seen = np.interp(at, self._levels, self.quantiles)
        values = np.interp((np.arange(n) + 0.5) / n, self._levels, self.quantiles)
        middle = (
            values.mean() * self.scale.bends
        )  # a prediction is the mean in the target's units, and not here
        normal = middle + special.stdtrit(n - 1, [tail, 1 - tail]) * np.sqrt(
            np.mean(np.square(values - middle))
        )
        if tail * (n + 1) < 1:
            return np.array([min(seen[0], normal[0]), max(seen[1], normal[1])]) if n > _PRIOR_ROWS else normal
        return (n * seen + _PRIOR_ROWS * normal) / (n + _PRIOR_ROWS)

    def limits(self, model: Model, X: Matrix, level: float, weights: Array) -> Array:
        """Rows by (lower, upper). The residuals hold the model's usual uncertainty, so only an excess is added."""
        predicted, errors = model.predict(X)[:, 0], model.standard_errors(X)[:, 0]
        size, scale = self.size(dense(X), predicted) / np.sqrt(weights), self.scale
        borrowed = scale.bends and scale != own_scale(
            model
        )  # such a model may fall to 0, but its noise does not
        level_of_noise = np.maximum(predicted, model.survey.y_low[0] / 4 if borrowed else 1e-300)
        centre = scale.to(level_of_noise) if scale.bends else predicted
        errors = errors / np.maximum(scale.slope(centre), 1e-100) if scale.bends else errors
        usual = 1.25 * np.maximum(size, np.exp(self.logs).mean() / np.sqrt(weights))
        excess = np.maximum(np.square(errors / usual) - model.size / model.survey.n, 0)
        if borrowed:  # the model's own doubt is no share of its prediction
            noise = (
                scale.back(centre[:, None] + size[:, None] * self.reaches(level)) - level_of_noise[:, None]
            )
            doubt = np.sqrt(excess) * usual * scale.slope(centre) * special.ndtri((1 + level) / 2)
            limits = predicted[:, None] + np.hypot(noise, doubt[:, None]) * [-1, 1]
        else:
            limits = scale.back(centre[:, None] + (size * np.sqrt(1 + excess))[:, None] * self.reaches(level))
        positive = (self.driver == LOG_PREDICTION or scale.bends) and model.survey.y_low[0] >= 0
        return np.maximum(limits, np.minimum(predicted[:, None], 0)) if positive else limits


def own_scale(model: Model) -> Scale:
    """The root or the logarithm on which the model's noise was taken to add, if any."""
    forward = model.scale.forward if isinstance(model, TermModel) and not model.loss.link.bends else None
    return next((scale for scale in (LOG, SQRT) if scale.forward == forward), IDENTITY)


def _looks_normal(values: Array, z: float) -> bool:
    """Whether the skew and the kurtosis are slight, or within about z standard errors of 0."""
    unit, n = (values - values.mean()) / (values.std() or 1.0), len(values)
    skew, kurtosis = abs(np.mean(unit**3)), abs(np.mean(unit**4) - 3)
    return bool(skew < max(z * np.sqrt(6 / n), 0.3) and kurtosis < max(1.5 * z * np.sqrt(24 / n), 1.0))


def _is_normal(e: Array, leverages: Array, drivers: Array) -> bool:
    """Whether the residuals are even, and neither skewed nor long-tailed, as far as tests can tell."""
    if uneven_scatter(e, leverages, drivers)[0] < _DOUBTED:
        return False
    return len(e) < _ROWS_FOR_LOGS or _looks_normal(e / np.sqrt(1 - leverages), 3.2)


def spread_of_residuals(model: Model) -> Spread | None:
    """For a model that was given, and not chosen. None where the normal theory's limits hold, or were asked for."""
    rows = model.survey.rows
    if (
        not isinstance(model, TermModel)
        or model.classes is not None
        or rows.y.shape[1] != 1
        or len(rows) < 12
    ):
        return None
    loss, own, scale = model.loss, model.estimate.covariance, own_scale(model)
    plain = own.tested is None or (own.kind == "classical" and not own.tested)
    if (
        plain
        or not (loss.squares and loss.has_noise)
        or loss.link.bends
        or (model.scale.bends and not scale.bends)
    ):
        return None
    with collect_warnings(), np.errstate(all="ignore"):
        if (tangent := model.tangent(rows)) is None:
            return None
        (Q, gaps), w, predicted = tangent, rows.full_weights, model.predict(rows.X)[:, 0]
        leverages, e = w * np.einsum("ij,ij->i", Q, Q), gaps * np.sqrt(w)
        kept, X = leverages < 0.99, model.survey.masked(rows.X)
        if loss.has_scale:  # a robust fit's limits are for a row that is not wrong
            kept &= _near(X, predicted, e)
        if kept.sum() < 12 or not np.abs(gaps).max() > 1e-9 * np.abs(scale.to(rows.y)).max():
            return None
        drivers = drivers_of(X[kept], *[predicted[kept]] * (rows.width > 1))
        if not own.kind.startswith("HC") and _is_normal(e[kept], leverages[kept], drivers):
            return None
        held_out = scale.back(scale.to(rows.y[:, 0]) - gaps / (1 - leverages))
        if scale.bends:
            held_out = predicted * held_out / scale.back(model.eta(rows.X)[:, 0])
        return Spread.around(model, rows.take(kept), held_out[kept], own.kind.startswith("HC"))


def _near(X: Array, predicted: Array, e: Array) -> Array:
    """Flag the rows that are no outliers for the noise where they are."""
    kept = are_inliers(e, None)
    for _ in range(2):
        if spread := Spread.of(X[kept], predicted[kept], e[kept]):
            kept = are_inliers(e / spread.size(X, predicted), None)
    return kept
