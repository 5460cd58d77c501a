"""Curves against NIST's certified values and R's `nls`."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from batten.curves.fitting import from_start
from batten.curves.form import Form
from batten.curves.limits import Limits
from batten.terms.parser import parse
from tests.curves.problems import NIST, digits, nist_table
from tests.support import example

pytestmark = pytest.mark.filterwarnings("ignore:Rows? .* dominate")  # these data do hold wild rows

PUROMYCIN = example("puromycin")
TREATED = PUROMYCIN.filter(state="treated").drop("state")


def values(table):
    return list(table.values())


@pytest.mark.parametrize("name", NIST)
def test_nist_needs_no_start(name):
    parameters, errors = digits(name, batten.fit(nist_table(name), "y", curve=NIST[name]["formula"]))
    assert parameters >= 6 and (errors >= 4 or name == "Lanczos1")


@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize("which", ["start1", "start2"])
def test_nist_from_its_own_starts(name, which):
    """The descent alone will do from most starts. The search has to save the rest."""
    problem, table = NIST[name], nist_table(name)
    start = dict(zip(problem["parameters"], map(float, problem[which]), strict=True))
    inputs = {column: table[column] for column in problem["predictors"]}
    alone = from_start(
        Limits().pose(Form(parse(problem["formula"], inputs)), inputs, table["y"], None), start
    )
    found = [alone.parameters[parameter] for parameter in start]
    if not np.allclose(found, np.array(problem["values"], float), rtol=1e-6, atol=0):
        assert which == "start1"
        fit = batten.fit(table, "y", curve=problem["formula"], start=start)
        assert_allclose(fit.summary().statistics["rss"], float(problem["rss"]), rtol=1e-9)


def test_puromycin_as_in_r():
    fit = batten.fit(TREATED, "rate", curve="michaelis-menten")
    assert (fit.kind, fit.degree, list(fit.coefficients)) == ("curve", None, ["vmax", "km"])
    assert_allclose(values(fit.coefficients), [212.683743, 0.06412128], rtol=1e-7)
    assert_allclose(values(fit.standard_errors), [6.947155, 0.00828095], rtol=1e-6)
    assert_allclose(fit.summary().statistics["aic"], 95.2709686489)


@pytest.mark.parametrize(
    ("level", "low", "high"),
    [(0.95, [197.3021, 0.046925], [229.2901, 0.086160]), (0.8, [203.0805, 0.053034], [222.7503, 0.077037])],
)
def test_profile_intervals_as_in_r(level, low, high):
    """R's confint interpolates its profile, which leaves it about four digits."""
    terms = batten.fit(TREATED, "rate", curve="michaelis-menten").summary(level=level).terms
    assert_allclose([terms["low"], terms["high"]], [low, high], rtol=2e-4)


def test_a_profile_interval_ends_where_the_rss_has_risen_by_t_squared():
    fit = batten.fit(TREATED, "rate", curve="michaelis-menten")
    summary, (x, y) = fit.summary(), TREATED.to_numpy().T
    for km in (summary.terms["low"][1], summary.terms["high"][1]):
        rss = np.linalg.lstsq((x / (km + x))[:, None], y)[1][0]
        assert_allclose(
            np.sqrt(rss - summary.statistics["rss"]) / summary.statistics["sigma"], 2.228139, rtol=1e-5
        )


def test_weights_and_the_sandwich_as_in_r():
    table = TREATED.with_columns(w=1 / pl.col("concentration"))
    fit = batten.fit(table, "rate", curve="michaelis-menten", weight="w")
    assert_allclose(values(fit.coefficients), [190.526211, 0.04525226], rtol=1e-6)
    assert_allclose(values(fit.standard_errors), [17.173279, 0.00946145], rtol=1e-6)
    assert_allclose(fit.summary().statistics["log_likelihood"], -52.6615635344)
    fit = batten.fit(TREATED, "rate", curve="michaelis-menten", covariance="HC0")
    assert_allclose(values(fit.standard_errors), [4.819256, 0.00775006], rtol=1e-6)


def test_a_curve_for_each_level_as_in_r():
    fit = batten.fit(PUROMYCIN, "rate", curve="michaelis-menten")
    assert list(fit.coefficients) == ["vmax[treated]", "vmax[untreated]", "km[treated]", "km[untreated]"]
    assert_allclose(values(fit.coefficients), [212.683742, 160.280048, 0.06412128, 0.04770819], rtol=1e-6)
    assert_allclose(values(fit.standard_errors), [6.608094, 6.896014, 0.00787679, 0.00828116], rtol=1e-6)


def test_dnase_as_in_r():
    fit = batten.fit(example("dnase"), "density", curve="4pl")
    assert_allclose(
        values(fit.coefficients), [2.3772389, -0.00789717, np.exp(1.5074029), 1 / 1.0625786], rtol=1e-6
    )
    assert_allclose(
        values(fit.standard_errors)[:3], [0.1095163, 0.0171997, 0.1020798 * np.exp(1.5074029)], rtol=1e-5
    )
