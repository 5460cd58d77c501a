"""A polynomial in all the encoded inputs, held in the Chebyshev basis, which stays well conditioned at any degree."""

import math
from collections.abc import Sequence

import numpy as np

from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.basis.terms import term_name
from batten.basis.units import to_raw
from batten.data.schema import Schema
from batten.linalg.double import Double
from batten.records import stored
from batten.terms.expression import Expression, Indicator, Number, Variable, total
from batten.terms.inputs import Inputs
from batten.terms.term import Term
from batten.values import frozen_object


@stored("lift_term", "schema basis")
@frozen_object
class Lift(Term):
    """Each column is named after its highest monomial. `to_raw` gives the monomials' own coefficients."""

    schema: Schema
    basis: Basis

    @property
    def label(self) -> str:
        return f"poly({', '.join(self.schema.places)}, degree={self.basis.degree})"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(term_name(term, self.schema.names) for term in self.basis.layout.terms if term)

    @property
    def size(self) -> int:
        return self.basis.size - self.basis.intercept

    @property
    def inputs(self) -> Sequence[str]:
        return list(self.schema.places) if self.basis.degree else []

    def columns(self, inputs: Inputs) -> Array:
        return self.basis.lift(inputs.X)[self.basis.intercept :].T

    def expression(self, coefficients: Array) -> Expression:
        basis, inputs = self.basis, self.schema.inputs
        origin = np.where(self.schema.is_indicator | (not basis.intercept), 0.0, basis.centre)
        theta = Double.of(np.r_[[0.0] * basis.intercept, coefficients][:, None])
        factors = [
            (Variable(item.column.name) if item.level is None else Indicator(item.column.name, item.level))
            - at
            for item, at in zip(inputs, origin.tolist(), strict=True)
        ]
        return total(
            math.prod((factors[j] ** term.count(j) for j in dict.fromkeys(term)), start=Number(value))
            for term, value in zip(
                basis.layout.terms, to_raw(basis, theta, origin)[:, 0].tolist(), strict=True
            )
        )
