"""Counts, precisions and declared dependence in local fits."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import batten
from batten import BattenWarning, InputError, LocalRegression
from tests.support import cli_error, cli_table, column, quiet

x = np.arange(1.0, 31)
X, y, AT = column(x), np.sin(x / 4), [[20], [28]]
WHOLE = np.arange(30) % 4 * 3 + 1


@pytest.mark.parametrize("unit", [1, 1e-9, 1234.5])
def test_precisions_match_r(unit, tmp_path):
    LocalRegression(0.3).fit(X, y, unit / x**2).save(tmp_path / "local.batten")
    assert_allclose(batten.load(tmp_path / "local.batten").predict(AT), [-0.891726, 0.609715], atol=5e-7)


def test_whole_numbers_are_counts_unless_called_precisions():
    repeated = LocalRegression(0.3).fit(X.repeat(WHOLE, axis=0), y.repeat(WHOLE)).predict(X)
    assert_allclose(LocalRegression(0.3).fit(X, y, WHOLE).predict(X), repeated, atol=1e-12)
    called = LocalRegression(0.3, weight_kind="precisions").fit(X, y, WHOLE).predict(X)
    assert_allclose(called, LocalRegression(0.3).fit(X, y, WHOLE / 7).predict(X), atol=1e-12)
    assert np.abs(called - repeated).max() > 1e-3
    with pytest.raises(InputError, match="weight_kind"):
        LocalRegression(weight_kind="count").fit(X, y)


@pytest.mark.parametrize("d", [1, 2])
def test_precisions_against_weighted_least_squares(d):
    rng = np.random.default_rng(d)
    X, weights = rng.uniform(size=(3000, d)).round(3), rng.lognormal(0, 1.5, 3000)
    y = np.sin(5 * X.sum(axis=1)) + rng.normal(size=3000) / np.sqrt(weights)
    fitted = LocalRegression(0.1, scale=False).fit(X, y, weights).predict(X)
    for query, value in zip(X[:10], fitted, strict=False):
        distance = np.linalg.norm(X - query, axis=1)
        root = np.sqrt(weights * np.maximum(1 - (distance / np.sort(distance)[299]) ** 3, 0) ** 3)
        theta = np.linalg.lstsq(np.c_[root, (X - query) * root[:, None]], y * root)[0]
        assert value == pytest.approx(theta[0], abs=1e-9)


def test_a_fit_saved_without_a_kind_counts_weight():
    fit = LocalRegression(0.3).fit(X, y, 1 / x**2)._fitted.model.fit
    older = replace(fit, precisions=type(fit).precisions)
    counted = LocalRegression(0.3, weight_kind="counts").fit(X, y, 1 / x**2)
    with quiet():
        assert_allclose(older.predict(X)[:, 0], counted.predict(X))
        assert abs(counted.predict(AT)[0] + 0.891726) > 0.1


def test_the_command_takes_the_kind(tmp_path):
    pl.DataFrame({"x": x, "y": y, "w": WHOLE}).write_csv(tmp_path / "wave.csv")
    command = ("smooth", tmp_path / "wave.csv", "--x", "x", "--y", "y", "--span", 0.3, "--weight", "w")
    for kind in ("auto", "precisions"):
        expected = LocalRegression(0.3, weight_kind=kind).fit(X, y, WHOLE).predict(X)
        assert_allclose(cli_table(*command, "--weight-kind", kind)["smooth"], expected, atol=1e-12)
    assert "--weight-kind" in cli_error(*command, "--weight-kind", "exact")


def test_means_follow_uneven_scatter():
    rng, level = np.random.default_rng(0), np.arange(600) % 2
    data = {"x": rng.random(600), "g": np.array(["p", "q"])[level], "y": rng.normal(0, 1 + 3 * level)}
    quiet, noisy = batten.fit(data, "y", span=0.7).means("g")["std_error"]
    assert noisy / quiet == pytest.approx(4, rel=0.25)


@pytest.mark.parametrize("kind", ["groups", "blocked", "undeclared"])
def test_bands_allow_for_dependence(kind, tmp_path):
    rng, t = np.random.default_rng(0), np.arange(2000.0)[:, None]
    groups = np.arange(2000) // 5 if kind == "groups" else None
    if groups is None:
        noise, factor = lfilter([0.8], [1, -0.6], rng.normal(size=2000)), 2.0
    else:
        noise, factor = rng.normal(size=400)[groups] + rng.normal(size=2000), np.sqrt(3)
    model = LocalRegression(0.3, cv="blocked" if kind == "blocked" else None).fit(t, noise, groups=groups)
    plain = LocalRegression(0.3).fit(t, rng.permutation(noise))
    for width in (lambda m: np.diff(m.predict_interval(t)), lambda m: m.predict(t, return_std=True)[1]):
        assert width(model).mean() / width(plain).mean() == pytest.approx(factor, rel=0.12)
    assert ("HAC" in str(model.summary())) == (kind == "undeclared")
    with pytest.warns(BattenWarning, match="holds them all"):
        model.save(tmp_path / "m")
    assert_allclose(batten.load(tmp_path / "m").predict_interval(t[:5]), model.predict_interval(t[:5]))
