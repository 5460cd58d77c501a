"""Global fits: one curve for the levels of a category, which share one noise and any of its parameters."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.curves.form import Form, SpreadForm
from batten.curves.limits import Limits
from batten.curves.marquardt import polish
from batten.curves.problem import CurveProblem
from batten.curves.search import best_of, better
from batten.curves.solution import CurveSolution
from batten.errors import InputError, listing, suggestion
from batten.terms.expression import Indicator

Pose = Callable[[Array | slice, Limits], CurveProblem]
Solve = Callable[[Array | slice, Limits], CurveSolution | None]
"""These pose, and solve, one curve for some of the rows under some limits."""


class Levelled:
    """`inputs` has the curve's own, and a column of zeros and ones for each of `levels`."""

    def __init__(self, inputs: Mapping[Any, Array], levels: Sequence[Indicator]) -> None:
        self.inputs, self.levels = inputs, tuple(levels)

    @cached_property
    def members(self) -> list[Array]:
        """The rows of each level."""
        return [np.flatnonzero(self.inputs[level]) for level in self.levels]

    def spread(self, problem: CurveProblem, varying: Collection[str]) -> CurveProblem:
        """A posed problem in which each level has its own value of these parameters."""
        form = SpreadForm(problem.form, self.levels, varying)
        stems = [problem.form.names.index(stem) for stem in form.stems]
        lower, upper, positive = (part[stems] for part in (problem.lower, problem.upper, problem.positive))
        return replace(problem, form=form, inputs=self.inputs, lower=lower, upper=upper, positive=positive)

    def places(self, form: Form, stems: Collection[str]) -> Array:
        """Levels by stems: where the form has each level's value of each parameter."""
        at = {name: i for i, name in enumerate(form.names)}
        suffixes = [f"[{level.level}]" for level in self.levels] or [""]
        return np.array(
            [[at[stem if stem in at else stem + suffix] for stem in stems] for suffix in suffixes]
        )


def _require_known(limits: Limits, levels: Sequence[Indicator]) -> None:
    known = [level.level for level in levels]
    for name in limits.by_level:
        stem, _, level = name.removesuffix("]").partition("[")
        if level not in known or not name.endswith("]"):
            raise InputError(
                f"{name!r} names no level of {levels[0].name!r}.{suggestion(level, known)} The levels are "
                f"{listing(known, 20)}."
            )
        if stem in (limits.shared or ()):
            raise InputError(
                f"{stem!r} is shared, so it has no value for one level. Write {stem!r} for {name!r}."
            )


def _joined(rows: Levelled, whole: CurveProblem, parts: list[CurveProblem], limits: Limits) -> CurveProblem:
    """A parameter that is fixed at one value for all levels is common too."""
    names, shared = whole.form.names, limits.shared or ()
    lower, upper = np.array([part.lower for part in parts]), np.array([part.upper for part in parts])
    alike = (lower == upper).all(axis=0) & (lower == lower[0]).all(axis=0)
    varying = [i for i, name in enumerate(names) if name not in shared and not alike[i]]
    joined = rows.spread(whole, [names[i] for i in varying])
    places = rows.places(joined.form, names)
    joined.lower[places[0, alike]] = joined.upper[places[0, alike]] = lower[0, alike]
    joined.lower[places[:, varying]], joined.upper[places[:, varying]] = lower[:, varying], upper[:, varying]
    return joined


def _distinct(part: CurveProblem) -> int:
    return len(np.unique(np.column_stack(list(part.inputs.values())), axis=0))


def fit_levels(rows: Levelled, pose: Pose, solve: Solve, limits: Limits) -> CurveSolution | None:
    """Start from the levels' own fits and from one for all. Then fit each level afresh beside the shared values."""
    _require_known(limits, rows.levels)
    each = [(own, limits.at(level.level)) for level, own in zip(rows.levels, rows.members, strict=True)]
    whole, parts = pose(slice(None), limits.at(None)), [pose(*pair) for pair in each]
    limits.require_known(names := whole.form.names)
    joined, shared = _joined(rows, whole, parts, limits), np.isin(names, limits.shared or ())
    places, distinct = rows.places(joined.form, names), list(map(_distinct, parts))
    for level, part, count in zip(rows.levels, parts, distinct, strict=True):
        if count < max(int((part.free & ~shared).sum()), 1 if shared.any() else 3):
            raise InputError(
                f"The level {level.level!r} of {level.name!r} has too few distinct inputs for a curve of its own. "
                "Share more parameters, drop that level, or leave the category out."
            )

    def start(table: Array) -> Array:
        values = np.zeros(len(joined.form.names))
        values[places] = np.where(shared, np.sort(table, axis=0)[len(table) // 2], table)
        return values

    def own_fits(common: dict[str, float], otherwise: Array) -> Array:
        """Levels by parameters."""
        table = np.array(np.broadcast_to(otherwise, places.shape))
        for i, (members, own) in enumerate(each):
            count = int(np.sum(parts[i].free & ~np.isin(names, list(common))))
            if not count:
                table[i] = np.where(parts[i].free, table[i], parts[i].lower)
            elif distinct[i] >= max(count, 2) and (found := solve(members, own.fixing(common))):
                table[i] = found.values
        return table

    pooled = solve(slice(None), limits.at(None)) if shared.any() else None
    otherwise = pooled.values if pooled else np.full(len(names), np.nan)
    best = best_of(joined, [start(own_fits({}, otherwise)), start(np.tile(otherwise, (len(parts), 1)))])
    if best is None or not shared.any():
        return best
    table = best.values[places]
    common = {name: float(value) for name, value, flag in zip(names, table[0], shared, strict=True) if flag}
    again = polish(joined, start(own_fits(common, table)))
    return again if better(again, best) else best
