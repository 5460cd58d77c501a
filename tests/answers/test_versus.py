"""Numbers are R's, from `anova` and `AIC`."""

import numpy as np
import pytest

import batten
from batten.errors import InputError
from tests.support import EXAMPLES, cli, cli_json, example, quiet

PUROMYCIN, CARS = example("puromycin"), example("cars")


@pytest.mark.parametrize("curve", ["michaelis-menten", "vmax*concentration/(km + concentration)"])
def test_is_a_parameter_shared(curve):
    shared, apart = (batten.fit(PUROMYCIN, "rate", curve=curve, shared=names) for names in (["km"], []))
    found, back = shared.versus(apart), apart.versus(shared)
    assert (found.statistic, found.df, found.p_value) == pytest.approx((1.71817, 1, 0.20555), rel=3e-5)
    assert (back.statistic, back.aicc_difference) == (found.statistic, -found.aicc_difference)
    assert found.to_frame()["p_value"][0] == found.p_value and "first is a special case" in repr(found)


def test_saved_models_are_compared_without_their_rows(tmp_path):
    fit = ["fit", EXAMPLES / "puromycin.csv", "--target", "rate", "--curve", "michaelis-menten"]
    cli(*fit, "--shared", "km", "--save", tmp_path / "a")
    cli(*fit, "--save", tmp_path / "b")
    assert cli_json("versus", tmp_path / "a", tmp_path / "b")["statistic"] == pytest.approx(1.71817, rel=1e-5)


def test_formulas_with_other_inputs():
    data = example("whiteside")
    small, large = (batten.fit(data, f"gas ~ temperature {more}") for more in ("", "* insulation"))
    rss = [np.square(own.predict(data) - data["gas"].to_numpy()).sum() for own in (small, large)]
    found = small.versus(large)
    assert (found.statistic, found.df) == pytest.approx(((rss[0] - rss[1]) / 2 / (rss[1] / 52), 2))
    assert found.aicc_difference == pytest.approx(56 * np.log(rss[0] / rss[1]) + 6 * 56 / 52 - 10 * 56 / 50)


@pytest.mark.parametrize(
    ("small", "large", "nested"),
    [
        ({"model": "linear"}, {"degree": 2}, True),
        ({"formula": "density ~ log(concentration)"}, {"degree": 2}, False),
        ({"model": "linear"}, {"formula": "density ~ C(concentration)"}, True),
        ({"curve": "michaelis-menten"}, {"curve": "4pl"}, True),
        ({"curve": "4pl", "fixed": {"bottom": 0}}, {"curve": "4pl"}, True),
        ({"curve": "first-order"}, {"curve": "4pl"}, False),
        ({"formula": "log(density) ~ log(concentration)"}, {"curve": "hill"}, False),
        ({"model": "linear"}, {"model": "local"}, False),
    ],
)
def test_only_a_special_case_is_tested(small, large, nested):
    with quiet():
        first, second = (batten.fit(example("dnase"), "density", **own) for own in (small, large))
    found = first.versus(second)
    assert (found.p_value is not None) == nested and np.isfinite(found.aicc_difference)


def test_a_likelihood_ratio():
    options = {"loss": "binomial", "weight": "moths"}
    small, large = (batten.fit(example("budworm"), f"died ~ sex {how} log(dose)", **options) for how in "+*")
    found = small.versus(large)
    assert (found.statistic, found.df, found.p_value) == pytest.approx((1.7633, 1, 0.1842), rel=1e-3)


def test_grouped_rows_get_walds_test():
    g = np.repeat(np.arange(8), 6)
    y = np.array([3, -1, 0, 4, -2, 1, 2, -3])[g] + (g + 1) % 2 + np.tile([-0.2, 0.1, 0, 0.2, -0.1, 0], 8)
    with quiet():
        small, large = (
            batten.fit({"g": g, "x": (g + 1) % 2, "y": y}, f, group="g") for f in ("y ~ 1", "y ~ x")
        )
    assert small.versus(large).p_value == pytest.approx(large.to_frame()["p"][1])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (CARS.head(40), {}, "50 and 40"),
        (CARS.with_columns(CARS["distance_ft"] + 1), {}, "differ in their targets"),
        (CARS, {"loss": "robust"}, "has none"),
        (CARS, {"loss": "poisson"}, "cannot be compared"),
    ],
)
def test_what_cannot_be_compared(data, options, message):
    with pytest.raises(InputError, match=message), quiet():
        batten.fit(CARS, "distance_ft ~ speed_mph").versus(
            batten.fit(data, "distance_ft ~ speed_mph", **options)
        )
