import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

from batten import InputError, LinearRegression, PolynomialRegression, SelectionWarning
from batten.basis.levels import FEW_ROWS
from batten.rows import Chunk
from batten.selection.folds import look_for_folds, make_folds
from tests.support import column, monomials, quiet


def surface(n, d=2, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, d))
    return X, 1 + X[:, 0] ** 3 - X[:, 0] * X[:, -1] + noise * rng.normal(size=n)


def refit_every_fold(X, y, w, splits, degree):
    """The plain twin: one least-squares fit for each fold."""
    Z, loss, weight = monomials(X, degree), 0, 0
    for train, test in splits:
        root = np.sqrt(w[train])
        theta = np.linalg.lstsq(Z[train] * root[:, None], y[train] * root)[0]
        loss, weight = loss + w[test] @ (Z[test] @ theta - y[test]) ** 2, weight + w[test].sum()
    return np.sqrt(loss / weight)


@pytest.mark.parametrize("cv", [KFold(4), TimeSeriesSplit(3), ShuffleSplit(3, test_size=0.3, random_state=0)])
@pytest.mark.parametrize(("n", "d", "noise"), [(150, 2, 0.1), (150, 2, 1e-9), (20_000, 4, 0.1)])
def test_one_pass_equals_refitting(cv, n, d, noise):
    X, y = surface(n, d, noise)
    w = np.random.default_rng(1).integers(0, 4, n).astype(float)
    ladder = PolynomialRegression(max_degree=5 if d > 2 else 4, cv=cv).fit(X, y, sample_weight=w).ladder_
    everyone = [(np.arange(n), np.arange(n))]
    for row in ladder:
        assert row["cv_error"] == pytest.approx(
            refit_every_fold(X, y, w, cv.split(X), row["degree"]), rel=1e-5, abs=0
        )
        assert row["train_error"] == pytest.approx(
            refit_every_fold(X, y, w, everyone, row["degree"]), rel=1e-5, abs=0
        )


