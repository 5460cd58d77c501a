"""The designs of a trend with a season, for dated rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from batten.arrays import Array
from batten.data.schema import SECONDS, Schema
from batten.terms.design import Design
from batten.terms.expression import Variable
from batten.terms.harmonic import Harmonic
from batten.terms.plain import Category, Numeric
from batten.terms.term import Term

_CYCLES = {"yearly": SECONDS["year"], "weekly": 7 * SECONDS["day"], "daily": SECONDS["day"]}
_MOST_COLUMNS = 30


@dataclass(frozen=True)
class Seasonal:
    """A polynomial in time of `degree`, `order` pairs of waves, and a line in each other input."""

    cycle: str
    order: int
    degree: int
    design: Design

    @property
    def noun(self) -> str:
        return f"trend with a {self.cycle} season"


def seasonal_designs(schema: Schema, at: int, X: Array) -> Iterator[Seasonal]:
    """Those that the times in column `at` can support, and with order 0 the same trends without a season."""
    if len(schema.names) > _MOST_COLUMNS:
        return
    column, times = schema.inputs[at].column, np.unique(X[:, at])
    powers = [Numeric(Variable(column.name) ** k, column.name + f"^{k}" * (k > 1)) for k in (1, 2, 3)]
    others: list[Term] = [
        Category(own.name, own.indicated) if own.levels else Numeric(Variable(own.name), own.name)
        for own in schema.all_columns
        if own is not column and len(own.levels) != 1
    ]
    for (cycle, seconds), order, degree in product(_CYCLES.items(), (0, 1, 2, 3), (1, 2, 3)):
        period = seconds / SECONDS[column.unit]
        if np.ptp(times) >= 2 * period and np.median(np.diff(times)) * (2 * order + 0.5) < period:
            waves = tuple((wave, k) for k in range(1, order + 1) for wave in ("sin", "cos"))
            season = [Harmonic(powers[0], period, waves)] if order else []
            yield Seasonal(cycle, order, degree, Design(schema, (*powers[:degree], *season, *others)))
