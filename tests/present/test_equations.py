"""Every export is run, and must give what `predict` gives."""

import re
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from matplotlib.mathtext import MathTextParser
from numpy.testing import assert_allclose

import batten
from batten import LinearRegression, PolynomialClassifier, PolynomialRegression
from tests.present import engines
from tests.support import quiet


def cases():
    rng = np.random.default_rng(0)
    years = pl.DataFrame({"year": np.arange(1950, 2021)})
    yield (
        "degree 9 in years",
        PolynomialRegression(9),
        years,
        np.sin(years["year"].to_numpy() / 9) + 0.05 * rng.normal(size=71),
    )
    X = pl.DataFrame(
        {
            "a": rng.uniform(1e6, 1e6 + 5, 90).round(6),
            "b": rng.normal(size=90) * 1e-7,
            "c": rng.integers(0, 9, 90),
        }
    )
    y = np.cos(X["a"].to_numpy()) + 1e7 * X["b"].to_numpy() * X["c"].to_numpy()
    yield "three scales", PolynomialRegression(4), X, y
    yield "no intercept", PolynomialRegression(3, fit_intercept=False), X[["b", "c"]], y
    yield (
        "a boundary",
        PolynomialClassifier(2),
        X[["a", "c"]],
        (X["a"] - 1e6 - 2) ** 2 + (X["c"] - 4) ** 2 < 6,
    )
    odd = ["class", 'a"b; DROP TABLE t', "x */ y", "température (°C)", "double", "1st"]
    table = pl.DataFrame({name: rng.normal(size=90) for name in odd})
    table = table.with_columns(
        site=pl.Series(rng.choice(["O'Hare", 'say "hi"', "é\\"], 90)), on=pl.Series(rng.random(90) < 0.5)
    )
    yield "odd names and categories", LinearRegression(), table, y
    days = pl.DataFrame({"day": [date(2001, 3, 1) + timedelta(40 * i) for i in range(90)]})
    yield "dates", PolynomialRegression(5), days, y


@pytest.fixture(params=list(cases()), ids=lambda case: case[0], scope="module")
def fitted(request):
    _, model, X, y = request.param
    with quiet():
        model.fit(X, y)
    return model, X, getattr(model, "decision_function", model.predict)(X)


def same(found, expected):
    assert_allclose(np.array(found, float), expected, rtol=0, atol=1e-10 * expected.std())


@pytest.mark.parametrize("engine", ["python", "c", "javascript", "sqlite", "duckdb"])
def test_code(fitted, engine):
    model, X, expected = fitted
    code = model.equation({"sqlite": "sql", "duckdb": "postgresql"}.get(engine, engine))
    if X.dtypes == [pl.Date] and engine in ("python", "c"):  # these take a number in the stated unit
        assert "years since 2001-01-01" in code
        X = X.select((pl.col("day") - date(2001, 1, 1)).dt.total_days() / 365.25)
    same(getattr(engines, engine)(code, X), expected)


def test_excel():
    with quiet():
        fits = [(model.fit(X, y), X[::12]) for _, model, X, y in cases()]
    found = engines.spreadsheet([(model.equation("excel"), X) for model, X in fits])
    for values, (model, X) in zip(found, fits, strict=True):
        same(values, getattr(model, "decision_function", model.predict)(X))


@pytest.mark.parametrize("degree", [1, 9, 18])
def test_the_c_comment_bounds_the_error_in_32_bits(degree):
    X = pl.DataFrame({"ohms": np.linspace(100, 390, 60, dtype=np.float32).astype(float)})
    with quiet():
        model = PolynomialRegression(degree).fit(X, 900 * np.sqrt(X["ohms"].to_numpy() - 99))
        code, exact = model.equation("c"), model.predict(X)
    bound = float(re.search(r"Needs 64-bit doubles.* off by (\S+) of", code)[1])
    single = re.sub(r"\d\.\d+(e[-+]\d+)?", r"\g<0>f", code).replace("double ", "float ")
    assert bound / 1e4 < np.abs(engines.c(single, X, flags=()) - exact).max() / exact.std() < bound


def test_latex_parses(fitted):
    with quiet():
        lines = fitted[0].equation("latex").split(" \\\\\n")
    plain = [line.replace("\\textbackslash{}", "") for line in lines]  # beyond matplotlib's subset of LaTeX
    assert all(MathTextParser("path").parse(f"${line}$").width > 0 for line in plain)


def test_text_warns_when_rounding_matters_and_still_gives_the_curve():
    _, model, X, y = next(cases())
    with pytest.warns(batten.PrecisionWarning, match="Rounding matters"):
        text = model.fit(X, y).equation()
    assert_allclose(
        eval(text.split(" = ")[1].replace("^", "**"), {"year": X["year"].to_numpy() * 1.0}),
        model.predict(X),
        atol=1e-4,
    )


def test_simple_text():
    x = np.arange(10.0, 21)[:, None]
    assert PolynomialRegression(1).fit(x, 2 * x[:, 0] + 1).equation() == "y = 1 + 2*x0"
    times = pl.DataFrame({"t": [datetime(2024, 5, 1) + timedelta(days=i) for i in range(9)]})
    assert (
        LinearRegression().fit(times, 3.0 * np.arange(9) + 1).equation()
        == "y = 1 + 3*t\nwith t in days since 2024-05-01"
    )
