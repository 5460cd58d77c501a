"""The logistic model of two or more classes, for any columns.

With K classes, θ holds K − 1 rows of coefficients, one for each of some orthonormal contrasts between the classes.
A penalty on their squares therefore treats all classes alike.
"""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg, special

from batten.arrays import Array, positive, spans
from batten.solvers.newton import Parabola

_FEW_CLASSES, _MANY_CLASSES = 7, 20
_FEW_PRODUCTS = 160


@cache
def contrasts(classes: int) -> Array:
    """Contrasts by classes. With two classes, the coefficients are those of the second one's log odds."""
    return np.asarray(-linalg.helmert(classes) / np.sqrt(2))


def probabilities(eta: Array) -> Array:
    """Classes by rows, from contrasts by rows."""
    return np.asarray(special.softmax(contrasts(len(eta) + 1).T @ eta, axis=0))


def scores(p: Array, y: Array, w: Array) -> Array:
    """The slope of each row's log-likelihood in η, contrasts by rows."""
    C = contrasts(len(p))
    return np.asarray((C[:, y] - C @ p) * w)


def _by_pairs_of_classes(C: Array, Z: Array, p: Array, w: Array) -> Array:
    """diag(p) − p pᵀ is Σ pᵢ·pⱼ·(eᵢ − eⱼ)(eᵢ − eⱼ)ᵀ over the pairs i < j, each of which takes one Gram matrix."""
    (first, second), roots = np.triu_indices(len(p), 1), np.sqrt(p * np.sqrt(w))
    grams, gaps = np.empty((len(first), len(Z), len(Z))), C[:, first] - C[:, second]
    for i, j, gram in zip(first, second, grams, strict=True):
        np.matmul(scaled := Z * (roots[i] * roots[j]), scaled.T, out=gram)
    return np.asarray(np.tensordot(gaps[:, None] * gaps, grams, 1))


def _by_products_of_columns(C: Array, Z: Array, p: Array, w: Array) -> Array:
    """Each product of two columns is formed once, and summed with the weights of every pair of contrasts."""
    (first, second), mean, pair = np.triu_indices(len(C)), C @ p, np.empty((len(C), len(C)), np.intp)
    pair[first, second] = pair[second, first] = np.arange(len(first))
    weights = ((C[first] * C[second]) @ p - mean[first] * mean[second]) * w
    grams = np.empty((len(first), len(Z), len(Z)))
    for i, column in enumerate(Z):
        grams[:, i, : i + 1] = grams[:, : i + 1, i] = weights @ (Z[: i + 1] * column).T
    return np.asarray(grams[pair])


def _by_lifted_rows(C: Array, Z: Array, p: Array, w: Array) -> Array:
    """diag(p) takes one Gram matrix for each class, and p pᵀ one in all, of the products of C·p with the columns."""
    own = (p * w) @ (Z[:, None] * Z).reshape(len(Z) ** 2, -1).T
    lifted = ((C @ p)[:, None] * (Z * np.sqrt(w))).reshape(len(C) * len(Z), -1)
    blocks = (C @ (C[:, :, None] * own)).reshape(len(C), len(C), len(Z), len(Z))
    return np.asarray(blocks - (lifted @ lifted.T).reshape(len(C), len(Z), len(C), len(Z)).swapaxes(1, 2))


def hessian(C: Array, Z: Array, p: Array, w: Array) -> Array:
    """Σ w (diag(p) − p pᵀ) ⊗ z zᵀ in the contrasts C, by contrast and then by column.

    It is symmetric in the contrasts and in the columns, so only a quarter of its entries need be summed. With few
    columns, that saves less than it costs to form the weights.
    """
    many = _by_lifted_rows if len(Z) ** 2 < 8 * len(p) + _FEW_PRODUCTS else _by_products_of_columns
    blocks = (_by_pairs_of_classes if len(p) <= _FEW_CLASSES else many)(C, Z, p, w)
    return blocks.swapaxes(1, 2).reshape(len(C) * len(Z), -1)


