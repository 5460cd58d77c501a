"""Cross-validate a whole fitting procedure on checked data."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from batten import threads
from batten.arrays import Array
from batten.errors import BattenError, InputError, SelectionWarning, collect_warnings, warn, was_raised
from batten.estimators.base import Model, Record
from batten.estimators.least_squares import LeastSquares
from batten.estimators.validation import Data, check_cv, check_seed, in_memory
from batten.linalg.survey import Survey
from batten.linear.problems import is_sparse
from batten.local.fit import LocalFit
from batten.rows import Chunk
from batten.selection.assessment import Trial, effective_rows, regression_baseline
from batten.selection.classes import class_weights
from batten.selection.degrees import NoBetterThanConstant
from batten.selection.folds import (
    LEAVE_ONE_OUT_ROWS,
    Folds,
    Listed,
    Split,
    as_splits,
    look_for_folds,
    make_folds,
    obstacle_to_folds,
)
from batten.selection.ladder import Ladder
from batten.selection.rule import Scores, target_shares

LEVEL = 0.95
Predictor = Callable[[Array, Array], Array]
"""Fits on the rows with the first indices, and predicts those with the second."""


def trial_of(data: Data, survey: Survey) -> Trial:
    if data.classes is None:
        return Trial(*regression_baseline(survey), survey.weight, survey.n)
    rows = in_memory(data.rows, "Assessing a classifier")
    commonest = class_weights(len(data.classes), rows).max() / survey.weight
    return Trial("error_rate", float(1 - commonest), survey.weight, effective_rows(rows.full_weights))


def outer_folds(data: Data, cv: Any, seed: int) -> tuple[Folds | list[Split], Survey]:
    """The folds that every model shares, however it encodes the inputs.

    They are blind to y. Stratifying would carry a chance imbalance of classes into every fold, and reward it.
    """
    rows, cv = data.rows, check_cv(cv, data.rows)
    survey, groups = rows.reduce(look_for_folds)
    if not isinstance(cv, list) and (
        obstacle := obstacle_to_folds(survey.n, groups, data.schema.alone.sum())
    ):
        raise InputError(obstacle)
    if cv is None and data.classes is not None and survey.n <= LEAVE_ONE_OUT_ROWS:
        cv = 10  # leaving one row out always tips the balance of classes against it
    folds = make_folds(cv, rows, survey, groups, seed)
    if isinstance(rows, Chunk) and not isinstance(folds, list):
        folds = Listed(folds.count, folds.labels(rows))
    return folds, survey


def score_splits(predict: Predictor, data: Data, folds: Folds | list[Split], survey: Survey) -> Scores:
    rows, sums = in_memory(data.rows, "Refitting in every fold"), []
    splits, shares = as_splits(folds, rows), target_shares(survey)
    if not splits:
        raise InputError("No fold has rows of positive weight both to fit and to test. Choose another cv.")
    with threads.progress() as report:
        for done, (train, test) in enumerate(splits, 1):
            with collect_warnings():
                errors = predict(train, test) - rows.y[test]
            losses = np.square(errors) @ shares if data.classes is None else errors[:, 0] != 0
            weights = rows.full_weights[test]
            sums.append((weights @ losses, weights.sum()))
            report(done / len(splits))
    losses, weights = np.array(sums).T
    return Scores(losses[None], weights)


def refit_and_predict(solve: Callable[[Data], Record], data: Data, train: Array, test: Array) -> Array:
    rows = in_memory(data.rows, "Refitting in every fold")
    fit, X = solve(replace(data, rows=rows.take(train).renumbered())).fit, rows.X[test]
    if not isinstance(fit, LocalFit) or (known := fit.knows(X)).all():
        return fit.predict(X)
    values = np.tile(fit.survey.y_mean, (len(X), 1))
    values[known] = fit.predict(X[known])
    return values


def _for_a_fold(model: Model) -> Model:
    """Splits given as indices belong to the whole data, so a fold draws its own."""
    cv = getattr(model, "cv", None)
    fixed = hasattr(cv, "test_fold") or (hasattr(cv, "__iter__") and not isinstance(cv, str))
    return clone(model).set_params(cv=None) if fixed else model


def has_summaries(model: Model, data: Data) -> bool:
    """Whether the folds' Gram matrices tell exactly what refitting would."""
    rows = data.rows
    if not isinstance(model, LeastSquares) or not isinstance(model.solver, str) or is_sparse(rows):
        return False
    return not isinstance(rows, Chunk) or len(rows) > 2 * rows.width + 2


def nested_scores(ladder: Ladder | None) -> Scores | None:
    """None where a training fold might not determine every term, so that only refitting can tell."""
    if (
        ladder is None
        or ladder.problem.basis.size > ladder.problem.survey.n * (1 - 1 / len(ladder.weights)) + 1e-9
    ):
        return None
    scores = ladder.nested()
    return scores if scores is not None and np.isfinite(scores.losses).all() else None


def held_out(model: Model, data: Data, folds: Folds | list[Split], survey: Survey) -> Scores:
    """The loss on each fold of the model whose every choice was made without that fold."""
    if has_summaries(model, data):
        assert isinstance(model, LeastSquares)
        with collect_warnings():
            scores = nested_scores(model._search(data, cv=folds, always_score=True)[1])
        if scores is not None:
            return scores
    return score_splits(partial(refit_and_predict, _for_a_fold(model)._solve, data), data, folds, survey)


def assessed(record: Record, data: Data, scores: Scores) -> Record:
    """Attach the error to a fit, with a warning if a constant does as well."""
    assessment = trial_of(data, record.fit.survey).assessment(scores, LEVEL)
    error, baseline = assessment.estimate, assessment.baseline
    if error >= baseline > 0 and not was_raised(NoBetterThanConstant):
        message = f"the fit is no better than a constant: its error is {error:.4g}, and a constant's {baseline:.4g}."
        if record.classes is not None and record.ladder is not None and record.fit.solver == "logistic":
            message = (
                f"the predicted classes are wrong as often ({error:.4g}) as always naming the commonest one "
                f"({baseline:.4g}). The log loss did improve, so use the probabilities and not the classes."
            )
        warn(SelectionWarning(f"On held-out rows {message}"))
    return replace(record, assessment=assessment)


def assessed_by_refitting(
    record: Record, solve: Callable[[Data], Record], data: Data, cv: Any, seed: int
) -> Record:
    """Where the rows are too few for an estimate, the fit stands and a warning says so."""
    try:
        scores = score_splits(partial(refit_and_predict, solve, data), data, *outer_folds(data, cv, seed))
    except BattenError as error:
        warn(SelectionWarning(f"The error on new rows could not be estimated. {error}"))
        return record
    return assessed(record, data, scores)


def solve_assessed(model: Model, cv: Any, seed: int, data: Data) -> Record:
    """Fit and assess together, so that least squares reads the rows no more often than the fit alone."""
    scores = None
    if has_summaries(model, data):
        assert isinstance(model, LeastSquares)
        problem, ladder = model._search(
            data, cv=check_cv(cv, data.rows), seed=check_seed(seed), always_score=True
        )
        record, scores = model._finish(data, problem, ladder), nested_scores(ladder)
    else:
        record = model._solve(data)
    if scores is None:
        return assessed_by_refitting(record, model._solve, data, cv, seed)
    return assessed(record, data, scores)
