"""Try a model just outside its data, and in the gaps among them."""

import numpy as np

from batten.arrays import Array
from batten.models.base import Model
from batten.selection.sample import Sample

_STEP = 0.1
"""How far past each end a model is tried, as a share of the range."""

_GAPS = 3
_MOST_INPUTS = 30


def probes(sample: Sample) -> Array:
    """The outermost rows of each number, moved a tenth of its range further. No number crosses zero."""
    X, survey, found = sample.rows.X, sample.survey, []
    for j in np.flatnonzero(~sample.schema.is_indicator)[:_MOST_INPUTS]:
        low, high = survey.low[j], survey.high[j]
        if len(np.unique(X[:500, j])) > 2:
            step = _STEP * (high - low)
            ends = (
                max(low - step, 0.7 * low if low >= 0 else -np.inf),
                min(high + step, 0.7 * high if high <= 0 else np.inf),
            )
            for row, end in zip(X[[X[:, j].argmin(), X[:, j].argmax()]].astype(float), ends, strict=True):
                row[j] = end
                found.append(row)
    return np.reshape(found, (-1, X.shape[1]))


def in_gaps(sample: Sample) -> Array:
    """Points across the widest gaps between each number's values."""
    X, found = sample.rows.X, []
    for j in np.flatnonzero(~sample.schema.is_indicator)[:_MOST_INPUTS]:
        order = np.argsort(X[:, j], kind="stable")
        for at in np.argsort(np.diff(X[order, j]), kind="stable")[-_GAPS:]:
            found += list(np.linspace(X[order[at]], X[order[at + 1]], 5)[1:-1])
    return np.reshape(found, (-1, X.shape[1]))


def extrapolation_excess(model: Model, X: Array, sample: Sample) -> float:
    """How far the predictions at X pass what is plausible, in widths of the target's range.

    That is half a width beyond the range, and for a target that is never negative, a twentieth below zero.
    """
    known, values = model.knows(X), np.full(len(X), np.inf)
    values[known] = model.mean(X[known])[:, 0]
    low, high = sample.survey.y_low[0], sample.survey.y_high[0]
    width = (high - low) or 1.0
    floor = max(low - width / 2, -width / 20 if low >= 0 else -np.inf)
    return float(np.max(np.maximum(values - high - width / 2, floor - values), initial=0) / width)


def tolerated(least: float) -> float:
    """The excess that is hardly worse than `least`."""
    return 2 * least + 0.1
