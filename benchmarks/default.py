"""The default search on many rows. Each error is the distance from the truth, under noise of SD 1."""

import tempfile
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import polars as pl

import batten
from benchmarks.harness import HEADER, in_a_process, race, within
from benchmarks.smooth import CHECKED, by_batten, compared, friedman, matrix

__all__ = ["HEADER", "rows"]

FROM_A_FILE = """
import sys, time
import batten, dask.dataframe
data = dask.dataframe.read_parquet(sys.argv[1]) if sys.argv[2] == "dask" else sys.argv[1]
start = time.perf_counter()
error = batten.fit(data, "y").error.estimate
print(time.perf_counter() - start, error)
"""


def by_explainable_boosting(table):
    """With one bag in place of fourteen, which is its fastest setting."""
    X, peer = matrix(table), import_module("interpret.glassbox").ExplainableBoostingRegressor
    return peer(outer_bags=1, n_jobs=-1, random_state=0).fit(X, table["y"]).predict(X[:CHECKED])


def in_memory():
    (table, _), work = friedman(10**6), "Friedman 1, 1e6 × 5"
    search = partial(by_batten, table, "y")
    (ours, with_error), (_, error) = race(search, lambda: batten.fit(table, "y").error, rounds=3)
    assert abs(error.estimate - 1) < 0.005
    yield within(f"{work}, with its error", with_error, "the search", ours, 2)


def explainable():
    if find_spec("interpret"):
        table, truth = friedman(10**5)
        ours, theirs = zip(
            *race(partial(by_batten, table, "y"), partial(by_explainable_boosting, table), rounds=2),
            strict=True,
        )
        yield compared("Friedman 1, 1e5 × 5", truth, ours, "explainable boosting machine", theirs, 10)


def from_files():
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.parquet"), Path(folder, "large.parquet")
        for path, n in ((small, 2 * 10**6), (large, 2 * 10**7)):
            pl.DataFrame(friedman(n)[0]).write_parquet(path, row_group_size=250_000)
        for route, name in (("file", "streamed from Parquet"), ("dask", "on Dask")):
            _, (tenth, _, tenth_peak), (whole, error, peak) = (
                in_a_process(FROM_A_FILE, path, route) for path in (small, small, large)
            )
            assert abs(error - 1) < 0.005
            ours, other = f"2e7 rows {name} (peak {peak:.0f} MB)", f"2e6 rows (peak {tenth_peak:.0f} MB)"
            yield within(ours, whole, other, tenth, 11)


def rows():
    yield from in_memory()
    yield from explainable()
    yield from from_files()
