"""A formula's error on new rows, from two passes in place of a refit for every fold.

In columns U that are orthonormal over all rows, leaving out a fold moves the coefficients by −(I − UₖᵀWUₖ)⁻¹·UₖᵀWrₖ.
The same holds under a fixed penalty, with U whitened by the penalised Gram matrix.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from batten.arrays import Array, spans
from batten.linalg.gram import block_rows
from batten.models.base import Model
from batten.models.term_model import TermModel
from batten.rows import Chunk, Rows
from batten.selection.folds import Folds
from batten.selection.rule import Scores

_LEAST_KEPT = 1e-6
_MOST_CELLS = 1 << 26


def _blocks(model: TermModel, folds: Folds, chunk: Chunk) -> Iterator[tuple[int, Chunk, Array, Array]]:
    """Each fold's rows, a block at a time, with their U and η."""
    labels, design, estimate = folds.labels(chunk), model.design, model.estimate
    for fold in range(folds.count):
        own = np.flatnonzero(labels == fold)
        for part in spans(len(own), 4 * block_rows(design.size)):
            Z = design.columns((rows := chunk.take(own[part])).X)
            yield fold, rows, estimate.whitened(Z), estimate.values(Z) + design.offsets(rows.X)


def _grams(model: TermModel, folds: Folds, chunk: Chunk) -> Array:
    """[UᵀWU, UᵀWr] for each fold."""
    rank = model.estimate.covariance.whitener.shape[1]
    sums = np.zeros((folds.count, rank, rank + 1))
    for fold, rows, U, eta in _blocks(model, folds, chunk):
        sums[fold] += (U.T * rows.full_weights) @ np.c_[U, model.scale.to(rows.y[:, 0]) - eta]
    return sums


def _losses(model: TermModel, folds: Folds, steps: Array, chunk: Chunk) -> Array:
    """Each fold's weighted squared error in the target's own units, and its weight."""
    sums = np.zeros((2, folds.count))
    for fold, rows, U, eta in _blocks(model, folds, chunk):
        residuals = model.scale.back(eta - U @ steps[fold]) - rows.y[:, 0]
        sums[:, fold] += rows.full_weights @ np.square(residuals), rows.full_weights.sum()
    return sums


def left_out_scores(model: Model, rows: Rows, folds: Folds) -> Scores | None:
    """For terms fitted by least squares. None where some fold alone determines a coefficient."""
    assert isinstance(model, TermModel)
    if folds.overlap or not model.size or folds.count * model.design.size**2 > _MOST_CELLS:
        return None
    sums = rows.reduce(partial(_grams, model, folds))
    kept = np.eye(sums.shape[1]) - sums[:, :, :-1]
    if not np.linalg.eigvalsh(kept).min() > _LEAST_KEPT:
        return None
    losses, weights = rows.reduce(
        partial(_losses, model, folds, np.linalg.solve(kept, sums[:, :, -1:])[:, :, 0])
    )
    return Scores(losses[None, weights > 0], weights[weights > 0]) if weights.any() else None
