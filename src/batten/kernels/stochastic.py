"""Stochastic gradient steps for least squares, on dense or sparse rows.

With u = (1, (x − shift)·factor), each batch of rows does

    θ ← θ − rate·(Σ c·w·(uᵀθ − y)·u + rows·(drift + ridge·θ))

where c is 1, or 1/(1 + rate·rows·w·‖u‖²) for an implicit step, which no row can make overshoot.
θ[0] is the intercept, and stays put unless `free` is 1. Work on every coordinate (the ridge, the
running total for averaging) is done once in `period` batches, so that sparse steps stay O(nonzeros).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from batten.arrays import Array, spans
from batten.kernels.arithmetic import fma
from batten.kernels.jit import Indices, Ints, Mat, OutMat, OutVec, Vec, fast_kernel, kernel, until_repaid
from batten.kernels.vectors import prefetch

_AHEAD = 4  # rows
_TWIN_CELLS = 1 << 16


@fast_kernel
def dense_steps(
    X: Mat, y: Vec, w: Vec, order: Ints, shift: Vec, factor: Vec, free: float, rate: float, implicit: bool,
    batch: int, period: int, drift: Vec, ridge: Vec, theta: OutVec, total: OutVec,
) -> float:  # fmt: skip
    """Return Σ w·error², each error taken before its own step. Empty y and w stand for 0 and 1."""
    d, squares, waiting = X.shape[1], 0.0, 0
    U, steps = np.empty((batch, d)), np.empty(batch)
    for start in range(0, order.shape[0], batch):
        rows = min(batch, order.shape[0] - start)
        for r in range(rows):
            i, value, norm = order[start + r], theta[0], free
            coming = order[min(start + r + _AHEAD, order.shape[0] - 1)]
            for j in range(0, min(d, 256), 8):
                prefetch(X, coming * d + j)
            for j in range(d):
                U[r, j] = (X[i, j] - shift[j]) * factor[j]
                value, norm = value + U[r, j] * theta[j + 1], norm + U[r, j] ** 2
            error, weight = value - (y[i] if y.shape[0] else 0.0), w[i] if w.shape[0] else 1.0
            squares += weight * error * error
            steps[r] = rate * weight * error / (1.0 + rate * rows * weight * norm if implicit else 1.0)
        waiting += rows
        due = waiting >= period * batch or start + rows == order.shape[0]
        for j in range(d + 1 if due else 0):
            theta[j] *= 1 / (1 + rate * waiting * ridge[j]) if implicit else 1 - rate * waiting * ridge[j]
        for r in range(rows):
            theta[0] -= free * (steps[r] + rate * drift[0])
            for j in range(d):
                theta[j + 1] -= steps[r] * U[r, j] + rate * drift[j + 1]
        if due:
            for j in range(d + 1):
                total[j] += waiting * theta[j]
            waiting = 0
    return squares


@kernel
def sparse_steps(
    values: Vec, columns: Indices, starts: Ints, y: Vec, w: Vec, order: Ints, factor: Vec, free: float, rate: float,
    implicit: bool, batch: int, period: int, drift: Vec, ridge: Vec, theta: OutVec, total: OutVec,
) -> float:  # fmt: skip
    """The same for CSR rows, which are not shifted. The drift is owed, not applied, within a period.

    Indices are unsigned, so that none is tested for wrapping round. Short loops are `while`s, which stay as written.
    """
    d, squares, waiting, drifts = factor.shape[0], 0.0, 0, False
    steps, state = np.empty(batch), np.empty((d, 2))  # θ·factor beside factor², which one cache line serves
    for j in range(d):
        state[j, 0], state[j, 1] = theta[j + 1] * factor[j], factor[j] ** 2
        drifts |= drift[j + 1] != 0
    level, last, one = theta[0], order.shape[0] - 1, np.uint64(1)
    first = 0  # of the batch
    for r in range(last + 1):
        coming, later = np.uint64(order[np.uint64(min(r + 2, last))]), order[np.uint64(min(r + 40, last))]
        prefetch(starts, order[np.uint64(min(r + 80, last))])
        prefetch(y, later)
        prefetch(values, starts[np.uint64(later)])
        prefetch(values, starts[np.uint64(later)] + 8)
        prefetch(columns, starts[np.uint64(later)])
        at, stop = np.uint64(starts[coming]), np.uint64(starts[coming + one])
        while at < stop:
            prefetch(state, 2 * np.int64(columns[at]))
            at += one
        i, value, norm, rows = np.uint64(order[r]), 0.0, free, min(batch, last + 1 - first)
        at, stop = np.uint64(starts[i]), np.uint64(starts[i + one])
        while at < stop:
            column = np.uint64(columns[at])
            value, norm = (
                fma(values[at], state[column, 0], value),
                fma(values[at] ** 2, state[column, 1], norm),
            )
            at += one
        if drifts:
            for k in range(np.uint64(starts[i]), stop):
                value -= rate * waiting * values[k] * factor[columns[k]] * drift[columns[k] + 1]
        # The intercept comes last, since it is all that a row must wait for from the row before.
        error, weight = value - (y[i] if y.shape[0] else 0.0) + level, w[i] if w.shape[0] else 1.0
        squares += weight * error * error
        steps[np.uint64(r - first)] = error * (
            rate * weight / (1.0 + rate * rows * weight * norm if implicit else 1.0)
        )
        if r + 1 < first + rows:
            continue
        waiting += rows
        due = waiting >= period * batch or r == last
        if due:
            for j in range(d):
                shrinkage = rate * waiting * ridge[j + 1]
                state[j, 0] = (state[j, 0] - rate * waiting * drift[j + 1] * factor[j]) * (
                    1 / (1 + shrinkage) if implicit else 1 - shrinkage
                )
        while first <= r:
            i, step = np.uint64(order[np.uint64(first)]), steps[np.uint64(first + rows - 1 - r)]
            level -= free * (step + rate * drift[0])
            at, stop = np.uint64(starts[i]), np.uint64(starts[i + one])
            while at < stop:
                column = np.uint64(columns[at])
                state[column, 0] = fma(-step, values[at] * state[column, 1], state[column, 0])
                at += one
            first += 1
        if due:
            theta[0] = level
            total[0] += waiting * level
            for j in range(d):
                theta[j + 1] = state[j, 0] / factor[j]
                total[j + 1] += waiting * theta[j + 1]
            waiting = 0
    return squares


@kernel
def sparse_columns(values: Vec, columns: Indices, starts: Ints, w: Vec, out: OutMat) -> None:
    """Update each column's row of (least, greatest, stored entries, Σ w·x²)."""
    last, at = np.uint64(max(columns.shape[0] - 1, 0)), np.uint64(starts[0])
    for i in range(starts.shape[0] - 1):
        weight, stop = w[i] if w.shape[0] else 1.0, np.uint64(starts[i + 1])
        while at < stop:
            prefetch(out, 4 * np.int64(columns[min(at + np.uint64(8 * _AHEAD), last)]))
            column, value = np.uint64(columns[at]), values[at]
            least, most, stored, squares = out[column, 0], out[column, 1], out[column, 2], out[column, 3]
            out[column, 0], out[column, 1] = (
                value if value < least else least,
                value if value > most else most,
            )
            out[column, 2], out[column, 3] = stored + 1.0, squares + weight * value * value
            at += np.uint64(1)


