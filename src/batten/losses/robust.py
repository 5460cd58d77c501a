"""Tukey's bisquare, ρ(u) = 1 − (1 − u²)³ for |u| < 1 and 1 beyond, with u = miss / (tuning · scale).

A row's weight is its precision, so its miss is multiplied by the weight's root before it meets the scale.
"""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array, positive
from batten.losses.loss import Loss, Working, weighted_quantile
from batten.records import stored

RESISTANT = 1.547645
"""The tuning whose scale survives half of the rows being wrong, and is σ under Gaussian noise."""
EFFICIENT = 4.685061
"""The tuning that keeps 95% of least squares' efficiency under Gaussian noise."""

_GAUSSIAN_RHO = 0.119414  # the mean of ρ at the efficient tuning
_MEDIAN_SIZE = 0.6744898  # the median of |z|


def _slack(u: Array) -> Array:
    return 1 - np.square(np.clip(u, -1.0, 1.0))


def m_scale(misses: Array, terms: float = 0, start: Array | float | None = None, steps: int = 100) -> Array:
    """The s at which Σ ρ = (rows − terms) / 2 at the resistant tuning, along the last axis.

    It is 0 where about half of the misses are. Newton's method runs on log s, with its steps bounded.
    """
    goal = max(misses.shape[-1] - terms, 1) / 2
    exact = np.count_nonzero(misses, axis=-1) <= goal
    scale = positive(
        np.median(np.abs(misses), axis=-1) / _MEDIAN_SIZE if start is None else np.asarray(start)
    )
    low, high = np.zeros(exact.shape), np.full(exact.shape, np.inf)
    for step_number in range(steps):
        slack = _slack(misses / (RESISTANT * scale)[..., None])
        square = slack * slack
        cubes = np.einsum("...i,...i", square, slack)
        excess = np.where(exact, 0.0, misses.shape[-1] - cubes - goal)
        low, high = np.where(excess > 0, scale, low), np.where(excess < 0, scale, high)
        reach = 1 + step_number // 4
        step = np.clip(excess / np.maximum(6 * (square.sum(axis=-1) - cubes), 1e-12), -reach, reach)
        scale = scale * np.exp(step)
        if np.abs(step).max() < 1e-7:
            break
        scale = np.where((low <= scale) & (scale <= high), scale, (low + high) / 2)
    return np.where(exact, 0.0, scale)


@stored("robust_loss", "scale tuning")
@dataclass(frozen=True)
class Robust(Loss):
    """`scale` is the noise's σ in a row of weight 1, and must be positive."""

    scale: float = 1.0
    tuning: float = EFFICIENT

    name = "robust"
    metric = "robust_rmse"
    squares = has_scale = True

    @property
    def reach(self) -> float:
        """The miss from which a row has no say."""
        return self.tuning * self.scale

    def trust(self, misses: Array, w: Array | None = None) -> Array:
        """Each row's share of its own weight, from 1 on the curve to 0 for a row set aside."""
        return np.square(_slack((misses if w is None else misses * np.sqrt(w)) / self.reach))

    def bends(self, misses: Array, w: Array | None = None) -> Array:
        """The loss's second derivative, as a share of a square's. It is negative on the shoulders."""
        slack = _slack((misses if w is None else misses * np.sqrt(w)) / self.reach)
        return slack * (5 * slack - 4)

    def losses(self, predicted: Array, y: Array) -> Array:
        """ρ, scaled so that its mean under Gaussian noise is the mean square."""
        return (1 - _slack((predicted - y) / self.reach) ** 3) * (self.scale**2 / _GAUSSIAN_RHO)

    def working(self, eta: Array, y: Array, w: Array | None) -> Working:
        misses = y - eta
        slack = _slack((misses if w is None else misses * np.sqrt(w)) / self.reach)
        trust = slack * slack
        weights = trust if w is None else trust * w
        return Working(float(len(y) - trust @ slack) * self.reach**2 / 3, weights, weights * misses)

    def pooled(self, predicted: Array, y: Array, w: Array) -> float:
        return float(self.losses(np.sqrt(w) * predicted, np.sqrt(w) * y).sum())

    def scaled_to(self, misses: Array, w: Array, terms: float = 0) -> Loss:
        scale = float(m_scale(misses * np.sqrt(w), terms).min())
        return Robust(max(scale, 1e-9 * float(np.median(np.abs(misses * np.sqrt(w)), axis=1).max()), 1e-150))

    def centre(self, y: Array, w: Array) -> float:
        return weighted_quantile(y, w, 0.5)

    def baseline(self, y: Array, w: Array) -> float:
        """A constant is judged on a scale of its own, since on the model's every miss would be capped."""
        own = float(m_scale(y - self.centre(y, w), 1))
        return Loss.baseline(Robust(own), y, w) if own else 0.0
