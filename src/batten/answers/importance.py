"""How much the error rises without each input.

Without an input, the best that the model can do is its mean prediction over the values that the other inputs leave
likely. For a linear model that is the refit without the input, and it costs no refit for any model.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.answers.answer import Answer, kept_rows
from batten.arrays import Array, positive
from batten.errors import InputError, collect_warnings
from batten.linalg.survey import spread_out
from batten.models.base import METRICS, Model
from batten.models.result import Result
from batten.rows import Chunk
from batten.selection.rule import target_shares
from batten.tables import Paragraphs, Section, Table, number

MOST_INPUTS, _MOST_BRIEF = 200, 5
_VALUES, _MOST_LEVELS = 6, 12
_WORK, _FEWEST_ROWS = 1e7, 200


@dataclass(frozen=True, repr=False)
class Importance(Answer):
    rises: dict[str, float]
    metric: str

    def to_dict(self) -> Any:
        return dict(self.rises)

    def sections(self) -> list[Section]:
        top = max(self.rises.values()) or 1.0
        rows = [[name, "#" * round(20 * rise / top), number(rise, 3)] for name, rise in self.rises.items()]
        return [
            Table("What matters", ["input", "", f"rise in {self.metric} without it"], rows, labels=2, bars=1)
        ]

    def brief(self) -> list[Section]:
        shown = [f"{name} {number(rise, 3)}" for name, rise in self.rises.items() if rise > 0]
        line = ", ".join([*shown[:_MOST_BRIEF], *["…"] * (len(shown) > _MOST_BRIEF)])
        return (
            [Paragraphs(f"What matters (the rise in {self.metric} without it)", [line])] if shown[1:] else []
        )


def _explained(others: Array, values: Array, w: Array) -> Array:
    """The least squares fit of some columns from the others, where there are rows enough to trust it."""
    mean, root = w @ values / w.sum(), np.sqrt(w)[:, None]
    if not 0 < others.shape[1] <= len(w) / 3:
        return np.broadcast_to(mean, values.shape)
    Z = (others - w @ others / w.sum()) / positive(np.ptp(others, axis=0))
    return np.asarray(mean + Z @ np.linalg.lstsq(Z * root, (values - mean) * root, rcond=1e-10)[0])


def _likely_numbers(others: Array, x: Array, w: Array) -> Iterator[tuple[Array, Array | float]]:
    """Values about each row's expected one, which have the mean and the variance of the scatter."""
    expected = _explained(others, x[:, None], w)[:, 0]
    order = np.argsort(x - expected)
    gaps, mass = (x - expected)[order], np.r_[0, np.cumsum(w[order])] / w.sum()
    sums = np.interp(np.linspace(0, 1, _VALUES + 1), mass, np.r_[0, np.cumsum(np.diff(mass) * gaps)])
    steps, unit = np.diff(sums) * _VALUES, np.abs(gaps).max() or 1.0
    steps *= np.sqrt(np.diff(mass) @ (gaps / unit) ** 2 / (np.mean((steps / unit) ** 2) or 1.0))
    return (((expected + step)[:, None], 1 / _VALUES) for step in steps)


def _likely_levels(others: Array, own: Array, w: Array) -> Iterator[tuple[Array, Array | float]]:
    """Each level with its chance, or a few draws where the levels are many."""
    levels, at = np.unique(own, axis=0, return_inverse=True)
    chances = np.maximum(_explained(others, np.eye(len(levels))[at.ravel()], w), 0)
    chances /= chances.sum(axis=1, keepdims=True)
    if len(levels) <= _MOST_LEVELS:
        return zip(levels, chances.T, strict=True)
    passed, start = chances.cumsum(axis=1)[:, :-1], np.random.default_rng(0).random((len(w), 1))
    draws = ((passed < (start + j) / _MOST_LEVELS).sum(axis=1) for j in range(_MOST_LEVELS))
    return ((levels[draw], 1 / _MOST_LEVELS) for draw in draws)


