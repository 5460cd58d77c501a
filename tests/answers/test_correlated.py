"""Correlated inputs: the search, the flags and the plots must all stay with the data."""

import pickle

import matplotlib
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("ignore::batten.BattenWarning")


def stones(n=400, seed=0):
    rng = np.random.default_rng(seed)
    weight, shine = rng.uniform(0.3, 3, n), rng.uniform(0, 1, n)
    length, width = 6 * weight ** (1 / 3) * np.exp(rng.normal(size=(2, n)) / 100)
    price = 5 * weight + 2 * np.sin(5 * weight) + np.sin(9 * shine) + rng.normal(size=n) / 3
    return pl.DataFrame({"length": length, "width": width, "weight": weight, "shine": shine, "price": price})


def test_the_search_keeps_the_copy_that_suffices():
    fit = batten.fit(stones(), "price")
    rises = fit.importance()
    assert list(rises)[:2] == ["weight", "shine"] and rises["length"] == rises["width"] == 0


def test_copies_stay_where_their_difference_matters():
    rows = stones().with_columns(pl.col("price") + 30 * (pl.col("length") - pl.col("width")))
    assert min(batten.fit(rows, "price").importance()[name] for name in ("length", "width")) > 0.5


@pytest.mark.parametrize("settings", [{"model": "linear"}, {"model": "smooth"}, {"span": 0.5, "degree": 1}])
def test_an_unseen_pair_of_numbers_is_flagged_despite_a_wild_row(settings):
    rows = stones().with_columns(stones()["width"].scatter([0, 1], [60.0, 0.0]))
    fit = batten.fit(rows, "price", features=["length", "width", "shine"], cv=2, **settings)
    odd = {"length": [7.0, 7.0], "width": [4.5, 7.0], "shine": [0.5, 0.5]}
    for own in fit, pickle.loads(pickle.dumps(fit)):
        assert list(own.extrapolating(odd)) == [True, False]
        assert not own.extrapolating(rows).any()
    assert fit.extrapolating(stones(seed=1)).mean() < 0.04


def test_the_hole_of_a_ring_is_flagged():
    angle, noise = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 500))
    fit = batten.fit({"a": np.cos(angle), "b": np.sin(angle), "y": angle + noise}, "y ~ a + b")
    assert list(fit.extrapolating({"a": [0, 0.6], "b": [0, 0.8]})) == [True, False]


def test_unseen_combinations_of_levels_are_flagged():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"g": rng.choice(list("abc"), 300), "h": rng.choice(list("uvw"), 300)})
    rows = rows.with_columns(x=rng.uniform(0, 1, 300), y=rng.normal(size=300))
    rows = rows.filter(
        (pl.col("g") != "a") | (pl.col("h") != "u"), (pl.col("g") != "b") | (pl.col("x") < 0.4)
    )
    fit = batten.fit(rows, "y ~ g + h + x")
    new = {"g": list("aabb"), "h": list("uvvv"), "x": [0.5, 0.5, 0.9, 0.2]}
    assert list(fit.extrapolating(new)) == [True, False, True, False]
    assert not fit.extrapolating(rows).any()


def test_effect_plots_stay_with_the_data_and_obey_at():
    rows = stones()
    fit = batten.fit(rows, "price ~ length + width + shine*weight")
    length, _, shine, _ = fit.plot(kind="effects", at={"shine": 0.9})
    x, y = length.lines[0].get_data()
    along = {"length": x, "width": x, "weight": (x / 6) ** 3, "shine": np.full(len(x), 0.9)}
    assert_allclose(y, fit.predict(along), atol=0.5)
    assert length.get_title("left") == "shine = 0.9; with width, weight in step"
    assert "shine" not in shine.get_title("left")

    a, b = np.random.default_rng(0).normal(size=(2, 300))
    fit = batten.fit({"a": a, "b": a + b / 2, "y": a + b}, "y ~ a + b")
    x = np.concatenate([line.get_xdata() for line in fit.plot(kind="effects")[0].lines])
    assert 0.3 * np.ptp(a) < np.ptp(x) < 0.7 * np.ptp(a)


def test_copies_that_were_left_out_do_not_swell_the_band():
    fit = batten.fit(rows := stones(), "price")
    mean, new = (np.diff(fit.predict_interval(rows, kind=kind)) for kind in ("confidence", "prediction"))
    assert np.median(mean / new) < 0.6
