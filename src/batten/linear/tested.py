"""The covariance "auto": the classical one, unless a test rejects what it assumes and the matching one is wider."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from batten.arrays import Array, dense, positive, spans
from batten.errors import collect_warnings, warn
from batten.linalg.gram import block_rows
from batten.linalg.survey import Survey, spread_out
from batten.linear.assumptions import (
    drivers_of,
    memory,
    neighbours_agree,
    scatter_tests,
    uneven_scatter,
    widening,
)
from batten.linear.cluster import row_freedom
from batten.linear.robust import SERIES_ROWS, STRETCHES, Fitting, RobustCovariance, robust_covariance
from batten.linear.series import autocorrelation, is_in_blocks, is_sorted, lag_one
from batten.rows import Chunk

WIDER = 1.15
"""A robust covariance is taken only if it widens some interval by this factor."""

_TESTED_ROWS, _MOST_TERMS = 2000, 500
_PLAIN, _LIKELY, _FAR_WIDER = 0.003, 0.05, 1.8
"""Scatter counts as uneven below the first p-value, or below the second if that widens an interval so greatly."""
_FEWEST_PERIODS = 10
_MUCH_WORK = 1e9
_CONFIRMING_ROWS = 20_000
"""Before a false alarm costs two long passes, so many rows must show the uneven scatter too."""
_ALIKE, _PLAINLY_ALIKE = 1.75, 2.3
"""The standard errors by which neighbours agree in 4% and 1% of fits to independent noise. The first serves along a
date. Along an input that rises in even steps it serves only for overdispersed rows, or to widen an interval greatly."""
_SMOOTH = 0.75
"""Where neighbours' differences agree more than this, the residuals are a missed curve and not noise."""

_REASONS = {
    "HC3": "The scatter is uneven, so the tests and intervals allow for that (HC3).",
    "HAC": "Neighbouring rows err alike, so the tests and intervals allow for autocorrelation (HAC).",
    "quasi": "The scatter is not what the distribution fixes, so the tests and intervals use the "
    "measured dispersion (quasi).",
}


_testing = ContextVar("batten_testing", default=True)


@contextmanager
def untested() -> Iterator[None]:
    """Inside, "auto" is the classical covariance. It is for a fit whose standard errors nobody will see."""
    token = _testing.set(False)
    try:
        yield
    finally:
        _testing.reset(token)


def reason_for(kind: str, dated: bool) -> list[str]:
    """The summary's line about a covariance that the tests chose."""
    other = " A curve that the model misses can do the same." if kind == "HAC" and not dated else ""
    return [_REASONS[kind] + other] if kind in _REASONS else []


def _lifted(fitting: Fitting, rows: Chunk) -> tuple[Array, Array, Array]:
    """The weighted design, the weighted residuals in units of their σ, and the fitted values.

    Residuals that are mere rounding count as 0.
    """
    Q, residuals = fitting.lift(rows)
    real = np.abs(residuals).max(axis=0) > 1e-10 * fitting.reach
    unit, fitted = residuals / np.where(real, np.sqrt(fitting.rss / fitting.df), np.inf), rows.y - residuals
    if rows.weights is None:
        return Q, unit, fitted
    root = np.sqrt(rows.weights)[:, None]
    return Q * root, unit * root, fitted


def _uneven(fitting: Fitting, rows: Chunk, Q: Array, unit: Array, fitted: Array) -> Array | None:
    """The sample's relative standard deviations, if they differ, and by enough to matter."""
    leverages = np.einsum("ij,ij->i", Q, Q)
    weights = [] if rows.weights is None else [np.log(rows.weights)]
    for e, own in zip(unit.T, fitted.T, strict=True):
        moves = [own] if rows.width > 1 and np.ptp(own) > 1e-9 * fitting.reach.max() else []
        chance, sizes = uneven_scatter(e, leverages, drivers_of(rows.X, *moves, *weights))
        if chance < _LIKELY:
            scores = Q * (e / np.maximum(1 - leverages, 1e-3))[:, None]
            scores = scores if fitting.bread is None else scores @ fitting.bread
            wider = widening(Q, scores.T @ scores, e @ e / (len(e) - leverages.sum()))
            if wider > (WIDER if chance < _PLAIN else _FAR_WIDER):
                return sizes
    return None


