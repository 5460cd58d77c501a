"""Tests of what the classical standard errors assume: that the scatter is even, and the rows independent.

`Q` is a whitened design, so its rows' squared lengths are the leverages. It and the residuals are already multiplied
by the roots of any weights.
"""

import numpy as np
from scipy import special

from batten.arrays import Array, Matrix, positive

_FEWEST_DF = 11
_MOST_DRIVERS, _LEVERAGE_SHARE = 30, 0.2
_FULL_LEVERAGE_GAP = 1e-6
_MEMORIES = np.array([0.0, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.88, 0.94, 0.98])
_MOST_BENDS = 60
_BEYOND_CHANCE = 3.5
"""Twice the log-likelihood that a memory must gain. Independent noise gains so much in about 3% of series."""
_PLAIN_CUBIC, _PLAIN_CURVE = 2.0, 8.0
"""What a cubic, or any other smooth curve, must gain over a suspected memory."""


def drivers_of(X: Matrix, *others: Array) -> Array:
    """What the size of the noise may follow, as columns: the inputs, unless they are sparse or many, and `others`."""
    few = isinstance(X, np.ndarray) and X.shape[1] <= max(_MOST_DRIVERS, X.shape[0] // 10)
    return np.column_stack([X if few else np.empty((X.shape[0], 0)), *others])


def _centred(vectors: Array) -> Array:
    """Each along the last axis, centred and of length 1. One of size 1 that varies by rounding alone becomes 0."""
    vectors = vectors - vectors.sum(axis=-1, keepdims=True) / vectors.shape[-1]
    lengths = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return vectors / np.where(lengths > 1e-11, lengths, np.inf)


def _unit(vectors: Array) -> Array:
    """As `_centred`, for vectors of any size."""
    return _centred(vectors / positive(np.abs(vectors).max(axis=-1, keepdims=True)))


def scatter_tests(residuals: Array, leverages: Array, drivers: Array) -> tuple[Array, Array]:
    """For each of a stack of fits, the p-value of even scatter, and the relative sizes along the best driver.

    It is Glejser's test with Im's correction for skew, and Bonferroni's for the number of drivers. Sizes and drivers
    are capped, so that no single row decides. The leverage is a driver too, but a lesser one: it mostly shows misfit.
    """
    free, (count, n) = leverages < 1 - _FULL_LEVERAGE_GAP, residuals.shape
    e, df = residuals / np.sqrt(np.where(free, 1 - leverages, np.inf)), n - leverages.sum(axis=1)
    sizes = np.abs(e) - np.sign(e).sum(axis=1, keepdims=True) / n * e
    typical = sizes.sum(axis=1) / np.maximum(free.sum(axis=1), 1)
    sizes = np.where(free, np.minimum(sizes / positive(typical)[:, None], 4.0), 1.0)
    unit, cap = np.empty((count, drivers.shape[2] + 1, n)), 2.5 / n**0.5
    unit[:, :-1], unit[:, -1] = drivers.transpose(0, 2, 1), leverages
    unit = _centred(np.minimum(np.maximum(_unit(unit), -cap), cap))
    gaps = sizes - sizes.sum(axis=1, keepdims=True) / n
    slopes = np.vecdot(gaps[:, None], unit)
    shares = slopes**2 / positive(np.vecdot(gaps, gaps))[:, None]
    chances = special.betainc(df[:, None] / 2, 0.5, np.maximum(1 - shares, 0.0))
    chances[:, -1] /= _LEVERAGE_SHARE
    each, best = np.arange(count), chances.argmin(axis=1)
    chance = chances[each, best] * ((slopes[:, :-1] != 0).sum(axis=1) + _LEVERAGE_SHARE)
    relative = np.maximum(1 + slopes[each, best, None] * unit[each, best], 0.3)
    return np.where((df >= _FEWEST_DF) & (typical > 0), chance, np.nan), relative


def uneven_scatter(residuals: Array, leverages: Array, drivers: Array) -> tuple[float, Array | None]:
    """The p-value of even scatter, and each row's relative standard deviation by the driver that it follows most."""
    (chance,), (sizes,) = scatter_tests(residuals[None], leverages[None], drivers[None])
    return (1.0, None) if np.isnan(chance) else (float(chance), sizes)


def widening(Q: Array, meat: Array, variance: float) -> float:
    """The greatest ratio of a robust standard error to the classical one, over the fitted values, their gaps from
    the mean, and the whitened coefficients. `meat` is the robust covariance of Qᵀe."""
    contrasts = np.concatenate([Q, Q - Q.mean(axis=0), np.eye(Q.shape[1]) / np.sqrt(len(Q))])
    robust, classical = (np.einsum("ij,ij->i", contrasts @ own, contrasts) for own in (meat, Q.T @ Q))
    kept = classical > 1e-9 * classical.max()
    return float(np.sqrt((robust[kept] / classical[kept]).max(initial=0.0) / variance))


def neighbours_agree(Q: Array, residuals: Array) -> float:
    """How many standard errors the correlation of neighbouring residuals lies above what the fit alone would leave.

    The products are scaled by their own size, so neither outliers nor uneven scatter raise an alarm.
    """
    products = residuals[1:] * residuals[:-1]
    absorbed = np.vdot(Q[1:], Q[:-1]) * (residuals @ residuals) / len(residuals)
    return float((products.sum() + absorbed) / (np.sqrt(products @ products) or np.inf))


def _criteria(y: Array, Z: Array, place: Array) -> Array | None:
    """BIC for each of `_MEMORIES` (rows) and each number of bends (columns). None without rows or noise to go by."""
    n = len(y)
    count = min(_MOST_BENDS, (n - Z.shape[1]) // 4)
    if count < 2:
        return None
    waves = np.cos(np.pi * np.outer(place, np.arange(1, count + 1)))
    U, sizes, _ = np.linalg.svd(np.c_[np.full(n, n**-0.5), _unit(np.c_[place, Z].T).T], full_matrices=False)
    fixed = U[:, sizes > 1e-8]
    curves = np.c_[place**2, place**3, waves]
    # A curve that Z holds already gains nothing. In the factor it would stand for a direction made of rounding.
    new = np.linalg.norm(curves - fixed @ (fixed.T @ curves), axis=0) > 1e-8
    columns, gains = np.c_[fixed, curves[:, new], _unit(y)], np.zeros(len(new) + 1)
    criteria = []
    for rho in _MEMORIES:
        white = np.concatenate([columns[:1] * np.sqrt(1 - rho**2), columns[1:] - rho * columns[:-1]])
        gains[np.r_[new, True]] = np.square(np.asarray(np.linalg.qr(white, mode="r"))[fixed.shape[1] :, -1])
        left, bends = np.cumsum(gains[::-1])[::-1], np.arange(len(gains))
        if left[-1] < 1e-18:
            return None
        criteria.append(n * np.log(left) - np.log(1 - rho**2) + bends * np.log(n))
    return np.array(criteria)


def memory(y: Array, Z: Array, place: Array, suspected: bool = False) -> float:
    """The noise's correlation between neighbours, or 0 where a smooth curve and independent noise explain y as well.

    Rows are in order, at `place` from 0 to 1, and Z is in every model. A flexible curve absorbs correlated noise, and a
    stiff one leaves its misfit to look like such noise. So the number of bends and the correlation are chosen together,
    by BIC. Where a test has made a memory `suspected`, it also stands unless a curve does plainly better.
    """
    if (criteria := _criteria(y, Z, place)) is None:
        return 0.0
    curved, straight = criteria.min(axis=1), criteria[:, 0]
    if curved[0] - curved.min() > _BEYOND_CHANCE:
        return float(_MEMORIES[curved.argmin()])
    stands = straight.min() < min(criteria[0, :3].min() + _PLAIN_CUBIC, curved[0] + _PLAIN_CURVE)
    return float(_MEMORIES[straight.argmin()]) if suspected and stands else 0.0
