"""Using a global fit at new rows: standard errors, intervals, slopes and extrapolation."""

import numpy as np
from scipy import special

from batten.arrays import Array, Matrix, dense, spans
from batten.errors import InputError
from batten.linalg.gram import block_rows
from batten.linear.fit import GlobalFit
from batten.linear.statistics import t_quantile
from batten.linear.support import Region, leverages, outside_range


def standard_errors(fit: GlobalFit, X: Matrix) -> Array:
    """The standard error of the fitted mean, rows by targets."""
    covariance = fit.covariance
    if covariance is None:
        raise InputError(
            f"This fit ({fit.route}) formed no Gram matrix, so it has no standard errors. "
            "Use the direct solver with at most 2,000 sparse columns."
        )
    if fit.residual_df < 1e-9:
        raise InputError(
            "The fit has as many terms as rows, so nothing is left to estimate its error from. "
            "Lower the degree or add rows."
        )
    out = np.empty((X.shape[0], len(fit.rss)))
    for part in fit.basis.blocks(X, covariance.whitener.shape[1]):
        whitened = fit.basis.combine(X[part], covariance.whitener, covariance.exact)
        out[part] = covariance.lengths(whitened.T, fit.sigma)
    return out


def degrees_of_freedom(fit: GlobalFit, X: Matrix) -> Array | float:
    """Those of `standard_errors`: one number, or rows by targets where the rows are dependent."""
    covariance = fit.covariance
    if covariance is None or covariance.freedom is None:
        return fit.residual_df
    out = np.empty((X.shape[0], len(fit.rss)))
    for part in fit.basis.blocks(X, covariance.whitener.shape[1]):
        whitened = fit.basis.combine(X[part], covariance.whitener, covariance.exact)
        out[part] = covariance.df(whitened.T, fit.residual_df)
    return out


def half_widths(fit: GlobalFit, X: Matrix, level: float, kind: str, weights: Array | float = 1.0) -> Array:
    """Half the width of an interval, rows by targets. The simultaneous band is Scheffé's."""
    errors, df = standard_errors(fit, X), degrees_of_freedom(fit, X)
    if kind == "simultaneous":
        return errors * np.sqrt(fit.model_df * special.fdtri(fit.model_df, df, level))
    reach = errors * t_quantile(df, level)
    if kind == "prediction":
        noise = fit.sigma / np.sqrt(np.reshape(weights, (-1, 1)))
        return np.hypot(reach, noise * t_quantile(fit.residual_df, level))
    return reach


def gradient(fit: GlobalFit, X: Matrix) -> Array:
    """∂ŷ/∂x, rows by inputs by targets."""
    basis = fit.basis
    out = np.zeros((X.shape[0], basis.width, len(fit.rss)))
    if basis.degree == 1:
        out[:] = fit.raw[int(basis.intercept) :]
    elif basis.degree:
        for part in spans(X.shape[0], block_rows(basis.size)):
            for axis in range(basis.width):
                out[part, axis] = basis.derivative(dense(X[part]), axis).T @ fit.theta.hi
    return out


def extrapolating(fit: GlobalFit, X: Matrix) -> Array:
    """Flag rows outside an input's range, more remote than any training row, or off its collinearities."""
    flags, covariance = np.zeros(X.shape[0], bool), fit.covariance
    # A ridge blunts the leverages, and some solvers have none: then the inputs' own ellipsoid serves.
    blunt = (covariance is None or fit.alpha) and fit.width > 1
    region = Region.around(fit.survey) if blunt else None
    for part in spans(X.shape[0], block_rows(fit.basis.size)):
        rows = X[part]
        flags[part] = region.excludes(dense(rows)) if region else outside_range(fit.survey, rows)
        if covariance is not None and np.isfinite(covariance.greatest_leverage):
            remoteness = leverages(fit.basis, covariance.whitener, covariance.exact, rows)
            flags[part] |= remoteness > covariance.greatest_leverage * (1 + 1e-6)
        if covariance is not None and covariance.null_probe is not None:
            flags[part] |= np.abs(covariance.null_probe[:, 0] @ fit.basis.lift(rows)) > 1e-6
    return flags
