"""Every degree at one penalty, fitted from one Cholesky factor of a training set's Gram matrix."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.linalg.gram import Frame
from batten.selection.fold_grams import FoldGrams
from batten.selection.swings import Gaps

_LOST = 1e-13


def _cholesky_in_order(system: Array, sizes: Array) -> tuple[Array, Array]:
    """Factor a training set's matrix, leaving out the columns that it cannot determine."""
    root, failed = lapack.dpotrf(system)
    if not failed and (root.diagonal() ** 2 > _LOST * sizes).all():
        return root, np.ones(len(system), bool)
    root, kept = np.zeros_like(system), np.zeros(len(system), bool)
    for i in range(len(system)):
        row = system[i, i:] - root[:i, i] @ root[:i, i:]
        kept[i] = row[0] > 1e3 * _LOST * sizes[i]
        if kept[i]:
            root[i, i:] = row / np.sqrt(row[0])
    root[:, ~kept] = 0.0
    return root + np.diag(~kept), kept


@dataclass(frozen=True)
class Rail:
    """`active` says which of the frame's columns each degree uses."""

    frame: Frame
    grams: FoldGrams
    penalty: Array
    active: Array

    def factor(self, gram: Array) -> tuple[Array, Array]:
        r = self.frame.size
        return _cholesky_in_order(gram[:r, :r] + self.penalty, self.grams.stack[0].diagonal()[:r])

    def fit(self, gram: Array) -> tuple[Array, Array, Array]:
        """What each degree adds to the frame's own fit (columns by degree and target), its rank and log-determinant."""
        r, k = self.frame.fitted.shape
        repeats = self.active.shape[1]
        active, fitted = np.repeat(self.active, k, axis=1), np.tile(self.frame.fitted, repeats)
        undone = np.where(active, 0.0, fitted)
        right = np.tile(gram[:r, r:], repeats) + gram[:r, :r] @ undone - self.penalty @ (fitted - undone)
        root, kept = self.factor(gram)
        half = lapack.dtrtrs(root, right, trans=1)[0]
        change = lapack.dtrtrs(root, half * (active & kept[:, None]))[0] - undone
        return change, kept.astype(int) @ self.active, 2 * np.log(root.diagonal()) @ self.active

    def leverages(self, basis: Basis, gaps: Gaps) -> Array:
        """Each degree's greatest leverage in the gaps between the rows."""
        mix, (root, kept) = self.frame.mix, self.factor(self.grams.stack[0])
        Z = basis.lift(gaps.X) if mix is None else basis.combine(gaps.X, mix, self.frame.exact)
        with np.errstate(over="ignore", invalid="ignore"):
            whitened = lapack.dtrtrs(root, Z * np.sqrt(gaps.weights), trans=1)[0]
            return (np.square(whitened).T @ (self.active & kept[:, None])).max(axis=0)
