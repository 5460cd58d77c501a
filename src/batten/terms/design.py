"""A list of terms, and the columns that they give."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from batten.arrays import Array, Matrix, dense, spans
from batten.basis.polynomial import Basis
from batten.basis.units import to_raw
from batten.data.schema import Schema
from batten.linalg.double import Double
from batten.linalg.gram import block_rows, blocked_gram
from batten.records import stored
from batten.rows import Chunk
from batten.terms.calculus import derivative, evaluator
from batten.terms.domain import undefined
from batten.terms.expression import ZERO, Expression, Indicator, Variable, inputs_of, is_operation, total
from batten.terms.inputs import Inputs
from batten.terms.lift import Lift
from batten.terms.scale import IDENTITY, Scale
from batten.terms.term import Term
from batten.values import frozen


@stored("design", "schema terms intercept offset")
@frozen
class Design:
    """η = Z·θ + offset. Z holds the constant, if there is an intercept, and then each term's columns."""

    schema: Schema
    terms: Sequence[Term]
    intercept: bool = True
    offset: Expression = ZERO

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (("intercept",) if self.intercept else ()) + tuple(
            name for term in self.terms for name in term.names
        )

    @cached_property
    def size(self) -> int:
        return self.intercept + sum(term.size for term in self.terms)

    @staticmethod
    def polynomial(schema: Schema, basis: Basis) -> "Design":
        return Design(schema, (Lift(schema, basis),), basis.intercept)

    @property
    def basis(self) -> Basis | None:
        """That of a polynomial, whose kernels serve sparse inputs, and compute Z·θ without forming Z."""
        return self.terms[0].basis if len(self.terms) == 1 and isinstance(self.terms[0], Lift) else None

    @cached_property
    def smooth_columns(self) -> Array:
        """Flags the columns of the terms that have a penalty."""
        flags = np.zeros(self.size, bool)
        for term, place in zip(self.terms, self.places, strict=True):
            flags[place] = bool(term.penalties)
        return flags

    @cached_property
    def penalties(self) -> Array:
        """The diagonal of each of the terms' penalties, as a row over the columns."""
        rows = []
        for term, place in zip(self.terms, self.places, strict=True):
            for matrix in term.penalties:
                rows.append(np.zeros(self.size))
                rows[-1][place] = matrix.diagonal()
        return np.reshape(rows, (len(rows), self.size))

    @cached_property
    def places(self) -> tuple[slice, ...]:
        """Each term's columns of Z."""
        ends = np.cumsum([self.intercept, *(term.size for term in self.terms)]).tolist()
        return tuple(slice(*pair) for pair in pairwise(ends))

    @cached_property
    def used(self) -> tuple[str, ...]:
        """The table's columns that the design reads."""
        return tuple(
            dict.fromkeys([*(name for term in self.terms for name in term.inputs), *inputs_of(self.offset)])
        )

    def columns(self, X: Matrix, spare: int = 0) -> Array:
        """Z, rows by columns, followed by `spare` columns for the caller. Outside a domain it is not finite."""
        inputs = Inputs(self.schema, X)
        Z = np.empty((inputs.count, self.size + spare), order="F")
        Z[:, : self.intercept] = 1.0
        with np.errstate(all="ignore"):
            for term, place in zip(self.terms, self.places, strict=True):
                Z[:, place] = term.columns(inputs)
        return Z

    def offsets(self, X: Matrix) -> Array | float:
        return 0.0 if self.offset == ZERO else evaluator([self.offset])(Inputs(self.schema, X), {})[0]

    def require_defined(self, X: Matrix, values: Array, positions: Array | None = None) -> None:
        """Where some `values` that follow from X are not finite, name the term, the column and the row at fault."""
        if np.isfinite(values).all():
            return
        parts = [(term.label, term.expression(np.ones(len(term.names)))) for term in self.terms]
        row = int(np.isfinite(values).reshape(len(values), -1).all(axis=1).argmin())
        inputs = Inputs(self.schema, X[row : row + 1])
        for label, part in [*parts, ("The offset", self.offset)]:
            if not np.isfinite(evaluator([part])(inputs, {})[0]).all():
                raise undefined(label, part, inputs, row if positions is None else int(positions[row]))

    def lifted(self, chunk: Chunk) -> Array:
        """Z for some training rows, all of which must lie in the terms' domains."""
        Z = self.columns(chunk.X)
        self.require_defined(chunk.X, Z, chunk.positions)
        return Z

    def response(self, chunk: Chunk, scale: Scale = IDENTITY) -> Chunk:
        """The rows with what Z·θ is to match as their target: y on its scale, less the offset."""
        if scale == IDENTITY and self.offset == ZERO:
            return chunk
        y = scale.of_rows(chunk) - np.reshape(self.offsets(chunk.X), (-1, 1))
        self.require_defined(chunk.X, y, chunk.positions)
        return replace(chunk, y=y)

    def gram(self, chunk: Chunk, centre: Array | None = None) -> Array:
        """The weighted Gram matrix of [Z, y] − centre, summed in blocks."""

        def block(part: slice) -> Array:
            rows = chunk.take(part)
            both = self.columns(rows.X, rows.y.shape[1])
            both[:, self.size :] = rows.y
            self.require_defined(rows.X, both, rows.positions)
            return (both if centre is None else np.subtract(both, centre, out=both)).T

        return blocked_gram(chunk, self.size + chunk.y.shape[1], block)

    def slopes(self, X: Matrix, theta: Double) -> Array:
        """∂η/∂x, rows by encoded inputs by the columns of `theta`."""
        basis, out = self.basis, np.zeros((X.shape[0], X.shape[1], theta.shape[1]))
        if basis is None:
            for output, own in enumerate(theta.hi.T):
                run = evaluator(self._derivatives(self.expression(own)))
                for part in spans(len(out), 8192):
                    for j, values in enumerate(run(Inputs(self.schema, X[part]), {})):
                        out[part, j, output] = values
        elif basis.degree == 1:
            out[:] = to_raw(basis, theta)[self.intercept :]
        elif basis.degree:
            for part, axis in product(spans(len(out), block_rows(basis.size)), range(basis.width)):
                out[part, axis] = basis.derivative(dense(X[part]), axis).T @ theta.hi
        return out

    def _derivatives(self, eta: Expression) -> list[Expression]:
        """By each encoded input. An indicator rises as its category's baseline falls."""
        found = []
        for item in self.schema.inputs:
            column = item.column
            found.append(
                derivative(
                    eta, Variable(column.name) if item.level is None else Indicator(column.name, item.level)
                )
            )
            if column.levels and column.baseline:
                found[-1] -= derivative(eta, Indicator(column.name, column.levels[0]))
        return found

    def parts(self, theta: Array) -> list[Expression]:
        """Each term's share of η."""
        return [term.expression(theta[place]) for term, place in zip(self.terms, self.places, strict=True)]

    def expression(self, theta: Array) -> Expression:
        """η, as one flat sum."""
        parts = [*self.parts(theta), self.offset]
        summands = [item for part in parts for item in (part.children if is_operation(part, "+") else [part])]
        return total([*theta[: self.intercept].tolist(), *summands])
