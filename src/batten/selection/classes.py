"""The classifier's ladder. It climbs by log loss where there are probabilities, and else by error rate."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from batten import threads
from batten.arrays import Array
from batten.classify.fit import (
    Separator,
    Trainer,
    log_probabilities,
    logistic_model,
    signs,
    weight_scale,
    winners,
)
from batten.data.training import in_memory
from batten.errors import warn
from batten.linear.problems import Settings, polynomial_problem
from batten.models.class_weights import class_totals
from batten.rows import Chunk, Rows
from batten.selection import vc
from batten.selection.climbing import LadderSettings, can_hold_out, explore
from batten.selection.degrees import NoBetterThanConstant, warn_of_choice
from batten.selection.folds import Folds, Splits, class_folds
from batten.selection.refit import Losses, score_folds
from batten.selection.rule import Scores, simplest_adequate, table
from batten.solvers.logistic import ALL_ROWS, minimise_folds
from batten.solvers.problem import Problem
from batten.values import frozen

_TOP_DEGREE = 6
_PATIENCE = 3
_GOAL = 0.02  # of log-likelihood: far below what tells two rungs apart


@frozen
class Rung:
    """One candidate: its weighted mistakes on all rows and on each fold, and its smooth loss on each fold."""

    problem: Problem
    wrong: float
    held_wrong: Array
    held_weight: Array
    held_loss: Array
    start: Array | None = None


def _by_refitting(
    train: Trainer, classes: int, folds: Folds, smooth: bool, problem: Problem, _: Rung | None
) -> Rung:
    def learn(rows: Rows) -> Losses:
        return partial(losses, train(replace(problem, rows=rows), classes)[0])

    def losses(separator: Separator, held: Chunk) -> Array:
        scores = separator.scores(held.X)
        if smooth:
            each = -np.take_along_axis(log_probabilities(scores), held.y.astype(int), axis=1)
        else:
            each = (1 - scores * signs(held.y, classes)) ** 2
        return np.c_[winners(scores) != held.y[:, 0], each.sum(axis=1)]

    everyone = np.arange(len(in_memory(problem.rows, "This classifier")))
    whole, parts = (
        score_folds(learn, problem.rows, own)
        for own in (Splits([(everyone, everyone)], len(everyone)), folds)
    )
    return Rung(problem, whole.losses[0, 0], parts.losses[0], parts.weights, parts.losses[1])


def _by_newton(classes: int, folds: Folds, problem: Problem, earlier: Rung | None) -> Rung:
    """Fit all rows from a neighbouring rung's answer, and then every fold from that."""
    model, alpha = replace(logistic_model(problem, classes), labels=folds.labels), problem.alpha
    start, goal = np.zeros((classes - 1, model.size)), _GOAL * weight_scale(problem.survey)
    if earlier is not None and earlier.start is not None and alpha:
        known = earlier.start.reshape(classes - 1, -1)
        start[:, : known.shape[1]] = known
    theta, whole = minimise_folds(
        problem.rows, model, alpha, start.reshape(1, -1), np.array([ALL_ROWS]), goal
    )
    # With few rows or sharp boundaries a loose stop would leave the held-out rows' trace in the fit.
    goal *= min(1.0, max(1e-4, float(whole.loss[0]) / weight_scale(problem.survey) / 1000))
    hessian = whole.hessian[0] * (1 - 1 / folds.count) if alpha else None
    starts = np.repeat(theta if alpha else 0 * theta, folds.count, axis=0)
    parts = minimise_folds(problem.rows, model, alpha, starts, np.arange(folds.count), goal, hessian)[1]
    held = parts.held_weight > 0
    return Rung(
        problem, whole.wrong[0], parts.held_wrong[held], parts.held_weight[held], parts.held_loss[held], theta
    )


def _scores(rungs: list[Rung], smooth: bool) -> Scores:
    return Scores(np.array([r.held_loss if smooth else r.held_wrong for r in rungs]), rungs[0].held_weight)


