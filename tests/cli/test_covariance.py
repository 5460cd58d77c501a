"""--covariance and --weight-kind reach the model that they are meant for."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import batten
from tests.support import cli, cli_error, cli_json, column, quiet

RNG = np.random.default_rng(0)
X = np.linspace(1, 9, 240)
COLUMNS = {
    "x": X,
    "y": X + lfilter([1], [1, -0.5], RNG.normal(size=240)),
    "bumps": np.abs(X % 2 - 1) + 0.05 * RNG.normal(size=240),
    "g": np.arange(240) // 12,
    "w": RNG.integers(1, 9, 240),
}


@pytest.fixture
def fit(tmp_path):
    pl.DataFrame(COLUMNS).write_csv(tmp_path / "data.csv")
    return "fit", tmp_path / "data.csv", "--features", "x", "--target"


@pytest.mark.parametrize("model", [["--model", "linear"], ["--degree", 1], ["--max-degree", 1]])
@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        (["--covariance", "HC3"], "HC3"),
        (["--covariance", "HAC"], "HAC"),
        (["--cv", "blocked"], "HAC"),
        (["--group", "g"], "cluster"),
        (["--group", "g", "--covariance", "classical"], "classical"),
    ],
)
def test_the_standard_errors_are_of_the_kind_declared(fit, model, flags, kind):
    found = cli_json(*fit, "y", *model, *flags)
    with quiet():
        expected = batten.LinearRegression(covariance=kind).fit(column(X), COLUMNS["y"], groups=COLUMNS["g"])
    assert found["covariance"] == kind
    assert found["standard_errors"]["x"] == pytest.approx(expected.coef_se_[0])


def test_the_smooth_model_takes_a_robust_covariance(fit):
    found = cli_json(*fit, "bumps", "--covariance", "HC1", "--model", "smooth")
    assert (found["model"], found["covariance"]) == ("smooth", "HC1")


@pytest.mark.parametrize("kind", ["counts", "precisions"])
def test_the_kind_of_weight_reaches_a_local_fit(fit, tmp_path, kind):
    cli(*fit, "bumps", "--model", "local", "--weight", "w", "--weight-kind", kind, "--save", tmp_path / "m")
    saved = batten.load(tmp_path / "m")
    with quiet():
        expected = batten.LocalRegression(saved.span_, weight_kind=kind).fit(
            column(X), COLUMNS["bumps"], COLUMNS["w"]
        )
    assert saved.predict(pl.DataFrame({"x": X})) == pytest.approx(expected.predict(column(X)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--covariance", "HC9"], "--covariance must be one of"),
        (["--covariance", "cluster"], "--group"),
        (["--covariance", "HC3", "--span", 0.3], "no coefficients for --covariance HC3"),
        (["--weight-kind", "counts"], "--weight"),
        (["--weight", "w", "--weight-kind", "counts", "--model", "linear"], "does not apply"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(fit, flags, message):
    assert message in cli_error(*fit, "y", *flags)
