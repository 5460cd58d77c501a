"""Small inputs on which least-squares tools go wrong in silence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from batten import InputError, LinearRegression, PolynomialRegression, RankWarning
from tests.support import all_coefficients, column, example

LINES = [LinearRegression, lambda: PolynomialRegression(1)]


@pytest.mark.parametrize("make", LINES)
@pytest.mark.parametrize("size", [1e6, 1e200, 1e-200])
def test_columns_of_very_different_scale(make, size):
    k = np.arange(12)
    X = np.c_[size * (k + 1), k % 2]
    assert_allclose(all_coefficients(make().fit(X, 1 + X @ [2 / size, 5])), [1, 2 / size, 5], rtol=1e-14)


def test_calendar_years():
    x = np.arange(1990, 2021)
    t = (x - 2005) / 15
    y = t**3 + t**2 - t
    rss = [((PolynomialRegression(q).fit(column(x), y).predict(column(x)) - y) ** 2).sum() for q in (1, 2, 3)]
    assert_allclose(rss, [3.9755245, 0.8501122, 0], rtol=1e-7, atol=1e-28)
    assert PolynomialRegression().fit(column(x), y).degree_ == 3


@pytest.mark.parametrize("make", LINES)
def test_epoch_seconds_and_own_units(make):
    k = np.arange(10)
    assert_array_equal(all_coefficients(make().fit(column(1.8e9 + 60 * k), 5 + 3 * k)), [-89999995, 0.05])
    assert_array_equal(all_coefficients(make().fit(column(k + 10), 2 * (k + 10) + 1)), [1, 2])


@pytest.mark.parametrize("make", LINES)
def test_a_dummy_for_every_level(make):
    level, y = np.arange(12) % 3, np.arange(12.0) ** 2
    X = np.c_[np.eye(3)[level], np.cos(np.arange(12))]
    with pytest.warns(RankWarning, match="'intercept', 'x0', 'x1', 'x2' are collinear"):
        means, model = make().fit(X[:, :3], y), make().fit(X, y)
    assert_allclose(means.predict(np.eye(3)), [y[level == j].mean() for j in range(3)], rtol=1e-14)
    assert means.rank_ == 3
    assert np.isnan(model.coef_se_[:3]).all()
    assert_allclose(model.coef_se_[3], make().fit(X[:, 1:], y).coef_se_[2], rtol=1e-12)


def test_dependence_that_only_rounding_hides():
    rng = np.random.default_rng(0)
    celsius, other = rng.normal(20, 0.01, 50), rng.normal(size=50) * 1e-12
    X, y = np.c_[celsius, other, celsius + 273.15, np.full(50, 0.1)], rng.normal(size=50)
    with pytest.warns(RankWarning, match="'x0', 'x2', 'x3'"):
        model = LinearRegression().fit(X, y)
    assert model.rank_ == 3
    assert_allclose(model.predict(X), LinearRegression().fit(X[:, :2], y).predict(X[:, :2]), atol=1e-10)


def test_masked_values_are_refused():
    with pytest.raises(InputError, match="masked value at row 3"):
        LinearRegression().fit(column(np.arange(6)), np.ma.masked_equal([1, 3, 5, -999, 9, 11], -999))


@pytest.mark.parametrize("make", [*LINES, PolynomialRegression])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("shape", [(9, 3), (40_000, 20), (8, 300)])
def test_gaps_are_named(make, value, word, shape):
    X = np.random.default_rng(0).normal(size=shape)
    X[-2, 2] = value
    with pytest.raises(InputError, match=f"{word} at row {shape[0] - 2}, column 2"):
        make().fit(X, X[:, 0])
    with pytest.raises(InputError, match=f"y holds {word} at row {shape[0] - 2}"):
        make().fit(X[:, :2], X[:, 2])


@pytest.mark.parametrize("make", LINES)
def test_rows_of_weight_zero_do_not_count(make):
    model = make().fit(column(np.arange(6)), [1, 3, 4, 8, 50, 60], sample_weight=[1, 1, 1, 1, 0, 0])
    assert model.coef_se_[0] == pytest.approx(0.424264, rel=1e-6)
    assert model.summary().statistics["df_residual"] == 2


@pytest.mark.parametrize("make", LINES)
def test_float32_is_fitted_as_float64(make):
    rng = np.random.default_rng(0)
    X = rng.normal(1000, 1, (1_000_000, 2)).astype(np.float32)
    y = (X @ [1, 2] + rng.normal(size=len(X))).astype(np.float32)
    assert_array_equal(make().fit(X, y).coef_, make().fit(X.astype(float), y.astype(float)).coef_)


@pytest.mark.parametrize("seed", range(5))
def test_replicates_share_a_fold(seed):
    data = example("dnase")
    assert PolynomialRegression(random_state=seed).fit(data[["concentration"]], data["density"]).degree_ in (
        2,
        3,
    )


def test_too_few_distinct_values_for_the_degree():
    x = np.repeat([1.0, 2, 4], 3)
    with pytest.warns(RankWarning, match="degree 2"):
        model = PolynomialRegression(5).fit(column(x), x**2)
    assert_array_equal(all_coefficients(model), [0, 0, 1])
