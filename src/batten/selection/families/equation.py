"""A short equation: a few terms that a stepwise search picks, on the target's own, root or log scale."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import Array, dense
from batten.classify.fit import weight_scale
from batten.data.training import Data
from batten.errors import listing
from batten.fitting.shape import holds_everywhere
from batten.linalg.survey import spread_out
from batten.losses.squared import LogLink
from batten.models.fit import fit_design, titled
from batten.models.result import CandidateRow, Result
from batten.models.term_model import TermModel
from batten.rows import Chunk
from batten.selection.candidate import NAMED, UNNAMED, Candidate
from batten.selection.choose import mean_loss, unexplained
from batten.selection.equations.equation import Equation
from batten.selection.equations.linked import find_linked_equation
from batten.selection.equations.pool import MOST_LEVELS
from batten.selection.equations.score import LOGGED, OWN
from batten.selection.equations.search import (
    MOST_ROWS,
    Found,
    find_equation,
    held_out_scores,
    least_share,
    require_width,
)
from batten.selection.equations.stepwise import MOST_TERMS
from batten.selection.equations.variables import PLAIN
from batten.selection.filling.leaks import wrong_by_cuts
from batten.selection.folds import distinct_groups, is_blocked, obstacle_to_folds
from batten.selection.held_out import gathered
from batten.selection.least_squares import PolynomialSpec
from batten.selection.likely import for_least_squares
from batten.selection.sample import Sample
from batten.selection.sizes import is_large
from batten.selection.trial import Trial, scale_remarks
from batten.terms.scale import LOG
from batten.wording import option

_MOST_SAY = 3
"""A fold that chose another form moves a prediction by at most so many times the RMSE."""

_MAJORITY = 0.7
"""Where this share of the folds agree on the form, the others do not move it at all."""

_LEAST_AGREEMENT = 0.3
"""The correlation of neighbouring residuals that counts as a pattern."""

_RIDGES = (1.0, 1e-2, 1e-4, 1e-6)
_BANDED_ROWS = 500
_ROWS_A_TERM = 3
"""With fewer rows outside the commonest class for each coefficient, some terms separate the classes by chance."""


def _remarks(data: Data, equation: Equation) -> list[str]:
    idle = [column for column in data.schema.all_columns if column.name not in equation.inputs]
    crowded = [column.name for column in idle if len(column.levels) > MOST_LEVELS]
    dropped = [column.name for column in idle if len(column.levels) <= MOST_LEVELS]
    remarks = []
    if dropped:
        remarks.append(f"Left out, as adding too little to earn a term: {listing(dropped, 20)}.")
    if dropped and len(equation.terms) >= MOST_TERMS:
        remarks.append(
            f"A short equation stops at {MOST_TERMS} terms. {option('model', 'linear')} and "
            f"{option('model', 'smooth')} take every input."
        )
    if crowded:
        remarks.append(f"Not tried, as a category of more than {MOST_LEVELS} levels: {listing(crowded)}.")
    if equation.additive:
        remarks.append(
            f"The noise does not grow with {data.targets[0]}, so the law is fitted in its own units. The "
            "intercept is the logarithm of the law's factor."
        )
    return remarks


def _pattern_remarks(model: TermModel, additive: bool, chunk: Chunk) -> tuple[str, ...]:
    """Name an input along which neighbouring residuals agree, so that a freer curve would fit far better."""
    rows = chunk.take(np.random.default_rng(0).permutation(len(chunk))[:MOST_ROWS])
    y, eta = rows.y[:, 0], model.eta(rows.X)[:, 0]
    residuals = (y - np.exp(eta) if additive else model.scale.to(y) - eta) * np.sqrt(rows.full_weights)
    if len(rows) < 20 or not model.statistics["r_squared"] < 1 - 1e-9:
        return ()
    along = residuals[np.argsort(dense(rows.X), axis=0, kind="stable")] / np.abs(residuals).max()
    agreement = (along[1:] * along[:-1]).sum(axis=0) / np.square(along[:, 0]).sum()
    if agreement.max() < max(_LEAST_AGREEMENT, 4 / np.sqrt(len(rows))):
        return ()
    name = model.design.schema.inputs[int(agreement.argmax())].column.name
    return (
        f"The residuals follow a pattern along {name!r} that no short equation caught. Try "
        f"{option('model', 'smooth')}.",
    )


def _found(sample: Sample) -> Found:
    """The search is repeated in the folds, unless nobody will look at them and the rows are independent."""
    if sample.loss.link.bends or sample.loss.outputs > 1:
        return Found(find_linked_equation(sample), (), ())
    own, blocked = for_least_squares(sample), is_blocked(sample.cv)
    repeated = not sample.alone or (own is sample and not sample.bare) or least_share(own.rows, blocked) < 1
    splits = (
        own.splits if repeated and not obstacle_to_folds(len(own.rows), distinct_groups(own.rows), 0) else []
    )
    found = find_equation(own.schema, own.rows, own.survey, splits, blocked, own.transforms)
    return found if own is sample else replace(found, equation=replace(found.equation, additive=False))


def _agreeing(found: Found) -> list[bool]:
    """Flag the folds that found the same form."""
    form = found.equation.kind, set(found.equation.terms), False
    return [(own.kind, set(own.terms), own.additive) == form for own in found.rivals]


def _search_df(trial: Trial, found: Found) -> float:
    """Unless the folds repeated the search, its terms are paid for again: the more, the more noise there is to fit."""
    if found.rivals and (trial.sample.objective.is_least_squares or np.mean(_agreeing(found)) >= _MAJORITY):
        return 0.0
    return (found.equation.size - 1) * unexplained(trial.sample, trial.held_out)


def _held_out(trial: Trial, found: Found) -> Array:
    """Where a fold finds the same form, its rows are left out singly, as they are for the other families.

    Predictions from folds that chose another form are clipped.
    """
    sample, equation = trial.sample, found.equation
    if not (found.rivals and sample.objective.is_least_squares):
        return trial.held_out
    if not sample.singly or equation.additive:
        return gathered(sample, found.held_out)
    singly, agree = trial.held_out, _agreeing(found)
    reach = (
        0.0
        if np.mean(agree) >= _MAJORITY
        else _MOST_SAY * np.sqrt(np.mean(np.square(singly - sample.rows.y[:, 0])))
    )
    folds = zip(sample.splits, agree, found.held_out, strict=True)
    parts = [
        singly[test] + (0.0 if same else np.clip(part - singly[test], -reach, reach))
        for (_, test), same, part in folds
    ]
    return gathered(sample, parts, singly)


def _noun(sample: Sample, equation: Equation) -> str:
    """A line in logarithms is a power law under a log link too."""
    as_logged = replace(equation, kind=LOGGED) if sample.loss.link == LOG else equation
    return as_logged.heading.lower()


def _model(trial: Trial, equation: Equation) -> TermModel:
    sample, noun = trial.sample, _noun(trial.sample, equation)
    if equation.additive:
        model = fit_design(sample.data, trial.design, replace(sample.final_objective, loss=LogLink()))
        model = titled(model, "equation", equation.heading)
    else:
        model = trial.model("equation", noun if sample.data.classes is None else f"{noun} of the log odds")
    remarks = (*_remarks(sample.data, equation), *scale_remarks(model, sample.data.targets[0]))
    if trial.alpha:
        remarks += (
            "These terms separate classes, so a ridge keeps the coefficients finite. Their ratios set the boundary; "
            "their sizes and p-values say little.",
        )
    return replace(model, remarks=(*model.remarks, *remarks))


def _alone(trial: Trial, found: Found) -> Result:
    """With the table of the constant and the search as a whole, where that was repeated in folds."""
    sample, data, equation = trial.sample, trial.sample.data, found.equation
    if not sample.objective.is_least_squares:
        return Result.of(data, _model(trial, equation))
    if equation.terms:
        model = _model(trial, equation)
        checked = sample.singly and not sample.bare
        result = Result.of(
            data, model, remarks=_pattern_remarks(model, equation.additive, sample.rows) if checked else ()
        )
    else:
        result = PolynomialSpec(degree=0, covariance=sample.final_objective.resolved_covariance(data)).fit(
            data
        )
        result = replace(result, remarks=tuple(_remarks(data, equation)))
    if not found.rivals:
        return result
    y, weights = sample.rows.y[:, 0], sample.rows.full_weights
    means = [np.average(y[train], weights=weights[train]) for train, _ in sample.splits]
    errors, spreads = np.array(
        held_out_scores(sample.rows, sample.splits, means, found.held_out).root()
    ).tolist()
    constant = CandidateRow("constant", 1, errors[0], spreads[0], not equation.terms)
    search = CandidateRow(equation.heading.lower(), equation.size, errors[1], spreads[1], True)
    return replace(result, candidates=(constant, search) if equation.terms else (constant,))


def _degree(equation: Equation) -> float | None:
    """None unless it is a sum of plain powers, on the target's own scale."""
    if equation.kind != OWN or any(factor.form != PLAIN for term in equation.terms for factor in term):
        return None
    return max((sum(factor.power for factor in term) for term in equation.terms), default=0)


