"""Every loss with every kind of term, as a user meets it."""

import numpy as np
import polars as pl
import pytest
from scipy import special

import batten
from batten.api import training
from batten.errors import BattenWarning, InputError
from tests.present import engines
from tests.support import cli, cli_error, cli_json, example, quiet, reference

LOSSES = {
    "robust": ({"loss": "robust"}, "robust_rmse"),
    "quantile": ({"quantile": 0.7}, "pinball"),
    "minimax": ({"loss": "minimax"}, "max_error"),
    "poisson": ({"loss": "poisson"}, "poisson_deviance"),
    "binomial": ({"loss": "binomial"}, "binomial_deviance"),
    "shape": ({"shape": "increasing"}, "rmse"),
}
TERMS = {"polynomial": ("y", {"degree": 3}), "formula": ("y ~ log(x)", {}), "spline": ("y ~ s(x, k=8)", {})}
GRID = {"x": np.linspace(1.5, 4.5, 7)}


def sample(loss, n=90, seed=0):
    rng = np.random.default_rng(seed)
    x, w = rng.uniform(1, 5, n), rng.integers(8, 20, n)
    eta = 2 * np.log(x)
    y = {"poisson": rng.poisson(np.exp(eta)), "binomial": rng.binomial(w, special.expit(eta - 2)) / w}
    weights = np.ones(n) if loss == "poisson" else w if loss == "binomial" else w / 14
    return pl.DataFrame({"x": x, "y": y.get(loss, eta + 0.1 * rng.normal(size=n)), "w": weights})


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_serves_each_kind_of_term(loss, terms, tmp_path):
    (target, settings), (keywords, metric), x = TERMS[terms], LOSSES[loss], GRID["x"]
    fit = batten.fit(sample(loss), target, weight="w", cv=2, **settings, **keywords)
    values, (low, high) = fit.predict(GRID), fit.predict_interval(GRID).T
    truth = {"poisson": x**2, "binomial": special.expit(2 * np.log(x) - 2)}.get(loss, 2 * np.log(x))
    assert (
        np.abs(values - truth).max() < 0.1 * np.ptp(truth) and (low < values).all() and (values < high).all()
    )
    assert eval(fit.equation("python"), {"np": np, "x": x}) == pytest.approx(values, rel=1e-9)
    slopes = (fit.predict({"x": x + 1e-6}) - fit.predict({"x": x - 1e-6})) / 2e-6
    assert fit.gradient(GRID)[:, 0] == pytest.approx(slopes, rel=1e-5)
    root, limits = fit.inverse_predict(values[2], True, sample_weight=1)
    assert root == pytest.approx(x[2]) and limits[0, 0] < x[2] < limits[0, 1]
    fit.save(tmp_path / "m.batten")
    loaded = batten.load(tmp_path / "m.batten")
    assert loaded.error.metric == metric and loaded.error.estimate < loaded.error.baseline / 2
    assert (
        str(loaded.summary()) == str(fit.summary()) and ([low, high] == loaded.predict_interval(GRID).T).all()
    )


@pytest.mark.parametrize("loss", LOSSES)
def test_units_order_and_idle_rows_change_nothing(loss):
    data, keywords = sample(loss, 40), LOSSES[loss][0] | {"degree": 2, "weight": "w"}
    factor = 1.0 if loss in ("poisson", "binomial") else 1e-7
    idle = data.head(3).with_columns(w=pl.col("w") * 0, y=pl.col("y").reverse())
    moved = pl.concat([idle, data.reverse()]).with_columns(x=pl.col("x") * 1e3 + 1e9, y=pl.col("y") * factor)
    expected = batten.fit(data, "y", **keywords).predict_interval(GRID)
    found = batten.fit(moved, "y", **keywords).predict_interval({"x": GRID["x"] * 1e3 + 1e9})
    assert found / factor == pytest.approx(expected, rel=1e-5)


