"""A global fit's robust covariance, and the warnings about dependent rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array, dense, spans
from batten.errors import BattenWarning, InputError, warn
from batten.linalg.gram import block_rows
from batten.linalg.survey import Survey
from batten.linear.cluster import Freedom, Lift, cluster_covariance
from batten.linear.sandwich import Wald, sandwich_meat, wald_test
from batten.linear.series import (
    SeriesCovariance,
    autocorrelation,
    is_sorted,
    is_sorted_by_target,
    series_covariance,
)
from batten.rows import Chunk, Rows
from batten.values import frozen
from batten.wording import option

_CHECKED_ROWS = 4096
SERIES_ROWS, STRETCHES = 20_000, 64
"""A dated series of more rows, or one that is not in memory, is judged by so many stretches of time."""


def _in_stretches(time: int, low: float, high: float, summarise: Callable[[Chunk], Any], chunk: Chunk) -> Any:
    share = (dense(chunk.X[:, [time]])[:, 0] - low) / ((high - low) or 1.0)
    return summarise(replace(chunk, groups=np.clip(share * STRETCHES, 0, STRETCHES - 1).astype(np.int64)))


@frozen
class _Stretches:
    """Rows whose groups are equal stretches of the input `time`, in whatever order and pieces they come."""

    rows: Rows
    time: int
    low: float
    high: float

    @property
    def width(self) -> int:
        return self.rows.width

    def reduce(self, summarise: Callable[[Chunk], Any]) -> Any:
        return self.rows.reduce(partial(_in_stretches, self.time, self.low, self.high, summarise))


@frozen
class Fitting:
    """A fit of `terms` whitened columns to `rows`, as a robust covariance needs it.

    survey : that of the fitted targets
    rss, df : each target's residual sum of squares, and their degrees of freedom
    time : the input that orders a series
    inputs, sample : the survey of the inputs, and its sample as `rows` would give it
    bread : the inverse of the loss's curvature in the whitened columns, where that is not the identity
    """

    rows: Rows
    lift: Lift
    terms: int
    survey: Survey
    rss: Array
    df: float
    intercept: bool
    time: int | None
    inputs: Survey
    sample: Chunk
    bread: Array | None = None

    @staticmethod
    def of_arrays(
        rows: Chunk, Q: Array, e: Array, rss: Array, df: float, time: int | None = None
    ) -> "Fitting":
        """For rows in memory whose whitened design `Q` and residuals `e` are at hand."""
        survey = Survey.of(rows)

        def lift(some: Chunk) -> tuple[Array, Array]:
            return Q[some.positions], e[some.positions]

        return Fitting(rows, lift, Q.shape[1], survey, rss, df, False, time, survey, rows)

    @property
    def reach(self) -> Array:
        """The targets' greatest sizes."""
        return np.maximum(np.abs(self.survey.y_low), np.abs(self.survey.y_high))

    def by_stretch(self) -> Rows:
        assert self.time is not None
        return _Stretches(self.rows, self.time, self.inputs.low[self.time], self.inputs.high[self.time])


@frozen
class RobustCovariance:
    """The covariance of the whitened coefficients for each target, and the test that every slope is zero.

    `freedom` gives the degrees of freedom: by contrast, by target, or None for the residuals' own.
    """

    kind: str
    covariance: Array
    freedom: Freedom | Array | None
    wald: Wald | None = None


def _projections(lift: Lift, terms: int, centre: Array, chunk: Chunk) -> Array:
    """QᵀW[1, y − centre]: the constant's direction, and the whitened coefficients."""
    total = np.zeros((terms, 1 + len(centre)))
    for block in map(chunk.take, spans(len(chunk), block_rows(terms))):
        total += (lift(block)[0].T * block.full_weights) @ np.insert(block.y - centre, 0, 1.0, axis=1)
    return total


def _strongest(residuals: Array) -> float:
    return max(map(autocorrelation, residuals.T))


def _series(rows: Rows, lift: Lift, time: int | None) -> SeriesCovariance:
    if not isinstance(rows, Chunk):
        raise InputError(
            f"{option('covariance', 'HAC')} needs the rows in memory. Load them first, or give long "
            "stretches of the series "
            "as groups."
        )
    rows = rows.weighed()
    design, residuals = (part * np.sqrt(rows.full_weights)[:, None] for part in lift(rows))
    times = None if time is None else rows.X[:, time]
    if time is None and rows.width == 1:  # a lone number may be the time, with the rows out of order
        x = dense(rows.X)[:, 0]
        if _strongest(residuals[np.argsort(x, kind="stable")]) > 2 * _strongest(residuals):
            times = x
    serial = series_covariance(design, residuals, times if times is not None and np.ptp(times) else None)
    if serial.short:
        warn(
            BattenWarning(
                f"The series is too short for its dependence to be measured well ({serial.periods:,} periods, with a "
                f"correlation of {serial.rho.max():.2f} between neighbours), so the intervals may be too narrow. "
                "Use a longer series, or fit the changes from one period to the next."
            )
        )
    return serial


