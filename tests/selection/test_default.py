"""The default search, through the public interface."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import batten
from batten.api.using import result_of
from batten.models.spread import Spread
from tests.support import EXAMPLES, cli, example, quiet


def chosen(fit):
    return str(fit.candidates["description"][fit.candidates["chosen"]][0])


def table(X, y):
    return dict(zip("abcdefgh", X.T, strict=False)) | {"y": y}


def test_textbook_laws():
    trees = batten.fit(EXAMPLES / "trees.csv", "volume_ft3")
    assert trees.equation() == "volume_ft3 = 0.00209298*diameter_in^2*height_ft"
    mammals = batten.fit(example("mammals")[:, -2:], example("mammals").columns[-1])
    (exponent,) = mammals.to_dict()["rounded"]
    assert (exponent["value"], exponent["estimate"]) == ("3/4", pytest.approx(0.751686, 1e-5))
    assert mammals.equation().count("^") == 1 and "log" not in mammals.equation()


def test_a_curve_is_found_among_idle_inputs(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.uniform(0.05, 10, (80, 3))
    fit = batten.fit(
        table(X, 200 * X[:, 1] / (0.8 + X[:, 1]) + rng.normal(0, 3, 80)), "y", save=tmp_path / "m"
    )
    assert fit.kind == "curve" and fit.coefficients == pytest.approx({"vmax": 200, "km": 0.8}, 0.05)
    assert "Left out, as adding too little: 'a', 'c'" in repr(fit)
    assert_allclose(
        batten.load(tmp_path / "m").predict_interval(X, kind="prediction"),
        fit.predict_interval(X, kind="prediction"),
    )


def test_a_line_stays_a_line_and_noise_a_constant():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 8))
    line = batten.fit(table(X[:, :2], X[:, :2] @ [1, -2] + rng.normal(size=60)), "y")
    assert (line.kind, line.degree) == ("linear", 1)
    with pytest.warns(batten.SelectionWarning, match="constant"):
        noise = batten.fit(table(X, rng.normal(size=60)), "y")
    assert (noise.kind, noise.degree, noise.coefficients) == ("polynomial", 0, {})


def test_an_exact_polynomial_is_found_exactly():
    x = np.linspace(0, 20, 41)
    fit = batten.fit({"x": x, "y": sum(x**k for k in range(6))}, "y")
    assert fit.degree == 5 and list(fit.coefficients.values()) == pytest.approx([1] * 5)


def test_the_smooth_model_shows_the_best_short_equation_and_suits_released_scripts(tmp_path):
    path = tmp_path / "m"
    found = json.loads(
        cli("fit", EXAMPLES / "motorcycle.csv", "--target", "acceleration_g", "--json", "--save", path).stdout
    )
    assert found["model"] == "smooth" and found["degree"] is None and isinstance(found["equation"], str)
    assert "Best short equation" in cli("show", path).stdout and "s(time_ms)" in cli("show", path).stdout
    model = batten.load(path)
    assert type(model) is batten.BattenRegressor and model.sigma_ > 0 and model.ladder_ is None
    quiet_start, crash = np.ptp(model.predict_interval([[5.0], [33.0]], kind="prediction"), axis=1)
    assert crash > 4 * quiet_start


def test_a_released_setting_keeps_the_released_search():
    assert batten.fit(EXAMPLES / "trees.csv", "volume_ft3", max_degree=3).degree == 2


def test_units_and_row_order_change_nothing():
    trees = example("trees")
    other = trees.sample(fraction=1, shuffle=True, seed=0).select(pl.all() * 1e4)
    with quiet():
        fits = [batten.fit(frame, "volume_ft3") for frame in (trees, other)]
    assert_allclose(fits[1].predict(trees.select(pl.all() * 1e4)), 1e4 * fits[0].predict(trees), rtol=1e-9)
    assert_allclose(fits[1].candidates["error"], 1e4 * fits[0].candidates["error"], rtol=1e-3)


def test_a_law_on_the_root_scale_is_judged_alike_in_any_units():
    rng = np.random.default_rng(5)
    X = rng.uniform(1, 10, (2, 60)).T
    y = (1 + X @ [1, 0.6] + rng.normal(0, 0.7, 60)) ** 2
    with quiet():
        plain, large = (batten.fit(table(X, y * unit), "y") for unit in (1, 1e8))
    assert plain.kind == large.kind == "equation"
    assert_allclose(large.candidates["error"], 1e8 * plain.candidates["error"], rtol=1e-6)
    assert_allclose(large.predict(table(X, y)), 1e8 * plain.predict(table(X, y)), rtol=1e-9)


def test_a_positive_target_stays_sane_just_outside():
    rng = np.random.default_rng(2)
    x = rng.lognormal(0, 0.8, 150)
    y = np.exp(rng.normal(0, 0.2, 150)) * 10 / (1 + x**2)
    beyond = batten.fit({"x": x, "y": y}, "y").predict({"x": [x.max() * 1.1, x.max() * 1.5]})
    assert (beyond > -0.05 * y.max()).all() and (beyond < 1).all()


def test_a_large_dask_frame_is_searched_on_a_sample_and_fitted_whole():
    rng = np.random.default_rng(3)
    X = rng.uniform(1, 5, (60_000, 2))
    frame = pd.DataFrame(table(X, 2 + 3 * X[:, 0] ** 2 + rng.normal(size=len(X))))
    fit = batten.fit(dd.from_pandas(frame, 3), "y")
    exact = batten.fit(frame, "y ~ I(a^2)")
    assert list(fit.coefficients.values()) == pytest.approx(list(exact.coefficients.values()), 1e-9)
    assert fit.error.low < 1 < fit.error.high and "fitted to all" in repr(fit)


def test_classes_get_a_circle_where_there_is_one_and_else_the_smooth_model():
    rng = np.random.default_rng(4)
    X = rng.uniform(-1.2, 1.2, (400, 2))
    assert batten.fit(table(X, (X**2).sum(axis=1) < 0.6), "y").degree == 2
    wavy = batten.fit(table(X, 4 * np.sin(9 * X[:, 0]) + rng.logistic(size=400) > 0), "y")
    assert (wavy.kind, chosen(wavy)) == ("classifier", "smooth classifier")


@pytest.mark.parametrize(
    "noise", [lambda rng, m: rng.normal(size=len(m)), lambda rng, m: m * (rng.gamma(4, size=len(m)) - 4) / 9]
)
def test_the_spread_covers_everywhere(noise):
    rng, inside = np.random.default_rng(5), []
    for _ in range(60):
        seen, new = np.exp(rng.uniform(0, 3, (2, 150)))
        spread = Spread.of(seen[:, None], seen, noise(rng, seen))
        low, high = spread.reaches(0.95)[:, None] * spread.size(new[:, None], np.sort(new))
        misses = noise(rng, np.sort(new))
        inside.append((low <= misses) & (misses <= high))
    assert (
        0.935 < np.mean(inside) < 0.965 and np.mean(inside, axis=0).reshape(5, -1).mean(axis=1).min() > 0.92
    )


def test_a_few_rows_get_a_short_model():
    fit = batten.fit({"x": np.arange(8.0), "y": [1, 2, 4, 8, 15, 33, 63, 130.0]}, "y")
    assert fit.kind in ("equation", "curve") and fit.predict({"x": [9]}) == pytest.approx([512], 0.1)


def test_an_assay_gets_a_hill_curve():
    assert chosen(batten.fit(EXAMPLES / "dnase.csv", "density")) in ("hill", "4pl")


def test_dated_rows_get_their_season():
    fit = batten.fit(EXAMPLES / "co2.csv", "co2_ppm", cv="blocked")
    assert chosen(fit) == "trend with a yearly season" and "sin(2*pi*date)" in fit.coefficients


def test_correlated_noise_is_not_followed_in_silence():
    rng, t = np.random.default_rng(6), np.arange(400.0)
    data = {"t": t, "y": 0.02 * t + lfilter([1], [1, -0.8], rng.normal(size=400))}
    with pytest.warns(batten.SelectionWarning, match='cv="blocked"'):
        batten.fit(data, "y")
    assert batten.fit(data, "y", cv="blocked").kind == "linear"


def test_two_classes_get_a_short_equation_without_idle_inputs():
    rng = np.random.default_rng(7)
    X = rng.lognormal(size=(600, 6))
    fit = batten.fit(table(X, 2 * np.log(X[:, 2]) + rng.logistic(size=600) > 0), "y")
    assert fit.coefficients == pytest.approx({"log(c)": 2}, 0.2)


def test_an_error_in_the_thousands_is_written_out():
    fit = batten.fit({"x": np.arange(30), "y": 3e4 * np.random.default_rng(0).normal(np.arange(30))}, "y")
    assert f"RMSE {round(fit.error.estimate, -1):.0f} (" in str(fit.error) and "e+" not in str(fit.error)


@pytest.mark.parametrize(("interaction", "shares"), [(0, (0, 0.2)), (2, (0.8, 1))])
def test_few_rows_get_pairs_only_where_they_pay(interaction, shares, monkeypatch):
    monkeypatch.setattr("batten.selection.search.FAMILIES", ("polynomial", "equation", "smooth"))
    rng, paired = np.random.default_rng(8), []
    for _ in range(10):
        a, b, c = (X := rng.uniform(size=(45, 3))).T
        y = np.sin(7 * a) * (1 + interaction * (b - 0.5)) + np.cos(6 * c) + 0.1 * rng.normal(size=45)
        with quiet():
            fit = batten.fit(table(X, y), "y")
        assert fit.kind == "smooth"
        paired.append(len(result_of(fit).model.parts) > 3)
    assert shares[0] <= np.mean(paired) <= shares[1]


@pytest.mark.parametrize("rows", [40, 200])
@pytest.mark.parametrize("step", [0, 1], ids=["noise", "two groups"])
def test_prediction_intervals_cover_where_the_model_explains_little(rows, step):
    rng, inside = np.random.default_rng(5), []
    for _ in range(10):
        data = pl.DataFrame({"x": rng.choice(["a", "b"], rows + 500), "y": rng.normal(size=rows + 500)})
        data = data.with_columns(y=pl.col("y") + step * (pl.col("x") == "b"))
        with quiet():
            limits = batten.fit(data[:rows], "y").predict_interval(data[rows:], kind="prediction")
        y = data["y"].to_numpy()[rows:]
        inside.append(np.mean((limits[:, 0] <= y) & (y <= limits[:, 1])))
    assert 0.93 <= np.mean(inside) <= 0.97


def test_the_targets_own_error_is_no_input():
    assert batten.fit(example("silver"), "counts").to_dict()["features"] == ["time_s"]


def test_a_line_stays_a_line_beside_an_idle_input():
    rng = np.random.default_rng(5)
    x, idle = rng.uniform(2, 4, (2, 150))
    fit = batten.fit({"x": x, "idle": idle, "y": 4 * x + rng.normal(0, 1.5, 150)}, "y")
    assert list(fit.coefficients) == ["x"] and "exp" not in fit.equation()


def test_compound_interest_is_an_exponential_in_calendar_years():
    years = np.arange(2011.0, 2021)
    fit = batten.fit({"year": years, "y": np.round(1000 * 1.05 ** (years - 2010), 2)}, "y")
    assert chosen(fit) == "exponential-growth"


def test_decimal_years_have_a_season():
    year = 1990 + np.arange(96) / 12
    y = 3 * (year - 1990) + 2 * np.sin(2 * np.pi * year) + np.random.default_rng(0).normal(0, 0.3, 96)
    fit = batten.fit({"year": year, "y": y}, "y")
    assert chosen(fit) == "trend with a yearly season"
    assert fit.predict({"year": [1999.25]})[0] == pytest.approx(29.75, abs=0.4)


def test_a_table_of_counts_is_read_as_its_cases():
    table = {"sex": list("ffmm"), "lived": ["no", "yes"] * 2, "Freq": [126, 344, 1364, 367]}
    assert_allclose(
        batten.fit(table, "lived").predict_proba({"sex": ["f", "m"]})[:, 1], [0.732, 0.212], atol=0.01
    )


def test_a_few_lettered_labels_among_numbered_ones_are_no_typos(tmp_path):
    stations = [*map(str, 100 + np.arange(98) % 14), "c168", "c203"]
    y = np.arange(100) + np.random.default_rng(0).normal(size=100)
    pl.DataFrame({"station": stations, "x": np.arange(100) * 0.5, "y": y}).write_csv(tmp_path / "d.csv")
    assert batten.fit(tmp_path / "d.csv", "y").to_dict()["rows_used"] == 100


def test_a_line_is_not_credited_with_the_rows_that_have_a_level_to_themselves():
    rng = np.random.default_rng(0)
    x, kind = rng.uniform(1, 9, 60), [f"k{max(i - 47, 0) or -(i % 3)}" for i in range(60)]
    y = 10 * np.abs(x % 4 - 2) + rng.normal(0, 0.5, 60) + 100 * (np.arange(60) == 59)
    with quiet():
        fit = batten.fit({"x": x, "kind": kind, "y": y}, "y")
    errors = dict(fit.candidates[["description", "error"]].tolist())
    assert chosen(fit).startswith("smooth") and errors[chosen(fit)] < 2 < errors["linear"]
