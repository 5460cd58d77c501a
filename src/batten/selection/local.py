"""The Spec of a local regression."""

from dataclasses import field, replace
from typing import Any

import numpy as np

from batten.arrays import Array, positive
from batten.basis.terms import MAX_TERMS
from batten.data.checks import check_seed, is_auto
from batten.data.training import Data, in_memory
from batten.errors import InputError, collect_warnings, require_choice, require_count, require_number, warn
from batten.linear.sandwich import resolve_covariance
from batten.local.fit import LocalFit
from batten.local.window import KERNELS, Window, are_precisions, term_count, trimmed_deviations, weight_unit
from batten.losses.loss import Loss
from batten.losses.squared import SQUARED
from batten.models.local import LocalModel
from batten.models.objective import Objective
from batten.models.result import Result
from batten.selection.folds import Split, check_cv, inner_cv, is_blocked, splits_of
from batten.selection.serial import warn_if_correlated
from batten.selection.spec import Spec
from batten.selection.windows import WindowSearch
from batten.values import frozen
from batten.wording import option

_ROBUST_PASSES = 3
_MOST_TURNS, _SEARCHING_TURNS = 25, (0, 4)

_REACH = 8.0
"""How far a local log odds, or log mean, may lie from a constant's. A window of one class would take it to infinity."""


def _per_predictor(name: str, value: Any, d: int, also: str) -> Array:
    values = [value] * d if np.ndim(value) == 0 else list(value)
    if len(values) != d:
        raise InputError(f"{name} has {len(values)} values, but there are {d} numeric predictors.")
    return np.array([require_number(name, item, zero=False, also=also) for item in values])


@frozen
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
    objective: Objective = field(default_factory=Objective)

    def __post_init__(self) -> None:
        objective, smooth = self.objective, option("model", "smooth")
        if objective.shape:
            raise InputError(
                f"Each point of a local fit is fitted alone, so no shape can bind them. Use {smooth}."
            )
        if objective.loss.covariances is None:
            raise InputError(
                f"Each point of a local fit has its own weights, so no largest miss is common to them. Use {smooth}."
            )
        if objective.covariance not in ("auto", "classical"):
            raise InputError(
                f"A local fit has no coefficients for {option('covariance', objective.covariance)} to be "
                f"about. Use {smooth}."
            )

    @property
    def scoring(self) -> Loss | None:
        return self.objective.scoring

    @property
    def slow(self) -> bool:
        return self.objective.asked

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
        covariance = resolve_covariance(self.objective.covariance, data.grouped, is_blocked(self.cv))
        noise = dependent, covariance, None if rows.groups is None else rows.groups.copy(), data.time
        return LocalFit(
            X, rows.y.copy(), weights, is_indicator, window, degree, tol, None, precisions, *noise
        )

    def _splits(self, data: Data) -> list[Split] | None:
        if self.cv is None and not data.grouped:
            return None
        rows = in_memory(data.rows, "LocalRegression")
        kept = np.cumsum(rows.full_weights > 0) - 1
        splits = splits_of(rows, check_cv(self.cv, rows), check_seed(self.random_state))
        return [(kept[train], kept[test]) for train, test in splits]

    def fit(self, data: Data) -> Result:
        objective = self.objective.on(data)
        if objective.loss == SQUARED:
            return self._least_squares(data)
        if objective.loss.outputs > 1:
            raise InputError(
                "A local fit follows one probability, and three or more classes need several that add up to 1. Use "
                f"{option('model', 'smooth')}."
            )
        objective.check(data)
        if not objective.loss.has_scale:
            return self._by_local_scoring(data, objective.loss)
        result = replace(self, robust=self.robust or _ROBUST_PASSES)._least_squares(data)
        return replace(result, model=replace(result.model, loss=objective.loss))  # type: ignore[type-var]

    def _by_local_scoring(self, data: Data, loss: Loss) -> Result:
        """Smooth the working response until the fit settles (Hastie and Tibshirani). The window is chosen twice."""
        rows = in_memory(data.rows, "A local fit").weighed()
        y, spec = (
            rows.y[:, 0],
            replace(
                self, weight_kind="precisions", objective=Objective(covariance=self.objective.covariance)
            ),
        )
        level = float(loss.link.to(np.array([loss.centre(y, rows.full_weights)]))[0])
        if loss.link.bends and not np.isfinite(level):
            raise InputError(
                f"The target is {y[0]:g} in every row, so {loss.setting} has nothing to fit. Check the target."
            )
        eta, reach = np.full(len(y), level), _REACH if loss.link.bends else np.inf
        for turn in range(_MOST_TURNS):
            z, w = (
                loss.working_response(eta, y, rows.weights)
                if turn or loss.link.bends
                else (y, rows.full_weights)
            )
            z = np.clip(z, level - 2 * reach, level + 2 * reach)
            working = replace(
                data, rows=replace(rows, y=z[:, None], weights=w).renumbered(), classes=None, places=None
            )
            if turn in _SEARCHING_TURNS:
                with collect_warnings() as raised:
                    result = spec._least_squares(working)
                assert isinstance(result.model, LocalModel)
                model = result.model
            else:
                model = replace(model, fit=replace(spec._start(working), window=model.fit.window))
            step = np.clip(model.fit.predict(rows.X)[:, 0], level - reach, level + reach) - eta
            # A loss without a Hessian sends the fit to and fro, so its steps shrink.
            eta = eta + (step if loss.link.bends else step / np.sqrt(max(turn - _SEARCHING_TURNS[-1], 1)))
            if turn > _SEARCHING_TURNS[-1] and np.abs(step).max() < 1e-4 * eta.std():
                break
        for warning in raised:
            warn(warning)
        model = replace(model, loss=loss, classes=data.classes, observed=np.c_[y, rows.full_weights])
        return Result.of(data, model, ladder=result.ladder, judged_by="RMSE of the working response")

    def _least_squares(self, data: Data) -> Result:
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
