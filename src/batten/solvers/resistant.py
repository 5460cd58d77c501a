"""The MM estimate (Yohai): an S start that survives half of the rows, then an efficient bisquare step.

The S start is the fast S of Salibián-Barrera and Yohai. Fits through a few random rows are improved together on
a sample, and only the best of them meet all the rows.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, positive
from batten.linalg.survey import spread_out
from batten.rows import Chunk
from batten.solvers.bisquare import RESISTANT, Bisquare, m_scale
from batten.solvers.newton import Minimum, newton
from batten.solvers.ordered import Floors, bounded_step

_SAMPLES = (400, 2000)
_BATCH_CELLS = 4_000_000


def _residuals(thetas: Array, Z: Array, y: Array) -> Array:
    """Residuals, with those that are mere rounding set to 0."""
    residuals = y - thetas @ Z.T
    sizes = np.abs(y)
    some = np.sort(sizes[:: len(y) // 500 + 1])
    residuals[np.abs(residuals) <= 1e-12 * (sizes + some[len(some) // 2])] = 0.0
    return residuals


def _improve(thetas: Array, Z: Array, y: Array, terms: float, steps: int) -> tuple[Array, Array]:
    """Take reweighted steps from every row of `thetas` at once. Returns them in order of scale, and the scales."""
    p, ridge = Z.shape[1], 1e-10 * np.diag(positive(np.einsum("ij,ij->j", Z, Z)))
    products = (Z[:, :, None] * Z[:, None, :]).reshape(len(Z), -1) if len(thetas) > p and p < 40 else None
    residuals = _residuals(thetas, Z, y)
    scales = m_scale(residuals, terms, steps=2)
    for _ in range(steps):
        trust = (
            Bisquare(1.0, RESISTANT).weights(residuals / positive(scales)[:, None]) * (scales > 0)[:, None]
        )
        grams = (Z.T * trust[:, None]) @ Z if products is None else (trust @ products).reshape(-1, p, p)
        thetas = thetas + np.linalg.solve(grams + ridge, ((trust * residuals) @ Z)[:, :, None])[:, :, 0]
        residuals = _residuals(thetas, Z, y)
        scales = m_scale(residuals, terms, scales, steps=2)
    scales = m_scale(residuals, terms, scales, steps=6)
    order = np.argsort(scales, kind="stable")
    return thetas[order], scales[order]


def _through_few_rows(Z: Array, y: Array, anchor: Array, count: int, rng: np.random.Generator) -> Array:
    """Fits through p random rows each. Whatever those rows leave open, as a rare level, stays at `anchor`."""
    n, p = Z.shape
    picked = rng.random((count, n)).argpartition(p - 1, axis=1)[:, :p]
    rows, residuals = Z[picked], (y - Z @ anchor)[picked, None]
    ridge = 1e-10 * np.diag(positive(np.einsum("ij,ij->j", Z, Z))) / n
    return anchor + np.linalg.solve(rows.mT @ rows + ridge, rows.mT @ residuals)[:, :, 0]


def median_start(
    rows: Chunk, penalty: Array | None = None, floors: Floors | None = None, steps: int = 25
) -> Array:
    """Nearly the least absolute deviations, which wild targets cannot move. `penalty` is on the scale of squares."""
    size, y = rows.width, rows.y[:, 0]
    bending = np.zeros((size, size)) if penalty is None else penalty
    theta, residuals = np.zeros(size), y - np.median(y)
    for _ in range(steps):
        sizes = np.abs(residuals)
        typical = float(np.median(sizes)) or float(sizes.mean()) or 1.0
        scaled = rows.X.T * (typical / np.maximum(sizes, typical / 10))
        theta = bounded_step(scaled @ rows.X + bending, scaled @ y, np.zeros(size), floors)
        residuals = y - rows.X @ theta
    return theta


def _newton(
    rows: Chunk, loss: Bisquare, residuals: Array, theta: Array, floors: Floors | None
) -> Array | None:
    """Newton's step, or None where the loss does not curve upwards in every direction."""
    hessian = (rows.X.T * loss.curvatures(residuals)) @ rows.X
    if lapack.dpotrf(hessian)[1]:
        return None
    return theta + bounded_step(hessian, (loss.weights(residuals) * residuals) @ rows.X, theta, floors)


