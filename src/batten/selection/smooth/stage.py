"""The steps from splines to pairs, which are the same under every loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from batten.arrays import Array
from batten.errors import InputError
from batten.linear.copies import near_copies
from batten.models.fit import titled
from batten.models.term_model import TermModel
from batten.selection.sample import Sample
from batten.selection.smooth.layout import Key, Layout, effect_of
from batten.terms.scale import Scale
from batten.terms.spline import Spline

MOST_COLUMNS = 2500
CHANCE = 10
"""An effect's sum of squares, in units of the noise's variance, that chance seldom passes."""

_GROWING_COLUMNS = 400
_MOST_PRODUCTS = 250
_ROWS_TO_DROP, _SLIGHT, _BEYOND_CHANCE = 1000, 0.002, 25
_MOST_KEPT = 0.75
"""A second search is worth its time only if it drops a good share of the inputs."""
_MOST_COPIES, _COPIES_ALLOWANCE = 12, 0.02
_ALLOWANCE = 0.01
"""Pairs picked among idle inputs flatter the first search's error."""


def first_layout(sample: Sample) -> Layout:
    """The more inputs and outputs, the fewer knots for each, down to straight lines."""
    d, outputs = len(sample.names), sample.loss.outputs
    if sample.survey.n < 3:
        raise InputError(
            f"A smooth model needs at least 3 rows, not {sample.survey.n}. Add rows, or fit a line."
        )
    knots = 25 if d == 1 else 15 if d <= 3 else 10 if d < 15 else 6
    knots = max(min(knots, 1 + 600 // max(d * outputs, 1)), 2)
    width = sum(sample.only is None or item.column.name in sample.only for item in sample.schema.inputs)
    if (count := width * outputs) > MOST_COLUMNS:
        raise InputError(
            f"A smooth model of these data needs at least {count:,} coefficients, above the limit of "
            f"{MOST_COLUMNS:,}. Use fewer inputs, levels or classes, or a linear model."
        )
    effects = [effect_of(name, sample.inputs, sample.survey, knots) for name in sample.names]
    return Layout.of(effects, sample.inputs, sample.weights)


class SmoothFit(ABC):
    """One layout, fitted to a sample. `model` is fitted to all of the data."""

    sample: Sample
    layout: Layout
    scale: Scale

    @property
    @abstractmethod
    def logs(self) -> Array:
        """The logarithms of the penalties' strengths."""

    @property
    @abstractmethod
    def edf(self) -> Array:
        """The effective degrees of freedom of each of the layout's columns, for one output."""

    @property
    @abstractmethod
    def scores(self) -> Array:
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
        """That of `held_out`, in the loss's own metric."""

    @property
    @abstractmethod
    def model(self) -> TermModel:
        """The knots, pairs and scale are kept, and the penalties and coefficients are those of all the rows."""

    def _finished(self, model: TermModel, edf: Array, remarks: Sequence[str] = ()) -> TermModel:
        """`edf` are those of the design's columns."""
        noun = "smooth model" if model.classes is None else "smooth classifier"
        model = titled(model, "smooth", self.sample.objective.heading(noun))
        return replace(model, parts=self.layout.parts(edf[1:]), remarks=[*model.remarks, *remarks])

    @property
    def size(self) -> float:
        return (1 + float(self.edf.sum())) * self.sample.loss.outputs

    @property
    def edf_of_pairs(self) -> float:
        return float(self.edf[self.layout.term.starts[-1] :].sum()) if len(self.layout.term.left) else 0.0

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
        sample, trial, outputs = self.sample, self, len(self.scores)
        while len(trial.layout.Z) * outputs < _GROWING_COLUMNS:
            term, residuals = trial.layout.term, trial.scores[0] if sample.singly else None
            effects = [
                effect.finer(trial.edf[term.parts[j,]], sample.inputs, residuals)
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
        n, outputs = len(self.sample.rows), len(self.scores)
        most = int(np.clip(n, 30, _MOST_PRODUCTS)) // outputs
        layout = self.layout.with_pairs(self.scores, self.sample.weights, self.strengths, most, proven)
        return self if layout is self.layout else self.on(layout)

    def pruned(self) -> Self:
        """Drop the products that matter least, for a thousandth of the squared error in all.

        In units of the noise, a product is worth its degrees of freedom or its sum of squares, whichever is more.
        """
        first = self.layout.term.starts[-1]
        products = self.layout.Z[first:]
        sizes = np.einsum("pn,pn,n->p", products, products, self.information)
        squares = np.square(self.slopes[:, first:]).mean(axis=0) * sizes
        worth = np.maximum(self.edf[first:], squares)
        order, idle = np.argsort(worth, kind="stable"), np.zeros(len(worth), bool)
        idle[order] = np.cumsum(worth[order]) < max(0.25, len(self.sample.rows) / 1000)
        return self.on(self.layout.without(idle)) if idle.any() else self

    def _additive(self, names: Collection[str]) -> Self:
        """Without pairs, and with the effects of these inputs only."""
        term, sample = self.layout.term, self.sample
        effects = [effect for j, effect in enumerate(term.effects) if term.part_inputs((j,))[0] in names]
        return self.on(Layout.of(effects, sample.inputs, sample.weights))

    def without_copies(self, search: Callable[[Sample], Self]) -> Self:
        """Search again with the best one of each group of near copies, if that suffices.

        Together they get large effects that cancel, which mislead a reader and run wild at an odd combination.
        """
        sample = self.sample
        numbers = {
            sample.schema.places[name][1].start: name for name in sample.names if name in sample.numbers
        }
        groups = [[numbers[j] for j in group] for group in near_copies(sample.inputs.X, list(numbers))]
        if not 0 < sum(map(len, groups)) <= _MOST_COPIES:
            return self
        kept = set(sample.names)
        bar = self._additive(kept).error * (1 + _COPIES_ALLOWANCE)
        for group in groups:
            taken = kept.difference(group)
            for _ in group[1:3]:
                errors = {name: self._additive(taken | {name}).error for name in group if name not in taken}
                taken.add(min(errors, key=errors.__getitem__))
                if min(errors.values()) <= bar:
                    kept = taken
                    break
        if len(kept) == len(sample.names):
            return self
        trial = search(replace(sample, only=frozenset(kept)))
        return trial if trial.error <= (1 + _COPIES_ALLOWANCE) * self.error else self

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
