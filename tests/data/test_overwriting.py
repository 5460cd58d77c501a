"""A model replaces only a model, a report only a report, and no output an input."""

import os
import shutil
import subprocess
import sys
import zipfile

import polars as pl
import pytest

import batten
from tests.support import EXAMPLES, FIXTURES, cli, cli_error

FIT = ("--formula", "volume_ft3 ~ height_ft")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds a table under several names, a model, a report, and other programs' files."""
    monkeypatch.chdir(tmp_path)
    os.mkdir("parts")
    for name in ("d.csv", "other.csv", "parts/a.csv"):
        shutil.copy(EXAMPLES / "trees.csv", name)
    os.symlink("d.csv", "soft.csv")
    os.link("d.csv", "hard.csv")
    shutil.copy(FIXTURES / "format_1" / "linear.batten", "m.batten")
    shutil.copy(FIXTURES / "released_report.html", "r.html")
    (tmp_path / "page.html").write_text("<!doctype html><title>batten</title>")
    with zipfile.ZipFile("other.zip", "w") as archive:
        archive.writestr("model.json", "{}")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_its_own_kind_is_replaced(folder):
    before, trees = contents(folder), pl.read_csv("d.csv").with_columns(half=pl.int_range(31) % 2)
    fit, grouped = batten.fit("d.csv", FIT[1]), batten.fit(trees, FIT[1], by="half")
    estimator = batten.LinearRegression().fit(trees[:, :2], trees[:, 2])
    for path in ("d.csv", "other.csv", "soft.csv", "page.html", "other.zip", "m.batten", "r.html"):
        writers = [fit.save, grouped.save, estimator.save] * (path != "m.batten")
        for write in writers + [fit.report, grouped.report] * (path != "r.html"):
            with pytest.raises(batten.InputError, match="will not be overwritten"):
                write(path)
    assert "not a batten model" in cli_error("fit", "d.csv", *FIT, "--save", "other.csv")
    assert "is a batten model" in cli_error("fit", "d.csv", *FIT, "--report", "m.batten")
    assert "is a batten report" in cli_error("predict", "m.batten", "d.csv", "--out", "r.html")
    assert contents(folder) == before
    (folder / "cut").write_bytes((FIXTURES / "format_2" / "linear.batten").read_bytes()[:500])
    for name in ("empty", "blank"):
        (folder / name).touch()
    for model, report in (("m.batten", "r.html"), ("empty", "blank"), ("cut", "blank")):
        batten.fit("d.csv", FIT[1], save=model, report=report)
        assert batten.load(model).coefficients == fit.coefficients
        assert "height_ft" in (folder / report).read_text()
    cli("predict", "m.batten", "d.csv", "--out", "other.csv")
    assert "prediction" in pl.read_csv("other.csv").columns


def test_no_output_replaces_an_input(folder, monkeypatch):
    monkeypatch.setattr("batten.api.entry.train", None)  # the refusal comes before the work
    before = contents(folder)
    for data, out in [
        ("d.csv", "parts/../d.csv"),
        ("d.csv", "soft.csv"),
        ("soft.csv", "hard.csv"),
        ("parts", "parts/a.csv"),
        ("p*/*.csv", folder / "parts" / "a.csv"),
    ]:
        for flag in ("--save", "--report"):
            assert "is an input" in cli_error("fit", data, *FIT, flag, out)
        assert "is an input" in cli_error("predict", "m.batten", data, "--out", out)
    assert "is an input" in cli_error("predict", "m.batten", "d.csv", "--out", "m.batten")
    with pytest.raises(batten.InputError, match="same file"):
        batten.fit("d.csv", FIT[1], save="new", report=folder / "new")
    with pytest.raises(batten.InputError, match="not to True"):
        batten.fit("d.csv", FIT[1], save=True)
    with open("d.csv") as stream:
        command = [sys.executable, "-m", "batten", "predict", "m.batten", "-", "--out", "d.csv"]
        assert "is an input" in subprocess.run(command, stdin=stream, capture_output=True, text=True).stderr
    assert contents(folder) == before
