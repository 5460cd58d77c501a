"""The terms that an equation may hold, whatever form each input takes, and the charge for each."""

from functools import lru_cache
from itertools import combinations, permutations, product
from math import log

import numpy as np

from batten.arrays import Array
from batten.values import frozen

Factors = tuple[tuple[int, int], ...]
"""A term, as (input, power) pairs. Numeric inputs are counted first, and then categories."""

NONE = 0
"""The term, and the column, that pads a list. Its values are zeros."""

_POWER_ODDS = {2: 2, 3: 6, 4: 30}
_LEVEL_COST = 2.5
_MOST_CROSSED = 9
_FEW_COLUMNS = 40


@frozen
class Catalogue:
    """A column is a product of two variables' powers: numeric inputs, levels' indicators, or the constant, last.

    `terms` to `early` have a row for each term, and the others one for each column.

    lower : the term itself and every term that divides it, padded with `NONE`
    charges : twice the logarithm of the size of the term's class, and more for each further column
    starts : the term's first column
    early : whether the term is on offer before its lower terms have entered
    mains, squares : each numeric input's own term, and its square
    blocks : the terms of several columns, grouped by their width
    """

    terms: tuple[Factors, ...]
    lower: Array
    charges: Array
    widths: Array
    starts: Array
    early: Array
    term_of: Array
    variables: Array
    powers: Array
    mains: Array
    squares: Array
    blocks: tuple[Array, ...]


def _divisors(term: Factors) -> list[Factors]:
    """The term itself comes first."""
    lowered = product(*([(at, power) for power in range(top, -1, -1)] for at, top in term))
    return [tuple(factor for factor in factors if factor[1]) for factors in lowered][:-1]


@lru_cache(maxsize=16)
def catalogue_of(numbers: int, levels: tuple[int, ...], offered: int) -> Catalogue:
    """`levels` counts each category's indicators, and `offered` the inputs before any were screened out."""
    sizes = [1] * numbers + list(levels)
    numeric, inputs, pairs = range(numbers), range(len(sizes)), max(offered * (offered - 1) / 2, 1)
    crossed = [(a, b) for a, b in combinations(inputs, 2) if sizes[a] * sizes[b] <= _MOST_CROSSED]
    few = sum(sizes[a] * sizes[b] for a, b in crossed if b >= numbers) <= _FEW_COLUMNS
    entries: list[tuple[Factors, float, bool]] = [((), 1, False)]
    entries += [(((a, 1),), offered, True) for a in inputs]
    entries += [(((a, power),), offered * _POWER_ODDS[power], True) for power in (2, 3, 4) for a in numeric]
    entries += [(((a, 1), (b, 1)), 2 * pairs, b < numbers or few) for a, b in crossed]
    entries += [(tuple(sorted([(a, 2), (b, 1)])), 8 * pairs, False) for a, b in permutations(numeric, 2)]
    terms, classes, early = zip(*entries, strict=True)

    firsts = np.cumsum([0, *sizes]).tolist()
    constant = (firsts[-1], 0)
    columns = [(NONE, *constant, *constant)]
    lower, place = np.zeros((len(terms), 5), int), {term: at for at, term in enumerate(terms)}
    for at, term in enumerate(terms[1:], 1):
        divisors = _divisors(term)
        lower[at, : len(divisors)] = [place[divisor] for divisor in divisors]
        options = [[(firsts[a] + level, power) for level in range(sizes[a])] for a, power in term]
        columns += [(at, *one, *other) for one, other in product(*[*options, [constant]][:2])]
    table = np.array(columns)
    widths = np.bincount(table[:, 0])
    return Catalogue(
        terms,
        lower,
        np.array([2 * log(size) for size in classes]) + _LEVEL_COST * (widths - 1),
        widths,
        np.cumsum(widths) - widths,
        np.array(early),
        table[:, 0],
        table[:, 1::2],
        table[:, 2::2],
        np.array([place[((a, 1),)] for a in numeric], int),
        np.array([place[((a, 2),)] for a in numeric], int),
        tuple(np.flatnonzero(widths == width) for width in sorted(set(widths.tolist()) - {1})),
    )
