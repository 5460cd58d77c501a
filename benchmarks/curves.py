"""Curves without starting values, against SciPy's `curve_fit` when it is handed the true values."""

from functools import partial

import numpy as np
from scipy.optimize import curve_fit
from scipy.special import erf

import batten
from batten.curves.catalogue import CATALOGUE
from batten.curves.named import fit_entry
from batten.curves.ranking import rank
from batten.curves.scatter import Points
from benchmarks.harness import HEADER, agree, race, under, versus, within  # noqa: F401
from tests.curves.problems import NIST, nist_table, planted

PEER = "`curve_fit` from the truth"
NAMES = {
    "erf": erf,
    "sqrt": np.sqrt,
    "cos": np.cos,
    "exp": np.exp,
    "sin": np.sin,
    "pi": np.pi,
    "min": np.minimum,
    "max": np.maximum,
}


def peer(name, x, y, truth):
    """The peer gets the curve as plain Python, as its users write it."""
    function = eval(
        f"lambda x, {', '.join(truth)}: {CATALOGUE[name].formula.replace('^', '**')}", dict(NAMES)
    )
    return lambda: curve_fit(function, x, y, list(truth.values()))[0]


def over_each(work, tables):
    return [work(*table) for table in tables]


def small(name):
    """Times for each of ten tables: the solver, the ranking and the peer."""
    rng, entry = np.random.default_rng(0), CATALOGUE[name]
    tables = [planted(name, rng, 100, decades=0) for _ in range(10)]
    peers = [peer(name, *table) for table in tables]
    works = [
        lambda x, y, _: fit_entry(entry, Points(x, y)).parameters,
        lambda x, y, _: rank(Points(x, y)),
    ]
    times, answers = race(
        *(partial(over_each, work, tables) for work in works), lambda: [p() for p in peers], rounds=3
    )
    agree([answers[0][0][parameter] for parameter in tables[0][2]], answers[2][0], 1e-3)
    return np.array(times) / len(tables)


def rows():
    times = np.array([small(name) for name in CATALOGUE])
    solver, ranking, theirs = np.median(times, axis=0)
    yield within("One named curve on 100 rows: the solver, median of the catalogue", solver, PEER, theirs, 5)
    worst = int(np.argmax(times[:, 0] / times[:, 2]))
    yield within(
        f"The same at its slowest, `{list(CATALOGUE)[worst]}`", times[worst, 0], PEER, times[worst, 2], 5
    )
    yield within("Ranking the whole catalogue on 100 rows", ranking, PEER, theirs, 100)

    fits = [
        partial(batten.fit, nist_table(name), "y", curve=problem["formula"]) for name, problem in NIST.items()
    ]
    yield under("NIST's problems with no start, median", np.median(race(*fits, rounds=2)[0]), 1, "s")

    for name in ("michaelis-menten", "4pl", "gaussian"):
        x, y, truth = planted(name, np.random.default_rng(0), 1_000_000, decades=0)
        ours = partial(batten.fit, {"x": x, "y": y}, "y", curve=name)
        (mine, theirs), (fit, values) = race(ours, peer(name, x, y, truth), rounds=3)
        agree([fit.coefficients[parameter] for parameter in truth], values, 1e-5)
        yield versus(f"`{name}` on 1e6 rows, through `batten.fit`", mine, PEER, theirs, 1)
