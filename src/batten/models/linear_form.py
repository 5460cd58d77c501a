"""A model as coefficients of columns, whatever basis it holds them in. Tests by term and leverages read this."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from batten.arrays import Array, Matrix
from batten.basis.polynomial import Basis
from batten.basis.terms import term_name
from batten.data.schema import Schema
from batten.fitting.estimate import Estimate
from batten.linalg.double import Double
from batten.rows import Chunk
from batten.terms.design import Design
from batten.terms.expression import Expression, Indicator, Variable
from batten.terms.scale import IDENTITY, Scale
from batten.terms.shifting import unshifting
from batten.values import frozen

Factors = tuple[Hashable, ...]


@frozen
class TestedTerm:
    """Columns that are tested together. `factors` counts a category once, and `df` is a penalised term's own."""

    label: str
    place: Sequence[int]
    factors: Counter[Hashable]
    df: float | None = None


def _whole(factors: Factors) -> Counter[Hashable]:
    return Counter(factor.name if isinstance(factor, Indicator) else factor for factor in factors)


@frozen
class LinearForm:
    """η = (columns(X) − estimate.centre)·θ + offsets(X).

    products : each column's factors. The column may hold lower products too, where the model has those.
    sources : the terms, or nothing where they cannot be tested apart
    unshifting : turns θ into the coefficients of the terms as they are named
    additive : whether the noise adds to the target itself, and not to η
    constants : the intercepts' places in θ, if there are any
    """

    columns: Callable[[Matrix], Array]
    estimate: Estimate
    intercept: bool
    products: Sequence[Factors]
    sources: Sequence[TestedTerm]
    scale: Scale = IDENTITY
    offsets: Callable[[Matrix], Array | float] = lambda X: 0.0
    unshifting: Array | None = None
    additive: bool = False
    constants: Sequence[int] = (0,)

    @staticmethod
    def of_basis(basis: Basis, schema: Schema, estimate: Estimate, scale: Scale = IDENTITY) -> "LinearForm":
        """Categories come first, as blocks do, and in each degree products come before powers."""
        inputs, terms = schema.inputs, basis.layout.terms
        factors = [
            Variable(item.column.name) if item.level is None else Indicator(item.column.name, item.level)
            for item in inputs
        ]
        products, places = [tuple(factors[j] for j in term) for term in terms], dict[str, list[int]]()
        is_indicator = schema.is_indicator

        def rank(i: int) -> tuple[int, bool, int]:
            return len(terms[i]), not is_indicator[terms[i][0]], -len(set(terms[i]))

        for i in sorted(range(basis.intercept, len(terms)), key=rank):
            first = terms[i][0]
            label = inputs[first].column.name if is_indicator[first] else term_name(terms[i], schema.names)
            places.setdefault(label, []).append(i)
        sources = [TestedTerm(label, place, _whole(products[place[0]])) for label, place in places.items()]
        return LinearForm(lambda X: basis.lift(X).T, estimate, basis.intercept, products, sources, scale)

    @staticmethod
    def of_design(design: Design, estimate: Estimate, scale: Scale, term_df: Sequence[float]) -> "LinearForm":
        """A polynomial is taken apart into its products."""
        products: list[Factors] = [()] if design.intercept else []
        sources = []
        for j, (term, place) in enumerate(zip(design.terms, design.places, strict=True)):
            own = [tuple(factor for factor, _ in each) for each in term.monomials]
            columns, products = range(place.start, place.stop), products + own
            plain = all(
                isinstance(f, Expression) and not isinstance(f, Indicator) for each in own for f in each
            )
            if plain and len(own) > 1:
                pairs = zip(term.names, columns, strict=True)
                sources += [TestedTerm(name, [at], _whole(products[at])) for name, at in pairs]
            elif own:
                df = term_df[j] if term.penalties and len(term_df) else None
                sources.append(TestedTerm(term.label, columns, _whole(own[0]), df))
        sources *= all(term.is_effect for term in design.terms)
        return LinearForm(
            design.columns,
            estimate,
            design.intercept,
            products,
            sources,
            scale,
            design.offsets,
            unshifting(design),
        )

    def stacked(self) -> "LinearForm | None":
        """A classifier's scores, but for the last, as one list of coefficients, so that a term is tested in all.

        None where the covariance between the classes was not kept.
        """
        covariance, (size, count) = self.estimate.covariance, self.estimate.theta.shape
        if covariance.factors is None or covariance.factors.shape[2] != size * (count - 1):
            return None
        root, starts = (
            np.vstack(list(covariance.whitener.hi @ covariance.factors[:-1])),
            size * np.arange(count - 1),
        )
        estimate = Estimate.of(self.estimate.theta.hi[:, :-1].T.ravel(), root, 1.0, np.inf)
        if covariance.kind != "classical":  # such a covariance may be singular
            own = replace(covariance, whitener=Double.of(np.eye(len(root))), factors=root[None])
            estimate = replace(estimate, covariance=own)
        sources = [replace(s, place=np.add.outer(starts, s.place).ravel().tolist()) for s in self.sources]
        return replace(self, estimate=estimate, sources=sources, unshifting=None, constants=starts.tolist())

    def residuals(self, rows: Chunk, leverages: bool) -> tuple[Array, Array | None]:
        """The residuals at a weight of 1. If asked, also rows whose squared lengths are the leverages."""
        Z, root = self.columns(rows.X), np.sqrt(rows.full_weights)
        eta = self.estimate.values(Z) + self.offsets(rows.X)
        if self.additive:
            residuals, root = root * (rows.y[:, 0] - self.scale.back(eta)), root * self.scale.slope(eta)
        else:
            residuals = root * (self.scale.to(rows.y[:, 0]) - eta)
        return residuals, self.estimate.whitened(Z) * root[:, None] if leverages else None
