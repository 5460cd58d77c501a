"""The code of a model of terms gives what `predict` gives, inside the data and beyond."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from tests.present import engines
from tests.support import quiet

FORMULAS = [
    "log(y) ~ log(a) + sqrt(month) + a*site + on",
    "y ~ s(a) + s(month, period=12) + site",
    "y ~ s(a, month) + s(a, by=site)",
    "sqrt(y) ~ harmonic(month, period=12, order=2) + poly(a, degree=3) + C(on)",
    "y ~ (year + I(year^2) + I(year^3) + I(year^4))*site + t*a",
    "1/y ~ pmax(a - 4, 0) + log1p(a) + abs(month - 5) + offset(a/900)",
    "sqrt(y) ~ s(log(a), by=site) + s(month, by=a, k=6) + s(t)",
    'y ~ I(a > 5)*month + I(site == "O\'Hare" | year <= 1985) + I(year == 1990 & !on) + I(-year %% 7) + I(year %/% 9)',
    'y ~ poly(year, 3):C(site, ref="Łódź") + poly(a, month, degree=2):on + I(a*(site %in% c("north", "Łódź")))',
]


def table(n, reach):
    rng = np.random.default_rng(n)
    a, month, site = (
        rng.uniform(2 / reach, 9 * reach, n),
        rng.uniform(0, 24 * reach, n),
        rng.integers(3, size=n),
    )
    y = 9 + np.sin(a) * (1 + site) + np.cos(np.pi * month / 6) + 0.1 * rng.normal(size=n)
    names = np.array(["north", "O'Hare", "Łódź"])[site]
    far = {"year": 1985 + np.round(rng.uniform(-35, 35, n) * reach), "t": 1.8e9 + np.round(25 * month)}
    return pl.DataFrame({"a": a, "month": month, "site": names, "on": rng.random(n) < 0.5, "y": y, **far})


@pytest.fixture(scope="module")
def fits():
    """Each fit, with its inputs in the order that its code takes them, and its predictions."""
    found, new = {}, table(8, 1.3)
    with quiet():
        for formula in FORMULAS:
            fit = batten.fit(table(300, 1), formula)
            parameters = fit.equation("javascript").partition("predict(")[2].partition(")")[0]
            found[formula] = fit, new[parameters.split(", ")], fit.predict(new)
    return found


@pytest.mark.parametrize("engine", ["python", "c", "javascript", "sqlite", "duckdb"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_code(fits, formula, engine):
    fit, new, expected = fits[formula]
    code = fit.equation("sql" if engine in ("sqlite", "duckdb") else engine)
    assert_allclose(getattr(engines, engine)(code, new), expected, rtol=1e-10)


def test_postgresql(fits):
    with engines.postgresql() as run:
        for fit, new, expected in fits.values():
            assert_allclose(run(fit.equation("postgresql"), new), expected, rtol=1e-10)


def test_excel(fits):
    with quiet():
        found = engines.spreadsheet([(fit.equation("excel"), new) for fit, new, _ in fits.values()])
    assert_allclose(np.array(found, float), [expected for *_, expected in fits.values()], rtol=1e-10)


def test_terms_that_cancel_bring_a_warning():
    x = np.linspace(1000, 1001, 50)
    with quiet():
        fit = batten.fit({"x": x, "y": np.sin(3 * x)}, "y ~ x + log(x) + sqrt(x)")
    with pytest.warns(batten.PrecisionWarning, match="terms cancel"):
        fit.equation("python")


def test_the_classes_in_excel():
    rows, labels = table(200, 1), np.array(['5" "low"', "=1+1", "Łódź"])
    rows = rows.with_columns(kind=labels[np.digitize(rows["y"], [8.5, 10])])
    new = table(8, 1.3)["a", "month"]
    with quiet():
        fits = [batten.fit(own, "kind ~ a + month") for own in (rows, rows.filter(pl.col("kind") != "Łódź"))]
    jobs = [(formula, new) for fit in fits for formula in fit.equation("excel").split("\t")]
    expected = np.c_[fits[0].decision_function(new), fits[1].decision_function(new)]
    assert_allclose(np.array(engines.spreadsheet(jobs), float).T, expected, rtol=1e-10)
