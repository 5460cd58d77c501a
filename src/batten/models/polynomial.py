"""Between the model of a polynomial and the arrays of exact least squares."""

import numpy as np

from batten.data.schema import Schema
from batten.fitting.estimate import Estimate, no_covariance
from batten.linear.fit import GlobalFit
from batten.models.base import Model
from batten.models.term_model import TermModel
from batten.terms.design import Design

_FEW_TERMS = 32
"""Up to so many, predictions are always summed in double-double."""


def polynomial_model(kind: str, schema: Schema, fit: GlobalFit) -> TermModel:
    """`kind` is "linear" or "polynomial"."""
    basis, survey = fit.basis, fit.survey
    reach = np.maximum(np.abs(survey.y_low), np.abs(survey.y_high))
    estimate = Estimate(
        np.zeros(basis.size),
        fit.theta,
        fit.covariance or no_covariance(basis.size),
        fit.sigma,
        fit.residual_df,
        np.isnan(fit.raw_se[:, 0]) & (fit.residual_df > 0),
        basis.size <= _FEW_TERMS or bool((np.abs(fit.theta.hi).sum(axis=0) > 100 * reach).any()),
        (fit.raw, fit.raw_se),
    )
    return TermModel(
        kind,
        Design.polynomial(schema, basis),
        estimate,
        survey,
        fit.model_df,
        degree=basis.degree,
        alpha=fit.alpha,
        solver=fit.route,
        rss=fit.rss,
        heading="Linear regression"
        if kind == "linear"
        else f"Polynomial of degree {basis.degree}"
        if basis.degree
        else "Constant",
    )


def least_squares_of(model: Model) -> GlobalFit | None:
    """The reverse of `polynomial_model`, for `partial_fit` to carry on from."""
    if not isinstance(model, TermModel) or model.rss is None:
        return None
    basis, estimate = model.design.basis, model.estimate
    assert basis is not None and estimate.listed is not None
    covariance = None if estimate.covariance.kind == "none" else estimate.covariance
    rank = covariance.whitener.shape[1] if covariance else None
    raw, errors = estimate.listed
    return GlobalFit(
        basis,
        estimate.theta,
        raw,
        errors,
        model.survey,
        model.rss,
        model.alpha,
        rank,
        model.size,
        model.solver,
        covariance,
    )
