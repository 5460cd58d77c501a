"""Measure inputs from the middle of their range where powers and products of them would lose digits.

year + year² + year³ is fitted and exported in powers of (year − 2005). Its coefficients are still those of its names.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import takewhile

import numpy as np

from batten.arrays import Array, Matrix
from batten.terms.calculus import evaluator
from batten.terms.design import Design
from batten.terms.expression import Expression, Indicator
from batten.terms.inputs import Inputs
from batten.terms.term import Monomial

_HARMLESS_GROWTH = 1e5

Key = frozenset[tuple[Hashable, int]]
"""A product, as its factors with their powers."""


def _key(factors: Iterable[Hashable]) -> Key:
    return frozenset(Counter(factors).items())


class Columns:
    """A design's columns, looked up by their factors."""

    def __init__(self, design: Design) -> None:
        self.schema = design.schema
        self.monomials: list[Monomial] = [()] if design.intercept else []
        self.monomials += [each for term in design.terms for each in term.monomials]
        self.where = {_key(factor for factor, _ in each): j for j, each in enumerate(self.monomials)}

    def combination(self, factors: list[Hashable], start: int = 0) -> list[tuple[int, float]] | None:
        """The columns that add up to a product. From `start` on, a level may be what the other levels leave."""
        if (key := _key(factors)) in self.where:
            return [(self.where[key], 1.0)]
        for at, factor in enumerate(factors):
            if at >= start and isinstance(factor, Indicator):
                before, after, levels = (
                    factors[:at],
                    factors[at + 1 :],
                    self.schema.places[factor.name][0].levels,
                )
                others = ([*before, Indicator(factor.name, v), *after] for v in levels if v != factor.level)
                parts = list(takewhile(bool, (self.combination(other, at + 1) for other in others)))
                if len(parts) == len(levels) - 1 and (whole := self.combination(before + after, at)):
                    return whole + [(j, -sign) for part in parts for j, sign in part or ()]
        for column, _ in () if factors else self.schema.places.values():
            keys = [_key([Indicator(column.name, level)]) for level in column.levels]
            if keys and all(key in self.where for key in keys):
                return [(self.where[key], 1.0) for key in keys]
        return None

    def absorb_a_shift(self, value: Expression) -> bool:
        """Whether every product that holds the value has its lower terms, so that a shift changes no fit."""
        for each in self.monomials:
            if value in (factors := [factor for factor, _ in each]):
                factors.remove(value)
                if self.combination(factors) is None:
                    return False
        return True


def short_origin(values: Array, degree: int) -> float:
    """A short number near the middle of a range, or 0 where raw powers lose little."""
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    half = high / 2 - low / 2
    if not half > 1e-300 or max(-low, high) / half <= max(_HARMLESS_GROWTH ** (1 / degree) / 2, 1.5):
        return 0.0
    origin = round(low + half, -math.floor(math.log10(half / 4)))
    return origin if origin and abs(math.log10(abs(origin))) * degree < 250 else 0.0


def shifted(design: Design, sample: Matrix) -> Design:
    """The same model, in columns that keep their digits over these rows."""
    columns, degrees = Columns(design), defaultdict[Expression, int](int)
    for each in columns.monomials:
        values = [f for f, _ in each if isinstance(f, Expression) and not isinstance(f, Indicator)]
        for value in values:
            degrees[value] = max(degrees[value], len(values))
    inputs = Inputs(design.schema, sample)
    found = (
        (value, short_origin(np.ravel(evaluator([value])(inputs, {})[0]), degree))
        for value, degree in degrees.items()
    )
    origins = {value: origin for value, origin in found if origin and columns.absorb_a_shift(value)}
    return replace(design, terms=tuple(term.about(origins) for term in design.terms)) if origins else design


def unshifting(design: Design) -> Array | None:
    """The matrix that turns a design's coefficients into those of its names, or None where they are the same."""
    columns = Columns(design)
    if not any(origin for each in columns.monomials for _, origin in each):
        return None
    matrix = np.eye(design.size)
    for j, each in enumerate(columns.monomials):
        expansion: list[tuple[list[Hashable], float]] = [([], 1.0)]
        for (factor, origin), power in Counter(each).items():
            shares = [(k, math.comb(power, k) * (-origin) ** (power - k)) for k in range(power + 1)]
            expansion = [(own + [factor] * k, a * b) for own, a in expansion for k, b in shares if b]
        for factors, share in expansion[:-1]:
            lower = columns.combination(factors)
            for i, sign in lower or ():  # a centred polynomial has no constant
                matrix[i, j] += sign * share
    return matrix
