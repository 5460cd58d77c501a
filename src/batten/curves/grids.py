"""Starts for the catalogue's shape parameters, read from the data. Each function gives one array for each."""

import numpy as np

from batten.arrays import Array
from batten.curves.periodogram import peaks

Grid = tuple[Array, ...]


def _cross(*axes: Array) -> Grid:
    """Every combination."""
    places = np.indices([len(axis) for axis in axes]).reshape(len(axes), -1)
    return tuple(axis[place] for axis, place in zip(axes, places, strict=True))


def _geometric(low: float, high: float, count: int) -> Array:
    return low * (high / low) ** (np.arange(count) / (count - 1))


def _quantiles(x: Array, count: int) -> Array:
    """Evenly spaced in rank, with both ends."""
    ordered = np.sort(x[:: len(x) // 2000 + 1])
    found = ordered[np.arange(count) * (len(ordered) - 1) // (count - 1)]
    found[0], found[-1] = x.min(), x.max()
    return found


def _span(x: Array) -> float:
    return float(x.max() - x.min())


def _rates(x: Array, count: int) -> Array:
    """From a tenth of a decay across the range, to a few before the second value."""
    least = x.min()
    return _geometric(0.1 / (x.max() - least), 3 / (x[x > least].min() - least), count)


def _doses(x: Array, count: int) -> Array:
    found = _quantiles(x[x > 0], count)
    found[0], found[-1] = found[0] / 2, found[-1] * 2
    return found


_STEEPNESS = np.array([0.1, 0.3, 0.6, 1.0, 1.5, 2.2, 3.2, 5.0, 8.0, 14.0, 30.0])
_SIGNED = np.concatenate([_STEEPNESS, -_STEEPNESS])


def exponent(x: Array, y: Array) -> Grid:
    return (_SIGNED / min(np.log(x.max() / x[x > 0].min()), 2.0),)


def signed_rate(x: Array, y: Array) -> Grid:
    rates = _rates(x, 14)
    return (np.concatenate([rates, -rates]),)


def rate(x: Array, y: Array) -> Grid:
    return (_rates(x, 20),)


def two_rates(x: Array, y: Array) -> Grid:
    fast, slow = _cross(*[_rates(x, 11)] * 2)
    return fast[fast > slow], slow[fast > slow]


def energy(x: Array, y: Array) -> Grid:
    return (8.3 * _SIGNED / (1 / x.min() - 1 / x.max()),)


def half_dose(x: Array, y: Array) -> Grid:
    return (_geometric(x[x > 0].min() / 4, x.max() * 10, 20),)


def dose_response(x: Array, y: Array) -> Grid:
    return _cross(_doses(x, 9), np.array([0.6, 1.3, 3.0, 8.0]))


def skewed_dose_response(x: Array, y: Array) -> Grid:
    return _cross(_doses(x, 8), np.array([0.8, 2.0, 5.0]), np.array([0.5, 1.5]))


def step(x: Array, y: Array) -> Grid:
    """A rate and the place of the turn."""
    return _cross(np.array([2.0, 5.0, 12.0, 35.0]) / _span(x), _quantiles(x, 9))


def blurred_step(x: Array, y: Array) -> Grid:
    """A width and the place of the turn."""
    rates, places = step(x, y)
    return 1.7 / rates, places


def signed_step(x: Array, y: Array) -> Grid:
    return _cross(np.array([3.0, 8.0, 25.0, -3.0, -8.0, -25.0]) / _span(x), _quantiles(x, 8))


def peak(x: Array, y: Array) -> Grid:
    """Broad peaks and dips anywhere, and those of any width at the highest and lowest rows."""
    span = _span(x)
    broad = _cross(x.min() + span * np.arange(11) / 10, span * np.array([0.06, 0.2]))
    sharp = _cross(x[[y.argmax(), y.argmin()]], _geometric(span / min(2 * len(x), 2000), 0.4 * span, 8))
    return tuple(map(np.concatenate, zip(broad, sharp, strict=True)))


def wave(x: Array, y: Array) -> Grid:
    cycles, phases = peaks(x, y, 3)
    periods = _span(x) / cycles
    return periods, phases - 2 * np.pi * x.min() / periods


def fading_wave(x: Array, y: Array) -> Grid:
    """The waves of all the rows, and those of the first third, which a quick decay leaves."""
    early = x <= x.min() + _span(x) / 3
    found = [wave(x, y), *([wave(x[early], y[early])] if len(np.unique(x[early])) > 5 else [])]
    periods, phases = map(np.concatenate, zip(*found, strict=True))
    rates, at = _cross(np.array([0.5, 2.5, 7.0, 18.0]) / _span(x), np.arange(len(periods)))
    return rates, periods[at], phases[at]


def knot(x: Array, y: Array) -> Grid:
    """Between each pair of neighbours, since the RSS has a corner at every row."""
    levels = np.unique(x if len(x) <= 100 else _quantiles(x, 100))
    middles = (levels[1:] + levels[:-1]) / 2
    return (middles[1:-1] if len(middles) > 2 else middles,)
