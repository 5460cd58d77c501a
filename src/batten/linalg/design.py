"""What the linear algebra needs to know about a basis."""

from typing import Protocol

from batten.arrays import Array, Matrix
from batten.linalg.double import Double
from batten.rows import Chunk


class Functions(Protocol):
    """Functions z₀ … z_(size−1) of a row. With an intercept, z₀ is the constant."""

    @property
    def size(self) -> int: ...

    @property
    def intercept(self) -> bool: ...

    @property
    def parents(self) -> Array:
        """For each function of degree 2 or more, the one a degree below that it extends; else −1."""

    @property
    def offsets(self) -> Array:
        """For each function of degree 1, how far its input's zero lies from its centre; else 0."""

    def lift(self, X: Matrix, spare: int = 0) -> Array:
        """Return Zᵀ, followed by `spare` rows for the caller to fill."""

    def gram(self, chunk: Chunk, centre: Array) -> Array:
        """Return the weighted Gram matrix of [Z, y − centre]."""

    def combine(self, X: Matrix, coefficients: Double, exact: bool, y: Array | None = None) -> Array:
        """Return (Z·coefficients)ᵀ, with y added to the last rows."""

    def gradient(self, chunk: Chunk, theta: Double) -> tuple[Double, Array]:
        """With e = Zθ − y in double-double, return Zᵀ(w e) and Σ w e²."""
