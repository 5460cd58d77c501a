"""Leave out the rows of totals and averages, which are told by their arithmetic and helped by their label."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl

from batten.arrays import Array
from batten.data.files import cells
from batten.data.files.batch import Batch, Options
from batten.data.files.lines import GAP, MARKED, NUMBER, TEXT, TIME, look

_PLAIN = (
    r"(grand |sub[- ]?)?totals?|totale?s?|totaal|sum(me|ma)?|somme|(ins)?gesamt|итого|всего|合計|合计|总计|平均"
    r"|averages?|avg|mean|median|mittelwert|durchschnitt|moyenne|promedio"
    r"|sd|sem|st(an)?d(ard)?\.? ?dev(iation|\.)?|stdev"
)
_VAGUE = r"min(imum)?|max(imum)?|count|all|overall|whole|world|std|r?sd|cv|variance|range|n"
_WHOLE = re.compile(rf"(?i)({_PLAIN})( ?\(.*\))?[:*.]?")
_WORDS = rf"(?i)(^|[^\p{{L}}\d])({_PLAIN}|{_VAGUE.removesuffix('|n')})([^\p{{L}}\d]|$)"
_COLUMNS = 40
_CLOSING_ROWS = 8
_CHANCE = 1e-3


def _numbers(frame: pl.DataFrame, decimal: str | None) -> Array:
    """The values of some columns, with NaN for every other cell."""
    text = pl.concat([column.alias("") for column in frame.cast(pl.String)])
    values = text.cast(pl.Float64, strict=False)
    if decimal == "," or (
        values.null_count() and text.filter(values.is_null()).str.contains(r"^\P{L}*\d").any()
    ):
        text = cells.bare_numbers(cells.parted_units(text.str.strip_chars())[0])
        votes = cells.decimal_votes(text)
        values = cells.to_floats(text, decimal or max(votes, key=votes.__getitem__))
    found = values.to_numpy().reshape(frame.width, -1).T
    return np.where(np.abs(found) < 1e150, found, np.nan)


def _half_unit(value: float) -> float:
    """Half the unit of a number's last decimal, or of 1."""
    return 0.5 * 10.0 ** min(int(Decimal(f"{value:.15g}").as_tuple().exponent), 0)


