"""A short equation for the log odds of two classes.

Near a fit, the log loss is a weighted sum of squares, which the ordinary search takes. Each equation that it
proposes is fitted exactly, and is the centre of the next search.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.data.training import Data
from batten.errors import InputError, collect_warnings
from batten.models.class_fit import fit_classes
from batten.models.result import Result, Spec
from batten.models.term_classifier import TermClassifier
from batten.rows import Chunk
from batten.selection.assessment import effective_rows
from batten.selection.equations.batch import Batch
from batten.selection.equations.equation import Equation
from batten.selection.equations.pool import Pool, Screen
from batten.selection.equations.score import Target
from batten.selection.equations.search import require_width
from batten.selection.equations.spec import remarks_on, rows_to_search

_ROUNDS = 4
_MOST_LOG_ODDS = 6.0
_IDLE_DEVIANCE = 4.0


@dataclass(frozen=True)
class _Fitted:
    equation: Equation
    log_odds: Array
    deviance: float


def _fitted(data: Data, chunk: Chunk, equation: Equation) -> _Fitted:
    with collect_warnings():
        model = fit_classes(data, equation.design(data.schema, data.survey))
    log_odds = model.scores(chunk.X)[:, 0]
    deviance = 2 * chunk.full_weights @ (np.logaddexp(0, log_odds) - chunk.y[:, 0] * log_odds)
    return _Fitted(equation, log_odds, float(deviance))


def _trimmed(data: Data, chunk: Chunk, best: _Fitted) -> _Fitted:
    """Drop terms by exact fits. Where the classes separate, the sums of squares cannot tell which are idle."""
    while trials := [_fitted(data, chunk, shorter) for shorter in best.equation.shortened()]:
        rises = [(t.deviance - best.deviance) / (best.equation.size - t.equation.size) for t in trials]
        if min(rises) > _IDLE_DEVIANCE:
            break
        best = trials[int(np.argmin(rises))]
    return best


def _in_rows(chunk: Chunk) -> Chunk:
    """Whole weights count rows. Others are scaled to the effective number of rows."""
    weights = chunk.full_weights
    if (weights != np.round(weights)).any():
        weights = weights * effective_rows(weights) / weights.sum()
    return Chunk(chunk.X, chunk.y, weights)


def find_class_equation(data: Data) -> Equation:
    """Search all rows, or a sample of long data. Rows in groups count for less."""
    if data.classes is None or len(data.classes) != 2:
        count = 0 if data.classes is None else len(data.classes)
        raise InputError(f'A short equation tells two classes apart, not {count}. Use model="classifier".')
    require_width(data.rows.width)
    seen = rows_to_search(data, None, 0, False)[0].weighed()
    share = 1.0 if seen.groups is None else (len(np.unique(seen.groups)) / len(seen)) ** 0.5
    chunk, rows = _in_rows(seen).renumbered(), np.arange(len(seen))
    sample, pool = replace(data, rows=chunk, grouped=False), Pool.of(data.schema, chunk.X, data.survey)
    y, weights, used = chunk.y[:, 0], chunk.full_weights, np.ones((1, len(rows)), bool)
    if not pool.offered or y.min() == y.max():
        return Equation()
    screen, fits = Screen(pool, rows) if pool.is_wide else None, [_fitted(sample, chunk, Equation())]
    charges = [0.0]
    for _ in range(_ROUNDS):
        eta = fits[-1].log_odds.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)
        chance = special.expit(eta)
        variance = chance * (1 - chance)
        target = Target.working(fits[-1].log_odds + (y - chance) / variance, weights * variance)
        own = screen.chosen(target.centred, target.weights, used[0]) if screen else pool
        batch = Batch(own, rows, target, used, share)
        if (equation := batch.equation(0)) in [fit.equation for fit in fits]:
            break
        fits.append(_fitted(sample, chunk, equation))
        charges.append(batch.charges(0) * len(rows) / batch.scoring.rows[0])
    best = fits[int(np.argmin([fit.deviance + charge for fit, charge in zip(fits, charges, strict=True)]))]
    return (_trimmed(sample, chunk, best) if best.deviance < fits[0].deviance / 2 else best).equation


def fit_class_equation(data: Data, equation: Equation) -> TermClassifier:
    """Fit an equation's coefficients to all rows, which may be streamed."""
    model = fit_classes(data, equation.design(data.schema, data.survey))
    return replace(model, heading=f"{equation.heading} of the log odds")


@dataclass(frozen=True)
class ClassEquationSpec(Spec):
    """It has no settings: the charges for terms take the place of folds."""

    @property
    def streams(self) -> bool:
        return True

    def fit(self, data: Data) -> Result:
        equation = find_class_equation(data)
        remarks = [*remarks_on(data, equation)]
        if equation.terms:
            remarks.append(
                "These data chose the terms, so their standard errors and p-values are optimistic."
            )
        return Result.of(data, fit_class_equation(data, equation), remarks=tuple(remarks))
