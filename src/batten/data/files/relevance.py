"""Whether a column that looks like a label bears on the target, judged on the first rows of a table."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from scipy import special

from batten.arrays import Array, positive
from batten.data.files.typed import Typer
from batten.values import frozen

_MOST_ROWS, _MOST_OTHERS, _FEWEST_SPARE = 50_000, 30, 8
_CHANCE, _DECISIVE, _STRAIGHT, _FEWEST_ON_A_LINE = 1e-4, 0.8, 0.9, 6


@frozen
class Relevance:
    """Both the target and the column are taken less their linear fits on the `others`."""

    typer: Typer
    target: str
    others: Sequence[str]

    def _read(self, name: str) -> pl.Series:
        return self.typer.read(self.typer.first, name, self.typer.kind(name)).head(_MOST_ROWS)

    @cached_property
    def _target(self) -> Array:
        """Of classes, the indicator of the commonest."""
        y = self._read(self.target)
        if y.dtype == pl.String:
            y = y == y.drop_nulls().mode().min() if y.count() else y.is_null()
        return y.to_physical().cast(pl.Float64).to_numpy()

    def _adjusted(self, name: str, x: Array) -> tuple[Array, Array, Array, int]:
        """Flags for the rows that have both, the two residuals, and their degrees of freedom."""
        known = np.isfinite(self._target) & np.isfinite(x)
        names = [other for other in self.others if other != name and self.typer.kind(other) == "number"]
        columns = [
            self._read(other).to_numpy()[known] for other in names[: min(_MOST_OTHERS, known.sum() // 5)]
        ]
        Z, both = np.array([np.ones(known.sum()), *columns]).T, np.c_[self._target, x][known]
        if len(Z) < Z.shape[1] + _FEWEST_SPARE:
            return known, both[:, 0], both[:, 1], 0
        finite = np.isfinite(Z)
        Z = np.where(finite, Z, 0) / positive(np.abs(np.where(finite, Z, 0)).max(axis=0))
        Z = np.where(finite, Z, Z.sum(axis=0) / positive(finite.sum(axis=0)))
        both = both / positive(np.abs(both).max(axis=0))
        both = both - both.mean(axis=0)
        left = both - Z @ np.linalg.lstsq(Z, both)[0]
        left *= np.square(left).sum(axis=0) > 1e-20 * np.square(both).sum(axis=0)
        return known, left[:, 0], left[:, 1], len(Z) - Z.shape[1]

    def number_predicts(self, name: str, counts: bool) -> bool:
        """A column that `counts` the rows must all but fix the target, and not because they are sorted by it."""
        x = self._read(name).to_numpy()
        known, y, rest, df = self._adjusted(name, x)
        if not (df and y.any() and rest.any()):
            return False
        share = min(float((y @ rest) ** 2 / (y @ y) / (rest @ rest)), 1.0)
        if not counts:
            return bool(special.betainc((df - 1) / 2, 0.5, 1 - share) < _CHANCE)
        steps = np.diff(self._target[known][np.argsort(x[known])])
        return share > _DECISIVE and steps.min() < 0 < steps.max()

    def _between(self, name: str) -> tuple[float, int, int]:
        """The share of the target's squares that lies between the levels, and the two degrees of freedom."""
        codes = self._read(name).rank("dense").cast(pl.Float64).to_numpy()
        known, y, _, df = self._adjusted(name, codes)
        if not (df and y.any()):
            return 0.0, 0, 0
        levels = np.unique(codes[known], return_inverse=True)[1]
        share = float(np.square(np.bincount(levels, y)) @ (1 / np.bincount(levels)) / (y @ y))
        return min(share, 1.0), int(levels.max()), df - int(levels.max())

    def levels_predict(self, name: str) -> bool:
        """Rows that are mere copies of one another agree exactly, and are no evidence."""
        share, between, within = self._between(name)
        enough = between > 0 and within >= max(_FEWEST_SPARE, between / 5) and share < 1 - 1e-9
        return enough and bool(special.betainc(within / 2, between / 2, 1 - share) < _CHANCE)

    def is_a_measure(self, name: str) -> bool:
        """Whether the target moves along a line in the column's numbers, as it would not along labels."""
        share, between, _ = self._between(name)
        if between + 1 < _FEWEST_ON_A_LINE or not self.number_predicts(name, False):
            return False
        _, y, rest, df = self._adjusted(name, self._read(name).to_numpy())
        line = (y @ rest) ** 2 / (y @ y) / (rest @ rest)
        by_chance = (1 - share) * (between - 1) / max(df - between, 1)
        return bool(line > _STRAIGHT * (share - by_chance))
