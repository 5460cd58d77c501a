import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from batten.data.files import source, stream, text
from tests.support import cli, cli_error, cli_json


@pytest.fixture
def folder(tmp_path):
    """Sorted rows, whose first file shows one level, one flag and two values of y."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(1990, 2020, 9000))
    y = np.where(
        np.arange(9000) < 3000, rng.integers(0, 2, 9000), (x - 2000) ** 2 / 50 + rng.normal(size=9000)
    )
    frame = pl.DataFrame(
        {
            "x": x,
            "site": np.repeat(["a", "b", "c"], 3000),
            "flag": x > 2015,
            "z": rng.normal(size=9000),
            "y": y,
        }
    )
    frame = frame.with_columns(z=pl.when(pl.col("z") < 2.5).then("z"))
    (tmp_path / "data").mkdir()
    frame[:3000].write_csv(tmp_path / "data" / "1.csv")
    frame[3000:3000].write_parquet(tmp_path / "data" / "2.parquet")
    frame[3000:].write_parquet(tmp_path / "data" / "3.parquet")
    return tmp_path / "data"


def in_small_batches(monkeypatch):
    """Return the list that counts the passes."""
    monkeypatch.setenv("BATTEN_MEMORY_MB", "0.1")
    monkeypatch.setattr(source, "_BATCH_CELLS", 4000)
    monkeypatch.setattr(text, "_BLOCK", 50_000)
    passes, read = [], stream._read
    monkeypatch.setattr(stream, "_read", lambda *arguments: passes.append(1) or read(*arguments))
    return passes


@pytest.mark.parametrize(
    ("options", "most"),
    [
        ("--max-degree 4 --covariance classical", 5),
        ("--max-degree 4", 7),
        ("--model linear --solver batch --alpha 3", 5),
        ("--degree 3 --group site --covariance classical", 6),
        ("--degree 3 --group site", 8),
    ],
)
def test_a_streamed_fit_equals_the_one_in_memory(folder, monkeypatch, options, most):
    whole = cli_json("fit", folder, "--target", "y", *options.split())
    passes = in_small_batches(monkeypatch)
    streamed = cli_json("fit", folder / "*.*", "--target", "y", *options.split())
    assert 0 < len(passes) <= most + 1  # small data get passes of refinement too
    assert (
        streamed["coefficients"] == pytest.approx(whole["coefficients"], rel=1e-8)
        and "flag[true]" in whole["coefficients"]
    )
    assert streamed["standard_errors"] == pytest.approx(whole["standard_errors"], rel=1e-6)
    assert streamed["error"]["estimate"] == pytest.approx(
        whole["error"]["estimate"], rel=1e-3 if "linear" in options else 1e-9
    )
    assert streamed["rows_dropped"] == whole["rows_dropped"] > 0


def test_a_large_linear_fit_and_its_error_take_one_pass(tmp_path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(250_000, 11))
    pl.DataFrame(X).write_parquet(tmp_path / "d.parquet")
    passes = in_small_batches(monkeypatch)
    monkeypatch.setattr(source, "_BATCH_CELLS", 500_000)
    found = cli_json("fit", tmp_path / "d.parquet", "--target", "column_10", "--model", "linear")
    assert len(passes) == 1 and found["error"]["low"] < 1 < found["error"]["high"]
    assert_allclose(
        list(found["coefficients"].values()),
        np.linalg.lstsq(np.c_[X[:, :10], np.ones(len(X))], X[:, 10])[0][:10],
        atol=1e-14,
    )


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_predict_streams(folder, monkeypatch, name):
    model, out, read = (
        folder.parent / "m",
        folder.parent / name,
        pl.read_csv if "csv" in name else pl.read_parquet,
    )
    cli("fit", folder, "--target", "y", "--degree", 2, "--save", model)
    cli("predict", model, folder, "--out", out)
    whole = read(out)
    in_small_batches(monkeypatch)
    cli("predict", model, folder, "--out", out)
    assert whole.height == 9000 and read(out).equals(whole)


def test_a_model_that_needs_memory_says_so_first(folder, monkeypatch):
    in_small_batches(monkeypatch)
    assert "needs its rows in memory: about" in cli_error("fit", folder, "--target", "y", "--model", "local")
