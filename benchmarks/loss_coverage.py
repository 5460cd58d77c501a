"""How often each loss's 95% confidence band holds the truth, on average over the range of x."""

import numpy as np
from scipy import special

import batten
from batten.errors import collect_warnings

HEADER = ["Noise and loss", "Model", "Rows", "Runs", "Coverage"]
GRID = np.linspace(0.05, 0.95, 19)


def gaussian(rng, x, eta):
    return eta + 0.3 * rng.normal(size=len(x)), eta


def wild(rng, x, eta):
    return gaussian(rng, x, eta)[0] + 6 * (rng.random(len(x)) < 0.15), eta


def widening(rng, x, eta):
    spread = 0.1 + 0.5 * x
    return eta + spread * rng.normal(size=len(x)), eta + spread * special.ndtri(0.9)


def counts(rng, x, eta):
    return rng.poisson(np.exp(1 + eta)), np.exp(1 + eta)


def clumped(rng, x, eta):
    return rng.negative_binomial(np.exp(1 + eta) / 2, 1 / 3), np.exp(1 + eta)


def yes_or_no(rng, x, eta):
    return rng.binomial(1, special.expit(2 * eta - 0.5)), special.expit(2 * eta - 0.5)


CASES = {
    "Gaussian, robust": (gaussian, {"loss": "robust"}),
    "15% wild, robust": (wild, {"loss": "robust"}),
    "Gaussian, median": (gaussian, {"quantile": 0.5}),
    "Widening, 0.9 quantile": (widening, {"quantile": 0.9}),
    "Poisson": (counts, {"loss": "poisson"}),
    "Overdispersed, quasi": (clumped, {"loss": "poisson", "covariance": "quasi"}),
    "Binomial": (yes_or_no, {"loss": "binomial"}),
}


def coverage(name, formula, n, runs):
    (draw, keywords), rng, held = CASES[name], np.random.default_rng(0), []
    curve = (lambda x: np.sin(6 * x)) if "s(" in formula else (lambda x: x)
    for _ in range(runs):
        x = rng.random(n)
        with collect_warnings():
            fit = batten.fit({"x": x, "y": draw(rng, x, curve(x))[0]}, formula, **keywords)
        (low, high), truth = fit.predict_interval({"x": GRID}).T, draw(rng, GRID, curve(GRID))[1]
        held.append(np.mean((low <= truth) & (truth <= high)))
    share = np.mean(held)
    return [name, f"`{formula}`", str(n), str(runs), f"{share:.1%}"]


def rows():
    for setting in [("y ~ x", 100, 500), ("y ~ s(x)", 300, 100)]:
        yield from (coverage(name, *setting) for name in CASES)
