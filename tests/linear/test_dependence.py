import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from batten import BattenWarning, InputError, LinearRegression, PolynomialRegression
from batten.linear.sandwich import resolve_covariance
from tests.support import FIXTURES, quiet

pytestmark = pytest.mark.filterwarnings("error::batten.BattenWarning")
CLUB = json.loads((FIXTURES / "cluster.json").read_text())


def ar1(rng, n, rho):
    noise = rng.standard_normal(n)
    noise[0] /= np.sqrt(1 - rho**2)
    for t in range(1, n):
        noise[t] += rho * noise[t - 1]
    return noise


def subjects(rng, n, count):
    groups, X = rng.integers(count, size=n), rng.standard_normal((n, 2))
    X[:, 0] += rng.standard_normal(count)[groups]
    return X, X.sum(axis=1) + rng.standard_normal(count)[groups] + rng.standard_normal(n), groups


def assert_same_terms(first, second, rtol=1e-8):
    for name in ("std_error", "df"):
        assert_allclose(first.summary().terms[name], second.summary().terms[name], rtol=rtol)
    assert_allclose(*(m.summary().statistics["f_df"] for m in (first, second)), rtol=rtol)


@pytest.mark.parametrize("name", CLUB)
@pytest.mark.parametrize("model", [LinearRegression(), PolynomialRegression(1)])
def test_cluster_equals_club_sandwich(name, model):
    case = {key: np.array(value) for key, value in CLUB[name].items()}
    summary = model.fit(case["X"], case["y"], case["weights"], case["groups"]).summary()
    for key in ("std_error", "df", "p"):
        assert_allclose(summary.terms[key], case[key], rtol=1e-8)
    for key in ("f_statistic", "f_df", "f_p"):
        assert_allclose(summary.statistics[key], case[key], rtol=1e-8)
    assert_allclose(model.predict_interval(case["at"]), case["confidence"], rtol=1e-8)


def test_repeated_subjects():
    g = np.repeat(np.arange(8), 6)
    x = (g + 1) % 2
    y = np.array([3, -1, 0, 4, -2, 1, 2, -3])[g] + x + np.tile([-0.2, 0.1, 0, 0.2, -0.1, 0], 8)
    summary = LinearRegression().fit(x[:, None], y, groups=g).summary()
    assert_allclose([summary.terms[1][key] for key in ("std_error", "df")], [1.8597, 6], rtol=1e-4)
    assert "std. error (cluster)" in repr(summary)


def test_groups_may_span_chunks_and_passes(monkeypatch):
    da = pytest.importorskip("dask.array")
    rng = np.random.default_rng(0)
    (X, y, groups), w = subjects(rng, 600, 30), rng.uniform(0, 3, 600)
    w[:110] = 0
    whole = LinearRegression().fit(X, y, w, groups)
    assert_same_terms(whole, LinearRegression().fit(X[110:] * 1.0, y[110:], 1e9 * w[110:], groups[110:]))
    assert_same_terms(
        whole, LinearRegression().fit(*(da.from_array(v, chunks=100) for v in (X, y, w, groups)))
    )
    monkeypatch.setattr("batten.linear.cluster._PASS_CELLS", 300)
    monkeypatch.setattr("batten.linear.cluster._BLOCK_CELLS", 100)
    assert_same_terms(whole, LinearRegression().fit(X, y, w, groups))


def test_a_sample_of_many_groups_gives_their_degrees_of_freedom(monkeypatch):
    X, y, groups = subjects(np.random.default_rng(1), 6000, 1200)
    sampled = LinearRegression().fit(X, y, groups=groups)
    monkeypatch.setattr("batten.linear.cluster._KEPT_GROUPS", 2000)
    exact = LinearRegression().fit(X, y, groups=groups)
    assert_allclose(sampled.coef_se_, exact.coef_se_, rtol=1e-12)
    assert_allclose(sampled.predict_interval(X[:20]), exact.predict_interval(X[:20]), atol=2e-4)


def test_degenerate_groups():
    X, y, groups = subjects(np.random.default_rng(2), 100_000, 2)
    two = LinearRegression().fit(X, y, groups=groups).summary()
    assert (two.terms["df"] < 2.1).all() and "too few groups" in repr(two)
    X, y, groups = subjects(np.random.default_rng(2), 60, 6)
    assert_allclose(
        LinearRegression().fit(X, y, groups=np.arange(60)).coef_se_,
        LinearRegression(covariance="HC2").fit(X, y).coef_se_,
    )
    with pytest.warns(BattenWarning, match="single out 1 of the 1 groups"):
        one = LinearRegression().fit(X, y, groups=0 * groups)
    assert_allclose(one.predict_interval(X), LinearRegression().fit(X, y).predict_interval(X))
    with pytest.raises(InputError, match="Pass groups"):
        LinearRegression(covariance="cluster").fit(X, y)


def test_a_group_that_is_also_an_input_leaves_the_slope_as_within_groups():
    X, y, groups = subjects(np.random.default_rng(3), 60, 6)
    with pytest.warns(BattenWarning, match="single out 6 of the 6"):
        frame = pl.DataFrame({"x": X[:, 0], "site": np.array(list("abcdef"))[groups]})
        terms = LinearRegression().fit(frame, y, groups=groups).summary().terms
    x, y = (v - (np.bincount(groups, v) / np.bincount(groups))[groups] for v in (X[:, 0], y))
    within = LinearRegression(fit_intercept=False).fit(x[:, None], y, groups=groups).summary().terms
    assert_allclose(*([row["std_error"], row["df"]] for row in (terms[1], within[0])))
    assert (terms["std_error"][2:] > 0.3).all()


