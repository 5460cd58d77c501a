"""The smooth model by least squares, where a Gram matrix holds all that the fit needs."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from batten.arrays import Array
from batten.fitting.penalised import Smoothed
from batten.models.least_squares import SplineFit, corrected_to_mean
from batten.models.objective import require_one_target
from batten.models.smooth import scales_for
from batten.models.term_model import TermModel
from batten.selection.sample import Sample, shared
from batten.selection.smooth.layout import FOR_NUMBERS, Key, Layout, warps
from batten.selection.smooth.stage import SmoothFit, first_layout
from batten.solvers.correlated import Independent
from batten.solvers.reml import factorise
from batten.terms.scale import IDENTITY, Scale
from batten.terms.spline import Spline
from batten.values import frozen

_LIGHT = -10.0
_GREATEST_LEVERAGE = 0.999
_LIKELIHOOD_SHARE = 0.3
_CONTENDING = 0.05
_FEW_INPUTS = 3
_CLEARLY = 2.0
_ALL_BUT_EXACT = 100
_ROWS_FOR_ALL_PAIRS = 50
"""With more rows, even the pairs that seem idle lower the error on real data."""


@frozen
class Regression(SmoothFit):
    """`U` holds √w·([1, Z, y] − centre), with a row for each column."""

    sample: Sample
    layout: Layout
    scale: Scale
    U: Array
    smoothed: Smoothed

    @staticmethod
    def of(sample: Sample, layout: Layout, scale: Scale, known: Mapping[Key, float]) -> "Regression":
        rows, w = sample.rows, sample.weights
        t = scale.to(rows.y[:, 0])
        level = t[0] + w @ (t - t[0]) / len(w)
        U = np.concatenate([np.ones((1, len(w))), layout.Z, (t - level)[None]])
        if rows.weights is not None:
            U *= np.sqrt(w)
        centre, weight = np.concatenate([[0.0], layout.centre, [level]]), float(rows.full_weights.mean())
        smoothed = Smoothed.of(
            _summed(sample, U), centre, len(w), weight, layout.smoothing(known, FOR_NUMBERS)
        )
        return Regression(sample, layout, scale, U, smoothed)

    def on(self, layout: Layout) -> "Regression":
        return Regression.of(self.sample, layout, self.scale, self.known)

    def on_finer(self, layout: Layout) -> "Regression":
        """Waves too fast for the old knots left a heavy penalty, from which REML sees no reason to move."""
        trial = self.on(layout)
        if trial.edf.sum() > len(self.layout.Z) / 2:
            return trial
        afresh = Regression.of(self.sample, layout, self.scale, dict.fromkeys(self.known, _LIGHT))
        return afresh if afresh.error < 0.9 * trial.error else trial

    @property
    def logs(self) -> Array:
        return self.smoothed.fit.logs

    @property
    def edf(self) -> Array:
        return self.smoothed.fit.edf[1:]

    @cached_property
    def eta(self) -> Array:
        theta = self.smoothed.theta
        return np.asarray(theta[0] + theta[1:] @ self.layout.Z)

    @cached_property
    def residuals(self) -> Array:
        return np.asarray(self.scale.to(self.sample.rows.y[:, 0]) - self.eta)

    @property
    def scores(self) -> Array:
        return np.asarray(self.sample.weights * self.residuals)[None]

    @property
    def slopes(self) -> Array:
        return self.smoothed.fit.theta[None, 1:]

    @property
    def information(self) -> Array:
        return np.asarray(self.sample.weights / self.smoothed.fit.noise)

    @cached_property
    def corrected(self) -> Scale:
        if not self.scale.bends:
            return self.scale
        return self.scale.to_mean(np.average(self.scale.biases(self.residuals), weights=self.sample.weights))

    @cached_property
    def held_out_eta(self) -> Array:
        sample, fit = self.sample, self.smoothed.fit
        if sample.singly:
            whitened = blas.dtrmm(1.0, fit.root, self.U[:-1].T, side=1)
            leverages = np.minimum(np.einsum("ij,ij->i", whitened, whitened), _GREATEST_LEVERAGE)
            return np.asarray(self.eta - self.residuals * leverages / (1 - leverages))
        eta = np.full(len(self.eta), np.nan)
        for train, test in sample.splits:
            gram = _summed(sample, self.U, train).at(self.smoothed.correlation)[0]
            theta = lapack.dpotrs(factorise(gram[:-1, :-1], fit.precision), gram[-1, :-1], lower=1)[0]
            eta[test] = self.smoothed.centre[-1] + theta[0] + theta[1:] @ self.layout.Z[:, test]
        return eta

    @cached_property
    def held_out(self) -> Array:
        return self.corrected.back(self.held_out_eta)

    @cached_property
    def error(self) -> float:
        gaps, w = self.held_out - self.sample.rows.y[:, 0], self.sample.weights
        return float(np.sqrt(np.nansum(w * gaps**2) / (w @ np.isfinite(gaps))))

    @cached_property
    def merit(self) -> float:
        """The logarithm of the held-out error, by which scales are compared.

        A few large targets can decide the error in the target's units, so the likelihood has a share in it. The
        target's own scale gets the benefit of the doubt.
        """
        y, w = self.sample.rows.y[:, 0], self.sample.weights
        gaps = self.held_out_eta - self.scale.to(y)
        spread = np.sqrt(np.nansum(w * gaps**2) / (w @ np.isfinite(gaps)))
        if self.scale.bends:  # the Jacobian, which a root would make infinite at zero
            spread *= np.exp(
                np.log(self.scale.slope(self.scale.to(np.where(y > 0, y, y.mean() / 20)))).mean()
            )
        logs = np.log(np.array([self.error, spread]) + 1e-300)
        return float(logs @ [1 - _LIKELIHOOD_SHARE, _LIKELIHOOD_SHARE] + self.scale.bends * 0.5 / len(y))

    def rewarped(self) -> "Regression":
        """With few inputs, take any other warp that the restricted likelihood clearly prefers.

        A lopsided one must leave next to no noise.
        """
        best, sample = self, self.sample
        for j, name in enumerate(sample.names if len(sample.names) <= _FEW_INPUTS else ()):
            effects, bar = list(best.layout.term.effects), best.smoothed.fit.score - _CLEARLY
            if isinstance(first := effects[j], Spline):
                for warp in warps(name, sample.inputs, sample.survey):
                    if warp.argument != first.argument:
                        effects[j] = warp.spline(len(first.knots))
                        trial = best.on(Layout.of(effects, sample.inputs, sample.weights))
                        if trial.smoothed.fit.score < bar - warp.lopsided * np.log(_ALL_BUT_EXACT) * len(
                            sample.rows
                        ):
                            best, bar = trial, trial.smoothed.fit.score
        return best

    def without_idle_pairs(self) -> "Regression":
        """On few rows, the additive model, unless the pairs save 1/n of the error for each degree of freedom."""
        n, products = len(self.sample.rows), len(self.layout.term.left)
        if not products or n >= _ROWS_FOR_ALL_PAIRS:
            return self
        additive = self.on(self.layout.without(np.ones(products, bool)))
        return additive if additive.error <= self.error * np.exp(self.edf_of_pairs / n) else self

    @cached_property
    def model(self) -> TermModel:
        sample, scale, data = self.sample, self.scale, self.sample.data
        design, covariance = self.layout.design(sample.schema), sample.objective.resolved_covariance(data)
        if sample.whole:
            fit = SplineFit(data, design, scale, covariance, self.smoothed)
            model = replace(fit.model(), scale=self.corrected)
        else:
            fit = SplineFit.of(
                data, design, scale, covariance, self.layout.smoothing(self.known, FOR_NUMBERS)
            )
            model = corrected_to_mean(fit.model(), data)
        remark = (
            f"The model is fitted to {scale.label(scale.target)}, as are the statistics of the fit. Predictions are "
            f"corrected to the mean of {scale.target}."
        )
        return self._finished(model, fit.smoothed.fit.edf, [remark] if scale.bends else [])


def _summed(sample: Sample, U: Array, index: Array | None = None) -> Independent:
    """The summary of some of the sample's rows, in the order of their series if they form one."""
    noise, groups = sample.noise, sample.rows.groups
    if noise.order is not None:
        index = np.arange(U.shape[1]) if index is None else index
        index = index[np.argsort(sample.inputs.X[index, noise.order], kind="stable")]
    if index is None:
        return noise.kind.of(U, groups)
    return noise.kind.of(U[:, index], None if groups is None else groups[index])


def additive_trials(sample: Sample) -> list[Regression]:
    """A fit without pairs on each scale."""
    target, layout = require_one_target(sample.data), first_layout(sample)
    trials: list[Regression] = []
    for scale in scales_for(sample.survey) if sample.transforms else [IDENTITY]:
        trials.append(Regression.of(sample, layout, scale.named(target), trials[-1].known if trials else {}))
    return trials


@shared
def contenders(sample: Sample) -> list[Regression]:
    """The whole models, not yet pruned, on those scales that were in the running without pairs."""
    additive = additive_trials(sample)
    bar = min(trial.merit for trial in additive) + _CONTENDING + 2 / np.sqrt(len(sample.rows))
    return [trial.rewarped().grown().paired() for trial in additive if trial.merit <= bar]


@shared
def best_regression(sample: Sample) -> Regression:
    whole = contenders(sample)
    return (whole[0] if len(whole) == 1 else min(whole, key=lambda trial: trial.merit)).pruned()
