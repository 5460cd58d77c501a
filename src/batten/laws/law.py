"""A law as a table of terms and functions, and the edits that make one law of another."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.kernels.law_twin import EXP, FREE, LOCKED, ROUNDED, SUM, TERM, forward
from batten.laws.table import Table
from batten.values import frozen, frozen_object

Monomial = tuple[float, Array]
"""A coefficient and the exponents."""


@frozen
class Factor:
    """f(Σ terms)^power. A plain sum's first term is its anchor: it is locked, since the host sets the scale."""

    kind: int
    terms: Sequence[Monomial]
    power: float = 1.0


@frozen_object
class Law:
    """`kernels.law_twin` describes the table. Coefficients are for inputs over their geometric means.

    states : for each value, whether it is fitted, is held at a round number, or cannot move
    relative : whether the noise is in proportion to the value
    """

    kinds: Array
    parents: Array
    values: Array
    states: Array
    relative: bool

    @staticmethod
    def monomial(coefficient: float, powers: Array, relative: bool) -> "Law":
        values = np.zeros((1, len(powers) + 1))
        values[0, 0] = 1.0
        empty = Law(np.array([SUM]), np.array([-1]), values, np.full(values.shape, LOCKED), relative)
        return empty.with_term(0, coefficient, powers)

    @cached_property
    def children(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.kinds]
        for row, parent in enumerate(self.parents[1:].tolist(), 1):
            found[parent].append(row)
        return found

    @property
    def terms(self) -> list[int]:
        return [row for row, kind in enumerate(self.kinds.tolist()) if kind == TERM]

    @property
    def functions(self) -> list[int]:
        """Without the whole sum."""
        return [row for row, kind in enumerate(self.kinds.tolist()) if kind != TERM][1:]

    @property
    def size(self) -> int:
        """The number of fitted values."""
        return int(np.count_nonzero(self.states == FREE))

    def is_anchor(self, row: int) -> bool:
        return bool(self.kinds[row] == TERM and self.states[row, 0] == LOCKED)

    def shape(self, detailed: bool = False) -> Any:
        """The tree without its numbers. A `detailed` one has each term's inputs, and the signs of the powers."""
        kinds, keys = self.kinds.tolist(), list[Any]([()] * len(self.kinds))
        marks = np.sign(self.values).tolist() if detailed else [()] * len(kinds)
        for row in range(len(kinds) - 1, -1, -1):
            keys[row] = (kinds[row], *marks[row], *sorted(keys[child] for child in self.children[row]))
        return self.relative, keys[0]

    def predict(self, table: Table) -> Array:
        return np.asarray(forward(self.kinds, self.parents, self.values, table.logs, table.signs)[1][0])

    def with_values(self, values: Array, states: Array | None = None) -> "Law":
        return Law(self.kinds, self.parents, values, self.states if states is None else states, self.relative)

    def _extended(self, kinds: Any, parents: Any, values: Array, states: Array) -> "Law":
        pairs = (self.kinds, kinds), (self.parents, parents), (self.values, values), (self.states, states)
        a, b, c, d = (np.concatenate(pair) for pair in pairs)
        return Law(a, b, c, d, self.relative)

    def with_term(self, function: int, coefficient: float, powers: Array) -> "Law":
        """The new term is the last row. Only its coefficient is free."""
        values, states = np.empty((1, len(powers) + 1)), np.full((1, len(powers) + 1), ROUNDED)
        values[0, 0], values[0, 1:], states[0, 0] = coefficient, powers, FREE
        return self._extended([TERM], [function], values, states)

    def with_factor(self, term: int, factor: Factor) -> "Law":
        """Nothing in the factor is free yet."""
        count, at = len(factor.terms), len(self.kinds)
        values = np.zeros((count + 1, self.values.shape[1]))
        states = np.full(values.shape, ROUNDED)
        values[0, 0], states[0, factor.kind != EXP :] = factor.power, LOCKED
        for row, (coefficient, powers) in enumerate(factor.terms, 1):
            values[row, 0], values[row, 1:] = coefficient, powers
        if factor.kind == SUM:
            states[1] = LOCKED
        return self._extended([factor.kind] + [TERM] * count, [term] + [at] * count, values, states)

    def _below(self, row: int) -> Array:
        """Flags for all that hangs from a row."""
        flags = [False] * len(self.kinds)
        for own, parent in enumerate(self.parents.tolist()):
            flags[own] = parent == row or (parent > row and flags[parent])
        return np.array(flags)

    def with_factors_of(self, term: int, other: int) -> "Law":
        """`term` gets a copy of each of `other`'s functions."""
        below = self._below(other)
        places = len(self.kinds) + np.cumsum(below) - 1
        places[other] = term
        return self._extended(
            self.kinds[below], places[self.parents[below]], self.values[below], self.states[below]
        )

    def without(self, row: int) -> "Law":
        kept = ~self._below(row)
        kept[row] = False
        parents = (np.cumsum(kept) - 1)[self.parents[kept]]
        parents[0] = -1
        return Law(self.kinds[kept], parents, self.values[kept], self.states[kept], self.relative)

    def wrapped(self) -> "Law":
        """The whole sum as the factor of one new term. It is row 2, and still needs its anchor."""
        outer = Law.monomial(1.0, np.zeros(self.values.shape[1] - 1), self.relative)
        states = self.states.copy()
        states[0, 0] = ROUNDED
        return outer._extended(self.kinds, self.parents + 2, self.values, states)

    def anchored(self, term: int, table: Table) -> "Law":
        """A plain sum divided by one of its terms, as far as that is positive. The host takes the divisor."""
        function, values, states = self.parents[term], self.values.copy(), self.states.copy()
        host, power, rows = self.parents[function], values[function, 0], self.children[function]
        size, powers = abs(values[term, 0]) or 1.0, values[term, 1:] * (table.positive | ~table.is_number)
        values[rows, 0] /= size
        values[rows, 1:] -= powers
        values[host, 0] *= size**power
        values[host, 1:] += power * powers
        states[[*rows, host]] = np.maximum(states[[*rows, host]], np.maximum(states[term], ROUNDED))
        states[term] = LOCKED
        law = self.with_values(values, states)
        return law.anchored(host, table) if self.is_anchor(host) else law

    def thawed(self, table: Table, lows: Array | None = None) -> "Law":
        """Free every value that can move. A function's power can if its least value, in `lows`, is positive."""
        movable = np.empty(self.values.shape, bool)
        movable[:, 1:] = table.positive | (table.is_number & ~table.signed & (self.values[:, 1:] > 0))
        movable[:, 0] = self.kinds == TERM if lows is None else (self.kinds == TERM) | (lows > 0)
        return replace(self, states=np.where(movable & (self.states == ROUNDED), FREE, self.states))
