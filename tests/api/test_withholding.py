"""A model is not its data: no file, pickle or report gives the rows away, and the model works without them."""

import base64
import copy
import io
import pickle
import re

import joblib
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import batten
from batten.api.using import result_of
from batten.present.export import FORMATS
from tests.support import EXAMPLES, FIXTURES, cli, cli_error, example

pytestmark = pytest.mark.filterwarnings("ignore::batten.BattenWarning")


def staff(n=121, seed=0):
    rng = np.random.default_rng(seed)
    age, hours = rng.uniform(20, 65, n), rng.uniform(10, 50, n)
    salary = 20_000 + 900 * age + rng.normal(0, 60, n) * age
    return pl.DataFrame(
        {
            "age": age,
            "hours": hours,
            "salary": salary,
            "number": rng.integers(10**8, 10**9, n).astype(float),
            "town": rng.choice(["Aberdour", "Brechin", "Crieff"], n),
            "born": np.datetime64("1961-05-17") + rng.integers(0, 9000, n),
            "w": 1000 / age**2 * rng.uniform(0.9, 1.1, n),
            "team": rng.integers(10**6, 10**7, 20)[np.arange(n) % 20],
            "site": np.array(["north", "south"])[np.arange(n) % 2],
            "visits": rng.poisson(age / 8),
            "senior": age + rng.normal(0, 8, n) > 45,
            "wavy": 50 + 9 * np.sin(age / 3) + rng.normal(size=n),
        }
    )


STAFF = staff()
IDLE = ["age", "number", "town", "born"]
CASES = {
    "search": ("salary", {"features": IDLE}),
    "weighted search": ("salary", {"features": IDLE, "weight": "w"}),
    "grouped search": ("salary", {"features": ["age", "number"], "group": "team"}),
    "constant": ("salary", {"features": ["number", "hours"], "model": "polynomial"}),
    "equation": ("salary", {"features": IDLE, "model": "equation"}),
    "smooth": ("wavy", {"features": ["age", "hours"], "model": "smooth"}),
    "accurate": ("wavy", {"features": ["age"], "prefer": "accurate"}),
    "curve": ("salary", {"features": ["age"], "curve": "a*age^b", "weight": "w"}),
    "cluster": ("salary", {"features": ["age", "hours"], "degree": 2, "group": "team", "weight": "w"}),
    "ridge": ("salary", {"features": ["age", "hours"], "model": "linear", "alpha": 1.0}),
    "series": ("salary ~ age", {"cv": "blocked"}),
    "formula": ("log(salary) ~ age * site + hours", {"group": "team"}),
    "robust": ("salary", {"features": ["age", "hours"], "loss": "robust"}),
    "quantile": ("salary ~ age", {"quantile": 0.8}),
    "minimax": ("salary ~ age", {"loss": "minimax"}),
    "poisson": ("visits ~ age", {"loss": "poisson", "group": "team"}),
    "binomial": ("senior ~ age", {"loss": "binomial"}),
    "classes": ("senior", {"features": ["age", "hours"]}),
    "perceptron": ("senior", {"features": ["age", "hours"], "solver": "pocket", "degree": 1}),
}


