"""Each row of a sample as a fit predicts it without that row, or without its fold."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, positive
from batten.fitting.problem import gram_of
from batten.linalg.eigen import symmetric_eigen
from batten.models.fitted import Fitted
from batten.selection.folds import Split
from batten.selection.sample import Sample
from batten.terms.design import Design
from batten.terms.scale import LOG, Scale

_MUCH_WORK = 1e7
"""Rows × columns², past which an SVD is slow."""

_WILD = 10
"""A prediction so many widths beyond the target's range could be no more wrong."""


def gathered(sample: Sample, parts: Iterable[Array], others: Array | float = np.nan) -> Array:
    """Put each split's predictions in their rows' places. Rows that no split holds out get `others`."""
    values, y = np.full(len(sample.rows), others), sample.rows.y
    for (_, test), part in zip(sample.splits, parts, strict=True):
        values[test] = np.where(np.isnan(part), np.inf, part)
    return np.clip(values, y.min() - _WILD * np.ptp(y), y.max() + _WILD * np.ptp(y))


def _orthonormal(A: Array) -> Array:
    """A basis of A's columns. Many well-conditioned ones get it from their Gram matrix, which is quicker."""
    if len(A) * A.shape[1] ** 2 > _MUCH_WORK:
        values, vectors = symmetric_eigen(A.T @ A)
        if values[0] > 1e-7 * values[-1]:
            return np.asarray(A @ (vectors / np.sqrt(values)))
    U, singular, _ = np.linalg.svd(A, full_matrices=False)
    return np.asarray(U[:, singular > 1e-11 * singular[0]])


def left_out(Z: Array, y: Array, w: Array, splits: list[Split] | None) -> Array:
    """Least squares' prediction for each row without it, or without its split.

    A row of leverage 1 cannot be predicted from the others, and gets the residual that theory expects.
    """
    A, b = Z * np.sqrt(w)[:, None], (y - y[0]) * np.sqrt(w)
    if splits is not None:
        values = np.full(len(y), np.nan)
        for train, test in splits:
            values[test] = y[0] + Z[test] @ np.linalg.lstsq(A[train], b[train], rcond=1e-11)[0]
        return values
    U = _orthonormal(A)
    (n, rank), rest, residuals = U.shape, 1 - np.square(U).sum(axis=1), b - U @ (U.T @ b)
    expected = np.sqrt(residuals @ residuals / (n - rank) * (1 + rank / n)) if n > rank else np.inf
    return y - np.where(rest > 1e-6, residuals / np.maximum(rest, 1e-6), expected) / np.sqrt(w)


def terms_left_out(sample: Sample, design: Design, scale: Scale) -> Array:
    """`left_out` for terms on the target's own, root or log scale, in its units and corrected to its mean."""
    w, target, Z = sample.weights, scale.to(sample.rows.y[:, 0]), design.columns(sample.rows.X)
    Z[:, 1:] -= Z[:, 1:].mean(axis=0)
    eta = left_out(Z / positive(np.abs(Z).max(axis=0)), target, w, sample.blocks)
    if not scale.bends:
        return eta
    residuals, w = np.nan_to_num(np.clip(target - eta, -1e100, 1e100)), w * ~np.isnan(eta)
    corrected = scale.to_mean(np.average(scale.biases(residuals), weights=w))
    return corrected.back(np.minimum(eta, 700) if scale.forward == LOG.forward else eta)


def _refitted(fitted: Fitted, train: Array) -> Array:
    """The coefficients from some rows. Those that they leave open stay 0, and then no shape is imposed."""
    problem, start = fitted.held.take(train), fitted.minimum
    if fitted.loss.outputs > 1 or problem.free.sum() <= 1:
        return fitted.loss.refit(problem, start).theta
    gram = gram_of(problem.arrays[0], problem.chunk.full_weights)
    gram, theta = gram if problem.penalty is None else gram + problem.penalty, np.zeros(problem.size)
    sizes = np.sqrt(positive(gram.diagonal()))
    _, order, rank, _ = lapack.dpstrf(gram / sizes / sizes[:, None], tol=1e-10)
    kept = np.sort(order[:rank] - 1)
    if rank < problem.size:
        start = replace(start, theta=np.linalg.lstsq(gram[:, kept], gram @ start.theta)[0])
        problem = replace(problem, floors=None).narrowed(kept)
    theta[kept] = fitted.loss.refit(problem, start).theta
    return theta


def fitted_left_out(sample: Sample, fitted: Fitted) -> Array:
    """The held-out means under any loss: by the loss's own shortcut, or else by refitting in each fold.

    Refitted values are kept near the whole fit's range, so that one row which a fold must reach far for cannot decide.
    """
    problem, loss, eta = fitted.held, fitted.loss, None
    if sample.singly and problem.floors is None and fitted.minimum.escape is None:
        eta = loss.left_out(problem, fitted.minimum, fitted.linear)
    if eta is None:
        (Q, offset), eta = problem.columns, np.full(fitted.eta.shape, np.nan)
        for train, test in sample.splits:
            eta[..., test] = loss.eta(Q[test], _refitted(fitted, train)) + offset[test]
        reach = np.ptp(fitted.eta) / 2 or np.inf
        eta = np.clip(eta, fitted.eta.min() - reach, fitted.eta.max() + reach)
    return fitted.scale.back(loss.mean(eta))
