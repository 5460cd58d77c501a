"""Past a stated size a search narrows itself, says so, and still finds the model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import batten
from batten.selection.wide import ridge_left_out
from batten.solvers import multinomial
from tests.support import quiet


def table(X, y):
    return {f"x{j}": x for j, x in enumerate(X.T)} | {"y": y}


@pytest.mark.parametrize("tests", [None, [np.arange(4), np.arange(4, 12)]])
@pytest.mark.parametrize("width", [30, 5])
def test_ridge_predictions_equal_refits(tests, width):
    rng = np.random.default_rng(0)
    Z, y, w = rng.normal(size=(12, width)), rng.normal(size=12), rng.uniform(0.5, 2, 12)
    alphas, held_out = ridge_left_out(Z, y, w, tests)
    for test in tests or np.arange(12)[:, None]:
        train = np.setdiff1d(np.arange(12), test)
        A, penalty = np.c_[np.ones(12), Z], np.diag(np.r_[0, np.full(width, alphas[7])])
        theta = np.linalg.solve(A[train].T * w[train] @ A[train] + penalty, A[train].T @ (w * y)[train])
        assert_allclose(held_out[7, test], A[test] @ theta, rtol=1e-9)


@pytest.mark.parametrize("truth", ["sparse", "bent", "dense", "noise"])
def test_few_rows_of_many_inputs(truth):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1150, 250)) + (truth == "dense") * rng.normal(size=(1150, 1))
    signal = {
        "sparse": 2 * X[:, 7] - X[:, 200],
        "bent": 3 * np.tanh(3 * X[:, 7]) + 2 * np.abs(X[:, 9]) + X[:, 9],
        "dense": X @ rng.normal(1, 1, 250) / 60,
        "noise": 0 * X[:, 0],
    }[truth]
    with quiet():
        fit = batten.fit(table(X[:150], signal[:150] + 0.5 * rng.normal(size=150)), "y")
        error = np.hypot(0.5, np.sqrt(np.mean((fit.predict(X[150:]) - signal[150:]) ** 2)))
        assert error < 0.7 and fit.error.low < error < fit.error.high
        assert "narrowed" in repr(fit)
    assert truth != "sparse" or list(fit.coefficients) == ["x7", "x200"]
    assert truth != "noise" or not fit.coefficients


def many_classes(n, count):
    rng = np.random.default_rng(0)
    centres, y = 2 * rng.normal(size=(count, 5)), rng.integers(count, size=n)
    return centres, centres[y] + rng.normal(size=(n, 5)), y


def test_many_classes_come_near_the_best_possible():
    centres, X, y = many_classes(4500, 32)
    fit = batten.fit(table(X[:1500], np.array([f"c{k:02}" for k in y[:1500]])), "y")
    best = special.log_softmax(-0.5 * np.square(X[1500:, None] - centres).sum(axis=2), axis=1)
    own = np.arange(3000), y[1500:]
    assert -np.log(fit.predict_proba(X[1500:])[own]).mean() < -1.12 * best[own].mean()
    assert fit.error.low < np.mean(fit.predict_proba(X[1500:]).argmax(axis=1) != y[1500:]) < fit.error.high
    assert "4-fold" in fit.error.method and "narrowed" in repr(fit) and len(repr(fit)) < 4000


def test_the_short_step_of_many_classes_is_nearly_the_whole_one(monkeypatch):
    _, X, y = many_classes(1000, 22)
    Z, w = np.r_[np.ones((1, 1000)), (X - X.mean(axis=0)).T], np.ones(1000)
    theta = multinomial.discriminant(Z, y, w, 22, 1.0).ravel()
    root = np.linalg.inv(
        np.linalg.cholesky(
            multinomial.parabola(Z, theta.reshape(21, -1) @ Z, y, w).hessian + np.eye(len(theta))
        )
    ).T
    losses = []
    for many in (20, 100):
        monkeypatch.setattr(multinomial, "_MANY_CLASSES", many)
        losses.append(
            -np.log(multinomial.probabilities(multinomial.left_out(Z, y, w, theta, root))[y, np.arange(1000)])
        )
    assert losses[0].mean() == pytest.approx(losses[1].mean(), rel=0.01)


def test_skewed_inputs_get_the_whole_ladders_degree(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(3000, 3))
    y = X[:, 0] ** 3 + X[:, 1] * X[:, 2] + rng.normal(size=3000)
    whole = batten.PolynomialRegression().fit(X, y)
    monkeypatch.setattr("batten.selection.climbing._COSTLY_WORK", 0)
    staged = batten.PolynomialRegression().fit(X, y)
    assert staged.degree_ == whole.degree_ == 3 and len(staged.ladder_) < len(whole.ladder_)
    assert_allclose(staged.coef_, whole.coef_, rtol=1e-9)


def test_each_of_many_groups_gets_its_own_kind():
    group, x = np.repeat(np.arange(22), 12), np.tile(np.linspace(0.2, 10, 12), 22)
    signal = np.where(group == 13, 30 * x / (1 + x), (1 + group / 20) * x)
    with quiet():
        y = signal + 0.1 * np.random.default_rng(0).normal(size=len(x))
        fitted = batten.fit({"g": group, "x": x, "y": y}, "y", by="g")
    assert {level: fit.kind for level, fit in fitted.models.items() if fit.kind != "linear"} == {
        "13": "curve"
    }


def bent(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3])


def test_a_lone_interaction_survives_among_many_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    truth = X[:, 0] * X[:, 1] + X[:, 2]
    fit = batten.fit(table(X, truth + 3 * rng.normal(size=len(X))), "y", model="smooth")
    assert np.std(fit.predict(X) - truth) < 0.15


@pytest.mark.parametrize("classes", [False, True])
def test_the_smooth_winner_drops_idle_inputs(classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 9))
    y = 2 * bent(X) + rng.logistic(size=len(X))
    fit = batten.fit(table(X, np.where(y > 1.5, "high", "low") if classes else y), "y")
    answer = fit.predict_proba if classes else fit.predict
    moved = [not np.array_equal(answer(X[:50]), answer(X[:50] + 0.1 * step)) for step in np.eye(9)]
    assert moved[:4] == [True] * 4 and sum(moved) <= 5


def test_many_rows_of_many_inputs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 210))
    with quiet():
        text = str(batten.fit(table(X, 3 * np.tanh(3 * X[:, 7]) + 0.3 * rng.normal(size=900)), "y").summary())
    assert "narrowed" in text and "ridge" not in text and "y = a constant + s(x7)" in text


@pytest.mark.parametrize(("classes", "columns"), [(3, 4), (9, 4), (9, 16), (40, 1)])
def test_the_multinomial_hessian(classes, columns):
    rng, C = np.random.default_rng(0), multinomial.contrasts(classes)
    Z, p, w = rng.normal(size=(columns, 30)), rng.dirichlet(np.ones(classes), 30), rng.random(30)
    each = [
        np.kron(C @ (np.diag(q) - np.outer(q, q)) @ C.T, np.outer(z, z)) for z, q in zip(Z.T, p, strict=True)
    ]
    assert multinomial.hessian(C, Z, p.T, w) == pytest.approx(np.tensordot(w, each, 1), abs=1e-13)
