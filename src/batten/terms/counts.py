"""cbind(successes, failures): the left side of a binomial formula."""

from collections.abc import Mapping

import numpy as np

from batten.arrays import Array
from batten.errors import OutsideDomain
from batten.terms.calculus import evaluate
from batten.terms.expression import inputs_of
from batten.terms.plain import Numeric
from batten.values import frozen


@frozen
class Counts:
    """The model's target is the successes' share of the trials, and a row weighs as much as its trials."""

    successes: Numeric
    failures: Numeric

    @property
    def columns(self) -> list[str]:
        return inputs_of(self.successes.value, self.failures.value)

    @property
    def trials(self) -> str:
        """Their name: "(dead + alive)", or "moths" where the failures are moths - dead."""
        for name in self.columns:
            if self.failures.name == f"{name} - {self.successes.factor_names[0]}":
                return name
        return f"({self.successes.name} + {self.failures.name})"

    @property
    def share(self) -> str:
        return f"{self.successes.factor_names[0]}/{self.trials}"

    def of(self, columns: Mapping[str, Array]) -> tuple[Array, Array]:
        """Each row's share and trials. A row without trials has a share of 0, and no weight."""
        successes, failures = (_counted(item, columns) for item in (self.successes, self.failures))
        return successes / np.maximum(successes + failures, 1), successes + failures


def _counted(item: Numeric, columns: Mapping[str, Array]) -> Array:
    """Whole numbers, but for the rounding of a product such as share*trials."""
    values = evaluate(item.value, columns)
    counts = np.round(values)
    with np.errstate(invalid="ignore"):
        wrong = ~(np.abs(values - counts) <= 1e-9 * np.maximum(counts, 1)) | (counts < 0)
    if wrong.any():
        row = int(wrong.argmax())
        raise OutsideDomain.at(
            "a row",
            {name: float(columns[name][row]) for name in inputs_of(item.value)},
            f"{item.name} is {values[row]:g} at a row, but cbind(successes, failures) takes counts: whole numbers "
            "from 0 up. Correct it. To fit two measurements, fit each on its own.",
        )
    return np.asarray(counts)
