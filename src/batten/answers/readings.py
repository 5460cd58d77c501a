"""Turn readings into inputs. A reading in doubt is flagged, and the others go on."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from batten.answers.answer import Answer
from batten.answers.detection import detection_limits
from batten.answers.standard_curve import StandardCurve
from batten.arrays import Array
from batten.errors import InputError, collect_warnings
from batten.tables import Section, Table, number
from batten.values import frozen

METHODS = ("inversion", "wald")
_MOST_SHOWN = 60


@frozen
class Inverted(Answer):
    """One entry for each reading. A limit is infinite where the interval has no end. A sound one has no flag."""

    reading: Array
    estimate: Array
    lower: Array
    upper: Array
    flag: Sequence[str]

    def __getitem__(self, column: str) -> Any:
        return vars(self)[column]

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(self.to_dict())

    def sections(self) -> list[Section]:
        columns = (
            column[:_MOST_SHOWN]
            for column in (self.reading, self.estimate, self.lower, self.upper, self.flag)
        )
        width = max(map(len, self.flag[:_MOST_SHOWN]), default=0)
        rows = [[*map(number, values), flag.ljust(width)] for *values, flag in zip(*columns, strict=True)]
        more = f", the first {_MOST_SHOWN} of {len(self.flag):,}" if len(self.flag) > _MOST_SHOWN else ""
        return [
            Table(
                f"Readings{more}",
                ["reading", "estimate", "lower", "upper", "flag".ljust(width)],
                rows,
                labels=0,
            )
        ]


def _estimates(curve: StandardCurve, readings: Array) -> tuple[Array, Array]:
    """With their flags. A solution beyond the standards counts only if there is none among them."""
    estimates, flags = np.full(len(readings), np.nan), np.full(len(readings), "missing", object)
    known = np.flatnonzero(np.isfinite(readings))
    among = curve.among.solutions(readings[known])
    counts = np.count_nonzero(~np.isnan(among), axis=1)
    estimates[known[counts == 1]], flags[known] = np.nanmax(among[counts == 1], axis=1, initial=-np.inf), ""
    for at in np.flatnonzero(counts > 1):
        roots = among[at][~np.isnan(among[at])]
        listed = " and ".join(map(number, roots[:4])) + (" and more" if len(roots) > 4 else "")
        flags[known[at]] = f"{'two' if len(roots) == 2 else 'several'} solutions: {listed}"
    if len(lost := known[counts == 0]):
        beyond = curve.nearby.solutions(readings[lost])
        single = np.count_nonzero(~np.isnan(beyond), axis=1) == 1
        estimates[lost[single]] = np.nanmax(beyond[single], axis=1, initial=-np.inf)
        above = readings[lost] > curve.values(curve.among.grid[:1])[0]
        flags[lost] = np.where(above, "out of range (high reading)", "out of range (low reading)")
    return estimates, flags


def _undetected(curve: StandardCurve, readings: Array, estimates: Array, replicates: Array) -> Array:
    """Flag the readings below the detection limit, if the curve has one."""
    flags = np.zeros(len(readings), bool)
    for count in np.unique(replicates) if curve.near_blank else ():
        with suppress(InputError), np.errstate(invalid="ignore"):
            limit, own = detection_limits(curve, replicates=count).detection, replicates == count
            blank, edge = curve.values(np.array([0.0, limit]))
            weak = (readings - edge) * np.sign(edge - blank) < 0
            flags |= own & weak & ~(estimates >= limit)
    return flags


def invert(
    curve: StandardCurve, readings: Array, replicates: Array, weights: Array, level: float, method: str
) -> Inverted:
    """Each reading is the mean of so many `replicates`. A weight that is NaN is inferred from the standards'."""
    with collect_warnings():
        estimates, flags = _estimates(curve, readings)
    limits, found = np.full((len(readings), 2), np.nan), ~np.isnan(estimates)
    for given in (True, False):
        if (own := found & (np.isnan(weights) != given)).any():
            sizes, roots = replicates[own] * (weights[own] if given else 1), estimates[own]
            band = curve.band(level, infer=not given)
            with collect_warnings():
                if method == "wald":
                    reach = np.ptp(band(roots, sizes), axis=1) / 2 / np.abs(curve.slopes(roots))
                    limits[own] = roots[:, None] + reach[:, None] * [-1, 1]
                else:
                    limits[own] = curve.widest.limits(band, readings[own], roots, sizes, curve.ends)
    with collect_warnings():
        for at in np.flatnonzero(_undetected(curve, readings, estimates, replicates)):
            flags[at] = "; ".join(filter(None, [flags[at], "below the detection limit"]))
    return Inverted(readings, estimates, limits[:, 0], limits[:, 1], flags.tolist())
