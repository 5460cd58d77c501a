"""s(...) in a formula: a spline, a cyclic one, one for each level, or a surface."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from batten.arrays import Array
from batten.data.training import Data
from batten.records import stored
from batten.terms.call import Call, Option
from batten.terms.expression import Expression, Variable
from batten.terms.inputs import Inputs
from batten.terms.plain import Category, Numeric, Product
from batten.terms.spline import BUSY, MOST_KNOTS, Spline
from batten.terms.term import Monomial, Term
from batten.values import frozen

_FIRST_KNOTS = (20, 8, 5)
"""Along each of one, two or three inputs."""
_MOST_COLUMNS = 700


def _mean_squares(spline: Spline) -> Array:
    return np.asarray(np.square(spline.pieces[1:, 0]).mean(axis=0))


@stored("smooth_product", "factors text")
@frozen
class SmoothProduct(Product):
    """Splines times each other, and perhaps times a number or a category.

    Bending along each spline has a penalty of its own, and each level has its own set of those.
    """

    text: str

    @property
    def label(self) -> str:
        return self.text

    @property
    def shape(self) -> str:
        return self.factors[0].shape

    @cached_property
    def _sizes(self) -> list[int]:
        return [len(factor.names) for factor in self.factors]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{self.text}.{j + 1}" for j in range(math.prod(self._sizes)))

    @property
    def monomials(self) -> list[Monomial]:
        return [((name, 0.0),) for name in self.names]

    def about(self, origins: Mapping[Expression, float]) -> Term:
        return self

    @cached_property
    def penalties(self) -> tuple[Array, ...]:
        splines = [factor for factor in self.factors if isinstance(factor, Spline)]
        levels = np.eye(math.prod(self._sizes[len(splines) :]))
        diagonals = [
            reduce(
                np.kron, [level, *(s.wiggly if s is bent else _mean_squares(s) for s in reversed(splines))]
            )
            for level in levels
            for bent in splines
        ]
        return tuple(np.diag(diagonal) for diagonal in diagonals if diagonal.any())

    def finer(self, edf: Array, inputs: Inputs, residuals: Array | None) -> Term:
        """Double the knots along each input whose columns the fit mostly uses, at some level or along some line."""
        grid, factors = edf.reshape(self._sizes, order="F"), list(self.factors)
        for axis, factor in enumerate(self.factors):
            if isinstance(factor, Spline) and grid.mean(axis=axis).max() > BUSY:
                others = math.prod(len(item.names) for item in factors) // factor.size
                found = factor.doubled(inputs, min(_MOST_COLUMNS // others, MOST_KNOTS))
                has_level = found is not factor and not factor.pieces[:, 1:, 0].any()
                factors[axis] = _with_level(found) if has_level else found
        return self if factors == list(self.factors) else replace(self, factors=tuple(factors))


def _with_level(spline: Spline) -> Spline:
    """Put the constant in front of its columns."""
    bends = np.c_[np.zeros(len(spline.knots)), spline.bends]
    return replace(spline, start=np.c_[[1.0, 0.0], spline.start], bends=bends)


def _by(call: Call, value: Option, data: Data) -> Category | Numeric:
    if not isinstance(value, Variable):
        raise call.error("by must name a column, without quotation marks.")
    column = data.schema.places[value.name][0]
    return Category(column.name, column.levels) if column.levels else Numeric.of(column.name)


def smooth(call: Call, data: Data) -> list[Term]:
    """`k` fixes the number of knots. `period` applies to the first input. `by` brings its own main effect."""
    if call.constants:
        raise call.error("Name the options of s, as in s(a, k=10) or s(month, period=12).")
    options = call.settings(len(_FIRST_KNOTS), ("k", "period", "by", "shape"))
    shape = options.get("shape", "")
    if shape not in ("", "increasing", "decreasing"):
        raise call.error('shape must be "increasing" or "decreasing".')
    if shape and (len(call.arguments) > 1 or "period" in options):
        raise call.error("shape needs a spline in one input, without a period.")
    survey, count = call.survey(data), _FIRST_KNOTS[len(call.arguments) - 1]
    by = [_by(call, options["by"], data)] if "by" in options else []
    room = (_MOST_COLUMNS / math.prod(len(term.names) for term in by)) ** (1 / len(call.arguments))
    count = min(
        round(count * max(survey.n / 1000, 1) ** (1 / (5 + 2 * len(call.arguments)))), max(int(room), 4)
    )
    if "k" in options:
        count = call.count("k", options["k"], 1000, 3)
    splines = []
    for j, argument in enumerate(call.arguments):
        low, high = float(survey.low[j]), float(survey.high[j])
        if low == high:
            raise call.error(f"{argument.name} holds one value only, so it has no curve. Leave it out.")
        if cyclic := j == 0 and "period" in options:
            high = low + call.period(options["period"], data.schema)
        spline = Spline.learnt(call.label, argument.value, survey.sample[:, j], (low, high), count, cyclic)
        if not spline.size:
            raise call.error(
                f"{argument.name} always falls at the same point of the period. Check the period."
            )
        splines.append(replace(spline, grows="k" not in options, direction=str(shape)))
    if len(splines) > 1:
        splines = [_with_level(spline) for spline in splines]
    elif not by:
        return list(splines)
    return [*by, SmoothProduct((*splines, *by), call.label)]
