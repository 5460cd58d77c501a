"""Quantities that follow from the coefficients, such as a half-life or a ratio of potencies."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from batten.answers.answer import Answer
from batten.answers.delta import of_coefficients
from batten.arrays import Array
from batten.errors import BattenWarning, InputError, listing, suggestion, warn
from batten.linear.statistics import t_quantile
from batten.models.curve import CurveModel
from batten.models.result import Result
from batten.tables import Section, Table, number
from batten.terms.calculus import derivative, evaluator
from batten.terms.expression import PI, Expression, Parameter, is_operation, parameters_of
from batten.terms.parser import Reader, Token, Tokens
from batten.values import frozen
from batten.wording import option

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


@frozen
class Derived(Answer):
    expression: str
    estimate: float
    std_error: float
    low: float
    high: float
    level: float

    def sections(self) -> list[Section]:
        return DerivedQuantities({self.expression: self}).sections()


def linearised(text: str, names: Sequence[str], values: Array) -> tuple[Array, Array]:
    """The expression's value and its slopes, for each row of `values`."""
    expression = _read(text, names)
    run = evaluator([expression, *(derivative(expression, Parameter(name)) for name in names)])
    value, *slopes = (own + np.zeros(len(values)) for own in run({}, dict(zip(names, values.T, strict=True))))
    return value, np.column_stack(slopes)


def _keeps_its_sign(node: Expression, signed: Collection[str]) -> bool:
    """Whether no values of the coefficients give it the other sign. Those that are `signed` keep theirs."""
    if is_operation(node, "*", "/", "-", "sqrt", "abs"):
        return all(_keeps_its_sign(child, signed) for child in node.children)
    if is_operation(node, "^"):
        return _keeps_its_sign(node.children[0], signed)
    return (
        node.name in signed
        if isinstance(node, Parameter)
        else is_operation(node, "exp") or not parameters_of(node)
    )


def with_limits(text: str, names: Sequence[str], signed: Array, values: Array, root: Array, t: Any) -> Array:
    """Fits by (estimate, low, high), from each one's coefficients and a `root` of their covariance.

    The limits are t standard errors out. A quantity that keeps its sign is far from linear on its own scale, so it is
    worked out again where the coefficients have moved that far, the `signed` ones by factors.
    """
    value, slopes = linearised(text, names, values)
    with np.errstate(all="ignore"):
        whitened = np.einsum("gi,gik->gk", slopes, root)
        error = np.linalg.norm(whitened, axis=1)
        limits = value[:, None] + np.outer(t * error, [-1, 1])
        if _keeps_its_sign(_read(text, names), list(compress(names, signed))):
            step = np.einsum("gik,gk->gi", root, whitened) * (t / np.where(error > 0, error, np.inf))[:, None]
            ends = (np.where(signed, values * np.exp(own / values), values + own) for own in (-step, step))
            low, high = (linearised(text, names, own)[0] for own in ends)
            limits = np.where(((low <= value) & (value <= high))[:, None], np.c_[low, high], limits)
    return np.c_[value, limits]


def derive(result: Result, text: str, level: float, strict: bool = True) -> Derived:
    """Unless it is `strict`, a quantity that has no value is NaN."""
    names, coefficients = of_coefficients(result, "derive")
    value, slopes = linearised(text, names, values := coefficients.values[None])
    if not np.isfinite(value[0]):
        if strict:
            raise InputError(
                f"{text} is {value[0]} at the fitted coefficients. Check their signs, and the expression."
            )
        return Derived(text, np.nan, np.nan, np.nan, np.nan, level)
    found, root = coefficients.through(value, slopes), np.nan_to_num(coefficients.root)[None]
    signed = result.model.slopes.positive if isinstance(result.model, CurveModel) else np.zeros(len(names))
    t = np.where(np.isnan(found.errors), np.nan, t_quantile(found.df, level))
    estimate, low, high = with_limits(text, names, signed, values, root, t)[0].tolist()
    return Derived(text, estimate, float(found.errors[0]), low, high, level)


@frozen
class DerivedQuantities(Answer):
    found: dict[str, Derived]

    def to_dict(self) -> dict[str, Any]:
        return {name: own.to_dict() for name, own in self.found.items()}

    def sections(self) -> list[Section]:
        share = f"{100 * next(iter(self.found.values())).level:g}%"
        rows = [
            [
                name if name == own.expression else f"{name} = {own.expression}",
                *map(number, (own.estimate, own.std_error, own.low, own.high), (6, 3, 4, 4)),
            ]
            for name, own in self.found.items()
        ]
        return [
            Table("Derived", ["quantity", "estimate", "std. error", f"{share} low", f"{share} high"], rows)
        ]


def named_expressions(given: Any) -> dict[str, str]:
    """The keyword `derive`: a dict by name, or text such as "half_life=log(2)/k", or a list of such."""
    items = (
        given.items() if isinstance(given, Mapping) else given if isinstance(given, list | tuple) else [given]
    )
    found: dict[str, str] = {}
    for item in items:
        if isinstance(item, str):
            named = re.fullmatch(r"([^=`]+)=(.*)", item, re.S)
            item = named.groups() if named else (item, item)
        if not (isinstance(item, tuple) and len(item) == 2 and all(isinstance(part, str) for part in item)):
            raise InputError(f"{option('derive')} must look like half_life=log(2)/k, and {item!r} does not.")
        if (name := item[0].strip()) in found:
            raise InputError(f"{option('derive')} names {name!r} twice. Give it once.")
        found[name] = item[1].strip()
    return found


def derived_quantities(result: Result, level: float) -> DerivedQuantities | None:
    found = {name: derive(result, text, level, strict=False) for name, text in result.derived.items()}
    return DerivedQuantities(found) if found else None


def with_derived(result: Result, given: Any) -> Result:
    """The result with the quantities that its summary is to show. A misspelt one is refused now."""
    if given is None:
        return result
    result = replace(result, derived=named_expressions(given))
    for name, text in result.derived.items():
        if np.isnan(derive(result, text, 0.95, strict=False).estimate):
            warn(BattenWarning(f"{name} has no finite value at the fitted coefficients. Check their signs."))
    return result


@frozen
class CoefficientCovariance(Answer):
    """A fixed parameter has zeros, and one that the data leave open has NaN."""

    names: list[str]
    matrix: Array

    def to_dict(self) -> dict[str, Any]:
        return {"names": self.names, "matrix": self.matrix.tolist()}

    def frame(self) -> pl.DataFrame:
        free = "term" + "_" * ("term" in self.names)
        return pl.DataFrame({free: self.names} | dict(zip(self.names, self.matrix.T, strict=True)))

    def sections(self) -> list[Section]:
        rows = [[name, *map(number, row)] for name, row in zip(self.names, self.matrix.tolist(), strict=True)]
        return [Table("Covariance of the coefficients", ["", *self.names], rows)]


def coefficient_covariance(result: Result) -> CoefficientCovariance:
    names, coefficients = of_coefficients(result, "coefficient_covariance")
    return CoefficientCovariance(list(names), coefficients.covariance)
