"""Rank the catalogue of named curves on one input, with or without a category."""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from batten.arrays import Array, Matrix
from batten.curves.catalogue import find_entry
from batten.curves.diagnosis import Undetermined, doubts
from batten.curves.limits import Limits
from batten.curves.marquardt import FULL
from batten.curves.named import ordered_residuals, tidied
from batten.curves.ranking import CurveFit, judge, line_score, rank, refit
from batten.curves.reading import TypedCurve
from batten.curves.scatter import Points
from batten.data.training import Data
from batten.errors import BattenError, BattenWarning, InputError, SelectionWarning, collect_warnings, warn
from batten.linalg.survey import spread_out
from batten.losses.family import ExponentialFamily
from batten.losses.loss import Loss
from batten.losses.squared import SQUARED
from batten.models.curve import CurveModel
from batten.models.curve_fit import (
    MOST_RANKED_LEVELS,
    axes,
    curve_rows,
    entry_title,
    fit_named,
    fit_typed,
    named_model,
    require_axes,
    scatter_of,
)
from batten.models.curve_loss import CurveUnderLoss, require_shape
from batten.models.curve_rows import on_all_rows
from batten.models.fitted import as_classifier
from batten.models.objective import Objective
from batten.models.result import CandidateRow, Result
from batten.rows import Chunk
from batten.selection.likely import for_least_squares
from batten.selection.refit import corrected_residuals
from batten.selection.rule import Scores
from batten.selection.sample import Sample, sample_rows
from batten.selection.spec import Shortcut, Spec
from batten.terms.inputs import Inputs
from batten.values import frozen, frozen_object
from batten.wording import option

_ROWS_A_PARAMETER = 10_000
RANKED_ROWS = 4000
"""The curves are compared on a sample of at most so many rows."""


@frozen_object
class RankedCurve:
    """A rough fit of one named curve to the rows of `data` at `sample`.

    `error` is the weighted RMS of the sample's leave-one-out misses. `score` adds BIC's charge for the size.
    """

    data: Data
    sample: Array
    trial: CurveFit

    @property
    def description(self) -> str:
        return entry_title(self.trial.entry, self.trial.solution)

    @property
    def size(self) -> int:
        return len(self.trial.solution.values) if self.trial.solution else 0

    @property
    def error(self) -> float:
        return self.trial.error

    @property
    def score(self) -> float:
        return self.trial.score

    @property
    def noise_share(self) -> float:
        """The share of the target's variance that the fit leaves."""
        assert self.trial.solution is not None
        return self.trial.solution.rss / self.trial.solution.problem.scatter

    def predict(self, X: Matrix) -> Array:
        """The rough fit's value at each row, which is not finite outside the curve's domain."""
        solution, table = self.trial.solution, Inputs(self.data.schema, X)
        assert solution is not None
        number = require_axes(self.data.schema)[0].name
        inputs = {key: table[number if key == "x" else key] for key in solution.problem.inputs}
        return solution.problem.form.value(inputs, solution.parameters)[0]

    @cached_property
    def left_out(self) -> Array:
        """Each row's prediction by the fit without it, to first order."""
        solution, rows = self.trial.solution, curve_rows(self.data)
        assert solution is not None
        predicted = self.predict(rows.X) if len(self.sample) < len(rows) else np.empty(len(rows))
        problem = solution.problem
        predicted[self.sample] = problem.y - solution.left_out() / problem.weigh(np.ones(problem.n))
        return predicted

    def candidate(self, chosen: bool = False) -> CandidateRow:
        solution = self.trial.solution
        assert solution is not None
        squares = np.square(solution.left_out())
        spread = squares.std() / math.sqrt(len(squares)) / (2 * squares.mean()) if squares.any() else 0.0
        return CandidateRow(self.description, self.size, self.error, float(self.error * spread), chosen)

    @cached_property
    def polished(self) -> CurveFit:
        """The exact fit to every row, judged afresh."""
        entry, scatter = self.trial.entry, scatter_of(self.data.schema, curve_rows(self.data))
        solution = refit(self.trial, scatter, FULL)
        if solution is not None and not solution.converged:
            return CurveFit(entry, solution, "it did not converge")
        trial = judge(entry, solution and tidied(entry, scatter, solution))
        if not trial.flaw and trial.solution is not None and doubts(trial.solution, entry):
            return replace(trial, flaw="the data do not determine its parameters", score=math.inf)
        return trial

    def model(self, covariance: str = "classical") -> CurveModel | None:
        """The exact fit to every row, or None if that shows a flaw. `covariance` is resolved."""
        trial = self.polished
        if trial.flaw or trial.solution is None:
            return None
        return named_model(self.data, trial.entry, trial.solution, covariance)


