"""A curve under any loss: minimise the loss of the linear model that touches the curve, move there, and repeat."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.curves.marquardt import FULL, polish
from batten.curves.problem import CurveProblem
from batten.curves.resistant import resistant_start
from batten.data.schema import Schema
from batten.data.training import Data
from batten.errors import ConvergenceError, InputError
from batten.fitting.coordinates import Coordinates
from batten.fitting.problem import LossProblem
from batten.fitting.shape import SIGNS
from batten.linear.working import mapped
from batten.losses.family import ExponentialFamily
from batten.losses.loss import Loss
from batten.losses.robust import Robust, require_spare_rows
from batten.models.curve import CurveModel, Slopes
from batten.models.fitted import MOST_TURNS, Fitted
from batten.models.objective import Objective
from batten.rows import Chunk
from batten.solvers.newton import Minimum
from batten.solvers.ordered import Floors
from batten.terms.design import Design
from batten.terms.scale import IDENTITY
from batten.values import frozen
from batten.wording import option

_MOST_STEPS, _HALVINGS = 100, 20
_SETTLED, _SETTLED_STREAM = 1e-9, 1e-6
"""A step in the fitted values, as a share of the residuals' size, that ends the search."""
_NEAR = 1.2
"""Of starts whose losses are within this factor, the last is taken, which is that of the rows most likely right."""


def _floors(problem: CurveProblem, values: Array, factor: Array) -> Floors:
    """The bounds on a step. A positive parameter may fall to a tenth."""
    lower = np.where(problem.positive & (values > 0), np.maximum(problem.lower, values / 10), problem.lower)
    upper = np.where(problem.positive & (values < 0), np.minimum(problem.upper, values / 10), problem.upper)
    matrix, least = np.vstack([factor, -factor]), np.append(lower - values, values - upper)
    kept = np.isfinite(least) & matrix.any(axis=1)
    return Floors(matrix[kept], least[kept])


@frozen
class CurveUnderLoss:
    """A curve's fit under a loss. `like` is its least squares model, which lends it its form and its names."""

    like: CurveModel
    fitted: Fitted

    @staticmethod
    def of(
        objective: Objective, data: Data, starts: Sequence[CurveModel], searched: bool = True
    ) -> "CurveUnderLoss":
        """From the best of some least squares fits. Unless `searched` is False, a robust fit first looks further."""
        fits = [
            _descend(replace(objective, loss=objective.loss.unlinked, shape=None), data, own, searched)
            for own in starts
        ]
        bar = min(loss for loss, _ in fits) * (_NEAR if objective.loss.has_scale else 1 + 1e-6)
        return [fit for loss, fit in fits if not loss > bar][-1]

    def model(self) -> CurveModel:
        fitted = self.fitted
        for _ in range(MOST_TURNS if fitted.loss.has_parameters else 0):
            if (turned := fitted.with_estimated_loss()) is fitted:
                break
            fitted = _descend(turned.objective, fitted.data, self.like, False)[1].fitted
        like, model, title = self.like, fitted.model(), f" ({fitted.loss.title})"
        parts: dict[str, Any] = {item.name: getattr(model, item.name) for item in fields(model)}
        parts |= {"kind": "curve", "heading": like.heading.removesuffix(title) + title}
        parts["remarks"] = list(dict.fromkeys([*model.remarks, *like.remarks]))
        return CurveModel(**parts, name=like.name, formula=like.formula)


def _loss_of(loss: Loss, problem: CurveProblem, w: Array, values: Array) -> float:
    """A mean beyond its range has the loss of the range's end, and so could drift off unchecked without `working`."""
    with np.errstate(all="ignore"):
        if isinstance(loss, ExponentialFamily):
            return loss.working(problem.fitted(values), problem.y, w).loss
        return float(loss.weighted_losses(problem.fitted(values), problem.y, w).sum())


def _loss_of_chunk(loss: Loss, slopes: Slopes, schema: Schema, values: Array, chunk: Chunk) -> float:
    return _loss_of(loss, slopes.problem(schema, IDENTITY, chunk), chunk.full_weights, values)


