"""A law in the user's units, written as a person would: over one bar, with roots, fractions and π."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain, count, product

import numpy as np

from batten.arrays import Array
from batten.kernels import law_twin as kinds
from batten.kernels.law_twin import FREE, SUM, TERM
from batten.laws.law import Law
from batten.laws.rounding import MULTIPLES_OF_PI
from batten.laws.table import Table

_TEMPLATES = {
    kinds.LOG1P: "log(1 + {})",
    kinds.EXPM1: "(exp({}) - 1)",
    kinds.EXPP1: "(1 + exp({}))",
    SUM: "({})",
}
_TEMPLATES |= {
    getattr(kinds, name.upper()): name + "({})"
    for name in ("exp", "log", "sin", "cos", "tanh", "cosh", "asin", "atan")
}
_EVEN, _ODD = (kinds.COS, kinds.COSH), (kinds.SIN, kinds.TANH, kinds.ASIN, kinds.ATAN)
_LETTERS = "abcdfghkmnpqrsuvw"


def in_units(law: Law, table: Table) -> Law:
    """Coefficients for the inputs as they are."""
    values = law.values.copy()
    values[:, 0] *= np.exp(-values[:, 1:] @ table.centre)
    for row in reversed(law.terms):
        if law.is_anchor(row):
            function, size = law.parents[row], abs(values[row, 0])
            values[law.children[function], 0] /= size
            values[law.parents[function], 0] *= size ** values[function, 0]
    return law.with_values(values)


def _cleared(law: Law) -> Law:
    """Multiply plain sums through by an input that they divide by, where that makes the law easier to read."""
    sums = [row for row in law.functions[::-1] if law.kinds[row] == SUM and law.states[row, 0] != FREE]
    values, inside = law.values.copy(), np.isin(law.parents, sums)
    nuisance = np.where((values[:, 1:] > 0).any(axis=1), 0.9, 1.1)  # v/c reads better than 2.6/x

    def clutter(powers: Array) -> float:
        return float(np.count_nonzero(powers) + nuisance @ (inside & (powers < 0)))

    for j, group in product(range(1, values.shape[1]), [sums, *([row] for row in sums)]):
        powers = values[:, j].copy()
        for row in group:
            host, terms = law.parents[row], law.children[row]
            if (least := powers[terms].min()) < 0 and FREE not in law.states[[host, *terms], j]:
                powers[host] += least * values[row, 0]
                powers[terms] -= least
        if clutter(powers) < clutter(values[:, j]):
            values[:, j] = powers
    return law.with_values(values)


def _unsigned(law: Law) -> Law:
    """cos(-u) as cos(u), sin(-u) as -sin(u), and -log(a/b) as log(b/a)."""
    values = law.values.copy()
    for row in reversed(law.functions):
        kind, host, terms, power = law.kinds[row], law.parents[row], law.children[row], values[row, 0]
        turned = (values[terms, 0] < 0).all()
        if turned and (kind in _EVEN or (kind in _ODD and power % 1 == 0)):
            values[[*terms, *[host] * (kind in _ODD and bool(power % 2))], 0] *= -1
        elif kind == kinds.LOG and power % 2 == 1 and values[host, 0] < 0 and len(terms) == 1:
            is_ratio = np.isclose(values[terms[0], 0], 1) and values[terms[0], 1:].min() < 0
            if is_ratio and not law.children[terms[0]]:
                values[host, 0], values[terms[0], 1:] = -values[host, 0], -values[terms[0], 1:]
    return law.with_values(values)


def _fraction(value: float) -> Fraction | None:
    near = Fraction(value).limit_denominator(360)
    return near if math.isclose(near, value, rel_tol=1e-9) else None


def _number_parts(value: float) -> tuple[list[str], list[str]] | None:
    """What a round, positive coefficient puts above and below the bar."""
    k, power = next((own for key, own in MULTIPLES_OF_PI.items() if math.isclose(key, value)), (value, 0))
    if (share := _fraction(k)) is None:
        return None
    above, below = ([str(whole)] * (whole != 1) for whole in share.as_integer_ratio())
    (above if power > 0 else below).extend(["pi" if abs(power) == 1 else f"pi^{abs(power)}"] * (power != 0))
    return above, below


def _over(above: list[str], below: list[str]) -> str:
    top, bottom = "*".join(above) or "1", "*".join(below)
    return f"{top}/({bottom})" if below[1:] else f"{top}/{bottom}" if below else top


def round_text(value: float) -> str:
    parts = _number_parts(abs(value))
    return "-" * (value < 0) + (_over(*parts) if parts else f"{abs(value):.6g}")


@dataclass
class Writer:
    """`text` has `{j}` for the j-th input, and a letter for each fitted value. `parameters` holds those values.

    levels : for each letter that has a value for each level, its category and the factors of the later levels
    """

    law: Law
    table: Table
    taken: Sequence[str] = ()
    parameters: dict[str, float] = field(default_factory=dict)
    levels: dict[str, tuple[int, Array]] = field(default_factory=dict)
    _places: dict[tuple[int, int], str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.law, taken = (
            _cleared(_unsigned(in_units(self.law, self.table))),
            {name.casefold() for name in self.taken},
        )
        letters = chain(_LETTERS, (f"c{k}" for k in count(1)))
        self._letters: Iterator[str] = (letter for letter in letters if letter not in taken)
        self.text = self._whole()

    def _parameter(self, row: int, column: int, value: float) -> str:
        if (row, column) not in self._places:
            self._places[row, column] = next(self._letters)
        name = self._places[row, column]
        self.parameters[name] = float(value)
        return name

    def _coefficient(self, row: int) -> tuple[list[str], list[str]]:
        law, size, categories = self.law, abs(self.law.values[row, 0]), self.table.categories
        varying = np.unique(categories[(law.states[row, 1:] == FREE) & (categories >= 0)]).tolist()
        if law.states[row, 0] != FREE and not varying and (parts := _number_parts(size)):
            return parts
        names = [self._parameter(row, 0, size)]
        names += [self._parameter(row, -category, 1.0) for category in varying[1:]]
        for name, category in zip(names, varying, strict=False):
            self.levels[name] = category, np.exp(law.values[row, 1:][categories == category])
        return names, []

    def _product(self, row: int, powers: Array, coefficient: bool = True) -> tuple[list[str], list[str]]:
        """The factors above and below the bar. Those under a square root share one."""
        law, roots = self.law, (list[str](), list[str]())
        sides = self._coefficient(row) if coefficient else (list[str](), list[str]())
        places = [(row, j + 1, powers[j]) for j in np.flatnonzero(powers * self.table.is_number).tolist()]
        places += [(child, 0, law.values[child, 0]) for child in law.children[row] * coefficient]
        for at, column, power in places:
            base = f"{{{column - 1}}}" if column else _TEMPLATES[law.kinds[at]].format(self._sum(at))
            side, share = int(power < 0), _fraction(abs(power))
            if law.states[at, column] == FREE or share is None:
                sides[side].append(f"{base}^{self._parameter(at, column, abs(power))}")
            elif share == 0.5:
                roots[side].append(base)
            else:
                sides[side].append(
                    base + ("" if share == 1 else f"^{share}" if share % 1 == 0 else f"^({share})")
                )
        if roots[0] and roots[1]:
            sides[0].append(f"sqrt({_over(*roots)})")
        elif under := roots[0] or roots[1]:
            bracketed = len(under) == 1 and under[0].startswith("(")
            sides[bool(roots[1])].append(f"sqrt{under[0]}" if bracketed else f"sqrt({'*'.join(under)})")
        return sides

    def _sum(self, function: int, common: Array | float = 0.0) -> str:
        """A positive term comes first, and of those a plain 1."""
        values, rows, text = self.law.values, self.law.children[function], ""
        plain = (row for row in rows if self.law.states[row, 0] != FREE and not values[row, 1:].any())
        ones = [row for row in plain if math.isclose(values[row, 0], 1) and not self.law.children[row]]
        first = next((row for row in (*ones, *rows) if values[row, 0] > 0), rows[0])
        for row in sorted(rows, key=lambda row: row != first):
            sign = (" - " if text else "-") if values[row, 0] < 0 else " + " * bool(text)
            text += sign + _over(*self._product(row, values[row, 1:] - common))
        return text

    def part(self, row: int) -> str:
        """A function without its power, or a term with its functions cut short."""
        if self.law.kinds[row] != TERM:
            return _TEMPLATES[self.law.kinds[row]].format(self._sum(row))
        above, below = self._product(row, self.law.values[row, 1:], coefficient=False)
        return _over(above + ["…"] * bool(self.law.children[row]), below)

    def _whole(self) -> str:
        """With the inputs that every term shares taken outside."""
        rows = self.law.children[0]
        powers, free = self.law.values[rows, 1:], self.law.states[rows, 1:] == FREE
        common = powers[0] * ((powers == powers[0]) & ~free).all(axis=0) * self.table.is_number
        if len(rows) == 1 or not common.any():
            return self._sum(0)
        above, below = self._product(rows[0], common, coefficient=False)
        return _over([*above, f"({self._sum(0, common)})"], below)
