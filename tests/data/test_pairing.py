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


def test_indexes_that_disagree_warn_and_pair_by_position():
    frame, target = pd.DataFrame(X), pd.Series(y, index=np.arange(60)[::-1])
    with pytest.warns(BattenWarning, match=r"indexes of X \(0, 1, 2.* y \(59, 58, 57"):
        model = LinearRegression().fit(frame, target)
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_)
    with pytest.warns(BattenWarning, match="sample_weight"):
        batten.assess(LinearRegression(), frame, y, target.abs())
    LinearRegression().fit(frame.set_index(target.index), target)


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
