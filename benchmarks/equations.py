"""The short equation's error on real data, over the best of five peers' on the same folds.

The folder, ../shared/reference/suite or $BATTEN_SUITE, holds manifest.json, peers.csv and one CSV for each set.
"""

import json
import os
from pathlib import Path

import numpy as np
import polars as pl

import batten

HEADER = ["Set", "Rows", "Inputs", "Error over the best peer's", "Equation"]
SUITE = Path(os.environ.get("BATTEN_SUITE", Path(__file__).parents[2] / "shared" / "reference" / "suite"))


def held_out_error(frame, target):
    """A row's fold is its position modulo 5. A row outside the equation's domain gets the mean."""
    folds, y, squares = np.arange(len(frame)) % 5, frame[target].to_numpy(), 0.0
    for test in folds == np.arange(5)[:, None]:
        fit = batten.fit(frame.filter(~test), target, model="equation")
        predicted = np.nan_to_num(fit.predict(frame.filter(test)), nan=y[~test].mean())
        squares += np.square(predicted - y[test]).sum()
    return np.sqrt(squares / len(y))


def rows():
    if not SUITE.exists():
        return
    peers, narrow = pl.read_csv(SUITE / "peers.csv"), []
    for item in json.loads((SUITE / "manifest.json").read_text()):
        if item["task"] != "regression":
            continue
        name, target = item["name"], item["target"]
        frame = pl.read_csv(SUITE / f"{name}.csv", infer_schema_length=None)
        frame = frame.with_columns(pl.col(item["categorical"]).cast(pl.String))
        ratio = held_out_error(frame, target) / peers.filter(name=name)["error"].min()
        narrow += [ratio <= 1.02] * (item["inputs"] <= 3)
        fit = batten.fit(frame, target, model="equation")
        text = fit.equation()
        shown = f"`{text}`" if len(text) <= 100 else f"{len(fit.coefficients) + 1} coefficients"
        yield [name, str(item["rows"]), str(item["inputs"]), f"{ratio:.3f}", shown]
    yield ["Up to 3 inputs", "", "", f"{sum(narrow)} of {len(narrow)} within 2%", ""]
