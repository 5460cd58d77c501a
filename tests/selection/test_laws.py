"""The search for a law, its rounding and writing, and its model."""

import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy import optimize, stats

import batten
from batten import threads
from batten.api.using import result_of
from batten.kernels import law as compiled
from batten.kernels import law_twin as twin
from batten.laws.fitting import Fitter
from batten.laws.law import Factor, Law
from batten.laws.table import Table
from tests.present import engines
from tests.support import EXAMPLES, cli, example, quiet

FUNCTIONS = {name: getattr(np, name) for name in ("sqrt", "exp", "log", "sin", "cos", "pi")}


def drawn(formula, ranges, rows=150, noise=0.003, seed=0):
    rng = np.random.default_rng(seed)
    inputs = {name: rng.uniform(*ends, rows) for name, ends in ranges.items()}
    y = eval(formula, dict(FUNCTIONS), dict(inputs))
    size = np.abs(y) if (y > 0).all() or (y < 0).all() else y.std()
    return inputs | {"y": y + noise * size * rng.normal(size=rows)}


@pytest.fixture(scope="module")
def saturating():
    data = drawn("7.3*u*x/(x + 2.6)", {"x": (0.2, 12), "u": (1, 4)}, noise=0.01)
    return data, batten.fit(data, "y", cv=2)


@pytest.mark.parametrize(
    ("formula", "ranges", "written"),
    [
        ("2*pi*sqrt(s/g)", {"s": (1, 5), "g": (2, 12), "idle": (1, 2)}, "2*pi*sqrt(s/g)"),
        ("u*v/(u + v)", {"u": (1, 9), "v": (1, 9)}, None),
        ("-u*exp(-v/w)", {"u": (1, 3), "v": (1, 6), "w": (1, 3)}, "-u*exp(-v/w)"),
        ("u*cos(t)", {"u": (1, 3), "t": (-3, 4)}, "u*cos(t)"),
        ("u*log(v/w)", {"u": (1, 3), "v": (1, 6), "w": (1, 6)}, "u*log(v/w)"),
        ("u*sqrt(1 + z**2)", {"u": (1, 3), "z": (-3, 3)}, "u*sqrt(1 + z^2)"),
    ],
)
def test_a_planted_law_is_found_and_extends(formula, ranges, written):
    fit = batten.fit(drawn(formula, ranges), "y")
    assert fit.kind == "law" and (written is None or fit.equation() == f"y = {written}")
    far = drawn(formula, {name: (low, 2 * high) for name, (low, high) in ranges.items()}, noise=0)
    assert_allclose(fit.predict(far), far["y"], rtol=1e-6)
    assert "fits as well as the smooth model" in " ".join(str(fit).split())


@pytest.mark.parametrize(
    ("formula", "ranges", "exponentials"),
    [
        ("37*t**2*exp(-9100*w/t)", {"t": (1500, 2500), "w": (2, 3)}, 1),
        ("55/(1 + exp(9 - 2.1*x) + exp(1.7*x - 13))", {"x": (2.5, 10)}, 2),
        ("8.3*g - 4e-7*exp(27*v)", {"g": (0.6, 1.1), "v": (0.1, 0.55)}, 1),
    ],
)
def test_an_exponential_is_not_written_as_a_steep_power_or_a_cosh(formula, ranges, exponentials):
    with quiet():
        fit = batten.fit(drawn(formula, ranges), "y")
    assert fit.equation().count("exp(") == exponentials and "cosh" not in fit.equation()
    exact = drawn(formula, ranges, noise=0, seed=1)
    assert_allclose(fit.predict(exact), exact["y"], rtol=0.01)


def test_the_constants_and_their_errors_are_those_of_least_squares(saturating):
    data, fit = saturating
    form = fit.to_dict()["curve_formula"]
    assert form in ("a*x*u/(1 + b*x)", "a*x*u/(x + b)")
    values, covariance = optimize.curve_fit(
        lambda _, a, b: np.log(eval(form, {}, data | {"a": a, "b": b})), None, np.log(data["y"]), [5, 1]
    )
    assert_allclose(list(fit.coefficients.values()), values, 1e-6)
    assert_allclose(list(fit.standard_errors.values()), np.sqrt(covariance.diagonal()), 1e-4)
    assert_allclose(fit.gradient(data)[:, 1], fit.predict(data) / data["u"])


