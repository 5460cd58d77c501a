"""The greatest value of a function over a region that is known only by a test of membership."""

from collections.abc import Callable

import numpy as np

from batten.arrays import Array

Height = Callable[[Array], Array]
"""Gives each point's value, and minus infinity outside the region. Points lie in the unit box."""

_ROUNDS, _ELITE = 80, 0.1


def climb(height: Height, start: Array, reach: float, precision: float) -> tuple[Array, float]:
    """An evolution strategy: each round's best steps shape the next round's, and so follow a curved edge."""
    random, k = np.random.default_rng(0), len(start)
    best, top, root = start, float(height(start[None])[0]), reach * np.eye(k)
    for _ in range(_ROUNDS):
        points = np.clip(best + random.standard_normal((100 + 50 * k, k)) @ root, 0, 1)
        values = height(points)
        elite = np.argsort(-values, kind="stable")[: int(_ELITE * len(points))]
        elite = elite[np.isfinite(values[elite])]
        steps = points[elite] - best
        if len(elite) and values[elite[0]] > top:
            best, top = points[elite[0]], float(values[elite[0]])
        root = np.asarray(np.linalg.qr(np.r_[0.2 * root, steps / np.sqrt(max(len(elite), 1))], mode="r"))
        if np.abs(root).max() < precision:
            break
    return best, top
