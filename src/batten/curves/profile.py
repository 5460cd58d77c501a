"""Profile intervals (Bates and Watts): hold one parameter, refit the rest, and see how far the RSS lets it go."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.curves.marquardt import ROUGH, polish
from batten.curves.problem import CurveProblem
from batten.curves.solution import CurveSolution
from batten.curves.stacks import profile_ends

FARTHEST = 1e4
"""An end is open if the RSS has not risen at this many times the Wald distance, or this factor if positive."""
_FLAT = 1e-4
"""So it is if a long way out the height changes by less. Further on, a rise could only be a refit that failed."""
_STACKED_CELLS = 2_000_000


class _Profile:
    """One side of one parameter. Distances are in the parameter, or in its logarithm if it is positive."""

    def __init__(self, solution: CurveSolution, index: int, side: int, t: float) -> None:
        problem, centre = solution.problem, float(solution.values[index])
        self.solution, self.index, self.side, self.centre = solution, index, side, centre
        self.logarithmic = bool(problem.positive[index])
        self.rise = t * t * solution.variance
        self.bound = float(problem.upper[index] if side > 0 else problem.lower[index])
        self.wald = t * float(solution.standard_errors[index])
        self.room = abs(self.bound - centre)
        if self.logarithmic:
            self.bound = self.bound if self.bound * centre > 0 else 0.0
            self.side = side if centre > 0 else -side
            self.wald = min(self.wald / abs(centre), 1.0)
            self.room = abs(math.log(self.bound / centre)) if self.bound else math.inf
        self.inner, self.values = 0.0, solution.values
        own = solution.factor[index]
        self.heading = solution.factor @ (own / (own @ own)) if own @ own > 0 else np.zeros(len(self.values))

    def value(self, distance: float) -> float:
        move = self.side * distance
        return self.centre * math.exp(move) if self.logarithmic else self.centre + move

    def starts(self, value: float) -> Iterator[Array]:
        """Along the profile so far, and failing that where it stands."""
        change, positive = self.heading * (value - self.values[self.index]), self.solution.problem.positive
        with np.errstate(all="ignore"):
            yield np.where(
                positive, self.values * np.exp(np.clip(change / self.values, -3, 3)), self.values + change
            )
        yield self.values

    def height(self, distance: float) -> float:
        """√(rise in RSS), where 1 marks the end of the interval."""
        value, height = self.value(distance), math.inf
        problem = self.solution.problem.fixing(self.index, value)
        for start in self.starts(value):
            if (found := polish(problem, start, ROUGH)) is None:
                continue
            height = min(height, math.sqrt(max(found.rss - self.solution.rss, 0.0) / self.rise))
            if height < 1:
                if change := value - self.values[self.index]:
                    self.heading = (found.values - self.values) / change
                self.inner, self.values = distance, found.values
            if height < 1.1:
                break
        return height

    def bracket(self, farthest: float) -> tuple[float, float, float] | None:
        """The height at `inner`, a distance beyond the end, and its height. None if the end is open."""
        limit = min(self.room, math.log(farthest) if self.logarithmic else farthest * self.wald)
        distance, below = min(self.wald, limit), 0.0
        while (height := self.height(distance)) < 1:
            flat = distance > 2 * self.wald and abs(height - below) < _FLAT and not math.isfinite(self.room)
            if distance >= limit or flat:
                return None
            below, distance = height, min(distance * min(1.05 / max(height, 1e-9) ** 2, 3.0), limit)
            distance = min(max(distance, self.inner * (1.5 if distance > 2 * self.wald else 1.0)), limit)
        return below, distance, height

    def end(self) -> float:
        if not math.isfinite(self.wald) or (found := self.bracket(FARTHEST)) is None:
            return self.bound
        (below, outer, above), guess = found, found[1]
        for turn in range(60):
            share = (1 - below) / (above - below) if math.isfinite(above) and turn % 4 != 3 else 0.5
            guess = self.inner + share * (outer - self.inner)
            height = self.height(guess)
            if abs(height - 1) < 1e-6 or outer - self.inner < 1e-9 * outer:
                break
            below, outer, above = (height, outer, above) if height < 1 else (below, guess, height)
        return self.value(guess)


def is_exact(solution: CurveSolution) -> bool:
    return not solution.rss > 1e-26 * solution.problem.energy


def _is_plain(solution: CurveSolution, index: int) -> bool:
    """Whether there is nothing to profile: the parameter is fixed, or the fit is exact."""
    return not solution.problem.free[index] or is_exact(solution)


def profile_interval(
    solution: CurveSolution, index: int, t: float, known: Iterable[float] = (math.nan, math.nan)
) -> tuple[float, float]:
    """The values at which the RSS has risen by t² variances. An open end is the parameter's bound, or infinite."""
    if _is_plain(solution, index) or solution.df < 1:
        value, half = float(solution.values[index]), t * float(solution.standard_errors[index])
        return value - half, value + half
    sides = zip((-1, 1), known, strict=True)
    low, high = (_Profile(solution, index, side, t).end() if math.isnan(end) else end for side, end in sides)
    return low, high


