"""Readings turned into inputs: published figures, flags, and the command."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from tests.support import cli, cli_error, cli_json, cli_table, example, quiet, reference

LINES = ["din32645", "massart_example_7", "massart_example_8", "arsenic", "crystal"]


def published(name):
    case = reference("calibration/expected.json")[name]
    x, y = reference(f"calibration/{case['file']}").T
    weights = {"w": case["weights"]} if "weights" in case else {}
    fit = batten.fit({"x": x, "y": y} | weights, "y", model="linear", weight="w" if weights else None)
    return fit, case["cases"]


def rounds_to(value, text):
    return f"{value:.{len(text.partition('.')[2])}f}" == text


@pytest.mark.parametrize("name", LINES)
def test_published_estimates_and_limits(name):
    fit, cases = published(name)
    for case in (case for case in cases if case["quantity"] in ("wald", "inversion")):
        found = fit.invert(
            case["y0"],
            replicates=1e30 if case.get("mean_response") else case["m"],
            level=case["level"],
            method=case["quantity"],
            sample_weight=case.get("w0"),
        )
        values = {key: found[key][0] for key in ("estimate", "lower", "upper")}
        assert_allclose(list(values.values()), [case["recomputed"][key] for key in values], rtol=1e-9)
        values["half_width"] = (values["upper"] - values["lower"]) / 2
        assert all(rounds_to(values[key], text) for key, text in case["published"].items() if key in values)


def test_the_limits_of_din_32645():
    limits = published("din32645")[0].detection_limits()
    found = [limits.decision, limits.detection, limits.quantification]
    assert_allclose(found, [0.0698126968754, 0.139625393751, 0.211949996076], rtol=1e-10)
    assert all(map(rounds_to, found, ["0.07", "0.14", "0.212"]))
    massart = published("massart_example_7")[0]
    found = [massart.detection_limits(0.05, replicates=m).quantification for m in (1, 3)]
    assert_allclose(found, [13.9776560775, 9.97139657236], rtol=1e-10)


def line(slope=2.0, unit=1.0):
    x = np.repeat(np.arange(0.0, 12, 2), 2)
    return {"conc": x * unit, "signal": 1 + slope * x + np.tile([0.1, -0.1, 0.05], 4)}


@pytest.mark.parametrize(("slope", "unit"), [(-2.0, 1.0), (2.0, 1e-9), (2.0, 1e9)])
def test_limits_follow_the_units_and_ignore_the_direction(slope, unit):
    plain, other = (batten.fit(data, "signal", model="linear") for data in (line(), line(slope, unit)))
    assert_allclose(other.detection_limits().detection / unit, plain.detection_limits().detection, rtol=5e-3)
    found = other.invert([1 + slope * 0.1, 1 + slope * 5])
    assert found.flag == ["below the detection limit", ""]
    assert_allclose(found.estimate / unit, [0.1, 5], atol=0.03)


def test_doubtful_readings_are_flagged_and_the_others_go_on():
    fit = batten.fit(line(), "signal", model="linear")
    found = fit.invert([11, 22, 100, np.nan, 0.5])
    low = "out of range (low reading); below the detection limit"
    assert found.flag == ["", *["out of range (high reading)"] * 2, "missing", low]
    assert_allclose(fit.predict({"conc": found.estimate[[0, 1, 4]]}), [11, 22, 0.5], rtol=1e-12)
    assert np.isnan(found.estimate[2:4]).all() and found.lower[1] < found.estimate[1] < found.upper[1] < 11
    assert_allclose([found.lower[0], found.upper[0]], fit.inverse_predict([11], True)[1][0], rtol=1e-12)
    assert not len(fit.invert([]).estimate)


def test_two_solutions_are_listed_until_a_stretch_is_chosen():
    x = np.arange(11.0)
    fit = batten.fit({"x": x, "y": 36 - (x - 6) ** 2}, "y", degree=2)
    found = fit.invert([32, 11])
    assert found.flag == ["two solutions: 4 and 8", ""] and np.isnan(found.estimate[0])
    assert_allclose([found.estimate[1], fit.invert(32, between=(6, 10)).estimate[0]], [1, 8])


def test_a_logarithm_is_followed_below_the_lowest_standard_and_has_no_blank():
    x = np.geomspace(1, 1000, 10)
    fit = batten.fit({"x": x, "y": np.log(x) + np.tile([0.01, -0.01], 5)}, "y ~ log(x)")
    assert_allclose(fit.invert(np.log([0.5, 3])).estimate, [0.5, 3], rtol=0.02)
    with pytest.raises(batten.InputError, match="no value at x = 0"):
        fit.detection_limits()


def test_recovery_reads_each_standard_back():
    fit = batten.fit(example("dnase"), "density", curve="michaelis-menten")
    standards = fit.recovery().standards
    assert [s.replicates for s in standards] == [2] * 8
    assert_allclose(
        fit.predict({"concentration": [s.found for s in standards]}), [s.reading for s in standards]
    )
    assert_allclose([s.recovery for s in standards], [100 * s.found / s.nominal for s in standards])


def test_intervals_of_replicates_cover():
    random, x, covered = np.random.default_rng(1), np.linspace(0, 10, 8), 0
    for _ in range(25):
        fit = batten.LinearRegression().fit(x[:, None], 2 * x + random.normal(size=8)).result_
        truth = random.uniform(2, 8, 40)
        found = fit.invert(2 * truth + random.normal(size=40) / np.sqrt(3), replicates=3, level=0.9)
        covered += ((found.lower < truth) & (truth < found.upper)).sum()
    assert 850 < covered < 950


def test_the_command_pools_replicates_and_needs_no_training_rows(tmp_path):
    standards, samples, model = (tmp_path / name for name in ("standards.csv", "samples.csv", "m"))
    pl.DataFrame(line()).write_csv(standards)
    samples.write_text("id,signal\na,10\n=b,99\na,12\nc,\n,11\n")
    found = cli_json("fit", standards, "--target", "signal", "--degree", 1, "--save", model, "--no-rows")
    fit = batten.fit(standards, "signal", degree=1)
    assert found["detection_limits"] == fit.detection_limits().to_dict() and len(found["recovery"]) == 6
    rows, expected = (
        cli_table("invert", model, samples, "--sample", "id"),
        fit.invert([11, 11], replicates=[2, 1]),
    )
    assert rows["flag"].to_list() == [None, "out of range (high reading)", None, "missing", None]
    assert rows["replicates"].to_list() == [2, 1, 2, 0, 1] and rows["id"][1] == "'=b"
    assert_allclose(rows["upper"][[0, 2, 4]], expected.upper[[0, 0, 1]])
    assert cli_table("invert", model, samples).columns == [
        "id",
        "signal",
        "estimate",
        "lower",
        "upper",
        "flag",
    ]
    assert "2 rows are flagged" in cli("invert", model, samples).stderr
    samples.write_text("id,signal\na,10\na,OVRFLW\nb,<0.5\nc,NA\nd,12.5\n")
    flags = [*["a replicate is not a number"] * 2, "not a number", "missing", None]
    assert cli_table("invert", model, samples, "--sample", "id")["flag"].to_list() == flags
    samples.write_text("id,od\na,10\n")
    assert "--reading" in cli_error("invert", model, samples)
    assert "two numbers" in cli_error("invert", model, samples, "--reading", "od", "--between", "3")


@pytest.mark.parametrize(
    "how", [["--target", "signal", "--by", "plate", "--degree", 1], ["--formula", "signal ~ conc*plate"]]
)
def test_each_plate_is_read_through_its_own_curve(tmp_path, how):
    standards, samples, model = (tmp_path / name for name in ("standards.csv", "samples.csv", "m"))
    plates = [
        pl.DataFrame(line(slope)).with_columns(plate=pl.lit(name)) for name, slope in (("p", 2), ("q", 4))
    ]
    pl.concat(plates).write_csv(standards)
    samples.write_text("plate,signal\nq,17\np,17\nz,17\n")
    cli("fit", standards, *how, "--save", model)
    rows = cli_table("invert", model, samples)
    assert_allclose(rows["estimate"][:2], [4, 8], atol=0.02)
    assert rows["flag"].to_list() == [None, None, "no curve for this plate"]


def test_the_dose_at_which_half_respond():
    dose = np.arange(1.0, 8)
    data = {"dose": dose, "share": np.array([1, 2, 6, 11, 15, 18, 19]) / 20, "n": np.full(7, 20)}
    with quiet():
        fit = batten.fit(data, "share ~ dose", loss="binomial", weight="n")
        half = fit.to_dict()["half_response"]
    assert_allclose(half["estimate"], -fit.intercept / fit.coefficients["dose"])
    assert_allclose(fit.predict_interval({"dose": half["interval"]})[[0, 1], [1, 0]], 0.5)


def test_a_reading_takes_the_weight_of_a_standard_at_its_level_and_says_so():
    x = np.arange(1.0, 9)
    y = 10 * x + x * [-0.1, -0.5, 0.1, -0.3, 0.3, -0.1, 0.1, 0.5]
    fit = batten.fit({"x": x, "y": y, "w": x**-2}, "y", model="linear", weight="w")
    with pytest.warns(batten.BattenWarning, match="inferred"):
        found = fit.invert(70)
    assert_allclose([found.lower[0], found.upper[0]], [6.4, 7.55], atol=0.03)
