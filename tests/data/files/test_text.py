"""A file as people save it gives the clean file's columns, or a message that names the remedy."""

from datetime import datetime, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from batten import InputError
from tests.data.files import reading
from tests.support import cli_error, cli_json

CLEAN = "x,é\n1.5,1200.25\n2.5,-3.5\n4,1000000\n"
ROWS = [(1.5, 1200.25), (2.5, -3.5), (4.0, 1e6)]


read = partial(reading.read, names=("x", "é"))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "     "),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.upper(),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        "Run 12, bench 3\n\n" + CLEAN,
        "# gain: 2, offset: 3\n" + CLEAN + "# end\n",
        CLEAN + "Total,1001196.75\n",
        CLEAN + "Mean (all),4\nSD,2\nExported by LIMS,\n",
        "x,mm\né,volts\n\n" + CLEAN,
        CLEAN.replace("é\n", "é\nmm,1/s\n"),
        "id,x,é\na,1.5,1200.25\n#S3,2.5,-3.5\nb,4,1e6\n",
        "Sample name   x    é\ntank 1      1.5  1200.25\ntank 2      2.5  -3.5\ntank 3      4    1e6\n",
        CLEAN + "NA,1\n2,-\n#N/A,null\n3,inf\n",
        'x,é\n1.5,"$1,200.25"\n2.5,($3.50)\n4,"$1,000,000.00"\n',
        "x;é\n1,5 %;1.200,25 €\n2,5 %;−3,5 €\n4 %;1 000 000 €\n",
        'x,note,é\n1.5,"a, ""b""\nc",1200.25\n2.5,,-3.5\n4,d,1e6\n',
    ],
)
def test_the_same_table(path, content):
    assert read(path, content) == ROWS


def test_no_header(path):
    assert read(path, CLEAN.partition("\n")[2], names=("1", "2")) == ROWS


def test_workbook_and_parquet(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "d.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "nothing here")
        sheet = book.add_worksheet("Run 2")
        sheet.write(0, 1, "A title")
        for at, row in enumerate([("x", "é"), *ROWS, (1 / 3, 0.1234567890123)]):
            sheet.write_row(at + 2, 1, row)
    assert read(tmp_path / "d.xlsx", sheet="run 2") == [*ROWS, (1 / 3, 0.1234567890123)]
    with pytest.raises(InputError, match="Did you mean 'Run 2'"):
        read(tmp_path / "d.xlsx", sheet="Run2x")
    pl.DataFrame(ROWS, ["x", "é"], orient="row").write_parquet(tmp_path / "d.parquet")
    assert read(tmp_path / "d.parquet") == ROWS


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%m/%d/%Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%Y-%m-%dT%H:%M:%S",
        "%m/%d/%Y %I:%M %p",
    ],
)
def test_dates(path, spelling):
    days = [datetime(2025, 4, 3), datetime(2025, 4, 23)]
    assert read(path, "x;é\n" + "".join(f"{day:{spelling}};1\n" for day in days)) == [
        (day, 1) for day in days
    ]


def test_ambiguity_names_the_option_that_settles_it(path):
    with pytest.raises(InputError, match="dates="):
        read(path, "x,é\n03/04/2025,1\n05/04/2025,2\n")
    assert read(path, dates="dmy")[0][0] == datetime(2025, 4, 3)
    with pytest.raises(InputError, match="decimal="):
        read(path, 'x,é\n1,"1,234"\n2,"5,678"\n')
    assert (read(path, decimal=".")[0][1], read(path, decimal=",")[0][1]) == (1234, 1.234)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2.5", "2.5o"), r"line 3: '2.5o' in column 'x'"),
        (CLEAN.replace("2.5,", "2,5,"), "line 3 has 3 cells"),
        (CLEAN + '5,"6\n7,8\n9,1\n', "line 5"),
        (CLEAN.replace("4,", "4²,"), "not a number"),
        (CLEAN.replace("1.5,1200.25", "1O,"), "line 2: '1O'"),
        ("x,é\n<0.5,1\n<0.5,2\n3,6\n", "not a number"),
        ("x\té\n1.125\t2\n2.125\t4\n3,1\t6\n4.125\t8\n", "decimal="),
        ("x,é\n24-03-11,2\n24-03-12,4\n", "dates="),
        ("", "empty"),
        ("x,é\n", "no rows"),
        ("x,x,é\n1,2,3\n", "more than one column"),
        (b"PAR1 and no more", "Parquet"),
        (b"PK\x03\x04 and no more", "workbook"),
        pytest.param("x,é\n1," + "2" * (1 << 21), "longer than the limit", id="long line"),
        pytest.param(
            ",".join(f"c{j}" for j in range(20_001)) + "\n" + "1," * 20_000 + "1",
            "above the limit",
            id="wide",
        ),
    ],
)
def test_refusals(path, content, message):
    with pytest.raises(InputError, match=message):
        read(path, content)


def test_standard_input_and_category_limit(path):
    assert cli_json("fit", "-", "--target", "y", "--model", "linear", input="x y\n1 3\n2 5\n4 9\n")[
        "coefficients"
    ] == {"x": 2}
    pl.DataFrame({"k": [f"k{i}" for i in range(1100)], "y": np.arange(1100)}).write_csv(path)
    assert "limit of 1,000" in cli_error("fit", path, "--target", "y", "--features", "k", "--model", "linear")


def test_a_spreadsheets_day_numbers_get_a_notice():
    found = cli_json("fit", "-", "--target", "y", input="Date,y\n45000,1\n45001,3\n45003,4\n45004,8\n")
    assert "Date holds plain numbers" in found["notes"][0]


def test_a_stray_comma_elsewhere_multiplies_nothing(tmp_path, path):
    rows = [(1.125, 2, "1,2"), (2.125, 4, "3,4")]
    assert read(path, 'x,é,run\n1.125,2,"1,2"\n2.125,4,"3,4"\n') == [row[:2] for row in rows]
    pl.DataFrame(rows, ["x", "é", "run"], orient="row").write_excel(tmp_path / "d.xlsx")
    assert read(tmp_path / "d.xlsx") == [row[:2] for row in rows]


def test_clock_times_levels_and_odd_names(path):
    found = read(path, "x,é\n7:30,Na\n1:30:00 PM,K\n12:00 am,NA\n")
    assert found == [(timedelta(hours=7.5), "Na"), (timedelta(hours=13.5), "K")]
    found = cli_json(
        "fit", "-", "--target", "y", "--degree", 1, input="SampleID,^x$,y\n1,1,2\n2,5,10\n3,3,6\n4,4,8\n"
    )
    assert list(found["coefficients"].values()) == [2]


def test_leading_gaps_are_rows_not_units(path):
    assert (
        cli_json("fit", "-", "--target", "y", input="x,y\nNA,NA\n1,2\n2,5\n3,6\n4,9\n")["rows_dropped"] == 1
    )
    assert read(path, "x\n1,5\n2,5\n", names=("x",)) == [(1.5,), (2.5,)]


def test_mutated_files_are_read_or_refused(path):
    rng, content = np.random.default_rng(0), (CLEAN + "5,6\n7,8\n").encode()
    outcomes = set()
    for _ in range(150):
        at, pieces = (
            rng.integers(len(content)),
            [b'"', b";", b"\n", b"\0", b"\xff", b"#", b"-", b"/", b":", b" ", b",", b""],
        )
        try:
            outcomes.add(
                bool(
                    read(
                        path,
                        content[:at] + pieces[rng.integers(len(pieces))] + content[at + rng.integers(3) :],
                    )
                )
            )
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