def _sample(rows: Chunk, scatter: Points) -> Array:
    """Rows of positive weight: all of them, or an even spread along the input with both ends."""
    kept = np.flatnonzero(rows.full_weights > 0)
    if len(kept) <= RANKED_ROWS:
        return kept
    order = np.argsort(scatter.x, kind="stable")
    return kept[np.union1d(order[spread_out(len(kept), RANKED_ROWS)], order[[0, -1]])]


def _trials(
    data: Data, earlier: Iterable[RankedCurve] | None = None, without: Container[str] = ()
) -> list[RankedCurve]:
    rows = curve_rows(data)
    scatter = scatter_of(data.schema, rows)
    sample = _sample(rows, scatter)
    if len(sample) < len(scatter.x):
        scatter = scatter_of(data.schema, rows.take(sample))
    trials = rank(scatter, None if earlier is None else [curve.trial for curve in earlier], without)
    return [RankedCurve(data, sample, trial) for trial in trials]


def rank_curves(
    data: Data, earlier: Iterable[RankedCurve] | None = None, without: Container[str] = ()
) -> list[RankedCurve]:
    """The curves that the data support, the best first. There are none for data that no named curve takes.

    With `earlier`, from other rows under the same schema, only those curves are tried, each from where it stood.
    Those named in `without` are never tried.
    """
    if (
        data.classes is not None
        or len(data.targets) != 1
        or not isinstance(data.rows, Chunk)
        or not axes(data.schema, MOST_RANKED_LEVELS)
    ):
        return []
    return [curve for curve in _trials(data, earlier, without) if not curve.trial.flaw]


def _leaves_pattern(trial: CurveFit) -> bool:
    """Whether neighbouring residuals are far more alike than noise would make them."""
    assert trial.solution is not None
    residuals, problem = ordered_residuals(trial.solution), trial.solution.problem
    if trial.solution.rss <= 1e-20 * problem.energy:
        return False
    return bool(
        residuals[1:] @ residuals[:-1] > max(3 / math.sqrt(len(residuals)), 0.2) * (residuals @ residuals)
    )


class NoCurveError(InputError):
    """The data support none of the named curves."""


def best_curve(data: Data, covariance: str) -> Result:
    tried = _trials(data)
    ranked = [curve for curve in tried if not curve.trial.flaw]
    best = None
    for curve in ranked:  # a sample may misorder close rivals, so each of those meets every row
        if best is not None and (len(curve.sample) < RANKED_ROWS or curve.score > best.score + 12):
            break
        if curve.polished.score < (best.polished.score if best else math.inf):
            best = curve
    if best is None or (model := best.model(covariance)) is None:
        reasons = "; ".join(f"{c.trial.entry.name}: {c.trial.flaw or c.polished.flaw}" for c in tried[:3])
        raise NoCurveError(
            f"The data support none of the named curves ({reasons}; and so on). "
            f"Without {option('model')}, batten searches other kinds too. Or name a curve to see its fit."
        )
    kept = [curve for curve in ranked if curve.score >= best.score or not curve.polished.flaw]
    if _leaves_pattern(best.polished):
        warn(
            SelectionWarning(
                f"Even the best named curve, {best.description}, leaves a pattern in its residuals, so its "
                "intervals are too narrow. A smooth model may follow the data better."
            )
        )
    if line_score(scatter_of(data.schema, curve_rows(data).take(best.sample))) <= best.score:
        warn(SelectionWarning(f"A straight line fits as well as the best named curve, {best.description}."))
    remarks = [
        f"{best.description} is the best of the {len(kept)} named curves that the data support, by "
        "leave-one-out error with a charge for each parameter."
    ]
    if rivals := [curve.description for curve in kept if curve is not best and curve.score < best.score + 4]:
        remarks.append(
            f"The data hardly tell it from {', '.join(rivals)}, which may differ beyond their range."
        )
    candidates = tuple(curve.candidate(curve is best) for curve in kept)
    return Result.of(
        data,
        model,
        candidates=candidates,
        remarks=tuple(remarks),
        judged_by=f"leave-one-out RMSE of {data.targets[0]}",
    )


