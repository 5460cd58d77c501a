import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import batten
from batten import LinearRegression, LocalRegression, PolynomialClassifier, PolynomialRegression

MODELS = [
    LinearRegression(),
    PolynomialRegression(2),
    LocalRegression(0.8),
    PolynomialClassifier(1, alpha=1.0),
]


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=120),
            "when": pd.date_range("2024-01-01", periods=120),
            "site": rng.choice(["a", "b"], 120),
            "on": rng.random(120) < 0.5,
        }
    )
    return frame, (frame.x + (frame.site == "b") + rng.normal(size=120) > 0).to_numpy() * 1.0


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_pandas_polars_and_saved_models_agree_by_name(model, tmp_path):
    frame, y = table()
    expected = model.fit(frame, y).predict(frame)
    model.save(tmp_path / "m")
    shuffled = pl.from_pandas(frame)[["on", "site", "when", "x"]].with_columns(
        pl.col("when").cast(pl.Date), extra=1
    )
    assert_array_equal(batten.load(tmp_path / "m").predict(shuffled), expected)
    assert_allclose(
        model.fit(shuffled.drop("extra"), y).predict(frame.astype({"site": "category"})), expected, atol=1e-12
    )


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_faults_are_named(model):
    frame, y = table()
    model.fit(frame, y)
    with pytest.raises(batten.InputError, match=r"'site' has the level 'z' at row 0"):
        model.predict(frame.assign(site="z"))
    with pytest.raises(batten.InputError, match=r"lacks the column 'when'.*Did you mean 'When'"):
        model.predict(frame.rename(columns={"when": "When"}))
    for name in ("x", "when", "site"):
        with pytest.raises(batten.InputError, match=f"row 7, column '{name}'"):
            model.fit(frame.assign(**{name: frame[name].mask(frame.index == 7)}), y)


def test_categories_are_never_raised_to_powers():
    frame, y = table()
    model = PolynomialRegression(3).fit(frame, y)
    assert model.powers_[model.powers_[:, 2:].any(axis=1)].sum(axis=1).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("step", "unit", "slope"),
    [("1D", "days", 2), ("1h", "hours", 2), ("1461D", "years", 0.5), ("1ms", "seconds", 2000)],
)
def test_slopes_come_in_a_named_unit_at_any_resolution_and_zone(step, unit, slope):
    times = pd.DataFrame({"t": pd.date_range("1990-03-01", periods=20, freq=step, tz="UTC", unit="ns")})
    model = LinearRegression().fit(times, 2.0 * np.arange(20))
    assert model.coef_[0] == pytest.approx(slope, rel=1e-12) and f"in {unit} since 1990" in model.equation()
    elsewhere = times.assign(t=times.t.dt.tz_convert("Asia/Tokyo").dt.as_unit("ms"))
    assert_array_equal(model.predict(elsewhere), model.predict(times))


def test_numbers_as_names_and_as_levels():
    frame = pd.DataFrame({"g": pd.Categorical([1, 2] * 20), 2021: np.arange(40.0)})
    model = LinearRegression().fit(frame, [0, 10.0] * 20)
    assert_allclose(model.predict(frame[[2021, "g"]])[:2], [0, 10], atol=1e-12)
    assert [eval(model.equation("python"), {"g": g, "x_2021": 0}) for g in (1, 2, "2")] == [0, 10, 10]


def test_categories_alone_are_tested_on_levels_that_the_fit_has_seen():
    levels = np.arange(100) % 5
    X, y = pl.DataFrame({"g": levels.astype(str)}), levels + 0.1 * np.random.default_rng(0).normal(size=100)
    assert PolynomialRegression().fit(X, y).degree_ == 1
    assert batten.assess(LinearRegression(), X, y).estimate == pytest.approx(0.1, abs=0.02)
