"""Which rows are held out together.

Rows are dealt singly, so that each level's replicates are spread over the folds. Only groups tie rows
together. A row's fold follows from its values, so it depends on neither row order nor how the data are
cut into chunks. The exception is identical rows: natural ties go to successive folds, and copies
share one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from batten.arrays import Array, dense, positive
from batten.basis.levels import FEW_ROWS, Distinct, row_keys
from batten.errors import InputError, require_count
from batten.linalg.survey import Survey
from batten.rows import Chunk, Rows
from batten.selection.copies import originals
from batten.values import frozen

NEVER = -1
"""The label of rows that are never held out."""

LEAVE_ONE_OUT_ROWS = 40
_FEW_LEVELS = 20
_GRID = 2.0**36
_EXACT = np.empty(0)

Split = tuple[Array, Array]


def distinct_groups(chunk: Chunk) -> Distinct | None:
    return None if chunk.groups is None else Distinct.of(chunk.groups[:, None], FEW_ROWS)


def _copy_numbers(keys: Array) -> Array:
    """Count, for each key, the equal keys before it."""
    order = np.argsort(keys, kind="stable")
    numbers = np.empty(len(keys), np.int64)
    numbers[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return numbers


def _whole_rows(chunk: Chunk) -> Array:
    return np.c_[dense(chunk.X), chunk.y, chunk.full_weights]


class Folds(ABC):
    """Sets of rows that are held out in turn. Unless they `overlap`, each is tested against all the other rows."""

    overlap: ClassVar[bool] = False

    if TYPE_CHECKING:

        @property
        def count(self) -> int: ...

    @abstractmethod
    def labels(self, chunk: Chunk) -> Array:
        """Each row's fold."""

    def _pairs(self, chunk: Chunk) -> list[Split]:
        labels = self.labels(chunk)
        return [
            (np.flatnonzero(labels != fold), np.flatnonzero(labels == fold)) for fold in range(self.count)
        ]

    def splits(self, chunk: Chunk) -> list[Split]:
        """The (train, test) indices of the rows of positive weight, leaving out empty splits."""
        used = chunk.full_weights > 0
        splits = [(train[used[train]], test[used[test]]) for train, test in self._pairs(chunk)]
        return [(train, test) for train, test in splits if len(train) and len(test)]


@frozen
class Splits(Folds):
    """A splitter's (train, test) positions among `n` rows in memory, where they are no partition."""

    pairs: Sequence[Split]
    n: int

    overlap = True

    @property
    def count(self) -> int:
        return len(self.pairs)

    def labels(self, chunk: Chunk) -> Array:
        raise TypeError("A row of overlapping splits has no one fold.")

    def _pairs(self, chunk: Chunk) -> list[Split]:
        places = np.full(self.n, -1)
        places[chunk.positions] = np.arange(len(chunk))
        found = ((places[train], places[test]) for train, test in self.pairs)
        return [(train[train >= 0], test[test >= 0]) for train, test in found]


@frozen
class Dealt(Folds):
    """Few rows or few groups, looked up in a table."""

    count: int = field()
    keys: Array
    folds: Array

    @staticmethod
    def of(units: Array, folds: Array) -> "Dealt":
        keys = row_keys(units)
        order = np.argsort(keys, kind="stable")
        return Dealt(int(folds.max()) + 1, keys[order], folds[order])

    def labels(self, chunk: Chunk) -> Array:
        keys = row_keys(_whole_rows(chunk) if chunk.groups is None else chunk.groups[:, None])
        at = np.searchsorted(self.keys, keys) + (_copy_numbers(keys) if chunk.groups is None else 0)
        return self.folds[np.minimum(at, len(self.keys) - 1)]


