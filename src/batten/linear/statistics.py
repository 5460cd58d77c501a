"""The statistics of a least-squares fit, defined as R's `lm` defines them."""

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.linalg.survey import Survey
from batten.linear.fit import residual_sigma
from batten.linear.sandwich import Wald


def t_quantile(df: float | Array, level: float) -> Array:
    """The half-width, in standard errors, of a two-sided interval."""
    return -special.stdtrit(df, (1 - level) / 2)


def log_likelihood(survey: Survey, rss: Array) -> Array:
    """The Gaussian log-likelihood at its maximum, with weights as precisions."""
    n = survey.n
    with np.errstate(divide="ignore"):
        return 0.5 * (survey.log_weight - n * (np.log(2 * np.pi) + 1 + np.log(rss / n)))


def model_statistics(
    survey: Survey, rss: Array, model_df: float, intercept: bool, wald: Wald | None
) -> dict[str, Array]:
    """One value for each target. Without an intercept, R² and F are measured against zero.

    Under a robust covariance F is Wald's, on `df_model` and `f_df` degrees of freedom.
    """
    n, free, ones = survey.n, int(intercept), np.ones(len(rss))
    constant = survey.y_constant & intercept  # its slopes could only describe rounding
    total = np.where(constant, np.nan, survey.total_squares(intercept))
    slopes_df, df = (model_df - free) * ones, max(n - model_df, 0.0) * ones
    likelihood, sigma = log_likelihood(survey, rss), residual_sigma(rss, max(n - model_df, 0.0))
    with np.errstate(divide="ignore", invalid="ignore"):
        explained = np.where(slopes_df > 0, total - rss, 0.0)
        f, f_df = (wald.f, wald.df) if wald else (explained / slopes_df / sigma**2, df)
        f = np.where(constant, np.nan, f)
        return {
            "n": n * ones,
            "df_model": slopes_df,
            "df_residual": df,
            "rss": rss,
            "sigma": sigma,
            "r_squared": explained / total,
            "adj_r_squared": 1 - sigma**2 / (total / (n - free)),
            "f_statistic": f,
            "f_df": f_df,
            "f_p": special.fdtrc(slopes_df, f_df, f),
            "log_likelihood": likelihood,
            "aic": 2 * (model_df + 1) - 2 * likelihood,
            "bic": np.log(n) * (model_df + 1) - 2 * likelihood,
        }
