"""Inference for a coefficient that was kept because it passed a threshold (Zhong and Prentice, 2008).

Such an estimate is biased away from zero, the more the nearer it lies to the threshold. Its distribution given that
it was kept is Student's, less the middle. Everything is in standard errors.
"""

import numpy as np
from scipy import special

from batten.arrays import Array

_NEARLY = 0.8
"""An estimate under this share of the threshold was kept for another reason, such as a product that contains it."""

BLUR = 0.25
"""A search's threshold is not sharp, so no estimate is taken to lie on it, where its p would be 1."""


def _beyond(t: Array, threshold: Array, df: Array, mean: Array) -> Array:
    """The chance that a kept estimate exceeds t, which is at least the threshold."""
    kept = special.stdtr(df, mean - threshold) + special.stdtr(df, -mean - threshold)
    return np.asarray(special.stdtr(df, mean - t) / np.maximum(kept, 1e-300))


def given_kept(
    t: Array, threshold: Array | float, df: Array, level: float, blur: float = 0.0
) -> tuple[Array, Array]:
    """The limits, on a last axis of 2, and the p-values. Limits hold their estimate."""
    size, df = np.abs(t), np.minimum(df, 1e9)
    cut = np.where(size > _NEARLY * threshold, np.clip(size - blur, 0.0, threshold), 0.0)
    tail = (1 - level) / 2
    reach, ends = -special.stdtrit(df, tail), []
    for chance in (tail, 1 - tail):
        low, high = np.minimum(-reach, size - reach), size + reach
        for _ in range(60):
            middle = low / 2 + high / 2
            over = _beyond(size, cut, df, middle) > chance
            low, high = np.where(over, low, middle), np.where(over, middle, high)
        ends.append(high)
    limits = np.stack([ends[0], np.maximum(ends[1], size)], axis=-1) * np.where(t < 0, -1.0, 1.0)[..., None]
    return np.sort(limits, axis=-1), np.minimum(2 * _beyond(size, cut, df, 0 * size), 1.0)
