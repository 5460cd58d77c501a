"""The laws from which a search sets out."""

from collections.abc import Iterator

import numpy as np

from batten.arrays import Array
from batten.kernels.law_twin import LOG, SUM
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
