"""The NumPy twin of `sliding.slide`, and by the same method the variances of its fits.

Queries that lie close together and have like radii share a frame, in which t is measured. The sums over a
half-window are then differences of cumulative sums along the frame's sites.
"""

from collections.abc import Iterator

import numpy as np

from batten.arrays import Array
from batten.values import frozen

_BATCH_CELLS = 1 << 15


@frozen
class _Frames:
    """Some frames' sites and their t, frames by sites. For each of their `queries`: its own t, its radius in t, and
    the flat places in the cumulative sums at which its window starts, passes it and ends."""

    sites: Array
    t: Array
    queries: Array
    at: Array
    radii: Array
    edges: Array

    def cumulative(self, values: Array) -> Array:
        sums = np.zeros((len(values), values.shape[1] + 1))
        np.cumsum(values, axis=1, out=sums[:, 1:])
        return sums.take(self.edges)

    def weights(self, shape: Array) -> Array:
        """The coefficients of K((t − t₀)/h): powers of t by sides by queries."""
        W, factor = np.empty((len(shape), 2, len(self.at))), np.array([[-1.0], [1.0]]) / self.radii
        power = np.ones(factor.shape)
        for k, coefficient in enumerate(shape):
            W[k], power = coefficient * power, power * factor
        for i in range(len(shape) - 1):
            for k in range(len(shape) - 2, i - 1, -1):
                W[k] -= self.at * W[k + 1]
        return W

    def moments(self, load: Array, W: Array, count: int) -> Array:
        """Σ load·K·tʲ for each j below `count`."""
        terms, halves = load[self.sites], np.empty((len(W) + count - 1, *W.shape[1:]))
        for half in halves:
            sums = self.cumulative(terms)
            np.subtract(sums[1:], sums[:2], out=half)
            terms *= self.t
        return np.array([np.einsum("ksq,ksq->q", W, halves[j : j + len(W)]) for j in range(count)])


def _frames(x: Array, queries: Array, radii: Array) -> Iterator[_Frames]:
    """Within a frame the radii lie between 0.75 and 1.33, and the queries between −0.3 and 0.3."""
    left, middle, right = (np.searchsorted(x, queries + side * radii) for side in (-1, 0, 1))
    left += queries - x.take(left, mode="clip") >= radii
    right += x.take(right, mode="clip") - queries < radii
    edges = np.minimum([left, middle, right], len(x))
    order = np.flatnonzero((edges[0] < edges[2]) & (radii > 0))
    if not len(order):
        return
    units = np.exp2(0.8 * np.round(np.log2(radii[order]) / 0.8))
    ranks = np.argsort(units, kind="stable")
    order, units = order[ranks], units[ranks]
    where, edges = queries[order], edges[:, order]
    cells = np.floor((where - where[len(where) // 2]) / (0.6 * units))
    starts = np.flatnonzero(np.r_[True, (units[1:] != units[:-1]) | (cells[1:] != cells[:-1])])
    stops = np.r_[starts[1:], len(order)]
    low, high = np.minimum.reduceat(edges[0], starts), np.maximum.reduceat(edges[2], starts)
    centres, first = where[starts] / 2 + where[stops - 1] / 2, 0
    while first < len(starts):
        longest = np.maximum.accumulate(high[first:][:4096] - low[first:][:4096])
        count = max(int(np.count_nonzero(longest * np.arange(1, len(longest) + 1) <= _BATCH_CELLS)), 1)
        own, length = slice(first, first + count), longest[count - 1]
        part, frame = slice(starts[first], stops[own][-1]), np.arange(count).repeat(stops[own] - starts[own])
        sites = np.minimum(low[own, None] + np.arange(length), high[own, None] - 1)
        yield _Frames(
            sites,
            (x[sites] - centres[own, None]) / units[starts[own], None],
            order[part],
            (where[part] - centres[own][frame]) / units[part],
            radii[order[part]] / units[part],
            edges[:, part] + (frame * (length + 1) - low[own][frame]),
        )
        first += count


def _solved(moments: Array, least: Array, *rights: Array) -> Array:
    """Solve each query's normal equation by Gauss–Jordan elimination. A pivot under `least` gives NaN."""
    p = len(rights[0])
    system = np.array([[*moments[i : i + p], *(right[i] for right in rights)] for i in range(p)])
    for j in range(p):
        row = system[j, j:] / np.where(system[j, j] > least, system[j, j], np.nan)
        system[:, j:] -= system[:, j, None] * row
        system[j, j:] = row
    return system[:, p:].swapaxes(0, 1)


def plain_slide(
    x: Array, a: Array, b: Array, shape: Array, degree: int, typical: float, heaviest: float,
    queries: Array, radii: Array, out: Array,
) -> None:  # fmt: skip
    out[:] = np.nan
    for frames in _frames(x, queries, radii):
        W, terms = frames.weights(shape), np.vander(frames.at, degree + 1, increasing=True).T
        mass, size = (frames.cumulative(np.abs(load[frames.sites]))[2] for load in (a, b))
        right = frames.moments(b, W, degree + 1)
        theta, u = _solved(frames.moments(a, W, 2 * degree + 1), 1e-7 * mass, right, terms)
        value, leverage, gain = (theta * terms).sum(axis=0), (u * terms).sum(axis=0), np.abs(u).sum(axis=0)
        sound = gain * (mass * np.abs(theta).sum(axis=0) + size) <= 2e3 * (np.abs(value) + typical)
        sound &= (gain * mass < 1e4) & (heaviest * leverage <= 1.0)
        out[frames.queries, 0], out[frames.queries, 1] = np.where(sound, value, np.nan), leverage


def sliding_variances(
    x: Array, a: Array, c: Array, shape: Array, degree: int, heaviest: float, queries: Array, radii: Array
) -> Array:
    """Σ c·(K·p)² to six digits or more, where l = a·K·p is the equivalent kernel; NaN where fewer may hold."""
    out = np.full(len(queries), np.nan)
    with np.errstate(all="ignore"):
        for frames in _frames(x, queries, radii):
            terms = np.vander(frames.at, degree + 1, increasing=True).T
            mass, size = (frames.cumulative(load[frames.sites])[2] for load in (a, c))
            (u,) = _solved(frames.moments(a, frames.weights(shape), 2 * degree + 1), 1e-7 * mass, terms)
            squared = frames.moments(c, frames.weights(np.convolve(shape, shape)), 2 * degree + 1)
            found = sum(u[i] * (u * squared[i : i + len(u)]).sum(axis=0) for i in range(len(u)))
            sound = np.abs(u).sum(axis=0) ** 2 * size < 1e5 * found
            sound &= heaviest * (u * terms).sum(axis=0) <= 1.0
            out[frames.queries] = np.where(sound, found, np.nan)
    return out
