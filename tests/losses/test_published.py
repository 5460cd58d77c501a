"""Answers from R's glm, robustbase and quantreg, and from NIST's thermocouple tables."""

import numpy as np
import pytest
from numpy.polynomial.polynomial import polyval

import batten
from tests.support import quiet, reference

GLMS = {
    "menarche": ("share ~ age", {"loss": "binomial", "weight": "girls"}),
    "insurance": ("claims ~ district + age + offset(log(holders))", {"loss": "poisson"}),
    "breaks": ("breaks ~ wool * tension", {"loss": "poisson"}),
    "cars": ("am ~ wt + hp", {"loss": "binomial"}),
}


@pytest.mark.parametrize("covariance", ["classical", "quasi", "HC0", "HC3"])
@pytest.mark.parametrize("name", GLMS)
def test_counts_and_proportions_equal_glm(r, tables, name, covariance):
    with quiet():
        fit = batten.fit(tables[name], GLMS[name][0], covariance=covariance, **GLMS[name][1])
    found, expected = fit._summary(fit._result), r["glm"][name]
    assert found.terms["estimate"] == pytest.approx(expected["coefficients"], rel=1e-11)
    assert found.terms["std_error"] == pytest.approx(expected[covariance], rel=1e-9)
    deviances = [found.statistics[key] for key in ("deviance", "null_deviance", "aic")]
    assert deviances == pytest.approx(expected["deviances"], rel=1e-11)


def test_the_median_effective_dose(tables):
    fit = batten.fit(tables["menarche"], "share", model="linear", loss="binomial", weight="girls")
    dose, limits = fit.inverse_predict(0.5, True)
    assert dose == pytest.approx([13.0066], abs=5e-5)
    assert limits[0] == pytest.approx(
        13.006622 + 1.96 * 0.03866619 * np.array([-1, 1]), abs=1e-3
    )  # MASS's dose.p


@pytest.mark.parametrize(
    ("name", "target", "aside"),
    [
        ("phones", "calls", [14, 15, 16, 17, 18, 19, 20]),
        ("stars", "light", [10, 19, 29, 33]),
        ("stackloss", "loss", [20]),
    ],
)
def test_robust_fits_equal_lmrob(r, tables, name, target, aside):
    fit = batten.fit(tables[name], target, model="linear", loss="robust")
    assert [fit.intercept, *fit.coefficients.values()] == pytest.approx(r["lmrob"][name], rel=1e-5)
    with quiet():
        assert fit.to_dict()["set_aside"] == aside


def test_the_search_keeps_the_textbook_lines(tables):
    assert batten.fit(tables["phones"], "calls", loss="robust").coefficients == pytest.approx(
        {"year": 1.10}, abs=0.005
    )
    slopes = batten.fit(tables["stars"], "light", loss="robust").coefficients
    assert slopes == pytest.approx({"temperature": 2.25}, abs=0.005)
    fit = batten.fit(tables["menarche"], "share", loss="binomial", weight="girls")
    assert fit.inverse_predict(0.5) == pytest.approx([13.0066], abs=5e-5)


@pytest.mark.parametrize("case", range(5))
def test_engels_lines_and_errors_equal_quantreg(case):
    (income, food), expected = reference("engel/engel.csv").T, reference("engel/expected.json")["cases"][case]
    fit = batten.fit({"income": income, "food": food}, "food ~ income", quantile=expected["tau"])
    assert [fit.intercept, fit.coefficients["income"]] == pytest.approx(expected["rq"], rel=1e-10)
    assert fit.standard_errors["income"] == pytest.approx(expected["rq_se_nid"][1], rel=1e-8)


def test_type_k_meets_its_tolerance_two_degrees_before_least_squares():
    t, emf = reference("its90/type_k.csv").T
    data = {"emf": emf, "t": t}
    fit = batten.fit(data, "t", tolerance=0.05)
    assert fit.degree == 9 and np.abs(fit.predict(data) - t).max() == pytest.approx(0.0278333, rel=1e-5)
    assert np.abs(polyval(emf, [fit.intercept, *fit.coefficients.values()]) - t).max() < 0.028
    with quiet():
        misses = [np.abs(batten.fit(data, "t", degree=q).predict(data) - t).max() for q in (10, 11)]
    assert misses[0] > 0.05 > misses[1]


def thermocouple(pieces, t):
    emf = np.empty(len(t))
    for piece in pieces:
        inside = (piece["temperature_c"][0] <= t) & (t <= piece["temperature_c"][1])
        emf[inside] = polyval(t[inside], np.array(piece["coefficients"], float))
        if extra := piece.get("exponential"):
            a0, a1, a2 = map(float, extra.values() if isinstance(extra, dict) else extra)
            emf[inside] += a0 * np.exp(a1 * (t[inside] - a2) ** 2)
    return emf


def test_every_inverse_range_beats_nists_own_polynomial():
    ratios = []
    for kind in reference("its90/its90.json")["types"].values():
        for inverse in kind["inverse"]:
            t = np.linspace(*inverse["temperature_c"], 4001)
            emf = thermocouple(kind["forward"], t)
            fit = batten.fit({"emf": emf[::4], "t": t[::4]}, "t", degree=inverse["degree"], loss="minimax")
            theirs = polyval(emf, np.array(inverse["coefficients"], float))
            ratios.append(np.abs(fit.predict({"emf": emf}) - t).max() / np.abs(theirs - t).max())
    assert len(ratios) == 23 and max(ratios) < 1
