"""Compare the entrants on held-out rows, and put the adequate ones in order of preference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batten.arrays import EPS, Array
from batten.models.spread import Spread
from batten.rows import Chunk
from batten.selection.default.field import Entrant

TOLERANCE = 0.02
"""A shorter model is adequate when its error is within this share of the best."""

_SMALL_ROWS = 10.0
_CUSTOMARY = {"design": 0.3, "lone season": 1.0}
"""The allowances of the forms that are expected of such data. A spline that traces every cycle is no forecast."""
_LONG_POLYNOMIAL = 1.1
_HEAD_START = {"design": 1e3, "power law": 0.6, "curve": 0.5, "polynomial": 0.1, "line": 0.7}
"""In coefficients. A designed experiment is reported with its whole quadratic."""


@dataclass(frozen=True)
class Judged:
    """`errors` are the held-out RMSE, with `standard_errors`. `excess` is each one's merit above the best's, as
    a share, and `allowance` how much of that counts as equal. `price` is the share that a coefficient must save."""

    errors: Array
    standard_errors: Array
    excess: Array
    allowance: Array
    price: float

    @staticmethod
    def of(entrants: Sequence[Entrant], rows: Chunk, tolerance: float = TOLERANCE) -> "Judged":
        """A row counts in inverse proportion to the size of its noise, so that a few large ones cannot decide.

        With few rows the allowance passes `tolerance`, up to the standard error of the difference: there a
        shorter model that is so near is likely to be the more accurate too.
        """
        held_out = np.array([entrant.held_out for entrant in entrants])
        scored = ~np.isnan(held_out).any(axis=0)
        held_out, rows = held_out[:, scored], rows.take(scored)
        y, w, n = rows.y[:, 0], rows.full_weights / rows.full_weights.mean(), len(rows)
        unit = np.ptp(y) or 1.0
        with np.errstate(all="ignore"):
            losses = w * np.fmin(np.square((held_out - y) / unit), 1e100)
        best = held_out[np.sqrt(losses).mean(axis=1).argmin()]
        spread = (
            Spread.of(rows.X, best, (y - best) * np.sqrt(w), inputs=False)
            if np.isfinite(best).all()
            else None
        )
        shares = 1 / spread.size(rows.X, best) if spread else np.ones(n)
        weighed = losses * (shares / shares.mean()) + (1e3 * EPS * (1 + np.abs(y).max() / unit)) ** 2
        charges = np.array([entrant.charge for entrant in entrants])
        long = np.array([e.family == "polynomial" and np.isinf(e.length) for e in entrants])
        merits = np.sqrt(weighed.mean(axis=1)) * np.exp(charges / n) * np.where(long, _LONG_POLYNOMIAL, 1)
        top = weighed[merits.argmin()]
        doubt = (weighed - top).std(axis=1) / np.sqrt(n) / top.mean() / 2
        errors = np.sqrt(losses.mean(axis=1))
        spreads = losses.std(axis=1) / np.sqrt(n) / (2 * errors + 1e-300)
        allowance = np.maximum(tolerance, np.minimum(doubt, _SMALL_ROWS / n))
        customary = [_CUSTOMARY.get(entrant.family, 0) * bool(tolerance) for entrant in entrants]
        allowance = np.maximum(allowance, customary)
        return Judged(
            errors * unit, spreads * unit, merits / merits.min() - 1, allowance, max(TOLERANCE / 2, 2 / n)
        )

    def preferred(self, entrants: Sequence[Entrant]) -> tuple[list[int], int]:
        """Every entrant, the most preferred first, and how many of them are adequate.

        Among the adequate, short models come first, and each of their coefficients must pay its price.
        """
        adequate = self.excess <= self.allowance + 1e-9
        lengths = np.array([entrant.length - _HEAD_START.get(entrant.family, 0) for entrant in entrants])
        long = np.array([1e6 + (entrant.family != "smooth") for entrant in entrants])
        costs = np.minimum(np.log1p(self.excess) + self.price * lengths, long)
        return np.lexsort([self.excess, np.where(adequate, costs, np.inf)]).tolist(), int(adequate.sum())
