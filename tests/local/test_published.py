"""Local regression against R's loess, the NIST handbook, Cleveland's check values and CS229."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from batten import LocalRegression, RankWarning
from tests.support import quiet, r_answers, reference


@pytest.mark.parametrize("name", r_answers("loess"))
def test_r_loess(name):
    case = r_answers("loess")[name]
    model = LocalRegression(case["span"], degree=case["degree"], scale=case["scale"]).fit(
        case["X"], case["y"]
    )
    fit, error = model.predict(case["at"], return_std=True)
    assert_allclose(model.predict(case["X"]), case["fitted"], rtol=1e-10)
    assert_allclose(fit, case["fit"], rtol=1e-10)
    assert_allclose(error, case["se_fit"], rtol=1e-9)
    assert_allclose([model.sigma_, model.df_], [case["sigma"], case["trace"]], rtol=1e-9)


def test_nist_handbook():
    data = reference("loess/nist_handbook.csv")
    assert_allclose(
        LocalRegression(1 / 3).fit(data[:, :1], data[:, 1]).predict(data[:, :1]),
        data[:, 3],
        atol=1e-10,
        rtol=0,
    )


@pytest.mark.parametrize(("robust", "answer"), [(0, 2), (2, 4)])
def test_cleveland(robust, answer):
    data = reference("loess/cleveland_lowess.csv")
    with quiet(RankWarning):
        fitted = LocalRegression(0.25, robust=robust).fit(data[:, :1], data[:, 1]).predict(data[:, :1])
    assert_allclose(fitted, data[:, answer], atol=5e-4, rtol=0)


def test_cs229():
    expected = reference("cs229/expected.json")
    train, valid, test, q2 = (
        reference(f"cs229/{name}.csv") for name in ("ds5_train", "ds5_valid", "ds5_test", "q2")
    )

    def predict(tau, data, at):
        return LocalRegression(bandwidth=tau).fit(data[:, :1], data[:, 1]).predict(at[:, :1])

    for case in expected["ds5_lwr"]["validation_mse"]:
        assert np.mean((predict(case["tau"], train, valid) - valid[:, 1]) ** 2) == pytest.approx(
            case["recomputed"], rel=1e-9
        )
    assert_allclose(
        predict(0.05, train, test), reference("cs229/ds5_test_predictions.csv"), atol=1e-10, rtol=0
    )
    for case in expected["q2_lwr"]["training_rmse"]:
        assert np.mean((predict(case["tau"], q2, q2) - q2[:, 1]) ** 2) ** 0.5 == pytest.approx(
            case["recomputed"], rel=1e-9
        )
