"""A polynomial's coefficients in coded units, so that each main effect is taken at the centre of the design."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from batten.answers.answer import Answer, kept_rows, require_numbers
from batten.answers.experiment import Coding
from batten.basis.terms import term_name
from batten.data.schema import Schema
from batten.errors import UnavailableError
from batten.linear.statistics import t_quantile
from batten.models.linear_form import LinearForm
from batten.models.result import Result
from batten.tables import Paragraphs, Section, Table, number, probability
from batten.terms.expression import Indicator, Variable
from batten.values import frozen

_MOST_TERMS, _HIGHEST_DEGREE = 300, 8


@dataclass(frozen=True)
class CodedEffect:
    term: str
    estimate: float
    standard_error: float
    p_value: float
    low: float
    high: float


@frozen
class CodedEffects(Answer):
    """`coding` gives each factor's centre and step: coded = (x − centre) / step."""

    terms: Sequence[CodedEffect]
    coding: dict[str, dict[str, float]]
    level: float

    @staticmethod
    def from_dict(fields: dict[str, Any]) -> "CodedEffects":
        return CodedEffects(
            [CodedEffect(**own) for own in fields["terms"]], fields["coding"], fields["level"]
        )

    def sections(self) -> list[Section]:
        moved = {name: own for name, own in self.coding.items() if (own["centre"], own["step"]) != (0, 1)}
        rows = [
            [
                e.term,
                *map(number, (e.estimate, e.standard_error)),
                probability(e.p_value),
                *map(number, (e.low, e.high)),
            ]
            for e in self.terms
        ]
        headers = [
            "term",
            "estimate",
            "std. error",
            "p",
            *(f"{100 * self.level:g}% {end}" for end in ("low", "high")),
        ]
        units = ", ".join(
            f"({name} {'+' if own['centre'] < 0 else '-'} {number(abs(own['centre']))}) / {number(own['step'])}"
            for name, own in moved.items()
        )
        note = f"The factors count as {units}. Judge main effects by this table: it takes them at the design's centre."
        return (
            [
                Table("Coefficients in coded units", headers, rows),
                Paragraphs("Coded units", [note]),
            ]
            if moved
            else []
        )


def _monomials(form: LinearForm, schema: Schema) -> list[tuple[int, ...]] | None:
    """Every product of inputs that the model holds once they are shifted, or None if it is no polynomial."""
    places: dict[object, int] = {
        Variable(item.column.name) if item.level is None else Indicator(item.column.name, item.level): j
        for j, item in enumerate(schema.inputs)
    }
    if any(len(each) > _HIGHEST_DEGREE or not places.keys() >= set(each) for each in form.products):
        return None
    own = [sorted(places[factor] for factor in each) for each in form.products]
    found = {part for each in own for size in range(len(each) + 1) for part in combinations(each, size)}
    return sorted(found, key=lambda term: (len(term), -len(set(term)), term))


def coded_effects(result: Result, level: float) -> CodedEffects:
    """The model's columns are matched to the coded products at scattered points, which suits any basis."""
    result = result.on_numbers
    require_numbers(result, "coded_effects")
    kept_rows(result, "coded_effects")
    schema, form, coding = result.schema, result.model.linear_form(result.schema), Coding.of(result)
    terms = _monomials(form, schema) if form and form.sources and len(form.products) <= _MOST_TERMS else None
    if form is None or terms is None or len(terms) > _MOST_TERMS or form.estimate.unidentified.any():
        raise UnavailableError(
            "coded_effects needs a polynomial in the inputs, with no aliased terms. Give a degree, or a formula "
            'such as "y ~ a*b".'
        )
    centre, step, estimate = coding.centre.copy(), coding.step.copy(), form.estimate
    crossed = Counter(j for term in terms if len(term) > 1 for j in term)
    for j, item in enumerate(schema.inputs):  # a category that interacts is averaged over its levels
        if item.level is not None and crossed[j]:
            centre[j], step[j] = 1 / len(item.column.levels), 0.5 if len(item.column.levels) == 2 else 1.0
    X = centre + step * np.random.default_rng(0).uniform(-1, 1, (3 * len(terms), len(centre)))
    coded = (X - centre) / step
    products = np.column_stack([coded[:, list(term)].prod(axis=1) for term in terms])
    contrasts = np.linalg.lstsq(products, form.columns(X) - estimate.centre)[0]
    values, whitened = contrasts @ estimate.theta.hi[:, 0], contrasts @ estimate.covariance.whitener.hi
    errors, df = estimate.errors(whitened), np.minimum(estimate.freedom(whitened), 1e12)
    with np.errstate(all="ignore"):
        chances, reach = 2 * special.stdtr(df, -np.abs(values / errors)), errors * t_quantile(df, level)
    columns = np.column_stack([values, errors, chances, values - reach, values + reach]).tolist()
    names = [term_name(term, schema.names) if term else "intercept" for term in terms]
    used = sorted({j for term in terms for j in term})
    return CodedEffects(
        [CodedEffect(name, *row) for name, row in zip(names, columns, strict=True)],
        {schema.names[j]: {"centre": float(centre[j]), "step": float(step[j])} for j in used},
        level,
    )
