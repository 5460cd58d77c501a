"""Counts, precisions and declared dependence in local fits."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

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


@pytest.mark.parametrize(("cv", "groups"), [("blocked", None), (None, x // 5)])
def test_bands_say_that_they_ignore_dependence(cv, groups):
    model = LocalRegression(0.5, cv=cv).fit(X, y, groups=groups)
    with pytest.warns(BattenWarning, match="treat the rows as independent"):
        model.predict_interval(X)
    with pytest.warns(BattenWarning, match="treat the rows as independent"):
        model.predict(X, return_std=True)
    assert "independent" in str(model.summary())
