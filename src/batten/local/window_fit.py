"""Fit each window by orthogonalisation, and widen the windows that hold too few rows."""

from functools import cache, cached_property

import numpy as np

from batten import threads
from batten.arrays import Array, contiguous, spans
from batten.basis.terms import layout
from batten.kernels.sources import compress
from batten.kernels.weights import FLAT
from batten.kernels.window_fit import fit_windows
from batten.kernels.window_twin import CANCELLED, EMPTY, FULL, LOWERED, STARVED
from batten.local.sites import Sites
from batten.local.window import KERNELS, Window
from batten.values import frozen

GAIN_LIMIT = 10.0
"""The Σ l² up to which any fit stands: it is then at most about 3 times as noisy as one site."""

_SOURCES = 28  # exact for the squared tricube kernel times a squared quartic
_WIDENINGS = 80


@cache
def chebyshev_nodes(order: int) -> tuple[Array, Array]:
    """Nodes on [0, 1], and the matrix (node by term) between values there and a Chebyshev series."""
    angles = np.pi * (np.arange(order) + 0.5) / order
    matrix = np.cos(np.outer(angles, np.arange(order))) * (2 / order)
    matrix[:, 0] /= 2
    return (1 + np.cos(angles)) / 2, matrix


@cache
def term_table(d: int, degree: int) -> Array:
    """Each monomial's parent, the axis that extends the parent, and its first child (0 for none)."""
    terms = layout((max(degree, 1),) * d, degree, True, False)
    table = np.array(
        [(terms.index[t[:-1]], t[-1], 0) if t else (0, 0, 0) for t in terms.terms], dtype=np.int64
    )
    for child in range(len(table) - 1, 0, -1):
        table[table[child, 0], 2] = child
    return table


class Loads:
    """What the sites carry: their weight a, a·y, a², and any `extra` to sum with the squared kernel."""

    def __init__(
        self,
        sites: Sites,
        a: Array,
        ay: Array,
        typical: float,
        extra: tuple[Array, ...] = (),
        quartic: bool = False,
    ) -> None:
        self.sites, self.a, self.ay, self.typical, self.extra, self.quartic = (
            sites,
            a,
            ay,
            typical,
            extra,
            quartic,
        )

    @cached_property
    def stacked(self) -> Array:
        stacked = np.stack([self.a, self.ay, self.a, *self.extra])
        stacked[2] **= 2
        self.extra = tuple(stacked[3:])  # lets the originals go
        return stacked

    @cached_property
    def sources(self) -> Array:
        """Equivalent sources of every node of at least four leaves, on a line."""
        tree = self.sites.tree
        sources = np.empty((len(tree.bounds) // 4, len(self.stacked), _SOURCES))
        compress(
            self.sites.points[0],
            self.stacked,
            tree.low,
            tree.high,
            tree.bounds,
            *chebyshev_nodes(_SOURCES),
            sources,
        )
        return sources


@frozen
class Details:
    """For each query: the value, a unit weight's leverage, the gradient, and a sum for each extra load."""

    value: Array
    leverage: Array
    gradient: Array
    sums: Array
    lowered: Array


def _compresses(sites: Sites, queries: Array, reaches: Array, window: Window) -> bool:
    """Whether equivalent sources save more than they cost."""
    if len(sites.points) > 1 or len(sites) < 2000 or not len(queries):
        return False
    step = max(1, len(queries) // 100)
    middle, half = queries[::step, 0], reaches[::step] * window.scale[0]
    held = np.diff(np.searchsorted(sites.points[0], [middle - half, middle + half]), axis=0).mean()
    return bool((held - 500) * len(queries) > 10 * len(sites))


def fit_each_window(
    loads: Loads,
    window: Window,
    degree: int,
    queries: Array,
    radii: Array,
    left_out: Array | None = None,
    rows: Array | None = None,
) -> Details:
    """Fit at ordered queries. `left_out` names a site to ignore for each; `rows` receives the weights l."""
    sites, count, d = loads.sites, len(queries), queries.shape[1]
    tree, terms, shrink = sites.tree, term_table(d, degree), window.shrink
    limits = GAIN_LIMIT * np.minimum(1 + 100 * sites.excess(queries), 1e30) ** (2 * degree)
    windows = np.c_[radii, window.reaches(sites, queries, radii, degree), limits]
    left_out = np.full(count, -1) if left_out is None or len(sites) < 2 else left_out
    out, status = np.zeros((count, d + len(loads.stacked))), np.zeros(count, np.int64)
    no_sources, no_rows = np.empty((0, 1, 1)), np.empty((0, 1))

    def fit(chosen: Array, kind: int, compressed: bool) -> None:
        sources = loads.sources if compressed else no_sources
        fixed = (
            sites.points,
            loads.stacked,
            tree.low,
            tree.high,
            tree.bounds,
            sources,
            chebyshev_nodes(_SOURCES)[0],
        )

        def fill(part: slice) -> None:
            at = chosen[part]
            results, outcome = out[at], np.zeros(len(at), np.int64)
            weights = no_rows if rows is None else np.zeros((len(at), len(sites)))
            where = (contiguous(queries[at]), windows[at], left_out[at])
            fit_windows(*fixed, shrink, kind, terms, *where, loads.quartic, results, outcome, weights)
            out[at], status[at] = results, outcome
            if rows is not None:
                rows[at] = weights

        cost = len(terms) ** 2 * (min(len(sites), 1000) if compressed else len(sites))
        threads.run(fill, spans(len(chosen), int(np.clip(2e7 // cost, 16, 4096))))
        if compressed:
            fit(chosen[status[chosen] == CANCELLED], kind, False)

    kind = KERNELS[window.kernel]
    fit(np.arange(count), kind, rows is None and _compresses(sites, queries, windows[:, 1], window))
    lowered = status != FULL
    if (status > LOWERED).any():
        empty = np.flatnonzero(status == EMPTY)  # no row lies inside the window, so take the nearest
        nearest = sites.radii(contiguous(queries[empty]), shrink, 1 + int(left_out.max() >= 0), counting=True)
        least = 1e-100 * float(np.max((tree.high[1] - tree.low[1]) * shrink)) or 1.0
        windows[empty, :2] = np.maximum(nearest * (1 + 1e-9), least)[:, None]
        fit(empty, FLAT, False)
        for _ in range(_WIDENINGS):  # robust passes rejected too many rows: reach further
            starved = np.flatnonzero(status == STARVED)
            starved = (
                starved if np.count_nonzero(loads.a) >= len(terms) + 1 else starved[out[starved, 1] == 0]
            )
            if not len(starved):
                break
            second = sites.radii(contiguous(queries[starved]), shrink, 2, counting=True)
            windows[starved, :2] = 1.5 * np.maximum(windows[starved, :2], second[:, None])
            fit(starved, kind, False)
    return Details(out[:, 0], out[:, 1], out[:, 2 : 2 + d], out[:, 3 + d :], lowered)
