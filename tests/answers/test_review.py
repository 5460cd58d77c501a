"""Diagnostics, trends, importance and held-out scores."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import batten
from batten.answers.residual_tests import outliers
from batten.selection.classifier import ClassifierSpec
from benchmarks.answers import FAULTS, SOUND, alarms, fits, series
from tests.support import EXAMPLES, cli, cli_json, example, quiet


def test_sound_fits_raise_few_alarms():
    found = [kinds for make in SOUND.values() for kinds in alarms(make, 12)]
    assert np.mean(list(map(bool, found))) <= 0.1


@pytest.mark.parametrize("kind", FAULTS)
def test_each_fault_is_named(kind):
    assert sum(kind in kinds for kinds in alarms(FAULTS[kind], 8, covariance="classical")) >= 7


def test_wrong_rows_are_named_by_their_lines_in_the_file(tmp_path):
    x = np.arange(60.0)
    y = 2 * x + np.random.default_rng(0).normal(size=60) + 30 * np.isin(x, [41, 57])
    rows = [f"{'ab'[int(a) % 2]},{a},{'' if a == 3 else b}" for a, b in zip(x, y, strict=True)]
    (file := tmp_path / "data.csv").write_text("\n".join(["# a remark", "site,x,y", *rows]))
    arguments = "fit", file, "--target", "y", "--degree", 1
    found = cli_json(*arguments, "--save", tmp_path / "m", "--no-rows")
    finding = found["diagnostics"][0]
    assert found["warnings"][0].startswith("Lines 44, 60 dominate")
    assert finding["lines"] == [44, 60] and "--loss robust" in finding["text"]
    assert cli("show", tmp_path / "m").output.count("Lines 44, 60") == 1
    assert cli_json(*arguments, "--by", "site")["groups"]["b"]["diagnostics"][0]["lines"] == [44, 60]


def test_a_wrong_row_is_found_among_more_rows_than_the_model_keeps():
    x = np.random.default_rng(0).normal(size=(2, 30_000))
    x[1, 12_345] = 500
    (finding,) = batten.fit({"x": x[0], "y": x[0] + x[1]}, "y", model="linear").diagnostics()
    assert finding.lines == (12_345,)


def test_rows_are_taken_out_as_refitting_would():
    random = np.random.default_rng(0)
    Z, y = (
        np.c_[np.ones(30), random.normal(size=(30, 2))],
        random.normal(size=30) + 20 * np.eye(30)[4] - 12 * np.eye(30)[9],
    )
    Q = np.linalg.qr(Z)[0]
    found, kept = outliers(y - Q @ (y @ Q), Q, np.square(Q).sum(axis=1), 27, 0.02), np.ones(30, bool)
    assert list(found) == [4, 9]
    for at, distance in found.items():
        kept[at] = False
        theta, (rss,), *_ = np.linalg.lstsq(Z[kept], y[kept])
        variance = rss / (kept.sum() - 3) * (1 + Z[at] @ np.linalg.solve(Z[kept].T @ Z[kept], Z[at]))
        assert_allclose(distance, abs(y[at] - Z[at] @ theta) / np.sqrt(variance))


def test_anscombes_quartet():
    x = [10, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]
    sets = [
        (x, [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68], []),
        (x, [9.14, 8.14, 8.74, 8.77, 9.26, 8.1, 6.13, 3.1, 9.13, 7.26, 4.74], ["lack_of_fit"]),
        (x, [7.46, 6.77, 12.74, 7.11, 7.81, 8.84, 6.08, 5.39, 8.15, 6.42, 5.73], ["influential"]),
        (
            [8] * 7 + [19] + [8] * 3,
            [6.58, 5.76, 7.71, 8.84, 8.47, 7.04, 5.25, 12.5, 5.56, 7.91, 6.89],
            ["influential"],
        ),
    ]
    for x, y, kinds in sets:
        with quiet():
            assert [f.kind for f in batten.fit({"x": x, "y": y}, "y", model="linear").diagnostics()] == kinds


def test_the_remedy_silences_the_finding():
    remedies = {"changing_noise": {"covariance": "HC3"}, "autocorrelation": {"covariance": "HAC"}}
    for kind, options in remedies.items():
        assert not any(kind in kinds for kinds in alarms(FAULTS[kind], 3, **options))


def test_the_trend_and_season_of_carbon_dioxide():
    with quiet():
        trend = batten.fit(EXAMPLES / "co2.csv", "co2_ppm", degree=1).trend()
        (season,) = trend.seasons
        followed = batten.fit(EXAMPLES / "co2.csv", f"co2_ppm ~ s(date) + {season.missing_term}").trend()
    assert 1.2 < trend.interval[0] < trend.slope_per_year < trend.interval[1] < 1.4
    assert trend.halves[0] < trend.slope_per_year < trend.halves[1]
    assert (season.period, season.peak, season.trough) == ("year", "in May", "in October")
    assert followed.seasons[0].missing_term == "" and followed.slope_per_year == trend.slope_per_year


def test_a_trend_in_autocorrelated_noise_is_covered_and_has_no_season():
    with quiet():
        trends = [fit.trend() for fit in fits(series, 40)]
    assert sum(trend.interval[0] < 0.5 < trend.interval[1] for trend in trends) >= 35
    assert not any(trend.seasons for trend in trends)


def test_the_slope_is_per_year_whatever_the_unit_and_the_order():
    hours = np.random.default_rng(0).permutation(24 * 10)
    y = hours / 24 + np.cos(2 * np.pi * (hours - 15) / 24) + np.random.default_rng(1).normal(size=240) / 20
    with quiet():
        trend = batten.fit(
            {"at": np.datetime64("2024-03-01T00:00:00.000") + hours * 3_600_000, "y": y}, "y", degree=1
        ).trend()
        years = batten.fit(
            {"year": 1990 + np.arange(20), "y": np.arange(20) / 4 + y[:20] / 100}, "y", degree=1
        ).trend()
    assert_allclose([trend.slope_per_year, years.slope_per_year], [365.25, 0.25], rtol=0.02)
    assert (trend.unit, trend.seasons[0].peak, years.seasons) == ("day", "at about 15:00", ())


def test_importance_is_the_rise_that_refitting_gives():
    random = np.random.default_rng(0)
    a, b, idle, noise = random.normal(size=(4, 400))
    site = random.integers(3, size=400)
    data = {"a": a, "twin": a + b / 2, "idle": idle, "site": np.array(list("xyz"))[site]}
    data["y"] = 2 * a + data["twin"] + site + noise

    def rmse(features):
        fit = batten.fit(data, "y", features=features, model="linear")
        return np.sqrt(np.mean((fit.predict(data) - data["y"]) ** 2))

    names = list(data)[:-1]
    found = batten.fit(data, "y", model="linear").importance()
    refitted = {name: rmse([other for other in names if other != name]) - rmse(names) for name in names}
    assert list(found) == sorted(refitted, key=refitted.get, reverse=True)
    assert_allclose([found[name] for name in names], list(refitted.values()), rtol=0.03, atol=1e-4)


@pytest.mark.parametrize(
    "options", [{"model": "smooth"}, {"span": 0.3}, {"model": "classifier", "degree": 2}]
)
def test_importance_sees_an_input_that_has_no_slope(options):
    a, idle, noise = np.random.default_rng(0).uniform(-1, 1, (3, 200))
    y = a * a + noise / 5
    with quiet():
        found = batten.fit(
            {"idle": idle, "a": a, "y": y > 0.3 if "degree" in options else y}, "y", **options
        ).importance()
    assert list(found) == ["a", "idle"] and found["idle"] < found["a"] / 8


def test_held_out_scores_are_those_of_the_folds_and_cost_no_further_fit(monkeypatch):
    data = example("iris").filter(pl.col("species") != "setosa")
    folds = [(np.flatnonzero(np.arange(100) % 4 != k), np.arange(k, 100, 4)) for k in range(4)]
    options, chances, truth = {"degree": 1, "alpha": 0.1}, np.empty(100), data["species"] == "virginica"
    for train, test in folds:
        chances[test] = batten.fit(data[train], "species", **options).predict_proba(data[test])[:, 1]
    fit, calls, plain = batten.fit(data, "species", cv=folds, **options), [], ClassifierSpec.fit
    monkeypatch.setattr(ClassifierSpec, "fit", lambda *arguments: calls.append(1) or plain(*arguments))
    held = fit.held_out()
    assert len(calls) == 4 and fit.to_dict()["held_out"]["auc"] == held.auc and len(calls) == 4
    assert_allclose(
        [held.log_loss, held.auc], [metrics.log_loss(truth, chances), metrics.roc_auc_score(truth, chances)]
    )
    assert held.confusion.tolist() == metrics.confusion_matrix(truth, chances > 0.5).tolist()
    bins = held.calibration
    assert_allclose([bins.rows @ bins.predicted, bins.rows @ bins.observed], [chances.sum(), 50])


def test_the_band_of_a_seasonal_trend_has_the_season():
    dates, t = (
        np.arange("2000-01", "2008-01", dtype="datetime64[M]").astype("datetime64[D]"),
        np.arange(96) / 12,
    )
    truth = 10 + 3 * np.log1p(t) + 2 * np.sin(2 * np.pi * t)
    fit = batten.fit({"date": dates, "y": np.random.default_rng(0).normal(truth, 0.4)}, "y")
    low, high = fit.predict_interval({"date": dates}).T
    assert np.mean((low < truth) & (truth < high)) > 0.85 and np.mean(high - low) < 0.8
