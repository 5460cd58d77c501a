"""The distance from each query at which the sites' weight first adds up to a target."""

import numpy as np

from batten.arrays import Array
from batten.kernels.jit import IntMat, Mat, OutVec, Vec, helper, kernel
from batten.kernels.weights import box_distances

_BINS = 64


@kernel
def line_radii(x: Vec, running: Vec, target: float, queries: Vec, out: OutVec) -> None:
    """For sorted sites and queries. Slide the shortest run of sites that holds the target weight."""
    first, last, n = 0, 0, x.shape[0]
    while last < n - 1 and running[last + 1] < target:
        last += 1
    next_last = last
    for q in range(queries.shape[0]):
        radius = max(queries[q] - x[first], x[last] - queries[q])
        while first + 1 < n:
            next_last = max(next_last, first + 1)
            while next_last < n and running[next_last + 1] - running[first + 1] < target:
                next_last += 1
            if next_last == n:
                break
            moved = max(queries[q] - x[first + 1], x[next_last] - queries[q])
            if moved > radius:
                break
            first, last, radius = first + 1, next_last, moved
        out[q] = radius


@helper
def _select(
    values: Array, weights: Array, count: int, target: float, least: float, most: float, bins: Array
) -> float:
    """The least value at which the weights reach the target, by ever finer histograms.

    `least` and `most` bound the values, if they are finite.
    """
    while True:
        if not 0 < (_BINS - 0.5) / (most - least) < np.inf:
            least, most = np.inf, -np.inf
            for i in range(count):
                least, most = min(least, values[i]), max(most, values[i])
        per_bin = (_BINS - 0.5) / (most - least)
        if not 0 < per_bin < np.inf:
            return most
        for b in range(_BINS):
            bins[b] = 0.0
        for i in range(count):
            bins[np.uint64(int((values[i] - least) * per_bin))] += weights[i]
        found = 0
        top = _BINS - 1
        while top and bins[top] == 0:
            top -= 1
        while found < top and (bins[found] < target or bins[found] == 0):
            target -= bins[found]
            found += 1
        kept = 0
        for i in range(count):
            if int((values[i] - least) * per_bin) == found:
                values[kept], weights[kept] = values[i], weights[i]
                kept += 1
        count, most = kept, np.inf


@kernel
def tree_radii(
    points: Mat,
    weights: Vec,
    running: Vec,
    low: Mat,
    high: Mat,
    bounds: IntMat,
    shrink: Vec,
    target: float,
    queries: Mat,
    out: OutVec,
) -> None:
    """A radius differs from the previous query's by at most their distance, so only a shell is searched."""
    d, n = points.shape
    shell, shell_weights, squares = (
        np.empty(n + 1),
        np.empty(n + 1),
        np.empty(bounds[bounds.shape[0] // 2, 1]),
    )
    stack, bins = np.empty(128, np.int64), np.empty(_BINS)
    for q in range(queries.shape[0]):
        inner, outer = 0.0, np.inf
        if q:
            step = 0.0
            for j in range(d):
                step += ((queries[q, j] - queries[q - 1, j]) * shrink[j]) ** 2
            step = np.sqrt(step) * (1 + 1e-9) + 1e-9 * out[q - 1]
            inner, outer = max(out[q - 1] - step, 0.0) ** 2, (out[q - 1] + step) ** 2
        inside, count, depth = 0.0, 0, 1
        stack[0] = 1
        while depth:
            depth -= 1
            node = stack[depth]
            start, size = bounds[node, 0], bounds[node, 1] - bounds[node, 0]
            near, far = box_distances(low, high, node, queries, q, shrink)
            if size == 0 or near > outer:
                continue
            if far < inner:
                inside += running[start + size] - running[start]
            elif 2 * node < bounds.shape[0]:
                stack[depth], stack[depth + 1] = 2 * node + 1, 2 * node
                depth += 2
            else:
                for r in range(size):
                    squares[r] = 0.0
                for j in range(d):
                    row, origin, factor = points[j, start:], queries[q, j], shrink[j]
                    for r in range(size):
                        squares[r] += ((row[r] - origin) * factor) ** 2
                own, nearer = weights[start:], 0.0
                for r in range(size):
                    square, weight, at = squares[r], own[r], np.uint64(count)
                    shell[at], shell_weights[at] = square, weight
                    nearer += weight if square < inner else 0.0
                    count += (square >= inner) & (square <= outer)
                inside += nearer
        out[q] = (
            np.sqrt(_select(shell, shell_weights, count, target - inside, inner, outer, bins))
            if count
            else out[q - 1]
        )
