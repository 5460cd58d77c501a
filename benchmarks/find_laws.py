"""How often the default search recovers a planted law. A folder of problems in the reference form will do:

    python -m benchmarks.find_laws [--noise 0.01] [--rows 300] [--idle 0] [--every 1] [--laws] [NAME ...]

A table is drawn from the inner 80% of each input's range. A law is found if the model's miss over the whole range is
at most half of a noise of 1%, or of the noise itself where that is greater. `textbook` is the project's own set.
"""

import argparse
import importlib.util
import time
import warnings
from pathlib import Path

import numpy as np

import batten
from benchmarks.harness import seconds, verdict

HEADER = ["Problems", "Table", "Found", "Median time", "Longest", "Target"]
FOLDER = Path(__file__).parents[2] / "shared" / "reference" / "laws"
TARGETS = {"feynman": 95 / 120, "applied": 24 / 30, "textbook": 22 / 30}


def protocol(folder):
    """The folder's own `problems.py`, which draws the tables and judges a model."""
    spec = importlib.util.spec_from_file_location("problems", folder / "problems.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def laws_of(name, folder):
    return protocol(folder).load((Path(__file__).parent if name == "textbook" else folder) / f"{name}.json")


def drawn(problems, law, noise=0.01, rows=300, idle=0):
    ranges = law["ranges"] | {f"idle{j}": [1, 5] for j in range(idle)}
    train, y, test, truth, size = problems.problem(law | {"ranges": ranges}, rows=rows, noise=noise)
    if noise < 0.01:
        size = problems.problem(law | {"ranges": ranges}, rows=rows)[-1]
    return train, y, test, truth, size


def attempt(problems, law, **table):
    """The miss, the CPU time and the fit."""
    train, y, test, truth, size = drawn(problems, law, **table)
    target, start = "y" if "y" not in train else "target", time.process_time()
    fit = batten.fit(train | {target: y}, target)
    spent = time.process_time() - start
    return problems.miss(fit.predict(test), truth, size), spent, fit


def row(name, folder=FOLDER, every=1, only=(), shown=False, **table):
    problems, misses, times = protocol(folder), [], []
    for law in [law for law in laws_of(name, folder)[::every] if not only or law["name"] in only]:
        miss, spent, fit = attempt(problems, law, **table)
        misses.append(miss)
        times.append(spent)
        if shown:
            words = fit.equation()[:150] if fit.kind != "smooth" else "smooth"
            print(
                f"{'found' if miss <= 0.5 else 'MISS'} {law['name']} {miss:.2f} {spent:.1f} s {fit.kind}: {words}",
                flush=True,
            )
    found, plain = sum(miss <= 0.5 for miss in misses), {"noise": 0.01, "rows": 300, "idle": 0}
    changed = ", ".join(f"{key} {value:g}" for key, value in table.items() if value != plain[key])
    target = "" if changed else verdict(f"{TARGETS[name]:.0%}", found >= TARGETS[name] * len(misses))
    spans = [seconds(np.median(times)), seconds(max(times))] if times else ["", ""]
    return [name, changed or "300 rows, 1% noise", f"{found} of {len(misses)}", *spans, target]


def warm_up(folder):
    warnings.simplefilter("ignore")
    attempt(
        protocol(folder), {"name": "", "formula": "a/(1+a*b)+log(b)", "ranges": {"a": [1, 5], "b": [1, 5]}}
    )


def rows(folder=FOLDER):
    if not folder.exists():
        print(f"Skipped: {folder} is absent.")
        return
    warm_up(folder)
    yield from (row(name, folder) for name in TARGETS)
    for table in ({"noise": 0}, {"noise": 0.1}, {"rows": 50}, {"idle": 3}):
        yield from (row(name, folder, 3, **table) for name in ("feynman", "applied"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="sets or single problems; all by default")
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--noise", type=float, default=0.01)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--idle", type=int, default=0, help="inputs that the law does not use")
    parser.add_argument("--every", type=int, default=1, help="take every so many problems")
    parser.add_argument("--laws", action="store_true", help="print each model")
    given = parser.parse_args()
    warm_up(given.folder)
    singles = [name for name in given.names if name not in TARGETS]
    for name in [name for name in TARGETS if name in given.names] or TARGETS:
        table = {"noise": given.noise, "rows": given.rows, "idle": given.idle}
        if not singles or any(law["name"] in singles for law in laws_of(name, given.folder)):
            print(*row(name, given.folder, given.every, singles, given.laws, **table), sep="\t", flush=True)
