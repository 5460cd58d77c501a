"""What an iterative solver did on its way."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array

_MOST_STEPS = 1000
_MOST_CELLS = 1_000_000


@dataclass(frozen=True)
class Descent:
    """`path` is steps by outputs by terms, in raw units with the intercept first."""

    steps: Array
    loss: Array
    path: Array
    iterations: int
    updates: int
    converged: bool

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
        if (
            len(self._kept) > max(min(_MOST_STEPS, _MOST_CELLS // theta.size), 4)
            and self._seen % (2 * self._stride) == 0
        ):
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
