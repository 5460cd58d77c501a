"""The frequencies at which a sinusoid fits best, for evenly or unevenly spaced rows."""

import numpy as np

from batten.arrays import Array

MOST_CYCLES = 25_000
OVERSAMPLING = 5
_NO_ALIAS = 1.25


def most_cycles(x: Array, share: float = 0.5) -> float:
    """Cycles across the range at Nyquist's limit for the gap between rows that this share of the gaps lie under."""
    gaps = np.diff(np.sort(x))
    gaps = np.sort(gaps[gaps > 1e-9 * gaps.max()])
    return float(min(0.5 * gaps.sum() / gaps[int(share * len(gaps))], 4 * len(gaps), MOST_CYCLES))


def peaks(x: Array, y: Array, count: int) -> tuple[Array, Array]:
    """The cycles across the range of x, and the phase at its least value, of the best few sinusoids.

    This is least squares with a free mean at every frequency. Its sums come from FFTs of the rows put on a grid.
    Uneven rows can show a wave beyond the usual gap's limit. One counts if it is too strong to be an alias.
    """
    usual, limit = (
        most_cycles(x, share) if len(x) < 2 * MOST_CYCLES else MOST_CYCLES for share in (0.5, 0.1)
    )
    size = 1 << int(np.ceil(np.log2(6 * OVERSAMPLING * max(limit, 4))))
    cells = np.rint((x - x.min()) * (size / OVERSAMPLING / np.ptp(x))).astype(np.intp)
    k = np.arange(1, max(round(OVERSAMPLING * limit), 3))
    signal = np.fft.rfft(np.bincount(cells, y - y.mean()), size)[k].conj()
    window = np.fft.rfft(np.bincount(cells) / len(x), size).conj()
    mean = window[k]
    spread, skew = 1 - (mean * mean.conj()).real, window[2 * k] - mean * mean
    best = (spread * signal - skew * signal.conj()) / (spread**2 - (skew * skew.conj()).real + 1e-6)
    power = np.concatenate([[-np.inf], (best * signal.conj()).real, [-np.inf]])
    tops = np.flatnonzero((power[1:-1] >= power[:-2]) & (power[1:-1] >= power[2:]))
    slow = power[1 : max(round(OVERSAMPLING * usual), 3)].max()
    tops = tops[
        (k[tops] <= OVERSAMPLING * usual + 3) | (power[tops + 1] > _NO_ALIAS * slow) | (len(tops) < 2)
    ]
    tops = tops[np.argsort(-power[tops + 1], kind="stable")[:count]] if len(tops) else np.zeros(1, int)
    return k[tops] / OVERSAMPLING, np.arctan2(best[tops].real, best[tops].imag)
