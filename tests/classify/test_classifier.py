import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from batten import (
    PLA,
    ConvergenceWarning,
    Pocket,
    PolynomialClassifier,
    PolynomialLift,
    SelectionWarning,
    vc_bound,
)
from batten.classify.conic import name_conic
from tests.support import column, example, quiet

SOLVERS = ["logistic", "least_squares", "pla", "pocket"]
CONICS = [
    ((0.6, -1, -1), "circle", 1, (0.6**0.5, 0.6**0.5)),
    ((-0.6, 1, 1), "circle", -1, (0.6**0.5, 0.6**0.5)),
    ((0.6, -1, -2), "ellipse", 1, (0.6**0.5, 0.3**0.5)),
    ((0.6, -1, 2), "hyperbola", -1, (0.6**0.5, 0.3**0.5)),
    ((0.6, 1, 2), "none", None, None),
]


def square(n=5000, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (n, 2))


@pytest.mark.parametrize(("weights", "kind", "inside", "axes"), CONICS)
def test_conics_from_their_weights(weights, kind, inside, axes):
    found = name_conic(weights[0], np.zeros(2), np.diag(weights[1:]).astype(float), np.ones(2), (-1, 1))
    assert (found.kind, found.inside, found.axes) == (kind, inside, axes and pytest.approx(axes))


@pytest.mark.parametrize(("weights", "kind", "inside", "axes"), CONICS)
@pytest.mark.parametrize(("centre", "size", "angle"), [((0, 0), 1, 0), ((500, 1000), 3, 30)])
def test_conics_from_sampled_points(weights, kind, inside, axes, centre, size, angle):
    T, turn = square(), np.radians(angle)
    X = size * T @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]] + centre
    with quiet():
        found = PolynomialClassifier(2).fit(X, np.where(weights[0] + T**2 @ weights[1:] > 0, 1, -1)).boundary_
    assert (found.kind, found.inside) == (kind, inside)
    if axes:
        assert_allclose(found.centre, centre, atol=0.01 * size)
        assert_allclose(found.axes, np.multiply(axes, size), rtol=0.02)
        assert kind == "circle" or abs((found.angle - angle + 90) % 180 - 90) < 1


@pytest.mark.parametrize(
    ("rule", "kind", "centre"),
    [
        (lambda a, b: b > 0.5 * a + 0.1, "line", None),
        (lambda a, b: b > 2 * (a - 0.2) ** 2 - 0.5, "parabola", (0.2, -0.5)),
        (lambda a, b: (a - 0.1) * b > 0, "lines", (0.1, 0)),
        (lambda a, b: abs(a + b) < 0.5, "lines", None),
        (lambda a, b: a**2 / 0.8 + b**2 / 0.005 < 1, "ellipse", (0, 0)),
    ],
)
def test_other_shapes(rule, kind, centre):
    T = square()
    found = PolynomialClassifier(2).fit(T * [1, 100], rule(*T.T)).boundary_
    assert found.kind == kind
    if centre:
        assert_allclose(np.divide(found.centre, [1, 100]), centre, atol=0.02)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_ring_far_from_the_origin(solver):
    rng = np.random.default_rng(0)
    radius, turn = np.r_[rng.uniform(0, 1, 150), rng.uniform(2, 2.5, 150)], rng.uniform(0, 2 * np.pi, 300)
    X, y = (
        np.c_[500 + radius * np.cos(turn), 1000 + radius * np.sin(turn)],
        np.where(radius < 1.5, "disc", "ring"),
    )
    model = PolynomialClassifier(solver=solver).fit(X, y)
    assert (model.degree_, model.score(X, y), model.boundary_.inside) == (2, 1, "disc")
    assert_allclose(model.boundary_.centre, (500, 1000), atol=0.4)


@pytest.mark.parametrize("seed", range(20))
def test_perceptrons_on_a_line(seed):
    x = np.arange(1, 11)
    assert (
        PolynomialClassifier(1, solver=PLA(random_state=seed)).fit(column(x), x > 7).score(column(x), x > 7)
        == 1
    )
    x = np.arange(1, 21) - 10.5
    y = (x > 0) ^ np.isin(np.arange(20), [2, 16])
    assert (
        PolynomialClassifier(1, solver=Pocket(random_state=seed)).fit(column(x), y).score(column(x), y) == 0.9
    )
    with pytest.warns(ConvergenceWarning, match="pocket"):
        PolynomialClassifier(1, solver=PLA(500, random_state=seed)).fit(column(x), y)


def test_separable_data_without_a_ridge():
    x = np.arange(1, 11)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = PolynomialClassifier(1, alpha=0).fit(column(x), x > 7)
    assert -model.intercept_[0] / model.coef_[0, 0] == pytest.approx(7.5, abs=0.1)


@pytest.mark.parametrize("rows", [slice(None), slice(50, None)])
def test_ridge_equals_scikit_learn_on_the_scaled_basis(rows):
    data = example("iris")[rows]
    X, y, w = data.drop("species").to_numpy(), data["species"].to_numpy(), np.linspace(0.5, 2, len(data))
    Z = PolynomialLift(2, "chebyshev").fit_transform(X)[:, 1:]
    theirs = LogisticRegression(C=10, solver="newton-cholesky", tol=1e-12).fit(Z, y, sample_weight=w)
    assert_allclose(
        PolynomialClassifier(2, alpha=0.1).fit(X, y, sample_weight=w).predict_proba(X),
        theirs.predict_proba(Z),
        atol=1e-9,
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_several_classes(solver):
    X = square(400)
    X = X[np.abs(np.abs(X[:, 0]) - 0.3) > 0.1]
    y = np.array(["left", "middle", "right"])[np.digitize(X[:, 0], [-0.3, 0.3])]
    assert PolynomialClassifier(2, solver=solver).fit(X, y).score(X, y) > 0.97


@pytest.mark.parametrize("n", [300, 6000])
def test_the_ladder_equals_refitting(n):
    X = square(n)
    y = ((X**2).sum(axis=1) < 0.6) ^ (np.random.default_rng(1).random(n) < 0.05)
    splits = list(StratifiedKFold(4).split(X, y))
    with quiet():
        model = PolynomialClassifier(max_degree=4, alpha=0.01, cv=splits).fit(X, y)
    assert model.degree_ == (2 if n == 300 else 4)  # many rows show that the risk levels off at 5%
    for row in model.ladder_:
        Z = PolynomialLift(int(row["degree"]), "chebyshev").fit_transform(X)[:, 1:]
        fits = [
            (LogisticRegression(C=100, solver="newton-cholesky", tol=1e-10).fit(Z[a], y[a]), b)
            for a, b in splits
        ]
        assert row["cv_error"] == pytest.approx(
            sum((fit.predict(Z[b]) != y[b]).sum() for fit, b in fits) / n, abs=1e-3
        )
        logs = np.concatenate([fit.predict_log_proba(Z[b])[np.arange(len(b)), 1 * y[b]] for fit, b in fits])
        assert row["cv_log_loss"] == pytest.approx(-logs.mean(), rel=5e-3)
        with quiet():
            assert row["vc_bound"] == pytest.approx(
                row["train_error"] + vc_bound(n, int(row["vc_dimension"]))
            )


def test_coin_flips_warn():
    with pytest.warns(SelectionWarning, match="no better than a constant"):
        PolynomialClassifier().fit(square(200), np.random.default_rng(3).random(200) < 0.4)
