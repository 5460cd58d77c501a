"""A loss that is the deviance of a distribution, whose variance follows from its mean."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from batten.arrays import Array
from batten.losses.loss import Loss


class Family(Loss):
    @abstractmethod
    def variance(self, mean: float) -> float:
        """That of a row of weight 1."""

    @abstractmethod
    def saturated(self, y: Array, w: Array | None) -> tuple[float, float]:
        """`Working.loss` and the log-likelihood of a model that predicts every row exactly."""

    @abstractmethod
    def quantiles(self, level: float, mean: Array, doubt: Array, weights: Array, dispersion: float) -> Array:
        """A quantile of each new row's target, where `doubt` is the variance of its estimated mean."""

    def evidence(self, means: Array, best: float, rows: int, weight: float) -> tuple[Array, float]:
        """In units of the dispersion, where that is above 1."""
        return (means - best) * weight / max(best * weight / rows, 1.0), max(rows, weight)

    def graded(self, y: Array) -> int:
        """How many of the rows could show extra scatter."""
        return len(y)


def least_count(reached: Callable[[Array], Array], most: Array) -> Array:
    """The least whole number up to `most` at which `reached` holds, by bisection."""
    low, high = np.full(len(most), -1.0), np.ceil(np.minimum(np.nan_to_num(most), 2.0**52))
    while (high - low > 1).any():
        middle = np.ceil(low / 2 + high / 2)
        enough = reached(middle) | (middle == high)
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return high
