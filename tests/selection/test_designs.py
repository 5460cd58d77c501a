"""Replicated, discrete and designed inputs get the model that their design can support."""

import itertools

import numpy as np
import polars as pl
import pytest

import batten
from batten import PolynomialClassifier, PolynomialRegression
from tests.support import cli, cli_json, example, quiet

A = np.array([-1, 1, -1, 1, 0, 0, 0, 0, 0, -1.414, 1.414, 0, 0])
B = np.array([-1, -1, 1, 1, 0, 0, 0, 0, 0, 0, 0, -1.414, 1.414])
NOISE = np.array([0.1, -0.2, 0.15, 0, 0.2, -0.1, 0, 0.1, -0.2, -0.1, 0.1, 0.05, -0.1])
CORNERS = np.array(list(itertools.product([-1.0, 1.0], repeat=2)))
BOX_BEHNKEN = np.vstack([*(np.insert(CORNERS, j, 0, axis=1) for j in range(3)), np.zeros((3, 3))])
DESIGNS = {
    "central composite": np.c_[A, B],
    "one centre point": np.c_[A, B][np.r_[:5, 9:13]],
    "Box-Behnken": BOX_BEHNKEN,
    "three by three": np.array(list(itertools.product([-1.0, 0, 1], repeat=2)) * 2),
    "three levels": np.repeat([-1.0, 0, 1], 3)[:, None],
    "a lone middle level": np.array([-1.0, -1, -1, 0, 1, 1, 1])[:, None],
}

TOOTH_GROWTH = """
4.2 11.5 7.3 5.8 6.4 10 11.2 11.2 5.2 7 16.5 16.5 15.2 17.3 22.5 17.3 13.6 14.5 18.8 15.5 23.6 18.5 33.9
25.5 26.4 32.5 26.7 21.5 23.3 29.5 15.2 21.5 17.6 9.7 14.5 10 8.2 9.4 16.5 9.7 19.7 23.3 23.6 26.4 20 25.2
25.8 21.2 14.5 27.3 25.5 26.4 22.4 24.5 24.8 30.9 26.4 27.3 29.4 23
"""


def surface(X):
    a, b = X[:, 0], X[:, -1]
    return 60 + 2 * a - b - 3 * a * a - 2 * b * b + a * b


def fitted(model, X, y):
    with quiet():
        return model.fit(X, y)


def run(tmp_path, columns, *arguments):
    pl.DataFrame(columns).write_csv(tmp_path / "data.csv")
    return cli_json("fit", tmp_path / "data.csv", "--target", "y", *arguments)


@pytest.mark.parametrize("name", DESIGNS)
def test_a_design_gets_its_quadratic(name):
    X, rng = DESIGNS[name], np.random.default_rng(0)
    degrees = [
        fitted(PolynomialRegression(), X, surface(X) + 0.2 * rng.normal(size=len(X))).degree_
        for _ in range(30)
    ]
    assert degrees.count(2) >= 27


def test_central_composite_from_the_command(tmp_path):
    columns = {"Run": np.random.default_rng(0).permutation(13) + 1, "a": A, "b": B}
    found = run(tmp_path, columns | {"y": surface(np.c_[A, B]) + NOISE}, "--model", "polynomial")
    assert found["degree"] == 2 and found["features"] == ["a", "b"] and not found["warnings"]
    assert found["error"]["estimate"] == pytest.approx(0.253, abs=0.001)
    assert "Run was left out" in found["notes"][0]


@pytest.mark.parametrize(
    "columns", [{"time": range(1, 14), "a": A}, {"run": range(1, 14)}, {"run": 5 * A + 7, "b": B}]
)
def test_a_counter_stays_without_both_signs_or_another_input(tmp_path, columns):
    assert run(tmp_path, columns | {"y": A + NOISE}, "--model", "linear")["features"] == list(columns)


def test_a_replicated_factorial_keeps_its_interaction():
    X = np.repeat(CORNERS, 4, axis=0)
    y = 10 + 3 * X[:, 0] + 2 * X[:, 0] * X[:, 1] + 0.2 * np.random.default_rng(1).normal(size=16)
    assert PolynomialRegression().fit(X, y).coef_ == pytest.approx([3, 0, 2], abs=0.15)
    assert 0.1 < batten.assess(PolynomialRegression(), X, y).estimate < 0.3


def test_three_doses(tmp_path):
    """R's ToothGrowth (Crampton, 1947)."""
    length = np.array(TOOTH_GROWTH.split(), float)
    dose = np.tile(np.repeat([0.5, 1, 2], 10), 2)
    assert PolynomialRegression().fit(dose[:, None], length).degree_ in (1, 2)
    assert run(tmp_path, {"dose": dose, "y": length})["coefficients"]["dose"] > 0


@pytest.mark.parametrize("copies", [1, 11, 200])
def test_no_swing_between_levels_however_many_replicates(copies):
    X, y = example("dnase")[["concentration"]], example("dnase")["density"]
    X, y = np.tile(X.to_numpy(), (copies, 1)), np.tile(y.to_numpy(), copies)
    y = y + 0.01 * np.random.default_rng(0).normal(size=len(y)) * (copies > 1)
    model = PolynomialRegression().fit(X, y)
    assert model.degree_ in (2, 3)
    assert batten.assess(PolynomialRegression(), X, y).estimate < 2 * model.sigma_


