"""The MM estimate: Tukey's bisquare at a scale that half of the rows cannot spoil, and the rows that it sets aside."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import EPS, Array
from batten.data.files.numbering import Lines
from batten.errors import BattenWarning, InputError, warn
from batten.fitting.estimate import Estimate
from batten.fitting.problem import Linearised, LossProblem
from batten.losses.loss import Facts, Findings, Forecast, Loss, Scored, weighted_quantile
from batten.records import stored
from batten.rows import Chunk
from batten.solvers.bisquare import Bisquare, m_scale
from batten.solvers.newton import Minimum, newton
from batten.solvers.resistant import solve_resistant
from batten.tables import number
from batten.terms.scale import Scale
from batten.values import frozen
from batten.wording import option

SET_ASIDE = 0.1
"""A row that keeps less of its weight than this is listed. Gaussian noise does that to one row in 10,000."""


def are_inliers(residuals: Array, w: Array | None) -> Array:
    """Flag the rows that a robust estimate of the residuals' level and scale keeps."""
    residuals = (residuals - np.median(residuals)) * (1.0 if w is None else np.sqrt(w))
    scale = max(float(m_scale(residuals)), 1e-9 * float(np.abs(residuals).max()), 1e-150)
    return np.asarray(Bisquare(scale).weights(residuals) >= SET_ASIDE)


def require_spare_rows(n: int, terms: float) -> None:
    if n < terms + 3:
        raise InputError(
            f"{option('loss', 'robust')} cannot tell a wrong row from a right one with {terms:.0f} terms and "
            f"{n} rows. It needs "
            "three rows more than terms. Add rows or drop terms."
        )


def _aside_fact(aside: Sequence[int], n: int, lines: Lines) -> tuple[str, str]:
    text = f"{len(aside):,} of {n:,}"
    if aside:
        named = lines.named(aside)
        text += f": {named[0].lower()}{named[1:]}"
    return "set aside", text