def test_skewed_inputs_are_scored_exactly():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(400, 2))
    y = np.log(X).sum(axis=1) + 0.1 * rng.normal(size=400)
    ladder = PolynomialRegression(max_degree=6, cv=KFold(3)).fit(X, y).ladder_
    for row in ladder[:5]:
        fits = [(PolynomialRegression(int(row["degree"])).fit(X[a], y[a]), b) for a, b in KFold(3).split(X)]
        errors = np.concatenate([model.predict(X[b]) - y[b] for model, b in fits])
        assert row["cv_error"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert (np.diff(ladder["train_error"]) <= 0).all()


def test_penalties_are_scored_as_by_refitting():
    X, y = surface(60, noise=0.5)
    ends = np.arange(4)  # always in training, so that every fold has the same domain
    X[ends] = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    splits = [(np.r_[ends, train + 4], test + 4) for train, test in KFold(4).split(X[4:])]
    with quiet(SelectionWarning):
        model = PolynomialRegression(max_degree=4, alpha="auto", cv=splits).fit(X, y)
    for row in model.ladder_[::7]:
        fixed = PolynomialRegression(int(row["degree"]), alpha=row["alpha"])
        errors = np.concatenate([fixed.fit(X[a], y[a]).predict(X[b]) - y[b] for a, b in splits])
        assert row["cv_error"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-8)
    assert_allclose(
        model.coef_, PolynomialRegression(model.degree_, alpha=model.alpha_).fit(X, y).coef_, rtol=1e-12
    )


def test_automatic_ridge_helps_a_nearly_wide_problem():
    errors = np.zeros(2)
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, coef = rng.normal(size=(50, 40)), rng.normal(size=40)
        y = X @ coef + 4 * rng.normal(size=50)
        errors += [np.linalg.norm(LinearRegression(alpha).fit(X, y).coef_ - coef) for alpha in ("auto", 0)]
    assert errors[0] < 0.8 * errors[1]


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
@pytest.mark.parametrize("n", [40, 5000])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_an_exact_polynomial_gets_its_own_degree(degree, n, offset):
    x = np.linspace(3, 9, n)
    assert PolynomialRegression().fit(column(x), offset + (x - 5) ** degree + x).degree_ == degree


@pytest.mark.parametrize("n", [200, 3 * FEW_ROWS])
def test_the_ladder_ignores_units_and_row_order(n):
    X, y = surface(n)
    order = np.random.default_rng(0).permutation(n)
    plain = PolynomialRegression(max_degree=5).fit(X, y).ladder_
    moved = (
        PolynomialRegression(max_degree=5).fit(X[order] * [1e-3, 7] + [2, 500], 1e4 * y[order] - 3).ladder_
    )
    assert_allclose(moved["cv_error"], 1e4 * plain["cv_error"], rtol=1e-3 if n > FEW_ROWS else 1e-8)
    assert_array_equal(moved["chosen"], plain["chosen"])


@pytest.mark.parametrize("cv", [None, 3, "blocked"])
@pytest.mark.parametrize("units", [30, 2 * FEW_ROWS])
def test_groups_share_a_fold(cv, units):
    rng = np.random.default_rng(0)
    unit = rng.permutation(np.repeat(np.arange(units), 3))
    X = rng.normal(size=(len(unit), 2))
    rows = Chunk(X, X[:, :1], groups=unit.astype(float))
    folds = make_folds(cv, rows, *look_for_folds(rows), 0)
    labels = folds.labels(rows)
    assert len(set(zip(unit, labels, strict=True))) == units
    assert set(labels) == set(range(folds.count))


@pytest.mark.parametrize("copies", [10, FEW_ROWS])
@pytest.mark.parametrize("noise", [0, 1])
def test_replicates_are_spread_over_the_folds(copies, noise):
    rng = np.random.default_rng(0)
    level = rng.permutation(np.repeat(np.arange(6), copies))
    rows = Chunk(column(1.0 * level), column(level + noise * rng.normal(size=len(level))))
    labels = make_folds(5, rows, *look_for_folds(rows), 0).labels(rows)
    assert_allclose(np.bincount(5 * level + labels, minlength=30), copies / 5, rtol=0.2)


def test_groups_reach_a_splitter():
    X, y = surface(90)
    groups = np.repeat(list("abcdef"), 15)
    ladder = PolynomialRegression(max_degree=4, cv=GroupKFold(6)).fit(X, y, groups=groups).ladder_
    assert_allclose(
        PolynomialRegression(max_degree=4).fit(X, y, groups=groups).ladder_["cv_error"], ladder["cv_error"]
    )


def test_warnings_at_both_ends():
    X, y = surface(200)
    with pytest.warns(SelectionWarning, match="top rung"):
        PolynomialRegression(max_degree=2).fit(X, y)
    with pytest.warns(SelectionWarning, match="constant"):
        model = PolynomialRegression().fit(X, np.random.default_rng(5).normal(size=200))
    assert model.degree_ == 0
    assert np.ptp(model.predict(X)) == 0


def test_a_huge_lift_is_refused_with_its_size():
    with pytest.raises(InputError, match=r"30,045,015 terms.*largest degree that fits is 3"):
        PolynomialRegression(10).fit(*surface(50, 20))


@pytest.mark.parametrize("weighted", [False, True])
def test_few_rows_measured_at_once_give_the_ladder_of_the_plain_route(monkeypatch, weighted):
    rng = np.random.default_rng(0)
    X, w = rng.lognormal(size=(80, 2)), rng.integers(0, 4, 80) if weighted else None
    y = np.log(X).sum(axis=1) + 0.1 * rng.normal(size=80)
    tables = []
    for cells in (1 << 16, 0):
        monkeypatch.setattr("batten.selection.fold_grams._FEW_CELLS", cells)
        with quiet():
            tables.append(PolynomialRegression(max_degree=6).fit(X, y, sample_weight=w).ladder_)
    np.testing.assert_allclose(tables[0]["cv_error"], tables[1]["cv_error"], rtol=1e-5)


@pytest.mark.parametrize(("everywhere", "kind"), [(False, "classical"), (True, "HC3")])
def test_more_rows_must_confirm_uneven_scatter_before_long_passes(everywhere, kind):
    from batten.linalg.survey import spread_out

    rng = np.random.default_rng(0)
    X, uneven = rng.uniform(-1, 1, (220_000, 4)), np.full(220_000, everywhere)
    uneven[spread_out(len(X), 2000)] = True
    y = X[:, 0] + rng.normal(size=len(X)) * np.where(uneven, np.exp(X[:, 1]), 1.35)
    auto, named = (PolynomialRegression(4, covariance=own).fit(X, y) for own in ("auto", kind))
    assert_allclose(auto.coef_se_, named.coef_se_)
