"""Odds ratios and rate ratios: the exponentials of the coefficients of a logistic or a log-linear model."""

from typing import Any

import numpy as np

from batten.answers.answer import Answer
from batten.arrays import Array
from batten.linear.statistics import t_quantile
from batten.losses.binomial import Binomial
from batten.losses.family import ExponentialFamily
from batten.models.curve import CurveModel
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.tables import Section, Table, number
from batten.values import frozen

_MOST_SHOWN = 200


def ratio_name(result: Result) -> str | None:
    """What the exponential of a coefficient is, where the link makes it a ratio. A power cannot move on its own."""
    model, loss = result.model, result.model.loss
    if not isinstance(model, TermModel) or isinstance(model, CurveModel) or len(result.outputs) > 1:
        return None
    if not isinstance(loss, ExponentialFamily) or not loss.link.is_curved or (model.degree or 0) > 1:
        return None
    if isinstance(loss, Binomial):
        return "odds ratio"
    return "rate ratio" if loss.name in ("poisson", "negative-binomial") else "mean ratio"


@frozen
class Ratios(Answer):
    """`values` has each term's ratio, and its lower and upper limits."""

    kind: str
    terms: list[str]
    values: Array
    level: float

    def to_dict(self) -> dict[str, Any]:
        rows = (dict(zip(("estimate", "low", "high"), row, strict=True)) for row in self.values.tolist())
        return {"kind": self.kind, "terms": dict(zip(self.terms, rows, strict=True))}

    def sections(self) -> list[Section]:
        headers = ["term", self.kind, f"{100 * self.level:g}% low", f"{100 * self.level:g}% high"]
        rows = [[term, *map(number, row)] for term, row in zip(self.terms, self.values, strict=True)]
        return [Table(f"{self.kind.capitalize()}s, for one unit of each term", headers, rows[:_MOST_SHOWN])]


def ratios(result: Result, level: float) -> Ratios | None:
    if (kind := ratio_name(result)) is None or (
        found := result.model.coefficients(result.schema, level)
    ) is None:
        return None
    if len(found.names) == found.intercept:
        return None
    reach = t_quantile(found.df, level) * found.errors
    limits = found.estimates + reach * [-1, 1] if found.limits is None else found.limits[:, 0]
    values = np.exp(np.c_[found.estimates, limits])
    return Ratios(kind, list(found.names[found.intercept :]), values[found.intercept :], level)
