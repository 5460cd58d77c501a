"""The statistics of a least-squares fit, defined as R's `lm` defines them."""

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.basis.units import to_raw
from batten.linear.fit import GlobalFit


def t_quantile(df: float | Array, level: float) -> Array:
    """The half-width, in standard errors, of a two-sided interval."""
    return -special.stdtrit(df, (1 - level) / 2)


def log_likelihood(fit: GlobalFit) -> Array:
    """The Gaussian log-likelihood at its maximum, with weights as precisions."""
    n = fit.survey.n
    with np.errstate(divide="ignore"):
        return 0.5 * (fit.survey.log_weight - n * (np.log(2 * np.pi) + 1 + np.log(fit.rss / n)))


def term_df(fit: GlobalFit) -> Array:
    """The degrees of freedom of each coefficient's standard error, terms by targets."""
    covariance, ones = fit.covariance, np.ones(fit.raw.shape)
    if covariance is None or covariance.freedom is None:
        return fit.residual_df * ones
    with np.errstate(invalid="ignore"):
        return covariance.df(to_raw(fit.basis, covariance.whitener), fit.residual_df) * ones


def untestable(fit: GlobalFit) -> Array:
    """Flags the targets whose slopes could only describe rounding."""
    return fit.survey.y_constant & fit.basis.intercept


def model_statistics(fit: GlobalFit) -> dict[str, Array]:
    """One value for each target. Without an intercept, R² and F are measured against zero.

    Under a robust covariance F is Wald's, on `df_model` and `f_df` degrees of freedom.
    """
    n, free, ones = fit.survey.n, int(fit.basis.intercept), np.ones(len(fit.rss))
    total = np.where(untestable(fit), np.nan, fit.survey.total_squares(fit.basis.intercept))
    slopes_df, df = (fit.model_df - free) * ones, fit.residual_df * ones
    likelihood = log_likelihood(fit)
    with np.errstate(divide="ignore", invalid="ignore"):
        explained = np.where(slopes_df > 0, total - fit.rss, 0.0)
        wald = fit.covariance.wald if fit.covariance else None
        f, f_df = (wald.f, wald.df) if wald else (explained / slopes_df / fit.sigma**2, df)
        f = np.where(untestable(fit), np.nan, f)
        return {
            "n": n * ones,
            "df_model": slopes_df,
            "df_residual": df,
            "rss": fit.rss,
            "sigma": fit.sigma,
            "r_squared": explained / total,
            "adj_r_squared": 1 - fit.sigma**2 / (total / (n - free)),
            "f_statistic": f,
            "f_df": f_df,
            "f_p": special.fdtrc(slopes_df, f_df, f),
            "log_likelihood": likelihood,
            "aic": 2 * (fit.model_df + 1) - 2 * likelihood,
            "bic": np.log(n) * (fit.model_df + 1) - 2 * likelihood,
        }
