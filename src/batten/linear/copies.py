"""Near copies: numeric inputs that put the rows in almost the same order, as a stone's length, width and weight do."""

import numpy as np

from batten.arrays import Array

_ALIKE = 0.95
_FEWEST_ROWS, _FEWEST_VALUES = 10, 5


def mid_ranks(x: Array) -> Array:
    """From 0 to 1, with ties at their middle."""
    ordered = np.sort(x)
    return np.asarray((np.searchsorted(ordered, x) + np.searchsorted(ordered, x, "right")) / (2 * len(x)))


def near_copies(X: Array, columns: list[int]) -> list[list[int]]:
    """The groups among these columns that are linked by rank correlations of 0.95 or more in size."""
    columns = [j for j in columns if len(np.unique(X[:, j])) >= _FEWEST_VALUES]
    if len(columns) < 2 or len(X) < _FEWEST_ROWS:
        return []
    alike = np.abs(np.corrcoef([mid_ranks(X[:, j]) for j in columns])) >= _ALIKE
    labels = np.arange(len(columns))
    while (labels > (least := np.where(alike, labels, len(columns)).min(axis=1))).any():
        labels = np.minimum(labels, least)
    groups = (np.compress(labels == label, columns).tolist() for label in np.unique(labels))
    return [group for group in groups if len(group) > 1]
