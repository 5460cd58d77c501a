"""The Gram matrix of a Chebyshev basis from its moments, which are far fewer than its entries.

The inputs are split in two halves. Each half is lifted to twice the degree, and the moments are the
products of the two lifts: only those up to twice the degree in all.
"""

from dataclasses import replace
from functools import cached_property
from math import comb

import numpy as np

from batten.arrays import Array, contiguous, dense
from batten.basis.polynomial import Basis
from batten.basis.terms import LINEAR_ONLY, MAX_TERMS
from batten.kernels.moments import add_moments, gram_from_moments
from batten.rows import Chunk
from batten.values import frozen

_LEAST_WORK = 2e8


def moments_pay(basis: Basis, n: int) -> bool:
    """Say whether moments are possible for this basis and clearly cheaper than syrk."""
    d, q = basis.width, basis.degree
    if not (basis.intercept and 2 <= d <= 8 and (basis.caps != LINEAR_ONLY).all()):
        return False
    left, right = (comb(2 * q + half, half) for half in (d // 2, d - d // 2))
    low_left, low_right = (comb(q + half, half) for half in (d // 2, d - d // 2))
    products = low_left * right + left * low_right + 4 * (left + right)
    return n * basis.size**2 > _LEAST_WORK and right <= MAX_TERMS and products < 0.4 * basis.size**2


@frozen
class Moments:
    """Measures Σ w T_a(t) for |a| ≤ 2Q and Σ w y T_a(t) for |a| ≤ Q."""

    basis: Basis
    centre: Array

    @property
    def split(self) -> int:
        return self.basis.width // 2

    @cached_property
    def halves(self) -> list[Basis]:
        b, top = self.basis, 2 * self.basis.degree
        return [
            replace(
                b,
                centre=b.centre[s],
                scale=b.scale[s],
                anchor=b.anchor[s],
                caps=0 * b.caps[s] + top,
                degree=top,
            )
            for s in (slice(0, self.split), slice(self.split, None))
        ]

    def measure(self, chunk: Chunk) -> tuple[Array, Array, Array]:
        """Return the moments of 1 and of y, and the Gram matrix of y."""
        left, right = self.halves
        q, k = self.basis.degree, len(self.centre)
        low_left, low_right = (int((half.layout.degrees <= q).sum()) for half in self.halves)
        # A left term of higher degree needs fewer right terms.
        degrees = left.layout.degrees
        widths, with_target = (
            np.searchsorted(right.layout.degrees, top - degrees[degrees <= top], side="right")
            for top in (2 * q, q)
        )
        plain, with_y = np.zeros((left.size + 3, right.size + 2)), np.zeros((k, low_left + 3, low_right + 2))
        X, y = dense(chunk.X), contiguous((chunk.y - self.centre).T)
        add_moments(
            X[:, : self.split], left.layout.ops, left.maps, X[:, self.split :], right.layout.ops, right.maps,
            y, np.empty(0) if chunk.weights is None else contiguous(chunk.weights), widths, with_target, plain, with_y,
        )  # fmt: skip
        return plain, with_y, (y if chunk.weights is None else y * chunk.weights) @ y.T

    def gram(self, plain: Array, with_y: Array, yy: Array) -> Array:
        """Turn moments into the Gram matrix of [Z, y − centre]."""
        powers, p, base = self.basis.layout.powers, self.basis.size, 2 * self.basis.degree + 1
        strides = [base ** np.arange(half.width) for half in self.halves]
        places = []
        for half, stride in zip(self.halves, strides, strict=True):
            place = np.zeros(base**half.width, dtype=np.int64)
            place[half.layout.powers @ stride] = np.arange(half.size)
            places.append(place)
        gram = np.empty((p + len(yy), p + len(yy)))
        gram_from_moments(powers, np.concatenate(strides), self.split, places[0], places[1], plain, gram)
        rows, columns = powers[:, : self.split] @ strides[0], powers[:, self.split :] @ strides[1]
        gram[p:, :p] = with_y[:, places[0][rows], places[1][columns]]
        gram[:p, p:], gram[p:, p:] = gram[p:, :p].T, yy
        return gram
