"""poly(a, b, degree=2): every monomial up to a degree."""

import functools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from batten.arrays import Array
from batten.basis.terms import MAX_TERMS
from batten.data.training import Data
from batten.records import stored
from batten.terms.call import Call
from batten.terms.expression import Expression, Number, total
from batten.terms.inputs import Inputs
from batten.terms.plain import Numeric
from batten.terms.term import Monomial, Term
from batten.values import frozen

MAX_DEGREE = 20


@stored("poly_term", "arguments degree means")
@frozen
class Poly(Term):
    """`means`, if any, has a number to take off each column. The columns then span R's orthogonal polynomials."""

    arguments: tuple[Numeric, ...]
    degree: int
    means: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= self.degree <= MAX_DEGREE or _size(len(self.arguments), self.degree) > MAX_TERMS:
            raise ValueError("the polynomial is too large")
        if self.means and len(self.means) != len(self.powers):
            raise ValueError("the means do not match the columns")

    @functools.cached_property
    def powers(self) -> list[Counter[int]]:
        """For each column, the power of each argument in it."""
        inputs, degrees = range(len(self.arguments)), range(1, self.degree + 1)
        return [Counter(choice) for q in degrees for choice in combinations_with_replacement(inputs, q)]

    @property
    def label(self) -> str:
        return f"poly({', '.join(item.name for item in self.arguments)}, degree={self.degree})"

    @property
    def names(self) -> tuple[str, ...]:
        if self.means:
            return self.factor_names
        return (*(item.name for item in self.arguments), *self.factor_names[len(self.arguments) :])

    @property
    def factor_names(self) -> tuple[str, ...]:
        def power(item: Numeric, k: int) -> str:
            base = f"({item.name})" if item.is_arithmetic else item.name
            return item.factor_names[0] if k == 1 else f"{base}^{k}"

        names = ("*".join(power(self.arguments[j], k) for j, k in each.items()) for each in self.powers)
        return tuple(f"centred({name})" if self.means else name for name in names)

    @property
    def monomials(self) -> list[Monomial]:
        own = [item.monomials[0] for item in self.arguments]
        found = [tuple(factor for j in each.elements() for factor in own[j]) for each in self.powers]
        if not self.means:
            return found
        key = self.label  # no other term holds these factors
        return [((key, 0.0), *(((key, factor), origin) for factor, origin in each)) for each in found]

    def about(self, origins: Mapping[Expression, float]) -> Term:
        if self.means:
            return self
        return replace(self, arguments=tuple(item.about(origins) for item in self.arguments))

    def columns(self, inputs: Inputs) -> Array:
        values = [item.columns(inputs)[:, 0] for item in self.arguments]
        found: dict[tuple[int, ...], Array | float] = {(): 1.0}
        out = np.empty((len(self.powers), inputs.count))
        for row, choice in zip(out, (tuple(each.elements()) for each in self.powers), strict=True):
            found[choice] = np.multiply(found[choice[:-1]], values[choice[-1]], out=row)
        return out.T - self.means if self.means else out.T

    def expression(self, coefficients: Array) -> Expression:
        products = [
            math.prod((self.arguments[j].shifted ** k for j, k in each.items()), start=Number(c))
            for each, c in zip(self.powers, coefficients.tolist(), strict=True)
        ]
        return total([*products, -float(coefficients @ self.means) if self.means else 0.0])


def _size(inputs: int, degree: int) -> int:
    return math.comb(inputs + degree, degree)


def poly(call: Call, data: Data) -> Term:
    """Unless it is raw, the term is centred. `centring` then learns the means, or finds them needless."""
    settings = call.settings(100, ("degree", "raw"))
    if "degree" not in settings:
        written = ", ".join(item.name for item in call.arguments)
        raise call.error(
            f"In R, {call.label} is a straight line. Write poly({written}, degree=1) for that, or "
            f"poly({written}, degree=2) for a curve."
        )
    degree, raw = call.count("degree", settings["degree"], MAX_DEGREE), settings.get("raw", 0.0)
    if raw not in (0.0, 1.0):
        raise call.error("raw must be TRUE or FALSE.")
    if (size := _size(len(call.arguments), degree)) > MAX_TERMS:
        raise call.error(f"It has {size:,} terms, above the limit of {MAX_TERMS:,}. Lower the degree.")
    return Poly(call.numbers(data.schema), degree, () if raw else (0.0,) * (size - 1))
