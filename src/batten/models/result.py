"""Everything that a fit learnt."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array, Matrix, dense
from batten.data.schema import Column, Schema
from batten.data.training import Data
from batten.linear.combinations import Axis, Combinations
from batten.losses.squared import LogLink
from batten.models.base import METRICS, Model
from batten.models.held_classes import HeldClasses
from batten.models.spread import Spread, spread_of_residuals
from batten.records import stored
from batten.tables import number
from batten.values import frozen

_FEWEST_ROWS = 20
LEAST_SHARE = 0.01
"""A power law of positive rows stays positive, so under additive noise its limits stop at this share of it."""


@stored("assessment", "metric estimate low high level baseline method n_models")
@dataclass(frozen=True)
class Assessment:
    """The error to expect on new rows like these.

    metric : "rmse" in the target's units, "relative_rmse" for several targets, "error_rate", or a loss's own
    estimate, low, high : the error, and its interval at `level`
    baseline : the error of a constant: the mean, or the commonest class
    method : how it was measured, in words
    n_models : how many models the interval allows for, on a holdout
    """

    metric: str
    estimate: float
    low: float
    high: float
    level: float
    baseline: float
    method: str
    n_models: int = 1

    def __float__(self) -> float:
        return self.estimate

    def __str__(self) -> str:
        estimate, low, high, baseline = (
            number(x, 4) for x in (self.estimate, self.low, self.high, self.baseline)
        )
        return (
            f"{METRICS[self.metric]} {estimate} ({100 * self.level:g}% interval {low} to {high}), by {self.method}. "
            f"A constant gives {baseline}."
        )


@stored("known_errors", "value df p_value inflation scaled of_inputs bars")
@frozen
class KnownErrors:
    """χ² on `df`. If the standard errors were `scaled` to the known ones, those were first multiplied by `inflation`.

    Where there are errors `of_inputs` too, `bars` has those of X and then y for each row that the model keeps.
    """

    value: float
    df: float
    p_value: float
    inflation: float = 1.0
    scaled: bool = True
    of_inputs: bool = False
    bars: Array | None = None


@stored("candidate", "description size error standard_error chosen")
@dataclass(frozen=True)
class CandidateRow:
    """One model that a search tried, with its cross-validated error."""

    description: str
    size: float
    error: float
    standard_error: float
    chosen: bool = False


@stored(
    "result",
    "schema targets flat classes model ladder candidates ladder_of_degrees wider error warnings remarks "
    "held_classes review "
    "descent running provenance judged_by spread shortest small_print known derived alternatives widening",
)
@frozen
class Result:
    """Everything that a fit learnt.

    ladder : the degrees, penalties or windows tried, as the estimators' `ladder_`
    candidates, ladder_of_degrees : the kinds of model tried, and the ladder of a polynomial that lost
    alternatives : the other models that trade length for error, shortest first
    judged_by : what the candidates' errors measure, if not what the ladder's do
    spread : how held-out rows scattered, which gives the prediction intervals after a search
    shortest : beside a model that is no short equation, the best one, and by what share its error is greater
    wider : a more flexible model, whose band covers what the choice of `model` may have missed
    widening : the factor in that band for what unused inputs might add to one row. In a mean over rows they cancel.
    remarks : sentences for the summary about how the model was chosen
    small_print : those that only the summary's details show
    held_classes : how a classifier did on the held-out rows that gave `error`
    review : the diagnostics and other answers that were found while every row was at hand
    known : how the rows' known standard deviations compare with the residuals
    derived : the expressions of the coefficients that the user asked for, by name
    beaten : the searches that the folds of the error need not repeat. No file holds them.
    descent, running : an iterative solver's history, and what `partial_fit` carries on from
    """

    schema: Schema
    targets: tuple[str, ...]
    flat: bool
    classes: Array | None
    model: Model
    ladder: Array | None = None
    candidates: tuple[CandidateRow, ...] = ()
    ladder_of_degrees: Array | None = None
    wider: Model | None = None
    error: Assessment | None = None
    warnings: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    descent: Any = None
    running: Any = None
    provenance: dict[str, Any] = field(default_factory=dict)
    judged_by: str = ""
    spread: Spread | None = None
    shortest: tuple[Model, float] | None = None
    held_classes: HeldClasses | None = None
    review: Any = None
    widening: float = 1.0
    small_print: tuple[str, ...] = ()
    known: KnownErrors | None = None
    derived: dict[str, str] = field(default_factory=dict)
    alternatives: tuple[CandidateRow, ...] = ()
    beaten: frozenset[str] = frozenset()

    @staticmethod
    def of(data: Data, model: Model, **rest: Any) -> "Result":
        return Result(data.schema, data.targets, data.flat, data.classes, model, **rest)

    @property
    def library(self) -> str | None:
        """That of the frame that was fitted."""
        library: str | None = (self.provenance.get("call") or {}).get("library")
        return library

    @property
    def outputs(self) -> Sequence[str]:
        """The left-hand sides of the equations."""
        if self.classes is None:
            return self.targets
        return ["score"] if len(self.classes) <= 2 else [f"score of {label}" for label in self.classes]

    @property
    def tried(self) -> Sequence[CandidateRow]:
        """The candidates, or else the ladder's rungs, or else the model alone."""
        if self.candidates or self.ladder is None:
            only = CandidateRow(
                self.model.title(", ".join(self.targets)), self.model.size, np.nan, np.nan, True
            )
            return self.candidates or (only,)
        rungs = [dict(zip(self.ladder.dtype.names or (), row, strict=True)) for row in self.ladder.tolist()]
        return [
            CandidateRow(
                ", ".join(
                    f"{key} {np.round(rung[key], 6)}"
                    for key in ("degree", "alpha", "span", "bandwidth")
                    if key in rung
                ),
                rung.get("terms", rung.get("df", np.nan)),
                rung["cv_error"],
                rung["cv_se"],
                rung["chosen"],
            )
            for rung in rungs
        ]

    @cached_property
    def scatter(self) -> Spread | None:
        """What gives the prediction intervals in place of the normal theory. A fit never waits for it."""
        return self.spread or spread_of_residuals(self.model)

    @cached_property
    def used_places(self) -> list[tuple[Column, slice]]:
        """The columns that the model reads, each with its columns of X."""
        unused, predictors = self.model.survey.unused, self.model.predictors
        read = {name for own in predictors for name in own.design.used}
        return [
            (column, place)
            for column, place in self.schema.places.values()
            if place.stop > place.start
            and not (unused is not None and unused[place].all())
            and (column.name in read or not predictors)
        ]

    @cached_property
    def combinations(self) -> Combinations:
        """Those of the inputs that the training rows never had."""
        rows, survey = self.model.rows, self.model.survey
        if not len(rows) or self.schema.count == 1:
            return (survey.outline and survey.outline.combinations) or Combinations()
        inputs = [Axis(at.start, at.stop, c.baseline) if c.levels else at.start for c, at in self.used_places]
        return Combinations.of(rows.X, inputs, len(rows) == survey.n)

    def extrapolating(self, X: Matrix) -> Array:
        """Flag the rows outside the model's region, or at a combination that no training row had."""
        flags = self.model.extrapolating(X)
        return flags | self.combinations.excludes(dense(X)) if self.combinations.tables else flags

    @property
    def stops_at_zero(self) -> bool:
        """After a search, a target that comes near 0 and was never below it gets no limit below it."""
        survey, searched = self.model.survey, self.schema.filling is not None and self.classes is None
        return bool(searched and survey.n >= _FEWEST_ROWS and 0 <= survey.y_low[0] <= survey.y_high[0] / 4)

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        """The band of `wider` serves for the mean. Any limits are stretched to hold the model's own prediction."""
        model = self.model
        if kind == "prediction" and self.scatter is not None:
            limits = self.scatter.limits(model, X, level, weights)[:, :, None]
        elif kind != "prediction" and self.wider is not None:
            limits = self.wider.interval(X, level, kind, weights)
        else:
            limits = model.interval(X, level, kind, weights)
            if kind != "prediction":
                return limits
        own = model.mean(X)
        if isinstance(model.loss, LogLink) and model.survey.y_low[0] > 0:
            limits = np.maximum(limits, LEAST_SHARE * own[:, None])
        return np.stack([np.minimum(limits[:, 0], own), np.maximum(limits[:, 1], own)], axis=1)

    @property
    def on_numbers(self) -> "Result":
        """The result for the probability of the second class, of a classifier of two."""
        if self.classes is None or len(self.classes) != 2 or not self.model.has_probabilities:
            return self
        return replace(self, model=replace(self.model, classes=None), classes=None)  # type: ignore[type-var]