def numbers_in(content):
    """Every number that the bytes hold, as text or as a float at any offset."""
    found = [np.array(re.findall(rb"-?\d+\.?\d*(?:e[-+]?\d+)?", content), float)]
    for order in "<>":  # pickles hold their scalars big end first
        for start in range(8):
            found.append(np.frombuffer(content, f"{order}f8", (len(content) - start) // 8, start))
    with np.errstate(all="ignore"):
        found = np.concatenate(found)
        return np.sort(found[np.isfinite(found)])


def readable(values, content):
    numbers, values = numbers_in(content), np.asarray(values, float)
    return values[
        np.searchsorted(numbers, values * (1 - 1e-13)) < np.searchsorted(numbers, values * (1 + 1e-13))
    ]


def assert_holds_no_rows(content, used=("age", "hours")):
    """The least and greatest value of an input in use remain."""
    for name in ("salary", "wavy", "number", "w", "team", "age", "hours"):
        values = np.unique(STAFF[name])
        assert not len(readable(values[1:-1] if name in used else values, content)), name
    assert not re.search(rb"Aberdour|Brechin|Crieff|1961", re.sub(rb"[\d.]{5,}|[0-9a-f]{64}", b"", content))


def answers(fit, new):
    found = {"predict": fit.predict(new), "extrapolating": fit.extrapolating(new)}
    for kind in ("confidence", "prediction", "simultaneous"):
        for level in (0.8, 0.95):
            try:
                found[kind, level] = fit.predict_interval(new, level, kind)
            except batten.BattenError as error:
                found[kind, level] = str(error)
    return found | {format: fit.equation(format) for format in FORMATS if format not in ("c", "c32")}


def assert_same_answers(ours, theirs):
    for key, expected in theirs.items():
        if np.asarray(expected).dtype.kind == "f":
            assert_allclose(ours[key], expected, rtol=1e-9, err_msg=str(key))
        else:
            assert_array_equal(ours[key], expected, err_msg=str(key))


@pytest.mark.parametrize("case", CASES)
def test_a_file_or_a_pickle_holds_no_rows_and_answers_alike(tmp_path, case):
    target, options = CASES[case]
    fit = batten.fit(STAFF, target, **options)
    new = staff(40, 1).drop("w").with_columns(pl.col("number") * 1.5, pl.col("age") * 1.05)
    pickled, expected = pickle.dumps(fit), answers(fit, new)
    fit.save(tmp_path / "m")
    for content in (pickled, (tmp_path / "m").read_bytes()):
        assert_holds_no_rows(content, ("age",) if case == "constant" else ("age", "hours"))
    for other in (pickle.loads(pickled), batten.load(tmp_path / "m")):
        assert_same_answers(answers(other, new), expected)
        assert other.error == fit.error and repr(other.summary()) == repr(fit.summary())
        assert other.equation("c") and other.equation("c32")
    other.report(tmp_path / "r.html")
    assert "<img" in (tmp_path / "r.html").read_text()


def test_what_needs_rows_says_how_to_supply_them():
    fit = batten.fit(STAFF, "salary ~ age", weight="w")
    other = pickle.loads(pickle.dumps(fit))
    readings = [45_000, 60_000]
    assert_allclose(other.inverse_predict(readings, True)[1], fit.inverse_predict(readings, True)[1])
    assert_allclose(other.invert(readings).upper, fit.invert(readings).upper)
    for question, remedy in [
        (other.recovery, "rows=True"),
        (lambda: other.plot(kind="residuals"), "X= and y="),
        (lambda: other.to_frame("row"), "data="),
    ]:
        with pytest.raises(batten.InputError, match=remedy):
            question()
    for twin in (copy.copy(fit), copy.deepcopy(fit)):
        assert twin.to_frame("row").equals(fit.to_frame("row"))


@pytest.mark.parametrize("groups", [6, 60, 121])
def test_cluster_tests_need_no_rows(groups):
    data = STAFF.with_columns(team=pl.int_range(pl.len()) % groups)
    fit = batten.fit(data, "salary ~ poly(age, 2) + hours", group="team", weight="w")
    ours, theirs = (model.anova()["p_value"] for model in (pickle.loads(pickle.dumps(fit)), fit))
    assert_allclose(ours, theirs, rtol=1e-8)


def test_the_spread_of_a_constant_holds_no_miss():
    spread = result_of(batten.fit(STAFF, "salary", features=["number"])).spread
    are_rounded = np.allclose(spread.quantiles, spread.quantiles.round(1), rtol=0, atol=1e-12)
    scores = special.ndtri((np.arange(len(STAFF)) + 0.625) / (len(STAFF) + 0.25))
    assert (
        are_rounded or np.corrcoef(spread.quantiles, scores)[0, 1] > 1 - 1e-12
    )  # or the normal distribution's


def test_rows_true_keeps_only_the_columns_in_use(tmp_path):
    fit = batten.fit(STAFF, "salary", features=IDLE, group="team", save=str(tmp_path / "m"), rows=True)
    content, other = (tmp_path / "m").read_bytes(), batten.load(tmp_path / "m")
    assert [len(readable(STAFF[name], content)) for name in ("age", "salary", "number", "team")] == [
        121,
        121,
        0,
        0,
    ]
    assert b"Crieff" not in content and repr(other) == repr(fit)
    assert_same_answers(answers(other, STAFF), answers(fit, STAFF))
    assert other.plot(kind="residuals").size and other.to_frame("row").columns[:2] == ["age", "salary"]


def test_the_command_saves_no_rows(tmp_path):
    STAFF.select(*IDLE, "salary", "site").write_csv(data := tmp_path / "d.csv")
    for by in ([], ["--by", "site"]):
        cli("fit", data, "--target", "salary", "--features", ",".join(IDLE), "--save", tmp_path / "m", *by)
        content = (tmp_path / "m").read_bytes()
        assert len(readable(STAFF["age"], content)) <= 4
        assert (
            not len(readable(np.r_[STAFF["salary"], STAFF["number"]], content)) and b"Crieff" not in content
        )
        assert len(cli("predict", tmp_path / "m", data).stdout.splitlines()) == 122
    grouped = batten.fit(STAFF, "salary ~ age", by="site")
    content = pickle.dumps(grouped)
    assert not len(readable(STAFF["salary"], content))
    assert_array_equal(pickle.loads(content).predict(STAFF), grouped.predict(STAFF))


@pytest.mark.parametrize(
    "model",
    [
        batten.LinearRegression(),
        batten.LinearRegression(solver="batch"),
        batten.PolynomialRegression(),
        batten.BattenRegressor(),
        batten.PolynomialClassifier(1, solver=batten.Pocket(50)),
        batten.BattenClassifier(degree=1),
    ],
    ids=repr,
)
def test_estimators_pickle_without_rows(tmp_path, model):
    X, y = STAFF["age", "hours"], STAFF["senior" if "Classifier" in repr(model) else "salary"]
    summary = repr(model.fit(X, y, STAFF["w"]).summary())
    joblib.dump(model, stream := io.BytesIO())
    model.save(tmp_path / "m")
    assert_holds_no_rows(stream.getvalue())
    for other in (joblib.load(io.BytesIO(stream.getvalue())), batten.load(tmp_path / "m")):
        assert_array_equal(other.predict(X), model.predict(X))
        assert other.result_.error == model.result_.error and repr(other.summary()) == summary
    assert len(result_of(model).model.rows) == len(result_of(copy.deepcopy(model)).model.rows) == 121


def test_a_perceptrons_steps_are_not_saved():
    model = batten.PolynomialClassifier(1, solver=batten.Pocket(50)).fit(
        STAFF["age", "hours"], STAFF["senior"]
    )
    path = pickle.loads(pickle.dumps(model)).history_["theta"]
    assert np.isnan(path[:-1]).all() and np.isfinite(model.history_["theta"]).all()


@pytest.mark.parametrize("solver", ["direct", batten.SGD()])
def test_partial_fit_carries_on_from_a_pickle(solver):
    X, y = STAFF["age", "senior"].to_numpy().astype(float), STAFF["salary"].to_numpy()
    model = batten.PolynomialRegression(2, solver=solver).partial_fit(X[:60], y[:60])
    content = pickle.dumps(model)
    assert not len(readable(np.r_[y, np.sort(X[:60, 0])[1:-1]], content))
    ours, theirs = (m.partial_fit(X[60:], y[60:]).predict(X) for m in (pickle.loads(content), model))
    assert_allclose(ours, theirs, rtol=1e-9)


def test_a_local_fit_says_that_it_is_its_rows(tmp_path):
    fit = batten.fit(STAFF, "wavy", features=["age"], span=0.3, group="team")
    with pytest.warns(batten.BattenWarning, match="local fit is its training rows"):
        fit.save(tmp_path / "m")
    assert_array_equal(batten.load(tmp_path / "m").predict(STAFF), fit.predict(STAFF))
    assert not len(readable(STAFF["team"], pickle.dumps(fit)))
    command = "fit", EXAMPLES / "trees.csv", "--target", "volume_ft3", "--span", 0.8, "--save", tmp_path / "m"
    assert "local fit is its training rows" in cli(*command).stderr
    assert "cannot be saved without" in cli_error(*command, "--no-rows")


def marks(page):
    """How many points the page's pictures hold."""
    pictures = [base64.b64decode(data).decode() for data in re.findall(r"base64,([^\"]+)", page)]
    groups = [
        group for svg in pictures for group in re.findall(r'<g id="PathCollection_\d+">.*?</g>', svg, re.S)
    ]
    assert pictures
    return sum(len(re.findall("<use|<path", group)) for group in groups)


@pytest.mark.parametrize(
    "options",
    [
        ["--target", "salary", "--features", "age,number,town"],
        ["--target", "wavy", "--features", "age", "--span", 0.3],
        ["--target", "senior", "--features", "age,hours", "--degree", 1],
        ["--formula", "salary ~ age + hours", "--by", "site"],
    ],
)
def test_a_report_without_rows_shows_none(tmp_path, options):
    STAFF.write_csv(tmp_path / "d.csv")
    cli("fit", tmp_path / "d.csv", *options, "--no-rows", "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert marks(page) == 0
    assert_holds_no_rows(re.sub(r"base64,[^\"]+", "", page).encode(), used=())


def test_a_default_report_shows_the_standards(tmp_path):
    x = np.repeat([0.0, 1, 2, 4, 8], 2)
    data = {"dose": x, "signal": 3 * x + np.random.default_rng(0).normal(0, 0.1, 10)}
    for rows in (None, False):
        batten.fit(data, formula="signal ~ dose", report=str(tmp_path / "r.html"), rows=rows)
        page = (tmp_path / "r.html").read_text()
        assert ("mean reading" in page) == (marks(page) >= 10) == (rows is None)


def test_notes_quote_no_cell(tmp_path):
    rows = [f"{x}{'*' if x == 17.25 else ''},{2 * x + x % 3}" for x in np.arange(30) + 0.25]
    (tmp_path / "d.csv").write_text("\n".join(["x,y", *rows]))
    fit = batten.fit(tmp_path / "d.csv", "y ~ x", save=tmp_path / "m")
    assert "17.25" in repr(fit) and b"17.25" not in (tmp_path / "m").read_bytes()


def test_the_reason_for_a_skipped_group_quotes_no_row(tmp_path):
    data = STAFF.with_columns(age=pl.when(pl.int_range(121) == 4).then(-41.125).otherwise("age"))
    fits = batten.fit(data, "salary ~ log(age)", by="site", report=tmp_path / "r.html", rows=False)
    page = (tmp_path / "r.html").read_text()
    assert "site = north was not fitted" in page and "41.125" not in page
    assert list(pickle.loads(pickle.dumps(fits)).skipped) == ["north"] and b"41.125" not in pickle.dumps(fits)
    assert all("41.125" in twin.skipped["north"] for twin in (fits, copy.copy(fits), copy.deepcopy(fits)))


def test_a_saved_experiment_gives_its_best_setting(tmp_path):
    fit = batten.fit(EXAMPLES / "reaction.csv", example("reaction").columns[-1], save=tmp_path / "m")
    other = batten.load(tmp_path / "m")
    assert other.optimum().at == fit.optimum().at and repr(other.optimum()) == repr(fit.optimum())
    assert_array_equal(other.optimum().stationary.eigenvalues, fit.optimum().stationary.eigenvalues)
    assert other.coded_effects() == fit.coded_effects()
    with pytest.raises(batten.InputError, match="rows=True"):
        other.optimum(level=0.9)


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_file_keeps_its_rows_until_it_is_saved_again(version, tmp_path):
    trees, model = example("trees"), batten.load(FIXTURES / f"format_{version}" / "linear.batten")
    rows = model.result_.to_frame("row").select(trees.columns).rows()
    assert len(rows) == 20 and set(rows) <= set(trees.rows())  # the others had a weight of 0
    for keep in (True, None):
        model.save(tmp_path / "m", rows=keep)
        other = batten.load(tmp_path / "m")
        assert len(result_of(other).model.rows) == (20 if keep else 0)
        assert_allclose(other.predict_interval(trees), model.predict_interval(trees), rtol=1e-12)
