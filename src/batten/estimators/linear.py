"""LinearRegression."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from batten.data.columns import require_finite
from batten.errors import NotFiniteError, collect_warnings
from batten.estimators.base import Record
from batten.estimators.lazy import lazy_data
from batten.estimators.least_squares import LeastSquares
from batten.estimators.validation import Data, is_auto, is_lazy, learn_inputs, regression_data
from batten.linear.small import fit_small
from batten.rows import Chunk
from batten.selection.ladder import Ladder
from batten.selection.search import Search, search_linear
from batten.solvers.problem import Problem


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

    def _prepare(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Data:
        if is_lazy(X):
            return lazy_data(X, y, sample_weight, groups, intercept=bool(self.fit_intercept))
        # The Gram pass meets every NaN itself, unless weights hide its row.
        checked = sample_weight is not None
        schema, X = learn_inputs(X, intercept=bool(self.fit_intercept), sparse=True, finite=checked)
        return regression_data(schema, X, y, sample_weight, groups)

    def _fit(self, data: Data, solve: Callable[[Data], Record] | None = None) -> Self:
        settings = self._settings(data)
        plain = (
            self.alpha == 0
            and self.solver == "direct"
            and settings.intercept
            and settings.covariance == "classical"
        )
        with suppress(NotFiniteError):  # the general route names the cell
            if plain and solve is None and isinstance(data.rows, Chunk) and (fit := fit_small(data.rows)):
                with collect_warnings() as raised:
                    self._check_independence(data, fit, settings)
                return self._adopt(Record(data.schema, data.targets, data.flat, fit), raised)
        return super()._fit(data, solve)

    def _search(self, data: Data, **overrides: Any) -> tuple[Problem, Ladder | None]:
        search = Search(choose_alpha=is_auto(self.alpha), grouped=data.grouped, **overrides)
        try:
            return search_linear(data.rows, self._settings(data), search)
        except NotFiniteError:
            if isinstance(data.rows, Chunk):
                require_finite(data.rows.X, "X", data.schema.names if data.schema.named else None)
            raise

    def _title(self) -> str:
        return f"Linear regression of {', '.join(self._record.targets)}"
