"""Generalised linear models: counts and proportions, by reweighted least squares on any source of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import special

from batten.arrays import Array, Matrix, spans
from batten.data.schema import Schema
from batten.errors import BattenWarning, InputError, warn
from batten.linalg.gram import block_rows
from batten.linalg.survey import spread_out
from batten.linear.working import mapped
from batten.losses.family import Family
from batten.losses.loss import Loss
from batten.models.by_loss.method import Linearised, Method, Solved, Task, working_rows
from batten.models.by_loss.model import KEYS, LossModel
from batten.models.by_loss.separation import warn_of_separation
from batten.models.predictor import Predictor
from batten.records import stored
from batten.rows import Chunk
from batten.solvers.irls import Columns, solve_irls
from batten.tables import number
from batten.terms.expression import ZERO
from batten.terms.scale import LOG, LOGIT

_WARM_FROM = 40_000


@stored("family_terms", KEYS)
@dataclass(frozen=True)
class FamilyModel(LossModel):
    """The estimate's `sigma` is the root of the dispersion: 1, unless the covariance is "quasi"."""

    @property
    def reading_interval(self) -> str:
        return "confidence"

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        named = ("deviance", "null_deviance", "dispersion")
        return super().json_fields(schema) | {name: self.statistics[name] for name in named}

    def residuals(self, rows: Chunk) -> Array:
        """The working residuals, which are finite at a count of 0 too."""
        return working_rows(rows, *self.loss.working(self.eta(rows.X), rows.y[:, 0], None)[1:]).y[:, 0]

    @property
    def predictors(self) -> Sequence[Predictor]:
        """Weighted by the working weights, the residuals are Pearson's."""

        def precisions(rows: Chunk) -> Array:
            return self.loss.working(self.eta(rows.X), rows.y[:, 0], rows.weights)[1]

        return [replace(own, precisions=precisions) for own in super().predictors]

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        """A new row's weight is its exposure or its number of trials."""
        if kind != "prediction":
            return super().interval(X, level, kind, weights)
        assert isinstance(self.loss, Family)
        mean, doubt = self.predict(X)[:, 0], self.standard_errors(X)[:, 0] ** 2
        sizes, dispersion = np.broadcast_to(np.ravel(weights), mean.shape), self.estimate.sigma**2
        tails = ((1 - level) / 2, (1 + level) / 2)
        limits = [self.loss.quantiles(tail, mean, doubt, sizes, dispersion) for tail in tails]
        return np.stack(limits, axis=1)[:, :, None]


def _sums(family: Family, eta: Callable[[Array], Array], size: int, chunk: Chunk) -> Array:
    """The loss, Pearson's χ² and its variance, the loss and the log-likelihood of a perfect fit, and two counts."""
    total = np.zeros(7)
    for block in map(chunk.take, spans(len(chunk), 2 * block_rows(size))):
        y, w = block.y[:, 0], block.weights
        loss, weights, pull = family.working(eta(block.X), y, w)
        events = y if w is None else y * w
        fractional = np.count_nonzero(
            np.abs(events - np.rint(events)) > 0.01 * (1.0 if w is None else np.sqrt(w))
        )
        pearson, variance = (
            (pull / np.maximum(weights, 1e-300)) @ pull,
            (2 + 1 / np.maximum(weights, 0.02)).sum(),
        )
        total += np.array([loss, pearson, variance, *family.saturated(y, w), fractional, family.graded(y)])
    return total


def _working(family: Family, eta: Callable[[Array], Array], chunk: Chunk) -> Chunk:
    return working_rows(chunk, *family.working(eta(chunk.X), chunk.y[:, 0], chunk.weights)[1:])


def _constant(columns: Columns, X: Array) -> tuple[Array, Array | float]:
    return np.ones((len(X), 1)), columns(X)[1]


def _null_loss(family: Family, columns: Columns, level: float, chunk: Chunk) -> float:
    return family.working(np.full(len(chunk), level) + columns(chunk.X)[1], chunk.y[:, 0], chunk.weights).loss


