"""The questions that a `Fit` answers."""

from collections.abc import Mapping
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from batten import threads
from batten.answers import review
from batten.answers.anova import Anova, anova
from batten.answers.applicable import kept_fields
from batten.answers.classes import ClassScores, class_scores
from batten.answers.derive import CoefficientCovariance, Derived, coefficient_covariance, derive
from batten.answers.detection import DetectionLimits, detection_limits
from batten.answers.diagnostics import Diagnostics
from batten.answers.effects import CodedEffects, coded_effects
from batten.answers.explain import Explanation, explain
from batten.answers.importance import Importance, importance
from batten.answers.lack_of_fit import LackOfFit
from batten.answers.means import Contrasts, Means, contrasts, means
from batten.answers.optimum import GOALS, Optimum, optimum
from batten.answers.readings import METHODS, Inverted, invert
from batten.answers.recovery import Recovery, recovery
from batten.answers.slopes import Slopes, slopes
from batten.answers.standard_curve import StandardCurve
from batten.answers.trend import Trend
from batten.api.using import FittedModel, Method, result_of
from batten.arrays import Array
from batten.data.untidy import spread
from batten.errors import InputError, require_choice, require_count, require_fraction, require_number
from batten.models.result import Result

if TYPE_CHECKING:
    from batten.answers.versus import Versus