def test_a_polynomial_has_the_coefficients_of_its_plain_powers():
    data = sample("poisson")
    lifted = batten.fit(data, "y", features="x", degree=3, loss="poisson")
    plain = batten.fit(data, "y ~ x + I(x^2) + I(x^3)", loss="poisson")
    assert lifted.coefficients == pytest.approx(plain.coefficients, rel=1e-9)
    assert lifted.standard_errors == pytest.approx(plain.standard_errors, rel=1e-7)


@pytest.mark.parametrize("loss", ["robust", "quantile", "poisson", "binomial"])
def test_the_search_finds_a_logarithm(loss):
    fit = batten.fit(sample(loss, 400), "y", weight="w", cv=4, **LOSSES[loss][0])
    low, high = fit.predict({"x": [1.5, 3.0], "z": [0.5, 0.5]})
    link = {"poisson": np.log, "binomial": special.logit}.get(loss, np.asarray)
    assert link(high) - link(low) == pytest.approx(2 * np.log(2), abs=0.1) and len(fit.coefficients) == 1


def test_exact_lines_rare_levels_and_surfaces():
    x, rng = np.linspace(1, 5, 30), np.random.default_rng(0)
    for keywords in ({"loss": "robust"}, {"quantile": 0.5}):
        assert batten.fit({"x": x, "y": 7.25 * x}, "y", cv=3, **keywords).coefficients == pytest.approx(
            {"x": 7.25}
        )
    data = {"x": x, "z": rng.random(30), "g": ["a", "b"] * 14 + ["c", "a"], "y": rng.poisson(4 * x)}
    assert batten.fit(data, "y", features="x,g", loss="poisson").degree != 0
    assert np.corrcoef(batten.fit(data, "y ~ s(x, z, k=3)", loss="poisson").predict(data), x)[0, 1] > 0.9
    assert batten.fit({"x": [1, 2, 3], "y": [3, 4, 8]}, "y", shape="increasing").coefficients["x"] > 0


def test_the_command_the_estimator_and_the_report(tmp_path):
    data, path, model = sample("poisson").drop("w"), tmp_path / "counts.csv", tmp_path / "m.batten"
    data.write_csv(path)
    flags = ["--loss", "poisson", "--covariance", "quasi", "--degree", 2, "--save", model]
    found = cli_json("fit", path, "--target", "y", *flags, "--report", tmp_path / "r.html")
    estimator = batten.BattenRegressor(loss="poisson", covariance="quasi", degree=2).fit(
        data[["x"]], data["y"]
    )
    assert found["standard_errors"] == pytest.approx(estimator.result_.standard_errors)
    assert (found["loss"], found["covariance"]) == ("poisson", "quasi")
    assert batten.assess(estimator, data[["x"]], data["y"]).estimate == pytest.approx(
        found["error"]["estimate"]
    )
    assert batten.load(model).predict(data[["x"]]) == pytest.approx(estimator.predict(data[["x"]]))
    assert (
        "Poisson deviance" in cli("score", model, path).stdout
        and "Poisson polynomial" in (tmp_path / "r.html").read_text()
    )
    assert "--loss poisson" in cli_error("fit", path, "--target", "y", "--loss", "poisson", "--quantile", 0.5)


@pytest.mark.parametrize("loss", ["poisson", "binomial"])
def test_streams_and_dask_give_the_fit_in_memory(loss, tmp_path, monkeypatch):
    import dask.dataframe as dd

    data, path = sample(loss, 2100), tmp_path / "rows.csv"
    data.write_csv(path)
    keywords = {"target": "y ~ log(x)", "loss": loss, "weight": "w", "covariance": "HC1", "cv": 2}
    whole = batten.fit(data, **keywords)
    monkeypatch.setattr(training, "_STREAM_BYTES", 0)
    for source in (path, dd.from_pandas(data.to_pandas(), npartitions=2)):
        fit = batten.fit(source, **keywords)
        assert fit.coefficients == pytest.approx(whole.coefficients, rel=1e-10)
        assert fit.standard_errors == pytest.approx(whole.standard_errors, rel=1e-7)
        assert fit.error.estimate == pytest.approx(whole.error.estimate, rel=0.01)
    if loss == "binomial":
        assert list(batten.fit(path, "y", loss=loss, weight="w", cv=2).coefficients) == ["log(x)"]


