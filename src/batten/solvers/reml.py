"""Penalties by restricted maximum likelihood (Wood, 2011), from a Gram matrix alone.

The coefficients minimise ‖y − Zθ‖² + Σₖ λₖ Σⱼ dₖⱼ θⱼ². Each row d of `penalties` is the diagonal of one penalty,
and a column that no row touches is free. With A = ZᵀWZ + P and P = diag(Σ λₖ dₖ), Newton's method on ρ = log λ
minimises

    2V(ρ) = (n − free columns) · log(penalised RSS) + log|A| − log|P|₊

or, where the noise's variance φ is known, as in a working problem of IRLS, penalised RSS / φ + log|A| − log|P|₊.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.errors import InputError
from batten.linalg.eigen import symmetric_eigen
from batten.values import frozen

_ROUNDING = 1e-14
"""The share of a Gram matrix's diagonal that cannot be told from nothing."""
_LONGEST_STEP = 5.0
_MOST_STEPS = 60


@frozen
class Prior:
    """−log p(ρ) = ½ (ρ − mean)ᵀ·precision·(ρ − mean) + ½ Σᵢⱼ linksᵢⱼ · h(ρᵢ − ρⱼ).

    h is ½x² near 0 and straight beyond `reach`, so linked penalties stay alike unless the data insist.
    """

    mean: Array
    precision: Array
    links: Array
    reach: float

    def value(self, logs: Array) -> float:
        gaps, squares = logs - self.mean, np.square(logs[:, None] - logs)
        h = squares / (1 + np.sqrt(1 + squares / self.reach**2))
        return float(gaps @ self.precision @ gaps + np.vdot(self.links, h)) / 2

    def slopes(self, logs: Array) -> tuple[Array, Array]:
        """The gradient, and the Hessian of the parabola that touches from above."""
        apart = logs[:, None] - logs
        ties = self.links / np.sqrt(1 + np.square(apart / self.reach))
        gradient = self.precision @ (logs - self.mean) + (ties * apart).sum(axis=1)
        return gradient, self.precision + np.diag(ties.sum(axis=1)) - ties


@frozen
class Smoothing:
    """The penalties' diagonals, and how to search for ρ. `fixed` is a part of P's diagonal that is not searched.

    `dispersion` is the noise's variance in the working problem of a likelihood.
    """

    penalties: Array
    prior: Prior | None = None
    start: Array | None = None
    tolerance: float = 1e-4
    fixed: Array | float = 0.0
    dispersion: float = 1.0

    def criterion(self, gram: Array, n: float, noise: float | None = None) -> "Criterion":
        return Criterion(gram, n, self.penalties, noise, self.prior, self.fixed)


@frozen
class Penalised:
    """The fit at ρ = `logs`. The coefficients' posterior covariance is `noise` · `root` · `root`ᵀ.

    precision : the diagonal of P
    score : V, with the prior's share
    """

    logs: Array
    precision: Array
    theta: Array
    factor: Array
    noise: float
    score: float

    @cached_property
    def root(self) -> Array:
        """The upper triangular R with R·Rᵀ = A⁻¹."""
        return np.asarray(lapack.dtrtri(self.factor, lower=1)[0].T)

    @cached_property
    def edf(self) -> Array:
        """Each column's effective degrees of freedom."""
        return np.clip(1 - self.precision * np.einsum("ij,ij->i", self.root, self.root), 0, 1)


def factorise(gram: Array, precision: Array) -> Array:
    """The lower Cholesky factor of A, with the least ridge that rounding calls for."""
    for ridge in _ROUNDING * np.array([1, 1e3, 1e6]):
        system = np.array(gram, order="C").T
        diagonal = np.einsum("ii->i", system)
        diagonal += precision + ridge * diagonal
        diagonal[diagonal == 0] = 1.0
        factor, failed = lapack.dpotrf(system, lower=1, overwrite_a=1)
        if not failed and np.isfinite(factor[-1, -1]):
            return np.asarray(factor)
    raise InputError("The terms' squares overflow float64. Express the inputs in other units.")


