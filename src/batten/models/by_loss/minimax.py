"""The least largest miss. It has no statistical model, so its band is the miss itself."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batten.arrays import EPS, Array, Matrix, dense
from batten.basis.levels import row_keys
from batten.data.schema import Schema
from batten.errors import BattenWarning, InputError, warn
from batten.losses.loss import Loss
from batten.losses.minimax import Minimax
from batten.losses.squared import Squared
from batten.models.base import Coefficients
from batten.models.by_loss.method import Linearised, Method, Solved, Task
from batten.models.by_loss.model import KEYS, LossModel
from batten.models.by_loss.squares import Squares
from batten.records import stored
from batten.solvers.exchange import solve_minimax
from batten.tables import number


@stored("minimax_terms", KEYS)
@dataclass(frozen=True)
class MinimaxModel(LossModel):
    """The estimate's `sigma` is the largest miss on the model's scale, in a row of weight 1."""

    @property
    def band_name(self) -> str:
        return "± largest miss"

    def eta_errors(self, X: Matrix) -> tuple[Array, Array]:
        raise InputError(
            'loss="minimax" has no standard errors. Its intervals are the fit ± its largest miss.'
        )

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        reach = self.estimate.sigma / np.sqrt(np.broadcast_to(np.ravel(weights), X.shape[0]))
        return self.scale.limits(self.scale.to(self.predict(X)[:, 0]), reach)[:, :, None]

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        named = ("max_error", "tolerance", "within_tolerance")
        return super().json_fields(schema) | {name: self.statistics.get(name) for name in named}

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients:
        found = super().coefficients(schema, level)
        return replace(found, errors=np.full(found.errors.shape, np.nan), covariance="none")


def weighted_misses(task: Task, beta: Array) -> Array:
    return np.abs(task.misses(beta)) * np.sqrt(task.chunk.full_weights)


class Level(Method):
    """A penalty cannot be weighed against a largest miss. So least squares smooths a spline, and the columns that
    it makes use of are then fitted freely. The others keep a penalty, which here means that they stay 0.
    """

    title = "minimax"
    infers = False
    covariances = ()

    def __init__(self, loss: Loss) -> None:
        assert isinstance(loss, Minimax)
        self.loss, self.tolerance = loss, loss.tolerance

    def solve(self, task: Task, start: Solved | None = None) -> Solved:
        (Q, y, w), beta = task.arrays, np.zeros(task.size)
        free = np.ones(task.size, bool) if task.precision is None else task.precision == 0
        if free.sum() > task.n:
            raise InputError(f'loss="minimax" needs a row for each of its {free.sum()} terms. Drop terms.')
        found = solve_minimax(Q[:, free], y, w, task.narrowed(np.flatnonzero(free)).floors)
        beta[free] = found.theta
        return Solved(beta, self.loss, found.converged, bound=found.bound)

    def resolve(self, task: Task, solved: Solved | None) -> Solved:
        return Squares(Squared()).solve(task)

    def for_smoothing(self, task: Task, solved: Solved) -> Linearised:
        return Squares(Squared()).linearise(task, solved)

    def smoothed(self, task: Task, solved: Solved) -> tuple[Task, Solved]:
        """With a tolerance, it takes the fewest columns that meet it."""
        used = task.used(self.for_smoothing(task, solved).gram)
        order, most = np.argsort(-used, kind="stable"), min(task.size, task.n)

        def with_columns(count: int) -> tuple[Task, Solved]:
            precision = np.full(task.size, 1e12 * task.survey.weight)
            precision[order[:count]] = 0.0
            own = replace(task, precision=precision)
            return own, self.solve(own)

        if self.tolerance is None:
            return with_columns(min(int(np.ceil(used.sum() - 0.01)), most))
        assert task.precision is not None
        counts, limit = range(max(int((task.precision == 0).sum()), 1), most), self.tolerance
        return with_columns(
            counts.start + bisect_left(counts, True, key=lambda k: with_columns(k)[1].bound <= limit)
        )

    def suffices(self, task: Task, solved: Solved) -> bool:
        return self.tolerance is not None and solved.bound <= self.tolerance

    def linearise(self, task: Task, solved: Solved) -> Linearised:
        w = task.chunk.full_weights
        found = Linearised.of(task, w, w * task.misses(solved.beta), 1.0)
        return replace(found, noise=float(weighted_misses(task, solved.beta).max()) ** 2)

    def finish(self, model: LossModel, task: Task, solved: Solved, linear: Linearised) -> LossModel:
        """The miss is measured on the model as it predicts."""
        rows = task.chunk
        misses = np.abs(model.eta(rows.X) - rows.y[:, 0]) * np.sqrt(rows.full_weights)
        miss = float(misses.max())
        row = int(rows.positions[(misses >= (1 - 1e-6) * miss).argmax()])  # the first of the rows that tie
        label = "largest miss" + f" in {model.scale.label(model.scale.target)}" * model.scale.is_curved
        facts = [(label + " × √weight" * (rows.weights is not None), f"{number(miss)} (row {row:,})")]
        statistics: dict[str, Any] = {"max_error": miss, "max_error_row": row}
        targets = model.scale.back(rows.y[:, 0])
        statistics["plain_max_error"] = float(np.abs(model.predict(rows.X)[:, 0] - targets).max())
        if self.tolerance is not None:
            met = miss <= self.tolerance * (1 + 1e-12)
            facts.append(("tolerance", f"{self.tolerance:g}: {'met' if met else 'not met'}"))
            statistics |= {"tolerance": self.tolerance, "within_tolerance": met}
            if not met:
                why = _obstacle(task, solved, self.tolerance, miss)
                warn(
                    BattenWarning(
                        f"The tolerance of {self.tolerance:g} is not met: the largest miss is {miss:.4g}. {why}"
                    )
                )
        return model.extended(
            MinimaxModel,
            estimate=replace(model.estimate, sigma=miss),
            statistics=model.statistics | statistics,
            facts=facts,
            remarks=[
                "Every interval is the fit ± its largest miss, whatever the level, and holds all the rows."
            ],
        )


def _obstacle(task: Task, solved: Solved, tolerance: float, miss: float) -> str:
    """Why the fit can come no closer."""
    rows, misses = task.chunk, task.misses(solved.beta)
    y, keys = rows.y[:, 0], row_keys(rows.X)
    order = np.lexsort([y, keys])
    _, first, count = np.unique(keys[order], return_index=True, return_counts=True)
    low, high, slack = order[first], order[first + count - 1], 1 / np.sqrt(rows.full_weights)
    floors = (y[high] - y[low]) / (slack[high] + slack[low])
    if floors[at := floors.argmax()] > tolerance:
        a, b = sorted(rows.positions[[low[at], high[at]]])
        return (
            f"Rows {a:,} and {b:,} have the same inputs, and their targets differ by {y[high[at]] - y[low[at]]:.4g}, "
            f"so no curve can miss by less than {floors[at]:.4g}. Average the replicates, or loosen the tolerance."
        )
    if miss < 1e3 * EPS * np.abs(y).max():
        return "That is the rounding of float64. Loosen the tolerance."
    along = misses[np.lexsort(dense(rows.X).T[::-1])]
    if task.n > 3 * task.size and rows.width == 1 and along[1:] @ along[:-1] < 0.5 * (along @ along):
        return (
            "The misses jump about from row to row, as noise or a table's rounding does, which no smooth curve "
            "follows. Loosen the tolerance, or use data with more digits."
        )
    return (
        "The terms cannot bend enough for these rows. Split the range, use s(...), or loosen the tolerance."
    )