@stored("robust_loss", "scale")
@frozen
class Robust(Loss):
    """`scale` is the noise's σ in a row of weight 1, by which predictions are scored.

    A prediction interval is for one more row like those that were kept.
    """

    scale: float = 1.0

    name, metric, squares, has_scale, streams = "robust", "robust_rmse", True, True, False
    resists = True
    reported = ("set_aside", "robust_scale")

    def losses(self, predicted: Array, y: Array) -> Array:
        return Bisquare(self.scale).losses(predicted - y)

    def weighted_losses(self, predicted: Array, y: Array, w: Array) -> Array:
        return self.losses(np.sqrt(w) * predicted, np.sqrt(w) * y)

    def scaled_to(self, residuals: Array, w: Array, terms: float = 0) -> Loss:
        sizes = np.abs(residuals * np.sqrt(w))
        return Robust(
            max(float(m_scale(sizes, terms).min()), 1e-9 * float(np.median(sizes, axis=1).max()), 1e-150)
        )

    def centre(self, y: Array, w: Array) -> float:
        return weighted_quantile(y, w, 0.5)

    def baseline(self, y: Array, w: Array) -> float:
        """A constant is judged on a scale of its own, since on the model's every residual would be capped."""
        own = float(m_scale(y - self.centre(y, w), 1))
        return Loss.baseline(Robust(own), y, w) if own else 0.0

    def minimise(self, problem: LossProblem, start: Minimum | None = None) -> Minimum:
        """From a start, only the efficient step is taken, at the start's scale."""
        Q, y, w = problem.arrays
        if start is not None and start.scale:
            parabola = partial(Bisquare(start.scale).parabola, Chunk(Q, y[:, None], w))
            goal = (1e-4 * start.scale) ** 2 * len(y)
            found = newton(
                parabola, start.theta, problem.precision, goal, floors=problem.floors, most_steps=40
            )
            return replace(found, scale=start.scale, converged=True)
        require_spare_rows(problem.n, problem.free.sum())
        found = solve_resistant(Q, y, w, problem.penalty, problem.floors, problem.seed)
        targets = np.abs(problem.chunk.y[:, 0] if w is None else problem.chunk.y[:, 0] * np.sqrt(w))
        return replace(
            found, scale=max(found.scale, 1e4 * EPS * float(np.median(targets) or targets.max()), 1e-150)
        )

    def linearise(self, problem: LossProblem, minimum: Minimum) -> Linearised:
        """After Yohai, Stahel and Zamar, with Huber's correction for few rows."""
        bisquare, residuals, w = Bisquare(minimum.scale), problem.residuals(minimum.theta), problem.arrays[2]
        trust, weights = bisquare.weights(residuals, w), problem.chunk.full_weights
        kept = trust > 0
        curvatures = bisquare.curvatures(residuals, w)[kept]
        curvature = max(float(curvatures.mean()), 0.3)
        correction = 1 + problem.free.sum() / len(curvatures) * float(curvatures.var()) / curvature**2
        scores = weights * trust * residuals * correction
        variance = float(np.mean((scores**2 / weights)[kept])) / curvature
        return Linearised.of(problem, weights * trust * (curvature / trust[kept].mean()), scores, variance)

    def scores_apart(self, problem: LossProblem, minimum: Minimum, linear: Linearised) -> Scored:
        """Noisy rows lie on the bisquare's shoulders, so under uneven scatter each row's own curvature counts."""
        (Q, _, w), working, weights = problem.arrays, linear.rows(), problem.chunk.full_weights
        assert isinstance(working, Chunk)
        curvatures = Bisquare(minimum.scale).curvatures(problem.residuals(minimum.theta), w) * weights
        kept = weights * (working.full_weights > 0)
        level = working.full_weights.sum() / kept.sum()
        return Scored(kept * level, working.y[:, 0] * working.full_weights, (Q.T * curvatures) @ Q)

    def findings(
        self, problem: LossProblem, minimum: Minimum, linear: Linearised, estimate: Estimate, scale: Scale
    ) -> Findings:
        """Wrong rows inflate the robust scale, but not the σ of the rows that were kept."""
        residuals, rows = problem.residuals(minimum.theta), problem.chunk
        kept = Bisquare(minimum.scale).weights(residuals, rows.weights) >= SET_ASIDE
        squares = (residuals**2 * rows.full_weights)[kept]
        noise, aside = (
            float(np.sqrt(squares.sum() / max(kept.sum() - linear.edf.sum(), 1))),
            rows.positions[~kept].tolist(),
        )
        if len(aside) > 0.35 * len(rows):
            warn(
                BattenWarning(
                    f"The robust fit set aside {len(aside):,} of {len(rows):,} rows. So many may be a second "
                    "population, "
                    "or a pattern that the terms miss, rather than wrong readings. Look at the plot."
                )
            )
        exact = np.abs(residuals) <= 1e-9 * np.abs(rows.y).max()
        if aside and exact.sum() > len(rows) / 2:
            warn(
                BattenWarning(
                    "Over half of the rows lie exactly on the robust fit, so every other row is set aside and the "
                    "standard errors vanish. If the target is rounded or a count, use "
                    f"{option('quantile', 0.5)} or {option('loss', 'poisson')}."
                )
            )
        facts = [
            ("robust scale", number(minimum.scale)),
            ("sigma of the rows kept", number(noise)),
            _aside_fact(aside, len(rows), Lines()),
        ]
        return Findings(
            estimate, {"robust_scale": minimum.scale, "kept_sigma": noise, "set_aside": aside}, facts
        )

    def prediction_limits(self, forecast: Forecast, level: float, weights: Array) -> Array:
        ratio = forecast.estimate.sigma / (forecast.statistics["kept_sigma"] or 1.0)
        return super().prediction_limits(forecast, level, weights * (ratio**2 or 1.0))

    def reworded(self, facts: Facts, statistics: Mapping[str, Any], lines: Lines) -> Facts:
        label, text = _aside_fact(statistics["set_aside"], round(statistics["n"]), lines)
        return list((dict(facts) | {label: text}).items())
