"""A search of rows with gaps: fill them, weigh the filled rows by their noise, and note what a new gap costs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array, dense
from batten.basis.polynomial import Basis
from batten.data.coded import coded_from
from batten.data.filling import EffectFill, Filling, NumberFill, completed
from batten.data.schema import UNSEEN
from batten.data.training import Data
from batten.errors import BattenWarning, collect_warnings, warn
from batten.linalg.survey import Survey, spread_out
from batten.linear.working import Mapped
from batten.models.base import Model
from batten.models.objective import Objective
from batten.models.result import Result
from batten.records import parts, rebuilt
from batten.rows import Chunk
from batten.selection.filling.leaks import warn_of_leaks
from batten.selection.filling.learning import HELD_CELLS, Learnt, learnt, level_fill
from batten.selection.filling.numbers import number_fills
from batten.selection.filling.remarks import remarks_on
from batten.selection.sample import sample_rows
from batten.terms.design import Design

_PROBED_ROWS, _MOST_PROBED = 200, 100
_WORTH_WEIGHING = 1.0
"""Filled rows get less weight once a gap adds so much variance, as a share of the noise's."""

_STALE, _MOST_SEARCHES = 5.0, 3
"""The search is repeated where its model shows the filled rows' weights to be so many times too great."""

_MANY_ROWS, _FEW_ROWS = 50_000, 2000

_GREATEST_RATIO = 1e14
_LEAST_REVIEWED = 0.1
"""The residual of a row of less weight says more about what was filled in than about the model."""


def columns_read(model: Any) -> set[str] | None:
    """The columns that a model computes from. None stands for all."""
    found = list(parts(model, Design, Basis))
    if not found or any(isinstance(part, Basis) and part.degree for part in found):
        return None
    return {name for part in found if isinstance(part, Design) for name in part.used}


def _ratios(doubts: Array, gaps: Array, squares: Array, size: float) -> Array:
    """Each doubt over σ², where a row's squared residual has the mean σ² + the doubts of its gaps."""
    doubts = doubts * gaps.any(axis=0)
    added, squares = gaps @ doubts, squares * len(squares) / max(len(squares) - size, 1)
    least = max(doubts.max() / _GREATEST_RATIO, 1e-300)
    noise = max(float(squares.mean()), least)
    for _ in range(40):  # Fisher's scoring, kept from overshooting
        shares = np.square(noise / (noise + added))
        noise = max(float(shares @ (squares - added) / shares.sum()), noise / 4, least)
    complete = squares[added < 0.1 * noise]
    return np.asarray(doubts / (noise if len(complete) > 2 * size + 5 else max(noise, 0.05 * squares.mean())))


def _predicted(model: Model, X: Array) -> Array:
    values, known = np.full(len(X), np.nan), model.knows(X)
    values[known] = model.mean(X[known])[:, 0]
    return values


