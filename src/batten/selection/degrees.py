"""How high a ladder goes by default, and what to say about where it stopped."""

import numpy as np

from batten.arrays import Array
from batten.basis.terms import ALONE, attainable_degree, count_terms, largest_degree
from batten.errors import SelectionWarning, warn

HIGHEST = 15
_MOST_TERMS = 500
_MOST_QUADRATIC_TERMS = 1500


def default_top_degree(caps: Array, distinct_rows: int) -> int:
    """Allow as many terms as half the distinct rows, and a quadratic wherever a training set supports it."""
    limits = caps.tolist()
    ceiling = {1: HIGHEST, 2: 10}.get(int((caps != ALONE).sum()), 8)
    in_training = distinct_rows - -(-distinct_rows // 10)
    top = largest_degree(limits, min(in_training, max(6, distinct_rows // 2), _MOST_TERMS), ceiling)
    if count_terms(limits, 2) <= min(in_training, _MOST_QUADRATIC_TERMS):
        top = max(top, 2)
    return min(max(top, 1), attainable_degree(caps))


def warn_of_choice(degree: int, top: int, caps: Array) -> None:
    """Warn when the winner is a constant, or when a higher rung might have won."""
    if degree == 0:
        warn(
            SelectionWarning(
                "No degree predicts held-out rows better than a constant does. "
                "The inputs may say nothing about the target, or there may be too few rows to tell."
            )
        )
    elif degree == top and top < attainable_degree(np.asarray(caps)):
        warn(
            SelectionWarning(
                f"The chosen degree, {top}, is the top rung of the ladder, so a higher one might do better. "
                "Raise max_degree if there are rows to spare, or try a local fit."
            )
        )
