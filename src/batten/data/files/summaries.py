"""Leave out the rows of totals and averages, which are told by their arithmetic and helped by their label."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from batten.arrays import Array
from batten.data.files import cells
from batten.data.files.batch import Batch, Options
from batten.data.files.lines import GAP, MARKED, NUMBER, TEXT, TIME, look
from batten.data.files.padding import without_padding

_PLAIN = (
    r"(grand |sub[- ]?)?totals?|totale?s?|totaal|sum(me|ma)?|somme|(ins)?gesamt|итого|всего|合計|合计|总计|平均"
    r"|averages?|avg|mean|median|mittelwert|durchschnitt|moyenne|promedio"
    r"|sd|sem|st(an)?d(ard)?\.? ?dev(iation|\.)?|stdev"
)
_VAGUE = r"min(imum)?|max(imum)?|count|all|overall|whole|world|std|range"
_WHOLE = re.compile(rf"(?i)({_PLAIN})( ?\(.*\))?[:*.]?")
_WORDS = rf"(?i)(^|[ _(-])({_PLAIN}|{_VAGUE})([ _(),:*.-]|$)"
_STATISTIC = re.compile(
    rf"(?i)%? ?({_PLAIN}|{_VAGUE}|n|cv|rsd|s\.?[de]\.?|var(iance)?|iqr|q[13]|skew(ness)?|kurtosis|(95 ?% )?ci)"
    r" ?(%|\(.*\))?[:*.]?"
)
"""Any of these may follow a row that is plainly a summary."""
_STATISTICS: dict[str, Callable[[Array], Any]] = {
    "min": np.min,
    "max": np.max,
    "median": np.median,
    "range": np.ptp,
    "count": len,
    "sd|std|dev": lambda values: values.std(ddof=1),
}
_COLUMNS = 40
_MOST_CHECKED = 300
_CLOSING_ROWS = 8
_CHANCE = 1e-3


def _half_unit(value: float) -> float:
    """Half the unit of a number's last decimal, or of 1."""
    return 0.5 * 10.0 ** min(int(Decimal(f"{value:.15g}").as_tuple().exponent), 0)


def _chance(value: float, rest: Array, label: str) -> float:
    """About how likely a value is to come so near a summary of the `rest` by accident. Above 1 if it is none."""
    rest_half = min(map(_half_unit, rest[:20]))
    half = min(_half_unit(value), 10 * rest_half)  # a last 0 may have been written
    total, spread, chance = rest.sum(), rest.std(), 10.0
    tolerance = max(half + min(rest_half * len(rest) ** 0.5, 0.01 * abs(value)), 1e-9 * abs(value))
    if abs(value - total) <= tolerance and value and value not in rest:
        beyond = abs(value) > 2.5 * np.abs(rest).max()  # a series that doubles nearly sums to its next term
        exact = abs(value - total) <= 1e-9 * abs(value) and len(rest) > 3 and rest[-1] != rest[:-1].sum()
        chance = min(2 * tolerance / abs(value), 0.1) if beyond or exact or label else 1.0
    tolerance = max(_half_unit(value) + rest_half if label else half, 1e-9 * abs(value))
    if abs(value - total / len(rest)) <= tolerance:
        designed = not spread or (value in rest and (not label or len(rest) < 4))
        chance = min(chance, 1.0 if designed else min(2 * tolerance / spread, 0.5 if label else 1.0))
    for word, statistic in _STATISTICS.items() if label and spread else ():
        if re.search(word, label, re.I) and abs(value - statistic(rest)) <= _half_unit(value):
            chance = min(chance, 1 / len(rest))
    return chance


