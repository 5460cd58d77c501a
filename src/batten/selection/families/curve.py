"""The best of the named curves, where one input explains the target. Least squares ranks them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from batten.arrays import Array
from batten.data.schema import Schema
from batten.data.training import Data
from batten.errors import listing
from batten.losses.binomial import Binomial
from batten.models.curve import CurveModel
from batten.models.fit import fit_design
from batten.models.result import Result
from batten.rows import Chunk
from batten.selection.candidate import NAMED, TOLERANCE, Candidate
from batten.selection.choose import Comparison
from batten.selection.held_out import fitted_left_out, gathered
from batten.selection.likely import for_least_squares
from batten.selection.sample import Sample
from batten.selection.sizes import is_wide
from batten.selection.smooth.regression import best_regression
from batten.selection.smooth.stage import CHANCE
from batten.terms.design import Design

_CUSTOMARY = (
    "power",
    "exponential-growth",
    "exponential-decay",
    "plateau",
    "first-order",
    "michaelis-menten",
    "hill",
    "4pl",
    "logistic",
    "gaussian",
)


_CUSTOM = 5.0
"""How far another curve's score must beat a customary one's."""


_MORE_GENERAL = {"michaelis-menten": "hill", "first-order": "plateau"}


_CLEAR_MISFIT = 0.8
"""A special case is not claimed where the smooth model shows that it misses the data."""


_KELVINS = (150, 3000)


if TYPE_CHECKING:
    from batten.selection.curves import RankedCurve


def _is_needed(sample: Sample, found: Sequence[Candidate]) -> bool:
    """Curves cost the most. They are left out where a line, or a power law in several inputs, does as well as any."""
    several = len(sample.numbers) > 1
    plain = [own.degree in (0, 1) or (own.name == "power law" and several and own.size > 2) for own in found]
    return not found or not (Comparison.of(sample, found).excess[plain] < TOLERANCE / 2).any()


def _active(sample: Sample) -> list[str]:
    """The number and any category that a curve would take, unless the smooth model shows that others matter."""
    schema = sample.schema
    if sum(not column.levels for column in schema.all_columns) == 1 and schema.count <= 2:
        return list(schema.places)
    smooth = best_regression(sample)
    effects = dict(zip(sample.names, smooth.strengths - 1, strict=True))
    ranked = sorted(effects, key=effects.__getitem__, reverse=True)
    numbers = [name for name in ranked if name in sample.numbers][:1]
    kept = numbers + [name for name in ranked if name not in sample.numbers and effects[name] > CHANCE][:1]
    rest = sum(effect for name, effect in effects.items() if name not in kept)
    return kept if numbers and rest < min(2 * CHANCE + len(sample.rows) / 2, effects[numbers[0]] / 10) else []


def _narrowed(data: Data, names: list[str]) -> tuple[Data, Array]:
    """The data with these columns alone, and their places in X."""
    kept = [data.schema.places[name] for name in names]
    places = np.concatenate([np.arange(place.start, place.stop) for _, place in kept])
    assert isinstance(data.rows, Chunk)
    schema = Schema(len(kept), tuple(column for column, _ in kept), True)
    return replace(data, schema=schema, rows=replace(data.rows, X=data.rows.X[:, places])), places


def _is_apt(curve: "RankedCurve") -> bool:
    """Arrhenius's law is offered only where the input could be a temperature."""
    low, high = curve.data.survey.low[~curve.data.schema.is_indicator][0], curve.data.survey.high.max()
    return curve.trial.entry.name != "arrhenius" or _KELVINS[0] < low <= high < _KELVINS[1]


def _of_every_column(model: CurveModel, data: Data) -> CurveModel:
    return replace(model, design=replace(model.design, schema=data.schema), survey=data.survey)


def _least_squares(sample: Sample, curve: "RankedCurve", names: list[str]) -> CurveModel | None:
    """The curve on all rows."""
    from batten.selection.curves import rank_curves

    exact = [curve] if sample.own is sample.data else rank_curves(_narrowed(sample.data, names)[0], [curve])
    model = exact[0].model(sample.final_objective.resolved_covariance(sample.data)) if exact else None
    return _of_every_column(model, sample.data) if model else None


