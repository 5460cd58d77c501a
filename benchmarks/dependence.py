"""How often 95% intervals hold the truth when rows come in groups, or form a series."""

import warnings

import numpy as np
from scipy.signal import lfilter
from scipy.special import stdtrit

from batten import PolynomialRegression
from benchmarks.harness import verdict

HEADER = ["Rows", "Classical slope", "Slope", "Band", "Simultaneous", "Overall F", "Warned", "Targets"]
RUNS = 400


def grouped(count, uneven, weighted, rng):
    """Half of the noise's variance, and of the input's, is shared within a group."""
    groups = np.repeat(np.arange(count), np.resize([2, 3, 5, 30], count) if uneven else 10)
    x, noise = (rng.standard_normal(count)[groups] + rng.standard_normal(len(groups)) for _ in range(2))
    weights = rng.uniform(0.2, 5, len(groups)) if weighted else np.ones(len(groups))
    return x, noise / np.sqrt(weights), weights, groups


def series(n, rho, rng):
    return np.linspace(-1, 1, n), lfilter([1], [1, -rho], rng.standard_normal(n + 200))[200:], None, None


def classical_holds(degree, x, y, weights):
    theta, covariance = np.polyfit(x, y, degree, w=None if weights is None else np.sqrt(weights), cov=True)
    return abs(theta[-2]) <= stdtrit(len(x) - degree - 1, 0.975) * np.sqrt(covariance[-2, -2])


def one_run(covariance, degree, x, y, weights, groups):
    """The truth is zero everywhere."""
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        model = PolynomialRegression(degree, covariance=covariance).fit(x[:, None], y, weights, groups)
        warned = bool(raised)
        summary = model.summary()
    grid = np.linspace(x.min(), x.max(), 20)[:, None]
    band, whole = (
        model.predict_interval(grid, kind=k).prod(axis=1) <= 0 for k in ("confidence", "simultaneous")
    )
    slopes = classical_holds(degree, x, y, weights), summary.terms["p"][1] > 0.05
    return *slopes, band.mean(), whole.all(), summary.statistics["f_p"] > 0.05, warned


def simulate(covariance, degree, draw, *settings):
    rng = np.random.default_rng(0)
    return np.array([one_run(covariance, degree, *draw(*settings, rng)) for _ in range(RUNS)])


def line(name, runs, target, met):
    return [name, *(f"{share:.1%}" for share in runs.mean(axis=0)), verdict(target, met)]


def of_groups(count):
    for name, settings in {"even": (0, 0), "uneven": (1, 0), "weighted": (0, 1)}.items():
        runs = simulate("cluster", 1, grouped, count, *settings)
        met = all(0.92 <= share <= 0.97 for share in runs[:, 1:3].mean(axis=0))
        yield line(f"{count} {name} groups", runs, "92–97%", met)


def of_series(n, rho, degree):
    runs, name = simulate("HAC", degree, series, n, rho), f"{n:,} in series, ρ = {rho}, degree {degree}"
    if n >= 200:
        return line(name, runs, "≥ 90%", runs[:, 1:3].mean(axis=0).min() >= 0.9)
    return line(
        name, runs, "≥ 90% held or warned", np.maximum(runs[:, 1:3], runs[:, -1:]).mean(axis=0).min() >= 0.9
    )


SERIES = [(200, 0.8, 1), (200, 0.8, 3), (200, 0.5, 1), (1000, 0.8, 1), (50, 0.8, 1)]


def rows():
    for count in (8, 50):
        yield from of_groups(count)
    yield from (of_series(*settings) for settings in SERIES)