def under_objective(
    objective: Objective, data: Data, starts: Sequence[CurveModel], searched: bool = True
) -> CurveModel:
    """The curve of some least squares fits, under any loss and shape."""
    if objective.loss.outputs > 1:
        raise InputError(
            "A curve is one probability, and three or more classes need several. Fit one class against the rest, or "
            f"use {option('model', 'smooth')}."
        )
    model = (
        starts[0]
        if objective.loss == SQUARED
        else CurveUnderLoss.of(objective, data, starts, searched).model()
    )
    require_shape(model, objective.shape)
    return as_classifier(model, data)


def _sampled(data: Data) -> Data:
    return replace(data, rows=sample_rows(data).renumbered())


@frozen
class CurveSpec(Spec):
    """The curve that `curve` names or spells out. In a fold it starts from the `whole` fit."""

    objective: Objective
    curve: str | TypedCurve
    start: Any = None
    bounds: Any = None
    fixed: Any = None
    shared: Any = None
    whole: CurveModel | None = None

    def __post_init__(self) -> None:
        _ = self.limits
        if not find_entry(self.curve):
            TypedCurve.read(self.curve)

    @cached_property
    def limits(self) -> Limits:
        return Limits.of(self.start, self.bounds, self.fixed, self.shared)

    @property
    def streams(self) -> bool:
        return self.objective.streams

    @property
    def slow(self) -> bool:
        return self.objective.asked

    @property
    def scoring(self) -> Loss | None:
        return self.objective.scoring

    def for_a_fold(self, whole: Result | None) -> Spec:
        model = whole.model if whole and isinstance(whole.model, CurveModel) else None
        return replace(self, objective=replace(self.objective.for_a_fold(), shape=None), whole=model)

    def shortcut(self, data: Data, cv: Any, seed: int, result: Result | None = None) -> Shortcut:
        """Where the rows far outnumber the parameters, the fit's own residuals give its error."""
        fit = cache(lambda: result or self.fit(data))

        def scores() -> Scores | None:
            plain = self.objective.on(data).is_least_squares and cv is None and not data.grouped
            if not plain or data.survey.n < _ROWS_A_PARAMETER * (model := fit().model).size:
                return None
            method = "all rows' residuals, corrected for the fit's degrees of freedom"
            return corrected_residuals(model, data, model.size, seed, method)

        return Shortcut(fit, scores)

    def least_squares(self, data: Data, covariance: str = "classical") -> CurveModel:
        if entry := find_entry(self.curve):
            return fit_named(data, entry, self.limits, covariance)
        return fit_typed(data, TypedCurve.read(self.curve), self.limits, covariance)

    def _starts(self, data: Data, objective: Objective) -> list[CurveModel]:
        """Least squares on all rows, and on those that seem right. Only the last fit's doubts count."""
        likely = for_least_squares(sample := Sample.of(data, objective))
        each = [replace(data, classes=None), *([likely.own] if len(likely.rows) < len(sample.rows) else [])]
        starts, failures, doubts = list[CurveModel](), list[BattenError](), list[BattenWarning]()
        for own in each:
            try:
                with collect_warnings() as raised:
                    starts.append(self.least_squares(own))
                doubts = raised
            except BattenError as error:
                failures.append(error)
        if not starts:
            raise failures[0]
        for warning in doubts:
            if not (isinstance(warning, Undetermined) and isinstance(objective.loss, ExponentialFamily)):
                warn(warning)
        return starts

    def fit(self, data: Data) -> Result:
        objective = self.objective.on(data)
        objective.check(data)
        held = isinstance(data.rows, Chunk)
        if objective.loss != SQUARED:
            starts = [self.whole] if self.whole else self._starts(data if held else _sampled(data), objective)
        elif not held:
            rough = self.whole or self.least_squares(_sampled(data))
            starts = [on_all_rows(rough, data, objective.resolved_covariance(data))]
        elif self.whole:
            starts = [self.whole.refitted(curve_rows(data).weighed())]
        else:
            starts = [self.least_squares(data, objective.resolved_covariance(data))]
        model = under_objective(objective, data, starts, searched=self.whole is None)
        if isinstance(objective.loss, ExponentialFamily) and not self.whole and (names := model.undetermined):
            warn(Undetermined.of(names, "Add rows over a wider range, or fix a value known from elsewhere."))
        return Result.of(data, model)
