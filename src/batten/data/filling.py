"""How a table with gaps and rare levels becomes the complete inputs of a model.

`coded` rows hold one number for each column of the table. A category's is its place among the levels, and a gap is NaN.
Each column has a `Fill`, which gives some of the model's inputs.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from batten.arrays import Array
from batten.data.schema import UNSEEN, Column
from batten.records import stored
from batten.rows import Chunk
from batten.values import frozen, frozen_object


@stored("clue", "column level floor centre")
@frozen
class Clue:
    """A column as a predictor of another, less its `centre`. It is 0 where it has a gap of its own.

    It is the indicator of a `level`, or the logarithm of a number that is held above `floor`, or else the number.
    """

    column: int
    level: int | None = None
    floor: float | None = None
    centre: float = 0.0

    def values(self, coded: Array) -> Array:
        x = coded[:, self.column]
        if self.level is not None:
            return np.asarray((x == self.level) - self.centre)
        values = (x if self.floor is None else np.log(np.maximum(x, self.floor))) - self.centre
        return np.where(np.isnan(values), 0.0, values)


@stored("number_fill", "centre low high logged clues slopes flag gaps")
@frozen
class NumberFill:
    """A gap becomes centre + Σ slope·clue, or its exponential if `logged`, held between `low` and `high`.

    `flag` names the indicator of the gaps, if that is an input too. `gaps` counts those of the training rows.
    """

    centre: float = 0.0
    low: float = 0.0
    high: float = 0.0
    logged: bool = False
    clues: tuple[Clue, ...] = ()
    slopes: tuple[float, ...] = ()
    flag: str = ""
    gaps: int = 0

    def columns(self, column: Column) -> tuple[Column, ...]:
        return (column, Column(self.flag, "category", ("no", "yes"))) if self.flag else (column,)

    def guess(self, coded: Array) -> Array:
        values = np.full(len(coded), self.centre)
        for clue, slope in zip(self.clues, self.slopes, strict=True):
            values += slope * clue.values(coded)
        return np.clip(np.exp(np.minimum(values, 700)) if self.logged else values, self.low, self.high)

    def lacking(self, x: Array) -> Array:
        return np.isnan(x)

    def write(self, coded: Array, at: int, out: Array) -> None:
        out[:, 0], gaps = coded[:, at], np.isnan(coded[:, at])
        if len(rows := np.flatnonzero(gaps)):
            out[rows, 0] = self.guess(coded[rows] if self.clues else coded[rows, :0])
        if self.flag:
            out[:, 1] = gaps

    def blanked(self) -> "NumberFill":
        return NumberFill(flag=self.flag, gaps=self.gaps)


def slots(x: Array, levels: int) -> Array:
    """Each level's place, then that of a gap, then that of an unseen level."""
    return np.where(np.isnan(x), levels, np.where((x == UNSEEN) | (x >= levels), levels + 1, x)).astype(
        np.intp
    )


@stored("level_fill", "levels places shares gaps")
@frozen
class LevelFill:
    """`places` says which of the model's `levels` each of the column's becomes, and last which a gap does.

    Rare levels share one. A level that no training row had has the place −1, and is a mixture in the `shares`.
    """

    levels: tuple[str, ...]
    places: Array
    shares: Array
    gaps: int = 0

    def columns(self, column: Column) -> tuple[Column, ...]:
        return (replace(column, levels=self.levels),)

    @property
    def pooled(self) -> int:
        """How many levels the last one stands for, if several."""
        return count if (count := int(np.count_nonzero(self.places == len(self.levels) - 1))) > 1 else 0

    def _places(self, x: Array) -> Array:
        return np.append(self.places, -1)[slots(x, len(self.places) - 1)]

    def lacking(self, x: Array) -> Array:
        return np.asarray(np.isnan(x) | (self._places(x) < 0))

    def write(self, coded: Array, at: int, out: Array) -> None:
        places, first = self._places(coded[:, at]), len(self.levels) - out.shape[1]
        out[:] = places[:, None] == np.arange(first, len(self.levels))
        out[places < 0] = self.shares[first:]

    def blanked(self) -> "LevelFill":
        count = len(self.levels)
        levels = tuple(f"level {j + 1}" for j in range(count))
        return LevelFill(levels, np.array([-1]), np.eye(count)[0], self.gaps)


@stored("effect_fill", "names effects seen size gaps")
@frozen
class EffectFill:
    """A category of very many levels as numbers: each level's shrunken effect on the target, and last a gap's.

    `effects` has a column for each of the `names`. A level that was not `seen`
    has the effect 0. `size` is the effects' degrees of freedom.
    """

    names: tuple[str, ...]
    effects: Array
    seen: Array
    size: float = 0.0
    gaps: int = 0

    def columns(self, column: Column) -> tuple[Column, ...]:
        return tuple(map(Column, self.names))

    def lacking(self, x: Array) -> Array:
        return np.asarray(np.isnan(x) | ~np.append(self.seen, False)[slots(x, len(self.seen) - 1)])

    def write(self, coded: Array, at: int, out: Array) -> None:
        out[:] = np.vstack([self.effects, np.zeros(len(self.names))])[slots(coded[:, at], len(self.seen) - 1)]

    def blanked(self) -> "EffectFill":
        return EffectFill(self.names, np.zeros((1, len(self.names))), np.zeros(1, bool), 0.0, self.gaps)


