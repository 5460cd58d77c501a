"""The cheapest way to a basis's Gram matrix."""

from collections.abc import Callable
from functools import partial
from typing import Any

from batten.arrays import Array
from batten.basis.moments import Moments, moments_pay
from batten.basis.polynomial import Basis
from batten.linalg.gram import Frame
from batten.rows import Chunk, Rows


def gram_steps(basis: Basis, frame: Frame, n: int) -> tuple[Callable[[Chunk], Any], Callable[[Any], Array]]:
    """Return what to measure on each chunk, and what turns the sum of that into the Gram matrix."""
    if frame.mix is None and moments_pay(basis, n):
        moments = Moments(basis, frame.centre)
        return moments.measure, lambda total: moments.gram(*total)
    return partial(frame.gram, basis), lambda total: total


def plain_gram(rows: Rows, basis: Basis, centre: Array, n: int) -> Array:
    """Return the Gram matrix of [Z, y − centre]."""
    measure, finish = gram_steps(basis, Frame.plain(basis.size, centre), n)
    return finish(rows.reduce(measure))
