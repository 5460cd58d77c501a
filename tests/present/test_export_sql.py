"""SQL gives what `predict` gives in SQLite, DuckDB and PostgreSQL, and NULL where there is no prediction."""

import random

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from tests.present import engines
from tests.support import example, quiet

NAN = np.nan
FAR = [0.0, 1e-300, 1e-170, 1e-40, 0.3, 5.0, 42.5, 43.6, 700.0, 1e6, 1e25]
FAR += [-x for x in FAR[1:]]


@pytest.fixture(scope="module")
def databases():
    with engines.postgresql() as postgresql:
        yield {"sqlite": engines.sqlite, "duckdb": engines.duckdb, "postgresql": postgresql}


def agree(databases, fit, new):
    with quiet(), np.errstate(all="ignore"):
        expected, code = fit.predict(new), fit.equation("sql")
    expected = np.where(np.isfinite(expected), expected, NAN)
    for name, run in databases.items():
        assert_allclose(run(code, new), expected, rtol=1e-9, atol=1e-250, err_msg=f"{name}: {code}")


def curve(text, truth, **options):
    x = np.linspace(0.5, 9.5, 40)
    with quiet():
        return batten.fit({"x": x, "y": truth(x) * (1 + 0.001 * np.sin(9 * x))}, "y", curve=text, **options)


CURVES = {
    "gaussian": lambda x: 1 + 3 * np.exp(-0.5 * (x - 5) ** 2),
    "a*exp(-(x - m)^2/2)*x/(1 + b*x^2)": lambda x: 1e-30 * np.exp(-0.5 * (x - 1) ** 2) * x / (1 + x**2),
    "a*exp(-(log(x) - m)^2)": lambda x: 2 * np.exp(-((np.log(x) - 1) ** 2)),
    "a/(1 + exp(m - x))": lambda x: 1e-40 / (1 + np.exp(4 - x)),
    "a/(1 + (m/x)^h)": lambda x: 3 / (1 + (4 / x) ** 1.5),
    "a*exp(-m/x)": lambda x: 3 * np.exp(-2 / x),
    "a*x^h": lambda x: 3 * x**2.5,
    "gompertz": lambda x: 3 * np.exp(-np.exp(4 - x)),
}


@pytest.mark.parametrize("half", [0, 1])
def test_curves_far_from_their_data(databases, half):
    for text in list(CURVES)[half::2]:
        agree(databases, curve(text, CURVES[text]), pl.DataFrame({"x": [*FAR, None, NAN]}))


def rows(n=80):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(1, 9, n), rng.uniform(0.1, 0.9, n)
    return pl.DataFrame({"a": a, "b": b, "y": 1 / (1 + np.exp(a / 3 - b + rng.normal(0, 0.1, n)))})


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ log(a) + sqrt(b) + I(1/a)",
        "y ~ 0 + a:b + I(a^2):I(b^3)",
        "logit(y) ~ a*b",
        "log(y) ~ a + I(b^2)",
        "y ~ asin(b) + acosh(a) + atanh(b) + log1p(b) + log10(a) + sinh(b)",
        "y ~ I(a^b) + I(b^-2) + I(a > 9*b)",
    ],
)
def test_formulas_outside_their_domain(databases, formula):
    pairs = random.Random(0).sample([(a, b) for a in FAR for b in FAR], 150)
    agree(databases, batten.fit(rows(), formula), pl.DataFrame(pairs, ["a", "b"], orient="row"))


def test_columns_of_other_types_are_computed_as_doubles(databases):
    with quiet():
        fit = batten.fit(rows(), "y ~ 0 + I(b/a^8) + I(a^-9) + I((b %% -3)/a^9)")
    whole = pl.DataFrame({"a": [2000, -7, 2_000_000_000], "b": [3, -2, -2_000_000_000]})
    for new in (whole, whole.cast(pl.Float32)):
        agree(databases, fit, new)
    ratio = batten.fit(rows(), "y ~ I(a/b) + I(a*b)")
    agree(databases, ratio, whole)


@pytest.mark.parametrize("name", ["a", "400", 'say "x"; --'])
def test_sqlite_takes_no_absent_column_or_text_for_a_number(name):
    fit = batten.fit(rows().rename({"a": name}), f"y ~ `{name}` + I(`{name}` > 5) + b")
    code, new = fit.equation("sql"), pl.DataFrame({name: [400, 10], "b": 0.5})
    assert_allclose(engines.sqlite(code, new), fit.predict(new))
    assert np.isnan(engines.sqlite(code, new.drop(name))).all()
    texts = pl.DataFrame({name: ["10", "", "NA", "3 kg"], "b": "0.5"})
    assert_allclose(engines.sqlite(code, texts), [fit.predict(new)[1], NAN, NAN, NAN])


def test_a_power_law_in_many_inputs(databases):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.uniform(1, 3, (60, 21)), [*(f"x{j}" for j in range(20)), "y"])
    fit = batten.fit(table, "log(y) ~ " + " + ".join(f"log(x{j})" for j in range(20)))
    agree(databases, fit, table[:3])


ODD = {"setosa": 'say "*/ hi"', "versicolor": "O'Hare /*", "virginica": "Łódź\n</script>"}


def overlapping():
    blur = np.random.default_rng(0).normal(0, 1.5, 150)
    return example("iris").select(x=pl.col("petal_length") + blur, kind="species")


@pytest.fixture(scope="module")
def flowers():
    table = overlapping().with_columns(pl.col("kind").replace(ODD))
    return batten.fit(table, "kind ~ x"), table[["x"]][::30]


def test_each_score_is_a_column_named_after_its_class(databases, flowers):
    fit, new = flowers
    for run in databases.values():
        found = run(fit.equation("sql"), new)
        assert list(found) == [f"score of {label}" for label in fit.classes]
        assert_allclose(np.array(list(found.values())).T, fit.decision_function(new), rtol=1e-10)


def test_odd_classes_stay_inside_their_comments(flowers):
    fit, new = flowers
    for language in ("c", "javascript"):
        code = fit.equation(language).replace("predict_2(", "predict(")
        assert_allclose(getattr(engines, language)(code, new), fit.decision_function(new)[:, 2], rtol=1e-10)
    scores = eval(fit.equation("python"), {"x": new["x"].to_numpy()})
    assert_allclose(np.transpose(scores), fit.decision_function(new), rtol=1e-10)


def test_every_format_names_the_classes(databases):
    table = overlapping()
    three, two = batten.fit(table, "kind ~ x"), batten.fit(table[50:], "kind ~ x")
    for format in ("text", "latex", "python", "excel", "c", "c32", "sql", "postgresql", "javascript"):
        code = three.equation(format)
        assert code.index("setosa") < code.index("versicolor") < code.index("virginica")
    for format in ("python", "c", "sql", "javascript"):
        assert "above 0 means 'virginica'" in two.equation(format).replace('"', "'")
    for run in databases.values():
        assert_allclose(run(two.equation("sql"), table[:3]), two.decision_function(table[:3]), rtol=1e-10)
