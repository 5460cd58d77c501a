"""Whether the reported error is the true one, in simulations where the truth is known."""

import numpy as np

from batten import PolynomialClassifier, PolynomialRegression, assess
from benchmarks.harness import verdict

HEADER = ["Simulation", "Runs", "Result", "Target"]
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


def rows():
    rng = np.random.default_rng(0)
    yield from coin_flips(rng)
    for name, draw, n in [
        ("a wave, 60 rows", wave, 60),
        ("a wave, 5,000 rows", wave, 5000),
        ("3 inputs, heavy tails, 200 rows", heavy_tailed, 200),
    ]:
        yield coverage(name, [covers(PolynomialRegression(), draw, n, rng) for _ in range(400)])
    yield coverage(
        "a noisy disc, 200 rows",
        [covers(PolynomialClassifier(max_degree=4, cv=5), disc, 200, rng) for _ in range(150)],
    )
    yield from (true_degree(degree, rng) for degree in POLYNOMIALS)
