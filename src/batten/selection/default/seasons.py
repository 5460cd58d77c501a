"""A trend with a season, which the default search enters where the rows are dated."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from batten.data.schema import SECONDS
from batten.models.result import Result
from batten.selection.default.field import Entrant, Field, terms_left_out
from batten.selection.equations.spec import fit_to_mean, scale_remark
from batten.terms.design import Design
from batten.terms.expression import Variable
from batten.terms.harmonic import Harmonic
from batten.terms.plain import Category, Numeric
from batten.terms.scale import IDENTITY, LOG, Scale
from batten.terms.term import Term

_CYCLES = {"yearly": SECONDS["year"], "weekly": 7 * SECONDS["day"], "daily": SECONDS["day"]}
_MOST_OTHERS = 30
_GAIN = 0.03
"""The share of the error that each further term, or pair of waves, must save."""


def _error(field: Field, design: Design, scale: Scale) -> tuple[float, np.ndarray]:
    sample = field.sample
    held_out = terms_left_out(sample, design, scale)
    return float(np.sqrt(np.nanmean(sample.weights * np.square(held_out - sample.rows.y[:, 0])))), held_out


def seasons(field: Field) -> Iterator[Entrant]:
    """A polynomial in time of degree up to 3, up to three waves of one cycle, and a line in each other input.

    On the log scale the season swings in proportion to the level.
    """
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
    low, high, tried = sample.survey.y_low[0], sample.survey.y_high[0], []
    scales = [IDENTITY, LOG] if 0 < 1.5 * low < high else [IDENTITY]
    for (name, seconds), order, degree, scale in product(_CYCLES.items(), (0, 1, 2, 3), (1, 2, 3), scales):
        period = seconds / SECONDS[column.unit]
        if np.ptp(times) >= 2 * period and np.median(np.diff(times)) * (2 * order + 0.5) < period:
            waves = tuple((wave, k) for k in range(1, order + 1) for wave in ("sin", "cos"))
            season = [Harmonic(powers[0], period, waves)] if order else []
            design = Design(schema, (*powers[:degree], *season, *others))
            error, held_out = _error(field, design, scale)
            cost = error * (1 + _GAIN + 1 / len(times)) ** (order + degree + scale.bends)
            tried.append((cost, order, name, design, scale, held_out))
    best = min(tried, key=lambda item: item[0], default=None)
    if best is None or not best[1]:
        return
    _, _, name, design, scale, held_out = best

    def fit() -> Result:
        model = fit_to_mean(sample.data, design, scale, field.covariance)
        remarks = (scale_remark(scale, sample.data.targets[0]),) * scale.bends
        return Result.of(sample.data, replace(model, heading=f"Trend with a {name} season", remarks=remarks))

    yield Entrant(
        "season" if others else "lone season",
        f"trend with a {name} season",
        design.size,
        design.size,
        held_out,
        fit,
        1.0,
    )
