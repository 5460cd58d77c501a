"""The lines of a summary that follow from a fit's statistics, as R's `lm` and `glm` give them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.models.held_classes import confusion_tables
from batten.tables import Table, number, probability


def _f_test(s: Mapping[str, Any]) -> str:
    if np.isnan(s["f_df"]):
        return "none: too few groups to test every term at once"
    df = f"{s['f_df']:,.10g}" if s["f_df"] == s["df_residual"] else number(s["f_df"], 4)
    return f"{number(s['f_statistic'])} on {s['df_model']:.6g} and {df}, p {probability(s['f_p'])}"


def fit_lines(s: Mapping[str, Any], df: float, intercept: bool, covariance: str) -> list[tuple[str, str]]:
    """`s` holds one target's statistics, and `df` are the residuals'."""
    lines = []
    if "sigma" in s:
        lines.append(("residual sigma", f"{number(s['sigma'])} on {round(df, 2):,.10g} degrees of freedom"))
    if "adj_r_squared" in s:
        label = "R-squared" if intercept else "R-squared (uncentred)"
        lines.append((label, f"{number(s['r_squared'], 8)} (adjusted {number(s['adj_r_squared'], 8)})"))
    if "f_df" in s and s["df_model"] and not (covariance == "none" and np.isnan(s["f_df"])):
        lines.append(("F" if covariance in ("classical", "none") else f"F (Wald, {covariance})", _f_test(s)))
    if "bic" in s:
        lines.append(
            (
                "log-likelihood",
                f"{number(s['log_likelihood'])} (AIC {number(s['aic'])}, BIC {number(s['bic'])})",
            )
        )
    return lines


def training_tables(classes: Array, confusion: Array, solver: str) -> tuple[list[Table], float]:
    """A classifier's training rows by true and predicted class, and their error rate."""
    error = float(1 - np.trace(confusion) / confusion.sum())
    how = f"solver {solver}, error rate" if solver else "error rate"
    return confusion_tables(
        f"Training rows by predicted class ({how} {error:.4g})", classes, confusion
    ), error
