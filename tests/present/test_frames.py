"""Tables as frames, and the stat for seaborn."""

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import batten
from tests.support import EXAMPLES, example

matplotlib.use("Agg")
HOUSE = example("whiteside")


@pytest.fixture(scope="module")
def fit():
    return batten.fit(HOUSE, "gas ~ temperature*insulation")


def test_by_term_and_by_model(fit):
    terms, model = fit.to_frame(), fit.to_frame("model").row(0, named=True)
    assert dict(terms["term", "estimate"].rows()) == {"intercept": fit.intercept, **fit.coefficients}
    assert terms["std_error"][1:].to_list() == list(fit.standard_errors.values())
    assert (fit.to_frame(level=0.5)["low"] > terms["low"]).all()
    assert (model["rows"], model["size"], model["error"]) == (56, 4, fit.error.estimate)
    assert model["sigma"] == pytest.approx(0.323, abs=5e-4)  # Venables and Ripley, section 6.1
    assert model["r_squared"] == pytest.approx(0.9277, abs=5e-5)


@pytest.mark.parametrize("by", ["term", "model", "candidate", "row"])
def test_both_libraries_hold_the_same(fit, by):
    assert_frame_equal(pl.from_pandas(fit.to_frame(by, library="pandas")), fit.to_frame(by))


def test_by_row_from_the_fit_a_frame_or_a_file(fit):
    rows = fit.to_frame("row")
    assert_allclose(rows["fitted"], fit.predict(HOUSE))
    assert_allclose(rows["fitted"] + rows["residual"], HOUSE["gas"])
    assert_allclose(rows["lower", "upper"], fit.predict_interval(HOUSE))
    for data in HOUSE, EXAMPLES / "whiteside.csv":
        assert_frame_equal(fit.to_frame("row", data), rows, check_column_order=False)


def test_new_rows_keep_their_index_their_columns_and_their_gaps(fit):
    new = pd.DataFrame({"temperature": [None, 40, 3], "insulation": "after", "fitted": "x"}, index=[7, 5, 9])
    with pytest.warns(batten.BattenWarning, match="1 of 3 rows"):
        rows = fit.to_frame("row", new)
    assert (
        rows.index.tolist() == [7, 5, 9] and (rows["fitted"] == "x").all() and rows["residual"].isna().all()
    )
    assert_allclose(rows["fitted_2"], [np.nan, *fit.predict(new[1:])])
    assert rows["extrapolating"].tolist() == [None, True, False]


def test_classes_dates_and_groups():
    iris, co2 = example("iris"), example("co2").head(9)
    classifier = batten.fit(iris, "species", degree=1, alpha=1.0)
    rows = classifier.to_frame("row")
    assert rows["species"].equals(iris["species"]) and (rows["predicted"] == classifier.predict(iris)).all()
    assert_allclose(rows["probability[virginica]"], classifier.predict_proba(iris)[:, 2])
    assert batten.fit(co2, "co2_ppm ~ date").to_frame("row")["date"].dt.date().equals(co2["date"])
    groups = batten.fit(HOUSE, "gas", model="linear", by="insulation")
    assert groups.to_frame("model")["insulation", "rows"].rows() == [("before", 26), ("after", 30)]
    assert groups.to_frame(library="pandas").shape == (4, 10)


def test_a_table_that_cannot_be_given_says_why(fit, tmp_path):
    fit.save(tmp_path / "m", rows=False)
    for model, arguments, words in [
        (batten.load(tmp_path / "m"), ["row"], "data="),
        (fit, ["rows"], "by must be"),
        (fit, ["term", HOUSE], "goes with"),
        (batten.fit(example("cars"), "distance_ft", span=0.8), [], "no coefficients"),
    ]:
        with pytest.raises(batten.InputError, match=words):
            model.to_frame(*arguments)


def drawn(data, stat, orient="x", scale=None, **roles):
    so = pytest.importorskip("seaborn.objects")
    figure = matplotlib.figure.Figure()
    plot = so.Plot(data, **roles).add(so.Line(), stat, orient=orient).add(so.Band(), stat, orient=orient)
    plot.scale(**scale or {}).on(figure).plot()
    return figure.axes[0]


@pytest.mark.parametrize("orient", ["x", "y"])
def test_seaborn_draws_each_groups_curve_and_band(orient):
    roles = dict(zip("xy" if orient == "x" else "yx", ["temperature", "gas"], strict=True))
    ax = drawn(HOUSE.to_pandas(), batten.Smooth(level=0.9), orient, color="insulation", **roles)
    for line, band, level in zip(ax.lines, ax.patches, ["before", "after"], strict=True):
        fit = batten.fit(HOUSE.filter(insulation=level).drop("insulation"), "gas", model="smooth")
        x, y = line.get_data()[:: 1 if orient == "x" else -1]
        limits, heights = fit.predict_interval({"temperature": x}, 0.9), band.get_xy()[:, int(orient == "x")]
        assert_allclose(y, fit.predict({"temperature": x}))
        assert_allclose([heights.min(), heights.max()], [limits.min(), limits.max()])


def test_seaborn_scales_and_small_groups():
    x = np.geomspace(1, 1000, 12)
    data = pd.DataFrame({"a": x, "b": 3 * x**0.75 * (1 + 1e-6 * np.sin(x)), "g": ["many"] * 11 + ["one"]})
    with pytest.warns(batten.BattenWarning, match="1 of the groups"):
        ax = drawn(
            data, batten.Smooth(model="linear"), scale={"x": "log", "y": "log"}, x="a", y="b", color="g"
        )
    (line,) = ax.lines
    assert_allclose(line.get_ydata(), 3 * line.get_xdata() ** 0.75, rtol=1e-5)


@pytest.mark.parametrize("keywords", [{}, {"formula": "y ~ x"}, {"loss": "binomial"}])
def test_seaborn_draws_the_share_of_a_yes_or_no(keywords):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    data = pd.DataFrame({"x": x, "y": (rng.logistic(size=300) < 2 * x) * 1})
    ax = drawn(data, batten.Smooth(**keywords), x="x", y="y")
    x, y = ax.lines[0].get_data()
    assert_allclose(y, 1 / (1 + np.exp(-2 * x)), atol=0.12)
    assert len(ax.patches[0].get_xy()) > 400
