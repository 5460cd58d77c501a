"""Many small problems of one curve, solved side by side. The values have a row for each, and so may the data.

`marquardt` and `profile` are the plain twins. They also take over whatever these functions do not settle.
"""

import numpy as np

from batten.arrays import Array, spans
from batten.curves.marquardt import REACH
from batten.curves.problem import CurveProblem, settle_slopes
from batten.values import frozen

_STEPS = 40
_OFFSET = 1e-6
"""How near the answer a descent stops, in standard errors, or a profile, as a share of its interval."""
_CELLS = 16_000
_FARTHEST = 4.0
"""A profile's end that lies so many times as far as the symmetric one is left to the plain search."""


def members(stack: CurveProblem, which: Array | slice) -> CurveProblem:
    """Where every member has the same data, they are not repeated."""
    return stack if stack.y.ndim == 1 else stack.take(which)


def touching(stack: CurveProblem, values: Array) -> Array:
    """Members by (free parameters, then the residuals) by rows. A positive parameter's slope is by its logarithm."""
    free = np.flatnonzero(stack.free)
    rows = stack.tangent(values, free.tolist())
    if not np.isfinite(rows).all():
        settle_slopes(rows[:, :-1])
    rows[:, :-1] *= np.where(stack.positive, values, 1.0)[:, free, None]
    return rows


@frozen
class Parabolas:
    """Each member's RSS is about rss − 2 pull·s + s·gram·s, for a step s·scale. `gram` has ones on its diagonal."""

    gram: Array
    pull: Array
    rss: Array
    scale: Array

    @staticmethod
    def at(stack: CurveProblem, values: Array) -> "Parabolas":
        parts = spans(len(values), max(_CELLS // stack.n, 1))
        blocks = (touching(members(stack, part), values[part]) for part in parts)
        whole = np.concatenate([rows @ rows.transpose(0, 2, 1) for rows in blocks])
        broken = ~np.isfinite(whole).all(axis=(1, 2))
        whole[broken] = np.eye(whole.shape[1])
        scale = 1 / np.sqrt(np.einsum("sii->si", whole)[:, :-1] + 1e-290)
        gram = whole[:, :-1, :-1] * scale[:, :, None] * scale[:, None]
        return Parabolas(gram, whole[:, :-1, -1] * scale, np.where(broken, np.inf, whole[:, -1, -1]), scale)

    def solve(self, right: Array, damping: Array | float = 0.0) -> Array:
        ridge = np.multiply.outer(damping + 1e-14, np.eye(self.gram.shape[1]))
        return np.linalg.solve(self.gram + ridge, right)

    def take(self, which: Array) -> "Parabolas":
        return Parabolas(self.gram[which], self.pull[which], self.rss[which], self.scale[which])

    def put(self, which: Array, others: "Parabolas") -> None:
        for name, part in vars(self).items():
            part[which] = getattr(others, name)


def _moved(stack: CurveProblem, values: Array, step: Array) -> Array:
    free, moved = stack.free, values.copy()
    logged = stack.positive[free]
    step = step / np.maximum(np.abs(step[:, logged]).max(axis=1, initial=0.0) / REACH, 1.0)[:, None]
    moved[:, free] = np.where(logged, values[:, free] * np.exp(step * logged), values[:, free] + step)
    return moved


def is_inside(stack: CurveProblem, values: Array) -> Array:
    return np.asarray(((stack.lower < values) & (values < stack.upper))[:, stack.free].all(axis=1))


def descend_all(stack: CurveProblem, starts: Array) -> tuple[Array, Array]:
    """Levenberg–Marquardt, blind to bounds. It gives the values, and flags those that reached a minimum."""
    values, done, live = starts.copy(), np.zeros(len(starts), bool), np.arange(len(starts))
    here, damping = Parabolas.at(stack, values), np.zeros(len(starts))
    rounding = 1e-28 * np.square(stack.weigh(stack.y)).sum(axis=-1)
    for _ in range(_STEPS):
        step = here.solve(here.pull[:, :, None], damping)[:, :, 0]
        trial = _moved(stack, values[live], step * here.scale)
        near = (step * here.pull).sum(axis=1) <= _OFFSET**2 * here.rss / stack.n + rounding[live]
        ended = near & (damping == 0) & np.isfinite(here.rss)
        values[live[ended]], done[live[ended]] = trial[ended], True
        if ended.all():
            break
        live, here, trial, damping = live[~ended], here.take(~ended), trial[~ended], damping[~ended]
        there = Parabolas.at(members(stack, live), trial)
        fell = there.rss <= here.rss * (1 + 1e-12)
        values[live[fell]] = trial[fell]
        here.put(fell, there.take(fell))
        damping = np.where(fell, (damping > 1e-3) * damping / 10, np.maximum(10 * damping, 1e-2))
    return values, done


def profile_ends(stack: CurveProblem, values: Array, rise: Array, offset: float = _OFFSET) -> Array:
    """Members by free parameters by (lower, upper): where the profile of the RSS has risen by `rise`, or NaN.

    Each step goes to the furthest point of the parabola's contour (Venzon and Moolgavkar, 1988).
    """
    free = np.flatnonzero(stack.free)
    owner, own, side = (part.ravel() for part in np.indices((len(values), len(free), 2)))
    here = Parabolas.at(stack, values).take(owner)
    goal, points, live = here.rss + np.repeat(rise, 2), values[owner], np.arange(len(owner))
    sign = (2 * side - 1) * np.where(stack.positive[free[own]], np.sign(values[owner, free[own]]), 1.0)
    ends, wald, travelled = np.full(len(owner), np.nan), np.zeros(len(owner)), np.zeros(len(owner))
    for turn in range(_STEPS):
        at = np.arange(len(live)), own[live]
        right = np.stack([here.pull, np.eye(len(free))[own[live]]], axis=2)
        newton, heading = here.solve(right).transpose(2, 0, 1)
        room = goal[live] - here.rss + (newton * here.pull).sum(axis=1)
        step = (
            newton + heading * (sign[live] * np.sqrt(np.maximum(room, 0) / heading[at]))[:, None]
        ) * here.scale
        wald = wald if turn else np.abs(step[at])
        if turn > 6:  # half steps end a zigzag
            step = step / 2
        points[live], travelled[live] = (
            _moved(stack, points[live], step),
            travelled[live] + sign[live] * step[at],
        )
        left = np.abs(step / here.scale).max(axis=1) / np.sqrt(np.repeat(rise, 2)[live])
        ended = (np.abs(step[at]) <= offset * wald[live]) & (left < 1e-2) & (room > 0)
        sane = (travelled[live] > 0) & (travelled[live] < _FARTHEST * wald[live]) & np.isfinite(here.rss)
        found = live[ended & sane & is_inside(stack, points[live])]
        ends[found] = points[found, free[own[found]]]
        if not len(live := live[~ended & sane]):
            break
        here = Parabolas.at(members(stack, owner[live]), points[live])
    return ends.reshape(len(values), len(free), 2)
