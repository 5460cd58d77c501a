"""Whether the reported error is the true one, in simulations where the truth is known."""

import itertools
import warnings

import numpy as np

from batten import BattenWarning, PolynomialClassifier, PolynomialRegression, assess
from benchmarks.harness import verdict

HEADER = ["Simulation", "Runs", "Result", "Target"]
CORNERS = np.array(list(itertools.product([-1.0, 1.0], repeat=2)))
AXES = 1.414 * np.vstack([np.eye(2), -np.eye(2)])
DESIGNS = {
    "central composite, 13 runs": np.vstack([CORNERS, AXES, np.zeros((5, 2))]),
    "central composite, 9 runs": np.vstack([CORNERS, AXES, np.zeros((1, 2))]),
    "Box–Behnken, 15 runs": np.vstack(
        [*(np.insert(CORNERS, j, 0, axis=1) for j in range(3)), np.zeros((3, 3))]
    ),
    "3 × 3 factorial, twice": np.array(list(itertools.product([-1.0, 0, 1], repeat=2)) * 2),
    "2 × 2 factorial, 4 times": np.repeat(CORNERS, 4, axis=0),
    "three levels, 3 times": np.repeat([-1.0, 0, 1], 3)[:, None],
}
CURVES = {
    "a wave": lambda x: np.sin(3 * x),
    "an exponential": lambda x: np.exp(1.5 * x),
    "a logarithm": lambda x: np.log(x + 1.2),
}
POLYNOMIALS = {1: [1, 2], 2: [1, -1, 2], 3: [0, -2, 1, 3], 4: [1, 1, -4, 0, 5]}


def coin_flips(rng, runs=150):
    reported, own, covered = [], [], []
    for _ in range(runs):
        X, y, model = (
            rng.uniform(-1, 1, (100, 2)),
            rng.random(100) < 0.5,
            PolynomialClassifier(max_degree=5, cv=5),
        )
        error, ladder = assess(model, X, y), model.fit(X, y).ladder_
        reported.append(error.estimate)
        own.append(ladder["cv_error"][ladder["chosen"]][0])
        covered.append(error.low <= 0.5 <= error.high)
    yield [
        "Coin flips: mean reported error",
        str(runs),
        f"{np.mean(reported):.3f}",
        verdict("0.5 ± 0.02", abs(np.mean(reported) - 0.5) <= 0.02),
    ]
    yield [
        "Coin flips: the winner's own cross-validated error",
        str(runs),
        f"{np.mean(own):.3f}",
        verdict("visibly lower", np.mean(own) < np.mean(reported) - 0.02),
    ]
    yield coverage("coin flips", covered)


def coverage(name, covered):
    return [
        f"The 95% interval holds the true error: {name}",
        str(len(covered)),
        f"{np.mean(covered):.1%}",
        verdict("≥ 90%", np.mean(covered) >= 0.9),
    ]


def covers(model, draw, n, rng):
    """The true error is that of the model fitted on the n rows, measured on 20,000 fresh ones."""
    (X, y), (U, v) = draw(rng, n), draw(rng, 20_000)
    error, predicted = assess(model, X, y), model.fit(X, y).predict(U)
    truth = np.mean(predicted != v) if v.dtype == bool else np.sqrt(np.mean((predicted - v) ** 2))
    return error.low <= truth <= error.high


def wave(rng, n):
    X = rng.uniform(-1, 1, (n, 1))
    return X, np.sin(3 * X[:, 0]) + 0.3 * rng.standard_normal(n)


def heavy_tailed(rng, n):
    X = rng.uniform(-1, 1, (n, 3))
    return X, X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * rng.standard_t(5, n)


def disc(rng, n):
    X = rng.uniform(-1, 1, (n, 2))
    return X, (X**2).sum(axis=1) + 0.1 * rng.logistic(size=n) < 0.6


def true_degree(degree, rng, runs=400):
    X = rng.uniform(-1, 1, (runs, 200, 1))
    y = np.polynomial.polynomial.polyval(X[..., 0], POLYNOMIALS[degree]) + 0.3 * rng.standard_normal(
        (runs, 200)
    )
    share = np.mean([PolynomialRegression().fit(*pair).degree_ == degree for pair in zip(X, y, strict=True)])
    return [
        f"200 rows of degree {degree}: that degree is chosen",
        str(runs),
        f"{share:.1%}",
        verdict("≥ 85%", share >= 0.85),
    ]


