"""Gaussian weights on one predictor, in linear time and without sorting.

Each box, one bandwidth wide, is summarised by equivalent sources at its Chebyshev nodes. The fit is made
at the same nodes and interpolated. A box whose series has not decayed to rounding gets NaN.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from batten import threads
from batten.arrays import Array, spans
from batten.kernels.sources import BOX_ORDER, box_moments, box_series
from batten.kernels.weights import twins_serve
from batten.local.window_fit import GAIN_LIMIT, chebyshev_nodes

_NEIGHBOURS = 12
_PART = 1 << 17
_ROWS_A_BOX = 48
_FEWEST_IN_BOX = 12
_SAMPLE, _STRIDE = 20_000, 16


def _fit_nodes(sources: Array, degree: int, heaviest: float) -> Array:
    """Values and leverages (output, box, node) from the sources (box, a or a·y, node)."""
    places, boxes, p = chebyshev_nodes(BOX_ORDER)[0], len(sources), degree + 1
    padded = np.pad(sources.transpose(1, 0, 2), ((0, 0), (_NEIGHBOURS, _NEIGHBOURS), (0, 0)))
    sums = np.zeros((2, boxes, (2 * p - 1) * BOX_ORDER))
    for offset in range(-_NEIGHBOURS, _NEIGHBOURS + 1):
        gaps = (offset + places[:, None] - places)[:, :, None]
        kernel = np.exp(-0.5 * gaps**2) * gaps ** np.arange(2 * p - 1)
        sums += padded[:, _NEIGHBOURS + offset :][:, :boxes] @ kernel.reshape(BOX_ORDER, -1)
    moments, right = sums.reshape(2, boxes, BOX_ORDER, 2 * p - 1)
    system = moments[..., np.add.outer(np.arange(p), np.arange(p))]
    sizes = np.sqrt(np.abs(moments[..., ::2])) + 1e-150
    scaled = system / sizes[..., None] / sizes[..., None, :]
    sound = (np.linalg.det(scaled) > 10.0 ** -(2 * degree + 1)) & (moments[..., 0] > 1e-6 * heaviest)
    scaled[~sound] = np.eye(p)
    first = np.linalg.solve(scaled, np.eye(p)[0]) / sizes / sizes[..., :1]
    sound &= heaviest * first[..., 0] <= GAIN_LIMIT
    return np.where(
        sound, [(np.where(sound[..., None], first, 0.0) * right[..., :p]).sum(axis=-1), first[..., 0]], np.nan
    )


def _interpolate(nodes: Array, typical: float, queries: Array, origin: float, width: float) -> Array:
    series = nodes @ chebyshev_nodes(BOX_ORDER)[1]
    allowed = np.array([1e-12, 1e-8])[: len(nodes), None] * np.abs(nodes).min(axis=2)
    allowed[0] += 1e-12 * typical
    series[:, ~(np.abs(series[..., -2:]).sum(axis=2) <= allowed).all(axis=0)] = np.nan
    out = np.empty((len(queries), len(nodes)))
    threads.run(
        lambda part: box_series(queries[part], origin, width, series, out[part]), spans(len(queries), _PART)
    )
    return out


def on_lattice(
    x: Array,
    a: Array | None,
    y: Array,
    centre: float,
    typical: float,
    width: float,
    degree: int,
    queries: Array,
    outputs: int,
) -> Array | None:
    """Fit y − centre (and give the leverage as a second output), or None for few rows or too many boxes."""
    origin = float(x.min())
    reach = (float(x.max()) - origin) / width
    if twins_serve(len(x), len(queries)) or not reach * _ROWS_A_BOX < min(len(x), len(queries) + len(x) // 8):
        return None
    moments = np.zeros((int(reach) + 1, 2 * BOX_ORDER))

    def measure(part: slice) -> Array:
        own = np.zeros_like(moments)
        box_moments(x[part], np.empty(0) if a is None else a[part], y[part], centre, origin, width, own)
        return own

    threads.run(measure, spans(len(x), _PART), moments.__iadd__)
    sources = moments.reshape(-1, 2, BOX_ORDER) @ chebyshev_nodes(BOX_ORDER)[1].T
    nodes = _fit_nodes(sources, degree, 1.0 if a is None else float(a.max()))
    return _interpolate(nodes[:outputs], typical, queries, origin, width)


def crowded_stretch(x: Array, width: float) -> tuple[float, float] | None:
    """The stretch about the median in which every box holds several rows, if most rows lie in it."""
    sample = np.sort(x[:: max(len(x) // _SAMPLE, 1)])
    marks = sample[::_STRIDE]
    sparse = np.flatnonzero(np.diff(marks) * _FEWEST_IN_BOX > width * _STRIDE * len(x) / len(sample))
    first = sparse[sparse < len(marks) // 2].max(initial=-1) + 1
    last = sparse[sparse >= len(marks) // 2].min(initial=len(marks) - 1)
    return (float(marks[first]), float(marks[last])) if last - first > 0.8 * len(marks) else None


def on_stretch(
    stretch: tuple[float, float], x: Array, a: Array | None, y: Array, queries: Array, **settings: Any
) -> Array | None:
    """`on_lattice` for the queries within a stretch, and NaN for those in the tails."""
    (low, high), margin = stretch, (_NEIGHBOURS + 1) * settings["width"]
    near = (x > low - margin) & (x < high + margin)
    out = on_lattice(x[near], None if a is None else a[near], y[near], queries=queries, **settings)
    if out is not None:
        out[(queries < low) | (queries > high)] = np.nan
    return out


def remote_stretch(queries: Array, middle: float, width: float) -> tuple[float, float]:
    """The stretch about `middle` that lies twice a window's usual reach from every query."""
    below, above = (
        queries[queries <= middle].max(initial=-np.inf),
        queries[queries > middle].min(initial=np.inf),
    )
    return float(below + 2 * _NEIGHBOURS * width), float(above - 2 * _NEIGHBOURS * width)


def on_busy_boxes(fit: Callable[[Array], Array], typical: float, width: float, queries: Array) -> Array:
    """The same for sorted queries over any range: `fit` at the nodes of only the boxes that hold many."""
    out = np.full((len(queries), 2), np.nan)
    origin = queries[len(queries) // 2]
    place = (queries - origin) / width
    boxes, box_of, counts = np.unique(np.floor(place), return_inverse=True, return_counts=True)
    busy = (counts > _ROWS_A_BOX) & (np.abs(boxes) < 1e12)
    if busy.any():
        starts = origin + width * boxes[busy]
        nodes = fit((starts[:, None] + width * chebyshev_nodes(BOX_ORDER)[0][::-1]).reshape(-1, 1))
        served, slot = busy[box_of], (np.cumsum(busy) - 1)[box_of]
        within = np.clip((queries[served] - starts[slot[served]]) / width, 0, 1 - 1e-10)
        nodes = nodes.T.reshape(2, -1, BOX_ORDER)[..., ::-1]
        out[served] = _interpolate(nodes, typical, slot[served] + within, 0.0, 1.0)
    return out
