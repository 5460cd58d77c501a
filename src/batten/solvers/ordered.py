"""Monotone fits: ordered coefficients as linear floors, and the least squares step that respects them.

A polynomial lies in the convex hull of its Bernstein coefficients, and so does its slope in that of their
differences. So a piecewise polynomial whose coefficients rise in every piece rises everywhere.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy import special

from batten.arrays import Array, positive
from batten.errors import InputError


@dataclass(frozen=True)
class Floors:
    """The constraints matrix·θ ≥ least."""

    matrix: Array
    least: Array

    @staticmethod
    def joined(parts: Sequence["Floors"]) -> "Floors":
        return Floors(np.vstack([part.matrix for part in parts]), np.concatenate([p.least for p in parts]))

    def unit(self) -> "Floors":
        """The same constraints, with rows of length 1."""
        lengths = positive(np.linalg.norm(self.matrix, axis=1))
        return Floors(self.matrix / lengths[:, None], self.least / lengths)


def rising(columns: Callable[[Array], Array], breaks: Array, degree: int, slope: float) -> Floors:
    """Floors that keep the slope of columns(x)·θ at `slope` or above, from the first break to the last.

    Between the breaks, the columns are polynomials of at most this degree.
    """
    order = np.arange(degree + 1)
    nodes = (1 - np.cos(np.pi * order / degree))[:, None] / 2
    bernstein = special.comb(degree, order) * nodes**order * (1 - nodes) ** (degree - order)
    widths = np.diff(breaks)[:, None]
    values = columns((breaks[:-1, None] + widths * nodes.T).ravel()).reshape(len(widths), degree + 1, -1)
    rises = np.diff(np.linalg.solve(bernstein, values - values[:, :1]), axis=1) * (degree / widths[:, None])
    return Floors(rises.reshape(-1, rises.shape[2]), np.full(len(widths) * degree, slope))


def inverse_root(gram: Array) -> Array:
    """A matrix R with R·Rᵀ = gram⁻¹. Directions that are lost to rounding get a very large variance."""
    sizes = np.sqrt(positive(np.diag(gram)))
    values, vectors = np.linalg.eigh(gram / sizes / sizes[:, None])
    return vectors / np.sqrt(np.maximum(values, 1e-15)) / sizes[:, None]


def bounded_step(gram: Array, slope: Array, theta: Array, floors: Floors | None) -> Array:
    """The δ that minimises ½·δᵀ·gram·δ − slope·δ while θ + δ keeps to the floors.

    Whitened, it is the shortest move into a polyhedron, whose dual is a non-negative least squares problem
    (Lawson and Hanson, chapter 23).
    """
    root = inverse_root(gram)
    step = root @ (slope @ root)
    if floors is None:
        return step
    moves = Floors(floors.matrix @ root, floors.least - floors.matrix @ (theta + step)).unit()
    if (worst := moves.least.max()) <= 0:
        return step
    from scipy.optimize import nnls

    system = np.vstack([moves.matrix.T, moves.least / worst])
    binding = nnls(system, np.eye(len(system))[-1], maxiter=30 * system.shape[1])[0] > 0
    move = scipy.linalg.lstsq(moves.matrix[binding], moves.least[binding])[0]
    if (moves.least - moves.matrix @ move).max() > 1e-5 * worst:
        raise InputError(
            "No curve with these terms has the shape that was asked for. Drop shape, or use s(...)."
        )
    return step + root @ move
