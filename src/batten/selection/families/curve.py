"""The best of the named curves, where one input explains the target. Least squares ranks them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from batten.arrays import Array, dense
from batten.data.schema import Schema
from batten.data.training import Data, in_memory
from batten.errors import BattenError, ConvergenceError, collect_warnings, listing
from batten.losses.binomial import Binomial
from batten.losses.squared import SQUARED
from batten.models.curve import CurveModel
from batten.models.fit import fit_design
from batten.models.result import Result
from batten.rows import Chunk
from batten.selection.candidate import NAMED, TOLERANCE, Candidate
from batten.selection.choose import Comparison
from batten.selection.families import smooth as smooth_family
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


_FAR_BEHIND = 10.0
"""Leaving out an eighth of the rows moves a lead of this size by about 2."""


_MORE_GENERAL = {"michaelis-menten": "hill", "first-order": "plateau"}


_CLEAR_MISFIT = 0.8
"""A special case is not claimed where the smooth model shows that it misses the data."""


_PLAINLY, _SLIGHT = 20.0, 0.008
"""Noise is proportional if that gains so much in deviance, and slight if it has this share of the variance."""

_SECOND = 0.1
"""What a fit to the logarithms adds to a length, so that the plain fit wins where it is as good."""


_FAINT = 0.1
"""A peak or a wave that leaves less than this share of the variance was not picked out of the noise."""


_KELVINS = (150, 3000)
_WAVE_ROWS, _FEW_ROWS = 2000, 40


if TYPE_CHECKING:
    from batten.selection.curves import RankedCurve


def _is_needed(sample: Sample, found: Sequence[Candidate]) -> bool:
    """Curves cost the most. They are left out where a line, or a power law in several inputs, does as well as any."""
    several = len(sample.numbers) > 1
    plain = [own.degree in (0, 1) or (own.name == "power law" and several and own.size > 2) for own in found]
    return not found or not (Comparison.of(sample, found).excess[plain] < TOLERANCE / 2).any()


def _shows_wave(sample: Sample) -> bool:
    from batten.curves.ranking import shows_wave
    from batten.models.curve_fit import scatter_of

    lone = len(sample.numbers) == sample.schema.count == 1 and len(sample.rows) <= _WAVE_ROWS
    return lone and shows_wave(scatter_of(sample.schema, sample.rows))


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
    lead = effects[numbers[0]] if numbers else 0.0
    return (
        kept if numbers and rest < max(min(2 * CHANCE + len(sample.rows) / 2, lead / 10), lead / 500) else []
    )


def _narrowed(data: Data, names: list[str]) -> tuple[Data, Array]:
    """The data with these columns alone, and their places in X."""
    kept = [data.schema.places[name] for name in names]
    places = np.concatenate([np.arange(place.start, place.stop) for _, place in kept])
    assert isinstance(data.rows, Chunk)
    schema = Schema(len(kept), tuple(column for column, _ in kept), True)
    return replace(data, schema=schema, rows=replace(data.rows, X=data.rows.X[:, places])), places


def _is_apt(curve: "RankedCurve") -> bool:
    """Arrhenius's law is offered only where the input could be a temperature, and no curve from 0 for years."""
    if curve.data.years and curve.trial.entry.domain != "any":
        return False
    low, high = curve.data.survey.low[~curve.data.schema.is_indicator][0], curve.data.survey.high.max()
    return curve.trial.entry.name != "arrhenius" or _KELVINS[0] < low <= high < _KELVINS[1]


def _standing(curve: "RankedCurve") -> float:
    return curve.score - _CUSTOM * (curve.trial.entry.name in _CUSTOMARY)


def _of_every_column(model: CurveModel, data: Data) -> CurveModel:
    return replace(model, design=replace(model.design, schema=data.schema), survey=data.survey)


def _least_squares(sample: Sample, curve: "RankedCurve", names: list[str]) -> CurveModel | None:
    """The curve on all rows."""
    from batten.models.curve_rows import on_all_rows
    from batten.selection.curves import rank_curves

    data, covariance = sample.data, sample.final_objective.resolved_covariance(sample.data)
    if not isinstance(data.rows, Chunk):
        with suppress(ConvergenceError):  # a row outside the sample breaks the curve
            return (rough := curve.model()) and on_all_rows(rough, data, covariance)
        return None
    exact = [curve] if sample.own is data else rank_curves(_narrowed(data, names)[0], [curve])
    model = exact[0].model(covariance) if exact else None
    return _of_every_column(model, data) if model else None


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


def _left_out_remarks(sample: Sample, names: list[str]) -> tuple[str, ...]:
    idle = [name for name in sample.schema.places if name not in names]
    return (f"Left out, as adding too little: {listing(idle, 20)}.",) if idle else ()


