"""LinearRegression."""

from typing import Any

from batten.data.training import Data
from batten.estimators.least_squares import LeastSquares
from batten.selection.least_squares import LinearSpec


class LinearRegression(LeastSquares):
    """Minimise Σ w (intercept + x·coef − y)² + alpha·‖coef‖².

    Parameters
    ----------
    alpha : float or "auto"
        The ridge penalty, as in scikit-learn's `Ridge`. "auto" cross-validates it.
    fit_intercept : bool
        False forces the fit through the origin.
    solver : "direct", "batch", "stochastic", BatchGD or SGD
    covariance : "auto", "classical", "HC0" to "HC3", "cluster" or "HAC"
        The HC kinds make standard errors and intervals robust to changing noise, "cluster" also to dependence
        within `groups`, and "HAC" to that along a series. "auto" is "cluster" with groups, and otherwise "classical".

    Attributes
    ----------
    coef_, intercept_, coef_se_, intercept_se_ : in the units of X and y
    sigma_, log_likelihood_, alpha_
    rank_ : the rank of the design, its intercept included
    ladder_ : one row for each penalty tried, or None
    """

    _takes_sparse = True

    def __init__(
        self,
        alpha: float | str = 0.0,
        fit_intercept: bool = True,
        solver: Any = "direct",
        *,
        covariance: str = "auto",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.covariance = covariance

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _spec(self) -> LinearSpec:
        return LinearSpec(1, self.alpha, self.fit_intercept, self.solver, self.covariance)

    def _data(self, X: Any, y: Any, sample_weight: Any, groups: Any, **options: Any) -> Data:
        """The Gram pass meets every NaN itself, unless weights hide its row."""
        return super()._data(X, y, sample_weight, groups, sparse=True, finite=sample_weight is not None)
