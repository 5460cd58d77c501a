"""The distance from each query at which the sites' weight first adds up to a target."""

import numpy as np

from batten.arrays import Array, spans
from batten.kernels.jit import IntMat, Mat, OutVec, Vec, fast_helper, helper, kernel, until_repaid
from batten.kernels.vectors import widest_vectors
from batten.kernels.weights import box_distances, twins_serve

_RUN = 128  # sites that are measured rather than split further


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


@fast_helper
def _add_sites(
    points: Array,
    weights: Array,
    start: int,
    size: int,
    queries: Array,
    q: int,
    shrink: Array,
    shell: Array,
    count: int,
) -> None:
    """Append some sites' squared distances and weights to the shell."""
    widest_vectors()
    at, source = np.uint64(count), np.uint64(start)
    for r in range(np.uint64(size)):
        shell[0, at + r], shell[1, at + r] = 0.0, weights[source + r]
    for j in range(points.shape[0]):
        origin, factor = queries[q, j], shrink[j]
        for r in range(np.uint64(size)):
            shell[0, at + r] += ((points[j, source + r] - origin) * factor) ** 2


@fast_helper
def _weight_within(shell: Array, count: int, near: float, far: float) -> tuple[float, float]:
    widest_vectors()
    first, second = 0.0, 0.0
    for i in range(count):
        square, weight = shell[0, i], shell[1, i]
        first, second = (
            first + (weight if square <= near else 0.0),
            second + (weight if square <= far else 0.0),
        )
    return first, second


@helper
def _select(shell: Array, count: int, target: float, low: float, high: float) -> float:
    """The least value at which the weights reach the target, which lies in (low, high].

    Weighing a guess costs far less than moving values, so the bracket is narrowed before any are moved.
    """
    below, upto = _weight_within(shell, count, low, high)
    for _ in range(3 + (count > 5000) if below < target <= upto else 0):
        guess, step = low + (high - low) * (target - below) / (upto - below), (high - low) / 12
        near, far = max(guess - step, low), min(guess + step, high)
        first, second = _weight_within(shell, count, near, far)
        if target <= first:
            high, upto = near, first
        elif target <= second:
            low, below, high, upto = near, first, far, second
        else:
            low, below = far, second
    target, kept = target - below, 0
    for i in range(count):
        if (shell[0, i] > low) & (shell[0, i] <= high):
            shell[0, kept], shell[1, kept] = shell[0, i], shell[1, i]
            kept += 1
    while kept:  # quickselect
        pivot, less, same = shell[0, kept // 2], 0.0, 0.0
        for i in range(kept):
            less, same = (
                less + shell[1, i] * (shell[0, i] < pivot),
                same + shell[1, i] * (shell[0, i] == pivot),
            )
        if less < target <= less + same:
            return pivot
        side, count, kept, high = 1.0 if target > less else -1.0, kept, 0, pivot
        target -= (less + same) * (side > 0)
        for i in range(count):
            shell[0, kept], shell[1, kept] = shell[0, i], shell[1, i]
            kept += side * shell[0, i] > side * pivot
    return high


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
    shell, stack = np.empty((2, n + 1)), np.empty(128, np.int64)
    for q in range(queries.shape[0]):
        inner, outer = -1e-300, box_distances(low, high, 1, queries, q, shrink)[1] * (1 + 1e-9)
        if q:
            step = 0.0
            for j in range(d):
                step += ((queries[q, j] - queries[q - 1, j]) * shrink[j]) ** 2
            step = np.sqrt(step) * (1 + 1e-9) + 1e-9 * out[q - 1]
            inner = (out[q - 1] - step) ** 2 if out[q - 1] > step else inner
            outer = min(outer, (out[q - 1] + step) ** 2)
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
            elif size > _RUN and (near < inner or far > outer):
                stack[depth], stack[depth + 1] = 2 * node + 1, 2 * node
                depth += 2
            else:
                _add_sites(points, weights, start, size, queries, q, shrink, shell, count)
                count += size
        out[q] = np.sqrt(_select(shell, count, target - inside, inner, outer))


@line_radii.twin(
    lambda x, running, target, queries, out: twins_serve(len(x), len(queries)),
    interchangeable=False,
    bearable=until_repaid(1.0, lambda x, *rest: 5e-8 * (len(x) + len(rest[-1]))),
)
def _plain_line_radii(x: Array, running: Array, target: float, queries: Array, out: Array) -> None:
    """Find the shortest run from each site that holds the target; the best is next to the one centred on the query."""
    last = np.maximum(np.searchsorted(running, running[:-1] + target) - 1, np.arange(len(x)))
    last[0] = min(last[0], len(x) - 1)
    starts, ends = x[last < len(x)], x[last[last < len(x)]]
    near = np.searchsorted(starts / 2 + ends / 2, queries) + np.arange(-2, 2)[:, None]
    out[:] = np.maximum(queries - starts.take(near, mode="clip"), ends.take(near, mode="clip") - queries).min(
        axis=0
    )


@tree_radii.twin(
    lambda points, *rest: twins_serve(points.shape[1], len(rest[-1])),
    interchangeable=False,
    bearable=until_repaid(1.0, lambda points, *rest: 5e-8 * points.shape[1] * len(rest[-1])),
)
def _plain_tree_radii(
    points: Array, weights: Array, running: Array, low: Array, high: Array, bounds: Array, shrink: Array,
    target: float, queries: Array, out: Array,
) -> None:  # fmt: skip
    n = points.shape[1]
    for part in spans(len(queries), max(32_768 // n, 1)):
        squares = np.square((points[:, None] - queries[part].T[:, :, None]) * shrink[:, None, None]).sum(
            axis=0
        )
        order, each = np.argsort(squares, axis=1), np.arange(len(squares))
        reached = np.minimum((np.cumsum(weights[order], axis=1) < target).sum(axis=1), n - 1)
        out[part] = np.sqrt(squares[each, order[each, reached]])
