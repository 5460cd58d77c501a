"""The default search on real data, beside five peers. Any folder of the suite's form will do:

    python -m benchmarks.suite [FOLDER] [--sets] [--times]

The folder holds `manifest.json`, a CSV file for each set, and the peers' errors in `peers.csv`. A row's fold is its
position modulo 5, and a score is the geometric mean of the error over the best peer's.
"""

import argparse
import json
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import batten

HEADER = ["Measure", "Result"]
SUITE = Path(__file__).parents[2] / "shared" / "reference" / "suite"
PEERS = {
    "mgcv": "mgcv",
    "gp": "Gaussian process",
    "forest": "Random forest",
    "hgb": "Gradient boosting",
    "linear": "Linear",
}


@dataclass
class Outcome:
    name: str
    inputs: int
    classes: bool
    error: float
    models: list
    wild: int = 0
    covered: float = np.nan
    top_covered: float = np.nan
    bottom_covered: float = np.nan


def tables(folder):
    for entry in json.loads((folder / "manifest.json").read_text()):
        frame = pl.read_csv(folder / f"{entry['name']}.csv", infer_schema_length=None)
        classes = entry["task"] != "regression"
        worded = [*entry["categorical"], *[entry["target"]] * classes]
        yield entry, frame.with_columns(pl.col(worded).cast(pl.String).cast(pl.Categorical)), classes


def fitted(frame, target, **options):
    return batten.fit(frame, target, features=[name for name in frame.columns if name != target], **options)


def cross_validated(entry, frame, classes, **options):
    folds, y = np.arange(frame.height) % 5, frame[entry["target"]].to_numpy()
    found, models = np.empty((len(y), 3)), []
    for fold in range(5):
        train, test = frame.filter(folds != fold), frame.filter(folds == fold)
        fit = fitted(train, entry["target"], **options)
        if not options:
            models.append(str(fit.candidates["description"][fit.candidates["chosen"]][0]))
        if classes:
            chances = np.nan_to_num(fit.predict_proba(test), nan=0.5).clip(0.001, 0.999)
            own = (chances * (y[folds == fold, None] == fit.classes)).sum(axis=1).clip(0.001)
            found[folds == fold, 0] = -np.log(own / chances.sum(axis=1))
        else:  # a row with an unseen level gets the training mean
            predicted = np.nan_to_num(fit.predict(test), nan=train[entry["target"]].mean())
            found[folds == fold] = np.c_[predicted, fit.predict_interval(test, kind="prediction")]
    if classes:
        return Outcome(entry["name"], entry["inputs"], True, found[:, 0].mean(), models)
    predicted, inside = found[:, 0], (found[:, 1] <= y) & (y <= found[:, 2])
    wild = int(((predicted > y.max() + np.ptp(y)) | (predicted < y.min() - np.ptp(y))).sum())
    top, error = predicted >= np.quantile(predicted, 0.8), np.sqrt(np.mean((predicted - y) ** 2))
    return Outcome(
        entry["name"],
        entry["inputs"],
        False,
        error,
        models,
        wild,
        inside.mean(),
        inside[top].mean(),
        inside[predicted <= np.quantile(predicted, 0.2)].mean(),
    )


def score(errors, best):
    ratios = {name: error / best[name] for name, error in errors.items()}
    worst = max(ratios, key=ratios.get)
    return f"{np.exp(np.mean(np.log(list(ratios.values())))):.3f} (worst {ratios[worst]:.2f}, `{worst}`)"


def times(folder):
    """Seconds for one fit of every regression: the search, its nested error, and gradient boosting."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    total = np.zeros(3)
    for entry, frame, classes in tables(folder):
        if not classes:
            X, y = frame.drop(entry["target"]).to_pandas(), frame[entry["target"]].to_numpy()
            marks = [time.perf_counter()]
            fit = fitted(frame, entry["target"])
            marks.append(time.perf_counter())
            assert fit.error
            marks.append(time.perf_counter())
            HistGradientBoostingRegressor(categorical_features="from_dtype").fit(X, y)
            total += np.diff([*marks, time.perf_counter()])
    return total


def rows(folder=SUITE, each_set=False, timed=True):
    if not folder.exists():
        print(f"Skipped: {folder} is absent.")
        return
    warnings.simplefilter("ignore")
    peers = pl.read_csv(folder / "peers.csv").drop_nulls("error")
    best = dict(peers.group_by("name").agg(pl.min("error")).iter_rows())
    outcomes = []
    for table in tables(folder):
        outcomes.append(own := cross_validated(*table))
        if each_set:
            yield [
                own.name,
                f"{own.error / best[own.name]:.3f} {own.covered:.3f} {own.top_covered:.2f} {own.models}",
            ]
    numbers, labelled = ([own for own in outcomes if own.classes == side] for side in (False, True))
    for task, group in (("Regressions", numbers), ("Classifications, by log loss", labelled)):
        if group:
            yield [f"**{task}: batten**", score({own.name: own.error for own in group}, best)]
        if group is numbers:
            for key, value in (("prefer", "accurate"), ("model", "smooth")):
                others = [cross_validated(*table, **{key: value}) for table in tables(folder) if not table[2]]
                yield [f'batten, `{key}="{value}"`', score({own.name: own.error for own in others}, best)]
        for peer, name in PEERS.items():
            own = peers.filter(pl.col("peer") == peer, pl.col("name").is_in([item.name for item in group]))
            if own.height:
                yield [name, score(dict(own["name", "error"].iter_rows()), best)]
    short = [not model.startswith("smooth") for own in numbers if own.inputs <= 3 for model in own.models]
    yield ["Fits of up to 3 inputs that get a short model", f"{np.mean(short):.0%}"]
    yield [
        "Predictions beyond the target's range by more than its width",
        str(sum(own.wild for own in numbers)),
    ]
    covered, top, bottom = np.mean(
        [(own.covered, own.top_covered, own.bottom_covered) for own in numbers], axis=0
    )
    yield [
        "Rows inside their 95% prediction interval",
        f"{covered:.1%}; {top:.1%} in the top fifth, {bottom:.1%} in the bottom",
    ]
    if timed:
        search, nested, boosting = times(folder)
        yield [
            "One search of every regression",
            f"{search:.1f} s, {search / boosting:.1f}× gradient boosting's time",
        ]
        yield ["Its nested error", f"{nested / search:.1f}× more"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=SUITE)
    parser.add_argument("--sets", action="store_true", help="print each set's score and models")
    parser.add_argument("--times", action="store_true", help="time the search beside gradient boosting")
    options = parser.parse_args()
    for cells in rows(options.folder, options.sets, options.times):
        print(*cells, sep="\t", flush=True)
