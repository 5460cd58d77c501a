"""The kinds of covariance, the heteroscedasticity-robust ones, and Wald's test under any of them."""

import numpy as np

from batten.arrays import Array, positive, spans
from batten.errors import InputError, require_choice
from batten.linalg.eigen import symmetric_eigen
from batten.linalg.gram import block_rows
from batten.linear.cluster import Lift
from batten.records import stored
from batten.rows import Chunk
from batten.values import frozen
from batten.wording import option

COVARIANCES = ("auto", "classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")


def resolve_covariance(covariance: str, grouped: bool, blocked: bool) -> str:
    """Check the setting, and settle "auto" by any dependence that was declared. Otherwise the fit's tests settle it."""
    if require_choice("covariance", covariance, COVARIANCES) == "auto":
        return "cluster" if grouped else "HAC" if blocked else "auto"
    if covariance == "cluster" and not grouped:
        raise InputError(
            f"{option('covariance', 'cluster')} needs to know which rows belong together. Pass "
            f"{option('group', python='groups')} to fit."
        )
    return covariance


def sandwich_meat(lift: Lift, terms: int, kind: str, variance: Array, chunk: Chunk) -> Array:
    """Return Σ w·ω·q qᵀ for each target, with q a whitened row and ω = w e² / (1 − h)^(0, 0, 1 or 2).

    A row of leverage h = 1 has no residual to go by, and counts with the pooled `variance`.
    """
    power, meat = {"HC2": 1, "HC3": 2}.get(kind, 0), np.zeros((len(variance), terms, terms))
    for block in map(chunk.take, spans(len(chunk), block_rows(terms))):
        (design, residuals), w = lift(block), block.full_weights
        whitened = design.T * np.sqrt(w)
        one_less_leverage = 1 - np.einsum("ij,ij->j", whitened, whitened)
        for j, residual in enumerate(residuals.T):
            omega = np.where(
                one_less_leverage > 1e-12,
                w * residual**2 / np.maximum(one_less_leverage, 1e-12) ** power,
                variance[j],
            )
            scaled = whitened * np.sqrt(omega)
            meat[j] += scaled @ scaled.T
    return meat


@stored("wald", "f df")
@frozen
class Wald:
    """F and its denominator's degrees of freedom, for each target. Both are NaN where no test can be made."""

    f: Array
    df: Array


def wald_test(estimates: Array, covariances: Array, df: Array | float, hotelling: bool = False) -> Wald:
    """Test that contrasts (by targets) are all zero, given each target's covariance of them.

    With `hotelling`, `df` are those of the covariance itself, and the statistic is scaled as Hotelling's T² is.
    """
    q, f = len(estimates), np.full(len(covariances), np.nan)
    for j, covariance in enumerate(covariances if q else []):
        values, vectors = symmetric_eigen(covariance)
        if values[0] > 1e-13 * values[-1] > 0:
            f[j] = np.square(estimates[:, j] @ vectors / np.sqrt(values)).mean()
    left = np.full(len(f), df - (q - 1) * hotelling, float)
    return Wald(
        np.where(left > 0, f * left / positive(np.asarray(df)), np.nan), np.where(left > 0, left, np.nan)
    )
