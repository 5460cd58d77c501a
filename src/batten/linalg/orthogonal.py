"""Orthogonalise a basis on the data: Cholesky, repeated as Cholesky QR while that is not enough.

One Gram matrix resolves a condition number of about 1e7. When it has lost too much, its (shifted)
Cholesky factor still improves the basis, so the rows are read again in the improved basis, which gains
up to seven digits a pass. Polynomials are evaluated in double-double once float64 would lose them.
Columns that only rounding keeps apart from the earlier ones are dropped on the way, in order.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from batten.arrays import EPS, Array, positive
from batten.errors import InputError
from batten.linalg.design import Functions
from batten.linalg.double import Double
from batten.linalg.gram import Frame
from batten.values import frozen

Measure = Callable[[Frame], Array]
"""A pass over the rows: a stack of Gram matrices, of which the first covers all rows."""

_MOST_PASSES = 8
_FLOAT_GROWTH = 1e11  # the most by which a float64 pass may magnify a polynomial's rounding errors
_FLOAT_NOISE = 32 * EPS
_DOUBLE_NOISE = 1e-28


@frozen
class Cholesky:
    """G = RᵀR, held as R⁻¹, with the condition number of G scaled to a unit diagonal."""

    inverse: Array
    condition: float

    @staticmethod
    def of(gram: Array) -> "Cholesky":
        """Factor a Gram matrix, shifting it just enough if it is numerically singular."""
        if not len(gram):
            return Cholesky(gram, 1.0)
        norms = np.sqrt(positive(gram.diagonal()))
        scaled = gram / norms / norms[:, None]
        shift = 0.0
        while True:
            root, failed = lapack.dpotrf(scaled + shift * np.eye(len(gram)) if shift else scaled)
            if not failed:
                inverse = lapack.dtrtri(root)[0]
                if shift or np.abs(inverse).max() < 1e7:
                    break
            shift = max(10 * shift, 8 * len(gram) * EPS)
        return Cholesky(inverse / norms[:, None], _norm_squared(root) * _norm_squared(inverse))


def _norm_squared(matrix: Array) -> float:
    """Estimate the squared spectral norm by power iteration from the longest row."""
    vector = matrix[np.argmax(np.einsum("ij,ij->i", matrix, matrix))]
    for _ in range(3):
        vector = (matrix @ vector) @ matrix / np.sqrt(vector @ vector)
    return float(np.sqrt(vector @ vector))


def squares(gram: Array, change: Array) -> Array:
    """Sums of squares of the residual columns once each column of `change` is fitted as well.

    The columns of `change` go through the targets in turn, any number of times. Both may be stacks.
    """
    r = change.shape[-2]
    target = r + np.arange(change.shape[-1]) % (gram.shape[-1] - r)
    cross = np.einsum("...ij,...ij->...j", change, gram[..., :r, :r] @ change - 2 * gram[..., :r, target])
    return np.maximum(gram[..., target, target] + cross, 0.0)


@frozen
class Factors:
    """Gram matrices in a frame whose columns are independent, and the factor of the first."""

    frame: Frame
    grams: Array
    cholesky: Cholesky
    norms: Array
    null: Array
    """Combinations of the design's functions that vanish on the data, one for each column dropped."""
    passes: int = 1

    def orthonormal(self) -> Frame:
        """The frame in which the columns are orthonormal and y is replaced by its residual."""
        frame, r, step = self.frame, self.frame.size, self.cholesky.inverse
        gram = self.grams[0]
        fitted = step.T @ (gram[:r, r:] + gram[:r, :r] @ frame.fitted)
        if frame.mix is None:
            mix = Double.of(step)
        else:
            mix = frame.mix @ Double.of(step) if frame.exact else Double.of(frame.mix.hi @ step)
        return replace(frame, mix=mix, fitted=fitted)

    def residual_squares(self, orthonormal: Frame) -> Array:
        """The residual sums of squares of the fit in `orthonormal`, from the Gram matrix alone."""
        return squares(self.grams[0], self.cholesky.inverse @ orthonormal.fitted - self.frame.fitted)

    @property
    def growth(self) -> float:
        """How much the orthonormal columns magnify a relative error in the design's functions."""
        step = self.cholesky.inverse
        mix = step if self.frame.mix is None else self.frame.mix.hi @ step
        return float((self.norms @ np.abs(mix)).max(initial=1.0))


