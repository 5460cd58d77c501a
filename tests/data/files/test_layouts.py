"""The table is found whatever stands around it, and no row of it is lost."""

import json

import numpy as np
import pytest

from batten import InputError
from batten.data.files import text
from tests.data.files.reading import read, read_noting
from tests.support import FIXTURES, cli_error, cli_json

ROWS = [
    (1.5, 20.25),
    (2.5, -3.5),
    (4.0, 7.0),
    (5.5, 11.5),
    (7.0, 13.25),
    (8.5, 30.0),
    (9.25, 2.5),
    (11.0, 5.75),
]
KEYS = "".join(f"Setting {name}\t{at * 7}\n" for at, name in enumerate("ABCDEFGHIJKLMNOPQRST"))
PROSE = "The gauge was read on 8 days, in 2 rooms, by one person.\n" * 3


def body(form, rows=ROWS):
    return "".join(form.format(x=x, y=y, i=i, z=x * y + 1) + "\n" for i, (x, y) in enumerate(rows, 1))


PLAIN = "x,y\n" + body("{x},{y}")
LAYOUTS = {
    "prose": PROSE + "\nData:   x   y\n" + body("  {x}  {y}") + "\n" + PROSE,
    "long prose": PROSE * 300 + PLAIN,
    "long keys": KEYS * 5 + "x\ty\n" + body("{x}\t{y}"),
    "keys below": "x\ty\n" + body("{x}\t{y}") + "\n" + KEYS,
    "keys that name the columns": "x,0.5\ny,0.25\nz,3\n\n" + PLAIN,
    "sections": "[Header]\nModel=3\nGain=1,5\n[Data]\n" + PLAIN + "[End]\nChecksum=99\n",
    "marker under the names": "x,y\nBEGIN\n" + body("{x},{y}") + "END\n",
    "logger": '"LOG5","Hut","CR","1234","v3","met.cr1","5523","Hourly"\n'
    '"TIME","RECORD","x","y"\n"TS","RN","Deg C","%"\n'
    '"","","Avg","Smp"\n' + body('"2021-03-0{i} 10:00:00",{i},{x},{y}'),
    "formats": "# notes\n#\nagency\tsite\tday\tx\ty\n5s\t15s\t20d\t14n\t14n\n"
    + body("GS\t0164\t2020-01-0{i}\t{x}\t{y}"),
    "rules": "-" * 20
    + "\n   x      y\n   m     hPa\n"
    + "-" * 20
    + "\n"
    + body("{x:6}{y:7}")
    + "-" * 20
    + "\n",
    "markdown": "| x | y |\n|---|--:|\n" + body("| {x} | {y} |"),
    "query": " x | y \n---+---\n" + body(" {x} | {y}") + "(8 rows)\n",
    "comment": "# made by hand\n# x y\n" + body("{x} {y}"),
    "comment, then prose": "# x y\n# both are means of 3 readings\n#\n" + body("{x} {y}"),
    "comment with commas": "% Columns: x, y\n" + body("{x}\t{y}"),
    "fields": "#Version: 1.0\n#Fields: n x y\n" + body("{i} {x} {y}"),
    "bang": "! sweep 3\n! x y\n" + body("{x} {y}"),
    "semicolon comment": "; sweep 3\n;x y\n" + body("{x} {y}"),
    "units in brackets": "t (s) x y\n" + body("{i} {x} {y}"),
    "units that start with digits": "x,y\n1000 t,1000 ha\n" + body("{x},{y}"),
    "three rows of header": "x,y\nlength,load\n[mm],[kN]\n" + body("{x},{y}"),
    "remarks left off": "x\ty\tComment\n" + body("{x}\t{y}").replace("7.0\n", "7.0\tdoor opened\n"),
    "remarks, with commas": "x,y,Comment\n" + body("{x},{y}"),
    "small table above": "slope,offset\n1.5,2\n\n" + PLAIN,
    "small table below": PLAIN + "\nslope,offset\n1.5,2\n",
    "longer table below": PLAIN + "\npeak,area,height\n" + body("{i},{x},{y}") * 20,
    "longer table above": "peak,area\n" + body("{i},{z}") * 20 + "\n" + PLAIN,
    "statistics below": PLAIN + "Slope,1.25\nR2,0.99\n",
    "footnotes": PLAIN + "\n1,Provisional\n2,Revised in 2020\n",
    "footnotes with no gap": PLAIN + "1 Provisional figures\n* Estimated, in part\n",
    "padded": "Table 4,,\n,,\nname,x,y\n" + body("s{i},{x},{y}") + ",,\nSource: survey,,\nSee the notes,,\n",
    "note over lines": PLAIN + '\n"Figures are rounded,\n1,2 and so on"\n',
    "page breaks": "Page 1\nx,y\nm,s\n"
    + body("{x},{y}", ROWS[:4])
    + "\nPage 2\nx,y\nm,s\n"
    + body("{x},{y}", ROWS[4:]),
    "last line cut short": "n,x,y\n" + body("{i},{x},{y}") + "9,12",
    "words among the sample numbers": "id,x,y\n"
    + body("{i},{x},{y}").replace("1,1.5", "Blank,1.5").replace("8,11", "QC,11"),
    "row names": '"x" "y"\n' + body('"car {i}" {x} {y}'),
    "blank places": "     p     x      y\n" + body("{i:6}{x:6}{y:7}").replace("     3", " " * 6),
    "series with its description": '"x","y"\n"Code","ABMI"\n"Release date","22-12-2023"\n"Notes",\n'
    + body('"{x}","{y}"'),
    "side notes": "x,y,,\n" + body("{x},{y},,").replace("7.0,,", "7.0,,check this"),
    "spaces in names and cells": "site name  x  y\n" + body("north field  {x}  {y}"),
    "one line of JSON": '{"rate": 5}\n' + PLAIN,
    "decimal commas": "Messung 3, Raum 2\nDatum;01.02.2020\n\nx;y\n" + body("{x};{y}").replace(".", ","),
    "words after the last column": "x y\n" + body("{x} {y}").replace("2.5\n", "2.5 Provisional\n"),
    "a name that repeats": "Year x y Year\n" + body("200{i} {x} {y} 200{i}"),
    "a section's mark before the names": "~Well\nNULL. -999.25 : gap\n~A x y\n" + body("{x} {y}"),
    "settings beside the names": "x,y,Start,Step,\nSequence,Volt,-6e-3,1e-5\n" + body("{x},{y},"),
    "tabs that align": "x\ty\n" + body("{x}\t\t{y}"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_table_is_found(path, name):
    assert read(path, LAYOUTS[name]) == ROWS


@pytest.mark.parametrize(
    "content",
    [
        KEYS + body("{x}\t{y}"),
        "TITLE,run 3\nXUNITS,nm\nNPOINTS,8\nXYDATA\n" + body("{x},{y}") + "\n##### More\nLamp,on\nGain,4\n",
        "XUNITS,nm\nYUNITS,abs\n" + body("{x},{y}"),
        "##TITLE=a b\n##XYPOINTS=(XY..XY)\n" + body("{x}, {y}") + "##END=\n",
        "8 2\n$DATA:\n" + body("{x} {y}") + "$END\n",
        "Scan of sample\n" + body("{x};{y}").replace(".", ","),
    ],
)
def test_a_table_without_names(path, content):
    assert read(path, content, ("column_1", "column_2")) == ROWS


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Year,Exports,,Imports,\n,Goods,Services,Goods,Services", ("Exports Services", "Imports Services")),
        (
            ",Exports,,Imports,\nYear,Goods,Services,Goods,Services\n,£m,£m,£m,£m",
            ("Exports Services", "Imports Services"),
        ),
        ("Trade,,,,\n,A,A,B,B\n,in,out,in,out\nYear,,,,", ("A out", "B out")),
        ("Area,2019,,2020,\n,M,F,M,F", ("2019 F", "2020 F")),
        ("Area,Men,,Women,\n,2019,2020,2019,2020", ("Men 2020", "Women 2020")),
        (",Exports,,Imports,\nYear,Oil,Gas,Coal,Iron", ("Gas", "Iron")),
        ("Area,2017,2018,2019,2020", ("2018", "2020")),
        ("Sample,400,402,404,406", ("402", "406")),
        ("Region,2020-01-31,2020-02-29,2020-03-31,2020-04-30", ("2020-02-29", "2020-04-30")),
    ],
)
def test_names_over_several_rows_or_made_of_numbers(path, header, names):
    assert read(path, header + "\n" + body("r{i},{z},{x},{z},{y}"), names) == ROWS


