"""s(...) in formulas, against mgcv and known truths."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from batten.errors import ConvergenceWarning, InputError, RankWarning
from batten.kernels.splines import find_pieces, spline_values
from batten.models.objective import Objective
from batten.selection.given import FormulaSpec
from batten.solvers.reml import Criterion, Prior
from batten.terms.formula import Formula
from batten.terms.spline_gram import spline_gram
from tests.smooth.common import by_formula, data_of, encoded, exported, rms, streamed
from tests.support import r_answers

R = r_answers("smooths")
ROWS, NEW = pl.DataFrame(R["rows"], strict=False), pl.DataFrame(R["new"], strict=False)
FAR = pl.concat([NEW, NEW.with_columns(a=pl.col("a") * 9, b=pl.col("b") * 7, month=pl.col("month") - 40)])


def as_in(case):
    weights, groups = (
        ROWS["w"] if case["weighted"] else None,
        ROWS["g"].cast(int) if case["grouped"] else None,
    )
    return by_formula(
        case["formula"],
        ROWS,
        "auto" if case["grouped"] else "classical",
        weights=weights,
        groups=groups,
        classes=case["classes"],
    )


@pytest.mark.parametrize("case", [c for c in R["fits"] if not c["classes"]], ids=lambda case: case["formula"])
def test_fits_and_bands_equal_those_of_mgcv(case):
    model = as_in(case)
    X = encoded(model, NEW)
    assert_allclose(model.predict(X)[:, 0], case["fit"], atol=0.01 * min(case["se"]))
    assert_allclose(model.standard_errors(X)[:, 0], case["se"], rtol=5e-3)
    assert case["grouped"] or model.size == pytest.approx(case["size"], abs=0.03)


def test_a_classifier_of_plain_terms_equals_glm():
    case = R["fits"][-1]
    model = as_in(case)
    found = model.coefficients(model.design.schema)
    assert_allclose(found.estimates[:, 0], case["estimates"], rtol=1e-6)
    assert_allclose(found.errors[:, 0], case["errors"], rtol=1e-4)


def test_a_classifier_with_a_spline_is_close_to_that_of_mgcv():
    """mgcv differentiates the working weights too, so its penalty differs a little."""
    case = R["fits"][-2]
    model = as_in(case)
    assert_allclose(model.scores(encoded(model, NEW))[:, 0], case["fit"], atol=0.15 * min(case["se"]))


@pytest.mark.parametrize("noise", [None, 1.3])
def test_the_criterion_has_the_slopes_that_it_reports(noise):
    rng = np.random.default_rng(0)
    U, penalties = rng.normal(size=(40, 8)), rng.uniform(size=(3, 7)) * (rng.uniform(size=(3, 7)) < 0.6)
    criterion, logs = (
        Criterion(U.T @ U, 40, penalties, noise, Prior(np.ones(3), np.eye(3) / 9, np.ones((3, 3)), 1e3)),
        rng.normal(size=3),
    )
    gradient, hessian, _ = criterion.slopes(criterion.at(logs))
    ends = [[criterion.at(logs + sign * step) for sign in (1, -1)] for step in 1e-5 * np.eye(3)]
    assert_allclose(gradient, [(up.score - down.score) / 2e-5 for up, down in ends], atol=1e-7)
    changes = [(criterion.slopes(up)[0] - criterion.slopes(down)[0]) / 2e-5 for up, down in ends]
    assert_allclose(hessian, changes, atol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "y ~ s(a) + s(month, period=12)",
        "y ~ s(a, by=site)",
        "y ~ s(a, by=b)",
        "y ~ s(a, b)",
        "y ~ 0 + site + s(exp(b))",
    ],
)
def test_the_expression_gives_the_prediction_inside_and_outside(text):
    model = by_formula(text, ROWS)
    X = encoded(model, FAR)
    assert_allclose(exported(model, X), model.predict(X), rtol=1e-10, atol=1e-10)


def test_tails_are_straight_and_a_cycle_repeats():
    model = by_formula("y ~ s(a) + s(month, period=12)", ROWS)
    rows = NEW.head(1).select(pl.all().gather([0] * 4))
    line = model.predict(encoded(model, rows.with_columns(a=np.array([11.0, 12, 13, 14]))))[:, 0]
    assert_allclose(np.diff(line, 2), 0, atol=1e-12)
    cycle = model.predict(encoded(model, rows.with_columns(month=np.array([-9.5, 2.5, 14.5, 1202.5]))))[:, 0]
    assert_allclose(cycle, cycle[0], atol=1e-10)


def test_knots_grow_until_the_curve_is_caught():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=3000)
    frame = pl.DataFrame({"x": x, "y": np.sin(120 * x) + rng.normal(0, 0.1, 3000)})
    assert rms(by_formula("y ~ s(x)", frame).predict(x[:, None])[:, 0] - np.sin(120 * x)) < 0.03
    assert by_formula("y ~ s(x, k=8)", frame).design.size == 8


def test_a_surface_finds_an_interaction_in_any_units():
    rng = np.random.default_rng(1)
    a, b = rng.uniform(size=(2, 600))
    truth = np.sin(5 * a * b)
    frame = pl.DataFrame({"a": a, "b": b, "y": truth + rng.normal(0, 0.1, 600)})
    moved = frame.select(a=1.8e9 + 1e5 * a, b=1e-9 * b, y=1e7 + 1e3 * frame["y"])
    plain, other = by_formula("y ~ s(a, b)", frame), by_formula("y ~ s(a, b)", moved)
    assert rms(plain.predict(np.c_[a, b])[:, 0] - truth) < 0.03
    assert_allclose((other.predict(encoded(other, moved)) - 1e7) / 1e3, plain.predict(np.c_[a, b]), atol=1e-6)


def test_a_term_that_a_spline_repeats_changes_nothing():
    alone, both = by_formula("y ~ s(a)", ROWS), by_formula("y ~ s(a) + a", ROWS)
    X = encoded(alone, FAR)
    assert_allclose(both.predict(X), alone.predict(X), atol=1e-6)
    assert_allclose(both.standard_errors(X), alone.standard_errors(X), rtol=1e-6)
    with pytest.warns(RankWarning, match=r"2\*b"):
        model = by_formula("y ~ s(a) + b + I(2*b)", ROWS)
    assert np.isnan(model.coefficients(model.design.schema).errors[-1, 0])


def test_an_exact_line_stays_a_line():
    x = np.arange(30.0)
    model = by_formula("y ~ s(x)", pl.DataFrame({"x": x, "y": 2 * x + 1}))
    assert_allclose(model.predict(np.array([[-10.0], [100.0]]))[:, 0], [-19, 201], rtol=1e-9)


def test_a_series_is_not_mistaken_for_a_curve():
    rng = np.random.default_rng(3)
    noise = np.convolve(rng.normal(size=400), 0.8 ** np.arange(100), "valid")
    frame = pl.DataFrame({"t": np.arange(301.0), "y": noise}).sample(fraction=1.0, shuffle=True, seed=0)
    series, plain = by_formula("y ~ s(t)", frame, "HAC"), by_formula("y ~ s(t)", frame)
    assert series.size < 4 < 15 < plain.size
    assert float(dict(series.facts)["correlation between neighbours"]) == pytest.approx(0.8, abs=0.08)


def test_robust_errors_follow_the_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=1500)
    frame = pl.DataFrame({"x": x, "y": np.sin(4 * x) + x * x * rng.normal(size=1500)})
    ends = np.array([[0.1], [0.9]])
    ratios = by_formula("y ~ s(x)", frame, "HC3").standard_errors(ends) / by_formula(
        "y ~ s(x)", frame, "classical"
    ).standard_errors(ends)
    assert ratios[0, 0] < 0.7 and ratios[1, 0] > 1.4


@pytest.mark.parametrize("target", ["y", "high"])
def test_a_stream_gives_the_fit_in_memory(target):
    data = data_of(ROWS, target, ROWS["w"], ROWS["g"].cast(int), classes=target == "high")
    spec = FormulaSpec(Objective(), Formula.read(f"{target} ~ s(a) + site"))
    whole, parts = (spec.fit(rows).model for rows in (data, streamed(data, 70)))
    assert_allclose(exported(parts, data.rows.X), exported(whole, data.rows.X), atol=1e-7)


def test_separable_classes_are_reported():
    with pytest.warns(ConvergenceWarning, match="separable"):
        by_formula("y ~ x", pl.DataFrame({"x": np.arange(10.0), "y": np.arange(10) > 6}), classes=True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y ~ s(site)", "needs numbers"),
        ("y ~ s(a, 5)", "Name the options"),
        ("y ~ s(a, k=2)", "whole number"),
        ("y ~ s(a, by='site')", "name a column"),
        ("y ~ s(0*a + a - a)", "one value"),
        ("y ~ s(month, period=1)", "same point"),
    ],
)
def test_a_spline_that_cannot_be_built_says_why(text, words):
    with pytest.raises(InputError, match=words):
        by_formula(text, ROWS)


def test_the_kernel_gives_the_values_of_its_twin():
    spline = by_formula("y ~ s(a)", ROWS).design.terms[0]
    t = np.r_[np.random.default_rng(0).uniform(-1, 2, 3000), spline.knots, np.nan, -1e300, 1e300]
    fast, plain = np.empty((2, spline.size, len(t)))
    for out, route in ((fast, "compiled"), (plain, "plain")):
        at, u = np.empty(len(t), np.int64), np.empty(len(t))
        getattr(find_pieces, route)(spline.knots, t, np.empty(1025, np.int64), at, u)
        getattr(spline_values, route)(spline.pieces.transpose(2, 0, 1).copy(), at, u, out)
    assert_array_equal(fast, plain)


def test_sums_by_piece_give_the_gram_matrix_of_the_columns():
    design = by_formula("y ~ s(a) + site + s(month, period=12) + s(b, k=5)", ROWS).design
    rows, centre = data_of(ROWS, weights=ROWS["w"]).rows, np.linspace(0, 1, design.size + 1)
    assert_allclose(spline_gram(design, centre, rows), design.gram(rows, centre), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("far", [1e2, 1e4, 1e6, 1e9])
def test_one_far_row_does_not_flatten_the_curve(far):
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(size=300), far)
    model = by_formula("y ~ s(x)", pl.DataFrame({"x": x, "y": np.sin(8 * x) + rng.normal(0, 0.1, 301)}))
    assert rms(model.predict(x[:-1, None])[:, 0] - np.sin(8 * x[:-1])) < 0.03
