"""Inputs, and patterns of gaps, that give the target away. Such a column was usually written after the target."""

from collections.abc import Iterator

import numpy as np

from batten.arrays import Array
from batten.data.schema import Column
from batten.errors import BattenWarning, listing, warn
from batten.linalg.survey import spread_out
from batten.rows import Chunk
from batten.wording import option

_FEWEST_ROWS, _MOST_ROWS, _FEWEST_OF_A_KIND = 40, 2000, 10
_FEWEST_OTHERS, _MANY_OTHERS, _MOST_COLUMNS = 2, 6, 300
_SAME_ORDER, _WRONG = 0.999, 0.02
_NEIGHBOURS = 5


def _ranks(x: Array) -> Array:
    """Ties share theirs. They have a mean of 0 and a length of 1."""
    order = np.sort(x)
    ranks = np.searchsorted(order, x) + np.searchsorted(order, x, "right") - float(len(x))
    return np.asarray(ranks / (np.linalg.norm(ranks) or 1.0))


def _cuts_the_target(gaps: Array, y: Array) -> bool:
    """Whether the gaps are just the rows on one side of some value of the target.

    The two sides must touch. A gap that has a large effect on the target leaves room between them.
    """
    if min(gaps.sum(), (~gaps).sum()) < _FEWEST_OF_A_KIND:
        return False
    low, high = (y[gaps], y[~gaps]) if y[gaps].mean() < y[~gaps].mean() else (y[~gaps], y[gaps])
    if low.max() >= high.min():
        return False
    low, high = np.unique(low)[-_NEIGHBOURS:], np.unique(high)[:_NEIGHBOURS]
    return bool(high[0] - low[-1] <= np.ptp(low) + np.ptp(high))


def _wrong_by_level(levels: Array, y: Array) -> float:
    """The rows whose class is not their level's commonest. A level's first row is wrong, since none foretold it."""
    _, levels = np.unique(levels, return_inverse=True)
    table = np.zeros((levels.max() + 1, y.max() + 1))
    np.add.at(table, (levels, y), 1)
    return float(len(y) - table.max(axis=1).sum() + np.count_nonzero(table.sum(axis=1) == 1))


def wrong_by_cuts(x: Array, y: Array) -> float:
    """The rows that are wrong where each class gets one stretch of x, in the order of their medians."""
    order = np.argsort(x, kind="stable")
    x, y, classes = x[order], y[order], np.unique(y)
    ends = np.flatnonzero(np.r_[True, np.diff(x) > 0, True])
    right = np.zeros(len(ends))
    for label in sorted(classes, key=lambda label: np.median(x[y == label])):
        own = np.r_[0, np.cumsum(y == label)][ends]
        right = own + np.maximum.accumulate(right - own)
    return float(len(y) - right[-1])


def _gives_away(column: Column, x: Array, y: Array, classes: bool) -> bool:
    known = ~np.isnan(x)
    x, y = x[known], y[known]
    if len(y) < max(_FEWEST_ROWS, len(known) / 4):
        return False
    if not classes:
        return bool(not column.levels and len(np.unique(y)) > 2 and abs(_ranks(x) @ _ranks(y)) > _SAME_ORDER)
    labels = y.astype(np.intp)
    others = len(y) - np.bincount(labels).max()
    changes = np.count_nonzero(np.diff(labels[np.argsort(x)]))  # a wrong row makes two at most
    if not column.levels and changes - labels.max() > 2 * _WRONG * others:
        return False
    wrong = _wrong_by_level if column.levels else wrong_by_cuts
    return bool(others >= _FEWEST_OF_A_KIND and wrong(x, labels) <= _WRONG * others)


def censored(rows: Chunk) -> list[int]:
    """The columns that were recorded only on one side of some value of the target, which no input explains."""
    gaps = np.isnan(rows.X)
    complete = rows.X.T[~gaps.any(axis=0)]
    found = [
        at
        for at in np.flatnonzero(gaps.any(axis=0)).tolist()
        if _cuts_the_target(gaps[:, at], rows.y[:, 0])
        and not any(wrong_by_cuts(x, gaps[:, at].astype(np.intp)) == 0 for x in complete)
    ]
    return found if len(found) < rows.width else []


def _gaps_are_a_class(gaps: Array, y: Array) -> bool:
    fewer = min(gaps.sum(), (~gaps).sum())
    wrong = (min(wrong := np.sum(gaps != (y == label)), len(y) - wrong) for label in np.unique(y))
    return bool(fewer >= _FEWEST_OF_A_KIND and min(wrong) <= _WRONG * fewer)


def _relation(x: Array, y: Array) -> float:
    """The rank correlation, with a gap in the middle."""
    known = ~np.isnan(x)
    return float(abs(_ranks(x[known]) @ _ranks(y[known]))) * known.mean() ** 0.5 if known.any() else 0.0


def _leaks(columns: tuple[Column, ...], rows: Chunk, classes: bool) -> Iterator[tuple[str, bool]]:
    """Each column's name, and whether it is its gaps that leak.

    An input that fixes the target may simply be its law. It is suspect beside many other inputs, or beside some
    that bear on the target too and yet add nothing.
    """
    X, y = rows.X, rows.y[:, 0]
    given = [at for at, column in enumerate(columns) if _gives_away(column, X[:, at], y, classes)]
    others = [at for at in range(len(columns)) if at not in given]
    if given and len(others) >= _FEWEST_OTHERS:
        related = (_relation(X[:, at], y) for at in others)
        if len(others) >= _MANY_OTHERS or any(4 / np.sqrt(len(y)) < own < 0.98 for own in related):
            yield from ((columns[at].name, False) for at in given)
    gappy = [at for at in others if _gaps_are_a_class(np.isnan(X[:, at]), y)] if classes else censored(rows)
    yield from ((columns[at].name, True) for at in gappy)


def warn_of_leaks(columns: tuple[Column, ...], rows: Chunk, target: str, classes: bool) -> None:
    """`rows` are coded."""
    if len(rows) < _FEWEST_ROWS or not 1 < len(columns) <= _MOST_COLUMNS:
        return
    found = dict(_leaks(columns, rows.take(spread_out(len(rows), _MOST_ROWS)), classes))
    values, gaps = ([name for name in found if found[name] == side] for side in (False, True))
    causes = [listing(values)] * bool(values) + [f"the gaps in {listing(gaps)}"] * bool(gaps)
    if found:
        many, names = len(found) > 1, list(found)
        quoted = (f'"{name}"' if "," in name else name for name in names)
        subject, them = " and ".join(causes), "them" if many else "it"
        remedy = (
            f"To leave {them} out, add" if classes or values else f"So the search leaves {them} out, as would"
        )
        warn(
            BattenWarning(
                f"{subject[0].upper()}{subject[1:]} {'give' if many or gaps else 'gives'} {target} away. If "
                f"{'they were' if many else 'it was'} recorded after {target}, or computed from it, no model "
                f"can count on {them} for new rows. {remedy} {option('exclude', ','.join(quoted))}."
            )
        )
