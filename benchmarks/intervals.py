"""How often each 95% interval holds with no option set, by kind of model, noise and number of rows.

    python -m benchmarks intervals
    python -m benchmarks.intervals [--runs N] [--models line,search] [--noises even,uneven] [--rows 12,100]

The method is in accuracy.md.
"""

import argparse
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats
from scipy.signal import lfilter

import batten
from batten.errors import collect_warnings

COLUMNS = ["Coefficient", "Band", "Simultaneous", "New rows", "New rows, top fifth", "Answers"]
HEADER = ["Model", "Noise", "Runs", *COLUMNS, "Band width", "New rows' width"]
SIZES = (12, 30, 100, 1000, 10_000)
GRID = np.linspace(1.2, 9.8, 25)
NOISES = ("even", "uneven", "skewed", "heavy", "clustered", "autocorrelated")


def standard_noise(kind, x, rng, groups=None):
    """Of mean 0. Without `groups`, the rows are new ones, each on its own."""
    n = len(x)
    if kind == "skewed":
        return (rng.gamma(2, size=n) - 2) / np.sqrt(2)
    if kind == "heavy":
        return rng.standard_t(3, n) / np.sqrt(3)
    if kind == "clustered" and groups is not None:
        return (rng.normal(size=n)[groups] + rng.normal(size=n)) / np.sqrt(2)
    if kind == "autocorrelated" and groups is not None:
        return lfilter([0.8], [1, -0.6], rng.normal(size=n + 50))[50:]
    return rng.normal(size=n) * (x / 6 if kind == "uneven" else 1.0)


def line(x):
    return 2 + 0.5 * x


def saturation(x):
    return 20 * x / (3 + x)


def rippled(x):
    return saturation(x) + np.sin(x)


def added(mean, noise, kind, rng):
    return mean + noise


def counts(mean, noise, kind, rng):
    """Any noise but the even one scatters the rate too."""
    return rng.poisson(mean * (1 if kind == "even" else np.maximum(1 + 0.3 * noise, 0)))


def shares(mean, noise, kind, rng):
    return rng.binomial(20, np.clip(mean + (kind != "even") * 0.4 * mean * (1 - mean) * noise, 0, 1)) / 20


def classes(mean, noise, kind, rng):
    return 1 * (special.ndtr(noise) < mean)


@dataclass(frozen=True)
class Model:
    """`coefficient` is a term and its true value. `median` says that the fit estimates the noise's median."""

    target: str
    truth: Callable
    coefficient: tuple[str, float] | None = None
    options: dict = field(default_factory=dict)
    draw: Callable = added
    noises: tuple[str, ...] = NOISES
    least_rows: int = 12
    runs: int = 200
    median: bool = False

    @property
    def searches(self):
        return self.target == "y" and not self.options.keys() & {"curve", "span"}


SYMMETRIC = tuple(kind for kind in NOISES if kind != "skewed")
LIKELY = ("even", "skewed", "clustered", "autocorrelated")
MODELS = {
    "line": Model("y ~ x", line, ("x", 0.5), runs=300),
    "curve": Model("y", saturation, ("km", 3.0), {"curve": "michaelis-menten"}, runs=120),
    "spline": Model("y ~ s(x)", rippled, least_rows=30, runs=60),
    "local": Model("y", rippled, options={"span": 0.4, "degree": 2}, least_rows=30, runs=75),
    "search": Model("y", saturation, runs=20),
    "equation": Model("y", rippled, options={"model": "equation"}, least_rows=30, runs=20),
    "robust": Model("y ~ x", line, ("x", 0.5), {"loss": "robust"}, noises=SYMMETRIC, runs=120),
    "median": Model("y ~ x", line, ("x", 0.5), {"quantile": 0.5}, least_rows=30, runs=120, median=True),
    "poisson": Model(
        "y ~ x", lambda x: np.exp(2 + 0.15 * x), ("x", 0.15), {"loss": "poisson"}, counts, LIKELY
    ),
    "binomial": Model(
        "y ~ x",
        lambda x: special.expit(0.3 * x - 1.5),
        ("x", 0.3),
        {"loss": "binomial", "weight": "trials"},
        shares,
        LIKELY,
    ),
    "classifier": Model(
        "y ~ x", lambda x: special.expit(0.3 * x - 1.5), ("x", 0.3), {}, classes, ("even", *NOISES[4:]), 100
    ),
}


def _table(x, dated):
    return {"x": np.datetime64("2000-01-01", "s") + (x * 1e8).astype("m8[s]") if dated else x}


def _new_rows(x, dated):
    return _table(x, dated) if dated else x[:, None]


def _holds(limits, values):
    return (limits[:, 0] <= values) & (values <= limits[:, 1])


def _answers(name, model, fit, noise, rng):
    """Whether `invert` holds the input of a new reading, and `derive` a ratio of the coefficients."""
    if name not in ("line", "curve"):
        return np.nan
    x = rng.uniform(3, 7, 1)
    found = fit.invert(model.truth(x) + standard_noise(noise, x, rng)).to_frame("polars")
    ratio, truth = ("x/intercept", 0.25) if name == "line" else ("vmax/km", 20 / 3)
    derived = fit.derive(ratio)
    low, high = (
        found["lower"].fill_nan(None).fill_null(-np.inf),
        found["upper"].fill_nan(None).fill_null(np.inf),
    )
    return (float(low[0] <= x[0] <= high[0]) + float(derived.low <= truth <= derived.high)) / 2


