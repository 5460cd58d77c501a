"""Errors in the inputs too: minimise Σ (y − f(x + δ))²/σy² + δ²/σx² over the coefficients and every row's δ.

Each row's δ is solved for on its own. Around the points x + δ the problem is weighted least squares, with the target
y + g·δ and the variance σy² + g²σx², where g is the model's gradient (Britt and Luecke, 1973). Repeating that reaches
ODRPACK's minimum and its covariance, which for a line are York's.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from batten.arrays import Array, dense
from batten.errors import ConvergenceError
from batten.models.known_errors import has_own_scale, misses
from batten.models.term_model import TermModel
from batten.rows import Chunk

_MOST_FITS, _ROW_STEPS = 200, 100
_SETTLED = 1e-9
"""The change in the fitted values, in standard deviations, that ends the search."""


def _touching(model: TermModel, rows: Chunk, shifts: Array) -> tuple[Array, Array]:
    """The residuals and the slopes by the uncertain inputs at the shifted rows. NaN is outside the model's domain."""
    assert rows.x_sigmas is not None
    X, residuals, slopes = dense(rows.X) + shifts, np.full(len(rows), np.nan), np.zeros(shifts.shape)
    known = model.knows(X)
    residuals[known], slopes[known] = (
        misses(model, X[known], rows.y[known, 0]),
        model.gradient(X[known])[:, :, 0],
    )
    if has_own_scale(model):
        slopes[known] /= model.scale.slope(model.eta(X[known]))
    return residuals, np.where((rows.x_sigmas > 0) & np.isfinite(slopes), slopes, 0.0)


def nearest(model: TermModel, rows: Chunk, shifts: Array) -> tuple[Array, Array, Array]:
    """Each row's δ, by Gauss–Newton steps from `shifts`, with its residual and its slopes there."""
    assert rows.x_sigmas is not None
    w, variances, sizes = rows.full_weights, rows.x_sigmas**2, np.where(rows.x_sigmas > 0, rows.x_sigmas, 1.0)

    def distances(shifts: Array, residuals: Array) -> Array:
        return np.nan_to_num(w * residuals**2 + np.square(shifts / sizes).sum(axis=1), nan=np.inf)

    (residuals, slopes), shares = _touching(model, rows, shifts), np.ones((len(rows), 1))
    for _ in range(_ROW_STEPS):
        pull = (residuals + (slopes * shifts).sum(axis=1)) / (1 / w + (slopes**2 * variances).sum(axis=1))
        step = shares * np.nan_to_num(variances * slopes * pull[:, None] - shifts)
        if np.abs(step / sizes).max() < _SETTLED / 10:
            break
        there, steeper = _touching(model, rows, shifts + step)
        fell = distances(shifts + step, there) <= distances(shifts, residuals) * (1 + 1e-13)
        shifts = np.where(fell[:, None], shifts + step, shifts)
        residuals[fell], slopes[fell], shares[~fell] = there[fell], steeper[fell], shares[~fell] / 2
    return shifts, residuals, slopes


def effective_weights(rows: Chunk, slopes: Array) -> Array:
    assert rows.x_sigmas is not None
    return np.asarray(1 / (1 / rows.full_weights + np.square(slopes * rows.x_sigmas).sum(axis=1)))


def observed_weights(model: TermModel, rows: Chunk) -> Array:
    """The effective weights at the rows as they were measured."""
    return effective_weights(rows, _touching(model, rows, np.zeros(rows.X.shape))[1])


def fit_with_errors(
    model: TermModel, rows: Chunk, refit: Callable[[TermModel, Chunk], TermModel]
) -> tuple[TermModel, Chunk]:
    """The model, and the adjusted rows of which it is the weighted fit. `refit` gives such a fit."""
    shifts, scale, last = np.zeros(rows.X.shape), model.scale, np.inf
    for _ in range(_MOST_FITS):
        with np.errstate(all="ignore"):
            shifts, _, slopes = nearest(model, rows, shifts)
        along, y = (slopes * shifts).sum(axis=1), rows.y[:, 0]
        y = scale.back(scale.to(y) + along) if has_own_scale(model) else y + along
        adjusted = replace(
            rows, X=dense(rows.X) + shifts, y=y[:, None], weights=effective_weights(rows, slopes)
        )
        before, model = misses(model, adjusted.X, y), refit(model, adjusted)
        change = np.linalg.norm((misses(model, adjusted.X, y) - before) * np.sqrt(adjusted.full_weights))
        if change < _SETTLED or last <= change < 1e-4:  # or rounding has the last word
            return model, adjusted
        last = float(change)
    raise ConvergenceError(
        "The fit with errors in its inputs did not converge. Those errors may be as large as the model's own bends. "
        "Check them, or fit a simpler model."
    )
