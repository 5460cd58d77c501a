"""What must not change a fit, for every estimator."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import batten
from batten import LinearRegression, LocalRegression, PolynomialClassifier, PolynomialRegression

pytestmark = pytest.mark.filterwarnings("ignore::batten.SelectionWarning")

MODELS = [
    LinearRegression(),
    LinearRegression(solver="batch"),
    LinearRegression(solver="stochastic"),
    PolynomialRegression(),
    PolynomialRegression(3, alpha=0.5),
    LocalRegression(),
    LocalRegression(0.4, degree=2, robust=2),
    PolynomialClassifier(max_degree=3),
    PolynomialClassifier(2, alpha=0.1, solver="least_squares"),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def data(seed=0, n=240, d=2):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] ** 2 + 0.2 * rng.normal(size=n)


def output(model, X, y, at=None, weights=None):
    fitted = clone(model).fit(X, y > 0.3 if is_classifier(model) else y, weights)
    return getattr(fitted, "decision_function", fitted.predict)(X if at is None else at)


@every_model
@pytest.mark.parametrize("seed", range(2))
def test_units_shifts_and_row_order(model, seed):
    (X, y), rng = data(seed), np.random.default_rng(seed)
    scale, order = 10.0 ** rng.uniform(-9, 9, 2), rng.permutation(len(y))
    moved, factor = (
        (X + rng.uniform(-1e3, 1e3, 2)) * scale,
        1 if is_classifier(model) else 10.0 ** rng.uniform(-9, 9),
    )
    assert_allclose(
        output(model, moved[order], factor * y[order], moved) / factor, output(model, X, y), atol=1e-8
    )


@every_model
def test_memory_layout(model):
    X, y = data()
    X = X.astype(np.float32).astype(float)
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    for other in (frozen, np.repeat(X, 2, axis=1)[:, ::2], X.astype(np.float32), X.astype(">f8"), X.tolist()):
        assert_allclose(output(model, other, y[::-1].copy()[::-1]), output(model, X, y), atol=1e-9)


@every_model
def test_weights_are_repeated_rows(model):
    (X, y), counts = data(), np.random.default_rng(0).integers(0, 4, 240)
    if isinstance(
        model, PolynomialRegression
    ):  # copies go to different folds, which can move an automatic degree
        model = clone(model).set_params(degree=clone(model).fit(X, y, counts).degree_)
    assert_allclose(
        output(model, X, y, weights=counts),
        output(model, X.repeat(counts, axis=0), y.repeat(counts), X),
        atol=1e-8,
    )


@every_model
def test_save_and_load(model, tmp_path):
    X, y = data()
    fitted = clone(model).fit(X, y > 0.3)
    fitted.save(tmp_path / "m")
    assert_array_equal(batten.load(tmp_path / "m").predict(X), fitted.predict(X))


@every_model
def test_thread_count_changes_no_bit(model, monkeypatch):
    X, y = data(n=70_000, d=1 if isinstance(model, LocalRegression) else 2)
    results = []
    for count in "13":
        monkeypatch.setenv("BATTEN_NUM_THREADS", count)
        results.append(output(model, X, y))
    assert_array_equal(*results)


def big_fit(seed):
    X, y = data(seed, 40_000, 1)
    return output(PolynomialRegression(), X, y, X[:9]), output(LocalRegression(0.1), X, y, X[:9])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_python_threads_fork_and_joblib():
    expected = [big_fit(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(big_fit, range(4))), expected)
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert_array_equal(pool.map_async(big_fit, range(4)).get(60), expected)
    X, y = data(0, 40_000, 1)
    fits = joblib.Parallel(2, max_nbytes=1000)(
        joblib.delayed(PolynomialRegression().fit)(X, y) for _ in range(2)
    )
    assert_array_equal(fits[1].predict(X[:9]), expected[0][0])
