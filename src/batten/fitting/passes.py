"""One pass over the rows for a loss's parabola, which is all that Newton's method needs of them."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import add
from typing import Protocol

import numpy as np

from batten import threads
from batten.arrays import Array, dense, spans
from batten.fitting.problem import Columns, LossProblem
from batten.linalg.gram import block_rows
from batten.rows import Chunk
from batten.solvers.newton import Parabola
from batten.solvers.ordered import bounded_step

_WORTH_THREADS = 1e8
"""Rows × coefficients². A search's sample is one chunk, which would otherwise keep to one core."""


class Differentiable(Protocol):
    """What a pass asks of a `Loss`."""

    def eta(self, Q: Array, theta: Array) -> Array: ...
    def start(self, y: Array, w: Array | None) -> Array: ...
    def working(self, eta: Array, y: Array, w: Array | None) -> tuple[float, Array, Array]: ...
    def parabola(self, Z: Array, eta: Array, y: Array, w: Array | None) -> Parabola: ...


def blocks(chunk: Chunk, size: int, outputs: int = 1) -> Iterator[Chunk]:
    """Rows few enough for their columns to stay in the cache, and many enough that adding Hessians costs little."""
    rows = 2 * block_rows(size) if outputs == 1 else max(1000, (1 << 18) // (size * outputs))
    if outputs > 1 and len(chunk) > rows:  # equal blocks, which threads share evenly
        rows = -(-len(chunk) // -(-len(chunk) // rows))
    return map(chunk.take, spans(len(chunk), rows))


def general_parabola(
    loss: Differentiable, columns: Columns, size: int, theta: Array, chunk: Chunk
) -> Parabola:
    def of(block: Chunk) -> Parabola:
        Q, offset = columns(block.X)
        return loss.parabola(Q.T, loss.eta(Q, theta) + offset, block.y[:, 0], block.weights)

    parts, total = list(blocks(chunk, size, len(theta) // max(size, 1))), list[Parabola]()
    if len(chunk) * len(theta) ** 2 < _WORTH_THREADS:
        return reduce(add, map(of, parts))
    threads.run(of, parts, lambda own: total.append(total.pop() + own if total else own))
    return total[0]


def plain_parabola(loss: Differentiable, mix: Array, theta: Array, chunk: Chunk) -> Parabola:
    """The fast path of `general_parabola` for the columns [1, X]·mix without an offset, from X as it stands."""
    raw, size = mix @ theta, len(mix)
    total, score, gram = 0.0, np.zeros(size), np.zeros((size, size))
    for part in spans(len(chunk), block_rows(size)):
        X, w = dense(chunk.X[part]), None if chunk.weights is None else chunk.weights[part]
        value, weights, scores = loss.working(X @ raw[1:] + raw[0], chunk.y[part, 0], w)
        scaled = X * np.sqrt(weights)[:, None]
        total += value
        score[0], gram[0, 0] = score[0] + scores.sum(), gram[0, 0] + weights.sum()
        score[1:] += scores @ X
        gram[0, 1:] += weights @ X
        gram[1:, 1:] += scaled.T @ scaled
    gram[1:, 0] = gram[0, 1:]
    return Parabola(total, score @ mix, mix.T @ gram @ mix)


def parabola_of(loss: Differentiable, problem: LossProblem) -> Callable[[Array], Parabola]:
    (rows, columns), mix = problem.source, problem.coordinates.plain_mix if problem.held is None else None

    def parabola(theta: Array) -> Parabola:
        if mix is not None and len(theta) == len(mix):
            return rows.reduce(partial(plain_parabola, loss, mix, theta))
        return rows.reduce(partial(general_parabola, loss, columns, problem.size, theta))

    return parabola


def _guessed(loss: Differentiable, columns: Columns, size: int, chunk: Chunk) -> Parabola:
    """At θ = 0, the parabola of the least squares problem at each row's own guess."""

    def of(block: Chunk) -> Parabola:
        (Q, offset), y = columns(block.X), block.y[:, 0]
        eta = loss.start(y, block.weights)
        value, weights, scores = loss.working(eta, y, block.weights)
        return Parabola.of(Q.T, value, weights, scores + weights * (eta - offset))

    return reduce(add, map(of, blocks(chunk, size)))


def first_step(loss: Differentiable, problem: LossProblem) -> Array:
    (rows, columns), penalty = problem.source, problem.penalty
    found = rows.reduce(partial(_guessed, loss, columns, problem.size))
    system = found.hessian if penalty is None else found.hessian + penalty
    return bounded_step(system, found.score, np.zeros(problem.size), problem.floors)
