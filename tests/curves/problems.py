"""NIST's nonlinear problems, and curves with planted parameters."""

from itertools import permutations

import numpy as np

from batten.curves.catalogue import CATALOGUE
from batten.terms.calculus import evaluate
from batten.terms.parser import parse
from tests.support import reference

NIST = reference("nist_nonlinear/certified.json")


def nist_table(name):
    problem = NIST[name]
    *columns, y = reference(f"nist_nonlinear/{problem['file']}").T
    inputs = dict(zip(problem["predictors"], columns, strict=True))
    return inputs | {"y": y if problem["response"] == "y" else np.log(y)}


def digits(name, fit):
    """The correct digits of the worst parameter and of the worst standard error, up to relabelling."""
    problem = NIST[name]
    values, errors = (np.array(problem[key], float) for key in ("values", "standard_errors"))
    found, found_errors = (
        np.array([table[b] for b in problem["parameters"]])
        for table in (fit.coefficients, fit.standard_errors)
    )
    if name == "ENSO":  # its two free cycles may come in either order
        options = ([0, 1, 2, *first, *second] for first, second in permutations([(3, 4, 5), (6, 7, 8)]))
        order = min(options, key=lambda order: np.abs(found[order] / values - 1).max())
        found, found_errors = found[order], found_errors[order]
    return tuple(
        -np.log10(np.abs(a / b - 1).max() + 1e-16) for a, b in [(found, values), (found_errors, errors)]
    )


# The range of each parameter for x in 0 to 10, and its units as powers of those of x and y.
_X, _Y, _RATE, _PURE = (1, 0), (0, 1), (-1, 0), (0, 0)
_STEP = {"bottom": (0.1, 1, _Y), "top": (2, 5, _Y)}
_PEAK = {"baseline": (-1, 1, _Y), "height": (1, 5, _Y), "center": (2, 8, _X)}
RANGES = {
    "power": {"coefficient": (1, 5, _Y), "exponent": (-1.5, 3, _PURE)},
    "exponential-growth": {"initial": (1, 5, _Y), "rate": (0.05, 0.8, _RATE)},
    "exponential-decay": {"initial": (1, 5, _Y), "rate": (0.05, 2, _RATE)},
    "plateau": {"plateau": (2, 5, _Y), "initial": (-1, 1, _Y), "rate": (0.2, 2, _RATE)},
    "first-order": {"plateau": (2, 5, _Y), "rate": (0.15, 2, _RATE)},
    "two-exponentials": {
        "fast": (2, 5, _Y),
        "fast_rate": (1.2, 3, _RATE),
        "slow": (1, 3, _Y),
        "slow_rate": (0.08, 0.3, _RATE),
    },
    "oral": {"c0": (1, 5, _Y), "ka": (1, 3, _RATE), "ke": (0.1, 0.4, _RATE)},
    "michaelis-menten": {"vmax": (1, 5, _Y), "km": (0.3, 6, _X)},
    "hill": {"vmax": (1, 5, _Y), "ec50": (0.8, 5, _X), "hill": (1, 5, _PURE)},
    "4pl": {**_STEP, "ec50": (0.8, 5, _X), "hill": (1, 5, _PURE)},
    "5pl": {**_STEP, "scale": (1, 3, _X), "hill": (2, 4, _PURE), "asymmetry": (0.4, 2, _PURE)},
    "logistic": {"capacity": (1, 5, _Y), "rate": (0.6, 4, _RATE), "midpoint": (2, 8, _X)},
    "sigmoid": {**_STEP, "rate": (0.8, 4, _RATE), "midpoint": (3, 7, _X)},
    "erf-step": {**_STEP, "center": (3, 7, _X), "sigma": (0.4, 2, _X)},
    "gompertz": {"asymptote": (1, 5, _Y), "rate": (0.4, 3, _RATE), "inflection": (2, 6, _X)},
    "weibull": {**_STEP, "scale": (1.5, 5, _X), "shape": (0.9, 5, _PURE)},
    "gaussian": {**_PEAK, "sigma": (0.2, 2, _X)},
    "lorentzian": {**_PEAK, "half_width": (0.2, 2, _X)},
    "sinusoid": {
        "mean": (-3, 3, _Y),
        "amplitude": (1, 3, _Y),
        "period": (0.6, 12, _X),
        "phase": (-3, 3, _PURE),
    },
    "damped-sine": {
        "mean": (-3, 3, _Y),
        "amplitude": (1, 3, _Y),
        "rate": (0.1, 0.6, _RATE),
        "period": (0.8, 4, _X),
        "phase": (-3, 3, _PURE),
    },
    "arrhenius": {"prefactor": (1, 5, _Y), "energy": (100, 1500, _X)},
    "broken-line": {
        "level": (1, 5, _Y),
        "slope_before": (0.5, 2, (-1, 1)),
        "breakpoint": (2, 8, _X),
        "slope_after": (-2, 0, (-1, 1)),
    },
}


def planted(name, rng, n=60, noise=0.02, decades=12):
    """x, y and the true parameters, in units drawn from so many orders of magnitude."""
    unit_x, unit_y = 10 ** rng.uniform(-decades / 2, decades / 2, 2)
    x = unit_x * (np.arange(n) + rng.uniform(size=n)) * 10 / n
    x += unit_x * {"power": 1, "arrhenius": 10}.get(name, 0)
    truth = {
        parameter: rng.uniform(low, high) * unit_x ** units[0] * unit_y ** units[1]
        for parameter, (low, high, units) in RANGES[name].items()
    }
    clean = evaluate(parse(CATALOGUE[name].formula, ["x"]), {"x": x}, truth)
    return x, clean + noise * clean.std() * rng.standard_normal(n), truth