def test_a_start_from_a_sample_changes_nothing(monkeypatch):
    data = sample("binomial", 45_000).with_columns(rare=pl.int_range(45_000).is_in([11, 12]))
    fast = batten.fit(data, "y ~ x + rare", loss="binomial", weight="w", covariance="quasi")
    line = batten.fit(data, "y ~ x", loss="binomial", weight="w", covariance="quasi")
    monkeypatch.setattr("batten.losses.family._WARM_FROM", np.inf)
    for fit, formula in ((fast, "y ~ x + rare"), (line, "y ~ x")):
        plain = batten.fit(data, formula, loss="binomial", weight="w", covariance="quasi")
        assert fit.coefficients == pytest.approx(plain.coefficients, rel=1e-10)
        assert fit.standard_errors == pytest.approx(plain.standard_errors, rel=1e-7)


def test_two_classes_make_a_classifier_with_an_effective_dose(tables):
    cars = tables["cars"].with_columns(gears=pl.col("am").replace_strict({0: "automatic", 1: "manual"}))
    worded, coded = (batten.fit(cars, f"{target} ~ wt", loss="binomial") for target in ("gears", "am"))
    assert worded.kind == "classifier" and worded.predict({"wt": [1.5, 5]}).tolist() == [
        "manual",
        "automatic",
    ]
    assert worded.predict_proba(cars)[:, 1] == pytest.approx(coded.predict(cars))
    assert worded.predict_interval(cars) == pytest.approx(coded.predict_interval(cars))
    assert worded.inverse_predict(0.5) == pytest.approx([12.04036973 / 4.023969962])


def test_overdispersion_and_missing_trials_are_pointed_out(tables):
    with pytest.warns(BattenWarning, match='overdispersed.*covariance="quasi"'):
        batten.fit(tables["breaks"], "breaks ~ wool * tension", loss="poisson", covariance="classical")
    with pytest.warns(BattenWarning, match="trials as the weight"):
        batten.fit(tables["menarche"], "share ~ age", loss="binomial", covariance="classical")


def test_the_terms_that_separate_are_named():
    rng = np.random.default_rng(0)
    (a, b), g = rng.normal(size=(2, 60)), rng.choice(list("uvw"), 60)
    data = {"a": a, "b": b, "g": g, "apart": 1 * (a > 0.2), "partly": (g != "v") * rng.integers(0, 2, 60)}
    with pytest.warns(BattenWarning, match="^'a' separates the classes"):
        batten.fit(data, "apart ~ a + b + g", loss="binomial")
    with pytest.warns(BattenWarning, match=r"^'g\[v\]' separates the classes"):
        errors = batten.fit(data, "partly ~ a + b + g", loss="binomial").standard_errors
    assert [name for name, error in errors.items() if np.isnan(error)] == ["g[v]"]


def test_a_named_curve_resists_wrong_readings(tmp_path):
    x = np.geomspace(0.02, 2, 24)
    y = 200 * x / (0.1 + x) + np.random.default_rng(0).normal(0, 3, 24)
    clean = batten.fit({"x": x[2:-3], "y": y[2:-3]}, "y", curve="michaelis-menten")
    y[[0, 1, 21, 22, 23]] = [150, 170, 20, 10, 30]
    fit = batten.fit({"x": x, "y": y}, "y", curve="michaelis-menten", loss="robust", cv=2)
    assert fit.coefficients == pytest.approx(clean.coefficients, rel=0.01)
    assert fit.standard_errors == pytest.approx(clean.standard_errors, rel=0.25)
    with quiet():
        fit.save(tmp_path / "m.batten")
    assert batten.load(tmp_path / "m.batten").to_dict()["set_aside"] == [0, 1, 21, 22, 23]


