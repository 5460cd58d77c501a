"""The rows on which a search compares models, and how they are held out."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial, wraps
from typing import Any, TypeVar

import numpy as np

from batten.arrays import Array, dense
from batten.data.schema import Schema
from batten.data.training import Data
from batten.fitting.penalised import Noise
from batten.linalg.survey import Survey
from batten.losses.loss import Loss
from batten.models.objective import Objective
from batten.rows import Chunk
from batten.selection.folds import Folds, Split, check_cv, from_splits, hashed_rows, is_blocked, splits_of
from batten.terms.inputs import Inputs
from batten.values import frozen

SAMPLE_ROWS = 20_000
"""A search sees at most about so many rows. Its winner is then fitted to all of them."""

_FEW_ROWS, _FEW_COLUMNS = 500, 100
"""Up to this size, ten folds cost little. Larger samples get five."""

_SAMPLE_SEED = 7919
_GOLDEN = 0.6180339887498949

Shared = TypeVar("Shared")


def drawn(survey: Survey, share: float, chunk: Chunk, seed: int = _SAMPLE_SEED) -> Array:
    """Flag about `share` of the rows, by their values, so that neither row order nor units matter.

    Whole groups would leave too few of them, so rows are drawn singly.
    """
    turns = hashed_rows(survey, 1 << 24, seed).labels(Chunk(chunk.X, chunk.y)) * _GOLDEN
    return np.asarray(turns - np.floor(turns) < share)


def _part(survey: Survey, share: float, chunk: Chunk) -> list[Chunk]:
    return [chunk.take(np.flatnonzero(drawn(survey, share, chunk)))]


def sample_rows(data: Data, most: int = SAMPLE_ROWS) -> Chunk:
    """Every row of positive weight, or about `most` of them, in their order. It takes one pass."""
    if isinstance(data.rows, Chunk) and data.survey.n <= most:
        return data.rows.weighed()
    parts = data.rows.reduce(partial(_part, data.survey, most / data.survey.n))

    def joined(items: list[Any]) -> Any:
        return None if items[0] is None else np.concatenate(items)

    columns = zip(*((dense(p.X), p.y, p.weights, p.groups, p.positions) for p in parts), strict=True)
    return Chunk(*(joined(list(items)) for items in columns))


@frozen
class Sample:
    """`rows` are drawn from `data`, which `survey` describes, and are numbered afresh.

    cv : None, a count, "blocked", or folds over `rows`
    transforms : whether a model may be fitted to the target's root or logarithm
    simple : whether a shorter model may cost a little accuracy
    alone : whether the user asked for one family, which then has no rival
    bare : whether only the predictions matter, as in a fold
    effort : the share of its usual work that the search for a law may do
    only : the inputs to use, if not all
    beaten : in a fold, the costly searches that lost beyond doubt on all of the rows, and are not repeated
    """

    data: Data
    survey: Survey
    rows: Chunk
    objective: Objective
    cv: Any
    transforms: bool
    simple: bool = True
    alone: bool = False
    bare: bool = False
    max_degree: int | None = None
    intercept: bool = True
    only: frozenset[str] | None = None
    effort: float = 1.0
    beaten: frozenset[str] = frozenset()

    @staticmethod
    def of(
        data: Data, objective: Objective, cv: Any = None, most: int = SAMPLE_ROWS, **settings: Any
    ) -> "Sample":
        """The objective is that of these data."""
        cv, survey, loss = check_cv(cv, data.rows), data.survey, objective.loss
        rows = sample_rows(data, data.survey.n if isinstance(cv, Folds) and cv.overlap else most)
        if isinstance(cv, Folds):
            cv = from_splits(cv.splits(rows), len(rows))
        elif cv is None and objective.covariance == "HAC":
            cv = "blocked"
        if not isinstance(data.rows, Chunk) and len(rows) == survey.n:
            data = replace(data, rows=rows.renumbered())
        # A logarithm keeps a quantile and the bulk of the rows, but not a largest residual, a link or a shape's floor.
        keeps = loss.has_noise and not objective.shape and survey.y_low[0] > 0
        rows = rows if rows is data.rows else rows.renumbered()
        transforms = (objective.is_least_squares or keeps) and not objective.known_noise
        return Sample(data, survey, rows, objective, cv, transforms, **settings)

    @property
    def schema(self) -> Schema:
        return self.data.schema

    @property
    def loss(self) -> Loss:
        return self.objective.loss

    @property
    def final_objective(self) -> Objective:
        """That of a model's fit to all of the rows."""
        return self.objective.for_a_fold() if self.bare else self.objective

    @property
    def whole(self) -> bool:
        return len(self.rows) == self.survey.n

    @cached_property
    def own(self) -> Data:
        """The sample as data of its own."""
        return self.data if self.data.rows is self.rows else replace(self.data, rows=self.rows, places=None)

    @property
    def singly(self) -> bool:
        """Whether rows may be left out one at a time, as they may unless they hang together."""
        return not (self.data.grouped or is_blocked(self.cv) or isinstance(self.cv, Folds))

    @cached_property
    def splits(self) -> list[Split]:
        """The folds in which a fit, or a family's own search, is repeated."""
        small = len(self.rows) <= _FEW_ROWS and self.rows.width <= _FEW_COLUMNS
        cv = (10 if small else 5) if self.cv is None and self.singly else self.cv
        return splits_of(self.rows, cv, self.objective.seed)

    @property
    def blocks(self) -> list[Split] | None:
        """The splits, where single rows cannot be left out."""
        return None if self.singly else self.splits

    @cached_property
    def noise(self) -> Noise:
        return Noise.of(self.data, self.objective.resolved_covariance(self.data))

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.schema, self.rows.X)

    @cached_property
    def weights(self) -> Array:
        """With a mean of 1."""
        return self.rows.full_weights / self.rows.full_weights.mean()

    @cached_property
    def names(self) -> list[str]:
        """The inputs on offer that take more than one value."""
        varies = self.survey.high > self.survey.low
        names = (name for name, (_, at) in self.schema.places.items() if varies[at].any())
        return [name for name in names if self.only is None or name in self.only]

    @cached_property
    def numbers(self) -> dict[str, int]:
        """The numeric ones, with their places in X."""
        places = self.schema.places
        return {name: places[name][1].start for name in self.names if not places[name][0].levels}

    def take(self, kept: Array) -> "Sample":
        """The flagged rows, as a sample of the same data."""
        rows, cv = self.rows.take(np.flatnonzero(kept)), self.cv
        cv = from_splits(cv.splits(rows), len(rows)) if isinstance(cv, Folds) else cv
        return replace(self, rows=rows.renumbered(), cv=cv)

    @cached_property
    def tried(self) -> set[str]:
        """The costly searches that the families have made: each named curve's, and the stages of the laws'."""
        return set()

    @cached_property
    def memory(self) -> dict[Callable[..., Any], Any]:
        """What `shared` functions have worked out."""
        return {}


def shared(work: Callable[[Sample], Shared]) -> Callable[[Sample], Shared]:
    """Do the work once for a sample, however many families ask."""

    @wraps(work)
    def once(sample: Sample) -> Shared:
        if work not in sample.memory:
            sample.memory[work] = work(sample)
        return sample.memory[work]

    return once
