import hashlib
import json
import pickle
import subprocess
import sys
import zipfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import batten
from tests.support import EXAMPLES, cli, cli_json, example, quiet

IRIS = EXAMPLES / "iris.csv"


def test_every_kind_of_table_gives_the_commands_answer():
    expected = cli_json("fit", IRIS, "--target", "petal_width", "--degree", 2)
    frame = pd.read_csv(IRIS)
    columns = {name: frame[name].to_numpy() for name in frame}
    lists = {name: frame[name].tolist() for name in frame}
    assert batten.fit(IRIS, "petal_width", degree=2).to_dict() == expected
    for data in (
        str(IRIS),
        frame,
        example("iris"),
        example("iris").lazy(),
        columns,
        lists,
        dd.from_pandas(frame, 3),
    ):
        fit = batten.fit(data, "petal_width", degree=2)
        assert fit.coefficients == pytest.approx(expected["coefficients"], rel=1e-10)
        assert fit.standard_errors == pytest.approx(expected["standard_errors"], rel=1e-10)
        assert fit.error.estimate == pytest.approx(expected["error"]["estimate"], rel=1e-9)
    assert (fit.kind, fit.degree, fit.classes) == ("polynomial", 2, None)
    assert {"petal_length^2", "species[virginica]"} <= set(fit.coefficients)


def test_gaps_are_dropped_and_counted_but_a_level_called_na_stays():
    frame = pd.DataFrame({"x": [1, 2, None, 4, 5, 6, 7, 8.0], "y": [2, 4, 6, 8, np.inf, 13, 15, 17.0]})
    frame["site"] = ["NA", "NA", "NA", "NA", "EU", "EU", None, "EU"]
    for data in (frame, frame.convert_dtypes().astype({"y": float}), dd.from_pandas(frame, 2)):
        with quiet():
            fit = batten.fit(data, "y", model="linear")
        assert fit.to_dict()["rows_dropped"] == 3 and "3 rows were dropped" in repr(fit)
        assert fit.coefficients == pytest.approx({"x": 2, "site[NA]": -1})


