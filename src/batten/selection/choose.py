"""The one rule: discard the candidates that extrapolate implausibly, and take the shortest that is adequate."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from batten.arrays import EPS, Array, positive
from batten.data.training import in_memory
from batten.losses.family import ExponentialFamily
from batten.models.class_weights import as_evidence
from batten.models.spread import Spread
from batten.rows import Chunk
from batten.selection import edges
from batten.selection.candidate import TOLERANCE, UNNAMED, Candidate
from batten.selection.likely import judged_rows, likely_rows, spans_decades
from batten.selection.sample import Sample, shared
from batten.values import frozen

_MOST_CHANCE = 10.0
"""The allowance may reach what so many idle parameters would gain by chance, which is 10/n of an RMSE. It never passes
the standard error of the difference: a shorter model that is so near is likely to be the more accurate too."""

_BEYOND_DOUBT = 2.0
"""Standard errors of a difference. Leaving out an eighth of the rows moves it by 0.4 of one."""

_SLIGHT_NOISE, _SIZING_ROWS = (0.002, 0.008), 30
"""The shares of the variance between which noise ceases to count as very slight, and the fewest rows that size it well
enough to be weighed by its square."""

_INVERSE_CUBE = 1.5
"""How far an inverse cube strays where it is tried, on its way to 0. A power law may rightly do as much."""

_SLIGHT_DEVIANCE = 0.01
"""A difference in a classifier's mean deviance that matters to nobody, however small the deviances are."""

_WORST_DEVIANCE = -2 * np.log(1e-3)
"""One row that a classifier all but rules out counts for no more than this."""


def _precisions(sample: Sample, rows: Chunk, predicted: Array, likely: Array) -> Array:
    """A row counts in inverse proportion to the size of its noise, so that a few large ones cannot decide.

    A resistant loss sees to that itself, unless the target spans decades. One that caps its residuals at a single
    scale then needs them all of one size, and takes the square. So does very slight noise, where the largest values
    are well fitted by any contender, and the smallest tell which is right.
    """
    y, loss = rows.y[:, 0], sample.loss
    if not np.isfinite(predicted).all() or (loss.resists and not spans_decades(y[likely])):
        return np.ones(len(rows))
    residuals = (y - predicted) * np.sqrt(rows.full_weights / rows.full_weights.mean())
    spread = Spread.of(rows.X[likely], predicted[likely], residuals[likely], inputs=False)
    if not spread:
        return np.ones(len(rows))
    sizes = spread.size(rows.X, predicted)
    weights = np.square(sizes.min() / sizes)
    left = weights @ np.square(residuals) / (weights @ np.square(y - weights @ y / weights.sum()) or np.inf)
    power = 2 if loss.has_scale else np.interp(left, _SLIGHT_NOISE, (1 + (len(y) >= _SIZING_ROWS), 1))
    return np.asarray((shares := sizes**-power) / shares.mean())


@shared
def _known_precisions(sample: Sample) -> dict[tuple[bytes, bytes], Array]:
    """By the predictions and the flags of their rows. A search compares several times with the same best candidate."""
    return {}


def row_losses(sample: Sample, held_out: Array, y: Array, w: Array) -> Array:
    """Candidates by rows. A loss that has a scale takes that of the closest candidate."""
    loss = sample.loss
    with np.errstate(all="ignore"):
        if loss.has_scale:
            held_out = np.clip(held_out, -1e150, 1e150)
            loss = loss.scaled_to(y - held_out, w)
        losses = np.fmin(loss.weighted_losses(held_out, y, w), np.inf)
    return losses if sample.data.classes is None else np.minimum(losses, w * _WORST_DEVIANCE)


def scored(sample: Sample, predictions: Sequence[Array]) -> tuple[Array, Array]:
    """Flags for the rows that are judged and that every candidate held out, and the predictions for those."""
    held_out = np.array(predictions)
    kept = judged_rows(sample) & ~np.isnan(held_out).reshape(len(held_out), len(sample.rows), -1).any(
        axis=(0, 2)
    )
    return kept, held_out[:, kept]


def mean_loss(sample: Sample, held_out: Array) -> float:
    kept, predicted = scored(sample, [held_out])
    w = sample.weights[kept]
    return float(row_losses(sample, predicted, sample.rows.y[kept, 0], w / w.mean()).mean())


def unexplained(sample: Sample, held_out: Array) -> float:
    """The share of a constant's loss that is left."""
    return min(
        mean_loss(sample, held_out) / (sample.loss.baseline(sample.rows.y[:, 0], sample.weights) or 1.0), 1.0
    )


def _known_allowance(sample: Sample, saved: Array) -> Array | float:
    """A likelihood knows its noise, so some chance gains are never evidence: two, or for counts and shares what BIC
    charges beyond AIC for the coefficients that are `saved`."""
    if not isinstance(sample.loss, ExponentialFamily):
        return 0.0
    if sample.data.classes is not None:
        return 2.0
    return np.maximum(saved * (np.log(max(sample.rows.full_weights.sum(), len(sample.rows))) / 2 - 1), 2.0)


