"""Global fits, directions, twins, likelihoods and streams. Pinned numbers are from R's `nls` and `glm`."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import batten
from batten.curves import profile
from batten.data import frames
from batten.errors import InputError
from tests.curves.problems import planted
from tests.support import example, quiet

PUROMYCIN = example("puromycin")
DOSE = np.repeat([0, 0.03, 0.1, 0.3, 1, 3, 10, 30], 2)
DEATHS = {"dose": np.array([0.0, 1, 2, 4, 8, 16, 32]), "dead": np.array([0, 1, 8, 14, 15, 20, 20])}
DEATHS |= {"alive": 20 - DEATHS["dead"]}


def rising_and_falling():
    y = np.r_[100 / (1 + (DOSE / 0.5) ** 1.2), 100 - 100 / (1 + (DOSE / 2) ** 1.2)]
    noise = np.random.default_rng(0).normal(0, 0.5, 32)
    return {"drug": np.repeat(["down", "up"], 16), "dose": np.tile(DOSE, 2), "y": y + noise}


@pytest.mark.parametrize("curve", ["michaelis-menten", "vmax*x/(km + x)"])
def test_a_shared_parameter(curve):
    fit = batten.fit(PUROMYCIN, "rate", curve=curve, shared=["km"], features=["concentration", "state"])
    expected = {"vmax[treated]": 208.6301, "vmax[untreated]": 166.6041, "km": 0.0579718}
    assert fit.coefficients == pytest.approx(expected, rel=1e-6)
    assert fit.standard_errors["km"] == pytest.approx(0.0059102, rel=1e-5)
    assert fit.derive("vmax[treated]/vmax[untreated]").estimate == pytest.approx(208.6301 / 166.6041)


@pytest.mark.parametrize("curve", ["michaelis-menten", "vmax*concentration/(km + concentration)"])
def test_limits_for_one_level(curve):
    with pytest.warns(batten.BattenWarning, match=r"'vmax.untreated.' stopped at its bound"):
        limits = {"fixed": {"km[treated]": 0.05}, "bounds": {"vmax": (0, 500), "vmax[untreated]": (0, 150)}}
        found = batten.fit(PUROMYCIN, "rate", curve=curve, **limits).coefficients
    assert (found["km[treated]"], found["vmax[untreated]"]) == (0.05, 150)
    assert found["vmax[treated]"] == pytest.approx(203.0153, rel=1e-6)


def test_a_level_may_have_too_few_rows_for_a_curve_of_its_own():
    few = pl.concat([PUROMYCIN.head(12), PUROMYCIN.tail(1)])
    found = batten.fit(few, "rate", curve="michaelis-menten", shared="km").coefficients
    assert found["km"] == pytest.approx(0.064121, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shared": ["kmm"]}, "Did you mean 'km'"),
        ({"shared": ["km"], "by": "state"}, "not in by"),
        ({"shared": ["km"], "fixed": {"km[treated]": 1}}, "is shared"),
        ({"fixed": {"km[treatd]": 1}}, "Did you mean 'treated'"),
        ({"shared": 3}, "must list"),
    ],
)
def test_bad_sharing_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        batten.fit(PUROMYCIN, "rate", curve="michaelis-menten", **options)


@pytest.mark.parametrize("fixed", [None, {"top": 100, "bottom": 0}, {"hill": 1.2}])
def test_the_slope_shows_the_direction(fixed):
    apart = batten.fit(rising_and_falling(), "y", curve="4pl", by="drug", fixed=fixed).models
    joint = batten.fit(
        rising_and_falling(), "y", curve="4pl", shared=["top", "bottom"], fixed=fixed
    ).coefficients
    for level, expected in {"down": (0.5, -1.2), "up": (2, 1.2)}.items():
        own = apart[level].coefficients
        assert (own["ec50"], own["hill"], own["top"]) == pytest.approx((*expected, 100), rel=0.04)
        assert (joint[f"ec50[{level}]"], joint[f"hill[{level}]"]) == pytest.approx(expected, rel=0.04)


def test_logged_doses_point_to_the_sigmoid():
    with pytest.raises(InputError, match=r"logarithms.*sigmoid"):
        batten.fit({"x": np.log(DOSE[2:]), "y": DOSE[2:]}, "y", curve="4pl")


def test_a_flat_profile_has_an_open_end():
    with quiet():
        fit = batten.fit(example("mustard").filter(herbicide="bentazone"), "dry_matter", curve="4pl")
    slope = fit.to_frame().row(-1, named=True)
    assert slope["low"] == -np.inf and slope["high"] == pytest.approx(-3.4436, rel=1e-4)


@pytest.mark.parametrize("name", ["4pl", "plateau", "gaussian", "oral"])
def test_the_stacked_profile_agrees_with_its_plain_twin(name, monkeypatch):
    x, y, _ = planted(name, np.random.default_rng(0), n=25, noise=0.08)
    fast = batten.fit({"x": x, "y": y}, "y", curve=name).to_frame()
    monkeypatch.setattr(profile, "_STACKED_CELLS", 0)
    plain = batten.fit({"x": x, "y": y}, "y", curve=name).to_frame()
    for end in ("low", "high"):
        assert_allclose((fast[end] - plain[end]) / plain["std_error"], 0, atol=1e-4)


def test_twins_come_in_one_order_and_are_mentioned():
    rng, t = np.random.default_rng(0), np.geomspace(0.25, 24, 11)
    y = np.concatenate([rng.normal(9 * (np.exp(-0.1 * t) - np.exp(-ka * t)), 0.05) for ka in (0.7, 1, 2, 3)])
    data = {"subject": np.repeat(list("abcd"), 11), "t": np.tile(t, 4), "y": y}
    for curve in ("oral", "ka/(v*(ka - ke))*(exp(-ke*t) - exp(-ka*t))"):
        for fit in batten.fit(data, "y", curve=curve, by="subject").models.values():
            assert fit.coefficients["ke"] == pytest.approx(0.1, rel=0.05)
        assert "trade places" in repr(fit.summary())


@pytest.mark.parametrize("curve", ["sinusoid", None])
def test_a_sine_at_uneven_times(curve):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 100, 60)
    fit = batten.fit({"x": x, "y": rng.normal(np.sin(2 * np.pi * x / 2.3), 0.1)}, "y", curve=curve)
    assert fit.coefficients["period"] == pytest.approx(2.3, rel=1e-3)


def test_a_broken_line_on_few_rows_is_the_best_of_all():
    for rng in map(np.random.default_rng, range(25)):
        x = np.sort(rng.uniform(0, 10, n := rng.integers(6, 14)))
        y = rng.normal(1.5 * np.maximum(x - rng.uniform(2, 8), 0) + 0.3 * x, 0.6)
        bends = np.maximum(x - np.r_[x[1:-1], np.linspace(x[1], x[-2], 300)][:, None], 0)
        Q = np.linalg.qr(np.stack([np.ones_like(bends), x + 0 * bends, bends], axis=2))[0]
        with quiet():
            fit = batten.fit({"x": x, "y": y}, "y", curve="broken-line")
        least = (y @ y - np.square(y @ Q).sum(axis=1)).min()
        assert np.square(fit.predict({"x": x}) - y).sum() <= least * (1 + 1e-6), n


def test_an_idle_column_leaves_the_curve():
    data = example("dnase").with_columns(z=np.random.default_rng(0).normal(size=16))
    assert batten.fit(data, "density").equation() == batten.fit(example("dnase"), "density").equation()


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("cbind(dead, alive)", {}),
        ("cbind(dead, alive) ~ dose", {"curve": "hill", "fixed": {"vmax": 1}}),
        ("cbind(alive, dead)", {}),
    ],
)
def test_deaths_with_a_control(target, options):
    fit = batten.fit(DEATHS, target, **options)
    ec50 = fit.to_frame().filter(term="ec50").row(0, named=True)
    assert ec50["estimate"] == pytest.approx(2.9553, rel=1e-5)

    def misfit(hill, half):
        chance = special.expit(hill * np.log(DEATHS["dose"][1:] / half))
        return -2 * stats.binom.logpmf(DEATHS["dead"][1:], 20, chance).sum()

    least, *ends = (
        optimize.minimize_scalar(misfit, (1, 2), args=(ec50[at],)).fun for at in ("estimate", "low", "high")
    )
    assert_allclose(np.subtract(ends, least), stats.chi2.ppf(0.95, 1), rtol=1e-4)


@pytest.mark.parametrize("target", ["cbind(dead, alive)", "cbind(dead, alive) ~ dose"])
def test_new_rows_bring_their_own_trials(target):
    with quiet():
        fit = batten.fit(DEATHS, target)
    new = {"dose": [3.0, 3.0], "dead": [2, 500], "alive": [3, 500]}
    rows = fit.to_frame("row", new)
    assert_allclose(rows["residual"] + rows["fitted"], [0.4, 0.5])
    given = fit.predict_interval(new, kind="prediction", sample_weight=[5, 1000])
    assert_allclose(fit.predict_interval(new, kind="prediction"), given)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"curve": "plateau", "covariance": "HC3"},
        {"curve": "a*exp(-k*x) + c", "loss": "poisson"},
        {"curve": "plateau", "sigma": 4},
    ],
)
def test_a_stream_gets_the_curve_of_the_same_rows_in_memory(options, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 30_000)
    mean = 50 * np.exp(-0.3 * x) + 2
    data = {"x": x, "y": rng.poisson(mean) if "loss" in options else rng.normal(mean, 0.5)}
    held = batten.fit(data, "y", **options)
    monkeypatch.setattr(frames, "LONG_ROWS", 1000)
    monkeypatch.setattr(frames, "_SLICE_ROWS", 12_000)
    streamed = batten.fit(data, "y", **options)
    assert streamed.kind == "curve" and streamed.coefficients == pytest.approx(held.coefficients, rel=1e-6)
    assert streamed.standard_errors == pytest.approx(held.standard_errors, rel=1e-4)
