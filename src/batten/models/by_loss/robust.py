"""The MM estimate of a list of terms, and the rows that it sets aside."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batten.arrays import EPS, Array, Matrix
from batten.data.files.numbering import Lines
from batten.data.schema import Schema
from batten.errors import BattenWarning, InputError, warn
from batten.losses.robust import Robust
from batten.models.by_loss import model as loss_model
from batten.models.by_loss.method import Linearised, Method, Solved, Task
from batten.models.by_loss.model import LossModel
from batten.records import stored
from batten.rows import Chunk
from batten.solvers.irls import as_they_are, solve_irls
from batten.solvers.resistant import solve_resistant
from batten.tables import number

KEYS = f"{loss_model.KEYS} noise"
SET_ASIDE = 0.1
"""A row that keeps less of its weight than this is listed. Gaussian noise does that to one row in 10,000."""


@stored("robust_terms", KEYS)
@dataclass(frozen=True)
class RobustModel(LossModel):
    """`noise` is the σ of the rows that were kept. A prediction interval is for one more row like them."""

    noise: float = 1.0

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        return super().json_fields(schema) | {
            name: self.statistics[name] for name in ("set_aside", "robust_scale")
        }

    def naming_rows(self, lines: Lines) -> "RobustModel":
        label, text = _aside_fact(self.statistics["set_aside"], self.survey.n, lines)
        return replace(self, facts=list((dict(self.facts) | {label: text}).items()))

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        return super().interval(X, level, kind, weights * ((self.estimate.sigma / self.noise) ** 2 or 1.0))


def require_spare_rows(n: int, terms: float) -> None:
    if n < terms + 3:
        raise InputError(
            f'loss="robust" cannot tell a wrong row from a right one with {terms:.0f} terms and {n} rows. It needs '
            "three rows more than terms. Add rows or drop terms."
        )


def robust_working(loss: Robust, misses: Array, w: Array | None, terms: float) -> tuple[Array, Array, float]:
    """W, W·r and the variance of r, after Yohai, Stahel and Zamar, with Huber's correction for few rows."""
    trust, weights = loss.trust(misses, w), np.ones(len(misses)) if w is None else w
    kept = trust > 0
    bends = loss.bends(misses, w)[kept]
    curvature = max(float(bends.mean()), 0.3)
    correction = 1 + terms / len(bends) * float(bends.var()) / curvature**2
    pull = weights * trust * misses * correction
    variance = float(np.mean((pull**2 / weights)[kept])) / curvature
    return weights * trust * (curvature / trust[kept].mean()), pull, variance


def kept_noise(loss: Robust, misses: Array, w: Array | None, terms: float) -> float:
    """The σ of the trusted rows, which wrong rows do not inflate as they do the S scale."""
    squares, trust = misses**2 * (1.0 if w is None else w), loss.trust(misses, w)
    kept = trust >= SET_ASIDE
    return float(np.sqrt(squares[kept].sum() / max(kept.sum() - terms, 1)))


def _aside_fact(aside: Sequence[int], n: int, lines: Lines) -> tuple[str, str]:
    text = f"{len(aside):,} of {n:,}"
    if aside:
        named = lines.named(aside)
        text += f": {named[0].lower()}{named[1:]}"
    return "set aside", text


def set_aside(
    loss: Robust, misses: Array, rows: Chunk, noise: float
) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    """The statistics and the summary's lines about the rows that have next to no say."""
    aside = rows.positions[loss.trust(misses, rows.weights) < SET_ASIDE].tolist()
    if len(aside) > 0.35 * len(rows):
        warn(
            BattenWarning(
                f"The robust fit set aside {len(aside):,} of {len(rows):,} rows. So many may be a second population, "
                "or a pattern that the terms miss, rather than wrong readings. Look at the plot."
            )
        )
    facts = [
        ("robust scale", number(loss.scale)),
        ("sigma of the rows kept", number(noise)),
        _aside_fact(aside, len(rows), Lines()),
    ]
    return {"robust_scale": loss.scale, "kept_sigma": noise, "set_aside": aside}, facts


class Resist(Method):
    title = "robust"

    def solve(self, task: Task, start: Solved | None = None) -> Solved:
        """From a start, only the efficient step is taken, at the start's scale."""
        Q, y, w = task.arrays
        if start is not None:
            assert isinstance(start.loss, Robust)
            rows, tolerance = Chunk(Q, y[:, None], w), 1e-3 * start.loss.scale
            moved = solve_irls(
                rows, start.loss, task.size, as_they_are, start.beta, task.penalty, task.floors, tolerance, 30
            )
            return Solved(moved.theta, start.loss)
        require_spare_rows(task.n, task.size if task.precision is None else (task.precision == 0).sum())
        found = solve_resistant(Q, y, w, task.penalty, task.floors, task.seed)
        rounding = 1e4 * EPS * float(np.median(np.abs(y if w is None else y * np.sqrt(w))) or np.abs(y).max())
        return Solved(found.theta, Robust(max(found.scale, rounding, 1e-150)), found.converged)

    def resolve(self, task: Task, solved: Solved | None) -> Solved:
        return self.solve(task)

    def linearise(self, task: Task, solved: Solved) -> Linearised:
        assert isinstance(solved.loss, Robust)
        terms = task.size if task.precision is None else int((task.precision == 0).sum())
        return Linearised.of(
            task, *robust_working(solved.loss, task.misses(solved.beta), task.arrays[2], terms)
        )

    def finish(self, model: LossModel, task: Task, solved: Solved, linear: Linearised) -> LossModel:
        assert isinstance(solved.loss, Robust)
        misses, w = task.misses(solved.beta), task.arrays[2]
        noise = kept_noise(solved.loss, misses, w, model.size)
        statistics, facts = set_aside(solved.loss, misses, task.chunk, noise)
        if (
            np.count_nonzero(np.abs(misses) <= 1e-9 * np.abs(task.arrays[1]).max()) > task.n / 2
            and statistics["set_aside"]
        ):
            warn(
                BattenWarning(
                    "Over half of the rows lie exactly on the robust fit, so every other row is set aside and the "
                    'standard errors vanish. If the target is rounded or a count, use quantile=0.5 or loss="poisson".'
                )
            )
        changes = {"statistics": model.statistics | statistics, "facts": facts, "loss": solved.loss}
        return model.extended(RobustModel, noise=noise or 1.0, **changes)
