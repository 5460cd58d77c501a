"""Least squares with more inputs than the rows can determine: a ridge, or forward selection."""

import numpy as np

from batten.arrays import Array, positive
from batten.linalg.eigen import symmetric_eigen

_MOST_CHOSEN = 60

_PENALTIES = 10 ** np.arange(3, -4.1, -0.5)
"""In multiples of the mean eigenvalue."""


def _centred(Z: Array, w: Array) -> Array:
    return np.asarray((Z - w @ Z / w.sum()).T * np.sqrt(w)).T


def ridge_left_out(Z: Array, y: Array, w: Array, tests: list[Array] | None) -> tuple[Array, Array]:
    """Some penalties, and for each one every row's prediction without that row, or without its test set.

    With G = I − H, the residuals of a set S are G[S, S]⁻¹·(G·y)[S]. One decomposition gives H for every penalty.
    """
    A, b, roots = _centred(Z, w), _centred(y, w), np.sqrt(w)
    wide = len(A) <= A.shape[1]
    values, U = symmetric_eigen(A @ A.T if wide else A.T @ A)
    values = np.maximum(values, 0)
    alphas, level = values.mean() * _PENALTIES, roots / np.linalg.norm(roots)
    U, shares = U if wide else A @ U, (values if wide else 1) / (alphas[:, None] + values)
    residuals = b - (shares * (b @ U)) @ U.T
    if tests is None:
        return alphas, y - residuals / positive(1 - shares @ np.square(U).T - level**2) / roots
    held_out = np.full(residuals.shape, np.nan)
    for at in tests:
        G = np.eye(len(at)) - (U[at] * shares[:, None]) @ U[at].T - np.outer(level[at], level[at])
        held_out[:, at] = y[at] - np.linalg.solve(G, residuals[:, at, None])[:, :, 0] / roots[at]
    return alphas, held_out


def standing_out(Z: Array, y: Array, w: Array) -> list[int]:
    """Forward selection, cut where its extended BIC is least."""
    A, residuals, (n, p) = _centred(Z, w), _centred(y, w), Z.shape
    A /= positive(np.linalg.norm(A, axis=0))
    left, basis, sums = np.ones(p), np.empty((0, n)), [residuals @ residuals]
    path: list[int] = []
    while len(path) < min(_MOST_CHOSEN, n // 6) and sums[-1] > 1e-20 * sums[0] and left.max() > 1e-8:
        path.append(int(np.argmax(np.square(residuals @ A) / np.where(left > 1e-8, left, np.inf))))
        column = A[:, path[-1]] - (basis @ A[:, path[-1]]) @ basis
        column /= np.linalg.norm(column) or 1.0
        basis, residuals = np.vstack([basis, column]), residuals - (column @ residuals) * column
        left -= np.square(column @ A)
        sums.append(residuals @ residuals)
    costs = n * np.log(np.add(sums, 1e-300)) + np.arange(len(sums)) * (2 * np.log(p) + 2)
    return path[: int(costs.argmin())]