def test_auto_follows_what_was_declared():
    kinds = [resolve_covariance("auto", grouped, blocked) for grouped in (0, 1) for blocked in (0, 1)]
    assert kinds == ["auto", "HAC", "cluster", "cluster"]
    assert resolve_covariance("HC1", True, True) == "HC1"


def test_a_series_without_a_trend_seldom_shows_one():
    rng, t = np.random.default_rng(4), np.arange(200.0)[:, None]
    with quiet():
        fits = [PolynomialRegression(1, cv="blocked").fit(t, ar1(rng, 200, 0.8)) for _ in range(200)]
    assert 0.01 <= np.mean([abs(fit.summary().terms["p"][1]) < 0.05 for fit in fits]) <= 0.1


@pytest.mark.parametrize("dated", [True, False])
def test_a_series_is_taken_in_time_order(dated):
    rng = np.random.default_rng(5)
    X = pl.DataFrame({"day": np.arange(300).astype("M8[D]" if dated else float)})
    y, order = ar1(rng, 300, 0.6), rng.permutation(300)
    assert_same_terms(*(LinearRegression(covariance="HAC").fit(X[i], y[i]) for i in (order, np.arange(300))))


def test_copies_of_each_period_add_no_certainty():
    days, y = np.arange(300).astype("M8[D]"), ar1(np.random.default_rng(6), 300, 0.6)
    once, thrice = (
        LinearRegression(covariance="HAC").fit(pl.DataFrame({"day": np.tile(days, k)}), np.tile(y, k))
        for k in (1, 3)
    )
    assert_same_terms(once, thrice)


def test_warnings_about_a_series():
    rng, t = np.random.default_rng(7), np.arange(200.0)[:, None]
    with pytest.warns(BattenWarning, match="too short"):
        LinearRegression(covariance="HAC").fit(t[:30], ar1(rng, 30, 0.8))
    for model in (LinearRegression(covariance="classical"), PolynomialRegression(2, covariance="HC3")):
        with pytest.warns(BattenWarning, match="autocorrelated in row order"):
            model.fit(t, ar1(rng, 200, 0.7))
    order = rng.permutation(200)
    with pytest.warns(BattenWarning, match="autocorrelated in time order"):
        LinearRegression(covariance="classical").fit(
            pl.DataFrame({"day": order.astype("M8[D]")}), ar1(rng, 200, 0.7)[order]
        )
    for _ in range(200):  # a warning would fail the test
        LinearRegression().fit(t, t[:, 0] * rng.standard_t(2, 200))


def test_a_missed_curve_is_no_series_and_rows_in_runs_raise_no_warning():
    rng, x = np.random.default_rng(7), np.sort(np.random.default_rng(0).uniform(0, 10, 200))[:, None]
    with pytest.warns(BattenWarning, match="row order: the model misses a pattern"):
        curved = LinearRegression().fit(x, x[:, 0] ** 2 / 5 + rng.normal(size=200))
    assert "HAC" not in repr(curved.summary())
    assert "HAC" in repr(LinearRegression().fit(x, ar1(rng, 200, 0.6)).summary())
    runs = {"x": rng.normal(size=200), "y": 0.6 * rng.normal(size=50).repeat(4) + rng.normal(size=200)}
    plain, auto = (batten.fit(runs, "y ~ x", covariance=kind).diagnostics() for kind in ("classical", "auto"))
    assert [finding.kind for finding in plain] == ["autocorrelation"] and not auto


def test_a_short_series_gets_intervals_that_say_something():
    rng, t, ratios, held = np.random.default_rng(0), np.arange(30.0)[:, None], [], []
    with quiet():
        for _ in range(100):
            y = ar1(rng, 30, 0.6)
            auto, plain = (LinearRegression(covariance=kind).fit(t, y) for kind in ("auto", "classical"))
            band = auto.predict_interval(t)
            ratios.append(np.diff(band).mean() / np.diff(plain.predict_interval(t)).mean())
            held.append(np.mean(band.prod(axis=1) <= 0))
    assert np.mean(held) > 0.78 and np.mean(ratios) < 4


def test_the_overall_f_is_robust_too():
    x = np.arange(1.0, 21)
    y = x / 2 + x * x * np.tile([1, -1, -1, 1], 5) / 40
    summary = LinearRegression(covariance="HC3").fit(x[:, None], y).summary()
    assert_allclose([summary.statistics[key] for key in ("f_statistic", "f_p")], [3.629, 0.073], atol=5e-4)
    assert "F (Wald, HC3)" in repr(summary) and "uncentred" not in repr(summary)
    assert "R-squared (uncentred)" in repr(LinearRegression(fit_intercept=False).fit(x[:, None], y).summary())


@pytest.mark.parametrize("covariance", ["cluster", "HAC"])
def test_a_saved_model_keeps_its_intervals(covariance, tmp_path):
    X, y, groups = subjects(np.random.default_rng(8), 200, 12)
    model = PolynomialRegression(2, covariance=covariance).fit(X, np.c_[y, y**2], groups=groups)
    model.save(tmp_path / "m")
    copy = batten.load(tmp_path / "m")
    assert repr(copy.summary()) == repr(model.summary())
    # Sums stand for the groups' rows, so the degrees of freedom round differently.
    assert_allclose(copy.predict_interval(X), model.predict_interval(X), rtol=1e-13, atol=1e-14)