@frozen
class Hashed(Folds):
    """Many rows, hashed on a grid over the range of [X, y], so that a change of units moves almost none."""

    count: int = field()
    seed: int
    origin: Array = field(default_factory=lambda: _EXACT)
    cells: Array = field(default_factory=lambda: _EXACT)

    def labels(self, chunk: Chunk) -> Array:
        if chunk.groups is not None:
            keys = row_keys(chunk.groups[:, None], self.seed)
        else:
            d = chunk.width
            keys = row_keys(chunk.X, self.seed, self.origin[:d], self.cells[:d])
            keys ^= row_keys(chunk.y, self.seed + 1, self.origin[d:], self.cells[d:])
            if not np.diff(np.sort(keys[:: len(keys) // 1024 + 1])).all():
                keys = (keys >> 1) + _copy_numbers(keys)
        return keys - keys // self.count * self.count  # NumPy vectorises division, but not %


@frozen
class Listed(Folds):
    """One label for each row in memory."""

    count: int = field()
    folds: Array

    def labels(self, chunk: Chunk) -> Array:
        return self.folds[chunk.positions]


def _deal(count: int, size: int, seed: int) -> Array:
    """Deal sorted units round by round, each round in random order, so every fold spans the range."""
    count = min(count, size)
    rounds = np.tile(np.arange(count), (-(-size // count), 1))
    return np.random.default_rng(seed).permuted(rounds, axis=1).ravel()[:size]


def _row_order(rows: Array) -> Array:
    """Sorted by the first column, then the second, and so on. Without ties in the first, the rest need no look."""
    order = np.argsort(rows[:, 0], kind="stable")
    return order if (np.diff(rows[order, 0]) > 0).all() else np.lexsort(rows.T[::-1])


def _shuffled(units: Array, seed: int) -> Array:
    """The units in a random order that does not depend on the order in which they came."""
    return units[np.random.default_rng(seed).permutation(_row_order(units))]


def _dealt_rows(chunk: Chunk, count: int, seed: int) -> Dealt:
    """Rows are sorted by their inputs alone: dealing along y would make the folds agree too well."""
    rows = _shuffled(_whole_rows(chunk), seed)
    rows = rows[_row_order(rows[:, : chunk.width])]
    first, last, x = 0, len(rows), rows[:, 0]
    if chunk.width == 1 and 3 < len(rows) <= _FEW_LEVELS:
        # Holding out a lone row at either end of a few would score extrapolation, not fit.
        first, last = int(x[0] != x[1]), last - int(x[-1] != x[-2])
    folds = np.full(len(rows), NEVER)
    folds[first:last] = _deal(count, last - first, seed)
    return Dealt.of(rows, folds)


def stratified(units: Array, classes: Array, count: int, seed: int) -> Dealt:
    """Deal units class by class, so that every fold holds its share of each.

    Within a class the order is random: dealing along the inputs would copy chance patterns into every fold.
    """
    rows = _shuffled(np.c_[units, classes], seed)
    rows = rows[np.argsort(rows[:, -1], kind="stable")]
    return Dealt.of(rows[:, :-1], _deal(count, len(rows), seed))


def _labelled_groups(chunk: Chunk) -> Distinct:
    assert chunk.groups is not None
    return Distinct.of(np.c_[chunk.groups, chunk.y], FEW_ROWS)


def few_rows(rows: Rows, survey: Survey) -> Chunk | None:
    """Every row of positive weight, if they are few."""
    if isinstance(rows, Chunk) and survey.n <= FEW_ROWS:
        return rows.weighed()
    return survey.rows if len(survey.sample) == survey.n else None


def _by_originals(make: Callable[..., Folds], cv: Any, rows: Rows, seed: int) -> Listed | None:
    """Where rows are copies, the folds of the distinct rows."""
    if (first := originals(rows)) is None:
        return None
    assert isinstance(rows, Chunk)
    places, kinds = np.unique(first, return_inverse=True)
    distinct = rows.take(places).renumbered()
    folds, labels = (
        make(cv, distinct, Survey.of(distinct), None, seed),
        np.full(rows.positions.max() + 1, NEVER),
    )
    labels[rows.positions] = folds.labels(distinct)[kinds]
    return Listed(folds.count, labels)


def class_folds(cv: Any, rows: Rows, survey: Survey, groups: Distinct | None, seed: int) -> Folds:
    """Stratified folds, unless `cv` says otherwise. Hashing many rows stratifies them well enough."""
    if cv is None or isinstance(cv, int | np.integer):
        if (copied := _by_originals(class_folds, cv, rows, seed)) is not None:
            return copied
        if groups is None and (few := few_rows(rows, survey)) is not None:
            return stratified(_whole_rows(few), few.y[:, 0], fold_count(cv, True), seed)
        if groups is not None and (pairs := rows.reduce(_labelled_groups).rows) is not None:
            keys, group = np.unique(pairs[:, 0], return_inverse=True)
            leaning = np.round(np.bincount(group, pairs[:, 1]) / np.bincount(group))
            return stratified(keys[:, None], leaning, fold_count(cv, True), seed)
    return make_folds(cv, rows, survey, groups, seed)


def _blocked(chunk: Chunk, count: int) -> Listed:
    """Consecutive stretches: of groups, along a single input, or else in row order."""
    used = chunk.weighed()
    if used.groups is not None:
        _, first, unit = np.unique(used.groups, return_index=True, return_inverse=True)
        rank = np.argsort(np.argsort(first))[unit]
    elif chunk.width == 1 and len(np.unique(x := dense(used.X)[:, 0])) > max(count, len(used) / _FEW_LEVELS):
        rank = np.unique(x, return_inverse=True)[1]
    else:
        rank = np.arange(len(used))
    count, folds = min(count, rank.max() + 1), np.full(len(chunk), NEVER)
    folds[used.positions] = rank * count // (rank.max() + 1)
    return Listed(int(count), folds)


def from_splits(splits: Sequence[Split], n: int) -> Folds:
    """Recognise splits that are a partition, for which one pass over the rows is enough."""
    folds = np.full(n, NEVER)
    for fold, (train, test) in enumerate(splits):
        seen = np.bincount(np.concatenate([train, test]), minlength=n)
        if (seen != 1).any() or (folds[test] != NEVER).any():
            return Splits(splits, n)
        folds[test] = fold
    return Listed(len(splits), folds)


def fold_count(cv: Any, few: bool) -> int:
    """The number of folds that `cv` asks for, or the default."""
    if cv is None or is_blocked(cv):
        return 10 if few else 5
    return require_count("cv", cv, 2, ', "blocked" or a scikit-learn splitter')


def check_cv(cv: Any, rows: Rows) -> Any:
    """Return None, a count, "blocked", or the folds of a splitter."""
    if isinstance(cv, Folds):
        return cv
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        fold_count(cv, True)
        return cv
    if not isinstance(rows, Chunk):
        raise InputError("A splitter needs the rows in memory. Give cv a count, or use groups.")
    everyone = np.arange(len(rows))
    try:
        pairs = cv.split(rows.X, rows.y[:, 0], rows.groups) if hasattr(cv, "split") else cv
        splits = [(everyone[np.asarray(train)], everyone[np.asarray(test)]) for train, test in pairs]
    except (ValueError, IndexError, TypeError) as error:
        raise InputError(f"cv cannot split these {len(rows):,} rows: {error}") from error
    if not splits:
        raise InputError("cv gave no splits. A generator is used up by one fit: pass a list or a splitter.")
    return from_splits(splits, len(rows))


def is_blocked(cv: Any) -> bool:
    return isinstance(cv, str) and cv == "blocked"


def inner_cv(cv: Any) -> Any:
    """Splits given as indices belong to the whole data, so a fold draws its own."""
    return None if hasattr(cv, "test_fold") or (isinstance(cv, Iterable) and not isinstance(cv, str)) else cv


def make_folds(cv: Any, rows: Rows, survey: Survey, groups: Distinct | None, seed: int) -> Folds:
    """Build folds from `cv`: None, a count, "blocked", or folds."""
    if isinstance(cv, Folds):
        return cv
    if is_blocked(cv):
        if not isinstance(rows, Chunk):
            raise InputError("Blocked folds need the rows in memory. Give cv a count, or use groups.")
        return _blocked(rows, fold_count(cv, True))
    if groups is not None:
        if groups.rows is None:
            return Hashed(fold_count(cv, False), seed)
        keys = np.sort(groups.rows, axis=0)
        return Dealt.of(keys, _deal(fold_count(cv, True), len(keys), seed))
    if (copied := _by_originals(make_folds, cv, rows, seed)) is not None:
        return copied
    if (few := few_rows(rows, survey)) is not None:
        one_by_one = cv is None and survey.n <= LEAVE_ONE_OUT_ROWS
        return _dealt_rows(few, survey.n if one_by_one else fold_count(cv, True), seed)
    return hashed_rows(survey, fold_count(cv, False), seed)


def hashed_rows(survey: Survey, count: int, seed: int) -> Hashed:
    low, high = np.r_[survey.low, survey.y_low], np.r_[survey.high, survey.y_high]
    return Hashed(count, seed, low, _GRID / np.maximum(positive(high - low), 1e-290))


def obstacle_to_folds(n: int, groups: Distinct | None, indicators: int) -> str | None:
    """Say why no row can be predicted from the others, if that is so."""
    if groups is not None and groups.count(2) < 2:
        return "Cross-validation needs at least two groups. Add groups, or leave them out."
    if n < 3:
        return "Cross-validation needs at least three rows. Add rows."
    if indicators + 1 >= n:
        return (
            "The categories have as many levels as there are rows, so no row can be predicted from the "
            "others. Add replicates, or leave a category out."
        )
    return None


def look_for_folds(chunk: Chunk) -> tuple[Survey, Distinct | None]:
    return Survey.of(chunk), distinct_groups(chunk)


def splits_of(chunk: Chunk, cv: Any, seed: int) -> list[Split]:
    """The (train, test) indices that `cv` gives rows in memory."""
    splits = make_folds(cv, chunk, *chunk.reduce(look_for_folds), seed).splits(chunk)
    if not splits:
        raise InputError("Cross-validation needs at least two rows, or two groups. Add rows.")
    return splits
