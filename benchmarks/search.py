"""How often the default search finds a planted law among idle inputs, and what it makes of noise."""

import sys
import warnings

import numpy as np

import batten
from batten.api.using import result_of
from benchmarks.laws import POLYNOMIALS, polynomial_trial, power_law_trial

HEADER = ["Truth", "Rows × inputs", "Trials", "Result"]
CURVES = {
    "michaelis-menten": lambda x: x / (0.15 + x),
    "exponential-decay": lambda x: np.exp(-3 * x),
    "plateau": lambda x: 1 - 0.7 * np.exp(-5 * x),
    "4pl": lambda x: 0.2 + 0.8 / (1 + (x / 0.3) ** 3),
    "logistic": lambda x: 1 / (1 + np.exp(-9 * (x - 0.4))),
    "gaussian": lambda x: 0.2 + np.exp(-0.5 * ((x - 0.55) / 0.1) ** 2),
    "sinusoid": lambda x: 1 + np.sin(17 * x + 1),
}


def searched(X, y):
    return batten.fit({f"x{j}": x for j, x in enumerate(X.T)} | {"y": y}, "y")


def fitted(X, y):
    return result_of(searched(X, y)).model


def curve_trial(_, rng, rows, inputs, name):
    """The noise is 1% of the curve's height. An exponential may come as an equation in log y."""
    X = rng.uniform(0.01, 1, (rows, inputs))
    y = CURVES[name](X[:, 0]) + 0.01 * rng.standard_normal(rows)
    model = fitted(X * 10 ** rng.uniform(-2, 2, inputs), y * 10 ** rng.uniform(-2, 2))
    as_equation = (
        name == "exponential-decay" and model.kind == "equation" and model.design.names[1:] == ("x0",)
    )
    return (getattr(model, "name", "") == name or (as_equation and model.scale.pattern == "log({})"),)


def shares(runs, trial, *settings):
    rng = np.random.default_rng(0)
    return np.mean([trial(fitted, rng, *settings) for _ in range(runs)], axis=0)


def noise(runs, assessed):
    """The share of constants, and the reported error over the true one."""
    rng, constants, errors = np.random.default_rng(0), [], []
    for run in range(runs):
        fit = searched(rng.standard_normal((60, 8)), rng.standard_normal(60))
        constants.append(fit.degree == 0)
        if run < assessed:
            errors.append(
                [fit.error.estimate, np.sqrt(1 + np.mean(fit.predict(rng.standard_normal((2000, 8))) ** 2))]
            )
    return np.mean(constants), np.divide(*np.mean(errors, axis=0)) if errors else np.nan


def rows(runs=24):
    warnings.simplefilter("ignore")
    for active, size, additive in [
        (1, (40, 4), False),
        (2, (100, 6), False),
        (4, (200, 8), False),
        (2, (200, 6), True),
    ]:
        true, far = shares(runs, power_law_trial, *size, active, additive)
        name = f"Power law in {active}" + ", additive noise" * additive
        yield [
            name,
            "{} × {}".format(*size),
            str(runs),
            f"true form in {true:.0%}; within 10% at 3× the range in {far:.0%}",
        ]
    each = [
        shares(runs // 6, polynomial_trial, 150, 6, terms, low)
        for terms in POLYNOMIALS.values()
        for low in (-3, 0.5)
    ]
    yield [
        "Six sparse polynomials",
        "150 × 6",
        str(runs // 6 * len(each)),
        f"true form in {np.mean(each):.0%}",
    ]
    found = {name: shares(runs // 3, curve_trial, 100, 4, name)[0] for name in CURVES}
    worst = min(found, key=found.get)
    result = f"true form in {np.mean(list(found.values())):.0%}; least often `{worst}`, {found[worst]:.0%}"
    yield ["Seven named curves", "100 × 4", str(runs // 3 * len(CURVES)), result]
    constant, ratio = noise(3 * runs, runs if runs > 20 else 0)
    yield [
        "Noise",
        "60 × 8",
        str(3 * runs),
        f"a constant in {constant:.0%}; reported error {ratio:.3f} of the true one",
    ]


if __name__ == "__main__":
    for cells in rows(int(sys.argv[1])):
        print(*cells, sep="\t", flush=True)
