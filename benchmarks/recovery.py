"""How often each named curve finds its planted parameters, in any units, and how often its intervals hold them."""

import numpy as np

import batten
from batten.curves.catalogue import CATALOGUE
from batten.terms.calculus import evaluate
from batten.terms.parser import parse
from benchmarks.harness import verdict
from tests.curves.problems import planted

HEADER = ["Curve", "Fits", "Recovered", "Parameters' intervals", "Confidence band", "Targets"]
RUNS = 300


def one_run(name, rng):
    """A run recovers its curve if it fits as well as the truth does, within five standard errors of it."""
    x, y, truth = planted(name, rng)
    clean = evaluate(parse(CATALOGUE[name].formula, ["x"]), {"x": x}, truth)
    try:
        fit = batten.fit({"x": x, "y": y}, "y", curve=name)
    except batten.BattenError:
        return 0, 0, 0
    terms = fit.summary().terms
    true = np.array([truth[term] for term in terms["term"]])
    if name == "sinusoid":
        true[-1] += 2 * np.pi * np.round((terms["estimate"][-1] - true[-1]) / (2 * np.pi))
    held = (terms["low"] <= true) & (true <= terms["high"])
    near = held | (np.abs(terms["estimate"] - true) < 5 * terms["std_error"])
    fits = np.sum((y - fit.predict({"x": x})) ** 2) <= np.sum((y - clean) ** 2)
    lower, upper = fit.predict_interval({"x": x}, kind="confidence").T
    return fits and near.all(), held.mean(), np.mean((lower <= clean) & (clean <= upper))


def rows():
    for name in CATALOGUE:
        rng = np.random.default_rng(0)
        recovered, held, band = np.mean([one_run(name, rng) for _ in range(RUNS)], axis=0)
        goals = verdict("≥ 99%", recovered >= 0.99), verdict("93–97%", 0.93 <= held <= 0.97)
        yield [
            f"`{name}`",
            str(RUNS),
            *(f"{100 * share:.1f}%" for share in (recovered, held, band)),
            "; ".join(goals),
        ]
