"""A covariance for rows that form a series (HAC), and a check for when one is needed.

The noise is written as e[t] = ρ·e[t−1] + u[t]. The coefficients' error Qᵀe is then Σ q̃[t]·u[t], where
q̃[t] = q[t] + ρ·q̃[t+1], and Bartlett's kernel over those terms takes up whatever dependence is left.
"""

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, positive
from batten.values import frozen

_HIGHEST = 0.995
_FEWEST_SPELLS = 3.0
"""A series is taken to outlast its memory so many times, and to have as many degrees of freedom. Estimates beyond that
are mostly chance, and give intervals many times as wide that hold hardly more often."""
_ENOUGH_SPELLS = 12
_SORTED_STEPS, _FEW_VALUES, _FEW_BLOCKS = 12, 5, 10


@frozen
class SeriesCovariance:
    """For each target: the covariance of the whitened coefficients, ρ, and the degrees of freedom."""

    covariance: Array
    rho: Array
    df: Array
    periods: int

    @property
    def short(self) -> bool:
        """Whether the series is too short for its intervals to be relied on."""
        return bool(self.periods * (1 - self.rho.max()) < _ENOUGH_SPELLS)


def lag_one(values: Array) -> float:
    return float(np.vdot(values[1:], values[:-1]) / (np.vdot(values, values) or 1.0))


def autocorrelation(residuals: Array) -> float:
    """The correlation of neighbouring residuals where it is plainly positive and large enough to matter, else 0."""
    unit = residuals / (np.abs(residuals).max(initial=0.0) or 1.0)
    products, rho = unit[1:] * unit[:-1], lag_one(unit)
    # Products that are scaled by their own size raise no alarm over outliers or changing noise.
    return rho if rho > 0.3 and products.sum() > 3.5 * np.sqrt(products @ products) else 0.0


def is_sorted(columns: Array) -> Array:
    """Flag the columns that nearly always move one way down the rows."""
    steps = np.sign(np.diff(columns, axis=0))
    moves = np.abs(steps).sum(axis=0)
    return np.asarray((np.abs(steps.sum(axis=0)) >= 0.8 * moves) & (moves >= 5))


def _is_sorted_within(same: Array, y: Array) -> bool:
    """Whether y moves only one way within each run of rows, and the runs are too long for that to be chance.

    `same` flags the rows that go on with the run of the row before.
    """
    runs, steps = np.cumsum(~same), np.diff(y) * same
    rises, falls = (np.bincount(runs, side * steps > 0) > 0 for side in (1, -1))
    spare = np.bincount(runs, same)[rises | falls] - 1
    return bool(not (rises & falls).any() and spare.sum() >= _SORTED_STEPS)


def is_in_blocks(X: Array, y: Array) -> bool:
    """Whether the rows are sorted by the target within each setting, as a table written out from counts is.

    A target of few values may also be sorted within one input, or in a few blocks, as cases and controls are.
    """
    same, values = np.diff(X, axis=0) == 0, len(np.unique(y))
    runs = [same.all(axis=1), *(same.T[same.mean(axis=0) > 0.5] if values <= _FEW_VALUES else ())]
    changes = np.count_nonzero(np.diff(y))
    whole = changes < values <= len(y) / 5 or (values == 2 and changes <= min(_FEW_BLOCKS, len(y) / 50))
    return bool(whole) or any(_is_sorted_within(own, y) for own in runs)


def is_sorted_by_target(X: Array, y: Array) -> bool:
    """Whether the target is sorted, though no input is.

    Neighbours' residuals then agree because of the sorting, and the order says nothing about dependence.
    """
    one_way = is_sorted(np.column_stack([y, X]))
    return bool(one_way[0] and not one_way[1:].any()) or is_in_blocks(X, y)


def _whiten(values: Array, rho: float) -> Array:
    return np.concatenate([values[:1] * np.sqrt(1 - rho**2), values[1:] - rho * values[:-1]])


def _colour(values: Array, rho: float, transpose: bool) -> Array:
    """Undo `_whiten`, or apply the transpose of that."""
    bands = np.stack([np.ones(len(values)), np.full(len(values), -rho)])
    bands[0, 0] = np.sqrt(1 - rho**2)
    return lapack.dtbtrs(bands, values, uplo="L", trans="T" if transpose else "N")[0]


