"""Least squares on chunks that are seen once: all that is kept is the R of a QR factorisation.

Unlike a Gram matrix, R does not square the condition number. When a chunk widens an input's range, R is
carried to the basis of the wider range, so the answer does not depend on what the first chunk showed.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import Array, spans
from batten.basis.levels import Distinct, distinct_values
from batten.basis.polynomial import Basis
from batten.basis.units import rebase
from batten.linalg.gram import Frame, block_rows
from batten.linalg.orthogonal import orthogonalise
from batten.linalg.survey import Survey
from batten.records import stored
from batten.rows import Chunk, merge
from batten.solvers.direct import geometry_of
from batten.solvers.problem import Problem, Solution
from batten.values import frozen


@frozen
class _Triangle:
    R: Array

    def __add__(self, other: "_Triangle") -> "_Triangle":
        return _Triangle(np.asarray(np.linalg.qr(np.vstack([self.R, other.R]), mode="r")))


def _triangle(basis: Basis, centre: Array, chunk: Chunk) -> _Triangle:
    width = basis.size + len(centre)
    total = _Triangle(np.empty((0, width)))
    for part in spans(len(chunk), max(block_rows(width), 4 * width)):
        block = basis.lift(chunk.X[part], len(centre))
        block[basis.size :] = (chunk.y[part] - centre).T
        total += _Triangle((block if chunk.weights is None else block * np.sqrt(chunk.weights[part])).T)
    return total


@stored("running", "basis centre R values")
@frozen
class Running:
    """RᵀR is the Gram matrix of [Z, y − centre] over the rows so far. `values` are each input's first few."""

    basis: Basis
    centre: Array
    R: Array
    values: tuple[Distinct, ...]

    @staticmethod
    def of(chunk: Chunk, basis: Basis, centre: Array, is_indicator: Array) -> "Running":
        values = chunk.reduce(partial(distinct_values, is_indicator=is_indicator, degree=basis.degree + 1))
        return Running(basis, centre, chunk.reduce(partial(_triangle, basis, centre)).R, values)

    def joined(self, later: "Running", earlier: Survey) -> "Running":
        """Add later rows, whose basis spans both ranges. `earlier` surveys this one's rows."""
        p = self.basis.size
        Z, y = self.R[:, :p], self.R[:, p:]
        moved = _Triangle(
            np.c_[
                Z @ rebase(self.basis, later.basis, earlier.low == earlier.high),
                y + Z[:, :1] * (self.centre - later.centre),
            ]
        )
        return replace(later, R=(moved + _Triangle(later.R)).R, values=merge(self.values, later.values))


def solve_running(problem: Problem, running: Running) -> tuple[Problem, Solution]:
    """Solve a problem whose terms are among the running ones, with R's rows standing in for the data's."""
    basis, index = problem.basis, running.basis.layout.index
    Z, y = running.R[:, [index[term] for term in basis.layout.terms]], running.R[:, running.basis.size :]

    def measure(frame: Frame) -> Array:
        mixed = Z if frame.mix is None else Z @ frame.mix.hi
        columns = np.c_[mixed, y - mixed @ frame.fitted]
        return (columns.T @ columns)[None]

    plain = Frame.plain(basis.size, problem.centre)
    first = measure(plain)
    problem = replace(problem, gram=first[0])
    factors = orthogonalise(basis, plain, first, measure, problem.penalty(), problem.norms, 1.5, False)
    frame = factors.orthonormal()
    geometry = geometry_of(problem, factors, frame)
    theta = replace(frame, mix=geometry.whitener).theta(basis)
    return problem, Solution(
        basis, theta, measure(frame)[0].diagonal()[frame.size :].copy(), "running QR", geometry
    )
