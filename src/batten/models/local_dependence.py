"""How far groups or a series widen a local fit's errors.

A local fit has no coefficients, so a design of cosines that bends as often stands in for it. The covariance of that
design gives one factor for all of the fit's variances.
"""

import numpy as np

from batten.arrays import Array
from batten.linalg.survey import spread_out
from batten.linear.assumptions import drivers_of, uneven_scatter
from batten.linear.cluster import Freedom
from batten.linear.robust import Fitting
from batten.linear.tested import covariance_of
from batten.local.bands import Dependence
from batten.local.fit import LocalFit
from batten.rows import Chunk

_MOST_ROWS, _MOST_WAVES, _FEWEST_ROWS = 4000, 60, 10
_UNEVEN = 0.01


def _piece(rows: Chunk, time: int | None) -> Chunk:
    """The first groups, or the start of the series."""
    if len(rows) <= _MOST_ROWS:
        return rows
    if rows.groups is None:
        return rows.take(slice(0, _MOST_ROWS) if time is None else np.argsort(rows.X[:, time])[:_MOST_ROWS])
    keys = np.unique(rows.groups)
    return rows.take(np.isin(rows.groups, keys[: max(len(keys) * _MOST_ROWS // len(rows), _MOST_WAVES)]))


def _stand_in(piece: Chunk, whole: Array, is_indicator: Array, size: float) -> Array:
    """Columns that are orthonormal under the weights. `whole` holds every row's inputs."""
    columns, count = [np.ones((len(piece), 1)), piece.X[:, is_indicator]], int((~is_indicator).sum())
    for j in np.flatnonzero(~is_indicator):
        x = piece.X[:, j]
        share = np.mean((x.min() <= whole[:, j]) & (whole[:, j] <= x.max()))
        waves = min(np.ceil(share * size ** (1 / count)), min(_MOST_WAVES, len(x) // 4) // count)
        columns.append(np.cos(np.pi * np.outer(np.sort(x).searchsorted(x) / len(x), np.arange(1, waves + 1))))
    root = np.sqrt(piece.full_weights)[:, None]
    U, sizes, _ = np.linalg.svd(np.hstack(columns) * root, full_matrices=False)
    return np.asarray(U[:, sizes > 1e-6 * sizes[0]] / root)


def _dependence(
    kind: str, rows: Chunk, reach: float, is_indicator: Array, time: int | None, size: float
) -> Dependence:
    """`rows` have the residuals of one target, whose greatest size is `reach`. The fit has `size` degrees of freedom in
    each combination of categories, and `kind` is a resolved covariance."""
    piece = _piece(rows, time).renumbered()
    if len(piece) < _FEWEST_ROWS or not np.abs(piece.y).max() > 1e-10 * reach:
        return Dependence()
    Q, w = _stand_in(piece, rows.X, is_indicator, size), piece.full_weights
    e = piece.y - Q @ ((Q.T * w) @ piece.y)
    (n, terms), rss = Q.shape, w @ np.square(e)
    fitting = Fitting.of_arrays(piece, Q, e, rss, n - terms, time)
    if n <= terms or not rss[0] > 0 or (found := covariance_of(kind, fitting, even=True)) is None:
        return Dependence()
    variance, total, freedom = rss[0] / (n - terms), np.trace(found.covariance[0]), found.freedom
    df = freedom.of(np.eye(terms)) if isinstance(freedom, Freedom) else np.asarray(freedom)
    return Dependence(
        found.kind,
        max(total / terms / variance, 1.0),
        max((rss[0] + total) / n / variance, 1.0),
        float(df.max()),
    )


def _residual_rows(fit: LocalFit, target: int) -> Chunk:
    residuals = np.empty((len(fit.X), 1))
    for stratum in fit.strata:
        smoother = stratum.smoothers[target]
        residuals[stratum.rows, 0] = smoother.cloud.sites.restore(smoother.residuals)
    return Chunk(
        fit.X, residuals if fit.trust is None else residuals * fit.trust[:, [target]], fit.weights, fit.groups
    )


def dependences_of(fit: LocalFit) -> list[Dependence]:
    """One for each target."""
    if fit.covariance == "classical":
        return [Dependence()] * fit.y.shape[1]
    sizes, reaches = fit.effective_df / len(fit.strata), np.abs(fit.y).max(axis=0)
    return [
        _dependence(fit.covariance, _residual_rows(fit, j), reaches[j], fit.is_indicator, fit.time, size)
        for j, size in enumerate(sizes)
    ]


def is_uneven(fit: LocalFit) -> bool:
    """Whether the first target's scatter follows an input."""
    if fit.covariance == "classical":
        return False
    rows = _residual_rows(fit, 0).take(spread_out(len(fit.X), _MOST_ROWS))
    e, leverages = (
        rows.y[:, 0] * np.sqrt(rows.full_weights),
        np.full(len(rows), fit.effective_df[0] / len(fit.X)),
    )
    return uneven_scatter(e, leverages, drivers_of(rows.X))[0] < _UNEVEN
