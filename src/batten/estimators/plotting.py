"""From a fitted model to the panels of each kind of plot."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from batten.arrays import Array, dense
from batten.classify.fit import ClassifierFit, signs
from batten.errors import InputError, require_choice
from batten.estimators.classifier import PolynomialClassifier
from batten.estimators.validation import check_labels, check_targets, encode_inputs
from batten.linalg.survey import spread_out
from batten.local.fit import LocalFit
from batten.present.plots import classes, diagnostics, lessons, regression
from batten.present.plots.canvas import Panel
from batten.present.plots.view import View
from batten.present.summary import term_names
from batten.rows import Chunk

_MOST_POINTS = 4000


def _given_rows(model: Any, X: Any, y: Any) -> Chunk:
    inputs, record = model._inputs(X), model._fitted
    n = inputs.shape[0]
    if record.classes is None:
        return Chunk(inputs, check_targets(y, n).reshape(n, -1))
    labels = check_labels(y, n)
    if not np.isin(labels, record.classes).all():
        raise InputError("y holds a class that the model does not know. Leave such rows out.")
    return Chunk(inputs, np.searchsorted(record.classes, labels)[:, None])


def _class_values(fit: ClassifierFit, count: int, X: Array) -> Array:
    if fit.solver == "logistic":
        return np.exp(fit.separator.log_probabilities(X))[:, :count]
    scores = fit.separator.scores(X)
    return (scores * [-1, 1] if scores.shape[1] == 1 else scores)[:, :count]


def _mean(fit: Any, target: int, X: Array) -> Array:
    """A local fit has no value for a combination of categories that it never met."""
    known = fit.knows(X) if isinstance(fit, LocalFit) else np.ones(len(X), bool)
    values = np.full((len(X), 1), np.nan)
    values[known, 0] = fit.predict(X[known])[:, target]
    return values


def _band(model: Any, target: int, X: Array) -> Array | None:
    try:
        return model._interval(X, 0.95, "confidence", np.ones(len(X)))[:, :, target]
    except InputError:  # nothing is left to estimate the error from
        return None


def _views(model: Any, X: Any, y: Any) -> list[View]:
    """One view for each target."""
    record, fit, survey = model._fitted, model._fitted.fit, model._fitted.fit.survey
    if X is not None:
        rows = _given_rows(model, X, y)
    else:
        rows = Chunk(fit.X, fit.y, fit.weights) if isinstance(fit, LocalFit) else survey.rows
    total, rows = survey.n if X is None else len(rows), rows.take(spread_out(len(rows), _MOST_POINTS))
    inputs = dense(rows.X)
    low, high = np.vstack([inputs, survey.low]).min(axis=0), np.vstack([inputs, survey.high]).max(axis=0)

    def view(j: int, values: Callable[[Array], Array], **rest: Any) -> View:
        return View(
            record.schema,
            record.targets[j],
            inputs,
            rows.y[:, j],
            rows.full_weights,
            total,
            low,
            high,
            values,
            **rest,
        )

    if record.classes is None:
        return [
            view(j, partial(_mean, fit, j), band=partial(_band, model, j)) for j in range(len(record.targets))
        ]
    names, quantity = tuple(map(str, record.classes)), "probability" if fit.solver == "logistic" else "score"
    return [view(0, partial(_class_values, fit, len(names)), classes=names, quantity=quantity)]


def _ladder(model: Any) -> list[Panel]:
    if model._fitted.ladder is None:
        raise InputError(
            'This fit chose nothing, so it has no ladder. Set the degree, span or alpha to "auto".'
        )
    return [partial(diagnostics.ladder, model._fitted.ladder, model._ladder_metric)]


def _descent(model: Any, view: View, kind: str) -> list[Panel]:
    descent, fit = model._fitted.descent, model._fitted.fit
    if descent is None:
        raise InputError('This fit took no steps. Use an iterative solver, such as solver="batch".')
    basis = fit.separator.basis if view.classes else fit.basis
    if kind == "loss" or basis.size < 2 or not len(view.X):
        return [partial(lessons.loss, descent)]

    def losses(scores: Array) -> Array:
        if not view.classes:
            return view.weights @ np.square(scores - view.y[:, None])
        margins = scores * signs(view.y[:, None], len(view.classes))[:, :1]
        return view.weights @ (
            np.logaddexp(0, -margins) if fit.solver == "logistic" else np.maximum(-margins, 0)
        )

    Z, names = basis.raw().lift(view.X).T, term_names(basis, view.schema.names)
    return [partial(lessons.descent_path, descent.path[:, 0], Z, losses, names)]


def _window(model: Any, view: View, at: Any) -> list[Panel]:
    fit = model._fitted.fit
    if not isinstance(fit, LocalFit):
        raise InputError("Only a local fit has weights to show. Use LocalRegression.")
    query = (
        view.typical
        if at is None
        else model._inputs(at if np.ndim(at) == 2 else np.reshape(at, (1, -1)))[0].astype(float)
    )
    fit.predict(query[None])  # refuses an unknown combination of categories
    weights, polynomial = fit.weights_at(query), None
    if (~fit.alone).sum() == 1 and weights.any():
        x, y = fit.X[weights > 0][:, ~fit.alone][:, 0], fit.y[weights > 0, 0]
        degree = min(fit.degree, len(np.unique(x)) - 1)
        domain = [x.min(), x.max() if np.ptp(x) else x.min() + max(abs(x.min()), 1)]
        polynomial = Polynomial.fit(x, y, degree, domain, w=np.sqrt(weights[weights > 0]), full=True)[0]
    return [partial(lessons.window, view, query, weights[spread_out(len(weights), _MOST_POINTS)], polynomial)]


def _lift(model: Any, view: View) -> list[Panel]:
    """Split the score into the terms in the first input alone and the rest, which makes two features."""
    if len(view.classes) != 2 or not view.is_plane:
        raise InputError("The lift is drawn for a classifier of two classes and two numeric inputs.")
    boundary, scores = model.boundary_, model._fitted.fit.separator.scores
    centred = boundary is not None and boundary.kind in ("circle", "ellipse")
    middle = np.array(boundary.centre) if centred else view.low / 2 + view.high / 2
    level = scores(middle[None])[0, 0]

    def features(X: Array) -> Array:
        first = scores(np.c_[X[:, 0], np.full(len(X), middle[1])])[:, 0]
        return np.c_[first - level, scores(X)[:, 0] - first]

    first, second = view.schema.names
    return classes.lift_panels(
        view,
        features,
        (f"sum of the terms in {first} alone", f"sum of the terms with {second}"),
        np.array([level, 1, 1]),
    )


def panels(model: Any, kind: str, X: Any = None, y: Any = None, at: Any = None) -> list[Panel]:
    require_choice("kind", kind, ("fit", "ladder", "residuals", "descent", "loss", "weights", "lift"))
    if kind == "ladder":
        return _ladder(model)
    views = _views(model, None, None) if kind == "weights" else _views(model, X, y)
    if kind == "fit":
        return [
            panel for view in views for panel in (classes if view.classes else regression).fit_panels(view)
        ]
    if kind == "residuals":
        if not len(views[0].X):
            raise InputError("A model this wide keeps no rows. Pass some as X= and y=.")
        return [panel for view in views for panel in diagnostics.residual_panels(view)]
    if kind == "weights":
        return _window(model, views[0], at)
    return _lift(model, views[0]) if kind == "lift" else _descent(model, views[0], kind)


def two_feature_panels(lift: Any, X: Any, y: Any) -> list[Panel]:
    inputs = dense(encode_inputs(X, lift._schema, type(lift).__name__))
    kept = [i for i, tied in enumerate(lift._terms) if any(tied)]
    if len(kept) != 2 or inputs.shape[1] != 2 or lift._schema.alone.any():
        raise InputError(
            "Only a lift of two numeric inputs to two features can be drawn. Choose them with terms=."
        )

    def features(points: Array) -> Array:
        return lift._lifted(points)[:, kept]

    line = PolynomialClassifier(1, alpha=1e-4).fit(features(inputs), y)
    if len(line.classes_) != 2:
        raise InputError(f"The lift is drawn for two classes, and y has {len(line.classes_)}.")
    (lifted,) = _views(line, features(inputs), y)
    view = replace(
        lifted,
        schema=lift._schema,
        X=inputs[spread_out(len(inputs), _MOST_POINTS)],
        low=inputs.min(axis=0),
        high=inputs.max(axis=0),
        values=lambda points: lifted.values(features(points)),
    )
    first, second = lift.get_feature_names_out()[kept]
    return classes.lift_panels(view, features, (first, second), np.r_[line.intercept_, line.coef_[0]])
