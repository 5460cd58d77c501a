"""PolynomialRegression."""

from typing import Any

from batten.errors import require_count
from batten.estimators.lazy import lazy_data
from batten.estimators.least_squares import LeastSquares
from batten.estimators.validation import (
    Data,
    check_cv,
    check_seed,
    is_auto,
    is_lazy,
    learn_inputs,
    regression_data,
)
from batten.selection.ladder import Ladder
from batten.selection.search import Search, search_polynomial
from batten.solvers.problem import Problem


def degree_search(model: Any, data: Data, least: int, **overrides: Any) -> Search:
    """Check the settings that the polynomial estimators share."""
    settings = {
        "degree": None
        if is_auto(model.degree)
        else require_count("degree", model.degree, least, ' or "auto"'),
        "max_degree": None
        if model.max_degree is None
        else require_count("max_degree", model.max_degree, least),
        "choose_alpha": is_auto(model.alpha),
        "cv": check_cv(model.cv, data.rows),
        "seed": check_seed(model.random_state),
        "grouped": data.grouped,
    }
    return Search(**settings | overrides)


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

    def _prepare(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Data:
        if is_lazy(X):
            return lazy_data(X, y, sample_weight, groups, intercept=bool(self.fit_intercept))
        return regression_data(*learn_inputs(X, intercept=bool(self.fit_intercept)), y, sample_weight, groups)

    def _search(self, data: Data, **overrides: Any) -> tuple[Problem, Ladder | None]:
        settings = self._settings(data)
        search = degree_search(self, data, int(not settings.intercept), **overrides)
        return search_polynomial(data.rows, data.schema.alone, settings, search)

    def _attributes(self) -> dict[str, Any]:
        basis = self._record.fit.basis
        powers = basis.layout.powers[int(basis.intercept) :].copy()
        return super()._attributes() | {"degree_": basis.degree, "powers_": powers}

    def _title(self) -> str:
        return f"Polynomial of degree {self._record.fit.basis.degree} for {', '.join(self._record.targets)}"
