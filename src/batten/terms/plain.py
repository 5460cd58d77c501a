"""The plain terms: a number, a category, and a product of terms."""

import functools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from batten.arrays import Array
from batten.basis.terms import MAX_TERMS
from batten.errors import InputError
from batten.records import stored
from batten.terms.calculus import evaluator
from batten.terms.expression import (
    ONE,
    Expression,
    Indicator,
    Number,
    Operation,
    Variable,
    fold,
    is_operation,
    total,
)
from batten.terms.inputs import Inputs
from batten.terms.term import Monomial, Term
from batten.values import frozen

MAX_OPERATIONS = 200
_MOST_FACTORS = 20


def _factors(value: Expression) -> list[Expression]:
    """a^2*b as [a, a, b]. Anything but a product of whole powers is its own factor."""
    match value:
        case Operation("*", [a, b]):
            found = _factors(a) + _factors(b)
        case Operation("^", [base, Number(power)]) if power in range(2, _MOST_FACTORS + 1):
            found = _factors(base) * int(power)
        case _:
            return [value]
    return [value] if len(found) > _MOST_FACTORS or any(isinstance(f, Number) for f in found) else found


@stored("numeric_term", "value name origins logical")
@frozen
class Numeric(Term):
    """One column that holds an expression. `name` is its coefficient's, such as "a", "log(a)" or "a^2".

    `origins`, if any, has a number to take off each of the expression's factors. A `logical` value is a
    comparison's, 1 or 0.
    """

    value: Expression
    name: str
    origins: tuple[float, ...] = ()
    logical: bool = False

    def __post_init__(self) -> None:
        if self.value.children and fold([self.value], lambda _, sizes: 1 + sum(sizes))[0] > MAX_OPERATIONS:
            raise InputError(f"{self.name[:40]} has too many parts. The limit is {MAX_OPERATIONS}.")
        if self.origins and len(self.origins) != len(_factors(self.value)):
            raise ValueError("the origins do not match the factors")

    @staticmethod
    def of(column: str) -> "Numeric":
        return Numeric(Variable(column), column)

    @property
    def is_arithmetic(self) -> bool:
        return self.logical or is_operation(self.value, "+", "-", "*", "/", "^")

    @property
    def label(self) -> str:
        return f"I({self.name})" if self.is_arithmetic else self.name

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def factor_names(self) -> tuple[str, ...]:
        needs_brackets = self.logical or is_operation(self.value, "+", "-", "/")
        return (f"({self.name})" if needs_brackets else self.name,)

    @property
    def monomials(self) -> list[Monomial]:
        factors = _factors(self.value)
        return [tuple(zip(factors, self.origins or [0.0] * len(factors), strict=True))]

    def about(self, origins: Mapping[Expression, float]) -> "Numeric":
        own = tuple(origins.get(factor, 0.0) for factor in _factors(self.value))
        return replace(self, origins=own if any(own) else ())

    @functools.cached_property
    def shifted(self) -> Expression:
        """What the column holds."""
        if not self.origins:
            return self.value
        powers = Counter(zip(_factors(self.value), self.origins, strict=True))
        return math.prod(((factor - origin) ** k for (factor, origin), k in powers.items()), start=ONE)

    def columns(self, inputs: Inputs) -> Array:
        if isinstance(self.shifted, Variable):
            return inputs[self.shifted.name][:, None]
        return np.broadcast_to(evaluator([self.shifted])(inputs, {})[0], inputs.count)[:, None]

    def expression(self, coefficients: Array) -> Expression:
        match self.shifted:
            case Operation("/", [Number(1.0), divisor]):
                return float(coefficients[0]) / divisor
        return float(coefficients[0]) * self.shifted


@stored("category_term", "name levels")
@frozen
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

    @property
    def monomials(self) -> list[Monomial]:
        return [((Indicator(self.name, level), 0.0),) for level in self.levels]

    def columns(self, inputs: Inputs) -> Array:
        values = [inputs[Indicator(self.name, level)] for level in self.levels]
        return np.array(values).reshape(len(values), inputs.count).T

    def expression(self, coefficients: Array) -> Expression:
        pairs = zip(coefficients.tolist(), self.levels, strict=True)
        return total(value * Indicator(self.name, level) for value, level in pairs)


@stored("product_term", "factors")
@frozen
class Product(Term):
    """Every product of one column from each factor. As in R, the first factor's columns change fastest."""

    factors: tuple[Term, ...]

    def __post_init__(self) -> None:
        if (size := math.prod(len(factor.names) for factor in self.factors)) > MAX_TERMS:
            raise InputError(
                f"{':'.join(factor.label for factor in self.factors)} has {size:,} columns, above the limit of "
                f"{MAX_TERMS:,}. Use fewer interactions, or categories with fewer levels."
            )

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
    def monomials(self) -> list[Monomial]:
        return [
            sum(choice, ()) for choice in product(*(factor.monomials for factor in reversed(self.factors)))
        ]

    def about(self, origins: Mapping[Expression, float]) -> Term:
        return Product(tuple(factor.about(origins) for factor in self.factors))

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
