"""The Gram matrix of a linear model, measured in the same pass as the survey."""

import numpy as np

from batten.arrays import Array, dense, spans
from batten.errors import NotFiniteError
from batten.kernels import columns
from batten.kernels.scatter import narrow_scatter
from batten.linalg.gram import block_rows, syrk_rows
from batten.linalg.survey import Survey
from batten.rows import Chunk
from batten.values import frozen

_NARROW = 24
_NO_WEIGHTS, _NO_LABELS = np.empty(0), np.empty(0, np.int64)


@frozen
class Scatter:
    """Weighted Gram matrices of [X − centre, y − centre, 1], one for each fold. The centre is near the mean."""

    centre: Array
    grams: Array

    @property
    def weights(self) -> Array:
        return self.grams[:, -1, -1]

    @property
    def mean(self) -> Array:
        return self.centre + self.grams[:, -1, :-1].sum(axis=0) / self.weights.sum()

    def about(self, centre: Array) -> Array:
        """Return the Gram matrices about another centre."""
        move = np.append(self.centre - centre, 0.0)
        half = move[:, None] * (self.grams[:, -1] + 0.5 * self.weights[:, None] * move)[:, None, :]
        return self.grams + half + half.transpose(0, 2, 1)

    def __add__(self, other: "Scatter") -> "Scatter":
        with np.errstate(all="ignore"):
            share = other.weights.sum() / (self.weights.sum() + other.weights.sum())
            centre = self.mean + (other.mean - self.mean) * share
            return Scatter(centre, self.about(centre) + other.about(centre))


def _by_blas(
    chunk: Chunk, labels: Array | None, centre: Array, low: Array, high: Array, grams: Array
) -> None:
    """Shift each block while it is in cache, then hand it to syrk."""
    X, y, w, width = chunk.X, chunk.y, chunk.weights, grams.shape[1]
    size, by_rows = max(block_rows(width) * min(len(grams), 4), syrk_rows(width)), X.flags.c_contiguous
    buffer = np.empty(min(size, len(chunk)) * width)
    for part in spans(len(chunk), size):
        cells = buffer[: (part.stop - part.start) * width]
        if by_rows:
            columns.shift_rows(dense(X[part]), y[part], centre, low, high, cells.reshape(-1, width))
            block = cells.reshape(-1, width).T
        else:
            block = cells.reshape(width, -1)
            columns.shift_columns(dense(X[part]), y[part], centre, low, high, block)
        if w is not None:
            block *= np.sqrt(w[part])
        for fold, gram in enumerate(grams):
            own = block if labels is None else block[:, labels[part] == fold]
            gram += own @ own.T


def survey_and_scatter(chunk: Chunk, labels: Array | None = None, folds: int = 1) -> tuple[Survey, Scatter]:
    """Read dense rows once. Squares of extreme values may overflow: the extents tell when to measure again."""
    X, y, w = chunk.X, chunk.y, chunk.weights
    d, width = chunk.width, chunk.width + y.shape[1] + 1
    low, high, grams = np.full(d, np.inf), np.full(d, -np.inf), np.zeros((folds, width, width))
    with np.errstate(all="ignore"):
        # The centre only has to be near the mean; uneven weights can hide that from a sample.
        lead = slice(0, len(chunk), max(1, len(chunk) // 128) if w is None else 1)
        share = np.ones(len(y[lead])) if w is None else w
        centre = np.concatenate([share @ dense(X[lead]), share @ y[lead]]) / share.sum()
        if width > _NARROW:
            _by_blas(chunk, labels, centre, low, high, grams)
        else:
            for part in spans(len(chunk), 32_768):
                optional = (
                    _NO_WEIGHTS if w is None else w[part],
                    _NO_LABELS if labels is None else labels[part],
                )
                narrow_scatter(dense(X[part]), y[part], *optional, centre, low, high, grams)
    if not np.isfinite(grams).all() and not np.isfinite(X).all():
        raise NotFiniteError("X holds NaN or infinity.")
    return Survey.of(chunk, (low, high)), Scatter(centre, grams)
