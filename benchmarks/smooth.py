"""The speed of splines and of the smooth model. No peer's time counts until batten's error is as low as its error."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

import batten
from benchmarks.harness import HEADER, extra_megabytes, in_r, race, under, versus, within

__all__ = ["HEADER", "rows"]
CHECKED = 2000


def waves(n, inputs):
    """A table with unit noise, and the truth at its first rows."""
    rng = np.random.default_rng(0)
    table = {f"x{j}": rng.uniform(size=n) for j in range(inputs)}
    truth = sum(np.sin((8 - j) * x) for j, x in enumerate(table.values()))
    return table | {"y": truth + rng.standard_normal(n)}, truth[:CHECKED]


def friedman(n):
    table, _ = waves(n, 5)
    a, b, c, d, e, _ = table.values()
    truth = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return table | {"y": truth + np.random.default_rng(1).standard_normal(n)}, truth[:CHECKED]


def first_rows(table):
    return {name: values[:CHECKED] for name, values in table.items()}


def matrix(table):
    return np.column_stack([values for name, values in table.items() if name != "y"])


def splines(table, options=""):
    return "y ~ " + " + ".join(f"s({name}{options})" for name in table if name != "y")


def by_batten(table, target, **options):
    return batten.fit(table, target, **options).predict(first_rows(table))


def by_pygam(table):
    """One fit at the default penalty. Its search for a penalty takes eleven."""
    X = matrix(table)
    return import_module("pygam").LinearGAM().fit(X, table["y"]).predict(X[:CHECKED])


def by_gamfit(table):
    return np.ravel(import_module("gamfit").fit(table, splines(table)).predict(first_rows(table)))


def by_boosting(table):
    X = matrix(table)
    return HistGradientBoostingRegressor(random_state=0).fit(X, table["y"]).predict(X[:CHECKED])


def compared(work, truth, ours, peer, theirs, target):
    """`ours` and `theirs` are a time and the predictions. Errors against the truth may differ by chance."""
    errors = [np.sqrt(np.mean((found - truth) ** 2)) for _, found in (ours, theirs)]
    assert errors[0] <= 1.15 * errors[1], (
        f"{work}: batten errs by {errors[0]:.3g}, and {peer} by {errors[1]:.3g}"
    )
    return versus(
        f"{work} (error {errors[0]:.2g})", ours[0], f"{peer} (error {errors[1]:.2g})", theirs[0], target
    )


def timed(function, rounds):
    (time,), (answer,) = race(function, rounds=rounds)
    return time, answer


def spline_rows(work, n, inputs, target):
    """With 20 knots, as mgcv and pyGAM are given."""
    table, truth = waves(n, inputs)
    ours = timed(partial(by_batten, table, splines(table, ", k=20")), 3)
    formula = splines(table, ', bs = "cr", k = 20')
    if theirs := in_r(f"fitted(mgcv::bam({formula}, discrete = TRUE))[1:{CHECKED}]", 3, **table):
        yield compared(work, truth, ours, "mgcv's `bam(discrete=TRUE)`, `cr`, k=20", theirs, target)
    for package, peer in (("pygam", by_pygam), ("gamfit", by_gamfit)):
        if inputs == 1 and find_spec(package):
            yield compared(work, truth, ours, package, timed(partial(peer, table), 3), 1)


def scaling_rows(work, build, target, limit, **options):
    small, large = (
        partial(by_batten, table, target(table), **options) for table, _ in map(build, (10**6, 10**7))
    )
    times, _ = race(large, small, rounds=2)
    yield within(f"{work}, 1e7 rows", times[0], "the same on 1e6 rows", times[1], 11)
    yield under(f"{work}, 1e7 rows: memory beyond the data", extra_megabytes(large), limit, "MB")


def rows():
    yield from spline_rows("One spline, 1e6 rows", 10**6, 1, 20)
    yield from spline_rows("Five splines, 1e5 rows", 10**5, 5, 4)
    yield from scaling_rows("Five splines", partial(waves, inputs=5), splines, 200)
    table, truth = friedman(10**6)
    ours, theirs = (
        timed(f, 3) for f in (partial(by_batten, table, "y", model="smooth"), partial(by_boosting, table))
    )
    yield compared(
        "The smooth model, Friedman 1, 1e6 × 5", truth, ours, "HistGradientBoostingRegressor", theirs, 2
    )
    yield from scaling_rows("The smooth model", friedman, lambda table: "y", 300, model="smooth")
