"""A formula's error on new rows, from two passes in place of a refit for every fold.

In columns U that are orthonormal over all rows, leaving out a fold moves the coefficients by −(I − UₖᵀWUₖ)⁻¹·UₖᵀWrₖ.
The same holds under a fixed penalty, with U whitened by the penalised Gram matrix.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array, spans
from batten.data.training import Data
from batten.errors import BattenError
from batten.linalg.gram import block_rows
from batten.linear.sandwich import resolve_covariance
from batten.models.base import Model
from batten.models.formula import FormulaSpec
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.rows import Chunk, Rows
from batten.selection.folds import Folds, Split
from batten.selection.refit import SelfScoring, corrected_misses, outer_folds
from batten.selection.rule import Scores

_LEAST_KEPT = 1e-6
_MANY_ROWS, _ROWS_A_COLUMN = 100_000, 10_000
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
        misses = model.scale.back(eta - U @ steps[fold]) - rows.y[:, 0]
        sums[:, fold] += rows.full_weights @ np.square(misses), rows.full_weights.sum()
    return sums


def left_out_scores(model: Model, rows: Rows, folds: Folds | list[Split]) -> Scores | None:
    """For terms fitted by least squares. None where some fold alone determines a coefficient."""
    assert isinstance(model, TermModel)
    if isinstance(folds, list) or not model.size or folds.count * model.design.size**2 > _MOST_CELLS:
        return None
    sums = rows.reduce(partial(_grams, model, folds))
    kept = np.eye(sums.shape[1]) - sums[:, :, :-1]
    if not np.linalg.eigvalsh(kept).min() > _LEAST_KEPT:
        return None
    losses, weights = rows.reduce(
        partial(_losses, model, folds, np.linalg.solve(kept, sums[:, :, -1:])[:, :, 0])
    )
    return Scores(losses[None, weights > 0], weights[weights > 0]) if weights.any() else None


@dataclass(frozen=True)
class ScoredFormulaSpec(FormulaSpec, SelfScoring):
    def _is_least_squares(self, data: Data) -> bool:
        """Splines keep their knots and penalties only where the rows are too many for that to flatter them."""
        if data.classes is not None or self.asked is not None:
            return False
        independent = resolve_covariance(self.covariance, data.grouped, self.blocked) not in (
            "cluster",
            "HAC",
        )
        return not self.slow or (independent and data.survey.n >= _MANY_ROWS)

    def score(self, data: Data, folds: Folds | list[Split]) -> Scores | None:
        return (
            left_out_scores(self.fit(data).model, data.rows, folds) if self._is_least_squares(data) else None
        )

    def fit_and_score(self, data: Data, cv: Any, seed: int) -> tuple[Result, Scores | None]:
        result = self.fit(data)
        return result, self.score_fit(result, data, cv, seed)

    def fit_as_scored(self, data: Data, cv: Any, seed: int) -> Result:
        return self.fit(data)

    def score_fit(self, result: Result, data: Data, cv: Any, seed: int) -> Scores | None:
        with suppress(BattenError):  # the refit loop explains it
            if self._is_least_squares(data):
                if (
                    self.slow
                    and cv is None
                    and not data.grouped
                    and data.survey.n >= _ROWS_A_COLUMN * result.model.size
                ):
                    method = "all rows' misses, corrected for the fit's degrees of freedom"
                    return corrected_misses(result.model, data, result.model.size, seed, method)
                return left_out_scores(result.model, data.rows, outer_folds(data, cv, seed)[0])
        return None