@pytest.mark.parametrize(
    ("target", "keywords"),
    [
        ("y ~ s(x, shape='decreasing')", {}),
        ("y ~ s(x)", {"shape": "decreasing", "quantile": 0.5}),
        ("y", {"shape": "decreasing", "degree": 7}),
        ("y", {"shape": "decreasing", "degree": 6, "loss": "minimax"}),
        ("y ~ x + log(x) + sqrt(x)", {"shape": "decreasing", "loss": "robust"}),
    ],
)
def test_a_shape_holds_between_the_rows(target, keywords):
    x = np.linspace(0.1, 10, 40)
    y = np.tanh(10 - 2 * x) + np.random.default_rng(1).normal(0, 0.1, 40)
    with quiet():
        fit = batten.fit({"x": x, "y": y}, target, **keywords)
    ends = (-20, 30) if "s(" in target else (0.1, 10)
    assert np.diff(fit.predict({"x": np.linspace(*ends, 20_001)})).max() < 0
    assert np.abs(fit.predict({"x": x}) - y).mean() < np.abs(y - y.mean()).mean() / 2


def test_a_shape_holds_for_each_level_and_the_wrong_one_warns():
    x, g = np.tile(np.linspace(0, 1, 30), 2), np.repeat(["a", "b"], 30)
    data = {"x": x, "g": g, "y": np.where(g == "a", x, np.sin(6 * x)) + 0.01 * np.cos(90 * x)}
    with pytest.warns(BattenWarning, match="plainly not increasing in x"):
        fit = batten.fit(data, "y ~ s(x, by=g, shape='increasing')")
    assert np.diff(fit.predict(data).reshape(2, 30)).min() > 0


@pytest.mark.parametrize(
    ("y", "reason"),
    [
        (lambda x: np.round(np.exp(x), 1), "noise or a table's rounding"),
        (lambda x: np.abs(x - 0.5), "cannot bend enough"),
    ],
)
def test_a_tolerance_out_of_reach_gives_the_best_and_why(y, reason):
    x = np.linspace(0, 1, 300) * (5 if "noise" in reason else 1)
    with pytest.warns(BattenWarning, match=f"0.001 is not met.*{reason}"):
        fit = batten.fit({"x": x, "y": y(x)}, "y", tolerance=0.001)
    assert np.abs(fit.predict({"x": x}) - y(x)).max() <= 1.02 * fit.candidates["error"].min()


def test_replicates_bound_the_miss_and_a_spline_grows_to_its_tolerance():
    with pytest.warns(BattenWarning, match="Rows 1 and 4 have the same inputs.*less than 0.25"):
        batten.fit({"x": [1, 2, 3, 4, 2], "y": [1, 2, 3, 4, 2.5]}, "y", tolerance=0.1)
    data = {"x": (x := np.linspace(0, 12, 400)), "y": np.sin(x)}
    assert 2e-4 < np.abs(batten.fit(data, "y ~ s(x)", tolerance=1e-3).predict(data) - data["y"]).max() <= 1e-3


@pytest.mark.parametrize("counts", [1.0, 3000.0])
def test_the_float32_export_states_the_miss_that_it_has(counts):
    t, emf = reference("its90/type_k.csv").T
    table = pl.DataFrame({"emf": emf * counts})
    code = batten.fit(table.with_columns(t=t), "t", tolerance=0.05).equation("c32")
    miss = np.abs(engines.c(code, table, ("-Wall", "-Werror", "-ffp-contract=off")) - t).max()
    assert f"largest miss at the 501 rows is {miss:.4g}." in code and miss < 0.029 and "double" not in code


