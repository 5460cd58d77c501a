"""Least squares against NIST, the CS229 notes and R's lm."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from batten import LinearRegression, PolynomialRegression
from tests.support import all_coefficients, all_errors, example, r_answers, reference

NIST = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    "Wampler1",
    "Wampler2",
    "Wampler3",
    "Wampler4",
    "Wampler5",
]


def digits(values, certified):
    """The fewest correct digits; where the certified value is 0, the decimal places."""
    with mpmath.workdps(50):
        pairs = zip(map(float, values), map(mpmath.mpf, certified), strict=True)
        return min(float(-mpmath.log10(max(abs(v - c) / (abs(c) or 1), 1e-15))) for v, c in pairs)


@pytest.mark.parametrize("name", NIST)
def test_nist(name):
    case = reference("nist/certified.json")[name]
    data = reference(f"nist/{case['file']}")
    models = [PolynomialRegression(case["degree"], fit_intercept=case["intercept"])]
    models += [LinearRegression(fit_intercept=case["intercept"])] * (case["degree"] == 1)
    for model in models:
        model.fit(data[:, :-1], data[:, -1])
        assert (
            digits(all_coefficients(model), case["coefficients"])
            >= case["attainable_lre"]["float64_data"] - 0.05
        )
        assert digits(all_errors(model), case["coefficient_sd"]) >= 13
        statistics = model.summary().statistics
        assert digits([model.sigma_, statistics["r_squared"]], [case["residual_sd"], case["r_squared"]]) >= 12


def test_portland_housing():
    data = reference("cs229/portland_housing.csv")
    for case in reference("cs229/expected.json")["portland_housing"]["cases"]:
        model = LinearRegression().fit(data[:, : len(case["terms"]) - 1], data[:, 2] / 1000)
        assert_allclose(all_coefficients(model), case["recomputed"], rtol=1e-11)


def fit_like_r(case, **settings):
    data = example(case["example"])
    if case["degree"] == 1:
        model = LinearRegression(fit_intercept=case["intercept"], **settings)
    else:
        model = PolynomialRegression(case["degree"], fit_intercept=case["intercept"], **settings)
    return model.fit(data[case["features"]], data[case["target"]], sample_weight=case["weights"])


@pytest.mark.parametrize("name", r_answers("lm"))
def test_summary_agrees_with_lm(name):
    case = r_answers("lm")[name]
    summary = fit_like_r(case, covariance="classical").summary()
    ours = np.stack(
        [summary.terms[field] for field in ("estimate", "std_error", "t", "p", "low", "high")], axis=1
    )
    assert_allclose(ours, np.hstack([case["table"], case["interval"]]), rtol=1e-9)
    for field in (
        "sigma",
        "r_squared",
        "adj_r_squared",
        "f_statistic",
        "f_p",
        "log_likelihood",
        "aic",
        "bic",
    ):
        assert summary.statistics[field] == pytest.approx(case[field], rel=1e-10, abs=0)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("name", r_answers("lm"))
def test_robust_errors_agree_with_sandwich(name, kind):
    case = r_answers("lm")[name]
    assert_allclose(all_errors(fit_like_r(case, covariance=kind)), case["robust"][kind], rtol=1e-9)


@pytest.mark.parametrize("name", r_answers("lm"))
def test_intervals_agree_with_predict_lm(name):
    case = r_answers("lm")[name]
    model, at = fit_like_r(case, covariance="classical"), np.array(case["at"])
    assert_allclose(model.predict(at, return_std=True)[1], case["se_fit"], rtol=1e-9)
    for kind in ("confidence", "prediction"):
        limits = model.predict_interval(at, 0.9, kind, sample_weight=1)  # as R assumes
        assert_allclose(np.c_[model.predict(at), limits], case[kind], rtol=1e-9)
