"""The shapes from which a law's next part is picked, each evaluated once at the table's rows."""

from collections.abc import Iterator
from dataclasses import field
from functools import cached_property
from itertools import combinations, product

import numpy as np

from batten.arrays import Array
from batten.kernels.law_twin import (
    ASIN,
    ATAN,
    COS,
    COSH,
    EXP,
    EXPM1,
    EXPP1,
    FUNCTIONS,
    LOG,
    LOG1P,
    SIN,
    SUM,
    TANH,
)
from batten.laws.law import Factor, Monomial
from batten.laws.table import Table
from batten.values import frozen_object

_STEPS = {1: (1, -1, 2, -2, 0.5, -0.5, 3, -3), 2: (1, -1, 2, -2), 3: (1, -1)}
"""The exponents that are tried in a monomial of so many inputs."""

_SIZES = np.geomspace(0.1, 10, 7)
_GRAFTS = {
    (SUM, 1): (1, -1, 2, -2, 0.5, -0.5),
    (SUM, -1): (1, -1, 2, -2, 0.5, -0.5),
    (EXP, -1): (1, -1),
    (LOG, 1): (1, -1, 2, -2),
    (LOG1P, 1): (1, -1),
    (EXPM1, 1): (1, -1),
    (EXPM1, -1): (1, -1, 2),
    (EXPP1, 1): (-1,),
    (EXPP1, -1): (-1,),
    (TANH, 1): (1, -1),
    (COSH, 1): (1, -1, -2),
    (ASIN, 1): (1,),
    (ATAN, 1): (1,),
    (SIN, 1): (1, 2, -2),
    (COS, 1): (1, 2),
}
"""Each function with the sign of its argument, and the powers at which it is tried."""


@frozen_object
class Bank:
    """A row of `values` for each of some factors, or for their logarithms."""

    values: Array
    factors: list[Factor]

    @staticmethod
    def of(pairs: list[tuple[Array, Factor]], n: int) -> "Bank":
        values = np.reshape([own for own, _ in pairs], (-1, n))
        kept = np.isfinite(np.square(values).sum(axis=1))
        return Bank(values[kept], [factor for (_, factor), own in zip(pairs, kept, strict=True) if own])

    @cached_property
    def squares(self) -> Array:
        return np.square(self.values)


@frozen_object
class Grafts:
    """log |f(c·m)| for one monomial m. Each entry is a row of those, a power, and the sign of f to that power."""

    logs: Array
    shapes: list[tuple[int, float]]
    rows: Array
    powers: Array
    signs: Array


