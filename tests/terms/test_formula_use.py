"""Formulas and splines as users meet them: through `batten.fit`, the command and the estimators."""

import pickle
import zipfile

import matplotlib
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import batten
from batten import BattenClassifier, BattenRegressor, InputError
from batten.api import training
from batten.models.objective import Objective
from batten.selection.given import FormulaSpec
from batten.selection.refit import outer_folds, refit_scores
from batten.terms.formula import Formula
from tests.support import EXAMPLES, cli, cli_error, cli_json, cli_table, example, quiet, training_data

matplotlib.use("Agg")


def table(n=240):
    rng = np.random.default_rng(0)
    a, b, site = rng.uniform(1, 7, n), rng.normal(size=n), rng.choice(["east", "north", "south"], n)
    dose, w = rng.choice([2.0, 5.0, 10.0], n), rng.uniform(0.5, 2, n)
    eta = 1 + np.sin(a) / 2 + b / 4 + 0.3 * (site == "north") + dose / 20
    y, ill = np.exp(eta + 0.1 * rng.normal(size=n) / np.sqrt(w)), 3 * (eta - 1.4) + rng.logistic(size=n) > 0
    day = np.datetime64("2021-01-01") + 3 * np.arange(n)
    columns = {"a": a, "b": b, "site": site, "dose": dose, "day": day, "w": w, "lot": np.arange(n) // 8}
    return pl.DataFrame(columns | {"y": y, "ill": ill})


TABLE = table()
FORMULAS = [
    'log(y) ~ poly(a, 3)*site + b + C(dose) + harmonic(day, period="year")',
    "sqrt(y) ~ s(a, by=site) + s(b, k=5) + offset(dose/20)",
]


@pytest.fixture(params=FORMULAS, ids=["plain", "splines"], scope="module")
def fitted(request):
    return request.param, batten.fit(TABLE, request.param, weight="w")


def test_every_door_gives_the_same_fit(fitted, tmp_path):
    formula, fit = fitted
    TABLE.write_csv(path := tmp_path / "rows.csv")
    found = cli_json("fit", path, "--formula", formula, "--weight", "w", "--save", tmp_path / "m.batten")
    assert found["model"] == fit.kind == "formula" and found["degree"] is None
    assert found["coefficients"] == pytest.approx(fit.coefficients, rel=1e-9)
    assert found["error"]["estimate"] == pytest.approx(fit.error.estimate)
    expected, loaded = fit.predict(TABLE), batten.load(tmp_path / "m.batten")
    assert_allclose(cli_table("predict", tmp_path / "m.batten", path)["prediction"], expected, rtol=1e-9)
    assert loaded.get_params()["formula"] == formula
    assert_allclose(loaded.predict(TABLE), expected, rtol=1e-9)
    for frame in (TABLE, TABLE.to_pandas()):
        model = clone(loaded).fit(frame, frame["y"], frame["w"])
        assert_allclose(model.predict(frame), expected, rtol=1e-8)
        assert model.result_.coefficients == pytest.approx(fit.coefficients, rel=1e-6)


@pytest.mark.parametrize("rows", [True, False])
def test_a_model_file_answers_alike(fitted, rows, tmp_path):
    fit, new = fitted[1], TABLE[:9].with_columns(a=pl.col("a") * 1.5)
    fit.save(tmp_path / "m.batten", rows=rows)
    loaded = batten.load(tmp_path / "m.batten")
    for ask in (
        lambda model: model.predict(new),
        lambda model: model.predict_interval(new, kind="prediction"),
        lambda model: model.predict_interval(new, kind="simultaneous"),
        lambda model: model.gradient(new),
    ):
        assert_allclose(ask(loaded), ask(fit), rtol=1e-12)
    assert loaded.equation("c").splitlines()[-2:] == fit.equation("c").splitlines()[-2:]
    assert loaded.extrapolating(new)[new["a"] > 7].all() and not loaded.extrapolating(TABLE).any()
    loaded.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert ("<h2>Residuals" in page) == rows and "against b" in page


def test_a_fit_can_be_pickled(fitted):
    expected = fitted[1].predict(TABLE)
    assert_allclose(pickle.loads(pickle.dumps(fitted[1])).predict(TABLE), expected, rtol=0)


def test_the_gradient_is_the_slope(fitted):
    fit, new = fitted[1], TABLE[:9]
    up, down = (fit.predict(new.with_columns(a=pl.col("a") + step)) for step in (1e-5, -1e-5))
    assert_allclose(fit.gradient(new)[:, 0], (up - down) / 2e-5, rtol=1e-5, atol=1e-8)


def test_streams_and_dask_give_the_fit_in_memory(fitted, tmp_path, monkeypatch):
    formula, fit = fitted
    frame = pytest.importorskip("dask.dataframe").from_pandas(TABLE.to_pandas(), npartitions=3)
    TABLE.write_csv(path := tmp_path / "rows.csv")
    monkeypatch.setattr(training, "_STREAM_BYTES", 0)
    for data in (path, frame):
        other = batten.fit(data, formula, weight="w")
        assert_allclose(other.predict_interval(TABLE), fit.predict_interval(TABLE), rtol=1e-6)
        assert other.error.estimate == pytest.approx(fit.error.estimate, rel=0.01)
    model = BattenRegressor(formula).fit(frame, frame["y"], frame["w"])
    assert_allclose(model.predict(frame).compute(), fit.predict(TABLE), rtol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ a*site + offset(b)", "log(y) ~ 0 + poly(a, 4) + a:b + I(2*a)"])
@pytest.mark.parametrize("groups", [None, TABLE["lot"]], ids=["rows", "groups"])
def test_the_error_from_two_passes_is_that_of_refitting(formula, groups):
    data, read = training_data(TABLE, "y", TABLE["w"], groups), Formula.read(formula)
    folds, survey = outer_folds(data, None, 0)
    with quiet(batten.RankWarning):
        found = FormulaSpec(Objective(), read).shortcut(data, folds, 0).scores()
    assert_allclose(
        found.losses, refit_scores(FormulaSpec(Objective(), read), data, folds, survey).losses, rtol=1e-9
    )


def test_on_many_rows_splines_are_scored_in_two_passes(monkeypatch):
    data, read = training_data(rows := table(8000), "y", rows["w"]), Formula.read("log(y) ~ s(a) + b + site")
    folds, survey = outer_folds(data, None, 0)
    assert FormulaSpec(Objective(), read).shortcut(data, folds, 0).scores() is None
    monkeypatch.setattr("batten.selection.given._MANY_ROWS", 8000)
    refitted = refit_scores(FormulaSpec(Objective(), read), data, folds, survey)
    assert_allclose(
        FormulaSpec(Objective(), read).shortcut(data, folds, 0).scores().losses, refitted.losses, rtol=1e-3
    )


def test_a_level_that_one_row_holds_still_gets_an_error():
    frame = TABLE.with_columns(site=pl.when(pl.int_range(240) == 0).then(pl.lit("west")).otherwise("site"))
    assert 0.8 < batten.fit(frame, "y ~ a + site").error.estimate / TABLE["y"].std() < 1


def test_compare_and_assess():
    models = {
        text: BattenRegressor(text) for text in ("y ~ a", "log(y) ~ s(a) + b + site + dose", "y ~ a + b")
    }
    found = batten.compare(models, TABLE, TABLE["y"])
    assert found.best == "log(y) ~ s(a) + b + site + dose" and found.table["tied"].sum() == 1
    own = batten.fit(TABLE, "y ~ a + b").error
    assert batten.assess(models["y ~ a + b"], TABLE, TABLE["y"]).estimate == pytest.approx(own.estimate)


@pytest.mark.parametrize(
    "formula", ["density ~ s(log(concentration))", "log(density) ~ poly(log(concentration), 2)"]
)
def test_inverse_predict(formula):
    fit, x = batten.fit(EXAMPLES / "dnase.csv", formula), np.array([0.3, 1.0, 4.0])
    readings = fit.predict({"concentration": x})
    found, limits = fit.inverse_predict(readings, return_interval=True)
    assert_allclose(found, x)
    assert_allclose(fit.predict_interval({"concentration": limits[:, 0]}, kind="prediction")[:, 1], readings)


def test_groups_make_the_errors_clustered():
    found = batten.fit(TABLE, "y ~ a + b", group="lot").to_dict()
    same = batten.LinearRegression().fit(TABLE[["a", "b"]], TABLE["y"], groups=TABLE["lot"])
    assert found["covariance"] == "cluster"
    assert_allclose(list(found["standard_errors"].values()), same.coef_se_)


def test_a_series_gets_errors_that_allow_for_it():
    found = batten.fit(TABLE.reverse(), "y ~ day", cv="blocked").standard_errors["day"]
    assert found == pytest.approx(
        batten.LinearRegression(covariance="HAC").fit(TABLE[["day"]], TABLE["y"]).coef_se_[0]
    )


def test_only_the_formula_s_columns_are_read():
    frame = TABLE.with_columns(b=pl.when(pl.col("b") > 0).then("b"), id=pl.int_range(240))
    assert batten.fit(frame, "y ~ a").to_dict()["rows_used"] == 240
    assert batten.fit(frame, "y ~ 1").intercept == pytest.approx(TABLE["y"].mean())
    assert BattenRegressor("y ~ a").fit(frame, frame["y"]).n_features_in_ == frame.width
    assert list(batten.fit(frame, "y ~ . - b - ill - site - day", weight="w", group="lot").coefficients) == [
        "a",
        "dose",
    ]
    assert list(batten.fit(TABLE, "y ~ .^2 + log(w)", features="a,b").coefficients) == [
        "a",
        "b",
        "log(w)",
        "a*b",
    ]
    assert batten.fit(TABLE.rename({"y": "y~"})[["a", "y~"]], "y~", degree=1).kind == "polynomial"


def test_levels_that_are_numbers_go_by_value():
    fit = batten.fit(TABLE, "y ~ C(dose)")
    assert list(fit.coefficients) == ["dose[5]", "dose[10]"] and "compared with '2'" in str(fit.summary())
    shuffled = TABLE.to_pandas().sample(frac=1, random_state=0)
    found = BattenRegressor("y ~ C(dose)").fit(shuffled, shuffled["y"]).result_.coefficients
    assert found == pytest.approx(fit.coefficients)
    X = TABLE[["a", "dose"]].to_numpy()
    assert_allclose(BattenRegressor("y ~ C(x1)").fit(X, TABLE["y"]).predict(X), fit.predict(TABLE))


@pytest.mark.parametrize("ordered", [True, False])
def test_a_categorical_keeps_its_declared_order(ordered):
    orders = {"site": ["west", "south", "north", "east"], "dose": ["10", "2", "5"]}
    enums = TABLE.cast({"dose": int}).cast({"dose": str}).cast({k: pl.Enum(v) for k, v in orders.items()})
    frame, formula = enums.to_pandas(), "y ~ site + dose"
    for name, levels in orders.items():
        frame[name] = frame[name].cat.set_categories(levels, ordered=ordered)
    for rows in (enums, frame, pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)):
        for fit in (batten.fit(rows, formula), BattenRegressor(formula).fit(rows, rows["y"]).result_):
            assert list(fit.coefficients) == ["site[north]", "site[east]", "dose[2]", "dose[5]"]


def test_classes_give_a_classifier(tmp_path):
    fit = batten.fit(TABLE, "ill ~ a + b + site")
    X = TABLE[["a", "b", "site"]]
    same = batten.PolynomialClassifier(1, alpha=0).fit(X, TABLE["ill"])
    assert fit.kind == "classifier" and fit.error.metric == "error_rate"
    assert_allclose(fit.predict_proba(TABLE), same.predict_proba(X), atol=1e-6)
    assert_allclose(list(fit.standard_errors.values()), same.coef_se_[0], rtol=1e-4)
    model = BattenClassifier("ill ~ a + b + site").fit(TABLE, TABLE["ill"])
    model.save(tmp_path / "m.batten")
    assert_allclose(batten.load(tmp_path / "m.batten").predict_proba(TABLE), fit.predict_proba(TABLE))
    numbers = TABLE.cast({"ill": pl.Int8})
    assert [batten.fit(numbers, "ill ~ a", model=m).kind for m in ("auto", "linear")] == [
        "classifier",
        "formula",
    ]


def test_one_formula_for_each_group():
    found = cli_json("fit", EXAMPLES / "whiteside.csv", "--target", "gas ~ temperature", "--by", "insulation")
    slopes = {level: group["coefficients"]["temperature"] for level, group in found["groups"].items()}
    assert slopes["after"] - slopes["before"] == pytest.approx(0.115304, abs=5e-7)


def test_a_value_outside_the_domain_is_found_in_the_source(tmp_path):
    (path := tmp_path / "rows.csv").write_text("x,y\n1,2\n2,\n3,5\n0,1\n4,-7\n")
    assert f"at line 5 of {path}, where column 'x' is 0" in " ".join(
        cli_error("fit", path, "--formula", "y ~ log(x)").split()
    )
    with pytest.raises(InputError, match="at row 4, where column 'y' is -7"):
        batten.fit(pl.read_csv(path), "log(y) ~ s(x)")


def test_a_new_row_outside_the_domain_has_no_prediction(tmp_path):
    cli("fit", EXAMPLES / "mammals.csv", "--formula", "log(brain_g) ~ log(body_kg)", "--save", tmp_path / "m")
    (path := tmp_path / "new.csv").write_text("body_kg\n1\n-1\n")
    assert cli_table("predict", tmp_path / "m", path)["prediction"].to_list() == [
        pytest.approx(8.455, abs=5e-4),
        None,
    ]
    with pytest.warns(batten.BattenWarning, match="not defined in 1"):
        assert np.isnan(batten.load(tmp_path / "m").result_.predict(path)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a", {"degree": 2}, "does not apply to a formula"),
        ("y ~ a", {"model": "local"}, "spells out the model"),
        ("y ~ a", {"intercept": False}, r"0 \+"),
        ("y ~ a", {"features": ["b"]}, "what a dot stands for"),
        ("y ~ a", {"formula": "y ~ b"}, "Give one"),
        ("b", {"formula": "y ~ a"}, "predicts 'y', not 'b'"),
        ("y", {"model": "formula"}, "is missing"),
        ("y ~ C(dose) + a:dose", {}, "copy the column"),
        ("y ~ Site", {}, "Did you mean 'site'"),
        ("log(site) ~ a", {}, "holds text"),
    ],
)
def test_settings_that_do_not_go_with_a_formula(formula, options, message):
    with pytest.raises(InputError, match=message):
        batten.fit(TABLE, formula, **options)


