"""What regression and classification share: the rows to learn from, and the steps from splines to pairs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, Self

import numpy as np

from batten.arrays import Array, dense
from batten.data.schema import Schema
from batten.data.training import Data
from batten.errors import InputError, listing
from batten.linalg.survey import Survey
from batten.models.base import Model
from batten.models.penalised import Noise
from batten.models.result import Result
from batten.rows import Chunk
from batten.selection.folds import Split, check_cv, is_blocked, splits_of
from batten.selection.smooth.layout import Key, Layout, effect_of, varying
from batten.terms.inputs import Inputs
from batten.terms.spline import Spline

MOST_COLUMNS = 2500
SAMPLE_ROWS = 20_000
_GROWING_COLUMNS = 400
_MOST_PRODUCTS = 250
_ROWS_TO_DROP, _SLIGHT, _BEYOND_CHANCE = 1000, 0.002, 25
_MOST_KEPT = 0.75
"""A second search is worth its time only if it drops a good share of the inputs."""
_ALLOWANCE = 0.01
"""Pairs picked among idle inputs flatter the first search's error."""


def _drawn(share: float, chunk: Chunk) -> list[Chunk]:
    """Whole groups would leave too few of them, so rows are drawn singly, by their positions."""
    turns = chunk.positions * 0.6180339887498949
    return [chunk.take(np.flatnonzero(turns - np.floor(turns) < share))]


def sample_of(data: Data, survey: Survey) -> Chunk:
    """Every row of positive weight, or an even spread of them if they are many."""
    if isinstance(data.rows, Chunk) and survey.n <= SAMPLE_ROWS:
        return data.rows.weighed()
    parts = data.rows.reduce(partial(_drawn, SAMPLE_ROWS / survey.n))

    def joined(items: list[Any]) -> Any:
        return None if items[0] is None else np.concatenate(items)

    columns = zip(*((dense(p.X), p.y, p.weights, p.groups, p.positions) for p in parts), strict=True)
    return Chunk(*(joined(list(items)) for items in columns))


