"""The region that the training inputs cover, to tell interpolation from extrapolation."""

from functools import partial

import numpy as np

from batten.arrays import Array, Matrix, dense
from batten.basis.polynomial import Basis
from batten.basis.terms import LINEAR_ONLY
from batten.linalg.double import Double
from batten.linalg.orthogonal import Cholesky
from batten.linalg.survey import Survey
from batten.rows import Chunk, Rows
from batten.values import frozen

SAMPLE_MARGIN = 4.0


@frozen
class _Greatest:
    value: float

    def __add__(self, other: "_Greatest") -> "_Greatest":
        return _Greatest(max(self.value, other.value))


def leverages(basis: Basis, whitener: Double, exact: bool, X: Matrix) -> Array:
    """Return zᵀ(ZᵀWZ)⁻¹z for each row."""
    out = np.empty(X.shape[0])
    for part in basis.blocks(X, whitener.shape[1]):
        whitened = basis.combine(X[part], whitener, exact)
        out[part] = np.einsum("ij,ij->j", whitened, whitened)
    return out


def _greatest(basis: Basis, whitener: Double, exact: bool, chunk: Chunk) -> _Greatest:
    return _Greatest(float(leverages(basis, whitener, exact, chunk.X).max()))


def greatest_leverage(
    rows: Rows | None, survey: Survey, basis: Basis, whitener: Double, exact: bool
) -> float:
    """The training rows' greatest leverage; without `rows`, the sample's, with a margin."""
    if len(survey.sample) == survey.n:
        return _greatest(basis, whitener, exact, survey.rows).value
    if rows is not None:
        return rows.reduce(partial(_greatest, basis, whitener, exact)).value
    return (
        SAMPLE_MARGIN * _greatest(basis, whitener, exact, survey.rows).value if len(survey.sample) else np.inf
    )


def outside_range(survey: Survey, X: Matrix) -> Array:
    """Flag rows with an input beyond its training range by more than rounding."""
    tolerance = 1e-12 * (survey.high / 2 - survey.low / 2)
    rows = dense(X)
    beyond = (rows < survey.low - tolerance) | (rows > survey.high + tolerance)
    return np.asarray(survey.masked(beyond).any(axis=1))


def _linear(survey: Survey) -> Basis:
    return Basis.on_range(survey.low, survey.high, np.full(len(survey.low), LINEAR_ONLY), 1, True)


@frozen
class Region:
    """The box and the ellipsoid around some rows, for models that have no leverage of their own."""

    survey: Survey
    whitener: Double
    greatest: float

    @staticmethod
    def of(rows: Rows, survey: Survey, whole: bool) -> "Region":
        """`whole` says to measure every row's remoteness, not only the sample's."""
        basis = _linear(survey)
        gram = rows.reduce(partial(basis.gram, centre=survey.y_mean))[: basis.size, : basis.size]
        whitener = Double.of(Cholesky.of(gram + 1e-12 * gram[0, 0] * np.eye(basis.size)).inverse)
        return Region(
            survey, whitener, greatest_leverage(rows if whole else None, survey, basis, whitener, False)
        )

    @staticmethod
    def around(survey: Survey) -> "Region | None":
        """That of the sample, in the inputs that are used. None where the rows are too few to show one."""
        if len(survey.sample) > 2 * len(survey.low):
            survey = survey.blanked()
            return Region.of(survey.rows, survey, False)
        ellipsoid = survey.outline and survey.outline.ellipsoid
        return Region(survey, *ellipsoid) if ellipsoid else None

    def excludes(self, X: Array) -> Array:
        flags, unused = outside_range(self.survey, X), self.survey.unused
        if X.shape[1] - (0 if unused is None else unused.sum()) > 1:
            X = self.survey.masked(X)
            flags |= leverages(_linear(self.survey), self.whitener, False, X) > self.greatest * (1 + 1e-6)
        return flags
