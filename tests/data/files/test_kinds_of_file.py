"""Sensors' codes, dates as digits, several tables, stopped runs and dashes, each in a few forms."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import batten
from batten import InputError
from batten.data.files import text
from tests.data.files.reading import read, read_noting, table
from tests.data.files.test_values import column


def scattered(low, high, n=40, digits=1):
    return np.random.default_rng(0).uniform(low, high, n).round(digits).tolist()


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (scattered(600, 2000, digits=0), [-200] * 4),
        (scattered(-8, 35), [-200] * 2),
        (scattered(-8, 35), [-127] * 3),
        (scattered(15, 25), [-273.15] * 2),
        (scattered(20, 95), [-100] * 5),
        (scattered(20, 95), [-1] * 5),
        (scattered(0, 30), [-50] * 3),
        (scattered(0, 30), [-1000, -1000, -9999]),
        (scattered(0, 30), [6553.5] * 2),
        (scattered(0, 30), [-327.68] * 2),
        (scattered(20, 90, digits=0), [255] * 4),
        (scattered(2, 30, n=8), [-200] * 30),
        (scattered(0, 15, n=400, digits=0), [-200] * 5),
    ],
)
def test_a_sensors_codes_are_left_out(path, values, codes):
    found, notices = column(path, [*values[:3], *codes, *values[3:]])
    assert found == values and f"{codes[0]:g}" in notices


def test_a_single_code_counts_where_another_column_has_it(path):
    x, y = scattered(2, 30), scattered(1, 6)[::-1]
    assert "may be" in read_noting(path, table([*x, -200], [*y, 3]))[1]
    assert len(read(path, table([*x, -200, 5, 6], [*y, 3, -200, -200]))) == len(x)


@pytest.mark.parametrize(
    "values",
    [
        [0, 10, 20, 30, 99] * 12,
        ([0, 10, 20, 30, 99] * 12)[3:],
        [1, 2, 5, 10, 99] * 3,
        [10, 20, 30, 999],
        [0, 100, 200, 300, 990] * 12,
        [0, 100, 200, 300, 999] * 12,
        [10, 20, 30, 990],
        [0, 1000, 2000, 9900] * 5,
        [-196, 4, 10, 20, 25, 30, 37] * 3,
        [-80, 4, 10, 20, 25, 30, 37] * 3,
        [*range(-1, 12), -1, -1],
        [*scattered(-150, 150, digits=0), -200, -200],
    ],
)
def test_true_levels_stay(path, values):
    assert column(path, values)[0] == values


@pytest.mark.parametrize("far", [[99], [99, 99], [999], [9900], [-200] * 3, [-99]])
def test_a_value_that_another_column_follows_is_true(path, far):
    x = np.array([*scattered(1, 15), *far])
    y = (3 * x + 5 + np.random.default_rng(1).normal(size=len(x))).round(2)
    assert read_noting(path, table(x, y)) == (list(zip(x, y, strict=True)), "")


def test_a_code_at_the_end_of_a_trend_is_a_code(path):
    assert len(read(path, table(range(33), [*np.linspace(300, 320, 30), -99.99, -99.99, -99.99]))) == 30
    assert len(read(path, table([*range(30), -200, -200], [*range(5, 35), -200, -200]))) == 30


DAYS = [datetime(2021, 11, 20) + timedelta(days=9 * i) for i in range(12)]
HOURS = [datetime(2022, 2, 28, 20) + timedelta(hours=i) for i in range(12)]


@pytest.mark.parametrize(
    ("name", "form", "times"),
    [
        ("x", "%Y%m%d", DAYS),
        ("x", "%Y%m%d.0", DAYS),
        ("date", "%d%m%Y", DAYS),
        ("date", "%m%d%Y", DAYS),
        ("YYMMDD", "%y%m%d", DAYS),
        ("date (dd/mm/yy)", "%d/%m/%y", [datetime(2021, 3, day) for day in range(1, 9)]),
        ("x", "%Y%m", [datetime(2001 + i // 12, i % 12 + 1, 1) for i in range(6, 20)]),
        *(
            ("x", form, HOURS)
            for form in (
                "%Y%m%d%H",
                "%Y%m%d%H%M",
                "%Y%m%d%H%M%S",
                "%Y%m%dT%H%M%S",
                "%Y%m%d_%H%M",
                "%Y%m%d %H:%M",
            )
        ),
    ],
)
def test_dates_as_digits(path, name, form, times):
    content = table([f"{time:{form}}" for time in times], np.arange(len(times)) % 5, header=f"{name},y")
    assert [row[0] for row in read(path, content, (name, "y"))] == times


def test_dates_as_digits_in_a_frame_and_with_flaws(path):
    digits = [int(f"{day:%Y%m%d}") for day in DAYS]
    fit = batten.fit({"x": digits, "y": 18.0 * np.arange(12)}, "y ~ x")
    assert fit.predict({"x": [20211121]}) == pytest.approx(fit.predict({"x": [date(2021, 11, 21)]})) == [2]
    with pytest.raises(InputError, match="'20211331'"):
        column(path, [*digits, 20211331])
    short = table([f"{day:%y%m%d}" for day in DAYS], np.arange(12), header="date,y")
    assert read(path, short, ("date",), dates="ymd") == [(day,) for day in DAYS]
    assert "as dates" in batten.fit(path, "y ~ date").to_dict()["notes"][0]


@pytest.mark.parametrize(
    "values",
    [range(20240101, 20240160), range(19_000_000, 21_000_000, 100_003), range(190_000, 210_000, 500)],
)
def test_other_long_numbers_stay_numbers(path, values):
    assert column(path, list(values))[0] == list(values)


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [("x", 1935, 1999), ("x", 1920, 1999), ("born", 1922, 1948), ("DOB", 1940, 2020), ("x", 1995, 2012)],
)
def test_two_digit_years_stay_together(path, name, first, last):
    days = [datetime(year, 3, 15) for year in range(first, last + 1)]
    content = table([f"{day:%d/%m/%y}" for day in days], np.arange(len(days)) % 5, header=f"{name},y")
    assert read(path, content, (name,), dates="dmy") == [(day,) for day in days]


def test_a_series_may_run_on_into_the_future(path):
    days = [datetime(date.today().year + ahead, 3, 15) for ahead in range(-6, 9)]
    assert column(path, [f"{day:%d-%b-%y}" for day in days])[0] == days


@pytest.mark.parametrize(
    "levels",
    [
        ["2am", "6am", "10am", "2pm", "6pm", "10pm"],
        ["2pm", "4pm", "6pm", "8pm", "10pm", "11am"],
        ["1 PM", "2 PM", "3 PM", "4 PM", "5 PM"],
        ["6am", "6am", "6am", "noon", "6pm"],
    ],
)
def test_hours_of_the_day_are_levels(path, levels):
    assert column(path, levels * 4)[0] == levels * 4
    assert column(path, ["77 pm", "120 pm", "154 pm"])[0] == [77, 120, 154]


def rows(keys, offset=0):
    return "".join(f"{key},{at * at % 7 + offset + 0.5}\n" for at, key in enumerate(keys))


MONTHS = [f"{year}-{month:02}" for year in (2001, 2002) for month in range(1, 13)]


@pytest.mark.parametrize(
    ("above", "keys", "title", "others"),
    [
        ("", range(200101, 200113), "\nAnnual figures\n", range(2001, 2005)),
        ("Value weighted\n", MONTHS, "\n\nEqual weighted\n", MONTHS),
        ("Men,\n", "abcdef", ",\nWomen,\n", "abcdef"),
        ("# Heating\n", range(20), "# Cooling\n", range(20)),
        ("", range(7000), "\nSecond sweep\n", range(7000)),
    ],
)
def test_a_titled_table_with_the_same_names_is_another(path, above, keys, title, others):
    content = f"{above}x,y\n{rows(keys)}{title}x,y\n{rows(others, 100)}\nMade up, for a test of 2 tables\n"
    found, notices = read_noting(path, content)
    assert len(found) == len(keys) and title.strip("\n,") in notices
    header = int(notices.split("header=")[1].split(".")[0])
    assert [y > 100 for _, y in read(path, header=header)] == [True] * len(others)


@pytest.mark.parametrize(
    ("above", "title", "start"), [("", "", 0), ("Run 1\n", "\nRun 2\n", 0), ("", "Logger restarted\n", 10)]
)
def test_a_table_that_goes_on_is_one(path, above, title, start):
    found, notices = read_noting(
        path, f"{above}x,y\n{rows(range(10))}{title}x,y\n{rows(range(start, start + 9))}"
    )
    assert len(found) == 19 and title.strip() in notices


@pytest.mark.parametrize(
    "footer",
    [
        "\nx: height (m)\ny: wind speed at 10 m, in m/s\n\nService (c) Some Union, 2001-2023\n",
        "These figures are provisional, and may be revised.\n",
        "\n2020 was a leap year, so its total is higher.\n",
        "2020 was a leap year, so its total is higher.\n",
        "\n1. Figures are rounded, so they may not add up.\n2. See table 4, column 3.\n",
        '\n"Copyright 2024, the authors"\n',
        "Downloaded on 3 March 2024, 10:15\n",
        "\n12 rows selected.\n",
        "12 rows selected.\n",
    ],
)
@pytest.mark.parametrize("keys", [range(2001, 2013), MONTHS, [f"{hour:%Y%m%d:%H%M}" for hour in HOURS]])
def test_prose_under_a_table(path, keys, footer):
    found, notices = read_noting(path, "x,y\n" + rows(keys) + footer)
    assert len(found) == len(keys) and "footer" in notices


@pytest.mark.parametrize("formats", ["16N\t16N\t16N\t1S", "16n\t16n\t16n\t1s", "10.2N\t6N\t6N\t1S"])
@pytest.mark.parametrize("unmarked", ["\t*", "\t", ""])
def test_a_rating_table(path, formats, unmarked):
    lines = [f"{1 + i / 100:.2f}\t0.00\t{30 + i * i}" + (unmarked if i % 5 else "\t*") for i in range(20)]
    content = '# //RATING ID="5.0" TYPE="STGQ"\nx\tSHIFT\ty\tSTOR\n' + "\n".join([formats, *lines])
    assert read(path, content) == [(round(1 + i / 100, 2), 30 + i * i) for i in range(20)]


@pytest.mark.parametrize(
    "filler",
    [
        "0:00:00\t\t\t",
        "0:00:00",
        "0:00:00\t0\t0\t0",
        "0:00:00\t0.0\t0.000\t0.000",
        "{time}\t\t\t",
        "{time}\t0.0\t\t",
        "{time}\t0\t0\t0",
        "{time}\t\t?????\t?????",
    ],
)
@pytest.mark.parametrize("count", [1, 4, 60])
@pytest.mark.parametrize("below", ["", "\nResults\n\t1\t2\nA\t0.5\t0.7\nB\t0.4\t0.6\n"])
def test_a_stopped_run(path, filler, count, below):
    times = [timedelta(minutes=15 * i + 5) for i in range(56)] + [
        timedelta(hours=14, minutes=i) for i in range(60)
    ]
    lines = [f"{time}\t37.0\t{0.1 + i / 50:.3f}\t{0.2 + i / 60:.3f}" for i, time in enumerate(times[:56])]
    lines += [filler.format(time=time) for time in times[56 : 56 + count]]
    content = "Plate\tPlate 1\nRuntime\t24:00:00\n\nTime\tT° 600\tA1\tA2\n" + "\n".join(lines) + "\n" + below
    assert [row[0] for row in read(path, content, ("Time", "A1"))] == times[:56]


def test_true_zeros_at_the_end_stay(path):
    assert len(read(path, table([1, 2, 5, 10, 0, 0], [2, 4, 9, 21, 0, 0]))) == 6
    decay = table(range(7), [20, 11, 5, 2, 1, 0, 0], [19, 9, 6, 3, 1, 0, 0], header="time,x,y")
    assert len(read(path, decay)) == 7


@pytest.mark.parametrize(
    ("cells", "around"),
    [
        (["$12.50", " $ -   ", "$3.00"], "{}"),
        (["12.5 €", "- €", "3 €"], "{}"),
        (["12.5", "-", "3", "..", "7"], "{}"),
        (["12.5", "-", "3", "(7.25)"], "{}"),
        *(
            (["12.5", "–", "3", "7"], around)
            for around in (
                "{}\n- = nil\n",
                "{}– Represents zero.\n",
                "{}\nNote: a dash (-) means zero\n",
                "Symbols: - nil or rounded to zero; .. not available\n\n{}",
                "# '-' denotes zero\n{}",
            )
        ),
    ],
)
def test_a_dash_that_means_zero(path, cells, around):
    found, notices = read_noting(path, around.format(table(range(len(cells)), cells)))
    assert found[1] == (1, 0) and "read as 0" in notices


@pytest.mark.parametrize("around", ["{}", "{}\n- = not available\n", "Table 3 - Zero emission cars\n\n{}"])
def test_another_dash_is_a_gap_with_a_notice(path, around):
    found, notices = read_noting(path, around.format(table(range(4), [12.5, "-", 3, 7])))
    assert len(found) == 3 and "If it means zero" in notices


def test_a_nul_spoils_a_number_but_may_pad_a_line(path):
    with pytest.raises(InputError, match="line 3: '1␀5'"):
        read(path, "x,y\n1,2\n1\x005,3\n4,5\n6,8\n")
    assert read(path, "x,y\n1,2\n" + "\0" * 500 + "4,5\n" + "\0" * 500) == [(1, 2), (4, 5)]


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "shift_jis"])
def test_a_wrong_encoding_merges_no_levels(path, encoding):
    with pytest.raises(InputError, match=f"cannot be read as {encoding}.*encoding="):
        read(path, table(["café", "cafè"] * 3, range(6)).encode("cp1252"), encoding=encoding)


def test_a_code_of_the_first_batch_holds_in_the_others(path, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 2000)
    x = np.array(scattered(2, 30, 900))
    x[[3, 5, 8, 700]] = -200
    assert len(read(path, table(x, np.arange(900) % 7))) == 896
    pl.DataFrame({"x": x, "y": np.arange(900) % 7}).write_parquet(path)
    assert len(read(path)) == 896


def test_nuls_that_pad_a_level_are_no_part_of_it(path):
    assert read(path, "x,y\nab,1\nab\0\0,2\ncd\0,3\ncd,4\n") == [("ab", 1), ("ab", 2), ("cd", 3), ("cd", 4)]
