"""How often the 95% bands of a local fit with the automatic span hold the truth."""

import numpy as np

from batten import LocalRegression
from benchmarks.harness import verdict

HEADER = [
    "Curve",
    "Noise",
    "Pointwise",
    "Ends",
    "Simultaneous",
    "Prediction, quiet half",
    "Prediction, noisy half",
    "Targets",
]
RUNS, ROWS = 300, 400
CURVES = {
    "sine": lambda x: np.sin(2 * np.pi * x),
    "bump on a slope": lambda x: x + 1.5 * np.exp(-(((x - 0.5) / 0.1) ** 2)),
    "exponential": lambda x: np.exp(3 * x) / 5,
    "line": lambda x: 2 * x,
}
NOISES = {"constant": lambda x: 0.3 + 0 * x, "growing": lambda x: 0.1 + 0.5 * x}


def one_run(curve, noise, rng):
    x = rng.random(ROWS)
    model = LocalRegression().fit(x[:, None], curve(x) + noise(x) * rng.standard_normal(ROWS))
    grid = np.linspace(x.min(), x.max(), 100)

    def holds(kind, values):
        lower, upper = model.predict_interval(grid[:, None], kind=kind).T
        return (lower <= values) & (values <= upper)

    mean, fresh = (
        holds("confidence", curve(grid)),
        holds("prediction", curve(grid) + noise(grid) * rng.standard_normal(100)),
    )
    return (
        mean.mean(),
        mean[[0, -1]].mean(),
        holds("simultaneous", curve(grid)).all(),
        fresh[:50].mean(),
        fresh[50:].mean(),
    )


def rows():
    rng = np.random.default_rng(0)
    for name, curve in CURVES.items():
        for kind, noise in NOISES.items():
            shares = np.mean([one_run(curve, noise, rng) for _ in range(RUNS)], axis=0)
            met = all(0.92 <= shares[i] <= 0.98 for i in (0, 3, 4)) and min(shares[1:3]) >= 0.9
            yield [name, kind, *(f"{share:.1%}" for share in shares), verdict("all", met)]
