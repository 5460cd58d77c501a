"""The search for a short equation: planted laws, textbook data, and the honesty of its folds."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special

import batten
from batten import threads
from batten.arrays import spans
from batten.errors import InputError
from batten.linalg.survey import Survey
from batten.losses.squared import LogLink
from batten.models.fit import fit_design
from batten.models.least_squares import corrected_to_mean
from batten.models.objective import Objective
from batten.present.export import export
from batten.rows import Chunk, merge
from batten.selection.equations.search import find_equation
from batten.selection.folds import splits_of
from batten.selection.search import Search
from benchmarks import laws
from tests.support import REFERENCE, cli_json, example, quiet, training_data


def data_of(y, weights=None, groups=None, **columns):
    return training_data(pl.DataFrame({**columns, "y": y}), "y", weights, groups)


def searched(data, cv=None):
    with threads.single_blas:
        return Search(model="equation", cv=cv).fit(data)


def fit_equation(data, equation):
    design = equation.design(data.schema, data.survey)
    if equation.additive:
        return fit_design(data, design, Objective(LogLink()))
    return corrected_to_mean(fit_design(data, design, Objective(), equation.scale), data)


def fitted(y, weights=None, groups=None, cv=None, **columns):
    return searched(data_of(y, weights, groups, **columns), cv).model


def form(model):
    if model.degree == 0:
        return ("y",)
    return model.scale.label("y"), *model.design.names[1:]


def text(model):
    schema = model.design.schema
    return export({"y": model.written(schema, "text").expressions[0]}, schema.all_columns, digits=4)


def found_in(data, cv=5):
    splits = splits_of(data.rows, cv, 0)
    return find_equation(data.schema, data.rows, Survey.of(data.rows), splits), splits


def mixed(n=120, seed=0):
    rng = np.random.default_rng(seed)
    a, b, idle = rng.uniform(1, 9, (3, n))
    site = rng.choice(["east", "north", "west"], n)
    y = 2 * a**1.5 / b * np.where(site == "north", 2, 1) * np.exp(0.1 * rng.standard_normal(n))
    return y, {"a": a, "b": b, "idle": idle, "site": site}


@dataclass
class Pieces:
    """Rows that can only be read a piece at a time."""

    whole: Chunk
    width: int

    def reduce(self, summarise):
        return reduce(merge, (summarise(self.whole.take(part)) for part in spans(len(self.whole), 1700)))


def test_trees_give_the_textbook_power_law():
    frame = example("trees")
    model = searched(training_data(frame, frame.columns[-1])).model
    assert model.heading == "Power law"
    np.testing.assert_allclose(model.estimate.raw[1:], [1.982650, 1.117123], atol=1e-6)
    assert "^1.983" in text(model) and "log" not in text(model)


def test_mammals_give_the_textbook_power_law():
    if not (path := REFERENCE / "suite" / "mammals.csv").exists():
        pytest.skip("the published data suite/mammals.csv is not in ../shared/reference")
    model = searched(training_data(pl.read_csv(path), "brain")).model
    assert model.design.names == ("intercept", "log(body)")
    np.testing.assert_allclose(model.estimate.raw, [np.log(8.455), 0.751686], atol=1e-4)


@pytest.mark.parametrize(
    ("least", "trial", "settings"),
    [
        (0.9, laws.power_law_trial, (100, 6, 2)),
        (0.9, laws.power_law_trial, (200, 6, 2, True)),
        (0.9, laws.polynomial_trial, (150, 6, laws.POLYNOMIALS["square and a product"], 0.5)),
        (0.9, laws.polynomial_trial, (150, 6, laws.POLYNOMIALS["parabola and a line"], -3)),
        (0.85, laws.noise_trial, (60, 8, False)),
    ],
)
def test_planted_laws_are_found_among_idle_inputs(least, trial, settings):
    rng = np.random.default_rng(1)
    assert np.mean([trial(laws.fitted, rng, *settings) for _ in range(20)], axis=0).min() >= least


def test_a_category_enters_whole_and_idle_inputs_are_named():
    y, columns = mixed()
    model = fitted(y, **columns)
    assert form(model) == ("log(y)", "log(a)", "log(b)", "site[north]", "site[west]")
    assert model.remarks[0].endswith(": 'idle'.")


def test_a_log_scale_is_corrected_to_the_mean():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 30, 3000)
    model = fitted(x**1.5 * np.exp(0.7 * rng.standard_normal(3000)), x=x)
    assert model.predict(np.array([[9.0]]))[0, 0] == pytest.approx(27 * np.exp(0.7**2 / 2), rel=0.04)


@pytest.mark.parametrize("wide", [False, True])
def test_held_out_predictions_are_those_of_plain_refits(wide):
    y, columns = mixed()
    rng = np.random.default_rng(1)
    columns |= {f"z{j}": rng.standard_normal(len(y)) for j in range(20 * wide)}
    data = data_of(y, rng.uniform(0.5, 2, len(y)), **columns)
    found, splits = found_in(data)
    for equation, predicted, (train, test) in zip(found.rivals, found.held_out, splits, strict=True):
        model = fit_equation(data.take(train), equation)
        np.testing.assert_allclose(predicted, model.predict(data.rows.X[test])[:, 0], rtol=1e-7)


@pytest.mark.parametrize("inputs", [5, 40])
def test_a_fold_never_sees_its_own_targets(inputs):
    rng = np.random.default_rng(2)
    X = rng.standard_normal((inputs, 60))
    data = data_of(X[0] + rng.standard_normal(60), **{f"x{j}": x for j, x in enumerate(X)})
    found, splits = found_in(data)
    y, test = data.rows.y.copy(), splits[0][1]
    y[test, 0] += 30 * X[-1, test]
    again = find_equation(data.schema, replace(data.rows, y=y), Survey.of(data.rows), splits)
    assert again.equation != found.equation and again.rivals[0] == found.rivals[0]
    np.testing.assert_allclose(again.held_out[0], found.held_out[0], rtol=1e-8)


def test_units_row_order_and_the_size_of_weights_change_nothing():
    y, columns = mixed(seed=3)
    model, order = fitted(y, **columns), np.random.default_rng(0).permutation(len(y))
    changed = {**columns, "a": columns["a"] * 1e9, "b": columns["b"] * 1e-7}
    other = fitted(1e30 * y[order], np.full(len(y), 1e-5), **{k: v[order] for k, v in changed.items()})
    assert form(other) == form(model)
    np.testing.assert_allclose(other.estimate.raw[1:], model.estimate.raw[1:], rtol=1e-9)


def test_rows_of_no_weight_are_ignored():
    y, columns = mixed()
    weights = (np.arange(len(y)) >= 20).astype(float)
    spoilt = fitted(
        np.where(weights, y, -50), weights, **{**columns, "a": np.where(weights, columns["a"], -1)}
    )
    clean = fitted(y[20:], **{name: values[20:] for name, values in columns.items()})
    assert form(spoilt) == form(clean)
    np.testing.assert_allclose(spoilt.estimate.raw, clean.estimate.raw, rtol=1e-9)


def test_a_stream_is_searched_on_a_sample_and_fitted_on_all_rows():
    y, columns = mixed(12_000)
    data = data_of(y, **columns)
    whole = searched(data).model
    streamed = searched(replace(data, rows=Pieces(data.rows, data.rows.width))).model
    assert streamed.estimate.df == 12_000 - 5 and form(streamed) == form(whole)
    np.testing.assert_allclose(streamed.predict(data.rows.X[:9]), whole.predict(data.rows.X[:9]), rtol=1e-10)


def test_groups_keep_out_inputs_that_only_tell_groups_apart():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(15), 20)
    sizes = []
    for _ in range(10):
        traits, x = rng.standard_normal((5, 15))[:, groups], rng.standard_normal(300)
        y = 2 * x + traits[0] + 0.3 * rng.standard_normal(300)
        model = fitted(y, groups=groups, x=x, **{f"t{j}": traits[j] for j in range(1, 5)})
        assert "x" in model.design.names and model.estimate.covariance.kind == "cluster"
        sizes.append(model.size)
    assert np.median(sizes) == 2


K = np.arange(1.0, 21)


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (K, 2 * K + 1, ("y", "x")),
        (K, 3 * K**1.5, ("log(y)", "log(x)")),
        (K, 5 * np.exp(-K / 4), ("log(y)", "x")),
        (K, 2 + 3 / K, ("y", "1/x")),
        (K, 2 + 3 * np.log(K), ("y", "log(x)")),
        (K - 8, 1 - (K - 8) ** 2, ("y", "x^2")),
        (1.8e9 + 60 * K, 5 + 3 * K, ("y", "x")),
        (1990 + K, (K - 9) ** 3 + K**2, ("y", "x", "x^2", "x^3")),
        (K - 10.5, (K - 10.5) ** 3 - 59.65 * (K - 10.5), ("y", "x", "x^3")),
        (K - 1, np.log(K - 0.43), ("y", "log(x + 0.57)")),
        (K, (0.1 * K + 0.3) - 0.1 * K, ("y",)),
        (0 * K + 2, K, ("y",)),
        (K[:2], K[:2], ("y",)),
    ],
)
def test_exact_and_degenerate_data(x, y, expected):
    model = fitted(y, x=x)
    assert form(model) == expected
    truth = y if len(expected) > 1 else np.full(len(y), y.mean())
    np.testing.assert_allclose(model.predict(x[:, None])[:, 0], truth, rtol=1e-9, atol=1e-7)


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="up to 5,000 columns"):
        batten.BattenRegressor(model="equation").fit(np.random.default_rng(0).random((3, 5001)), K[:3])


def test_the_function_and_the_command_give_one_equation_that_survives_saving(tmp_path):
    y, columns = mixed()
    frame = pl.DataFrame({**columns, "y": y})
    frame.write_csv(tmp_path / "rows.csv")
    fit = batten.fit(frame, "y", model="equation")
    told = cli_json("fit", tmp_path / "rows.csv", "--target", "y", "--model", "equation")
    assert (fit.kind, told["model"], told["equation"]) == ("equation", "equation", fit.equation())
    assert fit.coefficients["log(a)"] == pytest.approx(1.5, abs=0.05)
    fit.save(tmp_path / "law.batten")
    np.testing.assert_array_equal(batten.load(tmp_path / "law.batten").predict(frame), fit.predict(frame))


def additive_law(n):
    rng = np.random.default_rng(0)
    a, b, idle = rng.uniform(0.5, 9, (3, n))
    return 3 * a**1.6 / b**0.7 + 2 * rng.standard_normal(n), {"a": a, "b": b, "idle": idle}


def test_a_power_law_with_additive_noise_is_nonlinear_least_squares(tmp_path):
    y, columns = additive_law(300)
    fit = batten.fit({**columns, "y": y}, "y", model="equation")
    theta, covariance = optimize.curve_fit(
        lambda X, c, p, q: np.exp(c) * X[0] ** p * X[1] ** q,
        [columns["a"], columns["b"]],
        y,
        [1, 1.5, -1],
        ftol=1e-14,
    )
    assert y.min() < 0 and list(fit.coefficients) == ["log(a)", "log(b)"]
    np.testing.assert_allclose([fit.intercept, *fit.coefficients.values()], theta, rtol=1e-6)
    np.testing.assert_allclose(
        list(fit.standard_errors.values()), np.sqrt(covariance.diagonal()[1:]), rtol=1e-4
    )
    fresh, rows = additive_law(4000)
    lower, upper = fit.predict_interval(pl.DataFrame(rows), kind="prediction").T
    assert 0.93 < np.mean((lower < fresh) & (fresh < upper)) < 0.97
    fit.save(tmp_path / "law.batten")
    again = batten.load(tmp_path / "law.batten").predict_interval(pl.DataFrame(rows), kind="prediction")
    np.testing.assert_array_equal(again[:, 0], lower)


def test_an_additive_law_is_refitted_in_each_fold_and_on_a_stream():
    y, columns = additive_law(6000)
    data = data_of(y, **columns)
    found, splits = found_in(data.take(np.arange(200)))
    (train, test), law = splits[0], found.rivals[0]
    assert law.additive
    refit = fit_equation(data.take(train), law)
    np.testing.assert_allclose(found.held_out[0], refit.predict(data.rows.X[test])[:, 0], rtol=1e-5)
    streamed = fit_equation(replace(data, rows=Pieces(data.rows, 3)), law)
    np.testing.assert_allclose(streamed.estimate.raw, fit_equation(data, law).estimate.raw, rtol=1e-10)


def test_a_reciprocal_is_written_as_a_division():
    assert text(fitted(2 + 3 / K, x=K)) == "y = 2 + 3/x"


def test_a_pattern_that_no_equation_catches_is_reported():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(0, 10, 200), 0.2 * rng.standard_normal(200)
    (remark,) = searched(data_of(x + np.sin(3 * x) + noise, x=x)).remarks
    assert "pattern along 'x'" in remark
    assert not searched(data_of(x + noise, x=x)).remarks


@pytest.mark.parametrize(
    ("chance", "expected"),
    [
        (lambda a, b, c: a**2 + b**2 < 0.6, ["a^2", "b^2"]),
        (lambda a, b, c: special.expit(3 * a - 4 * b * c), ["a", "b*c"]),
        (lambda a, b, c: 0.3, []),
    ],
)
def test_two_classes_get_an_equation_for_their_log_odds(chance, expected):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.2, 1.2, (5, 400))
    y = np.where(rng.random(400) < chance(*X[:3]), "yes", "no")
    with quiet():
        fit = batten.fit(dict(zip("abcde", X, strict=True), y=y), "y", model="equation")
    assert fit.kind == "classifier" and list(fit.coefficients) == expected


def test_three_classes_share_the_terms_that_tell_any_apart():
    rng = np.random.default_rng(0)
    a, b, idle = rng.normal(size=(3, 600))
    y = np.array(["p", "q", "r"])[(np.c_[0 * a, 2 * a, 2 * b] + rng.gumbel(size=(600, 3))).argmax(axis=1)]
    fit = batten.fit({"a": a, "b": b, "idle": idle, "y": y}, "y", model="equation")
    assert {name for own in fit.coefficients.values() for name in own} == {"a", "b"}
