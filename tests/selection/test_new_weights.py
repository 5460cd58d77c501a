"""The weight of a new row, in prediction intervals and in readings taken backwards."""

import re
import shutil

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import batten
from batten import BattenWarning, InputError, LinearRegression, LocalRegression, PolynomialRegression
from tests.support import ROOT, cli, cli_error, cli_table, column, quiet

x = np.arange(1.0, 9)
y = 10 * x + x * np.array([-0.1, -0.5, 0.1, -0.3, 0.3, -0.1, 0.1, 0.5])
AT_SEVEN = [64.7, 76.5]


def line():
    return LinearRegression().fit(column(x), y, 1 / x**2)


def inferring():
    return pytest.warns(BattenWarning, match="inferred from how the training weights vary")


def test_a_given_weight_is_used_in_silence():
    assert_allclose(
        line().predict_interval([[7]], kind="prediction", sample_weight=1 / 49), [AT_SEVEN], atol=0.05
    )
    roots, limits = line().inverse_predict([70, 20], True, sample_weight=[1 / 49, 1 / 4])
    for reading, ends, weight in zip([70, 20], limits, [1 / 49, 1 / 4], strict=True):
        band = line().predict_interval(column(ends), kind="prediction", sample_weight=weight)
        assert_allclose([band[0, 1], band[1, 0]], reading)
    assert_allclose(line().predict(column(roots)), [70, 20])


def test_an_inferred_weight_survives_saving(tmp_path):
    line().save(tmp_path / "line.batten")
    for model in (line(), batten.load(tmp_path / "line.batten")):
        with inferring():
            assert_allclose(model.predict_interval([[7]], kind="prediction"), [AT_SEVEN], atol=0.05)
        with inferring():
            assert_allclose(model.inverse_predict(70, True)[1], [[6.4, 7.55]], atol=0.03)


def test_a_weight_from_a_column():
    model = LinearRegression().fit(pl.DataFrame({"x": x}), y, 1 / x**2)
    new = pl.DataFrame({"x": [7.0], "w": [1 / 49]})
    assert_allclose(model.predict_interval(new, kind="prediction", sample_weight="w"), [AT_SEVEN], atol=0.05)
    with pytest.raises(InputError, match="no column 'v'"):
        model.predict_interval(new, kind="prediction", sample_weight="v")
    for weight in (0, -1):
        with pytest.raises(InputError, match="sample_weight"):
            model.inverse_predict(70, True, sample_weight=weight)


def test_the_command_infers_the_weight_for_a_lone_column(tmp_path):
    LinearRegression().fit(pl.DataFrame({"x": x}), y, 1 / x**2).save(tmp_path / "line.batten")
    (tmp_path / "new.csv").write_text("x\n7.000\n")
    found = cli_table("predict", tmp_path / "line.batten", tmp_path / "new.csv", "--interval", 0.95)
    assert_allclose(found["lower", "upper"], [AT_SEVEN], atol=0.05)


def test_the_command_takes_the_weight_from_the_file(tmp_path):
    train, new, saved = (tmp_path / name for name in ("train.csv", "new.csv", "line.batten"))
    pl.DataFrame({"x": x, "y": y, "w": 1 / x**2}).write_csv(train)
    cli("fit", train, "--target", "y", "--weight", "w", "--model", "linear", "--save", saved)
    command = ("predict", saved, new, "--interval", 0.95)
    heavy = line().predict_interval([[7]], kind="prediction", sample_weight=1.0)[0]

    def limits(*more):
        return cli_table(*command, *more)["lower", "upper"].to_numpy()

    new.write_text("x,w,other\n7,1,0.020408\n7,,1\n")
    assert_allclose(limits(), [heavy, AT_SEVEN], atol=0.05)
    assert_allclose(limits("--weight", "other"), [AT_SEVEN, heavy], atol=0.05)
    assert "inferred" not in cli(*command, "--weight", "other").stderr
    assert "absent" in cli_error(*command, "--weight", "absent")
    assert "--interval" in cli_error("predict", saved, new, "--weight", "w")
    new.write_text("x,note\n7,a\n")
    assert_allclose(limits(), [AT_SEVEN], atol=0.05)
    assert cli(*command).stderr.count("inferred") == 1


@pytest.mark.parametrize(
    "spread",
    [lambda X: X[:, 1], lambda X: np.exp(X[:, 0] / 4), lambda X: X[:, 0] * X[:, 1], lambda X: X @ [3, 1]],
    ids=["an input", "exponential", "both inputs", "the mean"],
)
def test_laws_of_weights_are_recovered(spread):
    rng = np.random.default_rng(0)
    X, new = rng.uniform(1, 10, (200, 2)), rng.uniform(2, 9, (20, 2))
    model = LinearRegression().fit(X, X @ [3, 1] + 0.02 * spread(X) * rng.normal(size=200), spread(X) ** -2)
    with inferring():
        inferred = model.predict_interval(new, kind="prediction")
    given = model.predict_interval(new, kind="prediction", sample_weight=spread(new) ** -2)
    assert_allclose(np.diff(inferred), np.diff(given), rtol=0.02)


def test_a_new_row_counts_once_after_counts():
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(60, 2)), rng.integers(1, 6, 60)
    for inputs in (X, sparse.csr_array(X)):
        model = LinearRegression().fit(inputs, rng.normal(size=60), counts)
        once = model.predict_interval(inputs, kind="prediction", sample_weight=1)
        assert_allclose(model.predict_interval(inputs, kind="prediction"), once)


@pytest.mark.parametrize("model", [PolynomialRegression(1), LocalRegression(0.5)], ids=["line", "local"])
def test_coverage_at_both_ends(model):
    rng, at = np.random.default_rng(1), np.repeat([2.0, 18.0], 100)
    x, held = np.linspace(1, 20, 60), []
    for _ in range(100):
        with quiet():  # one run in a hundred looks like a series
            model.fit(column(x), x * rng.normal(10, 0.3, 60), 1 / x**2)
            low, high = model.predict_interval(column(at), kind="prediction").T
        new = at * rng.normal(10, 0.3, 200)
        held.append(((low < new) & (new < high)).reshape(2, -1).mean(axis=1))
    assert_allclose(np.mean(held, axis=0), 0.955, atol=0.025)


def test_coverage_of_readings_taken_backwards():
    rng, at = np.random.default_rng(2), np.repeat([3.0, 16.0], 20)
    x, held = np.linspace(1, 20, 20), []
    for _ in range(50):
        model = LinearRegression().fit(column(x), x * rng.normal(10, 0.3, 20), 1 / x**2)
        with quiet():
            low, high = model.inverse_predict(at * rng.normal(10, 0.3, 40), True)[1].T
        held.append(((low < at) & (at < high)).reshape(2, -1).mean(axis=1))
    assert_allclose(np.mean(held, axis=0), 0.95, atol=0.025)


def test_the_calibration_guides_command_gives_the_standard_curve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    command = re.search(r"^batten (fit .*)", (ROOT / "docs/guides/calibration.md").read_text(), re.M)[1]
    cli(*command.split(" --report")[0].split())
    assert batten.load("assay.batten").inverse_predict(1.56)[0] == pytest.approx(9.0, abs=0.15)