def _descend(
    objective: Objective, data: Data, like: CurveModel, searched: bool
) -> tuple[float, CurveUnderLoss]:
    """The fit from one start, and its loss; for a robust fit, its scale."""
    numbers, held = replace(data, classes=None), isinstance(data.rows, Chunk)
    rows = data.numbered.weighed() if held else data.survey.rows
    problem, values, loss, scale = like.problem(rows), like.slopes.values, objective.loss, 0.0
    w, on_scale = rows.full_weights, partial(Design(data.schema, ()).response, scale=like.scale)
    whole = replace(rows, y=problem.y[:, None]) if held else mapped(data.rows, on_scale)
    if loss.has_scale:
        require_spare_rows(problem.n, problem.free.sum())
        scale, values = resistant_start(problem, values, objective.seed, searched)
        loss = Robust(scale)

    def total(values: Array) -> float:
        if held:
            return _loss_of(loss, problem, w, values)
        return whole.reduce(partial(_loss_of_chunk, loss, like.slopes, data.schema, values))

    def touching(values: Array) -> tuple[LossProblem, Array]:
        if (solution := polish(problem, values, replace(FULL, steps=0))) is None:
            raise ConvergenceError(
                "The curve has no finite value at some row. Bound its parameters, or drop the row."
            )
        factor = solution.factor * np.sqrt(w.sum())
        slopes = replace(like.slopes, values=values, lost=solution.lost, factor=factor)
        design = Design(data.schema, (slopes,), False, slopes.filled(slopes.curve))
        linear = LossProblem(Coordinates.centred(design, np.zeros(design.size)), whole, data.survey)
        return linear.holding(True) if held else linear, factor

    least, converged = total(values), False
    for _ in range(_MOST_STEPS):
        linear, factor = touching(values)
        here, floors = Minimum(np.zeros(linear.size), scale=scale), _floors(problem, values, factor)
        if not linear.size:
            raise InputError(
                f"The curve has no free parameter for {loss.setting} to fit. Free one, or leave the loss out."
            )
        minimum = loss.minimise(linear, here)
        if (floors.matrix @ minimum.theta < floors.least).any():
            minimum = loss.minimise(replace(linear, floors=floors), here)
        size = np.median(np.abs(problem.y - problem.fitted(values))) + 1e-4 * np.abs(problem.y).max()
        if converged := np.linalg.norm(minimum.theta) < (_SETTLED if held else _SETTLED_STREAM) * size:
            break
        trials = (
            np.clip(values + factor @ minimum.theta / 2**k, problem.lower, problem.upper)
            for k in range(_HALVINGS)
        )
        better = next((trial for trial in trials if total(trial) < least), None)
        if converged := better is None:
            break
        values, before, least = better, least, total(better)
    else:
        converged = before - least < 1e-7 * least
        linear = touching(values)[0]
    minimum = replace(minimum, theta=np.zeros(linear.size), converged=bool(converged))
    return scale or least, CurveUnderLoss(like, Fitted(objective, numbers, linear, minimum, like.scale))


def require_shape(model: CurveModel, shape: str | None) -> None:
    """A curve's parameters set its direction, so a shape can only be checked."""
    if shape is None:
        return
    survey, numbers = model.survey, ~model.design.schema.is_indicator
    X = np.tile(survey.rows.X, (2, 1))
    X[len(X) // 2 :, numbers] = np.linspace(survey.low, survey.high, len(X) // 2)[:, numbers]
    slopes = np.nan_to_num(SIGNS[shape] * model.gradient(X)[:, numbers, 0], posinf=0, neginf=0)
    if (slopes < -1e-9 * np.abs(slopes).max()).any():
        raise InputError(
            f"The best fit of this curve is not {shape} over the data, and its parameters alone set its direction. "
            f"Check the direction, bound the parameters, or use {option('model', 'smooth')}."
        )
