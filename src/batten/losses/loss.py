"""What every kind of loss gives. η is the linear predictor, and the prediction is `mean(η)`."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from batten.arrays import Array
from batten.errors import OutsideDomain
from batten.rows import Chunk


class Working(NamedTuple):
    """The parabola that stands in for the loss around η.

    The working response is η + pull / weights. `pull` is kept as the product, which stays finite where a
    weight vanishes. `loss` is the rows' weighted sum, up to a constant, and its slope in η is −2·pull.
    """

    loss: float
    weights: Array
    pull: Array


class Loss(ABC):
    """A frozen, `@stored` dataclass. `metric` is the key in `METRICS` of what `losses` measures."""

    name: ClassVar[str]
    metric: ClassVar[str]
    has_scale: ClassVar[bool] = False
    squares: ClassVar[bool] = False
    """Whether the losses are like squares, so that the error is the root of their mean."""

    @abstractmethod
    def losses(self, predicted: Array, y: Array) -> Array:
        """Each prediction's loss. Both arguments are in the target's units."""

    @abstractmethod
    def working(self, eta: Array, y: Array, w: Array | None) -> Working:
        """One step of reweighted least squares from η, for rows with weights `w`."""

    def pooled(self, predicted: Array, y: Array, w: Array) -> float:
        """Some rows' loss in all, which is their weight times a typical loss."""
        return float(w @ self.losses(predicted, y))

    def shares(self, predicted: Array, y: Array) -> Array:
        """Values for some rows, whose weighted mean is their error."""
        return self.losses(predicted, y)

    def evidence(self, means: Array, best: float, rows: int, weight: float) -> tuple[Array, float]:
        """Twice the log-likelihood that each mean loss gives up against the best, and the observations behind it."""
        return (2 - self.squares) * rows * np.log(np.maximum(means, 1e-300) / max(best, 1e-300)), rows

    def scaled_to(self, misses: Array, w: Array, terms: float = 0) -> "Loss":
        """The loss for judging models of so many `terms`, whose misses are the rows of `misses`."""
        return self

    def centre(self, y: Array, w: Array) -> float:
        """The best constant prediction."""
        return float(w @ y / w.sum())

    def baseline(self, y: Array, w: Array) -> float:
        """The mean loss of the best constant."""
        return float(w @ self.losses(np.full(len(y), self.centre(y, w)), y) / w.sum())

    def constant_error(self, y: Array, w: Array) -> float:
        """`baseline` in the units of the metric."""
        return self.baseline(y, w) ** (0.5 if self.squares else 1)

    def mean(self, eta: Array) -> Array:
        return eta

    def start(self, y: Array, w: Array | None) -> Array:
        """A first guess at η from each row alone."""
        return y

    def check(self, chunk: Chunk, target: str) -> None:
        """Refuse targets for which the loss has no meaning."""
        return


def weighted(w: Array | None, losses: Array, weights: Array, pull: Array) -> Working:
    """Apply the rows' own weights, if they have any."""
    if w is None:
        return Working(float(losses.sum()), weights, pull)
    return Working(float(w @ losses), w * weights, w * pull)


def refuse_rows(chunk: Chunk, target: str, bad: Array, rule: str) -> None:
    """Name the first flagged row."""
    if bad.any():
        at = int(np.argmax(bad))
        place, value = f"row {chunk.positions[at]:,}", float(chunk.y[at, 0])
        raise OutsideDomain.at(
            place, {target: value}, f"Column {target!r} is {value:g} at {place}, but {rule}"
        )


def weighted_quantile(values: Array, weights: Array, level: float) -> float:
    order = np.argsort(values)
    reached = np.cumsum(weights[order])
    return float(values[order[min(np.searchsorted(reached, level * reached[-1]), len(order) - 1)]])
