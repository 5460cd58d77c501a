import os
import pty
import re
import signal
import subprocess
import sys
import time
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from tests.support import EXAMPLES, cli, cli_error, cli_json, cli_table, example

TREES, IRIS, CARS = (EXAMPLES / f"{name}.csv" for name in ("trees", "iris", "cars"))


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_fit_predict_show():
    printed = cli("fit", TREES, "--target", "volume_ft3", "--save", "m", "--details").stdout
    assert all(
        part in printed
        for part in ("cross-validated error", "<- chosen", "volume_ft3 = ", "std. error", "nested")
    )
    assert cli("show", "m", "--details").stdout == printed
    trees, rows = example("trees"), cli_table("predict", "m", TREES, "--interval", 0.9)
    model = batten.BattenRegressor().fit(trees[:, :2], trees[:, 2])
    assert rows[:, :3].equals(trees) and not rows["extrapolating"].any()
    assert_allclose(
        rows["prediction", "lower", "upper"],
        np.c_[model.predict(trees), model.predict_interval(trees, 0.9, "prediction")],
        rtol=1e-13,
    )
    assert cli("show", "m", "--equation", "sql").stdout == model.equation("sql") + "\n"


@pytest.mark.parametrize("solver", ["direct", "batch", "stochastic"])
def test_json(solver):
    found = cli_json("fit", CARS, "--target", "distance_ft", "--model", "linear", "--solver", solver)
    assert (found["model"], found["degree"], found["rows_used"], found["rows_dropped"]) == (
        "linear",
        1,
        50,
        0,
    )
    assert found["coefficients"] == pytest.approx({"speed_mph": 3.932408759}) and found[
        "intercept"
    ] == pytest.approx(-17.57909489)
    cars = example("cars")
    assert found["error"]["estimate"] == pytest.approx(
        batten.assess(batten.LinearRegression(), cars[:, :1], cars[:, 1]).estimate
    )


@pytest.mark.parametrize(
    ("curve", "kind"),
    [
        (lambda x: 3 * x, "linear"),
        (lambda x: x**2 - x, "polynomial"),
        (lambda x: x**3 - x, "equation"),
        (lambda x: np.sin(30 * x), "curve"),
        (lambda x: np.sin(8 * x**2), "smooth"),
    ],
)
def test_auto_takes_the_simplest_adequate_kind(curve, kind):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 400)
    pl.DataFrame({"x": x, "y": curve(x) + 0.2 * rng.normal(size=400)}).write_csv("d.csv")
    found = cli_json("fit", "d.csv", "--target", "y")
    assert found["model"] == kind and 0.17 < found["error"]["estimate"] < 0.35


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [0, 1], [2.5, 7.0]])
def test_classes_are_noticed(labels):
    iris = example("iris")
    iris.with_columns(species=pl.Series([labels[name == "virginica"] for name in iris["species"]])).write_csv(
        "d.csv"
    )
    assert (
        "classifier"
        in cli("fit", "d.csv", "--target", "species", "--degree", 1, "--alpha", 0.1, "--save", "m").stderr
    )
    rows = cli_table("predict", "m", "d.csv")
    assert (rows["prediction"] == rows["species"]).mean() > 0.9
    assert_allclose(rows[f"probability_{labels[0]}"] + rows[f"probability_{labels[1]}"], 1)
    assert cli_json("score", "m", "d.csv")["scores"][0]["error"]["estimate"] == pytest.approx(
        (rows["prediction"] != rows["species"]).mean()
    )


def test_gaps_identifiers_and_extrapolation():
    rows = [f"{i},s{i},{'NA' if i == 3 else i % 7},5,{'' if i == 4 else 2 * (i % 7) + 1}" for i in range(30)]
    with open("d.csv", "w") as file:
        file.write("\n".join(["id,name,x,batch,y", *rows]))
    result = cli("fit", "d.csv", "--target", "Y", "--gaps", "drop", "--save", "m")
    assert "y = 1 + 2*x" in result.stdout and "id, name were left out" in result.stderr
    assert "2 rows were dropped: x is missing in 1; y is missing in 1 (line 5, line 6)" in result.stderr
    result = cli("predict", "m", "-", input="x,note\n2,=1+1\n,gap\n9,a\n10,b\n")
    assert result.stdout.splitlines()[1:4] == ["2,'=1+1,5.0,false", ",gap,,", "9,a,19.0,true"]
    assert result.stderr.count("Warning") == 1


def test_by_group():
    example("iris")[:102].write_csv("d.csv")
    found = cli_json(
        "fit",
        "d.csv",
        "--target",
        "petal_width",
        "--by",
        "species",
        "--model",
        "linear",
        "--save",
        "m",
        "--report",
        "r.html",
    )
    assert list(found["groups"]) == ["setosa", "versicolor"] and "too small" in found["skipped"]["virginica"]
    rows, own = cli_table("predict", "m", IRIS), example("iris")[50:100]
    assert_allclose(
        rows["prediction"][50:100], batten.LinearRegression().fit(own[:, :1], own[:, 1]).predict(own)
    )
    assert rows["prediction"].null_count() == 50
    assert_allclose(batten.load("m").predict(example("iris")[99::-1]), rows["prediction"][99::-1])


