"""Random formulas mean what they mean to R's lm."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from tests.support import quiet, r_answers

R = r_answers("generated_formulas")
ROWS, NEW = (
    pl.DataFrame(R[name], strict=False).cast({"g": pl.Enum(["q", "r", "p"])}) for name in ("rows", "new")
)


def check(case):
    with quiet():
        fit = batten.fit(ROWS, case["formula"])
        scale = np.log if case["formula"].startswith("log") else np.asarray
        fitted, new = scale(fit.predict(ROWS)), scale(fit.predict(NEW))
    assert_allclose(np.square(scale(ROWS["y"].to_numpy()) - fitted).sum(), case["rss"], rtol=1e-8)
    assert_allclose(fitted[:3], case["fitted"], rtol=1e-7, atol=1e-8)
    assert fit.to_frame("candidate")["size"].item() == case["rank"]
    if "new" in case:
        assert_allclose(new, case["new"], rtol=1e-7, atol=1e-8)
    if "coefficients" in case:
        ours = [fit.intercept] * (fit.intercept != 0) + list(fit.coefficients.values())
        assert_allclose(sorted(ours), case["coefficients"], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("part", range(4))
def test_fits_equal_lm(part):
    failures = {}
    for case in R["fits"][part::4]:
        try:
            check(case)
        except (AssertionError, batten.InputError) as error:
            failures[case["formula"]] = str(error)
    assert not failures
