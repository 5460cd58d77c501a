"""How often the 95% limits of `means`, `contrasts` and `slopes` hold the truth. All contrasts must hold at once."""

import sys

import numpy as np
from scipy import special

import batten
from batten.errors import collect_warnings

HEADER = ["Model", "Rows", "Runs", "`means`", "`contrasts`", "`slopes`"]
LEVELS, SHIFTS = np.array(["p", "q", "r"]), np.array([0.0, 0.6, -0.4])


def line(x, shift):
    return 1 + x + shift


def wave(x, shift):
    return np.sin(4 * x) + x + shift


def rate(x, shift):
    return np.exp(line(x, shift))


def chance(x, shift):
    return special.expit(2 * x - 1 + shift)


def normal(rng, mean, x):
    return rng.normal(mean, 0.3)


def long_tailed(rng, mean, x):
    return mean + 0.3 * rng.standard_t(3, len(x))


PLAIN = {"target": "y ~ x + g"}
CASES = {
    "Least squares": (line, normal, PLAIN, 30, 400),
    "Uneven scatter": (line, lambda rng, mean, x: rng.normal(mean, 0.05 + x * x), PLAIN, 120, 300),
    "Robust": (line, long_tailed, PLAIN | {"loss": "robust"}, 90, 2000),
    "Median": (line, long_tailed, PLAIN | {"quantile": 0.5}, 150, 200),
    "Poisson": (rate, lambda rng, mean, x: rng.poisson(mean), PLAIN | {"loss": "poisson"}, 90, 300),
    "Two classes": (chance, lambda rng, mean, x: rng.random(len(x)) < mean, PLAIN, 300, 2400),
    "A curve": (rate, normal, {"target": "y", "curve": "a*exp(k*x)", "shared": ["k"]}, 60, 200),
    "A spline": (wave, normal, {"target": "y ~ s(x) + g"}, 120, 200),
    "A local fit": (wave, normal, {"target": "y", "span": 0.7, "degree": 2}, 120, 200),
    "The search": (wave, normal, {"target": "y"}, 120, 100),
}


def coverage(name, scale=1.0):
    (truth, noise, keywords, n, runs), rng, held = CASES[name], np.random.default_rng(0), []
    for _ in range(runs := round(runs * scale)):
        x, g = rng.random(n), np.arange(n) % 3
        with collect_warnings():
            fit = batten.fit({"x": x, "g": LEVELS[g], "y": noise(rng, truth(x, SHIFTS[g]), x)}, **keywords)
            answers = fit.means("g"), fit.contrasts("g"), fit.slopes()
        means = truth(x.mean(), SHIFTS)
        slope = np.mean(truth(x + 1e-6, SHIFTS[g]) - truth(x - 1e-6, SHIFTS[g])) / 2e-6
        truths = means, means[[0, 0, 1]] - means[[1, 2, 2]], slope
        inside = [(own.low <= true) & (true <= own.high) for own, true in zip(answers, truths, strict=True)]
        held.append([inside[0].mean(), inside[1].all(), inside[2].mean()])
    return [name, str(n), str(runs), *(f"{share:.1%}" for share in np.mean(held, axis=0))]


def rows():
    yield from map(coverage, CASES)


if __name__ == "__main__":
    for case in sys.argv[2:] or CASES:
        print(coverage(case, float(sys.argv[1])), flush=True)
