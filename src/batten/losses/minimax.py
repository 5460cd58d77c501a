"""The largest residual. It has no statistical model, so its band is that residual itself.

A row's weight is its precision, so its residual is multiplied by the weight's root.
"""

from bisect import bisect_left
from dataclasses import replace
from typing import Any

import numpy as np

from batten.arrays import EPS, Array, dense, spans
from batten.basis.levels import row_keys
from batten.errors import BattenWarning, InputError, require_number, warn
from batten.fitting.estimate import Estimate
from batten.fitting.problem import Linearised, LossProblem
from batten.linalg.gram import block_rows
from batten.losses.loss import Findings, Forecast, Loss
from batten.losses.squared import SQUARED
from batten.records import stored
from batten.solvers.exchange import solve_minimax
from batten.solvers.newton import Minimum
from batten.solvers.reml import Smoothing
from batten.tables import number
from batten.terms.scale import Scale
from batten.values import frozen
from batten.wording import option

_PINNED = 1e12
"""A penalty, in units of the rows' weight, that marks a column as left out."""


@stored("minimax_loss", "tolerance")
@frozen
class Minimax(Loss):
    """The estimate's σ is the largest residual on the model's scale, in a row of weight 1."""

    tolerance: float | None = None

    name, metric, streams, covariances, band_name = "minimax", "max_error", False, None, "± largest miss"
    reported = ("max_error", "tolerance", "within_tolerance")

    def __post_init__(self) -> None:
        if self.tolerance is not None:
            require_number("tolerance", self.tolerance, zero=False)

    def losses(self, predicted: Array, y: Array) -> Array:
        return np.abs(predicted - y)

    def centre(self, y: Array, w: Array) -> float:
        return float(y.min() + y.max()) / 2

    def baseline(self, y: Array, w: Array) -> float:
        return float(np.ptp(y)) / 2

    @property
    def setting(self) -> str:
        return "tolerance" if self.tolerance else super().setting

    def weighted_losses(self, predicted: Array, y: Array, w: Array) -> Array:
        """Every row stands for the worst."""
        return np.asarray((self.losses(predicted, y) * np.sqrt(w)).max(axis=-1, keepdims=True) * w)

    def minimise(self, problem: LossProblem, start: Minimum | None = None) -> Minimum:
        (Q, y, w), theta, free = problem.arrays, np.zeros(problem.size), problem.free
        if free.sum() > problem.n:
            raise InputError(
                f"{option('loss', 'minimax')} needs a row for each of its {free.sum()} terms. Drop terms."
            )
        found = solve_minimax(Q[:, free], y, w, problem.narrowed(np.flatnonzero(free)).floors)
        theta[free] = found.theta
        return Minimum(theta, found.converged, scale=found.bound)

    def smooth(
        self, problem: LossProblem, smoothing: Smoothing, start: Minimum | None = None
    ) -> tuple[LossProblem, Minimum]:
        """A penalty cannot be weighed against a largest residual. So least squares smooths the spline, and the
        columns that it makes use of are then fitted freely. With a tolerance, they are the fewest that meet it.
        """
        smoothed, minimum = SQUARED.smooth(replace(problem, floors=None), smoothing)
        edf = SQUARED.linearise(smoothed, minimum).edf
        order, most = np.argsort(-edf, kind="stable"), min(problem.size, problem.n)

        def with_columns(count: int) -> tuple[LossProblem, Minimum]:
            precision = np.full(problem.size, _PINNED * problem.weight)
            precision[order[:count]] = 0.0
            own = replace(problem, precision=precision)
            return own, self.minimise(own)

        if self.tolerance is None:
            return with_columns(min(int(np.ceil(edf.sum() - 0.01)), most))
        counts, limit = range(max(int(smoothed.free.sum()), 1), most), self.tolerance
        return with_columns(
            counts.start + bisect_left(counts, True, key=lambda k: with_columns(k)[1].scale <= limit)
        )

    def suffices(self, minimum: Minimum) -> bool:
        return self.tolerance is not None and minimum.scale <= self.tolerance

    def linearise(self, problem: LossProblem, minimum: Minimum) -> Linearised:
        w, residuals = problem.chunk.full_weights, problem.residuals(minimum.theta)
        return replace(Linearised.of(problem, w, w * residuals, 1.0), noise=float((w * residuals**2).max()))

    def findings(
        self, problem: LossProblem, minimum: Minimum, linear: Linearised, estimate: Estimate, scale: Scale
    ) -> Findings:
        """The residuals are measured on the model as it predicts."""
        rows, design = problem.chunk, problem.design
        parts = spans(len(rows), 4 * block_rows(design.size))
        eta = np.concatenate(
            [estimate.values(design.columns(rows.X[part])) for part in parts]
        ) + design.offsets(rows.X)
        sizes = np.abs(eta - rows.y[:, 0]) * np.sqrt(rows.full_weights)
        largest = float(sizes.max())
        row = int(rows.positions[(sizes >= (1 - 1e-6) * largest).argmax()])  # the first of the rows that tie
        label = f"largest miss in {scale.label(scale.target)}" if scale.is_curved else "largest miss"
        facts = [
            (label if rows.weights is None else f"{label} × √weight", f"{number(largest)} (row {row:,})")
        ]
        statistics: dict[str, Any] = {"max_error": largest, "max_error_row": row}
        statistics["plain_max_error"] = float(np.abs(scale.back(eta) - scale.back(rows.y[:, 0])).max())
        if self.tolerance is not None:
            met = largest <= self.tolerance * (1 + 1e-12)
            facts.append(("tolerance", f"{self.tolerance:g}: {'met' if met else 'not met'}"))
            statistics |= {"tolerance": self.tolerance, "within_tolerance": met}
            if not met:
                why = _obstacle(problem, minimum, self.tolerance, largest)
                warn(
                    BattenWarning(
                        f"The tolerance of {self.tolerance:g} is not met: the largest miss is {largest:.4g}. {why}"
                    )
                )
        remark = "Every interval is the fit ± its largest miss, whatever the level, and holds all the rows."
        return Findings(replace(estimate, sigmas=np.array([largest])), statistics, facts, [remark])

    def prediction_limits(self, forecast: Forecast, level: float, weights: Array) -> Array:
        return forecast.scale.limits(forecast.eta, forecast.estimate.sigma / np.sqrt(weights)[:, None])


