"""The Spec of a curve under the robust loss."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.curves.diagnosis import doubts
from batten.curves.form import Form
from batten.curves.marquardt import FULL, polish
from batten.curves.problem import Problem
from batten.curves.resistant import fit_resistant, reweighted
from batten.curves.solution import Solution
from batten.data.training import Data
from batten.errors import BattenError, ConvergenceError, collect_warnings, warn
from batten.linalg.survey import Survey
from batten.losses.loss import Loss
from batten.losses.robust import Robust
from batten.models.by_loss.fit import Objective
from batten.models.by_loss.robust import kept_noise, require_spare_rows, robust_working, set_aside
from batten.models.by_loss.robust_curve import RobustCurveModel
from batten.models.curve import CurveModel, curve_model
from batten.models.curve_fit import curve_rows
from batten.models.result import Result, Spec
from batten.rows import Chunk
from batten.terms.expression import ZERO
from batten.terms.inputs import Inputs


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

    def fit(self, data: Data) -> Result:
        curve_rows(data)
        rows, results = data.numbered.weighed(), dict[int, Result]()

        def least_squares(shares: Array | None) -> Solution:
            weights = rows.weights if shares is None else rows.full_weights * shares
            own = replace(data, rows=replace(rows, weights=weights).renumbered(), places=None)
            try:
                with collect_warnings():
                    result = self.inner.fit(own)
            except BattenError as error:
                raise ConvergenceError(str(error)) from error
            assert isinstance(result.model, CurveModel)
            problem = result.model.problem(rows)
            require_spare_rows(problem.n, problem.free.sum())
            results[id(result.model.slopes.form)] = result
            problem = problem if shares is None else reweighted(problem, shares)
            found = polish(problem, result.model.slopes.values, replace(FULL, steps=0))
            assert found is not None
            return found

        table = Inputs(data.schema, rows.X)
        order = sorted(table, key=lambda key: not isinstance(key, str))  # numbers first
        root, none = None if rows.weights is None else np.sqrt(rows.weights), np.zeros(0)
        plain = Problem(Form(ZERO), {key: table[key] for key in order}, rows.y[:, 0], root, none, none, none)
        found = fit_resistant(least_squares, plain)
        for doubt in doubts(found.solution):
            warn(doubt)
        result = results[id(found.problem.form)]
        assert isinstance(result.model, CurveModel)
        model = self._model(data, rows, result.model, found.problem, found.solution.values, found.loss)
        return Result.of(data, model, remarks=result.remarks)

    def _model(
        self, data: Data, rows: Chunk, like: CurveModel, problem: Problem, values: Array, loss: Robust
    ) -> RobustCurveModel:
        """Its errors are those of least squares on the working problem, whose residuals lie about the same curve."""
        terms, misses = int(problem.free.sum()), problem.y - problem.fitted(values)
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
