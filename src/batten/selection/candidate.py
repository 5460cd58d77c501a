"""What a family of models proposes to the search."""

from collections.abc import Callable, Iterable, Sequence, Set
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.errors import BattenWarning, collect_warnings
from batten.models.base import Model
from batten.models.result import Result
from batten.selection.sample import Sample
from batten.values import frozen

TOLERANCE = 0.02
"""A shorter model is adequate when its error is within this share of the best."""

NAMED, UNNAMED = 0.25, 0.5
"""What a form adds to a length, so that among equals a line comes first, and then a form that has a name."""

LONG = 1e6
"""The length of a model that is no short equation."""


@frozen
class Candidate:
    """A model that has been fitted to the sample.

    size : its effective degrees of freedom
    length : how much there is to read, in coefficients
    predict : gives `held_out`, which has a mean for each row of the sample, or NaN
    fit : fits it to all of the data, or gives None if those show a flaw
    search_df : the degrees of freedom of the choices that `held_out` did not make again
    tolerance : the share of the error that it may cost, if it is the shortest
    family, curve, degree : the `model`, `curve` and `degree` that ask for its kind alone
    inputs : those that it picked, where it picks
    wider : fits a more flexible model of its kind, whose band allows for the choice, and names it
    formula : what stands for its name where it is offered as an alternative
    spares : shorter models of its kind, which are only offered as alternatives
    searches : those that the sample has `tried` which could have given it, or a model about as good
    """

    name: str
    size: float
    length: float
    predict: Callable[[], Array]
    fit: Callable[[], Result | None]
    search_df: float = 0.0
    tolerance: float = TOLERANCE
    family: str = ""
    curve: str | None = None
    degree: int | None = None
    inputs: Set[str] = frozenset()
    wider: Callable[[], tuple[Model, str] | None] | None = None
    formula: str = ""
    spares: Callable[[], Sequence["Candidate"]] = tuple
    searches: Set[str] = frozenset()
    is_power_law: bool = False

    @property
    def is_short(self) -> bool:
        return self.length < LONG

    @property
    def is_constant(self) -> bool:
        return self.size <= 1 and self.family != "law"

    @cached_property
    def held_out(self) -> Array:
        with collect_warnings(), np.errstate(all="ignore"):
            return self.predict()

    @cached_property
    def outcome(self) -> tuple[Result | None, list[BattenWarning]]:
        """The warnings wait, since only the winner's count."""
        with collect_warnings() as raised:
            return self.fit(), raised

    @property
    def result(self) -> Result | None:
        return self.outcome[0]


Family = Callable[[Sample, Sequence[Candidate]], Iterable[Candidate]]
"""Proposes models for a sample, given those proposed so far. It raises `InputError` for data beyond its limits."""
