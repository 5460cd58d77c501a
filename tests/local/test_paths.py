"""Every tuned path against one weighted least-squares fit for each query."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from batten import LocalRegression, RankWarning
from batten.local.sites import sorting_order
from tests.support import column, monomials, quiet

KERNELS = {
    "tricube": lambda u: np.clip(1 - u**3, 0, None) ** 3,
    "epanechnikov": lambda u: np.clip(1 - u**2, 0, None),
    "gaussian": lambda u: np.exp(-0.5 * (u**2 - u.min() ** 2)),
}


def plain_rows(X, queries, span=None, bandwidth=None, degree=1, kernel="tricube", weights=1.0):
    """Yield each query's equivalent kernel: the weights that give its value from y."""
    for query in queries:
        distances = np.linalg.norm(X - query, axis=1)
        radius = bandwidth or np.sort(distances)[int(span * len(X) + 1e-5) - 1]
        root = np.sqrt(weights * KERNELS[kernel](distances / radius))
        middle = np.average(X - query, axis=0, weights=root**2)
        Z = monomials(np.vstack([X - query - middle, -middle]), degree)
        Q, R = np.linalg.qr(Z[:-1] * root[:, None])
        yield root * (Q @ np.linalg.solve(R.T, Z[-1]))


def plain(X, y, queries, **settings):
    return np.array([row @ y for row in plain_rows(X, queries, **settings)])


def line_data(kind, n=6000):
    rng = np.random.default_rng(0)
    t = rng.random(n)
    x = {
        "heavy tails": np.tan(np.pi * (t - 0.5)),
        "clusters": 1e6 * (t * 5).astype(int) + t,
        "ties": np.round(300 * t),
        "epoch": 1.8e9 + 600 * t,
    }.get(kind, t)
    y = np.sin(9 * t) + rng.normal(size=n)
    if kind == "outliers":
        y[rng.integers(0, n, 2)] = 1e12
    return column(x), y


KINDS = ["even", "heavy tails", "clusters", "ties", "epoch", "outliers"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("kernel", "span", "degree"),
    [
        ("tricube", 0.3, 1),
        ("tricube", 0.02, 2),
        ("tricube", 0.9, 3),
        ("epanechnikov", 0.15, 0),
        ("gaussian", 0.1, 1),
    ],
)
def test_spans_on_a_line(kind, kernel, span, degree):
    X, y = line_data(kind)
    some = np.argsort(X[:, 0])[np.r_[:4, 4:-4:1, -4:0, 10 : len(y) : 97]]
    with quiet(RankWarning):
        fitted = LocalRegression(span, kernel=kernel, degree=degree).fit(X, y).predict(X)[some]
    assert_allclose(
        fitted, plain(X, y, X[some], span=span, kernel=kernel, degree=degree), rtol=1e-9, atol=1e-9
    )


