"""One pass of stochastic steps over rows in memory."""

from typing import Any

import numpy as np

from batten.arrays import Array, contiguous, csr_parts, dense, spans
from batten.kernels.stochastic import dense_steps, sparse_steps
from batten.linalg.gram import block_rows
from batten.rows import Chunk
from batten.solvers.quadratic import Standardised
from batten.values import frozen

_NONE = np.empty(0)
_CACHED_CELLS = 1_000_000


def shuffled(rng: np.random.Generator, rows: Chunk, anywhere: bool) -> Array:
    """A random order. Unless rows must come from `anywhere`, big data move in short runs, which are quicker."""
    n, cells = len(rows), rows.X.size
    if anywhere or cells <= _CACHED_CELLS:
        return rng.permutation(n)
    run = int(np.clip(2000 * n // cells, 4, 256))
    order = np.empty(n, np.int64)  # the rows that fill no run come last
    np.add(
        rng.permutation(n // run)[:, None] * run, np.arange(run), out=order[: n - n % run].reshape(-1, run)
    )
    order[n - n % run :] = np.arange(n - n % run, n)
    return order


@frozen
class Stepper:
    """`weights` multiply each row's step, and `ridge` is the penalty that one row stands for."""

    rows: Chunk
    coordinates: Standardised
    weights: Array | None
    ridge: Array
    batch: int
    implicit: bool

    def _padded(self, values: Array) -> Array:
        """The kernels always have a slot for the intercept."""
        return np.array(values if self.coordinates.basis.intercept else np.r_[0.0, values], dtype=np.float64)

    def row_norms(self) -> Array:
        """w·‖u‖² for every row."""
        c, X = self.coordinates, self.rows.X
        if c.basis.is_sparse(X):
            norms = c.basis.sparse_lift(X).power(2) @ c.sizes**-2
        else:
            norms = np.concatenate(
                [c.sizes**-2 @ (c.basis.lift(X[p]) - c.means[:, None]) ** 2 for p in c.basis.blocks(X)]
            )
        return norms if self.weights is None else norms * self.weights

    def run(
        self, order: Array, rate: float, v: Array, y: Array | None, drift: Array | None
    ) -> tuple[Array, Array, float]:
        """Step one target's v through the rows. Return its end, its average, and the squared errors met."""
        c, X, basis = self.coordinates, self.rows.X, self.coordinates.basis
        free, batch = int(basis.intercept), min(self.batch, len(order))
        theta, total = self._padded(v), np.zeros(len(v) + 1 - free)
        y, w = _NONE if y is None else contiguous(y), _NONE if self.weights is None else self.weights
        sparse, means, sizes = basis.is_sparse(X), c.means[free:], c.sizes[free:]
        stride = 16 * len(v) * len(self.rows) // max(X.size, 1) if sparse else 16
        stepwise = not self.implicit and self.ridge.any() and (not sparse or len(v) <= 1000)
        period = 1 if stepwise else max(min(stride, len(order) // 8) // batch, 1)
        rest: tuple[Any, ...] = (
            float(free),
            rate,
            self.implicit,
            batch,
            period,
            self._padded(0 * v if drift is None else drift),
            self._padded(self.ridge),
            theta,
            total,
        )
        scale = basis.scale if free else basis.anchor
        if sparse:
            shifted = basis.sparse_lift(X)[:, free:] if basis.centre.any() else X
            squares = sparse_steps(
                *csr_parts(shifted), y, w, order, (scale if shifted is X else 1) / sizes, *rest
            )
        elif basis.degree == 1 and X.dtype == np.float64 and X.flags.c_contiguous:
            squares = dense_steps(X, y, w, order, free * basis.centre + means / scale, scale / sizes, *rest)
        else:
            squares = 0.0
            for part in spans(len(order), batch * -(-block_rows(basis.size) // batch)):
                at = order[part]
                Z, own = (
                    contiguous(basis.lift(dense(X[at]))[free:].T),
                    [a[at] if len(a) else a for a in (y, w)],
                )
                squares += dense_steps(Z, own[0], own[1], np.arange(len(at)), means, 1 / sizes, *rest)
        return theta[1 - free :], total[1 - free :] / len(order), squares
