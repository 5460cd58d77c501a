"""The weight that a local fit gives a row, and distances to the boxes of a tree."""

import numpy as np

from batten.arrays import Array
from batten.kernels.jit import OutVec, fast_helper, helper, kernel, policy
from batten.kernels.vectors import widest_vectors

TRICUBE, EPANECHNIKOV, GAUSSIAN, FLAT = 0, 1, 2, 3

EDGE = 1 - 2e-12
"""Squared distances above this share of the squared radius lie on the window's edge, up to rounding."""


def twins_serve(sites: int, queries: int) -> bool:
    """Whether a local fit is small enough for the twins, which measure every pair of a site and a query."""
    return policy.use_twins and sites <= 600 and sites * queries <= 1_200_000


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
    """Turn squared distances, in radii, into weights.

    Where `nearest` lies beyond the radius, Gaussian weights are relative to its own, so that they cannot all vanish.
    """
    widest_vectors()
    nearest = nearest if nearest > 1.0 else 0.0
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


def plain_weights(kind: int, squares: Array, nearest: Array | float) -> Array:
    """`weigh` on an array of any shape."""
    if kind == GAUSSIAN:
        exponents = 0.5 * np.maximum(squares - np.where(nearest > 1.0, nearest, 0.0), 0.0)
        return np.exp(-np.minimum(exponents, 708.0)) * (exponents < 708.0)
    inside = squares < EDGE
    if kind == FLAT:
        return inside.astype(np.float64)
    rest = np.where(inside, 1.0 - (squares * np.sqrt(squares) if kind == TRICUBE else squares), 0.0)
    return rest * rest * rest if kind == TRICUBE else rest


@weigh_all.twin(lambda *_: True, interchangeable=False)
def _plain_weigh_all(kind: int, values: Array, nearest: float) -> None:
    values[:] = plain_weights(kind, values, nearest)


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