def one_run(name, noise, n, rng, widths):
    """The widths and the answers cost more than the rest, so only some runs find them."""
    model, groups = MODELS[name], np.arange(n) // max(2, min(n // 12, 10))
    x = np.linspace(1, 10, n) if noise == "autocorrelated" else rng.uniform(1, 10, n)
    if noise == "clustered":
        x = 0.7 * rng.uniform(1, 10, n)[groups] + 0.3 * x
    dated = noise == "autocorrelated" and (model.searches or "s(" in model.target)
    y = model.draw(model.truth(x), standard_noise(noise, x, rng, groups), noise, rng)
    data, options = _table(x, dated) | {"y": y}, dict(model.options)
    if noise == "clustered":
        data["group"], options["group"] = groups, "group"
    if "weight" in options:
        data["trials"] = np.full(n, 20)
    grid = GRID[(x.min() <= GRID) & (x.max() >= GRID)]
    fit, at, truth = batten.fit(data, model.target, **options), _new_rows(grid, dated), model.truth(grid)
    truth = truth + (model.median and noise == "skewed") * (stats.gamma.median(2) - 2) / np.sqrt(2)
    found, band = np.full(8, np.nan), fit.predict_interval(at)
    if model.coefficient:
        terms = fit.to_frame("term", library="polars").to_dicts()
        (term,) = (own for own in terms if own["term"] == model.coefficient[0])
        found[0] = term["low"] <= model.coefficient[1] <= term["high"]
    found[1:3] = (
        _holds(band, truth).mean(),
        _holds(fit.predict_interval(at, kind="simultaneous"), truth).all(),
    )
    plain = batten.fit(data, model.target, **options, covariance="classical") if widths else None
    if plain:
        found[6] = np.diff(band).mean() / np.diff(plain.predict_interval(at)).mean()
    if not (model.median or model.draw is classes):
        many, each = (
            np.repeat(grid, 20),
            {"sample_weight": 20 if "weight" in options else 1, "kind": "prediction"},
        )
        limits = fit.predict_interval(at, **each)
        new = model.draw(model.truth(many), standard_noise(noise, many, rng), noise, rng)
        inside = _holds(limits.repeat(20, axis=0), new)
        found[3:5] = inside.mean(), inside[-len(inside) // 5 :].mean()
        if plain:
            found[7] = np.diff(limits).mean() / np.diff(plain.predict_interval(at, **each)).mean()
    with suppress(batten.BattenError):
        found[5] = _answers(name, model, fit, noise, rng) if widths else np.nan
    return found


def cell(name, noise, n, runs):
    """A row for each run that gave a fit. Each cell has its own random numbers."""
    rng, found = np.random.default_rng([n, zlib.crc32(f"{name} {noise}".encode())]), []
    for run in range(runs):
        with collect_warnings(), suppress(batten.BattenError):
            found.append(one_run(name, noise, n, rng, widths=run % 4 == 0))
    return np.array(found)


def _share(held):
    """In bold where it lies outside 93% to 97%, and over two standard errors from 95%."""
    share = round(100 * held.mean())
    doubt = 0.95 * 0.05 if np.isin(held, (0, 0.5, 1)).all() else held.var()
    plain = abs(held.mean() - 0.95) > 2 * np.sqrt(doubt / len(held))
    return f"**{share}**" if plain and not 93 <= share <= 97 else str(share)


def row(name, noise, cells):
    """Each entry has a figure for each number of rows. `cells` has None where the model needs more."""
    entries = []
    for j in range(len(HEADER) - 3):
        known = [() if runs is None else runs[~np.isnan(runs[:, j]), j] for runs in cells]
        show = _share if j < len(COLUMNS) else lambda ratios: f"{ratios.mean():.2f}"
        figures = " ".join(show(own) if len(own) else "–" for own in known)
        entries.append(figures if any(map(len, known)) else "")
    return [name, noise, str(min(len(runs) for runs in cells if runs is not None)), *entries]


def rows(runs=None, models=MODELS, noises=NOISES, sizes=SIZES):
    for name in models:
        model, count = MODELS[name], runs or MODELS[name].runs
        for noise in (kind for kind in noises if kind in model.noises):
            if max(sizes) >= model.least_rows:
                cells = [cell(name, noise, n, count) if n >= model.least_rows else None for n in sizes]
                yield row(name, noise, cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, help="of each cell; by default, costly models get fewer")
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument("--noises", default=",".join(NOISES))
    parser.add_argument("--rows", default=",".join(map(str, SIZES)))
    given = parser.parse_args()
    sizes = [int(n) for n in given.rows.split(",")]
    print("|", " | ".join(HEADER), "|")
    for cells in rows(given.runs, given.models.split(","), given.noises.split(","), sizes):
        print("|", " | ".join(cells), "|", flush=True)
