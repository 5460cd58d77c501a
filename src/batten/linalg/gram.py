"""Gram matrices, accumulated in cache-sized blocks so that the lifted matrix is never stored."""

from collections.abc import Callable

import numpy as np

from batten.arrays import Array, spans
from batten.linalg.design import Functions
from batten.linalg.double import Double
from batten.rows import Chunk
from batten.values import frozen


def block_rows(width: int) -> int:
    """Rows per block: about half a megabyte, and no power of two, whose strides collide in the cache."""
    return max(256, min(4096, 65_536 // max(width, 1)) // 64 * 64) - 8


def syrk_rows(width: int) -> int:
    """Rows per call of syrk, which has a fixed cost in step with the result's size: up to a few megabytes."""
    return max(1024, min(4096, 420_000 // max(width, 1)) // 64 * 64) - 8


def blocked_gram(chunk: Chunk, width: int, columns: Callable[[slice], Array]) -> Array:
    """Return Σ w u uᵀ, where `columns` gives the vectors u of a block of rows as a scratch array."""
    gram = np.zeros((width, width))
    for part in spans(len(chunk), syrk_rows(width)):
        block = columns(part)
        if chunk.weights is not None:
            block *= np.sqrt(chunk.weights[part])
        gram += block @ block.T  # NumPy sees the symmetry and calls syrk
    return gram


@frozen
class Frame:
    """The columns of a Gram matrix: [Z·mix, y − centre − Z·mix·fitted].

    `mix` is None for the basis itself. Otherwise its column i combines the functions up to
    `leaders[i]` only, so the leading columns still span the leading functions.
    """

    centre: Array
    leaders: Array
    fitted: Array
    mix: Double | None = None
    exact: bool = False

    @staticmethod
    def plain(size: int, centre: Array) -> "Frame":
        return Frame(centre, np.arange(size), np.zeros((size, len(centre))))

    @property
    def size(self) -> int:
        return len(self.leaders)

    def theta(self, design: Functions) -> Double:
        """The coefficients, in the design's own basis, of what has been taken off y."""
        fitted = Double.of(self.fitted)
        theta = fitted if self.mix is None else self.mix @ fitted
        level = Double.zeros(*theta.shape)
        if design.intercept:
            level.hi[0] = self.centre
        return theta + level

    def gram(self, design: Functions, chunk: Chunk) -> Array:
        """Return the Gram matrix of a chunk in this frame."""
        if self.mix is None:
            return design.gram(chunk, self.centre)
        both = self.mix.beside(-self.theta(design))
        return blocked_gram(
            chunk, both.shape[1], lambda part: design.combine(chunk.X[part], both, self.exact, chunk.y[part])
        )

    def columns(self, design: Functions, chunk: Chunk) -> Array:
        """Return the U whose U·Uᵀ is `gram`, for a few dense rows."""
        if self.mix is None:
            U = design.lift(chunk.X, len(self.centre))
            U[design.size :] = (chunk.y - self.centre).T
        else:
            U = design.combine(chunk.X, self.mix.beside(-self.theta(design)), self.exact, chunk.y)
        return U if chunk.weights is None else U * np.sqrt(chunk.weights)

    def penalty(self, diagonal: Array) -> Array:
        """Return the matrix of the penalty Σ diagonal·θ² in this frame."""
        if self.mix is None:
            return np.diag(diagonal)
        root = np.sqrt(diagonal)[:, None] * self.mix.hi
        return root.T @ root
