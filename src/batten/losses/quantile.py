"""The pinball loss: τ·residual above the curve, and (1 − τ)·|residual| below it.

Its standard errors follow from the noise's density at the quantile.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.errors import BattenWarning, InputError, require_fraction, warn
from batten.fitting.alternation import alternate
from batten.fitting.estimate import Estimate
from batten.fitting.problem import Linearised, LossProblem, gram_of
from batten.linear.robust import RobustCovariance
from batten.losses.loss import Findings, Forecast, Loss, Scored, weighted_quantile
from batten.records import stored
from batten.solvers.interior import solve_quantile
from batten.solvers.newton import Minimum
from batten.solvers.reml import Smoothing
from batten.tables import number
from batten.terms.scale import Scale
from batten.values import frozen
from batten.wording import option

_REFITTED_ROWS = 5000

_ROOT_TAU = float(np.sqrt(2 * np.pi))


def _residuals(problem: LossProblem, minimum: Minimum) -> Array:
    """Those of the rows on the fit are exactly 0."""
    residuals, y = problem.residuals(minimum.theta), np.abs(problem.arrays[1])
    return np.where(
        np.abs(residuals) <= 1e-9 * np.median(np.abs(residuals)) + 1e-13 * (y + np.median(y)), 0.0, residuals
    )


def bandwidth(level: float, n: int) -> float:
    """Hall and Sheather's distance between two quantiles that measure a density, kept inside (0, 1)."""
    z = float(special.ndtri(level))
    h = (1.959963984540054**2 * 1.5 * (np.exp(-z * z / 2) / _ROOT_TAU) ** 2 / (2 * z * z + 1) / n) ** (1 / 3)
    while h >= min(level, 1 - level):
        h /= 2
    return float(h)


def sparsity(residuals: Array, level: float) -> float:
    """The reciprocal of the residuals' density at 0, from the gap between two of their quantiles.

    Rows on the fit are there by construction, and are left out. Among ties the gap widens until it is open.
    """
    free = residuals[residuals != 0]
    if len(free) < 2:
        return 0.0
    h, middle = bandwidth(level, len(free)), np.mean(free < 0)
    for reach in h * 2.0 ** np.arange(12):
        ends = np.clip([middle - reach, middle + reach], 0, 1)
        if gap := float(np.ptp(np.quantile(free, ends))):
            return gap / float(np.ptp(ends))
    return 0.0


def kernel_densities(residuals: Array, level: float) -> Array:
    """Powell's estimate of each row's density at the fit. It is noisy row by row, but sound in a sum."""
    width = sparsity(residuals, level) * bandwidth(level, len(residuals)) / np.sqrt(3)
    return np.exp(-np.square(residuals / width) / 2) / (_ROOT_TAU * width)


