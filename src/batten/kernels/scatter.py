"""The Gram matrix of a few columns, for which BLAS spends more on packing than on arithmetic.

The plain method is, for each row r:   grams[fold[r]] += w[r]·u uᵀ,   u = [X[r] − centre, y[r] − centre, 1]
"""

import numpy as np

from batten.arrays import Array
from batten.kernels.columns import plain_shift_rows
from batten.kernels.jit import Ints, OutCube, OutVec, Strided, Vec, fast_kernel
from batten.kernels.vectors import widest_vectors


@fast_kernel
def narrow_scatter(
    X: Strided, y: Strided, w: Vec, labels: Ints, centre: Vec, low: OutVec, high: OutVec, grams: OutCube
) -> None:
    """Fill `grams`, and widen X's extent. Empty w and labels stand for 1 and 0."""
    widest_vectors()
    (n, d), folds, width = X.shape, grams.shape[0], grams.shape[1]
    size = min(n, 256 * min(folds, 8))
    U, slots, edges = np.empty((width, size + 8)), np.empty(size, np.uint64), np.empty(folds + 1, np.uint64)
    for start in range(0, n, max(size, 1)):
        count = min(size, n - start)
        for fold in range(folds + 1):
            edges[fold] = 0
        for r in range(count):  # a counting sort, which gives each fold one stretch of U
            fold = labels[start + r] if labels.shape[0] else 0
            slots[r] = edges[fold + 1] if labels.shape[0] else np.uint64(r)
            edges[fold + 1] = slots[r] + np.uint64(1)
        for fold in range(folds):
            edges[fold + 1] += edges[fold]
        for r in range(count if labels.shape[0] else 0):
            slots[r] += edges[labels[start + r]]
        for j in range(width - 1):
            column = X[start:, j] if j < d else y[start:, j - d]
            for r in range(count):
                U[j, slots[r]] = column[r]
            if j < d:
                least, most, outside = low[j], high[j], 0
                for r in range(count):
                    outside += (U[j, r] < least) | (U[j, r] > most)
                for r in range(count if outside else 0):
                    least, most = min(least, U[j, r]), max(most, U[j, r])
                low[j], high[j] = least, most
            shift = centre[j]
            for r in range(count):
                U[j, r] -= shift
        for r in range(count):
            U[width - 1, slots[r]] = np.sqrt(w[start + r]) if w.shape[0] else 1.0
        for j in range(width - 1 if w.shape[0] else 0):
            for r in range(count):
                U[j, r] *= U[width - 1, r]
        for fold in range(folds):
            for a in range(width):
                for b in range(0, a + 1, 2):
                    c, first, second = min(b + 1, a), 0.0, 0.0
                    for r in range(edges[fold], edges[fold + 1]):
                        first, second = first + U[a, r] * U[b, r], second + U[a, r] * U[c, r]
                    grams[fold, a, b] += first
                    grams[fold, a, c] += second if c > b else 0.0
    for fold in range(folds):
        for a in range(width):
            for b in range(a):
                grams[fold, b, a] = grams[fold, a, b]


@narrow_scatter.twin(lambda X, y, *_: len(X) <= 5000, interchangeable=False)
def _plain_scatter(
    X: Array, y: Array, w: Array, labels: Array, centre: Array, low: Array, high: Array, grams: Array
) -> None:
    U = np.empty((grams.shape[1], len(X)))
    plain_shift_rows(np.asfortranarray(X), y, centre, low, high, U.T)
    if len(w):
        U *= np.sqrt(w)
    for fold in range(len(grams) if len(labels) else 1):
        own = U[:, labels == fold] if len(labels) else U
        grams[fold] += own @ own.T
