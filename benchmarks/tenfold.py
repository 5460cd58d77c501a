"""Ten times the rows should take at most twelve times as long, and memory should grow no faster than they do."""

from functools import partial

import batten
from benchmarks import earlier, least_squares, smooth
from benchmarks.harness import HEADER, extra_megabytes, race, verdict, within

__all__ = ["HEADER", "rows"]
SEARCH = "The whole search"


def rows():
    """Memory is the peak of what the fit allocates."""

    def on_arrays(model, make, n):
        return partial(model.fit, *make(n))

    works = {
        "Least squares × 100": (
            partial(on_arrays, batten.LinearRegression(), partial(least_squares.data, d=100)),
            10**5,
        ),
        "Degrees 1 to 6": (
            partial(on_arrays, batten.PolynomialRegression(max_degree=6, cv=5), earlier.quartic),
            200_000,
        ),
        "Robust LOESS": (partial(earlier.local, d=1, span=0.3, robust=3), 10**6),
        SEARCH: (lambda n: partial(smooth.by_batten, smooth.friedman(n)[0], "y"), 10**6),
    }
    for work, (make, n) in works.items():
        jobs = make(10 * n), make(n)
        times, _ = race(*jobs, rounds=1)
        large, small = map(extra_megabytes, jobs)
        row = within(
            f"{work}, {10 * n:,} rows ({large:.0f} MB)",
            times[0],
            f"a tenth ({small:.0f} MB)",
            times[1],
            11 if work == SEARCH else 12,
        )
        goals = [row[-1], verdict("memory ≤ 10×", large <= 10.1 * small)]
        if work == SEARCH:
            goals.append(verdict("a tenth < 300 MB", small < 300))
        yield [*row[:-1], "; ".join(goals)]
