"""A cubic spline with straight tails, or a cyclic one, in the basis that makes ∫f″² a sum of squares."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, contiguous
from batten.kernels.splines import locate, spline_values
from batten.records import stored
from batten.terms.calculus import Evaluator, evaluator
from batten.terms.expression import Expression, Named, apply, inputs_of, polynomial_pieces
from batten.terms.inputs import Inputs
from batten.terms.term import Term
from batten.values import frozen_object

MOST_KNOTS = 200
BUSY = 0.7
"""A fit that uses this share of a spline's columns calls for more knots."""
_CLOSEST_KNOTS = 1e-12


def cubic_pieces(knots: Array, start: Array, bends: Array) -> Array:
    """Integrate twice, from the value and slope in `start`, second derivatives that are straight between knots.

    The result is pieces by powers of (t − the piece's left knot) by functions. The end pieces are the tails.
    """
    h = np.diff(knots)[:, None]
    pieces = np.zeros((len(knots) + 1, 4, bends.shape[1]))
    pieces[1:-1, 2], pieces[1:-1, 3] = bends[:-1] / 2, (bends[1:] - bends[:-1]) / (6 * h)
    pieces[2:, 1] = np.cumsum(h * (bends[:-1] + bends[1:]) / 2, axis=0)
    pieces[:, 1] += start[1]
    pieces[2:, 0] = np.cumsum(h * (pieces[1:-1, 1] + h * (2 * bends[:-1] + bends[1:]) / 6), axis=0)
    pieces[:, 0] += start[0]
    return pieces


def piece_values(knots: Array, pieces: Array, t: Array, out: Array | None = None) -> Array:
    """Rows by functions. `out` is the other way round."""
    out = np.empty((pieces.shape[2], len(t))) if out is None else out
    spline_values(contiguous(pieces.transpose(2, 0, 1)), *locate(knots, t), out)
    return out.T


def quantile_knots(t: Array, count: int) -> Array:
    """Knots from 0 to 1 that share out the distinct values of `t` evenly."""
    levels = np.unique(np.concatenate([[0.0, 1.0], t]))
    levels = levels[np.concatenate([[True], np.diff(levels) > _CLOSEST_KNOTS])]
    levels[-1] = 1.0
    places = np.linspace(0, len(levels) - 1, min(count, len(levels)))
    return np.asarray(np.interp(places, np.arange(len(levels)), levels))


def _unit_bends(knots: Array, cyclic: bool) -> Array:
    """Second derivatives at the knots, for functions whose ∫f″g″ is the identity."""
    h, count = np.diff(knots), len(knots)
    overlap = np.diag(np.append(h, 0) + np.append(0, h)) / 3 + np.diag(h / 6, 1) + np.diag(h / 6, -1)
    free = np.eye(count)[:, 1:-1]
    if cyclic:  # both ends bend alike, and the slope returns to where it began
        ends, area = 1 - free.sum(axis=1), overlap.sum(axis=1)
        free = free - np.outer(ends, area @ free / (area @ ends))
    factor = lapack.dpotrf(free.T @ overlap @ free, lower=1)[0]
    return np.asarray(free @ lapack.dtrtri(factor, lower=1)[0].T)


def _wiggles(knots: Array, t: Array, cyclic: bool) -> tuple[Array, Array]:
    """The `start` and `bends` of unit wiggles, largest first, that have no mean or trend over `t`."""
    bends = _unit_bends(knots, cyclic)
    start = np.zeros((2, bends.shape[1]))
    pieces = cubic_pieces(knots, start, bends)
    if cyclic:
        start[1] = -pieces[-1, 0]
    values, gaps = piece_values(knots, pieces, t), t - t.mean()
    if not cyclic:
        start[1] = -(gaps @ values) / (gaps @ gaps or 1.0)
    start[0] = -values.mean(axis=0) - start[1] * t.mean()
    at_knots = pieces[1:, 0] + start[0] + np.outer(knots, start[1])
    values += start[0] + np.outer(t, start[1])
    size = np.sqrt(np.vdot(values, values) / len(t) + 1e-6 * np.vdot(at_knots, at_knots) / len(knots))
    turn = np.linalg.svd(at_knots, full_matrices=False)[2].T / size
    return start @ turn, bends @ turn


