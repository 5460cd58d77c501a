"""The MM estimate of a curve. Least squares' own search finds the starts, on rows that seem to be right."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from batten.arrays import EPS, Array
from batten.curves.marquardt import FULL, GLANCE, ROUGH, Effort, polish
from batten.curves.problem import Problem
from batten.curves.solution import Solution
from batten.data.training import Data
from batten.errors import BattenError, ConvergenceWarning, collect_warnings, warn
from batten.linalg.survey import Survey
from batten.losses.loss import Loss
from batten.losses.robust import RESISTANT, Robust, m_scale
from batten.models.by_loss.fit import Objective
from batten.models.by_loss.robust import SET_ASIDE, kept_noise, require_spare_rows, robust_working, set_aside
from batten.models.by_loss.robust_curve import RobustCurveModel
from batten.models.curve import CurveModel, curve_model
from batten.models.curve_fit import curve_rows
from batten.models.result import Result, Spec
from batten.rows import Chunk
from batten.selection.by_loss.designs import Designs

_SUBSETS = 30
_START_ROWS = 500


def _misses(problem: Problem, values: Array) -> Array:
    """Weighted. A row at which the curve has no value misses by very much."""
    with np.errstate(all="ignore"):
        misses = problem.weigh(problem.y - problem.fitted(values))
    return np.clip(np.nan_to_num(misses, nan=1e100), -1e100, 1e100)


def _scale(problem: Problem, values: Array) -> float:
    rounding = 1e4 * EPS * float(np.median(np.abs(problem.weigh(problem.y))))
    return max(float(m_scale(_misses(problem, values), problem.free.sum())), rounding, 1e-150)


def _step(problem: Problem, values: Array, loss: Robust, effort: Effort) -> Array:
    root = problem.weigh(np.sqrt(loss.trust(_misses(problem, values))))
    found = polish(replace(problem, root=root).take(root > 0), values, effort)
    return values if found is None else found.values


def _lowered(problem: Problem, values: Array, steps: int) -> tuple[float, Array]:
    """Reweighted steps, for as long as they lower the robust scale."""
    scale = _scale(problem, values)
    for _ in range(steps):
        trial = _step(problem, values, Robust(scale, RESISTANT), ROUGH)
        if not (lower := _scale(problem, trial)) < scale * (1 - 1e-6):
            break
        scale, values = lower, trial
    return scale, values


def _s_estimate(problem: Problem, start: Array, seed: int) -> tuple[float, Array]:
    """From the start, and from the best of some fits through a few random rows."""
    few, rng = problem.sample(_START_ROWS), np.random.default_rng(seed)
    subsets = (rng.choice(few.n, problem.free.sum() + 1, replace=False) for _ in range(_SUBSETS))
    found = [fit.values for rows in subsets if (fit := polish(few.take(rows), start, GLANCE))]
    leaders = [start, *sorted(found, key=lambda values: _scale(few, values))[:2]]
    return _lowered(problem, min((_lowered(few, v, 3) for v in leaders), key=lambda pair: pair[0])[1], 40)


def _efficient(problem: Problem, values: Array, loss: Robust) -> Array:
    for _ in range(200):
        before, values = _misses(problem, values), _step(problem, values, loss, FULL)
        if (np.abs(_misses(problem, values) - before) * loss.trust(before)).max() < 1e-7 * loss.scale:
            return values
    warn(
        ConvergenceWarning(
            "The robust curve did not converge, so its parameters are rough. Try a simpler curve."
        )
    )
    return values


@dataclass(frozen=True)
class RobustCurveSpec(Spec):
    """`inner` is the least squares Spec of a named curve, an expression, or the best of the catalogue."""

    inner: Spec
    objective: Objective

    @property
    def slow(self) -> bool:
        return True

    @property
    def scoring(self) -> Loss:
        return self.objective.loss

    def for_a_fold(self, whole: Result | None) -> Spec:
        return RobustCurveSpec(self.inner.for_a_fold(whole), self.objective.for_a_fold())

    def _likely_rows(self, data: Data) -> Iterator[Array]:
        """All of the rows, and then those that a robust spline keeps."""
        rows = curve_rows(data)
        yield np.ones(len(rows), bool)
        designs, pilot = Designs(data.schema, rows.reduce(Survey.of)), self.objective.for_a_fold()
        if splines := designs.splines():
            with suppress(BattenError):
                task, solved = pilot.solved(data, splines.design, designs.survey)
                assert isinstance(solved.loss, Robust)
                if not (kept := solved.loss.trust(task.misses(solved.beta), rows.weights) >= SET_ASIDE).all():
                    yield kept

    def _from(self, data: Data, kept: Array) -> tuple[float, Array, Result, list]:
        with collect_warnings() as raised:
            result = self.inner.fit(data.take(kept))
        assert isinstance(result.model, CurveModel)
        problem = result.model.problem(curve_rows(data))
        require_spare_rows(problem.n, problem.free.sum())
        return *_s_estimate(problem, result.model.slopes.values, self.objective.seed), result, raised

    def fit(self, data: Data) -> Result:
        rows = replace(data, rows=curve_rows(data)).numbered.weighed()
        own, found, failures = replace(data, rows=rows.renumbered(), places=None), [], []
        with collect_warnings():
            tried = list(self._likely_rows(own))
        for kept in tried:
            try:
                found.append(self._from(own, kept))
            except BattenError as error:
                failures.append(error)
        if not found:
            raise failures[0]
        scale, values, result, _ = min(found, key=lambda item: item[0])
        assert isinstance(result.model, CurveModel)
        problem, loss = result.model.problem(rows), Robust(scale)
        values = _efficient(problem, values, loss)
        kept = loss.trust(_misses(problem, values)) >= SET_ASIDE
        # The choice of curve, and any doubts about it, should come from the rows that are kept in the end.
        with suppress(BattenError):
            known = [item for item, own_rows in zip(found, tried, strict=False) if (own_rows == kept).all()]
            again = known[0] if known and not failures else self._from(own, kept)
            if again[0] < 1.2 * scale:
                scale, values, result, raised = again
                assert isinstance(result.model, CurveModel)
                problem, loss = result.model.problem(rows), Robust(scale)
                values = _efficient(problem, values, loss)
                for warning in raised:
                    warn(warning)
        assert isinstance(result.model, CurveModel)
        return replace(result, model=self._model(data, rows, result.model, problem, values, loss))

    def _model(
        self, data: Data, rows: Chunk, like: CurveModel, problem: Problem, values: Array, loss: Robust
    ) -> RobustCurveModel:
        """Its errors are those of least squares on the working problem, whose residuals lie about the same curve."""
        terms, root = int(problem.free.sum()), problem.weigh(np.ones(problem.n))
        misses = _misses(problem, values) / root
        weights, pull, variance = robust_working(loss, misses, rows.weights, terms)
        used = weights > 0
        y = (problem.y - misses)[used] + pull[used] / weights[used]
        working = replace(problem.take(used), y=y, root=np.sqrt(weights[used]))
        solution: Solution | None = polish(working, values, replace(FULL, steps=0))
        assert solution is not None
        touching = curve_model(
            replace(
                data,
                rows=replace(
                    rows.take(used), y=like.scale.back(y)[:, None], weights=weights[used]
                ).renumbered(),
            ),
            replace(solution, rss=variance * int(used.sum())),
            like.slopes.curve,
            like.formula,
            self.objective.resolved_covariance(data),
            like.scale,
            like.name,
        )
        noise = kept_noise(loss, misses, rows.weights, terms)
        statistics, facts = set_aside(loss, misses, rows, noise)
        changes: dict[str, Any] = {
            "survey": rows.reduce(Survey.of),
            "heading": f"{like.heading} (robust)",
            "facts": facts,
            "remarks": like.remarks,
            "statistics": {
                "n": float(len(rows)),
                "df_model": terms,
                "df_residual": len(rows) - terms,
                **statistics,
            },
        }
        parts = {item.name: getattr(touching, item.name) for item in fields(touching)}
        return RobustCurveModel(**parts | changes, loss=loss, noise=noise or 1.0)
