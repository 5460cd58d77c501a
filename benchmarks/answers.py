"""How often the diagnostics raise false alarms and find true faults, and whether a trend's interval covers.

python -m benchmarks.answers [RUNS]
"""

import sys
import warnings
from collections import Counter
from functools import partial

import numpy as np
import polars as pl

import batten


def plane(random, n=40, inputs=1, skewed=False):
    X = random.lognormal(size=(inputs, n)) if skewed else random.uniform(0, 10, (inputs, n))
    return {f"x{j}": x for j, x in enumerate(X)} | {"y": X.sum(axis=0) + random.normal(size=n)}


def replicated(random):
    x = np.repeat(np.arange(8.0), 3)
    return {"x": x, "y": x + random.normal(size=len(x))}


def memory(random, n, rho):
    noise = random.normal(size=n + 200)
    return np.convolve(noise, rho ** np.arange(200), "valid")[:n]


def series(random, n=200, rho=0.8):
    """Monthly rows that rise by 0.5 a year."""
    dates = (np.datetime64("2000-01") + np.arange(n)).astype("M8[D]")
    return {"date": dates, "y": 0.5 * dates.astype(float) / 365.25 + memory(random, n, rho)}


def spoilt(change, random):
    x = random.uniform(1, 10, 80)
    return {"x": x, "y": 2 * x + change(x, random.normal(size=80), random)}


SOUND = {
    "10 rows": partial(plane, n=10),
    "30 rows": partial(plane, n=30),
    "30 skewed rows": partial(plane, n=30, skewed=True),
    "replicates": replicated,
    "60 rows, 3 inputs": partial(plane, n=60, inputs=3),
    "500 rows, 2 inputs": partial(plane, n=500, inputs=2),
    "a series": partial(series, n=60, rho=0.0),
}
FAULTS = {
    "influential": partial(spoilt, lambda x, noise, random: noise + 7 * (x == x.max())),
    "changing_noise": partial(spoilt, lambda x, noise, random: noise * x),
    "autocorrelation": partial(spoilt, lambda x, noise, random: memory(random, 80, 0.6)),
    "lack_of_fit": partial(spoilt, lambda x, noise, random: noise + x**2 / 8),
}


def fits(make, runs, search=False, **options):
    """Of a plane, or of the default search."""
    frames = (pl.DataFrame(make(np.random.default_rng(seed))) for seed in range(runs))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", batten.BattenWarning)
        if search:
            return [batten.fit(frame, "y") for frame in frames]
        return [batten.LinearRegression(**options).fit(f.drop("y"), f["y"]).result_ for f in frames]


def alarms(make, runs, **options):
    return [[finding.kind for finding in fit.diagnostics()] for fit in fits(make, runs, **options)]


def main(runs):
    for name, make in (SOUND | FAULTS).items():
        found = alarms(make, runs)
        kinds = Counter(kind for kinds in found for kind in kinds)
        each = ", ".join(f"{kind} {count / runs:.1%}" for kind, count in kinds.most_common())
        print(f"{name:20} any {np.mean(list(map(bool, found))):6.1%}   {each}", flush=True)
    found = [kinds for make in SOUND.values() for kinds in alarms(make, runs // 20, search=True)]
    print(f"after the default search: any {np.mean(list(map(bool, found))):.1%} of {len(found)}", flush=True)
    for n, rho in ((60, 0.0), (60, 0.6), (200, 0.8), (200, 0.95)):
        trends = [fit.trend() for fit in fits(partial(series, n=n, rho=rho), runs)]
        covered = np.mean([trend.interval[0] < 0.5 < trend.interval[1] for trend in trends])
        seasons, bent = (np.mean([bool(getattr(t, name)) for t in trends]) for name in ("seasons", "halves"))
        print(
            f"{n} months, rho {rho}: covered {covered:.1%}, a season {seasons:.1%}, unsteady {bent:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
