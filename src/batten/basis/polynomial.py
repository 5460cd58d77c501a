"""A polynomial basis together with its domain map. Linear models use it at degree 1."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from batten import threads
from batten.arrays import Array, Matrix, contiguous, csr_parts, dense, positive, spans
from batten.basis.terms import LINEAR_ONLY, TermTable, layout, require_size
from batten.kernels import exact as exact_kernels
from batten.kernels.lift import INPUT, PRODUCT, RECURRENCE, lift
from batten.linalg.double import Double
from batten.linalg.gram import block_rows, blocked_gram
from batten.records import stored
from batten.rows import Chunk
from batten.values import frozen

_TINY = float(np.finfo(float).tiny)


def _reciprocal(sizes: Array) -> Array:
    return 1 / np.maximum(positive(sizes), _TINY)


@stored("basis", "centre scale anchor highest_powers=caps degree intercept chebyshev")
@frozen
class Basis:
    """Products of Chebyshev polynomials (or of powers) in t = (x − centre)·scale.

    `anchor` scales the unshifted first factor of each term when there is no intercept.
    """

    centre: Array
    scale: Array
    anchor: Array
    caps: Array
    degree: int
    intercept: bool
    chebyshev: bool = True

    def __post_init__(self) -> None:
        if not self.centre.shape == self.scale.shape == self.anchor.shape == self.caps.shape:
            raise ValueError("the domain map does not match the inputs")
        if self.degree > 1:
            require_size(self.caps.tolist(), self.degree)

    @staticmethod
    def on_range(low: Array, high: Array, caps: Array, degree: int, intercept: bool) -> "Basis":
        """Map each input's range to [−1, 1]."""
        anchor = _reciprocal(np.maximum(np.abs(low), np.abs(high)))
        return Basis(low / 2 + high / 2, _reciprocal(high / 2 - low / 2), anchor, caps, degree, intercept)

    @staticmethod
    def linear(centre: Array, low: Array, high: Array, intercept: bool) -> "Basis":
        """Shift to `centre` and scale by powers of two, which is exact."""
        centre = centre if intercept else np.zeros(len(low))
        reach = np.maximum(np.abs(high / 2 - centre / 2), np.abs(low / 2 - centre / 2))
        scale = np.ldexp(0.5, -np.clip(np.frexp(positive(reach))[1], -1020, 1020))
        return Basis(centre, scale, scale, np.full(len(low), LINEAR_ONLY), 1, intercept)

    def raw(self) -> "Basis":
        """The same terms as plain monomials of the unscaled inputs."""
        ones = np.ones(self.width)
        return replace(self, centre=0 * ones, scale=ones, anchor=ones, chebyshev=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def layout(self) -> TermTable:
        caps = tuple(np.minimum(self.caps, max(self.degree, 1)).tolist())
        return layout(caps, self.degree, self.intercept, self.chebyshev)

    @cached_property
    def maps(self) -> Array:
        ops, inputs = self.layout.ops, self.layout.inputs
        maps = np.array([self.centre, self.scale]).T.take(inputs, axis=0)
        if not self.intercept:
            first = len(ops) - self.size
            maps[first:, 0], maps[first:, 1] = 0.0, self.anchor[inputs[first:]]
        return maps

    @property
    def width(self) -> int:
        return len(self.centre)

    @property
    def size(self) -> int:
        return len(self.layout.terms)

    @property
    def parents(self) -> Array:
        return self.layout.parents

    @cached_property
    def offsets(self) -> Array:
        maps = self.maps[len(self.maps) - self.size :]
        return np.where(self.layout.degrees == 1, np.abs(maps[:, 0] * maps[:, 1]), 0.0)

    def _program(self, X: Array, spare: int = 0) -> Array:
        Z = np.empty((len(self.maps) + spare, X.shape[0]))
        lift(X, self.layout.ops, self.maps, Z)
        return Z

    def lift(self, X: Matrix, spare: int = 0) -> Array:
        return self._program(dense(X), spare)[len(self.maps) - self.size :]

    def sparse_lift(self, X: Matrix) -> Matrix:
        """Return Z as a CSR matrix, for degree 1. Only shifted columns fill in."""
        import scipy.sparse

        ones = scipy.sparse.csr_array(np.ones((X.shape[0], 1)))
        Z = scipy.sparse.csr_array(X, dtype=np.float64)
        if self.intercept and self.centre.any():
            Z = Z - ones @ scipy.sparse.csr_array(self.centre[None, :])
        scale = self.scale if self.intercept else self.anchor
        Z = scipy.sparse.csr_array((Z.data * scale[Z.indices], Z.indices, Z.indptr), shape=Z.shape)
        return scipy.sparse.hstack([ones, Z], format="csr") if self.intercept else Z

    def is_sparse(self, X: Matrix) -> bool:
        return self.degree == 1 and not isinstance(X, np.ndarray)

    def gram(self, chunk: Chunk, centre: Array) -> Array:
        if self.is_sparse(chunk.X):
            import scipy.sparse

            both = scipy.sparse.hstack([self.sparse_lift(chunk.X), scipy.sparse.csr_array(chunk.y - centre)])
            return (both.T @ both.multiply(chunk.full_weights[:, None])).toarray()

        def columns(part: slice) -> Array:
            block = self.lift(chunk.X[part], len(centre))
            np.subtract(chunk.y[part].T, centre[:, None], out=block[self.size :])
            return block

        return blocked_gram(chunk, self.size + len(centre), columns)

    def combine(self, X: Matrix, coefficients: Double, exact: bool, y: Array | None = None) -> Array:
        if coefficients.shape[0] != self.size or X.shape[1] != self.width:
            raise ValueError("the coefficients do not match the basis")
        if exact and not self.is_sparse(X):
            out = np.empty((coefficients.shape[1], X.shape[0]))
            added = np.empty((X.shape[0], 0)) if y is None else y
            exact_kernels.combine(
                dense(X), added, self.layout.ops, self.maps, coefficients.hi, coefficients.lo, out
            )
            return out
        out = (
            (self.sparse_lift(X) @ coefficients.hi).T
            if self.is_sparse(X)
            else coefficients.hi.T @ self.lift(X)
        )
        if y is not None:
            out[-y.shape[1] :] += y.T
        return out

    def gradient(self, chunk: Chunk, theta: Double) -> tuple[Double, Array]:
        slope, rss = Double.zeros(*theta.shape), np.zeros(theta.shape[1])
        w, rest = contiguous(chunk.full_weights), (theta.hi, theta.lo, slope.hi, slope.lo, rss)
        if self.is_sparse(chunk.X):
            exact_kernels.sparse_gradient(*csr_parts(self.sparse_lift(chunk.X)), chunk.y, w, *rest)
        else:
            exact_kernels.gradient(dense(chunk.X), chunk.y, w, self.layout.ops, self.maps, *rest)
        return slope, rss

    def blocks(self, X: Matrix, columns: int = 1) -> list[slice]:
        """Slices of X whose lift, or whose product with so many columns, stays in cache."""
        return spans(X.shape[0], block_rows(columns) * 8 if self.is_sparse(X) else block_rows(self.size))

    def evaluate(self, X: Matrix, coefficients: Double, exact: bool) -> Array:
        """Return Z·coefficients for any number of rows."""
        out = np.empty((X.shape[0], coefficients.shape[1]))

        def fill(stretch: slice) -> None:
            rows, target = X[stretch], out[stretch]
            for part in self.blocks(rows):
                target[part] = self.combine(rows[part], coefficients, exact).T

        threads.run(fill, spans(X.shape[0], 32_768))
        return out

    def derivative(self, X: Array, axis: int) -> Array:
        """Return ∂Zᵀ/∂x[axis], by differentiating the program step by step."""
        Z = self._program(X)
        slopes = np.zeros_like(Z)
        for i, (operation, a, b, c) in enumerate(self.layout.ops.tolist()):
            if operation == INPUT and a == axis:
                slopes[i] = self.maps[i, 1]
            elif operation in (PRODUCT, RECURRENCE):
                slopes[i] = slopes[a] * Z[b] + Z[a] * slopes[b]
                if operation == RECURRENCE:
                    slopes[i] = 2 * slopes[i] - slopes[c]
        return slopes[len(Z) - self.size :]
