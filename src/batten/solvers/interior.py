"""Quantile regression by the Frisch–Newton interior point method (Portnoy and Koenker), ended at a vertex.

It minimises Σ above·max(e, 0) + below·max(−e, 0) + ½·θᵀ·penalty·θ over the misses e = y − Zθ. Every step is a
weighted least squares fit. With many rows, those far from a sample's fit are merged into two, and the answer is
accepted only once each of them is seen to lie on its side.
"""

import numpy as np

from batten.arrays import Array, positive
from batten.linalg.survey import spread_out
from batten.solvers.ordered import Floors, bounded_step, inverse_root
from batten.solvers.vertex import best_vertex

_MOST_STEPS = 200
_MERGED_FROM = 5000


def _room(*shares: Array) -> float:
    """The longest step up to 1 that keeps variables positive, given each change as a share of its variable."""
    return min(1.0, 0.9995 / max(-min(share.min() for share in shares), 1e-300))


def interior_point(Z: Array, y: Array, above: Array, below: Array, penalty: Array | None = None) -> Array:
    """Mehrotra's predictor and corrector. Each row's dual is a − below, with a and s = above + below − a positive."""
    Zt, bending = np.ascontiguousarray(Z.T), np.zeros((Z.shape[1],) * 2) if penalty is None else penalty
    total = above + below
    theta = bounded_step((Zt * total) @ Zt.T + 1e-6 * bending, Zt @ (total * y), np.zeros(len(Zt)), None)
    residuals = y - theta @ Zt
    if not (typical := np.abs(residuals).mean()):
        typical = np.abs(y).mean() or 1.0
    a = np.clip(below, 1e-3 * total, 0.999 * total)
    s, over, under = (
        total - a,
        np.maximum(residuals, 0) + typical / 10,
        np.maximum(-residuals, 0) + typical / 10,
    )
    least = 1e-15 * (total @ np.abs(y))
    for _ in range(_MOST_STEPS):
        gap = a @ under + s @ over
        if gap <= max(1e-11 * (above @ over + below @ under), least, 1e-200):
            break
        under_a, over_s = under / a, over / s
        weights = 1 / (under_a + over_s)
        scaled = Zt * np.sqrt(weights)
        root = inverse_root(scaled @ scaled.T + bending)
        unmet, residuals = Zt @ (a - below) - bending @ theta, y - theta @ Zt
        aim_under = aim_over = np.zeros(len(y))
        for corrected in (False, True):
            aims = residuals + aim_under - aim_over
            step = root @ ((Zt @ (weights * aims) + unmet) @ root)
            da = weights * (aims - step @ Zt)
            d_under, d_over = aim_under - under - under_a * da, aim_over - over + over_s * da
            dual, primal = _room(da / a, -da / s), _room(d_under / under, d_over / over)
            if penalty is not None:
                dual = primal = min(dual, primal)
            if not corrected:
                left = (a + dual * da) @ (under + primal * d_under) + (s - dual * da) @ (
                    over + primal * d_over
                )
                centre = (left / gap) ** 3 * gap / (2 * len(y))
                aim_under, aim_over = (centre - da * d_under) / a, (centre + da * d_over) / s
        a, s = a + dual * da, s - dual * da
        theta, under, over = theta + primal * step, under + primal * d_under, over + primal * d_over
    return theta


def _solve(Z: Array, y: Array, w: Array, level: float, penalty: Array | None, floors: Floors | None) -> Array:
    above, below = level * w, (1 - level) * w
    if floors is None:
        theta = interior_point(Z, y, above, below, penalty)
        return theta if penalty is not None else best_vertex(Z, y, above, below, theta)
    # A floor is a row that costs nothing above it, and below it more than all the data could gain.
    gram = (Z.T * w) @ Z / w.sum()
    lengths = positive(np.linalg.norm(floors.matrix @ inverse_root(gram), axis=1))
    steep = np.full(len(lengths), 100 * w.sum())
    Z, y = np.vstack([Z, floors.matrix / lengths[:, None]]), np.r_[y, floors.least / lengths]
    theta = interior_point(Z, y, np.r_[above, steep], np.r_[below, 0 * steep], penalty)
    return theta + bounded_step(
        gram if penalty is None else gram + penalty / w.sum(), 0 * theta, theta, floors
    )


def solve_quantile(
    Z: Array,
    y: Array,
    level: float,
    w: Array | None = None,
    penalty: Array | None = None,
    floors: Floors | None = None,
    merge: bool = True,
) -> Array:
    """The θ that minimises the weighted pinball loss. `merge=False` takes the plain route on any number of rows."""
    (n, p), w = Z.shape, np.ones(len(y)) if w is None else w
    kept = int(max(1.2 * np.sqrt(p) * n ** (2 / 3), 20 * p / min(level, 1 - level)))
    while merge and n >= _MERGED_FROM and 3 * kept < n:
        some = spread_out(n, kept)
        sample, ws = Z[some], w[some] * (n / kept)
        theta = interior_point(sample, y[some], level * ws, (1 - level) * ws, penalty)
        whitened = Z @ inverse_root(sample.T @ sample)
        distance = (y - Z @ theta) / positive(np.sqrt(np.einsum("ij,ij->i", whitened, whitened)))
        middle = int(np.count_nonzero(distance < 0))
        ends = [max(middle - kept // 2, 0), min(middle + kept // 2, n - 1)]
        low, high = np.partition(distance, ends)[ends]
        sides = (distance > max(high, 0)).astype(np.int8) - (distance < min(low, 0))
        for _ in range(4):
            near, merged = sides == 0, np.array([w * (sides == side) for side in (-1, 1)])
            weights = positive(merged.sum(axis=1))
            rows, targets = np.vstack([Z[near], merged @ Z / weights[:, None]]), merged @ y / weights
            theta = _solve(rows, np.r_[y[near], targets], np.r_[w[near], weights], level, penalty, floors)
            wrong = sides * (y - Z @ theta) < 0
            if not wrong.any():
                return theta
            if wrong.sum() > kept / 2:
                break
            sides[wrong] = 0
        kept *= 2
    return _solve(Z, y, w, level, penalty, floors)
