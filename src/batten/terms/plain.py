"""The plain terms: a number, a category, and a product of terms."""

import functools
from dataclasses import dataclass
from itertools import product

import numpy as np

from batten.arrays import Array
from batten.records import stored
from batten.terms.calculus import evaluator
from batten.terms.expression import Expression, Indicator, Variable, is_operation, total
from batten.terms.inputs import Inputs
from batten.terms.term import Term


@stored("numeric_term", "value name")
@dataclass(frozen=True)
class Numeric(Term):
    """One column that holds an expression. `name` is its coefficient's, such as "a", "log(a)" or "a^2"."""

    value: Expression
    name: str

    @staticmethod
    def of(column: str) -> "Numeric":
        return Numeric(Variable(column), column)

    @property
    def is_arithmetic(self) -> bool:
        return is_operation(self.value, "+", "-", "*", "/", "^")

    @property
    def label(self) -> str:
        return f"I({self.name})" if self.is_arithmetic else self.name

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def factor_names(self) -> tuple[str, ...]:
        return (f"({self.name})" if is_operation(self.value, "+", "-", "/") else self.name,)

    def columns(self, inputs: Inputs) -> Array:
        if isinstance(self.value, Variable):
            return inputs[self.value.name][:, None]
        return np.broadcast_to(evaluator([self.value])(inputs, {})[0], inputs.count)[:, None]

    def expression(self, coefficients: Array) -> Expression:
        return float(coefficients[0]) * self.value


@stored("category_term", "name levels")
@dataclass(frozen=True)
class Category(Term):
    """An indicator for each of `levels`: all of the column's, or all but a baseline for treatment contrasts."""

    name: str
    levels: tuple[str, ...]

    @property
    def label(self) -> str:
        return self.name

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}[{level}]" for level in self.levels)

    def columns(self, inputs: Inputs) -> Array:
        values = [inputs[Indicator(self.name, level)] for level in self.levels]
        return np.array(values).reshape(len(values), inputs.count).T

    def expression(self, coefficients: Array) -> Expression:
        pairs = zip(coefficients.tolist(), self.levels, strict=True)
        return total(value * Indicator(self.name, level) for value, level in pairs)


@stored("product_term", "factors")
@dataclass(frozen=True)
class Product(Term):
    """Every product of one column from each factor. As in R, the first factor's columns change fastest."""

    factors: tuple[Term, ...]

    @staticmethod
    def of(*factors: Term) -> Term:
        """The product with its categories last, so that its names read as "a*site[north]"."""
        ordered = sorted(factors, key=lambda factor: isinstance(factor, Category))
        return Product(tuple(ordered)) if len(ordered) > 1 else ordered[0]

    @property
    def label(self) -> str:
        return ":".join(factor.label for factor in self.factors)

    @property
    def names(self) -> tuple[str, ...]:
        choices = product(*(factor.factor_names for factor in reversed(self.factors)))
        return tuple("*".join(reversed(choice)) for choice in choices)

    @property
    def cycle(self) -> float | None:
        """That of its only factor besides categories."""
        numbers = [factor for factor in self.factors if not isinstance(factor, Category)]
        return numbers[0].cycle if len(numbers) == 1 else None

    def columns(self, inputs: Inputs) -> Array:
        def times(fast: Array, slow: Array) -> Array:
            return (slow[:, None] * fast).reshape(len(slow) * len(fast), inputs.count)

        return functools.reduce(times, (factor.columns(inputs).T for factor in self.factors)).T

    def expression(self, coefficients: Array) -> Expression:
        *others, last = self.factors
        rest, units = Product(tuple(others)) if len(others) > 1 else others[0], np.eye(len(last.names))
        pairs = zip(coefficients.reshape(len(units), -1), units, strict=True)
        return total(rest.expression(part) * last.expression(unit) for part, unit in pairs)
