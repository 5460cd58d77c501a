import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import batten

pytestmark = pytest.mark.filterwarnings("ignore::batten.BattenWarning")


@estimator_checks.parametrize_with_checks(
    [
        batten.LinearRegression(),
        batten.LinearRegression(alpha=1.0, fit_intercept=False),
        batten.PolynomialRegression(),
        batten.PolynomialRegression(degree=2),
        batten.PolynomialRegression(alpha="auto"),
        batten.LocalRegression(),
        batten.LocalRegression(span=0.7, robust=1),
        batten.LocalRegression(bandwidth=2.0),
        batten.LinearRegression(solver="batch"),
        batten.LinearRegression(solver=batten.SGD()),
        batten.PolynomialClassifier(),
        batten.PolynomialClassifier(solver="least_squares"),
        batten.PolynomialClassifier(1, solver=batten.Pocket(300)),
        batten.PolynomialLift(),
        batten.PolynomialLift(basis="chebyshev"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_feature_name_checks(check):
    getattr(estimator_checks, check)("PolynomialLift", batten.PolynomialLift())


def test_pipeline_and_grid_search():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3, (120, 1))
    y = (X[:, 0] - 1) ** 3 + 0.01 * rng.normal(size=120)
    lifted = make_pipeline(
        StandardScaler(), batten.PolynomialLift(), batten.LinearRegression(fit_intercept=False)
    )
    first = GridSearchCV(lifted, {"polynomiallift__degree": [1, 2, 3]}).fit(X, y)
    second = GridSearchCV(batten.PolynomialRegression(), {"degree": [1, 2, 3]}).fit(X, y)
    assert second.best_params_ == {"degree": 3}
    np.testing.assert_allclose(first.predict(X), second.predict(X), atol=1e-12)
