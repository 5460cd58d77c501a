"""The logistic model of two or more classes, for any columns.

With K classes, θ holds K − 1 rows of coefficients, one for each of some orthonormal contrasts between the classes.
A penalty on their squares therefore treats all classes alike.
"""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg, special

from batten.arrays import Array
from batten.solvers.penalised_newton import Parabola


@cache
def contrasts(classes: int) -> Array:
    """Contrasts by classes. With two classes, the coefficients are those of the second one's log odds."""
    return np.asarray(-linalg.helmert(classes) / np.sqrt(2))


def chances(eta: Array) -> Array:
    """Classes by rows, from contrasts by rows."""
    return np.asarray(special.softmax(contrasts(len(eta) + 1).T @ eta, axis=0))


def pulls(p: Array, y: Array, w: Array) -> Array:
    """The slope of each row's log-likelihood in η, contrasts by rows."""
    C = contrasts(len(p))
    return np.asarray((C[:, y] - C @ p) * w)


def curvatures(p: Array, w: Array) -> Array:
    """Each row's Hessian in η, contrasts by contrasts by rows."""
    C = contrasts(len(p))
    gaps = C[:, :, None] - (C @ p)[:, None]
    return np.asarray(np.einsum("akn,bkn->abn", gaps * (p * w), gaps))


def parabola(Z: Array, y: Array, w: Array, theta: Array) -> Parabola:
    """`Z` has a row for each column, and `y` holds the classes' numbers."""
    size, outputs = len(Z), len(theta) // len(Z)
    C = contrasts(outputs + 1)
    logs = special.log_softmax(C.T @ (theta.reshape(outputs, size) @ Z), axis=0)
    p, hessian = np.exp(logs), np.empty((outputs, size, outputs, size))
    if outputs == 1:
        scaled = Z * np.sqrt(w * p[0] * p[1])
        hessian[0, :, 0] = scaled @ scaled.T
    else:
        # Σ w (diag(p) − p pᵀ) ⊗ z zᵀ, in contrasts.
        scaled = ((C @ p)[:, None] * (Z * np.sqrt(w))).reshape(len(theta), -1)
        own = np.array([(part := Z * np.sqrt(w * share)) @ part.T for share in p])
        hessian = np.tensordot(C[:, None] * C, own, 1).swapaxes(1, 2) - (scaled @ scaled.T).reshape(
            hessian.shape
        )
    deviance = -2 * float(w @ logs[y, np.arange(len(y))])
    return deviance, (pulls(p, y, w) @ Z.T).ravel(), hessian.reshape(len(theta), -1)


def left_out(Z: Array, y: Array, w: Array, theta: Array, root: Array) -> Array:
    """Each row's η after one Newton step towards the fit without it. `root`·`root`ᵀ inverts the penalised Hessian."""
    size, outputs = len(Z), len(theta) // len(Z)
    eta = theta.reshape(outputs, size) @ Z
    p, inverse = chances(eta), (root @ root.T).reshape(outputs, size, outputs, size)
    spread = np.empty((len(y), outputs, outputs))
    for a, b in combinations_with_replacement(range(outputs), 2):
        spread[:, a, b] = spread[:, b, a] = np.einsum("in,in->n", inverse[a, :, b] @ Z, Z)
    rest = (1 + 1e-6) * np.eye(outputs) - spread @ curvatures(p, w).transpose(2, 0, 1)
    return np.asarray(eta - np.linalg.solve(rest, spread @ pulls(p, y, w).T[:, :, None])[:, :, 0].T)
