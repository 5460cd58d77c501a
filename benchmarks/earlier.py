"""batten's side of the speed suites, against an earlier batten. `BATTEN_EARLIER` names that one's `src` folder.

The two versions run in processes of their own, and take turns at each workload.
"""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits

import batten
from benchmarks import losses, smooth
from benchmarks.harness import HEADER, within
from benchmarks.least_squares import data
from benchmarks.solvers import sparse_chunk
from benchmarks.suite import SUITE, fitted, tables

__all__ = ["HEADER", "rows"]
ROOT = Path(__file__).parent.parent


def estimator(model, X, y, times=1):
    return lambda: [model.fit(X, y) for _ in range(times)]


def quartic(n):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (n, 4))
    return X, X[:, 0] ** 3 + X[:, 1] * X[:, 2] - 2 * (X[:, 3] * X[:, 0]) ** 2 + 0.3 * rng.standard_normal(n)


def classes():
    X, y = quartic(100_000)
    return estimator(batten.PolynomialClassifier(max_degree=6, cv=5), X[:, :2], y > 0)


def local(n, d, **settings):
    X = np.random.default_rng(0).uniform(0, 3, (n, d))
    y = np.sin(2 * X[:, 0]) + 0.3 * np.random.default_rng(1).standard_normal(n)
    return lambda: batten.LocalRegression(**settings).fit(X, y).predict(X)


def sparse():
    X, y = sparse_chunk(rng := np.random.default_rng(0), rng.standard_normal(50_000))
    model = batten.LinearRegression(solver="stochastic")
    return lambda: [model.partial_fit(X, y) for _ in range(5)]


def under_loss(n, d, draw, **loss):
    X, eta, rng = losses.plane(n, d)
    return losses.ours(X, 1.0 * draw(rng, eta), **loss)


def curve(n, times):
    x = np.random.default_rng(0).uniform(0, 10, n)
    table = {"x": x, "y": 3 * x / (2 + x) + 0.05 * np.random.default_rng(1).standard_normal(n)}
    return lambda: [batten.fit(table, "y", curve="michaelis-menten") for _ in range(times)]


def splines(n, d):
    table, _ = smooth.waves(n, d)
    return partial(smooth.by_batten, table, smooth.splines(table, ", k=20"))


def table_of(X, y):
    return pl.DataFrame({f"x{j}": x for j, x in enumerate(X.T)} | {"y": y})


def digits():
    X, y = load_digits(return_X_y=True)
    return partial(batten.fit, table_of(X, [f"k{code}" for code in y]), "y")


def wide():
    X, noise = data(500, 1000)[0], np.random.default_rng(1).standard_normal(500)
    return partial(batten.fit, table_of(X, X[:, :3] @ [2, -1, 0.5] + noise), "y")


WORKLOADS = {
    "Least squares, 1e6 × 100": lambda: estimator(batten.LinearRegression(), *data(10**6, 100)),
    "Least squares, 4e6 × 10": lambda: estimator(batten.LinearRegression(), *data(4 * 10**6, 10)),
    "Least squares, 1e5 × 500": lambda: estimator(batten.LinearRegression(), *data(10**5, 500)),
    "100 lines on 100 × 5": lambda: estimator(batten.LinearRegression(), *data(100, 5), 100),
    "Degree 3, 2e5 × 10": lambda: estimator(batten.PolynomialRegression(3), *data(200_000, 10)),
    "Degrees 1 to 6, 2e5 × 4": lambda: estimator(
        batten.PolynomialRegression(max_degree=6, cv=5), *quartic(200_000)
    ),
    "Classifier, degrees 1 to 6, 1e5 × 2": classes,
    "Robust LOESS, 1e6": partial(local, 10**6, 1, span=0.3, robust=3),
    "Gaussian local fit, 1e6": partial(local, 10**6, 1, bandwidth=0.06),
    "Local quadratic, 1e4 × 2": partial(local, 10**4, 2, span=0.3, degree=2),
    "Five SGD epochs, 3e5 × 100": lambda: estimator(
        batten.LinearRegression(solver=batten.SGD(max_iter=5, tol=None)), *data(300_000, 100)
    ),
    "Sparse `partial_fit`, five chunks": sparse,
    "Poisson, 1e6 × 20": partial(
        under_loss, 10**6, 20, lambda rng, eta: rng.poisson(np.exp(eta)), loss="poisson"
    ),
    "Median, 1e5 × 10": partial(
        under_loss, 10**5, 10, lambda rng, eta: eta + rng.standard_t(3, len(eta)), quantile=0.5
    ),
    "Robust, 1e5 × 10": partial(under_loss, 10**5, 10, lambda rng, eta: rng.normal(eta), loss="robust"),
    "20 named curves on 100 rows": partial(curve, 100, 20),
    "A named curve on 1e6 rows": partial(curve, 10**6, 1),
    "One spline, 1e6 rows": partial(splines, 10**6, 1),
    "Five splines, 1e5 rows": partial(splines, 10**5, 5),
    "The default, Friedman 1, 1e6 × 5": lambda: partial(smooth.by_batten, smooth.friedman(10**6)[0], "y"),
    "The default, digits": digits,
    "The default, 500 × 1,000": wide,
}


def with_its_error(name):
    entry, frame, _ = next(table for table in tables(SUITE) if table[0]["name"] == name)
    return lambda: fitted(frame, entry["target"]).error


def serve():
    """Time each workload that is named on standard input. Any other name is a set of the suite."""
    name = work = None
    for line in sys.stdin:
        if line != name:
            name, work = line, None
            work = WORKLOADS.get(line.strip(), partial(with_its_error, line.strip()))()
        start = time.perf_counter()
        work()
        print(time.perf_counter() - start, flush=True)


@contextmanager
def versions():
    """Yield a function that gives a workload's least time in this version and in the earlier one."""
    with ExitStack() as stack:
        servers = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-c", "from benchmarks.earlier import serve; serve()"],
                    cwd=ROOT,
                    env=os.environ | {"PYTHONPATH": str(source)},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for source in (ROOT / "src", os.environ["BATTEN_EARLIER"])
        ]

        def once(server, name):
            time.sleep(0.1)
            print(name, file=server.stdin, flush=True)
            return float(server.stdout.readline())

        yield lambda name, rounds: np.min(
            [[once(own, name) for own in servers] for _ in range(rounds)], axis=0
        )


def rows():
    if "BATTEN_EARLIER" not in os.environ:
        print("Skipped: BATTEN_EARLIER is not set.")
        return
    with versions() as timed:
        for name in WORKLOADS:
            ours, theirs = timed(name, 3)
            yield within(name, ours, "the earlier version", theirs, 1.1)
