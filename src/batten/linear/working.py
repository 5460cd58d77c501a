"""Weighted least squares on any columns made from the inputs: a design's, or a curve's Jacobian."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from batten.arrays import Array, spans
from batten.data.sizes import require_within
from batten.linalg.survey import Survey, spread_out
from batten.linear.fit import GlobalFit, assemble, with_covariance
from batten.linear.problems import Settings, linear_problem, polynomial_problem
from batten.linear.small import fit_small
from batten.rows import Chunk, Rows, merge
from batten.solvers.direct import solve_direct
from batten.solvers.problem import with_gram
from batten.values import frozen

Columns = Callable[[Chunk], Array]
"""Gives a chunk's columns, rows by columns, from its X alone. With an intercept, the first is the constant."""

_BLOCK_CELLS = 1 << 21
_MOST_SAMPLED = 20_000


@frozen
class Mapped:
    """Rows that are changed block by block as they are read."""

    rows: Rows
    change: Callable[[Chunk], Chunk]
    width: int

    def reduce(self, summarise: Callable[[Chunk], Any]) -> Any:
        return self.rows.reduce(partial(_through, self.change, self.width, summarise))


def _through(
    change: Callable[[Chunk], Chunk], width: int, summarise: Callable[..., Any], chunk: Chunk
) -> Any:
    parts = spans(len(chunk), max(_BLOCK_CELLS // max(width, 1), 1024))
    blocks = (change(chunk.take(part)).weighed() for part in parts)
    return reduce(merge, (summarise(block) for block in blocks if len(block)), None)


def mapped(rows: Rows, change: Callable[[Chunk], Chunk], width: int | None = None) -> Rows:
    """Rows in memory are changed at once, unless X changes, to `width` columns, and would be large."""
    if isinstance(rows, Chunk) and len(rows) * (width or 0) <= _BLOCK_CELLS:
        return change(rows.weighed()) if len(rows.weighed()) else rows
    return Mapped(rows, change, width or rows.width)


def sampled(rows: Rows, survey: Survey) -> Chunk:
    """The survey's sample, changed as `rows` change the surveyed ones. Rows in memory stand for themselves."""
    if isinstance(rows, Mapped):
        if isinstance(rows.rows, Chunk) and len(rows.rows) > _MOST_SAMPLED:  # too many to change at once
            return rows.change(rows.rows.take(spread_out(len(rows.rows), _MOST_SAMPLED)).weighed())
        return rows.change(sampled(rows.rows, survey)) if len(survey.sample) else survey.rows
    return rows if isinstance(rows, Chunk) else survey.rows


def _slopes(columns: Columns, intercept: bool, chunk: Chunk) -> Chunk:
    Z = columns(chunk)[:, intercept:]
    return replace(chunk, X=Z if Z.shape[1] else np.zeros((len(Z), 1)))


def _whitened(fit: GlobalFit, columns: Columns, chunk: Chunk) -> tuple[Array, Array]:
    assert fit.covariance is not None
    basis, X = fit.basis, _slopes(columns, fit.basis.intercept, chunk).X
    design = basis.combine(X, fit.covariance.whitener, fit.covariance.exact)
    return design.T, basis.combine(X, -fit.theta, True, chunk.y).T


def fit_columns(
    rows: Rows,
    columns: Columns,
    names: Sequence[str],
    intercept: bool,
    covariance: str = "classical",
    time: int | None = None,
    survey: Survey | None = None,
) -> GlobalFit:
    """Fit `rows`, whose targets and weights may be a working problem's, as a linear model of their columns.

    `names` has one name for each column, `covariance` is resolved, and `time` is the input that orders a series.
    `survey` is that of the inputs, which rows that are not in memory need.
    """
    settings = Settings(
        0.0, intercept, "classical", tuple(names[intercept:]), remedy="Drop a redundant term."
    )
    lifted = mapped(rows, partial(_slopes, columns, intercept), max(len(settings.names), 1))
    fit = fit_small(lifted) if intercept and settings.names and isinstance(lifted, Chunk) else None
    if fit is None:
        if settings.names:
            problem = linear_problem(lifted, settings)
        else:
            problem = with_gram(
                polynomial_problem(lifted, lifted.reduce(Survey.of), np.ones(1, int), 0, settings)
            )
        fit = assemble(problem, solve_direct(problem), settings)
    if settings.names:  # a power of an input can be too small for its coefficient to be held
        require_within(settings.names, fit.survey.low, fit.survey.high)
    if covariance == "classical":
        return fit
    survey = survey or rows.reduce(Survey.of)
    return with_covariance(
        fit, covariance, rows, time, (partial(_whitened, fit, columns), survey, sampled(rows, survey))
    )