def _settle(rows: Chunk, theta: Array, terms: float, floors: Floors | None) -> tuple[float, Array]:
    """Lower the scale until it stops falling: by Newton's steps where they do, and otherwise by reweighting."""

    def visit(theta: Array, guess: float | None) -> tuple[float, Array, Array]:
        residuals = _residuals(theta, rows.X, rows.y[:, 0])
        return float(m_scale(residuals, terms, guess)), theta, residuals

    if floors is not None:
        theta = theta + bounded_step(rows.X.T @ rows.X, 0 * theta, theta, floors)
    scale, theta, residuals = visit(theta, None)
    for _ in range(300):
        if not scale:
            break
        loss, before = Bisquare(scale, RESISTANT), scale
        trial = _newton(rows, loss, residuals, theta, floors)
        if trial is None or (found := visit(trial, scale))[0] > scale * (1 + 1e-12):
            here = loss.parabola(rows, theta)
            slope, gram = here.score, here.hessian
            found = visit(
                theta + bounded_step(gram + 1e-12 * np.diag(np.diag(gram)), slope, theta, floors), scale
            )
        scale, theta, residuals = found
        if before - scale < 1e-10 * scale * max(len(rows) / 100, 1):
            break
    return scale, theta


def s_estimate(
    rows: Chunk, seed: int = 0, floors: Floors | None = None, starts: int = 500
) -> tuple[float, Array]:
    """The least robust scale that any fit of these unweighted rows attains, and that fit."""
    Z, y, rng = rows.X, rows.y[:, 0], np.random.default_rng(seed)
    n, p = Z.shape
    few, more = (spread_out(n, max(size, size * p // 20)) for size in _SAMPLES)
    thetas = median_start(rows.take(more), None, floors, 8)[None]
    if count := min(starts, 25 << min(p, 5), _BATCH_CELLS // (len(few) * max(p - 20, 1))):
        found = _through_few_rows(Z[few], y[few], thetas[0], count, rng)
        thetas = np.vstack([thetas, _improve(found, Z[few], y[few], p, 1)[0][:10]])
    thetas, scales = _improve(thetas, Z[more], y[more], p, 12)
    apart = (
        np.abs((thetas - thetas[0]) @ Z[few].T).mean(axis=1) > (0.5 if n > len(more) else 0.01) * scales[0]
    )
    rivals = thetas[apart & (scales < 1.1 * scales[0])][:2]
    return min((_settle(rows, theta, p, floors) for theta in [thetas[0], *rivals]), key=lambda pair: pair[0])


def solve_resistant(
    Z: Array,
    y: Array,
    w: Array | None = None,
    penalty: Array | None = None,
    floors: Floors | None = None,
    seed: int = 0,
    starts: int = 500,
) -> Minimum:
    """A penalised design is too flexible for fits through a few rows, so it starts from the median curve."""
    root = np.ones(len(y)) if w is None else np.sqrt(w)
    rows = Chunk(Z if w is None else Z * root[:, None], (y * root)[:, None])
    if penalty is None:
        scale, theta = s_estimate(rows, seed, floors, starts)
    else:
        theta, gram = median_start(rows, penalty, floors), rows.X.T @ rows.X
        terms = np.trace(np.linalg.lstsq(gram + penalty, gram, rcond=None)[0])
        scale = float(m_scale(_residuals(theta, rows.X, rows.y[:, 0]), terms))
    if not scale:
        return Minimum(theta)
    tolerance = max(1e-8 * scale, 1e-13 * float(np.median(np.abs(rows.y))))
    precision = None if penalty is None else penalty.diagonal()
    parabola, goal = partial(Bisquare(scale).parabola, rows), tolerance**2 * len(y)
    found = newton(parabola, theta, precision, goal, floors=floors, most_steps=500)
    return replace(found, scale=scale)
