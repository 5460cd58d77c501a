import numpy as np
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.base import clone

import batten
from batten import SGD, LinearRegression, PolynomialRegression
from tests.support import all_coefficients, all_errors, exact_fit, quiet


def in_chunks(model, X, y, edges, w=None):
    with quiet():  # the first few rows cannot determine every term
        for rows in np.split(np.arange(len(y)), edges):
            model.partial_fit(X[rows], y[rows], None if w is None else w[rows])
    return model


def sorted_rows(n=6000):
    rng = np.random.default_rng(0)
    X = np.c_[np.sort(2000 + 20 * rng.beta(0.3, 1, n)), 1e-6 * rng.normal(size=n), rng.integers(0, 2, n)]
    X[:50, 1] = 3e-7
    y = np.sin(X[:, 0] / 4) + 1e6 * X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=n)
    return X, y, rng.integers(0, 4, n) + (np.arange(n) < 5)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        LinearRegression(2.0),
        LinearRegression(fit_intercept=False),
        PolynomialRegression(6),
        PolynomialRegression(3, alpha=0.5),
        PolynomialRegression(2, fit_intercept=False),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n", [300, 6000])
def test_sorted_chunks_equal_one_fit(model, n):
    (X, y, w), model = sorted_rows(n), clone(model).set_params(covariance="classical")
    whole, chunked = (
        clone(model).fit(X, y, w),
        in_chunks(clone(model), X, y, [1, 5, 40, 120, n // 2, n - 1], w),
    )
    assert_allclose(chunked.predict(X), whole.predict(X), atol=1e-10)
    assert_allclose(all_coefficients(chunked), all_coefficients(whole), rtol=1e-8)
    assert_allclose(all_errors(chunked), all_errors(whole), rtol=1e-8)
    assert (chunked.rank_, chunked.sigma_) == (whole.rank_, pytest.approx(whole.sigma_, rel=1e-10))


@pytest.mark.parametrize(("n", "tolerance"), [(300, 1e-9), (20_000, 0.3)])
def test_chunks_allow_for_uneven_scatter(n, tolerance):
    rng = np.random.default_rng(0)
    X = np.c_[rng.exponential(size=n), rng.normal(size=n), np.arange(n) == 7]
    y = X[:, 0] + X[:, 0] * rng.normal(size=n)
    whole, chunked = LinearRegression().fit(X, y), in_chunks(LinearRegression(), X, y, 10)
    assert "(HC3)" in repr(chunked.summary())
    assert_allclose(all_errors(chunked), all_errors(whole), rtol=tolerance)
    assert chunked.coef_se_[0] > 2 * LinearRegression(covariance="classical").fit(X, y).coef_se_[0]


def test_ill_conditioned_chunks_against_mpmath():
    rng = np.random.default_rng(1)
    x = np.sort(rng.lognormal(0, 1, 2500))[:, None]
    y = np.log(x[:, 0]) + 0.1 * rng.normal(size=2500)
    assert_allclose(
        all_coefficients(in_chunks(PolynomialRegression(7), x, y, 25)), exact_fit(x, y, 7)[0], rtol=1e-8
    )


def test_collinear_chunks_warn_and_match():
    X, y, _ = sorted_rows()
    X = np.c_[X, 1 - X[:, 2]]
    model = in_chunks(LinearRegression(), X[:-9], y[:-9], [3000])
    with pytest.warns(batten.RankWarning, match="collinear"):
        model.partial_fit(X[-9:], y[-9:])
    with quiet():
        assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, rtol=1e-8)


@pytest.mark.parametrize(
    "model", [LinearRegression(), PolynomialRegression(4), PolynomialRegression(3, alpha=5.0)], ids=repr
)
@pytest.mark.parametrize("first", [100, 4000])
def test_carries_on_from_fit_and_from_a_file(model, first, tmp_path):
    X, y, _ = sorted_rows()
    X, y, model = X[:, :2], np.c_[y, y**2], clone(model).set_params(covariance="classical")
    clone(model).fit(X[:first], y[:first]).partial_fit(X[first:5000], y[first:5000]).save(tmp_path / "m")
    resumed, whole = batten.load(tmp_path / "m").partial_fit(X[5000:], y[5000:]), clone(model).fit(X, y)
    assert_allclose(resumed.predict(X, True), whole.predict(X, True), atol=1e-9)


def test_a_bad_or_empty_chunk_loses_nothing():
    X, y, _ = sorted_rows()
    model = LinearRegression().partial_fit(X[:3000], y[:3000])
    with pytest.raises(batten.InputError, match="NaN"):
        model.partial_fit(X[:5] * np.nan, y[:5])
    model.partial_fit(X[:0], y[:0]).partial_fit(X[3000:], y[3000:])
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, rtol=1e-10)


