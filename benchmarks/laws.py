"""How often the search for a short equation finds a planted law, and a constant in noise."""

import time

import numpy as np

from batten.data.schema import Schema
from batten.data.training import Data
from batten.rows import Chunk
from batten.selection.search import Search
from benchmarks.harness import seconds, verdict

HEADER = ["Truth", "Rows", "Inputs", "True form", "Within 10% at 3× the range", "Time of a fit", "Target"]
RUNS = 200
POLYNOMIALS = {
    "line": [(0,), (1,)],
    "parabola and a line": [(0,), (0, 0), (1,)],
    "square and a product": [(0, 0), (1, 2)],
    "product and a line": [(0, 1), (2,)],
    "cubic": [(0,), (0, 0, 0)],
    "a²b and a line": [(0, 0, 1), (2,)],
}


def fitted(X, y):
    return (
        Search(model="equation", bare=True).fit(Data(Schema(X.shape[1]), Chunk(X, y[:, None]), ("y",))).model
    )


def power_law_trial(fitted, rng, rows, inputs, active, additive=False):
    """Inputs span a decade, and far rows reach three times as high. Noise is 5% of y, or 2% of its spread."""
    powers = rng.choice([-2, -1, -0.5, 0.5, 0.75, 1, 1.5, 2, 3], active)
    units, factor = 10 ** rng.uniform(-2, 2, inputs), 10 ** rng.uniform(-2, 2)

    def law(X):
        return factor * (X[:, :active] ** powers).prod(axis=1)

    X, far = rng.uniform(1, 10, (rows, inputs)) * units, rng.uniform(10, 30, (50, inputs)) * units
    y, noise = law(X), rng.standard_normal(rows)
    model = fitted(X, y + 0.02 * y.std() * noise if additive else y * np.exp(0.05 * noise))
    if model.kind == "law":  # a product of the active inputs alone
        joined = any(sign in model.formula for sign in (" + ", " - ", "exp", "log"))
        true = not joined and set(model.design.used) == {f"x{j}" for j in range(active)}
    elif model.kind != "equation":  # the default search may give the named curve
        true = active == 1 and getattr(model, "name", "") == "power" and model.design.used == ("x0",)
    elif model.heading == "Power law":
        true = model.design.names[1:] == tuple(f"log(x{j})" for j in range(active))
    else:  # a single term with exactly the planted exponents, such as a²b or 1/a, is the true form too
        ratios = model.design.columns(X)[:, -1] / y
        true = model.size == 2 and not model.scale.bends and np.allclose(ratios / ratios[0], 1)
    return true, np.abs(model.predict(far)[:, 0] / law(far) - 1).max() <= 0.1


def monomial_name(term):
    return "*".join(f"x{j}^{term.count(j)}" if term.count(j) > 1 else f"x{j}" for j in sorted(set(term)))


def polynomial_trial(fitted, rng, rows, inputs, terms, low):
    """Each term has about the same spread, and the noise has 5% of that."""
    X = rng.uniform(low, 3, (rows, inputs))
    Z = np.stack([X[:, list(term)].prod(axis=1) for term in terms], axis=1)
    theta = rng.choice([-1, 1], len(terms)) * rng.uniform(0.7, 1.5, len(terms)) / Z.std(axis=0)
    model = fitted(X, rng.uniform(-5, 10) + Z @ theta + 0.05 * rng.standard_normal(rows))
    return (
        model.kind == "equation"
        and not model.scale.bends
        and set(model.design.names[1:]) == set(map(monomial_name, terms)),
    )


def noise_trial(fitted, rng, rows, inputs, positive):
    X, y = rng.standard_normal((rows, inputs)), rng.standard_normal(rows)
    return (not fitted(*((np.exp(X / 2), np.exp(y / 2)) if positive else (X, y))).size > 1,)


def row(name, least, trial, size, *settings):
    rng, start = np.random.default_rng(0), time.process_time()
    shares = np.mean([trial(fitted, rng, *size, *settings) for _ in range(RUNS)], axis=0)
    spent, cells = (time.process_time() - start) / RUNS, [f"{share:.1%}" for share in shares]
    return [
        name,
        *map(str, size),
        *[*cells, ""][:2],
        seconds(spent),
        verdict(f"{least:.0%}", shares.min() >= least),
    ]


def rows():
    for active, size in [(1, (40, 4)), (2, (100, 6)), (4, (200, 8)), (3, (200, 50))]:
        yield row(f"power law in {active}", 0.9, power_law_trial, size, active)
    for active in (1, 2):
        yield row(f"power law in {active}, additive noise", 0.9, power_law_trial, (200, 6), active, True)
    for name, terms in POLYNOMIALS.items():
        for low in (-3, 0.5):
            yield row(f"{name}, on {low} to 3", 0.9, polynomial_trial, (150, 6), terms, low)
    for positive in (False, True):
        yield row("skewed noise" if positive else "noise", 0.85, noise_trial, (60, 8), positive)
