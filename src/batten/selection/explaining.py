"""What a search adds to its winner."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from operator import attrgetter

import numpy as np

from batten.errors import InputError, collect_warnings
from batten.linear.fit import Covariance
from batten.linear.robust import warn_if_serial
from batten.linear.tested import untested
from batten.losses.squared import SQUARED
from batten.models.base import METRICS, Model
from batten.models.result import CandidateRow, Result
from batten.models.spread import Spread
from batten.models.term_model import TermModel
from batten.records import parts
from batten.rows import Chunk
from batten.selection.candidate import Candidate
from batten.selection.choose import Comparison
from batten.selection.degrees import warn_of_choice
from batten.selection.equations.score import least_t
from batten.selection.families import smooth as smooth_family
from batten.selection.nesting import warn_of_nesting
from batten.selection.sample import Sample
from batten.selection.serial import warn_if_noise_was_fitted
from batten.selection.sizes import is_wide, narrowing_of
from batten.solvers.correlated import Independent

_LINE_ROWS, _FORM_ROWS, _FEW_ROWS = 1.5, 4.0, 25
"""A winner's held-out residuals are small partly because it won, by about so many rows' worth: for a constant or
a line, and for a form that was picked from many on few rows."""

_BANDS = "Confidence bands allow for the choice"
_FEWEST_DF = 3
"""With fewer degrees of freedom, a wider model's band says nothing."""

_LONE_SLOPE = 1.8
"""About how many standard errors a line's slope must have, to be preferred to a constant."""

_FEW_BENDS = 5
"""A smooth model of fewer degrees of freedom cannot be following correlated noise."""


def _spread(sample: Sample, winner: Candidate, model: Model) -> Spread | None:
    """The noise is sized against the model's own predictions. A held-out prediction moves against its row's value,
    so where the model explains little it would seem to foretell the residual."""
    if sample.alone and not (sample.singly and model.loss == SQUARED):  # it has no held-out predictions
        return None
    kept = np.isfinite(winner.held_out)
    if len(kept) != len(sample.rows) or (count := kept.sum()) < model.size + 2:
        return None
    spread = Spread.around(model, sample.rows.take(kept), winner.held_out[kept])
    rows = _LINE_ROWS if model.degree in (0, 1) else max(_FORM_ROWS * min(_FEW_ROWS / count, 1.0), _LINE_ROWS)
    return spread and spread.widened(1 + rows / max(count - model.size, count / 2))


def _widers(
    sample: Sample, candidates: Sequence[Candidate], winner: Candidate
) -> Iterator[tuple[Model, str] | None]:
    """The winner's own more flexible model, and then the smooth model. A lone family's search had none to meet."""
    smooth = next((own for own in candidates if own.family == "smooth" and winner.family != "smooth"), None)
    if not candidates and not is_wide(sample.data):
        with suppress(InputError):
            smooth = next(iter(smooth_family.propose(sample, ())), None)
    yield from (own.wider() for own in filter(None, (winner, smooth)) if own.wider is not None)
    yield (smooth.result.model, "smooth model") if smooth and smooth.result else None


def _is_telling(wider: Model, rows: int) -> bool:
    """Whether enough degrees of freedom are left. A series has fewer than its rows suggest."""
    series = (own.freedom for own in parts(wider, Covariance) if own.kind == "HAC")
    left = (own.min() for own in series if isinstance(own, np.ndarray))
    return bool(min([rows - wider.size - 1, *left]) >= _FEWEST_DF)


def _threshold(sample: Sample, winner: Candidate, model: Model) -> float:
    """How many standard errors each term had to reach, where terms were kept one by one."""
    if model.kind == "equation" and (sample.alone or winner.family == "equation"):
        return least_t(len(sample.rows), len(sample.names), model.size)
    return _LONE_SLOPE if model.degree == 1 and model.size == 2 else 0.0


def _allowing_for_choice(
    sample: Sample, candidates: Sequence[Candidate], winner: Candidate, result: Result
) -> Result:
    """With limits for new rows, for the curve and for the coefficients that cover the search."""
    model, y = result.model, sample.rows.y
    if sample.loss.covariances is None:
        return result
    if sample.objective.is_least_squares:
        result = replace(result, spread=_spread(sample, winner, model))
    if isinstance(model, TermModel) and (threshold := _threshold(sample, winner, model)):
        result = replace(result, model=replace(model, estimate=replace(model.estimate, threshold=threshold)))
    exact = sample.loss.outputs == 1 and np.abs(model.mean(sample.rows.X) - y).max() <= 1e-9 * np.ptp(y)
    if exact or (result.wider is not None and _is_telling(result.wider, len(y))):
        return result
    with collect_warnings(), np.errstate(all="ignore"):
        usable = (own for own in _widers(sample, candidates, winner) if own and _is_telling(own[0], len(y)))
        wider = next(usable, None)
    others = tuple(line for line in result.small_print if not line.startswith(_BANDS))
    result = replace(result, wider=None, small_print=others)
    if wider is None:
        return result
    line = f"{_BANDS}: they come from the {wider[1]}."
    band = replace(wider[0], survey=sample.survey.without_rows())  # type: ignore[type-var]
    return replace(result, wider=band, small_print=(*result.small_print, line))


def with_band_of(
    sample: Sample, candidates: Sequence[Candidate], winner: Candidate, result: Result
) -> Result:
    """A model that the search passed over may miss what the winner follows, so it takes the winner's band."""
    if winner.result is None or sample.loss.covariances is None:
        return result
    best = _allowing_for_choice(sample, candidates, winner, winner.result)
    if not isinstance(band := best.wider or best.model, TermModel):
        return result
    lines = (
        *(line for line in result.small_print if not line.startswith(_BANDS)),
        f"{_BANDS}: they are the winner's.",
    )
    return replace(result, wider=replace(band, survey=sample.survey.without_rows()), small_print=lines)


def explained_alone(sample: Sample, only: Candidate, result: Result) -> Result:
    """A family's search has made a choice too, though it met no rival. The smooth model's own band covers its own."""
    return (
        result if only.family in ("smooth", "polynomial") else _allowing_for_choice(sample, (), only, result)
    )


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
        rows = data.rows if isinstance(data.rows, Chunk) else sample.survey.rows
        tested = sample.objective.covariance == "auto" and (rows is data.rows or len(rows) == data.survey.n)
        warn_if_serial(rows, model.predict, data.time, tested)
    along = data.time if sample.rows.width > 1 else 0
    if winner.family == "smooth" and along is not None and sample.singly and winner.size > _FEW_BENDS:
        warn_if_noise_was_fitted(sample.schema.names[along], X[:, along], y, model.predict(X)[:, 0])


def explained(
    sample: Sample,
    candidates: Sequence[Candidate],
    comparison: Comparison,
    chosen: int,
    result: Result,
    last: bool = False,
) -> Result:
    """Add the table of candidates, intervals that allow for the choice, and what the reader should know.

    `last` says that no other candidate will be asked for, so that one which is only quoted needs no standard errors.
    """
    data, winner, loss, remarks = sample.data, candidates[chosen], sample.loss, list(result.remarks)
    errors, doubts = comparison.errors, comparison.standard_errors
    if winner.size == loss.outputs and winner.is_short and winner.family != "law":
        warn_of_choice(0, False)
    if sample.objective.is_least_squares:
        _warn_of_dependence(sample, winner, result.model)
    warn_of_nesting(sample)
    result = _allowing_for_choice(sample, candidates, winner, result)
    if data.classes is None and not winner.is_short:
        with untested() if last else nullcontext():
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
