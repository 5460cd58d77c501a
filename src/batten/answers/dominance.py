"""Warn when a few rows decide a least squares fit.

Such rows hide each other from the usual diagnostics, which drop one row at a time. So the search starts from the
best fit of most of the rows, and lets back in every row that this fit can account for.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from batten.arrays import Array, dense, positive
from batten.data.files.numbering import Lines
from batten.data.training import Data
from batten.errors import BattenWarning, warn
from batten.linalg.survey import spread_out
from batten.models.base import Model
from batten.models.result import Result
from batten.rows import Chunk
from batten.wording import option

_CORE = 0.7
_SEARCHED_ROWS = 400
_MOST_TERMS = 30
_MOST_CELLS = 5e7
_POWERS, _LEAST_SIZE = np.array([0, 0.5, 1]), 0.01
"""The powers of the fitted value that the noise may follow, and the share of the largest below which it is even."""
_SHIFT = 0.5
"""The root mean square by which the rows must move the fit, in the other rows' σ."""


def _without(Q: Array, e: Array, kept: Array) -> tuple[Array, float, Array]:
    """The change of coefficients that the kept rows call for, their σ, and each row's leverage among them."""
    inverse = np.linalg.inv(Q[kept].T @ Q[kept] + 1e-10 * np.eye(Q.shape[1]))
    change = inverse @ (e[kept] @ Q[kept])
    left = (e - Q @ change)[kept]
    return change, float(np.sqrt(left @ left / (len(left) - Q.shape[1]))), ((Q @ inverse) * Q).sum(axis=1)


@lru_cache(16)
def _draws(n: int, count: int) -> Array:
    """32 fixed choices of `count` out of n ranks."""
    return np.random.default_rng(0).random((32, n)).argsort(axis=1)[:, :count].copy()


def _core(Q: Array, e: Array) -> Array:
    """Flags most of the rows, chosen to have the closest fit (least trimmed squares)."""
    n, p = Q.shape
    size, order = max(int(np.ceil(_CORE * n)), p + 4), np.argsort(e)
    masks = np.zeros((34, n))
    masks[np.arange(32)[:, None], order[_draws(n, p + 1)]] = 1.0
    masks[32], masks[33, np.argsort(np.square(Q).sum(axis=1))[:size]] = 1.0, 1.0
    for _ in range(3):
        weighted = Q.T * masks[:, None]
        changes = np.linalg.solve(weighted @ Q + 1e-10 * np.eye(p), (weighted @ e)[:, :, None])[:, :, 0]
        squares = np.square(e - changes @ Q.T)
        masks = 1.0 * (squares <= np.partition(squares, size - 1, axis=1)[:, size - 1, None])
    return np.asarray(masks[(squares * masks).sum(axis=1).argmin()] > 0)


def _accounted_for(Q: Array, e: Array, kept: Array) -> Array:
    """Let in the rows whose misses a fit without them could expect, until no more come."""
    n, p = Q.shape
    while True:
        change, sigma, leverages = _without(Q, e, kept)
        limit = (
            max(-special.stdtrit(kept.sum() - p, (0.005 if n > 30 else 0.0005) / n), 4.0) * sigma
            + 1e-9 * np.abs(e).max()
        )
        more = kept | (np.abs(e - Q @ change) <= limit * np.sqrt(1 + leverages))
        if more.sum() == kept.sum() or more.all():
            return more
        kept = more


def _under_growing_noise(Q: Array, e: Array, kept: Array, rows: Chunk) -> Array:
    """Let in the rows that are no wilder than their size allows, if the kept ones show noise that grows with it."""
    misses = e - Q @ _without(Q, e, kept)[0]
    fitted = np.abs(rows.y[:, 0] - misses / np.sqrt(rows.full_weights))
    sizes = np.maximum(fitted / positive(fitted.max()), _LEAST_SIZE) ** _POWERS[:, None]
    with np.errstate(divide="ignore"):
        deviances = np.log(np.square(misses / sizes)[:, kept].mean(axis=1)) + 2 * np.log(sizes[:, kept]).mean(
            axis=1
        )
    if not (best := deviances.argmin()):
        return kept
    return kept | _accounted_for(np.linalg.qr(Q / sizes[best, :, None])[0], e / sizes[best], kept)


