"""Carry a curve that was found on a sample to all of the rows, which may be a stream or lie on a cluster."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cached_property, partial

import numpy as np

from batten.arrays import Array
from batten.curves.marquardt import polish
from batten.curves.problem import CurveProblem, upper_factor
from batten.data.schema import Schema
from batten.data.training import Data
from batten.errors import ConvergenceError
from batten.linalg.survey import Survey
from batten.linear.working import mapped
from batten.models.curve import CurveModel, Slopes, curve_model
from batten.rows import Chunk
from batten.terms.design import Design
from batten.terms.scale import Scale
from batten.values import frozen, frozen_object


@frozen
class _Factor:
    """R of some rows' [J r]. It is NaN if the curve has no value at one of them."""

    triangle: Array

    def __add__(self, other: "_Factor") -> "_Factor":
        return _Factor(upper_factor(np.vstack([self.triangle, other.triangle])))


def _factor(
    slopes: Slopes, schema: Schema, scale: Scale, values: Array, columns: Sequence[int], chunk: Chunk
) -> _Factor:
    with np.errstate(all="ignore"):
        found = slopes.problem(schema, scale, chunk).triangle(values, columns)
    return _Factor(np.full((len(columns) + 1,) * 2, np.nan) if found is None else found[0])


@frozen_object
class _Streamed(CurveProblem):
    """Each step of a descent is one pass over `data`. The problem's own arrays hold only the survey's sample."""

    data: Data
    slopes: Slopes
    scale: Scale

    @cached_property
    def _survey(self) -> Survey:
        data = self.data
        if not self.scale.bends:
            return data.survey
        return mapped(data.rows, partial(Design(data.schema, ()).response, scale=self.scale)).reduce(
            Survey.of
        )

    @property
    def n(self) -> int:
        return self._survey.n

    @cached_property
    def energy(self) -> float:
        return float(self._survey.total_squares(False)[0])

    @property
    def scatter(self) -> float:
        return float(self._survey.y_scatter[0])

    def triangle(self, values: Array, columns: Sequence[int]) -> tuple[Array, bool] | None:
        summarise = partial(_factor, self.slopes, self.data.schema, self.scale, values, columns)
        triangle = self.data.rows.reduce(summarise).triangle
        return (triangle, False) if np.isfinite(triangle).all() else None


def on_all_rows(model: CurveModel, data: Data, covariance: str = "classical") -> CurveModel:
    """Least squares on `data`, from where the model stands. It keeps its words. `covariance` is resolved."""
    slopes, held = model.slopes, isinstance(data.rows, Chunk)
    rows = data.rows.weighed() if isinstance(data.rows, Chunk) else data.survey.rows
    problem = slopes.problem(data.schema, model.scale, rows)
    if not held:
        own = {item.name: getattr(problem, item.name) for item in fields(problem)}
        problem = _Streamed(**own, data=data, slopes=slopes, scale=model.scale)
    if (solution := polish(problem, slopes.values)) is None:
        raise ConvergenceError(
            "The curve has no finite value at some row. Bound its parameters, or drop the row."
        )
    if not solution.converged:
        raise ConvergenceError(
            "The curve's fit did not converge on all of the rows. Bound or fix a parameter."
        )
    found = curve_model(data, solution, slopes.curve, model.formula, covariance, model.scale)
    learnt = ("design", "estimate", "survey", "size", "statistics", "facts")
    return replace(model, **{name: getattr(found, name) for name in learnt})
