"""Rows that are equal in every column, the target included, and too often so for chance.

A held-out copy is foretold by its twin, which rewards a model that passes through every row.
"""

import numpy as np

from batten.arrays import Array
from batten.basis.levels import row_keys
from batten.rows import Chunk, Rows

_MOST_ROWS, _MOST_COLUMNS = 50_000, 2000
_FEWEST_DISTINCT, _FEWEST_VALUES, _LEAST_SHARE = 8, 5, 0.03
_BEYOND_CHANCE = 5


def _pairs(table: Array) -> float:
    """The pairs of equal rows."""
    counts = np.unique(row_keys(table), return_counts=True)[1]
    return float(counts @ (counts - 1) / 2)


def _are_natural(table: Array, distinct: Array, counts: Array) -> bool:
    """Ties are natural where rows that differ in just one column are about as common, as in a discrete table."""
    values = [np.unique(column[~np.isnan(column)]) for column in distinct.T]
    at = int(np.argmax([len(own) for own in values]))
    if len(finest := values[at]) < _FEWEST_VALUES:
        return True
    if (
        np.gcd.reduce(counts) > 1
        and max(len(values[-1]) / _FEWEST_VALUES, 2 * len(finest) / len(distinct)) >= 1
    ):
        return False
    copies = float(counts @ (counts - 1) / 2)
    replicates, near = _pairs(table[:, :-1]) - copies, _pairs(np.delete(table, at, axis=1)) - copies
    cell = np.diff(finest).min() / (2 * np.nanstd(distinct[:, at]))  # the chance of a tie in that column
    if not replicates and not near:  # the target may be an exact function of a few levels
        return bool(copies < _BEYOND_CHANCE * cell * len(table) ** 2 / 2 and table.shape[1] == 2)
    return bool(copies < _BEYOND_CHANCE * max(replicates, near * min(cell, 1.0)))


def originals(rows: Rows) -> Array | None:
    """For each row in memory the place of the first that equals it. None unless many are copies."""
    if not isinstance(rows, Chunk) or not isinstance(rows.X, np.ndarray) or rows.groups is not None:
        return None
    if not (
        _FEWEST_DISTINCT < len(rows) <= _MOST_ROWS and rows.width <= _MOST_COLUMNS and rows.full_weights.all()
    ):
        return None
    table = np.c_[rows.X, rows.y]
    keys = row_keys(table)
    if np.count_nonzero(np.diff(np.sort(keys)) == 0) < max(_LEAST_SHARE * len(rows), 2):
        return None
    _, first, kinds, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    if len(first) < _FEWEST_DISTINCT or _are_natural(table, table[first], counts):
        return None
    return np.asarray(first[kinds])


def copy_counts(rows: Rows) -> Array | None:
    """How often each first row occurs, and 0 for its copies."""
    return None if (first := originals(rows)) is None else np.bincount(first, minlength=len(first))
