"""A constant, a line and polynomials. Least squares and plain classifiers have ladders that score all folds at once."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial
from itertools import chain

import numpy as np

from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.basis.terms import count_terms, largest_degree
from batten.errors import InputError, SelectionWarning, collect_warnings, warn
from batten.models.base import Model
from batten.models.fit import titled
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.selection import edges
from batten.selection.candidate import LONG, NAMED, UNNAMED, Candidate
from batten.selection.choose import row_losses, scored
from batten.selection.classifier import ClassifierSpec
from batten.selection.climbing import LadderSettings, explore
from batten.selection.degrees import AtTheTop
from batten.selection.designs import polynomial_design, polynomial_noun
from batten.selection.held_out import fitted_left_out, left_out
from batten.selection.ladder import Ladder
from batten.selection.least_squares import LadderSpec, PolynomialSpec
from batten.selection.sample import Sample
from batten.selection.sizes import is_large, is_short_of_rows
from batten.selection.swings import Gaps
from batten.selection.trial import Trial
from batten.selection.wide import ridge_left_out
from batten.terms.design import Design
from batten.wording import option

_MOST_TERMS, _MOST_CLASS_COEFFICIENTS, _MOST_TERMS_ALONE = 70, 45, 150
_HIGHEST_BESIDE_SPLINES = 5
_READABLE_DEGREE, _READABLE_TERMS = 3, 10
_PATIENCE = 2
"""Degrees in a row that bring nothing, after which the climb ends."""

_DESIGN_LEVELS, _DESIGN_INPUTS = 5, 7
_DESIGN_TOLERANCE = 0.3
"""A designed experiment is reported with its whole quadratic, unless that costs this share of the error."""

_MANY_INPUTS, _ROWS_AN_INPUT = 8, 10
"""With so many inputs and fewer rows for each, a ridge can find what a line's noise and a few terms both miss."""

_ROWS_A_ROBUST_TERM = 6
"""With fewer, some half of the rows can always be followed closely."""


def _is_designed(sample: Sample) -> bool:
    """Whether a few inputs were each set to a few levels, as for a response surface, or one input to three."""
    X = sample.rows.X[:, ~sample.schema.is_indicator]
    most = _DESIGN_LEVELS if X.shape[1] > 1 else 3
    return 0 < X.shape[1] <= _DESIGN_INPUTS and all(len(np.unique(x)) <= most for x in X.T)


def _unless_swinging(sample: Sample, fit: Callable[[], Result]) -> Result | None:
    """A long polynomial that runs wild between the rows owes its good score to a few lone ones."""
    result = fit()
    return None if edges.extrapolation_excess(result.model, edges.in_gaps(sample), sample) else result


def _candidate(
    sample: Sample,
    degree: int,
    terms: int,
    predict: Callable[[], Array],
    fit: Callable[[], Result],
    best: bool,
) -> Candidate:
    """To say that no input matters is a claim, so a constant gets no tolerance. Nor does a degree that has no rivals
    of other kinds. A long polynomial pays for having been picked from many."""
    size, classes = terms * sample.loss.outputs, sample.data.classes is not None
    name = {0: "constant", 1: "linear"}.get(degree, f"polynomial of degree {degree}")
    if classes and degree:
        name = "straight boundary" if degree == 1 else f"boundary of degree {degree}"
    found = Candidate(name, size, size, predict, fit, family="polynomial", degree=degree)
    if sample.alone or not degree:
        return replace(found, tolerance=0.0)
    if degree == 1:
        return found
    if degree == 2 and best and not classes and _is_designed(sample):
        return replace(found, length=0, tolerance=_DESIGN_TOLERANCE)
    if degree == 2 and classes:  # in two inputs the boundary is a conic, which has a name
        return replace(found, length=3 + NAMED if size == 6 else size + UNNAMED)
    if degree <= _READABLE_DEGREE and terms <= _READABLE_TERMS and not classes:
        return replace(found, length=size + UNNAMED)
    return replace(found, length=LONG + size, search_df=size, fit=partial(_unless_swinging, sample, fit))