@frozen
class Criterion:
    """V for the Gram matrix of [Z, y] over `n` rows. `noise` is φ, or None to estimate it."""

    gram: Array
    n: float
    penalties: Array
    noise: float | None = None
    prior: Prior | None = None
    fixed: Array | float = 0.0

    @cached_property
    def _spare_rows(self) -> float:
        free = ~self.penalties.any(axis=0) & (self.gram.diagonal()[:-1] > 0) & (self.fixed == 0)
        return max(self.n - int(free.sum()), 1.0)

    def at(self, logs: Array) -> Penalised:
        precision = np.exp(logs) @ self.penalties + self.fixed
        factor = factorise(self.gram[:-1, :-1], precision)
        theta = lapack.dpotrs(factor, self.gram[-1, :-1], lower=1)[0]
        squares = self.gram[-1, -1]
        misfit = squares - theta @ self.gram[-1, :-1]
        if not self.noise:
            misfit = max(misfit, 0.0) + _ROUNDING * squares or 1e-300
        noise = self.noise or misfit / self._spare_rows
        score = misfit / noise if self.noise else self._spare_rows * np.log(misfit)
        score += 2 * np.log(factor.diagonal()).sum() - np.log(precision[precision > 0]).sum()
        if self.prior is not None:
            score += 2 * self.prior.value(logs)
        return Penalised(logs, precision, theta, factor, float(noise), float(score / 2))

    def slopes(self, fit: Penalised) -> tuple[Array, Array, Array]:
        """V's gradient and Hessian, and a change to that diagonal which speeds up the first steps.

        A penalty's slope is (size − df)/2, the size of its coefficients less the degrees of freedom that they
        take. Where the data determine them, the change makes Newton's step MacKay's, log(df/size), which is exact.
        """
        root = np.sqrt(fit.precision)
        shares = np.exp(fit.logs)[:, None] * self.penalties / np.where(root > 0, fit.precision, 1.0)
        # The lower triangle of C = √P·A⁻¹·√P, with half its diagonal.
        lower = lapack.dlauum(fit.root.T * root, lower=1, overwrite_c=1)[0]
        kept = lower.diagonal().copy()
        np.fill_diagonal(lower, kept / 2)
        sizes = root * fit.theta / np.sqrt(fit.noise)
        parts = shares * sizes
        size, df = parts @ sizes, np.maximum(shares @ (1 - kept), 0.0)
        half = parts @ lower @ parts.T
        np.fill_diagonal(lower, kept / np.sqrt(2))
        half += shares @ np.square(lower, out=lower) @ shares.T / 2
        gradient = (size - df) / 2
        hessian = np.diag(gradient) + shares @ shares.T / 2 - half - half.T
        if not self.noise:
            hessian -= np.outer(size, size) / (2 * self._spare_rows)
        prior_slope = np.zeros(len(size))
        if self.prior is not None:
            prior_slope, stiffness = self.prior.slopes(fit.logs)
            hessian += stiffness
        up, down = size / 2 + np.maximum(prior_slope, 0) + 1e-12, df / 2 + np.maximum(-prior_slope, 0) + 1e-12
        ratio = np.log(down / up) + 1e-300
        change = up * (np.expm1(ratio) / ratio - 1) * df / np.maximum(shares.sum(axis=1), 1e-12)
        return gradient + prior_slope, hessian, change

    @cached_property
    def _balances(self) -> Array:
        """For each penalty and column, the λ at which the penalty weighs as much as the data. It is 0 if untouched."""
        return np.asarray(self.gram.diagonal()[:-1] / np.where(self.penalties > 0, self.penalties, np.inf))

    def limits(self) -> tuple[Array, Array]:
        """The values of ρ beyond which a penalty does nothing, or removes its columns."""
        greatest = self._balances.max(axis=1, initial=1e-100)
        least = np.minimum(np.where(self._balances > 0, self._balances, np.inf).min(axis=1), greatest)
        return np.log(least * 1e-11), np.log(greatest * 1e7)

    def halfway(self) -> Array:
        """The ρ that leaves about half of each penalty's columns in use. V is level where hardly any are."""
        return np.log([np.median(row[row > 0]) if row.any() else 1.0 for row in self._balances])

    def step(self, fit: Penalised, low: Array, high: Array) -> tuple[Array, float]:
        """Newton's step within the limits, and the fall in V that it promises."""
        gradient, hessian, change = self.slopes(fit)
        moving = ~(((fit.logs <= low) & (gradient > 0)) | ((fit.logs >= high) & (gradient < 0)))
        step = np.zeros(len(gradient))
        if moving.any():
            values, vectors = symmetric_eigen((hessian + np.diag(change))[moving][:, moving])
            along = gradient[moving] @ vectors
            step[moving] = -vectors @ (
                along / np.maximum(np.abs(values), np.abs(along) / _LONGEST_STEP + 1e-9)
            )
        return np.clip(fit.logs + step, low, high) - fit.logs, -float(gradient @ step) / 2

    def minimise(
        self, start: Array | None = None, tolerance: float = 1e-4, steps: int = _MOST_STEPS
    ) -> Penalised:
        """Descend from ρ = `start` until V promises to fall by less than `tolerance`."""
        if not len(self.penalties):
            return self.at(np.zeros(0))
        low, high = self.limits()
        fit = self.at(np.clip(self.halfway() if start is None else start, low, high))
        for _ in range(steps):
            step, promise = self.step(fit, low, high)
            if promise < tolerance:
                break
            trials = (self.at(fit.logs + step * share) for share in (1, 0.4, 0.1, 0.02))
            better = next((trial for trial in trials if trial.score < fit.score), None)
            if better is None:
                break
            fit = better
        return fit
