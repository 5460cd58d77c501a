"""Points between the rows, at which a model's leverage shows whether it can swing unseen."""

import numpy as np

from batten.arrays import Array, positive
from batten.linalg.survey import Survey, spread_out
from batten.values import frozen

LEVERAGE_LIMIT = 5.0
_MOST_LEVELS = 200
_STEPS = np.array([0.2, 0.5, 0.8])[:, None, None]


def _spanning_tree(points: Array) -> tuple[Array, Array]:
    """The two ends of each edge of the shortest tree that joins the points (Prim)."""
    squares = np.einsum("ij,ij->i", points, points)
    distances = squares + squares[:, None] - 2 * points @ points.T
    reach, parent, joined = np.full(len(points), np.inf), np.zeros(len(points), int), 0
    for _ in range(len(points) - 1):
        distances[:, joined] = reach[joined] = np.inf
        closer = distances[joined] < reach
        reach[closer], parent[closer] = distances[joined, closer], joined
        joined = int(reach.argmin())
    return np.arange(1, len(points)), parent[1:]


@frozen
class Gaps:
    """Points on the way between neighbouring levels of the inputs.

    A point weighs as much as the lighter of its two levels, replicates included. Replicates then do not
    lower its leverage, just as they do not steady a curve between the levels.
    """

    X: Array
    weights: Array

    @staticmethod
    def of(survey: Survey) -> "Gaps":
        rows = survey.rows
        if len(rows) < 2:
            return Gaps(rows.X, rows.full_weights)
        levels, level, copies = np.unique(rows.X, axis=0, return_inverse=True, return_counts=True)
        weights = np.bincount(level.ravel(), rows.full_weights) * np.where(
            copies > 4, survey.n / len(rows), 1
        )
        if rows.width == 1:
            levels, weights = np.vstack([survey.low, levels, survey.high]), np.pad(weights, 1, "edge")
            starts = np.argsort(-np.diff(levels[:, 0] / 2))[:_MOST_LEVELS]
            ends = starts + 1
        else:
            kept = spread_out(len(levels), _MOST_LEVELS)
            levels, weights, low = levels[kept], weights[kept], survey.low / 2
            starts, ends = _spanning_tree((levels / 2 - low) / positive(survey.high / 2 - low))
        X = levels[starts] * (1 - _STEPS) + levels[ends] * _STEPS
        return Gaps(
            X.reshape(-1, rows.width), np.tile(np.minimum(weights[starts], weights[ends]), len(_STEPS))
        )
