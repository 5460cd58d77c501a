"""From a fitted model to the panels of each kind of plot."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.polynomial import Polynomial

from batten.answers.classes import class_scores
from batten.answers.settings import holding, setting_in_words
from batten.arrays import Array, coarse, dense
from batten.classify.fit import signs
from batten.data.schema import Schema
from batten.errors import InputError, require_choice
from batten.linalg.survey import spread_out
from batten.models.base import Model
from batten.models.local import LocalModel
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.present.plots import classes, diagnostics, lessons, paper, regression, terms
from batten.present.plots.canvas import Panel
from batten.present.plots.view import View
from batten.rows import Chunk
from batten.wording import option

_OF_THE_ROWS = ("fit", "effects", "terms", "surface", "predicted", "residuals")
KINDS = (*_OF_THE_ROWS, "calibration", "candidates", "ladder", "descent", "loss", "weights", "lift")
_MOST_POINTS = 4000


def _class_values(model: Model, count: int, X: Array) -> Array:
    known, values = model.knows(X), np.full((len(X), count), np.nan)
    if model.has_probabilities:
        values[known] = np.exp(model.log_probabilities(X[known]))[:, :count]
    else:
        scores = model.scores(X[known])
        values[known] = (scores * [-1, 1] if scores.shape[1] == 1 else scores)[:, :count]
    return values


def _mean(model: Model, target: int, X: Array) -> Array:
    known, values = model.knows(X), np.full((len(X), 1), np.nan)
    values[known, 0] = model.predict(X[known])[:, target]
    return values


def _band(result: Result, target: int, X: Array) -> Array | None:
    try:
        return result.interval(X, 0.95, "confidence", np.ones(len(X)))[:, :, target]
    except InputError:  # nothing is left to estimate the error from
        return None


def views(result: Result, given: Chunk | None = None) -> list[View]:
    """One view for each target, with the axes that suit it."""
    each, predictors = [view.with_log_axes() for view in _plain_views(result, given)], result.model.predictors
    return [terms.with_log_axes(each[0], predictors[0])] if predictors and result.classes is None else each


def _plain_views(result: Result, given: Chunk | None = None) -> list[View]:
    model, survey = result.model, result.model.survey
    rows, total = (model.rows, survey.n) if given is None else (given, len(given))
    rows = rows.take(spread_out(len(rows), _MOST_POINTS))
    X = dense(rows.X)
    ends = np.vstack([X, survey.low]).min(axis=0), np.vstack([X, survey.high]).max(axis=0)
    if not len(X):  # the ends are rows' own values, so they are rounded inwards
        low, high = np.minimum(survey.high - survey.low, np.abs(ends))
        ends = coarse(survey.low, low, np.ceil), coarse(survey.high, high, np.floor)
    middle = None if survey.outline is None else survey.outline.typical

    def view(j: int, values: Callable[[Array], Array]) -> View:
        return View(
            result.schema,
            result.targets[j],
            X,
            rows.y[:, j],
            rows.full_weights,
            total,
            *ends,
            values,
            middle=middle,
            outside=result.extrapolating,
        )

    if result.classes is None:
        each = range(len(result.targets))
        return [
            replace(
                view(j, partial(_mean, model, j)),
                band=partial(_band, result, j),
                band_name=model.loss.band_name,
            )
            for j in each
        ]
    names, quantity = tuple(map(str, result.classes)), "probability" if model.has_probabilities else "score"
    return [replace(view(0, partial(_class_values, model, len(names))), classes=names, quantity=quantity)]


def _choice(result: Result, kind: str) -> list[Panel]:
    metric = result.model.ladder_metric(result.targets)
    if result.candidates and (kind == "candidates" or result.ladder is None):
        return [partial(diagnostics.candidates, result.candidates, result.judged_by or metric)]
    if result.ladder is None:
        raise InputError(
            'This fit chose nothing, so it has no ladder. Set the degree, span or alpha to "auto".'
        )
    return [partial(diagnostics.ladder, result.ladder, metric)]


def _descent(result: Result, view: View, kind: str) -> list[Panel]:
    descent, model = result.descent, result.model
    if descent is None or not isinstance(model, TermModel) or (basis := model.design.basis) is None:
        raise InputError(
            f"This fit took no steps. Use an iterative solver, such as {option('solver', 'batch')}."
        )
    if kind == "loss" or basis.size < 2 or not len(view.X) or np.isnan(descent.path).any():
        return [partial(lessons.loss, descent)]

    def losses(scores: Array) -> Array:
        if not view.classes:
            return view.weights @ np.square(scores - view.y[:, None])
        margins = scores * signs(view.y[:, None], len(view.classes))[:, :1]
        return view.weights @ (
            np.logaddexp(0, -margins) if view.quantity == "probability" else np.maximum(-margins, 0)
        )

    Z, names = basis.raw().lift(view.X).T, list(model.design.names)
    return [partial(lessons.descent_path, descent.path[:, 0], Z, losses, names)]


def _window(model: Model, view: View) -> list[Panel]:
    if not isinstance(model, LocalModel):
        raise InputError("Only a local fit has weights to show. Use LocalRegression.")
    fit, query = model.fit, view.typical
    fit.predict(query[None])  # refuses an unknown combination of categories
    weights, polynomial = fit.weights_at(query), None
    if (~fit.is_indicator).sum() == 1 and weights.any():
        x, y = fit.X[weights > 0][:, ~fit.is_indicator][:, 0], fit.y[weights > 0, 0]
        degree = min(fit.degree, len(np.unique(x)) - 1)
        domain = [x.min(), x.max() if np.ptp(x) else x.min() + max(abs(x.min()), 1)]
        polynomial = Polynomial.fit(x, y, degree, domain, w=np.sqrt(weights[weights > 0]), full=True)[0]
    return [partial(lessons.window, view, query, weights[spread_out(len(weights), _MOST_POINTS)], polynomial)]


def _lift(model: Model, view: View) -> list[Panel]:
    """Split the score into the terms in the first input alone and the rest, which makes two features."""
    if model.classes is None or len(view.classes) != 2 or not view.is_plane:
        raise InputError("The lift is drawn for a classifier of two classes and two numeric inputs.")
    boundary, scores = model.attributes(view.schema)["boundary_"], model.scores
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


def _of_the_rows(result: Result, kind: str, each: list[View]) -> list[Panel]:
    predictors, first = result.model.predictors, each[0]
    if kind == "terms":
        if not any(predictor.parts for predictor in predictors):
            raise InputError('This model has no terms to draw apart. Use kind="effects", or fit a formula.')
        return terms.term_panels(first, predictors)
    if kind in ("fit", "effects"):
        narrow = predictors or result.model.survey.unused is not None
        scientific = kind == "fit" and (result.known or result.model.kind in ("curve", "law"))
        if scientific and (found := paper.series_of(first.narrowed(), result.known)):
            return [partial(paper.overlay, *found)]
        drawing = classes if first.classes else regression
        draw = drawing.fit_panels if kind == "fit" else drawing.effect_panels
        return [panel for view in each for panel in draw(view.narrowed() if narrow else view)]
    if first.classes and kind != "residuals":
        raise InputError('This model predicts classes. Use kind="fit" or kind="calibration".')
    if not len(first.X):
        raise InputError("This model keeps no rows. Pass some as X= and y=, or save it with rows=True.")
    if kind == "surface":
        return [panel for view in each for panel in regression.surface_panels(view)]
    if kind == "predicted":
        return [partial(regression.predicted, view) for view in each]
    each = [terms.on_own_scale(first, predictors[0])] if predictors and not first.classes else each
    return [panel for view in each for panel in diagnostics.residual_panels(view)]


def _pinned(view: View, at: Array | Mapping[str, Array] | None) -> View:
    """`at` is a whole row, or the columns of X for some inputs."""
    places = view.schema.places
    held = {name: at[place] for name, (_, place) in places.items()} if isinstance(at, np.ndarray) else at
    if not held:
        return view
    words = {name: setting_in_words(places[name][0], values) for name, values in held.items()}
    return replace(view, middle=holding(view.schema, view.typical, held), pinned=words)


def panels(
    result: Result, kind: str, rows: Chunk | None = None, at: Array | Mapping[str, Array] | None = None
) -> list[Panel]:
    if require_choice("kind", kind, KINDS) in ("ladder", "candidates"):
        return _choice(result, kind)
    if kind == "calibration":
        if (scores := class_scores(result)).calibration is None:
            raise InputError(
                f"This classifier gives no probabilities. Refit it with {option('solver', 'logistic')}."
            )
        return [partial(classes.calibration, scores.calibration, scores.classes)]
    if kind in _OF_THE_ROWS:
        return _of_the_rows(result, kind, [_pinned(view, at) for view in views(result, rows)])
    each = _plain_views(result, None if kind == "weights" else rows)
    if kind == "weights":
        return _window(result.model, _pinned(each[0], at))
    return _lift(result.model, each[0]) if kind == "lift" else _descent(result, each[0], kind)


def two_feature_panels(
    line: Result, rows: Chunk, schema: Schema, lift: Callable[[Array], Array], names: tuple[str, str]
) -> list[Panel]:
    """`line` is a classifier of two features, which `lift` makes from the inputs of `rows`."""
    (lifted,), X = _plain_views(line, replace(rows, X=lift(rows.X))), rows.X
    view = replace(
        lifted,
        schema=schema,
        X=X[spread_out(len(X), _MOST_POINTS)],
        low=X.min(axis=0),
        high=X.max(axis=0),
        values=lambda points: lifted.values(lift(points)),
        outside=lambda points: lifted.outside(lift(points)),
    )
    found = line.model.estimates(line.schema)
    return classes.lift_panels(view, lift, names, np.r_[found["intercept_"], found["coef_"][0]])
