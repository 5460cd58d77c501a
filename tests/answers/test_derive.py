import numpy as np
import polars as pl
import pytest

import batten
from batten.answers.delta import of_predictions
from batten.errors import InputError, UnavailableError

PUROMYCIN = pl.read_csv("examples/puromycin.csv")
TREATED = PUROMYCIN.filter(pl.col("state") == "treated").drop("state")


def test_the_ratio_of_two_parameters():
    found = batten.fit(TREATED, "rate", curve="michaelis-menten").derive("vmax/km")
    assert (found.estimate, found.std_error) == pytest.approx((3316.90, 352.44), rel=2e-5)
    assert found.low < found.estimate < found.high


@pytest.mark.parametrize(
    ("data", "target", "options"),
    [
        ("examples/cars.csv", "distance_ft", {"degree": 2}),
        ("examples/cars.csv", "distance_ft ~ log(speed_mph)", {"covariance": "HC3"}),
        ("examples/cars.csv", "distance_ft ~ speed_mph", {"loss": "poisson", "covariance": "quasi"}),
        ("examples/cars.csv", "distance_ft ~ speed_mph", {"loss": "robust"}),
        (TREATED, "rate", {"curve": "michaelis-menten"}),
    ],
)
def test_the_covariance_and_the_predictions_agree_with_the_fit(data, target, options):
    fit = batten.fit(data, target, **options)
    found, terms = fit.coefficient_covariance(), fit.to_frame()
    assert found.names == terms["term"].to_list()
    np.testing.assert_allclose(np.sqrt(np.diag(found.matrix)), terms["std_error"], rtol=1e-9)
    assert fit.derive(f"2*`{found.names[-1]}`").std_error == pytest.approx(2 * terms["std_error"][-1])
    model = fit._result.model
    means = of_predictions(fit._result, model.rows.X, "means")
    np.testing.assert_allclose(means.values, model.mean(model.rows.X)[:, 0])
    np.testing.assert_allclose(means.errors, model.standard_errors(model.rows.X)[:, 0])


@pytest.mark.parametrize("text", ["__import__('os').getcwd()", "vmax.real", "kn", "log(-km)", "", 3])
def test_an_expression_is_only_arithmetic_on_the_coefficients(text):
    with pytest.raises(InputError):
        batten.fit(TREATED, "rate", curve="michaelis-menten").derive(text)


def test_a_local_fit_has_nothing_to_derive_from():
    with pytest.raises(UnavailableError, match="coefficients of its own"):
        batten.fit("examples/cars.csv", "distance_ft", model="local").derive("1")


def test_a_quantity_that_keeps_its_sign_has_limits_that_do():
    fit = batten.fit("examples/dnase.csv", "density", curve="4pl")
    ec90, inverse = (fit.derive(text.format("ec50*9^(1/hill)")) for text in ("{}", "-1/({})"))
    np.testing.assert_allclose([ec90.low, ec90.high], [-1 / inverse.low, -1 / inverse.high])
    assert ec90.high - ec90.estimate > 1.5 * (ec90.estimate - ec90.low)
    span = fit.derive("top - bottom")
    assert span.high - span.estimate == pytest.approx(span.estimate - span.low)
    counts = batten.fit("examples/cars.csv", "distance_ft ~ speed_mph", loss="poisson")
    ratio, listed = counts.derive("exp(speed_mph)"), counts.to_dict()["ratios"]["terms"]["speed_mph"]
    assert (ratio.low, ratio.high) == pytest.approx((listed["low"], listed["high"]))
