"""Which rows are held out together.

A unit is a distinct row of inputs, or a value of `groups`; its rows always share a fold. The fold of a
row follows from its values, so it depends on neither row order nor how the data are cut into chunks.
"""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from batten.arrays import Array, Matrix, dense, positive
from batten.basis.levels import FEW_ROWS, Distinct, row_keys
from batten.errors import InputError, require_count
from batten.linalg.survey import Survey
from batten.rows import Chunk, Rows

NEVER = -1
"""The label of rows that are never held out."""

_FEW_LEVELS = 20
_GRID = 2.0**36

Split = tuple[Array, Array]


def units_of(chunk: Chunk) -> Matrix:
    return chunk.X if chunk.groups is None else chunk.groups[:, None]


def distinct_units(chunk: Chunk) -> Distinct:
    return Distinct.of(units_of(chunk), FEW_ROWS)


class Folds(Protocol):
    """A partition of the rows."""

    @property
    def count(self) -> int: ...

    def labels(self, chunk: Chunk) -> Array: ...


@dataclass(frozen=True)
class Dealt:
    """Few units, looked up in a table."""

    count: int
    keys: Array
    folds: Array

    def labels(self, chunk: Chunk) -> Array:
        at = np.searchsorted(self.keys, row_keys(units_of(chunk)))
        return self.folds[np.minimum(at, len(self.keys) - 1)]


@dataclass(frozen=True)
class Hashed:
    """Many units, hashed on a grid over their range so that a change of units moves almost none."""

    count: int
    seed: int
    origin: Array = field(default_factory=lambda: np.empty(0))
    cells: Array = field(default_factory=lambda: np.empty(0))

    def labels(self, chunk: Chunk) -> Array:
        keys = row_keys(units_of(chunk), self.seed, self.origin, self.cells)
        return keys - keys // self.count * self.count  # NumPy vectorises division, but not %


@dataclass(frozen=True)
class Listed:
    """One label for each row in memory."""

    count: int
    folds: Array

    def labels(self, chunk: Chunk) -> Array:
        return self.folds[chunk.positions]


def _deal(count: int, size: int, seed: int) -> Array:
    """Deal sorted units round by round, each round in random order, so every fold spans the range."""
    rounds = np.tile(np.arange(count), (-(-size // count), 1))
    return np.random.default_rng(seed).permuted(rounds, axis=1).ravel()[:size]


def _dealt(units: Array, count: int, seed: int, ordered: bool) -> Dealt:
    units = units[np.lexsort(units.T[::-1])]
    folds = np.full(len(units), NEVER)
    # Holding out the first or last of a few levels would score extrapolation, not fit.
    inner = slice(1, -1) if ordered and 3 < len(units) <= _FEW_LEVELS else slice(None)
    count = min(count, len(folds[inner]))
    folds[inner] = _deal(count, len(folds[inner]), seed)
    keys = row_keys(units)
    order = np.argsort(keys)
    return Dealt(count, keys[order], folds[order])


def _blocked(chunk: Chunk, count: int) -> Listed:
    """Consecutive stretches: along a single input, or else in row order."""
    used = chunk.weighed()
    along_x = chunk.width == 1 and chunk.groups is None
    keys = dense(used.X)[:, 0] if along_x else row_keys(units_of(used))
    _, first, unit = np.unique(keys, return_index=True, return_inverse=True)
    rank = np.arange(len(first)) if along_x else np.argsort(np.argsort(first))
    count = min(count, len(first))
    folds = np.full(len(chunk), NEVER)
    folds[used.positions] = rank[unit] * count // len(first)
    return Listed(count, folds)


def stratified(units: Array, classes: Array, count: int, seed: int) -> Dealt:
    """Deal units class by class, so that every fold holds its share of each. A unit may have several classes."""
    keys, first, unit = np.unique(row_keys(units), return_index=True, return_inverse=True)
    leaning = np.round(np.bincount(unit, classes) / np.bincount(unit))
    count, folds = min(count, len(keys)), np.empty(len(keys), np.int64)
    # Within a class the order is random: dealing along the inputs would copy chance patterns into every fold.
    order = np.random.default_rng(seed).permutation(np.lexsort(units[first].T[::-1]))
    folds[order[np.argsort(leaning[order], kind="stable")]] = _deal(count, len(keys), seed)
    return Dealt(count, keys, folds)


def _from_splits(splits: list[Split], n: int) -> Listed | list[Split]:
    """Recognise splits that are a partition, for which one pass over the rows is enough."""
    folds = np.full(n, NEVER)
    for fold, (train, test) in enumerate(splits):
        seen = np.bincount(np.concatenate([train, test]), minlength=n)
        if (seen != 1).any() or (folds[test] != NEVER).any():
            return splits
        folds[test] = fold
    return Listed(len(splits), folds)


def fold_count(cv: Any, few: bool) -> int:
    """The number of folds that `cv` asks for, or the default."""
    if cv is None or (isinstance(cv, str) and cv == "blocked"):
        return 10 if few else 5
    return require_count("cv", cv, 2, ', "blocked" or a scikit-learn splitter')


def make_folds(
    cv: Any, rows: Rows, survey: Survey, units: Distinct, seed: int, grouped: bool
) -> Folds | list[Split]:
    """Build folds from `cv`: None, a count, "blocked", a list of (train, test) indices, or folds."""
    if isinstance(cv, Dealt | Hashed | Listed):
        return cv
    if isinstance(cv, list) or (isinstance(cv, str) and cv == "blocked"):
        if not isinstance(rows, Chunk):
            raise InputError(
                "Blocked folds and splitters need the rows in memory. Give cv a count, or use groups."
            )
        return _from_splits(cv, len(rows)) if isinstance(cv, list) else _blocked(rows, fold_count(cv, True))
    count = fold_count(cv, units.rows is not None)
    if units.rows is not None:
        return _dealt(units.rows, count, seed, ordered=rows.width == 1 and not grouped)
    if grouped:
        return Hashed(count, seed)
    return Hashed(count, seed, survey.low, _GRID / np.maximum(positive(survey.high - survey.low), 1e-290))


def as_splits(folds: Folds | list[Split], chunk: Chunk) -> list[Split]:
    """Return (train, test) indices of the rows of positive weight, leaving out empty splits."""
    used = chunk.full_weights > 0
    if not isinstance(folds, list):
        labels = folds.labels(chunk)
        folds = [
            (np.flatnonzero(labels != fold), np.flatnonzero(labels == fold)) for fold in range(folds.count)
        ]
    splits = [(train[used[train]], test[used[test]]) for train, test in folds]
    return [(train, test) for train, test in splits if len(train) and len(test)]


def look_for_folds(chunk: Chunk) -> tuple[Survey, Distinct]:
    return Survey.of(chunk), distinct_units(chunk)


def splits_of(chunk: Chunk, cv: Any, seed: int) -> list[Split]:
    """The (train, test) indices that `cv` gives rows in memory."""
    survey, units = chunk.reduce(look_for_folds)
    splits = as_splits(make_folds(cv, chunk, survey, units, seed, chunk.groups is not None), chunk)
    if not splits:
        raise InputError(
            "Cross-validation needs at least two distinct rows of inputs, or two groups. Add rows."
        )
    return splits
