"""Error-controlled interpolation in several predictors.

The fit is made exactly on a small grid in each cell of queries, and at some of the queries as probes.
A cell is split until it is narrower than the window and its probes are well within the tolerance.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from batten.arrays import Array, positive

_NODES = np.array([-1.0, -0.5, 0.5, 1.0])
_TO_POWERS = np.linalg.inv(np.vander(_NODES, increasing=True))
_PROBES = 10
_MARGIN = 4.0


def _interpolate(values: Array, t: Array) -> Array:
    """Evaluate the tensor cubic through `values` (grid point by output) at points of [−1, 1]ᵈ."""
    weights = np.ones((len(t), 1))
    for axis in t.T:
        own = np.vander(axis, len(_NODES), increasing=True) @ _TO_POWERS
        weights = (weights[:, :, None] * own[:, None, :]).reshape(len(t), -1)
    return weights @ values


def interpolate_cells(
    fit: Callable[[Array], Array],
    radii: Callable[[Array], Array],
    queries: Array,
    shrink: Array,
    tolerance: float,
) -> Array:
    """Return the value and the leverage at each query, or NaN where an exact fit is cheaper or safer.

    `fit` gives the exact value (NaN for a degenerate window) and the leverage at any points.
    """
    d = queries.shape[1]
    out, cost = np.full((len(queries), 2), np.nan), len(_NODES) ** d + _PROBES
    if len(queries) < 4 * cost:
        return out
    grid, columns = np.array(list(product(_NODES, repeat=d))), np.ascontiguousarray(queries.T)
    cells, rng = [np.arange(len(queries))], np.random.default_rng(0)
    widest = [np.inf]
    while cells:
        held = [columns.take(cell, axis=1) for cell in cells]
        lows, highs = (np.array([extreme(own, axis=1) for own in held]) for extreme in (np.min, np.max))
        middles, halves = lows / 2 + highs / 2, highs / 2 - lows / 2
        widths = np.linalg.norm(halves * shrink, axis=1)
        allowed = np.minimum(widest, 0.5 * radii(middles))
        narrow = widths <= allowed
        probes = {i: rng.choice(cells[i], _PROBES, replace=False) for i in np.flatnonzero(narrow).tolist()}
        points = [np.vstack([middles[i] + halves[i] * grid, queries[at]]) for i, at in probes.items()]
        exact = dict(zip(probes, fit(np.vstack(points)).reshape(-1, cost, 2), strict=True)) if points else {}
        smaller, widest = [], []
        for i, cell in enumerate(cells):
            if narrow[i]:
                values, truth = exact[i][: len(grid)], exact[i][len(grid) :]
                t = (queries[probes[i]] - middles[i]) / positive(halves[i])
                excess = np.abs(_interpolate(values, t) - truth)[:, 0].max() * _MARGIN / tolerance
                if excess <= 1:
                    for part in np.array_split(cell, -(-len(cell) * len(grid) // 1_000_000)):
                        out[part] = _interpolate(values, (queries[part] - middles[i]) / positive(halves[i]))
                    continue
                allowed[i] = widths[i] * np.fmax(excess**-0.25, 0.45)  # a cubic's error goes as width⁴
            axis = int(np.argmax(halves[i] * shrink))
            lower = held[i][axis] <= middles[i, axis]
            smaller += [half for half in (cell[lower], cell[~lower]) if 2 * cost < len(half) < len(cell)]
            widest += [allowed[i]] * (len(smaller) - len(widest))
        cells = smaller
    return out