def test_float32_warns_when_it_breaks_the_tolerance_and_serves_splines():
    x = np.linspace(0, 1, 50)
    with pytest.warns(batten.PrecisionWarning, match="beyond the tolerance"):
        batten.fit({"x": x, "y": 1000 * np.exp(x)}, "y", tolerance=1e-6).equation("c32")
    fit, table = batten.fit(sample("poisson"), "y ~ s(x)", loss="poisson"), pl.DataFrame(GRID)
    assert engines.c(fit.equation("c32"), table) == pytest.approx(fit.predict(table), rel=1e-5)


def test_dominating_rows_are_named_as_the_table_numbers_them(tables):
    gappy = pl.concat([pl.DataFrame({"temperature": [None, 4.0], "light": [5.0, None]}), tables["stars"]])
    with pytest.warns(BattenWarning, match='Rows 12, 21, 31, 35 dominate.*loss="robust"'):
        batten.fit(gappy, "light ~ temperature")
    with quiet():
        assert batten.fit(gappy, "light ~ temperature", loss="robust").to_dict()["set_aside"] == [
            12,
            21,
            31,
            35,
        ]
    x, y = np.random.default_rng(0).normal(size=(2, 5000))
    y[777] = 99_999
    with pytest.warns(BattenWarning, match="Row 777 dominates"):
        batten.BattenRegressor(model="linear").fit(x[:, None], x + y)
    anscombe = {
        "x": [8] * 7 + [19, 8, 8, 8],
        "y": [6.58, 5.76, 7.71, 8.84, 8.47, 7.04, 5.25, 12.5, 5.56, 7.91, 6.89],
    }
    with pytest.warns(BattenWarning, match="Row 7 dominates"):
        batten.fit(anscombe, "y ~ x")
    assert batten.fit(example("cars"), "distance_ft ~ speed_mph").to_dict()["warnings"] == []


def test_proportional_noise_is_not_taken_for_wild_rows():
    rng, x = np.random.default_rng(0), np.tile(np.geomspace(0.003, 10, 8), 4)
    draws = 100 * x / (0.3 + x) * rng.normal(1, 0.08, (60, len(x)))

    def warned(y):
        with quiet():
            return "dominate" in str(
                batten.fit({"x": x, "y": y}, "y", curve="michaelis-menten").to_dict()["warnings"]
            )

    assert sum(map(warned, draws)) <= 0.05 * len(draws)
    assert all(warned(y * np.where(np.arange(len(x)) == 7, 3, 1)) for y in draws[:5])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"loss": "poisson"}, "'y' is -1 at row .*counts of 0 or more"),
        ({"loss": "binomial"}, "'y' is 3 at row .*proportions from 0 to 1"),
        ({"quantile": 1}, "quantile must lie strictly between"),
        ({"quantile": 0}, "quantile must lie strictly between"),
        ({"tolerance": 0}, "tolerance must be a number above 0"),
        ({"loss": "huber"}, "loss must be one of"),
        ({"shape": "convex"}, "shape must be one of"),
        ({"loss": "robust", "quantile": 0.5}, 'quantile.*loss="robust"'),
        ({"loss": "poisson", "tolerance": 1}, 'tolerance.*loss="poisson"'),
        ({"covariance": "quasi"}, 'covariance="quasi" scales'),
        ({"loss": "minimax", "covariance": "HC3"}, 'covariance="HC3" has no meaning with loss="minimax"'),
        ({"loss": "minimax", "model": "local"}, "no largest miss is common"),
        ({"quantile": 0.5, "alpha": 1.0}, "alpha= is for least squares"),
        ({"shape": "increasing", "degree": 2}, "joins 'x' with 'z'"),
        ({"target": "y ~ s(x, z, shape='increasing')"}, "shape needs a spline in one input"),
        ({"target": "log(z) ~ x", "loss": "poisson"}, "already works on the scale of log"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(keywords, message):
    data = {
        "x": np.arange(12.0),
        "z": np.arange(12.0) ** 2 % 7 + 1,
        "y": [0, 3, -1, 2, 5, 4, 6, 8, 7, 9, 9, 12],
    }
    with pytest.raises(InputError, match=message):
        batten.fit(data, **{"target": "y"} | keywords)
