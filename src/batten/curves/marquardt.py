"""Levenberg–Marquardt from one start, with the linear parameters solved for after every step.

One factorisation of [Φ D r] serves a step, where Φ holds the linear parameters' columns and D the others':

    R = [R₁₁ R₁₂ c₁]    R₁₁⁻¹c₁ corrects the linear parameters,
        [    R₂₂ c₂]    R₂₂ and c₂ are the Jacobian and the residual with Φ projected out,
        [         ρ]    and the projected RSS is ‖c₂‖² + ρ².
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, positive
from batten.curves.problem import CurveProblem, lengths, singular, upper_factor
from batten.curves.solution import CurveSolution
from batten.values import frozen

REACH = 1.5
"""A positive parameter changes by at most e to this power in a step."""
EDGE = 1e270
"""A parameter so large, or so small, was stopped by the range of float64 and not by the data."""
_WEAK = 1e-3
"""A column of the Jacobian of which the others leave less than this share."""


@frozen
class Effort:
    """Stop within `offset` standard errors of the optimum, or where steps gain under `idle` noise variances."""

    offset: float
    idle: float
    steps: int


FULL, ROUGH, GLANCE = Effort(2e-8, 1e-4, 400), Effort(1e-3, 1e-3, 60), Effort(0.15, 5e-2, 20)


@dataclass(slots=True)
class _Point:
    values: Array
    raw: Array
    triangle: Array
    inverse: Array
    rss: float
    gain: float
    """‖c₂‖², which is what a Gauss–Newton step promises."""


def _independent(triangle: Array) -> Array:
    """Cut each dependent column loose from the rest, so that its parameter takes no step."""
    for j in range(len(triangle) - 1):
        length = math.hypot(*triangle[:, j])
        if abs(triangle[j, j]) <= max(1e-11 * length, 1e-290):
            triangle = np.vstack([triangle, np.zeros(len(triangle))])
            triangle[:, j], triangle[-1, j] = 0.0, 1.0
            triangle = upper_factor(triangle)
    return triangle


def _inverse(triangle: Array) -> Array:
    return lapack.dtrtri(triangle)[0] if len(triangle) else triangle


class _Descent:
    def __init__(self, problem: CurveProblem) -> None:
        bounded, free = problem.bounded.tolist(), problem.free.tolist()
        solved = [i for i in problem.linear if not bounded[i]]
        stepped = [i for i in range(len(free)) if free[i] and i not in solved]
        self.problem, self.columns, self.k = problem, solved + stepped, len(solved)
        self.solved, self.stepped = np.array(solved, int), np.array(stepped, int)
        self.moving = [j for j, i in enumerate(solved) if problem.form.moving[i]]
        self.factors = [(j, i) for j, i in enumerate(stepped) if problem.positive[i]]
        self.bounded = any(bounded[i] for i in stepped)

    def visit(self, values: Array) -> _Point | None:
        """Correct the linear parameters. Evaluate again while the correction is large enough to change D."""
        k = self.k
        for _ in range(3):
            found = self.problem.triangle(values, self.columns)
            if found is None:
                return None
            raw, sound = found
            triangle = raw if sound else _independent(raw)
            inverse, last = _inverse(triangle[:-1, :-1]), triangle[:, -1].tolist()
            gain = sum(c * c for c in last[k:-1])
            rss = gain + last[-1] * last[-1]
            if not k:
                break
            change = inverse[:k, :k] @ triangle[:k, -1]
            values[self.solved] += change
            changes = change.tolist()
            moved = sum(abs(changes[j] * triangle[j, j]) for j in self.moving)
            held = sum(abs(values[self.columns[j]] * triangle[j, j]) for j in self.moving)
            if moved <= 0.1 * held and sum(c * c for c in last[:k]) <= 1e4 * rss:
                break
        return _Point(values, raw, triangle, inverse, rss, gain) if math.isfinite(rss) else None

    def blocked(self, point: _Point) -> Array:
        """Marks the stepped parameters that press against a bound."""
        k, here = self.k, point.values[self.stepped]
        score = point.triangle[k:-1, -1] @ point.triangle[k:-1, k:-1]
        return np.where(
            score < 0, here <= self.problem.lower[self.stepped], here >= self.problem.upper[self.stepped]
        )

    def promise(self, point: _Point) -> float:
        """What a Gauss–Newton step would gain without the blocked parameters."""
        if not self.bounded or not (blocked := self.blocked(point)).any():
            return point.gain
        rest = point.triangle[self.k : -1, self.k :][:, np.append(~blocked, True)]
        return float(np.sum(upper_factor(rest)[: rest.shape[1] - 1, -1] ** 2))

    def allows(self, point: _Point, step: Array) -> bool:
        if self.bounded:
            there, problem = point.values[self.stepped] + step, self.problem
            if np.any((there < problem.lower[self.stepped]) | (there > problem.upper[self.stepped])):
                return False
        return all(abs(step[j]) <= REACH * abs(point.values[i]) for j, i in self.factors)

    def damped(self, point: _Point, damping: float) -> Array:
        """The damped step. A parameter that would go too far stops at its limit, and the rest adapt."""
        slopes, target = point.triangle[self.k : -1, self.k : -1], point.triangle[self.k : -1, -1]
        here, scale = point.values[self.stepped], positive(lengths(slopes))
        low, high = self.problem.lower[self.stepped] - here, self.problem.upper[self.stepped] - here
        for j, _ in self.factors:
            size, flipped = abs(here[j]), here[j] < 0
            down, up = (-high[j], -low[j]) if flipped else (low[j], high[j])
            floor = math.log1p(down / size) if down > -size else -REACH
            down, up = max(floor, -REACH) * size, min(up, REACH * size)
            low[j], high[j] = (-up, -down) if flipped else (down, up)
        step, free = np.zeros(len(here)), ~self.blocked(point) if self.bounded else np.ones(len(here), bool)
        while free.any():
            step[free] = 0.0
            left, sizes, right = singular((slopes / scale)[:, free])
            step[free] = (
                ((target - slopes @ step) @ left * sizes / (sizes**2 + damping)) @ right / scale[free]
            )
            excess = np.maximum(low - step, step - high) / positive(np.abs(step))
            worst = excess.argmax()
            if not excess[worst] > 0:
                break
            step[worst], free[worst] = min(max(step[worst], low[worst]), high[worst]), False
        return step

    def moved(self, point: _Point, step: Array) -> Array:
        k, values = self.k, point.values.copy()
        values[self.stepped] += step
        for j, i in self.factors:
            values[i] = point.values[i] * np.exp(step[j] / point.values[i])
        if k:
            values[self.solved] -= point.inverse[:k, :k] @ (point.triangle[:k, k:-1] @ step)
        return np.clip(values, self.problem.lower, self.problem.upper) if self.bounded else values

    def run(self, point: _Point, effort: Effort) -> tuple[_Point, bool]:
        k, n, energy = self.k, self.problem.n, self.problem.energy
        damping, growth, idle, rate, walled = 0.0, 4.0, 0, 1.0, False
        offset = max(effort.offset, min(2e-10 * n, 1e-4))  # many rows make a standard error itself tiny
        previous: tuple[Array, Array] | None = None
        for _ in range(effort.steps):
            slopes, target = point.triangle[k:-1, k:-1], point.triangle[k:-1, -1]
            promise, variance = self.promise(point), point.rss / n
            step = newton = point.inverse[k:, k:] @ target
            plain = not damping and self.allows(point, newton)
            if promise * rate <= offset**2 * variance + 1e-31 * energy:
                if plain and rate < 1:  # the steps shrink fast, so the last needs no check
                    point.values, point.rss = self.moved(point, newton), max(point.rss - promise, 0.0)
                return point, True
            if plain and previous is not None:
                step = _accelerated(slopes, newton, *previous)
                step = step if self.allows(point, step) else newton
            elif not plain:
                step = self.damped(point, damping)
            along = slopes @ step
            expected = float(along @ (2 * target - along))
            trial = self.visit(self.moved(point, step))
            rounding = 1e-14 * math.sqrt(point.rss * energy)
            fall = -math.inf if trial is None else point.rss - trial.rss
            if trial is None or not (fall > 0 or (fall > -rounding and self.promise(trial) < 0.8 * promise)):
                walled |= trial is None
                if float(along @ along) <= 1e-3 * rounding or damping > 1e16:  # a corner, or the last digit
                    return point, not walled or promise < 1e-4 * variance + rounding
                if step is newton or not plain:
                    damping, growth = max(damping * growth, _first_damping(slopes)), 2 * growth
                previous, rate = None, 1.0
                continue
            if self.problem.has_run_away(trial.values) and not self.problem.has_run_away(point.values):
                return point, True
            idle = idle + 1 if rounding < fall < min(effort.idle * variance, 0.05 * promise) else 0
            if idle >= 3:  # the curve no longer changes, though a parameter may be running away
                return trial, not walled
            shrink = trial.gain / max(point.gain, 1e-300)
            previous = (newton, step) if plain and shrink > 0.01 and promise < 0.1 * point.rss else None
            near = promise < variance * max(n / 1000, 1)
            rate = min(4 * shrink, 1.0) if plain and step is newton and near else 1.0
            if not plain:
                ratio = fall / expected if expected > rounding else 1.0
                damping *= 0.1 if ratio > 0.75 else 0.5 if ratio > 0.25 else 2.0
                damping *= damping > 0 and damping > 0.1 * _first_damping(slopes)
            point, growth, walled = trial, 4.0, walled and not plain and damping > 0
        return point, False


def _first_damping(slopes: Array) -> float:
    """The damping that halves the step in the direction that the data determine least."""
    return max(float(singular(slopes / positive(lengths(slopes)))[1][-1]) ** 2, 1e-14)


def _accelerated(slopes: Array, newton: Array, last_newton: Array, last_step: Array) -> Array:
    """Anderson's secant step, for large residuals, with which Gauss–Newton creeps or zigzags."""
    change = newton - last_newton
    seen = slopes @ change
    return newton - (slopes @ newton) @ seen / (seen @ seen) * (last_step + change)


def _is_weak(triangle: Array) -> bool:
    pivots = np.abs(triangle.diagonal() / positive(lengths(triangle)))[:-1]
    return bool(pivots.min(initial=1.0) < _WEAK)


def polish(problem: CurveProblem, start: Array, effort: Effort = FULL) -> CurveSolution | None:
    """The local minimum below `start`, or None if the curve has no value there."""
    descent = _Descent(problem)
    with np.errstate(all="ignore"):
        point = descent.visit(np.minimum(np.maximum(start, problem.lower), problem.upper))
        if point is None:
            return None
        point, converged = descent.run(point, effort)
        if effort is FULL and _is_weak(point.raw):  # the last correction has changed its inverse
            point.raw = (problem.triangle(point.values, descent.columns) or [point.raw])[0]
    if any(abs(value) > EDGE or 0 < abs(value) < 1 / EDGE for value in point.values.tolist()):
        converged = False
    return CurveSolution(
        problem, point.values, point.rss, converged, descent.columns, point.raw[:-1, :-1], point.gain
    )
