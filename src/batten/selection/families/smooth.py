"""The smooth model: a penalised spline in each input, and in the pairs that matter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from batten.basis.levels import row_keys
from batten.errors import listing
from batten.models.base import Model
from batten.models.result import Result
from batten.selection.candidate import LONG, TOLERANCE, Candidate
from batten.selection.choose import unexplained
from batten.selection.designs import polynomial_noun, spline_design
from batten.selection.likely import for_least_squares
from batten.selection.sample import Sample
from batten.selection.sizes import is_large, is_wide
from batten.selection.smooth.regression import Regression, best_regression, contenders
from batten.selection.smooth.stage import CHANCE, SmoothFit
from batten.selection.smooth.under_loss import best_under_loss
from batten.selection.trial import Trial
from batten.selection.wide import standing_out

_PAIR_DF = (0.35, 0.8)
"""What each degree of freedom of the pairs costs again, from a fit that leaves no noise to one that leaves it all."""

_MOST_COLUMNS, _FEW_BENDS = 300, 6


def _search_df(trial: SmoothFit) -> float:
    """Its pairs were chosen on every row, which flatters it the more, the more noise there is to fit.

    Replicates flatter it too: a curve through each level's mean predicts them well, and is never tested between.
    Rows are replicates where they differ only in idle inputs. A lone curve of few bends pays for its scale and its
    stiffness what a named one pays for its form, or it would beat the equation that it copies.
    """
    sample, outputs, places = trial.sample, trial.sample.loss.outputs, trial.sample.schema.places
    active = [name for name, strength in zip(sample.names, trial.strengths, strict=True) if strength > CHANCE]
    through_means = 0.0
    if sample.numbers.keys() & active:
        levels = len(np.unique(row_keys(sample.rows.X[:, np.r_[tuple(places[name][1] for name in active)]])))
        through_means = (
            2 * min(trial.size / outputs, levels) ** 3 / levels * (1 / levels - 1 / len(sample.rows))
        )
    is_lone = sample.simple and sample.data.classes is None and len(sample.names) == len(sample.numbers) == 1
    pair_df = np.interp(unexplained(sample, trial.held_out), (0, 1), _PAIR_DF)
    return float(
        pair_df * trial.edf_of_pairs * outputs + through_means + (is_lone and trial.size < _FEW_BENDS)
    )


def _wider(whole: SmoothFit) -> tuple[Model, str]:
    """Filled rows bias a curve a little, which a band from very many rows would not cover. The sample's does."""
    sample, noun = whole.sample, "smooth model of every input and pair"
    if sample.whole or not sample.data.filled:
        return whole.model, noun
    own = replace(sample, data=sample.own, survey=sample.own.survey)
    return replace(whole, sample=own).model, f"{noun}, on {len(own.rows):,} rows"  # type: ignore[type-var]


def _candidate(trial: SmoothFit, whole: SmoothFit) -> Candidate:
    """`whole` is the model that it was cut from."""
    sample, data = trial.sample, trial.sample.data
    name = "smooth model" if data.classes is None else "smooth classifier"

    def fit() -> Result:
        left_out = [name for name in replace(sample, only=None).names if name not in sample.names]
        remark = f"Left out, as adding too little to earn a term: {listing(left_out, 20)}."
        return Result.of(data, trial.model, remarks=(remark,) if left_out else ())

    return Candidate(
        f"{name} of {trial.scale.label(data.targets[0])}" if trial.scale.bends else name,
        trial.size,
        LONG,
        lambda: trial.held_out,
        fit,
        0.0 if sample.alone else _search_df(trial),
        family="smooth",
        wider=None if trial is whole else partial(_wider, whole),
    )


def _plain_splines(sample: Sample) -> Iterator[Candidate]:
    """A shape holds each input's own spline, and a largest residual cannot be weighed against a penalty on pairs."""
    trial = Trial(sample, design := spline_design(sample))
    if sample.alone or (
        len(design.penalties) and design.size <= _MOST_COLUMNS and trial.fitted.minimum.escape is None
    ):
        noun = "spline" if len(design.terms) == 1 else "additive model"
        kind, noun, degree = (
            ("smooth", noun, None) if len(design.penalties) else ("polynomial", polynomial_noun(design, 1), 1)
        )
        size = 0.0 if sample.alone else trial.fitted.size
        yield Candidate(
            noun,
            size,
            LONG,
            lambda: trial.held_out,
            lambda: Result.of(sample.data, trial.model(kind, noun, degree)),
            family="smooth",
        )


def _smooths(sample: Sample) -> Iterator[Candidate]:
    """For brevity, idle inputs go, and on few rows so may the pairs. For accuracy, every contending scale is
    offered."""
    plain = sample.objective.is_least_squares
    search: Callable[[Sample], SmoothFit] = best_regression if plain else best_under_loss
    whole = search(sample)
    if sample.alone or is_large(sample.data) or not (plain or sample.simple):
        yield _candidate(whole, whole)
    elif not sample.simple:
        others = (trial.pruned() for trial in contenders(sample) if trial.scale != whole.scale)
        yield from (_candidate(trial, trial) for trial in (whole, *others))
    else:
        trial = whole if sample.loss.resists else whole.without_idle_inputs(search).without_copies(search)
        if isinstance(trial, Regression) and (additive := trial.without_idle_pairs()) is not trial:
            # Its tolerance is what the pairs had to save.
            tolerance = TOLERANCE + float(np.expm1(trial.edf_of_pairs / len(sample.rows)))
            shorter = _candidate(additive, whole)
            yield replace(shorter, name=shorter.name.replace("smooth", "additive", 1), tolerance=tolerance)
            yield replace(_candidate(trial, whole), length=LONG + 1)
        else:
            yield _candidate(trial, whole)


def _screened(sample: Sample, found: Sequence[Candidate]) -> Iterator[Candidate]:
    """On the inputs that the short equation or forward selection took, each of which is charged for that choice."""
    likely = for_least_squares(sample).rows
    columns = standing_out(np.asarray(likely.X, float), likely.y[:, 0], likely.full_weights)
    names = {sample.schema.inputs[j].column.name for j in columns}.union(*(own.inputs for own in found))
    for candidate in _smooths(replace(sample, only=frozenset(names))) if names else ():
        yield replace(candidate, search_df=candidate.search_df + np.log(likely.width) * len(names) / 2)


def propose(sample: Sample, found: Sequence[Candidate]) -> Iterator[Candidate]:
    if sample.objective.shape or sample.loss.covariances is None:
        return _plain_splines(sample)
    return _screened(sample, found) if is_wide(sample.data) and not sample.alone else _smooths(sample)