@pytest.mark.parametrize("at", [0, 1, 3, 6, 7])
@pytest.mark.parametrize("flaw", ["{x},{y},5", "{x}o,{y}", "{x},oops", "{x}O,{y}O"])
def test_a_flawed_row_is_never_taken_for_an_edge(path, at, flaw):
    with pytest.raises(InputError, match=f"line {at + 2}"):
        read(
            path,
            "x,y\n" + body("{x},{y}", ROWS[:at]) + body(flaw, [ROWS[at]]) + body("{x},{y}", ROWS[at + 1 :]),
        )


@pytest.mark.parametrize("lines", ["restart\n", "fault,reset\n", "\nrestart\nplease wait\n"])
def test_text_amid_the_rows_is_an_error(path, lines):
    with pytest.raises(InputError, match=r"line [67]"):
        read(path, "x,y\n" + body("{x},{y}", ROWS[:4]) + lines + body("{x},{y}", ROWS[4:]))


def test_rows_whose_labels_turn_from_numbers_to_codes_stay(path):
    assert len(read(path, "id,y\n" + body("{i},{y}") + body("S{i},{y}", ROWS[:2]), ("y",))) == len(ROWS) + 2


def test_header_names_a_line(path):
    content = "p,q\n1,2\n3,5\n4,7\n\nTitle\nx,y\n" + body("{x},{y}") + "\nr,s\n" + body("{i},{z}") * 3
    assert read(path, content, header=7) == ROWS
    assert read(path, names=("p",), header=1) == [(1,), (3,), (4,)]
    assert (
        read(path, "Year,A,,B,\n,in,out,in,out\n" + body("{i},{z},{x},{z},{y}"), ("A out", "B out"), header=1)
        == ROWS
    )