def _shift(Q: Array, e: Array, kept: Array) -> float:
    """How far the fit is from the kept rows' own, in their σ, or 0 if chance could explain it."""
    change, sigma, _ = _without(Q, e, kept)
    shift = float(np.sqrt(np.square(Q[kept] @ change).mean())) / max(sigma, 1e-12 * np.abs(e).max())
    return shift if shift**2 * kept.sum() > 4 * Q.shape[1] else 0.0


def _problem(model: Model, rows: Chunk) -> tuple[Array, Array] | None:
    """Orthonormal columns, without those that a penalty holds down, and the residuals. Both are weighted."""
    if (found := model.tangent(rows)) is None:
        return None
    root = np.sqrt(rows.full_weights)
    Z, e = found[0] * root[:, None], found[1] * root
    if not (np.isfinite(Z).all() and np.isfinite(e).all() and Z.size):
        return None
    Q, sizes, _ = np.linalg.svd(Z, full_matrices=False)
    return Q[:, : min(round(model.size), np.count_nonzero(sizes > 1e-8 * sizes[0]))], e


def _warn_of_lone_row(data: Data, rows: Chunk, Q: Array, lines: Lines) -> None:
    leverages, X = np.square(Q).sum(axis=1), dense(rows.X)[:, ~data.schema.is_indicator]
    at = int(leverages.argmax())
    others = np.delete(X, at, axis=0)
    far = np.maximum(others.min(axis=0) - X[at], X[at] - others.max(axis=0)) > 5 * np.ptp(others, axis=0)
    if leverages[at] > 0.95 and far.any() and Q.shape[1] <= 3:
        warn(
            BattenWarning(
                f"{lines.named([rows.positions[at]])} dominates the fit: its inputs lie so far from the others' that "
                "the fit passes through it, right or wrong. Check the row, add rows near it, or take a logarithm of "
                "the input."
            )
        )


def watched(result: Result, data: Data, lines: Lines | None = None) -> Result:
    """The result, once any warning about it has been raised."""
    _warn_if_dominated(result.model, data, lines or Lines())
    return result


def _warn_if_dominated(model: Model, data: Data, lines: Lines) -> None:
    """Many rows are judged by a sample first, so that a sound fit costs no further pass."""
    survey, rows = model.survey, data.rows
    usable = isinstance(rows, Chunk) and data.classes is None and len(data.targets) == 1
    if not usable or model.scoring is not None or not model.size <= min(_MOST_TERMS, (survey.n - 4) / 2):
        return
    rows = data.numbered.weighed()
    some = rows.take(spread_out(len(rows), _SEARCHED_ROWS))
    if (found := _problem(model, some)) is None or not found[0].shape[1]:
        return
    Q, e = found
    if len(some) == len(rows):
        _warn_of_lone_row(data, rows, Q, lines)
    if np.abs(e).max() <= 1e-9 * np.abs(some.y * np.sqrt(some.full_weights)[:, None]).max():  # mere rounding
        return
    kept = _accounted_for(Q, e, _core(Q, e))
    if _shift(Q, e, kept) < _SHIFT:
        return
    if len(some) < len(rows):
        if len(rows) * model.size > _MOST_CELLS or (found := _problem(model, rows)) is None:
            return
        (Q, e), kept = found, np.isin(rows.positions, some.positions[kept])
        kept = _accounted_for(Q, e, kept)
    kept = _under_growing_noise(Q, e, kept, rows)
    wild, shift = rows.positions[~kept].tolist(), _shift(Q, e, kept)
    if shift >= _SHIFT and 0 < len(wild) <= max(12, 0.05 * len(rows)):
        many = len(wild) > 1
        warn(
            BattenWarning(
                f"{lines.named(wild)} dominate{('s' if not many else '')} the fit, "
                f"and pull{'s' * (not many)} it well away from that of the other rows. Check "
                f"{'them' if many else 'it'}, or use {option('loss', 'robust')}."
            )
        )
