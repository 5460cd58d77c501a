"""The default search on tables as they come, beside the best of four peers; and on a million rows with gaps.

python -m benchmarks.untidy [FOLDER]
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import batten
from benchmarks.harness import extra_megabytes
from benchmarks.suite import SUITE, score

HEADER = ["Measure", "Result"]
UNTIDY = SUITE.parent / "untidy"


def cross_validated(frame, target, classes):
    """Each row's loss, whether it was answered, and whether its prediction interval held it."""
    folds, y, found = np.arange(frame.height) % 5, frame[target].to_numpy(), np.zeros((frame.height, 3))
    for fold in range(5):
        fit, test, truth = (
            batten.fit(frame.filter(folds != fold), target),
            frame.filter(folds == fold),
            y[folds == fold],
        )
        if classes:
            chances = fit.predict_proba(test).clip(0.001, 0.999)
            own = (chances * (truth[:, None] == fit.classes)).sum(axis=1).clip(0.001) / chances.sum(axis=1)
            found[folds == fold, :2] = np.c_[-np.log(own), np.isfinite(own)]
        else:
            predicted, (low, high) = fit.predict(test), fit.predict_interval(test, kind="prediction").T
            found[folds == fold] = np.c_[
                (predicted - truth) ** 2, np.isfinite(predicted), (low <= truth) & (truth <= high)
            ]
    return found.T


def real_tables(folder):
    best = dict(pl.read_csv(folder / "peers.csv").group_by("name").agg(pl.min("error")).iter_rows())
    errors, answered, covered = {}, [], []
    for entry in pl.read_json(folder / "manifest.json").iter_rows(named=True):
        frame = pl.read_csv(folder / f"{entry['name']}.csv", infer_schema_length=None)
        classes = entry["task"] != "regression"
        losses, known, inside = cross_validated(frame, entry["target"], classes)
        errors[entry["name"]] = losses.mean() if classes else np.sqrt(losses.mean())
        gaps = frame.select(pl.any_horizontal(pl.all().is_null())).to_series().to_numpy()
        answered.extend(known)
        covered.extend([] if classes else inside[gaps])
    yield ["Error over the best peer's", score(errors, best)]
    yield ["Each set", ", ".join(f"`{name}` {error / best[name]:.2f}" for name, error in errors.items())]
    yield ["Rows answered", f"{np.mean(answered):.0%}"]
    yield ["Rows with gaps inside their 95% prediction interval", f"{np.mean(covered):.1%}"]


def many_rows(n=1_000_000):
    from sklearn.ensemble import HistGradientBoostingRegressor

    rng = np.random.default_rng(0)
    X = rng.random((n, 10))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    y += rng.normal(size=n)
    holed = np.where(rng.random(X.shape) < 0.2, np.nan, X)
    whole, gappy = (pl.DataFrame(own, nan_to_null=True).with_columns(y=y) for own in (X, holed))
    batten.fit(gappy[:30_000], "y")  # compiles the kernels
    marks = [time.perf_counter()]
    fit = batten.fit(gappy[: -n // 100], "y")
    marks.append(time.perf_counter())
    boosted = HistGradientBoostingRegressor().fit(holed[: -n // 100], y[: -n // 100])
    ours, theirs = np.diff([*marks, time.perf_counter()])
    misses = (fit.predict(gappy[-n // 100 :]), boosted.predict(holed[-n // 100 :])) - y[-n // 100 :]
    errors = np.sqrt(np.square(misses).mean(axis=1))
    work = "1e6 × 10, a fifth of the cells missing"
    yield [f"{work}: time", f"{ours:.1f} s; gradient boosting {theirs:.1f} s"]
    yield [f"{work}: RMSE", f"{errors[0]:.3f}; gradient boosting {errors[1]:.3f}"]
    ours, plain = (extra_megabytes(lambda own=own: batten.fit(own, "y")) for own in (gappy, whole))
    yield [f"{work}: memory", f"{ours:.0f} MB; {ours / plain:.2f}× the complete table's"]


def rows(folder=UNTIDY):
    warnings.simplefilter("ignore")
    if folder.exists():
        yield from real_tables(folder)
    else:
        print(f"Skipped: {folder} is absent.")
    yield from many_rows()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for cells in real_tables(Path(sys.argv[1]) if sys.argv[1:] else UNTIDY):
        print(*cells, sep="\t", flush=True)
