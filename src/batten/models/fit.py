"""The one way from a design and a loss to a model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from batten.data.training import Data
from batten.models.fitted import Fitted
from batten.models.least_squares import SplineFit, fit_exactly
from batten.models.objective import Objective, require_one_target
from batten.models.term_model import TermModel
from batten.terms.design import Design
from batten.terms.scale import IDENTITY, Scale

_WORTHWHILE = 0.1
"""The fall in the REML criterion for which more knots are kept."""

KnotFit = TypeVar("KnotFit", Fitted, SplineFit)


def with_enough_knots(fit: Callable[[Design], KnotFit], design: Design) -> KnotFit:
    """Add knots to the splines for as long as they use them."""
    best = fit(design)
    while (finer := best.finer()) is not None:
        trial = fit(finer)
        if trial.score > best.score - _WORTHWHILE:
            break
        best = trial
    return best


def fit_design(data: Data, design: Design, objective: Objective, scale: Scale = IDENTITY) -> TermModel:
    """Fit the design to the target on `scale`, with its terms' penalties set by REML.

    The caller has checked the data with `objective.check`.
    """
    scale = scale.named(require_one_target(data))
    if not objective.is_least_squares or any(term.shape for term in design.terms):
        return with_enough_knots(partial(Fitted.of, objective, data, scale=scale), design).model()
    covariance = objective.resolved_covariance(data)
    if not any(term.penalties for term in design.terms):
        return fit_exactly(data, design, scale, covariance)
    return with_enough_knots(partial(SplineFit.of, data, scale=scale, covariance=covariance), design).model()


def titled(model: TermModel, kind: str, heading: str, degree: int | None = None) -> TermModel:
    """Every model of classes is of the kind "classifier"."""
    return replace(
        model, kind=kind if model.classes is None else "classifier", heading=heading, degree=degree
    )
