"""The classifier's ladder: degrees are judged by their error rate, and penalties by a smooth loss."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from batten import threads
from batten.arrays import Array
from batten.basis.levels import FEW_ROWS, Distinct
from batten.basis.terms import largest_degree
from batten.classify.fit import Trainer, logistic_model, signs, weight_scale, winners
from batten.errors import SelectionWarning, collect_warnings, warn
from batten.linalg.survey import Survey
from batten.linear.problems import Settings, polynomial_problem
from batten.rows import Chunk, Rows
from batten.selection import vc
from batten.selection.degrees import warn_of_choice
from batten.selection.folds import Folds, Split, as_splits, fold_count, make_folds, stratified, units_of
from batten.selection.rule import Scores, simplest_adequate, table
from batten.selection.search import Search, can_hold_out, explore
from batten.solvers.logistic import ALL_ROWS, minimise
from batten.solvers.problem import Problem

_TOP_DEGREE = 6
_MOST_COEFFICIENTS = 300
_PATIENCE = 3
_GOAL = 0.02  # of log-likelihood: far below what tells two rungs apart


@dataclass(frozen=True)
class Rung:
    """One candidate: its weighted mistakes on all rows and on each fold, and its smooth held-out loss."""

    problem: Problem
    wrong: float
    held_wrong: Array
    held_weight: Array
    held_loss: float
    start: Array | None = None


def _by_refitting(
    train: Trainer, classes: int, splits: list[Split], smooth: bool, problem: Problem, _: Rung | None
) -> Rung:
    rows, sums = problem.rows, []
    assert isinstance(rows, Chunk)
    for part, test in [(np.arange(len(rows)),) * 2, *splits]:
        own, held = rows.take(part), rows.take(test)
        with collect_warnings():
            scores = train(replace(problem, rows=own), classes)[0].scores(held.X)
        margins, w = scores * signs(held.y, classes), held.full_weights
        losses = np.logaddexp(0, -margins) if smooth else (1 - margins) ** 2
        sums.append((w @ (winners(scores) != held.y[:, 0]), w.sum(), w @ losses.sum(axis=1)))
    wrong, weight, loss = np.array(sums).T
    return Rung(problem, wrong[0], wrong[1:], weight[1:], loss[1:].sum())


def _by_newton(classes: int, folds: Folds, problem: Problem, earlier: Rung | None) -> Rung:
    """Fit all rows from a neighbouring rung's answer, and then every fold from that."""
    model = replace(logistic_model(problem, classes), labels=folds.labels)
    start, goal = np.zeros((classes - 1, model.size)), _GOAL * weight_scale(problem.survey)
    if earlier is not None and earlier.start is not None and problem.alpha:
        known = earlier.start.reshape(classes - 1, -1)
        start[:, : known.shape[1]] = known
    whole = minimise(problem.rows, model, problem.alpha, start.reshape(1, -1), np.array([ALL_ROWS]), goal)
    # With few rows or sharp boundaries a loose stop would leave the held-out rows' trace in the fit.
    goal *= min(1.0, max(1e-4, float(whole.tally.loss[0]) / weight_scale(problem.survey) / 1000))
    hessian = whole.tally.hessian[0] * (1 - 1 / folds.count)
    starts = np.repeat(whole.theta if problem.alpha else 0 * whole.theta, folds.count, axis=0)
    parts = minimise(
        problem.rows,
        model,
        problem.alpha,
        starts,
        np.arange(folds.count),
        goal,
        hessian if problem.alpha else None,
    ).tally
    used = parts.held_weight > 0
    return Rung(
        problem,
        whole.tally.wrong[0],
        parts.held_wrong[used],
        parts.held_weight[used],
        parts.held_loss.sum(),
        whole.theta,
    )


def _labelled_units(chunk: Chunk) -> Distinct:
    return Distinct.of(np.c_[units_of(chunk), chunk.y], FEW_ROWS)


def class_folds(rows: Rows, survey: Survey, units: Distinct, search: Search) -> Folds | list[Split]:
    """Stratified folds, unless `cv` says otherwise. Hashing many units stratifies them well enough."""
    labelled = (
        rows.reduce(_labelled_units).rows
        if search.cv is None or isinstance(search.cv, int | np.integer)
        else None
    )
    if labelled is None:
        return make_folds(search.cv, rows, survey, units, search.seed, search.grouped)
    return stratified(labelled[:, :-1], labelled[:, -1], fold_count(search.cv, True), search.seed)


