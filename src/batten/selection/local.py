"""The Spec of a local regression."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batten.arrays import Array, positive
from batten.basis.terms import MAX_TERMS
from batten.data.checks import check_seed, is_auto
from batten.data.training import Data, in_memory
from batten.errors import InputError, require_choice, require_count, require_number
from batten.local.fit import LocalFit
from batten.local.window import KERNELS, Window, are_precisions, term_count, trimmed_deviations, weight_unit
from batten.models.local import LocalModel
from batten.models.result import Result, Spec
from batten.selection.folds import Split, check_cv, inner_cv, is_blocked, splits_of
from batten.selection.serial import warn_if_correlated
from batten.selection.windows import WindowSearch


def _per_predictor(name: str, value: Any, d: int, also: str) -> Array:
    values = [value] * d if np.ndim(value) == 0 else list(value)
    if len(values) != d:
        raise InputError(f"{name} has {len(values)} values, but there are {d} numeric predictors.")
    return np.array([require_number(name, item, zero=False, also=also) for item in values])


@dataclass(frozen=True)
class LocalSpec(Spec):
    span: Any = "auto"
    bandwidth: Any = None
    degree: int = 1
    kernel: str | None = None
    robust: int = 0
    scale: Any = True
    tol: float = 0.0
    cv: Any = None
    random_state: Any = 0
    weight_kind: str = "auto"

    def for_a_fold(self, whole: Result | None) -> Spec:
        return replace(self, cv=inner_cv(self.cv))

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
        rows, is_indicator = in_memory(data.rows, "LocalRegression").weighed(), data.schema.is_indicator
        degree, d = require_count("degree", self.degree, 0), int((~is_indicator).sum())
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
        window = self._window(
            X[:, ~is_indicator] if is_indicator.any() else X, None if precisions else rows.weights
        )
        weights = None if rows.weights is None else rows.weights.copy()
        tol = require_number("tol", self.tol, zero=True)
        dependent = data.grouped or is_blocked(self.cv)
        return LocalFit(
            X, rows.y.copy(), weights, is_indicator, window, degree, tol, None, precisions, dependent
        )

    def _splits(self, data: Data) -> list[Split] | None:
        if self.cv is None and not data.grouped:
            return None
        rows = in_memory(data.rows, "LocalRegression")
        kept = np.cumsum(rows.full_weights > 0) - 1
        splits = splits_of(rows, check_cv(self.cv, rows), check_seed(self.random_state))
        return [(kept[train], kept[test]) for train, test in splits]

    def fit(self, data: Data) -> Result:
        start, robust = self._start(data), require_count("robust", self.robust, 0)
        sizes = is_auto(self.span if self.bandwidth is None else self.bandwidth)
        stretches = is_auto(self.scale) and len(start.window.scale) > 1
        if not (sizes or stretches):
            return Result.of(data, LocalModel(start.refitted(start.window, robust) if robust else start))
        start.survey.centre(True)  # refuses targets whose squares overflow
        splits = self._splits(data)
        search = WindowSearch(start, robust, splits)
        fit = start.refitted(search.run(sizes, stretches), robust)
        if splits is None:
            warn_if_correlated([smoother for stratum in fit.strata for smoother in stratum.smoothers])
        return Result.of(data, LocalModel(fit, searched=True), ladder=search.table())