@dataclass(frozen=True)
class Sample:
    """The rows on which the model takes shape, out of the data that `survey` describes.

    `splits` hold out groups or stretches. Without them, rows are left out one at a time. `only` names the inputs
    to use, if not all.
    """

    data: Data
    survey: Survey
    rows: Chunk
    noise: Noise
    splits: list[Split] | None
    only: frozenset[str] | None = None

    @staticmethod
    def of(data: Data, cv: Any, seed: int) -> "Sample":
        survey, blocked = data.survey, is_blocked(cv)
        if survey.n < 3:
            raise InputError(
                f"A smooth model needs at least 3 rows, not {survey.n}. Add rows, or fit a line."
            )
        rows, noise = sample_of(data, survey), Noise.of(data, blocked)
        cv, splits = check_cv(cv, data.rows), None
        if isinstance(cv, list):
            places = [tuple(np.flatnonzero(np.isin(rows.positions, side)) for side in split) for split in cv]
            splits = [(train, test) for train, test in places if len(train) and len(test)]
        elif blocked or data.grouped:
            splits = splits_of(rows.renumbered(), cv, seed)
        return Sample(data, survey, rows, noise, splits)

    @property
    def schema(self) -> Schema:
        return self.data.schema

    @property
    def whole(self) -> bool:
        return len(self.rows) == self.survey.n

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.schema, self.rows.X)

    @cached_property
    def weights(self) -> Array:
        """With a mean of 1."""
        return self.rows.full_weights / self.rows.full_weights.mean()

    @cached_property
    def names(self) -> list[str]:
        return [name for name in varying(self.schema, self.survey) if self.only is None or name in self.only]

    def first_layout(self, outputs: int = 1) -> Layout:
        """The more inputs and outputs, the fewer knots for each, down to straight lines."""
        d = len(self.names)
        knots = 25 if d == 1 else 15 if d <= 3 else 10 if d < 15 else 6
        knots = max(min(knots, 1 + 600 // max(d * outputs, 1)), 2)
        width = sum(self.only is None or item.column.name in self.only for item in self.schema.inputs)
        if (count := width * outputs) > MOST_COLUMNS:
            raise InputError(
                f"A smooth model of these data needs at least {count:,} coefficients, above the limit of "
                f"{MOST_COLUMNS:,}. Use fewer inputs, levels or classes, or a linear model."
            )
        effects = [effect_of(name, self.inputs, self.survey, knots) for name in self.names]
        return Layout.of(effects, self.inputs, self.weights)


class SmoothFit(ABC):
    """One layout, fitted to a sample. `model` is fitted to all of the data."""

    sample: Sample
    layout: Layout

    @property
    @abstractmethod
    def logs(self) -> Array:
        """The logarithms of the penalties' strengths."""

    @property
    @abstractmethod
    def used(self) -> Array:
        """The effective degrees of freedom of each of the layout's columns, for one output."""

    @property
    @abstractmethod
    def pulls(self) -> Array:
        """The weighted residuals, outputs by rows."""

    @property
    @abstractmethod
    def slopes(self) -> Array:
        """The coefficients of the layout's columns, outputs by columns."""

    @property
    @abstractmethod
    def information(self) -> Array:
        """Each row's weight over the variance of its noise."""

    @property
    @abstractmethod
    def held_out(self) -> Array:
        """Each of the sample's rows as predicted without it, or without its group or stretch.

        A regression gives one value in the target's units, and a classifier each class's probability. The knots,
        pairs and penalties stay as they are. A row that no split holds out gets NaN.
        """

    @property
    @abstractmethod
    def error(self) -> float:
        """The root mean square error of `held_out`, or its log loss."""

    @property
    @abstractmethod
    def model(self) -> Model: ...

    @abstractmethod
    def refit(self, data: Data) -> Model:
        """Keep the knots, pairs and scale, and find the penalties and coefficients for other rows."""

    @abstractmethod
    def on(self, layout: Layout) -> Self:
        """The same rows with other columns, from these penalties."""

    @property
    def known(self) -> dict[Key, float]:
        return dict(zip(self.layout.groups, self.logs.tolist(), strict=True))

    @cached_property
    def strengths(self) -> Array:
        return self.layout.strengths(self.slopes, self.information)

    def grown(self) -> Self:
        """Double a spline's knots for as long as the data use them."""
        sample, trial, outputs = self.sample, self, len(self.pulls)
        while len(trial.layout.Z) * outputs < _GROWING_COLUMNS:
            term, residuals = trial.layout.term, trial.pulls[0] if sample.splits is None else None
            effects = [
                effect.finer(trial.used[term.parts[j,]], sample.inputs, residuals)
                if isinstance(effect, Spline) and len(effect.knots) > 2
                else effect
                for j, effect in enumerate(term.effects)
            ]
            if effects == list(term.effects):
                break
            trial = trial.on_finer(Layout.of(effects, sample.inputs, sample.weights))
        return trial

    def on_finer(self, layout: Layout) -> Self:
        return self.on(layout)

    def paired(self, proven: bool = False) -> Self:
        n, outputs = len(self.sample.rows), len(self.pulls)
        most = int(np.clip(n, 30, _MOST_PRODUCTS)) // outputs
        layout = self.layout.with_pairs(self.pulls, self.sample.weights, self.strengths, most, proven)
        return self if layout is self.layout else self.on(layout)

    def pruned(self) -> Self:
        """Drop the products that matter least, for a thousandth of the squared error in all.

        In units of the noise, a product is worth its degrees of freedom or its sum of squares, whichever is more.
        """
        first = self.layout.term.starts[-1]
        squares = np.square(self.slopes[:, first:]).mean(axis=0) * (
            np.square(self.layout.Z[first:]) @ self.information
        )
        worth = np.maximum(self.used[first:], squares)
        order, idle = np.argsort(worth, kind="stable"), np.zeros(len(worth), bool)
        idle[order] = np.cumsum(worth[order]) < max(0.25, len(self.sample.rows) / 1000)
        return self.on(self.layout.without(idle)) if idle.any() else self

    def without_idle_inputs(self, search: Callable[[Sample], Self]) -> Self:
        """Search again without the inputs whose effect is both slight and within chance. Few rows cannot tell which."""
        n, names = len(self.sample.rows), self.sample.names
        if n < _ROWS_TO_DROP or len(names) < 2:
            return self
        active = self.strengths - 1 > min(_SLIGHT * n, _BEYOND_CHANCE)
        if not 0 < active.mean() <= _MOST_KEPT:
            return self
        trial = search(replace(self.sample, only=frozenset(compress(names, active))))
        return trial if trial.error <= (1 + _ALLOWANCE) * self.error else self

    def result(self) -> Result:
        sample = self.sample
        left_out = [name for name in varying(sample.schema, sample.survey) if name not in sample.names]
        remark = f"Left out, as adding too little to earn a term: {listing(left_out, 20)}."
        return Result.of(sample.data, self.model, remarks=(remark,) * bool(left_out))
