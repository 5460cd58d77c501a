"""Expressions, limits on parameters, and a curve through every door."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import batten
from batten.errors import BattenWarning, ConvergenceError, InputError, RankWarning
from batten.terms.calculus import evaluate
from batten.terms.parser import parse
from tests.support import EXAMPLES, cli, cli_error, cli_json, cli_table, example, quiet

X = np.linspace(0, 10, 30)
NOISE = np.random.default_rng(0).normal(size=30)
DECAY = {"time": X, "y": 3 * np.exp(-0.4 * X) + 0.05 * NOISE}


@pytest.mark.parametrize(
    ("curve", "low", "high", "truth"),
    [
        ("a*exp(-k*x)*cos(w*x + p)", 0, 1e-6, {"a": 3e9, "k": 3e5, "w": 5e6, "p": 0.7}),
        ("a/(x^5*(exp(b/x) - 1))", 3e-7, 5e-6, {"a": 3.7e-16, "b": 4e-6}),
        ("10^(a - b/(c + x))", 10, 100, {"a": 8.07, "b": 1730, "c": 233}),
        ("a + b*tanh((x - c)/d)", 1990, 2020, {"a": 1e-8, "b": 2e-8, "c": 2004, "d": 3}),
        ("a*(x - c)^b", 5e7, 2e8, {"a": 2, "c": 4.6e7, "b": 0.5}),
    ],
)
def test_expressions_in_odd_units(curve, low, high, truth):
    x = np.linspace(low, high, 60)
    fit = batten.fit({"x": x, "y": evaluate(parse(curve, ["x"]), {"x": x}, truth)}, "y", curve=curve)
    assert fit.coefficients == pytest.approx(truth, rel=1e-7, abs=0)


def test_an_expression_reads_only_the_columns_that_it_names():
    table = DECAY | {"note": np.where(X > 5, np.nan, 1.0)}
    named = batten.fit(DECAY, "y", curve="decay")
    for options in (
        {"curve": "y = a*exp(-k*time)"},
        {"curve": "a*exp(-k*x)", "features": "time", "random_state": 7},
    ):
        fit = batten.fit(table, "y", **options)
        assert_allclose(list(fit.coefficients.values()), list(named.coefficients.values()), rtol=1e-8)
        assert_allclose(fit.error.estimate, named.error.estimate, rtol=0.05)


def test_the_error_is_that_of_refits_from_nothing():
    misses = [
        DECAY["y"][i]
        - batten.fit({k: np.delete(v, i) for k, v in DECAY.items()}, "y", curve="decay").predict({"time": X})[
            i
        ]
        for i in range(30)
    ]
    assert_allclose(
        batten.fit(DECAY, "y", curve="decay").error.estimate, np.sqrt(np.mean(np.square(misses))), rtol=1e-3
    )


@pytest.mark.parametrize("loss", ["squared", "robust"])
def test_a_transformed_target(loss):
    table = {"time": X, "y": np.exp(1 - 0.4 * X**1.2 + 1e-4 * NOISE)}
    fit = batten.fit(table, "y", curve="log(y) ~ a - k*time^p", loss=loss)
    assert fit.coefficients == pytest.approx({"a": 1, "k": 0.4, "p": 1.2}, rel=1e-3)
    assert_allclose(fit.predict({"time": X}), table["y"], rtol=1e-3)


def test_bands_gradients_and_inverses_follow_the_curve():
    fit, at = batten.fit(DECAY, "y", curve="decay"), np.array([0.5, 4.0])
    (a, k), covariance = optimize.curve_fit(
        lambda x, a, k: a * np.exp(-k * x), X, DECAY["y"], [3, 0.4], xtol=1e-14
    )
    mean = a * np.exp(-k * at)
    slopes = np.c_[mean / a, -at * mean]
    reach = stats.t.ppf(0.975, 28) * np.sqrt(np.sum(slopes @ covariance * slopes, axis=1))
    assert_allclose(
        fit.predict_interval({"time": at}, kind="confidence"), np.c_[mean - reach, mean + reach], rtol=1e-5
    )
    assert_allclose(fit.gradient({"time": at})[:, 0], -k * mean, rtol=1e-5)
    found, limits = fit.inverse_predict(mean, return_interval=True)
    assert_allclose(found, at, rtol=1e-5)
    assert_allclose(fit.predict_interval({"time": limits[:, 0]}, kind="prediction")[:, 0], mean, rtol=1e-6)
    assert fit.extrapolating({"time": [5.0, 11.0]}).tolist() == [False, True]


def test_fixed_values_and_bounds():
    fixed = batten.fit(DECAY, "y", curve="decay", fixed={"rate": 0.2})
    column = np.exp(-0.2 * X)
    assert fixed.coefficients == pytest.approx(
        {"initial": column @ DECAY["y"] / (column @ column), "rate": 0.2}
    )
    assert fixed.summary().statistics["df_residual"] == 29 and np.isnan(fixed.standard_errors["rate"])
    with pytest.warns(RankWarning, match="'k' stopped at its bound"):
        bounded = batten.fit(DECAY, "y", curve="a*exp(-k*time)", bounds={"k": (None, 0.2)})
    assert_allclose(list(bounded.coefficients.values()), list(fixed.coefficients.values()))


def test_a_start_that_is_overruled_is_mentioned_and_bounds_keep_it():
    x = np.linspace(0, 10, 100)
    table = {"x": x, "y": 2 * np.exp(-8 * (x - 2) ** 2) + 1.5 * np.exp(-8 * (x - 7) ** 2)}
    fit = batten.fit(table, "y", curve="gaussian", start={"center": 7, "sigma": 0.3}, covariance="classical")
    assert fit.coefficients["center"] == pytest.approx(2, abs=0.01) and "start led to a worse" in repr(
        fit.summary()
    )
    fit = batten.fit(table, "y", curve="gaussian", bounds={"center": (6, 8)}, covariance="classical")
    assert fit.coefficients["center"] == pytest.approx(7, abs=0.01)


def test_doubts_are_voiced():
    with pytest.warns(
        BattenWarning, match="'tmp' was fitted as a parameter, but it looks like the column 'temp'"
    ):
        batten.fit(DECAY | {"temp": NOISE}, "y", curve="a*exp(-k*time) + tmp")
    with pytest.warns(RankWarning, match="do not determine 'a', 'b'"):
        batten.fit(DECAY, "y", curve="a*b*exp(-k*time)")
    with pytest.warns(BattenWarning, match="infinite among the data, at time = 4.3"):
        batten.fit({"time": X, "y": 1 / (X - 4.3)}, "y", curve="a/(time - b)")
    with pytest.raises(ConvergenceError, match="subtract a value"):
        batten.fit(DECAY | {"time": 1.8e9 + X}, "y", curve="a*exp(-k*time)")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"curve": "michaelis-menton"}, "Did you mean 'michaelis-menten'"),
        ({"curve": "a*exp(-k*tme)"}, "uses none of the inputs.*Did you mean 'time'"),
        ({"curve": "2*time"}, "from 1 to 40 parameters"),
        ({"curve": "z ~ a*time"}, "left side holds 'z'"),
        ({"curve": "a + b*log(time)"}, "row 0, where column 'time' is 0"),
        ({"curve": "arrhenius"}, "needs x > 0"),
        ({"curve": np.exp}, "must be text"),
        ({"curve": "decay", "start": {"rat": 1}}, "Did you mean 'rate'"),
        ({"curve": "decay", "start": [1, 2]}, "must be a dict"),
        ({"curve": "decay", "bounds": {"rate": (2, 1)}}, r"must be \(low, high\)"),
        ({"curve": "decay", "fixed": {"rate": 1, "initial": 1}}, "nothing to fit"),
        ({"curve": "hill", "fixed": {"hill": -1}}, "is positive"),
        ({"start": {"a": 1}}, "Name it with curve="),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        batten.fit(DECAY, "y", **options)


def test_files_exports_and_estimators_keep_the_curve(tmp_path):
    table = example("puromycin")
    fit = batten.fit(table, "rate", curve="hill", fixed={"hill": 1}, covariance="HC3", save=tmp_path / "m")
    loaded = batten.load(tmp_path / "m")
    assert repr(loaded.summary()) == repr(fit.summary())
    assert loaded.to_frame(level=0.9).equals(fit.to_frame(level=0.9))
    assert "concentration" in repr(loaded.summary(level=0.9)).split("What matters")[1]  # it needed the rows
    columns = {name: table[name].to_numpy() for name in table.columns}
    assert_allclose(eval(fit.equation("python"), {"np": np, **columns}), fit.predict(table), rtol=1e-13)
    model = batten.BattenRegressor(curve="michaelis-menten").fit(table.drop("rate"), table["rate"])
    assert_allclose(model.predict(table.drop("rate")), fit.predict(table), rtol=1e-7)


def test_the_command(tmp_path):
    file, saved = EXAMPLES / "puromycin.csv", tmp_path / "m.batten"
    fit = ["fit", file, "--target", "rate", "--curve", "v*concentration/(k + concentration)"]
    groups = cli_json(*fit, "--by", "state", "--start", "v=100,k=1", "--bounds", "k=0:", "--save", saved)[
        "groups"
    ]
    assert groups["untreated"]["coefficients"] == pytest.approx({"v": 160.280048, "k": 0.04770819})
    assert cli_table("predict", saved, file)["prediction"][0] == pytest.approx(212.683743 * 0.02 / 0.08412128)
    cli(*fit, "--fixed", "k=0.06", "--save", saved, "--no-rows")
    assert "k was fixed" in cli("show", saved).stdout
    assert "must look like a=0:1" in cli_error(*fit, "--bounds", "k=0")
    assert "vmax*x/(km + x)" in cli("curves").stdout
    assert cli_json("curves")["curves"][0]["parameters"] == ["coefficient", "exponent"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rise", [0, 10])
def test_an_inactive_compound_or_a_step_has_a_bounded_band_between_the_doses(seed, rise):
    x, between = np.tile(np.geomspace(0.01, 10, 8), 3), {"x": np.geomspace(0.01, 10, 60)}
    y = np.random.default_rng(seed).normal(5 + rise * (x > 5), 0.3)
    with quiet():
        fit = batten.fit({"x": x, "y": y}, "y", curve="4pl")
        low, high = fit.predict_interval(between).T
    assert (low <= fit.predict(between)).all() and (fit.predict(between) <= high).all()
    assert abs(fit.coefficients["top"]) < 1e7
    assert low.min() > 3 - rise and high.max() < 7 + 2 * rise
