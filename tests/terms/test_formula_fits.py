"""Formulas against R's lm, and against exact arithmetic."""

import math
from dataclasses import replace
from functools import reduce

import mpmath
import narwhals as nw
import numpy as np
import polars as pl
import pytest
from scipy import special

import batten
from batten.api.using import result_of
from batten.arrays import spans
from batten.data.checks import learn_inputs, regression_data
from batten.errors import BattenWarning, InputError, RankWarning
from batten.models.objective import Objective
from batten.rows import merge
from batten.selection.given import FormulaSpec
from batten.terms.calculus import evaluate
from batten.terms.formula import Formula
from batten.terms.inputs import Inputs
from tests.support import FIXTURES, exact_fit, example, r_answers

R = r_answers("formulas")
ROWS, NEW = pl.DataFrame(R["rows"], strict=False), pl.DataFrame(R["new"], strict=False)
every_fit = pytest.mark.parametrize("case", R["fits"], ids=lambda case: case["formula"])


def prepared(text, frame, weights=None, groups=None):
    formula = Formula.read(text).over(frame.columns)
    frame = frame.with_columns(pl.col(formula.categories).cast(pl.String))
    inputs = learn_inputs(frame.drop(formula.target), ordered=True)
    return formula, regression_data(*inputs, frame[formula.target], weights, groups)


def fitted(text, frame=ROWS, covariance="classical", **options):
    formula, data = prepared(text, frame, **options)
    return FormulaSpec(Objective(covariance=covariance), formula).fit(data).model


def fitted_as_in(case, covariance="classical"):
    return fitted(
        case["formula"], ROWS, covariance, weights=ROWS["w"] if case["weighted"] else None, groups=ROWS["g"]
    )


def encoded(model, frame):
    schema = model.design.schema
    frame = frame.with_columns(pl.col(c.name).cast(pl.String) for c in schema.columns if c.levels)
    return schema.encode(nw.from_native(frame))


def table(model):
    found = model.coefficients(model.design.schema)
    return dict(zip(found.names, np.c_[found.estimates, found.errors, found.df], strict=True))


def in_r_order(model, case):
    """R puts a product's factors in the formula's order, and batten puts its categories last."""
    ours = {
        frozenset(name.replace("[", "").replace("]", "").split("*")): row
        for name, row in table(model).items()
    }
    theirs = [frozenset(name.split(":")) for name in case["names"]]
    return np.array([ours.get(name, row) for name, row in zip(theirs, ours.values(), strict=True)])


@every_fit
def test_a_fit_equals_lm(case):
    model = fitted_as_in(case)
    if "poly(year" not in case["formula"]:  # R needs the years centred, so its coefficients are others
        np.testing.assert_allclose(in_r_order(model, case)[:, :2], case["table"], rtol=1e-9)
    for name in [
        "sigma",
        "aic",
        *["r_squared"] * ("offset" not in case["formula"]),
    ]:  # R 4.2 counts an offset as fitted
        assert model.statistics[name] == pytest.approx(case[name], rel=1e-9, abs=1e-12)
    X, back = encoded(model, NEW), model.scale.back
    np.testing.assert_allclose(model.predict(X)[:, 0], back(np.array(case["confidence"])[:, 0]), rtol=1e-9)
    for kind in ("confidence", "prediction"):
        limits = np.array(case[kind])[:, 1:]
        expected = np.sort(back(limits), axis=1)
        if "1/y" in case["formula"]:  # past the pole
            middle, crosses = np.array(case[kind])[:, :1], limits.prod(axis=1, keepdims=True) < 0
            beyond = np.where(
                middle > 0, 1 / limits[:, ::-1] * [1, -np.inf], 1 / limits[:, ::-1] * [-np.inf, 1]
            )
            expected = np.where(crosses, beyond, expected)
        np.testing.assert_allclose(model.interval(X, 0.9, kind, np.ones(6))[:, :, 0], expected, rtol=1e-9)


@every_fit
def test_robust_errors_equal_r(case):
    if "poly(year" not in case["formula"]:
        np.testing.assert_allclose(in_r_order(fitted_as_in(case, "HC3"), case)[:, 1], case["HC3"], rtol=1e-8)
        np.testing.assert_allclose(
            in_r_order(fitted_as_in(case, "cluster"), case)[:, 1:], case["cluster"], rtol=1e-7
        )


@every_fit
def test_the_expression_and_the_gradient_follow_the_prediction(case):
    model = fitted_as_in(case)
    X, schema = encoded(model, NEW), model.design.schema
    np.testing.assert_allclose(
        evaluate(model.written(model.design.schema, "text").expressions[0], Inputs(schema, X)),
        model.predict(X)[:, 0],
        rtol=1e-11,
    )
    steps = 1e-5 * np.eye(X.shape[1])
    slopes = np.stack([model.predict(X + step) - model.predict(X - step) for step in steps], axis=1) / 2e-5
    np.testing.assert_allclose(model.gradient(X), slopes, rtol=1e-5, atol=1e-7)
    assert not model.extrapolating(encoded(model, ROWS)).any()