def _is_a_polynomial(equation: Equation, found: Sequence[Candidate]) -> bool:
    """Whether it is a whole polynomial that has been proposed, or else part of a designed experiment's quadratic."""
    factors = [factor for term in equation.terms for factor in term]
    if (degree := _degree(equation)) is None:
        return False
    whole = any((own.degree, own.size) == (degree, equation.size) and own.is_short for own in found)
    designed = any(own.length == 0 for own in found) and not any(factor.column.levels for factor in factors)
    return not factors or whole or (designed and degree <= 2)


def _are_bands(sample: Sample) -> bool:
    """Whether the classes are stretches of one number."""
    rows = sample.rows.take(spread_out(len(sample.rows), _BANDED_ROWS))
    X, y = dense(rows.X), rows.y[:, 0].astype(np.intp)
    return not is_large(sample.data) and any(wrong_by_cuts(X[:, j], y) == 0 for j in sample.numbers.values())


def _steadied(trial: Trial) -> Trial | None:
    """Terms that separate classes have no finite best coefficients. Lighten a ridge for as long as that pays."""
    sample, y = trial.sample, trial.sample.rows.y[:, 0].astype(np.intp)
    if sample.data.classes is None or len(y) - np.bincount(y).max() < _ROWS_A_TERM * trial.design.size:
        return None
    best, *others = (replace(trial, alpha=alpha * weight_scale(sample.survey)) for alpha in _RIDGES)
    for lighter in others:
        if mean_loss(sample, lighter.held_out) > mean_loss(sample, best.held_out) - 0.2 / len(y):
            break
        best = lighter
    return best


