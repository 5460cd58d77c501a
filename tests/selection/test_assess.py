import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import batten
from batten import (
    Holdout,
    LinearRegression,
    LocalRegression,
    PolynomialClassifier,
    PolynomialRegression,
    assess,
    compare,
)
from batten.data.lazy import training_data
from batten.selection.refit import outer_folds
from tests.support import quiet

pytestmark = pytest.mark.filterwarnings("ignore::batten.SelectionWarning")


def cubic(n=150, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 1))
    return X, X[:, 0] ** 3 - X[:, 0] + noise * rng.normal(size=n)


def by_hand(make, X, y, splits, w=None):
    w = np.ones(len(y)) if w is None else w
    errors = [
        make(train).fit(X[train], y[train], w[train]).predict(X[test]) - y[test] for train, test in splits
    ]
    return np.sqrt(
        np.average(np.concatenate(errors) ** 2, weights=np.concatenate([w[test] for _, test in splits]))
    )


@pytest.mark.parametrize("seed", range(4))
def test_fold_summaries_equal_refitting_every_choice(seed):
    X, y = cubic(60, seed, noise=2.0)
    w, fold = np.random.default_rng(seed).uniform(0.5, 2, 60), np.arange(60) % 5

    def splits(labels):
        return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in np.unique(labels)]

    expected = by_hand(
        lambda train: PolynomialRegression(max_degree=6, cv=splits(fold[train])), X, y, splits(fold), w
    )
    assert assess(PolynomialRegression(max_degree=6), X, y, w, cv=splits(fold)).estimate == pytest.approx(
        expected, rel=1e-9
    )


@pytest.mark.parametrize("cv", [KFold(2), KFold(5), ShuffleSplit(4, random_state=0), TimeSeriesSplit(3)])
@pytest.mark.parametrize("model", [LinearRegression(), PolynomialRegression(3), LocalRegression(), Ridge()])
def test_any_splitter_and_any_model(model, cv):
    X, y = cubic()
    found = assess(model, X, y, cv=cv)
    assert found.estimate == pytest.approx(by_hand(lambda _: clone(model), X, y, list(cv.split(X))), rel=1e-9)
    assert found.low < found.estimate < found.high
    assert not hasattr(model, "n_features_in_")


def test_error_is_in_the_targets_units_and_ignores_row_order():
    X, y = cubic()
    plain, order = assess(PolynomialRegression(), X, y), np.random.default_rng(1).permutation(len(y))
    moved = assess(PolynomialRegression(), 1e3 * X[order] + 5e4, 1e-4 * y[order] + 1)
    assert plain.metric == "rmse" and plain.low < 0.3 < plain.high
    assert (moved.estimate, moved.high) == pytest.approx((1e-4 * plain.estimate, 1e-4 * plain.high), rel=1e-6)
    assert plain.baseline == pytest.approx(y.std())


def test_groups_keep_a_leak_out():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(15), 12)
    X, y = (
        (groups + 0.01 * rng.random(180))[:, None],
        rng.normal(size=15)[groups] + 0.01 * rng.normal(size=180),
    )
    with quiet():
        assert (
            assess(LocalRegression(), X, y, groups=groups).estimate
            > 10 * assess(LocalRegression(), X, y).estimate
        )


def nested_error(model, X, y):
    return assess(model, X, y, cv=2).estimate


def winners_own_error(model, X, y):
    """The biased estimator: the score that won the ladder."""
    ladder = clone(model).fit(X, y).ladder_
    return ladder["cv_error"][ladder["chosen"]][0]


def check_coin_flips(estimator):
    """The true error is one half. The mean of these runs has a standard error of about 0.01."""
    rng, model = (
        np.random.default_rng(0),
        PolynomialClassifier(max_degree=8, alpha=0.01, solver="least_squares", cv=3),
    )
    errors = [estimator(model, rng.uniform(size=(40, 1)), rng.permutation(40) < 20) for _ in range(80)]
    assert np.mean(errors) == pytest.approx(0.5, abs=0.03)