def test_a_law_is_saved_exported_and_reported(saturating, tmp_path):
    (data, fit), new = saturating, {"x": np.array([0.5, 3.0, 20.0]), "u": np.array([1.0, 2.0, 3.0])}
    fit.save(tmp_path / "m")
    fit.report(tmp_path / "r.html")
    loaded = batten.load(tmp_path / "m")
    assert loaded.equation() == fit.equation() and "Rounded" in str(loaded)
    assert "Rounded" in (tmp_path / "r.html").read_text()
    assert_allclose(loaded.predict_interval(new), fit.predict_interval(new))
    assert_allclose(eval(fit.equation("sympy"), {}, new), fit.predict(new))
    assert_allclose(engines.python(fit.equation("python"), pl.DataFrame(new)), fit.predict(new))
    assert fit.error.low < 0.01 * np.sqrt(np.mean(data["y"] ** 2)) < fit.error.high
    with pytest.raises(batten.InputError, match="alternative"):
        loaded.alternatives()


def test_a_rounded_exponent_stands_beside_its_free_estimate():
    fit = batten.fit(EXAMPLES / "trees.csv", "volume_ft3", model="law")
    free = batten.fit(
        example("trees"), "log(volume_ft3) ~ log(diameter_in) + log(height_ft)", covariance="classical"
    )
    rounded = fit.to_dict()["rounded"]
    assert [own["value"] for own in rounded] == ["2", "1"]
    assert_allclose([own["estimate"] for own in rounded], list(free.coefficients.values()), 1e-6)
    assert_allclose([own["std_error"] for own in rounded], list(free.standard_errors.values()), 1e-5)
    reach = stats.t.ppf(0.975, 28) * rounded[0]["std_error"]
    assert rounded[0]["high"] == pytest.approx(rounded[0]["estimate"] + reach)


def test_an_exponent_that_the_data_put_elsewhere_is_not_rounded():
    fit = batten.fit(drawn("3.3*u**0.94*v**2", {"u": (1, 9), "v": (1, 3)}, noise=0.05), "y", model="law")
    assert fit.to_dict()["curve_formula"] == "a*u^b*v^2" and fit.coefficients["b"] == pytest.approx(
        0.94, abs=0.02
    )


def test_a_category_moves_a_constant():
    data = drawn("u**2/(1 + 0.4*v)", {"u": (1, 3), "v": (1, 9)})
    data |= {"site": np.tile(["p", "q", "r"], 50), "y": data["y"] * np.tile([1.3, 2.9, 4.1], 50)}
    found = batten.fit(data, "y").coefficients
    assert found == pytest.approx({"a[p]": 1.3, "a[q]": 2.9, "a[r]": 4.1, "b": 0.4}, 0.01)


def test_no_false_laws():
    rng = np.random.default_rng(1)
    x, z, noise = rng.uniform(1, 10, 120), rng.uniform(1, 10, 120), rng.normal(size=120)
    wiggly = np.interp(x, np.arange(12), rng.normal(size=12)) + 0.05 * noise
    with quiet():
        assert batten.fit({"x": x, "z": z, "y": 9 + noise}, "y", model="law").degree == 0
        assert batten.fit({"x": x, "y": 2 + 3 * x + 0.1 * noise}, "y").kind == "linear"
        assert batten.fit({"x": x, "y": 3 * x + noise}, "y").kind == "linear"
        assert batten.fit({"x": x, "y": wiggly}, "y").kind == "smooth"


@pytest.mark.parametrize(("pole", "sound"), [(5.0, False), (10.2, False), (12.0, True)])
def test_a_pole_among_the_rows_or_just_outside_is_refused(pole, sound):
    x = np.linspace(1, 10, 20)
    table = Table.of(x[None], 1 / (1 - x / pole), np.ones(20), np.array([-1]))
    terms = [(1.0, np.zeros(1)), (-np.exp(table.centre[0]) / pole, np.ones(1))]
    with np.errstate(all="ignore"):
        fitted = Fitter(table)(
            Law.monomial(1.0, np.zeros(1), False).with_factor(1, Factor(twin.SUM, terms, -1))
        )
        assert bool(fitted and fitted.is_sound) == sound


def test_the_order_of_the_rows_and_the_threads_change_nothing(saturating, monkeypatch):
    monkeypatch.setenv("BATTEN_NUM_THREADS", "3")
    assert (
        batten.fit({name: own[::-1] for name, own in saturating[0].items()}, "y").equation()
        == saturating[1].equation()
    )