@stored("quantile_loss", "level")
@frozen
class Quantile(Loss):
    level: float = 0.5

    name, metric, setting, streams = "quantile", "pinball", "quantile", False
    reported = ("quantile",)
    reading_interval, resists = "confidence", True

    def __post_init__(self) -> None:
        require_fraction("quantile", self.level)

    @property
    def title(self) -> str:
        return "median" if self.level == 0.5 else f"{self.level:g} quantile"

    def losses(self, predicted: Array, y: Array) -> Array:
        residuals = y - predicted
        return residuals * (self.level - (residuals < 0))

    def centre(self, y: Array, w: Array) -> float:
        return weighted_quantile(y, w, self.level)

    def working_response(self, eta: Array, y: Array, w: Array | None) -> tuple[Array, Array]:
        """Pseudo-data whose mean is the quantile (Oh, Lee and Nychka, 2011)."""
        steps = sparsity(y - eta, self.level) * (self.level - (y < eta)) * (y != eta)
        return eta + steps, np.ones(len(y)) if w is None else w

    def _line(self, problem: LossProblem, level: float) -> Array:
        Q, y, w = problem.arrays
        return solve_quantile(Q, y, level, w, problem.penalty, problem.floors)

    def minimise(self, problem: LossProblem, start: Minimum | None = None) -> Minimum:
        return Minimum(self._line(problem, self.level))

    def smooth(
        self, problem: LossProblem, smoothing: Smoothing, start: Minimum | None = None
    ) -> tuple[LossProblem, Minimum]:
        unit = 1 / (float(problem.arrays[1].std()) or 1.0)
        return alternate(self.minimise, partial(self.linearise, even=True), problem, smoothing, unit)

    def _densities(self, problem: LossProblem, residuals: Array, typical: float) -> Array:
        """From the gap between the fits of two nearby quantiles (Hendricks and Koenker), as quantreg's "nid".

        Where those two nearly cross, the gap says little, and the densities are drawn towards their common value.
        """
        if problem.n > _REFITTED_ROWS:
            return kernel_densities(residuals, self.level)
        h = bandwidth(self.level, problem.n)
        gaps = (
            problem.arrays[0]
            @ (self._line(problem, self.level + h) - self._line(problem, self.level - h))
            / (2 * h)
        )
        if problem.precision is None and gaps.min() > 0.2 * typical:
            return 1 / gaps
        return 2 / (np.maximum(gaps, 0.0) + typical)

    def linearise(self, problem: LossProblem, minimum: Minimum, even: bool = False) -> Linearised:
        """With `even`, every row has the same density."""
        residuals, w, level = _residuals(problem, minimum), problem.chunk.full_weights, self.level
        if not (typical := sparsity(residuals, level)):  # the fit is exact
            return Linearised.of(problem, w, 0 * w, 0.0)
        scores, spread = w * (level - (residuals < 0)) * (residuals != 0), level * (1 - level)
        densities = np.full(problem.n, 1 / typical) if even else self._densities(problem, residuals, typical)
        found = Linearised.of(problem, w * densities, scores, 1.0)
        noise, df = spread * float(w @ w / (w @ densities)), max(problem.n - float(found.edf.sum()), 0.0)
        return replace(found, noise=noise, df=df, meat=spread * gram_of(problem.arrays[0], w * w))

    def scores_apart(self, problem: LossProblem, minimum: Minimum, linear: Linearised) -> Scored | None:
        if linear.meat is None:
            return None
        residuals, w, level = _residuals(problem, minimum), problem.chunk.full_weights, self.level
        density = level * (1 - level) * float(w @ w) / (w.sum() * linear.noise)
        return Scored(w * density, w * (level - (residuals < 0)) * (residuals != 0), linear.gram)

    def sandwich(
        self,
        problem: LossProblem,
        minimum: Minimum,
        linear: Linearised,
        kind: str,
        time: int | None,
        even: bool,
    ) -> RobustCovariance | None:
        """The classical errors allow for uneven scatter already, so they are those of every HC kind too."""
        if kind.startswith("HC") and linear.meat is not None:
            return None
        return super().sandwich(problem, minimum, linear, kind, time, True)

    def findings(
        self, problem: LossProblem, minimum: Minimum, linear: Linearised, estimate: Estimate, scale: Scale
    ) -> Findings:
        residuals, w, level = _residuals(problem, minimum), problem.chunk.full_weights, self.level
        on = residuals == 0
        total, constant = float(w @ self.losses(0 * w, residuals)), self.baseline(problem.arrays[1], w)
        below, explained = (
            int(np.count_nonzero(residuals < 0)),
            1 - total / (constant * w.sum() or np.nan),
        )
        if (beyond := problem.n * min(level, 1 - level)) < max(5, linear.edf.sum()):
            warn(
                BattenWarning(
                    f"Only about {beyond:.2g} of the {problem.n:,} rows lie beyond the {level:g} quantile, so the "
                    "fit rests on a few extreme rows and its intervals cannot be trusted. Add rows, or fit a more "
                    "central quantile."
                )
            )
        elif linear.edf.sum() + 0.1 * problem.n < on.sum() < problem.n:
            warn(
                BattenWarning(
                    f"{on.sum():,} of the {problem.n:,} rows lie exactly on the fit. The standard errors assume a "
                    f"continuous target, and are rough with so many ties. For counts, use {option('loss', 'poisson')}."
                )
            )
        facts = [
            (
                "quantile",
                f"{level:g}, with {below:,} of {problem.n:,} rows below the fit and {on.sum():,} on it",
            ),
            ("pinball loss", f"{number(total)} (pseudo R-squared {number(explained, 4)})"),
        ]
        statistics = {
            "quantile": level,
            "pinball_loss": total,
            "pseudo_r_squared": explained,
            "rows_below": below,
        }
        return Findings(estimate, statistics, facts)

    def prediction_limits(self, forecast: Forecast, level: float, weights: Array) -> Array:
        raise InputError(
            "One quantile says nothing of where a new row may fall, so it has no prediction interval. Ask for "
            '"confidence", or fit a low and a high quantile.'
        )
