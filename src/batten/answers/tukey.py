"""The studentised range, by the trapezoid rule. SciPy's takes seconds for a table of many pairs."""

import numpy as np
from scipy import special

from batten.arrays import Array

_OFFSETS = np.linspace(-8.5, 8.5, 69)
_SCALES = 160


def _range_tail(w: Array, k: int) -> Array:
    """P(the range of k standard normals > w) = k ∫ φ(z) (Φ(z)^(k−1) − (Φ(z) − Φ(z − w))^(k−1)) dz."""
    z = np.minimum(w, 80)[:, None] / 2 + _OFFSETS
    below = special.ndtr(z)
    with np.errstate(divide="ignore"):
        missed = -np.expm1((k - 1) * np.log1p(-np.minimum(special.ndtr(z - w[:, None]) / below, 1)))
    weights = np.exp(-(z**2) / 2) * (_OFFSETS[1] - _OFFSETS[0]) / np.sqrt(2 * np.pi)
    return np.asarray(k * (weights * below ** (k - 1) * missed).sum(axis=1))


def tukey_p(t: float, k: int, df: float) -> float:
    """The chance that some pair of k equal means differs by |t| standard errors or more."""
    t, single = abs(t), float(2 * special.stdtr(df, -abs(t)))
    if k < 3 or not 0 < single < 1:
        return single
    if df > 1e7:
        found = _range_tail(np.array([t * np.sqrt(2)]), k)[0]
    else:  # average over log s, where s² is a chi-square over its degrees of freedom
        low, high = np.log(special.chdtri(df, [1 - 1e-9, 1e-9]) / df) / 2
        logs = np.linspace(max(low, -25) - np.log1p(t * t / df) / 2, high, _SCALES)
        density = np.exp(df * (logs - np.expm1(2 * logs) / 2))
        found = density @ _range_tail(t * np.sqrt(2) * np.exp(logs), k) / density.sum()
    return float(np.clip(found, single, min(single * k * (k - 1) / 2, 1.0)))


def tukey_multiple(level: float, k: int, df: float) -> float:
    """The standard errors by which all pairs' intervals must reach to hold together at `level`."""
    from scipy.optimize import brentq

    low, high = -special.stdtrit(df, (1 - level) / np.array([2, k * (k - 1)]))
    if k < 3 or not np.isfinite(high):
        return float(low)
    return float(brentq(lambda t: tukey_p(t, k, df) - (1 - level), 0.99 * low, 1.01 * high))
