"""Many small fits through `by`, against a loop of each peer; and one curve on a streamed file."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import statsmodels.api as sm
from scipy.optimize import curve_fit

import batten
from benchmarks.harness import HEADER, agree, in_a_process, race, under, versus  # noqa: F401

GROUPS, DOSES = 1000, np.tile(np.geomspace(0.003, 10, 8), 3)
PEER = "a loop of `curve_fit` from the truth"
STREAMED = """
import sys, batten
print(batten.fit(sys.argv[1], "y", curve="michaelis-menten").coefficients["km"])
"""


def logistic(x, top, bottom, ec50, hill):
    return top + (bottom - top) / (1 + (x / ec50) ** hill)


def table(Y):
    return pl.DataFrame({"g": np.repeat(np.arange(GROUPS), 24), "x": np.tile(DOSES, GROUPS), "y": Y.ravel()})


def curves():
    rng = np.random.default_rng(0)
    truths = rng.uniform([90, -5, -1.3, 0.8], [110, 5, 0, 2], (GROUPS, 4))
    truths[:, 2] = 10 ** truths[:, 2]
    Y = rng.normal([logistic(DOSES, *truth) for truth in truths], 4)
    plate = table(Y)
    (fit, whole, theirs), (_, frame, values) = race(
        lambda: batten.fit(plate, "y", curve="4pl", by="g"),
        lambda: batten.fit(plate, "y", curve="4pl", by="g").to_frame("group"),
        lambda: [curve_fit(logistic, DOSES, y, truth)[0] for y, truth in zip(Y, truths, strict=True)],
        rounds=3,
    )
    agree(frame["ec50"], np.array(values)[:, 2], 1e-3)
    yield versus("1,000 `4pl` curves through `by`, with no start", fit, PEER, theirs, 1)
    yield versus("The same with its table of profile intervals, which the peer lacks", whole, PEER, theirs)


def straight_lines():
    rng = np.random.default_rng(0)
    Y = rng.normal(rng.uniform(90, 110, (GROUPS, 1)) + rng.uniform(0.8, 2, (GROUPS, 1)) * DOSES, 1)
    lines, design = table(Y), sm.add_constant(DOSES)
    (fit, whole, theirs), (_, frame, values) = race(
        lambda: batten.fit(lines, "y", model="linear", by="g"),
        lambda: batten.fit(lines, "y", model="linear", by="g").to_frame("group"),
        lambda: [sm.OLS(y, design).fit().conf_int() for y in Y],
        rounds=3,
    )
    agree(frame["x"], np.array(values)[:, 1].mean(axis=1), 1e-10)
    yield versus("1,000 straight lines through `by`", fit, "a loop of statsmodels' `OLS`", theirs, 1)
    yield versus("The same with its table of intervals", whole, "the same", theirs)


def rows():
    yield from curves()
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        x, path = rng.uniform(0, 10, 10_000_000), Path(folder, "long.parquet")
        pl.DataFrame({"x": x, "y": rng.normal(10 * x / (3 + x), 0.2)}).write_parquet(path, compression="lz4")
        km, megabytes = in_a_process(STREAMED, path)
    agree(km, np.array(3.0), 1e-3)
    yield under("A curve on 1e7 rows of Parquet, streamed: peak resident memory", megabytes, 300, "MB")
