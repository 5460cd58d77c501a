"""The laws from which a search sets out."""

from collections.abc import Iterator

import numpy as np

from batten.arrays import Array
from batten.kernels.law_twin import FREE, LOG, SUM
from batten.laws.banks import Banks
from batten.laws.law import Factor, Law
from batten.laws.table import Table


def power_law(table: Table, relative: bool, shape: Array | float = 1.0, known: Array | float = 0.0) -> Law:
    """The monomial that, times `shape`, fits the target's logarithm. `known` are the exponents within `shape`."""
    y, places = table.y, np.flatnonzero(table.positive)
    root = table.root * (1.0 if relative else np.abs(y)) * (y * shape != 0)
    design = np.vstack([np.ones(table.n), table.logs[places]])
    target = np.nan_to_num(np.log(np.abs(y / shape)), posinf=0, neginf=0)
    theta, powers = np.linalg.lstsq((design * root).T, target * root)[0], np.zeros(table.width)
    powers[places] = theta[1:]
    fitted = np.exp(theta @ design) * shape * table.root
    size = np.sign(y[0]) if relative else fitted @ (y * table.root) / (fitted @ fitted)
    return Law.monomial(size * np.exp(theta[0]), powers + known, relative).thawed(table)


def power_laws(table: Table, relative: bool) -> Iterator[Law]:
    """Of the positive inputs, and with the other numbers too."""
    yield power_law(table, relative)
    others = 1.0 * (table.is_number & ~table.positive)
    if others.any() and not relative:
        yield power_law(table, False, table.monomials(others[None])[0], others)


def constant(table: Table) -> Law:
    return Law.monomial(float(table.y.mean()) or 1.0, np.zeros(table.width), False)


def double_zeros(banks: Banks, relative: bool) -> Iterator[Law]:
    """For a target that dips to nothing: a monomial times (1 − c·m)², for the m that are flattest at the dip."""
    table, M = banks.table, banks.monomials.values
    lowest = np.argsort(np.abs(table.y), kind="stable")[:4]
    if abs(table.y[lowest[0]]) < 0.01 * np.median(np.abs(table.y)):
        centres = M[:, lowest[:2]].mean(axis=1)
        inside = np.abs(np.mean(centres[:, None] < M, axis=1) - 0.5) < 0.48
        spreads = np.where(inside, M[:, lowest].std(axis=1) / M.std(axis=1), np.inf)
        for at in np.argsort(spreads, kind="stable")[: min(4, inside.sum())].tolist():
            factor = Factor(SUM, [(1.0, banks.none), (-1 / centres[at], banks.powers[at])], 2)
            yield power_law(table, relative, np.square(1 - M[at] / centres[at])).with_factor(1, factor)


def sign_changes(banks: Banks) -> Iterator[Law]:
    """For a target of both signs: a monomial times each factor whose own sign follows the target's best."""
    table, M = banks.table, banks.monomials.values
    pattern = np.sign(table.y) * np.sqrt(np.abs(table.y))

    def closest(values: Array, count: int) -> list[int]:
        return np.argsort(-np.abs(np.sign(values) @ pattern), kind="stable")[:count].tolist()

    def times(values: Array, factor: Factor) -> Law:
        return power_law(table, False, values).with_factor(1, factor)

    for at in closest(M, 2) if table.signed.any() else ():
        yield power_law(table, False, M[at], banks.powers[at])
    for at in closest(banks.round_factors.values, 2):
        yield times(banks.round_factors.values[at], banks.round_factors.factors[at])
    share = float(np.mean(table.y > 0))
    for crossings in np.quantile(M, [share, 1 - share], axis=1):
        for at in closest(M - crossings[:, None], 2):
            m, term = M[at] / crossings[at], (1 / crossings[at], banks.powers[at])
            yield times(1 - m, Factor(SUM, [(1.0, banks.none), (-term[0], term[1])]))
            if m.min() > 0:
                yield times(np.log(m), Factor(LOG, [term]))
    parts = banks.waves[0]
    pulls = parts @ (pattern / np.abs(pattern).max()).astype(np.float32)
    for at in np.argsort(-np.square(pulls).sum(axis=0), kind="stable")[:3].tolist():
        size, factor = banks.wave(at, *pulls[:, at].tolist())
        yield times(pulls[:, at] @ parts[:, at] / size, factor)


def _best_columns(columns: Array, target: Array, count: int) -> Iterator[tuple[list[int], Array]]:
    """Sets of 2 to `count` rows of `columns` that fit the target, with their coefficients.

    Each set has one more than the last, and then each member in turn gives way to the best in its place.
    """
    sizes = np.linalg.norm(columns, axis=1) + 1e-300
    unit, chosen = columns / sizes[:, None], list[int]()

    def best_beside(others: list[int]) -> int:
        Q = np.linalg.qr(unit[others].T)[0]
        left = 1 - np.square(unit @ Q).sum(axis=1)
        return int(np.where(left > 1e-8, np.square(unit @ (target - Q @ (target @ Q))) / left, 0).argmax())

    for size in range(1, count + 1):
        chosen.append(best_beside(chosen))
        for _ in range(2 * size if size > 1 else 0):
            chosen = [*chosen[1:], best_beside(chosen[1:])]
        if size > 1:
            yield chosen.copy(), np.linalg.lstsq(unit[chosen].T, target)[0] / sizes[chosen]


def _sum_of(banks: Banks, chosen: list[int], sizes: Array, relative: bool) -> Law:
    """`chosen` are places among the monomials, and then the decays."""
    law, count = Law.monomial(1.0, banks.none, relative), len(banks.powers)
    for at, size in zip(chosen, sizes.tolist(), strict=True):
        row, law = len(law.kinds), law.with_term(0, size, banks.powers[at] if at < count else banks.none)
        if at >= count:
            law = law.with_factor(row, banks.decays.factors[at - count])
            law.states[-1, 0] = FREE
    return law.without(1)


def powers_of_sums(banks: Banks, relative: bool) -> Iterator[Law]:
    """Short sums that fit the target, its reciprocal or its square. Each is linear in its coefficients."""
    table, columns = banks.table, np.concatenate([banks.monomials.values, banks.decays.values])
    for power in (1.0, -1.0, 0.5) if table.y.min() > 0 else (1.0,):
        inner = table.y ** (1 / power)
        weights = table.root * (1 / inner if relative else table.y ** (1 - 1 / power))
        for chosen, sizes in _best_columns(columns * weights, inner * weights, 3):
            law = _sum_of(banks, chosen, sizes, relative)
            if power == 1:
                yield law
            elif (sizes @ columns[chosen]).min() > 0:
                law = law.wrapped()
                law.values[2, 0], rows = power, [row for row in law.children[2] if law.values[row, 0] > 0]
                if rows:
                    yield law.anchored(min(rows, key=lambda row: len(law.children[row])), table)
