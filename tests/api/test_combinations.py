"""Every kind of model with every option. The manual's table is the specification."""

import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from tests.support import ROOT, example, quiet

MODELS = {
    "auto": {},
    "linear": {"model": "linear"},
    "polynomial": {"model": "polynomial"},
    "equation": {"model": "equation"},
    "curve": {"curve": "logistic"},
    "law": {"model": "law"},
    "smooth": {"model": "smooth"},
    "local": {"model": "local"},
    "formula": {"formula": "{} ~ x + I(x^2)"},
    "classifier": {"model": "classifier"},
}
OPTIONS = {
    "robust": ("y", {"loss": "robust"}),
    "quantile": ("y", {"quantile": 0.75}),
    "minimax": ("y", {"loss": "minimax"}),
    "Poisson": ("count", {"loss": "poisson"}),
    "negative binomial": ("count", {"loss": "negative-binomial"}),
    "gamma": ("y", {"loss": "gamma"}),
    "Tweedie": ("count", {"loss": "tweedie"}),
    "binomial": ("share", {"loss": "binomial", "weight": "trials"}),
    "two classes": ("two", {"loss": "binomial"}),
    "more classes": ("three", {}),
    "`shape`": ("y", {"shape": "increasing"}),
    "`weight`": ("y", {"weight": "trials"}),
    "`group`": ("y", {"group": "subject"}),
    "`covariance`": ("y", {"covariance": "HC3"}),
    "blocked `cv`": ("y", {"cv": "blocked"}),
    "`by`": ("y", {"by": "site"}),
    "`degree`": ("y", {"degree": 1}),
}


def rows(n=90):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, n)
    mean = 0.9 / (1 + np.exp(5 - x))
    columns = {"x": x, "mean": mean, "trials": [20.0, 30.0] * (n // 2), "subject": np.arange(n) // 3}
    return pl.DataFrame(columns).with_columns(
        site=pl.Series(["a", "b"] * (n // 2)),
        y=10 * mean + 1 + rng.normal(0, 0.3, n),
        count=rng.poisson(40 * mean),
        share=rng.binomial([20, 30] * (n // 2), mean) / ([20, 30] * (n // 2)),
        two=pl.Series(np.where(rng.random(n) < mean, "yes", "no")),
        three=pl.Series(np.array(["p", "q", "r"])[np.digitize(x + rng.normal(0, 1.5, n), [4, 6])]),
    )


def manual():
    """Each cell of the table in docs/combinations.md: "✓", or the number of the reason."""
    lines = re.findall(r"^\| (.*) \|$", (ROOT / "docs" / "combinations.md").read_text(), re.M)
    header, _, *body = ([cell.strip() for cell in line.split("|")] for line in lines)
    return {
        (model.strip("`"), row[0]): cell
        for row in body
        for model, cell in zip(header[1:], row[1:], strict=True)
    }


def fitted(model, option, **instead):
    target, keywords = OPTIONS[option]
    target = "two" if model == "classifier" and target == "y" else target
    keywords = MODELS[model] | keywords | instead
    if "formula" in keywords:
        keywords["formula"] = keywords["formula"].format(target)
    with quiet():
        return target, batten.fit(rows(), target, features=None if "formula" in keywords else "x", **keywords)


def test_the_manual_lists_every_pairing():
    assert manual().keys() == {(model, option) for model in MODELS for option in OPTIONS}


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("model", MODELS)
def test_a_pairing_works_or_says_what_does(model, option, tmp_path):
    if manual()[model, option] != "✓":
        with pytest.raises(batten.InputError) as refusal:
            fitted(model, option)
        if advice := re.search(r'[Uu]se model="(\w+)"', str(refusal.value)):
            assert fitted(advice[1], option)[1].predict(rows()).shape == (90,)
        else:
            assert re.search("Leave it out|Fit a regression", str(refusal.value))
        return
    (target, fit), data = fitted(model, option), rows()
    predicted = fit.predict(data)
    if data[target].dtype == pl.String:
        assert np.mean(predicted == data[target].to_numpy()) > 0.6
    else:
        assert np.corrcoef(predicted, data["mean"])[0, 1] > 0.9  # an exponential is no S
    if option != "`by`":
        with quiet():
            low, high = np.moveaxis(fit.predict_interval(data), 1, 0)
        assert (low <= high).all() and np.isfinite(high).all() and np.isfinite(fit.gradient(data)).all()


@pytest.mark.parametrize("option", list(OPTIONS)[:11])
@pytest.mark.parametrize("model", ["curve", "local", "equation", "law"])
def test_other_losses_have_an_error_a_summary_and_a_file(model, option, tmp_path):
    if manual()[model, option] == "✓":
        fit = fitted(model, option, cv=2)[1]
        with quiet():
            fit.save(tmp_path / "m")
            loaded = batten.load(tmp_path / "m")
            assert 0 < loaded.error.estimate < loaded.error.baseline and "fitted to 90 rows" in repr(loaded)
            assert (loaded.predict(rows()) == fit.predict(rows())).all() and loaded.plot() is not None


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_dnase_gets_its_curve_under_a_robust_loss_and_beside_an_idle_column(seed):
    data = example("dnase")
    data = data if seed is None else data.with_columns(idle=np.random.default_rng(seed).normal(size=16))
    with quiet():
        assert batten.fit(data, "density", loss="squared" if seed else "robust").to_dict()["curve"] == "hill"


def test_seven_exact_rows_get_their_curve():
    x = np.array([0.5, 1, 2, 4, 8, 16, 32])
    assert batten.fit({"x": x, "y": 10 * x / (3 + x)}, "y").equation() == "y = 10*x/(3 + x)"


@pytest.mark.parametrize("keywords", [{"loss": "robust"}, {"quantile": 0.5}])
@pytest.mark.parametrize("seed", range(3))
def test_other_losses_stay_tame_outside_the_data(keywords, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 10, 120)
    fit = batten.fit({"x": x, "y": np.sin(x) + rng.normal(0, 0.2, 120)}, "y", **keywords)
    assert np.abs(fit.predict({"x": [0.1, 10.9]})).max() < 2.6


def test_one_logistic_regression_however_it_is_asked_for():
    data = rows().select("x", "two")
    first, *others = (
        batten.fit(data, "two ~ x"),
        batten.fit(data, "two", model="classifier", degree=1, alpha=0),
        batten.fit(data, "two", model="linear", loss="binomial"),
    )
    for fit in others:
        assert_allclose(fit.predict_interval(data), first.predict_interval(data), rtol=1e-7)
        assert_allclose(fit.gradient(data), first.gradient(data), rtol=1e-7)
        assert repr(fit.anova()) == repr(first.anova())


@pytest.mark.parametrize("count", [2, 3])
def test_a_table_sorted_by_its_class_is_no_series(count):
    data = rows(300).select("x", y="two" if count == 2 else "three")
    in_blocks = pl.concat(sorted(data.partition_by("y"), key=len))
    assert batten.fit(in_blocks, "y ~ x").to_dict()["covariance"] == "classical"


@pytest.mark.parametrize("keywords", [{"sigma": 0.3}, {"loss": "robust"}])
def test_alternatives_go_with_gaps_and_known_errors(keywords):
    data = rows().select("y", x=pl.when(pl.int_range(90) % 9 > 0).then("x"))
    with quiet():
        others = batten.fit(data, "y", cv=2, **keywords).alternatives()
    assert others and all(np.isfinite(other.predict(data)).all() for other in others)