class _Table:
    """A batch's first columns of numbers, and its columns of labels."""

    def __init__(self, batch: Batch, options: Options) -> None:
        schema = list(batch.frame.schema.items())[:_COLUMNS]
        self.frame = batch.frame[
            [name for name, t in schema if t.is_numeric() or t in (pl.String, pl.Categorical)]
        ]
        self.decimal, self.looks = options.decimal, dict[str, str]()
        sample = [self.frame.row(row) for row in range(0, self.frame.height, self.frame.height // 9 + 1)]
        for name, column in zip(self.frame.columns, zip(*sample, strict=True), strict=False):
            looks = [found for cell in column if (found := look(str(cell))) != GAP] or [GAP]
            self.looks[name] = max(looks, key=looks.count)
        self.numeric = [name for name, found in self.looks.items() if found in (NUMBER, MARKED)]

    @cached_property
    def values(self) -> Array:
        return cells.rough_numbers(self.frame[self.numeric], self.decimal)

    def labels(self) -> dict[int, tuple[str, str]]:
        """The rows that a word such as Total marks, with that cell and its column."""
        found: dict[int, tuple[str, str]] = {}
        for at, (name, kind) in enumerate(self.looks.items()):
            if (kind in (TEXT, GAP) or not at) and self.frame[name].dtype in (pl.String, pl.Categorical):
                column = self.frame[name].cast(pl.String)
                if kind in (NUMBER, TIME) and str(column.max()) < "A":  # no cell starts with a letter
                    continue
                rows = column.str.contains(_WORDS).arg_true()
                found = {
                    row: (cell.strip(), name) for row, cell in zip(rows, column.gather(rows), strict=True)
                } | found
        return found

    def unnamed(self, row: int) -> bool:
        """Whether a row lacks the label or the date that nearly all the others open with."""
        column = self.frame.to_series(0)
        if column[row] is not None and str(column[row]).strip():
            return False
        return (column.cast(pl.String).fill_null("") == "").sum() <= min(_CLOSING_ROWS, len(column) // 4)

    def summarises(self, row: int, rest: Array, label: str = "", limit: float = _CHANCE) -> bool:
        """Whether a row agrees with the `rest` so well that the chance of an accident is under the `limit`."""
        found = []
        for values in self.values.T if self.numeric else ():
            known = values[rest[np.isfinite(values[rest])]]
            if np.isfinite(values[row]) and len(known) >= (2 if label else 3):
                found.append(_chance(values[row], known, label))
        agreeing, unnamed = [chance for chance in found if chance < 1], self.unnamed(row)
        if label:  # a rate or a ratio beside the sums need not agree
            return math.prod(agreeing) < (limit if 2 * len(agreeing) >= len(found) else _CHANCE)
        return len(agreeing) + unnamed >= 2 and math.prod(found) * (0.003 if unnamed else 1) < limit

    def standing_out(self, rows: list[int]) -> list[int]:
        """A quick look at a large table, for the rows that could be the sum or the mean of the others."""
        picked = [*rows, *range(1, self.frame.height - 3, self.frame.height // 400 + 1)]
        values = cells.rough_numbers(self.frame[self.numeric][picked], self.decimal)
        own, rest = values[: len(rows)], np.nan_to_num(values[len(rows) :])
        large = np.abs(own) > 10 * np.abs(rest).mean(axis=0)
        apart = np.abs(own - rest.mean(axis=0)) > 0.2 * rest.std(axis=0)
        return np.array(rows, int)[large.any(axis=1) | ~apart.any(axis=1)].tolist()

    def outweighs(self, row: int) -> bool:
        """Whether a row exceeds the sum of its batch, as the total of a file of many batches does."""
        own, rest = np.abs(self.values[row]), np.nan_to_num(np.delete(self.values, row, axis=0))
        large = (own > np.abs(rest.sum(axis=0))) & (own > 20 * np.abs(rest).max(axis=0))
        return int(large.sum()) + self.unnamed(row) >= 2


def _labelled(table: _Table, labels: dict[int, tuple[str, str]], last: bool, checks: bool) -> set[int]:
    """The labelled rows that sum up the table or the block beside them, or close it. Rows of one label go together."""
    n, found, groups = table.frame.height, set[int](), defaultdict(list)
    marked = np.array([-1, *sorted(labels), n])
    plain = np.delete(np.arange(n), marked[1:-1])
    for row in marked[1:-1].tolist():
        groups[labels[row]].append(row)

    def agrees(row: int, label: str, limit: float) -> bool:
        at = np.searchsorted(marked, row)
        blocks = (np.arange(marked[at - 1] + 1, row), np.arange(row + 1, marked[at + 1]), plain)
        return any(table.summarises(row, rest, label, limit) for rest in blocks)

    for (label, name), rows in groups.items():
        whole = _WHOLE.fullmatch(label)
        closes = last and len(plain) and rows[0] > plain[-1]
        if table.looks[name] in (NUMBER, TIME) or (closes and (whole or rows[0] - 1 in found)):
            found.update(rows)
        elif checks and (len(groups) <= _MOST_CHECKED or whole):
            checked, limit = rows[:9], 0.3 if whole or closes or len(rows) > 2 else 0.02
            found.update(rows if 2 * sum(agrees(row, label, limit) for row in checked) > len(checked) else ())
    return found


def _unlabelled(table: _Table, known: set[int], first: bool, last: bool) -> set[int]:
    """The first row and the last few, if they sum up the others whatever they are called."""
    n, found = table.frame.height, set(known)
    closing = [row for row in range(max(n - 3, 3), n) if last]
    unnamed = [row for row in closing if table.unnamed(row)]
    ends = closing + [0] * first
    for row in table.standing_out(ends) if n > 1000 and ends else ends:
        rest = np.setdiff1d(np.arange(row or n), [row, *found, *unnamed])
        below = set(range(row + 1, n) if row else ()) - found
        if not (first and last):
            found.update([row] * table.outweighs(row))
        elif table.summarises(row, rest) and (below <= set(unnamed) or table.summarises(n - 1, rest)):
            found.update([row], below.intersection(unnamed))
    return found


def _closing_statistics(table: _Table, found: set[int]) -> set[int]:
    """The last rows, if each is named for a different statistic, and one of them is a known summary or a plain one."""
    n, best = table.frame.height, set[int]()
    for name in (
        name for name, kind in table.looks.items() if kind != NUMBER or name == table.frame.columns[0]
    ):
        names = [
            str(cell).strip() for cell in table.frame[name].tail(min(2 * _CLOSING_ROWS, n - 1)).reverse()
        ]
        block = list(takewhile(_STATISTIC.fullmatch, names))
        rows = set(range(n - len(block), n))
        if len(set(block)) == len(block) and (
            rows & found or (len(block) > 1 and any(map(_WHOLE.fullmatch, block)))
        ):
            best |= rows
    return best


def _summaries(batch: Batch, options: Options, first: bool, last: bool) -> set[int]:
    """Without `as_shown`, only a label counts, so that an older model predicts the rows that it always has."""
    table = _Table(batch, options)
    labels = table.labels()
    found = _labelled(table, labels, last, options.as_shown) if labels else set()
    if table.numeric and batch.frame.height > 3 and options.as_shown:
        found |= _closing_statistics(table, found) if last and labels else set()
        found = _unlabelled(table, found, first, last)
    for row, (label, name) in labels.items() if first else ():
        if row not in found and re.fullmatch(r"(?i)((grand|sub)[- ]?)?total( .*)?|average|all .*", label):
            options.notice(
                f"{name} has rows called {label!r}, such as {batch.unit} {batch.lines[row]}, which were used. "
                "If they sum up other rows, remove them."
            )
            break
    return found


def _without(batch: Batch, options: Options, first: bool) -> Batch:
    batch = without_padding(batch, options) if batch.last and options.as_shown else batch
    found = sorted(_summaries(batch, options, first, batch.last)) if batch.frame.height > 1 else []
    if not found:
        return batch
    places = ", ".join(map(str, batch.lines[found[:5]])) + (" and others" if len(found) > 5 else "")
    what = f"{batch.unit} {places} holds" if len(found) == 1 else f"{batch.unit}s {places} hold"
    options.notice(
        f"{batch.source}: {what} totals or averages of other rows, and {'was' if len(found) == 1 else 'were'} skipped."
    )
    kept = np.ones(batch.frame.height, bool)
    kept[found] = False
    return batch.take(kept)


def without_summaries(batches: Iterator[Batch], options: Options, only_whole: bool) -> Iterator[Batch]:
    """One file's batches. With `only_whole`, a file of several is left as it is."""
    for at, batch in enumerate(batches):
        yield batch if only_whole and (at or not batch.last) else _without(batch, options, not at)
