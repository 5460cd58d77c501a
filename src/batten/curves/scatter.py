"""The rows of one input, and perhaps a category, posed as the problem of a named curve."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.curves.catalogue import Entry
from batten.curves.fitting import NO_LIMITS, counted_rows
from batten.curves.form import Form, SpreadForm
from batten.curves.limits import Limits
from batten.curves.problem import CurveProblem
from batten.terms.expression import Indicator
from batten.terms.parser import parse

_OTHER_END = {"top": "bottom", "bottom": "top"}


@lru_cache(maxsize=256)
def _form(formula: str, origin: float, falling: bool, held: tuple[str, ...]) -> Form:
    if origin:
        formula = re.sub(r"\bx\b", f"(x {'-+'[origin < 0]} {repr(abs(origin)).removesuffix('.0')})", formula)
    if falling:
        formula = re.sub("top|bottom", lambda found: _OTHER_END[found[0]], formula)
    return Form(parse(formula, ["x"]), held, formula)


class Points:
    """`levels` holds a column of zeros and ones for each level of a category. Rows of weight 0 are dropped."""

    def __init__(
        self, x: Array, y: Array, weights: Array | None = None, levels: dict[Indicator, Array] | None = None
    ) -> None:
        given: dict[Any, Array] = {"x": x}
        self.inputs, self.y, self.root = counted_rows(given | (levels or {}), y, weights)
        self.x, self.levels = self.inputs["x"], tuple(levels or ())
        self.low, self.high = float(self.x.min(initial=np.inf)), float(self.x.max(initial=-np.inf))

    @cached_property
    def members(self) -> list[Array]:
        """The rows of each level."""
        return [np.flatnonzero(self.inputs[level]) for level in self.levels]

    @cached_property
    def distinct(self) -> int:
        return len(np.unique(self.x))

    @cached_property
    def fewest_distinct(self) -> int:
        """The distinct inputs of the level that has fewest."""
        return min((len(np.unique(self.x[rows])) for rows in self.members), default=0)

    @cached_property
    def falls(self) -> bool:
        x, y = (column[:: len(self.x) // 10_000 + 1] for column in (self.x, self.y))
        return bool(np.sign(x - np.sort(x)[len(x) // 2]) @ (y - y.mean()) < 0)

    def objection(self, entry: Entry) -> str:
        """Why the curve cannot describe these rows, if it cannot."""
        if (self.low < 0 and entry.domain != "any") or (self.low == 0 and entry.domain == "x > 0"):
            return f"it needs {entry.domain}, and the input goes down to {self.low:g}"
        if not self.low < self.high:
            return "the input has only one value"
        if entry.domain != "any" and self.low == 0 and not np.any((self.x > 0) & (self.x < self.high)):
            return "the input has too few distinct values"
        return ""

    def origin(self, entry: Entry) -> float:
        return self.low if entry.shifts and abs(self.low) > 5 * (self.high - self.low) else 0.0

    def pose(self, entry: Entry, formula: str, limits: Limits = NO_LIMITS) -> CurveProblem:
        """One curve for every level. `top` names the upper plateau, whichever end it is at."""
        form = _form(formula, self.origin(entry), "bottom" in formula and self.falls, limits.held)
        return limits.pose(form, {"x": self.x}, self.y, self.root, entry.positive.split())

    def starts(self, entry: Entry, problem: CurveProblem) -> Array:
        """The entry's grid for some rows of a posed problem, as a row of parameter values for each start."""
        x, y, origin, names = problem.inputs["x"], problem.y, self.origin(entry), problem.form.names
        if entry.hunts and problem.root is not None:  # rows of next to no weight must not place a peak
            heard = problem.root > 1e-4 * problem.root.max()
            x, y = (x[heard], y[heard]) if np.ptp(x[heard]) > 0 else (x, y)
        grid = entry.grid(x - origin if origin else x, y)
        starts = np.zeros((len(grid[0]), len(names)))
        for name, values in zip(entry.shape.split(), grid, strict=True):
            starts[:, names.index(name)] = values
        return np.clip(starts, problem.lower, problem.upper) if problem.bounded.any() else starts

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
