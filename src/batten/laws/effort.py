"""How long a search goes on. It is counted in laws grown, and never in seconds, so that it is the same everywhere."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from batten.arrays import Array, positive
from batten.laws.estimates import residuals
from batten.laws.fitting import Fitted
from batten.laws.search import LawSearch
from batten.laws.table import Table

_CLARITY, _GROWTHS = (2.5, 3.0, 4.0, 5.0, 7.0), (0, 2, 10, 25, 80)
"""The most laws that are grown, by −log of the share of the variance that is noise."""

_FULL_ROWS = 300
"""Fewer rows can tell fewer laws apart, and count as less clear."""

_WORK = 5500
"""The most cells of laws' tables that are fitted for each growth, which bounds the time where inputs are many."""

_CATCHING_UP = 0.6
"""Laws that lie behind a rival must cut the gap to this share in a quarter of the search."""

_LONGEST, _FEW_CONSTANTS = ((0, 10), (30, 175)), 5
"""By clarity, the longest description that counts as a law."""

_NEARLY = 0.04
"""A law is as good as a rival if its mean square is within this share."""


def _misfits(table: Table, predicted: Array) -> list[tuple[bool, float]]:
    """The mean square under each kind of noise."""
    gaps = [table.y - predicted, *[np.log(table.y / predicted)] * table.keeps_sign]
    return [
        (bool(at), float(np.nan_to_num(np.mean(np.square(own * table.root)), nan=np.inf)))
        for at, own in enumerate(gaps)
    ]


@dataclass
class Effort:
    """`rivals` are other models' held-out predictions.

    least : the growths that are allowed however great the noise
    share : scales all of the work
    """

    table: Table
    rivals: list[Array]
    least: int = 0
    share: float = 1.0
    report: Callable[[float], None] = lambda share: None
    _gaps: dict[int, float] = field(default_factory=dict)
    _verdicts: dict[Fitted, bool] = field(default_factory=dict)

    @cached_property
    def _variances(self) -> list[float]:
        table = self.table
        targets = [table.y, *[np.log(np.abs(table.y))] * table.keeps_sign]
        return [float(np.cov(own, aweights=table.root**2)) or 1.0 for own in targets]

    @cached_property
    def _rival(self) -> tuple[float, float]:
        """The least −2 log likelihood, and the share of the variance that it leaves."""
        table, found = self.table, [(math.inf, 1.0)]
        for relative, square in (pair for predicted in self.rivals for pair in _misfits(table, predicted)):
            misfit = table.n * math.log(square + 1e-300) + (table.log_size if relative else 0.0)
            found.append((misfit, square / self._variances[relative]))
        return min(found)

    @cached_property
    def _nearest(self) -> Array:
        """Each row's nearest other row, by the ranks of the inputs."""
        ranks = np.array([np.searchsorted(np.sort(x), x) for x in self.table.X], float)
        squares = np.square(ranks).sum(axis=0)
        distances = squares - 2 * ranks.T @ ranks
        np.fill_diagonal(distances, np.inf)
        return np.asarray(distances.argmin(axis=1))

    def _gap(self, best: Fitted) -> float:
        """How far a law lies behind the best rival, in the logarithm of the mean square."""
        return (best.misfit + 2 * len(best.gram) - self._rival[0]) / self.table.n - _NEARLY

    def is_adequate(self, best: Fitted) -> bool:
        """Whether it does as well as any rival, and neighbouring rows' residuals are unrelated."""
        if best not in self._verdicts:
            n, r = self.table.n, residuals(best)
            pattern = r @ r[self._nearest] / positive(r @ r) > 3 / math.sqrt(n)
            self._verdicts[best] = best.is_exact or not (pattern or self._gap(best) > 0)
        return self._verdicts[best]

    def _clarity(self, best: Fitted | None) -> float:
        noise = min(self._rival[1], best.variance / self._variances[best.law.relative] if best else 1.0)
        return float(-math.log(noise + 1e-300) * min(self.table.n / _FULL_ROWS, 1) ** 0.25)

    def is_credible(self, best: Fitted) -> bool:
        """Some long formula will follow any noisy curve, so the more noise there is, the shorter a law must be.

        One of many constants must also leave nothing but noise.
        """
        longest = np.interp(self._clarity(best), *_LONGEST)
        return bool(best.length <= longest and (len(best.gram) <= _FEW_CONSTANTS or self.is_adequate(best)))

    def most(self, best: Fitted | None) -> float:
        clarity = self._clarity(best)
        growths = np.interp(clarity, _CLARITY, _GROWTHS) * min(1.0, 0.25 + 0.25 * self.table.is_number.sum())
        return max(float(growths) * self.share, self.least)

    def __call__(self, search: LawSearch) -> bool:
        """An adequate law ends the search once it has stood for a while: the longer the law, the longer."""
        best, most = search.best, self.most(search.best)
        if search.grown + 1 > most or search.fit.work > _WORK * most:
            return False
        self.report(search.grown / most)
        idle = search.grown - search.improved
        gap = self._gaps[search.grown] = self._gap(best) if best else math.inf
        if gap > max(_CATCHING_UP * self._gaps.get(search.grown - int(most / 4 + 2), math.inf), 0):
            return False
        if best is None or not self.is_adequate(best):
            return idle < min(most / 3 + 2, most / 2)
        if len(best.law.kinds) == 2:
            return idle < 1 - best.is_exact
        return idle < min(best.length / (8 if best.is_exact else 3), most / 2 + 1)
