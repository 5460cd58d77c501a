"""A trend with a season, along dates or decimal years. On the log scale the season swings with the level."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from batten.arrays import Array
from batten.data.schema import SECONDS, Schema
from batten.models.base import Model
from batten.models.result import Result
from batten.selection.candidate import NAMED, TOLERANCE, Candidate
from batten.selection.designs import spline_design
from batten.selection.held_out import terms_left_out
from batten.selection.likely import for_least_squares
from batten.selection.sample import Sample
from batten.selection.trial import Trial, scale_remarks
from batten.terms.design import Design
from batten.terms.expression import Variable
from batten.terms.harmonic import Harmonic
from batten.terms.plain import Category, Numeric
from batten.terms.scale import IDENTITY, LOG, Scale
from batten.terms.term import Term
from batten.values import frozen

_GAIN = 0.03
"""The share of the error that each further term, or pair of waves, must save."""

_LONE_TOLERANCE = 1.0
"""Of a date alone a season is expected, even at twice the error: a spline that traces every cycle is no forecast."""

_CYCLES = {"yearly": SECONDS["year"], "weekly": 7 * SECONDS["day"], "daily": SECONDS["day"]}
_MOST_COLUMNS = 30


@frozen
class Seasonal:
    """A polynomial in time of `degree`, `order` pairs of waves, and a line in each other input."""

    cycle: str
    order: int
    degree: int
    design: Design

    @property
    def noun(self) -> str:
        return f"trend with a {self.cycle} season"


def seasonal_designs(schema: Schema, at: int, X: Array) -> Iterator[Seasonal]:
    """Those that the times in column `at` can support, and with order 0 the same trends without a season."""
    if len(schema.names) > _MOST_COLUMNS:
        return
    column, times = schema.inputs[at].column, np.unique(X[:, at])
    clock, origin = Numeric(Variable(column.name), column.name), 0 if column.unit else int(times[0])
    since = f"({column.name} - {origin})" if origin else column.name
    powers = [Numeric((clock.value - origin) ** k, since + (f"^{k}" if k > 1 else "")) for k in (1, 2, 3)]
    others: list[Term] = [
        Category(own.name, own.indicated) if own.levels else Numeric(Variable(own.name), own.name)
        for own in schema.all_columns
        if own is not column and len(own.levels) != 1
    ]
    for (cycle, seconds), order, degree in product(_CYCLES.items(), (0, 1, 2, 3), (1, 2, 3)):
        period = seconds / SECONDS[column.unit or "year"]
        if np.ptp(times) >= 2 * period and np.median(np.diff(times)) * (2 * order + 0.5) < period:
            waves = tuple((wave, k) for k in range(1, order + 1) for wave in ("sin", "cos"))
            season = [Harmonic(clock, period, waves)] if order else []
            yield Seasonal(cycle, order, degree, Design(schema, (*powers[:degree], *season, *others)))


def _best(sample: Sample, at: int) -> tuple[Seasonal, Scale] | None:
    """By least squares."""
    y, (low, high) = sample.rows.y[:, 0], (sample.survey.y_low[0], sample.survey.y_high[0])
    price = 1 + _GAIN + 1 / len(np.unique(sample.rows.X[:, at]))

    def cost(pair: tuple[Seasonal, Scale]) -> float:
        own, scale = pair
        error = np.sqrt(np.nanmean(sample.weights * np.square(terms_left_out(sample, own.design, scale) - y)))
        return float(error * price ** (own.order + own.degree + scale.bends))

    scales = [IDENTITY, LOG] if sample.transforms and 0 < 1.5 * low < high else [IDENTITY]
    return min(product(seasonal_designs(sample.schema, at, sample.rows.X), scales), key=cost, default=None)


def propose(sample: Sample, found: Sequence[Candidate]) -> Iterator[Candidate]:
    at = sample.data.time
    if at is None or sample.loss.outputs > 1 or sample.objective.shape:
        return
    if (best := _best(for_least_squares(sample), at)) is None or not best[0].order:
        return
    own, trial = best[0], Trial(sample, best[0].design, best[1])

    def fit() -> Result:
        model = trial.model("equation", own.noun)
        return Result.of(
            sample.data,
            replace(model, remarks=(*model.remarks, *scale_remarks(model, sample.data.targets[0]))),
        )

    def wider() -> tuple[Model, str]:
        """The smooth model alone would lack the season."""
        alike = seasonal_designs(sample.schema, at, sample.rows.X)
        richest = [each for each in alike if each.cycle == own.cycle][-1]
        terms = (*spline_design(sample).terms, richest.design.terms[richest.degree])
        noun = f"smooth {own.noun}"
        return Trial(sample, Design(sample.schema, terms), best[1]).model("smooth", noun), noun

    size, lone = own.design.size, len(own.design.terms) == own.degree + 1
    tolerance = _LONE_TOLERANCE if lone else TOLERANCE
    yield Candidate(own.noun, size, size + NAMED, lambda: trial.held_out, fit, 1.0, tolerance, wider=wider)
