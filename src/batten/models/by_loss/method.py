"""What fitting under one loss takes: a solver, a least squares problem that mimics it, and a model to hand back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from batten.arrays import Array, spans
from batten.data.training import in_memory
from batten.linalg.gram import block_rows
from batten.linalg.survey import Survey
from batten.losses.loss import Loss
from batten.models.by_loss.coordinates import Coordinates, penalised
from batten.models.by_loss.model import LossModel
from batten.rows import Chunk, Rows
from batten.solvers.irls import Columns
from batten.solvers.ordered import Floors
from batten.terms.scale import IDENTITY, Scale

_HELD_CELLS = 1 << 22


def _split(both: Array) -> tuple[Array, Array]:
    return both[:, :-1], both[:, -1]


@dataclass(frozen=True)
class Task:
    """Minimise a loss of Q·β + offset over `rows`, all of positive weight, with βᵀ·diag(`precision`)·β added.

    `held` is the same rows with [Q, offset] as their inputs, where that has been computed.
    """

    coordinates: Coordinates
    rows: Rows
    survey: Survey
    floors: Floors | None = None
    precision: Array | None = None
    seed: int = 0
    held: Chunk | None = None

    @property
    def size(self) -> int:
        return self.coordinates.size if self.held is None else self.held.width - 1

    @property
    def n(self) -> int:
        return len(self.rows) if isinstance(self.rows, Chunk) else self.survey.n

    @property
    def penalty(self) -> Array | None:
        return None if self.precision is None else np.diag(self.precision)

    @property
    def chunk(self) -> Chunk:
        return in_memory(self.rows, "This loss")

    def holding(self, always: bool) -> "Task":
        """Compute the columns once, if they are small or the solver needs them whole."""
        if not always and not (isinstance(self.rows, Chunk) and self.n * self.size <= _HELD_CELLS):
            return self
        chunk, both = self.chunk, np.empty((self.n, self.size + 1), order="F")
        for part in spans(self.n, 4 * block_rows(self.size)):
            both[part, :-1], both[part, -1] = self.coordinates.columns(chunk.X[part])
        self.coordinates.design.require_defined(chunk.X, both, chunk.positions)
        return replace(self, held=replace(chunk, X=both))

    @property
    def source(self) -> tuple[Rows, Columns]:
        """Rows to pass over, and what turns their inputs into Q and the offset."""
        return (self.rows, self.coordinates.columns) if self.held is None else (self.held, _split)

    @cached_property
    def arrays(self) -> tuple[Array, Array, Array | None]:
        """Q, the target less the offset, and the weights."""
        assert self.held is not None
        Q, offset = _split(self.held.X)
        return Q, self.held.y[:, 0] - offset, self.held.weights

    def misses(self, beta: Array) -> Array:
        return self.arrays[1] - self.arrays[0] @ beta

    def take(self, index: Array) -> "Task":
        return replace(self, rows=self.chunk.take(index), held=self.held and self.held.take(index))

    def narrowed(self, kept: Array) -> "Task":
        """The task in some of its held coordinates, with the others at 0."""
        assert self.held is not None
        return replace(
            self,
            held=replace(self.held, X=self.held.X[:, [*kept, -1]]),
            floors=self.floors and Floors(self.floors.matrix[:, kept], self.floors.least),
            precision=None if self.precision is None else self.precision[kept],
        )

    def used(self, gram: Array) -> Array:
        """Each coordinate's effective degrees of freedom."""
        if self.precision is None:
            return np.ones(self.size)
        return np.clip(1 - self.precision * np.linalg.inv(gram + np.diag(self.precision)).diagonal(), 0, 1)

    def used_by_column(self, gram: Array) -> Array:
        """The same for the design's columns."""
        bound, used = penalised(self.coordinates.design), np.ones(self.coordinates.design.size)
        used[bound] = self.used(gram)[self.size - bound.sum() :]
        return used


