"""The rows of one input, and perhaps a category, posed as the problem of a named curve."""

import re
from copy import copy
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.curves.catalogue import Entry
from batten.curves.fitting import NO_LIMITS, counted_rows
from batten.curves.form import Form
from batten.curves.levels import Levelled
from batten.curves.limits import Limits
from batten.curves.problem import CurveProblem
from batten.terms.expression import Indicator
from batten.terms.parser import parse
from batten.wording import option

_OTHER_END = {"top": "bottom", "bottom": "top"}


@lru_cache(maxsize=256)
def form_of(formula: str, origin: float, negative: str, held: tuple[str, ...]) -> Form:
    """A falling curve is written with its `negative` slope negated, so that a dose of 0 has no negative power."""
    if origin:
        formula = re.sub(r"\bx\b", f"(x {'-+'[origin < 0]} {repr(abs(origin)).removesuffix('.0')})", formula)
    if negative:
        formula = re.sub("top|bottom", lambda found: _OTHER_END[found[0]], formula)
        formula = re.sub(rf"\b{negative}\b", f"-{negative}", formula)
    return Form(parse(formula, ["x"]), held, formula)


def falling(x: Array, y: Array) -> Array:
    """Whether y is lower in the upper half of x, along the last axis."""
    middle = np.sort(x)[..., x.shape[-1] // 2, None]
    return np.asarray(np.vecdot(np.sign(x - middle), y - y.mean(axis=-1, keepdims=True)) < 0)


class Points(Levelled):
    """`levels` holds a column of zeros and ones for each level of a category. Rows of weight 0 are dropped.

    `falls` gives the slope its sign, and `backwards` the formula its spelling. They differ only in a level's `part`.
    """

    def __init__(
        self, x: Array, y: Array, weights: Array | None = None, levels: dict[Indicator, Array] | None = None
    ) -> None:
        given: dict[Any, Array] = {"x": x}
        inputs, self.y, self.root = counted_rows(given | (levels or {}), y, weights)
        super().__init__(inputs, tuple(levels or ()))
        self.x = inputs["x"]
        self.low, self.high = float(self.x.min(initial=np.inf)), float(self.x.max(initial=-np.inf))

    @cached_property
    def distinct(self) -> int:
        return len(np.unique(self.x))

    @cached_property
    def fewest_distinct(self) -> int:
        """The distinct inputs of the level that has fewest."""
        return min((len(np.unique(self.x[rows])) for rows in self.members), default=0)

    @cached_property
    def falls(self) -> bool:
        return bool(falling(*(column[:: len(self.x) // 10_000 + 1] for column in (self.x, self.y))))

    @cached_property
    def backwards(self) -> bool:
        return self.falls

    def turned(self) -> "Points":
        """The same rows, taken to go the other way."""
        other = copy(self)
        other.falls = other.backwards = not self.falls
        return other

    def part(self, rows: Array | slice) -> "Points":
        """Some rows without their levels. They keep the whole's formula."""
        own = Points(self.x[rows], self.y[rows], None if self.root is None else np.square(self.root[rows]))
        own.low, own.high, own.backwards = self.low, self.high, self.backwards
        own.falls = self.falls if isinstance(rows, slice) else own.falls
        return own

    def objection(self, entry: Entry) -> str:
        """Why the curve cannot describe these rows, if it cannot."""
        if (self.low < 0 and entry.domain != "any") or (self.low == 0 and entry.domain == "x > 0"):
            logged = (
                f". If the doses are logarithms, use {option('curve', 'sigmoid')}, which is 4pl on that scale"
            )
            hint = logged if "hill" in entry.shape and self.low < 0 else ""
            return f"it needs {entry.domain}, and the input goes down to {self.low:g}{hint}"
        if not self.low < self.high:
            return "the input has only one value"
        if entry.domain != "any" and self.low == 0 and not np.any((self.x > 0) & (self.x < self.high)):
            return "the input has too few distinct values"
        return ""

    def origin(self, entry: Entry) -> float:
        return self.low if entry.shifts and abs(self.low) > 5 * (self.high - self.low) else 0.0

    def oriented(self, entry: Entry, limits: Limits) -> Limits:
        return limits.negated(entry.slope) if entry.slope and self.falls else limits

    def pose(self, entry: Entry, formula: str, limits: Limits = NO_LIMITS) -> CurveProblem:
        """One curve for every level."""
        form = form_of(formula, self.origin(entry), entry.slope and entry.slope * self.backwards, limits.held)
        inputs, positive = {"x": self.x}, entry.positive.split()
        return self.oriented(entry, limits).pose(form, inputs, self.y, self.root, positive, entry.slope)

    def starts(self, entry: Entry, problem: CurveProblem) -> Array:
        """The entry's grid for some rows of a posed problem, as a row of parameter values for each start."""
        x, y, origin, names = problem.inputs["x"], problem.y, self.origin(entry), problem.form.names
        if entry.hunts and problem.root is not None:  # rows of next to no weight must not place a peak
            heard = problem.root > 1e-4 * problem.root.max()
            x, y = (x[heard], y[heard]) if np.ptp(x[heard]) > 0 else (x, y)
        grid = entry.grid(x - origin if origin else x, y)
        starts = np.zeros((len(grid[0]), len(names)))
        for name, values in zip(entry.shape.split(), grid, strict=True):
            starts[:, names.index(name)] = -values if name == entry.slope and self.falls else values
        return np.clip(starts, problem.lower, problem.upper) if problem.bounded.any() else starts
