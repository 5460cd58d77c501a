"""A long frame is read in slices, without a copy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import batten
from batten.data import frames


def table():
    rng = np.random.default_rng(0)
    x, site = rng.uniform(size=3000), np.repeat(["a", "b", "c"], 1000)
    y = np.sin(5 * x) + (site == "c") + 0.3 * rng.normal(size=3000)
    y[1500] = np.nan
    return {"x": x, "site": site, "y": y}


def slice_up(monkeypatch):
    monkeypatch.setattr(frames, "LONG_ROWS", 1000)
    monkeypatch.setattr(frames, "_SLICE_ROWS", 700)


@pytest.mark.parametrize("options", [{"degree": 5}, {"loss": "robust", "degree": 5}, {"model": "smooth"}])
def test_slices_give_the_fit_of_the_whole(options, monkeypatch):
    whole = batten.fit(table(), "y", **options)
    expected = whole.predict(table())
    slice_up(monkeypatch)
    sliced = batten.fit(table(), "y", **options)
    assert_allclose(sliced.predict(table()), expected, atol=1e-6)
    assert sliced.error.estimate == pytest.approx(whole.error.estimate, 0.02)
    assert "row 1500" in sliced.provenance["notes"][0]


@pytest.mark.parametrize(
    ("target", "options"), [("y ~ s(x) + site", {}), ("y", {"model": "linear"}), ("y", {"degree": 3})]
)
def test_a_change_before_the_error_is_noticed(target, options, monkeypatch):
    slice_up(monkeypatch)
    fit = batten.fit(data := table(), target, **options)
    data["y"][2500] += 1
    with pytest.warns(batten.BattenWarning, match="changed since the fit"):
        assert fit.error is None


def test_corrected_misses_agree_with_refitting(monkeypatch):
    refitted = batten.fit(table(), "y ~ s(x) + site").error
    monkeypatch.setattr("batten.selection.given._MANY_ROWS", 1000)
    monkeypatch.setattr("batten.selection.given._ROWS_A_COLUMN", 100)
    corrected = batten.fit(table(), "y ~ s(x) + site").error
    assert "all rows' residuals" in corrected.method and "nested" in refitted.method
    assert corrected.estimate == pytest.approx(refitted.estimate, 0.002)
