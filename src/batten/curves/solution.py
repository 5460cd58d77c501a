"""A fitted curve, and what its Jacobian says about it."""

from functools import cached_property

import numpy as np

from batten.arrays import Array, positive
from batten.curves.problem import CurveProblem, lengths, settle_slopes, singular
from batten.values import frozen_object

SINGULAR = 1e-9
"""Below this singular value of the Jacobian, with its columns scaled to length 1, a direction is undetermined."""


@frozen_object
class CurveSolution:
    """`triangle` is R of the weighted Jacobian's `columns`, which are the free parameters in some order."""

    problem: CurveProblem
    values: Array
    rss: float
    converged: bool
    columns: list[int]
    triangle: Array
    promise: float = 0.0
    """The fall in RSS that one more Gauss–Newton step would expect."""

    @property
    def parameters(self) -> dict[str, float]:
        return dict(zip(self.problem.form.names, self.values.tolist(), strict=True))

    @cached_property
    def _inverse(self) -> tuple[Array, Array]:
        norms = positive(lengths(self.triangle))
        _, sizes, directions = singular(self.triangle / norms)
        rank = np.count_nonzero(sizes > SINGULAR)
        factor, lost = np.zeros((len(self.values), rank)), np.zeros(len(self.values), bool)
        with np.errstate(over="ignore"):
            factor[self.columns] = (directions[:rank] / sizes[:rank, None] / norms).T
        if rank < len(sizes):
            lost[self.columns] = lengths(directions[rank:]) > 1e-4
        return factor, lost

    @property
    def factor(self) -> Array:
        """F, for which F Fᵀ is the pseudo-inverse of JᵀWJ, and J F has orthonormal columns."""
        return self._inverse[0]

    @property
    def lost(self) -> Array:
        """Marks the parameters that can change together with no effect on the curve."""
        return self._inverse[1]

    @property
    def df(self) -> int:
        return self.problem.n - self.factor.shape[1]

    @property
    def variance(self) -> float:
        """It is never below the rounding of y."""
        return max(self.rss, 1e-33 * self.problem.energy) / self.df if self.df > 0 else np.nan

    @cached_property
    def standard_errors(self) -> Array:
        """0 for a fixed parameter, and ∞ for a lost one."""
        return np.where(self.lost, np.inf, lengths(self.factor.T) * np.sqrt(self.variance))

    def linearised(self) -> tuple[Array, Array]:
        """The weighted residuals, and Q = J F: the design of the linear model that touches the curve here."""
        with np.errstate(all="ignore"):
            rows = self.problem.tangent(self.values, range(len(self.values)))
            return rows[-1], settle_slopes(rows[:-1]).T @ self.factor

    def left_out(self) -> Array:
        """Each row's weighted residual from a fit without it, to first order: r / (1 − leverage)."""
        residuals, design = self.linearised()
        return residuals / np.maximum(1 - np.einsum("ij,ij->i", design, design), 1e-12)
