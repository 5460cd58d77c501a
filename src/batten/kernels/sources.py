"""Equivalent sources on a line.

The sites of an interval are replaced by a few sources at its Chebyshev nodes, whose loads give the same
sum as the sites' for every polynomial of lower degree than their number.
"""

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from batten.arrays import Array, positive, spans
from batten.kernels.jit import Cube, IntMat, Mat, OutCube, OutMat, Vec, fast_kernel, until_repaid


@fast_kernel
def compress(
    x: Vec, loads: Mat, low: Mat, high: Mat, bounds: IntMat, places: Vec, to_nodes: Mat, sources: OutCube
) -> None:
    """Fill the sources of a tree's upper nodes: the lowest from their sites, the rest from their children."""
    nodes, width, order = sources.shape
    room = max(bounds[nodes // 2, 1], 2 * order)
    t, L, T, moments = np.empty(room), np.empty((width, room)), np.empty((order, room)), np.empty(order)
    for node in range(nodes - 1, 0, -1):
        start, count = bounds[node, 0], bounds[node, 1] - bounds[node, 0]
        if 2 * node >= nodes:
            for r in range(count):
                t[r] = x[start + r] - low[node, 0]
                for c in range(width):
                    L[c, r] = loads[c, start + r]
        else:
            count = 0
            for child in range(2 * node, 2 * node + 2):
                for r in range(order if bounds[child, 1] > bounds[child, 0] else 0):
                    t[count] = (low[child, 0] - low[node, 0]) + (high[child, 0] - low[child, 0]) * places[r]
                    for c in range(width):
                        L[c, count] = sources[child, c, r]
                    count += 1
        length = high[node, 0] - low[node, 0]
        for r in range(count):
            T[0, r], T[1, r] = 1.0, 2 * (t[r] / length) - 1 if length > 0 else 0.0
        for k in range(2, order):
            for r in range(count):
                T[k, r] = 2 * T[1, r] * T[k - 1, r] - T[k - 2, r]
        for c in range(width):
            for k in range(order):
                total = 0.0
                for r in range(count):
                    total += T[k, r] * L[c, r]
                moments[k] = total
            for i in range(order):
                total = 0.0
                for k in range(order):
                    total += to_nodes[i, k] * moments[k]
                sources[node, c, i] = total


BOX_ORDER = 16
_BLOCK = 64


@fast_kernel
def box_moments(x: Vec, a: Vec, y: Vec, centre: float, origin: float, width: float, moments: OutMat) -> None:
    """Add each row's Chebyshev moments of a and of a·(y − centre) to its box, in any row order."""
    T, boxes = np.empty((BOX_ORDER, _BLOCK)), np.empty(_BLOCK, np.uint64)
    for start in range(0, x.shape[0], _BLOCK):
        count, xs = min(_BLOCK, x.shape[0] - start), x[start:]
        for r in range(count):
            place = (xs[r] - origin) / width
            boxes[r], T[0, r], T[1, r] = np.floor(place), 1.0, 2 * (place - np.floor(place)) - 1
        for k in range(2, BOX_ORDER):
            for r in range(count):
                T[k, r] = 2 * T[1, r] * T[k - 1, r] - T[k - 2, r]
        for r in range(count):
            weight, box = a[start + r] if a.shape[0] else 1.0, boxes[r]
            load = weight * (y[start + r] - centre)
            for k in range(BOX_ORDER):
                moments[box, k] += weight * T[k, r]
                moments[box, BOX_ORDER + k] += load * T[k, r]


@fast_kernel
def box_series(x: Vec, origin: float, width: float, series: Cube, out: OutMat) -> None:
    """Evaluate the Chebyshev series (output, box, term) of each row's box; NaN outside the boxes."""
    T, boxes = np.empty((BOX_ORDER, _BLOCK)), np.empty(_BLOCK, np.uint64)
    for start in range(0, x.shape[0], _BLOCK):
        count, xs = min(_BLOCK, x.shape[0] - start), x[start:]
        for r in range(count):
            place = (xs[r] - origin) / width
            served = 0 <= place < series.shape[1]
            boxes[r], T[0, r], T[1, r] = (
                np.floor(place) if served else 0.0,
                1.0,
                2 * (place - np.floor(place)) - 1,
            )
            T[0, r] = 1.0 if served else np.nan
        for k in range(2, BOX_ORDER):
            for r in range(count):
                T[k, r] = 2 * T[1, r] * T[k - 1, r] - T[k - 2, r]
        for j in range(series.shape[0]):
            for r in range(count):
                total, box = 0.0, boxes[r]
                for k in range(BOX_ORDER):
                    total += series[j, box, k] * T[k, r]
                out[start + r, j] = total


@compress.twin(interchangeable=False, bearable=until_repaid(1.0, lambda x, loads, *_: 5e-7 * loads.size))
def _plain_compress(
    x: Array,
    loads: Array,
    low: Array,
    high: Array,
    bounds: Array,
    places: Array,
    to_nodes: Array,
    sources: Array,
) -> None:
    """Each node's sources straight from its sites."""
    for node, (start, stop) in enumerate(bounds[1 : len(sources)].tolist(), 1):
        t = 2 * (x[start:stop] - low[node, 0]) / positive(high[node, 0] - low[node, 0]) - 1
        t *= high[node, 0] > low[node, 0]
        sources[node] = loads[:, start:stop] @ chebvander(t, len(places) - 1) @ to_nodes.T


def _in_boxes(x: Array, origin: float, width: float) -> tuple[Array, Array]:
    """Each row's box, and its Chebyshev terms there."""
    boxes = np.floor(place := (x - origin) / width)
    return boxes, chebvander(2 * (place - boxes) - 1, BOX_ORDER - 1)


@box_moments.twin(interchangeable=False, bearable=until_repaid(1.0, lambda x, *_: 1.5e-7 * len(x)))
def _plain_box_moments(
    x: Array, a: Array, y: Array, centre: float, origin: float, width: float, moments: Array
) -> None:
    for part in spans(len(x), max(8192, len(moments))):
        (boxes, T), weights = _in_boxes(x[part], origin, width), a[part] if len(a) else 1.0
        loads, boxes = T.T * weights, boxes.astype(np.intp)
        for k, load in enumerate([*loads, *(loads * (y[part] - centre))]):
            moments[:, k] += np.bincount(boxes, load, len(moments))


@box_series.twin(interchangeable=False, bearable=until_repaid(1.0, lambda x, *_: 1e-7 * len(x)))
def _plain_box_series(x: Array, origin: float, width: float, series: Array, out: Array) -> None:
    for part in spans(len(x), 8192):
        boxes, T = _in_boxes(x[part], origin, width)
        served = (boxes >= 0) & (boxes < series.shape[1])
        own = series[:, np.where(served, boxes, 0).astype(np.intp)]
        out[part] = np.where(served[:, None], np.einsum("jrk,rk->rj", own, T), np.nan)