def _candidate(sample: Sample, curve: "RankedCurve", names: list[str], places: Array) -> Candidate:
    """An unusual curve counts for one more coefficient, and one that hunts for a place or a period pays for that."""
    from batten.models.curve_loss import CurveUnderLoss

    data, entry, plain = sample.data, curve.trial.entry, sample.objective.is_least_squares
    unusual = entry.name not in _CUSTOMARY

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
        return Result.of(data, model, remarks=_left_out_remarks(sample, names)) if model else None

    return Candidate(
        curve.description,
        curve.size,
        curve.size + NAMED + unusual,
        lambda: _left_out(sample, curve, places) if plain else fitted_left_out(sample, under_loss().fitted),
        fit,
        1 + unusual + 1.5 * np.log(len(sample.rows)) * entry.hunts * min(curve.noise_share / _FAINT, 1.0),
        family="curve",
        curve=None if len(names) < len(sample.schema.places) else entry.name,
        is_power_law=entry.name == "power",
    )


def _alone(sample: Sample) -> Result:
    """A fold without a curve still counts, as a constant."""
    from batten.models.curve_rows import on_all_rows
    from batten.selection.curves import NoCurveError, best_curve, under_objective

    data, objective = sample.data, sample.final_objective
    try:
        if objective.is_least_squares and isinstance(data.rows, Chunk):
            return best_curve(data, objective.resolved_covariance(data))
        result = best_curve(for_least_squares(sample).own, "classical")
    except NoCurveError:
        if not sample.bare:
            raise
        return Result.of(data, fit_design(data, Design(data.schema, ()), replace(objective, shape=None)))
    assert isinstance(result.model, CurveModel)
    start = result.model
    if objective.loss == SQUARED:
        start = on_all_rows(start, data, objective.resolved_covariance(data))
    return replace(result, classes=data.classes, model=under_objective(objective, data, [start]))


def _dose_response(sample: Sample) -> Iterator[Candidate]:
    """The logistic curve in the logarithm of a dose, for a chance. A control at a dose of 0 has no logarithm.

    It runs from 0 to 1, unless the controls show a natural rate. The levels of a category share its slope.
    """
    from batten.models.curve_fit import MOST_RANKED_LEVELS, axes, scatter_of
    from batten.models.curve_loss import CurveUnderLoss
    from batten.selection.curves import CurveSpec, under_objective

    if not (found := axes(sample.schema, MOST_RANKED_LEVELS)) or found[0].kind != "number":
        return
    data, objective, scatter = sample.data, sample.final_objective, scatter_of(sample.schema, sample.rows)
    if scatter.low != 0 or scatter.distinct < 4 or (scatter.x == 0).mean() > 0.5:
        return
    start, control = ("top", 1.0) if scatter.falls else ("bottom", 0.0)
    fixed = {"top": 1.0, "bottom": 0.0}
    if (scatter.y[scatter.x == 0] != control).any():
        del fixed[start]
    name, fixed = ("hill", {"vmax": 1.0}) if len(fixed) == 2 and not scatter.falls else ("4pl", fixed)
    shared = (["hill", start] if len(fixed) == 1 and name == "4pl" else ["hill"]) if found[1] else None
    try:
        with collect_warnings():
            rough = CurveSpec(objective, name, fixed=fixed, shared=shared).least_squares(
                replace(sample.own, classes=None)
            )
            own = CurveUnderLoss.of(objective, sample.own, [rough])
    except BattenError:
        return

    def fit() -> Result:
        return Result.of(data, under_objective(objective, data, [own.model()], searched=False))

    if own.fitted.minimum.converged and not own.model().undetermined:
        size = own.fitted.size
        yield Candidate(
            name, size, size + NAMED, lambda: fitted_left_out(sample, own.fitted), fit, 1, family="curve"
        )


def _allowing_for_idle(
    candidate: Candidate,
    sample: Sample,
    curve: "RankedCurve",
    places: Array,
    found: Sequence[Candidate],
    names: list[str],
) -> Candidate:
    """On few rows a smooth model gains by chance from an idle input.

    Where the curve's residuals show nothing of those inputs, it is not charged for that gain.
    """
    rows = sample.rows
    idle = np.delete(dense(rows.X), places, axis=1)
    spare = len(rows) - curve.size - 2 * idle.shape[1] - 1
    if not idle.size or len(rows) > _FEW_ROWS or spare < 3 or not sample.objective.is_least_squares:
        return candidate
    root, gaps = np.sqrt(sample.weights), idle - idle.mean(axis=0)
    Q = np.linalg.qr(np.c_[np.ones(len(rows)), gaps, gaps * gaps] * root[:, None])[0]
    residuals = (rows.y[:, 0] - curve.predict(rows.X[:, places])) * root
    share = np.square(residuals @ Q[:, 1:]).sum() / (residuals @ residuals + 1e-300)
    if special.betaincc(idle.shape[1], spare / 2, min(share, 1.0)) < 0.01:
        return candidate
    rivals = [own for own in found if own.family != "smooth"]
    rivals += smooth_family.propose(replace(sample, only=frozenset(names)), rivals)
    if Comparison.of(sample, [*rivals, candidate]).contenders([*rivals, candidate])[0] != len(rivals):
        return candidate
    return replace(
        candidate, tolerance=float(Comparison.of(sample, [*found, candidate]).excess[-1]) + TOLERANCE
    )


