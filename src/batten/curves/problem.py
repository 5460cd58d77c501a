"""A curve with its rows and the limits on its parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, spans
from batten.curves.form import Form
from batten.values import frozen_object

_RUNAWAY = 1e5
"""A plateau so many times the greatest target is as good as infinite."""
CHUNK = 16_384
"""Rows evaluated at once, so that the temporaries stay in the cache."""


@frozen_object
class CurveProblem:
    """Minimise Σ w (y − f)² within the bounds. Equal bounds fix a parameter.

    `root` holds the square roots of the weights. A `positive` parameter moves by factors, and so keeps
    the sign of its start. Only the slope of a falling curve starts below 0.

    Where `y` and the inputs have a row for each of several data sets, so do the values: see `stacks`.
    """

    form: Form
    inputs: Mapping[Any, Array]
    y: Array
    root: Array | None
    lower: Array
    upper: Array
    positive: Array

    @property
    def n(self) -> int:
        return self.y.shape[-1]

    @property
    def linear(self) -> list[int]:
        """The parameters in which the residuals are linear."""
        return self.form.linear

    @cached_property
    def free(self) -> Array:
        return self.lower < self.upper

    @cached_property
    def bounded(self) -> Array:
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    @cached_property
    def energy(self) -> float:
        """Σ w y², which sets the level of rounding."""
        weighted = self.weigh(self.y)
        return float(weighted @ weighted)

    @property
    def scatter(self) -> float:
        """The RSS of a constant."""
        gaps = self.weigh(
            self.y - np.average(self.y, weights=None if self.root is None else np.square(self.root))
        )
        return float(gaps @ gaps)

    def weigh(self, values: Array) -> Array:
        return values if self.root is None else values * self.root

    def take(self, rows: Array | slice) -> "CurveProblem":
        inputs = {name: column[rows] for name, column in self.inputs.items()}
        return replace(
            self, inputs=inputs, y=self.y[rows], root=None if self.root is None else self.root[rows]
        )

    def sample(self, size: int) -> "CurveProblem":
        """About `size` rows, the same at every call, with the ends of every column among them."""
        if self.n <= size:
            return self
        drawn = np.random.default_rng(0).choice(self.n, size, replace=False)
        return self.take(np.union1d(drawn, self._ends))

    @cached_property
    def _ends(self) -> list[int]:
        """By comparison, since argmin would first copy a column that is read-only."""
        columns = (*self.inputs.values(), self.y)
        return [int(np.argmax(column == end)) for column in columns for end in (column.min(), column.max())]

    def fixing(self, index: int, value: float) -> "CurveProblem":
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[index] = upper[index] = value
        return replace(self, lower=lower, upper=upper)

    def named(self, values: Array) -> dict[str, Any]:
        """The parameters by name. With a row of `values` for each start, each is a column."""
        return dict(zip(self.form.names, values if values.ndim == 1 else values.T[:, :, None], strict=True))

    def fitted(self, values: Array) -> Array:
        return np.broadcast_to(self.form.value(self.inputs, self.named(values))[0], self.y.shape)

    def tangent(self, values: Array, columns: Sequence[int]) -> Array:
        """A row for the curve's slope by each of these parameters, then one of residuals, all weighted."""
        *slopes, fitted = self.form.tangent(self.inputs, self.named(values))
        rows = np.empty((*values.shape[:-1], len(columns) + 1, self.n))
        for i, column in enumerate(columns):
            rows[..., i, :] = slopes[column]
        np.subtract(self.y, fitted, out=rows[..., -1, :])
        if self.root is not None:
            rows *= self.root[..., None, :]
        return rows

    @cached_property
    def chunks(self) -> list["CurveProblem"]:
        return [self.take(rows) for rows in spans(self.n, CHUNK)]

    @cached_property
    def _farthest(self) -> Array:
        return np.where(self.form.plateaus, _RUNAWAY * np.abs(self.y).max(), np.inf)

    def has_run_away(self, values: Array) -> Array:
        """Whether a plateau lies so far beyond the target that a fit any further out would follow rounding."""
        return np.asarray((np.abs(values) > self._farthest).any(axis=-1))

    def triangle(self, values: Array, columns: Sequence[int]) -> tuple[Array, bool] | None:
        """R of the QR factors of [J r], and whether its columns are far from dependent.

        None where the curve has no finite value at some row.
        """
        parts = self.chunks if self.n > CHUNK else [self]
        gram: Any = 0.0
        for part in parts:
            rows = part.tangent(values, columns)
            gram = gram + _gram(rows)
        triangle, failed = lapack.dpotrf(gram)
        pairs = zip(triangle.diagonal().tolist(), gram.diagonal().tolist(), strict=True)
        if not failed and all(1e-280 < 1e-8 * whole < own * own for own, whole in pairs):
            return triangle, True
        triangle = np.zeros_like(gram)
        for part in parts:
            rows = part.tangent(values, columns) if len(parts) > 1 else rows
            settle_slopes(rows[:-1])
            triangle = upper_factor(np.vstack([triangle, rows.T]))
        return (triangle, False) if np.isfinite(triangle).all() else None


def settle_slopes(slopes: Array) -> Array:
    """Zero the slopes that came out as ∞ · 0, as far down the tail of a logistic curve."""
    slopes[~np.isfinite(slopes)] = 0.0
    return slopes


def _gram(rows: Array) -> Array:
    """For a few long rows, dot products beat BLAS's matrix product."""
    if len(rows) > 6 or rows.shape[1] < 2000:
        return rows @ rows.T
    return np.vecdot(rows[:, None], rows)


def upper_factor(matrix: Array) -> Array:
    """R of the QR factors."""
    return np.triu(lapack.dgeqrf(matrix)[0][: matrix.shape[1]])


def singular(matrix: Array) -> tuple[Array, Array, Array]:
    """The thin SVD. NumPy's wrapper would take longer than the work on so small a matrix."""
    if not matrix.size:  # LAPACK would print a complaint
        return matrix, np.zeros(0), matrix
    return lapack.dgesvd(matrix, full_matrices=False)[:3]


def lengths(matrix: Array) -> Array:
    """The columns' norms, which do not overflow where their squares would."""
    return np.hypot.reduce(matrix, axis=0, initial=0.0)
