"""Standard errors that follow from the rows' known standard deviations, and not from the residuals."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.losses.squared import Squared
from batten.models.base import Model
from batten.models.local import LocalModel
from batten.models.result import KnownErrors, Result
from batten.models.term_model import TermModel
from batten.records import rebuilt
from batten.rows import Chunk, Rows

TOO_LARGE = 0.01
"""Below this p-value of χ², the known errors are taken to be too small by one factor."""


def has_own_scale(model: Model) -> bool:
    """Whether the model is fitted to a transform of the target."""
    return isinstance(model, TermModel) and model.scale.bends and not model.loss.link.bends


def misses(model: Model, X: Array, y: Array) -> Array:
    """The residuals, on the scale on which the weights are precisions."""
    if isinstance(model, TermModel) and has_own_scale(model):
        return np.asarray(model.scale.to(y) - model.eta(X)[:, 0])
    return np.asarray(y - model.mean(X)[:, 0])


def _squares(model: Model, chunk: Chunk) -> float:
    return float(chunk.full_weights @ np.square(misses(model, np.asarray(chunk.X), chunk.y[:, 0])))


def chi_square(model: Model, rows: Rows) -> KnownErrors:
    value, df = rows.reduce(partial(_squares, model)), max(model.survey.n - model.size, 0.0)
    chance = float(special.chdtrc(df, value)) if df > 1e-9 else np.nan
    return KnownErrors(value, float(df), chance, float(np.sqrt(value / df)) if chance < TOO_LARGE else 1.0)


def _scaled(known: KnownErrors, part: Any) -> Any:
    if isinstance(part, LocalModel) and part.fit.sigma[0] > 0:
        return replace(part, stretch=known.inflation / float(part.fit.sigma[0]))
    if not isinstance(part, TermModel) or part.estimate.covariance.kind != "classical":
        return part
    listed, df = part.estimate.listed, known.df if known.inflation > 1 else np.inf
    model = replace(
        part, estimate=replace(part.estimate, sigmas=np.array([known.inflation]), df=df, listed=None)
    )
    if listed is None:
        return model
    errors = model.coefficients(model.design.schema, 0.0).errors
    return replace(model, estimate=replace(model.estimate, listed=(listed[0], errors)))


def with_known_errors(result: Result, known: KnownErrors) -> Result:
    """A robust loss or covariance measures the scatter itself, and so keeps its own standard errors."""
    model = result.model
    sandwiched = isinstance(model, TermModel) and model.estimate.covariance.kind != "classical"
    if sandwiched or not isinstance(model.loss, Squared):
        return replace(result, known=replace(known, inflation=1.0, scaled=False))
    model, wider = (rebuilt(own, partial(_scaled, known)) for own in (model, result.wider))
    return replace(result, model=model, wider=wider, spread=None, known=known)
