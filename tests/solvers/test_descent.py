import re

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from batten import SGD, BatchGD, ConvergenceWarning, DivergenceError, LinearRegression, PolynomialRegression
from tests.support import all_coefficients, column, monomials, reference

SOLVERS = ["batch", "stochastic", SGD(batch_size=8)]


def unscaled(n=300):
    """Correlated columns of very different size, sorted by the first target."""
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, 4)) + rng.normal(size=(n, 1))) * (rng.random((n, 4)) < 0.7)
    Y = X @ rng.normal(size=(4, 2)) + rng.normal(size=(n, 2))
    order = np.argsort(Y[:, 0])
    return (
        (X * [1e-3, 1, 50, 1e5] + [0, 2000, 0, 0])[order],
        (Y * [1, 1e4] + 100)[order],
        rng.integers(0, 4, n),
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("alpha", "intercept"), [(0, True), (30, True), (1, False)])
def test_defaults_reach_the_direct_answer(solver, layout, alpha, intercept):
    X, Y, w = unscaled()
    model = LinearRegression(alpha, intercept, solver).fit(layout(X), Y, sample_weight=w)
    direct = LinearRegression(alpha, intercept).fit(X, Y, sample_weight=w)
    assert model.converged_
    assert_allclose(model.predict(X) / Y.std(axis=0), direct.predict(X) / Y.std(axis=0), rtol=1e-7, atol=1e-7)
    assert_allclose(model.coef_se_, direct.coef_se_, rtol=1e-6)
    assert (np.diff(model.history_["loss"]) <= 1e-12 * model.history_["loss"][0]).all()


@pytest.mark.parametrize("solver", SOLVERS)
def test_polynomials(solver):
    X, Y, _ = unscaled()
    model = PolynomialRegression(3, solver=solver).fit(X[:, 1:3], Y[:, 0])
    assert_allclose(
        model.predict(X[:, 1:3]),
        PolynomialRegression(3).fit(X[:, 1:3], Y[:, 0]).predict(X[:, 1:3]),
        rtol=1e-8,
    )
    assert_allclose(model.history_["theta"][-1], all_coefficients(model))


@pytest.mark.parametrize("solver", ["batch", "stochastic"])
@pytest.mark.parametrize("alpha", [0, 3])
def test_wide_sparse_and_large_sorted(solver, alpha):
    rng = np.random.default_rng(1)
    for X in (
        scipy.sparse.random_array((30_000, 3000), density=0.003, rng=rng, format="csr"),
        rng.lognormal(size=(150_000, 8)),
    ):
        y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=X.shape[0])
        X, y = X[np.argsort(y)], np.sort(y)
        assert_allclose(
            LinearRegression(alpha, solver=solver).fit(X, y).coef_,
            LinearRegression(alpha).fit(X, y).coef_,
            atol=1e-7,
        )


@pytest.mark.parametrize("solver", ["batch", "stochastic"])
def test_portland_housing(solver):
    data = reference("cs229/portland_housing.csv")
    expected = reference("cs229/expected.json")["portland_housing"]["cases"][1]["recomputed"]
    assert_allclose(
        all_coefficients(LinearRegression(solver=solver).fit(data[:, :2], data[:, 2] / 1000)),
        expected,
        rtol=1e-8,
    )


@pytest.mark.parametrize("layout", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("batch", [None, 1, 3])
@pytest.mark.parametrize("alpha", [0, 2])
def test_textbook_updates_step_for_step(layout, batch, alpha):
    rng = np.random.default_rng(2)
    X, y, w = rng.uniform(1, 1.9, (7, 2)), rng.normal(size=7), rng.uniform(0.5, 2, 7)
    solver = (
        SGD(0.01, 5, None, batch, scale=False, random_state=4)
        if batch
        else BatchGD(0.01, 5, None, scale=False)
    )
    history = LinearRegression(alpha, solver=solver).fit(layout(X), y, sample_weight=w).history_
    Z, theta, orders = monomials(X, 1), np.zeros(3), np.random.default_rng(4)
    for recorded in history:
        assert_allclose(recorded["theta"], theta, atol=1e-15)
        assert recorded["loss"] == pytest.approx(
            (w @ (Z @ theta - y) ** 2 + alpha * theta[1:] @ theta[1:]) / 2
        )
        order = orders.permutation(7)
        for rows in np.split(order, range(batch or 7, 7, batch or 7)):
            theta = theta - 0.01 * (
                (w * (Z @ theta - y))[rows] @ Z[rows] + alpha * len(rows) / 7 * theta * [0, 1, 1]
            )
    assert len(history) == 6


def test_textbook_update_on_raw_monomials():
    x, y = column([0.5, 1, 2, 3]), np.array([1.0, 0, 2, 5])
    model = PolynomialRegression(2, solver=BatchGD(0.001, 1, None, scale=False)).fit(x, y)
    assert_allclose(all_coefficients(model), 0.001 * y @ monomials(x, 2))


def test_unscaled_input():
    x = column(np.arange(50, 250, 10))
    assert_allclose(
        all_coefficients(LinearRegression(solver=SGD()).fit(x, 3 * x[:, 0] + 20)), [20, 3], rtol=1e-8
    )


@pytest.mark.parametrize("kind", [BatchGD, SGD])
@pytest.mark.parametrize(("scale", "rate"), [(False, 0.01), (True, 50)])
def test_divergence_gives_the_largest_stable_rate(kind, scale, rate):
    x = column(np.arange(50, 250, 10))
    with pytest.raises(DivergenceError) as caught:
        LinearRegression(solver=kind(rate, scale=scale)).fit(x, 3 * x[:, 0] + 20)
    stable = float(re.search(r"data is (\S+)\. ", str(caught.value))[1])
    loss = (
        LinearRegression(solver=kind(0.98 * stable, 50, None, scale=scale))
        .fit(x, 3 * x[:, 0] + 20)
        .history_["loss"]
    )
    assert loss[-1] < loss[0]
    if kind is BatchGD and not scale:
        assert stable == pytest.approx(2 / np.linalg.norm(monomials(x, 1), 2) ** 2, rel=1e-3)


@pytest.mark.parametrize("solver", ["batch", "stochastic", BatchGD(0.01, scale=False)])
def test_stopping_ignores_the_units_of_y(solver):
    x = column(np.linspace(-1, 1, 21))
    models = {s: LinearRegression(solver=solver).fit(x, s * (2 * x[:, 0] + 1)) for s in (0.01, 1, 100)}
    assert_allclose([model.coef_[0] / s for s, model in models.items()], 2, rtol=1e-9)
    assert len({model.n_iter_ for model in models.values()}) == 1


@pytest.mark.parametrize(
    "solver", [BatchGD(max_iter=2), SGD(max_iter=1), BatchGD(max_iter=5000, scale=False)]
)
def test_running_out_of_steps_warns(solver):
    X, Y, _ = unscaled()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LinearRegression(solver=solver).fit(X, Y[:, 0])
    assert not model.converged_
    assert len(model.history_) <= 1003
    assert model.history_["step"][[0, -1]].tolist() == [0, solver.max_iter]
