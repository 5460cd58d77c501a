"""What a search adds to its winner."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from batten.errors import collect_warnings
from batten.linear.fit import Covariance
from batten.linear.robust import warn_if_serial
from batten.models.base import METRICS, Model
from batten.models.result import CandidateRow, Result
from batten.models.spread import Spread
from batten.records import parts
from batten.rows import Chunk
from batten.selection.candidate import Candidate
from batten.selection.choose import Comparison
from batten.selection.degrees import warn_of_choice
from batten.selection.nesting import warn_of_nesting
from batten.selection.sample import Sample
from batten.selection.serial import warn_if_noise_was_fitted
from batten.selection.sizes import narrowing_of
from batten.solvers.correlated import Independent

_ROWS_FOR_SPREAD = 30
"""Fewer held-out residuals say too little of the noise's shape."""

_FEW_BENDS = 5
"""A smooth model of fewer degrees of freedom cannot be following correlated noise."""


def _spread(sample: Sample, winner: Candidate, model: Model) -> Spread | None:
    """The noise is sized against the model's own predictions. A held-out prediction moves against its row's value,
    so where the model explains little it would seem to foretell the residual."""
    kept = np.isfinite(winner.held_out)
    if kept.sum() < _ROWS_FOR_SPREAD:
        return None
    rows = sample.rows.take(kept)
    residuals = (rows.y[:, 0] - winner.held_out[kept]) * np.sqrt(rows.full_weights)
    return Spread.of(rows.X, model.predict(rows.X)[:, 0], residuals)


def _wider(candidates: Sequence[Candidate], winner: Candidate) -> tuple[Model, str] | None:
    """The winner's own more flexible model, or else the smooth model."""
    smooth = next((own for own in candidates if own.family == "smooth" and winner.family != "smooth"), None)
    with collect_warnings():
        for candidate in filter(None, (winner, smooth)):
            if candidate.wider is not None and (found := candidate.wider()):
                return found
    return (smooth.result.model, "smooth model") if smooth and smooth.result else None


def _shortest(
    candidates: Sequence[Candidate], comparison: Comparison, chosen: int
) -> tuple[Model, float] | None:
    """The best equation, once each coefficient has paid its price, and its excess."""
    short = [at for at, own in enumerate(candidates) if own.is_short and not own.is_constant]
    at = min(
        short,
        key=lambda at: np.log1p(comparison.excess[at]) + comparison.price * candidates[at].length,
        default=None,
    )
    if at is None or (rival := candidates[at].result) is None:
        return None
    return rival.model, float(comparison.errors[at] / comparison.errors[chosen] - 1)


def _warn_of_dependence(sample: Sample, winner: Candidate, model: Model) -> None:
    data, (X, y) = sample.data, (sample.rows.X, sample.rows.y[:, 0])
    if (
        not data.grouped
        and not any(own.kind == "HAC" for own in parts(model, Covariance))
        and sample.noise.kind is Independent
    ):
        warn_if_serial(
            data.rows if isinstance(data.rows, Chunk) else sample.survey.rows, model.predict, data.time
        )
    along = data.time if sample.rows.width > 1 else 0
    if winner.family == "smooth" and along is not None and sample.singly and winner.size > _FEW_BENDS:
        warn_if_noise_was_fitted(sample.schema.names[along], X[:, along], y, model.predict(X)[:, 0])


def explained(
    sample: Sample, candidates: Sequence[Candidate], comparison: Comparison, chosen: int, result: Result
) -> Result:
    """Add the table of candidates, intervals that allow for the choice, and what the reader should know."""
    data, winner, loss, remarks = sample.data, candidates[chosen], sample.loss, list(result.remarks)
    errors, doubts = comparison.errors, comparison.standard_errors
    if winner.size == loss.outputs and winner.is_short and winner.family != "law":
        warn_of_choice(0, False)
    if sample.objective.is_least_squares:
        _warn_of_dependence(sample, winner, result.model)
        result = replace(result, spread=_spread(sample, winner, result.model))
    warn_of_nesting(sample)
    has_bands = loss.covariances is not None and errors[chosen] > 1e-9 * np.ptp(sample.rows.y)
    if result.wider is None and has_bands and (wider := _wider(candidates, winner)):
        result = replace(result, wider=replace(wider[0], survey=sample.survey.without_rows()))  # type: ignore[type-var]
        line = f"Confidence bands allow for the choice: they come from the {wider[1]}."
        result = replace(result, small_print=(*result.small_print, line))
    if data.classes is None and not winner.is_short:
        result = replace(result, shortest=_shortest(candidates, comparison, chosen))
    if data.classes is not None and sample.objective.scoring is None:
        errors, doubts, result = errors / 2, doubts / 2, replace(result, judged_by="log loss")
    elif data.classes is not None:
        result = replace(result, judged_by=METRICS[loss.metric])
    tried = [
        CandidateRow(own.name, float(own.size), float(error), float(doubt), own is winner)
        for own, error, doubt in zip(candidates, errors, doubts, strict=True)
    ]
    remarks += [] if sample.alone else narrowing_of(data)
    return replace(result, candidates=tuple(sorted(tried, key=attrgetter("size"))), remarks=tuple(remarks))
