"""A short equation for a linear predictor under a link: the log odds, or the logarithm of a mean count.

Near a fit, the deviance is a weighted sum of squares, which the ordinary search takes. Each equation that it
proposes is fitted exactly, and is the centre of the next search.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data.training import Data
from batten.errors import collect_warnings
from batten.losses.binomial import Binomial
from batten.losses.loss import Loss
from batten.models.fitted import Fitted
from batten.models.objective import Objective
from batten.rows import Chunk
from batten.selection.assessment import effective_rows
from batten.selection.equations.batch import EquationBatch
from batten.selection.equations.equation import Equation
from batten.selection.equations.pool import Pool, Screen
from batten.selection.equations.score import OWN, Target
from batten.selection.equations.search import MOST_ROWS
from batten.selection.sample import Sample, sample_rows
from batten.values import frozen

_ROUNDS = 4
_REACH = 6.0
"""The working weights are those of a linear predictor that stays within this of a constant's."""

_IDLE_DEVIANCE = 4.0
"""A term that saves less than this for each of its coefficients is dropped."""


@frozen
class _Fit:
    equation: Equation
    eta: Array
    deviance: float
    dispersion: float


def _fit(objective: Objective, data: Data, equation: Equation) -> _Fit:
    with collect_warnings():
        fitted = Fitted.of(objective, data, equation.design(data.schema, data.survey))
    statistics = fitted.linear.statistics
    dispersion = (
        1.0 if np.isnan(statistics.get("dispersion_p", np.nan)) else max(statistics["dispersion"], 1.0)
    )
    return _Fit(equation, fitted.eta, statistics["deviance"], dispersion)


def _trimmed(fit: Callable[[Equation], _Fit], best: _Fit, outputs: int = 1) -> _Fit:
    """Drop terms by exact fits. Where the classes separate, the sums of squares cannot tell which are idle."""
    while trials := [fit(shorter) for shorter in best.equation.shortened()]:
        rises = [(t.deviance - best.deviance) / (best.equation.size - t.equation.size) for t in trials]
        if min(rises) > _IDLE_DEVIANCE * outputs * best.dispersion:
            break
        best = trials[int(np.argmin(rises))]
    return best


def _evidence(sample: Sample) -> Chunk:
    """The rows that the search sees. Weights of classes count rows if they are whole, and else their effective
    number."""
    rows = sample_rows(sample.own, MOST_ROWS)
    weights = rows.full_weights
    if sample.data.classes is not None and (weights != np.round(weights)).any():
        weights = weights * effective_rows(weights) / weights.sum()
    return replace(rows, weights=weights).renumbered()


def _search(sample: Sample, loss: Loss, chunk: Chunk) -> Equation:
    """Rows in groups count for less."""
    share = 1.0 if chunk.groups is None else (len(np.unique(chunk.groups)) / len(chunk)) ** 0.5
    pool, rows, y = Pool.of(sample.schema, chunk.X, sample.survey), np.arange(len(chunk)), chunk.y[:, 0]
    if not pool.offered or y.min() == y.max():
        return Equation()
    fit = partial(_fit, Objective(loss), replace(sample.own, rows=chunk, places=None, classes=None))
    screen, used = Screen(pool, rows) if pool.is_wide else None, np.ones((1, len(rows)), bool)
    fits, charges = [fit(Equation())], [0.0]
    for _ in range(_ROUNDS):
        eta, level = fits[-1].eta, fits[0].eta[0]
        near = eta.clip(level - _REACH, level + _REACH)
        response, weights = loss.working_response(near, y, chunk.weights)
        target = Target.working(response + eta - near, weights / fits[-1].dispersion)
        own = screen.chosen(target.centred, target.weights, used[0]) if screen else pool
        batch = EquationBatch(own, rows, target, used, share)
        if (equation := batch.equation(0)) in [known.equation for known in fits]:
            break
        fits.append(fit(equation))
        charges.append(batch.charges(0) * len(rows) / batch.scoring.rows[0])
    dispersion = min(known.dispersion for known in fits)
    best = fits[int(np.argmin([known.deviance / dispersion for known in fits] + np.array(charges)))]
    return (_trimmed(fit, best) if best.deviance < fits[0].deviance / 2 else best).equation


def find_linked_equation(sample: Sample) -> Equation:
    """With three or more classes, every score has those of the terms that tell one class from the rest which
    it needs."""
    chunk = _evidence(sample)
    if sample.loss.outputs == 1:
        return _search(sample, sample.loss, chunk)
    each = (
        _search(sample, Binomial(), replace(chunk, y=1.0 * (chunk.y == k)))
        for k in range(sample.loss.outputs + 1)
    )
    union = Equation(OWN, tuple(sorted(dict.fromkeys(term for own in each for term in own.terms), key=len)))
    fit = partial(_fit, Objective(sample.loss), replace(sample.own, rows=chunk, places=None))
    return _trimmed(fit, fit(union), sample.loss.outputs).equation