def test_automatic_choices_are_refused():
    assert not hasattr(PolynomialRegression(), "partial_fit")
    with pytest.raises(batten.InputError, match="degree"):
        PolynomialRegression().partial_fit([[1.0]], [1.0])


def test_textbook_sgd_carries_on_step_for_step():
    X, y, _ = sorted_rows(60)
    X, theta = X - X.mean(axis=0), np.zeros(4)
    model = in_chunks(LinearRegression(solver=SGD(0.001, scale=False)), X, y, 60)
    for row, target in zip(np.c_[np.ones(60), X], y, strict=True):
        theta -= 0.001 * (row @ theta - target) * row
    assert_allclose(all_coefficients(model), theta, rtol=1e-12)
    assert (model.n_iter_, model.n_updates_, len(model.history_)) == (60, 60, 60)
    with pytest.raises(batten.DivergenceError, match="largest stable"):
        in_chunks(LinearRegression(solver=SGD(1.0, scale=False)), X, y, 2)


def test_sgd_recovers_planted_weights_from_sparse_chunks():
    rng, model = np.random.default_rng(0), LinearRegression(solver="stochastic")
    planted = rng.normal(size=3000)
    for _ in range(12):
        X = scipy.sparse.random_array((20_000, 3000), density=0.003, format="csr", rng=rng)
        model.partial_fit(X, X @ planted + 2 + 0.1 * rng.normal(size=20_000))
    assert np.linalg.norm(model.coef_ - planted) < 0.02 * np.linalg.norm(planted)
    assert model.intercept_ == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize(
    "model", [LinearRegression(solver="stochastic"), PolynomialRegression(3, solver="stochastic")], ids=repr
)
def test_sgd_on_raw_sorted_chunks_nears_the_direct_fit(model):
    rng = np.random.default_rng(0)
    x = np.linspace(1.8e9, 1.8e9 + 600, 2000)[:, None]
    y = 5 + 0.05 * (x[:, 0] - 1.8e9) + rng.normal(size=2000)
    for _ in range(25):
        in_chunks(model, x, y, 4)
    assert_allclose(
        model.predict(x), clone(model).set_params(solver="direct").fit(x, y).predict(x), atol=0.25
    )


def test_sgd_statistics_describe_the_model_not_its_path():
    x = np.linspace(-3, 3, 12_000)[:, None]
    model = in_chunks(LinearRegression(solver="stochastic"), x, x[:, 0] ** 2, 12)
    assert model.summary().statistics["r_squared"] == pytest.approx(model.score(x, x[:, 0] ** 2), abs=0.05)


def test_declared_levels_and_named_targets_in_sorted_chunks():
    rng = np.random.default_rng(0)
    X = pl.DataFrame(
        {
            "x": rng.normal(size=90),
            "on": np.arange(90) > 70,
            "site": pl.Series(np.repeat(["a", "b", "c"], 30), dtype=pl.Enum(["c", "b", "a"])),
        }
    )
    y = pl.DataFrame(rng.normal(size=(90, 2)), ["u", "v"])
    with quiet(batten.RankWarning):
        model = LinearRegression().partial_fit(X[:0], y[:0]).partial_fit(X[:20], y[:20])
    assert_allclose(model.partial_fit(X[20:], y["v", "u"][20:]).coef_, LinearRegression().fit(X, y).coef_)
