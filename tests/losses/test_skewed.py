"""The negative binomial, gamma and Tweedie losses, against R 4.2 with MASS and mgcv."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

import batten
from batten.losses.tweedie import log_density
from tests.support import quiet

STEP = np.arange(60)
CLAIMS = {
    "x": STEP / 20,
    "y": np.where(
        2 - (STEP > 40) > STEP * 7 % 5,
        0,
        np.round(np.exp(0.5 + 0.03 * STEP) * ((STEP * 13 % 11 + 1) / 6) ** 2, 2),
    ),
}


def figures(fit, *names):
    (slope,), (error,) = fit.coefficients.values(), fit.standard_errors.values()
    return [slope, error, *map(fit.summary(details=True).statistics.get, names)]


def test_negative_binomial_as_glm_nb():
    counts = {"x": np.arange(1, 17), "k": [0, 1, 14, 2, 0, 7, 3, 25, 1, 9, 0, 31, 12, 4, 55, 8]}
    fit = batten.fit(counts, "k ~ x", loss="negative-binomial", covariance="classical")
    expected = [0.1526210821, 0.06794426104, 0.7132184573, 18.3389388797, 23.0914360685, 108.2550016844]
    with quiet():
        assert_allclose(figures(fit, "theta", "deviance", "null_deviance", "aic"), expected, rtol=1e-6)
        assert fit.to_dict()["theta"] == pytest.approx(0.7132184573)


def test_gamma_as_glm():
    clotting = {"u": [5, 10, 15, 20, 30, 40, 60, 80, 100], "y": [118, 58, 42, 35, 27, 25, 21, 19, 18]}
    fit = batten.fit(clotting, "y ~ log(u)", loss="gamma")
    expected = [-0.6019176713, 0.05530780304, 0.02435438458, 0.1626082945, 3.51282626383, 58.48165620658]
    assert_allclose(figures(fit, "dispersion", "deviance", "null_deviance", "aic"), expected, rtol=1e-7)


def test_tweedie_as_mgcv():
    """The power and the likelihood are those of gam(family=tw(), method="ML"), and the rest glm's at that power."""
    fit = batten.fit(CLAIMS, "y ~ x", loss="tweedie")
    expected = [0.9282784984, 0.1841323781, 1.5363975151, 2.664486968, 231.540357445, -145.7952726257]
    assert_allclose(figures(fit, "power", "dispersion", "deviance", "log_likelihood"), expected, rtol=2e-5)
    assert fit.to_dict()["power"] == pytest.approx(1.5364, abs=1e-4)


@pytest.mark.parametrize(("dispersion", "power"), [(2.0, 1.2), (0.01, 1.5), (0.5, 1.9)])
def test_the_tweedie_density_adds_up_to_one(dispersion, power):
    def density(y):
        return np.exp(log_density(np.array([y]), np.full(1, 3.0), np.full(1, dispersion), power))[0]

    assert density(0.0) + integrate.quad(density, 0, 150, points=[1, 3, 6])[0] == pytest.approx(1, abs=1e-6)


def drawn(loss, mean, rng):
    if loss == "tweedie":  # power 1.5, dispersion 2
        return rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean))
    return rng.gamma(400, mean / 400) if loss == "gamma" else rng.poisson(rng.gamma(2, mean / 2))


@pytest.mark.parametrize("loss", ["negative-binomial", "gamma", "tweedie"])
def test_a_search_follows_a_wave_and_its_limits_hold_new_rows(loss):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 9, 3400)
    y = drawn(loss, mean := np.exp(2.5 + np.sin(x)), rng)
    with quiet():
        fit = batten.fit({"x": x[:400], "y": y[:400]}, "y", loss=loss, model="smooth")
    low, high = fit.predict_interval({"x": x[400:]}, kind="prediction").T
    assert low.min() >= 0 and 0.93 < np.mean((low <= y[400:]) & (y[400:] <= high)) < 0.985
    assert np.std(np.log(fit.predict({"x": x}) / mean)) < (0.02 if loss == "gamma" else 0.17)


@pytest.mark.parametrize("loss", ["gamma", "tweedie"])
def test_the_targets_units_change_nothing(loss):
    y = CLAIMS["y"] + (loss == "gamma")
    small, large = (batten.fit(CLAIMS | {"y": y * unit}, "y ~ x", loss=loss) for unit in (1e-9, 1e12))
    assert_allclose(figures(small), figures(large), rtol=1e-5)


def test_a_zero_under_the_gamma_loss_points_to_tweedie():
    with pytest.raises(batten.InputError, match=r"is 0 at row 0.*tweedie"):
        batten.fit(CLAIMS, "y", loss="gamma")
