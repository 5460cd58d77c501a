"""Learn a `Filling` from coded rows, and give the complete rows that it makes of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from batten.arrays import Array
from batten.data.coded import is_crowded, rare
from batten.data.filling import EffectFill, Fill, Filling, LeftOut, LevelFill, NumberFill, completed, slots
from batten.data.schema import Column, Schema
from batten.data.training import Data
from batten.linear.working import Mapped
from batten.rows import Chunk
from batten.selection.filling.leaks import censored
from batten.selection.filling.numbers import number_fills, wants_logarithm
from batten.selection.filling.pilot import Columns, Pilot, RandomEffect, Response
from batten.values import frozen

_MOST_PILOTS = 6
_FEWEST_FLAGGED, _EVIDENCE, _SAME_GAPS = 5, 2.0, 0.9
_ROWS_A_BEND = 30
"""With so many rows for each number, the pilot bends. A fill at the foot of a U is then seen to need its flag."""

_SIGNIFICANT = 0.02
_HALF_WEIGHT_ROWS = 5
"""A level of so many rows counts half in the mean that an unseen level gets."""

HELD_CELLS = 1 << 22


def _tallies(columns: Sequence[Column], chunk: Chunk) -> tuple[Array, ...]:
    """For each column, the rows of each level and last those with a gap."""
    return tuple(
        np.bincount(slots(x, len(column.levels)), minlength=len(column.levels) + 1)
        if column.levels
        else np.array([np.count_nonzero(np.isnan(x))])
        for column, x in zip(columns, chunk.X.T, strict=True)
    )


def _free(name: str, taken: Sequence[str]) -> str:
    return next(name + "_" * extra for extra in count() if name + "_" * extra not in taken)


def level_fill(column: Column, tally: Array, pooled: Array | None = None) -> LevelFill:
    """A gap is a level. The `pooled` ones become one, if there are several."""
    names, kept = [*column.levels, _free("missing", column.levels)], tally > 0
    pooled = pooled if pooled is not None and pooled.sum() > 1 else kept & False
    levels = [name for name, own in zip(names, kept & ~pooled, strict=True) if own]
    places = np.where(pooled, len(levels), np.where(kept, np.cumsum(kept & ~pooled) - 1, -1))
    levels += [_free("other", names)] * bool(pooled.any())
    shares = np.bincount(places[kept], (tally / (tally + _HALF_WEIGHT_ROWS))[kept])
    return LevelFill(tuple(levels), places, shares / shares.sum(), int(tally[-1]))


def _responses(data: Data, rows: Chunk) -> list[Response]:
    y = rows.y[:, 0]
    if data.classes is None:
        return [Response(floor=float(y.min()) if wants_logarithm(y) else None)]
    commonest = np.argsort(-np.bincount(y.astype(np.intp), minlength=2), kind="stable")
    return [Response(float(label)) for label in ([1] if len(data.classes) <= 2 else commonest[:_MOST_PILOTS])]


def _level_sums(pilots: Sequence[Pilot], at: int, chunk: Chunk) -> Array:
    """The levels' weights, and their sums of residuals under each pilot."""
    size, w = len(pilots[0].categories[at].sums), chunk.full_weights
    each = (w, *(w * pilot.residuals(chunk, at) for pilot in pilots))
    return np.array([np.bincount(slots(chunk.X[:, at], size - 1), values, size) for values in each])


def _flagged(rows: Chunk, pilots: Sequence[Pilot], numbers: Sequence[int]) -> list[int]:
    """The numbers whose gaps say something of the target. Of those with nearly the same gaps, one is enough."""
    gaps = {at: np.isnan(rows.X[:, at]) for at in numbers}
    tested = [at for at, own in gaps.items() if _FEWEST_FLAGGED <= own.sum() <= len(own) - _FEWEST_FLAGGED]
    if not tested:
        return []
    flags, kept = np.array([gaps[at] for at in tested], float).T, list[int]()
    evidence = np.max([pilot.evidence(rows, flags) for pilot in pilots], axis=0)
    alike = np.abs(np.atleast_2d(np.corrcoef(flags.T))) > _SAME_GAPS
    for j in np.argsort(-evidence, kind="stable").tolist():
        kept += [j] * bool(evidence[j] > _EVIDENCE + np.log(len(pilots)) / 2 and not alike[j, kept].any())
    return [tested[j] for j in kept]