def _separates(rung: Rung, shares: Array) -> bool:
    """Whether the classes are apart, with too many rows in each for that to be chance."""
    survey = rung.problem.survey
    spare = survey.n >= 5 * rung.problem.basis.size and shares.min() * survey.n >= rung.problem.basis.size
    return bool(spare and rung.wrong <= 2e-3 * shares.min() * survey.weight)


def _warn_if_no_better(scores: Scores, chosen: int, shares: Array, logistic: bool) -> bool:
    metric = "log loss" if logistic else "error rate"
    constant = special.entr(shares).sum() if logistic else 1 - shares.max()
    if scores.mean[chosen] + scores.standard_error[chosen] < constant:
        return False
    warn(
        NoBetterThanConstant(
            f"The classifier is no better than a constant on held-out rows, allowing for chance: in the ladder its "
            f"{metric} is {scores.mean[chosen]:.3g} (standard error {scores.standard_error[chosen]:.2g}), and a "
            f"constant's {constant:.3g}. The inputs may say nothing about the classes, or there "
            "may be too few rows to tell."
        )
    )
    return True


def _table(rungs: list[Rung], chosen: int, classes: int, logistic: bool) -> Array:
    scores = _scores(rungs, False)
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
        cv_log_loss=_scores(rungs, True).mean if logistic else np.full(len(rungs), np.nan),
    )


def search_classifier(
    rows: Rows,
    is_indicator: Array,
    classes: int,
    settings: Settings,
    search: LadderSettings,
    train: Trainer,
    logistic: bool,
    alphas: list[float],
) -> tuple[Rung, Array | None]:
    """Return the winning rung and the ladder. `alphas` are the penalties to try, from heavy to light."""
    scored = (search.degree is None or len(alphas) > 1) and classes > 1
    seen = explore(rows, is_indicator, search, scored)
    survey, caps, top = seen.survey, seen.caps, seen.top
    if search.degree is None and search.max_degree is None:
        top = min(top, _TOP_DEGREE)

    def problem_at(degree: int, alpha: float) -> Problem:
        return polynomial_problem(
            rows,
            survey,
            caps,
            degree,
            replace(settings, alpha=alpha * weight_scale(survey) if len(alphas) > 1 else alpha),
        )

    if not (scored and can_hold_out(search, survey.n, seen.groups, int(is_indicator.sum()))):
        degree = top if search.degree is not None else 1
        return Rung(problem_at(degree, alphas[len(alphas) // 2]), 0.0, *np.zeros((3, 0))), None
    folds = class_folds(search.cv, rows, survey, seen.groups, search.seed)
    if logistic and not folds.overlap:
        score = partial(_by_newton, classes, folds)
    else:
        score = partial(_by_refitting, train, classes, folds, logistic)
    rungs, below, apart, last = list[Rung](), None, False, top
    shares = rows.reduce(partial(class_totals, classes)) / survey.weight
    with threads.progress() as report:
        for degree in range(1 if search.degree is None else top, top + 1):
            below = best = latest = score(problem_at(degree, alphas[0]), below)
            for alpha in alphas[1:]:  # lighten the penalty for as long as that pays
                latest = score(problem_at(degree, alpha), latest)
                if not latest.held_loss.sum() < best.held_loss.sum() - 0.1 * weight_scale(survey):
                    break
                best = latest
            rungs.append(best)
            report(degree / top)
            losses = _scores(rungs, logistic).mean
            apart = _separates(best, shares) or _separates(latest, shares) or not losses[-1]
            if apart and search.max_degree is not None:
                last = min(last, len(rungs))
            elif search.max_degree is None and (apart or len(losses) - 1 - losses.argmin() >= _PATIENCE):
                break
    scores = _scores(rungs[:last], logistic)
    chosen = simplest_adequate(scores, np.arange(len(scores.losses)))
    if not _warn_if_no_better(scores, chosen, shares, logistic) and search.degree is None:
        degree = rungs[chosen].problem.basis.degree
        warn_of_choice(degree, degree == top and not apart and (top < seen.top or seen.room_above))
    return rungs[chosen], _table(rungs, chosen, classes, logistic)
