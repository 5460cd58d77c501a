"""ANOVA, lack of fit, coded effects and the best setting, against published figures and brute force."""

from functools import partial
from itertools import product

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize

import batten
from tests.support import cli, cli_json, example, quiet, reference

A = np.array([-1, 1, -1, 1, 0, 0, 0, 0, 0, -1.414, 1.414, 0, 0])
B = np.array([-1, -1, 1, 1, 0, 0, 0, 0, 0, 0, 0, -1.414, 1.414])
NOISE = np.array([0.1, -0.2, 0.15, 0, 0.2, -0.1, 0, 0.1, -0.2, -0.1, 0.1, 0.05, -0.1])
PEAK = 60 + 2 * A - B - 3 * A * A - 2 * B * B + A * B + NOISE


def surface(y, a=A, **options):
    return batten.fit({"a": a, "b": B, "y": y}, "y", **{"degree": 2} | options)


def design(name):
    case = reference("designs/expected.json")[name]
    table, factors = reference(f"designs/{case['file']}")[: case["n"]], list(case["coding"])
    data = {name: table[:, j] for j, name in enumerate(["block", *factors])} | {"y": table[:, -1]}
    return case, data, factors


def kind_of(term):
    return {"block": "block", "residual": "residual"}.get(term) or (
        "interaction" if "*" in term else "quadratic" if "^" in term else "linear"
    )


@pytest.mark.parametrize("spelt", [False, True])
@pytest.mark.parametrize("name", ["chemreact", "heli"])
def test_published_second_order_designs(name, spelt):
    case, data, factors = design(name)
    formula = f"y ~ C(block) + poly({', '.join(factors)}, degree=2)"
    fit = batten.fit(data, formula) if spelt else batten.fit(data, "y", degree=2, categories="block")
    rows, table = {row["row"]: row["recomputed"] | row for row in case["anova"]}, fit.anova()
    for kind in ("block", "linear", "interaction", "quadratic", "residual"):
        own = [line for line in table if kind_of(line.term) == kind]
        assert sum(line.df for line in own) == rows[kind]["df"]
        assert_allclose(sum(line.sum_of_squares for line in own), rows[kind]["ss"], rtol=1e-9)
    assert_allclose([table["f"][0], table["p_value"][0]], [rows["block"]["f"], rows["block"]["p"]], rtol=1e-8)
    test, expected = (
        fit.lack_of_fit(),
        [rows["lack_of_fit"]["f"], rows["lack_of_fit"]["p"], rows["pure_error"]["ss"]],
    )
    assert_allclose([test.f, test.p_value, test.pure_error_sum_of_squares], expected, rtol=1e-9)
    effects, published = fit.coded_effects().terms, case["fit"]["recomputed"]
    assert [e.term for e in effects] == [
        "intercept",
        "block[2]",
        *(t.replace("**", "^") for t in case["terms"][2:]),
    ]
    assert_allclose([e.estimate for e in effects], published["coefficients"], rtol=1e-8)
    assert_allclose([e.standard_error for e in effects], published["standard_errors"], rtol=1e-8)
    best, canonical = fit.optimum(), case["canonical"]["recomputed"]
    point = best.stationary
    assert point.nature == case["canonical"]["kind"] and best.kind == {"heli": "edge"}.get(name, "maximum")
    assert_allclose(list(point.coded.values()), canonical["stationary_coded"], rtol=1e-8)
    assert_allclose(point.eigenvalues, canonical["eigenvalues"], rtol=1e-8)
    assert_allclose(np.abs(point.eigenvectors), np.abs(canonical["eigenvectors"]), rtol=1e-7)
    assert_allclose(point.value, canonical["response_in_block_1"])


def test_a_plane_lacks_fit_and_blocks_given_as_groups_part_the_replicates():
    fit = batten.fit(design("chemreact_first_order")[1], "y ~ x1 + x2")
    assert_allclose([fit.lack_of_fit().f, fit.lack_of_fit().p_value], [95.7335164835, 0.0103376785664])
    assert [finding.kind for finding in fit.diagnostics()] == ["lack_of_fit"]
    with quiet():
        grouped = batten.fit(design("chemreact")[1], "y", degree=2, group="block")
    assert_allclose(grouped.lack_of_fit().pure_error_sum_of_squares, 0.4 / 3)


def test_the_best_setting_of_a_central_composite_design(tmp_path):
    fit = surface(PEAK, degree=None)
    best, test = fit.optimum(), fit.lack_of_fit()
    assert best.kind == "maximum" and best.interval[0] < best.value < best.interval[1]
    assert_allclose(list(best.at.values()), [0.30105, -0.17020], atol=5e-6)
    assert (round(test.f, 4), round(test.p_value, 3)) == (1.2677, 0.398)
    pl.DataFrame({"a": A, "b": B, "y": PEAK}).write_csv(file := tmp_path / "runs.csv")
    found = cli_json("fit", file, "--target", "y", "--degree", 2, "--save", tmp_path / "m")
    assert_allclose(found["optimum"]["max"]["at"]["a"], best.at["a"])
    assert_allclose(batten.load(tmp_path / "m").result_.lack_of_fit().f, found["lack_of_fit"]["f"])
    assert "The highest y is 60.38" in cli("show", tmp_path / "m").stdout


