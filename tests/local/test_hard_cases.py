"""Small inputs on which local regression goes wrong in silence."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from batten import LocalRegression, RankWarning
from tests.support import column, quiet


def smooth(x, y, at=None, **settings):
    return LocalRegression(**settings).fit(column(x), y).predict(column(x if at is None else at))


@pytest.mark.parametrize("seed", range(3))
def test_more_ties_than_neighbours(seed):
    order = np.random.default_rng(seed).permutation(18)
    x = np.repeat([1, 2, 3], 6)
    y = 10 * x + np.tile([-5, -3, -1, 1, 3, 5], 3)
    with pytest.warns(RankWarning):
        assert_allclose(smooth(x[order], y[order], [1, 2, 3, 1.2, 2.5], span=0.25), [10, 20, 30, 10, 25])


def test_a_median_residual_of_zero_stops_the_reweighting():
    x = np.arange(16)
    expected = [2] * 7 + [3.75783037, 4.24216963] + [6] * 7
    assert_allclose(smooth(x, np.where(x < 8, 2, 6), span=2 / 3, robust=3), expected, rtol=1e-8)


def test_an_exact_line_under_robust_passes():
    x = np.arange(12)
    assert_allclose(smooth(x, 3 * x + 1, [8.5, 10.5], span=0.6, robust=3), [26.5, 32.5], rtol=1e-14)


@pytest.mark.parametrize("robust", [1, 2, 3])
@pytest.mark.parametrize("outlier", [100, 1e12])
def test_a_window_whose_robust_weights_all_vanish(robust, outlier):
    x = np.arange(21)
    y = np.where(x == 10, outlier, x + 0.1 * (-1) ** x)
    with quiet(RankWarning):
        assert smooth(x, y, span=0.5, robust=robust)[10] == pytest.approx(10, abs=0.15)


def test_robustness_is_opt_in():
    assert smooth(np.arange(60), np.tile([1, 2, 1, 2, 1, 29], 10), span=2 / 3).mean() == pytest.approx(
        6.005, abs=5e-4
    )


def test_gaussian_weights_that_underflow():
    x = np.arange(20)
    model = LocalRegression(bandwidth=0.5).fit(column(x), 2 * x + 101)
    assert_allclose(model.predict([[25], [30], [90]]), [151, 161, 281], rtol=1e-13)
    assert model.extrapolating([[19], [25], [30]]).tolist() == [False, True, True]
    with pytest.warns(RankWarning):
        assert model.predict([[1e6]]) == 139


@pytest.mark.parametrize("order", "CF")
def test_two_predictors_in_any_memory_order(order):
    k = np.arange(40)
    X = np.array(np.c_[k * 7 % 40, k * k % 41], order=order)
    model = LocalRegression(0.5).fit(X, 1 + X @ [2, -3])
    assert_allclose(model.predict([[15, 25], [30, 10]]), [-44, 31])
    assert_allclose(model.gradient([[15, 25]]), [[2, -3]])


def test_too_few_distinct_values_lower_the_degree_once():
    x = np.repeat([1, 2, 3, 4], 5)
    with pytest.warns(RankWarning, match="lowered") as caught:
        assert_allclose(
            smooth(x, x * x + np.tile(np.arange(-2, 3), 4), [1, 2, 3, 4], span=0.75, degree=2), [1, 4, 9, 16]
        )
    assert len(caught) == 1


@pytest.mark.parametrize("jitter", [1e-12, 1e-9, 1e-6, 1e-3])
@pytest.mark.parametrize("span", [0.25, 0.5, 0.75])
@pytest.mark.parametrize("degree", [1, 2])
def test_near_ties(jitter, span, degree):
    x = np.repeat([1, 2, 3, 4], 5) + jitter * np.tile(np.arange(-2, 3), 4)
    y = np.repeat([1, 2, 2, 1], 5) + np.tile([-0.2, 0.1, 0, -0.1, 0.2], 4)
    with quiet(RankWarning):
        fitted = smooth(x, y, np.linspace(1, 4, 61), span=span, degree=degree)
    assert fitted.min() > 0.5
    assert fitted.max() < 2.6


@pytest.mark.parametrize("n", [1, 2, 6])
@pytest.mark.parametrize("settings", [{}, {"span": 0.1}, {"bandwidth": "auto"}, {"robust": 2}, {"degree": 3}])
def test_tiny_input(n, settings):
    with quiet():
        assert_allclose(smooth(np.arange(n), 2.0 * np.arange(n), **settings), 2.0 * np.arange(n), atol=1e-9)


def test_empty_input():
    with pytest.raises(ValueError, match="0 sample"):
        smooth(np.empty(0), np.empty(0))


def test_just_outside_the_range():
    x = np.arange(12)
    model = LocalRegression(0.75, degree=2).fit(column(x), x * x)
    assert model.predict([[11.5]]) == pytest.approx(132.25, rel=1e-13)
    assert model.extrapolating([[11.5]])


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e8, 1e200])
def test_units_and_one_far_point(unit):
    x = np.r_[np.arange(20), 1e6]
    assert_allclose(smooth(x * unit, 2 * x + 1, span=0.5)[[0, 19, 20]], [1, 39, 2e6 + 1], rtol=1e-13)


def test_standard_errors_take_linear_memory():
    rng = np.random.default_rng(0)
    X, y = rng.random((100_000, 1)), rng.normal(size=100_000)
    LocalRegression(0.3).fit(X[:5000], y[:5000]).predict(X[:5000], return_std=True)  # compiles
    tracemalloc.start()
    _, errors = LocalRegression(0.3).fit(X, y).predict(X, return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(y)
    assert np.median(errors) == pytest.approx((175 / 247 / 15_000) ** 0.5, rel=0.05)  # ∫K² / (n·h)


def test_dates_in_different_resolutions():
    days = np.datetime64("2024-01-01") + np.arange(40)
    model = LocalRegression(0.4).fit(column(days.astype("M8[ns]")), np.sin(np.arange(40) / 5))
    assert (model.predict(column(days)) == model.predict(column(days.astype("M8[ns]")))).all()
