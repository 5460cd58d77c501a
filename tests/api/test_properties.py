"""What must hold for every kind of model that `batten.fit` gives."""

import math
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import batten
from tests.support import quiet

KINDS = {
    "default": ("y", {}),
    "average": ("y", {"prefer": "accurate"}),
    "formula": ("y ~ log(a) + poly(b, degree=2) * site", {}),
    "spline": ("y ~ s(a) + b", {}),
    "smooth": ("y", {"model": "smooth"}),
    "equation": ("y", {"model": "equation"}),
    "curve": ("y", {"curve": "michaelis-menten", "features": ["a"]}),
    "robust": ("y ~ log(a) + b", {"loss": "robust"}),
    "quantile": ("y ~ log(a) + b", {"quantile": 0.8}),
    "minimax": ("y", {"loss": "minimax", "degree": 3, "features": ["a"]}),
    "monotone": ("y", {"shape": "increasing", "features": ["a"]}),
    "poisson": ("count ~ log(a) + b", {"loss": "poisson"}),
}
every_kind = pytest.mark.parametrize("kind", KINDS)

_rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"a": _rng.uniform(0.2, 8, 151), "b": _rng.uniform(1, 3, 151), "site": _rng.choice(["n", "s"], 151)}
)
# No constant is round, since a law would hold it at that value in one set of units alone.
FRAME["y"] = 20 * FRAME.a / (1.27 + FRAME.a) + 1.31 * FRAME.b + _rng.normal(0, 0.4, 151)
FRAME["count"] = _rng.poisson(FRAME.y)
NEW = FRAME[::10]


def fitted(kind, frame, **more):
    target, options = KINDS[kind]
    with quiet():
        return batten.fit(
            frame, target, **({} if "~" in target else {"features": ["a", "b", "site"]}) | options | more
        )


@cache
def plain(kind):
    return fitted(kind, FRAME)


def assert_same(kind, values, share):
    """To within a share of the target's spread. Iterations that stop at a tolerance agree less closely."""
    assert_allclose(values, plain(kind).predict(NEW), rtol=0, atol=share * FRAME.y.std())


@every_kind
def test_units(kind):
    factor = 1 if kind == "poisson" else 1e-7
    rescaled = FRAME.assign(a=FRAME.a * 1e5, b=FRAME.b / 300, y=FRAME.y * factor)
    assert_same(kind, fitted(kind, rescaled).predict(rescaled[::10]) / factor, 1e-4)


@pytest.mark.parametrize("kind", ["formula", "spline", "robust", "quantile", "poisson"])
def test_a_shifted_input(kind):
    shifted = FRAME.assign(b=FRAME.b + 1e6)
    assert_same(kind, fitted(kind, shifted).predict(shifted[::10]), 1e-6)


@every_kind
def test_row_order(kind):
    assert_same(kind, fitted(kind, FRAME.sample(frac=1, random_state=0)).predict(NEW), 1e-4)


@every_kind
def test_rows_of_no_weight(kind):
    padded = pd.concat([FRAME.assign(w=1.0), FRAME[:20].assign(w=0.0, y=500.0, count=500)])
    assert_same(kind, fitted(kind, padded, weight="w").predict(NEW), 1e-4)


@pytest.mark.parametrize("kind", ["formula", "spline", "smooth", "equation", "poisson"])
def test_chunking(kind):
    assert_same(kind, fitted(kind, dd.from_pandas(FRAME, 3), cv=2).predict(NEW), 1e-4)


@every_kind
def test_thread_count(kind, monkeypatch):
    monkeypatch.setenv("BATTEN_NUM_THREADS", "3")
    assert_array_equal(fitted(kind, FRAME).predict(NEW), plain(kind).predict(NEW))


@every_kind
def test_saving(kind, tmp_path):
    with quiet():
        plain(kind).save(tmp_path / "m")
        copy = batten.load(tmp_path / "m")
        assert copy.to_dict() == plain(kind).to_dict() and repr(copy) == repr(plain(kind))
    assert_array_equal(copy.predict(NEW), plain(kind).predict(NEW))


@every_kind
def test_the_export_gives_what_predict_gives(kind):
    new = pd.concat([NEW, NEW.assign(a=NEW.a * 3, b=NEW.b - 0.9)])
    code = compile(plain(kind).equation("python"), kind, "eval")
    exported = [eval(code, {"math": math, "np": np} | row) for row in new.to_dict("records")]
    assert_allclose(exported, plain(kind).predict(new), rtol=1e-9)
