"""Targets, weights and groups beside X, and columns matched by label."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import batten
from batten import BattenWarning, InputError, LinearRegression
from tests.support import quiet

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 2))
y = X @ [1, 10] + rng.normal(size=60)
WEIGHTS, GROUPS = rng.lognormal(size=60), np.arange(60) // 5
DAYS = np.datetime64("2020-01-01") + np.arange(60)


@pytest.mark.parametrize("times", [DAYS, (DAYS - DAYS[0]).astype("m8[ms]")], ids=["dates", "durations"])
@pytest.mark.parametrize(
    "wrap", [pl.Series, pd.Series, lambda t: pl.DataFrame({"t": t}), lambda t: pd.DataFrame({"t": t}), list]
)
def test_a_target_of_times_needs_a_unit(times, wrap):
    with pytest.raises(InputError, match=r"dates or durations.*seconds or days"):
        LinearRegression().fit(X, wrap(times))


FRAME, TARGET = pd.DataFrame(X, columns=["a", "b"]), pd.Series(y)
PLANE = LinearRegression().fit(FRAME, y)
DOORS = {
    "fit": lambda other: LinearRegression().fit(FRAME, other).coef_,
    "weights": lambda other: LinearRegression().fit(X, TARGET, other**2).coef_,
    "groups": lambda other: LinearRegression().fit(FRAME, y, groups=other // 4).coef_se_,
    "classes": lambda other: batten.PolynomialClassifier(1, alpha=1).fit(FRAME, other > 0).coef_,
    "formula": lambda other: batten.BattenRegressor("y ~ b").fit(FRAME, other).coef_,
    "lift": lambda other: (
        make_pipeline(batten.PolynomialLift(1), linear_model.Ridge()).fit(FRAME, other)[-1].coef_
    ),
    "partial_fit": lambda other: LinearRegression().partial_fit(FRAME, other).coef_,
    "score": lambda other: PLANE.score(FRAME, other),
    "formula score": lambda other: batten.BattenRegressor("y ~ b").fit(FRAME, y).score(FRAME, other),
    "class score": lambda other: (
        batten.PolynomialClassifier(1, alpha=1).fit(FRAME, y > 0).score(FRAME, other > 0)
    ),
    "assess": lambda other: batten.assess(LinearRegression(), FRAME, other).estimate,
    "compare": lambda other: batten.compare([LinearRegression()], FRAME, other).table["estimate"],
    "holdout": lambda other: batten.Holdout(FRAME + 1, other).score(PLANE).estimate,
    "dict holdout": lambda other: batten.Holdout(dict(FRAME + 1), other).score(PLANE).estimate,
    "dict": lambda other: batten.fit({"b": FRAME.b, "y": other}, "y ~ b").intercept,
    "dict to predict": lambda other: PLANE.result_.predict({"a": FRAME.a, "b": other}),
    "interval": lambda other: PLANE.predict_interval(FRAME, kind="prediction", sample_weight=other**2),
}


@pytest.mark.parametrize("door", DOORS)
def test_the_same_labels_in_another_order_are_refused(door):
    with pytest.raises(InputError, match=r"indexes of .* \(0, 1, 2.*\(59, 58, 57.*another order.*\.loc\["):
        DOORS[door](TARGET[::-1])
    with quiet():
        assert_allclose(DOORS[door](TARGET.set_axis(range(100, 160))), DOORS[door](y))


def test_other_labels_pair_by_position():
    backwards, shifted = np.arange(60)[::-1], np.arange(1, 61)
    assert_allclose(LinearRegression().fit(FRAME.loc[backwards], TARGET.loc[backwards]).coef_, PLANE.coef_)
    with pytest.warns(BattenWarning, match="share only some labels"):
        assert_allclose(DOORS["fit"](TARGET.set_axis(shifted)), PLANE.coef_)
    with pytest.raises(InputError, match=r"indexes of y .* and sample_weight"):
        LinearRegression().fit(FRAME.set_axis(shifted + 99), TARGET, TARGET[::-1] ** 2)


@pytest.mark.parametrize("labels", [[0, 1], [1, 0], [2020, 2021], [5, "a"]])
def test_integer_labels_are_matched_by_label(labels, tmp_path):
    frame = pd.DataFrame(X, columns=labels)
    LinearRegression().fit(frame, y).save(tmp_path / "plane.batten")
    model, expected = batten.load(tmp_path / "plane.batten"), LinearRegression().fit(X, y).predict(X)
    for given in (frame, frame[labels[::-1]], X):
        assert_allclose(model.predict(given), expected)
    with pytest.raises(InputError, match="lacks the column"):
        model.predict(frame.rename(columns={labels[0]: 7}))


@pytest.mark.parametrize(
    "make",
    [
        LinearRegression,
        linear_model.Ridge,
        lambda: make_pipeline(StandardScaler(), linear_model.Ridge()),
        lambda: make_pipeline(StandardScaler(), batten.PolynomialRegression(max_degree=2)),
        lambda: GridSearchCV(linear_model.Ridge(), {"alpha": [0.1, 30]}, cv=GroupKFold(2)),
    ],
)
def test_assess_is_the_same_under_metadata_routing(make):
    plain = batten.assess(make(), X, y, WEIGHTS, GROUPS, cv=3)
    with config_context(enable_metadata_routing=True):
        assert batten.assess(make(), X, y, WEIGHTS, GROUPS, cv=3).estimate == pytest.approx(plain.estimate)


def test_assess_hands_on_requested_weights_and_groups():
    seen = []

    class Watched(LinearRegression):
        def fit(self, X, y, sample_weight=None, groups=None):
            seen.append((len(sample_weight), len(groups)))
            return super().fit(X, y, sample_weight, groups)

    with config_context(enable_metadata_routing=True):
        steps = (
            StandardScaler().set_fit_request(sample_weight=False),
            Watched().set_fit_request(sample_weight=True),
        )
        batten.assess(make_pipeline(*steps), X, y, WEIGHTS, GROUPS, cv=3)
    assert set(seen) == {(40, 40)}
