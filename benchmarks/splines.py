"""Splines on simulated truths: the error beside that of mgcv's REML fit, and how often the bands cover."""

import numpy as np

import batten
from benchmarks.harness import in_r

HEADER = ["Truth", "Rows", "Formula", "Error over mgcv's", "95% bands cover"]
ROWS = 16_000
"""In all of a case's runs together."""


def bumps(x):
    """The hardest of the four functions in mgcv's `gamSim`."""
    return 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10


def four_terms(a, b, c, d):
    return 2 * np.sin(np.pi * a) + np.exp(2 * b) + bumps(c)


def two_hills(a, b):
    first, second = (
        np.exp(-(((a - u) / 0.3) ** 2) - ((b - v) / 0.4) ** 2) for u, v in ((0.2, 0.3), (0.7, 0.8))
    )
    return 1.2 * first + 0.8 * second


CASES = [
    ("A sine", lambda a: np.sin(2 * np.pi * a), 100, 0.3, "s(a)", "s(a)"),
    ("A line", lambda a: 2 * a, 100, 0.3, "s(a)", "s(a)"),
    ("Two bumps", bumps, 400, 1.0, "s(a)", "s(a, k = 20)"),
    (
        "A season",
        lambda a: np.exp(np.sin(2 * np.pi * a)),
        200,
        0.5,
        "s(a, period=1)",
        's(a, bs = "cc", k = 20)',
    ),
    (
        "Three curves and an idle input",
        four_terms,
        400,
        2.0,
        "s(a) + s(b) + s(c) + s(d)",
        "s(a) + s(b) + s(c) + s(d)",
    ),
    (
        "The same, with less noise",
        four_terms,
        1000,
        0.5,
        "s(a) + s(b) + s(c) + s(d)",
        "s(a) + s(b) + s(c, k = 25) + s(d)",
    ),
    ("Two hills", two_hills, 400, 0.15, "s(a, b)", "te(a, b, k = 7)"),
]


def by_mgcv(terms, tables):
    """Each run's fitted values, or None without R."""
    names, n = list(tables[0]), len(tables[0]["y"])
    frame = f"data.frame({', '.join(names)})[(run - 1) * {n} + 1:{n}, ]"
    knots = "list(a = 0:1)" if '"cc"' in terms else "NULL"
    fit = f'mgcv::gam(y ~ {terms}, data = {frame}, method = "REML", knots = {knots})'
    columns = {name: np.concatenate([table[name] for table in tables]) for name in names}
    found = in_r(f"sapply(1:{len(tables)}, function(run) fitted({fit}))", 1, **columns)
    return found and found[1].reshape(len(tables), n)


def rows():
    for name, function, n, noise, terms, in_mgcv in CASES:
        rng, names = np.random.default_rng(0), "abcd"[: function.__code__.co_argcount]
        inputs = rng.uniform(size=(ROWS // n, len(names), n))
        truths = np.array([function(*run) for run in inputs])
        ys = truths + rng.normal(0, noise, truths.shape)
        tables = [dict(zip(names, run, strict=True), y=y) for run, y in zip(inputs, ys, strict=True)]
        fits = [(batten.fit(table, f"y ~ {terms}"), table) for table in tables]
        limits = np.array([fit.predict_interval(table, kind="confidence") for fit, table in fits])
        covered = np.mean((limits[..., 0] <= truths) & (truths <= limits[..., 1]))
        ours, theirs = limits.mean(axis=2), by_mgcv(in_mgcv, tables)
        ratio = np.nan if theirs is None else np.linalg.norm(ours - truths) / np.linalg.norm(theirs - truths)
        yield [name, f"{n:,}", f"`{terms}`", f"{ratio:.3f}", f"{covered:.1%}"]
