import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import batten
from batten import LinearRegression, LocalRegression, PolynomialClassifier, PolynomialRegression
from tests.support import column, monomials


def calibration(noise=0.05):
    x = np.linspace(0, 10, 60)
    return column(x), 1 + 2 * x - 0.05 * x**2 + noise * np.random.default_rng(0).normal(size=60)


def test_the_simultaneous_band_is_scheffes():
    X, y = calibration()
    model = PolynomialRegression(2).fit(X, y)
    reach = np.sqrt(3 * stats.f.ppf(0.95, 3, 57)) * model.predict(X, True)[1]
    assert_allclose(np.diff(model.predict_interval(X, kind="simultaneous"))[:, 0], 2 * reach, rtol=1e-12)


def test_robust_standard_error_of_the_mean():
    X, y = calibration()
    model, Z = PolynomialRegression(2, covariance="HC0").fit(X, y), monomials(X, 2)
    smoother = Z @ np.linalg.pinv(Z)
    assert_allclose(model.predict(X, True)[1], np.sqrt(smoother**2 @ (y - smoother @ y) ** 2), rtol=1e-9)


def test_gradient_in_the_users_units():
    X = np.random.default_rng(0).uniform([1990, 0], [2020, 1e-3], (50, 2))
    a, b = X[:, 0] - 2000, X[:, 1]
    model = PolynomialRegression(3).fit(X, a**3 + 1e4 * a * b)
    assert_allclose(model.gradient(X), np.c_[3 * a**2 + 1e4 * b, 1e4 * a], rtol=1e-7)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        LinearRegression(1e4),
        PolynomialRegression(2),
        LocalRegression(0.5),
        PolynomialClassifier(1),
    ],
    ids=repr,
)
def test_hidden_extrapolation(model):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 10, 200)
    X = np.c_[t, t + 0.2 * rng.normal(size=200)]
    model.fit(X, t > 5)
    assert not model.extrapolating(X).any()
    assert model.extrapolating([[5, 5], [2, 8], [11, 11]]).tolist() == [False, True, True]


@pytest.mark.parametrize("model", [PolynomialRegression(2), LocalRegression(0.5, degree=2)], ids=repr)
def test_inverse_prediction(model):
    model.fit(*calibration())
    x, limits = model.inverse_predict([5.0, 12.0], return_interval=True)
    assert_allclose(model.predict(column(x)), [5, 12], rtol=1e-12)
    assert_allclose(model.predict_interval(limits[:, :1], kind="prediction")[:, 1], [5, 12], rtol=1e-9)
    assert_allclose(model.predict_interval(limits[:, 1:], kind="prediction")[:, 0], [5, 12], rtol=1e-9)
    with pytest.warns(batten.BattenWarning, match="one-sided"):
        assert model.inverse_predict(model.predict([[0.01]]), True)[1][0, 0] == -np.inf
    with pytest.raises(batten.InputError, match="no solution"):
        model.inverse_predict(40)


def test_several_solutions_are_listed():
    x = np.linspace(-3, 3, 30)
    model = PolynomialRegression(2).fit(column(x), x**2)
    with pytest.raises(batten.InputError, match=r"several solutions.*-2, 2"):
        model.inverse_predict(4)
    assert_allclose(model.inverse_predict(4, between=(0, 3)), [2])