def is_open(solution: CurveSolution, index: int, t: float) -> bool:
    """Whether the parameter can go very far, short of any bound, at little cost in RSS."""
    if _is_plain(solution, index):
        return False
    for side in (1, -1):
        profile = _Profile(solution, index, side, t)
        if profile.bracket(1e3 if profile.logarithmic else 30.0) is None and profile.inner < profile.room:
            return True
    return False


def _stationary(problem: CurveProblem, values: Array, whole: bool) -> CurveSolution | None:
    """The fit at `values`. Unless the rows are `whole`, they lose whatever would pull the curve elsewhere."""
    columns = np.flatnonzero(problem.free).tolist()
    with np.errstate(all="ignore"):
        if problem.n <= len(columns) or (found := problem.triangle(values, columns)) is None:
            return None
    here = CurveSolution(problem, values, 0.0, True, columns, found[0][:-1, :-1])
    residuals, design = here.linearised()
    if not whole and not np.any(problem.free & ((values <= problem.lower) | (values >= problem.upper))):
        projected = design @ (residuals @ design)
        problem, residuals = (
            replace(problem, y=problem.y - projected / problem.weigh(np.ones(problem.n))),
            residuals - projected,
        )
    return replace(here, problem=problem, rss=float(residuals @ residuals))


def profile_limits(
    problem: CurveProblem, values: Array, reach: Array, rise: float | None = None, known: Array | None = None
) -> Array:
    """Parameters by (lower, upper), where `reach` is the half-width of each symmetric interval.

    Unless it is given, the `rise` in RSS is the one at which a straight profile would end at `reach`. With every row
    and the classical covariance that is t² variances. Otherwise the rows, which may be a sample, give the profile
    only its bend. `known` has the ends that a stack has found already.
    """
    limits = np.stack([values - reach, values + reach], axis=1)
    if not (solution := _stationary(problem, values, rise is not None)):
        return limits
    errors, free, ends = solution.standard_errors, problem.free, np.full(limits.shape, np.nan)
    with np.errstate(all="ignore"):
        t = reach / errors if rise is None else np.full(len(values), np.sqrt(rise / solution.variance))
        usable = (reach > 0) & (errors > 0) & np.isfinite(errors)
        small = 2 * len(values) ** 2 * problem.n <= _STACKED_CELLS
        if known is not None:
            ends = known
        elif small and usable[free].all() and not is_exact(solution):
            ends[free] = profile_ends(solution.problem, values[None], np.square(t[free]) * solution.variance)[
                0
            ]
    for i in np.flatnonzero(usable).tolist():
        limits[i] = profile_interval(solution, i, t[i], ends[i])
    return limits