def _has_slight_proportional_noise(sample: Sample) -> bool:
    y, predicted = sample.rows.y[:, 0], best_regression(sample).held_out
    if not (sample.transforms and sample.singly and 0 < 3 * y.min() < y.max() and predicted.min() > 0):
        return False
    relative, plain = (
        sample.weights @ np.square(own) / len(y) for own in (np.log(y / predicted), y - predicted)
    )
    gain = len(y) * np.log(plain / relative) - 2 * np.log(y).sum()  # twice the log of the likelihoods' ratio
    return bool(gain > _PLAINLY and relative < _SLIGHT * np.log(y).var())


def _in_logarithms(sample: Sample, narrowed: Data, names: list[str]) -> Iterator[Candidate]:
    """The curve that best fits the target's logarithm. Least squares would neglect the small values."""
    from batten.models.curve_rows import on_all_rows
    from batten.models.law import in_logarithms
    from batten.selection.curves import rank_curves

    rows, y, data = sample.rows, sample.rows.y[:, 0], sample.data
    weighed = replace(
        in_memory(narrowed.rows, "A sample"), weights=rows.full_weights * np.square(y.min() / y)
    )
    ranked = sorted(filter(_is_apt, rank_curves(replace(narrowed, rows=weighed))), key=_standing)
    curve = next((curve for curve in ranked[:3] if not curve.polished.flaw), None)
    if curve is None or curve.trial.entry.name == "power" or (rough := curve.model()) is None:
        return
    if (found := in_logarithms(_of_every_column(rough, data), sample.own)) is None:
        return
    start, left_out = found

    def fit() -> Result | None:
        with suppress(ConvergenceError):
            covariance = sample.final_objective.resolved_covariance(data)
            model = on_all_rows(replace(start, scale=start.scale.corrected()), data, covariance)
            return Result.of(
                data, replace(model, scale=start.scale), remarks=_left_out_remarks(sample, names)
            )
        return None

    plain = _candidate(sample, curve, names, np.zeros(0, int))
    name, length = f"{plain.name}, fitted to logarithms", plain.length + _SECOND
    yield replace(plain, name=name, length=length, predict=lambda: left_out, fit=fit, curve=None)


def propose(sample: Sample, found: Sequence[Candidate]) -> Iterator[Candidate]:
    """The best curve whose exact fit shows no flaw.

    A chance gets only a dose response: its link is an S-shaped curve already, and one that cannot pass 0 or 1.
    """
    if sample.alone:
        yield Candidate("", 0, 0, lambda: np.zeros(0), partial(_alone, sample))
        return
    if sample.objective.shape or is_wide(sample.data) or sample.loss.outputs > 1:
        return
    if isinstance(sample.loss, Binomial):
        yield from _dose_response(sample) if sample.objective.class_weight is None else ()
        return
    likely = for_least_squares(sample)
    if not (_is_needed(sample, found) or _shows_wave(likely)) or not (names := _active(likely)):
        return
    from batten.curves.catalogue import CATALOGUE
    from batten.selection.curves import rank_curves

    narrowed, places = _narrowed(likely.own, names)
    ranked = sorted(filter(_is_apt, rank_curves(narrowed, without=sample.beaten)), key=_standing)
    sample.tried.update(CATALOGUE)
    smooth = best_regression(
        likely if len(names) == sample.schema.count else replace(likely, only=frozenset(names))
    )
    if ranked and smooth.error < _CLEAR_MISFIT * ranked[0].error:
        general = [c for c in ranked if c.trial.entry.name == _MORE_GENERAL.get(ranked[0].trial.entry.name)]
        ranked[:0] = [curve for curve in general if curve.score < ranked[0].score + 2]
    if curve := next((curve for curve in ranked[:3] if not curve.polished.flaw), None):
        near = {own.trial.entry.name for own in ranked if _standing(own) < _standing(curve) + _FAR_BEHIND}
        candidate = replace(_candidate(sample, curve, names, places), searches=near)
        yield _allowing_for_idle(candidate, sample, curve, places, found, names)
    if sample.objective.is_least_squares and _has_slight_proportional_noise(sample):
        yield from _in_logarithms(sample, narrowed, names)
