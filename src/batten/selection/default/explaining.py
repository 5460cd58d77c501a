"""What the default search adds to its winner."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batten.linear.robust import warn_if_serial
from batten.models.base import Model
from batten.models.result import Candidate, Result
from batten.models.spread import Spread
from batten.rows import Chunk
from batten.selection.default.field import Entrant, Field
from batten.selection.default.judging import TOLERANCE, Judged
from batten.selection.default.nesting import warn_of_nesting
from batten.selection.default.wide import narrowing_of
from batten.selection.degrees import warn_of_choice
from batten.selection.serial import warn_if_noise_was_fitted

_ROWS_FOR_SPREAD = 30
_FEW_BENDS = 5


def _spread(field: Field, winner: Entrant, model: Model) -> Spread | None:
    """The noise is sized against the model's own predictions. A held-out prediction moves against its row's value,
    so where the model explains little it would seem to foretell the miss."""
    scored = np.isfinite(winner.held_out)
    if scored.sum() < _ROWS_FOR_SPREAD:
        return None
    rows = field.sample.rows.take(scored)
    misses = (rows.y[:, 0] - winner.held_out[scored]) * np.sqrt(rows.full_weights)
    return Spread.of(rows.X, model.predict(rows.X)[:, 0], misses)


def _more_flexible(smooth: Entrant | None, winner: Entrant) -> Model | None:
    if smooth is not None and smooth.fuller is not None:
        return smooth.fuller()
    return None if smooth is None or smooth is winner or smooth.result is None else smooth.result.model


def explained(
    field: Field, entrants: Sequence[Entrant], judged: Judged, chosen: int, result: Result
) -> Result:
    """Add the table of candidates, intervals that allow for the choice, and what the reader should know."""
    sample, winner, remarks = field.sample, entrants[chosen], list(result.remarks)
    smooth = next((entrant for entrant in entrants if entrant.family == "smooth"), None)
    short = [at for at, entrant in enumerate(entrants) if np.isfinite(entrant.length) and entrant.size > 1]
    if winner.size == 1 and winner is not smooth:
        warn_of_choice(0, False)
    if not sample.data.grouped and field.covariance != "HAC":
        rows = sample.data.rows if isinstance(sample.data.rows, Chunk) else sample.survey.rows
        warn_if_serial(rows, result.model.predict, sample.data.time)
    warn_of_nesting(sample)
    along = sample.data.time if sample.rows.width > 1 else 0
    if winner is smooth and along is not None and sample.splits is None and winner.size > _FEW_BENDS:
        X, y = sample.rows.X, sample.rows.y[:, 0]
        warn_if_noise_was_fitted(sample.schema.names[along], X[:, along], y, result.model.predict(X)[:, 0])
    inexact = judged.errors[chosen] > 1e-9 * np.ptp(sample.rows.y)
    if result.wider is None and inexact and (wider := _more_flexible(smooth, winner)):
        result = replace(result, wider=replace(wider, survey=sample.survey.without_rows()))  # type: ignore[type-var]
        which = "smooth model of every input and pair" if winner is smooth else "smooth model"
        remarks.append(f"Confidence bands allow for the choice: they come from the {which}.")
    if np.isinf(winner.length) and short:
        at = min(short, key=lambda at: np.log1p(judged.excess[at]) + judged.price * entrants[at].length)
        if (rival := entrants[at].result) is not None:
            result = replace(
                result, shortest=(rival.model, float(judged.errors[at] / judged.errors[chosen] - 1))
            )
    if judged.errors[chosen] > (1 + TOLERANCE) * judged.errors.min() and winner.family != "average":
        remarks.append(
            "Another model scored a lower error, but not by enough: the choice allows for chance, for each kind's "
            "own search, and for behaviour just outside the data."
        )
    remarks += narrowing_of(field.data)
    if not sample.whole:
        remarks.append(
            f"The model was chosen on {len(sample.rows):,} of the rows, and then fitted to all of them."
        )
    tried = [
        Candidate(entrant.description, entrant.size, float(error), float(spread), entrant is winner)
        for entrant, error, spread in zip(entrants, judged.errors, judged.standard_errors, strict=True)
    ]
    tried.sort(key=lambda item: item.size)
    scatter = _spread(field, winner, result.model)
    return replace(result, candidates=tuple(tried), remarks=tuple(remarks), spread=scatter)
