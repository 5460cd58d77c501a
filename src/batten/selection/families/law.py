"""A law: sums, products and functions of the inputs, whose form and exponents are searched for by least squares."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from batten.errors import BattenError, InputError, listing
from batten.kernels.law_twin import FREE
from batten.losses.binomial import Binomial
from batten.models.fit import fit_design, titled
from batten.models.result import Result
from batten.selection.candidate import NAMED, TOLERANCE, Candidate
from batten.selection.choose import Comparison, unexplained
from batten.selection.held_out import fitted_left_out
from batten.selection.likely import for_least_squares, likely_rows
from batten.selection.sample import Sample
from batten.selection.sizes import is_wide
from batten.selection.smooth.regression import best_regression
from batten.terms.design import Design
from batten.wording import option

if TYPE_CHECKING:
    from batten.models.law import LawModel, Statement
    from batten.selection.laws import Laws

_GROWTH = "growth of laws"
_FEWEST_ROWS = 8
_MOST_NOISE = 0.5
"""Where every other model leaves this share of a constant's loss, no law could be told from another."""

_ASKED_FOR, _WANTED, _FEW_INPUTS = 25, 4, 3
"""The laws that are grown at any noise: for the user who asks, and where few inputs have no short model yet."""

_USUAL_CURVE = 4
"""A named curve of up to so many parameters may have one more than a law, and still keep its name."""

_JOINT = 0.2
"""What a function or a further term adds to a length."""

_DEPENDENT = 4
"""Among rows that hang together, a choice of form made on all of them flatters so many times as much."""

_ROUND_POWER = 0.5
"""What the choice of a round exponent counts for, in degrees of freedom."""


def _verdict(law: Candidate, sample: Sample, found: Sequence[Candidate]) -> tuple[str, ...]:
    """Whether the law fits as well as the smooth model."""
    smooth = [own for own in found if own.family == "smooth"][:1]
    if sample.bare or not smooth:
        return ()
    comparison = Comparison.of(sample, [law, *smooth])
    own, theirs = comparison.errors
    figures = f"an error of {own:.3g} against {theirs:.3g}"
    if comparison.excess[0] <= comparison.allowance[0] + 1e-9:
        return (f"The law fits as well as the smooth model: {figures}.",)
    return (f"The law fits less well than the smooth model, with {figures}. It misses part of the pattern.",)


def _candidate(sample: Sample, laws: "Laws", law: "Statement", found: Sequence[Candidate]) -> Candidate:
    from batten.models.curve_loss import CurveUnderLoss
    from batten.models.curve_rows import on_all_rows
    from batten.models.law import LawModel
    from batten.selection.curves import under_objective

    data, objective, is_best = sample.data, sample.final_objective, law is laws.front[-1]
    plain = objective.is_least_squares
    law = law if plain else law.freed(outermost=True)  # another loss has coefficients of its own
    form = law.fitted.law

    @cache
    def start() -> "LawModel":
        covariance = objective.resolved_covariance(data) if plain else "classical"
        if (model := law.model(laws.sample.own, covariance, plain)) is None:
            raise InputError("The law has no value at some row.")
        if plain and sample.own is not data:
            exact = on_all_rows(replace(model, scale=model.scale.corrected()), data, covariance)
            model = replace(exact, scale=model.scale)
        return LawModel.of(model)

    def held_out() -> np.ndarray:
        if plain:
            return laws.held_out(law.fitted)
        return fitted_left_out(sample, CurveUnderLoss.of(objective, sample.own, [start()], False).fitted)

    @np.errstate(all="ignore")
    def fit() -> Result | None:
        try:
            model = LawModel.of(
                under_objective(objective, data, [start()]), () if sample.bare else law.rounded()
            )
        except BattenError:
            if sample.alone:
                raise
            return None
        if model.undetermined and not (plain or sample.alone):  # its form was found under another loss
            return None
        idle = [name for name in sample.names if name not in model.design.used]
        remarks = (f"Left out, as adding too little: {listing(idle, 20)}.",) if idle else ()
        result = Result.of(data, model, remarks=(*_verdict(candidate, sample, found), *remarks))
        if sample.alone and plain and model.rounded:  # there is no smooth model to give the bands
            freed = law.freed().model(sample.own, objective.resolved_covariance(data))
            note = (
                "Confidence bands allow for the rounding: they come from the law with those constants free."
            )
            result = replace(result, wider=LawModel.of(freed), small_print=(note,)) if freed else result
        return result

    powers = np.count_nonzero(form.values[:, 1:][form.states[:, 1:] != FREE])
    joints = len(form.functions) + len(form.children[0]) - 1
    candidate = Candidate(
        "law" if is_best else "shorter law",
        form.size,
        max(form.size, 1) + NAMED + _JOINT * joints,
        held_out,
        fit,
        (_ROUND_POWER * powers + joints) * (1 if sample.singly else _DEPENDENT),
        family="law",
        formula="" if sample.bare else law.formula,
        spares=lambda: [_candidate(sample, laws, own, found) for own in laws.spares] if is_best else [],
        searches={_GROWTH},
        is_power_law=not joints,
    )
    return candidate


