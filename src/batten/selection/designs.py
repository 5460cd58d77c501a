"""Plain designs in all of the inputs: a line, a polynomial, and a spline in each."""

import numpy as np

from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.data.schema import Schema
from batten.fitting.coordinates import plain_terms
from batten.linalg.survey import Survey
from batten.selection.sample import Sample
from batten.terms.design import Design
from batten.terms.expression import Variable, apply
from batten.terms.spline import Spline

_FEWEST_SPLINE_LEVELS = 5


def polynomial_design(
    schema: Schema, survey: Survey, caps: Array, degree: int, intercept: bool = True
) -> Design:
    """`caps` are the inputs' highest powers."""
    if degree < 2:
        return Design(schema, tuple(plain_terms(schema)) if degree else (), intercept or not degree)
    return Design.polynomial(schema, Basis.on_range(survey.low, survey.high, caps, degree, intercept))


def polynomial_noun(design: Design, degree: int) -> str:
    """For a heading."""
    if degree == 1:
        return "line" if design.size == 1 + design.intercept else "linear model"
    return f"polynomial of degree {degree}" if degree else "constant"


def _is_skewed(x: Array) -> bool:
    """Whether a logarithm spreads positive values much more evenly."""
    low, middle, high = np.quantile(x, [0, 0.5, 1])
    return bool(
        0 < 3 * low < high
        and middle - low < 0.15 * (high - low)
        and np.log(middle / low) < 0.8 * np.log(high / low)
    )


def spline_design(sample: Sample) -> Design:
    """A spline of its own in each number that has values enough, and every other input as it stands."""
    survey, schema, X = sample.survey, sample.schema, sample.survey.rows.X
    curved = {
        name: j for name, j in sample.numbers.items() if len(np.unique(X[:, j])) >= _FEWEST_SPLINE_LEVELS
    }
    terms, each = {term.label: term for term in plain_terms(schema)}, max(len(curved), 1)
    count = int(np.clip(survey.n / (3 * each), 5, np.clip(40 // each, 6, 30)))
    for name, j in curved.items():
        x, argument, text = np.r_[survey.low[j], survey.high[j], X[:, j]], Variable(name), name
        if schema.places[name][0].kind != "time" and _is_skewed(x):
            x, argument, text = np.log(x), apply("log", argument), f"log({name})"  # type: ignore[assignment]
        terms[name] = Spline.learnt(f"s({text})", argument, x[2:], (x[0], x[1]), count)
    return Design(schema, tuple(terms.values()), sample.intercept)