def _ladder_result(sample: Sample, spec: LadderSpec, ladder: Ladder, rung: int) -> Result:
    if sample.own is not sample.data:
        return replace(spec, degree=int(ladder.degrees[rung]), cv=None).fit(sample.data)
    ladder = copy(ladder)
    ladder.chosen = rung
    return spec.finish(sample.own, ladder.problem_at(rung), ladder, banded=not sample.bare)


def _by_least_squares(sample: Sample) -> Iterator[Candidate]:
    """A constant, a line, the ladder's choice, and the best of the degrees that are easy to read."""
    rows, covariance = sample.rows, sample.final_objective.resolved_covariance(sample.data)
    spec = LadderSpec(cv=sample.cv, random_state=sample.objective.seed, covariance=covariance)
    if (ladder := spec.search(sample.own, most_terms=_MOST_TERMS)[1]) is None:
        return

    def predict(basis: Basis) -> Array:
        return left_out(basis.lift(rows.X).T, rows.y[:, 0], rows.full_weights, sample.blocks)

    low = np.flatnonzero(
        ~ladder.swinging & (ladder.degrees <= min(ladder.degrees[ladder.chosen], _READABLE_DEGREE))
    )
    readable = int(low[ladder.scores.mean[low].argmin()])
    for rung in sorted({0, min(1, len(ladder.degrees) - 1), readable, ladder.chosen}):
        basis, fit = ladder.problem_at(rung).basis, partial(_ladder_result, sample, spec, ladder, rung)
        yield _candidate(
            sample, basis.degree, basis.size, partial(predict, basis), fit, rung == ladder.chosen
        )


def _by_ridge(sample: Sample, constant: bool) -> Iterator[Candidate]:
    """A line in every input under the penalty that predicts best. It is longer than the plain line."""
    rows, covariance = sample.rows, sample.final_objective.resolved_covariance(sample.data)
    y, w, splits = rows.y[:, 0], rows.full_weights, sample.blocks

    def fit(degree: int, alpha: float) -> Result:
        result = PolynomialSpec(degree, alpha, covariance=covariance).fit(sample.data)
        assert isinstance(result.model, TermModel)
        return (
            replace(result, model=titled(result.model, "polynomial", "Ridge regression", 1))
            if alpha
            else result
        )

    if constant:
        predict = partial(left_out, np.ones((len(y), 1)), y, w, splits)
        yield _candidate(sample, 0, 1, predict, partial(fit, 0, 0.0), False)
    basis = Basis.on_range(sample.survey.low, sample.survey.high, np.ones(rows.width, int), 1, True)
    tests = None if splits is None else [test for _, test in splits]
    alphas, held_out = ridge_left_out(basis.lift(rows.X)[1:].T, y, w, tests)
    best = int(np.nansum(w * np.square(held_out - y), axis=1).argmin())
    penalised = partial(fit, 1, float(alphas[best]))
    yield Candidate(
        "linear, with a ridge penalty", basis.size, basis.size + 1, lambda: held_out[best], penalised, 1.0
    )


def _of_trial(trial: Trial, degree: int, best: bool = False) -> Candidate:
    sample = trial.sample

    def fit() -> Result:
        if degree == sample.max_degree:
            limit = option("max_degree")
            warn(
                SelectionWarning(f"The chosen degree, {degree}, is {limit}, so a higher one might do better.")
            )
        return Result.of(
            sample.data, trial.model("polynomial", polynomial_noun(trial.design, degree), degree)
        )

    return _candidate(sample, degree, trial.design.size, lambda: trial.held_out, fit, best)


