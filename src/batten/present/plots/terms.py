"""Each term of a sum, on the scale where the terms add, with its band and its partial residuals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.data.schema import Column, Schema
from batten.models.predictor import Part, Predictor
from batten.present.plots import regression
from batten.present.plots.canvas import Panel
from batten.present.plots.view import View
from batten.rows import Chunk
from batten.terms.expression import ZERO

_MOST_PANELS = 12
_WIDE_RANGE = 30


def _rows(view: View) -> Chunk:
    return Chunk(view.X, view.y[:, None], view.weights)


def _is_wide(low: float, high: float) -> bool:
    return 0 < _WIDE_RANGE * low < high


def with_log_axes(view: View, predictor: Predictor) -> View:
    """What the model takes the logarithm of gets a logarithmic axis, if it spans a wide range."""
    starts = {name: view.schema.places[name][1].start for name in predictor.logged_inputs}
    logged = {name for name, j in starts.items() if _is_wide(view.low[j], view.high[j])}
    if predictor.logs_the_target and len(view.y) and _is_wide(view.y.min(), view.y.max()):
        logged.add(view.target)
    return replace(view, logged=view.logged | logged)


def _quantity(view: View, predictor: Predictor) -> str:
    return predictor.name or predictor.scale.label(view.target)


def _residuals(view: View, predictor: Predictor) -> Array:
    return np.full(len(view.X), np.nan) if predictor.residuals is None else predictor.residuals(_rows(view))


def on_own_scale(view: View, predictor: Predictor) -> View:
    """The whole model on the scale where its noise is taken to be even."""

    def values(X: Array) -> Array:
        return np.asarray(
            predictor.estimate.values(predictor.design.columns(X)) + predictor.design.offsets(X)
        )[:, None]

    y = values(view.X)[:, 0] + _residuals(view, predictor)
    logged = view.logged - {view.target} if predictor.scale.bends or predictor.name else view.logged
    view = replace(view, weights=predictor.precisions(_rows(view)), band=lambda X: None, logged=logged)
    return replace(view, target=_quantity(view, predictor), y=y, values=values)


def _folded(view: View, cycle: float) -> View:
    """Lay the cycles on top of each other."""
    at, (column, place) = next((j, item) for j, item in enumerate(view.places) if not item[0].levels)
    j, columns = place.start, list(view.schema.columns)
    if view.high[j] - view.low[j] <= cycle:
        return view
    X, low, high = view.X.copy(), view.low.copy(), view.high.copy()
    X[:, j], low[j], high[j] = X[:, j] % cycle, 0.0, cycle
    columns[at] = Column(f"{column.name}: {f'{column.unit}s' if column.unit else 'position'} in the cycle")
    return replace(view, schema=replace(view.schema, columns=tuple(columns)), X=X, low=low, high=high)


def _part_view(view: View, predictor: Predictor, part: Part, residuals: Array) -> View:
    effect = predictor.effect(part, _rows(view), view.typical)
    columns, X = tuple(view.schema.places[name][0] for name in part.inputs), view.X[:, effect.place]
    own = replace(
        view,
        schema=Schema(len(columns), columns),
        target=_quantity(view, predictor) + (" less the offset" if predictor.design.offset != ZERO else ""),
        X=X,
        y=effect.values(X)[:, 0] + residuals,
        middle=view.typical[effect.place],
        low=view.low[effect.place],
        high=view.high[effect.place],
        values=effect.values,
        band=effect.band,
        classes=(),
        logged=with_log_axes(view, predictor).logged - {view.target},
        title=predictor.label(part),
        points="partial residuals",
        outside=lambda X: np.zeros(len(X), bool),
    )
    return own if part.cycle is None or all(c.levels for c in columns) else _folded(own, part.cycle)


def term_panels(view: View, predictors: Sequence[Predictor]) -> list[Panel]:
    """Of many terms, those that move the fit most."""
    views = list[View]()
    for predictor in predictors:
        residuals = _residuals(view, predictor)
        views += [_part_view(view, predictor, part, residuals) for part in predictor.parts]
    if len(views) > _MOST_PANELS:
        reach = [np.ptp(own.values(np.vstack([own.X[::10], own.low, own.typical]))) for own in views]
        views = [views[i] for i in sorted(np.argsort(reach)[-_MOST_PANELS:])]
    return [panel for own in views for panel in regression.fit_panels(own)]
