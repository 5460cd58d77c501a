"""A row at prediction is read as it was at fitting, by every route."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import batten
from batten import BattenWarning, InputError
from batten.api import training
from batten.data.files import text
from tests.data.files.reading import table
from tests.support import cli, cli_error, cli_json, cli_table

DAYS = [date(2024, 1, 1) + timedelta(days=11 * i) for i in range(34)]
AMOUNTS = [1000.5 + 37 * (i * i % 31) for i in range(34)]
APRIL_3 = 93


def german(value):
    return f"{value:,.1f}".translate(str.maketrans(",.", ".,"))


def ledger(form="%d/%m/%Y"):
    """y is the amount plus the days since 2024 began."""
    rows = (
        f"{'ab'[i % 2]};{day:{form}};{german(amount)};{german(amount + 11 * i)}\n"
        for i, (day, amount) in enumerate(zip(DAYS, AMOUNTS, strict=True))
    )
    return "site;day;amount;y\n" + "".join(rows)


@pytest.fixture
def new(tmp_path):
    def write(content):
        (tmp_path / "new.csv").write_text(content)
        return tmp_path / "new.csv"

    return write


@pytest.fixture
def saved(path, tmp_path):
    def fit(content, *options):
        path.write_text(content)
        cli("fit", path, "--target", "y", "--model", "linear", "--save", tmp_path / "m.batten", *options)
        return tmp_path / "m.batten"

    return fit


def fitted(path, content, formula="y ~ x", **options):
    path.write_text(content)
    return batten.fit(path, formula, **options)


def predictions(model, file, *options):
    return cli_table("predict", model, file, *options)["prediction"].to_list()


def test_dates_and_decimals_in_python(path, new, tmp_path):
    fit = fitted(path, ledger(), "y ~ day + amount")
    fit.save(tmp_path / "m.batten")
    cells = {"day": ["03/04/2024"], "amount": ["1.234"]}
    tables = [new("DAY;Amount\n03/04/2024;1.234\n"), cells, pl.DataFrame(cells), pd.DataFrame(cells)]
    for model in (fit, batten.load(tmp_path / "m.batten")):
        for rows in (*tables, pd.DataFrame(cells, dtype="category")):
            assert model.predict(rows) == pytest.approx([1234 + APRIL_3])
    assert fit.predict({"day": [date(2024, 4, 3)], "amount": [1.234]}) == pytest.approx([1.234 + APRIL_3])
    from_frame = batten.fit(pd.read_csv(path, sep=";", dtype=str), "y ~ day + amount")
    assert from_frame.predict(cells) == pytest.approx([1234 + APRIL_3])


@pytest.mark.parametrize("options", [("--features", "day,amount"), ("--by", "site")])
def test_dates_and_decimals_in_the_commands(saved, new, tmp_path, options):
    model, out = saved(ledger(), *options), tmp_path / "out.parquet"
    cli("predict", model, new("site;day;amount\nb;03/04/2024;1.234\n"), "--out", out)
    assert pl.read_parquet(out)["prediction"].to_list() == pytest.approx([1234 + APRIL_3])
    rows = "site;day;amount;true\n" + "a;03/04/2024;1.234;1.327\nb;04/04/2024;1.234;1.328\n" * 3
    assert cli_json("score", model, new(rows), "--target", "true")["scores"][0]["error"]["estimate"] < 1e-6


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("day,amount\n2024-04-03,1234.5\n", [1234.5]),
        ("day,amount\n2024-04-03,1.234\n2024-04-03,2.5\n", [1.234, 2.5]),
        ("day,amount,other\n20240403,1.234,0.25\n", [1.234]),
        ("day\tamount\n3 Apr 2024\t1.234\n", [1234]),
        ('[{"day": "03.04.24", "amount": 1.234}]', [1.234]),
        ("day,amount\n2024-04-03,1.234\n", "decimal mark or a thousands"),
        ("day;amount\n04/03/2024;1\n04/13/2024;1\n", "line 3: '04/13/2024'.* order dmy"),
    ],
)
def test_a_file_written_another_way(path, new, content, expected):
    fit = fitted(path, ledger(), "y ~ day + amount")
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            fit.predict(new(content))
    else:
        assert fit.predict(new(content)) == pytest.approx(np.add(expected, APRIL_3))


def test_options_win_and_nothing_is_assumed(saved, new):
    rows = new("day,amount\n04/03/2024,1.234\n")
    model = saved(ledger(), "--features", "day,amount")
    assert predictions(model, rows, "--dates", "mdy", "--decimal", ".") == pytest.approx([1.234 + APRIL_3])
    assert "--dates" in cli_error("predict", saved(ledger("%F"), "--features", "day"), rows)
    assert "--dates" in cli_error(
        "predict", saved(ledger("%m/%d/%Y"), "--features", "day"), new("day\n03.04.2024\n")
    )


X = np.arange(0.0, 2000, 20)


def test_no_code_is_guessed(path, new, saved):
    rows = new("x\n10\n20\n30\n999\n")
    assert fitted(path, table(X, 2 * X)).predict(rows) == pytest.approx([20, 40, 60, 1998])
    assert predictions(saved(table(X, 2 * X)), rows) == pytest.approx([20, 40, 60, 1998])
    found = cli("predict", saved(table(X, 2 * X)), new("x\n10\n20\n-9999\n"))
    assert "-19998" in found.stdout.replace("-19997.9", "-19998") and "--missing=-9999" in found.stderr


@pytest.mark.parametrize("code", [-200, -9999])
def test_learnt_codes_are_gaps(path, new, saved, code):
    content = table([*X, 40, 60, 80], [*(2 * X), code, code, code])
    fit = fitted(path, content)
    for rows in (new(f"x\n{code}\n10\n"), {"x": [code, 10]}, np.array([[code], [10.0]])):
        with pytest.warns(BattenWarning, match="x is missing"):
            assert fit.predict(rows) == pytest.approx([np.nan, 20], nan_ok=True)
    model = saved(content)
    assert predictions(model, new(f"x\n{code}.0\n")) == [None]
    assert predictions(model, new(f"x\n{code}\n"), "--missing", "none") == pytest.approx([2 * code])
    assert cli_table("invert", model, new(f"signal\n{code}\n99\n"))["estimate"].to_list() == [
        None,
        pytest.approx(49.5),
    ]
    assert cli_json("score", model, new(f"x,y\n1,2\n2,{code}\n3,7\n4,8\n"))["rows_used"] == 3


def test_named_codes_are_kept(saved, new):
    model = saved(table([*X, "M", 7], [*(2 * X), 1, 1]), "--missing", "M,7")
    assert predictions(model, new("x\n8\nM\n7\n")) == [pytest.approx(16), None, None]


def test_units_and_dashes(path, new):
    fit = fitted(path, table([f"{x} mg" for x in X], 2 * X))
    assert fit.predict({"x": ["5 mg"]}) == pytest.approx(fit.predict(new("x\n5\n"))) == [10]
    with pytest.raises(InputError, match=r"'5 g'.* not in mg, which the model was fitted in"):
        fit.predict(new("x\n5 g\n"))
    assert fitted(path, table([f"{x} crates" for x in X], 2 * X)).predict(
        {"x": ["5 crates"]}
    ) == pytest.approx([10])
    fit = fitted(path, table(["-", *X[1:]], 2 * X + 1) + "\n- = nil\n")
    assert fit.predict(new("x,k\n-,a\n4,b\n")) == pytest.approx([1, 9])


@pytest.mark.parametrize(
    ("cells", "cell", "day"),
    [
        ([f"15/03/{year}" for year in range(35, 100)], "01/02/40", date(1940, 2, 1)),
        ([f"15/03/{year}" for year in range(1935, 2000)], "01/02/40", date(1940, 2, 1)),
        ([f"15-Mar-{year}" for year in range(10, 25)], "1-Feb-40", date(2040, 2, 1)),
        ([f"{year}/{year - 1999:02}" for year in range(2005, 2020)], "2011/12", date(2011, 1, 1)),
        ([f"{year}06" for year in range(2005, 2020)], "201112", date(2011, 12, 1)),
    ],
)
def test_centuries_and_periods(path, cells, cell, day):
    fit = fitted(path, table(cells, np.arange(len(cells)) ** 1.1), dates="dmy", covariance="classical")
    assert fit.predict({"x": [cell]}) == pytest.approx(fit.predict({"x": [day]}))


def test_a_streamed_file_teaches_what_later_batches_show(path, new, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 2000)
    monkeypatch.setattr(training, "_STREAM_BYTES", 0)
    rows = [f"{x};{2 * x}\n" for x in range(900)] + ["-9999;5\n", "1.234,5;2469\n", "7;14\n"]
    fit = fitted(path, "x;y\n" + "".join(rows), "y", model="linear")
    with pytest.warns(BattenWarning, match="x is missing"):
        assert fit.predict(new("x\n1.234\n-9999\n")) == pytest.approx([2468, np.nan], nan_ok=True)


def test_a_model_that_learnt_nothing_loses_only_plain_codes(path, new, monkeypatch):
    monkeypatch.setattr("batten.data.files.typed.Typer.spellings", lambda *_: ())
    fit = fitted(path, table(X, 2 * X))
    with pytest.warns(BattenWarning, match="x is missing in 1"):
        assert fit.predict(new("x\n10\n20\n30\n999\n-9999\n"))[:4] == pytest.approx([20, 40, 60, 1998])


def test_the_command_s_model_reads_alike_as_an_estimator(new, saved):
    rows = new("site;day;amount\na;03/04/2024;1.234\n")
    model = batten.load(saved(ledger()))
    for given in (rows, pd.read_csv(rows, sep=";", dtype=str)):
        assert model.predict(given) == pytest.approx([1234 + APRIL_3])
    model = batten.load(saved(table([*X, -200, -200, -200], [*(2 * X), 40, 60, 80])))
    assert model.predict([[10]]) == pytest.approx([20])
    for given in ([[10], [-200]], pd.DataFrame({"x": [10, -200]}), new("x\n10\n-200\n")):
        with pytest.raises(InputError, match=r"Row 1 .*x is missing.*codes count as gaps"):
            model.predict(given)


def test_a_holdout_is_read_alike(path):
    fit = fitted(path, ledger(), "y ~ day + amount")
    rows = {"day": ["03/04/2024"] * 3, "amount": ["1.234", "1.235", "1.236"]}
    error = batten.Holdout(rows, APRIL_3 + np.array([1235, 1234, 1237])).score(fit)
    assert error.estimate == pytest.approx(1)
