"""A sum of terms, taken apart into the effects of its inputs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations
from operator import attrgetter

import numpy as np

from batten.arrays import Array, dense
from batten.fitting.estimate import Estimate
from batten.linear.statistics import t_quantile
from batten.rows import Chunk
from batten.terms.design import Design
from batten.terms.expression import Variable, inputs_of, is_operation, walk
from batten.terms.scale import VALUE, Scale
from batten.values import frozen

_LOGARITHMS = ("log", "log10", "log2")


@frozen
class Part:
    """The terms that one or two inputs move: those with this `cycle`, or those with none."""

    inputs: tuple[str, ...]
    cycle: float | None = None


@frozen
class Effect:
    """η along some inputs, with every other term at its mean, and other factors of a product at `typical`.

    `moving` flags the columns of Z that take part, and `place` the inputs' columns of X.
    """

    design: Design
    estimate: Estimate
    typical: Array
    place: Array
    moving: Array
    level: Array

    def columns(self, X: Array) -> Array:
        """X holds only the effect's own inputs."""
        rows = np.tile(self.typical, (len(X), 1))
        rows[:, self.place] = X
        return np.where(self.moving, self.design.columns(rows), 0.0) + self.level

    def values(self, X: Array) -> Array:
        return self.estimate.values(self.columns(X))[:, None]

    def band(self, X: Array) -> Array | None:
        """The 95% confidence limits, which include the doubt about the mean (Marra and Wood, 2012)."""
        if self.estimate.df < 1e-9:
            return None
        whitened = self.estimate.whitened(self.columns(X))
        reach = self.estimate.errors(whitened) * t_quantile(self.estimate.freedom(whitened), 0.95)
        return np.asarray(self.values(X) + reach[:, None] * [-1, 1])


@frozen
class Predictor:
    """η = Z·θ + offset. `residuals` are on the scale of η, and `name` replaces the target's.

    `pairs` lists the inputs that act together, where the terms do not tell. `precisions` weigh the residuals.
    """

    design: Design
    estimate: Estimate
    scale: Scale
    residuals: Callable[[Chunk], Array] | None
    name: str = ""
    pairs: Sequence[tuple[str, ...]] | None = None
    precisions: Callable[[Chunk], Array] = attrgetter("full_weights")

    @cached_property
    def _terms(self) -> list[Part]:
        ones = self.design.parts(np.ones(self.design.size))
        return [
            Part(tuple(inputs_of(e)), term.cycle) for term, e in zip(self.design.terms, ones, strict=True)
        ]

    @cached_property
    def parts(self) -> list[Part]:
        """An input that acts together with a category is shown only with it. Two numbers are shown both ways."""
        places, found = self.design.schema.places, list[Part]()
        for term in self._terms:
            pairs = combinations(term.inputs, 2) if self.pairs is None else self.pairs
            found += [Part((name,), term.cycle) for name in term.inputs]
            found += [Part(tuple(sorted(pair, key=list(places).index)), term.cycle) for pair in pairs]
        mixed = [p for p in found if len(p.inputs) == 2 and any(places[name][0].levels for name in p.inputs)]
        shown = {Part((name,), part.cycle) for part in mixed for name in part.inputs}
        shown |= {Part((name,)) for part in mixed for name in part.inputs if places[name][0].levels}
        kept = dict.fromkeys(part for part in found if part not in shown)
        return sorted(kept, key=lambda part: len(part.inputs) == 2 and part not in mixed)

    def _members(self, part: Part) -> list[int]:
        """A category's own term goes with every part that shows the category."""
        places = self.design.schema.places
        return [
            i
            for i, term in enumerate(self._terms)
            if not set(term.inputs).isdisjoint(part.inputs)
            and (term.cycle == part.cycle or all(places[name][0].levels for name in term.inputs))
        ]

    def label(self, part: Part) -> str:
        places, members = self.design.schema.places, self._members(part)
        own = (i for i in members if self.pairs is None and set(self._terms[i].inputs) == set(part.inputs))
        others = {name for i in members for name in self._terms[i].inputs if not places[name][0].levels}
        name = " + ".join(self.design.terms[i].label for i in own) or ":".join(part.inputs)
        return name + (", other inputs typical" if others - set(part.inputs) else "")

    def effect(self, part: Part, rows: Chunk, typical: Array) -> Effect:
        """The means are those of `rows`. Other categories count in the shares that their levels have there."""
        design, moving = self.design, np.zeros(self.design.size, bool)
        for i in self._members(part):
            moving[design.places[i]] = True
        place = np.r_[tuple(design.schema.places[name][1] for name in part.inputs)]
        X, weights = (dense(rows.X), rows.full_weights) if len(rows) else (typical[None], np.ones(1))
        typical = np.where(design.schema.is_indicator, weights @ X / weights.sum(), typical)
        own = Effect(design, self.estimate, typical, place, moving, np.zeros(design.size)).columns(
            X[:, place]
        )
        others = design.columns(X) - own
        known = np.isfinite(others).all(axis=1)
        level = weights[known] @ others[known] / (weights[known].sum() or 1.0)
        return Effect(design, self.estimate, typical, place, moving, level)

    @cached_property
    def logged_inputs(self) -> set[str]:
        """The inputs that enter only as their logarithms."""
        logged, plain = set[str](), set[str]()
        root = self.design.expression(np.full(self.design.size, 2.0))
        for node in walk(root):
            names = (child.name for child in node.children if isinstance(child, Variable))
            (logged if is_operation(node, *_LOGARITHMS) else plain).update(names)
        return logged - plain

    @property
    def logs_the_target(self) -> bool:
        return is_operation(self.scale.forward, *_LOGARITHMS) and self.scale.forward.children == (VALUE,)
