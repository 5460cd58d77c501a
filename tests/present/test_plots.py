import matplotlib
import numpy as np
import polars as pl
import pytest
import scipy.sparse
from matplotlib import pyplot
from numpy.testing import assert_allclose

import batten
from batten import (
    LinearRegression,
    LocalRegression,
    PolynomialClassifier,
    PolynomialLift,
    PolynomialRegression,
)
from tests.support import example

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("ignore::batten.BattenWarning")


def drawn(axes):
    """Render, which is when bad labels fail, and return the labels."""
    np.ravel(axes)[0].figure.canvas.draw()
    assert all(ax.lines or ax.collections or ax.patches for ax in np.ravel(axes))
    return [(ax.get_xlabel(), ax.get_ylabel()) for ax in np.ravel(axes)]


def test_the_curve_is_the_prediction_on_the_given_axes():
    cars, ax = example("cars"), pyplot.figure().gca()
    model = PolynomialRegression(2).fit(cars[:, :1], cars[:, 1])
    assert model.plot(ax) is ax and drawn(ax) == [("speed_mph", "distance_ft")]
    x, y = ax.lines[0].get_data()
    assert_allclose(y, model.predict(x[:, None]))
    assert_allclose(ax.collections[0].get_offsets(), cars.to_numpy())


@pytest.mark.parametrize(
    "model", [PolynomialRegression(), LocalRegression(), PolynomialClassifier(max_degree=2, cv=2)], ids=repr
)
@pytest.mark.parametrize("columns", ["a", "t", "ab", "tb", "ac", "abc", "abt", "ak"])
def test_every_shape_of_table(model, columns):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "a": rng.normal(size=80),
            "b": rng.normal(size=80),
            "c": rng.choice(["_p", "$q^$"], 80),
            "t": np.datetime64("2020-01-01") + np.arange(80),
            "k": np.ones(80),
        }
    )
    model.fit(table[list(columns)], table["a"] + table["b"] > 0)
    assert {name for pair in drawn(model.plot()) for name in pair} >= set(columns) - {"c"}
    if columns in ("t", "abc"):
        assert drawn(model.plot(kind="ladder")) and drawn(model.plot(kind="residuals"))


def test_many_rows_and_many_columns_stay_legible():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 1))
    ax = LocalRegression(0.3).fit(X, X[:, 0]).plot()
    assert len(ax.collections[0].get_offsets()) == 4000 and "of 50,000 rows" in ax.get_title("left")
    X = scipy.sparse.random_array((500, 40), density=0.2, format="csr", rng=rng)
    labels = drawn(LinearRegression().fit(X, X @ np.arange(40.0)).plot())
    assert len(labels) == 12 and labels[0][0] in ("x39", "x38")


def test_the_descent_path_is_the_history():
    cars = example("cars")
    model = LinearRegression(solver=batten.BatchGD(0.3)).fit(cars[:, :1], cars[:, 1])
    assert_allclose(model.plot(kind="descent").lines[0].get_xydata(), model.history_.theta)
    assert drawn(model.plot(kind="loss")) == [("step", "loss")]


@pytest.mark.parametrize("settings", [{"span": 0.4, "robust": 1}, {"bandwidth": 2.0, "degree": 2}])
def test_the_local_polynomial_passes_through_the_fit(settings):
    cars = example("cars")
    model = LocalRegression(**settings).fit(cars[:, :1], cars[:, 1])
    line = model.plot(kind="weights", at=14.5).lines[1].get_data()
    assert np.interp(14.5, *line) == pytest.approx(model.predict([[14.5]])[0], rel=1e-4)


def test_x_space_beside_z_space():
    X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    y = (X**2).sum(axis=1) < 0.6
    assert drawn(PolynomialLift(terms=["1", "x0^2", "x1^2"]).fit(X).plot(X, y)) == [
        ("x0", "x1"),
        ("x0^2", "x1^2"),
    ]
    assert len(drawn(PolynomialClassifier(2).fit(X, y).plot(kind="lift"))) == 2


@pytest.mark.parametrize("kind", ["ladder", "descent", "weights", "lift", "pie"])
def test_a_plot_that_does_not_apply_says_why(kind):
    with pytest.raises(batten.InputError):
        LinearRegression().fit([[0], [1], [2]], [1, 2, 4]).plot(kind=kind)


@pytest.mark.parametrize(
    ("x", "scale"),
    [
        (np.geomspace(0.01, 100, 20), "log"),
        (np.r_[0, np.geomspace(0.01, 100, 19)], "symlog"),
        (np.linspace(1, 1000, 20), "linear"),
        (np.geomspace(0.01, 100, 20) - 0.5, "linear"),
    ],
)
def test_an_input_that_spans_decades_gets_a_log_axis_and_a_grid_to_suit(x, scale):
    ax = batten.fit({"x": x, "y": np.sin(np.arange(20)) + 9}, "y", model="linear").plot()
    grid = ax.lines[0].get_xdata()
    steps = np.diff(ax.xaxis.get_transform().transform(grid))
    assert drawn(ax) and (ax.get_xscale(), ax.get_yscale()) == (scale, "linear")
    assert steps.max() < 3 * steps.mean()
    assert_allclose(grid[[0, -1]], x[[0, -1]])


def test_a_target_gets_a_log_axis_only_if_the_fit_stays_above_zero():
    x = np.linspace(0, 9, 30)
    rows = {"x": x, "y": np.exp(x + np.sin(7 * x) / 9)}
    assert batten.fit(rows, "log(y) ~ x").plot().get_yscale() == "log"
    assert batten.fit(rows, "y ~ x").plot().get_yscale() == "linear"


def test_effects_are_drawn_for_the_inputs_that_the_fit_uses():
    rng = np.random.default_rng(0)
    rows = dict(zip("abc", rng.uniform(1, 2, (3, 60)), strict=True))
    rows["y"] = 3 * rows["a"] - rows["c"] + rng.normal(size=60) / 100
    fit = batten.fit(rows, "y", model="equation")
    assert drawn(fit.plot(kind="surface")) == [("a", "c")]
    axes = fit.plot(kind="effects")
    assert drawn(axes) == [("a", "y"), ("c", "y")]
    assert_allclose([np.polyfit(*ax.lines[0].get_data(), 1)[0] for ax in axes], [3, -1], atol=0.02)
    assert_allclose(
        fit.plot(kind="predicted").collections[0].get_offsets(), np.c_[fit.predict(rows), rows["y"]]
    )


def test_the_calibration_plot_shows_held_out_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    ax = batten.fit({"x": x, "y": rng.logistic(size=2000) < 2 * x}, "y ~ x").plot(kind="calibration")
    assert drawn(ax) == [("predicted probability of True", "share that were True")]
    assert_allclose(*ax.lines[1].get_xydata().T, atol=0.08)
