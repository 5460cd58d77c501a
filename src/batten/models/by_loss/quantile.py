"""Quantile regression of a list of terms. Its errors follow from the noise's density at the quantile."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from batten.arrays import Array, Matrix
from batten.data.schema import Schema
from batten.errors import BattenWarning, InputError, warn
from batten.losses.loss import Loss
from batten.losses.quantile import Quantile
from batten.models.by_loss.method import Linearised, Method, Solved, Task, gram_of
from batten.models.by_loss.model import KEYS, LossModel
from batten.records import stored
from batten.solvers.interior import solve_quantile
from batten.tables import number

_REFITTED_ROWS = 5000
_ROOT_TAU = float(np.sqrt(2 * np.pi))


@stored("quantile_terms", KEYS)
@dataclass(frozen=True)
class QuantileModel(LossModel):
    @property
    def reading_interval(self) -> str:
        return "confidence"

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        if kind == "prediction":
            raise InputError(
                "One quantile says nothing of where a new row may fall, so it has no prediction interval. Ask for "
                '"confidence", or fit a low and a high quantile.'
            )
        return super().interval(X, level, kind, weights)

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        return super().json_fields(schema) | {"quantile": self.statistics["quantile"]}


def _misses(task: Task, solved: Solved) -> Array:
    """Those of the rows on the fit are exactly 0."""
    misses, y = task.misses(solved.beta), np.abs(task.arrays[1])
    return np.where(
        np.abs(misses) <= 1e-9 * np.median(np.abs(misses)) + 1e-13 * (y + np.median(y)), 0.0, misses
    )


def bandwidth(level: float, n: int) -> float:
    """Hall and Sheather's distance between two quantiles that measure a density, kept inside (0, 1)."""
    z = float(special.ndtri(level))
    h = (1.959963984540054**2 * 1.5 * (np.exp(-z * z / 2) / _ROOT_TAU) ** 2 / (2 * z * z + 1) / n) ** (1 / 3)
    while h >= min(level, 1 - level):
        h /= 2
    return float(h)


def sparsity(misses: Array, level: float) -> float:
    """The reciprocal of the misses' density at 0, from the gap between two of their quantiles.

    Rows on the fit are there by construction, and are left out. Among ties the gap widens until it is open.
    """
    free = misses[misses != 0]
    if len(free) < 2:
        return 0.0
    h, middle = bandwidth(level, len(free)), np.mean(free < 0)
    for reach in h * 2.0 ** np.arange(12):
        ends = np.clip([middle - reach, middle + reach], 0, 1)
        if gap := float(np.ptp(np.quantile(free, ends))):
            return gap / float(np.ptp(ends))
    return 0.0


def kernel_densities(misses: Array, level: float) -> Array:
    """Powell's estimate of each row's density at the fit. It is noisy row by row, but sound in a sum."""
    width = sparsity(misses, level) * bandwidth(level, len(misses)) / np.sqrt(3)
    return np.exp(-np.square(misses / width) / 2) / (_ROOT_TAU * width)


class Pinball(Method):
    covariances = ("cluster", "HAC")

    def __init__(self, loss: Loss) -> None:
        assert isinstance(loss, Quantile)
        self.loss, self.level = loss, loss.level
        self.title = "median" if loss.level == 0.5 else f"{loss.level:g} quantile"

    def _line(self, task: Task, level: float) -> Array:
        Q, y, w = task.arrays
        return solve_quantile(Q, y, level, w, task.penalty, task.floors)

    def solve(self, task: Task, start: Solved | None = None) -> Solved:
        return Solved(self._line(task, self.level), self.loss)

    def first_penalty(self, task: Task) -> float:
        return super().first_penalty(task) / (float(task.arrays[1].std()) or 1.0)

    def _densities(self, task: Task, misses: Array, typical: float) -> Array:
        """From the gap between the fits of two nearby quantiles (Hendricks and Koenker), as quantreg's "nid".

        Where those two nearly cross, the gap says little, and the densities are drawn towards their common value.
        """
        if task.n > _REFITTED_ROWS:
            return kernel_densities(misses, self.level)
        h = bandwidth(self.level, task.n)
        gaps = (
            task.arrays[0] @ (self._line(task, self.level + h) - self._line(task, self.level - h)) / (2 * h)
        )
        if task.precision is None and gaps.min() > 0.2 * typical:
            return 1 / gaps
        return 2 / (np.maximum(gaps, 0.0) + typical)

    def _linearised(self, task: Task, solved: Solved, even: bool) -> Linearised:
        misses, w, level = _misses(task, solved), task.chunk.full_weights, self.level
        on = misses == 0
        pull, spread = w * (level - (misses < 0)), level * (1 - level)
        if not (typical := sparsity(misses, level)):  # the fit is exact
            return Linearised.of(task, w, 0 * w, 0.0)
        densities = np.full(task.n, 1 / typical) if even else self._densities(task, misses, typical)
        pull[on] = 0.0
        found = Linearised.of(task, w * densities, pull, 1.0)
        noise = spread * float(w @ w / (w @ densities))
        df = max(task.n - float(task.used(found.gram).sum()), 0.0)
        return replace(found, noise=noise, df=df, meat=spread * gram_of(task.arrays[0], w * w))

    def linearise(self, task: Task, solved: Solved) -> Linearised:
        return self._linearised(task, solved, False)

    def for_smoothing(self, task: Task, solved: Solved) -> Linearised:
        return self._linearised(task, solved, True)

    def finish(self, model: LossModel, task: Task, solved: Solved, linear: Linearised) -> LossModel:
        misses, w, level = _misses(task, solved), task.chunk.full_weights, self.level
        on = misses == 0
        total, constant = float(w @ self.loss.losses(0 * w, misses)), self.loss.baseline(task.arrays[1], w)
        below, explained = (
            int(np.count_nonzero(misses < 0)),
            1 - total / (constant * w.sum() or np.nan),
        )
        if (beyond := task.n * min(level, 1 - level)) < max(5, model.size):
            warn(
                BattenWarning(
                    f"Only about {beyond:.2g} of the {task.n:,} rows lie beyond the {level:g} quantile, so the "
                    "fit rests on a few extreme rows and its intervals cannot be trusted. Add rows, or fit a more "
                    "central quantile."
                )
            )
        elif model.size + 0.1 * task.n < on.sum() < task.n:
            warn(
                BattenWarning(
                    f"{on.sum():,} of the {task.n:,} rows lie exactly on the fit. The standard errors assume a "
                    'continuous target, and are rough with so many ties. For counts, use loss="poisson".'
                )
            )
        facts = [
            (
                "quantile",
                f"{level:g}, with {below:,} of {task.n:,} rows below the fit and {on.sum():,} on it",
            ),
            ("pinball loss", f"{number(total)} (pseudo R-squared {number(explained, 4)})"),
        ]
        statistics = {
            "quantile": level,
            "pinball_loss": total,
            "pseudo_r_squared": explained,
            "rows_below": below,
        }
        return model.extended(QuantileModel, statistics=model.statistics | statistics, facts=facts)