def test_a_large_table_is_searched_on_a_sample_and_fitted_whole():
    data = drawn("3.7*u**2/v", {"u": (1, 3), "v": (1, 9)}, 25_000, noise=0.05)
    fit = batten.fit(data, "y", model="law")
    assert fit.coefficients == pytest.approx(
        {"a": np.exp(np.log(data["y"] * data["v"] / data["u"] ** 2).mean())}
    )


def test_a_robust_law_ignores_wild_rows():
    data = drawn("4.4*u**2/v", {"u": (1, 3), "v": (1, 9)}, noise=0.01)
    data["y"][::15] *= 3
    with quiet():
        assert batten.fit(data, "y", model="law", loss="robust").coefficients == pytest.approx(
            {"a": 4.4}, 0.005
        )


def test_alternatives_trade_length_for_error():
    fit = batten.fit(EXAMPLES / "trees.csv", "volume_ft3")
    others, listed = fit.alternatives(), fit.to_dict()["alternatives"]
    assert [own.kind for own in others] == ["linear", "equation"]
    assert listed[0]["error"] > listed[1]["error"] and others[0].error.estimate > fit.error.estimate
    command = "fit", EXAMPLES / "trees.csv", "--target", "volume_ft3", "--json", "--alternative"
    assert json.loads(cli(*command, 2).stdout)["equation"] == others[1].equation()
    with pytest.raises(batten.InputError, match="has 2 alternatives"):
        batten.fit(EXAMPLES / "trees.csv", "volume_ft3", alternative=3)
    assert batten.fit(EXAMPLES / "trees.csv", "volume_ft3", degree=1).alternatives() == []


@pytest.mark.parametrize("name", ["trees", "whiteside", "motorcycle"])
def test_sympy_reads_any_equation(name):
    frame = example(name)
    frame = frame.rename({frame.columns[-2]: "E"})
    with quiet():
        fit = batten.fit(frame, frame.columns[-1])
    row, expression = frame.row(7, named=True), sympy.sympify(fit.equation("sympy"))
    values = {
        own: row.get(own.name, int(own.name in [f"{k}[{v}]" for k, v in row.items()]))
        for own in expression.free_symbols
    }
    assert float(expression.subs(values)) == pytest.approx(fit.predict(frame)[7], 1e-9)


@pytest.mark.parametrize("kind", list(twin.FUNCTIONS))
def test_the_kernel_and_its_twin_agree_with_finite_differences(kind):
    rng = np.random.default_rng(kind)
    X, eye = rng.uniform([[1], [-2]], [[2], [2]], (2, 80)), np.eye(2)
    law = Law.monomial(1.5, eye[0], False).with_factor(
        1, Factor(kind, [(0.4, eye[0]), (0.02, 2 * eye[1])], 2)
    )
    law, blank = law.with_term(0, 0.3, eye[1]), Table.of(X, X[0], np.ones(80), np.full(2, -1))
    table = Table.of(
        X, law.predict(blank) + 1e-3 * rng.normal(size=80), rng.uniform(1, 2, 80), np.full(2, -1)
    )
    law.states[[3, 4], [0, 0]] = law.states[1, 1] = twin.FREE
    free, found = law.states == twin.FREE, []
    for descend in (twin.descend, compiled.descend):
        values, gram = law.values.copy(), np.empty((law.size, law.size))
        rows = table.logs, table.signs, table.y, table.root
        tree = law.kinds, law.parents, values, law.states
        found.append((descend(*tree, *rows, False, 2000, 0.0, 1e-13, gram, np.empty(6)), gram, values))

    def residuals(theta):
        values = law.values.copy()
        values[free] = theta
        return table.root * (table.y - law.with_values(values).predict(table))

    for rss, gram, values in found:
        J = optimize.approx_fprime(values[free], residuals, 1e-7)
        assert rss == pytest.approx(
            2 * optimize.least_squares(residuals, values[free], gtol=1e-14).cost, 1e-5
        )
        assert_allclose(gram, J.T @ J, rtol=1e-4, atol=1e-5 * gram.max())


def test_the_rounding_kernel_is_its_twin():
    rng, menu = np.random.default_rng(0), np.array([[0, 1, -1, 2], [0, 2, 2.5, 4], [np.inf, 7, 7, 7]])
    for _ in range(20):
        root, theta = rng.normal(0, 0.1, (6, 6)), rng.integers(-1, 3, 6) + rng.normal(0, 0.2, 6)
        both = [
            (root @ root.T, theta.copy(), np.array([0, 1, 1, 0, 1, 1]), menu, 6, np.zeros(6, np.int64))
            for _ in "ab"
        ]
        assert twin.snap(*both[0]) == compiled.snap(*both[1])
        assert_allclose(both[0][1], both[1][1], atol=1e-9)


