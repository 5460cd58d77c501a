"""Holdout: test rows that remember how many models have seen them."""

from collections.abc import Callable, Mapping
from functools import partial
from hashlib import blake2b
from typing import Any

import numpy as np

from batten.api.using import FittedModel, result_of
from batten.arrays import Array, dense
from batten.basis.levels import row_keys
from batten.data.checks import (
    check_labels,
    check_targets,
    check_weights,
    classes_of,
    in_order,
    is_lazy,
    require_target,
)
from batten.data.frames import as_polars
from batten.data.lazy import require_paired
from batten.data.untidy import every_row
from batten.errors import InputError, SelectionWarning, listing, require_fraction, warn, warnings_about
from batten.linalg.survey import Survey
from batten.models.result import Assessment, Result
from batten.rows import Chunk
from batten.selection.assessment import on_holdout, regression_baseline
from batten.selection.rule import target_shares


def _was_trained_on(result: Result, X: Any, y: Array) -> bool:
    """By the rows that the model keeps, if they are distinct enough for a match to mean much, or else by their sums."""
    survey = result.model.survey
    if not len(survey.sample) and len(y) == survey.n >= 10 and result.classes is None:
        ours = Survey.of(Chunk(np.zeros((len(y), 1)), np.reshape(y, (len(y), -1))))
        return np.allclose([ours.y_mean, ours.y_scatter], [survey.y_mean, survey.y_scatter], 1e-10, 0)
    if len(sample := survey.rows) < 10:
        return False
    inputs = dense(every_row(X, result.schema, "the model", sparse=True))
    known, tested = (
        row_keys(np.c_[survey.masked(sample.X), sample.y]),
        row_keys(np.c_[survey.masked(inputs), y]),
    )
    shared = max(np.isin(known, tested).mean(), np.isin(tested, known).mean())
    return bool(shared > 0.9 and len(np.unique(known)) > 0.6 * len(known))


def _warn_if_trained_on(result: Result, X: Any, y: Array) -> None:
    if _was_trained_on(result, X, y):
        warn(
            SelectionWarning(
                "The model was fitted on these rows, so this error is too low. Score it on other rows."
            )
        )


def _require_predictions(predicted: Array) -> None:
    """A `Fit` and a group of fits give NaN, or None for a class, where they cannot predict."""
    lacking = np.equal(predicted, np.array(None)) if predicted.dtype == object else predicted != predicted
    if lacking.any():
        raise InputError(
            f"The model has no prediction for row {int(np.nonzero(lacking)[0][0]):,}, so it cannot be scored. "
            "Leave out the rows with a gap, or with a level that the fit never saw."
        )


class Holdout:
    """Rows set aside for testing. Each further model that is scored on them widens the interval.

    That allows for picking the best of the models scored. It cannot allow for a model that was designed
    after seeing these rows or an earlier score: only fresh rows can test that one.
    """

    def __init__(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        require_target(y)
        require_paired(X, y=y, sample_weight=sample_weight)
        if any(map(is_lazy, (X, y, sample_weight, *(X.values() if isinstance(X, dict) else ())))):
            from batten.data.distributed import gathered

            if isinstance(X, dict):
                y, sample_weight, *columns = gathered(y, sample_weight, *X.values())
                X = dict(zip(X, columns, strict=True))
            else:
                X, y, sample_weight = gathered(X, y, sample_weight)
        X = as_polars(X) if isinstance(X, dict) else X
        n = X.shape[0] if hasattr(X, "shape") else len(X)
        if not n or len(y) != n:
            raise InputError(f"A holdout needs rows, and one y for each; X has {n:,} and y has {len(y):,}.")
        weights = check_weights(sample_weight, n)
        self._X, self._y, self._weights = X, y, np.ones(n) if weights is None else weights
        self._seen: set[bytes] = set()

    @property
    def n_models(self) -> int:
        """How many different models have been scored. Models that predict these rows alike count as one."""
        return len(self._seen)

    def _classify(self, known: Array, predicted: Array) -> tuple[Array, Array, float]:
        labels, classes = check_labels(self._y, len(self._weights)), np.asarray(known).tolist()
        found, codes = classes_of(labels)
        places = np.array([classes.index(label) if label in classes else -1 for label in found.tolist()])
        if places.max() < 0:
            raise InputError(
                f"y holds {listing(found.tolist())}, but the model's classes are {listing(classes)}."
            )
        baseline = 1 - np.bincount(codes, self._weights).max() / self._weights.sum()
        return (predicted != labels).astype(float), places[codes], float(baseline)

    def score(self, model: Any, level: float = 0.95) -> Assessment:
        """The fitted model's error on these rows, with an interval that holds for all models scored so far."""
        if not hasattr(model, "predict"):
            raise InputError(f"{model!r} is not a model. Pass a fitted estimator.")
        level = require_fraction("level", level)
        assess = self._look(model, self._X)
        return assess(level, self.n_models)

    def _look(self, model: Any, X: Any) -> Callable[[float, int], Assessment]:
        """Predict and count the model. The result gives its error for a level and a number of models."""
        predicted, n, used = np.asarray(model.predict(X)), len(self._weights), self._weights > 0
        _require_predictions(predicted)
        classes = (
            result_of(model).classes if isinstance(model, FittedModel) else getattr(model, "classes_", None)
        )
        if classes is not None:
            metric, (losses, y, baseline) = "error_rate", self._classify(classes, predicted)
            predicted = predicted.astype(str)
        else:
            y = in_order(self._y, result_of(model).targets) if isinstance(model, FittedModel) else self._y
            y, predicted = check_targets(y, n).reshape(n, -1), predicted.reshape(n, -1)
            if y.shape != predicted.shape:
                raise InputError(f"y has {y.shape[1]} columns, but the model predicts {predicted.shape[1]}.")
            survey = Chunk(y, y, self._weights).reduce(Survey.of)
            metric, baseline = regression_baseline(survey)
            losses = np.square(predicted - y) @ target_shares(survey)
            if isinstance(model, FittedModel) and (loss := result_of(model).model.scoring) is not None:
                loss.check(Chunk(y, y), result_of(model).targets[0])
                loss = loss.scaled_to((y - predicted)[used].T, np.ones(used.sum()))
                metric, losses = loss.metric, loss.losses(predicted[:, 0], y[:, 0])
                baseline = loss.error(loss.baseline(y[used, 0], self._weights[used]))
        if isinstance(model, FittedModel):
            _warn_if_trained_on(result_of(model), X, y)
        self._seen.add(blake2b(predicted.tobytes()).digest())
        return partial(on_holdout, metric, losses[used], self._weights[used], baseline)


def score_together(holdout: Holdout, models: Mapping[str, tuple[Any, Any]]) -> dict[str, Assessment]:
    """Score named models, each on its own reading of the inputs, with intervals that hold for all of them."""
    assessors = {}
    for name, (model, X) in models.items():
        with warnings_about(name):
            assessors[name] = holdout._look(model, X)
    return {name: assess(0.95, holdout.n_models) for name, assess in assessors.items()}
