"""model="smooth", for numbers and for classes."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special

import batten
from batten import threads
from batten.errors import InputError
from batten.models.objective import Objective
from batten.models.predictor import Part
from batten.selection.sample import Sample
from batten.selection.search import Search
from batten.selection.smooth.regression import best_regression
from batten.selection.smooth.under_loss import best_under_loss
from batten.terms.inputs import Inputs
from tests.smooth.common import data_of, encoded, exported, rms, streamed


def table(n, seed=0):
    """Inputs with a wave, an interaction, a category and an idle column, and the truth."""
    rng = np.random.default_rng(seed)
    (a, b, idle), site = rng.uniform(-1, 1, (3, n)), rng.integers(3, size=n)
    frame = pl.DataFrame({"a": a, "b": b, "idle": np.exp(3 * idle), "site": np.array(["p", "q", "r"])[site]})
    return frame, np.sin(3 * a) + 2 * a * b + 0.5 * site, rng


def regression(n, seed=0):
    frame, truth, rng = table(n, seed)
    return frame.with_columns(y=truth + rng.normal(0, 0.2, n))


def classification(n, count, seed=0):
    frame, truth, rng = table(n, seed)
    scores = np.outer(truth - 0.5, np.arange(count)) * 2 - np.arange(count) * (count - 2)
    return frame.with_columns(y=(scores + rng.gumbel(size=scores.shape)).argmax(axis=1)), special.softmax(
        scores, axis=1
    )


def smooth(data, **objective):
    with threads.single_blas:
        return Search(Objective(**objective), "smooth").fit(data)


def searched(data):
    sample = Sample.of(data, Objective().on(data), alone=True)
    with threads.single_blas:
        return best_regression(sample) if data.classes is None else best_under_loss(sample)


@cache
def found():
    return searched(data_of(regression(300)))


def test_it_finds_the_curve_and_the_pair():
    model, (frame, truth, _) = found().model, table(500, 1)
    assert rms(model.predict(encoded(model, frame))[:, 0] - truth) < 0.4 * 0.2
    assert 0.9 < model.parts["s(a):s(b)"] < 5 and model.parts["s(log(idle))"] < model.parts["s(a)"] / 2


@pytest.mark.parametrize("change", [lambda y: y, np.exp, lambda y: (y + 4) ** 2], ids=["own", "log", "root"])
def test_the_scale_is_found_and_the_expression_gives_the_prediction(change, request):
    frame = regression(400)
    data = data_of(frame.with_columns(y=change(frame["y"].to_numpy())))
    model = smooth(data).model
    X = np.vstack([data.rows.X, data.rows.X * [5, -7, 30, 1, 1], data.rows.X * [1, 1, -1, 1, 1]])
    assert_allclose(exported(model, X), model.predict(X), rtol=1e-10, atol=1e-10)
    assert model.predict(data.rows.X).mean() == pytest.approx(data.rows.y.mean(), rel=0.02)
    low, high = model.interval(data.rows.X, 0.95, "prediction", np.ones(400))[:, :, 0].T
    assert 0.93 < np.mean((low < data.rows.y[:, 0]) & (data.rows.y[:, 0] < high)) < 0.99
    assert change is not np.exp or model.scale.pattern == "log({})"


def test_an_exponential_does_not_run_away():
    x = np.linspace(0, 5, 60)
    model = smooth(data_of(pl.DataFrame({"x": x, "y": np.exp(x + np.sin(40 * x) / 9)}))).model
    assert 150 < model.predict(np.array([[15.0]]))[0, 0] < 3000


def test_left_out_rows_equal_refits_without_them():
    trial = found()
    U, ridge = trial.U, np.diag(trial.smoothed.fit.precision)
    for row in (0, 7, 299):
        rest = np.delete(U, row, axis=1)
        theta = np.linalg.solve(rest[:-1] @ rest[:-1].T + ridge, rest[:-1] @ rest[-1])
        assert trial.held_out[row] == pytest.approx(theta @ U[:-1, row] + trial.smoothed.centre[-1], abs=1e-8)


def test_a_refit_on_the_same_rows_is_the_model():
    trial = found()
    X, survey = trial.sample.rows.X, trial.sample.survey
    as_a_sample = replace(trial, sample=replace(trial.sample, survey=replace(survey, n=survey.n + 1)))
    assert_allclose(as_a_sample.model.predict(X), trial.model.predict(X), atol=1e-8)


def test_units_row_order_and_the_size_of_weights_change_nothing():
    frame = regression(300)
    moved = frame.with_columns(a=1e9 + 1e4 * frame["a"], idle=1e-12 * frame["idle"], y=1e5 * frame["y"] - 1e9)
    data = data_of(
        pl.concat([moved.reverse(), moved.head(5).with_columns(y=1e30)]), weights=[1e-6] * 300 + [0] * 5
    )
    model, X = smooth(data).model, found().sample.rows.X
    assert_allclose((model.predict(encoded(model, moved)) + 1e9) / 1e5, found().model.predict(X), atol=1e-6)
    assert_allclose(
        model.standard_errors(encoded(model, moved)) / 1e5, found().model.standard_errors(X), rtol=1e-5
    )


@pytest.mark.parametrize("classes", [False, True])
def test_groups_are_not_learnt_by_heart(classes):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(30), 12)
    y = rng.normal(size=30)[group] + rng.normal(0, 0.1, 360)
    frame = pl.DataFrame(rng.uniform(size=(30, 2))[group]).with_columns(y=y > 0 if classes else y)
    grouped, plain = (searched(data_of(frame, groups=g, classes=classes)) for g in (group, None))
    assert grouped.model.size < 8 < 15 < plain.model.size
    assert grouped.error > 2 * plain.error


def test_many_rows_take_shape_on_a_sample_however_they_are_cut():
    frame = regression(30_000).select("a", "b", "y")
    data, X = data_of(frame), frame.select("a", "b").to_numpy()[:200]
    whole, parts = smooth(data), smooth(streamed(data, 7000))
    assert whole.model.survey.n == 30_000 and "chosen on" in whole.remarks[0]
    assert_allclose(parts.model.predict(X), whole.model.predict(X), atol=1e-8)


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [1.0, 2, 3], "y": [2.0, 4, 6]},
        {"x": [1.0, 2, 3, 4, 5], "y": [0.3] * 5},
        {"x": [1.0, 2, 3, 4, 5], "y": [0.0] * 5},
        {"x": [7.0] * 5, "y": [1.0] * 5},
        {"x": [0.0] * 20 + [1, 2, 1e6], "y": [0.0] * 20 + [2, 4, 2e6]},
        {"x": ["p", "q"] * 4, "y": [1.0, 5] * 4},
    ],
)
def test_degenerate_tables_are_fitted(columns):
    data = data_of(pl.DataFrame(columns))
    model = smooth(data).model
    assert_allclose(model.predict(data.rows.X), data.rows.y, atol=0.02 * np.ptp(data.rows.y) + 1e-12)
    assert_allclose(exported(model, data.rows.X), model.predict(data.rows.X), rtol=1e-9, atol=1e-6)


@pytest.mark.parametrize("count", [2, 3])
def test_class_probabilities_approach_the_truth(count):
    trial = searched(data_of(classification(800, count)[0], classes=True))
    model, (frame, truth) = trial.model, classification(500, count, 1)
    X = encoded(model, frame)
    assert rms(np.exp(model.log_probabilities(X)) - truth) < 0.075
    assert_allclose(
        exported(model, X * [4, 4, 4, 1, 1]), model.scores(X * [4, 4, 4, 1, 1]), rtol=1e-10, atol=1e-10
    )
    copied = replace(trial.sample, data=replace(trial.sample.data, rows=trial.sample.rows.copy()))
    assert_allclose(replace(trial, sample=copied).model.scores(X), model.scores(X), atol=0.02)
    problem, loss = trial.fitted.held, trial.sample.loss
    for row in range(3):
        theta = loss.minimise(problem.take(np.arange(800) != row), trial.fitted.minimum).theta
        assert_allclose(trial.held_out[row], loss.mean(loss.eta(problem.columns[0], theta))[row], atol=2e-3)


def test_class_weights_shift_the_probabilities():
    rng = np.random.default_rng(0)
    data = data_of(pl.DataFrame({"x": rng.normal(size=500), "y": np.arange(500) % 10 == 0}), classes=True)
    for class_weight, share in [(None, 0.1), ("balanced", 0.5), ({True: 3}, 0.25)]:
        model = smooth(data, class_weight=class_weight).model
        assert np.exp(model.log_probabilities(data.rows.X))[:, 1].mean() == pytest.approx(share, abs=0.01)
    with pytest.raises(InputError, match="the classes are"):
        smooth(data, class_weight={"yes": 2})


def test_a_clean_circle_is_separated():
    X = np.random.default_rng(0).uniform(-1.2, 1.2, (1400, 2))
    data = data_of(pl.DataFrame(X).with_columns(y=(X * X).sum(axis=1) < 0.6), classes=True)
    model = smooth(data.take(np.arange(400))).model
    assert np.mean(model.predict(X[400:]) != data.rows.y[400:]) < 0.015


def test_what_it_cannot_fit_is_refused():
    data = data_of(regression(10))
    with pytest.raises(InputError, match="at least 3 rows"):
        smooth(data.take(np.arange(2)))
    with pytest.raises(InputError, match="one target"):
        smooth(replace(data, targets=("y", "z")))


@pytest.mark.parametrize("classes", [False, True])
def test_it_is_fitted_and_saved_through_the_public_door(classes, tmp_path):
    frame = classification(150, 3)[0].with_columns(y=pl.format("k{}", "y")) if classes else regression(150)
    fit = batten.fit(frame, "y", model="smooth", cv=2)
    fit.save(tmp_path / "model.batten")
    loaded = batten.load(tmp_path / "model.batten")
    assert fit.kind == ("classifier" if classes else "smooth") and fit.degree is None
    assert np.array_equal(loaded.predict(frame), fit.predict(frame))
    assert loaded.equation("python") == fit.equation("python")
    assert fit.to_dict()["effective_df"]["s(a)"] > 1 and "s(a):s(b)" in str(fit.summary(details=True))
    assert all(
        Part(("a", "b")) in item.parts for item in smooth(data_of(frame, classes=classes)).model.predictors
    )


def test_the_classifier_takes_class_weights():
    X, y = np.random.default_rng(0).normal(size=(200, 1)), np.arange(200) % 10 == 0
    chances = batten.BattenClassifier(class_weight="balanced").fit(X, y).predict_proba(X)
    assert np.average(chances[:, 1], weights=np.where(y, 9, 1)) == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("classes", [False, True])
def test_a_streamed_file_and_dask_give_the_model_in_memory(classes, tmp_path, monkeypatch):
    frame = (classification(600, 2)[0] if classes else regression(600)).drop("idle")
    lazy = pytest.importorskip("dask.dataframe").from_pandas(frame.to_pandas(), npartitions=3)
    whole = batten.fit(frame, "y", model="smooth")
    frame.write_csv(path := tmp_path / "rows.csv")
    monkeypatch.setattr("batten.api.training._STREAM_BYTES", 0)
    for data in (path, lazy):
        fit = batten.fit(data, "y", model="smooth")
        assert fit.to_dict()["effective_df"] == pytest.approx(whole.to_dict()["effective_df"], rel=1e-6)
        assert_allclose(fit.predict(frame), whole.predict(frame), atol=1e-7)


@pytest.mark.parametrize("far", [-50.0, 999.0, 1e6, -1e12])
def test_a_far_input_does_not_flatten_the_model(far):
    frame, (new, truth, _) = regression(300), table(500, 1)
    frame = pl.concat([frame, frame.head(1).with_columns(a=far)])
    model = smooth(data_of(frame)).model
    X = encoded(model, new)
    assert rms(model.predict(X)[:, 0] - truth) < 0.1
    assert_allclose(exported(model, X), model.predict(X), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_a_skewed_input_is_not_followed_far_in_a_straight_line(seed):
    """The few greatest inputs draw a steep peak, which a straight tail would carry on."""
    rng = np.random.default_rng(seed)
    x = np.append(np.exp(rng.uniform(-3, 6, 18)), [2500, 6500, 9500, 11500])
    y = np.append(x[:18] * np.exp(rng.normal(0, 0.5, 18)), [4500, 5500, 70, 50])
    model = smooth(data_of(pl.DataFrame({"x": x, "y": y}))).model
    assert abs(model.predict(np.array([[90_000.0]]))[0, 0]) < 40_000


def test_the_quick_predictions_equal_the_columns_products():
    (term,), rng = (
        (design := smooth(data := data_of(regression(400), "y")).model.design).terms,
        np.random.default_rng(0),
    )
    X = np.array(data.rows.X)
    X[::3, :2] *= 3  # in the tails, where the products hold each spline level
    inputs, coefficients = Inputs(design.schema, X), rng.normal(size=(term.size, 2))
    assert len(term.left)
    assert_allclose(term.times(inputs, coefficients), term.columns(inputs) @ coefficients, atol=1e-11)
