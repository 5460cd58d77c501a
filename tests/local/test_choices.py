"""Automatic windows, categories and bands."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.model_selection import KFold, cross_val_predict

from batten import InputError, LocalRegression, SelectionWarning
from tests.local.test_paths import plain_rows
from tests.support import column, example, quiet


def wave(n=200, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return column(x), np.sin(8 * x) + 0.3 * rng.normal(size=n)


def test_leave_one_out_equals_refitting():
    X, y = wave(60)
    model = LocalRegression(bandwidth="auto").fit(X, y)
    for row in model.ladder_[:8]:
        settings = {"bandwidth": row["bandwidth"], "kernel": "gaussian"}
        errors = [
            next(plain_rows(np.delete(X, i, 0), X[[i]], **settings)) @ np.delete(y, i) - y[i]
            for i in range(60)
        ]
        assert row["cv_error"] == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-9)
        assert row["df"] == pytest.approx(np.trace(list(plain_rows(X, X, **settings))), rel=1e-9)
    assert model.bandwidth_ == model.ladder_["bandwidth"][model.ladder_["cv_error"].argmin()]


def test_folds_equal_refitting():
    X, y = wave()
    model = LocalRegression(cv=KFold(4)).fit(X, y)
    errors = cross_val_predict(LocalRegression(model.span_), X, y, cv=KFold(4)) - y
    assert model.ladder_["cv_error"].min() == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_scales_cut_the_error_on_ethanol():
    data = example("ethanol")
    with quiet():
        plain, tuned = (LocalRegression(scale=s).fit(data.drop("nox"), data["nox"]) for s in (True, "auto"))
    scanned = [
        LocalRegression(scale=plain.scale_ * [2**k, 1]).fit(data.drop("nox"), data["nox"]) for k in range(6)
    ]
    squares = [model.ladder_["cv_error"].min() ** 2 for model in (plain, tuned, *scanned)]
    assert squares[1] < 0.75 * squares[0]
    assert squares[1] < 1.03 * min(squares)


def test_a_straight_line_warns_of_the_edge():
    X, _ = wave()
    with pytest.warns(SelectionWarning, match="edge of the search, the widest"):
        LocalRegression().fit(X, 2 * X[:, 0])


@pytest.mark.parametrize("memory", [0.6, 0.9])
def test_autocorrelation_points_to_blocked_folds(memory):
    x = np.linspace(0, 1, 500)
    y = np.sin(6 * x) + 0.2 * lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=500))
    with pytest.warns(SelectionWarning) as caught:
        naive = LocalRegression().fit(column(x), y)
    assert any("autocorrelated" in str(item.message) and "blocked" in str(item.message) for item in caught)
    assert LocalRegression(cv="blocked").fit(column(x), y).span_ > 3 * naive.span_


def test_independent_noise_raises_no_warning():
    spans = [LocalRegression().fit(*wave(150, seed)).span_ for seed in range(30)]
    assert 0.1 < np.median(spans) < 0.3


def test_robust_choice_ignores_outliers():
    X, y = wave()
    y[::25] += 50
    assert np.abs(LocalRegression(robust=3).fit(X, y).predict(X) - np.sin(8 * X[:, 0])).max() < 0.4


def test_several_targets_and_categories_are_smoothed_apart():
    X, y = wave()
    frame = pl.DataFrame({"x": X[:, 0], "side": ["left", "right"] * 100})
    both = LocalRegression(0.4, robust=1).fit(frame, np.c_[y, y**2])
    alone = LocalRegression(0.4, robust=1).fit(X[1::2], y[1::2] ** 2)
    assert_allclose(both.predict(frame)[1::2, 1], alone.predict(X[1::2]))
    assert_allclose(both.predict_interval(frame)[1::2, :, 1], alone.predict_interval(X[1::2]))


def test_bands_cover_under_changing_noise():
    grid, hits = column(np.linspace(0.02, 0.98, 49)), []
    truth, spread = np.sin(8 * grid[:, 0]), 0.1 + 0.5 * grid[:, 0]
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.random(300)
        with quiet():
            model = LocalRegression().fit(column(x), np.sin(8 * x) + (0.1 + 0.5 * x) * rng.normal(size=300))
        targets = {
            "confidence": truth,
            "simultaneous": truth,
            "prediction": truth + spread * rng.normal(size=49),
        }
        limits = {kind: model.predict_interval(grid, kind=kind).T for kind in targets}
        hits.append([(limits[kind][0] <= y) & (y <= limits[kind][1]) for kind, y in targets.items()])
    confidence, simultaneous, prediction = np.transpose(hits, (1, 0, 2))
    for share in (confidence.mean(), prediction[:, :24].mean(), prediction[:, 24:].mean()):
        assert 0.92 <= share <= 0.98
    assert simultaneous.all(axis=1).mean() >= 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"span": 0},
        {"span": "wide"},
        {"bandwidth": [1, 2]},
        {"degree": 4},
        {"kernel": "box"},
        {"robust": -1},
        {"tol": -1},
        {"scale": [0]},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        LocalRegression(**settings).fit(*wave())
