"""Coefficients of some columns, with their covariance."""

from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.kernels.arithmetic import two_sum
from batten.linalg.double import Double
from batten.linear.fit import Covariance, GlobalFit
from batten.records import stored
from batten.values import frozen


@stored("estimate", "centre theta covariance sigmas df unidentified exact listed threshold")
@frozen
class Estimate:
    """η = (Z − centre)·theta, with a column of `theta` for each output.

    centre : other than 0 only where Z begins with the constant, which is not shifted
    covariance : in units of each output's `sigmas`², the noise's variance or a dispersion
    df : the residuals' degrees of freedom, infinite for z tests
    unidentified : flags the coefficients that the data leave open
    exact : whether the columns cancel, so that sums need double-double
    listed : a polynomial's coefficients in the user's units, and their standard errors, if its solver gave them
    threshold : the standard errors that each term needed for a search to keep it
    """

    centre: Array
    theta: Double
    covariance: Covariance
    sigmas: Array
    df: float
    unidentified: Array
    exact: bool = False
    listed: tuple[Array, Array] | None = None
    threshold: float = 0.0

    @property
    def sigma(self) -> float:
        return float(self.sigmas[0])

    @staticmethod
    def of(theta: Array, root: Array, sigma: float, df: float, centre: Array | None = None) -> "Estimate":
        """From one output's coefficients, whose covariance is sigma²·root·rootᵀ."""
        covariance = Covariance("classical", Double.of(root), False, None, np.inf, None)
        centre = np.zeros(len(theta)) if centre is None else centre
        return Estimate(
            centre,
            Double.of(theta[:, None]),
            covariance,
            np.array([sigma]),
            float(df),
            np.zeros(len(theta), bool),
        )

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
            fit.sigma,
            fit.residual_df,
            np.isnan(fit.raw_se[:, 0]) & (fit.residual_df > 0),
            bool(np.abs(fit.theta.hi).sum() > 100 * reach),
        )

    def times(self, Z: Array, matrix: Double, exact: bool) -> Array:
        with np.errstate(all="ignore"):
            if exact:
                return (Double(*map(np.ascontiguousarray, two_sum(Z, -self.centre))) @ matrix).hi
            return (Z - self.centre) @ matrix.hi

    def values(self, Z: Array) -> Array:
        """The first output's η, as `errors` and `freedom` are the first output's."""
        return self.times(Z, self.theta, self.exact)[:, 0]

    def whitened(self, Z: Array) -> Array:
        """Rows whose squared lengths are the leverages at unit weight."""
        return self.times(Z, self.covariance.whitener, self.covariance.exact)

    def errors(self, whitened: Array) -> Array:
        """The standard errors of the combinations that `whitened` stands for."""
        with np.errstate(invalid="ignore"):
            return self.covariance.lengths(whitened, self.sigmas)[:, 0]

    def freedom(self, whitened: Array) -> Array:
        """The degrees of freedom of `errors`."""
        with np.errstate(invalid="ignore"):
            return np.broadcast_to(self.covariance.df(whitened, self.df), (len(whitened), len(self.sigmas)))[
                :, 0
            ]

    def uncentred(self, matrix: Double) -> Double:
        """Carry `theta` or the whitener over to the columns of Z as they stand."""
        if not self.centre.any():
            return matrix
        result, level = matrix.copy(), Double.of(np.concatenate([[1.0], -self.centre[1:]])[None]) @ matrix
        result.hi[0], result.lo[0] = level.hi[0], level.lo[0]
        return result

    @property
    def raw(self) -> Array:
        """The coefficients of Z."""
        return self.uncentred(self.theta).hi[:, 0]

    def output(self, j: int) -> "Estimate":
        """The estimate of one output alone."""
        factors = self.covariance.factors
        covariance = replace(self.covariance, factors=None if factors is None else factors[j : j + 1])
        return replace(
            self,
            theta=self.theta.columns(slice(j, j + 1)),
            covariance=covariance,
            sigmas=self.sigmas[[j]],
            listed=None,
        )


def no_covariance(size: int) -> Covariance:
    """For a solver that gives coefficients alone."""
    return Covariance("none", Double.zeros(size, 0), False, None, np.inf, None)
