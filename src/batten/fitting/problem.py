"""What a loss is given to minimise, and the least squares problem that errs as its minimum does."""

from collections.abc import Callable
from dataclasses import field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from batten.arrays import Array, spans
from batten.data.training import in_memory
from batten.fitting.coordinates import Coordinates
from batten.linalg.gram import block_rows
from batten.linalg.survey import Survey
from batten.rows import Chunk, Rows
from batten.solvers.ordered import Floors, inverse_root
from batten.terms.design import Design
from batten.values import frozen

_HELD_CELLS = 1 << 22
"""Columns of up to so many numbers are computed once, and not in every pass."""

Columns = Callable[[Array], tuple[Array, Array | float]]
"""From a block of inputs to Q (rows by columns) and the offset."""


def _split(both: Array) -> tuple[Array, Array]:
    return both[:, :-1], both[:, -1]


@frozen
class LossProblem:
    """Minimise a loss of Q·θ + offset over `rows`, all of positive weight, with Σ precision·θ² added.

    With several outputs, θ and `precision` hold one stretch for each. `held` is the same rows with [Q, offset] as
    their inputs, where that has been computed. `watch` follows Newton's steps.
    """

    coordinates: Coordinates
    rows: Rows
    survey: Survey
    floors: Floors | None = None
    precision: Array | None = None
    seed: int = 0
    held: Chunk | None = None
    watch: Callable[[int, float, Array], None] | None = None

    @property
    def design(self) -> Design:
        return self.coordinates.design

    @property
    def size(self) -> int:
        """The number of Q's columns."""
        return self.coordinates.size if self.held is None else self.held.width - 1

    @property
    def n(self) -> int:
        return len(self.rows) if isinstance(self.rows, Chunk) else self.survey.n

    @property
    def weight(self) -> float:
        return self.survey.weight * self.n / self.survey.n

    @property
    def penalty(self) -> Array | None:
        return None if self.precision is None else np.diag(self.precision)

    @property
    def free(self) -> Array:
        """Flags the coefficients without a penalty."""
        return np.ones(self.size, bool) if self.precision is None else self.precision == 0

    @property
    def chunk(self) -> Chunk:
        return in_memory(self.rows, "This loss")

    def holding(self, always: bool) -> "LossProblem":
        """Compute the columns once, if they are small or the solver needs them whole."""
        small = isinstance(self.rows, Chunk) and self.n * self.size <= _HELD_CELLS
        if self.held is not None or not (always or small):
            return self
        chunk, both = self.chunk, np.empty((self.n, self.size + 1), order="F")
        for part in spans(self.n, 4 * block_rows(self.size)):
            both[part, :-1], both[part, -1] = self.coordinates.columns(chunk.X[part])
        self.design.require_defined(chunk.X, both, chunk.positions)
        return replace(self, held=replace(chunk, X=both))

    @property
    def source(self) -> tuple[Rows, Columns]:
        """Rows to pass over, and what turns their inputs into Q and the offset."""
        return (self.rows, self.coordinates.columns) if self.held is None else (self.held, _split)

    @cached_property
    def columns(self) -> tuple[Array, Array]:
        """Q and the offset, which must be held."""
        assert self.held is not None
        return _split(self.held.X)

    @cached_property
    def arrays(self) -> tuple[Array, Array, Array | None]:
        """Q, the target less the offset, and the weights."""
        return self.columns[0], self.chunk.y[:, 0] - self.columns[1], self.chunk.weights

    def residuals(self, theta: Array) -> Array:
        return self.arrays[1] - self.arrays[0] @ theta

    def take(self, index: Array) -> "LossProblem":
        return replace(
            self, rows=self.chunk.take(index), held=self.held and self.held.take(index), watch=None
        )

    def narrowed(self, kept: Array) -> "LossProblem":
        """The problem in some of its held columns, with the others' coefficients at 0."""
        assert self.held is not None
        return replace(
            self,
            held=replace(self.held, X=self.held.X[:, [*kept, -1]]),
            floors=self.floors and Floors(self.floors.matrix[:, kept], self.floors.least),
            precision=None
            if self.precision is None
            else self.precision.reshape(-1, self.size)[:, kept].ravel(),
        )


@frozen
class Linearised:
    """Weighted least squares that errs as the fit does: θ̂ − θ ≈ (`gram` + penalty)⁻¹·QᵀW·r.

    rows : the inputs, with r as their target and W as their weights; a function, since few fits need them
    root : R with R·Rᵀ = (gram + penalty)⁻¹
    edf : each coefficient's effective degrees of freedom
    noise, df : the variance of r at unit W, and its degrees of freedom
    dispersion : that variance as measured, where the loss itself fixes `noise`
    meat : the covariance of QᵀW·r, unless it is noise·gram
    """

    rows: Callable[[], Rows]
    gram: Array
    root: Array
    edf: Array
    noise: float = 1.0
    df: float = np.inf
    dispersion: float | None = None
    meat: Array | None = None
    statistics: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def at(problem: LossProblem, rows: Callable[[], Rows], gram: Array) -> "Linearised":
        """With a noise of 1, as a likelihood has."""
        if problem.precision is None:
            return Linearised(rows, gram, inverse_root(gram), np.ones(len(gram)))
        root = inverse_root(gram + np.diag(problem.precision))
        edf = np.clip(1 - problem.precision * np.einsum("ij,ij->i", root, root), 0, 1)
        return Linearised(rows, gram, root, edf)

    @staticmethod
    def of(problem: LossProblem, weights: Array, scores: Array, variance: float) -> "Linearised":
        """From W and W·r for held rows. `variance` is the noise's before allowing for the terms."""
        rows = partial(working_rows, problem.chunk, weights, scores)
        found = Linearised.at(problem, rows, gram_of(problem.arrays[0], weights))
        return found.with_noise(variance * np.count_nonzero(weights), int(np.count_nonzero(weights)))

    def with_noise(self, squares: float, n: int) -> "Linearised":
        df = max(n - float(self.edf.sum()), 0.0)
        return replace(self, noise=float(squares / df) if df > 1e-9 else np.nan, df=df)


def gram_of(Q: Array, weights: Array) -> Array:
    scaled = Q.T * np.sqrt(weights)
    return np.asarray(scaled @ scaled.T)


def working_rows(chunk: Chunk, weights: Array, scores: Array) -> Chunk:
    """The rows with their working residuals as the target."""
    residuals = np.divide(scores, weights, out=np.zeros(len(scores)), where=weights > 1e-200)
    return replace(chunk, y=residuals[:, None], weights=weights)