def _dependent(design: Functions, frame: Frame, norms: Array, residual: Array) -> Array:
    """Flag the columns whose part outside the earlier ones' span is mere rounding."""
    parents = design.parents
    curved = parents >= 0
    noise = np.where(curved, _DOUBLE_NOISE, _FLOAT_NOISE) * norms + EPS * design.offsets * norms[0]
    if frame.mix is None:
        return residual <= noise
    weights = np.abs(frame.mix.hi)
    higher = curved[frame.leaders]
    flagged = residual <= np.where(higher, _DOUBLE_NOISE * norms @ weights, noise @ weights)
    if higher.any():
        # A higher term may be tiny and still real, as long as it is not tiny beside its parent.
        reach = np.zeros(design.size)
        columns = np.arange(frame.size)
        own = residual / positive(weights[frame.leaders, columns])
        reach[frame.leaders[~flagged]] = own[~flagged]
        rounding = _FLOAT_NOISE + 8 * EPS * design.offsets.max()
        for column, term in zip(columns[higher], frame.leaders[higher], strict=True):
            parent = parents[term]
            while parent >= 0 and reach[parent] == 0:
                parent = parents[parent]
            if own[column] <= rounding * (reach[parent] if parent >= 0 else norms[0]):
                flagged[column], reach[term] = True, 0.0
    return flagged


def _factor(design: Functions, frame: Frame, grams: Array, penalty: Array, norms: Array) -> Factors:
    """Factor one pass's Gram matrix, dropping dependent columns."""
    if not np.isfinite(grams).all():
        raise InputError(
            "The sums of squares overflow. Rescale the weights or the data, or lower the degree."
        )
    null = np.zeros((design.size, 0))
    while True:
        r = frame.size
        system = grams[0, :r, :r] + frame.penalty(penalty) if penalty.any() else grams[0, :r, :r]
        cholesky = Cholesky.of(system)
        residual = np.where(system.diagonal() > 0, 1 / cholesky.inverse.diagonal(), 0.0)
        drop = _dependent(design, frame, norms, residual)
        if not drop.any():
            return Factors(frame, grams, cholesky, norms, null)
        keep = ~drop
        mix = frame.mix or Double.of(np.eye(r))
        inverse = Cholesky.of(system[np.ix_(keep, keep)]).inverse
        share = inverse @ (inverse.T @ system[np.ix_(keep, drop)])
        null = np.hstack([null, mix.hi[:, drop] - mix.hi[:, keep] @ share])
        # The dropped columns' part of the fit returns to the residual columns.
        change = np.eye(grams.shape[1])
        change[:r, r:][drop] = frame.fitted[drop]
        change = change[:, np.concatenate([keep, np.ones(len(frame.centre), bool)])]
        grams = change.T @ grams @ change
        frame = replace(frame, mix=mix.columns(keep), leaders=frame.leaders[keep], fitted=frame.fitted[keep])


def orthogonalise(
    design: Functions,
    frame: Frame,
    grams: Array,
    measure: Measure,
    penalty: Array,
    norms: Array,
    limit: float,
    cheap: bool,
) -> Factors:
    """Improve the frame until its Gram matrix has a condition number below `limit`.

    `grams` is the first pass, in `frame`, and `norms` the size of the design's functions on the data.
    `cheap` says that double-double passes cost next to nothing.
    """
    curved = bool((design.parents >= 0).any())
    factors = _factor(design, frame, grams, penalty, norms)
    while factors.cholesky.condition > limit and factors.passes < _MOST_PASSES:
        exact = cheap or (curved and factors.growth > _FLOAT_GROWTH)
        frame = replace(factors.orthonormal(), exact=exact)
        better = _factor(design, frame, measure(frame), penalty, norms)
        if curved and not exact and better.growth > _FLOAT_GROWTH:
            frame = replace(frame, exact=True)
            better = _factor(design, frame, measure(frame), penalty, norms)
        factors = replace(better, null=np.hstack([factors.null, better.null]), passes=factors.passes + 1)
    return factors
