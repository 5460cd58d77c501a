"""The distinct rows of inputs, in the order of a k-d tree."""

from functools import cached_property

import numpy as np

from batten import threads
from batten.arrays import Array, contiguous, positive, spans
from batten.kernels.radii import line_radii, tree_radii
from batten.kernels.weights import twins_serve
from batten.kernels.window_fit import fit_windows
from batten.values import frozen

LEAF = 32
_PART = 1 << 17


def tree_order(points: Array, leaf: int = LEAF) -> Array:
    """Order rows so that each aligned run of leaf·2ᵏ of them is compact: split the widest side, level by level."""
    n = len(points)
    size = leaf << max(0, (-(-n // leaf) - 1).bit_length())
    order = np.arange(n)
    while size > leaf:
        whole = n - n % size
        for part, width in ((slice(0, whole), size), (slice(whole, n), n - whole)):
            if part.stop > part.start and width > size // 2:
                groups = order[part].reshape(-1, width)
                cells = np.stack([column[groups] for column in points.T])
                widest = cells[np.ptp(cells, axis=2).argmax(axis=0), np.arange(len(groups))]
                order[part] = np.take_along_axis(
                    groups, np.argpartition(widest, size // 2, axis=1), axis=1
                ).ravel()
        size //= 2
    return order


def is_sorted(x: Array) -> bool:
    return bool((x[1:] >= x[:-1]).all())


def gather(values: Array, order: Array) -> Array:
    """values[order], on threads: random access waits on memory."""
    out = np.empty((len(order), *values.shape[1:]), values.dtype)
    threads.run(lambda part: values.take(order[part], 0, out[part], "clip"), spans(len(order), _PART))
    return out


def sorting_order(x: Array) -> Array:
    """`np.argsort`, which is slow once x outgrows the cache. Sort the leading bits with the index behind them."""
    if len(x) < _PART:
        return np.argsort(x)
    bits = len(x).bit_length()
    keys = (x / 2 - x[len(x) // 2] / 2).view(np.int64)
    keys ^= (keys >> 63) & np.int64(2**63 - 1)  # negative floats count the other way
    keys &= -1 << bits
    keys |= np.arange(len(x))
    keys.sort()
    order = keys & ((1 << bits) - 1)
    keys >>= bits
    same = keys[1:] == keys[:-1]
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    order[tied] = order[tied][np.argsort(x[order[tied]])]
    return order


def visiting_order(queries: Array, shrink: Array) -> Array | None:
    """An order in which each query is near the last, or None if they have it already."""
    if queries.shape[1] > 1:
        return tree_order(queries * shrink, 4)
    return None if is_sorted(queries[:, 0]) else sorting_order(queries[:, 0])


@frozen
class Tree:
    """Node i has the children 2i and 2i + 1, and holds the sites bounds[i, 0] to bounds[i, 1]."""

    low: Array
    high: Array
    bounds: Array

    @staticmethod
    def of(points: Array) -> "Tree":
        d, n = points.shape
        starts = np.arange(0, n, LEAF)
        leaves = 1 << (len(starts) - 1).bit_length()
        low, high = np.full((2 * leaves, d), np.inf), np.full((2 * leaves, d), -np.inf)
        low[leaves : leaves + len(starts)] = np.minimum.reduceat(points, starts, axis=1).T
        high[leaves : leaves + len(starts)] = np.maximum.reduceat(points, starts, axis=1).T
        bounds, width = np.zeros((2 * leaves, 2), np.int64), leaves
        while width:
            edges = np.minimum(np.arange(width + 1) * (LEAF * leaves // width), n)
            bounds[width : 2 * width] = np.c_[edges[:-1], edges[1:]]
            if width < leaves:
                low[width : 2 * width] = low[2 * width : 4 * width].reshape(width, 2, d).min(axis=1)
                high[width : 2 * width] = high[2 * width : 4 * width].reshape(width, 2, d).max(axis=1)
            width //= 2
        return Tree(low, high, bounds)


class Sites:
    """Rows with identical inputs make one site, so ties cost nothing and row order cannot matter.

    Values of rows are kept in the order of their sites; `arrange` and `restore` convert from and to the user's.
    `weights` is how much each site counts towards a span: its rows' weight, or their number under `precisions`.
    """

    def __init__(self, X: Array, weights: Array | None, shrink: Array, precisions: bool = False) -> None:
        if X.shape[1] == 1:
            self.order = np.arange(len(X)) if is_sorted(X[:, 0]) else sorting_order(X[:, 0])
        else:
            self.order = np.lexsort(X.T[::-1])
        self.X: Array
        self.of_row: Array | None
        rows = self.arrange(X)
        new = np.concatenate([[True], (rows[1:] != rows[:-1]).any(axis=1)])
        self.X, self.of_row = (rows, None) if new.all() else (rows[new], np.cumsum(new) - 1)
        if X.shape[1] > 1:
            arranged = tree_order(self.X * shrink, 4)
            site = self.spread(np.argsort(arranged))
            moved = np.argsort(site, kind="stable")
            self.X, self.order, self.of_row = (
                self.X[arranged],
                self.order[moved],
                site[moved] if self.tied else None,
            )
        self.points = contiguous(self.X.T)
        self.row_weights = np.ones(len(X)) if weights is None else self.arrange(weights)
        self.weights = self.total(np.ones(len(X)) if precisions else self.row_weights)

    def __len__(self) -> int:
        return len(self.X)

    @property
    def tied(self) -> bool:
        return self.of_row is not None

    def arrange(self, values: Array) -> Array:
        return gather(values, self.order)

    def restore(self, values: Array) -> Array:
        restored = np.empty_like(values)
        threads.run(
            lambda part: restored.put(self.order[part], values[part], "clip"), spans(len(values), _PART)
        )
        return restored

    def total(self, values: Array) -> Array:
        """Add up the rows' values at each site."""
        return values if self.of_row is None else np.bincount(self.of_row, values, len(self))

    def spread(self, values: Array) -> Array:
        """Give each row its site's value."""
        return values if self.of_row is None else values[self.of_row]

    @cached_property
    def tree(self) -> Tree:
        return Tree.of(self.points)

    @cached_property
    def running(self) -> Array:
        return np.concatenate([[0.0], np.cumsum(self.weights)])

    def radii(self, queries: Array, shrink: Array, target: float, counting: bool = False) -> Array:
        """The distance from each ordered query that takes in `target` weight, or that many sites."""
        weights = np.ones(len(self)) if counting else self.weights
        running = np.arange(len(self) + 1.0) if counting else self.running
        target = min(target, running[-1]) * (1 - 1e-11)
        out = np.empty(len(queries))
        if len(self.points) == 1:
            x, size = self.points[0], max(-(-len(queries) // 2), 100_000)
            threads.run(
                lambda part: line_radii(x, running, target, queries[part, 0], out[part]),
                spans(len(queries), size),
            )
            return np.multiply(out, shrink[0], out=out)
        tree = self.tree
        if not twins_serve(len(self), len(queries)):
            fit_windows.prepare()  # it is needed last and takes longest, so another process compiles it meanwhile

        def fill(part: slice) -> None:
            tree_radii(
                self.points,
                weights,
                running,
                tree.low,
                tree.high,
                tree.bounds,
                shrink,
                target,
                queries[part],
                out[part],
            )

        threads.run(fill, spans(len(queries), int(np.clip(len(queries) // 8, 32, 512))))
        return out

    def excess(self, queries: Array) -> Array:
        """How far each query lies beyond the sites' range, as a share of that range."""
        low, high = self.tree.low[1], self.tree.high[1]
        return np.maximum((np.maximum(low - queries, queries - high) / positive(high - low)).max(axis=1), 0.0)