def _mean_lag_one(Q: Array, rho: float) -> float:
    """The mean of the residuals' lag-one correlation, when the noise's own is ρ."""
    n = len(Q)
    spread = _colour(_colour(Q, rho, True), rho, False) * (1 - rho**2)
    rest = Q @ (Q.T @ spread) / 2 - spread  # the residuals' covariance is the noise's + Q·restᵀ + rest·Qᵀ
    lagged = (n - 1) * rho + np.vdot(Q[1:], rest[:-1]) + np.vdot(rest[1:], Q[:-1])
    return float(lagged / max(n + 2 * np.vdot(Q, rest), 1e-9) - 2 * rho / n)


def _corrected_rho(Q: Array, residuals: Array) -> float:
    """The ρ that would be expected to leave such residuals. A fit absorbs slow noise, so theirs is too low."""
    rho = seen = lag_one(residuals)
    highest = float(np.clip(1 - _FEWEST_SPELLS / len(Q), 0.5, _HIGHEST))
    for _ in range(12):
        rho = min(max(rho, -highest), highest)
        step = seen - _mean_lag_one(Q, rho)
        rho += step
        if abs(step) < 1e-4:
            break
    return min(max(rho, -highest), highest)


def _bartlett(scores: Array, width: int) -> Array:
    """Σ (1 − |s − t| / width)₊ · scores[s]·scores[t]ᵀ, as the Gram matrix of moving sums."""
    totals = np.cumsum(np.pad(scores, ((width, width - 1), (0, 0))), axis=0)
    sums = totals[width:] - totals[:-width]
    return sums.T @ sums / width


def series_df(n: int, rho: float) -> float:
    """The degrees of freedom with which n rows measure the variance of their mean, when ρ is estimated."""
    return n * (1 - rho) / (2 * (1 + rho))


def _one_target(design: Array, residuals: Array, starts: Array) -> tuple[Array, float, float]:
    sizes = np.sqrt(np.diff(starts, append=len(design)))
    Q, e = np.add.reduceat(design, starts) / sizes[:, None], np.add.reduceat(residuals, starts) / sizes
    n, rho = len(Q), _corrected_rho(Q, e)
    ahead, whitened = _colour(Q, rho, True), _whiten(Q, rho)
    # Each innovation is scaled up by what the fit is expected to have taken from it, as in HC2.
    one_less_leverage = 1 + np.einsum("ij,ij->i", whitened @ (ahead.T @ ahead) - 2 * ahead, whitened)
    scores = ahead * (_whiten(e, rho) / np.sqrt(np.maximum(one_less_leverage, 1e-6)))[:, None]
    if n < len(design):  # contrasts among the rows of one period have a memory of their own
        within = np.add.reduceat(design * residuals[:, None], starts) - Q * e[:, None]
        memory = float(np.clip(lag_one(within) * (1 + 3 / n) + 1 / n, 0.0, _HIGHEST))
        scores += _whiten(within, memory) / (1 - memory)
    width = max(round(n ** (1 / 3)), 1)
    # Satterthwaite's rule, for the uncertainty of ρ and for that of the kernel's sum.
    leverages = np.einsum("ij,ij->i", Q, Q)
    crowding = np.square(leverages).sum() / positive(leverages.sum() ** 2)
    df = 1 / (1 / series_df(n, rho) + crowding * (2 * width + 1 / width) / 3)
    return _bartlett(scores, width), rho, max(float(df), min(_FEWEST_SPELLS, max(n - leverages.sum(), 1.0)))


def series_covariance(design: Array, residuals: Array, times: Array | None = None) -> SeriesCovariance:
    """The HAC covariance, for a design with orthonormal columns and residuals (rows by targets).

    Both are already multiplied by the roots of any weights. Rows count as evenly spaced in the order of `times`,
    or else as they stand. Rows with the same time make one period.
    """
    starts = np.arange(len(design))
    if times is not None:
        order = np.argsort(times, kind="stable")
        design, residuals = design[order], residuals[order]
        starts = np.unique(times[order], return_index=True)[1]
    covariance, rho, df = zip(*(_one_target(design, e, starts) for e in residuals.T), strict=True)
    return SeriesCovariance(np.array(covariance), np.array(rho), np.array(df), len(starts))
