"""The distinct rows of inputs, in the order of a k-d tree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batten import threads
from batten.arrays import Array, contiguous, positive, spans
from batten.kernels.radii import line_radii, tree_radii

LEAF = 32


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


def visiting_order(queries: Array, shrink: Array) -> Array | None:
    """An order in which each query is near the last, or None if they have it already."""
    if queries.shape[1] > 1:
        return tree_order(queries * shrink, 4)
    return None if is_sorted(queries[:, 0]) else np.argsort(queries[:, 0])


@dataclass(frozen=True)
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
    """Rows with identical inputs make one site, so ties cost nothing and row order cannot matter."""

    def __init__(self, X: Array, weights: Array | None, shrink: Array) -> None:
        if X.shape[1] == 1:
            order = np.arange(len(X)) if is_sorted(X[:, 0]) else np.argsort(X[:, 0])
        else:
            order = np.lexsort(X.T[::-1])
        rows = X.take(order, axis=0)
        new = np.concatenate([[True], (rows[1:] != rows[:-1]).any(axis=1)])
        self.tied = not new.all()
        self.X = rows[new] if self.tied else rows
        rank = np.cumsum(new) - 1 if self.tied else np.arange(len(X))
        if X.shape[1] > 1:
            arranged = tree_order(self.X * shrink, 4)
            self.X, rank = self.X[arranged], np.argsort(arranged)[rank]
        self.of_row = np.empty(len(X), np.int64)
        self.of_row[order] = rank
        self.points = contiguous(self.X.T)
        self.weights = self.total(weights)

    def __len__(self) -> int:
        return len(self.X)

    def total(self, values: Array | None) -> Array:
        """Add up the rows' values at each site; None counts the rows."""
        if values is None and not self.tied:
            return np.ones(len(self))
        return np.bincount(self.of_row, values, len(self)).astype(np.float64, copy=False)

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
            line_radii(self.points[0], running, target, queries[:, 0], out)
            return out * shrink[0]
        tree = self.tree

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

        threads.run(fill, spans(len(queries), 512))
        return out

    def excess(self, queries: Array) -> Array:
        """How far each query lies beyond the sites' range, as a share of that range."""
        low, high = self.tree.low[1], self.tree.high[1]
        return np.maximum((np.maximum(low - queries, queries - high) / positive(high - low)).max(axis=1), 0.0)
