"""Coefficients of some columns, with their covariance."""

from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.kernels.arithmetic import two_sum
from batten.linalg.double import Double
from batten.linear.fit import Covariance, GlobalFit
from batten.records import stored


@stored("estimate", "centre theta covariance sigma df loose exact")
@dataclass(frozen=True)
class Estimate:
    """η = (Z − centre)·theta. A centre other than 0 needs Z to begin with the constant, which is not shifted.

    The covariance is in units of `sigma`², the noise's variance or a dispersion. `df` are the residuals' degrees
    of freedom, and infinite for z tests. `loose` flags the coefficients that the data leave open. `exact` says
    that the columns cancel, so that sums need double-double.
    """

    centre: Array
    theta: Double
    covariance: Covariance
    sigma: float
    df: float
    loose: Array
    exact: bool = False

    @staticmethod
    def of(theta: Array, root: Array, sigma: float, df: float, centre: Array | None = None) -> "Estimate":
        """From coefficients whose covariance is sigma²·root·rootᵀ."""
        covariance = Covariance("classical", Double.of(root), False, None, np.inf, None)
        centre = np.zeros(len(theta)) if centre is None else centre
        loose = np.zeros(len(theta), bool)
        return Estimate(centre, Double.of(theta[:, None]), covariance, float(sigma), float(df), loose)

    @staticmethod
    def of_fit(fit: GlobalFit) -> "Estimate":
        """From what `fit_columns` gives. Its scales are powers of two, so taking them in is exact."""
        basis, found, free = fit.basis, fit.covariance, int(fit.basis.intercept)
        assert found is not None
        scale = np.concatenate([[1.0] * free, basis.scale])[: basis.size, None]
        theta, whitener = (Double(part.hi * scale, part.lo * scale) for part in (fit.theta, found.whitener))
        probe = None if found.null_probe is None else found.null_probe * scale
        reach = max(abs(fit.survey.y_low[0]), abs(fit.survey.y_high[0]))
        return Estimate(
            np.concatenate([[0.0] * free, basis.centre])[: basis.size],
            theta,
            replace(found, whitener=whitener, null_probe=probe),
            float(fit.sigma[0]),
            fit.residual_df,
            np.isnan(fit.raw_se[:, 0]) & (fit.residual_df > 0),
            bool(np.abs(fit.theta.hi).sum() > 100 * reach),
        )

    def _times(self, Z: Array, matrix: Double, exact: bool) -> Array:
        with np.errstate(all="ignore"):
            if exact:
                return (Double(*map(np.ascontiguousarray, two_sum(Z, -self.centre))) @ matrix).hi
            return (Z - self.centre) @ matrix.hi

    def values(self, Z: Array) -> Array:
        return self._times(Z, self.theta, self.exact)[:, 0]

    def whitened(self, Z: Array) -> Array:
        """Rows whose squared lengths are the leverages at unit weight."""
        return self._times(Z, self.covariance.whitener, self.covariance.exact)

    def errors(self, whitened: Array) -> Array:
        """The standard errors of the combinations that `whitened` stands for."""
        with np.errstate(invalid="ignore"):
            return self.covariance.lengths(whitened, np.array([self.sigma]))[:, 0]

    def freedom(self, whitened: Array) -> Array:
        """The degrees of freedom of `errors`."""
        with np.errstate(invalid="ignore"):
            return np.broadcast_to(self.covariance.df(whitened, self.df), (len(whitened), 1))[:, 0]

    def uncentred(self, matrix: Double) -> Double:
        """Carry `theta` or the whitener over to the columns of Z as they stand."""
        result = matrix.copy()
        if self.centre.any():
            level = Double.of(np.concatenate([[1.0], -self.centre[1:]])[None]) @ matrix
            result.hi[0], result.lo[0] = level.hi[0], level.lo[0]
        return result

    @property
    def raw(self) -> Array:
        """The coefficients of Z."""
        return self.uncentred(self.theta).hi[:, 0]
