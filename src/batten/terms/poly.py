"""poly(a, b, degree=2): every monomial up to a degree, with coefficients in the user's units."""

import functools
import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from batten.arrays import Array
from batten.basis.terms import MAX_TERMS
from batten.data.training import Data
from batten.records import stored
from batten.terms.call import Call
from batten.terms.design import Design
from batten.terms.expression import Expression, Number, total
from batten.terms.inputs import Inputs
from batten.terms.plain import Numeric, Product
from batten.terms.term import Term

MAX_DEGREE = 20
_HARMLESS_GROWTH = 1e4


@stored("poly_term", "arguments degree origins")
@dataclass(frozen=True)
class Poly(Term):
    """The columns are monomials of the arguments less their `origins`. `unshifting` leads to the named ones."""

    arguments: tuple[Numeric, ...]
    degree: int
    origins: tuple[float, ...]

    @functools.cached_property
    def monomials(self) -> list[Counter[int]]:
        inputs, degrees = range(len(self.arguments)), range(1, self.degree + 1)
        return [Counter(choice) for q in degrees for choice in combinations_with_replacement(inputs, q)]

    @property
    def label(self) -> str:
        return f"poly({', '.join(item.name for item in self.arguments)}, degree={self.degree})"

    @property
    def names(self) -> tuple[str, ...]:
        return (*(item.name for item in self.arguments), *self.factor_names[len(self.arguments) :])

    @property
    def factor_names(self) -> tuple[str, ...]:
        def power(item: Numeric, k: int) -> str:
            return (
                item.factor_names[0]
                if k == 1
                else f"({item.name})^{k}"
                if item.is_arithmetic
                else f"{item.name}^{k}"
            )

        return tuple(
            "*".join(power(self.arguments[j], k) for j, k in each.items()) for each in self.monomials
        )

    def columns(self, inputs: Inputs) -> Array:
        shifted = [
            item.columns(inputs)[:, 0] - at for item, at in zip(self.arguments, self.origins, strict=True)
        ]
        return np.array([math.prod(shifted[j] ** k for j, k in each.items()) for each in self.monomials]).T

    def expression(self, coefficients: Array) -> Expression:
        shifted = [item.value - at for item, at in zip(self.arguments, self.origins, strict=True)]
        pairs = zip(self.monomials, coefficients.tolist(), strict=True)
        return total(
            math.prod((shifted[j] ** k for j, k in each.items()), start=Number(c)) for each, c in pairs
        )

    def expansion(self) -> Array:
        """Each column as a combination of the constant and the unshifted monomials."""

        def share(plain: Counter[int], own: Counter[int]) -> float:
            steps = (math.comb(k, plain[j]) * (-self.origins[j]) ** (k - plain[j]) for j, k in own.items())
            return math.prod(steps) if plain <= own else 0.0

        return np.array(
            [[share(plain, own) for own in self.monomials] for plain in [Counter(), *self.monomials]]
        )


def _origin(low: float, high: float, degree: int) -> float:
    """A short number near the middle of a range, or 0 where raw powers lose little."""
    half = high / 2 - low / 2
    if not half or max(-low, high) / half <= _HARMLESS_GROWTH ** (1 / degree) or degree == 1:
        return 0.0
    return round(low + half, -math.floor(math.log10(half / 4)))


def poly(call: Call, data: Data) -> Term:
    settings = call.settings(100, ("degree", "raw"))
    degree = call.count("degree", settings.get("degree", 2.0), MAX_DEGREE)
    if settings.get("raw", 1.0) != 1.0:
        raise call.error("poly always gives the coefficients of plain powers. Leave raw out.")
    if (size := math.comb(len(call.arguments) + degree, degree)) > MAX_TERMS:
        raise call.error(f"It has {size:,} terms, above the limit of {MAX_TERMS:,}. Lower the degree.")
    survey = call.survey(data)
    ranges = zip(survey.low.tolist(), survey.high.tolist(), strict=True)
    return Poly(call.arguments, degree, tuple(_origin(low, high, degree) for low, high in ranges))


def unshifted(term: Term) -> Term:
    """The term with its columns as they are named."""
    if isinstance(term, Product):
        return Product(tuple(map(unshifted, term.factors)))
    return replace(term, origins=(0.0,) * len(term.origins)) if isinstance(term, Poly) else term


def _is_shifted(term: Term) -> bool:
    if isinstance(term, Product):
        return any(map(_is_shifted, term.factors))
    return isinstance(term, Poly) and any(term.origins)


def _expansion(term: Term, factor: bool = False) -> tuple[list[str], Array]:
    """The names that a term's columns are combinations of, with "" for the constant, and the combinations."""
    if isinstance(term, Product):
        names = [""]
        matrix: Array = np.ones((1, 1))
        for own, block in (_expansion(item, True) for item in term.factors):
            names, matrix = (
                ["*".join(filter(None, (a, b))) for b in own for a in names],
                np.kron(block, matrix),
            )
        return names, matrix
    names = list(term.factor_names if factor else term.names)
    return (
        (["", *names], term.expansion())
        if isinstance(term, Poly) and any(term.origins)
        else (names, np.eye(len(names)))
    )


def unshifting(design: Design) -> Array | None:
    """The matrix that turns a design's coefficients into those of its names, or None where they are the same.

    A KeyError says that a shift brings in a term that the design lacks.
    """
    if not any(map(_is_shifted, design.terms)):
        return None
    where = {
        name: i for i, name in enumerate([""] * design.intercept + list(design.names[design.intercept :]))
    }
    matrix = np.eye(design.size)
    for term, place in zip(design.terms, design.places, strict=True):
        if _is_shifted(term):
            names, block = _expansion(term)
            matrix[:, place] = 0.0
            np.add.at(matrix[:, place], [where[name] for name in names], block)
    return matrix