@frozen
class Learnt:
    """A filling, with what only its training rows need.

    effects : for each category that became numbers, each one's pilot and the levels' sums
    doubts : the variance that a gap in each column adds, as the pilot sees it
    """

    filling: Filling
    effects: Mapping[int, Sequence[tuple[Pilot, RandomEffect]]]
    pilot: Pilot
    doubts: Array

    def complete(self, chunk: Chunk) -> Chunk:
        rows = completed(self.filling, chunk)
        for at, each in self.effects.items():
            for j, (pilot, effect) in enumerate(each, self.filling.places[at].start):
                levels = slots(chunk.X[:, at], len(effect.sums) - 1)
                rows.X[:, j] = effect.left_out(levels, pilot.residuals(chunk, at), chunk.full_weights)
        return rows

    def data(self, data: Data, held: bool) -> Data:
        """Many rows are filled as they are read, unless they must be `held` in memory."""
        assert data.table is not None
        rows, width = data.rows, self.filling.width
        if isinstance(rows, Chunk) and (held or len(rows) * width <= HELD_CELLS):
            rows = self.complete(rows)
        else:
            rows = Mapped(rows, self.complete, width)
        filled = any(isinstance(fill, NumberFill) and fill.gaps for fill in self.filling.fills)
        schema = schema_after(data.table, self.filling)
        return replace(data, schema=schema, rows=rows, table=None, filled=filled)


def schema_after(table: Schema, filling: Filling) -> Schema:
    if filling.is_plain:
        return table
    columns = tuple(column for own in filling.outputs for column in own)
    return replace(table, count=len(columns), columns=columns)


def _effects(data: Data, at: int, pilots: Sequence[Pilot]) -> list[tuple[Pilot, RandomEffect]]:
    """For the pilots under which the levels differ. The sums are over every row."""
    if not (pilots := [pilot for pilot in pilots if pilot.categories[at].p < _SIGNIFICANT]):
        return []
    weights, *sums = data.rows.reduce(partial(_level_sums, pilots, at))
    pairs = zip(pilots, sums, strict=True)
    return [(pilot, replace(pilot.categories[at], sums=own, weights=weights)) for pilot, own in pairs]


def _category_fill(
    column: Column,
    tally: Array,
    priors: Sequence[RandomEffect],
    effects: Sequence[RandomEffect] | None,
    stem: str,
) -> Fill:
    """A rare level keeps its own coefficient if its rows say more of it than the other levels do."""
    if effects is None:
        reliable = np.max([prior.reliabilities for prior in priors], axis=0) > 0.5
        return level_fill(column, tally, rare(tally) & ~reliable)
    if not effects:
        return LeftOut("its many levels differ only by chance", int(tally[-1]))
    names = tuple(stem + f"_{j + 1}" * (len(effects) > 1) for j in range(len(effects)))
    values, size = (
        np.array([own.effects for own in effects]).T,
        sum(own.reliabilities.sum() for own in effects),
    )
    return EffectFill(names, values, tally > 0, float(size), int(tally[-1]))


def learnt(data: Data, rows: Chunk, flags: bool = True) -> Learnt:
    """`rows` are a sample of the coded data. With `flags`, a number's gaps may get an indicator."""
    assert data.table is not None
    columns, n = data.table.all_columns, data.survey.n
    tallies, names = data.rows.reduce(partial(_tallies, columns)), [column.name for column in columns]
    fills: dict[int, Fill] = {
        at: LeftOut(f"it was recorded only on one side of a value of {data.targets[0]}", int(tallies[at][-1]))
        for at in (censored(rows) if data.classes is None else ())
    }
    offered = [at for at in range(len(columns)) if at not in fills]
    counts = {at: len(columns[at].levels) for at in offered if columns[at].levels}
    numbers = [at for at in offered if at not in counts]
    crowded = [at for at in counts if is_crowded(int(np.count_nonzero(tallies[at])), n)]
    gappy = [at for at in numbers if tallies[at][-1]]
    found = number_fills(columns, rows.X, numbers, ()) | number_fills(columns, rows.X, gappy, offered)
    plain = {at: replace(found[at][0], gaps=int(tallies[at][-1])) for at in numbers}
    terms = Columns.of(
        plain, rows.X, bool(crowded) or (bool(gappy) and len(rows) >= _ROWS_A_BEND * len(numbers))
    )
    pilots = [Pilot.of(response, terms, counts, rows) for response in _responses(data, rows)]
    fills |= plain
    for at in _flagged(rows, pilots, gappy) if flags else ():
        fills[at] = replace(plain[at], flag=_free(f"{names[at]}_missing", names))
    effects = {at: _effects(data, at, pilots) for at in crowded}
    for at in counts:
        priors, own = (
            [pilot.categories[at] for pilot in pilots],
            [effect for _, effect in effects.get(at, ())],
        )
        stem = _free(f"{names[at]}_effect", names)
        fills[at] = _category_fill(columns[at], tallies[at], priors, own if at in crowded else None, stem)
    filling = Filling(columns, [fills[at] for at in range(len(columns))])
    if not filling.width:  # a model needs some input, if only a constant one
        at = next(iter(counts))
        fills[at] = EffectFill((names[at],), np.zeros((len(tallies[at]), 1)), tallies[at] > 0)
        filling = Filling(columns, [fills[at] for at in range(len(columns))])
    doubts = np.zeros(len(columns))
    for j, at in enumerate(numbers):  # the filled column varies less than the true one
        left, share = found[at][1], tallies[at][-1] / n
        doubts[at] = pilots[0].slopes[j] ** 2 * left / max(1 - share * left, 0.05)
    return Learnt(filling, effects, pilots[0], doubts)
