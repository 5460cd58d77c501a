"""Pick one solution among many: the one of least norm, which is where a vanishing ridge ends."""

import numpy as np
import scipy.linalg

from batten.arrays import EPS, Array, dense, positive
from batten.linalg.design import Functions
from batten.linalg.double import Double
from batten.linalg.gram import Frame
from batten.rows import Chunk


def clean_null(null: Array, norms: Array) -> Array:
    """Scale null vectors to a common size and clear the entries that are only rounding."""
    sizes = np.abs(null) * positive(norms)[:, None]
    largest = sizes.max(axis=0, initial=0.0)
    return np.where(sizes > 1e-9 * largest, null, 0.0) / positive(largest)


def least_norm(mix: Double, null: Array, metric: Array) -> Double:
    """Move each column of `mix` along the null vectors until ‖metric·column‖ is least."""
    involved = null.any(axis=1) & (metric > 0)
    weights = metric[involved, None] / metric[involved].max(initial=np.finfo(float).tiny)
    directions = weights * null[involved]
    lengths = positive(np.abs(directions).max(axis=0, initial=0.0))
    steps = np.linalg.lstsq(directions / lengths, weights * mix.hi[involved], rcond=None)[0]
    return mix + Double.of(-(null / lengths) @ steps)


def row_space(design: Functions, chunk: Chunk, centre: Array, metric: Array) -> Frame:
    """For more terms than rows: a frame of at most one column a row, which holds the least-norm fit."""
    chunk = chunk.weighed()
    free = int(design.intercept)
    Z = design.lift(dense(chunk.X))[free:]
    if free:
        means = np.average(Z, axis=1, weights=chunk.full_weights)
        Z -= means[:, None]
    lengths = positive(np.linalg.norm(Z, axis=1))
    left, values, _ = scipy.linalg.svd(Z / lengths[:, None], full_matrices=False)
    rank = min(int((values > max(Z.shape) * EPS * values[0]).sum()), len(chunk) - free)
    weights = metric[free:] / metric[free:].max()
    spanning = left[:, :rank] * (lengths / weights)[:, None]
    order = np.argsort(-np.abs(spanning).max(axis=1, initial=0.0))  # keeps QR accurate in small rows
    mix = np.zeros((design.size, free + rank))
    mix[free + order, free:] = scipy.linalg.qr(spanning[order], mode="economic", pivoting=True)[0]
    mix[free:] /= weights[:, None]
    if free:
        mix[0] = -means @ mix[1:]
        mix[0, 0] = 1.0
    # Every column is led by the first function, so none is judged as a polynomial's higher term.
    return Frame(centre, np.zeros(free + rank, int), np.zeros((free + rank, len(centre))), Double.of(mix))
