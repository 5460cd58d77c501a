"""Find a row whose input was mistyped, as 100 for 10.0. A search would bend its model to reach that row."""

import numpy as np

from batten.arrays import Array
from batten.rows import Chunk
from batten.values import frozen

_FEWEST_ROWS, MOST_CELLS = 12, 5e6
_FAR = 2.0
"""How far beyond the others the input must lie, in widths of their range."""
_PLAIN = 5.0
"""The standard errors by which a slope or a miss must differ from 0."""
_STRAIGHT = 0.01
"""The share of an input's effect that its bends may have, for it to count as a line."""


@frozen
class Mistyped:
    """The row and the column of X, and the other rows' range in that column."""

    row: int
    column: int
    low: float
    high: float


def _lone(x: Array) -> int | None:
    """The one value that lies far from all others, and is not just the next step of a geometric series."""
    spread = x[:: max(len(x) // 1000, 1)]
    inner = np.partition(spread, [1, len(spread) - 2])[[1, -2]]  # within the range of all values but any one
    for sign in (1, -1):
        if (x.max() - inner[1] if sign > 0 else inner[0] - x.min()) <= _FAR * (inner[1] - inner[0]):
            continue
        at = int((side := sign * x).argmax())
        others = np.delete(side, at)
        if side[at] - others.max() > _FAR * np.ptp(others) > 0 and len(values := np.unique(others)) > 3:
            steps = np.diff(np.log(np.append(values[values > 0], max(side[at], 1e-300))))
            if len(steps) < 3 or steps[-1] > 1.5 * np.quantile(steps[:-1], 0.9) + 0.5:
                return at
    return None


def _is_misplaced(X: Array, y: Array, w: Array, at: int, column: int) -> bool:
    """Whether the row's target belongs among the other rows, and not out where its input is.

    The others still rise or fall plainly at their end, yet the row lies back among them, or, if they form a line,
    no further than that end. A curve that levels off or turns in time explains a far row, which is then kept.
    """
    kept = np.arange(len(y)) != at
    unit = (X - X[kept].mean(axis=0)) / np.maximum(np.ptp(X[kept], axis=0), 1e-300)
    u = unit[:, column] * np.sign(unit[at, column])
    u, rest = u - u[kept].max(), np.delete(unit, column, axis=1)
    Z, root = np.column_stack([np.ones(len(y)), rest, u, u**2, u**3]), np.sqrt(w[kept])
    if (df := kept.sum() - Z.shape[1]) < 4:
        return False
    A, b = Z[kept] * root[:, None], (y[kept] - y[kept].mean()) * root
    inverse = np.linalg.pinv(A.T @ A, hermitian=True)
    theta, line = inverse @ (b @ A), np.linalg.lstsq(A[:, :-2], b)[0]
    left, left_by_line = b - A @ theta, b - A[:, :-2] @ line
    sigma = max(float(np.sqrt(left @ left / df)), 1e-9 * float(np.ptp(b)))
    effect = line[-1] ** 2 * np.average(np.square(u[kept] - u[kept].mean()), weights=w[kept]) * w[kept].sum()
    bends = left_by_line @ left_by_line - left @ left
    straight = bends < max(12 * sigma**2, _STRAIGHT * effect) and effect > (2 * _PLAIN * sigma) ** 2
    own = line if straight else theta
    slope, noise = own[Z.shape[1] - 3], sigma / np.sqrt(w[at])
    onward = (y[at] - y[kept].mean() - Z[at, :-3] @ own[: Z.shape[1] - 3]) * np.sign(slope)
    among = onward > -np.ptp(A[:, Z.shape[1] - 3 : len(own)] @ own[Z.shape[1] - 3 :] / root) - 3 * noise
    if straight:
        return bool(among and onward < 3 * noise and abs(slope) * u[at] > 2 * _PLAIN * noise)
    return bool(among and abs(slope) > _PLAIN * sigma * np.sqrt(inverse[-3, -3]) and onward < -_PLAIN * noise)


def mistyped_row(rows: Chunk, numbers: Array) -> Mistyped | None:
    """`numbers` flags the columns of X that are not indicators."""
    X, y, w = rows.X, rows.y[:, 0], rows.full_weights
    if not (isinstance(X, np.ndarray) and len(y) >= _FEWEST_ROWS and X.size <= MOST_CELLS and w.all()):
        return None
    for column in np.flatnonzero(numbers).tolist() if X.shape[1] < len(y) / 3 else ():
        if (at := _lone(X[:, column])) is not None and _is_misplaced(X, y, w, at, column):
            others = np.delete(X[:, column], at)
            return Mistyped(at, column, float(others.min()), float(others.max()))
    return None
