"""Read a one-input curve backwards: from a measured y to x, with an interval."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from batten.arrays import Array
from batten.errors import BattenWarning, InputError, warn

Curve = Callable[[Array], Array]
Band = Callable[[Array, Array], Array]
"""The limits, of shape (n, 2), at each x for an observation of each weight."""

_HALVINGS = 60


def _bisect(is_beyond: Callable[[Array], Array], inside: Array, beyond: Array) -> Array:
    """Narrow each pair to the point at which `is_beyond` turns true."""
    for _ in range(_HALVINGS):
        middle = inside / 2 + beyond / 2
        crossed = is_beyond(middle)
        inside, beyond = np.where(crossed, inside, middle), np.where(crossed, middle, beyond)
    return inside / 2 + beyond / 2


@dataclass(frozen=True)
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

    def solve(self, readings: Array) -> Array:
        """The one x for each reading. No solution, or several, is an error that lists what there is."""
        grid, values = self._with_turns()
        rounding = 1e-12 * np.ptp(values) + 1e-15 * np.abs(values).max()
        starts, ends = np.empty(len(readings)), np.empty(len(readings))
        for i, reading in enumerate(readings):
            sides = np.sign(np.where(np.abs(values - reading) <= rounding, 0.0, values - reading))
            crossings, touches = np.flatnonzero(sides[1:] * sides[:-1] < 0), np.flatnonzero(sides == 0)
            if len(touches) and grid[touches[-1]] - grid[touches[0]] <= 1e-5 * np.ptp(grid):
                touches = touches[[np.abs(values[touches] - reading).argmin()]]
            left, right = np.r_[grid[crossings], grid[touches]], np.r_[grid[crossings + 1], grid[touches]]
            if not len(left):
                raise InputError(
                    f"There is no solution for y = {reading:.10g}: over the data's range the curve runs from "
                    f"{values.min():.6g} to {values.max():.6g}. Calibrate over a range that covers this reading."
                )
            if len(left) > 1:
                roots = np.sort(self._roots(np.full(len(left), reading), left, right))
                raise InputError(
                    f"There are several solutions for y = {reading:.10g}: x = "
                    f"{', '.join(f'{x:.10g}' for x in roots[:6])}"
                    f"{' and more' * (len(roots) > 6)}. Choose a stretch with between=(low, high)."
                )
            starts[i], ends[i] = left[0], right[0]
        return self._roots(readings, starts, ends)

    def _roots(self, readings: Array, left: Array, right: Array) -> Array:
        side = np.sign(self.curve(left) - readings)
        return _bisect(lambda x: np.sign(self.curve(x) - readings) != side, left, right)

    def limits(self, band: Band, readings: Array, roots: Array, weights: Array) -> Array:
        """The least and greatest x whose band holds the reading; infinite where that runs off the data."""
        on_grid = lru_cache(1)(lambda weight: band(self.grid, np.full(len(self.grid), weight)).T)
        inside, beyond = np.empty((2, len(readings), 2))
        open_ended = np.zeros((len(readings), 2), bool)
        for i in np.argsort(weights):
            reading, root, (lower, upper) = readings[i], roots[i], on_grid(weights[i])
            held = np.r_[self.grid[(lower <= reading) & (reading <= upper)], root]
            inside[i] = held.min(), held.max()
            at = np.array(
                [np.searchsorted(self.grid, held.min()) - 1, np.searchsorted(self.grid, held.max(), "right")]
            )
            open_ended[i], beyond[i] = (
                (at < 0) | (at >= len(self.grid)),
                self.grid[np.clip(at, 0, len(self.grid) - 1)],
            )
        both = np.repeat(readings, 2)

        def is_beyond(x: Array) -> Array:
            low, high = band(x, np.repeat(weights, 2)).T
            return (both < low) | (both > high)

        if open_ended.any():
            warn(
                BattenWarning(
                    f"For {open_ended.any(axis=1).sum():,} of the readings the interval runs past the end of the "
                    "calibrated range, so it is one-sided: that limit is infinite."
                )
            )
        return np.where(
            open_ended, [-np.inf, np.inf], _bisect(is_beyond, inside.ravel(), beyond.ravel()).reshape(-1, 2)
        )
