"""Intervals that hold with no option set."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter

import batten
from batten.linear.assumptions import memory
from batten.linear.selected import given_kept
from tests.support import example

pytestmark = pytest.mark.filterwarnings("ignore::batten.BattenWarning")
MONTHS = (np.datetime64("2010-01") + np.arange(120)).astype("M8[D]")


def ar1(rng, n, rho):
    return lfilter([1], [1, -rho], rng.normal(size=n + 100))[100:]


def terms_of(fit):
    """Without the error, which a summary would wait for."""
    return fit.to_frame("term", library="polars").to_dicts()


def term(fit, name):
    return next(own for own in terms_of(fit) if own["term"] == name)


def holds(limits, values):
    return (limits[:, 0] <= values) & (values <= limits[:, 1])


def covers(own, value):
    return own["low"] <= value <= own["high"]


def said(fit):
    return " ".join(repr(fit.summary()).split())


def share(run, runs):
    rng = np.random.default_rng(0)
    return np.mean([run(rng) for _ in range(runs)], axis=0)


def overdispersed(rng):
    x = rng.uniform(-1, 1, 100)
    y = rng.poisson(np.exp(2.5 + 0.5 * x) * rng.gamma(3, 1 / 3, 100))
    return covers(term(batten.fit({"x": x, "y": y}, "y ~ x", loss="poisson"), "x"), 0.5)


def uneven(rng):
    x, new = rng.lognormal(0, 0.8, 100), np.sort(rng.lognormal(0, 0.8, 500))[-50:]
    fit = batten.fit({"x": x, "y": 2 * x + rng.normal(0, 0.5 * x)}, "y ~ x")
    limits = fit.predict_interval({"x": new}, kind="prediction")
    return covers(term(fit, "x"), 2), holds(limits, 2 * new + rng.normal(0, 0.5 * new)).mean()


def no_trend(rng):
    return covers(term(batten.fit({"date": MONTHS, "y": ar1(rng, 120, 0.8)}, "y ~ date"), "date"), 0)


def no_trend_searched(rng):
    fit = batten.fit({"date": MONTHS, "y": ar1(rng, 120, 0.8)}, "y")
    return holds(fit.predict_interval({"date": MONTHS}), 0).mean()


def stays_classical(rng):
    data = {"x": (x := rng.uniform(0, 10, 100)), "y": x + rng.normal(size=100)}
    auto, plain = (batten.fit(data, "y ~ x", covariance=kind) for kind in ("auto", "classical"))
    limits = [fit.predict_interval({"x": [1, 9]}, kind="prediction") for fit in (auto, plain)]
    return auto.standard_errors == plain.standard_errors and np.array_equal(*limits)


def weak_terms(rng):
    X = rng.normal(size=(60, 8))
    data = {f"x{j}": x for j, x in enumerate(X.T)} | {"y": X @ [2, *[0.22] * 7] + rng.normal(size=60)}
    terms = terms_of(batten.fit(data, "y", model="equation"))
    kept = [covers(own, 0.22) for own in terms if own["term"] in data and own["term"] != "x0"]
    return sum(kept), len(kept)


def short_form(rng):
    x, grid = rng.uniform(0.1, 10, 200), np.linspace(0.2, 9.9, 50)
    y, truth = (10 * own / (1.5 + own) + 0.4 * np.sin(own) for own in (x, grid))
    fit = batten.fit({"x": x, "y": y + 0.4 * rng.normal(size=200)}, "y", model="equation")
    band, whole = (
        holds(fit.predict_interval({"x": grid}, kind=kind), truth) for kind in ("confidence", "simultaneous")
    )
    return band.mean(), whole.all()


def few_rows(rng, n=12):
    a, b, c = rng.uniform(1, 5, (3, n + 300))
    rows = pl.DataFrame({"a": a, "b": b, "c": c, "y": 10 + a + 0.5 * b + rng.normal(size=n + 300)})
    limits = batten.fit(rows[:n], "y").predict_interval(rows[n:], kind="prediction")
    return holds(limits, rows["y"][n:].to_numpy()).mean()


@pytest.mark.parametrize(
    ("run", "runs", "least"),
    [(overdispersed, 300, 0.91), (uneven, 100, 0.88), (no_trend, 100, 0.88), (stays_classical, 50, 0.9)],
)
def test_a_given_model_holds(run, runs, least):
    assert np.min(share(run, runs)) >= least


@pytest.mark.parametrize(
    ("run", "runs", "least"),
    [
        (no_trend_searched, 100, 0.85),
        (short_form, 60, 0.9),
        (few_rows, 200, 0.93),
        (partial(few_rows, n=25), 100, 0.93),
    ],
)
def test_a_search_holds(run, runs, least):
    assert np.min(share(run, runs)) >= least


def test_an_alternative_allows_for_the_search_as_the_winner_does():
    rng, grid = np.random.default_rng(0), np.linspace(0.2, 9.9, 50)
    x = rng.uniform(0.1, 10, 300)
    y, truth = (10 * own / (1.5 + own) + 0.6 * np.sin(own) for own in (x, grid))
    shortest = batten.fit({"x": x, "y": y + 0.03 * x * rng.normal(size=300)}, "y").alternatives()[0]
    assert np.abs(shortest.predict({"x": grid}) - truth).max() > 0.4
    assert holds(shortest.predict_interval({"x": grid}), truth).mean() > 0.9
    assert holds(shortest.predict_interval({"x": x}, kind="prediction"), y).mean() > 0.95


def test_weak_terms_that_were_kept_are_covered():
    covered, kept = share(weak_terms, 40)
    assert kept > 0.5 and covered / kept >= 0.89


@pytest.mark.parametrize("mean", [0.0, 1.0, 2.5])
def test_limits_hold_among_the_estimates_that_pass(mean):
    t = np.random.default_rng(0).normal(mean, size=100_000)
    t = t[np.abs(t) > 2.5][:2000]
    limits, chances = given_kept(t, 2.5, np.full(len(t), np.inf), 0.95)
    assert 0.935 < holds(limits, mean).mean() < 0.985 and holds(limits, t).all()
    assert mean or stats.kstest(chances, "uniform").pvalue > 0.01


def test_a_strong_term_keeps_its_limits():
    limits, _ = given_kept(np.array([-12.0]), 2.5, np.array([50.0]), 0.95)
    assert_allclose(limits[0], stats.t.interval(0.95, 50, -12), rtol=1e-8)


def test_memory_tells_wandering_noise_from_a_curve():
    rng, place, none = np.random.default_rng(0), np.linspace(0, 1, 150), np.empty((150, 0))
    assert sum(memory(ar1(rng, 150, 0.7), none, place) > 0 for _ in range(20)) >= 19
    assert sum(memory(5 * np.sin(14 * place) + rng.normal(size=150), none, place) > 0 for _ in range(20)) <= 3


def test_a_wandering_series_gets_blocked_folds_in_any_row_order():
    rng = np.random.default_rng(1)
    data = pl.DataFrame({"date": MONTHS, "z": (z := rng.normal(size=120)), "y": 2 * z + ar1(rng, 120, 0.8)})
    fit, blocked = batten.fit(data[rng.permutation(120)], "y"), batten.fit(data, "y", cv="blocked")
    assert "autocorrelated along date" in said(fit)
    assert_allclose(fit.predict_interval(data), blocked.predict_interval(data))
    assert fit.error.estimate == pytest.approx(blocked.error.estimate)


def test_a_table_with_gaps_is_checked_too():
    rng = np.random.default_rng(1)
    x, z = (
        np.linspace(1, 10, 120)[rng.permutation(120)],
        np.where(rng.random(120) < 0.2, np.nan, rng.normal(size=120)),
    )
    data = {"site": ["a", "b"] * 60, "z": z, "date": MONTHS, "x": x, "y": 3 * x + ar1(rng, 120, 0.8)}
    x[30] *= 100
    text = said(batten.fit(data, "y"))
    assert "autocorrelated along date" in text and "Row 30 was left out as mistyped" in text


def test_the_covariance_reaches_curves_classes_and_answers():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.2, 10, 300)
    data = {"x": x, "y": 20 * x / (3 + x) + x * x * rng.normal(size=300) / 50}
    for target, options in (("y", {"curve": "michaelis-menten"}), ("y ~ x + I(x^2)", {})):
        auto, robust = (batten.fit(data, target, covariance=kind, **options) for kind in ("auto", "HC3"))
        assert "The scatter is uneven" in said(auto) and "is uneven" not in said(robust)
        assert auto.standard_errors == pytest.approx(robust.standard_errors)
    assert_allclose(auto.anova()["f"], robust.anova()["f"])
    days = np.datetime64("2020-01-01") + np.arange(600)
    assert "(HAC)" in said(batten.fit({"day": days, "up": ar1(rng, 600, 0.9) > 0}, "up ~ day"))


def test_a_robust_slope_under_uneven_scatter_has_the_error_of_an_m_estimate():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 3000)
    y = x + x * rng.normal(size=3000)
    fit = batten.fit({"x": x, "y": y}, "y ~ x", loss="robust")
    Z, e = np.c_[np.ones(3000), x], y - fit.predict({"x": x})
    inside = np.maximum(1 - np.square(e / (4.685061 * fit.summary().statistics["robust_scale"])), 0)
    influence = np.linalg.solve((Z.T * inside * (5 * inside - 4)) @ Z, Z.T * e * inside**2)
    assert term(fit, "x")["std_error"] == pytest.approx(np.linalg.norm(influence[1]), rel=0.01)


def test_a_median_of_many_rows_allows_for_a_series():
    n, lags = 8000, np.arange(1, 60)
    data = {"x": np.arange(n) / n, "y": 0.6 * ar1(np.random.default_rng(0), n, 0.8)}
    variance = 12 / n * (np.pi / 2 + 2 * np.arcsin(0.8**lags).sum())
    assert term(batten.fit(data, "y ~ x", quantile=0.5), "x")["std_error"] == pytest.approx(
        variance**0.5, rel=0.15
    )


def test_an_expression_lists_classical_errors_beside_limits_that_hold():
    x = np.linspace(0.2, 10, 300)
    data = {"x": x, "y": 3 * x**1.5 + x**4 * np.random.default_rng(0).normal(size=300) / 1000}
    auto, plain, robust = (
        term(batten.fit(data, "y", curve="a*x^b", covariance=kind), "b")
        for kind in ("auto", "classical", "HC3")
    )
    assert auto["std_error"] == pytest.approx(plain["std_error"]) and auto["statistic"] == pytest.approx(
        robust["statistic"]
    )
    text = said(batten.fit(data, "y", curve="a*x^b"))
    assert f"b 1.46975 {robust['std_error']:.3g} <0.0001 1.43 1.511 {plain['std_error']:.3g}" in text
    assert text.count("classical") == 1
    assert (
        auto["high"] - auto["low"] >= robust["high"] - robust["low"] > 1.15 * (plain["high"] - plain["low"])
    )


@pytest.mark.parametrize("fault", ["HC3", "HAC"])
def test_a_stream_is_tested_too(fault, tmp_path, monkeypatch):
    rng, n = np.random.default_rng(0), 30_000
    x, when = rng.lognormal(0, 0.8, n), np.datetime64("2020-01-01T00", "ms") + np.arange(n) * 3_600_000
    noise = x * rng.normal(size=n) if fault == "HC3" else ar1(rng, n, 0.9)
    pl.DataFrame({"x": x, "when": when, "y": x + noise}).write_parquet(file := tmp_path / "d.parquet")
    whole = batten.fit(file, "y ~ x + when")
    monkeypatch.setenv("BATTEN_MEMORY_MB", "1")
    streamed = batten.fit(file, "y ~ x + when")
    assert f"({fault})" in said(streamed)
    assert streamed.standard_errors == pytest.approx(whole.standard_errors, rel=1e-6)


def test_a_formula_follows_skewed_noise_and_so_does_its_file(tmp_path):
    rng = np.random.default_rng(0)
    data = {"x": (x := rng.uniform(0, 10, 1500)), "y": x - 20 + rng.exponential(size=1500)}
    (fit := batten.fit(data, "y ~ x")).save(tmp_path / "m")
    limits = fit.predict_interval({"x": [5]}, kind="prediction")
    assert_allclose(limits[0] + 15, stats.expon.interval(0.95), atol=0.35)
    assert_allclose(batten.load(tmp_path / "m").predict_interval({"x": [5]}, kind="prediction"), limits)


def test_counts_in_groups_have_limits_as_wide_as_their_scatter():
    rng, group = np.random.default_rng(0), np.arange(600) // 5
    y = rng.poisson(30 * rng.gamma(8, 1 / 8, 120)[group])
    data = {"x": rng.normal(size=600), "g": group, "y": y}
    limits = batten.fit(data, "y ~ x", loss="poisson", group="g").predict_interval(data, kind="prediction")
    assert 0.92 < holds(limits, y).mean() < 0.98


def test_a_power_law_has_limits_in_proportion():
    mammals = example("mammals").select(pl.col(pl.Float64))
    body, brain = mammals.columns
    limits = batten.fit(mammals, brain).predict_interval({body: [60.0, 0.01]}, kind="prediction")
    assert_allclose(limits[0], [45, 750], rtol=0.2)
    assert limits.min() > 0


def test_limits_of_counts_hold_the_prediction_far_from_the_data():
    rng, at = np.random.default_rng(0), {"x": [14.1]}
    x = rng.uniform(1, 10, 120)
    fit = batten.fit({"x": x, "y": rng.poisson(np.exp(2 + np.sin(x)))}, "y", loss="poisson")
    assert holds(fit.predict_interval(at, kind="prediction"), fit.predict(at)).all()


@pytest.mark.parametrize("options", [{"loss": "robust"}, {"quantile": 0.5}])
def test_other_losses_stay_near_at_the_edge(options):
    x = np.linspace(1, 10, 120)
    fit = batten.fit(
        {"x": x, "y": np.sin(x) + 0.2 * np.random.default_rng(0).normal(size=120)}, "y", **options
    )
    assert np.abs(fit.predict({"x": [0.1, 10.9]})).max() < 2.6


@pytest.mark.parametrize("truth", [lambda x: 2 + 3 * x, lambda x: 0.4 * x * x])
def test_a_mistyped_input_is_named_and_left_out(truth):
    x = np.linspace(1, 10, 40)
    y = truth(x) + 0.5 * np.random.default_rng(0).normal(size=40)
    x[17] = 100
    with pytest.warns(batten.BattenWarning, match="^Row 17 was left out as mistyped: its x is 100"):
        fit = batten.fit({"x": x, "y": y}, "y")
    others = batten.fit({"x": np.delete(x, 17), "y": np.delete(y, 17)}, "y")
    assert fit.equation() == others.equation() and fit.error == others.error


@pytest.mark.parametrize(
    "truth", [lambda x: 2 + 3 * x, lambda x: 30 * x / (2 + x), lambda x: 30 * np.exp(-x / 3)]
)
def test_a_far_row_that_continues_the_curve_is_kept(truth):
    x = np.append(np.linspace(1, 10, 39), 100)
    fit = batten.fit({"x": x, "y": truth(x) + 0.5 * np.random.default_rng(0).normal(size=40)}, "y")
    assert "fitted to 40 rows" in said(fit)


def test_a_saturated_design_names_its_active_effects_and_their_aliases():
    A, B, C = np.tile([-1, 1], 4), np.tile([-1, -1, 1, 1], 2), np.repeat([-1, 1], 4)
    data = dict(zip("ABCDEFG", (A, B, C, A * B, A * C, B * C, A * B * C), strict=True))
    data["y"] = [85.5, 75.1, 93.2, 145.4, 83.7, 77.6, 95, 141.8]
    searched, whole = batten.fit(data, "y"), batten.fit(data, "y ~ .")
    assert list(searched.coefficients) == ["A", "B", "D"] and searched.error.estimate < 5
    assert np.ptp(searched.predict_interval(data), axis=1).max() < 15
    assert whole.error is None and "the active effects are 'A', 'B', 'D'" in said(whole)
    assert all(
        "A = B*D = C*E = F*G" in said(fit) and "D = A*B = C*G = E*F" in said(fit) for fit in (searched, whole)
    )


def test_the_baseline_includes_the_offset():
    rng = np.random.default_rng(0)
    data = {"t": (t := rng.uniform(1, 1000, 300)), "x": rng.normal(size=300), "n": rng.poisson(0.1 * t)}
    error = batten.fit(data, "n ~ x + offset(log(t))", loss="poisson").error
    assert error.baseline == pytest.approx(error.estimate, rel=0.05)


def test_a_descent_that_stopped_short_gives_no_inference():
    cars = example("cars")
    solver = batten.BatchGD(1e-4, max_iter=100, tol=None, scale=False)
    model = batten.LinearRegression(solver=solver).fit(cars[:, :1], cars[:, 1])
    assert np.isnan(model.coef_se_).all() and np.isnan(model.summary().statistics["f_p"])
    assert "The descent stopped" in said(model)
    with pytest.raises(batten.InputError, match="The descent stopped"):
        model.predict_interval(cars[:, :1])


@pytest.mark.parametrize("idle", [False, True])
def test_a_table_written_out_from_counts_is_no_series(idle):
    length = np.repeat(np.arange(3.0, 8), 100)
    made = np.concatenate([np.arange(100) < count for count in (83, 74, 56, 49, 33)])
    others = {"z": np.random.default_rng(0).normal(size=500)} if idle else {}
    fit = batten.fit({"length": length, "made": made, **others}, "made ~ .")
    assert fit.to_dict()["covariance"] == "classical" and fit.standard_errors["length"] < 0.08


def test_a_series_along_calendar_years_has_a_band_that_holds():
    years, rng = {"year": 1900 + np.arange(120)}, np.random.default_rng(0)
    bands = [batten.fit({**years, "y": ar1(rng, 120, 0.8)}, "y").predict_interval(years) for _ in range(6)]
    assert holds(np.concatenate(bands), 0.0).mean() > 0.8


def test_the_levels_of_a_kept_category_are_not_corrected_one_by_one():
    rng, level = np.random.default_rng(0), np.arange(120) % 3
    x, idle = rng.normal(size=(2, 120))
    y = 2 * x + np.array([0, 0.55, 3])[level] + rng.normal(size=120)
    table = {"x": x, "idle": idle, "g": np.array(list("abc"))[level], "y": y}
    kept, given = (
        batten.fit(table, "y", model="equation").to_frame(),
        batten.fit(table, "y ~ x + g").to_frame(),
    )
    assert_allclose(*(own.filter(term="g[b]")["p"] for own in (kept, given)), rtol=1e-6)


def test_inputs_that_were_dropped_hardly_widen_a_mean_slope():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(7, 150))
    table = {"y": X[0] + rng.normal(size=150), **{f"x{j}": x for j, x in enumerate(X)}}
    fit = batten.fit(table, "y")
    assert list(fit.coefficients) == ["x0"]
    assert 1 <= fit.slopes()["std_error"][0] / fit.standard_errors["x0"] + 0.05 < 1.7


def test_the_json_of_a_written_curve_has_the_errors_behind_its_limits():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 10, 150)
    fit = batten.fit({"x": x, "y": 10 * np.exp(-0.4 * x) * rng.normal(1, 0.2, 150)}, "y", curve="a*exp(-k*x)")
    robust = fit.to_dict()["robust"]
    assert robust["covariance"] == "HC3"
    assert robust["standard_errors"]["k"] == pytest.approx(fit.derive("k").std_error)
