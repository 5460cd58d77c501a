"""The types that a user's checker and editor see. `.ci/run` checks `typed_script.py` in strict mode."""

import inspect
from typing import get_args

import numpy as np
import polars as pl

import batten
from batten.api import frames, options
from batten.cli.fit import fit as command
from batten.linear.sandwich import COVARIANCES
from batten.losses.table import LOSSES
from batten.models.base import INTERVALS
from batten.models.solvers import CLASSIFICATION, REGRESSION
from batten.present import dialects
from batten.present.plots import panels
from tests.api import typed_script
from tests.support import quiet


def test_every_flag_is_a_keyword_in_the_signature():
    keywords = inspect.signature(batten.fit).parameters
    methods = {"details", "means", "contrasts", "slopes", "at"}  # asked of the fit in Python
    assert inspect.signature(command).parameters.keys() - keywords.keys() == {"file", "json", *methods}
    assert all(hasattr(batten.Fit, name) for name in ("means", "contrasts", "slopes"))
    assert all(item.kind is not item.VAR_KEYWORD for item in keywords.values())
    assert keywords["loss"].default == "squared" and "robust" in get_args(keywords["loss"].annotation)


def test_the_literal_choices_are_those_that_work():
    for literal, choices in [
        (options.LossName, LOSSES),
        (options.CovarianceName, (*COVARIANCES, "quasi")),
        (options.SolverName, REGRESSION | CLASSIFICATION),
        (options.IntervalKind, INTERVALS),
        (options.Format, dialects.DIALECTS),
        (options.PlotKind, panels.KINDS),
        (options.TableKind, frames.TABLES),
    ]:
        assert set(get_args(literal)) == set(choices)


def test_the_typed_script_runs(tmp_path):
    x = np.arange(30.0)
    frame = pl.DataFrame({"x": x, "g": ["a", "b"] * 15, "y": 2 * x + np.sin(x * x)})
    with quiet():
        typed_script.main(frame, str(tmp_path / "m.batten"))
    assert batten.load(tmp_path / "m.batten").kind == "polynomial"