def _plain_steps(
    rows_of: Callable[[Array], Array], owes: bool, y: Array, w: Array, order: Array, free: float, rate: float,
    implicit: bool, batch: int, period: int, drift: Array, ridge: Array, theta: Array, total: Array,
) -> float:  # fmt: skip
    """The twin of both kernels. `rows_of` gives rows of u, and `owes` puts the drift off as sparse steps do."""
    squares, waiting, moves = 0.0, 0, np.r_[free, np.ones(len(theta) - 1)]
    drift, owed = rate * drift * moves, rate * drift * np.r_[0.0, np.full(len(theta) - 1, owes)]
    shrinks = rate * ridge * np.r_[not owes, moves[1:]]
    for block in spans(len(order), batch * max(_TWIN_CELLS // (batch * len(theta)), 1)):
        U, at = rows_of(order[block]), order[block]
        targets, weights = y[at] if len(y) else np.zeros(len(at)), w[at] if len(w) else np.ones(len(at))
        gains, errors, V = rate * weights, np.empty(len(at)), U * moves
        for part in spans(len(at), batch):
            rows = part.stop - part.start
            errors[part] = U[part] @ (theta - waiting * owed) - targets[part]
            damping = 1.0 + rows * gains[part] * (U[part] * V[part]).sum(axis=1) if implicit else 1.0
            waiting += rows
            if due := waiting >= period * batch or block.start + part.stop == len(order):
                theta -= waiting * owed
                theta *= 1 / (1 + waiting * shrinks) if implicit else 1 - waiting * shrinks
            theta -= (gains[part] * errors[part] / damping) @ V[part] + rows * (drift - owed)
            if due:
                total += waiting * theta
                waiting = 0
        squares += float(weights @ errors**2)
    return squares


def _twin_seconds(order: Array, batch: int, theta: Array) -> float:
    return len(order) * (2e-5 / batch + 1e-8 * len(theta))


@dense_steps.twin(
    interchangeable=False, bearable=until_repaid(1.0, lambda *a: _twin_seconds(a[3], a[9], a[-1]))
)
def _plain_dense_steps(
    X: Array, y: Array, w: Array, order: Array, shift: Array, factor: Array, *rest: Any
) -> float:
    return _plain_steps(
        lambda at: np.c_[np.ones(len(at)), (X[at] - shift) * factor], False, y, w, order, *rest
    )


@sparse_steps.twin(
    interchangeable=False, bearable=until_repaid(1.0, lambda *a: _twin_seconds(a[5], a[10], a[-1]))
)
def _plain_sparse_steps(
    values: Array, columns: Array, starts: Array, y: Array, w: Array, order: Array, factor: Array, *rest: Any
) -> float:
    from scipy.sparse import csr_array

    X = csr_array((values, columns, starts), (len(starts) - 1, len(factor)))
    return _plain_steps(
        lambda at: np.c_[np.ones(len(at)), X[at].toarray() * factor], True, y, w, order, *rest
    )


@sparse_columns.twin(lambda values, *_: len(values) <= 1_000_000)
def _plain_sparse_columns(values: Array, columns: Array, starts: Array, w: Array, out: Array) -> None:
    values, columns = values[starts[0] : starts[-1]], columns[starts[0] : starts[-1]].astype(np.intp)
    weighted = w.repeat(np.diff(starts)) * values if len(w) else values
    np.fmin.at(out[:, 0], columns, values)
    np.fmax.at(out[:, 1], columns, values)
    out[:, 2] += np.bincount(columns, minlength=len(out))
    out[:, 3] += np.bincount(columns, weighted * values, len(out))