def _with_doubts(filling: Filling, model: Model, coded: Array) -> Filling:
    """Take each needed column out of some rows, and see how far that moves their predictions."""
    rows, doubts = coded[spread_out(len(coded), _PROBED_ROWS)], np.zeros(len(filling.columns))
    probed = np.flatnonzero(filling.is_needed)[:_MOST_PROBED]
    trials = np.tile(rows, (1 + len(probed), 1, 1))
    for trial, at in zip(trials[1:], probed, strict=True):
        trial[:, at] = UNSEEN if filling.columns[at].levels else np.nan
    fills = [replace(fill, flag="") if isinstance(fill, NumberFill) else fill for fill in filling.fills]
    X, unflagged = np.tile(filling.inputs(rows), (len(trials), 1)), replace(filling, fills=fills)
    filled = unflagged.inputs(trials.reshape(-1, rows.shape[1]))
    for place, own in zip(filling.places, unflagged.places, strict=True):  # a gap's own effect is no doubt
        X[:, place.start : place.start + own.stop - own.start] = filled[:, own]
    with collect_warnings(), np.errstate(all="ignore"):
        whole, *others = _predicted(model, X).reshape(len(trials), -1)
        moves = np.where(filling.lacking(rows).T[probed], np.nan, np.reshape(others, (-1, len(rows))) - whole)
        relative = bool(
            np.nanmin(whole, initial=np.inf) > 0 and any(own.scale.bends for own in model.predictors)
        )
        squares = np.square(np.log1p(moves / whole) if relative else moves)
    known = np.isfinite(squares)
    doubts[probed] = np.where(known, squares, 0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    return replace(filling, doubts=doubts, relative=relative)


def _finished(filling: Filling, result: Result, coded: Array, doubts: bool) -> Filling:
    """With the columns that the model needs. Those that had no gap get their fills now, from one another."""
    read, columns, fills = columns_read(result.model), filling.columns, list(filling.fills)
    used = [at for at, own in enumerate(filling.outputs) if any(read is None or c.name in read for c in own)]
    late = [at for at in used if isinstance(fills[at], NumberFill) and not fills[at].gaps]
    if 1 < len(used) <= _MOST_PROBED:
        for at, (fill, _) in number_fills(columns, coded, late, used).items():
            fills[at] = fill
    filling = replace(filling, fills=fills, needed=tuple(columns[at].name for at in used))
    one_number = result.classes is None and len(result.targets) == 1
    return _with_doubts(filling, result.model, coded) if doubts and one_number else filling


def _attached(result: Result, filling: Filling) -> Result:
    return replace(result, schema=replace(result.schema, filling=filling))


def ready_for_gaps(result: Result, data: Data, drops: bool) -> Result:
    """The result of a search of complete rows, with what stands in for a gap or an unseen level in a new row."""
    rows, columns = data.survey.rows, data.schema.all_columns
    coded, numbers = (
        coded_from(data.schema, dense(rows.X)),
        [at for at, c in enumerate(columns) if not c.levels],
    )
    warn_of_leaks(columns, replace(rows, X=coded), data.targets[0], data.classes is not None)
    plain = number_fills(columns, coded, numbers, ())
    fills = [
        level_fill(
            column, np.r_[np.maximum(np.bincount(x.astype(np.intp), minlength=len(column.levels)), 1), 0]
        )
        if column.levels
        else plain[at][0]
        for at, (column, x) in enumerate(zip(columns, coded.T, strict=True))
    ]
    return _attached(result, _finished(Filling(columns, fills, drops=drops), result, coded, not drops))


def _weighed(found: Learnt, ratios: Array) -> Learnt:
    worth = ratios.max() > _WORTH_WEIGHING
    return replace(found, filling=replace(found.filling, ratios=ratios if worth else None))


def _ratios_under(filling: Filling, model: Model, rows: Chunk) -> Array:
    assert filling.doubts is not None
    with collect_warnings(), np.errstate(all="ignore"):
        predicted = _predicted(model, filling.inputs(rows.X))
        squares = np.square((rows.y[:, 0] - predicted) / (predicted if filling.relative else 1.0))
    squares, known = squares * rows.full_weights / rows.full_weights.mean(), np.isfinite(squares)
    return _ratios(filling.doubts, np.isnan(rows.X[known]), squares[known], model.size)


def _marked(part: Any) -> Any:
    return replace(part, filled=True) if isinstance(part, Survey) else part


def searched_with_gaps(
    search: Callable[[Data], Result],
    quick: Callable[[Data], Result],
    data: Data,
    objective: Objective,
    bare: bool,
    drops: bool,
    alternative: Callable[[Data], Result] | None = None,
) -> Result:
    """`search` takes complete rows, and `quick` is the same without its explanations.

    A filled row has more noise than the others, which would hide a close law. An `alternative` is fitted with the
    weights that `search` settles on, which are those under which it was listed.
    """
    assert data.table is not None
    rows = sample_rows(data)
    if not bare:
        warn_of_leaks(data.table.all_columns, rows, data.targets[0], data.classes is not None)
    found, gaps = learnt(data, rows, flags=not drops), np.isnan(rows.X)
    weighs = data.classes is None and objective.loss.has_noise and gaps.any()
    if weighs:
        squares = np.square(found.pilot.residuals(rows)) * rows.full_weights / rows.full_weights.mean()
        found = _weighed(found, _ratios(found.doubts, gaps, squares, found.pilot.size))
    held = data.classes is not None or not objective.streams or objective.covariance == "cluster"
    if (
        many := weighs and data.survey.n > _MANY_ROWS
    ):  # the weights are settled on a few, and all are searched once
        few = rows.take(spread_out(len(rows), _FEW_ROWS)).renumbered()
        with collect_warnings():
            trial = quick(found.data(replace(data, rows=few, places=None), True))
        found = _weighed(found, _ratios_under(_finished(found.filling, trial, few.X, True), trial.model, few))

    def run(fit: Callable[[Data], Result]) -> tuple[Result, Filling, Sequence[BattenWarning]]:
        with collect_warnings() as raised:
            result = fit(found.data(data, held))
        return result, _finished(found.filling, result, rows.X, weighs or not bare), raised

    for searches in range(1, _MOST_SEARCHES + 1):
        result, filling, raised = run(search)
        if many or not weighs or searches == _MOST_SEARCHES:
            break
        ratios = _ratios_under(filling, result.model, rows)
        if (1 + ratios <= _STALE * (1 + (0 if filling.ratios is None else filling.ratios))).all():
            break
        found = _weighed(found, ratios)
    if alternative:
        result, filling, raised = run(alternative)
    for warning in raised:
        warn(warning)
    if filling.ratios is not None and data.survey.log_weight == 0 and not bare:
        result = rebuilt(result, _marked)
    result = replace(result, remarks=(*remarks_on(filling), *result.remarks))
    return _attached(result, replace(filling, drops=drops))


def _reviewed(filling: Filling, chunk: Chunk) -> Chunk:
    rows, weights = completed(filling, chunk), filling.weights(chunk.X)
    if weights is None or not (kept := weights > _LEAST_REVIEWED).any():
        return rows
    return replace(rows, weights=rows.full_weights * kept)


def as_fitted(result: Result, data: Data, weigh: bool = True) -> Data:
    """The data as the result's model takes them: to check its residuals, or without `weigh` to score it."""
    if data.table is None:
        return data
    filling, rows = result.schema.filling, data.rows
    change = partial(_reviewed, filling) if weigh else partial(completed, filling, weigh=False)
    small = isinstance(rows, Chunk) and len(rows) * filling.width <= HELD_CELLS
    rows = change(rows) if small and isinstance(rows, Chunk) else Mapped(rows, change, filling.width)
    return replace(data, schema=result.schema, rows=rows, table=None)


def hidden_size(result: Result) -> float:
    """The degrees of freedom of the levels' effects, which the model's own size leaves out."""
    fills = () if result.schema.filling is None else result.schema.filling.fills
    return sum(fill.size for fill in fills if isinstance(fill, EffectFill))
