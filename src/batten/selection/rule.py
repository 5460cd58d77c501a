"""Cross-validated errors, and the rule that picks the simplest adequate candidate."""

import numpy as np

from batten.arrays import Array, positive
from batten.linalg.survey import Survey
from batten.values import frozen


@frozen
class Scores:
    """Held-out loss, summed with its weights: candidates by folds, and each fold's total weight."""

    losses: Array
    weights: Array
    method: str = ""
    """How the rows were held out, in words, if not by nested cross-validation."""

    @property
    def mean(self) -> Array:
        return self.losses.sum(axis=1) / self.weights.sum()

    @property
    def standard_error(self) -> Array:
        """The standard error of `mean`, from its scatter over the folds."""
        folds = len(self.weights)
        with np.errstate(invalid="ignore", over="ignore"):
            gaps = self.losses - self.mean[:, None] * self.weights
            sizes = positive(np.abs(gaps).max(axis=1))
            length = np.linalg.norm(gaps / sizes[:, None], axis=1) * sizes
        return length * np.sqrt(folds / max(folds - 1, 1)) / self.weights.sum()

    def minus(self, candidate: int) -> "Scores":
        """The paired differences from one candidate."""
        with np.errstate(invalid="ignore"):
            return Scores(self.losses - self.losses[candidate], self.weights)

    def root(self) -> tuple[Array, Array]:
        """The root of the mean, with its standard error."""
        root = np.sqrt(self.mean)
        with np.errstate(invalid="ignore"):
            return root, self.standard_error / positive(2 * root)


def target_shares(survey: Survey) -> Array:
    """What each target's squared error counts for: one as it is, several relative to their variances."""
    variance = survey.y_scatter / survey.weight
    return np.ones(1) if len(variance) == 1 else 1 / (len(variance) * positive(variance))


def simplest_adequate(scores: Scores, complexity: Array, floor: float = 0.0) -> int:
    """Return the best candidate of the lowest complexity that has an adequate one.

    A candidate is adequate when its excess over the best is within one standard error, both of the
    best's own error and of their paired difference. An excess below `floor` is rounding.
    """
    mean = np.where(np.isnan(scores.mean), np.inf, scores.mean)
    best = int(np.argmin(mean))
    allowance = np.minimum(scores.standard_error[best], scores.minus(best).standard_error)
    adequate = mean <= mean[best] * (1 + 1e-9) + allowance + floor
    adequate[best] = True
    rivals = np.flatnonzero(adequate & (complexity == complexity[adequate].min()))
    return int(rivals[np.argmin(mean[rivals])])


def table(**columns: Array) -> Array:
    """Pack equally long columns as a structured array, one row for each candidate."""
    rows = np.empty(len(next(iter(columns.values()))), [(name, part.dtype) for name, part in columns.items()])
    for name, part in columns.items():
        rows[name] = part
    return rows
