"""prefer="accurate" averages the models that do about equally well."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from tests.present import engines
from tests.support import EXAMPLES, example, quiet


@pytest.fixture(scope="module")
def trees():
    return batten.fit(EXAMPLES / "trees.csv", "volume_ft3", prefer="accurate")


def test_the_coefficients_are_the_shares(trees):
    assert trees.kind == "smooth" and trees.intercept == 0
    assert {"power law", "polynomial of degree 2"} < set(trees.coefficients)
    assert sum(trees.coefficients.values()) == pytest.approx(1)
    assert "*(power law)" in str(trees.summary()) and "a constant +" not in str(trees.summary())


@pytest.mark.parametrize("engine", ["python", "c", "javascript", "sqlite", "duckdb"])
def test_code(trees, engine):
    new = pl.DataFrame({"diameter_in": [4.0, 12, 30], "height_ft": [50.0, 75, 110]})
    code = trees.equation("sql" if engine in ("sqlite", "duckdb") else engine)
    assert_allclose(getattr(engines, engine)(code, new), trees.predict(new), rtol=1e-10)


def test_the_gradient_is_that_of_the_predictions(trees):
    rows = example("trees").filter(pl.col("height_ft").is_between(64, 86))  # pairs have kinks at the ends
    up, down = (trees.predict(rows.with_columns(pl.col("height_ft") + step)) for step in (1e-4, -1e-4))
    assert_allclose(trees.gradient(rows)[:, 1], (up - down) / 2e-4, rtol=1e-5)


def test_an_exact_law_stands_alone():
    x = np.linspace(1, 30, 40)
    with quiet():
        fit = batten.fit({"x": x, "y": 3 * x / (2 + x)}, "y", prefer="accurate")
    assert fit.kind in ("curve", "law") and fit.error.estimate < 1e-9
    assert not any(words in str(fit.summary()) for words in ("Alternatives", "Rounded", "greater"))


def test_the_average_is_nearer_the_truth_and_its_intervals_cover():
    def truth(a, b):
        return 5 + a * np.sqrt(b) + np.sin(a)

    rng, misses, inside = np.random.default_rng(0), [], []
    for _ in range(12):
        train, new = ({"a": rng.uniform(1, 5, n), "b": rng.uniform(1, 9, n)} for n in (50, 500))
        y, later = (truth(**rows) + rng.normal(size=len(rows["a"])) for rows in (train, new))
        with quiet():
            fits = [batten.fit(train | {"y": y}, "y", prefer=goal) for goal in ("simple", "accurate")]
        misses.append([np.mean(np.square(fit.predict(new) - truth(**new))) for fit in fits])
        low, high = fits[1].predict_interval(new, kind="prediction").T
        inside.append(np.mean((low < later) & (later < high)))
    assert np.divide(*np.mean(misses, axis=0)) > 1.1
    assert 0.93 < np.mean(inside) < 0.98
