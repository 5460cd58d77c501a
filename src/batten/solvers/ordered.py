"""Monotone fits: ordered coefficients as linear floors, and the least squares step that respects them.

A polynomial lies in the convex hull of its Bernstein coefficients, and so does its slope in that of their
differences. So a piecewise polynomial whose coefficients rise in every piece rises everywhere.
"""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.linalg
from scipy import special
from scipy.linalg import lapack

from batten.arrays import Array, positive
from batten.errors import InputError
from batten.linalg.eigen import symmetric_eigen
from batten.values import frozen


@frozen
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
    scaled = gram / sizes / sizes[:, None]
    factor, failed = lapack.dpotrf(scaled)
    if len(gram) and not failed and factor.diagonal().min() > 1e-5:
        return np.asarray(lapack.dtrtri(factor)[0] / sizes[:, None])
    values, vectors = symmetric_eigen(scaled)
    return vectors / np.sqrt(np.maximum(values, 1e-15)) / sizes[:, None]


def shortest_move(floors: Floors) -> Array:
    """The shortest x that keeps to floors of unit length, by Goldfarb and Idnani's dual active set method.

    The floor that is broken most joins the active ones, and any whose multiplier falls to 0 on the way leaves.
    """
    size, enough = floors.matrix.shape[1], 1e-12 * floors.least.max()
    x, multipliers, Q, R = np.zeros(size), np.zeros(0), np.eye(size), np.zeros((size, 0))
    for _ in range(50 * size + 100):
        shortfalls = floors.least - floors.matrix @ x
        if (shortfall := shortfalls[worst := shortfalls.argmax()]) <= enough:
            break
        normal, gained = floors.matrix[worst], 0.0
        while True:
            count, turned = len(multipliers), normal @ Q
            rates = lapack.dtrtrs(R[:count], turned[:count])[0] if count else multipliers
            room = float(turned[count:] @ turned[count:])
            limits = np.append(multipliers / np.maximum(rates, 1e-150), shortfall / max(room, 1e-150))
            limits[np.append(rates <= 1e-12, room <= 1e-20)] = np.inf
            if np.isinf(length := limits[first := int(limits.argmin())]):
                if shortfall < 1e5 * enough:
                    return x
                raise InputError(
                    "No curve with these terms has the shape that was asked for. Drop shape, or use s(...)."
                )
            x, shortfall = x + length * (Q[:, count:] @ turned[count:]), shortfall - length * room
            multipliers, gained = np.maximum(multipliers - length * rates, 0.0), gained + length
            if first == count:
                break
            multipliers = np.delete(multipliers, first)
            Q, R = scipy.linalg.qr_delete(Q, R, first, which="col", check_finite=False)
        Q, R = scipy.linalg.qr_insert(Q, R, normal, count, which="col", check_finite=False)
        multipliers = np.append(multipliers, gained)
    return x


def bounded_step(gram: Array, slope: Array, theta: Array, floors: Floors | None) -> Array:
    """The δ that minimises ½·δᵀ·gram·δ − slope·δ while θ + δ keeps to the floors.

    Whitened, it is the shortest move from the free step into a polyhedron.
    """
    root = inverse_root(gram)
    step = root @ (slope @ root)
    if floors is None:
        return step
    shortfalls = floors.least - floors.matrix @ (theta + step)
    if (shortfalls <= 1e-13 * (np.abs(floors.matrix) @ np.abs(theta + step))).all():
        return step
    return step + root @ shortest_move(Floors(floors.matrix @ root, shortfalls).unit())
