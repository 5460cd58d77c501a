"""How often the intervals of shared, derived and known-error fits hold the truth."""

import os

import numpy as np

import batten
from benchmarks import harness  # noqa: F401  (silences warnings)

HEADER = ["Fit", "Intervals of", "Runs", "Covered"]
RUNS = int(os.environ.get("BATTEN_RUNS", 1000))
DOSES, TIMES = np.tile(np.geomspace(0.01, 30, 8), 2), np.linspace(0.5, 10, 15)


def held(fit, truth):
    terms = fit.to_frame()
    return np.mean([low < truth[name] < high for name, low, high in terms[["term", "low", "high"]].rows()])


def holds(derived, truth):
    return derived.low < truth < derived.high


def shared(rng):
    y = np.r_[100 / (1 + (0.3 / DOSES) ** 1.2), 100 / (1 + (1.2 / DOSES) ** 1.2)]
    data = {"drug": np.repeat(["a", "b"], 16), "dose": np.tile(DOSES, 2), "y": rng.normal(y, 4)}
    fit = batten.fit(data, "y", curve="4pl", shared=["top", "bottom", "hill"])
    return {
        "the parameters": held(fit, {"top": 100, "bottom": 0, "hill": 1.2, "ec50[a]": 0.3, "ec50[b]": 1.2}),
        "the ratio of potencies": holds(fit.derive("ec50[b]/ec50[a]"), 4),
        "an EC90": holds(fit.derive("ec50[a]*9^(1/hill)"), 0.3 * 9 ** (1 / 1.2)),
    }


def decay(rng, x_sigma=0.0):
    y = 10 * np.exp(-0.3 * TIMES)
    data = {"t": rng.normal(TIMES, x_sigma), "y": rng.normal(y, 0.1 + 0.04 * y), "s": 0.1 + 0.04 * y}
    fit = batten.fit(data, "y", curve="decay", sigma="s", x_sigma={"t": x_sigma} if x_sigma else None)
    return {
        "the parameters": held(fit, {"initial": 10, "rate": 0.3}),
        "the half-life": holds(fit.derive("log(2)/rate"), np.log(2) / 0.3),
    }


def rows():
    cases = {
        "`4pl` for two drugs, sharing all but `ec50`; 32 rows": shared,
        "A decay with `sigma`; 15 rows": decay,
        "The same with `x_sigma`": lambda rng: decay(rng, 0.15),
    }
    for name, case in cases.items():
        runs = [case(np.random.default_rng(seed)) for seed in range(RUNS)]
        for what in runs[0]:
            yield [name, what, f"{RUNS:,}", f"{np.mean([run[what] for run in runs]):.1%}"]
