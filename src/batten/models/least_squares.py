"""The fast paths of least squares, which need only a Gram matrix: exact without penalties, and by REML with them."""

from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data.training import Data
from batten.fitting.estimate import Estimate
from batten.fitting.penalised import Noise, Smoothed, refined, smooth_rows
from batten.linear.fit import matrix_root
from batten.linear.robust import Fitting
from batten.linear.series import series_df
from batten.linear.statistics import model_statistics
from batten.linear.tested import covariance_of
from batten.linear.working import fit_columns, mapped, sampled
from batten.losses.squared import SQUARED
from batten.models.base import one_or_each
from batten.models.term_model import TermModel
from batten.rows import Chunk
from batten.solvers.reml import Smoothing
from batten.terms.design import Design
from batten.terms.scale import Scale
from batten.values import frozen

_FEWEST_DF = 3.0


def fit_exactly(data: Data, design: Design, scale: Scale, covariance: str) -> TermModel:
    """`covariance` is resolved. Penalties are not applied."""
    rows = mapped(data.rows, partial(design.response, scale=scale))
    fit = fit_columns(rows, design.lifted, design.names, design.intercept, covariance, data.time, data.survey)
    estimate = Estimate.of_fit(fit)
    figures = model_statistics(fit.survey, fit.rss, fit.model_df, design.intercept, estimate.covariance.wald)
    return TermModel(
        "formula", design, estimate, data.survey, fit.model_df, scale, statistics=one_or_each(figures)
    )


def _bias_sums(model: TermModel, chunk: Chunk) -> float:
    return float(chunk.full_weights @ model.scale.biases(model.residuals(chunk)))


def corrected_to_mean(model: TermModel, data: Data) -> TermModel:
    """A least squares model on a root or log scale, corrected so that it predicts the target's mean."""
    if not model.scale.bends or model.loss != SQUARED:
        return model
    return replace(
        model, scale=model.scale.to_mean(data.rows.reduce(partial(_bias_sums, model)) / data.survey.weight)
    )


def _residuals(design: Design, scale: Scale, estimate: Estimate, chunk: Chunk) -> tuple[Array, Array]:
    Z = design.columns(chunk.X)
    return Z, design.response(chunk, scale).y[:, 0] - estimate.values(Z)


def _lift(design: Design, estimate: Estimate, chunk: Chunk) -> tuple[Array, Array]:
    Z = design.columns(chunk.X)
    return estimate.whitened(Z), chunk.y - estimate.values(Z)[:, None]


def _robust(data: Data, design: Design, scale: Scale, smoothed: Smoothed, kind: str) -> Estimate:
    """The sandwich stands in for the noise's share of the posterior covariance, and the penalties' share stays."""
    estimate, fit, survey = smoothed.estimate(), smoothed.fit, data.survey
    rows, own = mapped(data.rows, partial(design.response, scale=scale)), estimate.covariance
    rss, lift = np.array([estimate.sigma**2 * smoothed.df]), partial(_lift, design, estimate)
    on_scale = replace(survey, y_low=scale.to(survey.y_low), y_high=scale.to(survey.y_high))
    fitting = Fitting(
        rows, lift, design.size, on_scale, rss, smoothed.df, False, data.time, survey, sampled(rows, survey)
    )
    if not (rss[0] > 0 and (found := covariance_of(kind, fitting))):
        return replace(estimate, covariance=replace(own, tested=kind == "auto"))
    meat = found.covariance[0] / estimate.sigma**2 + (fit.root.T * fit.precision) @ fit.root
    own = replace(
        own, kind=found.kind, factors=matrix_root(meat)[None], freedom=found.freedom, tested=kind == "auto"
    )
    return replace(estimate, covariance=own)


@frozen
class SplineFit:
    """Under "cluster" and "HAC" the noise's correlation is estimated with the penalties, and enters the fit."""

    data: Data
    design: Design
    scale: Scale
    covariance: str
    smoothed: Smoothed

    @staticmethod
    def of(
        data: Data, design: Design, scale: Scale, covariance: str, smoothing: Smoothing | None = None
    ) -> "SplineFit":
        smoothed = smooth_rows(data.rows, data.survey, design, scale, Noise.of(data, covariance), smoothing)
        return SplineFit(data, design, scale, covariance, smoothed)

    @property
    def score(self) -> float:
        """The REML criterion."""
        return self.smoothed.fit.score

    def finer(self) -> Design | None:
        survey, residuals = self.data.survey, None
        if self.covariance not in ("cluster", "HAC"):
            residuals = _residuals(self.design, self.scale, self.smoothed.estimate(), survey.rows)[1]
        return refined(self.design, self.smoothed.fit.edf, survey, residuals)

    def model(self) -> TermModel:
        data, design, smoothed, edf = self.data, self.design, self.smoothed, self.smoothed.fit.edf
        robust = self.covariance not in ("classical", "cluster", "HAC")
        estimate = (
            _robust(data, design, self.scale, smoothed, self.covariance) if robust else smoothed.estimate()
        )
        if self.covariance == "HAC":  # the correlation is an estimate too
            df = np.array([min(max(series_df(smoothed.n, smoothed.correlation), _FEWEST_DF), smoothed.df)])
            estimate = replace(estimate, covariance=replace(estimate.covariance, kind="HAC", freedom=df))
        term_df = [float(edf[place].sum()) for place in design.places]
        return TermModel(
            "formula",
            design,
            replace(estimate, unidentified=(edf < 1e-9) & ~design.smooth_columns),
            data.survey,
            design.intercept + sum(term_df),
            self.scale,
            term_df=term_df,
            facts=Noise.of(data, self.covariance).facts(smoothed.correlation),
            statistics=smoothed.statistics(),
        )
