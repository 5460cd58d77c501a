"""Read a one-input curve backwards: from a measured y to x, with an interval."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import numpy as np

from batten.arrays import Array
from batten.errors import BattenWarning, InputError, warn
from batten.values import frozen

Curve = Callable[[Array], Array]
Band = Callable[[Array, Array], Array]
"""The limits, of shape (n, 2), at each x for an observation of each weight."""

_BITS, _POINTS_AT_ONCE = 56, 512


def _narrow(is_beyond: Callable[[Array, Array], Array], inside: Array, beyond: Array) -> Array:
    """Narrow each pair to the point at which `is_beyond(x, pair)` turns true.

    A call costs much the same for one point as for hundreds, so few pairs are cut into many parts at a time.
    """
    bits = max(int(np.log2(_POINTS_AT_ONCE / max(len(inside), 1))), 1)
    shares, pairs = np.linspace(0, 1, 2**bits + 1), np.arange(len(inside))
    for _ in range(-(-_BITS // bits)):
        x = np.where(shares < 1, inside[:, None] + (beyond - inside)[:, None] * shares, beyond[:, None])
        crossed = is_beyond(x[:, 1:-1].ravel(), np.repeat(pairs, len(shares) - 2)).reshape(
            len(x), len(shares) - 2
        )
        before = np.where(crossed.any(axis=1), crossed.argmax(axis=1), len(shares) - 2)
        inside, beyond = x[pairs, before], x[pairs, before + 1]
    return inside / 2 + beyond / 2


@frozen
class Calibration:
    """A curve over a fine, sorted grid that spans the data."""

    curve: Curve
    grid: Array

    def _with_turns(self) -> tuple[Array, Array]:
        """The grid with the curve's turning points added, so that it is monotone between points."""
        grid, values = self.grid, self.curve(self.grid)
        steps = np.sign(np.diff(values))
        turns = np.flatnonzero(steps[1:] * steps[:-1] < 0)
        left, right = grid[turns], grid[turns + 2]
        for _ in range(40 if len(turns) else 0):
            a, b = left + (right - left) / 3, right - (right - left) / 3
            onwards = (self.curve(b) - self.curve(a)) * steps[turns] > 0
            left, right = np.where(onwards, a, left), np.where(onwards, right, b)
        grid = np.union1d(grid, left)
        return grid, self.curve(grid) if len(turns) else values

    def solutions(self, readings: Array) -> Array:
        """Every x for each reading, rising, as readings by the curve's monotone stretches. NaN marks none."""
        grid, values = self._with_turns()
        rounding = 1e-12 * np.ptp(values) + 1e-15 * np.abs(values).max()
        steps = np.sign(np.where(np.abs(np.diff(values)) <= 1e-3 * rounding, 0.0, np.diff(values)))
        moving = np.flatnonzero(steps)
        turns = moving[1:][steps[moving[1:]] != steps[moving[:-1]]]
        found, last = list[Array](), np.full(len(readings), np.nan)
        for start, stop in pairwise([0, *turns, len(grid) - 1]):
            x, y = grid[start : stop + 1], values[start : stop + 1]
            sign = 1.0 if y[-1] >= y[0] else -1.0
            first = np.searchsorted(sign * y, sign * readings - rounding)
            after = np.searchsorted(sign * y, sign * readings + rounding, "right")
            roots, touches = np.full(len(readings), np.nan), after > first
            crosses = ~touches & (first > 0) & (first < len(x))
            roots[crosses] = self._roots(readings[crosses], x[first[crosses] - 1], x[first[crosses]])
            roots[touches] = x[first[touches]]
            level_end = np.where(touches, x[after - 1], np.nan)  # a level stretch solves it at both ends
            for own in (roots, level_end):
                own[own - last <= 1e-5 * np.ptp(grid)] = np.nan
                last = np.fmax(last, own)
            found += [roots, level_end] if not np.isnan(level_end).all() else [roots]
        return np.column_stack(found)

    def solve(self, readings: Array) -> Array:
        """The one x for each reading. No solution, or several, is an error that lists what there is."""
        found = self.solutions(readings)
        for at in np.flatnonzero(np.count_nonzero(~np.isnan(found), axis=1) != 1)[:1]:
            if not len(roots := found[at][~np.isnan(found[at])]):
                values = self._with_turns()[1]
                raise InputError(
                    f"There is no solution for y = {readings[at]:.10g}: over the data's range the curve runs from "
                    f"{values.min():.6g} to {values.max():.6g}. Calibrate over a range that covers this reading."
                )
            raise InputError(
                f"There are several solutions for y = {readings[at]:.10g}: x = "
                f"{', '.join(f'{x:.10g}' for x in roots[:6])}"
                f"{(' and more' if len(roots) > 6 else '')}. Choose a stretch with between=(low, high)."
            )
        return np.asarray(np.fmax.reduce(found, axis=1))

    def _roots(self, readings: Array, left: Array, right: Array) -> Array:
        if not len(readings):
            return readings
        side = np.sign(self.curve(left) - readings)
        return _narrow(lambda x, at: np.sign(self.curve(x) - readings[at]) != side[at], left, right)

    def limits(
        self,
        band: Band,
        readings: Array,
        roots: Array,
        weights: Array,
        core: tuple[float, float] = (-np.inf, np.inf),
    ) -> Array:
        """The least and greatest x whose band holds the reading; infinite where that runs off the grid.

        Outside `core` a band may flare and hold anything, so there only the stretch next to the root counts.
        """
        central = (core[0] <= self.grid) & (self.grid <= core[1])
        on_grid = lru_cache(1)(lambda weight: band(self.grid, np.full(len(self.grid), weight)).T)
        inside, beyond = np.empty((2, len(readings), 2))
        open_ended = np.zeros((len(readings), 2), bool)
        for i in np.argsort(weights):
            reading, root, (lower, upper) = readings[i], roots[i], on_grid(weights[i])
            holds = (lower <= reading) & (reading <= upper)
            held, gaps = np.r_[self.grid[holds & central], root], self.grid[~holds]
            below, above = (
                gaps[gaps < held.min()].max(initial=-np.inf),
                gaps[gaps > held.max()].min(initial=np.inf),
            )
            held = np.r_[self.grid[(below < self.grid) & (self.grid < above)], root]
            inside[i] = held.min(), held.max()
            at = np.array(
                [np.searchsorted(self.grid, held.min()) - 1, np.searchsorted(self.grid, held.max(), "right")]
            )
            open_ended[i], beyond[i] = (
                (at < 0) | (at >= len(self.grid)),
                self.grid[np.clip(at, 0, len(self.grid) - 1)],
            )

        def is_beyond(x: Array, at: Array) -> Array:
            low, high = band(x, weights[at // 2]).T
            return (readings[at // 2] < low) | (readings[at // 2] > high)

        if open_ended.any():
            warn(
                BattenWarning(
                    f"For {open_ended.any(axis=1).sum():,} of the readings the interval runs past the end of the "
                    "calibrated range, so it is one-sided: that limit is infinite."
                )
            )
        return np.where(
            open_ended, [-np.inf, np.inf], _narrow(is_beyond, inside.ravel(), beyond.ravel()).reshape(-1, 2)
        )
