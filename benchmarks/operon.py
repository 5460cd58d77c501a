"""Operon on the problems of `find_laws`, with batten's own time for each and with ten times as much.

    python -m benchmarks.operon [--every 10] [--folder FOLDER]

It needs `pip install pyoperon`. Each run is a process of its own with a time limit, since Operon can hang. Its model is
picked from its front by description length, for which it is told the size of the noise.
"""

import argparse
import importlib.util
import io
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.find_laws import FOLDER, attempt, drawn, laws_of, protocol, warm_up

HEADER = ["Problems", "batten", "Operon, the same time", "Operon, ten times as much"]
PEER = """
import io, sys, time
import numpy as np
from pyoperon.sklearn import SymbolicRegressor
given = np.load(io.BytesIO(sys.stdin.buffer.read()))
X, y, unit, budget = given["X"], given["y"], np.abs(given["y"]).mean(), float(given["seconds"])
def fitted(evaluations):
    return SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,exp,log,sin,cos,sqrt,square,tanh,pow,constant,variable",
        objectives=["r2", "length"], max_length=30, population_size=500, optimizer_iterations=5, generations=10**6,
        max_evaluations=int(evaluations), model_selection_criterion="minimum_description_length",
        uncertainty=[float(given["noise"] / unit)], n_threads=1, random_state=0,
    ).fit(X, y / unit)
start = time.process_time()
fitted(5000)
model = fitted(5000 * budget / (time.process_time() - start))
print(*model.predict(given["new"]) * unit)
"""


def operon(problems, law, seconds):
    """Its miss. A short run first measures how many evaluations take so much CPU time."""
    train, y, test, truth, size = drawn(problems, law)
    X, new = (np.column_stack(list(own.values())) for own in (train, test))
    noise = np.sqrt(np.mean(np.square(size)))
    np.savez(given := io.BytesIO(), X=X, y=y, new=new, seconds=seconds, noise=noise)
    try:
        done = subprocess.run(
            [sys.executable, "-c", PEER],
            input=given.getvalue(),
            capture_output=True,
            timeout=120 + 20 * seconds,
            check=True,
        )
    except subprocess.TimeoutExpired:
        return np.inf
    return problems.miss(np.array(done.stdout.split(), float), truth, size)


def rows(folder=FOLDER, every=10):
    if not (folder.exists() and importlib.util.find_spec("pyoperon")):
        print(f"Skipped: {folder} or pyoperon is absent.")
        return
    warm_up(folder)
    problems = protocol(folder)
    for name in ("feynman", "applied"):
        misses = []
        for law in laws_of(name, folder)[::every]:
            miss, spent, _ = attempt(problems, law)
            misses.append([miss, operon(problems, law, spent), operon(problems, law, 10 * spent)])
            print(law["name"], f"{spent:.1f} s", *np.round(misses[-1], 2), file=sys.stderr, flush=True)
        yield [
            f"{name}, every {every}th",
            *(f"{count} of {len(misses)}" for count in (np.array(misses) <= 0.5).sum(axis=0)),
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--every", type=int, default=10, help="take every so many problems")
    given = parser.parse_args()
    for cells in rows(given.folder, given.every):
        print(*cells, sep="\t", flush=True)
