"""Stochastic gradient steps for least squares, on dense or sparse rows.

With u = (1, (x − shift)·factor), each batch of rows does

    θ ← θ − rate·(Σ c·w·(uᵀθ − y)·u + rows·(drift + ridge·θ))

where c is 1, or 1/(1 + rate·rows·w·‖u‖²) for an implicit step, which no row can make overshoot.
θ[0] is the intercept, and stays put unless `free` is 1. Work on every coordinate (the ridge, the
running total for averaging) is done once in `period` batches, so that sparse steps stay O(nonzeros).
"""

import numpy as np

from batten.kernels.arithmetic import fma
from batten.kernels.jit import Indices, Ints, Mat, OutMat, OutVec, Vec, fast_kernel, kernel
from batten.kernels.vectors import prefetch

_AHEAD = 4  # rows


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
    """The same for CSR rows, which are not shifted. The drift is owed, not applied, within a period."""
    d, squares, waiting, drifts = factor.shape[0], 0.0, 0, False
    steps, state = np.empty(batch), np.empty((d, 2))  # θ·factor beside factor², which one cache line serves
    for j in range(d):
        state[j, 0], state[j, 1] = theta[j + 1] * factor[j], factor[j] ** 2
        drifts |= drift[j + 1] != 0
    for start in range(0, order.shape[0], batch):
        rows = min(batch, order.shape[0] - start)
        for r in range(rows):
            i, value, norm = order[start + r], 0.0, free
            last = order.shape[0] - 1
            coming, later = order[min(start + r + 2, last)], order[min(start + r + 4 * _AHEAD, last)]
            prefetch(starts, order[min(start + r + 8 * _AHEAD, last)])
            prefetch(y, later)
            prefetch(values, starts[later])
            prefetch(values, starts[later + 1])
            prefetch(columns, starts[later + 1])
            for at in range(np.uint64(starts[coming]), np.uint64(starts[coming + 1])):
                prefetch(state, 2 * np.int64(columns[at]))
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                column = np.uint64(columns[at])
                value, norm = (
                    fma(values[at], state[column, 0], value),
                    fma(values[at] ** 2, state[column, 1], norm),
                )
            for at in range(starts[i], starts[i + 1] if drifts else 0):
                value -= rate * waiting * values[at] * factor[columns[at]] * drift[columns[at] + 1]
            # The intercept comes last, since it is all that a row must wait for from the row before.
            error, weight = value - (y[i] if y.shape[0] else 0.0) + theta[0], w[i] if w.shape[0] else 1.0
            squares += weight * error * error
            steps[r] = error * (rate * weight / (1.0 + rate * rows * weight * norm if implicit else 1.0))
        waiting += rows
        due = waiting >= period * batch or start + rows == order.shape[0]
        for j in range(d if due else 0):
            shrinkage = rate * waiting * ridge[j + 1]
            state[j, 0] = (state[j, 0] - rate * waiting * drift[j + 1] * factor[j]) * (
                1 / (1 + shrinkage) if implicit else 1 - shrinkage
            )
        for r in range(rows):
            i, step = order[start + r], steps[r]
            theta[0] -= free * (step + rate * drift[0])
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                column = np.uint64(columns[at])
                state[column, 0] = fma(-step, values[at] * state[column, 1], state[column, 0])
        if due:
            total[0] += waiting * theta[0]
            for j in range(d):
                theta[j + 1] = state[j, 0] / factor[j]
                total[j + 1] += waiting * theta[j + 1]
            waiting = 0
    return squares


@kernel
def sparse_columns(values: Vec, columns: Indices, starts: Ints, w: Vec, out: OutMat) -> None:
    """Update each column's row of (least, greatest, stored entries, Σ w·x²)."""
    last = np.uint64(max(columns.shape[0] - 1, 0))
    for i in range(starts.shape[0] - 1):
        weight = w[i] if w.shape[0] else 1.0
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            prefetch(out, 4 * np.int64(columns[min(at + np.uint64(8 * _AHEAD), last)]))
            column, value = np.uint64(columns[at]), values[at]
            least, most, stored, squares = out[column, 0], out[column, 1], out[column, 2], out[column, 3]
            out[column, 0], out[column, 1] = min(least, value), max(most, value)
            out[column, 2], out[column, 3] = stored + 1.0, squares + weight * value * value