def may_be_robust(Q: Array, residuals: Array, X: Array, fitted: Array, weights: Array | None) -> Array:
    """Flag those of a stack of small, undated fits for which "auto" could be anything but classical."""
    others = [fitted] * (X.shape[2] > 1) + ([] if weights is None else [np.log(weights)])
    chances = scatter_tests(residuals, np.einsum("gij,gij->gi", Q, Q), np.dstack([X, *others]))[0]
    products, steps = residuals[:, 1:] * residuals[:, :-1], np.diff(X, axis=1)
    clocked = (np.ptp(steps, axis=1) <= 0.15 * np.abs(steps).min(axis=1)).any(axis=1)
    absorbed = np.einsum("gij,gij->g", Q[:, 1:], Q[:, :-1]) * np.square(residuals).mean(axis=1)
    alike = products.sum(axis=1) + absorbed > _ALIKE * np.linalg.norm(products, axis=1)
    alike[alike & ~clocked] = [autocorrelation(e) > 0 for e in residuals[alike & ~clocked]]
    return np.asarray(alike | (chances < _LIKELY))


def _agree_in_time(times: Array, Q: Array, unit: Array) -> bool:
    """Whether neighbouring rows err alike, or neighbouring periods do."""
    order = np.argsort(times, kind="stable")
    starts = np.flatnonzero(np.diff(times[order], prepend=-np.inf))
    if len(starts) < _FEWEST_PERIODS:
        return False
    sizes = np.sqrt(np.diff(starts, append=len(times)))[:, None]
    views = [(Q[order], unit[order])]
    if len(starts) < len(times):
        views.append(
            (np.add.reduceat(Q[order], starts) / sizes, np.add.reduceat(unit[order], starts) / sizes)
        )
    return any(neighbours_agree(design, e) > _ALIKE for design, each in views for e in each.T)


