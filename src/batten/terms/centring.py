"""R's poly() has no constant part: its columns are orthogonal to 1 over the rows.

So poly(a, 2):b without b, or poly(a, 2) without an intercept, is another model than the plain powers give. Where
the design has those lower terms the two are one model, and the plain powers are used.
"""

import math
from dataclasses import replace
from functools import cache, partial
from itertools import combinations

import numpy as np

from batten.arrays import Array
from batten.data.training import Data
from batten.errors import BattenWarning, warn
from batten.rows import Chunk
from batten.terms.design import Design
from batten.terms.inputs import Inputs
from batten.terms.plain import Product
from batten.terms.poly import Poly
from batten.terms.shifting import Columns, short_origin
from batten.terms.term import Term


def _sums(design: Design, chunk: Chunk) -> Array:
    return np.asarray(design.lifted(chunk).sum(axis=0))


def _learnt(data: Data, term: Poly) -> Poly:
    """A product's mean is that of its inputs' powers multiplied, as R multiplies polynomials in one input each."""
    sample, arguments = Inputs(data.schema, data.survey.rows.X), []
    for item in term.arguments:  # a shift changes no fit here, and keeps the digits of powers of years
        single = len(item.monomials[0]) == 1
        origin = short_origin(item.columns(sample)[:, 0], term.degree) if single else 0.0
        arguments.append(item.about({item.value: origin}))
    powers = Design(data.schema, [Poly((item,), term.degree) for item in arguments])
    count, *sums = data.rows.reduce(partial(_sums, powers))
    moments = np.reshape(sums, (-1, term.degree)) / count
    means = (math.prod(float(moments[j, k - 1]) for j, k in each.items()) for each in term.powers)
    return Poly(tuple(arguments), term.degree, tuple(means))


def _has_lower_terms(columns: Columns, factors: list[Term], centred: list[int]) -> bool:
    """Whether the columns span what is left of a product when any of its centred factors are struck out."""
    for count in range(1, len(centred) + 1):
        for struck in combinations(centred, count):
            rest = Product(tuple(factor for at, factor in enumerate(factors) if at not in struck))
            if any(columns.combination([factor for factor, _ in each]) is None for each in rest.monomials):
                return False
    return True


def centred_as_needed(design: Design, data: Data) -> Design:
    """The design with each centred polynomial either made plain or given its means."""
    terms, learnt = list(design.terms), cache(partial(_learnt, data))
    for j, term in enumerate(terms):
        factors = list(term.factors) if isinstance(term, Product) else [term]
        if centred := {at: f for at, f in enumerate(factors) if isinstance(f, Poly) and f.means}:
            plain = [replace(centred[at], means=()) if at in centred else f for at, f in enumerate(factors)]
            others = Columns(replace(design, terms=terms[:j] + terms[j + 1 :]))
            if not _has_lower_terms(others, plain, list(centred)):
                plain = [learnt(centred[at]) if at in centred else f for at, f in enumerate(factors)]
                if len(factors) == 1 and not design.schema.is_indicator.any():
                    warn(
                        BattenWarning(
                            f"As in R, {term.label} averages 0 over the rows, and there is no intercept to raise it. "
                            "For a curve through the origin, add raw=TRUE."
                        )
                    )
            terms[j] = Product.of(*plain)
    return replace(design, terms=tuple(terms))