def test_a_small_table_waits_for_no_compiler(tmp_path):
    code = (
        "import numpy as np, batten; from batten.kernels import background, compiler;"
        "background.request = lambda *_: None; del compiler.Entry.compile;"
        "u, v = np.random.default_rng(0).uniform(1, 9, (2, 150));"
        "assert batten.fit({'u': u, 'v': v, 'y': u / (1 + u * v) * (1 + np.sin(99 * u) / 200)}, 'y').kind == 'law'"
    )
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "BATTEN_COMPILE": ""}
    subprocess.run([sys.executable, "-c", code], check=True, env=fresh)


@pytest.mark.parametrize("wiggly, lost", [(True, "growth of laws"), (False, "power")])
def test_the_folds_lose_nothing_by_leaving_out_beaten_searches(wiggly, lost, monkeypatch):
    x = np.linspace(0.2, 10, 80)
    truth = np.sin(x * x / 6) + np.abs(x - 4) / 3 if wiggly else 1 + 5 / (1 + (3 / x) ** 4)
    data = {"x": x, "y": truth + np.random.default_rng(0).normal(0, 0.2, 80)}
    with quiet():
        quick = batten.fit(data, "y", cv=4)
        assert lost in result_of(quick).beaten
        monkeypatch.setattr("batten.selection.search.beaten", lambda *_: frozenset())
        assert quick.error.estimate == pytest.approx(batten.fit(data, "y", cv=4).error.estimate, rel=0.01)


def test_a_search_reports_its_progress():
    shares = []
    token = threads.on_progress.set(shares.append)
    batten.fit(drawn("u/(1 + 0.3*v)", {"u": (1, 3), "v": (1, 9)}, 60), "y", model="law")
    threads.on_progress.reset(token)
    assert len([share for share in shares if 0 < share < 1]) > 2


def test_a_law_with_every_constant_round_is_a_whole_model(tmp_path):
    fit = batten.fit(drawn("2*pi*sqrt(s)", {"s": (1, 9)}, 60), "y", model="law", cv=2)
    assert fit.equation() == "y = 2*pi*sqrt(s)" and fit.coefficients == {}
    assert fit.inverse_predict([4 * np.pi]) == pytest.approx([4])
    low, high = fit.predict_interval({"s": [4.0]})[0]
    assert low < 4 * np.pi < high < low + 0.05
    fit.save(tmp_path / "m")
    fit.report(tmp_path / "r.html")
    assert "2*pi" in str(batten.load(tmp_path / "m").summary(details=True)) and fit.to_frame().is_empty()


def test_a_named_curve_under_proportional_noise_is_fitted_to_logarithms(tmp_path):
    rng = np.random.default_rng(1)
    x = 10 ** rng.uniform(-2, 3, 120)
    y = (0.05 + 120 / (1 + (2 * x) ** 1.2)) * rng.normal(1, 0.03, 120)
    fit = batten.fit({"x": x, "y": y}, "y", cv=2)
    expected = optimize.least_squares(
        lambda p: np.log(p[0] + (p[1] - p[0]) / (1 + (x / p[2]) ** -p[3])) - np.log(y),
        [0.05, 120, 0.5, -1.2],
        xtol=1e-14,
        ftol=1e-14,
    ).x
    assert fit.kind == "curve"
    assert_allclose(fit.to_frame()["estimate"], expected, rtol=1e-6)
    fit.save(tmp_path / "m.batten")
    assert_allclose(batten.load(tmp_path / "m.batten").predict({"x": x}), fit.predict({"x": x}), rtol=0)


@pytest.mark.parametrize("seed", range(6))
def test_an_inverse_square_is_not_given_up_for_rising_towards_zero(seed):
    data = drawn("3.7/r**2", dict.fromkeys(["r", "u", "v", "w"], (1, 10)), 100, 0.05, seed)
    assert batten.fit(data, "y").predict({"r": [0.5], "u": [5], "v": [5], "w": [5]}) == pytest.approx(
        14.8, 0.08
    )


def test_a_sinusoid_keeps_its_name_where_a_squared_cosine_would_save_a_constant():
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 1, 100)
    assert (
        batten.fit({"x": x, "y": rng.normal(2.7 + 2.7 * np.sin(17 * x + 1), 0.03)}, "y").to_dict()["curve"]
        == "sinusoid"
    )
