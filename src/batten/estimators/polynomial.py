"""PolynomialRegression."""

from typing import Any

from batten.estimators.least_squares import LeastSquares
from batten.selection.least_squares import PolynomialSpec


class PolynomialRegression(LeastSquares):
    """Minimise Σ w (θᵀφ(x) − y)² + alpha·‖θ‖², where φ holds every monomial up to a total degree.

    The fit is made in a Chebyshev basis on the data's range, which is also where the penalty acts, so it
    does not depend on units. Coefficients are reported for the plain monomials.

    Parameters
    ----------
    degree : int or "auto"
        "auto" scores every degree by cross-validation and takes the simplest adequate one.
    max_degree : int or None
        The top of the ladder. None suits it to the numbers of rows, inputs and distinct values.
    alpha : float or "auto"
    fit_intercept : bool
        False forces the polynomial through the origin.
    solver : "direct", "batch", "stochastic", BatchGD or SGD
    cv : None, int, "blocked" or a scikit-learn splitter
    random_state : seeds the folds
    covariance : as in `LinearRegression`. Without groups, "auto" means "HAC" where cv is "blocked".

    Attributes
    ----------
    degree_, alpha_ : as chosen
    powers_ : one row of exponents for each entry of `coef_`
    ladder_ : one row for each candidate, or None if nothing was chosen
    coef_, intercept_, coef_se_, intercept_se_, sigma_, log_likelihood_, rank_ : as in `LinearRegression`
    """

    def __init__(
        self,
        degree: int | str = "auto",
        max_degree: int | None = None,
        alpha: float | str = 0.0,
        fit_intercept: bool = True,
        solver: Any = "direct",
        cv: Any = None,
        random_state: Any = 0,
        *,
        covariance: str = "auto",
    ) -> None:
        self.degree = degree
        self.max_degree = max_degree
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.cv = cv
        self.random_state = random_state
        self.covariance = covariance

    def _spec(self) -> PolynomialSpec:
        return self._from_parameters(PolynomialSpec)
