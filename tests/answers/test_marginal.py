"""Adjusted means, contrasts, slopes and explanations. Pinned numbers are those of R's emmeans."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import batten
from batten.answers.tukey import tukey_multiple, tukey_p
from batten.api.using import result_of
from tests.support import EXAMPLES, cli, cli_error, cli_json, cli_table, example

pytestmark = pytest.mark.filterwarnings("ignore::batten.BattenWarning")


def numbers(text):
    return np.array(text.split(), float)


WARPBREAKS = {
    "breaks": numbers(
        "26 30 54 25 70 52 51 26 67 18 21 29 17 12 18 35 30 36 36 21 24 18 10 43 28 15 26"
        " 27 14 29 19 29 31 41 20 44 42 26 19 16 39 28 21 39 29 20 21 24 17 13 15 15 16 28"
    ),
    "wool": np.repeat(["A", "B"], 27),
    "tension": np.tile(np.repeat(["L", "M", "H"], 9), 2),
}
MTCARS = {
    "wt": numbers(
        "2.62 2.875 2.32 3.215 3.44 3.46 3.57 3.19 3.15 3.44 3.44 4.07 3.73 3.78 5.25 5.424"
        " 5.345 2.2 1.615 1.835 2.465 3.52 3.435 3.84 3.845 1.935 2.14 1.513 3.17 2.77 3.57 2.78"
    ),
    "hp": numbers(
        "110 110 93 110 175 105 245 62 95 123 123 180 180 180 205 215"
        " 230 66 52 65 97 150 150 245 175 66 91 113 264 175 335 109"
    ),
    "am": np.array(list("11100000000000000111000001111111"), int),
}


def flat(answer, *columns):
    return np.concatenate([answer[name] for name in columns])


def test_means_and_contrasts_of_a_factorial():
    fit = batten.fit(WARPBREAKS, "breaks ~ wool*tension", covariance="classical")
    means, pairs = fit.means("tension"), fit.contrasts("tension")
    assert list(means["level"]) == ["H", "L", "M"]
    assert_allclose(flat(means, "estimate", "std_error"), [21.6667, 36.3889, 26.3889, *[2.57865] * 3], 3e-6)
    assert (pairs.first[2], pairs.second[2]) == ("L", "M")
    expected = numbers(
        "-1.47222222e+01 -4.72222222e+00 1.00000000e+01 3.64676135e+00 3.64676135e+00 3.64676135e+00 "
        "-2.35418694e+01 -1.35418694e+01 1.18035284e+00 -5.90257507e+00 4.09742493e+00 1.88196472e+01 "
        "5.59539222e-04 4.04944196e-01 2.28553984e-02 "
    )
    assert_allclose(flat(pairs, "estimate", "std_error", "low", "high", "p_value"), expected, rtol=1e-6)
    assert "Tukey" in repr(pairs) and "over wool" in repr(means) and "<table>" in means._repr_html_()


def test_means_under_a_link_are_in_the_targets_units():
    """emmeans with regrid = "response", and at one wool with type = "response"."""
    fit = batten.fit(WARPBREAKS, "breaks ~ wool*tension", loss="poisson", covariance="classical")
    assert_allclose(
        flat(fit.means("tension"), "estimate", "std_error"),
        [21.66666667, 36.38888889, 26.38888889, 1.09713431, 1.42183154, 1.21080526],
        1e-6,
    )
    assert_allclose(
        fit.contrasts("tension")["p_value"], [3.57491814e-14, 1.07537243e-02, 2.56749074e-07], 1e-4, 1e-13
    )
    at = fit.means("tension", at={"wool": "B"})
    assert_allclose(
        flat(at, "estimate", "std_error", "low", "high"),
        [
            18.77777778,
            28.22222222,
            28.77777778,
            1.44444444,
            1.77081972,
            1.78816410,
            16.14980019,
            24.95640772,
            25.47804875,
            21.83339324,
            31.91540369,
            32.50486338,
        ],
        1e-6,
    )


def test_the_fits_own_covariance_is_used():
    fit = batten.fit(example("whiteside"), "gas ~ insulation*temperature", covariance="HC0")
    assert_allclose(
        flat(fit.means("insulation"), "estimate", "std_error"),
        [3.3689167782, 4.9367884406, 0.0695686004, 0.0539461925],
        1e-7,
    )
    fit = batten.fit(example("whiteside"), "gas ~ insulation*temperature", covariance="classical")
    found = [
        flat(fit.slopes(at={"insulation": level}), "estimate", "std_error") for level in ("after", "before")
    ]
    assert_allclose(
        np.transpose(found).ravel(), [-0.2779349518, -0.3932388222, 0.0229242637, 0.0224870339], 1e-7
    )


def test_a_mean_slope_in_probability():
    found = batten.fit(MTCARS, "am ~ wt + hp").slopes()
    assert list(found["input"]) == ["wt", "hp"]
    assert_allclose([found.estimate[0], found.std_error[0]], [-0.359596, 0.057146], 2e-5)


@pytest.mark.parametrize(("k", "df"), [(3, 1.5), (4, 12), (30, 200), (7, np.inf)])
def test_the_studentised_range(k, df):
    for t in 0.4, 2.5, 5.0:
        assert tukey_p(t, k, df) == pytest.approx(stats.studentized_range.sf(t * 2**0.5, k, df), rel=1e-4)
    assert tukey_p(tukey_multiple(0.9, k, df), k, df) == pytest.approx(0.1)


def table(n=90, seed=0):
    rng = np.random.default_rng(seed)
    a, b, site = rng.uniform(1, 5, n), rng.uniform(-1, 1, n), np.resize(["p", "q", "r"], n)
    mean = np.exp(0.4 * a + 0.3 * b * a / 3 + 0.3 * (site == "q"))
    y = mean * np.exp(rng.normal(size=n) / 8)
    noisy = np.log(mean) + rng.normal(size=n) / 2
    return pl.DataFrame(
        {"a": a, "b": b, "site": site, "y": y, "n": rng.poisson(3 * mean), "two": noisy > 1.3}
        | {"three": np.array(["lo", "mid", "top"])[np.digitize(noisy, [1, 1.6])]}
    )


INPUTS = {"features": ["a", "b", "site"]}
MODELS = {
    "polynomial": ({"target": "y", "degree": 2, **INPUTS}, None),
    "logarithm": ({"target": "log(y) ~ a*b*site"}, np.log),
    "splines": ({"target": "y ~ s(a) + b + site"}, None),
    "smooth": ({"target": "y", "model": "smooth", **INPUTS}, np.log),
    "curve": ({"target": "y", "curve": "exponential", "features": ["a", "site"]}, None),
    "local": ({"target": "y", "span": 0.9, "degree": 1, "covariance": "classical", **INPUTS}, None),
    "local counts": ({"target": "n", "span": 0.9, "degree": 1, "loss": "poisson", **INPUTS}, np.log),
    "average": ({"target": "y", "prefer": "accurate", **INPUTS}, None),
    "robust": ({"target": "y ~ a + b + site", "loss": "robust"}, None),
    "quantile": ({"target": "y ~ a + b + site", "quantile": 0.7}, None),
    "minimax": ({"target": "y ~ a + b + site", "loss": "minimax"}, None),
    "counts": ({"target": "n ~ a*b + site", "loss": "poisson"}, np.log),
    "two classes": ({"target": "two ~ a + b + site"}, special.logit),
    "three classes": ({"target": "three ~ a + b + site"}, None),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_answers_as_its_predictions_do(name):
    rows, (settings, link) = table(), MODELS[name]
    fit = batten.fit(rows, cv=2, **settings)
    numeric = [column for column in ("a", "b") if column in fit.slopes()["input"]]

    def mean(frame):
        if fit.classes is None:
            return fit.predict(frame)[:, None]
        return fit.predict_proba(frame)[:, len(fit.classes) == 2 :]

    grid, means = (
        pl.DataFrame({"a": rows["a"].mean(), "b": rows["b"].mean(), "site": list("pqr")}),
        fit.means("site"),
    )
    assert_allclose(means["estimate"], mean(grid).T.ravel(), rtol=1e-9)
    assert_allclose(fit.contrasts("site")["estimate"][0], mean(grid)[0, 0] - mean(grid)[1, 0], atol=1e-9)
    if name != "minimax":
        banded = batten.Fit(replace(result, model=result.wider)) if (result := result_of(fit)).wider else fit
        assert_allclose(means["std_error"], np.transpose(banded.predict(grid, True)[1]).ravel(), rtol=1e-6)
        assert (means["low"] < means["estimate"]).all() and (fit.slopes()["std_error"] > 0).all()
    steps = [[mean(rows.with_columns(pl.col(column) + step)) for step in (-1e-5, 1e-5)] for column in numeric]
    assert_allclose(
        fit.slopes()["estimate"], np.diff(steps, axis=1).mean(axis=2).T.ravel() / 2e-5, 2e-3, 1e-6
    )

    parts = fit.explain(rows).to_frame()
    total = parts.drop("class", strict=False).sum_horizontal().to_numpy()
    if name == "three classes":
        assert_allclose(total, fit.decision_function(rows).max(axis=1), atol=1e-9)
    else:
        assert_allclose(total, (link or np.asarray)(mean(rows)[:, 0]), atol=1e-8)

    copy = pickle.loads(pickle.dumps(fit))
    assert repr(copy.means("site")) == repr(means) and repr(copy.slopes()) == repr(fit.slopes())
    assert copy.explain(rows).to_frame().equals(parts)
    rises = fit.importance()
    assert next(iter(rises)) == "a" and rises["a"] > 0 and "What matters" in repr(rises)


def test_an_explanation_gives_each_term_its_own_and_halves_a_product():
    rows = table()
    fit = batten.fit(rows, "y ~ a*b")
    (a, b), c = rows["a", "b"].to_numpy().T, fit.coefficients
    expected = (a - a.mean()) * (c["a"] + c["a*b"] * (b + b.mean()) / 2)
    assert_allclose(fit.explain(rows)["a"], expected, atol=1e-10)
    gapped = fit.explain({"a": [2.0, None], "b": [0.0, 0.0]})
    assert np.isfinite(gapped["a"][0]) and np.isnan(gapped["a"][1])


def test_many_inputs_that_act_together_still_add_up():
    X = np.random.default_rng(0).uniform(1, 2, (60, 8))
    rows = dict(zip("abcdefgh", X.T, strict=True)) | {"y": X.prod(axis=1)}
    fit = batten.fit(rows, "sqrt(y) ~ a*b*c + d + e + f + g + h")
    assert_allclose(fit.explain(rows).to_frame().sum_horizontal(), fit.predict(rows), rtol=1e-10)


def test_a_column_with_gaps_is_one_input():
    rows = table(200).with_columns(pl.when(pl.col("y") < 6).then("b").alias("b"))
    fit = batten.fit(rows, "y", cv=2, **INPUTS)
    parts = fit.explain(rows).to_frame()
    assert parts.columns == ["baseline", "a", "b", "site"] and set(fit.importance()) == {"a", "b", "site"}
    total = parts.sum_horizontal().to_numpy()
    assert np.allclose(total, fit.predict(rows)) or np.allclose(np.exp(total), fit.predict(rows))
    assert set(fit.slopes()["input"]) <= {"a", "b"} and np.isfinite(fit.means("site")["low"]).all()


def test_a_jump_is_no_slope_and_an_empty_cell_no_mean():
    a = np.resize(np.arange(10.0), 40)
    fit = batten.fit({"a": a, "y": 2 * a + 30 * (a > 5) + np.resize([0.1, -0.1, 0], 40)}, "y ~ a + I(a > 5)")
    assert fit.slopes()["estimate"][0] == pytest.approx(fit.coefficients["a"], rel=1e-6)
    means = batten.fit(pl.DataFrame(WARPBREAKS).head(45), "breaks ~ wool*tension").means("tension")
    assert list(np.isnan(means["estimate"])) == [True, False, False] and "leave open" in repr(means)


def test_frames_come_in_the_library_that_was_fitted_with():
    fit = batten.fit(pd.DataFrame(WARPBREAKS), "breaks ~ wool + tension")
    frames = [fit.to_frame(), *(own.to_frame() for own in (fit.means("wool"), fit.anova(), fit.importance()))]
    assert all(isinstance(frame, pd.DataFrame) and len(frame) > 1 for frame in frames)
    assert isinstance(fit.means("wool").to_frame("polars"), pl.DataFrame)
    assert isinstance(batten.fit(WARPBREAKS, "breaks ~ wool").means("wool").to_frame(), pl.DataFrame)
    assert isinstance(
        batten.fit(pd.DataFrame(WARPBREAKS), "breaks ~ wool", by="tension").to_frame(), pd.DataFrame
    )


def test_every_answer_prints_and_makes_a_frame():
    assay = batten.fit(example("dnase"), "density", curve="michaelis-menten")
    design, classes = batten.fit(example("reaction"), "yield", degree=2), batten.fit(MTCARS, "am ~ wt", cv=2)
    answers = [assay.invert([0.5, 1]), assay.recovery(), assay.detection_limits(), assay.derive("vmax/km")]
    answers += [design.optimum(), design.coded_effects(), design.lack_of_fit(), design.diagnostics()]
    answers += [
        assay.coefficient_covariance(),
        classes.held_out(),
        batten.fit(example("co2"), "co2_ppm ~ date").trend(),
    ]
    for answer in answers:
        assert repr(answer) and answer._repr_html_()
        assert answer.to_frame().shape == answer.to_frame("pandas").shape
    assert answers[0].to_frame().shape == (2, 5)


def test_the_flags(tmp_path):
    command = "fit", EXAMPLES / "whiteside.csv", "--formula", "gas ~ insulation*temperature"
    asked = "--means", "insulation", "--contrasts", "insulation", "--slopes", "--at", "temperature=4"
    found, fit = cli_json(*command, *asked, "--save", tmp_path / "m", "--rows"), batten.fit(*command[1::2])
    assert found["means"]["insulation"] == fit.means("insulation", {"temperature": 4}).to_dict()
    assert found["slopes"] == fit.slopes({"temperature": 4}).to_dict() and found["contrasts"]
    assert cli(*command, *asked).stdout.endswith(cli("show", tmp_path / "m", *asked).stdout)
    rows = cli_table("predict", tmp_path / "m", command[1], "--explain")
    assert_allclose(
        rows["baseline", "from_insulation", "from_temperature"].sum_horizontal(), rows["prediction"]
    )
    for words, message in [
        (["--means", "temperature"], "holds numbers"),
        (["--means", "insulatoin"], "insulation"),
        (["--slopes", "--at", "insulation=never"], "no level 'never'"),
        (["--slopes", "--at", "temperature=warm"], "Give one number"),
        (["--at", "temperature=4"], "goes with"),
    ]:
        assert message in cli_error("show", tmp_path / "m", *words)


def test_near_copies_are_judged_together_and_no_rise_passes_the_spread():
    rng = np.random.default_rng(0)
    x, other = rng.lognormal(size=(2, 300))
    rows = {"x": x, "twin": x * np.exp(rng.normal(size=300) / 100), "other": other}
    rows["y"] = 5 * x + other + rng.normal(size=300)
    for settings in {"model": "linear"}, {"model": "smooth"}, {"degree": 3}:
        rises = batten.fit(rows, "y", **settings).importance()
        assert list(rises)[:2] == ["x + twin", "other"] and rises["x + twin"] < rows["y"].std()
        assert max(rises["x"], rises["twin"]) < 0.1 * rises["other"]


def test_importance_under_a_likelihood_is_the_exact_refit():
    rows = table()

    def log_loss(terms):
        return -batten.fit(rows, f"two ~ {terms}").summary().statistics["log_likelihood"] / len(rows)

    found = batten.fit(rows, "two ~ a + b + site").importance()
    assert found["site"] == pytest.approx(log_loss("a + b") - log_loss("a + b + site"), rel=1e-3)


def test_the_refits_of_many_classes_keep_a_row_of_each(monkeypatch):
    """Without one, that class's intercept runs off to infinity, and each refit takes dozens of steps."""
    from batten.answers import importance

    rng = np.random.default_rng(0)
    codes = np.r_[rng.integers(24, size=1200), np.repeat(np.arange(24, 30), 3)]
    X = 3 * rng.normal(size=(30, 2))[codes] + rng.normal(size=(len(codes), 2))
    model = batten.fit({"a": X[:, 0], "b": X[:, 1], "y": [f"k{code}" for code in codes]}, "y")
    seen, refits = [], importance._Refits
    monkeypatch.setattr(importance, "_WORK", 0)
    monkeypatch.setattr(importance, "_Refits", lambda *parts: seen.append(parts[1]) or refits(*parts))
    assert min(model.importance().values()) > 0.3
    assert len(seen[0]) < 400 and len(np.unique(seen[0].y)) == 30
