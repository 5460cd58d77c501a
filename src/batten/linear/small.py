"""A short cut for the commonest small fit, whose time is otherwise all overhead.

It serves an intercept and well-conditioned columns with some noise, where one refinement gives every
digit. Anything else gets None, and takes the general route.
"""

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.basis.terms import LINEAR_ONLY
from batten.basis.units import to_raw
from batten.linalg.double import Double
from batten.linalg.scatter import survey_and_scatter
from batten.linear.fit import Covariance, GlobalFit
from batten.rows import Chunk

_MOST_ROWS, _MOST_INPUTS = 2000, 20
_CONDITION_LIMIT = 1e4
_SCALE_LIMIT = 1e60
_OFFSET_LIMIT = 1e6


def lift_small(fit: GlobalFit, rows: Chunk) -> tuple[Array, Array]:
    """The whitened design and the residuals of such a fit, for which plain arithmetic is enough."""
    assert fit.covariance is not None
    Z = fit.basis.lift(rows.X).T
    return Z @ fit.covariance.whitener.hi, rows.y - Z @ fit.theta.hi


def fit_small(rows: Chunk) -> GlobalFit | None:
    (n, d), X = rows.X.shape, rows.X
    if not (
        isinstance(X, np.ndarray) and d + 1 < n <= _MOST_ROWS and d <= _MOST_INPUTS and rows.weights is None
    ):
        return None
    survey, scatter = survey_and_scatter(rows)
    gram, centre, p = scatter.grams[0], scatter.centre, d + 1
    spreads = np.sqrt(gram.diagonal()[:-1] / n)
    if not (
        spreads.max() < _SCALE_LIMIT and (spreads > np.abs(centre) / _OFFSET_LIMIT + 1 / _SCALE_LIMIT).all()
    ):
        return None
    factors = np.ldexp(1.0, -np.frexp(survey.high - survey.low)[1])
    basis = Basis(centre[:d], factors, factors, np.full(d, LINEAR_ONLY), 1, True)
    order, scale = np.arange(-1, d), np.concatenate([[1.0], factors])[:, None]
    norms = np.sqrt(gram.diagonal()[order, None])
    root, failed = lapack.dpotrf(gram[order[:, None], order] / norms / norms.T)
    inverse = lapack.dtrtri(root)[0]
    if failed or p * np.square(inverse).sum() > _CONDITION_LIMIT:
        return None
    whitener = np.ascontiguousarray(inverse / (norms * scale))
    start = whitener @ (whitener.T @ (scale * gram[order, d:-1]))
    start[0] += centre[d:]
    slope, rss = basis.gradient(rows, Double.of(start))
    if not (rss > 1e-8 * survey.y_scatter).all():
        return None
    theta = Double.of(start) + Double.of(-whitener @ (whitener.T @ slope.hi))
    if (np.abs(theta.hi).min(axis=0) < 1e-9 * spreads[d:]).any():  # perhaps an exact 0
        return None
    spread = whitener * scale
    spread[0] -= centre[:d] @ spread[1:]
    errors = np.sqrt(np.square(spread).sum(axis=1, keepdims=True) * (rss / (n - p)))
    greatest = float(np.square(whitener.T @ basis.lift(X)).sum(axis=0).max()) if d > 1 else np.inf
    covariance = Covariance("classical", Double.of(whitener), False, None, greatest, None)
    return GlobalFit(
        basis,
        theta,
        to_raw(basis, theta),
        errors,
        survey,
        rss,
        0.0,
        p,
        float(p),
        "Cholesky, refined",
        covariance,
    )