@stored("spline", "text argument low width knots start bends cyclic grows direction")
@frozen_object
class Spline(Term):
    """Functions of t = (argument − low) / width: a line of unit variance, then wiggles that add up to as much.

    A cyclic spline has the period `width` and no line. `start` and `bends` are as in `cubic_pieces`.
    """

    text: str
    argument: Expression
    low: float
    width: float
    knots: Array
    start: Array
    bends: Array
    cyclic: bool = False
    grows: bool = True
    direction: str = ""

    def __post_init__(self) -> None:
        if self.bends.shape != (len(self.knots), self.start.shape[1]) or not self.width > 0:
            raise ValueError("the spline's parts do not match")

    @staticmethod
    def learnt(
        text: str, argument: Expression, x: Array, ends: tuple[float, float], count: int, cyclic: bool = False
    ) -> "Spline":
        """At most `count` knots between the `ends`, for a sample `x` of the argument."""
        low, width = float(ends[0]), float(ends[1] - ends[0]) or 1.0
        t = (x - low) / width
        t = t % 1.0 if cyclic else np.clip(t, 0, 1)
        knots = quantile_knots(t, count)
        start, bends = np.zeros((2, 0)), np.zeros((len(knots), 0))
        if len(knots) > 2:
            start, bends = _wiggles(knots, t, cyclic)
        if not cyclic:
            line = np.array([[-t.mean()], [1.0]]) / (t.std() if t.min() < t.max() else 1.0)
            start, bends = np.hstack([line, start]), np.hstack([np.zeros((len(knots), 1)), bends])
        return Spline(text, argument, low, width, knots, start, bends, cyclic)

    @property
    def label(self) -> str:
        return self.text

    @property
    def size(self) -> int:
        return int(self.bends.shape[1])

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{self.text}.{j + 1}" for j in range(self.size))

    @property
    def cycle(self) -> float | None:
        return self.width if self.cyclic else None

    @property
    def shape(self) -> str:
        return self.direction

    @property
    def wiggly(self) -> Array:
        """1 for each penalised column, and 0 for the line."""
        return self.bends.any(axis=0).astype(float)

    @property
    def penalties(self) -> tuple[Array, ...]:
        return (np.diag(self.wiggly),) if self.wiggly.any() else ()

    @cached_property
    def pieces(self) -> Array:
        return cubic_pieces(self.knots, self.start, self.bends)

    @cached_property
    def _argument(self) -> Evaluator:
        return evaluator([self.argument])

    @property
    def inputs(self) -> list[str]:
        return inputs_of(self.argument)

    def place(self, inputs: Inputs) -> Array:
        """Each row's t."""
        t = (np.broadcast_to(self._argument(inputs, {})[0], inputs.count) - self.low) / self.width
        return np.asarray(t % 1.0 if self.cyclic else t)

    def columns(self, inputs: Inputs) -> Array:
        return piece_values(self.knots, self.pieces, self.place(inputs))

    @cached_property
    def _place(self) -> Expression:
        t = (self.argument - self.low) / self.width
        return Named("t", apply("mod", t, 1.0) if self.cyclic else t)

    @cached_property
    def _held_place(self) -> Expression:
        return Named("held", apply("min", apply("max", self._place, 0.0), 1.0))

    def expression(self, coefficients: Array, held: bool = False) -> Expression:
        """With `held`, it stays level outside the data."""
        pieces = self.pieces @ coefficients
        t = self._held_place if held and not self.cyclic else self._place
        if not pieces[:, 2:].any():
            return float(pieces[0, 1]) * t + float(pieces[0, 0])
        return polynomial_pieces(t, self.knots.tolist(), pieces.tolist())

    def doubled(self, inputs: Inputs, most: int = MOST_KNOTS) -> "Spline":
        """With twice the knots, if it may have them and the rows have the values for them."""
        count = min(2 * len(self.knots), most, inputs.count // 2)
        if not self.grows or count <= len(self.knots):
            return self
        x, ends = self._argument(inputs, {})[0], (self.low, self.low + self.width)
        found = Spline.learnt(self.text, self.argument, x, ends, count, self.cyclic)
        return replace(found, direction=self.direction) if found.size > self.size else self

    def finer(self, edf: Array, inputs: Inputs, residuals: Array | None) -> "Spline":
        """Grow if the fit uses most of the columns, or leaves residuals that follow their neighbours."""
        wanted = edf.sum() > BUSY * self.size
        if not wanted and residuals is not None:
            ordered = residuals[np.argsort(self.place(inputs), kind="stable")]
            products = ordered[1:] * ordered[:-1]
            wanted = products.sum() > 4 * np.sqrt(products @ products)
        return self.doubled(inputs) if wanted else self
