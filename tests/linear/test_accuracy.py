"""Least squares against 150-digit arithmetic, on every route."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from batten import LinearRegression, PolynomialRegression, RankWarning
from batten.linalg.scatter import survey_and_scatter
from batten.linear.small import fit_small
from batten.rows import Chunk
from tests.support import all_coefficients, all_errors, column, exact_fit, monomials, quiet


def awkward(kind, d, n, seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n, d))
    name, size = kind
    X = np.exp(size * noise) if name == "lognormal" else 50 + rng.normal(size=(n, 1)) + size * noise
    return X, np.sin(X).sum(axis=1) + 0.1 * rng.normal(size=n)


@pytest.mark.parametrize(
    ("kind", "d", "degree"),
    [
        (("lognormal", 1), 1, 8),
        (("lognormal", 3), 1, 8),
        (("lognormal", 1), 2, 8),
        (("lognormal", 2), 2, 8),
        (("lognormal", 1), 3, 4),
        (("correlated", 0.1), 2, 8),
        (("correlated", 0.01), 2, 8),
        (("correlated", 1e-4), 2, 4),
        (("correlated", 0.02), 3, 4),
    ],
)
def test_skewed_and_correlated_inputs(kind, d, degree):
    X, y = awkward(kind, d, 200, degree + d)
    model = PolynomialRegression(degree, covariance="classical").fit(X, y)
    theta, errors = exact_fit(X, y, degree)
    assert_allclose(all_coefficients(model), theta, rtol=1e-9)
    assert_allclose(all_errors(model), errors, rtol=1e-9)


@pytest.mark.parametrize(
    "kind", [("lognormal", 0.3), ("lognormal", 1), ("correlated", 0.3), ("correlated", 0.01)]
)
def test_large_problems_equal_the_small_ones_they_repeat(kind):
    X, y = awkward(kind, 2, 300, 0)
    small = PolynomialRegression(6, covariance="classical").fit(X, y)
    large = PolynomialRegression(6, covariance="classical").fit(np.tile(X, (600, 1)), np.tile(y, 600))
    assert_allclose(all_coefficients(large), all_coefficients(small), rtol=1e-9)
    assert_allclose(large.coef_se_ / large.sigma_ * 600**0.5, small.coef_se_ / small.sigma_, rtol=1e-5)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 1e-3, 50.0])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, scipy.sparse.csc_matrix])
def test_weights_ridge_and_layout(intercept, alpha, layout):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 18)) * 10.0 ** rng.integers(-4, 5, 18) * (rng.random((60, 18)) < 0.6)
    X[:, 0] = 1.8e9 + rng.integers(0, 500, 60)
    y, w = rng.normal(size=60), rng.lognormal(size=60)
    model = LinearRegression(alpha, intercept, covariance="classical").fit(layout(X), y, sample_weight=w)
    theta, errors = exact_fit(X, y, 1, w, intercept, alpha)
    assert_allclose(all_coefficients(model), theta, rtol=4e-16)
    assert_allclose(model.predict(layout(X)), model.predict(X), atol=1e-12)
    if not alpha:
        assert_allclose(all_errors(model), errors, rtol=1e-10)


def test_polynomial_through_the_origin_far_from_it():
    rng = np.random.default_rng(2)
    X, y = 2000 + rng.uniform(0, 30, (80, 2)), rng.normal(size=80)
    model = PolynomialRegression(5, fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_, exact_fit(X, y, 5, intercept=False)[0], rtol=1e-12)
    assert model.predict([[0, 0]])[0] == 0


def test_large_well_conditioned_problem_keeps_twelve_digits_unrefined():
    rng = np.random.default_rng(3)
    X, y = rng.normal(5, 1, (500, 20)), rng.normal(size=500)
    y += X.sum(axis=1)
    large = LinearRegression().fit(np.tile(X, (400, 1)), np.tile(y, 400))
    assert "refined" not in str(large.summary())
    assert_allclose(large.coef_, exact_fit(X, y)[0][1:], rtol=1e-12)


@pytest.mark.parametrize("alpha", [0.0, 0.5])
@pytest.mark.parametrize("shape", [(10, 25), (20, 400)])
def test_wide_problems_take_the_least_norm(shape, alpha):
    rng = np.random.default_rng(4)
    X, y = rng.normal(size=shape) * rng.lognormal(size=shape[1]), rng.normal(size=shape[0])
    with quiet(RankWarning):
        model = LinearRegression(alpha).fit(X, y)
    C = X - X.mean(axis=0)
    assert_allclose(
        model.coef_, C.T @ np.linalg.pinv(C @ C.T + alpha * np.eye(len(X)), rcond=1e-12) @ y, atol=1e-11
    )
    assert_allclose(model.intercept_, y.mean() - X.mean(axis=0) @ model.coef_, atol=1e-12)


@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_very_wide_sparse_problem(alpha):
    rng = np.random.default_rng(5)
    X = scipy.sparse.random_array((12_000, 2500), density=0.004, rng=rng, format="csr")
    y = X @ rng.normal(size=2500) + 3 + rng.normal(size=12_000)
    model = LinearRegression(alpha).fit(X, y)
    residual = y - model.predict(X)
    assert abs(residual.sum()) < 1e-9
    assert_allclose(X.T @ residual, alpha * model.coef_, atol=1e-10)


def test_several_targets_equal_separate_fits():
    rng = np.random.default_rng(6)
    X, Y = rng.normal(size=(40, 2)), rng.normal(size=(40, 3)) * [1, 1e9, 1e-9]
    both = PolynomialRegression(2).fit(X, Y)
    for j in range(3):
        one = PolynomialRegression(2).fit(X, Y[:, j])
        assert_allclose([both.coef_[j], both.coef_se_[j]], [one.coef_, one.coef_se_], rtol=1e-13)


@pytest.mark.parametrize("n", [60, 60_000])
@pytest.mark.parametrize("shape", ["copy", "fahrenheit", "circle"])
def test_polynomials_on_dependent_inputs_find_the_true_rank(shape, n):
    rng = np.random.default_rng(7)
    t = rng.uniform(0, 6, n)
    X = {"copy": np.c_[t, t], "fahrenheit": np.c_[t, 1.8 * t + 32], "circle": np.c_[np.cos(t), np.sin(t)]}[
        shape
    ]
    y = np.sin(t) + rng.normal(size=n)
    with pytest.warns(RankWarning):
        model = PolynomialRegression(5).fit(X, y)
    waves = np.hstack([np.cos(np.outer(t, range(6))), np.sin(np.outer(t, range(1, 6)))])
    Z = waves if shape == "circle" else monomials(column(t / 3 - 1), 5)
    assert model.rank_ == Z.shape[1]
    assert_allclose(model.predict(X), Z @ np.linalg.lstsq(Z, y)[0], atol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_the_small_short_cut_equals_the_general_route(seed):
    rng = np.random.default_rng(seed)
    d = int(rng.integers(1, 9))
    X = (rng.normal(size=(300, d)) + 10.0 ** rng.integers(0, 6, d)) * 10.0 ** rng.integers(-9, 9, d)
    y = (X / X.std(axis=0)) @ rng.normal(size=(d, 2)) + rng.normal(size=(300, 2))
    assert fit_small(Chunk(X, y)) is not None
    quick, general = LinearRegression().fit(X, y), LinearRegression().fit(X, y, np.ones(300))
    for name, tolerance in [
        ("coef_", 3e-16),
        ("intercept_", 3e-16),
        ("coef_se_", 1e-13),
        ("intercept_se_", 1e-13),
        ("sigma_", 1e-15),
    ]:
        np.testing.assert_allclose(getattr(quick, name), getattr(general, name), rtol=tolerance)


@pytest.mark.parametrize("d", [1, 7, 30])
@pytest.mark.parametrize("order", "CF")
def test_scatter_by_fold_equals_the_plain_sum(d, order):
    rng = np.random.default_rng(d)
    X, y, w, labels = (
        rng.normal(5, 1, (9001, d)).copy(order),
        rng.normal(size=(9001, 2)),
        rng.random(9001),
        rng.integers(0, 5, 9001),
    )
    survey, scatter = survey_and_scatter(Chunk(X, y, w), labels, 5)
    U = np.c_[np.c_[X, y] - scatter.centre, np.ones(9001)]
    np.testing.assert_allclose(
        scatter.grams, [(U.T * w * (labels == fold)) @ U for fold in range(5)], atol=1e-10
    )
    np.testing.assert_array_equal([survey.low, survey.high], [X.min(axis=0), X.max(axis=0)])
