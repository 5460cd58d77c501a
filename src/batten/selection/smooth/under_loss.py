"""The smooth model under any loss but squares."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.data.training import Data
from batten.losses.loss import Loss, Working
from batten.models.fitted import Fitted, pose
from batten.models.objective import Objective
from batten.models.term_model import TermModel
from batten.selection.choose import mean_loss
from batten.selection.held_out import fitted_left_out
from batten.selection.likely import for_least_squares
from batten.selection.sample import SAMPLE_ROWS, Sample
from batten.selection.sizes import is_large
from batten.selection.smooth.layout import FOR_LINKS, FOR_NUMBERS, KINDS, Key, Layout
from batten.selection.smooth.regression import additive_trials
from batten.selection.smooth.stage import SmoothFit, first_layout
from batten.selection.trial import scale_remarks
from batten.solvers import multinomial
from batten.solvers.newton import Minimum
from batten.solvers.reml import Penalised, Smoothing
from batten.terms.design import Design
from batten.terms.scale import IDENTITY, Scale
from batten.values import frozen

_MOST_DISPERSION = 1000


def _raw(fitted: Fitted) -> Array:
    """The coefficients of the design's columns, outputs by columns. Every column is only centred."""
    theta = fitted.minimum.theta.reshape(fitted.loss.outputs, -1).copy()
    theta[:, 0] -= theta @ fitted.problem.coordinates.centre
    return theta


def _smoothed(
    objective: Objective, data: Data, design: Design, scale: Scale, smoothing: Smoothing, start: Array | None
) -> Fitted:
    """`start` is like `_raw`'s result."""
    problem = pose(objective, data, design, scale)
    first = None if start is None else Minimum(problem.coordinates.theta_of(start.T).T.ravel())
    return Fitted(
        objective,
        data,
        *objective.loss.smooth(problem.holding(problem.n <= 1.1 * SAMPLE_ROWS), smoothing, first),
        scale,
    )


@frozen
class UnderLoss(SmoothFit):
    """`dispersion` discounts the evidence of rows that hang together."""

    sample: Sample
    layout: Layout
    scale: Scale
    dispersion: float
    fitted: Fitted

    @staticmethod
    def of(
        sample: Sample,
        layout: Layout,
        known: Mapping[Key, float],
        start: Array | None = None,
        scale: Scale = IDENTITY,
        dispersion: float = 1.0,
    ) -> "UnderLoss":
        design, smoothing = layout.design(sample.schema), _smoothing(sample.loss, layout, known, dispersion)
        return UnderLoss(
            sample,
            layout,
            scale,
            dispersion,
            _smoothed(sample.objective, sample.own, design, scale, smoothing, start),
        )

    def on(self, layout: Layout) -> "UnderLoss":
        """The new fit starts from the ridge regression of this one's linear predictor on the new columns."""
        eta, Z, smoothing = np.atleast_2d(self.fitted.eta), layout.Z, layout.smoothing(self.known, FOR_LINKS)
        ridge, level = np.exp(np.asarray(smoothing.start)) @ smoothing.penalties[:, 1:] / 10, eta.mean(axis=1)
        slopes = np.linalg.solve(Z @ Z.T + np.diag(ridge + 1e-6), Z @ (eta.T - level)).T
        start = np.c_[level - slopes @ layout.centre, slopes]
        return UnderLoss.of(self.sample, layout, self.known, start, self.scale, self.dispersion)

    @property
    def _tuned(self) -> Penalised:
        assert self.fitted.minimum.tuned is not None
        return self.fitted.minimum.tuned

    @property
    def logs(self) -> Array:
        return self._tuned.logs

    @property
    def edf(self) -> Array:
        """An exact fit leaves the penalties as they began."""
        tuned = self.fitted.minimum.tuned
        return np.asarray(
            (tuned or self.fitted.linear).edf.reshape(self.sample.loss.outputs, -1).mean(axis=0)[1:]
        )

    @cached_property
    def _working(self) -> Working:
        rows, tuned = self.fitted.held.chunk, self.fitted.minimum.tuned
        noise = tuned.noise if tuned else 1.0
        return self.sample.loss.working(self.fitted.eta, rows.y[:, 0], rows.full_weights / noise)

    @property
    def scores(self) -> Array:
        return np.atleast_2d(self._working.scores)

    @property
    def information(self) -> Array:
        return self._working.weights

    @property
    def slopes(self) -> Array:
        return _raw(self.fitted)[:, 1:]

    @cached_property
    def held_out(self) -> Array:
        return fitted_left_out(self.sample, self.fitted)

    @cached_property
    def error(self) -> float:
        return float(self.sample.loss.error(mean_loss(self.sample, self.held_out)))

    def discounted(self) -> "UnderLoss":
        """Rows of one group, or neighbours in a series, repeat each other. Count them for less while that pays."""
        best = self
        while not self.sample.singly and best.dispersion < _MOST_DISPERSION:
            known = {key: log + np.log(2) for key, log in best.known.items()}
            trial = UnderLoss.of(
                self.sample, best.layout, known, _raw(best.fitted), self.scale, 2 * best._tuned.noise
            )
            if not trial.error < best.error:
                break
            best = trial
        return best

    @cached_property
    def model(self) -> TermModel:
        sample, fitted, objective = self.sample, self.fitted, self.sample.final_objective
        if sample.own is sample.data:
            fitted = fitted if objective == fitted.objective else replace(fitted, objective=objective)
        else:
            known = self.known if fitted.minimum.tuned else {}
            smoothing = _smoothing(sample.loss, self.layout, known, self.dispersion)
            fitted = _smoothed(objective, sample.data, fitted.design, self.scale, smoothing, _raw(fitted))
        model = fitted.model()
        return self._finished(model, fitted.edf, scale_remarks(model, sample.data.targets[0]))

    @property
    def size(self) -> float:
        return self.fitted.size


