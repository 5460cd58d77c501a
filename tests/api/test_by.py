"""`by` is a batch of fits."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from tests.support import cli, cli_table

X, SECOND = np.tile(np.arange(8.0), 2), np.repeat([False, True], 8)
Y = np.where(SECOND, 10 - X, 2 * X + 1)
DAYS = [datetime.date(2024, 4, 3), datetime.date(2024, 4, 15)]
LEVELS = {
    "floats": ([0.5, 2.0], ["0.50", "2.00"]),
    "float32": (np.float32([0.1, 1e-7]), ["0.1", "0.0000001"]),
    "integers": ([7, 10], ["007", "010"]),
    "booleans": ([False, True], ["FALSE", "True"]),
    "dates": (DAYS, ["03/04/2024", "15/04/2024"]),
    "times": (np.array(DAYS, "M8[ns]"), ["2024-04-03", "2024-04-15"]),
    "numbers as text": (["1.5", "20"], ["1.50", "2e1"]),
}


def table(levels):
    return {
        "g": levels[SECOND * 1] if isinstance(levels, np.ndarray) else [levels[i] for i in SECOND * 1],
        "x": X,
        "y": Y,
    }


@pytest.mark.parametrize("kind", LEVELS)
def test_a_group_is_found_however_it_is_spelt(kind, tmp_path):
    typed, spelt = map(table, LEVELS[kind])
    path, saved = tmp_path / "d.csv", tmp_path / "m.batten"
    pl.DataFrame(spelt).write_csv(path)
    for data in (pd.DataFrame(typed), path):
        fits = batten.fit(data, "y", model="linear", by="g")
        fits.save(saved)
        for new in (typed, pd.DataFrame(typed), pl.DataFrame(typed), path):
            assert_allclose([fits.predict(new), batten.load(saved).predict(new)], [Y, Y])
        assert_allclose(cli_table("predict", saved, path)["prediction"].cast(float), Y)
        assert_allclose(cli_table("invert", saved, path)["estimate"].cast(float), X, atol=1e-6)


def test_levels_of_one_value_stay_apart():
    fits = batten.fit(table(["1.1", "1.10"]), "y", model="linear", by="g")
    with pytest.warns(batten.BattenWarning, match="1.100 has no model"):
        assert_allclose(fits.predict({"g": ["1.10", "1.1", "1.100"], "x": [1, 1, 1]}), [9, 3, np.nan])


@pytest.mark.parametrize("from_command", [False, True])
def test_rows_without_a_prediction_get_nan_and_one_warning(from_command, tmp_path):
    data = pl.DataFrame(table([0.5, 2.0]) | {"kind": ["a", "b"] * 8})
    data.write_csv(tmp_path / "d.csv")
    fits = batten.fit(data, "y", model="linear", by="g")
    if from_command:
        cli(
            "fit",
            tmp_path / "d.csv",
            "--target",
            "y",
            "--model",
            "linear",
            "--by",
            "g",
            "--save",
            tmp_path / "m",
        )
        fits = batten.load(tmp_path / "m")
    new = pd.DataFrame(
        {"g": [2, 3, np.nan, 0.5, 0.5, 2], "x": [1, 1, 1, 1, np.nan, 1], "kind": list("aaaaaz")}
    )
    with pytest.warns(batten.BattenWarning) as raised:
        assert_allclose(fits.predict(new), [9, np.nan, np.nan, 3, np.nan, np.nan])
    (text,) = (str(warning.message) for warning in raised)
    assert all(
        part in text for part in ("4 of 6", "g = 3 has no model", "g is missing", "x is missing", "'z'")
    )
    assert fits.predict(new[:0]).shape == (0,)
    with (
        pytest.warns(batten.BattenWarning),
        pytest.raises(batten.InputError, match="no prediction for row 1"),
    ):
        batten.Holdout(new, np.arange(6)).score(fits)


def test_a_class_is_none_for_an_unseen_group():
    data = table([False, True]) | {"y": np.where(Y > 6, "high", "low")}
    fits = batten.fit(data, "y", degree=1, alpha=0.01, by="g")
    assert fits.predict(data).tolist() == data["y"].tolist()
    with pytest.warns(batten.BattenWarning, match="g is missing"):
        assert fits.predict({"g": [True, None], "x": [0, 0]}).tolist() == ["high", None]


def test_a_group_without_targets_is_reported():
    data = pl.DataFrame(table([0.5, 2.0]) | {"y": np.where(SECOND, np.nan, Y)}, nan_to_null=True)
    fits = batten.fit(data, "y", model="linear", by="g")
    assert list(fits.models) == ["0.5"] and "no usable row" in fits.to_dict()["skipped"]["2"]
    printed = cli("fit", "-", "--target", "y", "--model", "linear", "--by", "g", input=data.write_csv())
    assert "g = 2 was not fitted" in printed.stderr and "Not fitted" in printed.stdout