def test_each_term_is_drawn_with_its_band_and_partial_residuals():
    fit = batten.fit(TABLE, "log(y) ~ s(a) + b + site*C(dose)")
    axes = fit.plot(kind="terms")
    assert [ax.get_title("left") for ax in axes] == ["s(a)", "b", "site:dose"]
    residuals, slope = np.log(TABLE["y"] / fit.predict(TABLE)).to_numpy(), fit.coefficients["b"]
    x, y = axes[1].collections[0].get_offsets().T
    assert_allclose(y, np.log(TABLE["y"]).mean() + slope * (x - x.mean()) + residuals, atol=1e-8)


def test_the_band_of_one_term_is_the_confidence_band():
    fit = batten.fit(example("mammals"), "log(brain_g) ~ log(body_kg)")
    ax = fit.plot(kind="terms")
    x, y = ax.collections[1].get_paths()[0].vertices.T
    assert np.abs(np.log(fit.predict_interval({"body_kg": x})) - y[:, None]).min(axis=1).max() < 1e-9
    ax = fit.plot()
    assert ax.get_xscale() == ax.get_yscale() == "log"


@pytest.mark.parametrize(
    ("old", "new"), [('"sin"', '"load"'), ('"log"', '"eval"'), ('"degree": 3', '"degree": 4')]
)
def test_a_model_file_with_other_terms_is_refused(old, new, tmp_path):
    batten.fit(TABLE, FORMULAS[0]).save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as source, zipfile.ZipFile(tmp_path / "changed", "w") as changed:
        for name in source.namelist():
            content = source.read(name)
            changed.writestr(
                name, content.replace(old.encode(), new.encode()) if name.endswith(".json") else content
            )
    with pytest.raises(batten.ModelFileError):
        batten.load(tmp_path / "changed")


@pytest.mark.parametrize("formula", ["y ~ poly(a, 3)*site + a:b + b", "y ~ s(a, by=site) + b"])
def test_units_shifts_and_row_order_change_nothing(formula):
    moved = TABLE.with_columns(
        a=1e9 + 1024 * pl.col("a"), b=pl.col("b") * 1e-9, y=pl.col("y") * 1e6, w=pl.col("w") * 8
    )
    plain, other = batten.fit(TABLE, formula, weight="w"), batten.fit(moved.reverse(), formula, weight="w")
    expected = plain.predict_interval(TABLE, kind="prediction")
    assert_allclose(other.predict_interval(moved, kind="prediction") / 1e6, expected, rtol=0, atol=1e-5)
