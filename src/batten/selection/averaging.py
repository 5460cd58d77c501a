"""For the least error, average the models that the held-out rows cannot tell apart."""

from collections.abc import Sequence

import numpy as np

from batten.arrays import EPS
from batten.models.average import AverageModel
from batten.models.result import Result
from batten.selection import edges
from batten.selection.candidate import LONG, Candidate
from batten.selection.choose import Comparison, unexplained
from batten.selection.sample import Sample

_STEEPNESS = 2.0
"""A model's share falls by a factor of e for each 1/(this·√n) of excess error, since chance shrinks as 1/√n."""

_LEAST_SHARE = 0.05
_SMOOTH_ODDS = 2.0
"""The smooth model is shrunken, so its error varies the least from one sample to the next."""


def average(
    sample: Sample, candidates: Sequence[Candidate], comparison: Comparison, winner: Candidate
) -> Candidate | None:
    """None where one model stands alone. No member strays further than the winner just outside the data."""
    if unexplained(sample, winner.held_out) < EPS:
        return None
    X = edges.probes(sample)

    def excess(candidate: Candidate) -> float:
        return edges.extrapolation_excess(candidate.result.model, X, sample) if candidate.result else np.inf

    smooth = np.array([own.family == "smooth" for own in candidates])
    prior = np.where(smooth, _SMOOTH_ODDS / max(smooth.sum(), 1), 1.0)
    odds = prior * (1 + comparison.excess) ** (-_STEEPNESS * np.sqrt(len(sample.rows)))
    most = edges.tolerated(excess(winner))
    places = [
        at
        for at in np.argsort(-odds, kind="stable").tolist()
        if odds[at] >= _LEAST_SHARE * odds.sum()
        and excess(candidates[at]) <= most
        and not np.isinf(candidates[at].held_out).any()
    ]
    if len(places) < 2:
        return None
    kept, shares = [candidates[at] for at in places], odds[places] / odds[places].sum()
    models = tuple(own.result.model for own in kept if own.result)
    model = AverageModel(models, tuple(own.name for own in kept), shares, sample.survey)
    held_out = shares @ np.array([own.held_out for own in kept])
    name = f"average of {len(kept)} models"
    return Candidate(
        name, model.size, LONG, lambda: held_out, lambda: Result.of(sample.data, model), family="average"
    )
