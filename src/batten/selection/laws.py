"""The search for a law on a sample: which inputs it sees, on which rows, and what it finds."""

from collections.abc import Sequence

import numpy as np

from batten import threads
from batten.arrays import Array
from batten.data.schema import Column
from batten.kernels.law_twin import ASIN, ATAN, COSH, TANH
from batten.laws.effort import Effort
from batten.laws.estimates import bias, left_out
from batten.laws.fitting import Fitted, Fitter
from batten.laws.rounding import round_coefficients, round_powers
from batten.laws.search import LawSearch, parts
from batten.laws.table import Table
from batten.linalg.survey import spread_out
from batten.models.law import Statement
from batten.selection.held_out import gathered
from batten.selection.sample import Sample
from batten.selection.smooth.regression import best_regression
from batten.terms.expression import Indicator
from batten.values import frozen

MOST_NUMBERS, MOST_LEVELS = 10, 12
"""The most inputs that a search takes, and the most levels of all its categories."""

_PLAIN_START = "the first fits of a law, on NumPy"
"""Where the search of all rows went on to load the kernels, its folds use them from the start."""
_SEARCH_ROWS = 400
_FEW_INPUTS, _MOST_SPARES = 4, 3
_IDLE, _CLEAR = 3.0, 200.0
"""Among many inputs, one is idle if the smooth model gives it less than the first strength, and most others more
than the second."""


def _inputs(sample: Sample) -> tuple[list[str], list[Column]]:
    """A date has no zero, and so no powers."""
    places, names, years = sample.schema.places, sample.names, sample.data.years
    if len(names) > _FEW_INPUTS:
        strengths = dict(zip(names, best_regression(sample).strengths.tolist(), strict=True))
        active = [name for name in names if strengths[name] > _IDLE]
        clear = active and np.median([strengths[name] for name in active]) > _CLEAR
        strongest = sorted(active if clear else names, key=strengths.__getitem__, reverse=True)
        names = [name for name in names if name in strongest[:MOST_NUMBERS]]
    categories = [places[name][0] for name in names if 1 < len(places[name][0].levels) <= MOST_LEVELS]
    counts = np.cumsum([len(column.levels) for column in categories])
    numbers = [name for name in names if name in sample.numbers and places[name][0].kind == "number"]
    numbers = [name for name in numbers if sample.alone or name not in years]
    return numbers, [column for column, count in zip(categories, counts, strict=True) if count <= MOST_LEVELS]


def _table(sample: Sample, numbers: Sequence[str], categories: Sequence[Column]) -> Table:
    levels = [
        (at, Indicator(own.name, level)) for at, own in enumerate(categories) for level in own.levels[1:]
    ]
    X = np.array([sample.inputs[key] for key in (*numbers, *(level for _, level in levels))], float)
    owners = np.array([-1] * len(numbers) + [at for at, _ in levels])
    return Table.of(X, sample.rows.y[:, 0], sample.weights, owners)


def _searched_rows(table: Table) -> Array:
    """An even spread along the target, which does not depend on the rows' order, and each input's ends."""
    order = np.lexsort([*table.X, table.y])
    if table.n <= _SEARCH_ROWS:
        return order
    X = table.X[:, order]
    return order[np.union1d(spread_out(table.n, _SEARCH_ROWS), np.r_[X.argmin(axis=1), X.argmax(axis=1)])]


def _is_lawlike(fitted: Fitted) -> bool:
    """A stretched arcsine, or a rare function of a broken power, passes for any bend and is no law.

    An arcsine is an angle, in radians or degrees.
    """
    law = fitted.law
    for row in (row for row in law.functions if law.kinds[row] in (TANH, COSH, ASIN, ATAN)):
        host, inner = law.values[law.parents[row]], law.values[law.children[row], 1:]
        size = abs(host[0]) / np.exp(host[1:] @ fitted.table.centre)
        is_angle = np.isclose(size, [1, 2, 90 / np.pi, 180 / np.pi], rtol=0.1).any()
        if (inner[:, fitted.table.is_number] % 0.5).any() or (law.kinds[row] == ASIN and not is_angle):
            return False
    return True


def _on_all_rows(table: Table, found: Sequence[Fitted]) -> list[Fitted]:
    """More rows may refuse a rounding, or allow one. The best comes last."""
    fit, kept = Fitter(table), list[Fitted]()
    for own in found:
        if held := fit(own.law):
            free = fit(held.thawed())
            again = [round_coefficients(fit, round_powers(fit, free))] if free else []
            best = min([round_coefficients(fit, round_powers(fit, held)), *again], key=lambda own: own.cost)
            kept += [best] if best.is_sound and (not kept or best.cost < kept[-1].cost) else []
    return kept


@frozen
class Laws:
    """`front` holds the laws that trade length for fit, shortest first. The last is the best.

    `grown` counts the laws that were grown.
    """

    sample: Sample
    front: list[Statement]
    grown: int = 0

    @staticmethod
    def of(sample: Sample, rivals: Sequence[Array], least: int, share: float = 1.0) -> "Laws":
        """`sample` is under least squares, and `rivals` are other models' held-out predictions for its rows.

        `least` laws may be grown however great the noise. `share` scales the rest of the work.
        """
        numbers, categories = _inputs(sample)
        if not numbers:
            return Laws(sample, [])
        table = _table(sample, numbers, categories)
        rows = _searched_rows(table)
        search = LawSearch(table.take(rows), sample.transforms, _PLAIN_START not in sample.beaten)
        with threads.progress() as report:
            effort = Effort(search.table, [own[rows] for own in rivals], least, share, report)
            search.run(effort)
        sample.tried.update([] if search.fit.is_plain else [_PLAIN_START])
        found = search.front()
        longest = max((own.length for own in found if effort.is_credible(own)), default=0.0)
        found = (
            found if sample.alone else [own for own in found if own.length <= longest and _is_lawlike(own)]
        )
        found = _on_all_rows(table, found[-4:]) if len(rows) < table.n else [own.on(table) for own in found]
        taken = [*sample.schema.places, *sample.data.targets]
        return Laws(sample, [Statement(own, numbers, categories, taken) for own in found], search.grown)

    @property
    def spares(self) -> list[Statement]:
        """Of the shorter laws, the best with each count of parts."""
        best = {parts(own.fitted.law): own for own in self.front if own.fitted.law.values[:, 1:].any()}
        return [own for own in best.values() if own is not self.front[-1]][-_MOST_SPARES:]

    def held_out(self, fitted: Fitted) -> Array:
        """The law's constants are fitted again without each row, or each split. Its form is not."""
        sample, table = self.sample, fitted.table
        if sample.singly:
            return np.asarray(np.nan_to_num(left_out(fitted), nan=np.inf) * bias(fitted))
        refitted = (Fitter(table.take(train))(fitted.law) or fitted for train, _ in sample.splits)
        pairs = zip(refitted, sample.splits, strict=True)
        return gathered(sample, (own.law.predict(table.take(test)) * bias(own) for own, (_, test) in pairs))