def robust_covariance(
    kind: str, fitting: Fitting, freedom: Freedom | Array | None = None
) -> RobustCovariance:
    """`freedom` replaces the residuals' degrees of freedom for an HC kind."""
    rows, lift, terms, survey = fitting.rows, fitting.lift, fitting.terms, fitting.survey
    rss, df, intercept, time = fitting.rss, fitting.df, fitting.intercept, fitting.time
    projections = rows.reduce(partial(_projections, lift, terms, survey.centre(intercept)))
    slopes = np.linalg.qr(projections[:, :1], mode="complete")[0].T[1:] if intercept else np.eye(terms)

    def tested(covariance: Array, df: Array | float, hotelling: bool = False) -> Wald:
        return wald_test(slopes @ projections[:, 1:], slopes @ covariance @ slopes.T, df, hotelling)

    def found(covariance: Array, freedom: Freedom | Array | None, most: float) -> RobustCovariance:
        if not isinstance(freedom, Freedom):
            return RobustCovariance(
                kind, covariance, freedom, tested(covariance, df if freedom is None else freedom)
            )
        joint = freedom.joint(slopes) if 0 < len(slopes) < most else np.nan
        return RobustCovariance(kind, covariance, freedom, tested(covariance, joint, True))

    long = time is not None and not (isinstance(rows, Chunk) and survey.n <= SERIES_ROWS)
    if kind == "HAC" and not long:
        serial = _series(rows, lift, time)
        return found(serial.covariance, serial.df, np.inf)
    if kind not in ("cluster", "HAC"):
        meat = rows.reduce(partial(sandwich_meat, lift, terms, kind, rss / df))
        return found(meat * (survey.n / df if kind == "HC1" else 1.0), freedom, np.inf)
    clustered = cluster_covariance(fitting.by_stretch() if kind == "HAC" else rows, lift, terms, rss / df, df)
    if clustered.lone and kind == "cluster":
        warn(
            BattenWarning(
                f"The terms single out {clustered.lone:,} of the {clustered.groups:,} groups, so nothing measures how "
                "such a group would vary. Intervals for its own level treat its rows as independent, and may be too "
                "narrow; comparisons within groups are unaffected. Add groups, or drop the input that names them."
            )
        )
    return found(clustered.covariance, clustered.freedom, clustered.groups)


def warn_if_serial(rows: Chunk, predict: Callable[[Array], Array], time: int | None, tested: bool) -> None:
    """Warn of plain autocorrelation, in the order of the input `time` or else of the rows, that the covariance does
    not allow for. Where it has `tested` these rows and found no series, what is left is a missed curve, or sorting."""
    if time is not None:
        rows = rows.take(np.argsort(rows.X[:, time], kind="stable")[:_CHECKED_ROWS])
    elif len(rows) > _CHECKED_ROWS:
        rows = rows.take(slice(0, _CHECKED_ROWS))
    if len(rows := rows.weighed()) < 14:  # too few to be plain
        return
    residuals = rows.y - predict(rows.X)
    residuals[:, np.abs(residuals).max(axis=0) <= 1e-10 * np.abs(rows.y).max(axis=0)] = 0.0  # mere rounding
    plain = _strongest(residuals if rows.weights is None else residuals * np.sqrt(rows.weights)[:, None])
    if not plain or (time is None and is_sorted_by_target(dense(rows.X), rows.y[:, 0])):
        return
    found = f"The residuals are autocorrelated in {'row' if time is None else 'time'} order"
    if not (tested and isinstance(rows.X, np.ndarray)):
        warn(
            BattenWarning(
                f"{found}, and these standard errors do not allow for that. Either the model misses a pattern along "
                f"that order, and needs more terms, or the rows are not independent: then use "
                f"{option('covariance', 'HAC')} for a series "
                f"({option('cv', 'blocked')}), or {option('group', python='groups')} for repeated subjects."
            )
        )
    elif time is not None or is_sorted(rows.X).any():
        warn(BattenWarning(f"{found}: the model misses a pattern along that order, and needs more terms."))