@dataclass(frozen=True)
class Solved:
    """`loss` is the loss with whatever the solver has learnt of it, such as a scale.

    gram : QᵀWQ at the working weights, where the solver has it
    escape : a direction along which the loss falls without end
    bound : a loss that no coefficients can beat
    """

    beta: Array
    loss: Loss
    converged: bool = True
    gram: Array | None = None
    escape: Array | None = None
    bound: float = 0.0


@dataclass(frozen=True)
class Linearised:
    """Weighted least squares that errs as the fit does: β̂ − β ≈ `gram`⁻¹·QᵀW·r.

    rows : the inputs, with r as their target and W as their weights; a function, since few fits need them
    noise, df : the variance of r at unit W, and its degrees of freedom
    dispersion : that variance as measured, where the loss itself fixes `noise`
    meat : the covariance of QᵀW·r, unless it is noise·gram
    """

    rows: Callable[[], Rows]
    gram: Array
    noise: float
    df: float
    dispersion: float | None = None
    meat: Array | None = None
    statistics: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(task: Task, weights: Array, pull: Array, variance: float) -> "Linearised":
        """From W and W·r for rows in memory. `variance` is the noise's before allowing for the terms."""
        gram = gram_of(task.arrays[0], weights)
        df = max(np.count_nonzero(weights) - float(task.used(gram).sum()), 0.0)

        def rows() -> Rows:
            return working_rows(task.chunk, weights, pull)

        noise = variance * np.count_nonzero(weights) / df if df > 1e-9 else np.nan
        return Linearised(rows, gram, float(noise), df)


def gram_of(Q: Array, weights: Array) -> Array:
    scaled = Q.T * np.sqrt(weights)
    return np.asarray(scaled @ scaled.T)


def working_rows(chunk: Chunk, weights: Array, pull: Array) -> Chunk:
    residuals = np.divide(pull, weights, out=np.zeros(len(pull)), where=weights > 1e-200)
    return replace(chunk, y=residuals[:, None], weights=weights)


class Method(ABC):
    """One loss's part in a fit.

    title : how a heading names it, as in "Robust line"
    link : the scale on which the model is linear, where the loss fixes it
    infers : whether its models have standard errors
    covariances : those that have a meaning, besides "classical"
    """

    title: str
    link: ClassVar[Scale] = IDENTITY
    streams: ClassVar[bool] = False
    infers: ClassVar[bool] = True
    covariances: ClassVar[tuple[str, ...]] = ("HC0", "HC1", "HC2", "HC3", "cluster", "HAC")

    def __init__(self, loss: Loss) -> None:
        self.loss = loss

    @abstractmethod
    def solve(self, task: Task, start: Solved | None = None) -> Solved:
        """`start` is the fit of nearly the same task, which may be leant on."""

    def rough(self, task: Task, start: Solved) -> Solved:
        """A fit that is close enough to compare models by."""
        return self.solve(task, start)

    @abstractmethod
    def linearise(self, task: Task, solved: Solved) -> Linearised: ...

    def for_smoothing(self, task: Task, solved: Solved) -> Linearised:
        """The problem whose restricted likelihood sets the penalties."""
        return self.linearise(task, solved)

    def first_penalty(self, task: Task) -> float:
        """A light penalty to start from, on the scale of the working weights."""
        return 1e-4 * task.survey.weight

    def resolve(self, task: Task, solved: Solved | None) -> Solved:
        """Solve while the penalties are being set."""
        return self.solve(task, solved)

    def smoothed(self, task: Task, solved: Solved) -> tuple[Task, Solved]:
        """The last word, once the penalties are set."""
        return task, solved

    def suffices(self, task: Task, solved: Solved) -> bool:
        """Whether more knots would be of no use, however many of these the fit takes."""
        return solved.escape is not None

    @abstractmethod
    def finish(self, model: LossModel, task: Task, solved: Solved, linear: Linearised) -> LossModel:
        """Add what is this loss's own to the model, and raise its warnings."""
