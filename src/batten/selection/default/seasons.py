"""A trend with a season, which the default search enters where the rows are dated."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from batten.models.result import Result
from batten.selection.default.field import Entrant, Field, terms_left_out
from batten.selection.equations.spec import fit_to_mean, scale_remark
from batten.selection.seasonal import seasonal_designs
from batten.terms.design import Design
from batten.terms.scale import IDENTITY, LOG, Scale

_GAIN = 0.03
"""The share of the error that each further term, or pair of waves, must save."""


def _error(field: Field, design: Design, scale: Scale) -> tuple[float, np.ndarray]:
    sample = field.sample
    held_out = terms_left_out(sample, design, scale)
    return float(np.sqrt(np.nanmean(sample.weights * np.square(held_out - sample.rows.y[:, 0])))), held_out


def seasons(field: Field) -> Iterator[Entrant]:
    """The best of the seasonal designs. On the log scale the season swings in proportion to the level."""
    sample, at = field.sample, field.sample.data.time
    if at is None:
        return
    price = 1 + _GAIN + 1 / len(np.unique(sample.rows.X[:, at]))
    low, high, tried = sample.survey.y_low[0], sample.survey.y_high[0], []
    scales = [IDENTITY, LOG] if 0 < 1.5 * low < high else [IDENTITY]
    for own, scale in product(seasonal_designs(sample.schema, at, sample.rows.X), scales):
        error, held_out = _error(field, own.design, scale)
        tried.append((error * price ** (own.order + own.degree + scale.bends), own, scale, held_out))
    best = min(tried, key=lambda item: item[0], default=None)
    if best is None or not best[1].order:
        return
    _, own, scale, held_out = best
    design, lone = own.design, len(own.design.terms) == own.degree + 1

    def fit() -> Result:
        model = fit_to_mean(sample.data, design, scale, field.covariance)
        remarks = (scale_remark(scale, sample.data.targets[0]),) * scale.bends
        return Result.of(sample.data, replace(model, heading=own.noun.capitalize(), remarks=remarks))

    yield Entrant(
        "lone season" if lone else "season",
        own.noun,
        design.size,
        design.size,
        held_out,
        fit,
        1.0,
    )
