"""sigma and x_sigma, for every kind of model."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from batten.errors import InputError
from tests.support import cli, cli_json, cli_table, quiet

X = np.arange(1.0, 9)
LINE = {"x": X, "s": 0.1 * X, "y": 2 * X + 1 + 0.1 * X * [0.3, -0.5, 0.2, 0.4, -0.6, 0.1, -0.2, 0.3]}
PEARSON = {
    "x": [0.0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4],
    "y": [5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5],
    "sx": np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5,
    "sy": np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5,
}
LINES = [("y", {"model": "linear"}), ("y ~ x", {}), ("y ~ .", {}), ("y", {"curve": "a + b*x"}), ("y", {})]


@pytest.mark.parametrize(("target", "options"), LINES)
def test_a_line_with_known_errors(target, options):
    fit = batten.fit(LINE, target, sigma="s", **options)
    slope, found = fit.to_frame().row(-1, named=True), fit.to_dict()["chi_square"]
    assert (slope["estimate"], slope["std_error"]) == pytest.approx((1.993124, 0.056220), abs=1e-6)
    assert (found["value"], found["df"], found["p_value"]) == pytest.approx((1.01525, 6, 0.98503), rel=1e-4)
    assert "χ² is 1.01525 on 6" in repr(fit.summary()) and repr(fit.summary(details=True))


@pytest.mark.parametrize(("target", "options"), LINES)
def test_yorks_line(target, options):
    fit = batten.fit(PEARSON, target, sigma="sy", x_sigma={"x": "sx"}, **options)
    assert_allclose(fit.to_frame()["estimate"], [5.47991, -0.480533], rtol=2e-6)
    assert_allclose(fit.to_frame()["std_error"], [0.29497, 0.057985], rtol=2e-5)
    assert fit.to_dict()["chi_square"]["value"] == pytest.approx(11.8664, rel=1e-5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("options", "function", "truth"),
    [
        ({"curve": "plateau"}, lambda b, x: b[0] + (b[1] - b[0]) * np.exp(-b[2] * x), [1, 8, 0.5]),
        ({"curve": "michaelis-menten"}, lambda b, x: b[0] * x / (b[1] + x), [8, 2]),
        ({"degree": 2}, lambda b, x: b[0] + b[1] * x + b[2] * x * x, [1, 0.5, 0.2]),
    ],
)
def test_curves_agree_with_odrpack(seed, options, function, truth):
    odr, rng, x = pytest.importorskip("scipy.odr"), np.random.default_rng(seed), np.linspace(0.8, 10, 25)
    sx, sy = rng.uniform(0.05, 0.2, (2, 25))
    x, y = rng.normal(x, sx), rng.normal(function(truth, x), sy)
    with quiet():
        fit = batten.fit(
            {"x": x, "y": y, "sx": sx, "sy": sy}, "y", sigma="sy", x_sigma={"x": "sx"}, **options
        )
    solver = odr.ODR(odr.RealData(x, y, sx, sy), odr.Model(function), truth, sstol=1e-15, partol=1e-15)
    solver.set_job(deriv=1)
    theirs, terms = solver.run(), fit.to_frame()
    assert_allclose(terms["estimate"], theirs.beta, rtol=1e-5)
    assert_allclose(terms["std_error"], np.sqrt(np.diag(theirs.cov_beta)), rtol=1e-4)
    assert fit._result.known.value == pytest.approx(theirs.sum_square, rel=1e-8)


def test_errors_that_are_too_small_are_scaled_up():
    fit = batten.fit(LINE | {"s": LINE["s"] / 100}, "y ~ x", sigma="s")
    weighted = batten.fit(LINE | {"w": LINE["s"] ** -2}, "y ~ x", weight="w")
    assert_allclose(fit.to_frame()["low"], weighted.to_frame()["low"])
    assert "multiplied by" in repr(fit.summary())


def test_a_transformed_target_carries_its_errors_over():
    fit = batten.fit(LINE, "log(y) ~ log(x)", sigma=0.5)
    root = LINE["y"] / 0.5
    Z = np.c_[np.ones(8), np.log(X)] * root[:, None]
    assert_allclose(fit.to_frame()["estimate"], np.linalg.lstsq(Z, np.log(LINE["y"]) * root)[0])
    assert_allclose(fit.coefficient_covariance().matrix, np.linalg.inv(Z.T @ Z))


@pytest.mark.parametrize("options", [{"model": "local", "span": 0.5}, {"formula": "y ~ s(x)"}])
def test_a_smoother_takes_the_known_noise(options):
    x = np.linspace(0, 6, 60)
    data = {"x": x, "y": np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 60)}
    one, two = (
        batten.fit(data, "y", sigma=s, **options).predict(data, return_std=True)[1] for s in (0.2, 0.4)
    )
    assert_allclose(two, 2 * one, rtol=1e-4)


def test_a_new_row_brings_its_own_error(tmp_path):
    pl.DataFrame(LINE).write_csv(path := tmp_path / "d.csv")
    cli("fit", path, "--formula", "y ~ x", "--sigma", "s", "--save", saved := tmp_path / "m")
    fit = batten.fit(LINE, "y ~ x", sigma="s")
    mean, error = fit.predict(LINE, return_std=True)
    upper = mean + 1.959964 * np.hypot(error, LINE["s"])
    assert_allclose(fit.predict_interval(LINE, kind="prediction")[:, 1], upper, rtol=1e-6)
    assert_allclose(
        cli_table("predict", saved, path, "--interval", "0.95")["upper"].cast(float), upper, rtol=1e-3
    )
    assert "χ² is 1.01525" in cli("show", saved).stdout


def test_the_flags(tmp_path):
    pl.DataFrame(PEARSON).write_csv(path := tmp_path / "d.csv")
    flags = ["--sigma", "sy", "--x-sigma", "x=sx", "--derive", "root=-intercept/x", "--derive", "2*x"]
    found = cli_json("fit", path, "--formula", "y ~ x", *flags, "--save", saved := tmp_path / "m")
    assert found["derived"]["root"]["estimate"] == pytest.approx(5.47991 / 0.480533, rel=1e-5)
    assert found["derived"]["2*x"]["std_error"] == pytest.approx(2 * 0.057985, rel=1e-4)
    assert found["error"]["estimate"] > 0 and "root = -intercept/x" in cli("show", saved).stdout
    assert batten.load(saved)._result.known.bars is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "y_sd"}, "least certain.*sigma='y_sd'|least certain.*sigma=\"y_sd\""),
        ({"sigma": "s", "weight": "x"}, "Leave out weight"),
        ({"sigma": 0}, "above 0"),
        ({"sigma": [1, 2]}, "column's name or one number"),
        ({"sigma": "zero"}, "holds 0, but a standard deviation"),
        ({"sigma": "s", "loss": "poisson"}, "known size"),
        ({"x_sigma": {"x": 1}}, "Give those with sigma"),
        ({"sigma": 1, "x_sigma": {"s": 1}}, "not among the numeric inputs"),
        ({"sigma": 1, "x_sigma": {"x": 1}, "model": "local"}, "coefficients of its own"),
        ({"derive": {"a": "log(k)"}, "model": "linear"}, "no coefficient 'k'"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message), quiet():
        batten.fit(LINE | {"y_sd": X, "zero": X - 1}, "y", features="x", **options)
