"""The weight that a local fit gives a row, and distances to the boxes of a tree."""

import numpy as np

from batten.arrays import Array
from batten.kernels.jit import OutVec, fast_helper, helper, kernel
from batten.kernels.vectors import widest_vectors

TRICUBE, EPANECHNIKOV, GAUSSIAN, FLAT = 0, 1, 2, 3

EDGE = 1 - 2e-12
"""Squared distances above this share of the squared radius lie on the window's edge, up to rounding."""


@helper
def _decay(x: float) -> float:
    """exp(−x) for x ≥ 0, in a form that vectorises. It is 0 where that would be subnormal."""
    halvings = np.floor(min(x, 708.0) * 1.4426950408889634 + 0.5)
    r = (halvings * 0.6931471803691238 - x) + halvings * 1.9082149292705877e-10
    tail = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600))))
    series = 1 + r * (
        1
        + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * tail))))))
    )
    power = np.int64((1023 - np.int64(halvings)) << 52).view(np.float64)
    return series * power if x < 708.0 else 0.0


@helper
def weigh(kind: int, values: Array, count: int, nearest: float) -> None:
    """Turn squared distances, in radii, into weights. Gaussian ones are relative to `nearest`'s."""
    widest_vectors()
    if kind == TRICUBE:
        for r in range(count):
            rest = 1.0 - values[r] * np.sqrt(values[r])
            values[r] = rest * rest * rest if values[r] < EDGE else 0.0
    elif kind == GAUSSIAN:
        for r in range(count):
            values[r] = _decay(0.5 * max(values[r] - nearest, 0.0))
    else:
        for r in range(count):
            values[r] = (1.0 - values[r] if kind == EPANECHNIKOV else 1.0) if values[r] < EDGE else 0.0


@kernel
def weigh_all(kind: int, values: OutVec, nearest: float) -> None:
    weigh(kind, values, values.shape[0], nearest)


@fast_helper
def box_distances(
    low: Array, high: Array, node: int, queries: Array, q: int, shrink: Array
) -> tuple[float, float]:
    """The least and the greatest squared distance from a query to a node's box."""
    near, far = 0.0, 0.0
    for j in range(shrink.shape[0]):
        below, above = (low[node, j] - queries[q, j]) * shrink[j], (queries[q, j] - high[node, j]) * shrink[j]
        near += max(max(below, above), 0.0) ** 2
        far += min(below, above) ** 2
    return near, far
