"""Where the time goes in the waits at which batten is furthest from its aims: the share of each main part."""

import time
from contextlib import ExitStack
from functools import partial
from pkgutil import resolve_name
from unittest.mock import patch

import batten
from benchmarks import earlier, waits
from benchmarks.harness import race, seconds
from benchmarks.suite import SUITE

HEADER = ["Work", "Whole", "Of which"]


def timed(job, parts):
    """The job's seconds, and those spent in each part. A part lists its functions by where they are looked up."""
    spent = dict.fromkeys(parts, 0.0)

    def watched(part, function, *arguments, **options):
        start = time.perf_counter()
        try:
            return function(*arguments, **options)
        finally:
            spent[part] += time.perf_counter() - start

    with ExitStack() as stack:
        for part, places in parts.items():
            for place in (f"batten.{own}" for own in places.split()):
                stack.enter_context(patch(place, partial(watched, part, resolve_name(place))))
        start = time.perf_counter()
        job()
        return time.perf_counter() - start, spent


def row(work, parts, job=None, rounds=5):
    job, runs = job or earlier.WORKLOADS[work](), []
    race(lambda: runs.append(timed(job, parts)), rounds=rounds)
    whole, spent = min(runs, key=lambda run: run[0])
    assert all(spent.values()), spent
    return [work, seconds(whole), "; ".join(f"{part} {own / whole:.0%}" for part, own in spent.items())]


def rows():
    tests = "linear.fit.covariance_of selection.least_squares.warn_if_serial"
    yield row(
        "100 lines on 100 × 5",
        {"the solve, in double-double": "selection.least_squares.fit_small", "tests of the residuals": tests},
    )
    tests = "models.curve._is_sound answers.dominance._warn_if_dominated"
    reading = "api.entry.open_source api.entry.find_roles api.training.gathered api.training._data"
    yield row(
        "20 named curves on 100 rows",
        {
            "starts and solver": "models.curve_fit.fit_entry",
            "tests of the residuals": tests,
            "reading the table": reading,
        },
    )
    if SUITE.exists():
        folds = {"the folds' searches, on every core": "selection.refit.refit_scores"}
        yield row("The default with its error, `pima`", folds, earlier.with_its_error("pima"))
    table = waits.groups()
    yield row(
        "100 groups searched, with their errors",
        {"the 100 searches, without the 800 of their folds": "fit"},
        lambda: batten.fit(table, "y", by="g").summary(),
        rounds=1,
    )
    yield row("The default, digits", {"Newton's method and REML": "selection.smooth.under_loss._smoothed"})
    yield row(
        "The default, Friedman 1, 1e6 × 5",
        {
            "the search of a sample": "selection.search._proposed",
            "the winner's Gram matrix": "models.least_squares.smooth_rows",
        },
    )
    yield row("Degrees 1 to 6, 2e5 × 4", {"the one pass for the moments": "selection.ladder.measure_folds"})
    yield row(
        "Robust LOESS, 1e6",
        {"four million exact local fits": "local.paths._slide", "the sort": "local.sites.sorting_order"},
    )
