"""What is looked for before a model is chosen, since it decides the rows and the folds."""

from dataclasses import replace

import numpy as np

from batten.api.recipe import Recipe
from batten.arrays import Array
from batten.data.files.numbering import Lines
from batten.data.training import Data, in_memory
from batten.errors import BattenWarning, warn
from batten.rows import Chunk
from batten.selection.mistyped import MOST_CELLS, mistyped_row
from batten.selection.serial import wanders
from batten.tables import number


def _taken(data: Data, index: Array) -> Data:
    return replace(data.take(index), places=data.numbered.positions[index])


def _complete(data: Data, rows: Chunk) -> Data:
    """Of a table with gaps, the numbers and dates, with each gap at its column's mean."""
    if data.table is None:
        return data
    places = [at for at, column in enumerate(data.table.all_columns) if not column.levels]
    X, columns = rows.X[:, places], tuple(data.table.all_columns[at] for at in places)
    X = np.where(np.isnan(X), np.nansum(X, axis=0) / np.maximum(np.isfinite(X).sum(axis=0), 1), X)
    return replace(
        data,
        schema=replace(data.table, count=len(places), columns=columns),
        rows=replace(rows, X=X),
        table=None,
    )


def _without_mistyped(data: Data, seen: Data, lines: Lines) -> Data:
    rows = seen.numbered
    if (found := mistyped_row(rows, ~seen.schema.is_indicator)) is None:
        return data
    column = seen.schema.inputs[found.column].column
    where = "far from the other rows'"
    if column.kind == "number":
        value, low, high = (number(x, 4) for x in (rows.X[found.row, found.column], found.low, found.high))
        where = f"{value}, where the other rows have {low} to {high}"
    warn(
        BattenWarning(
            f"{lines.named([int(rows.positions[found.row])])} was left out as mistyped: its {column.name} is "
            f"{where}, yet its {data.targets[0]} lies among theirs. Correct it, or give a formula to keep it."
        )
    )
    return _taken(data, np.delete(np.arange(len(rows)), found.row))


def prepared(recipe: Recipe, data: Data, lines: Lines) -> tuple[Recipe, Data, tuple[str, ...]]:
    """The recipe and the rows for a fit that chooses its own shape, and a remark if the rows are a series."""
    settings, rows = recipe.settings, data.rows
    if (
        not isinstance(rows, Chunk)
        or len(data.targets) > 1
        or not isinstance(settings.get("cv", 0), int | str)
    ):
        return recipe, data, ()
    if (
        data.table is not None
        and rows.X.size > MOST_CELLS
        and all(own.kind != "time" for own in data.table.all_columns)
    ):
        return recipe, data, ()
    if not recipe.chooses_shape or not (seen := _complete(data, rows)).rows.width:
        return recipe, data, ()
    keeps_all = recipe.classify or recipe.kind in ("formula", "local") or settings.get("loss") == "robust"
    if not keeps_all and (kept := _without_mistyped(data, seen, lines)) is not data:
        data, seen = kept, _complete(kept, in_memory(kept.rows, "A search"))
    if seen.time is None or data.grouped or settings.keys() & {"cv", "covariance"} or not wanders(seen):
        return recipe, data, ()
    times, name = seen.numbered.X[:, seen.time], seen.schema.inputs[seen.time].column.name
    if data.rows.width > 1 and (np.diff(times) < 0).any():  # blocked folds follow the rows' order
        data = _taken(data, np.argsort(times, kind="stable"))
    remark = f"The noise is autocorrelated along {name}, so the folds are stretches of time."
    return replace(recipe, settings=settings | {"cv": "blocked"}), data, (remark,)
