"""The MM estimate (Yohai): an S start that survives half of the rows, then an efficient bisquare step.

The S start is the fast S of Salibián-Barrera and Yohai. Fits through a few random rows are improved together on
a sample, and only the best of them meet all the rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, positive
from batten.linalg.survey import spread_out
from batten.losses.robust import RESISTANT, Robust, m_scale
from batten.rows import Chunk
from batten.solvers.irls import as_they_are, solve_irls, working_sums
from batten.solvers.ordered import Floors, bounded_step

_SAMPLES = (400, 2000)
_BATCH_CELLS = 4_000_000


@dataclass(frozen=True)
class Resistant:
    """`scale` is the S estimate of σ in a row of weight 1. It is 0 where most rows lie exactly on the fit."""

    theta: Array
    scale: float
    converged: bool


def _misses(thetas: Array, Z: Array, y: Array) -> Array:
    """Residuals, with those that are mere rounding set to 0."""
    misses = y - thetas @ Z.T
    sizes = np.abs(y)
    some = np.sort(sizes[:: len(y) // 500 + 1])
    misses[np.abs(misses) <= 1e-12 * (sizes + some[len(some) // 2])] = 0.0
    return misses


def _improve(thetas: Array, Z: Array, y: Array, terms: float, steps: int) -> tuple[Array, Array]:
    """Take reweighted steps from every row of `thetas` at once. Returns them in order of scale, and the scales."""
    p, ridge = Z.shape[1], 1e-10 * np.diag(positive(np.einsum("ij,ij->j", Z, Z)))
    products = (Z[:, :, None] * Z[:, None, :]).reshape(len(Z), -1) if len(thetas) > p and p < 40 else None
    misses = _misses(thetas, Z, y)
    scales = m_scale(misses, terms, steps=2)
    for _ in range(steps):
        trust = Robust(1.0, RESISTANT).trust(misses / positive(scales)[:, None]) * (scales > 0)[:, None]
        grams = (Z.T * trust[:, None]) @ Z if products is None else (trust @ products).reshape(-1, p, p)
        thetas = thetas + np.linalg.solve(grams + ridge, ((trust * misses) @ Z)[:, :, None])[:, :, 0]
        misses = _misses(thetas, Z, y)
        scales = m_scale(misses, terms, scales, steps=2)
    scales = m_scale(misses, terms, scales, steps=6)
    order = np.argsort(scales, kind="stable")
    return thetas[order], scales[order]


def _through_few_rows(Z: Array, y: Array, anchor: Array, count: int, rng: np.random.Generator) -> Array:
    """Fits through p random rows each. Whatever those rows leave open, as a rare level, stays at `anchor`."""
    n, p = Z.shape
    picked = rng.random((count, n)).argpartition(p - 1, axis=1)[:, :p]
    rows, misses = Z[picked], (y - Z @ anchor)[picked, None]
    ridge = 1e-10 * np.diag(positive(np.einsum("ij,ij->j", Z, Z))) / n
    return anchor + np.linalg.solve(rows.mT @ rows + ridge, rows.mT @ misses)[:, :, 0]


def median_start(
    rows: Chunk, penalty: Array | None = None, floors: Floors | None = None, steps: int = 25
) -> Array:
    """Nearly the least absolute deviations, which wild targets cannot move. `penalty` is on the scale of squares."""
    size, y = rows.width, rows.y[:, 0]
    bending = np.zeros((size, size)) if penalty is None else penalty
    theta, misses = np.zeros(size), y - np.median(y)
    for _ in range(steps):
        sizes = np.abs(misses)
        typical = float(np.median(sizes)) or float(sizes.mean()) or 1.0
        scaled = rows.X.T * (typical / np.maximum(sizes, typical / 10))
        theta = bounded_step(scaled @ rows.X + bending, scaled @ y, np.zeros(size), floors)
        misses = y - rows.X @ theta
    return theta


def _newton(rows: Chunk, loss: Robust, misses: Array, theta: Array, floors: Floors | None) -> Array | None:
    """Newton's step, or None where the loss does not curve upwards in every direction."""
    hessian = (rows.X.T * loss.bends(misses)) @ rows.X
    if lapack.dpotrf(hessian)[1]:
        return None
    return theta + bounded_step(hessian, (loss.trust(misses) * misses) @ rows.X, theta, floors)


def _settle(rows: Chunk, theta: Array, terms: float, floors: Floors | None) -> tuple[float, Array]:
    """Lower the scale until it stops falling: by Newton's steps where they do, and otherwise by reweighting."""

    def visit(theta: Array, guess: float | None) -> tuple[float, Array, Array]:
        misses = _misses(theta, rows.X, rows.y[:, 0])
        return float(m_scale(misses, terms, guess)), theta, misses

    if floors is not None:
        theta = theta + bounded_step(rows.X.T @ rows.X, 0 * theta, theta, floors)
    scale, theta, misses = visit(theta, None)
    for _ in range(300):
        if not scale:
            break
        loss, before = Robust(scale, RESISTANT), scale
        trial = _newton(rows, loss, misses, theta, floors)
        if trial is None or (found := visit(trial, scale))[0] > scale * (1 + 1e-12):
            _, _, slope, gram = working_sums(loss, as_they_are, rows.width, theta, True, rows)
            found = visit(
                theta + bounded_step(gram + 1e-12 * np.diag(np.diag(gram)), slope, theta, floors), scale
            )
        scale, theta, misses = found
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
) -> Resistant:
    """A penalised design is too flexible for fits through a few rows, so it starts from the median curve."""
    root = np.ones(len(y)) if w is None else np.sqrt(w)
    rows = Chunk(Z if w is None else Z * root[:, None], (y * root)[:, None])
    if penalty is None:
        scale, theta = s_estimate(rows, seed, floors, starts)
    else:
        theta, gram = median_start(rows, penalty, floors), rows.X.T @ rows.X
        terms = np.trace(np.linalg.lstsq(gram + penalty, gram, rcond=None)[0])
        scale = float(m_scale(_misses(theta, rows.X, rows.y[:, 0]), terms))
    if not scale:
        return Resistant(theta, 0.0, True)
    tolerance = max(1e-8 * scale, 1e-13 * float(np.median(np.abs(rows.y))))
    found = solve_irls(rows, Robust(scale), Z.shape[1], as_they_are, theta, penalty, floors, tolerance, 500)
    return Resistant(found.theta, scale, found.converged)
