"""New rows that were filled in: their wider intervals, their flags, and the warning about them."""

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.data.checks import Encoded
from batten.data.filling import Filling
from batten.errors import BattenWarning, warn
from batten.models.result import Result


def extrapolating(result: Result, rows: Encoded) -> Array:
    """A level, or a gap in a column, that no training row had lies outside the data too."""
    flags = result.extrapolating(rows.X)
    return flags if rows.coded is None else flags | result.schema.filling.novel(rows.coded).any(axis=1)


def interval(result: Result, rows: Encoded, level: float, kind: str, weights: Array) -> Array:
    """The limits, widened for what was filled in, and held at 0 where the target stops there."""
    limits, filling = result.interval(rows.X, level, kind, weights), result.schema.filling
    if filling is None or result.classes is not None:
        return limits
    if rows.coded is not None and filling.doubts is not None:
        limits = _widened(limits, result.model.mean(rows.X)[:, None], filling, rows.coded, level)
    if result.stops_at_zero and (limits < 0).any():
        limits = np.where(result.model.mean(rows.X)[:, None] >= 0, np.maximum(limits, 0), limits)
    return limits


def _widened(limits: Array, predicted: Array, filling: Filling, coded: Array, level: float) -> Array:
    """Each limit's distance from the prediction grows by the doubt about what was filled in."""
    reach = special.ndtri((1 + level) / 2) * filling.doubt(coded)[:, None, None]
    sides = np.array([-1.0, 1.0])[:, None]
    with np.errstate(all="ignore"):
        if filling.relative:
            logged = predicted * np.exp(sides * np.hypot(np.log(limits / predicted), reach))
            plain = predicted + sides * np.hypot(limits - predicted, reach * predicted)
            wider = np.where((limits > 0) & (predicted > 0), logged, plain)
        else:
            wider = predicted + sides * np.hypot(limits - predicted, reach)
    return np.where(reach > 0, wider, limits)


def warn_of_novelty(result: Result, rows: Encoded) -> None:
    """Such a row is as likely to be a mistake, such as a misspelt level."""
    filling = result.schema.filling
    if rows.coded is None or not (novel := filling.novel(rows.coded)).any():
        return
    gaps, causes = np.isnan(rows.coded), []
    for at in np.flatnonzero(novel.any(axis=0)):
        for cause, flags in (
            ("is missing", gaps[:, at]),
            ("has a level that the fit never saw", ~gaps[:, at]),
        ):
            if count := np.count_nonzero(novel[:, at] & flags):
                causes.append(f"{filling.columns[at].name} {cause} in {count:,}")
    warn(
        BattenWarning(
            f"{novel.any(axis=1).sum():,} of {len(novel):,} rows are unlike any that was fitted, so their predictions "
            f"rest on typical values: {'; '.join(causes[:8])}."
        )
    )
