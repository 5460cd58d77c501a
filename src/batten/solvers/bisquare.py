"""Tukey's bisquare, ρ(u) = 1 − (1 − u²)³ for |u| < 1 and 1 beyond, with u = residual / (tuning · scale).

A row's weight is its precision, so its residual is multiplied by the weight's root before it meets the scale.
"""

from functools import reduce
from operator import add

import numpy as np

from batten.arrays import Array, positive, spans
from batten.linalg.gram import block_rows
from batten.rows import Chunk
from batten.solvers.newton import Parabola
from batten.values import frozen

RESISTANT = 1.547645
"""The tuning whose scale survives half of the rows being wrong, and is σ under Gaussian noise."""

EFFICIENT = 4.685061
"""The tuning that keeps 95% of least squares' efficiency under Gaussian noise."""

_GAUSSIAN_RHO = 0.119414  # the mean of ρ at the efficient tuning

_MEDIAN_SIZE = 0.6744898  # the median of |z|


def _complement(u: Array) -> Array:
    return 1 - np.square(np.clip(u, -1.0, 1.0))


def m_scale(
    residuals: Array, terms: float = 0, start: Array | float | None = None, steps: int = 100
) -> Array:
    """The s at which Σ ρ = (rows − terms) / 2 at the resistant tuning, along the last axis.

    It is 0 where about half of the residuals are. Newton's method runs on log s, with its steps bounded.
    """
    goal = max(residuals.shape[-1] - terms, 1) / 2
    exact = np.count_nonzero(residuals, axis=-1) <= goal
    scale = positive(
        np.median(np.abs(residuals), axis=-1) / _MEDIAN_SIZE if start is None else np.asarray(start)
    )
    low, high = np.zeros(exact.shape), np.full(exact.shape, np.inf)
    for step_number in range(steps):
        rest = _complement(residuals / (RESISTANT * scale)[..., None])
        square = rest * rest
        cubes = np.einsum("...i,...i", square, rest)
        excess = np.where(exact, 0.0, residuals.shape[-1] - cubes - goal)
        low, high = np.where(excess > 0, scale, low), np.where(excess < 0, scale, high)
        reach = 1 + step_number // 4
        step = np.clip(excess / np.maximum(6 * (square.sum(axis=-1) - cubes), 1e-12), -reach, reach)
        scale = scale * np.exp(step)
        if np.abs(step).max() < 1e-7:
            break
        scale = np.where((low <= scale) & (scale <= high), scale, (low + high) / 2)
    return np.where(exact, 0.0, scale)


@frozen
class Bisquare:
    """`scale` is the noise's σ in a row of weight 1, and must be positive."""

    scale: float = 1.0
    tuning: float = EFFICIENT

    @property
    def reach(self) -> float:
        """The residual from which a row has no weight."""
        return self.tuning * self.scale

    def _inside(self, residuals: Array, w: Array | None) -> Array:
        return _complement((residuals if w is None else residuals * np.sqrt(w)) / self.reach)

    def weights(self, residuals: Array, w: Array | None = None) -> Array:
        """The robustness weights, from 1 on the curve to 0 for a row set aside."""
        return np.square(self._inside(residuals, w))

    def curvatures(self, residuals: Array, w: Array | None = None) -> Array:
        """The second derivative, as a share of a square's. It is negative on the shoulders."""
        inside = self._inside(residuals, w)
        return inside * (5 * inside - 4)

    def losses(self, residuals: Array) -> Array:
        """ρ, scaled so that its mean under Gaussian noise is the mean square."""
        return (1 - self._inside(residuals, None) ** 3) * (self.scale**2 / _GAUSSIAN_RHO)

    def parabola(self, rows: Chunk, theta: Array) -> Parabola:
        """That of reweighted least squares, for rows whose inputs are the columns."""

        def of(chunk: Chunk) -> Parabola:
            residuals = chunk.y[:, 0] - chunk.X @ theta
            inside = self._inside(residuals, chunk.weights)
            trust = inside * inside
            weights = trust if chunk.weights is None else trust * chunk.weights
            loss = float(len(chunk) - trust @ inside) * self.reach**2 / 3
            return Parabola.of(chunk.X.T, loss, weights, weights * residuals)

        def blockwise(chunk: Chunk) -> Parabola:
            return reduce(
                add, (of(chunk.take(part)) for part in spans(len(chunk), 2 * block_rows(len(theta))))
            )

        return rows.reduce(blockwise)
