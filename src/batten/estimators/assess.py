"""`assess` and `compare`: the error of a whole procedure, its automatic choices included."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from batten import threads
from batten.arrays import Array
from batten.data.checks import check_seed, classification_data, learn_inputs, regression_data
from batten.data.lazy import require_paired
from batten.data.schema import Schema
from batten.data.training import Data, in_memory
from batten.errors import InputError, require_fraction
from batten.estimators.base import Estimator, spec_and_data
from batten.models.result import Assessment
from batten.present.comparison import ModelComparison
from batten.rows import Chunk, Rows
from batten.selection.assessment import ErrorScale
from batten.selection.refit import Losses, held_out, losses_of, score_folds, scoring_of, shared_folds
from batten.selection.rule import Scores, table, target_shares


def _foreign_data(model: Any, X: Any, y: Any, weights: Any, groups: Any) -> Data:
    """Data for another library's model, whose inputs batten needs only to tell rows apart."""
    try:
        schema, inputs = learn_inputs(X, sparse=True)
    except InputError:
        schema, inputs = Schema(1), np.arange(len(X), dtype=float)[:, None]
    return (classification_data if is_classifier(model) else regression_data)(
        schema, inputs, y, weights, groups
    )


def _keyword(model: Any, name: str) -> str | None:
    """The argument of `fit` that takes `name` to the final estimator, or groups to a search's own folds."""
    if hasattr(model, "steps"):
        step, last = model.steps[-1]
        inner = _keyword(last, name)
        return inner and f"{step}__{inner}"
    if hasattr(model, "refit") and hasattr(model, "estimator"):
        return name if name == "groups" else _keyword(model.estimator, name)
    return name if has_fit_parameter(model, name) else None


def _fit_foreign(model: Any, X: Any, y: Any, rows: Chunk) -> Any:
    """Follow the model's own metadata requests where they take the weights, and otherwise route by name."""
    given = {"sample_weight": rows.weights, "groups": rows.groups}
    given = {name: values for name, values in given.items() if values is not None}
    if get_config()["enable_metadata_routing"]:
        requested = get_routing_for_object(model).consumes("fit", given)
        if rows.weights is None or "sample_weight" in requested:
            return model.fit(X, y, **{name: given[name] for name in requested})
    if rows.weights is not None and not _keyword(model, "sample_weight"):
        raise InputError(f"{model!r} takes no sample_weight. Leave the weights out, or choose another model.")
    with config_context(enable_metadata_routing=False):
        return model.fit(X, y, **{key: given[name] for name in given if (key := _keyword(model, name))})


def _learn_foreign(model: Any, X: Any, y: Any, classes: Array | None, judge: Any, train: Rows) -> Losses:
    rows = in_memory(train, repr(model))
    fitted = _fit_foreign(
        clone(model), _safe_indexing(X, rows.positions), _safe_indexing(y, rows.positions), rows
    )

    def losses(test: Chunk) -> Array:
        values = np.asarray(fitted.predict(_safe_indexing(X, test.positions))).reshape(len(test), -1)
        return judge(values if classes is None else np.searchsorted(classes, values), test.y)

    return losses


def _run(
    models: list[Any], X: Any, y: Any, weights: Any, groups: Any, cv: Any, random_state: Any
) -> tuple[ErrorScale, Scores]:
    for model in models:
        if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "predict")):
            raise InputError(f"{model!r} is not a model. Pass an estimator, such as PolynomialRegression().")
    if len({is_classifier(model) for model in models}) > 1:
        raise InputError("Regressors and classifiers have no error in common. Compare each kind on its own.")
    if cv is None:
        cv = next(
            (m.cv for m in models if isinstance(m, Estimator) and getattr(m, "cv", None) is not None), None
        )
    require_paired(X, y=y, sample_weight=weights, groups=groups)
    ours = [spec_and_data(m, X, y, weights, groups) if isinstance(m, Estimator) else None for m in models]
    losses = {pair[0].scoring for pair in ours if pair}
    if len(losses) > 1:
        raise InputError(
            "These models minimise different losses, so they have no error in common. Assess each alone."
        )
    loss, parts = next(iter(losses), None), []
    with threads.single_blas:
        data = ours[0][1] if ours[0] else _foreign_data(models[0], X, y, weights, groups)
        if loss is not None:  # the closest fit sets any scale
            scaled = (scoring_of(*pair) for pair in ours if pair)
            loss = min(filter(None, scaled), key=lambda own: getattr(own, "scale", 0.0))
        folds, survey = shared_folds(
            [data, *(pair[1] for pair in ours if pair)],
            cv,
            check_seed(random_state),
            any(pair[0].slow for pair in ours if pair),
        )
        judge = partial(losses_of, classes=data.classes is not None, shares=target_shares(survey), loss=loss)
        for model, pair in zip(models, ours, strict=True):
            learn = partial(_learn_foreign, model, X, y, data.classes, judge)
            parts.append(
                held_out(*pair, folds, survey, loss) if pair else score_folds(learn, data.rows, folds)
            )
        return ErrorScale.of(data, survey, loss), Scores(
            np.vstack([part.losses for part in parts]), parts[0].weights
        )


def assess(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    cv: Any = None,
    level: float = 0.95,
    random_state: Any = 0,
) -> Assessment:
    """Estimate the error on new rows by nested cross-validation: every automatic choice is made in each fold.

    `model` is any scikit-learn estimator, and is left as it is. `cv` is a count, "blocked" or a splitter;
    None takes the model's own. The result has `metric`, `estimate`, `low`, `high` and `baseline`.
    """
    require_fraction("level", level)
    error_scale, scores = _run([model], X, y, sample_weight, groups, cv, random_state)
    return error_scale.assessment(scores, level)


def _names(models: Sequence[Any]) -> list[str]:
    names, seen = [" ".join(repr(model).split()) for model in models], Counter[str]()
    for i, name in enumerate(names):
        seen[name] += 1
        names[i] += f" #{seen[name]}" if seen[name] > 1 else ""
    return names


def compare(
    models: Sequence[Any] | Mapping[str, Any],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    cv: Any = None,
    level: float = 0.95,
    random_state: Any = 0,
) -> ModelComparison:
    """Assess a list or a dict of models on the same folds, and test each one's paired difference from the best.

    The result prints as a table with a verdict, and has `table`, `best` and `tied`.
    """
    if not isinstance(models, Mapping | list | tuple) or not models:
        raise InputError("models must be a list of estimators, or a dict from names to estimators.")
    names = [str(name) for name in models] if isinstance(models, Mapping) else _names(models)
    require_fraction("level", level)
    error_scale, scores = _run(
        list(models.values() if isinstance(models, Mapping) else models),
        X,
        y,
        sample_weight,
        groups,
        cv,
        random_state,
    )
    each = [error_scale.assessment(scores, level, i) for i in range(len(names))]
    best = int(np.argmin(np.nan_to_num(scores.mean, nan=np.inf)))
    excess, reach = error_scale.differences(scores, best, level)
    rounding = 1e-9 * each[best].estimate + 1e-12 * error_scale.baseline
    rows = table(
        model=np.array(names),
        **{name: np.array([getattr(item, name) for item in each]) for name in ("estimate", "low", "high")},
        difference=excess,
        difference_low=excess - reach,
        difference_high=excess + reach,
        tied=excess <= reach + rounding,
    )
    return ModelComparison(rows, names[best], error_scale.metric, level, each[best].method)