def _outputs(model: Model, X: Array) -> Array:
    """Predictions, or the classes' probabilities."""
    if model.classes is None:
        survey = model.survey
        margin = survey.y_high - survey.y_low  # an odd combination of inputs must not decide the matter
        return np.clip(model.predict(X), survey.y_low - margin, survey.y_high + margin)
    if model.has_probabilities:
        return np.exp(model.log_probabilities(X))
    return np.eye(int(model.survey.y_high[0]) + 1)[model.predict(X)[:, 0].astype(np.intp)]


def _error(model: Model, outputs: Array, rows: Chunk) -> tuple[float, str]:
    w = rows.full_weights
    if model.classes is not None:
        y = rows.y[:, 0].astype(np.intp)
        if not model.has_probabilities:
            return float(np.average(outputs.argmax(axis=1) != y, weights=w)), "error rate"
        return float(
            np.average(-np.log(np.maximum(outputs[np.arange(len(y)), y], 1e-3)), weights=w)
        ), "log loss"
    if (loss := model.scoring) is None:
        squares = np.average(np.square(outputs - rows.y) @ target_shares(model.survey), weights=w)
        return float(np.sqrt(squares)), METRICS[model.metric]
    mean = loss.weighted_losses(outputs[:, 0], rows.y[:, 0], w).sum() / w.sum()
    return float(loss.error(mean)), METRICS[model.metric]


def _without(model: Model, rows: Chunk, place: slice, warped: Array, logged: Array, whole: Array) -> Array:
    """The mean outputs over the likely values of the columns at `place`."""
    X, w, others = rows.X, rows.full_weights, np.delete(warped, place, axis=1)
    discrete = place.stop - place.start > 1 or len(np.unique(X[:, place])) <= 2
    choices = (
        _likely_levels(others, X[:, place], w)
        if discrete
        else _likely_numbers(others, warped[:, place.start], w)
    )
    total, mass, changed = np.zeros(whole.shape), np.zeros(len(X)), X.copy()
    for values, chance in choices:
        changed[:, place] = np.exp(values) if logged[place.start] and not discrete else values
        changed[:, place] = np.clip(changed[:, place], X[:, place].min(axis=0), X[:, place].max(axis=0))
        known = model.knows(changed)
        shares = np.broadcast_to(chance, len(X)) * known
        total[known] += shares[known, None] * _outputs(model, changed[known])
        mass += shares
    return np.where(mass[:, None] > 0, total / positive(mass)[:, None], whole)


def importance(result: Result) -> Importance:
    """On the training rows, in falling order."""
    model, schema, rows = result.model, result.schema, kept_rows(result, "importance")
    if schema.count > MOST_INPUTS:
        raise InputError(f"importance takes at most {MOST_INPUTS} inputs, not {schema.count:,}. Use fewer.")
    cost = _VALUES * schema.count * (model.size + len(schema.names) + len(model.rows) / 20)
    rows = rows.take(spread_out(len(rows), max(int(_WORK / cost), _FEWEST_ROWS)))
    low, middle, high = np.quantile(rows.X, [0, 0.5, 1], axis=0)
    logged = (low > 0) & (high > 20 * low) & (high - middle > 4 * (middle - low))
    warped = np.where(logged, np.log(np.where(logged, rows.X, 1.0)), rows.X)
    with collect_warnings():
        whole, rises = _outputs(model, rows.X), {}
        error, metric = _error(model, whole, rows)
        for name, (_, place) in schema.places.items():
            outputs = (
                _without(model, rows, place, warped, logged, whole) if place.stop > place.start else whole
            )
            rise = _error(model, outputs, rows)[0] - error
            rises[name] = rise if rise > 1e-12 * error else 0.0
    return Importance(dict(sorted(rises.items(), key=lambda pair: -pair[1])), metric)
