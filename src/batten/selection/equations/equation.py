"""An equation's form, before its coefficients are fitted, and the design that it stands for."""

import math
from dataclasses import dataclass

from batten.data.schema import Column, Schema
from batten.linalg.survey import Survey
from batten.selection.equations.score import LOGGED, OWN
from batten.selection.equations.variables import INVERSE, LOG, PLAIN, ROOT
from batten.terms import scale as scales
from batten.terms.design import Design
from batten.terms.expression import Variable, apply
from batten.terms.plain import Category, Numeric, Product
from batten.terms.term import Term

Factor = tuple[Column, int, int]
"""An input, its form and its power."""

_HARMLESS_GROWTH = 1e5


def _origin(low: float, high: float, degree: int) -> float:
    """A short number near the middle of a range, or 0 where raw powers and products lose little."""
    half = high / 2 - low / 2
    if degree == 1 or max(-low, high) / half <= max(_HARMLESS_GROWTH ** (1 / degree), 20):
        return 0.0
    return round(low + half, -math.floor(math.log10(half / 2)))


def _factor(column: Column, form: int, power: int, origin: float) -> Term:
    if column.levels:
        return Category(column.name, column.levels[1:])
    x, name = Variable(column.name), column.name
    value, text = {
        PLAIN: (x - origin, f"{name} {'+-'[origin > 0]} {abs(origin):.15g}" if origin else name),
        LOG: (apply("log", x), f"log({name})"),
        ROOT: (apply("sqrt", x), f"sqrt({name})"),
        INVERSE: (1 / x, f"1/{name}"),
    }[form]
    if power == 1:
        return Numeric(value, text)
    return Numeric(value**power, f"({text})^{power}" if origin else f"{text}^{power}")


@dataclass(frozen=True)
class Equation:
    """`kind` is that of the target's scale. Each term is a product of factors."""

    kind: int = OWN
    terms: tuple[tuple[Factor, ...], ...] = ()

    @property
    def scale(self) -> scales.Scale:
        return scales.IDENTITY if self.kind == OWN else scales.LOG if self.kind == LOGGED else scales.SQRT

    @property
    def inputs(self) -> set[str]:
        return {column.name for term in self.terms for column, _, _ in term}

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return 1 + sum(math.prod(max(len(c.levels) - 1, 1) for c, _, _ in term) for term in self.terms)

    @property
    def is_power_law(self) -> bool:
        """Whether it is a product of powers, with a factor for each level of any categories."""
        numbers = [term for term in self.terms if any(not column.levels for column, _, _ in term)]
        return (
            self.kind == LOGGED
            and bool(numbers)
            and all(len(t) == 1 and t[0][1:] == (LOG, 1) for t in numbers)
        )

    @property
    def heading(self) -> str:
        return "Power law" if self.is_power_law else "Short equation" if self.terms else "Constant"

    def design(self, schema: Schema, survey: Survey) -> Design:
        """An input far from its zero is measured from a round number, where its powers would cancel."""
        degrees: dict[str, int] = {}
        for term in self.terms:
            degree = sum(power for column, _, power in term if not column.levels)
            for column, form, _ in term:
                if form == PLAIN and not column.levels:
                    degrees[column.name] = max(degrees.get(column.name, 1), degree)
        origins = {}
        for name, degree in degrees.items():
            at = schema.places[name][1].start
            origins[name] = _origin(float(survey.low[at]), float(survey.high[at]), degree)
        terms = [
            Product.of(*(_factor(*factor, origins.get(factor[0].name, 0.0)) for factor in term))
            for term in self.terms
        ]
        return Design(schema, tuple(terms))
