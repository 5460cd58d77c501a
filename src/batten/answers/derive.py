"""Quantities that follow from the coefficients, such as a half-life or a ratio of potencies."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.answers.answer import Answer
from batten.answers.delta import of_coefficients
from batten.arrays import Array
from batten.errors import InputError, listing, suggestion
from batten.models.result import Result
from batten.tables import Section, Table, number
from batten.terms.calculus import derivative, evaluator
from batten.terms.expression import PI, Expression, Parameter
from batten.terms.parser import Reader, Token, Tokens

_LEVELLED = re.compile(r"`(?:[^`]|``)*`|([^\W\d][\w.]*\[[^\[\]`]*\])")


def _read(text: str, names: Sequence[str]) -> Expression:
    """A name with a level, such as ec50[A], needs no backticks."""
    if not isinstance(text, str):
        raise InputError(f"A derived quantity must be text, such as 'log(2)/k', not {text!r}.")
    tokens = Tokens(_LEVELLED.sub(lambda found: f"`{found[1]}`" if found[1] else found[0], text), "quantity")

    def resolve(token: Token) -> Expression:
        if token.text in names:
            return Parameter(token.text)
        if token.text == "pi":
            return PI
        raise tokens.error(
            f"There is no coefficient {token.text!r}.{suggestion(token.text, names)} The coefficients are "
            f"{listing(names, 20)}. Write an odd name in backticks.",
            token,
        )

    expression = Reader(tokens, resolve).whole()
    tokens.finish()
    return expression


@dataclass(frozen=True, repr=False)
class Derived(Answer):
    expression: str
    estimate: float
    std_error: float
    low: float
    high: float
    level: float

    def sections(self) -> list[Section]:
        figures = map(number, (self.estimate, self.std_error, self.low, self.high))
        share = f"{100 * self.level:g}%"
        headers = ["", "estimate", "std error", f"{share} low", f"{share} high"]
        return [Table("Derived quantity", headers, [[self.expression, *figures]])]


def derive(result: Result, text: str, level: float) -> Derived:
    names, coefficients = of_coefficients(result, "derive")
    expression = _read(text, names)
    run = evaluator([expression, *(derivative(expression, Parameter(name)) for name in names)])
    value, *slopes = map(float, run({}, dict(zip(names, coefficients.values.tolist(), strict=True))))
    if not np.isfinite(value):
        raise InputError(
            f"{text} is {value} at the fitted coefficients. Check their signs, and the expression."
        )
    found = coefficients.through(np.array([value]), np.array([slopes]))
    low, high = found.limits(level)[0].tolist()
    return Derived(text, value, float(found.errors[0]), low, high, level)


@dataclass(frozen=True, repr=False)
class CoefficientCovariance(Answer):
    """A fixed parameter has zeros, and one that the data leave open has NaN."""

    names: list[str]
    matrix: Array

    def to_dict(self) -> dict[str, Any]:
        return {"names": self.names, "matrix": self.matrix.tolist()}

    def sections(self) -> list[Section]:
        rows = [[name, *map(number, row)] for name, row in zip(self.names, self.matrix.tolist(), strict=True)]
        return [Table("Covariance of the coefficients", ["", *self.names], rows)]


def coefficient_covariance(result: Result) -> CoefficientCovariance:
    names, coefficients = of_coefficients(result, "coefficient_covariance")
    return CoefficientCovariance(list(names), coefficients.covariance)
