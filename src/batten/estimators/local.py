"""LocalRegression."""

from typing import Any

import numpy as np

from batten import threads
from batten.arrays import Array, Matrix, positive
from batten.basis.terms import MAX_TERMS
from batten.errors import InputError, collect_warnings, require_choice, require_count, require_number
from batten.estimators.base import Record
from batten.estimators.regressor import Regressor
from batten.estimators.validation import (
    Data,
    check_cv,
    check_seed,
    in_memory,
    is_auto,
    learn_inputs,
    regression_data,
)
from batten.linear.support import Region
from batten.local.fit import LocalFit
from batten.local.window import KERNELS, Window, are_precisions, term_count, trimmed_deviations, weight_unit
from batten.present.summary import Summary, statistics_of
from batten.rows import Chunk
from batten.selection.folds import Split, splits_of
from batten.selection.serial import warn_if_correlated
from batten.selection.windows import WindowSearch
from batten.tables import Section, Table, number


def _per_predictor(name: str, value: Any, d: int, also: str) -> Array:
    values = [value] * d if np.ndim(value) == 0 else list(value)
    if len(values) != d:
        raise InputError(f"{name} has {len(values)} values, but there are {d} numeric predictors.")
    return np.array([require_number(name, item, zero=False, also=also) for item in values])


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

    def _prepare(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Data:
        return regression_data(*learn_inputs(X), y, sample_weight, groups)

    def _window(self, X: Array, weights: Array | None) -> Window:
        """The window as given, or the one from which a search starts."""
        d, fixed = X.shape[1], self.bandwidth is not None
        kernel = require_choice("kernel", self.kernel or ("gaussian" if fixed else "tricube"), KERNELS)
        if fixed and not is_auto(self.bandwidth):
            return Window(kernel, None, _per_predictor("bandwidth", self.bandwidth, d, ' or "auto"'))
        if not (isinstance(self.scale, bool | np.bool_) or is_auto(self.scale)):
            scale = _per_predictor("scale", self.scale, d, ', True, False or "auto"')
        elif d > 1 and self.scale:
            scale = trimmed_deviations(X, None if weights is None else weights / weight_unit(weights))
        else:  # a power of two changes no digit, and keeps squared distances in range
            scale = np.full(d, np.ldexp(1.0, np.frexp(positive(np.max(np.ptp(X, axis=0))))[1] - 1))
        span = (
            1.0
            if fixed or is_auto(self.span)
            else require_number("span", self.span, zero=False, also=' or "auto"')
        )
        return Window(kernel, None if fixed else span, scale)

    def _start(self, data: Data) -> LocalFit:
        rows, alone = in_memory(data.rows, type(self).__name__).weighed(), data.schema.alone
        degree, d = require_count("degree", self.degree, 0), int((~alone).sum())
        if degree > 3:
            raise InputError(f"degree must be 0, 1, 2 or 3 for a local fit, not {degree}.")
        if not d:
            raise InputError(
                "A local fit needs a numeric or dated predictor. Use LinearRegression for categories alone."
            )
        if term_count(d, degree) > MAX_TERMS:
            raise InputError(
                f"Degree {degree} in {d} predictors has over {MAX_TERMS:,} terms. Use fewer of either."
            )
        X = np.array(rows.X, dtype=np.float64, order="C")
        precisions = are_precisions(rows.weights, self.weight_kind)
        window = self._window(X[:, ~alone] if alone.any() else X, None if precisions else rows.weights)
        weights = None if rows.weights is None else rows.weights.copy()
        tol = require_number("tol", self.tol, zero=True)
        dependent = data.grouped or (isinstance(self.cv, str) and self.cv == "blocked")
        return LocalFit(X, rows.y.copy(), weights, alone, window, degree, tol, None, precisions, dependent)

    def _splits(self, data: Data) -> list[Split] | None:
        if self.cv is None and not data.grouped:
            return None
        rows = in_memory(data.rows, type(self).__name__)
        kept = np.cumsum(rows.full_weights > 0) - 1
        splits = splits_of(rows, check_cv(self.cv, rows), check_seed(self.random_state))
        return [(kept[train], kept[test]) for train, test in splits]

    def _solve(self, data: Data) -> Record:
        start, robust = self._start(data), require_count("robust", self.robust, 0)
        sizes = is_auto(self.span if self.bandwidth is None else self.bandwidth)
        stretches = is_auto(self.scale) and len(start.window.scale) > 1
        if not (sizes or stretches):
            return Record(
                data.schema,
                data.targets,
                data.flat,
                start.refitted(start.window, robust) if robust else start,
            )
        start.survey.centre(True)  # refuses targets whose squares overflow
        splits = self._splits(data)
        search = WindowSearch(start, robust, splits)
        fit = start.refitted(search.run(sizes, stretches), robust)
        if splits is None:
            warn_if_correlated([smoother for stratum in fit.strata for smoother in stratum.smoothers])
        return Record(data.schema, data.targets, data.flat, fit, search.table())

    def _attributes(self) -> dict[str, Any]:
        window = self._record.fit.window
        if window.span is None:
            bandwidth = float(window.scale[0]) if len(set(window.scale)) == 1 else window.scale.copy()
            return {
                "span_": None,
                "bandwidth_": bandwidth,
                "scale_": None,
                "degree_": self._record.fit.degree,
            }
        scale = window.scale.copy() if len(set(window.scale)) > 1 else np.ones(len(window.scale))
        return {"span_": window.span, "bandwidth_": None, "scale_": scale, "degree_": self._record.fit.degree}

    @property
    def sigma_(self) -> Any:
        with threads.single_blas:
            return self._shaped(self._fitted.fit.sigma)[()]

    @property
    def df_(self) -> Any:
        return self._shaped(self._fitted.fit.effective_df)[()]

    def _standard_errors(self, X: Matrix) -> Array:
        return self._fitted.fit.standard_errors(X)

    def _interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        if kind == "simultaneous" and self._fitted.ladder is not None:
            level = 1 - (1 - level) / 2  # a search narrows the window just when the noise looks like a bump
        return self._fitted.fit.interval(X, level, kind, weights)

    def _gradient(self, X: Matrix) -> Array:
        return self._fitted.fit.gradient(X)

    def _extrapolating(self, X: Matrix) -> Array:
        fit = self._fitted.fit
        return Region.of(Chunk(fit.X, fit.y, fit.weights), fit.survey, whole=True).excludes(X) | ~fit.knows(X)

    @property
    def _ladder_metric(self) -> str:
        metric = super()._ladder_metric
        return metric if self._fitted.fit.trust is None else metric.replace("RMSE", "mean absolute error")

    def _title(self) -> str:
        return f"Local regression of {', '.join(self._record.targets)}"

    def summary(self) -> Summary:
        """The ladder of windows, the window in use, and the residual error."""
        fit = self._fitted.fit
        with collect_warnings() as raised:
            residuals = fit.predict(fit.X) - fit.y
            fit.warn_if_dependent()
        weights = np.ones(len(fit.y)) if fit.weights is None else fit.weights
        explained = 1 - weights @ residuals**2 / np.where(
            fit.survey.y_scatter > 0, fit.survey.y_scatter, np.nan
        )
        statistics = {
            "n": 0 * fit.sigma + len(fit.y),
            "df": fit.effective_df,
            "sigma": fit.sigma,
            "r_squared": explained,
        }
        size = ["span", self.span_] if self.span_ else ["bandwidth", self.bandwidth_]
        rows: list[list[Any]] = [
            size,
            ["local degree", fit.degree],
            ["effective degrees of freedom", fit.effective_df],
        ]
        rows += [["scales", self.scale_]] * bool(self.span_ and len(fit.window.scale) > 1)
        rows += [["residual sigma", fit.sigma], ["R-squared", explained]]
        if fit.trust is not None:
            rows.append(["rows rejected as outliers", (fit.trust == 0).sum(axis=0)])
        lines = [
            ["kernel", fit.window.kernel],
            *([name, ", ".join(map(number, np.ravel(value)))] for name, value in rows),
        ]
        body: list[Section] = [Table("Fit", [], lines, labels=2)]
        remarks = [str(warning) for warning in raised]
        if fit.alone.any():
            remarks.append("Each combination of categories is smoothed on its own.")
        title = f"{self._title()}, fitted to {len(fit.y):,} rows"
        return self._summary(title, body, remarks, statistics=statistics_of(statistics))