def propose(sample: Sample, found: Sequence[Candidate]) -> Iterator[Candidate]:
    """Three or more classes cost a search each, which is worth making only where one input tells them apart."""
    if sample.loss.outputs > 1 and not (sample.alone or _are_bands(sample)):
        return
    require_width(sample.rows.width)
    best = _found(sample)
    equation = best.equation
    trial = Trial(sample, equation.design(sample.schema, sample.survey), equation.scale)
    if sample.alone:
        yield Candidate(
            "", equation.size, equation.size, lambda: trial.held_out, partial(_alone, trial, best)
        )
        return
    if _is_a_polynomial(equation, found) or not holds_everywhere(trial.design, sample.objective.shape):
        return
    size = equation.size * sample.loss.outputs
    if not sample.objective.is_least_squares and trial.fitted.minimum.escape is not None:
        shortest = all(own.degree == 0 or own.length > size + UNNAMED for own in found)
        if not shortest or (steady := _steadied(trial)) is None:
            return
        trial = steady
    yield Candidate(
        noun := _noun(sample, equation),
        size,
        size + (NAMED if noun == "power law" else 0 if _degree(equation) == 1 else UNNAMED),
        partial(_held_out, trial, best),
        lambda: Result.of(sample.data, _model(trial, equation)),
        _search_df(trial, best),
        family="equation",
        inputs=equation.inputs,
        is_power_law=noun == "power law",
    )
