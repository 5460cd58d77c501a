"""LocalRegression."""

from typing import Any

from batten import threads
from batten.data.checks import learn_inputs, regression_data
from batten.data.training import Data
from batten.estimators.base import Regressor
from batten.models.local import LocalModel
from batten.selection.local import LocalSpec


class LocalRegression(Regressor):
    """At each query x₀, minimise Σ w·K(‖x − x₀‖ / h)·(p(x) − y)² over polynomials p, and predict p(x₀).

    Parameters
    ----------
    span : float or "auto"
        h reaches the ⌊span·n⌋-th nearest row.
    bandwidth : None, float, one float for each predictor, or "auto"
        A fixed h in the predictors' own units. It replaces `span`.
    degree : 0, 1, 2 or 3
    kernel : None, "tricube", "epanechnikov" or "gaussian"
        None is tricube with a span, and Gaussian, exp(−u²/2), with a bandwidth.
    robust : int
        Bisquare passes after the first fit.
    scale : bool, one float for each predictor, or "auto"
        What the predictors are divided by: True is the 10% trimmed standard deviation.
    tol : float
        0 is exact to rounding. Above 0, several predictors are interpolated to within tol·std(y).
    cv : None, int, "blocked" or a scikit-learn splitter
        How automatic choices are scored. None is leave-one-out, or folds if there are `groups`.
    random_state : seeds the folds
    weight_kind : "auto", "counts" or "precisions"
        Counts act as repeated rows. With precisions the span counts rows, as in R's `loess`. "auto" takes
        whole numbers for counts, and any other weights for precisions.

    Attributes
    ----------
    span_, bandwidth_, scale_ : as chosen; None where they do not apply
    ladder_ : one row for each window tried, or None
    sigma_, df_ : the residual standard deviation and the effective degrees of freedom
    """

    def __init__(
        self,
        span: float | str = "auto",
        bandwidth: Any = None,
        degree: int = 1,
        kernel: str | None = None,
        robust: int = 0,
        scale: Any = True,
        tol: float = 0.0,
        cv: Any = None,
        random_state: Any = 0,
        *,
        weight_kind: str = "auto",
    ) -> None:
        self.span = span
        self.bandwidth = bandwidth
        self.degree = degree
        self.kernel = kernel
        self.robust = robust
        self.scale = scale
        self.tol = tol
        self.cv = cv
        self.random_state = random_state
        self.weight_kind = weight_kind

    def _spec(self) -> LocalSpec:
        return self._from_parameters(LocalSpec)

    def _data(self, X: Any, y: Any, sample_weight: Any, groups: Any, **options: Any) -> Data:
        return regression_data(*learn_inputs(X), y, sample_weight, groups)

    def _statistic(self, name: str) -> Any:
        """These cost a pass over the rows, so they are found on first use."""
        model = self._fitted.model
        assert isinstance(model, LocalModel)
        with threads.single_blas:
            return self._shaped(getattr(model.fit, name))[()]

    @property
    def sigma_(self) -> Any:
        return self._statistic("sigma")

    @property
    def df_(self) -> Any:
        return self._statistic("effective_df")