def test_answers_do_not_depend_on_where_zero_lies():
    near, far = surface(PEAK), surface(PEAK, a=1e6 + 4 * A)
    assert_allclose(far.optimum().at["a"] - 1e6, 4 * near.optimum().at["a"], rtol=1e-6)
    assert_allclose(far.anova()["f"], near.anova()["f"], rtol=1e-6)
    assert_allclose(*([e.p_value for e in fit.coded_effects().terms] for fit in (far, near)), rtol=1e-5)


@pytest.mark.parametrize(
    ("y", "nature"),
    [
        (A * A - B * B + A, "saddle"),
        (A - (A - B) ** 2, "ridge"),
        (A * A + 2 * B * B, "minimum"),
        (5 * A + B - A * A - B * B, "maximum"),
    ],
)
def test_an_edge_is_the_best_point_that_is_no_extrapolation(y, nature):
    fit = surface(y + NOISE / 5)
    best = fit.optimum()
    assert (best.kind, best.stationary.nature) == ("edge", nature)
    grid = dict(zip("ab", np.array(list(product(np.linspace(-1.414, 1.414, 150), repeat=2))).T, strict=True))
    highest = fit.predict(grid)[~fit.extrapolating(grid)].max()
    assert highest - 1e-9 <= best.value < highest + 0.05
    assert not fit.extrapolating({name: [value] for name, value in best.at.items()})[0]


def test_the_optimum_of_a_surface_that_is_no_quadratic():
    a, b = np.random.default_rng(0).uniform(0, 3, (2, 200))
    fit = batten.fit({"a": a, "b": b, "y": np.cos(a + 1) + (b - 1) ** 2}, "y", degree=4)
    best = fit.optimum("min")
    plain = minimize(lambda x: fit.predict(x[None])[0], [2, 1], tol=1e-10)
    assert best.kind == "minimum" and best.stationary is None
    assert_allclose(list(best.at.values()), plain.x, atol=1e-4)


def test_a_factorial_with_a_category_and_aliased_terms():
    a, b = np.array(list(product([10.0, 20.0], [-1.0, 1.0])) * 3).T
    y = a * b + np.random.default_rng(0).normal(size=12)
    data = {"a": a, "kind": np.where(b > 0, "new", "old"), "c": (a - 15) * b, "y": y}
    fit = batten.fit(data, "y ~ a*kind")
    assert (fit.optimum().at, fit.optimum().kind) == ({"a": 20.0, "kind": "new"}, "edge")
    assert_allclose([e.p_value for e in fit.coded_effects().terms[1:]], fit.anova()["p_value"][:3])
    with quiet():
        aliased = batten.fit(data, "y ~ a*kind + c").anova()
    assert aliased["df"].tolist() == [1, 1, 1, 0, 8]
    assert_allclose(aliased["sum_of_squares"][:3], fit.anova()["sum_of_squares"][:3])


def test_sums_of_squares_are_those_of_refitting():
    data = example("whiteside").with_columns(
        w=pl.int_range(56) % 3 + 0.5, temperature=pl.col("temperature") + 273
    )

    def rss(terms):
        return batten.fit(data, f"gas ~ {terms}", weight="w").summary().statistics["rss"]

    with quiet():
        table = batten.fit(data, "gas ~ insulation*temperature", weight="w").anova()
        first, both, whole, other = map(
            rss, ["insulation", "insulation + temperature", "insulation*temperature", "temperature"]
        )
    assert_allclose(table["sum_of_squares"][1:], [first - both, both - whole, whole], rtol=1e-9)
    assert_allclose(table["p_adjusted"][0], stats.f.sf((other - both) / (whole / 52), 1, 52), rtol=1e-7)


@pytest.mark.parametrize(
    "options", [{"covariance": "HC3"}, {"group": "g"}, {"loss": "poisson"}, {"loss": "robust"}]
)
def test_a_wald_test_of_one_column_is_its_coefficient_test(options):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 80))
    data = {"a": a, "b": b, "g": np.arange(80) // 4, "y": random.poisson(np.exp(2 + a / 8))}
    with quiet():
        fit = batten.fit(data, "y ~ a + b", **options)
        assert not fit.anova().sequential
        assert_allclose(fit.anova()["p_value"], fit.summary().terms["p"][1:], rtol=1e-5)


def test_a_question_that_does_not_apply_says_why(tmp_path):
    x = np.arange(20.0)
    with quiet():
        fit = batten.fit({"x": x, "y": np.sin(x / 3)}, "y", span=0.4)
    surface(PEAK).save(tmp_path / "m", rows=False)
    bare = batten.load(tmp_path / "m")
    assert_allclose(
        [bare.lack_of_fit().f, bare.anova()["f"][0]], [1.2677, surface(PEAK).anova()["f"][0]], rtol=1e-4
    )
    reasons = {
        fit.anova: "separate terms",
        fit.lack_of_fit: "replicates",
        fit.trend: "dates",
        fit.held_out: "not classes",
        partial(bare.optimum, level=0.9): "saved without",
        partial(bare.coded_effects, level=0.9): "saved without",
        bare.detection_limits: "one numeric input",
    }
    for question, reason in reasons.items():
        with pytest.raises(batten.InputError, match=reason), quiet():
            question()