@stored("left_out", "reason gaps")
@frozen
class LeftOut:
    """A column that the search was not offered. `reason` ends a sentence."""

    reason: str
    gaps: int = 0

    def columns(self, column: Column) -> tuple[Column, ...]:
        return ()

    def lacking(self, x: Array) -> Array:
        return np.zeros(len(x), bool)

    def write(self, coded: Array, at: int, out: Array) -> None:
        return

    def blanked(self) -> "LeftOut":
        return self


Fill = NumberFill | LevelFill | EffectFill | LeftOut


@stored("filling", "columns fills needed doubts relative ratios drops")
@frozen_object
class Filling:
    """One `Fill` for each of the table's `columns`.

    needed : the columns that the model uses. A new table may lack the others.
    doubts : the variance that a gap in each column adds to a prediction, or to its logarithm where `relative`
    ratios : that variance over the noise's, where filled rows were given less weight in the fit
    drops : whether a row that lacks a needed value gets no prediction
    """

    columns: tuple[Column, ...]
    fills: Sequence[Fill]
    needed: tuple[str, ...] = ()
    doubts: Array | None = None
    relative: bool = False
    ratios: Array | None = None
    drops: bool = False

    def __post_init__(self) -> None:
        if len(self.columns) != len(self.fills):
            raise ValueError("the fills do not match the columns")

    @cached_property
    def outputs(self) -> list[tuple[Column, ...]]:
        """The model's columns that each of the table's gives."""
        return [fill.columns(column) for column, fill in zip(self.columns, self.fills, strict=True)]

    @cached_property
    def places(self) -> list[slice]:
        """And their columns of X."""
        widths = [sum(len(c.indicated) if c.levels else 1 for c in own) for own in self.outputs]
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *widths]).tolist())]

    @property
    def width(self) -> int:
        return self.places[-1].stop

    @cached_property
    def is_plain(self) -> bool:
        """Whether the model's columns are the table's own."""
        return all(map(self.keeps, range(len(self.columns))))

    def keeps(self, at: int) -> bool:
        """Whether a column goes to the model as it is, but for any gaps."""
        column = self.columns[at]
        return [(own.name, own.levels) for own in self.outputs[at]] == [(column.name, column.levels)]

    @cached_property
    def is_needed(self) -> Array:
        needed = set(self.needed)
        return np.array([column.name in needed for column in self.columns])

    @cached_property
    def optional(self) -> frozenset[str]:
        return frozenset(column.name for column in self.columns).difference(self.needed)

    @property
    def fillable(self) -> frozenset[str]:
        """The columns in which a new row may have a gap."""
        return self.optional if self.drops else frozenset(column.name for column in self.columns)

    def _spare(self, idle: Collection[str]) -> set[int]:
        """The columns that give only `idle` inputs, and help to fill no other."""
        spare = {at for at, own in enumerate(self.outputs) if all(column.name in idle for column in own)}
        for column, fill in zip(self.columns, self.fills, strict=True):
            if isinstance(fill, NumberFill) and column.name not in idle:
                spare -= {clue.column for clue in fill.clues}
        return spare

    def marked(self, idle: Collection[str]) -> "Filling":
        """With the spare times marked as unused, so that nothing tells their origin."""
        spare = self._spare(idle)
        columns = (
            replace(c, unused=True) if c.unit and at in spare else c for at, c in enumerate(self.columns)
        )
        return replace(self, columns=tuple(columns))

    def without(self, idle: Collection[str]) -> "Filling":
        """With nothing left of the spare columns."""
        spare = self._spare(idle)
        columns, fills = list(self.columns), list(self.fills)
        for at, (column, fill) in enumerate(zip(self.columns, self.fills, strict=True)):
            if at in spare or (isinstance(fill, NumberFill) and column.name in idle):
                fills[at] = fill.blanked()
        for at in spare:
            own = self.outputs[at][0].levels if isinstance(fills[at], LevelFill) else columns[at].levels[:1]
            columns[at] = replace(columns[at], levels=own, unused=columns[at].kind != "number").blanked()
        return replace(self, columns=tuple(columns), fills=fills)

    def inputs(self, coded: Array) -> Array:
        """X."""
        X = np.empty((len(coded), self.width), order="F")
        for at, (fill, place) in enumerate(zip(self.fills, self.places, strict=True)):
            fill.write(coded, at, X[:, place])
        return X

    def lacking(self, coded: Array) -> Array:
        """Flags the gaps and unseen levels in the columns that the model uses."""
        flags = np.zeros(coded.shape, bool, order="F")
        for at in np.flatnonzero(self.is_needed).tolist():
            flags[:, at] = self.fills[at].lacking(coded[:, at])
        return flags

    def novel(self, coded: Array) -> Array:
        """Flags those of a kind that no training row had."""
        return self.lacking(coded) & ~(np.isnan(coded) & [fill.gaps > 0 for fill in self.fills])

    def weights(self, coded: Array) -> Array | None:
        """The precision of each training row, as a share of a complete one's."""
        if self.ratios is None:
            return None
        noise = np.ones(len(coded))
        for at in np.flatnonzero(self.ratios):
            noise += self.ratios[at] * np.isnan(coded[:, at])
        return 1 / noise

    def doubt(self, coded: Array) -> Array:
        """The standard deviation that filling adds to each row's prediction, or to its logarithm."""
        variances = np.zeros(len(coded)) if self.doubts is None else self.lacking(coded) @ self.doubts
        return np.asarray(np.sqrt(variances))


def completed(filling: Filling, chunk: Chunk, weigh: bool = True) -> Chunk:
    """Coded rows as the model takes them."""
    weights = filling.weights(chunk.X) if weigh else None
    weights = chunk.weights if weights is None else weights * chunk.full_weights
    return replace(chunk, X=filling.inputs(chunk.X), weights=weights)