def tied(inputs):
    """Draw a gentle parabola with noise of SD 1 on inputs with many ties."""

    def draw(rng, n):
        X = inputs(rng, n)
        return X, 2 * X[:, 0] + 0.2 * X[:, -1] ** 2 + rng.standard_normal(n)

    return draw


TIED = [
    ("4 levels replicated, 24 rows", tied(lambda rng, n: (np.arange(n) % 4.0)[:, None]), 24),
    ("2 discrete inputs, 60 rows", tied(lambda rng, n: rng.integers(0, 3, (n, 2))), 60),
    (
        "70% zeros, 300 rows",
        tied(lambda rng, n: rng.uniform(0, 10, (n, 1)) * (rng.random((n, 1)) > 0.7)),
        300,
    ),
]


def designs(rng, runs=300):
    for name, X in DESIGNS.items():
        a, b = X[:, 0], X[:, -1]
        y = 60 + 2 * a - b - 3 * a * a - 2 * b * b + a * b + 0.2 * rng.standard_normal((runs, len(X)))
        share = np.mean([PolynomialRegression().fit(X, row).degree_ == 2 for row in y])
        yield [f"The quadratic is chosen: {name}", str(runs), f"{share:.1%}", verdict("≥ 90%", share >= 0.9)]


def clean_circles(rng, runs=40):
    for n in (300, 5000):
        samples = rng.uniform(-1.2, 1.2, (runs, n, 2))
        share = np.mean(
            [PolynomialClassifier().fit(X, (X**2).sum(axis=1) < 0.6).degree_ == 2 for X in samples]
        )
        yield [
            f"A clean circle of {n:,} rows gets degree 2",
            str(runs),
            f"{share:.1%}",
            verdict("≥ 90%", share >= 0.9),
        ]


def band_holds(curve, n, rng):
    """The share of 50 points at which the band holds the truth, and whether the simultaneous one holds it all."""
    X = rng.uniform(-1, 1, (n, 1))
    model = PolynomialRegression().fit(X, curve(X[:, 0]) + 0.3 * rng.standard_normal(n))
    grid = np.linspace(X.min(), X.max(), 50)[:, None]
    band, whole = (
        (model.predict_interval(grid, kind=kind) - curve(grid)).prod(axis=1) <= 0
        for kind in ("confidence", "simultaneous")
    )
    return band.mean(), whole.all()


def bands(rng, runs=300):
    for (name, curve), n in itertools.product(CURVES.items(), (50, 500, 5000)):
        pointwise, whole = np.mean([band_holds(curve, n, rng) for _ in range(runs)], axis=0)
        yield [
            f"The band after an automatic degree, pointwise and simultaneous: {name}, {n:,} rows",
            str(runs),
            f"{pointwise:.1%} and {whole:.1%}",
            verdict("93–98% and ≥ 93%", 0.93 <= pointwise <= 0.98 and whole >= 0.93),
        ]


def regression_errors(rng):
    for name, draw, n in [
        ("a wave, 60 rows", wave, 60),
        ("a wave, 5,000 rows", wave, 5000),
        ("3 inputs, heavy tails, 200 rows", heavy_tailed, 200),
    ]:
        yield coverage(name, [covers(PolynomialRegression(), draw, n, rng) for _ in range(300)])


def tied_errors(rng):
    for name, draw, n in TIED:
        yield coverage(name, [covers(PolynomialRegression(), draw, n, rng) for _ in range(200)])


def classifier_errors(rng):
    model = PolynomialClassifier(max_degree=4, cv=5)
    yield coverage("a noisy disc, 200 rows", [covers(model, disc, 200, rng) for _ in range(100)])


def true_degrees(rng):
    return (true_degree(degree, rng) for degree in POLYNOMIALS)


SIMULATIONS = [
    coin_flips,
    regression_errors,
    tied_errors,
    classifier_errors,
    true_degrees,
    designs,
    clean_circles,
    bands,
]


def rows():
    warnings.simplefilter("ignore", BattenWarning)
    for simulation in SIMULATIONS:
        yield from simulation(np.random.default_rng(0))
