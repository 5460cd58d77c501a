"""Choose the fastest exact way to a set of local fits. Queries that a fast path cannot serve get a window fit."""

from functools import cache, partial

import numpy as np

from batten import threads
from batten.arrays import Array, contiguous, spans
from batten.basis.terms import layout
from batten.kernels.sliding import slide
from batten.kernels.sliding_twin import sliding_variances
from batten.kernels.surface import fit_surface
from batten.kernels.weights import twins_serve
from batten.local.boxes import on_busy_boxes, on_lattice
from batten.local.cells import interpolate_cells
from batten.local.sites import Sites, visiting_order
from batten.local.window import KERNELS, Window, term_count
from batten.local.window_fit import GAIN_LIMIT, Loads, fit_each_window, term_table
from batten.values import frozen

LEAST_WORK = 2e5
"""Below this many pairs of a query and a site, fitting each window on its own is quick enough."""

_SHAPES = {"tricube": np.array([1.0, 0, 0, -3, 0, 0, 3, 0, 0, -1]), "epanechnikov": np.array([1.0, 0, -1])}
_MOST_MOMENTS = 3000
_ROUGH_NEIGHBOURS = 300  # enough to tell whether a cell is narrower than its window


@frozen
class LocalValues:
    """For each query: the value, the leverage of a unit weight there, and whether the degree was lowered."""

    value: Array
    leverage: Array
    lowered: Array


@cache
def _pairs(d: int, degree: int) -> Array:
    doubled = layout((max(2 * degree, 1),) * d, 2 * degree, True, False)
    terms = doubled.terms[: term_count(d, degree)]
    return np.array([[doubled.index[tuple(sorted(a + b))] for b in terms] for a in terms], dtype=np.int64)


def _slide(loads: Loads, window: Window, degree: int, queries: Array, radii: Array) -> Array:
    out, x, lengths = np.empty((len(queries), 2)), queries[:, 0], radii * window.scale[0]
    fixed = (loads.sites.points[0], loads.a, loads.ay, _SHAPES[window.kernel], degree, loads.typical)
    heaviest = float(loads.a.max()) / GAIN_LIMIT
    parts = spans(len(x), max(2048, -(-len(x) // (8 if len(x) > 100_000 else 2))))
    threads.run(lambda part: slide(*fixed, heaviest, x[part], lengths[part], out[part]), parts)
    return out


def _surface(loads: Loads, window: Window, degree: int, queries: Array, radii: Array) -> Array:
    sites, d, out = loads.sites, queries.shape[1], np.empty((len(queries), 2))
    tree, windows = sites.tree, np.c_[radii, window.reaches(sites, queries, radii, degree)]
    fixed = (
        sites.points,
        loads.stacked,
        tree.low,
        tree.high,
        tree.bounds,
        window.shrink,
        KERNELS[window.kernel],
    )
    terms = (term_table(d, 2 * degree), _pairs(d, degree), float(loads.a.max()) / GAIN_LIMIT)
    parts = spans(len(queries), int(np.clip(5e7 // (len(sites) * len(terms[0])), 16, 1024)))
    threads.run(lambda part: fit_surface(*fixed, *terms, queries[part], windows[part], out[part]), parts)
    return out


def _boxes(loads: Loads, window: Window, degree: int, queries: Array) -> Array:
    x, width = queries[:, 0], float(window.scale[0])
    y = np.divide(loads.ay, loads.a, out=np.zeros(len(loads.a)), where=loads.a > 0)
    out = on_lattice(loads.sites.points[0], loads.a, y, 0.0, loads.typical, width, degree, x, 2)

    def at_nodes(nodes: Array) -> Array:
        details = fit_each_window(loads, window, degree, nodes, np.ones(len(nodes)))
        return np.c_[np.where(details.lowered, np.nan, details.value), details.leverage]

    return on_busy_boxes(at_nodes, loads.typical, width, x) if out is None else out


def _is_large(sites: Sites, queries: Array) -> bool:
    return len(queries) * len(sites) >= LEAST_WORK and not twins_serve(len(sites), len(queries))


def variances(loads: Loads, window: Window, degree: int, queries: Array, radii: Array) -> Array:
    """Σ load·(K·p)² for the one extra load, at ordered queries. Six digits hold, which serves for a trace."""
    out = np.full(len(queries), np.nan)
    if queries.shape[1] == 1 and window.kernel in _SHAPES and _is_large(loads.sites, queries):
        x, lengths, heaviest = queries[:, 0], radii * window.scale[0], float(loads.a.max()) / GAIN_LIMIT
        fixed = (loads.sites.points[0], loads.a, loads.extra[0], _SHAPES[window.kernel], degree, heaviest)
        parts = spans(len(x), max(20_000, len(x) // 16 + 1))
        out = np.concatenate(
            threads.gather(lambda part: sliding_variances(*fixed, x[part], lengths[part]), parts)
        )
    if len(rest := np.flatnonzero(np.isnan(out))):
        out[rest] = fit_each_window(loads, window, degree, queries[rest], radii[rest]).sums[:, 0]
    return np.maximum(out, 0.0)


def _fast(loads: Loads, window: Window, degree: int, queries: Array, radii: Array) -> Array:
    """Values and leverages, with NaN for every query that no fast path serves."""
    d = queries.shape[1]
    if _is_large(loads.sites, queries):
        if d > 1 and term_count(d, 2 * degree) <= _MOST_MOMENTS:
            return _surface(loads, window, degree, queries, radii)
        if d == 1 and window.kernel in _SHAPES:
            return _slide(loads, window, degree, queries, radii)
        if d == 1 and window.span is None:
            return _boxes(loads, window, degree, queries)
    return np.full((len(queries), 2), np.nan)


def fit_ordered(
    loads: Loads,
    window: Window,
    degree: int,
    queries: Array,
    radii: Array | None = None,
    tolerance: float = 0.0,
) -> LocalValues:
    """Fit at queries in visiting order. A tolerance allows interpolation in several predictors."""
    sites = loads.sites
    interpolated = tolerance > 0 and queries.shape[1] > 1
    if interpolated:

        def exact(points: Array) -> Array:
            ordered, back = in_visiting_order(points, window)
            fitted = fit_ordered(loads, window, degree, ordered)
            return np.c_[np.where(fitted.lowered, np.nan, fitted.value), fitted.leverage][back]

        step = max(int((window.span or 0) * len(sites) / _ROUGH_NEIGHBOURS), 1)
        few = sites if step == 1 else Sites(sites.X[::step], sites.weights[::step] * step, window.shrink)
        out = interpolate_cells(exact, partial(window.radii, few), queries, window.shrink, tolerance)
    else:
        radii = window.radii(sites, queries) if radii is None else radii
        out = _fast(loads, window, degree, queries, radii)
    value, leverage, lowered = out[:, 0], out[:, 1], np.zeros(len(queries), bool)
    rest = np.flatnonzero(~np.isfinite(value))
    if len(rest):
        left = contiguous(queries[rest])
        mended = (
            fit_ordered(loads, window, degree, left)
            if radii is None or interpolated
            else fit_each_window(loads, window, degree, left, radii[rest])
        )
        value[rest], leverage[rest], lowered[rest] = mended.value, mended.leverage, mended.lowered
    return LocalValues(value, leverage, lowered)


def in_visiting_order(queries: Array, window: Window) -> tuple[Array, Array | slice]:
    """Return the queries in visiting order, and the index that restores theirs."""
    order = visiting_order(queries, window.shrink)
    if order is None:
        return contiguous(queries), slice(None)
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    return contiguous(queries.take(order, axis=0)), back
