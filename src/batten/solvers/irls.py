"""Iteratively reweighted least squares with step halving: minimise a loss plus θᵀ·penalty·θ.

Each step is one pass of `Rows.reduce`, so it serves streams and clusters too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from batten.arrays import Array, dense, spans
from batten.linalg.gram import block_rows
from batten.losses.loss import Loss
from batten.rows import Chunk, Rows
from batten.solvers.ordered import Floors, bounded_step

Columns = Callable[[Array], tuple[Array, Array | float]]
"""From a block of inputs to the design's columns (rows by columns) and the offset."""


def as_they_are(X: Array) -> tuple[Array, float]:
    return X, 0.0


@dataclass(frozen=True)
class Reweighted:
    """`gram` is ZᵀWZ at the working weights of the last pass, and `step` the last step.

    `escaping` says that the loss has no minimum: it keeps falling, by less and less, along `step`.
    """

    theta: Array
    gram: Array
    step: Array
    passes: int
    converged: bool
    escaping: bool = False


def working_sums(
    loss: Loss, columns: Columns, size: int, theta: Array | None, with_gram: bool, chunk: Chunk
) -> tuple[float, float, Array, Array]:
    """The loss, ΣW, Zᵀ·pull and ZᵀWZ. Without θ, the step leads from 0 to the fit of the loss's first guess."""
    total, weight, slope, gram = 0.0, 0.0, np.zeros(size), np.zeros((size, size))
    for part in spans(len(chunk), 2 * block_rows(size)):
        (Z, offset), y = columns(chunk.X[part]), chunk.y[part, 0]
        w = None if chunk.weights is None else chunk.weights[part]
        eta = loss.start(y, w) if theta is None else Z @ theta + offset
        value, weights, pull = loss.working(eta, y, w)
        total, weight = total + value, weight + weights.sum()
        slope += (pull + weights * (eta - offset) if theta is None else pull) @ Z
        if with_gram:
            scaled = Z.T * np.sqrt(weights)
            gram += scaled @ scaled.T
    return total, weight, slope, gram


def plain_sums(loss: Loss, mix: Array, theta: Array, chunk: Chunk) -> tuple[float, float, Array, Array]:
    """`working_sums` for the columns [1, X]·mix without an offset, from X as it stands."""
    raw, size = mix @ theta, len(mix)
    total, slope, gram = 0.0, np.zeros(size), np.zeros((size, size))
    for part in spans(len(chunk), block_rows(size)):
        X, w = dense(chunk.X[part]), None if chunk.weights is None else chunk.weights[part]
        value, weights, pull = loss.working(X @ raw[1:] + raw[0], chunk.y[part, 0], w)
        scaled = X * np.sqrt(weights)[:, None]
        total += value
        slope[0], gram[0, 0] = slope[0] + pull.sum(), gram[0, 0] + weights.sum()
        slope[1:] += pull @ X
        gram[0, 1:] += weights @ X
        gram[1:, 1:] += scaled.T @ scaled
    gram[1:, 0] = gram[0, 1:]
    return total, gram[0, 0], slope @ mix, mix.T @ gram @ mix


def solve_irls(
    rows: Rows,
    loss: Loss,
    size: int,
    columns: Columns = as_they_are,
    start: Array | None = None,
    penalty: Array | None = None,
    floors: Floors | None = None,
    tolerance: float = 1e-8,
    most_passes: int = 100,
    flat: float = 0.0,
    mix: Array | None = None,
) -> Reweighted:
    """Step until η moves by less than `tolerance`, as a root mean square at the working weights.

    A step that gains less than `flat`, yet is hardly shorter than the one before, shows that θ is escaping.
    `mix`, if given, says that the columns are [1, X]·mix, which spares forming them.
    """
    bending = np.zeros((size, size)) if penalty is None else penalty
    measure = partial(working_sums, loss, columns, size)
    if start is None:
        start = np.zeros(size)
        _, _, slope, gram = rows.reduce(partial(measure, None, True))
        start = bounded_step(gram + bending, slope, start, floors)
    theta, step, objective, passes, converged = start, np.zeros(size), np.inf, 0, False
    last_weight = 0.0
    if floors is not None and (floors.matrix @ start < floors.least).any():
        gram = rows.reduce(partial(measure, start, True))[3]
        theta = start + bounded_step(gram + bending, step, start, floors)
    while passes < most_passes and not converged:
        trial, passes = theta + step, passes + 1
        sums = partial(measure, trial, True) if mix is None else partial(plain_sums, loss, mix, trial)
        value, weight, slope, trial_gram = rows.reduce(sums)
        value += float(trial @ bending @ trial)
        if passes > 1 and not value <= objective + 1e-11 * abs(objective):
            step = step / 2
        else:
            theta, objective, gram, last_weight = trial, value, trial_gram, weight
            before, step = step, bounded_step(gram + bending, slope - bending @ theta, theta, floors)
            if step @ gram @ step < flat and np.abs(step).max() > max(np.abs(before).max() / 2, 1e-4):
                return Reweighted(theta, gram, step, passes, False, True)
        converged = bool(step @ gram @ step <= tolerance**2 * last_weight)
    return Reweighted(theta + step if converged else theta, gram, step, passes, converged)
