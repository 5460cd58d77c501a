"""Search the laws by sweeps: for each count of parts in turn, grow the best law that has not been grown.

Keeping a best law of each size and shape stops a long approximation from crowding out the short truth.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from batten.kernels.law_twin import LOCKED
from batten.laws.banks import Banks
from batten.laws.fitting import Fitted, Fitter
from batten.laws.law import Law
from batten.laws.moves import Move, Neighbours, other_noise
from batten.laws.rounding import round_coefficients, round_powers
from batten.laws.starts import constant, double_zeros, power_laws, powers_of_sums, sign_changes
from batten.laws.table import Table

MOST_PARTS = 9
_NEAR = 30.0
"""A law so near the best in cost has its coefficients rounded too."""

_REPEAT = 0.5
"""What each earlier growth of a shape adds to a law's cost for each row, when the next to grow is picked."""


def parts(law: Law) -> int:
    """The terms that have a coefficient."""
    return sum(law.states[row, 0] != LOCKED for row in law.terms)


@dataclass
class LawSearch:
    """`relative` says whether the noise may be in proportion to the value."""

    table: Table
    relative: bool = True
    starts_plain: bool = True
    grown: int = 0
    improved: int = 0
    """The count of laws grown when the best was last bettered."""
    best: Fitted | None = None
    kept: dict[Any, Fitted] = field(default_factory=dict)
    _waiting: dict[int, dict[Any, tuple[Fitted, Any]]] = field(default_factory=dict)
    _visits: Counter[Any] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.fit, self.banks = Fitter(self.table, self.starts_plain), Banks(self.table)
        self.relative = bool(self.relative and self.table.keeps_sign)
        for relative in (True, False) if self.relative else (False,):
            self._try([Move(law) for law in power_laws(self.table, relative)])

    def _keep(self, fitted: Fitted) -> None:
        bar = self.best.cost if self.best else np.inf
        if fitted.cost < bar + _NEAR:
            fitted = round_coefficients(self.fit, fitted)
        law = fitted.law
        key = law.shape(detailed=True)
        if not fitted.cost < (self.kept[key].cost - 1 if key in self.kept else np.inf):
            return
        self.kept[key] = fitted
        self._waiting.setdefault(parts(law), {})[key] = fitted, law.shape()
        if fitted.cost < bar and fitted.is_sound:
            self.best, self.improved = fitted, self.grown if fitted.cost < bar - 3 else self.improved
            if self.relative and (other := self.fit(other_noise(law), 4)) and other.misfit < fitted.misfit:
                self._try([Move(other.law)])

    def _try(self, moves: Iterable[Move], parent: Fitted | None = None, most: int = 10) -> None:
        """Fit each with its new part held, and then freely. Only the most promising are rounded."""
        fit, exact, freed, swapped = self.fit, list[Fitted](), list[Fitted](), set[Fitted]()
        for move in moves:
            if parts(move.law) > min(MOST_PARTS, self.table.n // 3):
                continue
            if (held := fit(move.law, 10 if move.exact else 4)) and move.exact:
                exact.append(held)
                swapped.update([held] * move.swaps)
            if held and move.thaw and (free := fit(held.thawed(), 25)):
                freed.append(free)
        for group in (exact, freed):
            seen = list[float]()
            for own in sorted(group, key=lambda own: own.misfit + 12 * len(own.law.kinds)):
                longer = (
                    parent is not None and len(own.law.kinds) > len(parent.law.kinds) and own not in swapped
                )
                if parent and longer and (own.misfit > parent.misfit - 6 or len(seen) >= most):
                    continue
                if own.is_exact or all(abs(own.misfit - other) > 0.002 for other in seen):
                    seen.append(own.misfit)
                    self._keep(round_powers(fit, own))

    def _grow(self, fitted: Fitted, breadth: int) -> None:
        self.grown += 1
        around = Neighbours(fitted, self.banks, breadth)
        self._try(around, fitted, 2 * breadth + 1)
        if len(fitted.law.kinds) > 2 and (free := self.fit(around.law)):
            self._try(around.nudges(free))

    def _next(self, count: int) -> Fitted | None:
        if not (waiting := self._waiting.get(count)):
            return None
        charge = _REPEAT * self.table.n
        key = min(waiting, key=lambda key: waiting[key][0].cost + charge * self._visits[waiting[key][1]])
        fitted, shape = waiting.pop(key)
        self._visits[shape] += 1
        return fitted

    def run(self, goes_on: Callable[["LawSearch"], bool], breadth: int = 3) -> None:
        """Grow laws for as long as `goes_on`."""
        if not goes_on(self):
            return
        if (self.table.y > 0).any() and (self.table.y < 0).any():
            self._try(Move(law) for law in sign_changes(self.banks))
        else:
            self._try(Move(law) for law in double_zeros(self.banks, self.relative))
        self._try(Move(law, exact=True) for law in powers_of_sums(self.banks, self.relative))
        if flat := self.fit(constant(self.table)):
            self._waiting.setdefault(1, {})[None] = flat, None
        before = -1
        while before < self.grown:
            before = self.grown
            for count in range(1, MOST_PARTS + 1):
                if not goes_on(self):
                    return
                if (self.best is None or count <= parts(self.best.law) + 1) and (fitted := self._next(count)):
                    self._grow(fitted, breadth)

    def front(self) -> list[Fitted]:
        """The sound laws that no shorter one fits as well, shortest first, up to the best."""
        found = list[Fitted]()
        for own in sorted(self.kept.values(), key=lambda own: own.length):
            if (not found or own.cost < found[-1].cost) and own.is_sound:
                found.append(own)
        return found
