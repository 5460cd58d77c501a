"""A Spec fits data, and gives a frozen Result."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from batten.data.training import Data
from batten.errors import InputError
from batten.losses.loss import Loss
from batten.models.result import Result
from batten.selection.rule import Scores


class Shortcut(NamedTuple):
    """A fit, and the losses that refitting it in each fold would give, or None where only refitting can tell."""

    fit: Callable[[], Result]
    scores: Callable[[], Scores | None]


class Spec(ABC):
    """A frozen dataclass of checked settings.

    `fit` raises its warnings with `errors.warn`. The caller collects them, and holds BLAS to one thread.
    """

    @abstractmethod
    def fit(self, data: Data) -> Result: ...

    @property
    def streams(self) -> bool:
        """Whether `fit` needs only `Rows.reduce`, and so serves streamed files and Dask."""
        return False

    @property
    def slow(self) -> bool:
        """Whether a fit costs too much to repeat for every row of a small data set."""
        return False

    def is_costly(self, data: Data) -> bool:
        """Whether a fit of these data is long matrix work, which gets fewer folds, fitted side by side."""
        return False

    @property
    def scoring(self) -> Loss | None:
        """The loss that the error is measured in. None is the squared error, or the error rate."""
        return None

    def for_a_fold(self, whole: Result | None) -> "Spec":
        """The Spec to repeat in each fold. It may take a start from the `whole` fit, but no choice."""
        return self

    def taking(self, alternative: int) -> "Spec":
        """The search that takes this one of the models that it passed over, from 1."""
        raise InputError("Only a search has alternatives. Fit without a formula, a degree or a curve.")

    def alternative_fits(self, data: Data) -> Callable[[int], Result]:
        """Gives each alternative by its number."""
        return lambda number: self.taking(number).fit(data)

    def shortcut(self, data: Data, cv: Any, seed: int, result: Result | None = None) -> Shortcut:
        """Some Specs can tell their error from the folds' summaries. `result` is their fit, if it is made already."""
        return Shortcut(lambda: result or self.fit(data), lambda: None)