def test_coin_flips_stay_coin_flips():
    check_coin_flips(nested_error)


def test_the_coin_flips_catch_a_biased_estimator():
    with pytest.raises(AssertionError, match=r"0\.5"):
        check_coin_flips(winners_own_error)


def test_the_interval_on_coin_flips_holds_one_half():
    rng = np.random.default_rng(0)
    for _ in range(5):
        error = assess(
            PolynomialClassifier(max_degree=3, cv=4), rng.normal(size=(80, 2)), rng.random(80) < 0.5
        )
        assert error.metric == "error_rate" and error.low < 0.5 < error.high


def test_compare_tells_apart_only_what_differs():
    X, y = cubic()
    found = compare(
        {
            "line": LinearRegression(),
            "cubic": PolynomialRegression(3),
            "quartic": PolynomialRegression(4),
            "ridge": Ridge(0),
        },
        X,
        y,
    )
    assert {found.best, *found.tied} == {"cubic", "quartic"}
    assert found.table["estimate"][0] == pytest.approx(found.table["estimate"][3])  # the same folds
    assert found.table["difference_low"][0] > 0
    assert "cannot be told apart" in repr(found) and "<table>" in found._repr_html_()
    assert len(compare([LinearRegression(), LinearRegression()], X, y).tied) == 1


def test_refusals():
    X, y = cubic()
    with pytest.raises(batten.InputError, match="no error in common"):
        compare([LinearRegression(), PolynomialClassifier()], X, y > 0)
    with pytest.raises(batten.InputError, match="not a model"):
        assess(LinearRegression, X, y)
    with pytest.raises(batten.InputError, match="three rows"):
        assess(LinearRegression(), X[:2], y[:2])


def test_holdout_widens_with_each_different_model():
    (X, y), holdout = cubic(), Holdout(*cubic(seed=1))
    models = [PolynomialRegression(q).fit(X, y) for q in (3, 4, 5)]
    first = holdout.score(models[0])
    assert holdout.score(clone(models[0]).fit(X, y)) == first
    assert first.estimate == pytest.approx(
        np.sqrt(np.mean((models[0].predict(cubic(seed=1)[0]) - cubic(seed=1)[1]) ** 2))
    )
    later = [holdout.score(model) for model in models[::-1]][-1]
    assert (later.n_models, later.estimate) == (3, first.estimate)
    assert later.low < first.low and later.high > first.high


def test_holdout_of_classes_is_the_exact_binomial_interval():
    (X, y), (U, v) = cubic(), cubic(seed=1)
    model = PolynomialClassifier(1).fit(X, np.where(y > 0, "up", "down"))
    found = Holdout(U, np.where(v > 0, "up", "down")).score(model)
    exact = stats.binomtest(round(found.estimate * 150), 150).proportion_ci()
    assert (found.low, found.high) == pytest.approx((exact.low, exact.high))
    with pytest.raises(batten.InputError, match="classes are"):
        Holdout(U, v > 0).score(model)


def test_holdout_notices_the_training_rows():
    X, y = cubic()
    with pytest.warns(batten.SelectionWarning, match="fitted on these rows"):
        Holdout(X, y).score(LinearRegression().fit(X, y))


def test_the_outer_folds_are_blind_to_the_labels():
    X, y = cubic()
    folds = [outer_folds(training_data(X, y > cut, None, None, True), None, 0)[0].folds for cut in (0, 1)]
    np.testing.assert_array_equal(*folds)


def test_other_libraries_models_get_weights_and_groups():
    X, y = cubic()
    w, groups = np.arange(150) % 3 + 1, np.arange(150) // 5
    expected = assess(LinearRegression(), X, y, w, groups).estimate
    for model in (
        make_pipeline(StandardScaler(), Ridge(0)),
        GridSearchCV(Ridge(), {"alpha": [0]}, cv=GroupKFold(3)),
    ):
        assert assess(model, X, y, w, groups).estimate == pytest.approx(expected)