def parabola(Z: Array, eta: Array, y: Array, w: Array) -> Parabola:
    """`Z` has a row for each column, `eta` one for each contrast, and `y` holds the classes' numbers."""
    C, rows = contrasts(len(eta) + 1), np.arange(len(y))
    logits = C.T @ eta
    logits -= logits.max(axis=0)
    own, p = logits[y, rows], np.exp(logits, out=logits)
    totals = p.sum(axis=0)
    p /= totals
    curvature = hessian(C, Z, p, w)
    p[y, rows] = 0.0
    p[y, rows] = -p.sum(axis=0)  # p − 1, without its cancellation
    return Parabola(-2 * float(w @ (own - np.log(totals))), -(C @ (p @ (Z * w).T)).ravel(), curvature)


def discriminant(Z: Array, y: Array, w: Array, classes: int, ridge: float) -> Array:
    """A start for Newton's method, contrasts by columns: the θ of Gaussian classes with one covariance, shrunk as
    far as the penalised deviance asks. The first row of `Z` is the constant, and the others are centred."""
    members, X = (y == np.arange(classes)[:, None]) * w, Z[1:]
    totals = members.sum(axis=1) + 0.5
    means, scatter = members @ X.T / totals[:, None], (X * w) @ X.T
    within = scatter - (means.T * totals) @ means + np.diag(1e-2 * scatter.diagonal() + 1)
    slopes = np.linalg.solve(within / w.sum(), means.T).T
    turn = 2 * contrasts(classes)
    theta = turn @ np.c_[-np.einsum("ij,ij->i", slopes, means) / 2, slopes]
    level = np.outer(turn @ np.log(totals), np.arange(len(Z)) == 0)

    def objective(trial: Array) -> float:
        logs = special.log_softmax((turn.T / 2 @ trial) @ Z, axis=0)
        return float(ridge * np.square(trial[:, 1:]).sum() - 2 * w @ logs[y, np.arange(len(y))])

    return np.asarray(min((level + share * theta for share in (0.0, 0.2, 0.4, 0.7)), key=objective))


def left_out(Z: Array, y: Array, w: Array, theta: Array, root: Array) -> Array:
    """Each row's η after one Newton step towards the fit without it. `root`·`root`ᵀ inverts the penalised Hessian.

    The step is (I − S·H)⁻¹·S·g, with S the covariance of the row's η, H its Hessian and g its slope. With many
    classes it is taken along S·g alone, where nearly all of it lies.
    """
    size, outputs = len(Z), len(theta) // len(Z)
    eta, C = theta.reshape(outputs, size) @ Z, contrasts(outputs + 1)
    p, inverse = probabilities(eta), (root @ root.T).reshape(outputs, size, outputs, size)
    g = scores(p, y, w)
    if outputs >= _MANY_CLASSES:
        along = np.empty(g.shape)
        for part in spans(len(y), 500):
            lifted = (g[:, None, part] * Z[:, part]).reshape(len(theta), -1)
            along[:, part] = (
                (inverse.reshape(len(theta), -1) @ lifted).reshape(outputs, size, -1) * Z[:, part]
            ).sum(1)
        moves, gain = C.T @ along, np.einsum("an,an->n", along, g)
        bend = w * ((p * moves**2).sum(axis=0) - (p * moves).sum(axis=0) ** 2)
        return np.asarray(eta - along / np.maximum(1 - bend / positive(gain), 1e-6))
    spread, gaps = np.empty((len(y), outputs, outputs)), C - (C @ p).T[:, :, None]
    for a, b in combinations_with_replacement(range(outputs), 2):
        spread[:, a, b] = spread[:, b, a] = np.einsum("in,in->n", inverse[a, :, b] @ Z, Z)
    rest = (1 + 1e-6) * np.eye(outputs) - spread @ ((gaps * (p * w).T[:, None]) @ gaps.swapaxes(1, 2))
    return np.asarray(eta - np.linalg.solve(rest, spread @ g.T[:, :, None])[:, :, 0].T)