@frozen_object
class Banks:
    table: Table
    _grafts: dict[bytes, Grafts] = field(default_factory=dict)

    @cached_property
    def none(self) -> Array:
        """The exponents of a constant."""
        return np.zeros(self.table.width)

    @cached_property
    def powers(self) -> Array:
        """The exponents of the monomials, a constant's first."""
        table, found = self.table, [self.none]
        for count, steps in _STEPS.items():
            grid = np.array(list(product(steps, repeat=count)))
            for places in combinations(np.flatnonzero(table.is_number), count):
                found.extend(grid @ np.eye(table.width)[list(places)])
        powers = np.array(found)
        barred = ((powers < 0) & table.reaches_zero) | ((powers % 1 != 0) & table.signed)
        return np.asarray(powers[~barred.any(axis=1)])

    @cached_property
    def monomials(self) -> Bank:
        return Bank(self.table.monomials(self.powers), [])

    @cached_property
    def _simple(self) -> list[int]:
        """The inputs, and the products and ratios of two."""
        sizes = np.abs(self.powers)
        return np.flatnonzero(
            (sizes.max(axis=1) == 1) & (sizes.sum(axis=1) <= 2) & (self.powers.max(axis=1) > 0)
        ).tolist()

    def _arguments(self) -> Iterator[tuple[Array, list[Monomial]]]:
        """In the user's units: the simple monomials, and the differences of inputs of like size."""
        table, eye = self.table, np.eye(self.table.width)
        for at in self._simple:
            unit = float(np.exp(self.powers[at] @ table.centre))
            yield self.monomials.values[at] * unit, [(unit, self.powers[at])]
        for i, j in combinations(np.flatnonzero(table.is_number), 2):
            if 0.25 < np.ptp(table.X[i]) / np.ptp(table.X[j]) < 4:
                a, b = np.exp(table.centre[[i, j]])
                yield table.X[i] - table.X[j], [(a, eye[i]), (-b, eye[j])]

    @cached_property
    def round_factors(self) -> Bank:
        """Factors with nothing to fit: logarithms, squared differences, and waves of angles in radians."""
        pairs = []
        for u, terms in self._arguments():
            alone = len(terms) == 1 and np.count_nonzero(terms[0][1]) == 1
            for k, kind in product((1, 2) if alone else (1,), (SIN, COS)) if 0.3 < np.ptp(u) < 30 else ():
                pairs.append((FUNCTIONS[kind][0](k * u), Factor(kind, [(k * c, m) for c, m in terms])))
            if alone:
                pairs.append((np.log(u), Factor(LOG, terms)))
            if len(terms) == 2:
                pairs.append((u * u, Factor(SUM, terms, 2)))
        return Bank.of(pairs, self.table.n)

    @cached_property
    def decays(self) -> Bank:
        """Exponentials, and the bends 1/(1 + c·x) and 1/(1 + c/x)."""
        pairs = []
        for at in self._simple:
            m, powers = self.monomials.values[at], self.powers[at]
            alone = np.count_nonzero(powers) == 1
            for rate in (-1, -3, -10, -30, -100, 1, 3, 8) if alone else (-2, -8):
                c = rate / np.ptp(m)
                pairs.append((np.exp(c * m), Factor(EXP, [(c, powers)])))
            for rate in (-1, -3, -10) if alone and m.min() > 0 else ():
                c = rate / np.ptp(1 / m)
                pairs.append((np.exp(c / m), Factor(EXP, [(c, 0.0 - powers)])))
            for c in 1 / np.quantile(m, [0.1, 0.5, 0.9]) if alone and m.min() >= 0 else ():
                pairs.append((1 / (1 + c * m), Factor(SUM, [(1.0, self.none), (c, powers)], -1)))
                if m.min() > 0:
                    pairs.append(
                        (c * m / (1 + c * m), Factor(SUM, [(1.0, self.none), (1 / c, 0.0 - powers)], -1))
                    )
        return Bank.of(pairs, self.table.n)

    @cached_property
    def waves(self) -> tuple[Array, list[tuple[float, float, list[Monomial]]]]:
        """exp(iω(u − u₀)) in single precision, for rates a third of a turn apart over the range; and ω, u₀ and u."""
        parts, entries, table = [], list[tuple[float, float, list[Monomial]]](), self.table
        for u, terms in self._arguments():
            alone = len(terms) == 1 and np.count_nonzero(terms[0][1]) == 1
            count = min(len(np.unique(u)) // 4, 60 if alone else 14)
            rates, middle = 2 / np.ptp(u) * np.arange(2, count + 2), float(u.mean())
            parts.append(np.outer(rates, u - middle).astype(np.float32))
            entries += [(rate, middle, terms) for rate in rates.tolist()]
        angles = np.concatenate(parts) if parts else np.zeros((0, table.n), np.float32)
        return np.array([np.cos(angles), np.sin(angles)]), entries

    def wave(self, at: int, cosine: float, sine: float) -> tuple[float, Factor]:
        """The amplitude and the factor of a mix of a wave's two parts."""
        rate, middle, terms = self.waves[1][at]
        phase = float(np.arctan2(cosine, sine) - rate * middle)
        factor = Factor(SIN, [*((rate * c, m) for c, m in terms), (phase % (2 * np.pi), self.none)])
        return float(np.hypot(cosine, sine)), factor

    @cached_property
    def bends(self) -> tuple[Bank, Array, Array]:
        """log(1 + c·m) for some c of either sign, and m itself; and for each, m's index and c, which is 0 for m."""
        M = self.monomials.values
        first = self.powers[np.arange(len(M)), (self.powers != 0).argmax(axis=1)]
        half = np.flatnonzero((first > 0) & (M.min(axis=1) >= 0))
        shares = (0.5,) if self.table.is_number.sum() > 4 else (0.1, 0.5, 0.9)
        every = np.arange(1, len(M))
        at = np.concatenate([*[half] * len(shares), every])
        c = np.concatenate([*(1 / np.quantile(M[half], shares, axis=1)), -0.8 / np.abs(M[1:]).max(axis=1)])
        values = np.nan_to_num(np.concatenate([np.log1p(c[:, None] * M[at]), M[1:]]), posinf=0, neginf=0)
        return Bank(values, []), np.concatenate([at, every]), np.concatenate([c, np.zeros(len(every))])

    def grafts(self, powers: Array) -> Grafts:
        if (key := powers.tobytes()) not in self._grafts:
            self._grafts[key] = _grafts(self.table.monomials(powers[None])[0])
        return self._grafts[key]


def _grafts(m: Array) -> Grafts:
    sizes = np.sort(np.abs(m))
    usual, most = _SIZES / sizes[len(m) // 2], sizes[-1]
    edge, turns = np.array([0.3, 0.6, 0.8, 0.95]) / most, np.arange(1, 20, 0.6) / most
    special = {(SUM, -1): np.r_[edge, usual[2:5]], (ASIN, 1): edge, (SIN, 1): turns, (COS, 1): turns}
    parts, shapes, rows, powers = [], list[tuple[int, float]](), list[int](), list[float]()
    for (kind, sign), tried in _GRAFTS.items():
        c = sign * special.get((kind, sign), usual)
        u = np.outer(c, m) + (kind == SUM)
        parts.append(FUNCTIONS[kind][0](u.astype(np.float32) if kind in (SIN, COS) else u))
        rows += list(range(len(shapes), len(shapes) + len(c))) * len(tried)
        powers += [power for power in tried for _ in c]
        shapes += [(kind, own) for own in c.tolist()]
    F, at, q = np.concatenate(parts), np.array(rows), np.array(powers, float)
    logs, above, below = np.log(np.abs(F) + 1e-300), (F.min(axis=1) >= 0)[at], (F.max(axis=1) <= 0)[at]
    finite = np.isfinite(logs.sum(axis=1))
    kept = finite[at] & (above | (below & (q % 1 == 0)) | (q == 2))
    logs[~finite] = 0.0
    return Grafts(logs, shapes, at[kept], q[kept], np.where(below & (q % 2 == 1), -1.0, 1.0)[kept])
