"""Combinations of inputs that the training rows never had, though each value alone is within its range.

Each number is cut into bins of equal count, and each pair of inputs is cross-tabulated. A cell is unseen if it is empty
and its neighbourhood holds next to none of the rows that independent inputs would put there. Unlike an ellipsoid, this
follows a curved band of rows, and a few wild ones cannot widen it.
"""

from collections.abc import Sequence
from itertools import combinations
from math import prod

import numpy as np

from batten.arrays import Array, coarse
from batten.records import stored
from batten.values import frozen

_MOST_INPUTS, _MOST_CELLS, _MOST_BINS = 24, 10_000, 12
_EXPECTED, _NEXT_TO_NONE = 10, 0.02
_LONE_SHARE = 0.1
"""The share of rows that are alone in their cell is the chance that a new row opens another (Good and Turing)."""


@stored("input_axis", "start stop baseline edges")
@frozen
class Axis:
    """An input's columns of X. A number has the `edges` between its bins, and a category has None."""

    start: int
    stop: int
    baseline: bool = False
    edges: Array | None = None

    @staticmethod
    def of_number(X: Array, j: int) -> "Axis":
        x, count = X[:, j], int(np.clip(np.sqrt(len(X) / 4), 3, _MOST_BINS))
        cuts = np.unique(np.quantile(x, np.linspace(0, 1, count + 1), method="inverted_cdf"))[:-1]
        values = np.unique(x)
        cuts = cuts if np.mean(x == values[0]) > 0.5 / count else cuts[1:]
        edges = cuts / 2 + values[np.searchsorted(values, cuts, "right")] / 2
        return Axis(j, j + 1, edges=np.unique(coarse(edges, np.diff(np.r_[edges, values[-1]]))))

    @property
    def size(self) -> int:
        return self.stop - self.start + self.baseline if self.edges is None else len(self.edges) + 1

    @property
    def is_ordered(self) -> bool:
        return self.edges is not None and len(self.edges) > 1

    def codes(self, X: Array) -> Array:
        """Each row's bin or level, and −1 for a mixture of levels."""
        own = X[:, self.start : self.stop]
        if self.edges is not None:
            return np.searchsorted(self.edges, own[:, 0])
        levels = (own @ np.arange(int(self.baseline), self.size)).astype(np.intp)
        return np.where(((own == 0) | (own == 1)).all(axis=1), levels, -1)


def _with_neighbours(counts: Array, axes: Sequence[Axis]) -> Array:
    for way, axis in enumerate(axes):
        if axis.is_ordered:
            near = np.abs(np.subtract.outer(*[np.arange(axis.size)] * 2)) <= 1
            counts = near @ counts if way == 0 else counts @ near
    return counts


def _unseen(axes: Sequence[Axis], codes: Sequence[Array], whole: bool) -> Array:
    """Every empty cell of levels counts, unless the rows are a sample or are spread too thin to fill the table."""
    shape, known = tuple(axis.size for axis in axes), np.min(codes, axis=0) >= 0
    cells = np.ravel_multi_index([own[known] for own in codes], shape)
    counts = np.bincount(cells, minlength=prod(shape)).reshape(shape)
    filled = np.sum(counts == 1) <= _LONE_SHARE * len(cells) or (len(axes) == 2 and np.mean(counts > 0) > 0.5)
    if whole and filled and all(axis.edges is None for axis in axes):
        return np.asarray(counts == 0)
    if len(axes) > 2:
        return np.zeros(shape, bool)
    expected = _with_neighbours(np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(len(cells), 1), axes)
    lacking = _with_neighbours(counts, axes) <= _NEXT_TO_NONE * expected
    return np.asarray((counts == 0) & (expected >= _EXPECTED) & lacking)


@stored("combinations", "axes tables")
@frozen
class Combinations:
    """Each table has the places of some `axes`, and a flag for each of their cells that is unseen."""

    axes: Sequence[Axis] = ()
    tables: Sequence[tuple[Sequence[int], Array]] = ()

    @staticmethod
    def of(X: Array, inputs: Sequence[Axis | int], whole: bool) -> "Combinations":
        """`inputs` are categories, or the columns of numbers. `whole` says that X holds every training row."""
        if not 1 < len(inputs) <= _MOST_INPUTS or not len(X):
            return Combinations()
        axes = [own if isinstance(own, Axis) else Axis.of_number(X, own) for own in inputs]
        codes, categories = (
            [axis.codes(X) for axis in axes],
            [j for j, a in enumerate(axes) if a.edges is None],
        )
        crossed = [*combinations(range(len(axes)), 2), *[tuple(categories)] * (len(categories) > 2)]
        tables = [
            (places, _unseen([axes[j] for j in places], [codes[j] for j in places], whole))
            for places in crossed
            if prod(axes[j].size for j in places) <= _MOST_CELLS
        ]
        tables = [(places, flags) for places, flags in tables if flags.any()]
        kept = sorted({j for places, _ in tables for j in places})
        return Combinations(
            [axes[j] for j in kept], [([kept.index(j) for j in own], flags) for own, flags in tables]
        )

    def excludes(self, X: Array) -> Array:
        codes, found = np.array([axis.codes(X) for axis in self.axes]), np.zeros(len(X), bool)
        for places, flags in self.tables:
            own = codes[list(places)]
            found |= flags[tuple(own)] & (own.min(axis=0) >= 0)
        return found