def test_smooth():
    cars, rows = (
        example("cars"),
        cli_table("smooth", CARS, "--x", "speed_mph", "--y", "distance_ft", "--span", 0.6),
    )
    model = batten.LocalRegression(0.6).fit(cars[:, :1], cars[:, 1])
    assert_allclose(
        rows["smooth", "lower", "upper"], np.c_[model.predict(cars), model.predict_interval(cars)]
    )
    cli("smooth", IRIS, "--x", "petal_length", "--y", "petal_width", "--by", "species", "--out", "s.parquet")
    assert pl.read_parquet("s.parquet")["smooth"].count() == 150


def test_score_widens_for_several_models():
    example("cars")[::2].write_csv("train.csv")
    example("cars")[1::2].write_csv("test.csv")
    for degree in "123":
        cli("fit", "train.csv", "--target", "distance_ft", "--degree", degree, "--save", degree)
    one, three = (cli_json("score", *models, "test.csv")["scores"][0]["error"] for models in ("1", "123"))
    assert three["estimate"] == one["estimate"] and three["high"] > one["high"] and three["n_models"] == 3
    assert "widened" in cli("score", *"123", "test.csv").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit none.csv --target y", "does not exist"),
        ("fit d.csv --target petal_widht", "Did you mean 'petal_width'"),
        ("fit d.csv --target species --model linear", "holds text"),
        ("fit d.csv --target petal_width --features petal_width", "two parts"),
        ("fit d.csv --target petal_width --degree two", "whole number"),
        ("fit d.csv --target petal_width --model linear --span 0.5", "does not apply"),
        ("fit d.csv --target petal_width --model local --solver batch", "does not apply"),
        ("fit d.csv --target petal_width --save d.csv", "overwritten"),
        ("fit d.csv --target petal_width --report no/r.html", "folder"),
        ("show d.csv", "not a batten model"),
        ("show none", "No such file"),
        ("smooth d.csv --x species --y petal_width", "holds text"),
        ("score d.csv", "at least one model"),
    ],
)
def test_bad_input_gets_one_message(arguments, message):
    example("iris").write_csv("d.csv")
    assert message in cli_error(*arguments.split())
    assert pl.read_csv("d.csv").equals(example("iris"))


def test_an_unseen_level_names_its_line_and_keeps_the_old_output(tmp_path):
    cli("fit", IRIS, "--target", "petal_width", "--model", "linear", "--save", "m")
    (tmp_path / "new.csv").write_text("petal_length,species\n1,setosa\n2,Setosaa\n")
    (tmp_path / "out.csv").write_text("old")
    assert "line 3: species is 'Setosaa'" in cli_error("predict", "m", "new.csv", "--out", "out.csv")
    assert (tmp_path / "out.csv").read_text() == "old"


def test_the_report_is_whole_and_keeps_text_as_text(tmp_path):
    name = "<script>$x^$ [red]\x1b[2J"
    example("trees").rename({"height_ft": name}).write_parquet("d.parquet")
    result = cli("fit", "d.parquet", "--target", "volume_ft3", "--report", "r.html")
    html = (tmp_path / "r.html").read_text()
    assert "\x1b" not in result.stdout and "[red]" in result.stdout
    assert "<script>$" not in html and "://" not in html and "&lt;script&gt;" in html
    assert all(
        part in html
        for part in ("Expect predictions", "LaTeX", "SQL", "Coefficients", "Residuals", "31 rows")
    )
    pictures = [ElementTree.fromstring(b64decode(code)) for code in re.findall(r'base64,([^"]+)', html)]
    assert len(pictures) >= 5 and "<script>$x^$" in "".join(pictures[0].itertext())


def test_help_loads_nothing_heavy():
    code = "import sys, batten.cli; print({'numpy', 'numba', 'sklearn', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert "predict" in cli("--help").stdout


def test_a_terminal_shows_progress_and_ctrl_c_stops_the_fit():
    X = np.random.default_rng(0).normal(size=(200_000, 4))
    pl.DataFrame(X, list("abcy")).write_parquet("d.parquet")
    screen, terminal = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "batten",
        "fit",
        "d.parquet",
        "--target",
        "y",
        "--span",
        "0.5",
        "--save",
        "m",
    ]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        while b"Fitting" not in shown:
            shown += os.read(screen, 1000)
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    os.close(screen)
    assert os.listdir() == ["d.parquet"]


def test_numbered_levels_survive_a_round_trip_through_parquet():
    example("cars").with_columns(g=pl.int_range(50) % 2 * 1.0).write_csv("d.csv")
    for option in ("--by", "--categories"):
        cli("fit", "d.csv", "--target", "distance_ft", "--model", "linear", option, "g", "--save", "m")
        cli("predict", "m", "d.csv", "--out", "o.parquet")
        rows = cli_table("predict", "m", "o.parquet")
        assert_allclose(rows["prediction_2"], rows["prediction"])
        assert cli_json("score", "m", "o.parquet")["rows_used"] == 50
