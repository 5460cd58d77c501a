"""Bands after an automatic degree allow for the choice."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import batten
from batten import PolynomialRegression
from tests.support import column, example, quiet

GRID = column(np.linspace(-0.95, 0.95, 21))


def wave(n, rng):
    X = rng.uniform(-1, 1, (n, 1))
    return X, np.sin(3 * X[:, 0]) + 0.3 * rng.normal(size=n)


@pytest.mark.parametrize("kind", ["confidence", "simultaneous"])
@pytest.mark.parametrize("groups", [None, np.arange(200) // 5])
def test_the_band_is_that_of_twice_the_degree_and_one(kind, groups):
    X, y = wave(200, np.random.default_rng(0))
    model = PolynomialRegression().fit(X, y, groups=groups)
    higher = PolynomialRegression(2 * model.degree_ + 1).fit(X, y, groups=groups)
    (low, high), own = higher.predict_interval(GRID, 0.5, kind).T, model.predict(GRID)
    assert_allclose(model.predict_interval(GRID, 0.5, kind).T, [np.minimum(low, own), np.maximum(high, own)])
    assert f"come from degree {higher.degree_}" in repr(model.summary())


def test_prediction_intervals_are_the_chosen_degrees_own():
    X, y = wave(200, np.random.default_rng(0))
    model = PolynomialRegression().fit(X, y)
    fixed = PolynomialRegression(model.degree_).fit(X, y)
    assert_allclose(*(m.predict_interval(GRID, kind="prediction") for m in (model, fixed)))
    assert_allclose(fixed.predict_interval(GRID).mean(axis=1), fixed.predict(GRID))


def test_the_band_is_saved(tmp_path):
    model = PolynomialRegression().fit(*wave(200, np.random.default_rng(0)))
    model.save(tmp_path / "model")
    assert_array_equal(batten.load(tmp_path / "model").predict_interval(GRID), model.predict_interval(GRID))


@pytest.mark.parametrize("n", [50, 1000])
def test_the_band_covers_a_truth_that_is_no_polynomial(n):
    rng, truth, pointwise, whole = np.random.default_rng(0), np.sin(3 * GRID), [], []
    for _ in range(100):
        with quiet():
            model = PolynomialRegression().fit(*wave(n, rng))
        pointwise.append((model.predict_interval(GRID) - truth).prod(axis=1) <= 0)
        whole.append(((model.predict_interval(GRID, kind="simultaneous") - truth).prod(axis=1) <= 0).all())
    assert 0.93 <= np.mean(pointwise) <= 0.98 and np.mean(whole) >= 0.93


def test_the_summary_explains_a_rung_refused_for_swinging():
    data = example("dnase")
    with quiet():
        model = PolynomialRegression().fit(data[["concentration"]], data["density"])
    assert "refused despite a lower error" in repr(model.summary())
    assert "refused" not in repr(PolynomialRegression().fit(*wave(200, np.random.default_rng(0))).summary())