class Likelihood(Method):
    streams = True
    covariances = ("quasi", *Method.covariances)
    fraction_warning: ClassVar[str]

    def __init__(self, loss: Loss) -> None:
        assert isinstance(loss, Family)
        self.loss = self.family = loss

    def _warm_start(self, task: Task) -> Solved | None:
        """The fit of a sample, which saves about half of the passes, if the sample settles every term."""
        if task.n < _WARM_FROM:
            return None
        in_memory = isinstance(task.rows, Chunk)
        sample = task.chunk.take(spread_out(task.n, task.n // 8)) if in_memory else task.survey.rows
        if len(sample) < 50 * task.size:
            return None
        precision = None if task.precision is None else task.precision * len(sample) / task.n
        found = self.solve(replace(task, rows=sample, held=None, precision=precision), tolerance=0.1)
        assert found.gram is not None
        settled = (
            found.converged
            and np.linalg.cond(found.gram + np.diag(0 * found.beta if precision is None else precision))
            < 1e10
        )
        return found if settled else None

    def solve(self, task: Task, start: Solved | None = None, tolerance: float | None = None) -> Solved:
        """The last step is taken but not checked, so the tolerance bears only on the standard errors."""
        # It is a mean over the rows, in which a rare level counts for little, so categories need a tighter one.
        even = task.n >= _WARM_FROM and not task.coordinates.design.schema.is_indicator.any()
        tolerance = tolerance or (1e-7 if even else 1e-9)
        mean = float(task.survey.y_mean[0])
        if not (variance := self.family.variance(mean)) > 0:
            raise InputError(
                f'The target is {mean:g} in every row, so loss="{self.loss.name}" has nothing to fit. Check the target.'
            )
        start, (rows, columns) = start or self._warm_start(task), task.source
        mix = task.coordinates.plain_mix if task.held is None else None
        first = None if start is None or start.escape is not None else start.beta
        flat = 1e-11 * variance * task.survey.weight * task.n / task.survey.n
        found = solve_irls(
            rows,
            self.loss,
            task.size,
            columns,
            first,
            task.penalty,
            task.floors,
            tolerance,
            flat=flat,
            mix=mix,
        )
        escape = found.step if found.escaping else None
        return Solved(found.theta, self.loss, found.converged, found.gram, escape)

    def rough(self, task: Task, start: Solved) -> Solved:
        """A few steps. That also bounds the coefficients where leaving rows out separates the classes."""
        (rows, columns), floors = task.source, task.floors
        found = solve_irls(rows, self.loss, task.size, columns, start.beta, task.penalty, floors, 1e-2, 4)
        return Solved(found.theta, self.loss)

    def linearise(self, task: Task, solved: Solved) -> Linearised:
        assert solved.gram is not None
        eta = partial(task.coordinates.eta, solved.beta)
        loss, pearson, variance, least, likelihood, fractional, graded = task.rows.reduce(
            partial(_sums, self.family, eta, task.size)
        ).tolist()
        size = float(task.used(solved.gram).sum())
        df, deviance = max(task.n - size, 0.0), max(loss - least, 0.0)
        # Sparse counts make χ² vary more than its name says, so it is referred to one of fewer degrees of freedom.
        share = 2 * task.n / variance
        likelihood = np.nan if fractional else likelihood - deviance / 2
        statistics = {
            "deviance": deviance,
            "saturated": least,
            "pearson_chi2": pearson,
            "dispersion": pearson / df if df > 1e-9 else np.nan,
            "dispersion_p": float(special.chdtrc(df * share, pearson * share))
            if df > 1e-9 and graded
            else np.nan,
            "log_likelihood": likelihood,
            "aic": 2 * size - 2 * likelihood,
            "bic": float(np.log(task.n)) * size - 2 * likelihood,
        }
        change = partial(_working, self.family, eta)
        working = partial(mapped, task.rows, change)
        return Linearised(working, solved.gram, 1.0, np.inf, statistics["dispersion"], statistics=statistics)

    def first_penalty(self, task: Task) -> float:
        return super().first_penalty(task) * self.family.variance(float(task.survey.y_mean[0]))

    def for_smoothing(self, task: Task, solved: Solved) -> Linearised:
        """Extra scatter would otherwise be taken for wiggles."""
        found = self.linearise(task, solved)
        return replace(found, noise=found.statistics["dispersion"]) if is_overdispersed(found) else found

    def _null_loss(self, task: Task) -> float:
        """The loss of the offset with a constant, or of the offset alone where the model has no intercept."""
        (rows, columns), design, survey, level = task.source, task.coordinates.design, task.survey, 0.0
        if (
            design.intercept and design.offset == ZERO
        ):  # the loss is linear in y, so its mean stands for every row
            return self.loss.working(
                self.link.to(survey.y_mean), survey.y_mean, np.array([survey.weight])
            ).loss
        if design.intercept:
            level = solve_irls(rows, self.loss, 1, partial(_constant, columns), tolerance=1e-6).theta[0]
        return rows.reduce(partial(_null_loss, self.family, columns, level))

    def finish(self, model: LossModel, task: Task, solved: Solved, linear: Linearised) -> LossModel:
        s, trusting = dict(linear.statistics), model.estimate.covariance.kind == "classical"
        s["null_deviance"] = max(self._null_loss(task) - s.pop("saturated"), 0.0)
        s["deviance_explained"] = 1 - s["deviance"] / (s["null_deviance"] or np.nan)
        if solved.escape is not None:
            model = warn_of_separation(self, model, task, solved.escape)
        elif trusting and np.isnan(s["log_likelihood"]):
            warn(
                BattenWarning(
                    f'{self.fraction_warning}, or use covariance="quasi", which measures the scatter.'
                )
            )
        elif trusting and is_overdispersed(linear):
            warn(
                BattenWarning(
                    f"The data are overdispersed: they scatter {s['dispersion']:.3g} times as much as a "
                    f"{self.title} model allows, so the standard errors are about {s['dispersion'] ** 0.5:.2g} "
                    'times too small. Use covariance="quasi", which scales them, or add a missing term.'
                )
            )
        if np.isnan(s["log_likelihood"]):
            s = {name: value for name, value in s.items() if name not in ("log_likelihood", "aic", "bic")}
        facts = [
            ("deviance", f"{number(s['deviance'])} on {task.n - model.size:,.10g} degrees of freedom"),
            ("null deviance", f"{number(s['null_deviance'])} ({s['deviance_explained']:.1%} explained)"),
            ("dispersion", f"{number(s['dispersion'], 4)} (Pearson)" + ", taken as 1" * trusting),
        ]
        remark = f"The coefficients are on the scale of {self.link.label('mean')}. Predictions are the mean itself."
        return model.extended(FamilyModel, statistics=model.statistics | s, facts=facts, remarks=[remark])


def is_overdispersed(linear: Linearised) -> bool:
    return bool(linear.statistics["dispersion_p"] < 0.01 and linear.statistics["dispersion"] > 1.2)


class Counts(Likelihood):
    title, link = "Poisson", LOG
    fraction_warning = (
        "The target is not a count, so Poisson standard errors have no basis. For a rate, give the exposure as the "
        "weight, or fit the counts with offset(log(exposure))"
    )


class Proportions(Likelihood):
    title, link = "binomial", LOGIT
    fraction_warning = (
        "The proportions are not whole successes out of their weights, so binomial standard errors have no basis. "
        "Give the number of trials as the weight"
    )