def _agree_in_order(rows: Chunk, survey: Survey, Q: Array, unit: Array) -> bool:
    """Whether undated rows are a series. Sorting by the target makes neighbours agree too, and so does a curve that
    the model misses. Only a clock's even steps make a series likely; without them it must be plain."""
    alike = [e for e in unit.T if neighbours_agree(Q, e) > _ALIKE]
    if not alike or not isinstance(rows.X, np.ndarray):
        return False
    steps, y = np.diff(rows.X, axis=0), survey.rows.y
    clocked = bool(((np.ptp(steps, axis=0) <= 0.15 * np.abs(steps).min(axis=0)) & steps.all(axis=0)).any())
    if not (clocked or any(map(autocorrelation, alike))) or is_in_blocks(dense(survey.rows.X), y[:, 0]):
        return False
    if not clocked and is_sorted(y).any() and not is_sorted(rows.X).any():
        return False
    setting = np.unique(rows.X, axis=0, return_inverse=True)[1].ravel()
    if 3 * setting.max() < len(rows):  # what replicates share is misfit
        alike = [e - (np.bincount(setting, e) / np.bincount(setting))[setting] for e in alike]
    place, Z = np.linspace(0, 1, len(rows)), Q[:, : len(rows) // 4]
    alike = [e for e in alike if (neighbours_agree(Q, e) > _ALIKE if clocked else autocorrelation(e))]
    return any(lag_one(np.diff(e)) < _SMOOTH and memory(e, Z, place, clocked) for e in alike)


def _stretch_sums(fitting: Fitting, chunk: Chunk) -> Array:
    """For each stretch, its rows' weight and their weighted residuals."""
    sums = np.zeros((1 + len(fitting.rss), STRETCHES))
    for block in map(chunk.take, spans(len(chunk), block_rows(fitting.terms))):
        assert block.groups is not None
        w = block.full_weights
        sums += [np.bincount(block.groups, own, STRETCHES) for own in (w, *(fitting.lift(block)[1].T * w))]
    return sums


def _agree_in_stretches(fitting: Fitting) -> bool:
    """Whether the mean residuals of long stretches of time scatter more than independent rows' would."""
    weights, *sums = fitting.by_stretch().reduce(
        partial(_stretch_sums, replace(fitting, rows=fitting.sample))
    )
    count, ratios = np.count_nonzero(weights), np.square(sums) @ (1 / positive(weights))
    ratios /= positive(fitting.rss / fitting.df)
    real = fitting.rss / fitting.survey.weight > np.square(1e-10 * fitting.reach)
    return bool(count >= _FEWEST_PERIODS and (real & (special.chdtrc(count - 1, ratios) < 0.02)).any())


def _is_serial(fitting: Fitting, rows: Chunk, Q: Array, unit: Array) -> bool:
    """`rows` are the sample. Of a long series in memory, its first rows stand for the order of the rest."""
    whole, time = fitting.rows, fitting.time
    if time is not None and fitting.survey.n > SERIES_ROWS:
        return _agree_in_stretches(fitting)
    if len(rows) < fitting.survey.n:
        if not isinstance(whole, Chunk):
            return time is not None and _agree_in_stretches(fitting)
        rows = whole.take(slice(0, _TESTED_ROWS if time is None else len(whole))).weighed()
        if len(rows) < _FEWEST_PERIODS:
            return False
        Q, unit, _ = _lifted(fitting, rows)
    if time is not None:
        return _agree_in_time(dense(rows.X[:, [time]])[:, 0], Q, unit)
    return _agree_in_order(rows, fitting.survey, Q, unit)


def _as_series(fitting: Fitting, Q: Array, unit: Array, overdispersed: bool) -> RobustCovariance | None:
    likely = overdispersed or fitting.time is not None or len(Q) < fitting.survey.n
    plain = likely or any(neighbours_agree(Q, e) > _PLAINLY_ALIKE for e in unit.T)
    with collect_warnings() as raised:
        found = robust_covariance("HAC", fitting)
    share, variances = len(Q) / fitting.survey.n, positive(fitting.rss / fitting.df)
    if max(map(partial(widening, Q), found.covariance * share, variances)) <= (
        WIDER if plain else _FAR_WIDER
    ):
        return None
    for warning in raised:
        warn(warning)
    return found


def if_uneven(fitting: Fitting, rows: Chunk) -> RobustCovariance | None:
    """HC3, if the scatter of these rows, which are all of the fitting's, calls for it."""
    Q, unit, fitted = _lifted(fitting, rows)
    sizes = _uneven(fitting, rows, Q, unit, fitted)
    return None if sizes is None else robust_covariance("HC3", fitting, row_freedom(Q, sizes, fitting.df))


def covariance_of(
    kind: str, fitting: Fitting, even: bool = False, overdispersed: bool = False
) -> RobustCovariance | None:
    """The covariance of that `kind`, or None for the classical one. With `even`, "auto" takes the scatter as right.

    Many rows are judged by a sample, so that a sound fit costs no further pass.
    """
    if kind != "auto":
        return None if kind == "classical" else robust_covariance(kind, fitting)
    if not _testing.get():
        return None
    if isinstance(rows := fitting.rows, Chunk):
        rows = (
            rows if len(rows) <= _TESTED_ROWS else rows.take(spread_out(len(rows), _TESTED_ROWS))
        ).weighed()
    elif len(rows := fitting.sample) == fitting.survey.n:
        fitting = replace(fitting, rows=rows)
    if fitting.terms > _MOST_TERMS or len(rows) < _FEWEST_PERIODS or fitting.df < _FEWEST_PERIODS - 2:
        return None
    Q, unit, fitted = _lifted(fitting, rows)
    if _is_serial(fitting, rows, Q, unit) and (found := _as_series(fitting, Q, unit, overdispersed)):
        return found
    if even or (sizes := _uneven(fitting, rows, Q, unit, fitted)) is None:
        return None
    is_costly, whole = fitting.survey.n * fitting.terms**2 > _MUCH_WORK, fitting.rows
    if is_costly and isinstance(whole, Chunk) and len(whole) > 2 * _CONFIRMING_ROWS:
        more = whole.take(spread_out(len(whole), _CONFIRMING_ROWS)).weighed()
        if len(more) > len(rows) and _uneven(fitting, more, *_lifted(fitting, more)) is None:
            return None
    if is_costly and not fitting.intercept and len(rows) >= 5 * fitting.terms:
        found = robust_covariance(
            "HC3", replace(fitting, rows=rows)
        )  # a spline's band can do with the sample's
        return replace(found, covariance=found.covariance * fitting.survey.n / len(rows))
    freedom = row_freedom(Q, sizes, fitting.df) if len(rows) == fitting.survey.n else None
    return robust_covariance("HC3", fitting, freedom)
