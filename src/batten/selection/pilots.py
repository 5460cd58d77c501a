"""One kind of model for very many groups, from the whole search on a few of them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from batten.selection.candidate import Candidate
from batten.selection.choose import Comparison

_NEARLY_AS_GOOD = 0.1
_MAJORITY = 0.6

Outcome = tuple[Sequence[Candidate], Comparison, int]
"""A search's candidates, their comparison, and the winner."""


def _excess(kind: str, outcome: Outcome) -> float:
    """How far the best of a kind lies behind. A polynomial counts only while it is easy to read."""
    candidates, comparison, _ = outcome
    fitting = [own.family == kind and (kind != "polynomial" or own.is_short) for own in candidates]
    return float(comparison.excess[fitting].min(initial=np.inf))


def common_kind(outcomes: Sequence[Outcome]) -> tuple[str, str | None] | None:
    """The kind, and any curve's name, that serves every pilot. What most of them chose comes first."""
    winners = [(own[chosen].family, own[chosen].curve) for own, _, chosen in outcomes]
    curves = Counter(winner for winner in winners if winner[1])
    if curves and curves.total() == len(winners) and max(curves.values()) >= len(winners) / 3:
        return curves.most_common(1)[0][0]
    if curves and max(curves.values()) > _MAJORITY * len(winners):
        return curves.most_common(1)[0][0]
    votes = Counter(winner[0] for winner in winners)
    kinds = sorted(("polynomial", "equation"), key=lambda kind: votes[kind] < len(winners))
    for kind in (*kinds, "smooth"):
        excess = np.array([_excess(kind, outcome) for outcome in outcomes])
        if excess.mean() <= _NEARLY_AS_GOOD and excess.max() <= 3 * _NEARLY_AS_GOOD:
            return kind, None
    return None
