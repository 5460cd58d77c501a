"""Output that cannot be written whole ends in one message, and leaves nothing behind."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.support import EXAMPLES, cli, cli_error, cli_table

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these use Linux's limits and signals")

CARS = EXAMPLES / "cars.csv"
# A limit on file size cuts a write short and fails the next one, as a disk that fills up does.
SMALL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))"
STOPPED_MIDWAY = """
import batten.data.files.output as output, signal
whole = output._aligned
def first_then_stop(frames):
    yield next(whole(frames))
    signal.raise_signal(signal.{})
output._aligned = first_then_stop
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "cars.batten"
    cli("fit", CARS, "--target", "distance_ft", "--model", "linear", "--save", path)
    return path


def command(*arguments, before="", stdout=subprocess.PIPE, **settings):
    code = f"{before}\nfrom batten.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-B", "-c", code, *map(str, arguments)],
        stdout=stdout,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        env=os.environ | settings,
    )


@pytest.mark.parametrize(("name", "unbuffered"), [("predict", "1"), ("show", ""), ("--help", "1")])
def test_standard_output_cut_short(model, tmp_path, name, unbuffered):
    arguments = {"predict": [model, CARS], "show": [model], "--help": []}[name]
    with (tmp_path / "out").open("wb") as out:
        done = command(name, *arguments, before=SMALL_DISK, stdout=out, PYTHONUNBUFFERED=unbuffered)
    assert (done.returncode, done.stderr) == (
        2,
        "Error: standard output: File too large. Free some space, or write somewhere else.\n",
    )


def test_a_full_disk_keeps_the_old_file(model, tmp_path):
    out = tmp_path / "out.parquet"
    out.write_text("old")
    done = command("predict", model, CARS, "--out", out, before=SMALL_DISK)
    assert done.returncode == 2 and done.stderr.startswith(f"Error: {out}: File too large.")
    assert done.stderr.count("\n") == 1 and list(tmp_path.iterdir()) == [out] and out.read_text() == "old"


@pytest.mark.skipif(not Path("/dev/full").is_char_device(), reason="there is no /dev/full")
@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "model.batten"])
def test_a_failed_write_names_the_file(model, tmp_path, name):
    out = tmp_path / name
    out.symlink_to("/dev/full")
    fit = ["fit", CARS, "--target", "distance_ft", "--model", "linear", "--save"]
    message = cli_error(*(fit if name == "model.batten" else ["predict", model, CARS, "--out"]), out)
    assert f"{out}: No space left on device. Free some space" in message


@pytest.mark.parametrize(("name", "sent"), [("out.parquet", signal.SIGTERM), ("out.csv", signal.SIGHUP)])
def test_termination_leaves_no_temporary_file(model, tmp_path, name, sent):
    before = STOPPED_MIDWAY.format(sent.name) + "signal.signal(signal.SIGHUP, signal.SIG_DFL)"
    done = command("predict", model, CARS, "--out", tmp_path / name, before=before)
    assert done.returncode == -sent and not list(tmp_path.iterdir())


def test_code_is_utf8_whatever_the_locale(tmp_path):
    table = pl.DataFrame({"ville": ["Aix", "Łódź", "Orléans"] * 4, "y": [1.0, 5, 9, 1.2, 5.1, 9.3] * 2})
    table.write_csv(data := tmp_path / "in.csv")
    cli("fit", data, "--target", "y", "--model", "linear", "--save", saved := tmp_path / "m.batten")
    sql = command("show", saved, "--equation", "sql", PYTHONIOENCODING="cp1252").stdout
    with closing(sqlite3.connect(":memory:")) as database:
        query = f"SELECT {sql} FROM (SELECT ? AS ville)"
        found = [database.execute(query, [level]).fetchone()[0] for level in table["ville"]]
    assert_allclose(found, cli_table("predict", saved, data)["prediction"])
