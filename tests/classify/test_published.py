"""The classifiers against the Learning From Data answers and R's glm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from batten import PLA, LinearRegression, Pocket, PolynomialClassifier, PolynomialLift
from tests.support import example, r_answers, reference


def expected(name):
    return reference("learning_from_data/expected.json")[name]


def rows(name):
    return reference(f"learning_from_data/{name}.csv")


def check_ridge(case, penalty, *sets):
    """The textbook ridge, whose bias is penalised, on sets of (Z, y) named as in the published case."""
    model = LinearRegression(penalty, fit_intercept=False).fit(*sets[0][1:])
    for field, Z, y in sets:
        assert field is None or (np.where(model.predict(Z) > 0, 1, -1) != y).sum() == case[field]
    if "w" in case:
        assert_allclose(model.coef_, case["w"], rtol=1e-9)


def test_pla_makes_45_updates():
    data, case = rows("ntu_hw1_15_train"), expected("ntu_hw1_pla")["cyclic"]
    model = PolynomialClassifier(1, solver=PLA(shuffle=False, scale=False)).fit(data[:, :-1], data[:, -1])
    assert (model.n_updates_, model.n_iter_) == (case["updates"], case["passes_including_clean_pass"])
    assert_allclose(np.r_[model.intercept_, model.coef_[0]], case["w"], rtol=1e-12)


@pytest.mark.parametrize("at", [0, 2])
def test_pocket_mean_test_error(at):
    train, test, case = (
        rows("ntu_hw1_18_train"),
        rows("ntu_hw1_18_test"),
        expected("ntu_hw1_pocket")["cases"][at],
    )
    solvers = (Pocket(case["updates"], scale=False, random_state=seed) for seed in range(300))
    errors = [
        1
        - PolynomialClassifier(1, solver=s).fit(train[:, :-1], train[:, -1]).score(test[:, :-1], test[:, -1])
        for s in solvers
    ]
    assert np.mean(errors) == pytest.approx(
        case["published_mean"], abs=3 * case["test_error_rate"]["sd"] / 300**0.5
    )


def caltech(name):
    a, b, y = rows(name).T
    return np.c_[a**0, a, b, a * a, b * b, a * b, abs(a - b), abs(a + b)], y


def test_caltech_weight_decay_and_validation():
    (Z, y), (Z_out, y_out) = caltech("caltech_in"), caltech("caltech_out")
    for case in expected("caltech_hw6_weight_decay")["cases"]:
        check_ridge(case, case["lambda"], ("train_errors", Z, y), ("test_errors", Z_out, y_out))
    for split in expected("caltech_hw7_validation")["splits"]:
        train, valid = slice(*split["train_rows"]), slice(*split["validation_rows"])
        for case in split["cases"]:
            k = case["k"] + 1
            check_ridge(
                case,
                0,
                (None, Z[train, :k], y[train]),
                ("validation_errors", Z[valid, :k], y[valid]),
                ("test_errors", Z_out[:, :k], y_out),
            )


def test_usps_digits():
    train, test, answers = rows("usps_train"), rows("usps_test"), expected("caltech_final_usps")
    terms = ["1", "x0", "x1", "x0*x1", "x0^2", "x1^2"]
    for case in answers["one_vs_all"] + answers["one_vs_five"]["cases"]:
        lift, sets = PolynomialLift(terms=terms[: len(case["w"])]), []
        for field, data in (("train_errors", train), ("test_errors", test)):
            data = data if "digit" in case else data[np.isin(data[:, 0], [1, 5])]
            sets.append(
                (field, lift.fit_transform(data[:, 1:]), np.where(data[:, 0] == case.get("digit", 1), 1, -1))
            )
        check_ridge(case, case["lambda"], *sets)


def test_ntu_ridge():
    sets = [
        (
            f"{name}_errors",
            PolynomialLift(1).fit_transform(rows(f"ntu_hw4_{name}")[:, :2]),
            rows(f"ntu_hw4_{name}")[:, 2],
        )
        for name in ("train", "test")
    ]
    answers = expected("ntu_hw4_ridge")
    check_ridge(answers["single"], answers["single"]["lambda"], *sets)
    for case in answers["grid"]:
        check_ridge(case, 10.0 ** case["log10_lambda"], *sets)


@pytest.mark.parametrize("name", r_answers("glm"))
def test_logistic_agrees_with_glm(name):
    case, data = r_answers("glm")[name], example("iris")[50:]
    model = PolynomialClassifier(1, alpha=0).fit(
        data.drop("species"), data["species"], sample_weight=case["weights"]
    )
    terms, table = model.summary().terms, np.array(case["table"])
    assert_allclose(terms["estimate"], table[:, 0], rtol=1e-10)
    assert_allclose(np.c_[terms["std_error"], terms["z"]], table[:, 1:3], rtol=1e-6)
    assert_allclose(model.predict_proba(data)[:, 1], case["fitted"], rtol=1e-9)
    assert model.log_likelihood_ == pytest.approx(case["log_likelihood"], rel=1e-11)
