"""How high a ladder goes by default, and what to say about where it stopped."""

from batten.arrays import Array
from batten.basis.terms import LINEAR_ONLY, MAX_TERMS, attainable_degree, count_terms, largest_degree
from batten.errors import SelectionWarning, warn
from batten.selection.folds import LEAVE_ONE_OUT_ROWS
from batten.wording import option

HIGHEST = 15
_MOST_TERMS = 500
_MOST_QUADRATIC_TERMS = 1500


class NoBetterThanConstant(SelectionWarning):
    """A ladder found nothing that beats a constant, so the assessment need not say it again."""


class AtTheTop(SelectionWarning):
    """A ladder ended on its top rung. A search that has tried the smooth model too need not say so."""


def default_top_degree(caps: Array, distinct_rows: int, n: int) -> int:
    """Allow as many terms as half the rows, and a quadratic wherever a training set can support it."""
    limits = caps.tolist()
    ceiling = {1: HIGHEST, 2: 10}.get(int((caps != LINEAR_ONLY).sum()), 8)
    in_training = n - (1 if n <= LEAVE_ONE_OUT_ROWS else -(-n // 10))
    top = largest_degree(limits, min(distinct_rows, in_training, max(6, n // 2), _MOST_TERMS), ceiling)
    if count_terms(limits, 2) <= min(in_training, _MOST_QUADRATIC_TERMS):
        top = max(top, 2)
    return min(max(top, 1), attainable_degree(caps))


def has_room_above(top: int, caps: Array, distinct_rows: int, n: int) -> bool:
    """Whether the rows could determine the terms of one more degree, with some to spare."""
    size = count_terms(caps.tolist(), top + 1)
    return top < attainable_degree(caps) and size <= min(distinct_rows, 0.8 * n - 1, MAX_TERMS)


def warn_of_choice(degree: int, could_climb: bool) -> None:
    """Warn when the winner is a constant, or when a higher rung might have won."""
    if degree == 0:
        warn(
            NoBetterThanConstant(
                "No model predicts held-out rows clearly better than a constant does. "
                "The inputs may say nothing about the target, or there may be too few rows to tell."
            )
        )
    elif could_climb:
        warn(
            AtTheTop(
                f"The chosen degree, {degree}, is the top rung of the ladder, so a higher one might do better. "
                f"Raise {option('max_degree')}, or try {option('model', 'smooth')}."
            )
        )