@pytest.mark.parametrize("covariance", ["classical", "HC1", "cluster"])
def test_rows_read_in_pieces_give_the_same_fit(covariance):
    class Pieces:
        width = property(lambda self: data.rows.width)

        def reduce(self, summarise):
            return reduce(merge, (summarise(data.rows.take(part)) for part in spans(72, 25)))

    text = "log(y) ~ poly(year, 3) + a*site + harmonic(t, 12) + offset(b/5)"
    formula, data = prepared(text, ROWS, weights=ROWS["w"], groups=ROWS["g"])
    whole, pieces = (
        FormulaSpec(Objective(covariance=covariance), formula).fit(d).model
        for d in (data, replace(data, rows=Pieces()))
    )
    np.testing.assert_allclose(list(table(pieces).values()), list(table(whole).values()), rtol=1e-10)


def test_a_power_law():
    found = table(model := fitted("log(brain_g) ~ log(body_kg)", example("mammals")))
    assert found["log(body_kg)"][0] == pytest.approx(0.751686, abs=5e-7)
    assert model.written(model.design.schema, "text").expressions[0].arguments[0].value == pytest.approx(
        8.455, abs=5e-4
    )
    found = table(fitted("log(volume_ft3) ~ log(diameter_in) + log(height_ft)", example("trees")))
    assert [found["log(diameter_in)"][0], found["log(height_ft)"][0]] == pytest.approx(
        [1.982650, 1.117123], abs=5e-7
    )


def test_slopes_that_differ():
    frame = example("whiteside").cast({"insulation": pl.Enum(["before", "after"])})
    model = result_of(batten.fit(frame, "gas ~ insulation * temperature")).model
    estimate, error, df = table(model)["temperature*insulation[after]"]
    assert estimate == pytest.approx(0.115304, abs=5e-7)
    assert 2 * special.stdtr(df, -estimate / error) == pytest.approx(0.00073, abs=5e-6)


@pytest.mark.parametrize(
    ("name", "degree"), [("filip", 10), ("wampler1", 5), ("wampler4", 5), ("pontius", 2)]
)
def test_poly_keeps_its_digits(name, degree):
    frame = pl.read_csv(FIXTURES / "nist" / f"{name}.csv", infer_schema_length=None).cast(pl.Float64)
    expected = exact_fit(frame.select("x").to_numpy(), frame["y"].to_numpy(), degree)
    found = np.array(list(table(fitted(f"y ~ poly(x, {degree})", frame)).values()))
    np.testing.assert_allclose(found[:, 0], expected[0], rtol=1e-11)
    np.testing.assert_allclose(found[:, 1], expected[1], rtol=1e-9, atol=1e-20)


@pytest.mark.parametrize("text", ["y ~ poly(x, 3)", "y ~ x + I(x^2) + I(x^3)"])
def test_calendar_years(text):
    x = np.arange(1990.0, 2021)
    t = (x - 2005) / 15
    model = fitted(text, pl.DataFrame({"x": x, "y": t**3 + t**2 - t}))
    assert model.statistics["rss"] < 1e-28
    np.testing.assert_allclose(
        [row[0] for row in table(model).values()], exact_fit(x[:, None], t**3 + t**2 - t, 3)[0]
    )


@pytest.mark.parametrize(
    "right",
    ["u*v", "u + v + I(u*v) + I(v^2) + I(u^2*v) + I(u^2)", "u*v*site", "site/u", "0 + site + u:site", "0 + site + u",
     "(site*kind)/v", "poly(u, 4)*kind", "u*harmonic(t, 12)", "u*log(a)"],
)  # fmt: skip
def test_inputs_far_from_zero_keep_their_digits(right):
    """Against the fit of the named columns in 80 digits."""
    frame = ROWS.with_columns(u=1.8e9 + 60.0 * pl.col("year"), v=1e6 + pl.col("b"))
    model = fitted(f"y ~ {right}", frame)
    X, design = encoded(model, frame), model.design
    inputs, plain = Inputs(design.schema, X), replace(design, terms=[term.about({}) for term in design.terms])
    with mpmath.workdps(120):
        exact = np.vectorize(mpmath.mpf, otypes=[object])
        Z = exact(plain.columns(X))
        for j, factors in enumerate((f for term in plain.terms for f in term.monomials), design.intercept):
            if not any(isinstance(factor, str) for factor, _ in factors):
                Z[:, j] = math.prod(exact(evaluate(factor, inputs)) for factor, _ in factors)
            elif len(factors) == 2:
                Z[:, j] = exact(inputs["u"]) * Z[:, j - 2]
        theta = mpmath.lu_solve(
            mpmath.matrix((Z.T @ Z).tolist()), (Z.T @ exact(frame["y"].to_numpy())).tolist()
        )
        expected = (Z @ np.array(theta.tolist())[:, 0]).astype(float)
    np.testing.assert_allclose([row[0] for row in table(model).values()], list(map(float, theta)), rtol=1e-11)
    np.testing.assert_allclose(model.predict(X)[:, 0], expected, rtol=1e-12)
    np.testing.assert_allclose(
        evaluate(model.written(model.design.schema, "text").expressions[0], inputs), expected, rtol=1e-12
    )