def _chance(value: float, rest: Array, labelled: bool) -> float:
    """About how likely a value is to come so near a summary of the `rest` by accident. Above 1 if it is none."""
    rest_half = min(map(_half_unit, rest[:20]))
    half = min(_half_unit(value), rest_half * 10 if not labelled else 0.5)  # a last 0 may have been written
    total, spread, chance = rest.sum(), rest.std(), 10.0
    slack = max(half + min(rest_half * len(rest) ** 0.5, 0.01 * abs(value)), 1e-9 * abs(value))
    if abs(value - total) <= slack and value:
        beyond = abs(value) > 2.5 * np.abs(rest).max()  # a series that doubles nearly sums to its next term
        exact = abs(value - total) <= 1e-9 * abs(value) and len(rest) > 3 and rest[-1] != rest[:-1].sum()
        chance = min(2 * slack / abs(value), 0.1) if beyond or exact or labelled else 1.0
    slack = max(half + rest_half / len(rest) ** 0.5 * labelled, 1e-9 * abs(value))
    if abs(value - total / len(rest)) <= slack:
        designed = (value in rest and not labelled) or not spread
        chance = min(chance, 1.0 if designed else min(2 * slack / spread, 0.5 if labelled else 1.0))
    if labelled and spread:
        others = (rest.min(), rest.max(), np.median(rest), spread, rest.std(ddof=1), len(rest))
        chance = min(chance, 0.5) if any(abs(value - other) <= half for other in others) else chance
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
        return _numbers(self.frame[self.numeric], self.decimal)

    def labels(self) -> dict[int, tuple[str, str]]:
        """The rows that a word such as Total marks, with that cell and its column."""
        found: dict[int, tuple[str, str]] = {}
        for at, (name, kind) in enumerate(self.looks.items()):
            if (kind in (TEXT, GAP) or not at) and self.frame[name].dtype in (pl.String, pl.Categorical):
                column = self.frame[name].cast(pl.String)
                if kind == NUMBER and not column.cast(pl.Float64, strict=False).null_count():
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

    def chances(self, row: int, rest: Array, labelled: bool) -> list[float]:
        found = []
        for values in self.values.T:
            known = values[rest[np.isfinite(values[rest])]]
            if np.isfinite(values[row]) and len(known) >= (1 if labelled else 3):
                found.append(_chance(values[row], known, labelled))
        return found

    def summarises(self, row: int, rest: Array, labelled: bool) -> bool:
        found = self.chances(row, rest, labelled) if self.numeric else []
        agreeing, unnamed = sum(chance < 1 for chance in found), self.unnamed(row)
        if labelled:
            return agreeing > 0 and (
                (2 * agreeing >= len(found) and math.prod(min(chance, 1) for chance in found) < 0.3)
                or min(found) < _CHANCE
            )
        return agreeing + unnamed >= 2 and math.prod(found) * (0.003 if unnamed else 1) < _CHANCE

    def standing_out(self, rows: list[int]) -> list[int]:
        """A quick look at a large table, for the rows that could be the sum or the mean of the others."""
        picked = [*rows, *range(1, self.frame.height - 3, self.frame.height // 400 + 1)]
        values = _numbers(self.frame[self.numeric][picked], self.decimal)
        own, rest = values[: len(rows)], np.nan_to_num(values[len(rows) :])
        large = np.abs(own) > 10 * np.abs(rest).mean(axis=0)
        apart = np.abs(own - rest.mean(axis=0)) > 0.2 * rest.std(axis=0)
        return np.array(rows, int)[large.any(axis=1) | ~apart.any(axis=1)].tolist()

    def outweighs(self, row: int) -> bool:
        """Whether a row exceeds the sum of its batch, as the total of a file of many batches does."""
        own, rest = np.abs(self.values[row]), np.nan_to_num(np.delete(self.values, row, axis=0))
        large = (own > np.abs(rest.sum(axis=0))) & (own > 20 * np.abs(rest).max(axis=0))
        return int(large.sum()) + self.unnamed(row) >= 2


def _labelled(table: _Table, labels: dict[int, tuple[str, str]], last: bool) -> set[int]:
    """The labelled rows that sum up the whole table or the block beside them, or that close it."""
    n, found = table.frame.height, set[int]()
    plain = np.setdiff1d(np.arange(n), list(labels))
    closing = plain[-1] + 1 if len(plain) and last else n
    bounds = [-1, *sorted(labels), n]
    inner = {cell for row, (cell, _) in labels.items() if row < closing}
    for (before, row), after in zip(pairwise(bounds), bounds[2:], strict=False):
        cell, name = labels[row]
        misplaced = table.looks[name] in (NUMBER, TIME)
        if misplaced or (
            row >= closing and cell not in inner and (_WHOLE.fullmatch(cell) or row - 1 in found)
        ):
            found.add(row)
        elif len(labels) <= 2000:
            blocks = (np.arange(before + 1, row), np.arange(row + 1, after), plain)
            if any(len(rest) > 1 and table.summarises(row, rest, True) for rest in blocks):
                found.add(row)
    words = [row for row, (cell, _) in labels.items() if _WHOLE.fullmatch(cell)]
    if 2 * len(found.intersection(words)) > len(words):  # the totals of groups of one, and rounded ones
        found.update(words)
    return found


def _summaries(batch: Batch, options: Options, first: bool, last: bool) -> set[int]:
    table, n = _Table(batch, options), batch.frame.height
    labels = table.labels()
    found = _labelled(table, labels, last) if labels else set()
    for row, (cell, name) in labels.items():
        if (
            row not in found
            and re.fullmatch(r"(?i)((grand|sub)[- ]?)?total( .*)?|average|all .*", cell)
            and first
        ):
            options.notice(
                f"{name} has rows called {cell!r}, such as {batch.unit} {batch.lines[row]}, which were used. "
                "If they sum up other rows, remove them."
            )
            break
    if not table.numeric or n < 4:
        return found
    ends = [row for row in range(max(n - 3, 3), n) if last] + [0] * first
    for row in table.standing_out(ends) if n > 1000 and ends else ends:
        if row in found:
            continue
        rest = np.setdiff1d(np.arange(row or n), [row, *found], assume_unique=True)
        below = all(other in found or table.unnamed(other) for other in range(row + 1, n)) or not row
        rest = np.setdiff1d(rest, [r for r in ends if r and table.unnamed(r)], assume_unique=True)
        if not (first and last):
            found.update([row] * table.outweighs(row))
        elif table.summarises(row, rest, False) and (below or table.summarises(n - 1, rest, False)):
            found.add(row)
            found.update(other for other in range(row + 1, n) if row and table.unnamed(other))
    return found


def _without(batch: Batch, options: Options, first: bool, last: bool) -> Batch:
    found = sorted(_summaries(batch, options, first, last)) if batch.frame.height > 1 else []
    if not found:
        return batch
    places = ", ".join(map(str, batch.lines[found[:5]])) + " and others" * (len(found) > 5)
    what = f"{batch.unit} {places} holds" if len(found) == 1 else f"{batch.unit}s {places} hold"
    options.notice(
        f"{batch.source}: {what} totals or averages of other rows, and {'was' if len(found) == 1 else 'were'} skipped."
    )
    kept = np.ones(batch.frame.height, bool)
    kept[found] = False
    return batch.take(kept)


def without_summaries(batches: Iterator[Batch], options: Options, only_whole: bool) -> Iterator[Batch]:
    """One file's batches. With `only_whole`, a file of several is left as it is."""
    batch, first = next(batches, None), True
    while batch is not None:
        following = next(batches, None)
        whole = first and following is None
        yield _without(batch, options, first, following is None) if whole or not only_whole else batch
        batch, first = following, False