def _of_classes(sample: Sample) -> Iterator[Candidate]:
    """A constant, and the degree and the ridge that the classifier's ladder chooses."""
    yield _of_trial(Trial(sample, Design(sample.schema, ())), 0)
    if is_large(sample.data):
        return
    spec = ClassifierSpec(
        cv=sample.cv,
        random_state=sample.objective.seed,
        most_coefficients=_MOST_CLASS_COEFFICIENTS,
        objective=sample.final_objective,
    )
    with collect_warnings() as raised:
        rung, ladder = spec.climb(sample.own)
    fitted = cache(partial(spec.fitted, sample.own, rung))

    def fit() -> Result:
        for warning in raised:
            if not isinstance(warning, AtTheTop):
                warn(warning)
        data = sample.data
        return spec.result(data, rung, ladder, fitted() if sample.own is data else spec.fitted(data, rung))

    basis = rung.problem.basis
    yield _candidate(
        sample, basis.degree, basis.size, lambda: fitted_left_out(sample, fitted()[0]), fit, True
    )


def _steady(sample: Sample, caps: Array, degree: int, gaps: Gaps) -> Trial | None:
    """None where the rows cannot support it, where it swings between them, or where its coefficients are infinite."""
    trial = Trial(sample, polynomial_design(sample.schema, sample.survey, caps, degree, sample.intercept))
    try:
        escapes = trial.fitted.minimum.escape is not None
    except InputError:
        if degree <= (sample.objective.shape is not None or not sample.intercept):
            raise
        return None
    return None if degree > 1 and (escapes or trial.swings(gaps)) else trial


def _by_climbing(sample: Sample) -> Iterator[Candidate]:
    """Each degree in turn, while that pays. A polynomial can be monotone only in one input, and only in its range."""
    shape, n = sample.objective.shape, len(sample.rows)
    seen = explore(sample.rows, sample.schema.is_indicator, LadderSettings(None, sample.max_degree), True)
    limits, gaps = seen.caps.tolist(), Gaps.of(sample.own.survey)
    top = max(largest_degree(limits, _MOST_TERMS_ALONE // sample.loss.outputs, seen.top), min(seen.top, 1))
    if sample.loss.has_scale:
        top = min(top, max(largest_degree(limits, max(n // _ROWS_A_ROBUST_TERM, 3), top), 1))
    if shape and (len(sample.numbers) > 1 or not sample.alone):
        top = min(top, 1)
    trial_at, trials, best = cache(partial(_steady, sample, seen.caps, gaps=gaps)), dict[int, Trial](), 0
    for degree in range(
        shape is not None or not sample.intercept,
        min(top, top if sample.alone else _HIGHEST_BESIDE_SPLINES) + 1,
    ):
        if (trial := trial_at(degree)) is None:
            break
        trials[degree] = trial
        kept, held_out = scored(sample, [own.held_out for own in trials.values()])
        losses = row_losses(sample, held_out, sample.rows.y[kept, 0], sample.weights[kept])
        best = list(trials)[int(losses.mean(axis=1).argmin())]
        if degree - best >= _PATIENCE + (degree < 3):
            break

    def wider(degree: int) -> tuple[Model, str] | None:
        """Degree 2q + 1 after degree q, or as near as is steady."""
        for higher in range(min(2 * degree + 1, top), degree, -1):
            if count_terms(limits, higher) <= n / 4 and (trial := trial_at(higher)):
                noun = polynomial_noun(trial.design, higher)
                return trial.model("polynomial", noun, higher), noun
        return None

    for degree, trial in trials.items():
        yield replace(_of_trial(trial, degree, degree == best), wider=partial(wider, degree))


def propose(sample: Sample, found: Sequence[Candidate]) -> Iterator[Candidate]:
    if sample.objective.asked:
        return _by_climbing(sample)
    if sample.data.classes is not None:
        return _of_classes(sample)
    if is_short_of_rows(sample.data):
        return _by_ridge(sample, True)
    width = sample.rows.width
    crowded = (
        not sample.alone and len(sample.names) >= _MANY_INPUTS and len(sample.rows) < _ROWS_AN_INPUT * width
    )
    return chain(_by_least_squares(sample), _by_ridge(sample, False) if crowded else ())