def test_a_shift_that_would_change_the_model_is_not_made():
    found = table(fitted("y ~ 0 + poly(year, 3, raw=TRUE)"))
    expected = exact_fit(ROWS.select("year").to_numpy(), ROWS["y"].to_numpy(), 3, intercept=False)[0]
    np.testing.assert_allclose([row[0] for row in found.values()], expected, rtol=1e-10)


def test_collinear_columns_are_named():
    with pytest.warns(RankWarning, match=r"'a', 'b', 'a \+ 2\*b' are collinear"):
        model = fitted("y ~ a + b + I(a + 2*b) + t")
    assert [name for name, row in table(model).items() if np.isnan(row[1])] == ["a", "b", "a + 2*b"]
    X = encoded(model, NEW)
    np.testing.assert_allclose(model.predict(X), fitted("y ~ a + b + t").predict(X))


def test_names():
    assert list(table(fitted("y ~ site*a + I( a**2 ):b + C(dose) + I(a-b):t - site")))[1:] == [
        "a", "dose[5]", "dose[10]", "a*site[north]", "a*site[south]", "a^2*b", "(a - b)*t",
    ]  # fmt: skip
    assert list(table(fitted("y ~ poly(a, 2) + poly(a, b, degree=1)"))) == ["intercept", "a", "a^2", "b"]
    assert list(table(fitted("y ~ a + poly(a, 2)"))) == ["intercept", "a", "a^2"]


def test_waves_that_the_spacing_hides_are_left_out():
    assert len(table(fitted("y ~ harmonic(t, 12, 6)"))) == 12
    with pytest.warns(RankWarning, match="Lower the order"):
        assert len(table(fitted("y ~ harmonic(t, 12, 8)"))) == 12


def test_a_season_of_dates():
    days = np.arange(700)
    frame = pl.DataFrame(
        {"day": np.datetime64("2020-01-01") + days, "y": 3 * np.sin(2 * np.pi * days / 365.25)}
    )
    assert table(fitted('y ~ harmonic(day, period="year")', frame))["sin(2*pi*day/365.25)"][
        0
    ] == pytest.approx(3)
    with pytest.raises(InputError, match="day is in days since 2020-01-01"):
        fitted("y ~ harmonic(day, period=1)", frame)
    with pytest.warns(BattenWarning, match="every 24 days"):
        fitted("y ~ harmonic(day, period=24)", frame)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "y ~ a + log(b)",
            r"log\(b\) cannot be computed at row 1, where column 'b' is -2: a logarithm needs",
        ),
        ("y ~ poly(sqrt(b), 1)", "row 1, where column 'b' is -2: a square root"),
        ("y ~ a:I(1/b)", "row 2, where column 'b' is 0: it divides by 0"),
        ("y ~ a + offset(log(b))", "The offset cannot be computed at row 1"),
        ("log(b) ~ a", r"log\(b\) cannot be computed at row 1, where column 'b' is -2"),
        ("b^2 ~ a", "cannot be undone at row 1"),
        ("y ~ log(site)", "'site' is a category"),
        ("y ~ same", "holds only 'k'"),
        ("y ~ poly(a, degre=2)", "Did you mean 'degree'"),
        ("y ~ poly(a, 2.5)", "whole number from 1 to 20"),
        ("y ~ poly(a)", "degree=1.*degree=2"),
        ("y ~ harmonic(a)", "needs a period"),
        ('y ~ harmonic(a, period="year")', "for dates"),
        ("y ~ a + sight", "no column 'sight'. Did you mean 'site'"),
    ],
)
def test_data_that_do_not_suit_a_formula(text, message):
    columns = {
        "y": [1.0, 2, 4, 3],
        "a": [1.0, 2, 3, 4],
        "b": [1.0, -2, 0, 5],
        "site": list("ppqq"),
        "same": list("kkkk"),
    }
    with pytest.raises(InputError, match=message):
        fitted(text, pl.DataFrame(columns, strict=False))


def test_a_new_row_outside_the_domain():
    model = fitted("y ~ log(a)")
    X = encoded(model, NEW.with_columns(a=pl.Series([1, 2, 3, -1, 5, 20])))
    assert model.knows(X).tolist() == [True, True, True, False, True, True]
    assert model.extrapolating(X)[1:].tolist() == [False, False, True, False, True]
    with pytest.raises(InputError, match="row 3, where column 'a' is -1"):
        model.predict(X)
