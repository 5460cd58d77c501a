"""Fit a formula that holds splines: knots are added for as long as they pay."""

from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import Array, spans
from batten.data.training import Data
from batten.errors import InputError
from batten.linalg.eigen import symmetric_eigen
from batten.linalg.gram import block_rows
from batten.models.estimate import Estimate
from batten.models.penalised import Noise, Smoothed, refined, smooth_rows
from batten.models.term_fit import require_one_target
from batten.models.term_model import TermModel
from batten.rows import Chunk
from batten.solvers.correlated import Independent
from batten.terms.design import Design
from batten.terms.scale import IDENTITY, Scale

_LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
_WORTHWHILE = 0.1
"""The fall in the REML criterion for which more knots are kept."""


def _residuals(design: Design, scale: Scale, estimate: Estimate, chunk: Chunk) -> tuple[Array, Array]:
    Z = design.columns(chunk.X)
    return Z, design.response(chunk, scale).y[:, 0] - estimate.values(Z)


def _meat(design: Design, scale: Scale, estimate: Estimate, power: int, chunk: Chunk) -> Array:
    """Σ (w·residual)² u uᵀ / (1 − leverage)^power, for the whitened rows u."""
    meat = np.zeros((design.size, design.size))
    for part in spans(len(chunk), block_rows(design.size)):
        rows = chunk.take(part)
        (Z, residuals), w = _residuals(design, scale, estimate, rows), rows.full_weights
        whitened = estimate.whitened(Z)
        rest = np.maximum(1 - w * np.square(whitened).sum(axis=1), 1e-8)
        whitened *= (w * residuals / rest ** (power / 2))[:, None]
        meat += whitened.T @ whitened
    return meat


def _robust(data: Data, design: Design, scale: Scale, smoothed: Smoothed, kind: str) -> Estimate:
    """The sandwich stands in for the noise's share of the posterior covariance, and the penalties' share stays."""
    estimate, fit = smoothed.estimate(), smoothed.fit
    meat = (
        data.rows.reduce(partial(_meat, design, scale, estimate, _LEVERAGE_POWERS[kind])) / estimate.sigma**2
    )
    meat *= smoothed.n / (smoothed.df or 1.0) if kind == "HC1" else 1.0
    values, vectors = symmetric_eigen(meat + (fit.root.T * fit.precision) @ fit.root)
    factors = (vectors * np.sqrt(np.maximum(values, 0)))[None]
    return replace(estimate, covariance=replace(estimate.covariance, kind=kind, factors=factors))


def fit_splines(
    data: Data, design: Design, scale: Scale = IDENTITY, covariance: str = "classical", kind: str = "formula"
) -> TermModel:
    """Under "cluster" and "HAC" the noise's correlation is estimated with the penalties, and enters the fit."""
    if covariance == "cluster" and not data.grouped:
        raise InputError('covariance="cluster" needs groups. Name the column that holds them.')
    scale, survey = scale.named(require_one_target(data)), data.survey
    noise = Noise.of(replace(data, grouped=covariance == "cluster"), covariance == "HAC")
    smoothed = smooth_rows(data.rows, survey, design, scale, noise)
    while True:
        residuals = _residuals(design, scale, smoothed.estimate(), survey.rows)[1]
        finer = refined(design, smoothed.fit.used, survey, residuals if noise.kind is Independent else None)
        if finer is None:
            break
        trial = smooth_rows(data.rows, survey, finer, scale, noise)
        if trial.fit.score > smoothed.fit.score - _WORTHWHILE:
            break
        design, smoothed = finer, trial
    robust = covariance in _LEVERAGE_POWERS
    estimate = _robust(data, design, scale, smoothed, covariance) if robust else smoothed.estimate()
    return TermModel(
        kind,
        design,
        replace(estimate, loose=smoothed.fit.used < 1e-9),
        survey,
        scale,
        [float(smoothed.fit.used[place].sum()) for place in design.places],
        facts=noise.facts(smoothed.correlation),
        statistics=smoothed.statistics(),
    )