def _obstacle(problem: LossProblem, minimum: Minimum, tolerance: float, largest: float) -> str:
    """Why the fit can come no closer."""
    rows, residuals = problem.chunk, problem.residuals(minimum.theta)
    y, keys = rows.y[:, 0], row_keys(rows.X)
    order = np.lexsort([y, keys])
    _, first, count = np.unique(keys[order], return_index=True, return_counts=True)
    low, high, noise = order[first], order[first + count - 1], 1 / np.sqrt(rows.full_weights)
    floors = (y[high] - y[low]) / (noise[high] + noise[low])
    if floors[at := floors.argmax()] > tolerance:
        a, b = sorted(rows.positions[[low[at], high[at]]])
        return (
            f"Rows {a:,} and {b:,} have the same inputs, and their targets differ by {y[high[at]] - y[low[at]]:.4g}, "
            f"so no curve can miss by less than {floors[at]:.4g}. Average the replicates, or loosen the tolerance."
        )
    if largest < 1e3 * EPS * np.abs(y).max():
        return "That is the rounding of float64. Loosen the tolerance."
    along = residuals[np.lexsort(dense(rows.X).T[::-1])]
    if problem.n > 3 * problem.size and rows.width == 1 and along[1:] @ along[:-1] < 0.5 * (along @ along):
        return (
            "The misses jump about from row to row, as noise or a table's rounding does, which no smooth curve "
            "follows. Loosen the tolerance, or use data with more digits."
        )
    return (
        "The terms cannot bend enough for these rows. Split the range, use s(...), or loosen the tolerance."
    )
