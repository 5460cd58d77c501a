"""The inputs on offer to a search, and the screening that keeps them few."""

import numpy as np

from batten.arrays import Array, positive
from batten.data.schema import Column, Schema
from batten.linalg.survey import Survey
from batten.terms.inputs import Inputs
from batten.values import frozen

MOST_LEVELS = 50
MOST_INPUTS = 16
_SCREENED_INPUTS = 12
_MOST_INDICATORS = 120
_MANY_INPUTS, _PATIENCE = 200, 2
"""Among so many inputs, the screen stops after so many in a row that chance could explain."""


@frozen
class Pool:
    """Numeric inputs, rows by inputs, with their extents, and categories as the codes of their levels.

    `offered` counts the inputs before any were screened out.
    """

    numbers: tuple[Column, ...]
    categories: tuple[Column, ...]
    X: Array
    codes: Array
    low: Array
    high: Array
    offered: int

    @staticmethod
    def of(schema: Schema, X: Array, survey: Survey) -> "Pool":
        """Leave out the inputs that never vary, and categories of too many levels."""
        inputs, varies = Inputs(schema, X), survey.high > survey.low
        usable = [(column, place) for column, place in schema.places.values() if varies[place].any()]
        numbers = tuple(column for column, _ in usable if not column.levels)
        categories = tuple(column for column, _ in usable if 1 < len(column.levels) <= MOST_LEVELS)
        at = [place.start for column, place in usable if not column.levels]
        codes = np.array([inputs.codes(column.name) for column in categories], int)
        codes = codes.reshape(len(categories), inputs.count).T
        offered = len(numbers) + len(categories)
        return Pool(numbers, categories, inputs.X[:, at], codes, survey.low[at], survey.high[at], offered)

    @property
    def is_wide(self) -> bool:
        return self.offered > MOST_INPUTS or sum(len(c.levels) for c in self.categories) > _MOST_INDICATORS

    def narrowed(self, kept: list[int]) -> "Pool":
        """Some of the inputs, with numeric ones counted first."""
        d = len(self.numbers)
        first, second = sorted(j for j in kept if j < d), sorted(j - d for j in kept if j >= d)
        return Pool(
            tuple(self.numbers[j] for j in first),
            tuple(self.categories[j] for j in second),
            self.X[:, first],
            self.codes[:, second],
            self.low[first],
            self.high[first],
            self.offered,
        )


def _unit_rows(values: Array, weights: Array) -> Array:
    """Centre and weigh each row, and scale it to unit length."""
    values = (values - (values @ weights / weights.sum())[:, None]) * np.sqrt(weights)
    return values / positive(np.sqrt(np.einsum("ij,ij->i", values, values)))[:, None]


class Screen:
    """Forward selection among each input's line, logarithm and square, and the categories' means."""

    def __init__(self, pool: Pool, rows: Array) -> None:
        self.pool, self.codes, X = pool, pool.codes[rows].T, pool.X[rows].T / 2
        low, high = pool.low[:, None] / 2, pool.high[:, None] / 2
        line, above = (X - low) / (high - low), np.flatnonzero(pool.low > 0)
        self.features = np.vstack([line, np.square(line - line.mean(axis=1)[:, None]), np.log(X[above])])
        self.owners = np.r_[np.tile(np.arange(len(X)), 2), above]

    def _path(self, features: Array, residuals: Array, weights: Array, codes: Array) -> list[int]:
        """The inputs in the order in which they enter."""
        d, roots, path = len(self.pool.numbers), np.sqrt(weights), []
        totals = [np.bincount(own, weights) for own in codes]
        left, basis, idle = np.ones(len(features)), np.empty((0, len(weights))), 0
        for _ in range(_SCREENED_INPUTS + 4):
            noise = residuals @ residuals / len(residuals)
            gains = np.square(features @ residuals) / np.where(left > 1e-8, left, np.inf)
            means = [
                np.bincount(c, roots * residuals) / positive(t) for c, t in zip(codes, totals, strict=True)
            ]
            shares = [
                t @ m**2 - 2 * noise * (np.count_nonzero(t) - 2) for t, m in zip(totals, means, strict=True)
            ]
            pick = int(np.argmax(np.r_[gains, shares]))
            level = pick - len(gains)
            idle = idle + 1 if level < 0 and gains[pick] < (2 * np.log(len(gains)) + 4) * noise else 0
            if d > _MANY_INPUTS and idle > _PATIENCE:
                break
            path.append(int(self.owners[pick]) if level < 0 else d + level)
            column = features[pick] if level < 0 else roots * means[level][codes[level]]
            column = column - (basis @ column) @ basis
            if noise < 1e-14 or not column @ column > 1e-14:
                break
            column /= np.sqrt(column @ column)
            basis, residuals = np.vstack([basis, column]), residuals - (column @ residuals) * column
            left -= np.square(features @ column)
        return path

    def chosen(self, targets: Array, weights: Array, used: Array) -> Pool:
        """The most promising inputs for any of the targets, judged on the `used` rows alone."""
        weights, codes = weights[used], self.codes[:, used]
        features = _unit_rows(self.features[:, used], weights)
        paths = [self._path(features, y, weights, codes) for y in _unit_rows(targets[:, used], weights)]
        ranked = sorted((rank, j) for path in paths for rank, j in enumerate(path))
        sizes = [0] * len(self.pool.numbers) + [len(column.levels) for column in self.pool.categories]
        kept: list[int] = []
        for j in dict.fromkeys(j for _, j in ranked):
            if len(kept) < _SCREENED_INPUTS and sum(sizes[k] for k in [*kept, j]) <= _MOST_INDICATORS:
                kept.append(j)
        return self.pool.narrowed(kept)
