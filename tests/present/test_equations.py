"""Every export is run, and must give what `predict` gives."""

import ctypes
import shutil
import sqlite3
import subprocess
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from matplotlib.mathtext import MathTextParser
from numpy.testing import assert_allclose

import batten
from batten import LinearRegression, PolynomialClassifier, PolynomialRegression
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


def arguments(model, X):
    """Python and C take a date as a number in the unit that the formula states."""
    if X.dtypes == [pl.Date]:
        assert "years since 2001-01-01" in model.equation("python")
        return [((day - date(2001, 1, 1)).days / 365.25,) for day in X["day"]]
    return X.rows()


def test_python(fitted):
    model, X, expected = fitted
    code = model.equation("python")
    legend = code.partition("  # ")[2]
    names = [
        next(
            (
                item.split(" is ")[0]
                for item in legend.replace("; DROP", ", DROP").split("; ")
                if repr(name).replace("; DROP", ", DROP") in item
            ),
            name,
        )
        for name in X.columns
    ]
    same(
        [eval(code, {"__builtins__": {}}, dict(zip(names, row, strict=True))) for row in arguments(model, X)],
        expected,
    )


def test_sqlite(fitted):
    model, X, expected = fitted
    database, columns = (
        sqlite3.connect(":memory:"),
        ", ".join('"' + name.replace('"', '""') + '"' for name in X.columns),
    )
    database.execute(f"CREATE TABLE t ({columns})")
    database.executemany(
        f"INSERT INTO t VALUES ({', '.join('?' * X.width)})", X.cast({pl.Date: pl.String}).rows()
    )
    same([row[0] for row in database.execute(f"SELECT {model.equation('sql')} FROM t")], expected)
    database.close()


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_c(fitted, tmp_path):
    model, X, expected = fitted
    (tmp_path / "fit.c").write_text(model.equation("c") + "\n")
    subprocess.run(
        ["cc", "-Wall", "-Werror", "-shared", "-fPIC", "fit.c", "-o", "fit.so"], cwd=tmp_path, check=True
    )
    function = ctypes.CDLL(str(tmp_path / "fit.so")).predict
    function.restype = ctypes.c_double
    passed = {str: str.encode, bool: int}
    same(
        [function(*(passed.get(type(v), ctypes.c_double)(v) for v in row)) for row in arguments(model, X)],
        expected,
    )


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_excel_through_libreoffice(tmp_path):
    import xlsxwriter

    expected = []
    with xlsxwriter.Workbook(tmp_path / "in.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        for _, model, X, y in cases():
            with quiet():
                model.fit(X, y)
            sheet = book.add_worksheet()
            for at, row in enumerate(X.rows()):
                sheet.write_row(at + 1, 0, row)
                formula = model.equation("excel")
                for letter in "ABCDEFGH":
                    formula = formula.replace(f"{letter}2", f"{letter}{at + 2}")
                sheet.write_formula(at + 1, X.width, formula, None, "")
            expected.append(getattr(model, "decision_function", model.predict)(X))
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(
        ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "out", "in.xlsx"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    for number, values in enumerate(expected, 1):
        same(pl.read_excel(tmp_path / "out" / "in.xlsx", sheet_id=number, has_header=False)[:, -1], values)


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
