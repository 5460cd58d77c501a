"""The first pass over the rows: counts, extents and a sample."""

from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from batten import threads
from batten.arrays import EPS, Array, Matrix, contiguous, csr_parts, dense, spans
from batten.errors import BattenWarning, InputError, warn
from batten.kernels import columns
from batten.kernels.stochastic import sparse_columns
from batten.linalg.double import Double
from batten.records import stored
from batten.rows import Chunk
from batten.values import frozen
from batten.wording import option

_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 40_000
_TARGET_LIMIT = 1e140
_POINTS = 200


def spread_out(n: int, count: int) -> Array:
    """Pick `count` of `n` places, one from each equal stretch, without falling into a period."""
    if count >= n:
        return np.arange(n)
    edges, turns = np.arange(count + 1) * n // max(count, 1), np.arange(count) * 0.6180339887498949
    return edges[:-1] + ((edges[1:] - edges[:-1]) * (turns - np.floor(turns))).astype(int)


def _sample_size(width: int) -> int:
    return min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(width, 1))


@stored("outline", "typical ellipsoid weight_law digits limits combinations")
@frozen
class Outline:
    """What a model still needs of its rows once they are gone.

    typical : each number's rounded median, and the commonest combination of categories
    ellipsoid : the whitener and the greatest leverage of the `Region` around the rows
    weight_law : what gives a new row its weight
    digits : how many the equation needs as text
    limits : the parameters' profile limits at the usual levels, as (level, limits)
    combinations : those of the inputs that no row had
    """

    typical: Array
    ellipsoid: tuple[Double, float] | None
    weight_law: Any
    digits: int | None
    limits: tuple[tuple[float, Array], ...]
    combinations: Any = None

    def limits_at(self, level: float) -> Array | None:
        if (found := dict(self.limits).get(level)) is None and self.limits:
            levels = ", ".join(f"{kept:g}" for kept, _ in self.limits)
            warn(
                BattenWarning(
                    f"Without its rows this model has profile intervals only at the levels {levels}, so these are "
                    f"symmetric. For any level, save it with {option('rows', True)}."
                )
            )
        return found


