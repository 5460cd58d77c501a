"""Archives, JSON, folders, workbooks and encodings give the rows of the plain CSV."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import tracemalloc
import zipfile
from datetime import UTC, datetime, timedelta, timezone

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from batten import InputError
from batten.data.files import archives, text
from batten.data.files.batch import Options
from batten.data.files.source import Source
from tests.data.files.reading import read, read_noting, table
from tests.support import FIXTURES

ROWS = [(1.125, 20.25), (2.125, -3.5), (4.125, 7.0)]
RECORDS = [{"x": x, "y": y} for x, y in ROWS]
FRAME = pd.DataFrame(RECORDS)
CSV = FRAME.to_csv(index=False).encode()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def zipped_alone(content):
    return zipped({"data/d.csv": content, "__MACOSX/._d.csv": "junk", "README.txt": "About"})


PACKERS = [gzip.compress, bz2.compress, lzma.compress, zipped_alone]


@pytest.mark.parametrize("pack", PACKERS)
def test_packed_files(path, pack):
    for content in (CSV, json.dumps(RECORDS).encode(), FRAME.to_parquet(), CSV.decode().encode("utf-16")):
        assert read(path, pack(content)) == ROWS
    with pytest.raises(InputError, match="cannot be unpacked"):
        read(path, pack(CSV)[:-12])


@pytest.mark.parametrize("pack", PACKERS)
def test_a_file_that_swells_is_refused_before_it_is_kept(path, monkeypatch, pack):
    monkeypatch.setattr(archives, "LEAST_LIMIT", 1 << 20)
    monkeypatch.setattr(archives, "_PIECE", 1 << 16)
    packed = pack(b"x,y\n" + b"1,2\n" * (1 << 19))
    monkeypatch.setattr(text, "_decoded", None)
    tracemalloc.start()
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read(path, packed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (10 << 20 if pack is lzma.compress else 1 << 20)  # xz keeps a dictionary of 8 MiB


def test_the_rows_of_a_packed_file_are_estimated(path, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 20_000)
    path.write_bytes(gzip.compress(table(range(10_000, 30_000), range(50_000, 70_000)).encode()))
    assert Source(str(path), Options()).rows_estimate == pytest.approx(20_000, rel=0.2)


def test_archives_of_several_tables(path):
    with pytest.raises(InputError, match=r"'a.csv', 'b.csv'.*sheet="):
        read(path, zipped({"a.csv": "p,q\n1,2\n", "b.csv": CSV}))
    assert read(path, sheet="b") == ROWS
    with tarfile.open(path.with_suffix(".tgz"), "w:gz") as archive:
        archive.add(path)
    with pytest.raises(InputError, match="tar archive"):
        read(path.with_suffix(".tgz"))


@pytest.mark.parametrize(
    "content",
    [
        *(FRAME.to_json(orient=orient) for orient in ("records", "columns", "index", "split", "table")),
        FRAME.to_json(orient="records", lines=True) + '\n{"x": NaN, "z": [1]}',
        json.dumps({"units": {"x": "m"}, "hourly": FRAME.to_dict("list")}, indent=1),
        json.dumps([{"page": 1}, RECORDS]),
        "// exported today\n" + json.dumps(RECORDS, indent=1),
        json.dumps([["x", "y"], *[list(map(str, row)) for row in ROWS]]),
    ],
)
def test_json(path, content):
    assert read(path, content) == ROWS


def test_nested_and_broken_json(path):
    assert read(path, json.dumps([{"at": record} for record in RECORDS]), ("at.x", "at.y")) == ROWS
    for content, message in [
        ('{"x": 1}\n{"x": 2\n', "line 2"),
        ("[" * 100_000, "deeply"),
        ("[]", "no records"),
    ]:
        with pytest.raises(InputError, match=message):
            read(path, content)


def test_a_partitioned_folder(tmp_path):
    folder = tmp_path / "run=7"
    FRAME.assign(site=["a/b", "c", None]).to_parquet(folder, partition_cols=["site", "x"])
    (folder / "about.json").write_text("{}")
    expected = [(1.125, 20.25, "a/b"), (2.125, -3.5, "c")]
    for name in (folder, folder / "*" / "*" / "*.parquet"):
        assert sorted(read(name, names=("x", "y", "site"))) == expected
    pieces = Source(str(folder), Options()).pieces()
    assert {tuple(batch.frame.columns) for piece in pieces for batch, _ in piece.batches(["y", "x"])} == {
        ("y", "site", "x")
    }


@pytest.mark.parametrize("minutes", [330, -480, 0])
def test_fixed_offsets(path, capfd, minutes):
    times = [datetime(2024, 1, 1, hour, tzinfo=timezone(timedelta(minutes=minutes))) for hour in (1, 2, 3)]
    found = read(path, FRAME.assign(x=times).to_parquet())
    assert [x.astimezone(UTC) for x, _ in found] == times and not capfd.readouterr().err


def workbook(path, values, form, top=0, left=0):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Old").hide()
        sheet = book.add_worksheet("New")
        sheet.activate()
        sheet.write_row(top, left, ["y", "x"])
        sheet.write_column(top + 1, left, [3, 1, 4, 15])
        sheet.write_column(top + 1, left + 1, values, book.add_format({"num_format": form}))
        sheet.write_formula(top + 5, left + 1, "=A1", None, "#N/A")
    return path


@pytest.mark.parametrize(
    ("values", "form", "shown"),
    [
        ([0.07, 0.125, 0.01125, 1.5], "0.0%", ["7%", "12.5%", "1.125%", "150%"]),
        ([0.07, 0.125, 0.25, 1.5], 10, ["7%", "12.5%", "25%", "150%"]),
        ([7, 12.5, 25, 150], '0.0"%"', [7, 12.5, 25, 150]),
        ([7, 12.5, 25, 150], '[Red]0.0 "hours"', [7, 12.5, 25, 150]),
        ([22 / 24, 23 / 24, 0, 1 / 24], "h:mm AM/PM", ["22:00", "23:00", "0:00", "1:00"]),
        ([0.5, 1.25, 59, 61], "[h]:mm", ["12:00", "30:00", "1416:00", "1464:00"]),
        ([t / 86_400 for t in (1.5, 20, 75, 130)], "mm:ss.0", ["0:01.5", "0:20.0", "1:15.0", "2:10.0"]),
        ([45292, 45323, 45352, 45383], "mmm-yy", ["Jan-24", "Feb-24", "Mar-24", "Apr-24"]),
    ],
)
def test_a_workbook_reads_as_its_csv(path, values, form, shown):
    expected = read(path, table(shown, [3, 1, 4, 15]))
    assert read(workbook(path, values, form)) == read(workbook(path, values, form, 2, 3)) == expected


def test_older_models_get_a_workbooks_stored_values(path):
    assert read(workbook(path, [0.07, 0.125, 0.25, 1.5], "0%"), as_shown=False)[0] == (0.07, 3)
    assert read(workbook(path, [0.5, 1, 2, 3], "[h]:mm"), as_shown=False)[0] == (
        datetime(1899, 12, 31, 12),
        3,
    )


def test_damaged_files_get_a_message(path, capfd):
    for content in (workbook(path, [1, 2, 3, 4], "0%").read_bytes(), FRAME.to_parquet(), zipped_alone(CSV)):
        for at in range(4, len(content), len(content) // 10):
            try:
                assert isinstance(read(path, content[:at] + b"\xff\x07" + content[at + 2 :]), list)
            except InputError as error:
                assert "unwrap" not in str(error)
    assert "panic" not in capfd.readouterr().err


def test_a_panic_is_not_shown(path, capfd):
    content = (FIXTURES / "files" / "meter.parquet").read_bytes()
    for at in (782, 813, 920, 926):  # lengths and offsets at which polars panics
        with pytest.raises(InputError, match="cannot be read as Parquet"):
            read(path, content[:at] + b"\x7e" + content[at + 1 :], ("reading",))
    assert not capfd.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(path, encoding):
    for name in ("é", "T °C µg/m³", "prix (€) – net"):
        for label, count in [("Zürich", 3), ("é", 40), ("£5", 41)]:
            content = table(["k" + label] * count, range(count), header=f"x,{name}").encode(encoding)
            found, notices = read_noting(path, content, ("x", name))
            assert found[-1] == ("k" + label, count - 1)
            assert ("encoding=" in notices) == (not encoding.startswith("utf-8"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_its_mark_is_named(path, encoding):
    with pytest.raises(InputError, match="encoding="):
        read(path, CSV.decode().encode(encoding))
    assert read(path, encoding=encoding) == ROWS


def test_stray_bytes_spoil_no_number(path):
    content = table(range(19), range(19), "é" * 19, header="x,y,k").encode()
    assert len(read(path, content + b"1,2,\xe9\n")) == 20
    with pytest.raises(InputError, match="encoding="):
        read(path, content + b"1,2,\x81\x81\n")


@pytest.mark.parametrize(("encoding", "named"), [("utf-8", None), ("cp1252", "cp1252"), ("utf-16", None)])
def test_an_accent_far_into_a_file(path, monkeypatch, encoding, named):
    monkeypatch.setattr(text, "_BLOCK", 1000)
    labels = ["plain"] * 300 + ["ééé€"] * 300
    content = table(labels, range(600)).replace("\n", "\r\n").encode(encoding)
    assert pl.Series(row[0] for row in read(path, content, encoding=named)).to_list() == labels
