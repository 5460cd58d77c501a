"""From a nearly optimal quantile fit to an exact one, which passes through as many rows as it has terms."""

import numpy as np
import scipy.linalg

from batten.arrays import Array


def _line_search(residuals: Array, moves: Array, above: Array, below: Array) -> tuple[int, float]:
    """The row at whose kink the loss is least along misses − t·moves, and that t."""
    moving = np.flatnonzero(np.abs(moves) > 1e-11 * np.abs(moves).max())
    rates, kinks = moves[moving], residuals[moving] / moves[moving]
    order = np.argsort(kinks)
    falling = np.where(rates > 0, above[moving], -below[moving]) @ rates
    climbed = np.cumsum((np.abs(rates) * (above + below)[moving])[order])
    at = order[min(int(np.searchsorted(climbed, falling)), len(order) - 1)]
    return int(moving[at]), float(kinks[at])


def _purified(Z: Array, y: Array, above: Array, below: Array, theta: Array) -> Array:
    """Pin one row after another, never raising the loss. Returns the rows."""
    pinned: list[int] = []
    for count in range(Z.shape[1]):
        direction = scipy.linalg.qr(Z[pinned].T)[0][:, count] if count else np.eye(Z.shape[1])[0]
        moves = Z @ direction
        moves[pinned] = 0.0
        row, distance = _line_search(y - Z @ theta, moves, above, below)
        theta, pinned = theta + distance * direction, [*pinned, row]
    return np.array(pinned)


def best_vertex(Z: Array, y: Array, above: Array, below: Array, theta: Array) -> Array:
    """The nearest rows are nearly always the vertex. Simplex steps follow for as long as they lower the loss."""

    def cost(theta: Array) -> float:
        residuals = y - Z @ theta
        return float(np.where(residuals > 0, above, -below) @ residuals)

    p, rounding = Z.shape[1], 1e-14 * float((above + below) @ np.abs(y))
    pinned = np.argpartition(np.abs(y - Z @ theta), p - 1)[:p]
    if (
        np.linalg.cond(Z[pinned]) > 1e9
        or cost(np.linalg.solve(Z[pinned], y[pinned])) > cost(theta) + rounding
    ):
        pinned = _purified(Z, y, above, below, theta)
    for _ in range(20 * p):
        theta = np.linalg.solve(Z[pinned], y[pinned])
        residuals = y - Z @ theta
        scores = np.where(residuals > 0, above, -below)
        scores[pinned] = 0.0
        duals = np.linalg.solve(Z[pinned].T, -(scores @ Z))
        excess = np.maximum(duals - above[pinned], -below[pinned] - duals) / (above + below)[pinned]
        if excess[leaving := int(excess.argmax())] < 1e-9:
            break
        edge = np.linalg.solve(Z[pinned], np.eye(p)[leaving])
        row, distance = _line_search(residuals, Z @ edge, above, below)
        if cost(theta + distance * edge) >= cost(theta) - rounding:
            break
        pinned[leaving] = row
    return theta
