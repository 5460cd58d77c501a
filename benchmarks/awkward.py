"""Whole `batten fit` commands, with their errors, on tables of many classes, columns or groups."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegressionCV
from sklearn.preprocessing import scale

from benchmarks.harness import HEADER, race, under, versus

__all__ = ["HEADER", "rows"]


def table(X, **others):
    return pl.DataFrame({f"x{j}": x for j, x in enumerate(X.T)} | others)


def labels(codes):
    return [f"k{code}" for code in codes]


def command(folder, frame, *flags):
    """A function that runs it. It is run once first, so that its kernels are in the cache."""
    frame.write_csv(path := Path(folder, "table.csv"))
    words = [sys.executable, "-m", "batten", "fit", path, "--target", "y", "--json", *flags]

    def run():
        return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)

    run()
    return run


def digits(folder):
    X, y = load_digits(return_X_y=True)
    peer = LogisticRegressionCV(max_iter=1000, n_jobs=-1)
    (ours, theirs), (found, _) = race(
        command(folder, table(X, y=labels(y))), partial(peer.fit, scale(X), y), rounds=3
    )
    assert found["error"]["estimate"] < 0.04
    work = f"scikit-learn's digits (error rate {found['error']['estimate']:.1%})"
    return versus(work, ours, "one `LogisticRegressionCV` fit on scaled inputs", theirs, 1)


def rows():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        yield digits(folder)

        codes = rng.integers(100, size=5000)
        X = 3 * rng.normal(size=(100, 4))[codes] + rng.normal(size=(5000, 4))
        (seconds,), (found,) = race(command(folder, table(X, y=labels(codes))), rounds=3)
        assert found["error"]["estimate"] < 0.4
        yield under("5,000 rows × 4 inputs in 100 classes", seconds, 13, "s")

        X = rng.normal(size=(500, 1000))
        y = X[:, :3] @ [2, -1, 0.5] + rng.normal(size=500)
        (seconds,), (found,) = race(command(folder, table(X, y=y)), rounds=3)
        assert found["error"]["estimate"] < 1.15
        yield under("500 rows × 1,000 columns", seconds, 4.2, "s")
