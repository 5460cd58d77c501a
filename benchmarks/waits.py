"""The waits that users notice, each beside its peer. `python -m benchmarks.waits PART...` runs only some of `PARTS`.

The rows against an earlier batten need `BATTEN_EARLIER`, as `benchmarks.earlier` does.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np
import polars as pl
import statsmodels.api as sm
from sklearn import linear_model
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import batten
from batten.curves.catalogue import CATALOGUE
from benchmarks import (
    awkward,
    curves,
    default,
    earlier,
    ladder,
    least_squares,
    local,
    plates,
    smooth,
    solvers,
    startup,
)
from benchmarks.harness import HEADER, agree, in_a_process, race, verdict, versus, within
from benchmarks.suite import SUITE, fitted, tables
from tests.curves.problems import planted

__all__ = ["HEADER", "rows"]
MOST_ROWS = 1000
EMPTY_COMMAND = """
import gc, narwhals, threadpoolctl
def main(count: int): gc.freeze()
typer.run(main)
"""
"""What Typer loads only when it parses, and two libraries that the imports leave out."""


def commands():
    timed = {
        "a formula": (
            startup.batten("fit", "examples/cars.csv", "--formula", "distance_ft ~ speed_mph"),
            1.5,
        ),
        "a curve": (
            startup.batten("fit", "examples/dnase.csv", "--target", "density", "--curve", "4pl"),
            1.5,
        ),
        "the search on trees.csv": (startup.batten("fit", "examples/trees.csv", "--target", "volume_ft3"), 2),
        "the search on cars.csv": (startup.batten("fit", "examples/cars.csv", "--target", "distance_ft"), 2),
    }
    imports = partial(startup.run, sys.executable, "-c", startup.IMPORTS)
    in_use = partial(startup.run, sys.executable, "-c", f"{startup.IMPORTS}\n{EMPTY_COMMAND}", "1")
    (least, empty, *times), _ = race(imports, in_use, *(job for job, _ in timed.values()))
    for (work, (_, limit)), own in zip(timed.items(), times, strict=True):
        yield within(f"A small command with its error: {work}", own, "its libraries' imports", least, limit)
    yield within("A Typer command that does nothing, on the same libraries", empty, "their imports", least)


def tries_a_law(entry, frame):
    from batten.laws.search import LawSearch

    tried, run = [], LawSearch.run
    LawSearch.run = lambda search, effort: tried.append(True) or run(search, effort)
    try:
        fitted(frame, entry["target"])
    finally:
        LawSearch.run = run
    return bool(tried)


def with_errors():
    """The set whose ratio is the median, among the suite's sets of up to 1,000 rows."""
    if "BATTEN_EARLIER" not in os.environ or not SUITE.exists():
        return
    found = {False: [], True: []}
    with earlier.versions() as timed:
        timed("dialyzer", 1)
        for entry, frame, _ in tables(SUITE):
            if frame.height <= MOST_ROWS:
                found[tries_a_law(entry, frame)].append(timed(entry["name"], 1))
    for law, times in found.items():
        ours, theirs = sorted(times, key=lambda pair: pair[0] / pair[1])[len(times) // 2]
        work = f"The default with its error, median of {len(times)} sets where {'a' if law else 'no'} law is tried"
        yield within(work, ours, "the earlier version", theirs, 1 if law else 0.5)


def first_fit(work, frame, *flags):
    with tempfile.TemporaryDirectory() as folder:
        frame.write_parquet(path := Path(folder, "table.parquet"))
        command = sys.executable, "-m", "batten", "fit", path, "--target", "y", *flags
        run = partial(startup.run, *command, cache=Path(folder, "cache"))
        (cold,), _ = race(run, rounds=1)
        while any(Path(folder).rglob("compiler.lock")):
            time.sleep(0.2)
        (warm,), _ = race(run, rounds=1)
        while any(Path(folder).rglob("compiler.lock")):
            time.sleep(0.2)
    row = within(f"The first fit, with nothing compiled: {work}", cold, "the second", warm, 1.5)
    return [*row[:-1], f"{row[-1]}; {verdict('under 10 s more', cold - warm < 10)}"]


def first_fits():
    yield first_fit("the search, 3e5 × 5", pl.DataFrame(smooth.friedman(300_000)[0]))
    x, y = local.curve(100_000)
    yield first_fit("LOESS, 1e5", pl.DataFrame({"x": x, "y": y}), "--model", "local", "--span", "0.3")


def line():
    X, y = least_squares.data(100, 5)
    fits = [
        lambda: batten.LinearRegression().fit(X, y).coef_,
        lambda: linear_model.LinearRegression().fit(X, y).coef_,
        lambda: (found := sm.OLS(y, sm.add_constant(X)).fit(), found.bse)[0].params[1:],
    ]
    times, answers = race(*(lambda fit=fit: [fit() for _ in range(300)][-1] for fit in fits))
    agree(answers[1:], answers[0], 1e-12)
    for peer, theirs in zip(["scikit-learn", "statsmodels' `OLS`, with errors"], times[1:], strict=True):
        yield versus("A line on 100 × 5", times[0] / 300, peer, theirs / 300, 1)


def named_curve():
    rng = np.random.default_rng(0)
    cases = [(name, *planted(name, rng, 100, decades=0)) for name in CATALOGUE for _ in range(3)]
    peers = [curves.peer(*case) for case in cases]
    fits = [partial(batten.fit, {"x": x, "y": y}, "y", curve=name) for name, x, y, _ in cases]
    ours, theirs = (
        np.median([min(repeat(job, number=1, repeat=3)) for job in jobs]) for jobs in (fits, peers)
    )
    yield within("One named curve on 100 rows, the whole `batten.fit`", ours, curves.PEER, theirs, 5)


def groups():
    rng = np.random.default_rng(0)
    codes, X = np.repeat(np.arange(100), 30), rng.uniform(0, 10, (3000, 1))
    y = 1 + codes / 50 * X[:, 0] + 0.1 * X[:, 0] ** 2 + rng.normal(size=3000)
    return awkward.table(X, g=awkward.labels(codes), y=y)


def searched_groups():
    if "BATTEN_EARLIER" not in os.environ:
        return
    with tempfile.TemporaryDirectory() as folder:
        groups().write_csv(path := Path(folder, "table.csv"))
        command = [sys.executable, "-m", "batten", "fit", path, "--target", "y", "--by", "g", "--json"]
        run = partial(subprocess.run, command, capture_output=True, check=True)
        before = os.environ | {"PYTHONPATH": os.environ["BATTEN_EARLIER"]}
        (ours, theirs), _ = race(run, partial(run, env=before), rounds=1)
    yield versus("`--by`, 100 groups of 30 rows searched", ours, "the earlier version", theirs, 3)


def digits():
    X, y = load_digits(return_X_y=True)
    frame, test = awkward.table(X, y=awkward.labels(y)), np.arange(len(y)) % 4 == 0
    peer = make_pipeline(StandardScaler(), linear_model.LogisticRegressionCV(max_iter=1000, n_jobs=-1))
    (ours, theirs), (fit, _) = race(
        partial(batten.fit, frame.filter(~test), "y"), partial(peer.fit, X[~test], y[~test]), rounds=3
    )
    mine, peers = (
        log_loss(y[test], p) for p in (fit.predict_proba(frame.filter(test)), peer.predict_proba(X[test]))
    )
    assert mine <= peers
    work = f"The default on three quarters of the digits (log loss {mine:.3f})"
    yield versus(work, ours, f"`LogisticRegressionCV` ({peers:.3f})", theirs, 1)


def whole_search():
    table, truth = smooth.friedman(10**6)
    ours, theirs = zip(
        *race(partial(smooth.by_batten, table, "y"), partial(smooth.by_boosting, table), rounds=3),
        strict=True,
    )
    yield smooth.compared(
        "The whole search, 1e6 × 5", truth, ours, "`HistGradientBoostingRegressor`", theirs, 4
    )


def wide_least_squares():
    X, y = least_squares.data(10**6, 100)
    (ours, bare), _ = race(partial(batten.LinearRegression().fit, X, y), lambda: X.T @ X)
    yield within("Least squares with errors, 1e6 × 100", ours, "a bare `X.T @ X`", bare, 1.3)


def on_dask():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.parquet")
        pl.DataFrame(smooth.friedman(2 * 10**7)[0]).write_parquet(path, row_group_size=250_000)
        runs = [[in_a_process(default.FROM_A_FILE, path, own) for own in ("file", "dask")] for _ in range(2)]
    (theirs, error, _), (ours, same, _) = np.min(runs, axis=0)
    agree(same, np.array(error), 1e-3)
    yield within(
        "The search on 2e7 rows of a Dask frame, two threads", ours, "streamed from Parquet", theirs, 1
    )


PARTS = {
    "commands": commands,
    "errors": with_errors,
    "first": first_fits,
    "line": line,
    "curve": named_curve,
    "groups": searched_groups,
    "lines": plates.straight_lines,
    "digits": digits,
    "search": whole_search,
    "degrees": ladder.against_a_grid_search,
    "least_squares": wide_least_squares,
    "sparse": solvers.sparse,
    "loess": local.on_a_million,
    "dask": on_dask,
}


def rows():
    for part in PARTS.values():
        yield from part()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        for cells in PARTS[name]():
            print(f"| {' | '.join(cells)} |", flush=True)
