"""Choose how to write a polynomial so that the written form still gives the fitted values."""

import numpy as np

from batten.arrays import EPS, Array, positive
from batten.basis.polynomial import Basis
from batten.basis.units import to_raw
from batten.linalg.double import Double
from batten.linalg.survey import Survey
from batten.linear.fit import raw_coefficients
from batten.values import frozen

Factor = tuple[int, float]
"""An input and what is subtracted from it."""


@frozen
class PowerForm:
    """A polynomial in x − origin: each term's factors, and the coefficients (terms by outputs)."""

    terms: list[tuple[Factor, ...]]
    coefficients: Array
    centred: bool
    sensitivity: float
    """How far a relative error in every coefficient can move the values, in units of their spread."""
    reach: Array
    """Each input's greatest distance from its origin."""


def _short(centre: float, reach: float) -> float:
    """A number of few digits near the centre of a range."""
    return (
        float(round(centre, -int(np.floor(np.log10(reach / 2)))))
        if reach > 0 and abs(centre) > reach / 2
        else 0.0
    )


def forms(basis: Basis, theta: Double, survey: Survey, is_indicator: Array) -> tuple[PowerForm, PowerForm]:
    """Return the polynomial in raw powers, and in powers of the distance from the data's middle."""
    low, high = survey.low, survey.high
    values = basis.evaluate(np.vstack([survey.points, low / 2 + high / 2]), theta, True)
    # A spread near the values' own rounding is beyond any form's reach.
    spread = positive(np.maximum(values.std(axis=0), 1e11 * EPS * np.abs(values).max(axis=0)))
    middle = [
        0.0 if skip else _short(a / 2 + b / 2, b / 2 - a / 2)
        for a, b, skip in zip(low, high, is_indicator, strict=True)
    ]

    def form(origin: list[float], coefficients: Array) -> PowerForm:
        skip = int(not basis.intercept)
        terms = [
            tuple((j, origin[j] if i >= skip else 0.0) for i, j in enumerate(t)) for t in basis.layout.terms
        ]
        with np.errstate(all="ignore"):
            sizes = np.array(
                [np.prod([max(abs(low[j] - o), abs(high[j] - o)) for j, o in term]) for term in terms]
            )
            sensitivity = float((sizes @ np.abs(coefficients) / spread).max())
        reach = np.maximum(np.abs(low - origin), np.abs(high - origin))
        return PowerForm(
            terms, coefficients, any(origin), sensitivity if sensitivity == sensitivity else np.inf, reach
        )

    return form([0.0] * basis.width, raw_coefficients(basis, theta)), form(
        middle, to_raw(basis, theta, np.array(middle))
    )