def _numbers(name: str, values: Any, n: int | None = None) -> Array:
    """With `n`, one number above 0, or one for each of so many readings."""
    try:
        found = np.ravel(np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers. Convert them.") from None
    if n is not None and (len(found) not in (1, n) or not (np.isfinite(found) & (found > 0)).all()):
        raise InputError(f"{name} must be one number above 0, or one for each of the {n:,} readings.")
    return found if n is None else np.broadcast_to(found, n)


def _asked(method: Method) -> Method:
    """The answer's `to_frame` then gives the library that the model was fitted with."""

    @wraps(method)
    def ask(self: "Answering", *arguments: Any, **options: Any) -> Any:
        with threads.single_blas:
            answer = method(self, *arguments, **options)
        return answer.fitted_with(self._result.library)

    return cast(Method, ask)


class Answering(FittedModel):
    """Each answer prints as text, and has `to_dict`. One that does not apply raises an error that says why."""

    def _with_error(self) -> Result:
        raise NotImplementedError

    def _reviewed(self) -> Result:
        if self._origin is not None:
            self._result = self._origin.reviewed(self._result)
        return self._result

    @_asked
    def invert(
        self,
        readings: Any,
        *,
        replicates: Any = 1,
        level: float = 0.95,
        method: str = "inversion",
        between: Any = None,
        sample_weight: Any = None,
    ) -> Inverted:
        """`estimate`, `lower`, `upper` and `flag` for each reading, which is the mean of so many `replicates`.

        Unlike `inverse_predict`, it flags a reading that is out of range, undetected or ambiguous, and goes on.
        The limits invert the prediction band, or with "wald" are symmetric.
        """
        values, ends = (
            _numbers("readings", readings),
            None if between is None else _numbers("between", between),
        )
        if ends is not None and len(ends) != 2:
            raise InputError(f"between must be a pair of values of the input, not {between!r}.")
        n = len(values)
        weights = np.full(n, np.nan) if sample_weight is None else _numbers("sample_weight", sample_weight, n)
        settings = require_fraction("level", level), require_choice("method", method, METHODS)
        curve = StandardCurve.of(self._result, "invert", between=ends)
        return invert(curve, values, _numbers("replicates", replicates, n), weights, *settings)

    @_asked
    def recovery(self) -> Recovery:
        """Each standard's mean reading, read back through the curve, as a share of its nominal value."""
        return recovery(StandardCurve.of(self._result, "recovery"))

    @_asked
    def detection_limits(self, alpha: float = 0.01, *, k: float = 3, replicates: int = 1) -> DetectionLimits:
        """The `decision`, `detection` and `quantification` limits of DIN 32645, in the input's units."""
        if require_fraction("alpha", alpha) >= 0.5:
            raise InputError(
                f"alpha is the chance of a false positive, so it must be below 0.5, not {alpha:g}."
            )
        settings = require_number("k", k, zero=False), require_count("replicates", replicates, 1)
        return detection_limits(StandardCurve.of(self._result, "detection_limits"), alpha, *settings)

    @_asked
    def coefficient_covariance(self) -> CoefficientCovariance:
        """The coefficients' `names`, and their covariance `matrix` in the user's units."""
        return coefficient_covariance(self._result)

    @_asked
    def derive(self, expression: str, level: float = 0.95) -> Derived:
        """A function of the coefficients, such as "log(2)/k", with its `std_error`, `low` and `high`.

        Write an odd name in backticks. The expression is read by batten's own parser, and cannot run code.
        """
        return derive(self._result, expression, require_fraction("level", level))

    @_asked
    def versus(self, other: FittedModel) -> "Versus":
        """Compare two fits of the same rows by AICc, and by a test where one is a special case of the other."""
        from batten.answers.versus import versus

        if not isinstance(other, FittedModel):
            raise InputError(
                f"versus takes one fitted model, not {type(other).__name__}. Of groups, pick one in models."
            )
        with threads.single_blas:
            return versus(self._result, result_of(other))

    @_asked
    def anova(self) -> Anova:
        """Each term's sequential sum of squares and F test, and its test given the other terms."""
        return anova(self._result)

    @_asked
    def lack_of_fit(self) -> LackOfFit:
        """Test the model against the pure error of replicates, which is taken within blocks and groups."""
        return review.lack_of_fit(self._reviewed())

    @_asked
    def coded_effects(self, level: float = 0.95) -> CodedEffects:
        """A polynomial's coefficients with each factor running from −1 to 1, and centred on the design."""
        if kept := kept_fields(self._result, "coded_effects", require_fraction("level", level)):
            return CodedEffects.from_dict(kept)
        return coded_effects(self._result, level)

    @_asked
    def optimum(self, goal: str = "max", level: float = 0.95) -> Optimum:
        """The setting inside the region tried with the highest prediction, or for "min" the lowest."""
        kept = kept_fields(self._result, "optimum", require_fraction("level", level)) or {}
        if require_choice("goal", goal, GOALS) in kept:
            return Optimum.from_dict(kept[goal])
        return optimum(self._result, goal, level)

    @_asked
    def means(self, category: str, at: Mapping[str, Any] | None = None, *, level: float = 0.95) -> Means:
        """The mean at each level, with other categories averaged evenly and numbers at their means, or `at` values."""
        return means(self._reviewed(), category, at, require_fraction("level", level))

    @_asked
    def contrasts(
        self, category: str, at: Mapping[str, Any] | None = None, *, level: float = 0.95
    ) -> Contrasts:
        """Each pair of `means`, first minus second, with Tukey's adjustment."""
        return contrasts(self._reviewed(), category, at, require_fraction("level", level))

    @_asked
    def slopes(self, at: Mapping[str, Any] | None = None, *, level: float = 0.95) -> Slopes:
        """Each numeric input's slope, averaged over the rows, with any inputs in `at` held at those values."""
        if at is None and (kept := kept_fields(self._result, "slopes", require_fraction("level", level))):
            return Slopes.from_kept(self._result.review.answers["slopes"].shown[0], kept, level)
        rows = self._origin.encoded_rows(self._result) if self._origin else None
        return slopes(self._result, at, require_fraction("level", level), rows)

    @_asked
    def explain(self, rows: Any) -> Explanation:
        """For each row, a `baseline` and what each input adds to it.

        They sum to the prediction, or to its logarithm or log odds where the model has that link.
        """
        inputs, usable = self._usable(rows)
        found = explain(self._reviewed(), inputs)
        if usable is None:
            return found
        columns = {
            k: spread(v, usable, np.nan if v.dtype.kind == "f" else None) for k, v in found.columns.items()
        }
        return replace(found, columns=columns)

    @_asked
    def importance(self) -> Importance:
        """A dict of the rise in error from refitting without each input, or each group of near copies."""
        kept = kept_fields(self._result, "importance")
        return Importance.of(self._result, kept) if kept else importance(self._result)

    @_asked
    def trend(self, level: float = 0.95) -> Trend:
        """The slope per year, with an interval that allows for autocorrelation, and any plain seasons."""
        return review.trend(self._reviewed(), require_fraction("level", level))

    @_asked
    def held_out(self) -> ClassScores:
        """A classifier's log loss, AUC, confusion table and calibration, from the folds that gave `error`."""
        return class_scores(self._with_error())

    @_asked
    def diagnostics(self) -> Diagnostics:
        """Influential rows, changing noise, autocorrelation and lack of fit. A sound fit has none."""
        return review.diagnostics(self._reviewed())
