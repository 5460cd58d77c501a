"""The named curve that the default search enters, where one input explains the target."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from batten.arrays import Array
from batten.data.schema import Schema
from batten.data.training import Data
from batten.errors import listing
from batten.models.result import Result
from batten.rows import Chunk
from batten.selection.default.field import Entrant, Field

if TYPE_CHECKING:
    from batten.selection.curves import RankedCurve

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
_CHANCE = 10
"""An effect's sum of squares, in units of the noise's variance, that chance seldom passes."""


def _active(field: Field) -> list[str]:
    """The number and any category that a curve would take, unless the smooth model shows that others matter."""
    schema = field.sample.schema
    if sum(not column.levels for column in schema.all_columns) == 1 and schema.count <= 2:
        return list(schema.places)
    effects = dict(zip(field.sample.names, field.smooth.strengths - 1, strict=True))
    ranked = sorted(effects, key=effects.__getitem__, reverse=True)
    numbers = [name for name in ranked if not schema.places[name][0].levels][:1]
    kept = (
        numbers + [name for name in ranked if schema.places[name][0].levels and effects[name] > _CHANCE][:1]
    )
    rest = sum(effect for name, effect in effects.items() if name not in kept)
    return (
        kept
        if numbers and rest < min(2 * _CHANCE + len(field.sample.rows) / 2, effects[numbers[0]] / 10)
        else []
    )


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


def _fit(field: Field, names: list[str], curve: "RankedCurve") -> Result | None:
    """The curve on all rows, as a model of all the columns."""
    from batten.selection.curves import rank_curves

    whole = field.sample.data
    exact = [curve] if field.data is whole else rank_curves(_narrowed(whole, names)[0], [curve])
    model = exact[0].model(field.covariance) if exact else None
    if model is None:
        return None
    idle = [name for name in whole.schema.places if name not in names]
    remarks = (f"Left out, as adding too little: {listing(idle, 20)}.",) * bool(idle)
    design = replace(model.design, schema=whole.schema)
    return Result.of(whole, replace(model, design=design, survey=field.sample.survey), remarks=remarks)


def _left_out(field: Field, curve: "RankedCurve", places: Array) -> Array:
    """The curve's own values hold to first order only. A row that bends it far gets no credit over the smooth model."""
    rows, theirs = field.sample.rows, field.smooth.held_out
    fitted, own = (
        np.abs(rows.y[:, 0] - values) for values in (curve.predict(rows.X[:, places]), curve.left_out)
    )
    bends = ~(own < 2 * fitted) & (own < np.abs(rows.y[:, 0] - theirs))
    return np.where(bends & (own > 1e-9 * np.ptp(rows.y)), theirs, np.nan_to_num(curve.left_out, nan=np.inf))


def curves(field: Field) -> Iterator[Entrant]:
    """The best curve whose exact fit shows no flaw. The rows must be in memory."""
    names = _active(field) if isinstance(field.sample.data.rows, Chunk) else []
    if not names:
        return
    from batten.selection.curves import rank_curves

    data, places = _narrowed(field.data, names)

    def in_split(curve: "RankedCurve", train: Array, test: Array) -> Array:
        refitted = rank_curves(data.take(train), [curve])
        return (refitted[0] if refitted else curve).predict(field.sample.rows.X[test][:, places])

    ranked = sorted(
        filter(_is_apt, rank_curves(data)),
        key=lambda c: c.score - _CUSTOM * (c.trial.entry.name in _CUSTOMARY),
    )
    if ranked and field.smooth.error < _CLEAR_MISFIT * ranked[0].error:
        general = [c for c in ranked if c.trial.entry.name == _MORE_GENERAL.get(ranked[0].trial.entry.name)]
        ranked[:0] = [curve for curve in general if curve.score < ranked[0].score + 2]
    for curve in (curve for curve in ranked[:3] if not curve.polished.flaw):
        splits, entry = field.sample.splits, curve.trial.entry
        held_out = (
            _left_out(field, curve, places)
            if splits is None
            else field.gathered(in_split(curve, *s) for s in splits)
        )
        charge = 1 + (entry.name not in _CUSTOMARY) + 1.5 * np.log(len(held_out)) * entry.hunts
        yield Entrant(
            "curve",
            curve.description,
            curve.size,
            curve.size + (entry.name not in _CUSTOMARY),
            held_out,
            partial(_fit, field, names, curve),
            charge,
            alone=("curve", entry.name) if len(names) == field.sample.schema.count else None,
        )
        return
