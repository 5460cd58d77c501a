"""The fast path of the classifier's ladder: `newton` for every fold at once, so that one pass serves them all.

Each fit minimises −Σ w log P(class) + ½·alpha·‖θ‖² without its fold, with the intercept free.
With more than two classes, θ holds contrasts between the classes' scores, which sum to zero.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import helmert

from batten.arrays import Array, positive, spans
from batten.basis.polynomial import Basis
from batten.linalg.double import Double
from batten.rows import Chunk, Rows
from batten.solvers import multinomial
from batten.values import frozen

_MOST_STEPS = 200
ALL_ROWS = -2
_BLOCK_CELLS = 100_000


@frozen
class FoldSums:
    """Sums for each fit: over its training rows, and over the rows that it holds out."""

    loss: Array
    slope: Array
    hessian: Array
    wrong: Array
    held_loss: Array
    held_wrong: Array
    held_weight: Array

    def __add__(self, other: "FoldSums") -> "FoldSums":
        return FoldSums(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))


@frozen
class Logistic:
    """The loss in the columns Z·mix. `labels` gives each row's fold."""

    basis: Basis
    classes: int
    mix: Double | None = None
    exact: bool = False
    labels: Callable[[Chunk], Array] | None = None

    @property
    def size(self) -> int:
        return self.basis.size if self.mix is None else self.mix.shape[1]

    @cached_property
    def contrasts(self) -> Array:
        return np.ones((1, 1)) if self.classes == 2 else helmert(self.classes)

    def in_basis(self, theta: Array) -> Double:
        """Turn one fit's parameters into coefficients of the basis, terms by outputs."""
        scores = Double.of(theta.reshape(-1, self.size).T @ self.contrasts)
        return scores if self.mix is None else self.mix @ scores

    def _binary(
        self, Z: Array, y: Array, w: Array, theta: Array, fresh: Array
    ) -> tuple[Array, Array, Array, Array]:
        sign = 2 * y - 1
        scores = theta @ Z
        margins = scores * sign
        small = np.exp(-np.abs(margins))
        likely = 1 / (1 + small)
        other_chance = np.where(margins > 0, small * likely, likely)
        scaled = Z * (np.sqrt(w[fresh] * small[fresh]) * likely[fresh])[:, None, :]
        losses = np.log1p(small) - np.minimum(margins, 0.0)
        return (
            losses,
            (scores > 0) != (y > 0),
            (other_chance * w * -sign) @ Z.T,
            scaled @ scaled.transpose(0, 2, 1),
        )

    def _softmax(
        self, Z: Array, y: Array, w: Array, theta: Array, fresh: Array
    ) -> tuple[Array, Array, Array, Array]:
        C, (p, n), own = self.contrasts, Z.shape, y.astype(np.intp)
        scores = C.T @ theta.reshape(len(theta), -1, p) @ Z
        scores -= scores.max(axis=1, keepdims=True)
        shares = np.exp(scores)
        totals = shares.sum(axis=1)
        shares /= totals[:, None]
        slope = C @ (((shares - (own == np.arange(self.classes)[:, None])) * w[:, None]) @ Z.T)
        hessians = [multinomial.hessian(C, Z, shares[fit], w[fit]) for fit in np.flatnonzero(fresh)]
        losses = np.log(totals) - scores[:, own, np.arange(n)]
        return (
            losses,
            scores.argmax(axis=1) != own,
            slope.reshape(theta.shape),
            np.reshape(hessians, (-1, len(C) * p, len(C) * p)),
        )

    def fold_sums(self, theta: Array, left_out: Array, fresh: Array, chunk: Chunk) -> FoldSums:
        """Measure each row of `theta` without its fold; the Hessian only where `fresh`."""
        folds = (
            np.zeros(len(chunk)) if self.labels is None or left_out.max() == ALL_ROWS else self.labels(chunk)
        )
        terms, weights, total = self._binary if self.classes == 2 else self._softmax, chunk.full_weights, None
        least = (
            256 if self.classes == 2 else max(256, 2 * theta.shape[1])
        )  # so that adding Hessians costs little
        for part in spans(
            len(chunk), max(least, _BLOCK_CELLS // (self.size * (1 + fresh.sum()) + 4 * len(theta)))
        ):
            X = chunk.X[part]
            Z = self.basis.lift(X) if self.mix is None else self.basis.combine(X, self.mix, self.exact)
            held = weights[part] * (folds[part] == left_out[:, None])
            w = weights[part] - held
            losses, wrong, slope, hessian = terms(Z, chunk.y[part, 0], w, theta, fresh)
            sums = [np.einsum("ij,ij->i", a, b) for a in (w, held) for b in (losses, wrong.astype(float))]
            block = FoldSums(sums[0], slope, hessian, sums[1], sums[2], sums[3], held.sum(axis=1))
            total = block if total is None else total + block
        assert total is not None
        return total


def _newton_steps(hessians: Array, slopes: Array) -> Array:
    sizes = np.sqrt(positive(np.einsum("ijj->ij", hessians)))
    scaled = hessians / sizes[:, :, None] / sizes[:, None, :] + 1e-14 * np.eye(sizes.shape[1])
    return -np.linalg.solve(scaled, (slopes / sizes)[:, :, None])[:, :, 0] / sizes


def minimise_folds(
    rows: Rows,
    model: Logistic,
    alpha: float,
    start: Array,
    left_out: Array,
    goal: float,
    hessian: Array | None = None,
) -> tuple[Array, FoldSums]:
    """Take damped Newton steps until each fit could gain less than `goal`. Return each θ, and its sums.

    Given an approximate `hessian`, a fit measures its own only once the steps stop shrinking quickly.
    """
    count, size = start.shape
    penalty = alpha * (np.arange(size) % model.size > 0)
    theta, steps, shares = start.copy(), np.zeros(start.shape), np.ones(count)
    objective, gains = np.full(count, np.inf), np.full(count, np.inf)
    best = FoldSums(
        np.zeros(count), np.zeros(start.shape), np.zeros((count, size, size)), *np.zeros((4, count))
    )
    best.hessian[:] = 0.0 if hessian is None else hessian
    fresh, active, iterations = np.full(count, hessian is None), np.arange(count), 0
    while len(active) and iterations < _MOST_STEPS:
        trial = theta[active] + shares[active, None] * steps[active]
        fold_sums = rows.reduce(partial(model.fold_sums, trial, left_out[active], fresh[active]))
        value = fold_sums.loss + 0.5 * trial**2 @ penalty
        better = value <= objective[active] * (1 + 1e-13)
        taken = active[better]
        best.hessian[taken[fresh[taken]]] = fold_sums.hessian[better[fresh[active]]]
        for name, part in vars(replace(fold_sums, hessian=best.hessian[active])).items():
            getattr(best, name)[taken] = part[better]
        theta[taken], objective[taken] = trial[better], value[better]
        slopes = best.slope[taken] + penalty * theta[taken]
        steps[taken] = _newton_steps(best.hessian[taken] + np.diag(penalty), slopes)
        gain = -0.5 * np.einsum("ij,ij->i", slopes, steps[taken])
        fresh[taken] = (hessian is None) | (gain > 0.1 * gains[taken])
        fresh[active[~better]] = True
        gains[taken], shares[taken] = gain, np.minimum(4 * shares[taken], 1.0)
        shares[active[~better]] /= 4
        active, iterations = np.flatnonzero((gains > goal) & (shares > 1e-12)), iterations + 1
    return theta, best