@pytest.mark.parametrize("block", [1 << 23, 4000])
def test_the_end_of_a_long_table(path, monkeypatch, block):
    monkeypatch.setattr(text, "_BLOCK", block)
    rows = [(float(i), float(i * i % 97)) for i in range(1500)]
    for footer in (
        "",
        "\nNotes:\nReleased,2023-05-11\n",
        "\nslope,offset\n1.5,2\n",
        f"Total,{sum(y for _, y in rows)}\n",
    ):
        found, notices = read_noting(path, "x,y\n" + body("{x},{y}", rows) + footer)
        assert found == rows and ("skipped" in notices) == bool(footer)


@pytest.mark.parametrize(
    "case", json.loads((FIXTURES / "files" / "expected.json").read_bytes()), ids=lambda c: c["file"]
)
def test_the_samples(case):
    arguments = "fit", FIXTURES / "files" / case["file"], *case["args"]
    if case["file"] in ("kiosk.csv", "wells.csv"):
        assert case["or_message_names"][0] in cli_error(*arguments)
        arguments += ("--encoding", "shift_jis") if case["file"] == "kiosk.csv" else ("--missing", "<LOD")
    found = cli_json(*arguments)
    assert list(found["coefficients"].values()) == pytest.approx([case["slope"]], rel=1e-12)
    assert found["rows_used"] == case["rows_used"]


def test_shuffled_layouts_are_read_or_refused(path):
    rng, outcomes = np.random.default_rng(0), set()
    lines = [line for content in LAYOUTS.values() for line in content.splitlines()[:30]] + [
        '"',
        "#",
        ",",
        "\x0c",
    ]
    for _ in range(80):
        content = LAYOUTS[rng.choice(list(LAYOUTS))].splitlines()[-40:]
        for _ in range(rng.integers(1, 5)):
            at = rng.integers(len(content) + 1)
            content[at : at + rng.integers(6)] = [
                lines[i] for i in rng.integers(len(lines), size=rng.integers(3))
            ]
        try:
            read(path, "\n".join(content), header=[None, None, None, 0, 2][rng.integers(5)])
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