def _smoothing(loss: Loss, layout: Layout, known: Mapping[Key, float], dispersion: float) -> Smoothing:
    beliefs = FOR_NUMBERS if loss.has_noise else FOR_LINKS.discounted(dispersion)
    return replace(layout.smoothing(known, beliefs, loss.outputs), dispersion=dispersion)


def _discriminant(sample: Sample, layout: Layout) -> Array:
    """A start for many classes and inputs, from the columns that are straight."""
    outputs, rows = sample.loss.outputs, sample.rows
    straight = [at for (kind, _), columns in layout.groups.items() if kind != "wiggle" for at in columns]
    Z, theta = (
        np.concatenate([np.ones((1, len(rows))), layout.Z[straight]]),
        np.zeros((outputs, 1 + len(layout.Z))),
    )
    y, ridge = rows.y[:, 0].astype(np.intp), np.exp(FOR_LINKS.usual[0])
    theta[:, [0, *(at + 1 for at in straight)]] = multinomial.discriminant(
        Z, y, sample.weights, outputs + 1, ridge
    )
    theta[:, 0] -= theta[:, 1:] @ layout.centre
    return theta


def best_under_loss(sample: Sample) -> UnderLoss:
    """A loss without a Hessian is slow to refit, so least squares on the likely rows lays its model out."""
    if sample.loss.has_noise:
        pilot = min(additive_trials(for_least_squares(sample)), key=lambda trial: trial.merit)
        pilot = pilot.rewarped().grown().paired(proven=True).pruned()
        return UnderLoss.of(sample, pilot.layout.on(sample.inputs), pilot.known, scale=pilot.scale)
    layout = first_layout(sample)
    if not is_large(sample.data):
        return UnderLoss.of(sample, layout, {}).discounted().grown().paired().pruned()
    known = {key: FOR_LINKS.usual[KINDS.index(key[0])] for key in layout.groups}
    return (
        UnderLoss.of(sample, layout, known, _discriminant(sample, layout))
        .discounted()
        .grown()
        .paired(proven=True)
    )
