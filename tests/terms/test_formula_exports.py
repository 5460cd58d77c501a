"""Formulas and splines, exported and run, inside the data's range and far outside it."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from tests.present import engines
from tests.support import quiet

FORMULAS = [
    "log(y) ~ log(a) + sqrt(a):b + site*C(dose) + offset(b/9)",
    "y ~ (year + I(year^2) + I(year^3) + I(year^4))*site + t*b",
    "1/y ~ harmonic(year, period=11, order=3) + max(a - 4, 0) + log1p(a) + abs(b)",
    "y ~ s(a) + s(t) + s(year, period=7)",
    "sqrt(y) ~ s(log(a), by=site) + s(b, by=a, k=6)",
    "y ~ s(a, b) + s(year, by=site, k=40)",
]


@pytest.fixture(scope="module")
def cases():
    """For each formula, its fit, new rows in the order of its inputs, and their predictions."""
    rng, n, found = np.random.default_rng(0), 300, []
    rows = pl.DataFrame(
        {
            "a": rng.uniform(1, 7, n).round(4),
            "b": rng.normal(size=n).round(4),
            "year": rng.integers(1950, 2020, n),
            "t": 1.8e9 + rng.integers(0, 600, n),
            "site": rng.choice(["O'Hare", "north", 'say "hi"'], n),
            "dose": rng.choice([2, 5, 10], n),
        }
    )
    rows = rows.with_columns(
        y=9 + pl.col("a").sin() * pl.col("b") + (pl.col("year") / 3).cos() + rng.normal(size=n) / 5
    )
    beyond = {name: pl.col(name) + pl.Series(np.tile([-0.9, 9], 4)) for name in ("a", "b", "year", "t")}
    new = pl.concat(
        [rows[:12], rows.sort("a")[[0, 1, 2, 3, -4, -3, -2, -1]].with_columns(**beyond)],
        how="vertical_relaxed",
    )
    for formula in FORMULAS:
        fit = batten.fit(rows, formula, cv=2)
        with quiet(batten.SelectionWarning):
            found.append((fit, new[fit.to_dict()["features"]], fit.predict(new)))
    return found


@pytest.mark.parametrize(
    ("format", "engine"),
    [
        ("python", engines.python),
        ("c", engines.c),
        ("sql", engines.sqlite),
        ("javascript", engines.javascript),
    ],
)
def test_code_agrees_with_predict(cases, format, engine):
    for formula, (fit, new, expected) in zip(FORMULAS, cases, strict=True):
        rows = new.cast({"dose": pl.String}) if format == "c" and "dose" in new else new
        assert_allclose(engine(fit.equation(format), rows), expected, rtol=1e-10, err_msg=formula)


def test_a_spreadsheet_agrees_with_predict(cases):
    with pytest.warns(batten.BattenWarning, match="limit of 8,192 characters"):
        jobs = [(fit.equation("excel"), new) for fit, new, _ in cases]
    for formula, found, case in zip(FORMULAS, engines.spreadsheet(jobs), cases, strict=True):
        assert_allclose(found.astype(float), case[2], rtol=1e-10, err_msg=formula)


def test_terms_that_cancel_bring_a_warning():
    x = np.linspace(1000, 1001, 50)
    with quiet():
        fit = batten.fit({"x": x, "y": np.sin(3 * x)}, "y ~ x + log(x) + sqrt(x)")
    with pytest.warns(batten.PrecisionWarning, match="terms cancel"):
        fit.equation("python")