@pytest.mark.parametrize("kind", ["even", "heavy tails", "outliers"])
def test_crowded_queries_that_share_their_sums(kind):
    X, y = line_data(kind, 600_000)
    some = np.argsort(X[:, 0])[np.r_[300_000:300_016:3, 15 : len(y) : 99_984]]
    with quiet(RankWarning):
        fitted = LocalRegression(0.6).fit(X, y).predict(X)[some]
    assert_allclose(fitted, plain(X, y, X[some], span=0.6), rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("kernel", "degree"), [("gaussian", 0), ("gaussian", 1), ("gaussian", 3), ("tricube", 2)]
)
def test_bandwidths_on_a_line(kind, kernel, degree):
    X, y = line_data(kind)
    tau = {"heavy tails": 0.5, "ties": 15, "epoch": 30}.get(kind, 0.04)
    some = (
        np.argsort(X[:, 0])[300:-300:89]
        if kind == "heavy tails"
        else np.argsort(X[:, 0])[np.r_[-3:3, 10 : len(y) : 97]]
    )
    w = np.random.default_rng(1).lognormal(size=len(y))
    with quiet(RankWarning):
        fitted = (
            LocalRegression(bandwidth=tau, kernel=kernel, degree=degree)
            .fit(X, y, sample_weight=w)
            .predict(X)[some]
        )
    expected = plain(X, y, X[some], bandwidth=tau, kernel=kernel, degree=degree, weights=w)
    assert_allclose(fitted, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("tau", [0.05, 1.0])
def test_a_crowded_middle_with_long_tails(tau):
    X, y = line_data("heavy tails", 60_000)
    some = np.argsort(X[:, 0])[np.r_[900:1500:40, 1500:58_500:1500, -1500:-900:40]]
    w = np.random.default_rng(1).lognormal(size=len(y))
    with quiet(RankWarning):
        fitted = LocalRegression(bandwidth=tau).fit(X, y, sample_weight=w).predict(X)[some]
    expected = plain(X, y, X[some], bandwidth=tau, kernel="gaussian", weights=w)
    assert_allclose(fitted, expected, rtol=1e-9, atol=1e-9)


def test_gaussian_leverages_among_many_rows():
    X, y = line_data("heavy tails", 4000)
    X = np.clip(X, -20, 20) + 1e-3 * np.arange(len(X))[:, None]
    trace = sum(row[i] for i, row in enumerate(plain_rows(X, X, span=0.3, kernel="gaussian")))
    assert LocalRegression(0.3, kernel="gaussian").fit(X, y).summary().statistics["df"] == pytest.approx(
        trace, rel=1e-8
    )


@pytest.mark.parametrize("kind", KINDS)
def test_robust_passes(kind):
    X, y = line_data(kind, 700)
    trust = 1.0
    for _ in range(3):
        expected = plain(X, y, X, span=0.7, weights=trust)
        trust = np.clip(1 - ((y - expected) / (6 * np.median(np.abs(y - expected)))) ** 2, 0, None) ** 2
    assert_allclose(LocalRegression(0.7, robust=2).fit(X, y).predict(X), expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(("d", "degree"), [(2, 0), (2, 2), (2, 3), (3, 1), (5, 2)])
@pytest.mark.parametrize(
    "window",
    [{"span": 0.08}, {"span": 0.6, "kernel": "epanechnikov"}, {"bandwidth": 1.5, "kernel": "gaussian"}],
)
def test_several_predictors(d, degree, window):
    rng = np.random.default_rng(d)
    X, y, queries = 1e6 + rng.normal(size=(2500, d)), rng.normal(size=2500), 1e6 + rng.normal(size=(100, d))
    fitted = LocalRegression(degree=degree, scale=False, **window).fit(X, y).predict(queries)
    assert_allclose(fitted, plain(X, y, queries, degree=degree, **window), atol=1e-9)


@pytest.mark.parametrize("kernel", ["tricube", "gaussian"])
def test_standard_errors_from_equivalent_sources(kernel):
    X, y = line_data("heavy tails")
    model = LocalRegression(0.4, degree=2, kernel=kernel).fit(X, y)
    lengths = [np.linalg.norm(row) for row in plain_rows(X, X[:40], span=0.4, degree=2, kernel=kernel)]
    assert_allclose(model.predict(X, return_std=True)[1][:40], model.sigma_ * np.array(lengths), rtol=1e-9)


@pytest.mark.parametrize("draw", ["uniform", "normal", "lognormal"])
@pytest.mark.parametrize("tol", [1e-2, 1e-3])
def test_interpolation_meets_its_tolerance(draw, tol):
    rng = np.random.default_rng(0)
    X = getattr(rng, draw)(size=(12_000, 2))
    y = np.sin(3 * X[:, 0]) * X[:, 1] + 0.3 * rng.normal(size=len(X))
    with quiet(RankWarning):
        exact, rough = (LocalRegression(0.3, degree=2, tol=t).fit(X, y).predict(X) for t in (0, tol))
    assert 1e-10 < np.abs(rough - exact).max() < tol * y.std()


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("settings", [{"span": 0.4, "robust": 2}, {}, {"bandwidth": "auto"}])
def test_whole_weights_equal_repeated_rows(d, settings):
    rng = np.random.default_rng(0)
    X, w = rng.random((90, d)), rng.integers(0, 4, 90)
    y = np.sin(6 * X[:, 0]) + 0.3 * rng.normal(size=90)
    weighted = LocalRegression(**settings).fit(X, y, sample_weight=w)
    repeated = LocalRegression(**settings).fit(X.repeat(w, axis=0), y.repeat(w))
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-10)


@pytest.mark.parametrize("kind", ["normal", "epoch", "ties", "extreme"])
def test_the_packed_sort_sorts(kind):
    x = np.random.default_rng(0).normal(size=200_000)
    x = {
        "normal": x,
        "epoch": 1.8e9 + 1e-3 * x,
        "ties": x.round(1) * -1,
        "extreme": x * 10.0 ** (60 * x).round(),
    }[kind]
    order = sorting_order(x)
    assert (x[order] == np.sort(x)).all() and len(np.unique(order)) == len(x)


@pytest.mark.parametrize("kind", ["heavy tails", "epoch", "clusters"])
def test_sigma_from_sliding_variances(kind):
    X, y = line_data(kind, 700)
    w = np.random.default_rng(1).lognormal(size=len(y))
    rest = np.eye(len(y)) - np.array(list(plain_rows(X, X, span=0.3, degree=2, weights=w)))
    expected = np.sqrt(w @ (rest @ y) ** 2 / (w @ rest**2 @ (1 / w)))
    assert LocalRegression(0.3, degree=2).fit(X, y, sample_weight=w).sigma_ == pytest.approx(
        expected, rel=1e-9
    )