def _alone(sample: Sample) -> Iterator[Candidate]:
    """Noise gets a constant."""
    from batten.selection.families.smooth import propose as smooth_models
    from batten.selection.laws import Laws

    data, objective, likely = sample.data, sample.final_objective, for_least_squares(sample)
    if sample.loss.outputs > 1:
        raise InputError(
            f"A law is one number, and three or more classes need several. Use {option('model', 'smooth')}."
        )
    if len(likely.rows) < _FEWEST_ROWS or not sample.numbers:
        raise InputError(
            f"A law needs a numeric input that varies, and at least {_FEWEST_ROWS} rows. Use {option('model', 'auto')}."
        )
    laws = Laws.of(likely, [best_regression(likely).held_out], _ASKED_FOR)
    if not laws.front or not laws.front[-1].fitted.law.values[:, 1:].any():
        model = fit_design(data, Design(data.schema, ()), replace(objective, shape=None))
        model = titled(model, "polynomial", objective.heading("constant"), 0)
        result = Result.of(data, model, remarks=("No law fits better than a constant.",))
        yield Candidate("constant", 1, 1, lambda: np.zeros(0), lambda: result)
        return
    smooth = list(smooth_models(sample, ())) if objective.is_least_squares and not sample.bare else []
    yield _candidate(sample, laws, laws.front[-1], smooth)


def _is_new(law: Candidate, laws: "Laws", sample: Sample, found: Sequence[Candidate]) -> bool:
    """A line stays a line, and a named curve keeps its name unless it is much the longer. So does a sum of
    powers that another family has.

    A power law with nothing rounded has been proposed.
    """
    form = laws.front[-1].fitted.law
    powers = form.values[:, 1:][:, laws.front[-1].fitted.table.is_number]
    is_linear = not form.functions and np.isin(powers, (0, 1)).all() and powers.sum(axis=1).max() <= 1
    if is_linear or not np.isfinite(law.held_out).any():
        return False
    unrounded = len(form.kinds) == 2 and form.size == 1 + np.count_nonzero(form.values[1, 1:])
    if unrounded and any(own.name.startswith("power") and own.size == form.size for own in found):
        return False
    known = [own for own in found if own.degree in (0, 1)]
    most = form.size + (form.size < _USUAL_CURVE)
    known += [own for own in found if own.family == "curve" and own.curve != "power" and own.size <= most]
    if len(form.terms) > 1 and not form.functions:
        known += [own for own in found if own.is_short and own.size <= len(form.terms) + (not form.relative)]
    comparison = Comparison.of(sample, [law, *known])
    shares = [0.5 if own.family == "curve" else 1.0 for own in known]
    return not (comparison.excess[1:] <= comparison.allowance[1:] * shares).any()


def propose(sample: Sample, found: Sequence[Candidate]) -> Iterator[Candidate]:
    """The best law. A probability gets none, since no law keeps between 0 and 1."""
    if sample.alone:
        yield from _alone(sample)
        return
    data, barred = sample.data, isinstance(sample.loss, Binomial) or sample.objective.shape
    if barred or data.classes is not None or is_wide(data):
        return
    if len(sample.rows) < _FEWEST_ROWS or not sample.numbers or not found:
        return
    if min(unexplained(sample, own.held_out) for own in found) > _MOST_NOISE:
        return
    from batten.selection.laws import Laws

    comparison = Comparison.of(sample, found)
    is_wanted = len(sample.names) <= _FEW_INPUTS and not found[comparison.contenders(found)[0]].is_short
    is_straight = (comparison.excess[[own.degree == 1 for own in found]] < TOLERANCE / 2).any()
    rivals = [own.held_out[likely_rows(sample)] for own in found]
    grows = _GROWTH not in sample.beaten
    share = sample.effort if grows and not is_straight else 0
    laws = Laws.of(for_least_squares(sample), rivals, _WANTED * (grows and is_wanted), share)
    sample.tried.update([_GROWTH] if laws.grown else [], laws.sample.tried)
    for law in laws.front[-1:]:
        if _is_new(candidate := _candidate(sample, laws, law, found), laws, sample, found):
            yield candidate
