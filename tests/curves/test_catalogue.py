"""The named curves: recovery in any units, their ranking, and curves by level."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from batten.curves.catalogue import CATALOGUE
from batten.curves.form import Form
from batten.curves.named import fit_entry
from batten.curves.scatter import Points
from batten.errors import RankWarning, SelectionWarning
from batten.selection.curves import rank_curves
from batten.terms.expression import Indicator
from tests.curves.problems import planted
from tests.support import example, quiet, training_data


def data_of(x, y, **options):
    return training_data(pl.DataFrame({"x": x, "y": y}), "y", **options)


@pytest.mark.parametrize("name", CATALOGUE)
def test_planted_parameters_come_back_in_any_units(name):
    rng = np.random.default_rng(0)
    for _ in range(3):
        x, y, truth = planted(name, rng, noise=1e-7)
        assert fit_entry(CATALOGUE[name], Points(x, y)).parameters == pytest.approx(truth, rel=1e-3, abs=0)


@pytest.mark.parametrize("name", CATALOGUE)
def test_units_row_order_and_counts_change_nothing(name):
    rng, entry = np.random.default_rng(1), CATALOGUE[name]
    x, y, _ = planted(name, rng, decades=0)
    counts = rng.integers(0, 4, len(x))

    def fitted(scatter, at):
        found = fit_entry(entry, scatter)
        return found.problem.form.value({"x": at}, found.parameters)[0]

    rows = rng.permutation(np.repeat(np.arange(len(x)), counts))
    expected = fitted(Points(x, y, 1.0 * counts), x)
    assert_allclose(
        fitted(Points(3e-7 * x[rows], 7e8 * y[rows]), 3e-7 * x) / 7e8, expected, atol=1e-6 * y.std()
    )


@pytest.mark.parametrize("name", [name for name in CATALOGUE if name != "5pl"])
def test_the_ranking_finds_the_planted_curve(name):
    x, y, _ = planted(name, np.random.default_rng(2), noise=1e-3)
    assert rank_curves(data_of(x, y))[0].description == name


def test_intervals_cover():
    rng, held = np.random.default_rng(0), []
    for _ in range(100):
        x, y, truth = planted("michaelis-menten", rng, n=12, noise=0.15)
        terms = batten.fit({"x": x, "y": y}, "y", curve="michaelis-menten").summary(level=0.8).terms
        held.append((terms["low"] < list(truth.values())) & (list(truth.values()) < terms["high"]))
    assert 0.7 < np.mean(held) < 0.9


def test_a_falling_dose_response_with_a_dose_of_zero():
    dose = np.repeat([0, 0.01, 0.1, 0.3, 1, 3, 10, 100], 2)
    fit = batten.fit({"dose": dose, "y": 5 + 95 / (1 + (dose / 2) ** 0.8)}, "y", curve="4pl")
    assert fit.coefficients == pytest.approx({"bottom": 5, "top": 100, "ec50": 2, "hill": -0.8})
    assert_allclose(fit.predict({"dose": [0.0]}), 100)


def test_years_count_from_the_first():
    year = np.arange(1990.0, 2020)
    fit = batten.fit({"year": year, "y": 4 * np.exp(0.5 * (year - 1990))}, "y", curve="exponential-growth")
    assert fit.equation() == "y = 4*exp(0.5*(year - 1990))"


def test_left_out_predictions_are_nearly_those_of_refits():
    x, y, _ = planted("hill", np.random.default_rng(3), n=40, decades=0)
    weights = np.r_[0.0, 1 + x[1:]]
    curve = next(
        curve for curve in rank_curves(data_of(x, y, weights=weights)) if curve.description == "hill"
    )
    refits = [fit_entry(CATALOGUE["hill"], Points(x, y, weights * (x != at))) for at in x]
    expected = [
        fit.problem.form.value({"x": at}, fit.parameters)[0] for fit, at in zip(refits, x, strict=True)
    ]
    assert_allclose(curve.left_out, expected, atol=0.1 * curve.error)


def test_a_warm_ranking_is_the_cold_one():
    data = training_data(example("puromycin"), "rate")
    fold = data.take(np.arange(2, 23))
    warm, cold = rank_curves(fold, rank_curves(data)), rank_curves(fold)
    assert warm[0].description == cold[0].description
    assert_allclose(warm[0].model().predict(data.rows.X), cold[0].model().predict(data.rows.X), rtol=1e-6)


def test_noise_seldom_passes_for_a_curve():
    rng = np.random.default_rng(0)
    assert sum(bool(rank_curves(data_of(rng.random(50), rng.normal(size=50)))) for _ in range(12)) <= 2


def test_the_catalogue_is_ranked_and_its_error_covers_the_choice():
    x, y, _ = planted("gompertz", np.random.default_rng(0), n=80, noise=0.01, decades=0)
    fit = batten.fit({"x": x, "y": y}, "y", model="curve", cv=3)
    assert fit.to_dict()["curve"] == "gompertz" and len(fit.candidates) > 3
    assert fit.error.low < 0.01 * y.std() < fit.error.high


def test_a_poor_best_curve_is_called_so():
    x, noise = np.linspace(0, 10, 80), np.random.default_rng(0).normal(size=80)
    with pytest.warns(SelectionWarning, match="leaves a pattern"):
        batten.fit({"x": x, "y": np.sqrt(x) + 0.2 * np.sin(3 * x) + 0.01 * noise}, "y", model="curve")
    with pytest.warns(SelectionWarning, match="A straight line fits as well"):
        batten.fit({"x": x, "y": 2 * x + 0.1 * noise}, "y", model="curve")
    with pytest.raises(batten.InputError, match="support none"):
        batten.fit({"x": x, "y": np.ones(80)}, "y", model="curve")


@pytest.mark.parametrize(
    ("name", "truth", "message"),
    [
        ("michaelis-menten", lambda x: 2 * x, "'vmax', 'km'.*where the curve levels off"),
        ("two-exponentials", lambda x: 3 * np.exp(-0.4 * x), "rate'.*two distinct rates"),
        ("gaussian", lambda x: 0 * x, "'center', 'sigma'"),
    ],
)
def test_what_the_data_leave_open_is_named(name, truth, message):
    x = np.linspace(0, 10, 30)
    y = truth(x) + 0.05 * truth(x).std() * np.random.default_rng(0).normal(size=30)
    with pytest.warns(RankWarning, match=f"do not determine .*{message}"):
        batten.fit({"x": x, "y": y}, "y", curve=name)


def test_levels_share_what_they_can():
    rng, dose = np.random.default_rng(0), np.tile(np.geomspace(0.01, 100, 12), 3)
    y = 1 + 4 / (1 + (np.repeat([0.2, 1, 6], 12) / dose) ** 1.5) + 0.02 * rng.normal(size=36)
    fit = batten.fit({"dose": dose, "drug": np.repeat(["a", "b", "c"], 12), "y": y}, "y", model="curve")
    expected = {"top": 5, "bottom": 1, "ec50[a]": 0.2, "ec50[b]": 1, "ec50[c]": 6, "hill": 1.5}
    assert fit.coefficients == pytest.approx(expected, rel=0.03)


def test_a_spread_form_agrees_with_its_plain_twin():
    rng, entry = np.random.default_rng(0), CATALOGUE["4pl"]
    levels = {Indicator("g", str(k)): 1.0 * (np.arange(12) % 3 == k) for k in range(3)}
    scatter = Points(rng.random(12), rng.random(12), None, levels)
    fast = scatter.spread(scatter.pose(entry, entry.formula), ["top", "hill"]).form
    plain, values = Form(fast.expression), dict(zip(fast.names, 1 + rng.random(8), strict=True))
    assert (fast.names, fast.linear, fast.shape) == (plain.names, plain.linear, plain.shape)
    assert_allclose(fast.tangent(scatter.inputs, values), plain.tangent(scatter.inputs, values))


def test_many_rows_are_searched_on_a_sample_and_fitted_whole():
    x, y, _ = planted("plateau", np.random.default_rng(0), n=30_000, decades=0)
    fit = batten.fit({"x": x, "y": y}, "y", model="curve")
    plateau, initial, rate = fit.coefficients.values()
    slopes = np.c_[1 - np.exp(-rate * x), np.exp(-rate * x), (plateau - initial) * x * np.exp(-rate * x)]
    terms = fit.summary().terms
    assert np.all(np.abs(np.linalg.lstsq(slopes, y - fit.predict({"x": x}))[0]) < 1e-5 * terms["std_error"])
    assert_allclose(terms["high"] - terms["low"], 2 * 1.96 * terms["std_error"], rtol=1e-3)


def test_a_decay_that_underflows_in_one_level_does_not_stop_the_ranking():
    """16 rows of the spinach assay in R's drc package."""
    data = {
        "dose": [0.01, 1.85, 5.56, 0.01, 0.03, 1, 0, 9.38, 0.1, 2.34, 0.3, 1.85, 0, 0.03, 0, 0.3],
        "herbicide": list("dbbdddbbdbdbddbd"),
        "y": np.r_[
            [2.06676, 0.42093, 0.27342, 1.98471, 2.10748, 0.20673, 1.02654, 0.34033],
            [1.50709, 0.5372, 0.62185, 0.44823, 2.14703, 1.53094, 1.81295, 0.70295],
        ],
    }
    with quiet():
        fit = batten.fit(data, "y")
    assert fit.kind == "curve" and np.std(fit.predict(data) - data["y"]) < np.std(data["y"]) / 2
