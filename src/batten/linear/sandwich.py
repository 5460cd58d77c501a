"""The middle of the heteroscedasticity-robust covariance."""

import numpy as np

from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.linalg.double import Double
from batten.rows import Chunk

COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3")


def sandwich_meat(
    basis: Basis, whitener: Double, exact: bool, theta: Double, kind: str, variance: Array, chunk: Chunk
) -> Array:
    """Return Σ w·ω·q qᵀ for each target, with q = Wᵀz and ω = w e² / (1 − h)^(0, 0, 1 or 2).

    A row of leverage h = 1 has no residual to go by, and counts with the pooled `variance`.
    """
    r, power = whitener.shape[1], {"HC2": 1, "HC3": 2}.get(kind, 0)
    meat = np.zeros((theta.shape[1], r, r))
    for part in basis.blocks(chunk.X, r):
        X, w = chunk.X[part], chunk.full_weights[part]
        whitened = basis.combine(X, whitener, exact) * np.sqrt(w)
        slack = 1 - np.einsum("ij,ij->j", whitened, whitened)
        for j, residual in enumerate(basis.combine(X, -theta, True, chunk.y[part])):
            omega = np.where(slack > 1e-12, w * residual**2 / np.maximum(slack, 1e-12) ** power, variance[j])
            scaled = whitened * np.sqrt(omega)
            meat[j] += scaled @ scaled.T
    return meat
