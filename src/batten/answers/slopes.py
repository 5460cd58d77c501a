"""Each numeric input's slope, averaged over the rows: the average marginal effect."""

from typing import Any

import numpy as np
from scipy import sparse

from batten.answers.answer import Tabular, kept_rows
from batten.answers.means import quantity_of, with_classes
from batten.answers.settings import held_values, holding, setting_in_words
from batten.answers.sums import outputs_of, sums_of
from batten.arrays import Array, dense
from batten.errors import BattenWarning, UnavailableError, collect_warnings, warn
from batten.linalg.survey import spread_out
from batten.linear.statistics import t_quantile
from batten.models.base import Model
from batten.models.result import Result
from batten.rows import Chunk
from batten.tables import Table

_STEP = 1e-5
_WORK, _FEWEST_ROWS = 4e9, 300


class Slopes(Tabular):
    """`input`, `estimate`, `std_error`, `low` and `high`."""

    @staticmethod
    def from_kept(shown: Table, fields: dict[str, Any], level: float) -> "Slopes":
        return Slopes(
            shown.title, {name: np.array(values) for name, values in fields.items()}, level, shown.notes
        )


def _differences(model: Model, X: Array, j: int) -> tuple[Array, Array]:
    """Rows a small step to either side along column j, and their weights in the mean slope.

    A row at a jump takes the side that has none. One at the edge of the model's domain is left out.
    """
    low, high, x = model.survey.low[j], model.survey.high[j], X[:, j]
    span = (high - low) or 1.0
    step = np.maximum(
        _STEP * np.where((x > 0) & (low >= 0), np.minimum(x, span), span), 1e3 * np.spacing(np.abs(x))
    )
    sides = np.stack([X, X])
    sides[:, :, j] = x - step, x + step
    known = model.knows(sides[0]) & model.knows(sides[1])
    sides, middle = sides[:, known], model.mean(X[known])
    before, after = (np.abs(model.mean(side) - middle).sum(axis=1) for side in sides)
    jump = np.maximum(before, after) > 100 * np.minimum(before, after) + 1e-3 * np.ptp(middle, axis=0).sum()
    sides[(after > before)[jump].astype(int), np.flatnonzero(jump), j] = x[known][jump]
    weights = 1 / (sides[1, :, j] - sides[0, :, j]) / max(known.sum(), 1)
    return np.concatenate(sides), np.r_[-weights, weights]


def work_of_a_row(result: Result) -> float:
    """About how many operations the slopes take."""
    width = max(len(own.design.names) for own in result.model.predictors) if result.model.predictors else 0
    size = max(width, result.model.size, result.wider.size if result.wider else 0)
    local = 200 * len(result.model.rows) * (result.model.kind == "local")
    return len(result.schema.names) * (2 * size**2 + 300 * size + local) * len(result.outputs) ** 2


def slopes(result: Result, at: Any, level: float, rows: Chunk | None = None) -> Slopes:
    """`rows` are the training rows, where all are at hand. Very many are thinned evenly."""
    schema, model, used, held = (
        result.schema,
        result.model,
        result.used_places,
        held_values(result.schema, at),
    )
    outputs_of(result, "slopes")
    if not (
        numbers := [
            (column, place)
            for column, place in used
            if not column.levels and column.name in schema.table.places
        ]
    ):
        raise UnavailableError(
            "The model uses no numeric input, so it has no slope. For a category, use contrasts."
        )
    if whole := all(column.name in held for column, _ in used):
        X = model.survey.any_row
    else:
        rows = kept_rows(result, "slopes") if rows is None else rows.weighed()
        X = dense(rows.X[spread_out(len(rows), max(int(_WORK / work_of_a_row(result)), _FEWEST_ROWS))])
    X, each = holding(schema, X, held), []
    if not len(X := X[model.knows(X)]):
        raise UnavailableError("The model is not defined at that setting. Choose one inside the data.")
    if held and result.extrapolating(X).all():
        warn(BattenWarning("That setting lies outside the data, so these slopes are extrapolations."))
    for _, place in numbers:
        with collect_warnings():
            points, weights = _differences(model, X, place.start)
        each.append(sums_of(result, points, sparse.csc_array(weights[None]), "slopes"))
    fields = zip(*(vars(own).values() for own in each), strict=True)
    sums = type(each[0])(*(np.transpose(parts).ravel() for parts in fields))
    low, high = sums.limits(t_quantile(sums.df, level))
    columns = with_classes(result, {"input": [c.name for c, _ in numbers]}, sums) | {"low": low, "high": high}
    fixed = ", ".join(setting_in_words(schema.places[name][0], values) for name, values in held.items())
    notes = [
        f"At {fixed}." if fixed else "",
        *(f"{c.name} counts in {c.unit}s." for c, _ in numbers if c.unit),
    ]
    over = "" if whole else f", averaged over {len(X):,} rows"
    return Slopes(f"Slopes of {quantity_of(result)}{over}", columns, level, tuple(notes))
