"""Keep a search's predictions from going below 0, where the target plainly cannot."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from batten.arrays import Array, coarse
from batten.errors import collect_warnings
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.records import rebuilt
from batten.rows import Chunk
from batten.terms.expression import apply
from batten.terms.scale import IDENTITY, VALUE

_FEWEST_ROWS, _FEWEST_ON_THE_FLOOR = 20, 10
_UNSEEN, _UNSEEN_BESIDE_ZEROS = 3.0, 0.5
"""How many negative values the noise should have given, for their absence to count."""


def _level(predicted: Array, y: Array, w: Array) -> float:
    """The least value at which the rows that are predicted lower have their own mean. It is 0 if those are few."""
    order = np.argsort(predicted)
    predicted, means = predicted[order], np.cumsum((w * y)[order]) / np.cumsum(w[order])
    count = int(np.argmax(np.append(predicted[1:], np.inf) >= means)) + 1
    level = means[count - 1]
    return float(coarse(level, level)) if _FEWEST_ON_THE_FLOOR <= count <= len(y) / 2 else 0.0


def _is_bounded(predicted: Array, y: Array) -> bool:
    """Whether the noise at the low end should have given some negative values, and so evidently cannot."""
    low = predicted <= np.quantile(predicted, 1 / 3)
    noise = 1.48 * np.median(np.abs(y - predicted)[low])
    if not noise > 1e-6 * y.std() or predicted.min() > predicted.std():
        return False
    unseen = special.ndtr(-predicted / noise).sum()
    return bool(
        predicted.min() < -noise / 2 or unseen > (_UNSEEN_BESIDE_ZEROS if (y == 0).sum() > 1 else _UNSEEN)
    )


def floored(result: Result, rows: Chunk) -> Result:
    """A model on the target's own scale that comes near 0 becomes max(…, level). `rows` are a sample."""
    model, y = result.model, rows.y[:, 0]
    if result.classes is not None or model.survey.y_low[0] < 0 or len(y) < _FEWEST_ROWS:
        return result
    if y.min() > y.std():
        return result
    with collect_warnings(), np.errstate(all="ignore"):
        known = model.knows(rows.X)
        predicted, y, w = model.mean(rows.X[known])[:, 0], y[known], rows.full_weights[known]
    if not _is_bounded(predicted, y):
        return result
    level = _level(predicted, y, w) if model.loss.squares and not model.loss.resists else 0.0
    scale = replace(IDENTITY, inverse=apply("max", VALUE, level))

    def held(part: Any) -> Any:
        plain = type(part) is TermModel and part.scale == IDENTITY and part.size > 1
        return replace(part, scale=scale) if plain else part

    return replace(result, model=rebuilt(model, held), shortest=rebuilt(result.shortest, held))
