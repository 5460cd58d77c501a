"""Tables as they come: gaps, rare levels, names, leaks, copies, and targets that cannot be negative."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.utils import get_tags

import batten
from batten.data.files import source
from batten.rows import Chunk
from batten.selection.copies import originals
from tests.present import engines
from tests.support import cli, cli_json, cli_table, quiet

N = 400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def holed(values, share, rng):
    return np.where(rng.random(len(values)) < share, None if values.dtype.kind == "U" else np.nan, values)


def said(fit):
    return " ".join(repr(fit).split())


def width(fit, rows):
    return np.diff(fit.predict_interval(rows, kind="prediction"))[:, 0]


def test_an_idle_column_with_gaps_costs_no_rows(rng):
    x = rng.uniform(0, 10, N)
    y = 2 * x + rng.normal(0, 3, N)
    data = {"x": x, "junk": np.where(y < 7, rng.normal(size=N), np.nan), "y": y}
    with pytest.warns(batten.BattenWarning, match="gaps in 'junk' give y away.*exclude=\"junk\""):
        fit = batten.fit(data, "y")
    others = (
        batten.fit(data, "y", gaps="drop"),
        batten.fit(data, "y ~ x"),
        batten.fit(data, "y", exclude=["junk"]),
    )
    for own in (fit, *others):
        assert own.provenance["rows"] == N and own.coefficients == pytest.approx({"x": 2}, abs=0.1)
        assert own.predict({"x": [5.0]}) == own.predict({"x": [5.0], "junk": [None]})


def test_a_sparse_column_leaves_the_curve_alone(rng):
    x = rng.uniform(0, 10, N)
    z, y = np.where(x < 1, rng.normal(size=N), np.nan), 10 * x / (3 + x) + rng.normal(0, 0.2, N)
    assert batten.fit({"x": x, "z": z, "y": y}, "y").predict({"x": [9]}) == pytest.approx(7.5, abs=0.1)


def test_a_gap_is_filled_from_a_correlated_input_without_bias(rng):
    slopes, covered = [], []
    for _ in range(12):
        a = rng.normal(size=N)
        b = 0.7 * a + 0.714 * rng.normal(size=N)
        data = {"a": a, "b": holed(b, 0.3, rng), "y": a + 2 * b + rng.normal(size=N)}
        with quiet():
            fit = batten.fit(data, "y", model="equation")
        slopes.append([fit.coefficients[name] for name in "ab"])
        low, high = fit.predict_interval(data, kind="prediction").T
        covered.extend(((low <= data["y"]) & (data["y"] <= high))[np.isnan(data["b"])])
    assert_allclose(np.mean(slopes, axis=0), [1, 2], atol=0.06)
    assert 0.93 < np.mean(covered) < 0.975 and "where b is missing, use" in fit.equation()
    complete, filled = width(fit, {"a": [0, 0], "b": [0, None]})
    assert filled / complete == pytest.approx(np.sqrt(1 + 4 * 0.51), rel=0.15)


def test_a_fill_at_the_foot_of_a_bend_does_not_lift_the_curve(rng):
    x = rng.uniform(-1, 1, N)
    fit = batten.fit({"x": holed(x, 0.3, rng), "y": 9 + 3 * x**2 + rng.normal(size=N)}, "y", model="equation")
    assert fit.predict({"x": [0, 1, None]}) == pytest.approx([9, 12, 10], abs=0.25)


def test_gaps_do_not_blur_an_exact_law(rng):
    a, b = rng.uniform(1, 5, (2, 200))
    fit = batten.fit({"a": holed(a, 0.15, rng), "b": holed(b, 0.15, rng), "y": 3 * a * b}, "y")
    assert_allclose(fit.predict({"a": a, "b": b}), 3 * a * b, rtol=1e-9)


def test_dropping_gaps_goes_by_the_models_own_inputs(rng):
    x = rng.uniform(0, 10, N)
    data = {"x": holed(x, 0.1, rng), "idle": holed(rng.normal(size=N), 0.5, rng), "y": x + rng.normal(size=N)}
    fit = batten.fit(data, "y", gaps="drop")
    assert fit.provenance["rows"] == np.isfinite(data["x"]).sum()
    with pytest.warns(batten.BattenWarning, match="no prediction: x is missing in 1"):
        assert np.isnan(fit.predict({"x": [1.0, None]})).tolist() == [False, True]


@pytest.fixture(scope="module")
def untidy():
    """A fit with every kind of fill, and new rows with gaps and unseen levels. No row is complete."""
    rng = np.random.default_rng(1)
    a, shop, kind = rng.normal(size=900), rng.integers(130, size=900), rng.choice(["car", "bus", "van"], 900)
    size, b, unknown = np.exp(a + rng.normal(0, 0.5, 900)), rng.normal(size=900), rng.random(900) < 0.3
    kind = np.r_[["cab", "gig", "ute"], kind[3:]]
    y = (
        a
        + np.log(size)
        + b
        + 2 * unknown
        + (kind == "bus")
        + rng.normal(size=130)[shop]
        + rng.normal(0, 1, 900)
    )
    columns = {"a": a, "size": holed(size, 0.2, rng), "b": np.where(unknown, np.nan, b)}
    columns |= {"kind": holed(kind, 0.1, rng).tolist(), "shop": [f"s{j}" for j in shop]}
    frame = pl.DataFrame(columns | {"idle": np.where(unknown, rng.normal(size=900), np.nan), "y": y - 9})
    new = frame[:14].drop("y").with_columns(pl.Series("shop", ["new", None, *columns["shop"][2:14]]))
    new = new.with_columns(new["kind"].scatter(5, "tram"), new["a"].scatter(6, np.nan))
    with quiet():
        fit = batten.fit(frame, "y", model="equation", cv=2)
        return frame, fit, new, fit.predict(new)


def test_the_summary_says_what_was_filled_and_pooled(untidy):
    frame, fit, *_ = untidy
    assert fit.provenance["rows"] == 900 and len(fit.to_frame("row").drop_nulls("size")) < 800
    for words in (
        "where size is missing, use exp(",
        "b_missing[yes]",
        "kind[other] stands for",
        "shop_effect",
    ):
        assert words in fit.equation()
    assert "A gap counts as a level in kind" in said(fit) and "levels of shop (130) were shrunk" in said(fit)
    assert fit.to_dict()["features"] == frame.columns[:-1]


@pytest.mark.parametrize("engine", ["python", "c", "javascript", "sqlite", "duckdb", "excel"])
def test_exports_fill_as_predict_does(untidy, engine):
    _, fit, new, expected = untidy
    with quiet():
        code = fit.equation("sql" if engine in ("sqlite", "duckdb") else engine)
    if engine == "excel":
        found = engines.spreadsheet([(code, new.fill_nan(None))])[0].astype(float)
    else:
        found = getattr(engines, engine)(code, new if engine in ("python", "c") else new.fill_nan(None))
    assert_allclose(found, expected, rtol=1e-10)


def test_postgresql_fills_as_predict_does(untidy):
    """A gap may be NULL or NaN there."""
    _, fit, new, expected = untidy
    with engines.postgresql() as run, quiet():
        for dialect, rows in (("postgresql", new), ("postgresql", new.fill_nan(None)), ("sql", new)):
            assert_allclose(run(fit.equation(dialect), rows), expected, rtol=1e-10)


def test_postgresql_fills_dates_booleans_and_numbered_labels(rng):
    day, on, code = rng.integers(900, size=N), rng.random(N) < 0.5, rng.integers(4, size=N)
    columns = {"when": pl.Series(day).cast(pl.Date), "on": pl.Series(on), "zip": pl.Series(10001 + 7 * code)}
    frame = pl.DataFrame({name: own.scatter(rng.integers(N, size=50), None) for name, own in columns.items()})
    new = frame[:40].with_columns(frame["zip"][:40].scatter(0, 99999))
    with engines.postgresql() as run, quiet():
        y = day / 100 + 3 * on + code**3 % 5 + rng.normal(size=N)
        fit = batten.fit(frame.with_columns(y=y), "y", model="equation")
        assert {"when", "on[true]", "zip[10008]"} <= fit.coefficients.keys()
        assert_allclose(run(fit.equation("postgresql"), new), fit.predict(new), rtol=1e-10)


def test_an_empty_target_is_named():
    with pytest.raises(batten.InputError, match="The target 'y' is empty in all 9 rows"):
        batten.fit({"x": np.arange(9.0), "y": np.full(9, np.nan)}, "y")


def test_model_files_pickles_and_the_command_fill_alike(untidy, tmp_path):
    _, fit, new, expected = untidy
    fit.save(tmp_path / "m")
    new.drop("idle").write_csv(tmp_path / "new.csv")
    with quiet():
        for loaded in (batten.load(tmp_path / "m"), pickle.loads(pickle.dumps(fit))):
            assert_allclose(loaded.predict(new.drop("idle")), expected)
            assert_allclose(width(loaded, new), width(fit, new))
    written = cli_table("predict", tmp_path / "m", tmp_path / "new.csv", "--interval", 0.95)
    assert_allclose(written["prediction"], expected)
    assert written["extrapolating"][[0, 1, 5, 6]].all() and not written["extrapolating"].all()


def test_a_saved_model_keeps_nothing_of_an_idle_column(rng, tmp_path):
    x = rng.normal(size=N)
    data = {"x": holed(x, 0.1, rng), "town": holed(rng.choice(["Ayr", "Ely"], N), 0.1, rng), "y": 3 * x}
    fit = batten.fit(data | {"name": [f"Doe{j % 150}" for j in range(N)]}, "y", model="equation", cv=2)
    assert not any(word in pickle.dumps(fit) for word in (b"Ayr", b"Doe"))


def test_an_unseen_level_gets_the_shrunken_mean(rng):
    site = rng.integers(6, size=N)
    fit = batten.fit({"site": [f"s{j}" for j in site], "y": 20 + 2.0 * site + rng.normal(size=N)}, "y")
    new = {"site": ["s2", "elsewhere"]}
    with pytest.warns(batten.BattenWarning, match="site has a level that the fit never saw in 1"):
        assert fit.predict(new) == pytest.approx([24, 25], abs=0.3)
    with quiet():
        assert width(fit, new) == pytest.approx([3.92, 3.92 * np.sqrt(1 + 35 / 3)], rel=0.15)
    assert fit.extrapolating(new).tolist() == [False, True]


def test_thousands_of_levels(rng):
    level, x, effects = rng.integers(3000, size=12_000), rng.normal(size=12_000), rng.normal(0, 2, 3000)
    frame = pl.DataFrame(
        {"x": x, "firm": [f"f{j}" for j in level], "y": x + effects[level] + rng.normal(size=12_000)}
    )
    fit = batten.fit(frame[:10_000], "y", model="equation", cv=2)
    with quiet():
        assert np.std(fit.predict(frame[10_000:]) - frame["y"][10_000:].to_numpy()) < 1.3
        assert 1.2 < fit.error.estimate < 1.6


@pytest.mark.parametrize("way", ["file", "dask"])
def test_streams_fill_as_memory_does(untidy, way, tmp_path, monkeypatch):
    frame, _, new, expected = untidy
    frame.write_parquet(data := tmp_path / "d.parquet")
    monkeypatch.setenv("BATTEN_MEMORY_MB", "0.1")
    monkeypatch.setattr(source, "_BATCH_CELLS", 2000)
    if way == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(frame.to_pandas(), npartitions=3)
    with quiet():
        fit = batten.fit(data, "y", model="equation", cv=2)
        assert_allclose(fit.predict(new), expected, rtol=1e-8)
        assert fit.error.estimate < fit.error.baseline


def test_the_estimators_take_gaps_and_say_so(rng):
    X = rng.normal(size=(200, 3))
    y, gappy = X[:, 0] + X[:, 1], np.where(rng.random(X.shape) < 0.1, np.nan, X)
    frame = pd.DataFrame(gappy, columns=list("abc")).assign(kind=holed(rng.choice(["p", "q"], 200), 0.1, rng))
    for model, target in ((batten.BattenRegressor(), y), (batten.BattenClassifier(), y > 0)):
        for rows in (gappy, frame):
            with quiet():
                assert model.fit(rows, target).score(rows, target) > 0.8
            assert get_tags(model).input_tags.allow_nan and model.n_features_in_ == rows.shape[1]
    named = batten.BattenRegressor(degree=2)
    assert not get_tags(named).input_tags.allow_nan
    with pytest.raises(batten.InputError, match="NaN at row"):
        named.fit(gappy, y)


def test_groups_fill_too(rng):
    x = rng.uniform(0, 10, 120)
    data = {"x": holed(x, 0.1, rng), "g": ["a", "b"] * 60, "y": x * ([1, 2] * 60) + rng.normal(size=120) + 9}
    with quiet():
        assert np.isfinite(batten.fit(data, "y", by="g", model="equation").predict(data)).all()


def test_a_curve_beside_idle_columns_is_inverted(rng):
    x = rng.uniform(1, 10, 60)
    data = {
        "idle": rng.normal(size=60),
        "tag": ["p", "q"] * 30,
        "x": x,
        "y": 1 + 2 * x + rng.normal(0, 0.01, 60),
    }
    fit = batten.fit(data, "y", model="equation")
    assert_allclose([fit.invert([11]).estimate, fit.inverse_predict([11], True)[0]], 5, atol=0.01)


def test_postal_codes_are_a_category(rng):
    level = rng.integers(5, size=100)
    data = {
        "zip": np.array([10001, 30301, 60601, 73301, 94105])[level],
        "y": level**3 % 7 + rng.normal(0, 0.1, 100),
    }
    assert "zip[30301]" in batten.fit(data, "y").coefficients


@pytest.mark.parametrize(
    "diameters", [np.arange(60) * 7 % 60 + 1, np.arange(60) * 37 % 199 + 20, np.arange(60) % 12]
)
def test_a_column_that_predicts_is_no_identifier(diameters, rng):
    length = rng.uniform(0, 50, 60)
    data = {"pipe ID": diameters, "length": length, "y": 2 * diameters + length + rng.normal(size=60)}
    assert batten.fit(data, "y").coefficients == pytest.approx({"pipe ID": 2, "length": 1}, abs=0.1)


def test_names_and_row_numbers_are_left_out_with_one_notice(rng):
    x = rng.normal(size=50)
    data = {"x": x, "y": x + rng.normal(size=50), "name": [f"n{j}" for j in range(50)]}
    sorted_by_target = (
        pl.DataFrame(data).sort("y").with_row_index("id").with_columns(rownames=pl.col("id") + 1)
    )
    with quiet():
        (note,) = batten.fit(sorted_by_target, "y").provenance["notes"]
    assert note.startswith("id, name, rownames were left out")


def test_levels_of_numbers_and_words_are_a_category(rng):
    cards = np.array(["2", "3", "4", "5", "6", "J", "K"])[rng.integers(7, size=100)]
    assert (
        "card[J]"
        in batten.fit({"card": cards, "y": (cards == "J") + rng.normal(0, 0.1, 100)}, "y").coefficients
    )


def test_a_word_that_recurs_among_few_numbers_is_a_level(rng):
    quarter = np.array(["1", "2", "3", "4"] * 30 + ["1OT"] * 4)
    data = {"quarter": quarter, "y": (quarter == "2") + rng.normal(0, 0.1, 124)}
    assert "quarter[1OT]" in batten.fit(data, "y", model="equation").coefficients


def test_an_id_that_ends_a_name_is_a_label_unless_it_ends_a_word(rng):
    child, acid = rng.integers(6, size=(2, 120))
    data = {"childid": child, "acid": acid, "y": child**3 % 7 + acid + rng.normal(0, 0.1, 120)}
    assert {"childid[3]", "acid"} <= batten.fit(data, "y", model="equation").coefficients.keys()


@pytest.mark.parametrize("cuts", [[65], [40, 65]])
def test_classes_that_one_input_separates_get_that_rule_alone(cuts, rng):
    age = rng.integers(20, 90, 300)
    data = {"age": age, "a": rng.normal(size=300), "b": rng.normal(size=300)}
    with quiet():
        fit = batten.fit(data | {"band": np.array(list("pqr"))[np.digitize(age, cuts)]}, "band")
    ages = np.arange(20, 90)
    assert fit.predict({"age": ages}).tolist() == ["pqr"[j] for j in np.digitize(ages, cuts)]
    assert "These terms separate classes" in said(fit)


def test_many_weak_inputs_on_few_rows_get_a_ridge(rng):
    ability = rng.normal(size=(2070, 1))
    frame = pl.DataFrame(ability + 3 * rng.normal(size=(2070, 30))).with_columns(
        y=ability[:, 0] + rng.normal(0, 0.5, 2070)
    )
    with quiet():
        fit = batten.fit(frame[:70], "y")
    assert said(fit).startswith("Ridge regression")
    assert np.std(fit.predict(frame[70:]) - frame["y"][70:].to_numpy()) < 0.8 * frame["y"].std()


def test_gaps_and_inputs_that_give_a_class_away_are_named(rng, tmp_path):
    age, kids = rng.normal(size=(2, 200))
    works = age - kids + rng.normal(size=200) > 0
    leaks = {
        "hours": works * rng.uniform(5, 50, 200),
        "wage": np.where(works, rng.uniform(5, 9, 200), np.nan),
    }
    pl.DataFrame({"age": age, "kids": kids, **leaks, "works": works}).write_csv(path := tmp_path / "d.csv")
    with quiet():
        fit = batten.fit(path, "works", model="equation")
    assert len(fit.classes) == 2 and "'hours' and the gaps in 'wage' give works away" in said(fit)
    words = "fit", path, "--target", "works", "--model", "equation", "--cv", 2
    assert "--exclude hours,wage" in cli(*words).stderr
    assert 0.1 < cli_json(*words, "--exclude", "hours,wage")["error"]["estimate"] < 0.3


def test_a_copy_of_the_target_is_named_and_a_law_is_not(rng):
    a, b, c = rng.uniform(1, 5, (3, 100))
    price = a + b + rng.normal(size=100) + 9
    with pytest.warns(batten.BattenWarning, match="'taxed' gives price away"):
        batten.fit(
            {"a": a, "b": b, "taxed": np.round(1.2 * price, 2), "price": price}, "price", model="equation"
        )
    assert batten.fit({"a": a, "b": b, "c": c, "y": 2 * a}, "y").coefficients == pytest.approx({"a": 2})


@pytest.mark.parametrize("rows", [45, 60])
def test_a_table_pasted_twice_has_the_error_of_one(rows, rng):
    x = rng.uniform(0, 10, 30)
    once = pl.DataFrame({"x": x, "z": rng.normal(size=30), "y": 2 + 3 * x + rng.normal(size=30)})
    single, double = batten.fit(once, "y"), batten.fit(pl.concat([once, once])[:rows], "y")
    assert double.coefficients == pytest.approx(single.coefficients, rel=1e-12 if rows == 60 else 0.02)
    assert double.error.estimate == pytest.approx(single.error.estimate, rel=1e-12 if rows == 60 else 0.15)


def test_natural_ties_are_no_copies(rng):
    X, x = rng.integers(5, size=(500, 4)) * 1.0, np.round(rng.normal(size=(300, 1)), 1)
    for inputs, y in ((X, X.sum(axis=1) + rng.integers(2, size=500)), (X, X[:, 0] > 1), (x, x[:, 0] > 0)):
        assert originals(Chunk(inputs, 1.0 * y[:, None])) is None


@pytest.mark.parametrize("settings", [{}, {"loss": "robust"}])
def test_no_prediction_or_limit_is_negative_where_the_target_cannot_be(settings, rng):
    X = rng.normal(size=(600, 3))
    frame = pl.DataFrame(X).with_columns(y=np.maximum(X @ [1, 1, 0.5] + rng.normal(size=600) + 1, 0))
    with quiet():
        fit = batten.fit(frame[:300], "y", model="equation", **settings)
        limits = [fit.predict_interval(frame, kind=kind) for kind in ("prediction", "confidence")]
    assert fit.predict(2 * X).min() >= 0 and np.min(limits) >= 0
    assert_allclose(engines.python(fit.equation("python"), frame[:, :3]), fit.predict(frame))


def test_a_formula_in_logarithms_gives_the_factor_to_the_mean(rng):
    x = rng.normal(size=5000)
    fit = batten.fit({"x": x, "y": np.exp(x + rng.normal(size=5000))}, "log(y) ~ x")
    factor = said(fit).partition("median of y, not its mean. For the mean, multiply them by ")[2][:5]
    assert float(factor) == pytest.approx(np.exp(0.5), rel=0.05)