def _left_out(sample: Sample, curve: "RankedCurve", places: Array) -> Array:
    """The curve's own values hold to first order only. A row that bends it far gets no credit over the smooth model."""
    from batten.selection.curves import rank_curves

    X, y = sample.rows.X[:, places], sample.rows.y[:, 0]
    if not sample.singly:
        refitted = (rank_curves(curve.data.take(train), [curve]) or [curve] for train, _ in sample.splits)
        return gathered(
            sample, (own[0].predict(X[test]) for own, (_, test) in zip(refitted, sample.splits, strict=True))
        )
    theirs, fitted, own = (
        best_regression(sample).held_out,
        np.abs(y - curve.predict(X)),
        np.abs(y - curve.left_out),
    )
    bends = ~(own < 2 * fitted) & (own < np.abs(y - theirs))
    return np.where(bends & (own > 1e-9 * np.ptp(y)), theirs, np.nan_to_num(curve.left_out, nan=np.inf))


def _candidate(sample: Sample, curve: "RankedCurve", names: list[str], places: Array) -> Candidate:
    """An unusual curve counts for one more coefficient, and one that hunts for a place or a period pays for that."""
    from batten.models.curve_loss import CurveUnderLoss

    data, entry, plain = sample.data, curve.trial.entry, sample.objective.is_least_squares
    unusual, idle = entry.name not in _CUSTOMARY, [name for name in sample.schema.places if name not in names]

    @cache
    def under_loss() -> CurveUnderLoss:
        start = curve.model()
        assert start is not None
        return CurveUnderLoss.of(sample.final_objective, sample.own, [_of_every_column(start, data)])

    def fit() -> Result | None:
        if plain:
            model = _least_squares(sample, curve, names)
        elif sample.own is data:
            model = under_loss().model()
        else:
            model = CurveUnderLoss.of(
                sample.final_objective, data, [under_loss().model()], searched=False
            ).model()
        remarks = (f"Left out, as adding too little: {listing(idle, 20)}.",) if idle else ()
        return Result.of(data, model, remarks=remarks) if model else None

    return Candidate(
        curve.description,
        curve.size,
        curve.size + NAMED + unusual,
        lambda: _left_out(sample, curve, places) if plain else fitted_left_out(sample, under_loss().fitted),
        fit,
        1 + unusual + 1.5 * np.log(len(sample.rows)) * entry.hunts,
        family="curve",
        curve=None if idle else entry.name,
    )


def _alone(sample: Sample) -> Result:
    """A fold without a curve still counts, as a constant."""
    from batten.selection.curves import NoCurveError, best_curve, under_objective

    data, objective = sample.data, sample.final_objective
    try:
        if objective.is_least_squares:
            return best_curve(data, objective.resolved_covariance(data))
        result = best_curve(for_least_squares(sample).own, "classical")
    except NoCurveError:
        if not sample.bare:
            raise
        return Result.of(data, fit_design(data, Design(data.schema, ()), replace(objective, shape=None)))
    assert isinstance(result.model, CurveModel)
    return replace(result, classes=data.classes, model=under_objective(objective, data, [result.model]))


def propose(sample: Sample, found: Sequence[Candidate]) -> Iterator[Candidate]:
    """The best curve whose exact fit shows no flaw. The rows must be in memory.

    A probability gets none: its link is an S-shaped curve already, and one that cannot pass 0 or 1.
    """
    data = sample.data
    if sample.alone:
        yield Candidate("", 0, 0, lambda: np.zeros(0), partial(_alone, sample))
        return
    if (
        isinstance(sample.loss, Binomial)
        or sample.objective.shape
        or is_wide(data)
        or not isinstance(data.rows, Chunk)
    ):
        return
    likely = for_least_squares(sample)
    if not _is_needed(sample, found) or not (names := _active(likely)):
        return
    from batten.selection.curves import rank_curves

    narrowed, places = _narrowed(likely.own, names)
    ranked = sorted(
        filter(_is_apt, rank_curves(narrowed)),
        key=lambda c: c.score - _CUSTOM * (c.trial.entry.name in _CUSTOMARY),
    )
    smooth = best_regression(
        likely if len(names) == sample.schema.count else replace(likely, only=frozenset(names))
    )
    if ranked and smooth.error < _CLEAR_MISFIT * ranked[0].error:
        general = [c for c in ranked if c.trial.entry.name == _MORE_GENERAL.get(ranked[0].trial.entry.name)]
        ranked[:0] = [curve for curve in general if curve.score < ranked[0].score + 2]
    if curve := next((curve for curve in ranked[:3] if not curve.polished.flaw), None):
        yield _candidate(sample, curve, names, places)
