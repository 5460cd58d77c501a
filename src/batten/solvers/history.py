"""What an iterative solver did on its way."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.records import stored

_MOST_STEPS = 1000
_MOST_CELLS = 250_000


def _room(theta: Array) -> int:
    return max(min(_MOST_STEPS, _MOST_CELLS // theta.size), 4)


@stored("descent", "steps loss path iterations updates converged")
@dataclass(frozen=True)
class Descent:
    """`path` is steps by outputs by terms, in raw units with the intercept first."""

    steps: Array
    loss: Array
    path: Array
    iterations: int
    updates: int
    converged: bool

    @staticmethod
    def extended(earlier: "Descent | None", loss: float, theta: Array, updates: int) -> "Descent":
        """Add one pass, which ended at `theta` (terms by outputs)."""
        if earlier is None:
            return Descent(np.array([1]), np.array([loss]), theta.T[None], 1, updates, False)
        kept = slice(None, None, 2 if len(earlier.steps) > _room(theta) else 1)
        return Descent(
            np.append(earlier.steps[kept], earlier.iterations + 1),
            np.append(earlier.loss[kept], loss),
            np.concatenate([earlier.path[kept], theta.T[None]]),
            earlier.iterations + 1,
            earlier.updates + updates,
            False,
        )

    def history(self, flat: bool) -> Array:
        path = self.path[:, 0] if flat else self.path
        fields = [("step", np.int64), ("loss", np.float64), ("theta", np.float64, path.shape[1:])]
        history = np.recarray(len(path), fields)
        history["step"], history["loss"], history["theta"] = self.steps, self.loss, path
        return history


class Recorder:
    """Keeps every step until there are too many, then every second one, and so on; always the last."""

    def __init__(self) -> None:
        self._kept: list[tuple[int, float, Array]] = []
        self._seen, self._stride = 0, 1

    def add(self, step: int, loss: float, theta: Array) -> None:
        """`theta` is terms by outputs."""
        if (self._seen - 1) % self._stride:
            self._kept.pop()
        if len(self._kept) > _room(theta) and self._seen % (2 * self._stride) == 0:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._kept.append((step, loss, theta.copy()))
        self._seen += 1

    def finish(
        self, in_raw_units: Callable[[Array], Array], iterations: int, updates: int, converged: bool
    ) -> Descent:
        steps, losses, thetas = zip(*self._kept, strict=True)
        raw = in_raw_units(np.hstack(thetas))
        return Descent(
            np.array(steps),
            np.array(losses),
            raw.T.reshape(len(steps), -1, len(raw)),
            iterations,
            updates,
            converged,
        )
