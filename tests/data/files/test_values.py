"""Codes, totals, units and times."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from batten import InputError
from batten.data.files import text
from tests.data.files.reading import read, read_noting, table
from tests.support import cli, cli_json, cli_table


def column(path, cells, **options):
    """What a column of cells is read as, beside one that has nothing to it."""
    rows, notices = read_noting(path, table(cells, np.arange(len(cells)) ** 2 % 23), **options)
    return [x for x, _ in rows], notices


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (np.linspace(315, 420, 30), [-99.99]),
        (np.linspace(100, 30_000, 30), [-9999]),
        (np.linspace(0, 300, 30), [-99.9, -99.9]),
        (np.linspace(-25, 30, 30), [-99.9]),
        (np.linspace(-25, 30, 30), [-9999, -8888, 9999.9]),
        (np.linspace(0, 15, 30), [99, 99]),
        (np.linspace(0, 360, 30), [999]),
        (np.linspace(990, 1030, 30), [9999]),
        (np.linspace(0.1, 0.9, 30), [-9.99]),
        (np.linspace(1, 2, 30), [9.96921e36, -1e30, -32768]),
        ([1, 2, 3, 4, 5] * 4, [98, 99, 99]),
        ([3.5, 4.5, 5.25], [-999] * 20),
    ],
)
def test_codes_are_left_out(path, values, codes):
    found, notices = column(path, [*codes[:1], *values, *codes[1:]])
    assert found == list(values) and f"{codes[-1]:g}" in notices
    assert len(column(path, [*values, *codes], missing="none")[0]) == len(values) + len(codes)


@pytest.mark.parametrize(
    "values",
    [
        [-99.9, -98.2, -95.0, -91.5, -88.0],
        [-99.9, -85.0, -84.0, -83.5, -82.0],
        [99.1, 99.2, 99.15, 99.25, 99.99],
        [999.9, 1011, 1012, 1013.5, 1015],
        [199, 249, 299, 349, 999],
        [0.1, 1, 10, 100, 999.9],
        [-999, -700, -350, 20, 640],
        [1e17, 1e18, 1e19, 1e20, 1e21],
        [1.2e22, 3.4e22, 5.1e23, 2e25, 6e27],
        list(range(100)),
    ],
)
def test_true_readings_stay(path, values):
    assert column(path, values) == (values, "")


def test_named_codes(path, tmp_path):
    assert read(path, "x;y\n1,5;1\n-1,00;2\nM;3\n-9999;4\n2;9\n", missing="-1;M") == [
        (1.5, 1),
        (-9999, 4),
        (2, 9),
    ]
    frame = pl.DataFrame({"x": [1.5, 2.5, -99.99, 3.5], "y": [1, 2, 3, 9]}, {"x": pl.Float32, "y": pl.Int8})
    frame.write_parquet(tmp_path / "d.parquet")
    assert (
        read(tmp_path / "d.parquet")
        == read(tmp_path / "d.parquet", missing=-99.99)
        == [(1.5, 1), (2.5, 2), (3.5, 9)]
    )


X, Y = [12, 31, 7, 25, 18, 40, 22, 9], [130.5, 322.1, 80.4, 266.0, 190.7, 401.3, 231.9, 99.2]
BLOCKS = [f"s{i},{x},{y}\n" for i, (x, y) in enumerate(zip(X, Y, strict=True))]
SITES = "".join(BLOCKS)


@pytest.mark.parametrize(
    "rows",
    [
        SITES + "Total,164,1722.1\n",
        SITES + "All sites,164,1722.1\n",
        SITES + "Company,164,1722\n",
        SITES + "Yhteensä,164,1722.1\n",
        SITES + ",164,1722.1\n",
        SITES + "\n,164,1722.1\n,20.5,215.26\n",
        SITES + ",20.5,215.3\n",
        SITES + "Average per site,20.5,215.3\n",
        SITES + "Min,7,80.4\nMax,40,401.3\n",
        SITES + "Total,170,1800\nSource: returns\n",
        "United Kingdom,164,1722.1\n" + SITES,
        "".join(
            [
                *BLOCKS[:4],
                "North total,75,799\n",
                *BLOCKS[4:],
                "South total,89,923.1\n",
                "Grand Total,164,1722.1\n",
            ]
        ),
        "".join(["Total,75,799\n", *BLOCKS[:4], "Total,89,923.1\n", *BLOCKS[4:]]),
    ],
)
def test_summaries_are_left_out(path, rows):
    found, notices = read_noting(path, "site,x,y\n" + rows)
    assert found == list(zip(X, Y, strict=True)) and "totals" in notices


@pytest.mark.parametrize("closing", ["164,1722.1", "20.5,215.2625", "20.5,1722.1"])
def test_summaries_among_numbers_alone(path, closing):
    assert read(path, table(X, Y) + closing) == list(zip(X, Y, strict=True))


@pytest.mark.parametrize(
    "columns",
    [
        ([1, 2, 4, 8, 16, 32, 64, 128], [3, 6, 12, 24, 48, 96, 192, 384]),
        ([1, 1, 2, 4, 8, 16], [2, 2, 4, 8, 16, 32]),
        ([-1, 1, -1, 1, 0, 0], [4.1, 6.2, 3.9, 5.8, 5.0, 5.0]),
        ([1, 2, 3], [2, 4, 6]),
        ([0, 1, 2, 3], [0, 2, 4, 6]),
        ([1, 2, 3, 4, 10], [2.1, 3.9, 6.2, 8.1, 19.7]),
    ],
)
def test_rows_that_only_resemble_summaries_stay(path, columns):
    assert read(path, table(*columns)) == list(zip(*columns, strict=True))


@pytest.mark.parametrize("label", ["Max", "Total Recall", "All Saints", "Mean Streets"])
def test_names_that_resemble_labels_stay(path, label):
    assert len(read(path, f"site,x,y\n{SITES}{label},15,170.2\n")) == len(X) + 1


def test_a_level_named_like_a_summary_stays(path):
    rng = np.random.default_rng(0)
    for levels in (
        ["min", "mean", "max"],
        ["Total nitrogen", "Nitrate", "Nitrite"],
        ["All-Bran", "Total", "Kix"],
    ):
        columns = levels * 12, np.repeat(range(12), 3), rng.integers(2, 9, 36)
        assert len(read(path, table(*columns, header="kind,x,y"))) == 36


def test_random_tables_lose_no_row(path):
    rng = np.random.default_rng(0)
    for _ in range(30):
        x = rng.lognormal(2, 1, rng.integers(5, 30)).round(rng.integers(2))
        assert len(read(path, table(x, (2 * x + rng.normal(size=len(x))).round(1)))) == len(x)


def test_older_models_keep_their_rows(path):
    content = f"site,x,y\n{SITES}coded,-9999,1\n,164,1723.1\n"
    assert len(read(path, content, as_shown=False)) == len(X) + 2


def test_a_total_and_codes_in_a_file_of_many_batches(path, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 4000)
    x, y = np.arange(1, 2001), np.arange(2000) % 17 + 0.5
    coded = np.where((x > 700) & (x <= 1500), -9999, y)
    assert read(path, table([*x, x.sum()], [*coded, y.sum()])) == [
        row for row in zip(x, coded, strict=True) if row[1] > 0
    ]


@pytest.mark.parametrize(
    "form",
    [
        "{} mg",
        "{}mg",
        "{}\u202fmg",
        "{} µg/L",
        "{}°C",
        "{} m/s2",
        "{} km/h",
        "{} m³",
        "{} widgets",
        "{}*",
        "{} (p)",
        "{} [e]",
        "{}D0",
        "{}d+00",
    ],
)
def test_numbers_with_something_after_them(path, form):
    values = [2.5, 5.0, 12.5, -25.0, 40.25]
    assert column(path, list(map(form.format, values)))[0] == values


def test_marks_and_gaps(path):
    cells = [
        "1.5",
        "***",
        "2.5*",
        "....",
        ":",
        "3.5 p",
        "[x]",
        "#SPILL!",
        "(D)",
        "4.5#",
        "0.1234-100",
        "#####",
    ]
    assert column(path, cells)[0] == [1.5, 2.5, 3.5, 4.5, 0.1234e-100]
    assert column(path, ["0", "1 day", "2 days", "7 days"])[0] == [0, 1, 2, 7]
    assert "limit of detection" in column(path, ["1.5", "ND", "2.5"])[1]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5 mg", "10 mg", "0.5 g", "20 mg"], "'0.5 g'.* one unit"),
        (["5 mg", "10 mg", "7", "20 mg"], "'7'.* one unit"),
        (["1.5k", "2.2k", "1.1M"], "one unit"),
        (["30 min", "1 h", "2 h", "45 min"], "one unit"),
        (["<LOQ", "<LOQ", "<LOQ", "2.5"], "detection"),
        (["BDL", "BDL", "BDL", "2.5"], "detection"),
        (["1.5", "2.5", ">100"], "detection"),
        (["withheld"] * 9 + ["1", "2", "3", "4", "5"], "missing="),
    ],
)
def test_columns_of_numbers_that_cannot_be_read(path, cells, message):
    with pytest.raises(InputError, match=message):
        column(path, cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd"],
        ["2WD", "4WD", "2WD"],
        ["1A", "1B", "2C"],
        ["<25", "25-34", ">34"],
        ["1-Jan", "2-Jan", "3-Jan"],
    ],
)
def test_labels_stay_categories_with_a_notice(cells):
    found = cli_json(
        "fit", "-", "--target", "y", "--model", "linear", input=table(cells * 3, np.arange(9) ** 2)
    )
    assert all("[" in name for name in found["coefficients"]) and "as a category" in found["notes"][0]


@pytest.mark.parametrize(
    ("cells", "months"),
    [
        *(
            ([form.format(q=q) for q in (1, 2, 3)], (1, 4, 7))
            for form in ("2024Q{q}", "2024-Q{q}", "Q{q} 2024", "{q}Q24")
        ),
        (["2024H1", "2024H2"], (1, 7)),
        *(
            ([f"{datetime(2024, month, 1):{form}}" for month in (1, 2, 3)], (1, 2, 3))
            for form in ("%b-%y", "%y-%b", "%YM%m", "%Y %b", "%m/%Y", "%Y/%m", "%d%b%Y")
        ),
        (["2024-W01", "2024-W14"], (1, 4)),
    ],
)
def test_periods(path, cells, months):
    assert column(path, cells)[0] == [datetime(2024, month, 1) for month in months]


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S"])
def test_a_column_in_one_spelling_reads_as_a_mixed_one(path, form):
    cells = [f"{datetime(1899, 2, 27) + timedelta(seconds=123_456_789 * i):{form}}" for i in range(40)]
    assert column(path, cells)[0] == column(path, [*cells, "1 May 2020"])[0][:-1]


def test_years_that_span_two(path):
    years = [datetime(year, 1, 1) for year in (2009, 2010, 2011)]
    assert (
        column(path, ["2009-10", "2010-11", "2011-12"])[0]
        == column(path, ["2009/10", "2010/11", "2011/12"])[0]
        == years
    )
    assert column(path, ["Jan-09", "Jan-10", "Jan-11"], dates="ymd")[0] == years


def hours(path, values, **options):
    cells = [f"{int(hour % 24):02}:{round(hour % 1 * 60):02}:00" for hour in values]
    return [time / timedelta(hours=1) for time in column(path, cells, **options)[0]]


@pytest.mark.parametrize(
    "values",
    [
        np.arange(21, 29, 0.5),
        np.arange(21, 29, 0.5)[::-1],
        np.tile(np.arange(22, 27), 3),
        np.arange(9, 80),
        np.tile([8, 12, 16, 20], 3),
        np.tile([0.5, 1, 2, 4, 8, 20], 3),
        [14, 3, 22, 9, 1, 17, 23, 6],
    ],
)
def test_clocks(path, values):
    assert hours(path, values) == list(values)
    assert hours(path, values, as_shown=False) == list(np.mod(values, 24))


def test_a_clock_across_batches(path, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 600)
    assert hours(path, np.arange(5, 100, 0.25)) == list(np.arange(5, 100, 0.25))


def test_a_saved_model_reads_clocks_as_its_fit_did(path, tmp_path):
    def predicted(fitted, new):
        cli(
            "fit",
            "-",
            "--target",
            "y",
            "--degree",
            1,
            "--save",
            tmp_path / "m",
            input=table([f"{h % 24}:00" for h in fitted], fitted),
        )
        path.write_text(table([f"{hour}:00" for hour in new], header="x"))
        return cli_table("predict", tmp_path / "m", path)["prediction"].to_list()

    assert predicted(range(21, 29), [2, 3]) == pytest.approx([26, 27])
    assert predicted(range(24), [22, 23, 0, 1]) == pytest.approx([22, 23, 0, 1], abs=1e-9)


def test_a_clock_beside_its_date_is_the_time_of_day(path):
    content = table(
        [f"day {i // 24}" for i in range(72)], [f"{i % 24}:00" for i in range(72)], range(72), header="d,x,y"
    )
    found, notices = read_noting(path, content)
    assert max(found)[0] == timedelta(hours=23) and "midnight" in notices


def test_durations(path):
    found = column(path, ["1 days 02:00:00", "-0:30:00", "12:30.5", "100:00:00"])[0]
    assert [time.total_seconds() for time in found] == [93_600, -1800, 750.5, 360_000]


@pytest.mark.parametrize("at", [0, 1, 3, 5])
def test_predict_reports_skipped_comments(path, tmp_path, at):
    lines = table([1, 2, 3, 5], [2, 5, 6, 11]).splitlines()
    cli("fit", "-", "--target", "y", "--save", tmp_path / "m", input="\n".join(lines))
    path.write_text("\n".join([*lines[:at], "# 4,8", *lines[at:]]))
    assert "skipped" in cli("predict", tmp_path / "m", path).stderr
