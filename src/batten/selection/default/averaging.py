"""For the least error, average the models that the held-out rows cannot tell apart."""

from collections.abc import Sequence

import numpy as np

from batten.arrays import Array
from batten.models.average import AverageModel
from batten.models.result import Result
from batten.selection.default import edges
from batten.selection.default.entrants import smooth_entrant
from batten.selection.default.field import Entrant, Field
from batten.selection.default.judging import Judged
from batten.selection.default.wide import is_wide

_STEEPNESS = 2.0
_LEAST_SHARE = 0.05
_SMOOTH_ODDS = 2.0
"""The smooth model is shrunken, so its error varies the least from one sample to the next."""


def _shares(logs: Array, n: int, prior: Array | float = 1.0) -> Array:
    """From the logarithms of the errors, whose chance differences shrink as 1/√n."""
    odds = prior * np.exp(-_STEEPNESS * np.sqrt(n) * (logs - logs.min()))
    return np.asarray(odds / odds.sum())


def _members(field: Field, entrants: Sequence[Entrant], judged: Judged) -> list[tuple[float, Entrant]]:
    """The smooth model's share is divided among the scales that were in the running."""
    n, found = len(field.sample.rows), []
    prior = np.array([_SMOOTH_ODDS if entrant.family == "smooth" else 1.0 for entrant in entrants])
    for share, entrant in zip(_shares(np.log1p(judged.excess), n, prior), entrants, strict=True):
        if entrant.family != "smooth" or is_wide(field.data):
            found.append((share, entrant))
            continue
        parts = share * _shares(np.array([trial.merit for trial in field.scales]), n)
        found += [
            (part, smooth_entrant(field, trial.pruned()))
            for part, trial in zip(parts, field.scales, strict=True)
            if part >= _LEAST_SHARE
        ]
    return sorted((item for item in found if item[0] >= _LEAST_SHARE), key=lambda item: -item[0])


def average(field: Field, entrants: Sequence[Entrant], judged: Judged, winner: Entrant) -> Entrant | None:
    """None where one model stands alone. No member is wilder than the winner just outside the data."""
    sample, X = field.sample, edges.probes(field.sample)

    def wildness(entrant: Entrant) -> float:
        result = entrant.result
        return edges.wildness(result.model, X, sample) if result else np.inf

    most = edges.tolerated(wildness(winner))
    members = [
        (share, entrant, entrant.result.model)
        for share, entrant in _members(field, entrants, judged)
        if entrant.result is not None and wildness(entrant) <= most and not np.isinf(entrant.held_out).any()
    ]
    if len(members) < 2:
        return None
    odds, kept, models = zip(*members, strict=True)
    shares = np.array(odds) / sum(odds)
    model = AverageModel(models, tuple(entrant.description for entrant in kept), shares, sample.survey)
    held_out = shares @ np.array([entrant.held_out for entrant in kept])
    name = f"average of {len(kept)} models"
    return Entrant("average", name, model.size, np.inf, held_out, lambda: Result.of(sample.data, model))