@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize("rule", [np.logical_and, np.logical_xor])
def test_yes_or_no_inputs(rule, n):
    X = np.random.default_rng(0).integers(0, 2, (n, 2))
    assert batten.assess(PolynomialClassifier(), X, rule(*X.T)).estimate == 0


def zero_heavy(rng, n):
    return np.where(rng.random(n) < 0.7, 0, rng.uniform(0, 10, n))[:, None]


def test_mostly_zeros(tmp_path):
    rng = np.random.default_rng(0)
    x = zero_heavy(rng, 300)[:, 0]
    error = run(tmp_path, {"x": x, "y": 2 * x + rng.normal(size=300)}, "--model", "polynomial")["error"]
    assert 0.7 < error["low"] < 1 < error["high"] < 1.4


@pytest.mark.parametrize(
    ("draw", "n"),
    [
        (zero_heavy, 300),
        (lambda rng, n: rng.integers(0, 3, (n, 1)), 24),
        (lambda rng, n: rng.integers(0, 2, (n, 2)), 60),
    ],
)
def test_error_intervals_cover_on_tied_inputs(draw, n):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(40):
        X, fresh = draw(rng, n), draw(rng, 2000)
        y = 2 * X[:, 0] + rng.normal(size=n)
        truth = np.sqrt(
            1 + np.mean((fitted(PolynomialRegression(), X, y).predict(fresh) - 2 * fresh[:, 0]) ** 2)
        )
        error = batten.assess(PolynomialRegression(), X, y)
        covered += error.low <= truth <= error.high
    assert covered >= 36


@pytest.mark.parametrize("model", ["auto", "linear", "polynomial"])
def test_one_row_for_each_level_has_no_error(tmp_path, model):
    columns = {"site": list("abcdefghij"), "y": np.arange(10.0) ** 2}
    found = run(tmp_path, columns, "--features", "site", "--model", model)
    assert found["error"]["estimate"] is None
    assert any("as many levels as there are rows" in line for line in found["warnings"])


def test_a_rare_curved_risk():
    x = np.repeat(np.arange(-3.0, 4), 200)[:, None]
    y = np.concatenate([np.arange(200) < k for k in (60, 10, 2, 1, 2, 10, 60)])
    model = PolynomialClassifier().fit(x, y)
    ends, middle = model.predict_proba([[3.0], [0.0]])[:, 1]
    assert ends == pytest.approx(0.3, abs=0.02) and middle < 0.02
    assert model.ladder_.dtype.names[-1] == "cv_log_loss" and "log loss" in repr(model.summary())
    assert (
        "log loss"
        not in repr(fitted(PolynomialClassifier(solver="least_squares"), x, y).summary()).split("Equation")[0]
    )


@pytest.mark.parametrize(("n", "seeds"), [(300, 20), (5000, 5)])
def test_a_clean_circle_has_degree_two(n, seeds):
    models = []
    for seed in range(seeds):
        X = np.random.default_rng(seed).uniform(-1.2, 1.2, (n, 2))
        models.append(PolynomialClassifier().fit(X, (X**2).sum(axis=1) < 0.6))
    assert all(model.degree_ == 2 for model in models)
    assert n < 5000 or all(model.boundary_.kind == "circle" for model in models)


def test_a_useless_classifier_says_so_once(tmp_path):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        a, y = rng.random(80), rng.choice(["u", "v"], 80)
        assert (
            sum("better than a constant" in line for line in run(tmp_path, {"a": a, "y": y})["warnings"]) == 1
        )
        assert "better than a constant" in cli("fit", tmp_path / "data.csv", "--target", "y").stderr
        with pytest.warns(batten.SelectionWarning, match="better than a constant"):
            PolynomialClassifier().fit(a[:, None], y)


def test_a_target_constant_to_rounding():
    k = np.arange(30.0)
    y = (0.1 * k + 0.3) - 0.1 * k
    assert fitted(PolynomialRegression(), k[:, None], y).degree_ == 0
    summary = fitted(batten.LinearRegression(), k[:, None], y).summary()
    assert np.isnan([summary.terms["p"][1], summary.statistics["f_p"]]).all()
    assert "constant to within rounding" in repr(summary)


@pytest.mark.parametrize("rows", [40, 60, 150])
@pytest.mark.parametrize("rate", [1, 2, 4])
def test_a_missed_curve_without_noise_is_no_series(rows, rate):
    x = np.linspace(-1, 1, rows)[:, None]
    with pytest.warns(batten.BattenWarning, match="misses a pattern"):
        model = PolynomialRegression(2).fit(x, np.exp(rate * x[:, 0]))
    assert "HAC" not in repr(model.summary())


def test_a_higher_degree_is_advised_only_where_it_could_help():
    x = np.linspace(-1, 1, 60)[:, None]
    with pytest.warns(batten.SelectionWarning, match="Raise max_degree"):
        PolynomialRegression(max_degree=2).fit(x, np.exp(2 * x[:, 0]))
    assert PolynomialRegression(max_degree=2).fit(x, x[:, 0] ** 2).degree_ == 2
    assert PolynomialRegression().fit(BOX_BEHNKEN, surface(BOX_BEHNKEN) + np.resize(NOISE, 15)).degree_ == 2
