"""The models whose terms the user gives: by a formula, or by a degree."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from batten.data.training import Data
from batten.errors import BattenError, BattenWarning, InputError, require_count, warn
from batten.losses.loss import Loss
from batten.models.fit import fit_design, titled
from batten.models.objective import Objective
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.rows import Chunk
from batten.selection.climbing import LadderSettings, explore
from batten.selection.designs import polynomial_design, polynomial_noun
from batten.selection.fold_updates import left_out_scores
from batten.selection.refit import corrected_residuals, outer_folds
from batten.selection.rule import Scores
from batten.selection.spec import Shortcut, Spec
from batten.terms.binding import bind
from batten.terms.expression import is_operation
from batten.terms.formula import Formula
from batten.terms.scale import VALUE
from batten.values import frozen

_MANY_ROWS = 100_000
"""From so many rows, keeping a spline's knots and penalties in every fold no longer flatters it."""

_ROWS_A_COLUMN = 10_000
"""From so many for each degree of freedom, the fit's own residuals give its error."""


@frozen
class FormulaSpec(Spec):
    objective: Objective
    formula: Formula

    @property
    def _is_smooth(self) -> bool:
        return any(call.function == "s" for call in self.formula.calls)

    @property
    def _has_shape(self) -> bool:
        return any(name == "shape" for call in self.formula.calls for name, _ in call.options)

    @property
    def streams(self) -> bool:
        return self.objective.streams

    @property
    def slow(self) -> bool:
        return self._is_smooth or self.objective.asked

    @property
    def scoring(self) -> Loss | None:
        return self.objective.scoring

    def for_a_fold(self, whole: Result | None) -> Spec:
        """The correlation of the noise enters the fit of least squares splines."""
        keeps = self._is_smooth and self.objective.is_least_squares
        return self if keeps else replace(self, objective=self.objective.for_a_fold())

    def shortcut(self, data: Data, cv: Any, seed: int, result: Result | None = None) -> Shortcut:
        fit = cache(lambda: result or self.fit(data))

        def scores() -> Scores | None:
            independent = self.objective.resolved_covariance(data) not in ("cluster", "HAC")
            if data.classes is not None or not self.objective.is_least_squares or self._has_shape:
                return None
            if self._is_smooth and not (independent and data.survey.n >= _MANY_ROWS):
                return None
            model = fit().model
            if (
                self._is_smooth
                and cv is None
                and not data.grouped
                and data.survey.n >= _ROWS_A_COLUMN * model.size
            ):
                method = "all rows' residuals, corrected for the fit's degrees of freedom"
                return corrected_residuals(model, data, model.size, seed, method)
            with suppress(BattenError):  # the refit loop explains it
                return left_out_scores(model, data.rows, outer_folds(data, cv, seed)[0])
            return None

        return Shortcut(fit, scores)

    def fit(self, data: Data) -> Result:
        if len(data.targets) == 1 and data.targets != (self.formula.target,):
            data = replace(data, targets=(self.formula.target,))
        for text in self.formula.idle:
            warn(
                BattenWarning(
                    f"- {text} removes a term that the formula lacks. For a difference, write I(a - b)."
                )
            )
        objective = replace(self.objective.on(data), asked=self.objective.asked or self._has_shape)
        objective.check(data)
        model = fit_design(data, bind(self.formula, data), objective, self.formula.scale)
        if objective.asked or data.classes is None:
            model = titled(model, "formula", objective.heading("formula"))
        else:
            model = titled(model, "formula", "Logistic model")
        facts = [("formula", " ".join(self.formula.text.split())), *model.facts]
        return Result.of(data, replace(model, facts=facts), remarks=self._remarks(model, data))

    def _remarks(self, model: TermModel, data: Data) -> tuple[str, ...]:
        target, scale = self.formula.target, self.formula.scale
        if not scale.is_curved:
            return ()
        if not self.objective.loss.squares:
            return (f"The coefficients and the loss are for {scale.label(target)}.",)
        advice = ""
        if (
            self.objective.is_least_squares
            and is_operation(scale.forward, "log", "log10", "log2")
            and scale.forward.children == (VALUE,)
        ):
            rows = data.rows.weighed() if isinstance(data.rows, Chunk) else data.survey.rows
            factor = np.average(rows.y[:, 0] / model.mean(rows.X)[:, 0], weights=rows.full_weights)
            advice = f" For the mean, multiply them by {factor:.4g}."  # Duan's smearing estimate
        return (
            f"Predictions undo {scale.label(target)} without a correction, so they estimate the median of {target}, "
            f"not its mean.{advice} The coefficients and the statistics of the fit are for {scale.label(target)}.",
        )


@frozen
class DegreeSpec(Spec):
    """A line or a polynomial under any loss. `kind` is the model's."""

    objective: Objective
    degree: int = 1
    fit_intercept: bool = True
    kind: str = "polynomial"

    def __post_init__(self) -> None:
        require_count("degree", self.degree, int(not self.fit_intercept))
        if self.objective.shape and not self.degree:
            raise InputError("shape has no meaning for degree 0, which is a constant. Raise the degree.")

    @property
    def streams(self) -> bool:
        return self.objective.streams

    @property
    def scoring(self) -> Loss | None:
        return self.objective.scoring

    def for_a_fold(self, whole: Result | None) -> Spec:
        return replace(self, objective=self.objective.for_a_fold())

    def fit(self, data: Data) -> Result:
        objective, degree, caps = self.objective.on(data), self.degree, np.ones(0, int)
        objective.check(data)
        if degree > 1:
            seen = explore(data.rows, data.schema.is_indicator, LadderSettings(degree), False)
            degree, caps = seen.top, seen.caps
        design = polynomial_design(data.schema, data.survey, caps, degree, self.fit_intercept)
        model = fit_design(data, design, objective)
        return Result.of(
            data, titled(model, self.kind, objective.heading(polynomial_noun(design, degree)), degree)
        )
