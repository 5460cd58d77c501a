"""Name the curve on which a quadratic in two inputs changes sign."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batten.arrays import Array, positive
from batten.basis.polynomial import Basis
from batten.basis.units import to_raw
from batten.linalg.double import Double
from batten.linalg.survey import Survey

TOLERANCE = 0.03
"""A circle's axes agree to this share; any other simpler shape lies within this share of the data's half-range."""


@dataclass(frozen=True)
class Boundary:
    """A class boundary in the user's units. What does not apply to its `kind` is None.

    kind : "line", "circle", "ellipse", "hyperbola", "parabola", "lines", or "none" if all rows get one class
    centre : the centre; a parabola's vertex; for a line, its point nearest the middle of the data
    axes : the semi-axes, the major or (hyperbola) the transverse one first; for a circle, the radius twice
    angle : degrees from the first input's axis to the first axis, the line, or a parabola's axis, in [0, 180)
    inside : the class on the side of the foci, or between parallel lines
    """

    kind: str
    centre: tuple[float, float] | None = None
    axes: tuple[float, float] | None = None
    angle: float | None = None
    inside: Any = None

    def __str__(self) -> str:
        if self.kind == "none":
            return "none: every row gets the same class"
        parts = [self.kind]
        if self.centre is not None:
            place = {"line": "through", "parabola": "vertex", "lines": "crossing at"}.get(self.kind, "centre")
            parts.append(f"{place} ({self.centre[0]:.6g}, {self.centre[1]:.6g})")
        if self.axes is not None:
            parts.append(
                f"radius {self.axes[0]:.4g}"
                if self.kind == "circle"
                else "semi-axes {:.4g} and {:.4g}".format(*self.axes)
            )
        parts += [f"at {self.angle:.1f} degrees"] if self.angle is not None and self.kind != "circle" else []
        return ", ".join(parts + ([f"with {self.inside!r} inside"] if self.inside is not None else []))


def _pair(values: Array) -> tuple[float, float]:
    return float(values[0]), float(values[1])


def _angle(direction: Array) -> float:
    return float(np.degrees(np.arctan2(direction[1], direction[0])) % 180 % 180)


def _crossings(c: float, b: Array, A: Array) -> Array:
    """Points of the curve within the square [−1, 1]², found along two families of grid lines."""
    s, points = np.linspace(-1, 1, 201), []
    for i, j in ((0, 1), (1, 0)):
        linear, constant = b[j] + 2 * A[i, j] * s, c + b[i] * s + A[i, i] * s**2
        with np.errstate(all="ignore"):
            half = -(linear + np.copysign(np.sqrt(linear**2 - 4 * A[j, j] * constant), linear)) / 2
            points += [np.c_[s, t][np.abs(t) <= 1][:, [i, j]] for t in (half / A[j, j], constant / half)]
    return np.vstack(points)


def _central(c: float, b: Array, A: Array, halves: Array, sides: tuple[Any, Any]) -> Boundary:
    middle = np.linalg.solve(A, -b / 2)
    height, centre = c + b @ middle / 2, _pair(middle * halves)
    scaled = np.linalg.eigvalsh(A)
    if (
        scaled[0] * scaled[1] < 0
        and abs(height) <= (2 * TOLERANCE) ** 2 * np.abs(scaled[scaled * height <= 0]).max()
    ):
        return Boundary("lines", centre)
    values, vectors = np.linalg.eigh(A / halves / halves[:, None])
    small = int(np.argmin(np.abs(values)))  # lost to rounding when the inputs' units differ greatly
    values[small] = np.linalg.det(A) / halves.prod() / values[1 - small] / halves.prod()
    squares = -height / values
    order = np.argsort(-squares)
    axes, angle = np.sqrt(np.abs(squares[order])), _angle(vectors[:, order[0]])
    if squares.max() <= 0:
        return Boundary("none")
    if squares.min() < 0:
        return Boundary("hyperbola", centre, _pair(axes), angle, sides[int(height < 0)])
    if axes[1] >= (1 - TOLERANCE) * axes[0]:
        return Boundary(
            "circle", centre, _pair(np.full(2, np.sqrt(axes.prod()))), 0.0, sides[int(height > 0)]
        )
    return Boundary("ellipse", centre, _pair(axes), angle, sides[int(height > 0)])


def name_conic(c: float, b: Array, A: Array, halves: Array, sides: tuple[Any, Any]) -> Boundary:
    """Name c + bᵀt + tᵀAt = 0, where t = x/halves spans [−1, 1]² and sides[1] is the positive class."""
    values, vectors = np.linalg.eigh(A)
    flat, steep = np.argsort(np.abs(values))
    if values[0] * values[1] > 0:
        middle = np.linalg.solve(A, -b / 2)
        reach = -(c + b @ middle / 2) * np.diag(np.linalg.inv(A))
        if (reach > 0).all() and (np.abs(middle) + np.sqrt(reach) <= 1 + TOLERANCE).all():
            return _central(c, b, A, halves, sides)  # it closes within the data, however thin or small
    points = _crossings(c, b, A)
    if len(points) > 2:
        mean = points.mean(axis=0)
        along, across = np.linalg.svd(points - mean, full_matrices=False)[2]
        if np.abs((points - mean) @ across).max() <= TOLERANCE * np.ptp(points @ along) / 2:
            return Boundary(
                "line", _pair((mean - along * (mean @ along)) * halves), angle=_angle(along * halves)
            )
    if not values[steep]:
        return (
            Boundary("line", _pair(-c * b / (b @ b) * halves), angle=_angle(b[::-1] * [1, -1] * halves))
            if b.any()
            else Boundary("none")
        )
    across_slope, along_slope = b @ vectors[:, steep], b @ vectors[:, flat]
    height = c - across_slope**2 / (4 * values[steep])
    steepness = np.sqrt(4 * abs(values[steep] * height) + along_slope**2)
    if abs(values[flat]) > TOLERANCE * steepness:
        return _central(c, b, A, halves, sides)
    axis, inside = vectors[:, flat] * halves, sides[int(values[steep] < 0)]
    if abs(along_slope) <= TOLERANCE * steepness:
        return (
            Boundary("lines", angle=_angle(axis), inside=inside)
            if height * values[steep] < 0
            else Boundary("none")
        )
    # The vertex is where the curve runs at right angles to the axis, in the user's units.
    sideways = vectors[:, steep] * halves
    s = (along_slope * (sideways @ axis) / (axis @ axis) - across_slope) / (2 * values[steep])
    vertex = s * sideways - axis * (c + across_slope * s + values[steep] * s**2) / along_slope
    return Boundary("parabola", _pair(vertex), angle=_angle(axis), inside=inside)


def boundary_of(
    basis: Basis, theta: Double, survey: Survey, confusion: Array, classes: list[Any], is_indicator: Array
) -> Boundary | None:
    """The boundary of a classifier of two classes, two numeric inputs and degree up to 2; else None."""
    if basis.width != 2 or basis.degree > 2 or len(classes) > 2 or is_indicator.any():
        return None
    if np.count_nonzero(confusion.sum(axis=0)) < 2:
        return Boundary("none")
    middle, halves = survey.low / 2 + survey.high / 2, positive(survey.high / 2 - survey.low / 2)
    coefficients = to_raw(basis, theta, middle)[:, 0]
    at = {
        term: value * halves[list(term)].prod()
        for term, value in zip(basis.layout.terms, coefficients, strict=True)
    }
    A = np.array(
        [[at.get((0, 0), 0.0), at.get((0, 1), 0.0) / 2], [at.get((0, 1), 0.0) / 2, at.get((1, 1), 0.0)]]
    )
    found = name_conic(at[()], np.array([at[(0,)], at[(1,)]]), A, halves, (classes[0], classes[1]))
    return found if found.centre is None else replace(found, centre=_pair(middle + found.centre))