@stored("survey", "n weight log_weight low high y_low y_high y_mean y_scatter sample unused outline filled")
@frozen
class Survey:
    """What one pass learns about the rows of positive weight.

    `sample` holds [X, y, weight] for all rows of a small data set, or an even spread of a large one.
    `outline` stands for it in a saved model. `unused` flags the inputs that the model does not use, if there are any.
    `filled` says that the weights do no more than allow for rows that were filled in.
    """

    n: int
    weight: float
    log_weight: float
    low: Array
    high: Array
    y_low: Array
    y_high: Array
    y_mean: Array
    y_scatter: Array
    sample: Array
    unused: Array | None = None
    outline: Outline | None = None
    filled: bool = False

    def matches(self, other: "Survey") -> bool:
        return all(
            np.array_equal(getattr(self, item.name), getattr(other, item.name), item.name == "sample")
            for item in fields(self)
        )

    @staticmethod
    def of(chunk: Chunk, bounds: tuple[Array, Array] | None = None) -> "Survey":
        low, high = bounds or extent(chunk.X)
        n, w = len(chunk), chunk.weights
        weight = float(n if w is None else w.sum())
        with np.errstate(all="ignore"):  # `centre` refuses targets whose squares overflow
            total = partial(np.einsum, "ij->j") if w is None else partial(np.matmul, w)
            mean = total(chunk.y) / weight
            gaps = chunk.y - mean
            drift = total(gaps) / weight
            scatter = np.maximum(total(np.square(gaps, out=gaps)) - weight * drift**2, 0.0)
        size = _sample_size(chunk.width)
        picked = slice(None) if n <= size else spread_out(n, size)
        shares = np.ones(min(n, size)) if w is None else w[picked]
        sample = np.concatenate([dense(chunk.X[picked]), chunk.y[picked], shares[:, None]], axis=1)
        log_weight = 0.0 if w is None else float(np.log(w).sum())
        return Survey(n, weight, log_weight, low, high, *extent(chunk.y), mean + drift, scatter, sample)

    def __add__(self, other: "Survey") -> "Survey":
        n, weight, size = self.n + other.n, self.weight + other.weight, _sample_size(len(self.low))
        mine = round(size * self.n / n)
        parts = [(self.sample, mine), (other.sample, size - mine)]
        gap, share = other.y_mean - self.y_mean, other.weight / weight
        with np.errstate(all="ignore"):
            scatter = self.y_scatter + other.y_scatter + gap**2 * self.weight * share
        return Survey(
            n,
            weight,
            self.log_weight + other.log_weight,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            np.minimum(self.y_low, other.y_low),
            np.maximum(self.y_high, other.y_high),
            self.y_mean + gap * share,
            scatter,
            np.vstack([rows[spread_out(len(rows), count)] for rows, count in parts]),
        )

    def without_rows(self) -> "Survey":
        return replace(self, sample=self.sample[:0].copy())

    def masked(self, X: Array) -> Array:
        """X with 0 for each unused input."""
        return X if self.unused is None else np.where(self.unused, 0.0, X)

    def blanked(self) -> "Survey":
        """The survey as if every unused input were 0."""
        if self.unused is None:
            return self
        sample = np.c_[self.masked(self.rows.X), self.sample[:, len(self.low) :]]
        return replace(self, low=self.masked(self.low), high=self.masked(self.high), sample=sample)

    @property
    def rows(self) -> Chunk:
        d = len(self.low)
        return Chunk(self.sample[:, :d], self.sample[:, d:-1], contiguous(self.sample[:, -1]))

    @property
    def any_row(self) -> Array:
        """One row of inputs at which a model can be evaluated."""
        if len(self.sample):
            return self.rows.X[:1]
        return (self.low if self.outline is None else self.outline.typical)[None]

    @property
    def points(self) -> Array:
        """Inputs at which to check a model's rounding: the sample's, or else points all over their ranges."""
        if len(self.sample):
            return self.rows.X
        count = min(_POINTS, _sample_size(len(self.low)))
        shares = np.random.default_rng(0).random((count, len(self.low)))
        return np.vstack([self.any_row, self.low * (1 - shares) + self.high * shares])

    @property
    def y_constant(self) -> Array:
        """Flags the targets that vary by rounding at most."""
        return self.y_high - self.y_low <= 32 * EPS * np.abs(self.y_high)

    def total_squares(self, intercept: bool) -> Array:
        """The sum of squares that a model with no terms leaves."""
        if intercept:
            return np.where(self.y_constant, 0.0, self.y_scatter)
        return self.y_scatter + self.weight * self.y_mean**2

    def centre(self, intercept: bool) -> Array:
        """What to take off y before squaring it."""
        size = np.maximum(np.abs(self.y_low), np.abs(self.y_high))
        if size.max() > _TARGET_LIMIT or ((size > 0) & (size < 1 / _TARGET_LIMIT)).any():
            raise InputError(
                f"The target's size is outside 1e-140 to {_TARGET_LIMIT:g}, where its squares cannot be held. "
                "Express it in other units."
            )
        return np.clip(self.y_mean, self.y_low, self.y_high) if intercept else np.zeros(len(size))


def sparse_statistics(X: Matrix, weights: Array | None = None, parts: int = 2) -> tuple[Array, ...]:
    """Return each sparse column's least and greatest value, and its weighted sum of squares.

    Many rows are measured in so many `parts` at once.
    """
    values, indices, starts = csr_parts(X)

    def measure(part: slice) -> Array:
        found = np.zeros((X.shape[1], 4))
        found[:, 0], found[:, 1] = np.inf, -np.inf
        sparse_columns(
            values,
            indices,
            starts[part.start : part.stop + 1],
            np.empty(0) if weights is None else weights[part],
            found,
        )
        return found

    n = X.shape[0]
    first, *others = threads.gather(
        measure, spans(n, -(-n // parts) if X.nnz > 10 * max(X.shape[1], 10_000) else n)
    )
    low, high, stored, squares = first.T
    for more in others:
        low, high, stored, squares = (
            np.minimum(low, more[:, 0]),
            np.maximum(high, more[:, 1]),
            stored + more[:, 2],
            squares + more[:, 3],
        )
    has_zero = stored < X.shape[0]
    return np.where(has_zero, np.minimum(low, 0), low), np.where(has_zero, np.maximum(high, 0), high), squares


def extent(X: Matrix) -> tuple[Array, Array]:
    """Return each column's least and greatest value."""
    if not isinstance(X, np.ndarray):
        low, high, _ = sparse_statistics(X)
        return low, high
    low, high = np.full(X.shape[1], np.inf), np.full(X.shape[1], -np.inf)
    columns.extent(dense(X), low, high)
    return low, high
