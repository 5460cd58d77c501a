"""Tables at the edge of what can be fitted, and the names and counts of an estimator's inputs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import batten
from batten import InputError
from tests.support import cli_error, quiet

rng = np.random.default_rng(0)
x = rng.uniform(1, 10, 40)
y = 3 + 2 * x + 0.3 * x**2 + rng.normal(0, 0.3, 40)
FRAME = pd.DataFrame({"idle": rng.normal(size=40), "x1": x, "x2": rng.normal(size=40)})
SCALED = [{"model": name} for name in ("linear", "polynomial", "smooth", "local")]
UNSCALED = [{}, {"model": "equation"}, {"curve": "power"}, {"loss": "robust"}]


@pytest.mark.parametrize("target", ["y", "y ~ ."])
def test_an_empty_list_of_features_is_refused(target):
    with pytest.raises(InputError, match=r"features= names no column.*y ~ 1"):
        batten.fit(FRAME.assign(y=y), target, features=[])
    assert "--features names" in cli_error("fit", "d.csv", "--target", target, "--features", "")
    assert list(
        batten.fit(FRAME.assign(y=y), target, features=iter(["x1"]), model="linear").coefficients
    ) == ["x1"]


@pytest.mark.parametrize("target", ["y", "y ~ x"])
@pytest.mark.parametrize("data", [{"x": [1, 2], "y": [3.5, 7.5]}, {"x": [1, 2, None], "y": [0, 1, 1]}])
def test_two_rows_of_numbers_are_no_classifier(data, target):
    with quiet():
        fit = batten.fit(data, target, gaps="drop")
        assert fit.classes is None and repr(fit.summary())
        assert fit.predict({"x": [1.5]}) == pytest.approx(np.mean(data["y"][:2]))


@pytest.mark.parametrize("unit", [1e160, 1e-160, 1e299])
@pytest.mark.parametrize("options", SCALED, ids=str)
def test_a_scaled_fit_takes_inputs_of_any_size(options, unit):
    with quiet():
        plain, far = (
            batten.fit({"x": x * u, "y": y}, "y", **options).predict({"x": x * u}) for u in (1, unit)
        )
    assert_allclose(far, plain, rtol=1e-6)


@pytest.mark.parametrize(("of_x", "of_y"), [(1e160, 1), (1e-160, 1), (1e300, 1), (1, 1e160), (1, 1e-160)])
def test_an_equation_refuses_sizes_that_it_cannot_hold(of_x, of_y):
    data, named = {"x": x * of_x, "y": y * of_y}, "'x'" if of_y == 1 else "'y'"
    for target, options in [("y ~ x + I(x^2)", {}), *(("y", options) for options in UNSCALED)]:
        with pytest.raises(InputError, match=f"{named} reaches.*other units"):
            batten.fit(data, target, **options)
    with pytest.raises(InputError, match="other units"):
        batten.BattenRegressor().fit(data["x"][:, None], data["y"])


def test_sizes_at_the_end_of_float64_are_refused():
    with pytest.raises(InputError, match="other units"):
        batten.LocalRegression().fit(x[:, None] * 1e-320, y)
    with pytest.raises(InputError, match="other units"):
        batten.fit({"x": x * 1e-320, "y": y}, "y", model="linear", quantile=0.5)
    with pytest.raises(InputError, match=r"x\^5.*other units"):
        batten.fit({"x": x * 1e-63, "y": y}, "y ~ x + I(x^5)")


def test_a_formula_estimator_counts_the_columns_given(tmp_path):
    model = batten.BattenRegressor("y ~ x1").fit(FRAME, y)
    model.save(tmp_path / "m")
    expected = np.polyval(np.polyfit(x, y, 1), x)
    for each in (model, batten.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert (each.n_features_in_, list(each.feature_names_in_)) == (3, ["idle", "x1", "x2"])
        for new in (FRAME, FRAME[["x1"]], FRAME.to_numpy(), x[:, None]):
            assert_allclose(each.predict(new), expected)
    assert model.fit(FRAME[["x1"]], y).n_features_in_ == 1
    assert batten.BattenClassifier("y ~ x2").fit(FRAME, y > 25).n_features_in_ == 3


def test_a_pipeline_names_the_lifted_terms():
    inputs, target = FRAME[["x1", "x2"]], 1 + 2 * (FRAME.x1**2 + FRAME.x2**2)
    lift = batten.PolynomialLift(terms=["x1^2 + x2^2"])
    pipeline = make_pipeline(lift, batten.LinearRegression()).fit(inputs, target)
    assert pipeline[-1].equation() == "y = 1 + 2*`x1^2 + x2^2`"
    assert_allclose(pipeline.predict(inputs), target)
    doubled = 2 * lift.transform(inputs)
    assert type(doubled) is np.ndarray
    assert batten.LinearRegression().fit(doubled, target).equation() == "y = 1 + 1*x0"