@frozen
class Comparison:
    """`errors` are the candidates' on held-out rows, with `standard_errors`.

    `excess` is how far each lies behind the best, as a share, once it has paid for its `search_df`. `allowance` is
    how much of that counts as equal, and `doubt` its standard error. `price` is the share that one coefficient
    is worth: twice its chance gain, or half the tolerance.
    """

    errors: Array
    standard_errors: Array
    excess: Array
    allowance: Array
    doubt: Array
    price: float

    @staticmethod
    def of(sample: Sample, candidates: Sequence[Candidate]) -> "Comparison":
        (kept, held_out), loss, rows = (
            scored(sample, [own.held_out for own in candidates]),
            sample.loss,
            sample.rows,
        )
        if sample.objective.class_weight is not None:
            rows = in_memory(as_evidence(sample.objective.class_weight, sample.own, rows), "A sample")
        rows = rows.take(kept)
        y, w, n = rows.y[:, 0], rows.full_weights / rows.full_weights.mean(), len(rows)
        unit = loss.baseline(y, w) or 1.0
        losses = weighed = np.minimum(row_losses(sample, held_out, y, w) / unit, 1e100)
        rounding = 1e-12
        if loss.has_noise:
            best, known = held_out[loss.error(losses).mean(axis=1).argmin()], _known_precisions(sample)
            if (key := (best.tobytes(), kept.tobytes())) not in known:
                known[key] = _precisions(sample, rows, best, likely_rows(sample)[kept])
            shares = known[key]
            weighed = np.minimum(row_losses(sample, held_out, y, w * shares) / unit, 1e100)
            rounding = (1e3 * EPS * (np.ptp(y) + np.abs(y).max())) ** (1 + loss.squares) / unit
        weighed = weighed + max(rounding, 1e-200)
        means, search_df = weighed.mean(axis=1), np.array([own.search_df for own in candidates])
        optimism = loss.optimism(means * unit, rows.full_weights) / n
        merits = loss.error(means * np.exp(np.minimum(optimism * search_df, 100)))
        top, power = weighed[merits.argmin()], 0.5 if loss.squares else 1.0
        doubt = power * (weighed - top).std(axis=1) / np.sqrt(n) / top.mean()
        tolerance = np.array([own.tolerance for own in candidates]) * sample.simple
        if sample.data.classes is not None:
            tolerance = tolerance * (1 + _SLIGHT_DEVIANCE / TOLERANCE / (top.mean() * unit))
        errors = loss.error(losses.mean(axis=1) * unit)
        spreads = errors * power * losses.std(axis=1) / np.sqrt(n) / positive(losses.mean(axis=1))
        chance = power * float(optimism[merits.argmin()])
        sizes = np.array([own.size for own in candidates])
        least = chance * _known_allowance(sample, sizes[merits.argmin()] - sizes)
        allowance = np.maximum(tolerance, np.clip(doubt, least, _MOST_CHANCE * chance))
        return Comparison(
            errors, spreads, merits / merits.min() - 1, allowance, doubt, max(TOLERANCE / 2, 2 * chance)
        )

    def contenders(self, candidates: Sequence[Candidate]) -> list[int]:
        """The adequate candidates, shortest first, and then those within twice their allowance.

        A line and a named form of as many coefficients go by their errors, once the form has paid for its length.
        """
        adequate = self.excess <= self.allowance + 1e-9
        lengths = np.where(adequate, [own.length for own in candidates], np.inf)
        names, ranks = np.modf(lengths / UNNAMED)
        order = np.lexsort([self.excess + self.price * UNNAMED * names, ranks]).tolist()
        return [at for at in order if self.excess[at] <= 2 * self.allowance[at] + 1e-9]


def beaten(
    sample: Sample, candidates: Sequence[Candidate], comparison: Comparison, chosen: int
) -> frozenset[str]:
    """The searches that no fold's rows would let win. Those that might win by chance must stay, or the error would not
    cover them."""
    near = np.log1p(
        comparison.excess
    ) <= comparison.allowance + TOLERANCE + _BEYOND_DOUBT * comparison.doubt / (1 + comparison.excess)
    near |= comparison.excess <= comparison.excess[chosen]
    return frozenset(sample.tried).difference(*(own.searches for own in compress(candidates, near)))


def choose(sample: Sample, proposed: Sequence[Candidate]) -> tuple[list[Candidate], Comparison, int]:
    """The candidates that showed no flaw, their comparison, and the winner.

    A contender extrapolates implausibly where it strays much further, just outside the data, than another does.
    """
    candidates, comparison, X = list(proposed), Comparison.of(sample, proposed), edges.probes(sample)
    strays: dict[int, float] = {}
    for at in comparison.contenders(candidates):
        if (result := candidates[at].result) is None:
            return choose(sample, candidates[:at] + candidates[at + 1 :])
        excess = edges.extrapolation_excess(result.model, X, sample)
        strays[at] = max(excess - _INVERSE_CUBE * candidates[at].is_power_law, 0.0)
        if not strays[at]:
            break
    most = edges.tolerated(min(strays.values()))
    return candidates, comparison, next(at for at, own in strays.items() if own <= most)