def class_weights(classes: int, chunk: Chunk) -> Array:
    return np.bincount(chunk.y[:, 0].astype(np.intp), chunk.full_weights, classes)


def _table(rungs: list[Rung], scores: Scores, chosen: int, classes: int) -> Array:
    survey = rungs[0].problem.survey
    terms = np.array([rung.problem.basis.size for rung in rungs])
    training = np.array([rung.wrong for rung in rungs]) / survey.weight
    bounds = [vc.penalty(survey.n, int(size)) if classes == 2 else np.nan for size in terms]
    return table(
        degree=np.array([rung.problem.basis.degree for rung in rungs]),
        terms=terms,
        alpha=np.array([rung.problem.alpha for rung in rungs]),
        train_error=training,
        cv_error=scores.mean,
        cv_se=scores.standard_error,
        vc_dimension=terms if classes == 2 else np.full(len(terms), np.nan),
        vc_bound=training + bounds,
        chosen=np.arange(len(rungs)) == chosen,
    )


def search_classifier(
    rows: Rows,
    alone: Array,
    classes: int,
    settings: Settings,
    search: Search,
    train: Trainer,
    logistic: bool,
    alphas: list[float],
) -> tuple[Rung, Array | None]:
    """Return the winning rung and the ladder. `alphas` are the penalties to try, from heavy to light."""
    scored = (search.degree is None or len(alphas) > 1) and classes > 1
    survey, caps, top, units = explore(rows, alone, search, scored)
    if search.degree is None and search.max_degree is None:
        top = min(
            top, max(largest_degree(caps.tolist(), _MOST_COEFFICIENTS // max(classes - 1, 1), _TOP_DEGREE), 1)
        )

    def problem_at(degree: int, alpha: float) -> Problem:
        return polynomial_problem(
            rows,
            survey,
            caps,
            degree,
            replace(settings, alpha=alpha * weight_scale(survey) if len(alphas) > 1 else alpha),
        )

    if not (scored and can_hold_out(search, units)):
        degree = top if search.degree is not None else 1
        return Rung(problem_at(degree, alphas[len(alphas) // 2]), 0.0, np.zeros(0), np.zeros(0), 0.0), None
    folds = class_folds(rows, survey, units, search)
    if logistic and not isinstance(folds, list):
        score = partial(_by_newton, classes, folds)
    else:
        assert isinstance(rows, Chunk)
        score = partial(_by_refitting, train, classes, as_splits(folds, rows), logistic)
    rungs, below = list[Rung](), None
    with threads.progress() as report:
        for degree in range(1 if search.degree is None else top, top + 1):
            below = best = latest = score(problem_at(degree, alphas[0]), below)
            for alpha in alphas[1:]:  # lighten the penalty for as long as that pays
                latest = score(problem_at(degree, alpha), latest)
                if not latest.held_loss < best.held_loss - 0.1 * weight_scale(survey):
                    break
                best = latest
            rungs.append(best)
            report(degree / top)
            errors = [rung.held_wrong.sum() for rung in rungs]
            if search.max_degree is None and (
                not errors[-1] or len(errors) - 1 - np.argmin(errors) >= _PATIENCE
            ):
                break
    scores = Scores(np.array([rung.held_wrong for rung in rungs]), rungs[0].held_weight)
    chosen = simplest_adequate(scores, np.arange(len(rungs)))
    shares = rows.reduce(partial(class_weights, classes)) / survey.weight
    if scores.mean[chosen] + scores.standard_error[chosen] >= 1 - shares.max():
        warn(
            SelectionWarning(
                "The classifier is no better than a constant on held-out rows: always naming the commonest class "
                f"is wrong {1 - shares.max():.1%} of the time, and the fit {scores.mean[chosen]:.1%}."
            )
        )
    elif search.degree is None and scores.mean[chosen]:
        warn_of_choice(rungs[chosen].problem.basis.degree, top, caps)
    return rungs[chosen], _table(rungs, scores, chosen, classes)
