"""One kind of model for very many groups, from the whole search on a few of them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from batten.selection.default.field import Entrant
from batten.selection.default.judging import Judged

_NEARLY_AS_GOOD = 0.1
_MAJORITY = 0.6

Outcome = tuple[Sequence[Entrant], Judged, int]
"""A search's entrants, how they were judged, and the winner."""


def _excess(kind: str, outcome: Outcome) -> float:
    """How far the best of a kind lies behind. A polynomial counts only while it is easy to read."""
    entrants, judged, _ = outcome
    fitting = [e.alone == (kind, None) and (kind != "polynomial" or np.isfinite(e.length)) for e in entrants]
    return float(judged.excess[fitting].min(initial=np.inf))


def common_kind(outcomes: Sequence[Outcome]) -> tuple[str, str | None] | None:
    """The kind, and any curve's name, that serves every pilot. What most of them chose comes first."""
    winners = [entrants[chosen].alone for entrants, _, chosen in outcomes]
    curves = Counter(winner for winner in winners if winner and winner[1])
    if curves and curves.total() == len(winners) and max(curves.values()) >= len(winners) / 3:
        return curves.most_common(1)[0][0]
    if curves and max(curves.values()) > _MAJORITY * len(winners):
        return curves.most_common(1)[0][0]
    votes = Counter(winner[0] for winner in winners if winner)
    kinds = sorted(("polynomial", "equation"), key=lambda kind: votes[kind] < len(winners))
    for kind in (*kinds, "smooth"):
        excess = np.array([_excess(kind, outcome) for outcome in outcomes])
        if excess.mean() <= _NEARLY_AS_GOOD and excess.max() <= 3 * _NEARLY_AS_GOOD:
            return kind, None
    return None
