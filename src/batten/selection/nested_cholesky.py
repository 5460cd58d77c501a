"""Every degree at one penalty, fitted from one Cholesky factor of a training set's Gram matrix."""

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.linalg.gram import Frame
from batten.selection.fold_grams import FoldGrams
from batten.selection.swings import Gaps
from batten.values import frozen

_LOST = 1e-13


def _in_order(systems: Array, least: Array) -> tuple[Array, Array]:
    """Factor a stack of matrices, leaving out each column whose pivot is not above `least`."""
    roots, kept = np.zeros_like(systems), np.zeros(systems.shape[:2], bool)
    for i in range(systems.shape[1]):
        rows = systems[:, i, i:] - (roots[:, None, :i, i] @ roots[:, :i, i:])[:, 0]
        kept[:, i] = rows[:, 0] > least[i]
        roots[:, i, i:] = rows / np.sqrt(np.where(kept[:, i], rows[:, 0], np.inf))[:, None]
    return np.where(kept[:, None], roots, np.eye(systems.shape[1])), kept


def _factors(systems: Array, sizes: Array) -> tuple[Array, Array]:
    """Factor each training set's matrix, leaving out the columns that it cannot determine."""
    roots, kept = np.empty_like(systems), np.ones(systems.shape[:2], bool)
    failed = np.zeros(len(systems), bool)
    for at, system in enumerate(systems):
        roots[at], failed[at] = lapack.dpotrf(system)
    failed |= ~(np.einsum("sii->si", roots) ** 2 > _LOST * sizes).all(axis=1)
    if failed.any():
        roots[failed], kept[failed] = _in_order(systems[failed], 1e3 * _LOST * sizes)
    return roots, kept


def _solved(roots: Array, right: Array, transposed: bool) -> Array:
    return np.array([lapack.dtrtrs(*pair, trans=transposed)[0] for pair in zip(roots, right, strict=True)])


@frozen
class NestedCholesky:
    """`active` says which of the frame's columns each degree uses."""

    frame: Frame
    grams: FoldGrams
    penalty: Array
    active: Array

    def factor(self, grams: Array) -> tuple[Array, Array]:
        r = self.frame.size
        return _factors(grams[:, :r, :r] + self.penalty, self.grams.stack[0].diagonal()[:r])

    def fit(self, grams: Array) -> tuple[Array, Array, Array]:
        """For each of a stack of training sets: what each degree adds to the frame's own fit (columns by degree
        and target), its rank and its log-determinant."""
        r, k = self.frame.fitted.shape
        repeats = self.active.shape[1]
        active, fitted = np.repeat(self.active, k, axis=1), np.tile(self.frame.fitted, repeats)
        undone = np.where(active, 0.0, fitted)
        right = (
            np.tile(grams[:, :r, r:], repeats) + grams[:, :r, :r] @ undone - self.penalty @ (fitted - undone)
        )
        roots, kept = self.factor(grams)
        change = _solved(roots, _solved(roots, right, True) * (active & kept[:, :, None]), False) - undone
        return change, kept.astype(int) @ self.active, 2 * np.log(np.einsum("sii->si", roots)) @ self.active

    def leverages(self, basis: Basis, gaps: Gaps) -> Array:
        """Each degree's greatest leverage in the gaps between the rows."""
        mix, ((root,), (kept,)) = self.frame.mix, self.factor(self.grams.stack[:1])
        Z = basis.lift(gaps.X) if mix is None else basis.combine(gaps.X, mix, self.frame.exact)
        with np.errstate(over="ignore", invalid="ignore"):
            whitened = lapack.dtrtrs(root, Z * np.sqrt(gaps.weights), trans=1)[0]
            return (np.square(whitened).T @ (self.active & kept[:, None])).max(axis=0)
