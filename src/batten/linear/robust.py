"""A global fit's robust covariance, and the warnings about dependent rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from batten.arrays import Array, dense, spans
from batten.errors import BattenWarning, InputError, warn
from batten.linalg.gram import block_rows
from batten.linalg.survey import Survey
from batten.linear.cluster import Freedom, Lift, cluster_covariance
from batten.linear.sandwich import Wald, sandwich_meat, wald_test
from batten.linear.series import SeriesCovariance, autocorrelation, is_sorted_by_target, series_covariance
from batten.rows import Chunk, Rows
from batten.wording import option

_CHECKED_ROWS = 4096


@dataclass(frozen=True)
class RobustCovariance:
    """The covariance of the whitened coefficients for each target, and the test that every slope is zero.

    `freedom` gives the degrees of freedom: by contrast, by target, or None for the residuals' own.
    """

    covariance: Array
    freedom: Freedom | Array | None
    wald: Wald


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
    kind: str,
    rows: Rows,
    lift: Lift,
    terms: int,
    survey: Survey,
    rss: Array,
    df: float,
    intercept: bool,
    time: int | None,
) -> RobustCovariance:
    """`df` are the residuals' degrees of freedom, and `time` is the input that orders a series."""
    projections = rows.reduce(partial(_projections, lift, terms, survey.centre(intercept)))
    slopes = np.linalg.qr(projections[:, :1], mode="complete")[0].T[1:] if intercept else np.eye(terms)

    def tested(covariance: Array, df: Array | float, hotelling: bool = False) -> Wald:
        return wald_test(slopes @ projections[:, 1:], slopes @ covariance @ slopes.T, df, hotelling)

    if kind == "HAC":
        serial = _series(rows, lift, time)
        return RobustCovariance(serial.covariance, serial.df, tested(serial.covariance, serial.df))
    if kind != "cluster":
        meat = rows.reduce(partial(sandwich_meat, lift, terms, kind, rss / df))
        meat *= survey.n / df if kind == "HC1" else 1.0
        return RobustCovariance(meat, None, tested(meat, df))
    clustered = cluster_covariance(rows, lift, terms, rss / df, df)
    if clustered.lone:
        warn(
            BattenWarning(
                f"The terms single out {clustered.lone:,} of the {clustered.groups:,} groups, so nothing measures how "
                "such a group would vary. Intervals for its own level treat its rows as independent, and may be too "
                "narrow; comparisons within groups are unaffected. Add groups, or drop the input that names them."
            )
        )
    joint = clustered.freedom.joint(slopes) if 0 < len(slopes) < clustered.groups else np.nan
    return RobustCovariance(
        clustered.covariance, clustered.freedom, tested(clustered.covariance, joint, True)
    )


def warn_if_serial(rows: Chunk, predict: Callable[[Array], Array], time: int | None) -> None:
    """Warn of plain autocorrelation, in the order of the input `time` or else of the rows."""
    if time is not None:
        rows = rows.take(np.argsort(rows.X[:, time], kind="stable")[:_CHECKED_ROWS])
    elif len(rows) > _CHECKED_ROWS:
        rows = rows.take(slice(0, _CHECKED_ROWS))
    if len(rows := rows.weighed()) < 14:  # too few to be plain
        return
    residuals = rows.y - predict(rows.X)
    residuals[:, np.abs(residuals).max(axis=0) <= 1e-10 * np.abs(rows.y).max(axis=0)] = 0.0  # mere rounding
    plain = _strongest(residuals if rows.weights is None else residuals * np.sqrt(rows.weights)[:, None])
    if plain and not (time is None and is_sorted_by_target(dense(rows.X), rows.y[:, 0])):
        warn(
            BattenWarning(
                f"The residuals are autocorrelated in {'row' if time is None else 'time'} order, so the "
                "intervals cannot be trusted. Either the model misses a pattern along that order, "
                "and needs more terms, or the rows are not independent: then use "
                f"{option('covariance', 'HAC')} for a series "
                f"({option('cv', 'blocked')}), or {option('group', python='groups')} for repeated subjects."
            )
        )
