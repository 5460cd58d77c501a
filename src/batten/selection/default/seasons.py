"""A trend with a season, which the default search enters where the rows are dated."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from batten.arrays import positive
from batten.data.schema import SECONDS
from batten.models.result import Result
from batten.models.term_fit import fit_terms
from batten.selection.default.field import Entrant, Field, left_out
from batten.terms.design import Design
from batten.terms.expression import Variable
from batten.terms.harmonic import Harmonic
from batten.terms.plain import Category, Numeric
from batten.terms.term import Term

_CYCLES = {"yearly": SECONDS["year"], "weekly": 7 * SECONDS["day"], "daily": SECONDS["day"]}
_MOST_OTHERS = 30
_GAIN = 0.03
"""The share of the error that each further term, or pair of waves, must save."""


def _error(field: Field, design: Design) -> tuple[float, np.ndarray]:
    rows, Z = field.sample.rows, design.columns(field.sample.rows.X)
    Z[:, 1:] -= Z[:, 1:].mean(axis=0)
    held_out = left_out(
        Z / positive(np.abs(Z).max(axis=0)), rows.y[:, 0], rows.full_weights, field.sample.splits
    )
    return float(np.sqrt(np.nanmean(field.sample.weights * np.square(held_out - rows.y[:, 0])))), held_out


def seasons(field: Field) -> Iterator[Entrant]:
    """A polynomial in time of degree up to 3, up to three waves of one cycle, and a line in each other input."""
    sample, schema, at = field.sample, field.sample.schema, field.sample.data.time
    if at is None or len(schema.names) > _MOST_OTHERS:
        return
    column, times = schema.inputs[at].column, np.unique(sample.rows.X[:, at])
    powers = [Numeric(Variable(column.name) ** k, column.name + f"^{k}" * (k > 1)) for k in (1, 2, 3)]
    others: list[Term] = [
        Category(own.name, own.indicated) if own.levels else Numeric(Variable(own.name), own.name)
        for own in schema.all_columns
        if own is not column and len(own.levels) != 1
    ]
    tried = []
    for (name, seconds), order, degree in product(_CYCLES.items(), (0, 1, 2, 3), (1, 2, 3)):
        period = seconds / SECONDS[column.unit]
        if np.ptp(times) >= 2 * period and np.median(np.diff(times)) * (2 * order + 0.5) < period:
            waves = tuple((wave, k) for k in range(1, order + 1) for wave in ("sin", "cos"))
            season = [Harmonic(powers[0], period, waves)] if order else []
            design = Design(schema, (*powers[:degree], *season, *others))
            error, held_out = _error(field, design)
            tried.append(
                (error * (1 + _GAIN + 1 / len(times)) ** (order + degree), order, name, design, held_out)
            )
    best = min(tried, key=lambda item: item[0], default=None)
    if best is None or not best[1]:
        return
    _, _, name, design, held_out = best

    def fit() -> Result:
        model = fit_terms(sample.data, design, covariance=field.covariance, kind="equation")
        return Result.of(sample.data, replace(model, heading=f"Trend with a {name} season"))

    yield Entrant(
        "season" if others else "lone season",
        f"trend with a {name} season",
        design.size,
        design.size,
        held_out,
        fit,
        1.0,
    )
