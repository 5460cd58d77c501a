"""What stands in for a missing number: a small linear fit on the other inputs, which never sees the target.

A constant would bias the slopes of correlated inputs.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from batten.arrays import Array, coarse, positive
from batten.data.coded import is_crowded
from batten.data.filling import Clue, NumberFill
from batten.data.schema import Column
from batten.linalg.survey import spread_out

_MOST_CLUES, _MOST_OFFERED, _MOST_CELLS = 4, 400, 1_000_000
_ROWS_A_CLUE = 8
_SKEWED = 1.0


def wants_logarithm(x: Array) -> bool:
    """Whether some numbers are positive, and skewed to the right."""
    if len(x) < _ROWS_A_CLUE or not 0 < 3 * x.min() < x.max():
        return False
    gaps = (x - x.mean()) / x.max()
    squares = gaps * gaps
    return bool(squares @ gaps * np.sqrt(len(x)) > _SKEWED * squares.sum() ** 1.5)


def _clues(at: int, column: Column, x: Array) -> Iterator[Clue]:
    known = x[~np.isnan(x)]
    if not len(known) or known.min() == known.max():
        return
    if not column.levels:
        yield Clue(at, centre=float(known.mean()))
        if wants_logarithm(known):
            floor = float(coarse(known.min(), known.min(), np.floor))
            yield Clue(at, floor=floor, centre=float(np.log(known).mean()))
    elif not is_crowded(len(column.levels), len(x)):
        counts = np.bincount(known.astype(np.intp))
        yield from (Clue(at, level) for level in np.flatnonzero(counts >= _ROWS_A_CLUE).tolist())


def _forward(S: Array, target: int, offered: Array, n: int) -> tuple[list[int], float]:
    """Forward selection on a scatter matrix, while the extended BIC falls: the columns, and the squares left."""
    left, cross, swept = S.diagonal().copy(), S[target].copy(), np.empty((0, len(S)))
    chosen: list[int] = []
    price = np.exp(-(np.log(n) + 2 * np.log(max(offered.sum(), 1))) / n)
    while len(chosen) < min(_MOST_CLUES, n // _ROWS_A_CLUE) and left[target] > 1e-12 * S[target, target]:
        gains = np.where(offered & (left > 1e-6 * S.diagonal() + 1e-9), cross**2 / positive(left), 0.0)
        if left[target] - gains[best := int(gains.argmax())] >= price * left[target]:
            break
        row = (S[best] - swept[:, best] @ swept) / np.sqrt(left[best])
        left, cross, swept = left - row**2, cross - row[target] * row, np.vstack([swept, row])
        chosen.append(best)
    return chosen, max(float(left[target]), 1e-12 * S[target, target])


def _mean_fill(x: Array) -> NumberFill:
    known = x[~np.isnan(x)]
    return (
        NumberFill(float(known.mean()), float(known.min()), float(known.max()))
        if len(known)
        else NumberFill()
    )


def number_fills(
    columns: Sequence[Column], coded: Array, wanted: Collection[int], among: Collection[int]
) -> dict[int, tuple[NumberFill, float]]:
    """For each `wanted` column its fill from those `among` the others, and the share of its variance that is left.

    A skewed column is fitted in logarithms if that is the likelier model.
    """
    found = {at: (_mean_fill(coded[:, at]), 1.0) for at in wanted}
    if not (wanted and among):
        return found
    clues = [clue for at in sorted({*wanted, *among}) for clue in _clues(at, columns[at], coded[:, at])]
    clues = [clue for j, clue in enumerate(clues) if j < _MOST_OFFERED or clue.column in wanted]
    rows = coded[spread_out(len(coded), max(_MOST_CELLS // max(len(clues), 1), 200))]
    C = np.array([np.ones(len(rows)), *(clue.values(rows) for clue in clues)]).T
    sizes = positive(np.abs(C).max(axis=0))
    C /= sizes
    whole, owners = C.T @ C, np.array([clue.column for clue in clues], int)
    offered = np.isin(owners, list(among)) & (np.arange(len(clues)) < _MOST_OFFERED)
    known = ~np.isnan(rows)
    for at in wanted:
        plain, least, lacking = found[at][0], np.inf, C[~known[:, at]]
        G = whole - lacking.T @ lacking if len(lacking) else whole
        if (n := len(rows) - len(lacking)) < _ROWS_A_CLUE:
            continue
        means, usable = G[0, 1:] / n, offered & (owners != at)
        if len(lacking):  # a column that has its gaps in the same rows is no help there
            usable &= (known[~known[:, at]].mean(axis=0) >= 0.6 * known[known[:, at]].mean(axis=0))[owners]
        S = G[1:, 1:] - n * np.outer(means, means)
        for own in (own for own in np.flatnonzero(owners == at).tolist() if S[own, own] > 0):
            clue, (chosen, left) = clues[own], _forward(S, own, usable, n)
            logged, size = clue.floor is not None, sizes[1 + own]
            misfit = (
                np.log(left) + 2 * np.log(size) + 2 * clue.centre * logged
            )  # with the logarithm's Jacobian
            if misfit < least and (chosen or not logged):
                slopes = np.linalg.solve(S[np.ix_(chosen, chosen)], S[chosen, own])
                fill = replace(
                    plain,
                    centre=float(clue.centre + size * (means[own] - slopes @ means[chosen])),
                    logged=logged,
                    clues=tuple(clues[j] for j in chosen),
                    slopes=tuple((slopes * size / sizes[1:][chosen]).tolist()),
                )
                found[at], least = (fill, left / S[own, own]), misfit
    return found
