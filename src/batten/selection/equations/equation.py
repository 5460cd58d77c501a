"""An equation's form, before its coefficients are fitted, and the design that it stands for."""

import math
from collections import Counter
from dataclasses import field
from typing import NamedTuple

from batten.data.schema import Column, Schema
from batten.linalg.survey import Survey
from batten.selection.equations.score import LOGGED, OWN
from batten.selection.equations.variables import INVERSE, LOG, PLAIN, ROOT
from batten.terms import scale as scales
from batten.terms.design import Design
from batten.terms.expression import Variable, apply
from batten.terms.plain import Category, Numeric, Product
from batten.terms.shifting import shifted
from batten.terms.term import Term
from batten.values import frozen


class Factor(NamedTuple):
    """A power of one form of an input, or a category. `start` is added to the input under a logarithm."""

    column: Column
    form: int = PLAIN
    power: int = 1
    start: float = 0.0

    def term(self) -> Term:
        name, x = self.column.name, Variable(self.column.name)
        if self.column.levels:
            return Category(name, self.column.levels[1:])
        moved, moved_name = x + self.start, f"{name} + {self.start:.6g}" if self.start else name
        value, text = {
            PLAIN: (x, name),
            LOG: (apply("log", moved), f"log({moved_name})"),
            ROOT: (apply("sqrt", x), f"sqrt({name})"),
            INVERSE: (1 / x, f"1/{name}"),
        }[self.form]
        return Numeric(value**self.power, f"{text}^{self.power}" if self.power > 1 else text)


@frozen
class Equation:
    """`kind` is that of the target's scale. Each term is a product of factors.

    An `additive` law is linear on that scale but is fitted in the target's units, from the coefficients `start`.
    """

    kind: int = OWN
    terms: tuple[tuple[Factor, ...], ...] = ()
    additive: bool = False
    start: tuple[float, ...] = field(default=(), compare=False)

    @property
    def scale(self) -> scales.Scale:
        return scales.IDENTITY if self.kind == OWN else scales.LOG if self.kind == LOGGED else scales.SQRT

    @property
    def inputs(self) -> set[str]:
        return {column.name for term in self.terms for column, *_ in term}

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return 1 + sum(math.prod(max(len(c.levels) - 1, 1) for c, *_ in term) for term in self.terms)

    @property
    def is_power_law(self) -> bool:
        """Whether it is a product of powers, with a factor for each level of any categories."""
        numbers = [term for term in self.terms if any(not column.levels for column, *_ in term)]
        return (
            self.kind == LOGGED
            and bool(numbers)
            and all(len(t) == 1 and t[0][1:] == (LOG, 1, 0.0) for t in numbers)
        )

    @property
    def heading(self) -> str:
        return "Power law" if self.is_power_law else "Short equation" if self.terms else "Constant"

    def plainest(self) -> "Equation":
        """A lone category gives each level its mean, which no other scale improves on."""
        lone = len(self.terms) == 1 and all(factor.column.levels for factor in self.terms[0])
        return Equation(OWN, self.terms) if lone else self

    def shortened(self) -> list["Equation"]:
        """The equation without each term in turn that divides no other."""
        powers = [Counter({factor.column.name: factor.power for factor in term}) for term in self.terms]
        last = [at for at, own in enumerate(powers) if not any(own < other for other in powers)]
        return [Equation(self.kind, self.terms[:at] + self.terms[at + 1 :]) for at in last]

    def design(self, schema: Schema, survey: Survey) -> Design:
        terms = tuple(Product.of(*(factor.term() for factor in term)) for term in self.terms)
        return shifted(Design(schema, terms), survey.rows.X)
