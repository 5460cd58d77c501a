"""Tests of a fit's residuals, as array functions. `Q` has rows whose squared lengths are the leverages."""

import numpy as np
from scipy import special

from batten.arrays import Array, positive

_FULL_LEVERAGE_GAP = 1e-8
_MOST_OUTLIERS = 6


def ranks(values: Array) -> Array:
    """From 0 to 1, with ties at their mean."""
    _, at, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[at] / len(values))


def _squares_without(e: Array, Q: Array, one_less_leverage: Array, rows: Array) -> Array:
    """The others' squared residuals without each of these rows. For H = QQᵀ with no penalty, H·e = 0 and H² = H."""
    own, step = Q[rows], e[rows] / one_less_leverage[rows]
    twice = np.einsum("ij,ij->i", own @ (Q.T @ Q), own)
    return np.asarray(e @ e + 2 * step * (own @ (e @ Q)) + step**2 * (twice - 1))


def outliers(
    residuals: Array, Q: Array | None, leverages: Array, df: float, alpha: float
) -> dict[int, float]:
    """The rows that lie too far from the fit of the others and move it, each with that distance in its own SDs.

    Rows are taken out one at a time, so that two cannot hide each other. Half of `alpha` is shared out by
    leverage, since a wrong row does the most harm where that is high.
    """
    e, one_less_leverage, taken, confirmed = residuals.copy(), 1 - leverages, list[tuple[int, float]](), 0
    Q = None if Q is None else Q.copy()
    for step in range(int(np.clip(df // 5, 1, _MOST_OUTLIERS))):
        free = np.flatnonzero(one_less_leverage > _FULL_LEVERAGE_GAP)
        if not len(free) or (left := df - step - 1) < 2:
            break
        own, odds = e[free] ** 2 / one_less_leverage[free], np.maximum(1 / one_less_leverage[free] - 1, 0)
        rest = e @ e - own if Q is None else _squares_without(e, Q, one_less_leverage, free)
        squares = own * left / np.maximum(rest, 1e-15 * (e @ e) + 1e-300)
        rivals = np.argsort(squares)[-50:]
        share = (1 / len(free) + odds[rivals] / (odds.sum() or 1.0)) / 2
        chances = 2 * special.stdtr(left, -np.sqrt(squares[rivals])) / share
        best = rivals[::-1][chances[::-1].argmin()]
        at, square = int(free[best]), squares[best]
        taken.append((at, float(np.sqrt(square))))
        matters = square * odds[best] > 1 or square > left / 10
        if matters and chances.min() < (alpha / 2 if not step else alpha / 10):
            confirmed = len(taken)
        if Q is not None:  # Sherman and Morrison
            row, gap = Q[at].copy(), one_less_leverage[at]
            shared = Q @ row
            e += shared * e[at] / gap
            one_less_leverage = one_less_leverage - shared**2 / gap
            Q += np.outer(shared, row) / (np.sqrt(gap) * (1 + np.sqrt(gap)))
            Q[at] = 0.0
        e[at] = one_less_leverage[at] = 0.0
        if not e @ e > 1e-20 * (residuals @ residuals):
            break
    return dict(taken[:confirmed])


def changing_size(sizes: Array, drivers: Array, bends: bool) -> tuple[int, float, Array]:
    """Which column of `drivers` the sizes follow most, the p-value over all columns, and each row's typical size.

    The test is of ranks, so neither outliers nor heavy tails mislead it. With `bends` it sees a hump too.
    """
    scores, found = -np.log1p(-ranks(sizes)), []
    scores -= scores.mean()
    for driver in drivers.T:
        place = ranks(driver)
        powers = np.vander(place - 0.5, 3 if bends and len(np.unique(place)) > 2 else 2, increasing=True)
        basis = np.linalg.qr(powers)[0]
        shares = np.square(scores @ basis[:, 1:]).cumsum() / positive(scores @ scores)
        counts = np.arange(1, len(shares) + 1)
        chances = special.betainc((len(sizes) - 1 - counts) / 2, counts / 2, np.clip(1 - shares, 0, 1))
        weighed = chances / ([0.75, 0.25] if len(shares) > 1 else 1.0)
        found.append((float(weighed.min()), basis[:, : 2 + weighed.argmin()]))
    best = int(np.argmin([chance for chance, _ in found]))
    chance, basis = found[best]
    logs = np.log(sizes + 0.1 * np.median(sizes) + 1e-300)
    return best, min(chance * len(found), 1.0), np.exp(basis @ (logs @ basis))


def serial_correlation(residuals: Array, Q: Array | None, size: float) -> tuple[float, float]:
    """The correlation of neighbours, less what the fit alone would leave, and its one-sided p-value."""
    n, df = len(residuals), len(residuals) - size
    rho = float(residuals[1:] @ residuals[:-1] / positive(residuals @ residuals))
    if Q is None:
        return rho, float(special.ndtr(-rho * np.sqrt(n)))
    lagged = (np.pad(Q[1:], ((0, 1), (0, 0))) + np.pad(Q[:-1], ((1, 0), (0, 0)))) / 2
    inner = Q.T @ lagged
    mean = -np.trace(inner) / df  # the exact moments, as Durbin and Watson found them
    second = (n - 1) / 2 - 2 * np.vdot(lagged, lagged) + np.vdot(inner, inner)
    variance = 2 * max(second - df * mean**2, 1e-9) / (df * (df + 2))
    return rho - mean, float(special.ndtr(-(rho - mean) / np.sqrt(variance)))


def missed_terms(residuals: Array, Q: Array, df: float, extra: Array) -> tuple[int, float, float]:
    """The column of `extra` that would help most, the p-value over all columns, and the share it would explain."""
    new = extra - Q @ (Q.T @ extra)
    lengths = np.square(new).sum(axis=0)
    fresh = np.flatnonzero(lengths > 1e-8 * np.square(extra).sum(axis=0))
    if not len(fresh) or df < 3:
        return 0, 1.0, 0.0
    shares = np.minimum(np.square(residuals @ new[:, fresh]) / lengths[fresh] / (residuals @ residuals), 1.0)
    chance = special.betainc((df - 1) / 2, 0.5, 1 - shares.max()) * len(fresh)
    return int(fresh[shares.argmax()]), float(min(chance, 1.0)), float(shares.max())