def test_an_ordered_categorical_keeps_its_baseline():
    dose = pd.Categorical(["low", "mid", "high"] * 4, ["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame({"dose": dose, "y": np.tile([1.0, 2, 4], 4) + np.repeat([0.1, -0.1, 0.2, -0.2], 3)})
    assert batten.fit(frame, "y", model="linear").coefficients == pytest.approx(
        {"dose[mid]": 1, "dose[high]": 3}
    )
    assert list(batten.BattenRegressor(model="linear").fit(frame[["dose"]], frame.y).coef_) == pytest.approx(
        [1, 3]
    )


def test_untidy_rows_get_nan_and_one_warning():
    frame = example("iris")
    fit = batten.fit(frame, "petal_width", features=["petal_length", "species"], model="linear")
    new = pd.DataFrame(
        {"petal_length": [1.5, None, 4.0, 5.0], "species": ["setosa", "setosa", "rosa", "virginica"]}
    )
    for method in (fit.predict, fit.predict_interval, fit.gradient):
        with pytest.warns(batten.BattenWarning, match="2 of 4 rows.*missing.*'rosa'") as raised:
            found = method(new)
        assert len(raised) == 1 and np.isnan(found[1:3]).all()
        assert_array_equal(found[[0, 3]], method(new.iloc[[0, 3]]))
    assert fit.extrapolating(new)[1:3].all()
    with pytest.raises(batten.InputError, match=r"lacks|no column"):
        fit.predict(new[["species"]])
    estimator = batten.LinearRegression().fit(frame["petal_length", "species"], frame["petal_width"])
    with pytest.raises(batten.InputError):
        estimator.predict(new)
    with quiet():
        assert_allclose(estimator.result_.predict(new), fit.predict(new))


def test_new_rows_may_be_a_path_a_dict_or_an_array():
    fit = batten.fit(EXAMPLES / "trees.csv", "volume_ft3", features="height_ft, diameter_in", model="linear")
    X = example("trees")["height_ft", "diameter_in"]
    for new in (EXAMPLES / "trees.csv", X.to_dict(as_series=False), X.to_numpy(), X.to_numpy().tolist()):
        assert_array_equal(fit.predict(new), fit.predict(X))


def test_numbers_named_as_categories_are_read_so_again():
    data = {"dose": [1, 2, 4] * 3, "y": [1.0, 5, 2, 1.2, 5.2, 2.2, 0.8, 4.8, 1.8]}
    fit = batten.fit(data, "y", categories=["dose"], model="linear")
    assert fit.predict({"dose": [2.0, 4.0]}) == pytest.approx([5, 2])


def test_a_classifier():
    fit = batten.fit(IRIS, "species", degree=1)
    assert fit.kind == "classifier" and list(fit.classes) == list(fit.coefficients) == list(fit.intercept)
    assert_array_equal(fit.classes[fit.predict_proba(IRIS).argmax(axis=1)], fit.predict(IRIS))
    with pytest.warns(batten.BattenWarning):
        assert fit.predict(
            example("iris").head(2).with_columns(petal_width=pl.Series([0.2, None]))
        ).tolist() == ["setosa", None]
    low, high = np.moveaxis(fit.predict_interval(IRIS), 1, 0)
    assert (low <= fit.predict_proba(IRIS)).all() and (fit.predict_proba(IRIS) <= high).all()


def test_the_error_is_that_of_assess_even_after_the_data_change():
    frame = pd.read_csv(EXAMPLES / "cars.csv").astype(float)
    X, y = frame.iloc[:, :1].copy(), frame.iloc[:, 1].copy()
    fit, estimator = batten.fit(frame, y.name, model="polynomial"), batten.PolynomialRegression().fit(X, y)
    expected = batten.assess(estimator, X, y)
    frame.iloc[:, 1], y.iloc[:] = 0.0, 0.0
    assert fit.error == estimator.result_.error == expected
    assert fit.candidates["chosen"].sum() == 1 and list(fit.candidates["error"]) == list(
        estimator.ladder_["cv_error"]
    )


def test_load_gives_back_the_kind_of_object_that_was_saved(tmp_path):
    frame, path = example("trees"), tmp_path / "m"
    fit = batten.fit(EXAMPLES / "trees.csv", "volume_ft3", degree=2, save=path)
    for copy in (batten.load(path), pickle.loads(pickle.dumps(fit))):
        assert type(copy) is batten.Fit and copy.to_dict() == fit.to_dict() and repr(copy) == repr(fit)
    provenance = batten.load(path).provenance
    assert provenance["sha256"] == hashlib.sha256((EXAMPLES / "trees.csv").read_bytes()).hexdigest()
    assert (provenance["data"], provenance["rows"], provenance["settings"]["degree"]) == ("trees.csv", 31, 2)
    listing = json.loads(zipfile.ZipFile(path).read("model.json"))["listing"][""]
    assert (
        dict(zip(listing["terms"], listing["coefficients"][0], strict=True))
        == {"intercept": fit.intercept} | fit.coefficients
    )
    batten.BattenRegressor(degree=2).fit(frame[:, :2], frame[:, 2]).save(path)
    assert repr(batten.load(path)) == "BattenRegressor(degree=2)"
    cli("fit", EXAMPLES / "trees.csv", "--target", "volume_ft3", "--degree", 2, "--save", path)
    assert (
        repr(batten.load(path)) == "PolynomialRegression(degree=2)"
        and batten.load(path).result_.error == fit.error
    )


@pytest.mark.parametrize("options", [{}, {"group": "batch"}, {"model": "polynomial", "weight": "w"}])
def test_a_file_without_rows_holds_none(tmp_path, options):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=60), "batch": np.arange(60) // 3, "w": rng.uniform(1, 2, 60)}
    data["y"] = data["x"] ** 2 + rng.normal(size=60)
    fit = batten.fit(data, "y", features=["x"], **{"degree": 2} | options)
    for rows in (True, False):
        fit.save(tmp_path / "m", rows=rows)
        inner = [value for name in "xy" for value in np.sort(data[name])[1:-1]]
        assert any(value.tobytes() in (tmp_path / "m").read_bytes() for value in inner) == rows
    copy = batten.load(tmp_path / "m")
    assert_array_equal(copy.predict(data, return_std=True), fit.predict(data, return_std=True))
    assert copy.error == fit.error and copy.equation("c") and "Coefficients" in repr(copy)
    with pytest.raises(batten.InputError, match="cannot be saved without"):
        batten.fit(data, "y", features=["x"], span=0.5).save(tmp_path / "m", rows=False)


def test_by_gives_a_fit_for_each_level(tmp_path):
    grouped = batten.fit(IRIS, "petal_width", by="species", model="linear", save=tmp_path / "m")
    assert grouped.to_dict() == cli_json(
        "fit", IRIS, "--target", "petal_width", "--by", "species", "--model", "linear"
    )
    assert type(batten.load(tmp_path / "m").models["setosa"]) is batten.Fit


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"degre": 2}, "Did you mean 'degree'"),
        ({"model": "linear", "span": 0.3}, "span= does not apply to a linear model"),
        ({"weight": [1, 2]}, "column's name"),
        ({"features": ["petal_lenght"]}, "petal_length"),
        ({"model": "tree"}, "must be one of"),
    ],
)
def test_bad_keywords_are_named_as_keywords(options, message):
    with pytest.raises(batten.InputError, match=message) as raised:
        batten.fit(IRIS, "petal_width", **options)
    assert "--" not in str(raised.value)


def test_bad_tables():
    for data, message in [
        (np.eye(3), "dict of columns"),
        ({"x": [1], "y": [1, 2]}, "differ in length"),
        ({"x": [], "y": []}, "no rows"),
    ]:
        with pytest.raises(batten.InputError, match=message):
            batten.fit(data, "y")


@pytest.mark.parametrize(
    ("name", "target"), [("trees", "volume_ft3"), ("iris", "species"), ("motorcycle", "acceleration_g")]
)
def test_small_work_imports_nothing_heavy(tmp_path, name, target):
    code = """
import sys, batten
from batten.cli import app
file, target, model = sys.argv[1:]
for line in (["fit", file, "--target", target, "--save", model], ["predict", model, file], ["show", model]):
    app(line, standalone_mode=False)
batten.fit(file, target, degree=1).save(model)
batten.load(model).predict(file)
heavy = {"sklearn", "matplotlib", "pandas", "scipy.stats", "scipy.optimize"}
if "motorcycle" not in file:  # whose long search for a law repays loading its kernel
    heavy.add("numba")
sys.exit(", ".join(heavy & set(sys.modules)) or 0)
"""
    command = [sys.executable, "-c", code, EXAMPLES / f"{name}.csv", target, tmp_path / "m"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
