"""The rows from which least squares may suggest a form for another loss, and those on which models are judged."""

from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

import numpy as np

from batten.arrays import Array, dense
from batten.errors import BattenError, InputError, collect_warnings
from batten.fitting.coordinates import plain_terms
from batten.losses.robust import are_inliers
from batten.models.fitted import Fitted
from batten.models.objective import Objective
from batten.selection.designs import spline_design
from batten.selection.sample import Sample, shared
from batten.selection.trial import Trial
from batten.solvers.bisquare import m_scale
from batten.terms.design import Design
from batten.terms.scale import IDENTITY, LOG, Scale
from batten.values import frozen

_DECADES = 30
"""A target whose greatest value is so many times its least may well scatter in proportion to its size."""

_SPLINE_HANDICAP = 1.5
"""Splines can follow a run of wrong rows, so they must fit so many times closer than the line."""

_MOST_COLUMNS = 300
_FENCE = 1.5
"""Tukey's, in interquartile ranges."""


def spans_decades(y: Array) -> bool:
    return bool(0 < _DECADES * y.min() < y.max())


@frozen
class _Pilot:
    """A fit's residuals on a scale, and their size in the target's own units."""

    scale: Scale
    residuals: Array
    size: float

    @staticmethod
    def of(sample: Sample, design: Design, scale: Scale) -> "_Pilot":
        with collect_warnings():
            fitted = Fitted.of(replace(sample.objective, shape=None), sample.own, design, scale)
        t = scale.to(sample.rows.y[:, 0])
        size = m_scale((t - fitted.eta) * np.sqrt(sample.weights), fitted.size)
        return _Pilot(scale, t - fitted.eta, float(size * np.median(scale.slope(t))))


@shared
def likely_rows(sample: Sample) -> Array:
    """Flag the rows that a line, or else splines, follow under a resistant loss. Other losses trust every row."""
    everyone, line = np.ones(len(sample.rows), bool), Design(sample.schema, tuple(plain_terms(sample.schema)))
    if not sample.loss.resists:
        return everyone
    splines = spline_design(sample)
    flexible = splines if len(splines.penalties) and splines.size <= _MOST_COLUMNS else line
    scales = [IDENTITY, LOG] if sample.transforms and spans_decades(sample.rows.y) else [IDENTITY]
    try:
        best = min((_Pilot.of(sample, flexible, scale) for scale in scales), key=attrgetter("size"))
        straight = best if flexible is line else _Pilot.of(sample, line, best.scale)
    except BattenError:  # the rows are too few to doubt any
        return everyone
    residuals = (straight if straight.size < _SPLINE_HANDICAP * best.size else best).residuals
    return are_inliers(residuals, sample.rows.weights if sample.loss.has_scale else None)


@shared
def for_least_squares(sample: Sample) -> Sample:
    """The likely rows under the squared loss."""
    if sample.objective.is_least_squares:
        return sample
    objective = Objective(blocked=sample.objective.blocked, seed=sample.objective.seed)
    return replace(
        sample.take(likely_rows(sample)), objective=objective, data=replace(sample.data, classes=None)
    )


def _in_company(sample: Sample) -> Array:
    """Flag the rows that share each of their levels with another row."""
    flags = np.ones(len(sample.rows), bool)
    for column, place in sample.schema.places.values():
        if column.levels:
            marks = dense(sample.rows.X[:, place])
            levels = (marks @ np.arange(1, marks.shape[1] + 1)).astype(np.intp)
            flags &= np.bincount(levels)[levels] > 1
    return flags if flags.mean() >= 0.5 else np.ones(len(flags), bool)


@shared
def judged_rows(sample: Sample) -> Array:
    """A level's only row is not judged: a model with a coefficient for it cannot be tested there."""
    return np.asarray(_in_company(sample) & _within_reach(sample))


def _within_reach(sample: Sample) -> Array:
    """If the robust line sets remote rows aside, none such is judged: a term would win just by reaching them."""
    everyone, rows = np.ones(len(sample.rows), bool), sample.rows
    if not sample.loss.has_scale:
        return everyone
    X = dense(rows.X)[:, list(sample.numbers.values())]
    low, high = np.quantile(X, [0.25, 0.75], axis=0)
    far = ((low < high) & (_FENCE * (high - low) < np.maximum(low - X, X - high))).any(axis=1)
    if not 0 < far.mean() < 0.25:
        return everyone
    with suppress(InputError):
        line = Trial(
            sample, Design(sample.schema, tuple(plain_terms(sample.schema)), sample.intercept)
        ).fitted
        if not are_inliers(rows.y[:, 0] - line.eta, rows.weights)[far].all():
            return ~far
    return everyone
