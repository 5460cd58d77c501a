"""Fit terms that carry penalties by least squares, with the penalties' strengths by REML."""

from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, dense, positive, spans
from batten.data.training import Data, in_memory
from batten.errors import RankWarning, listing, warn
from batten.fitting.estimate import Estimate
from batten.linalg.survey import Survey
from batten.rows import Chunk, Rows
from batten.solvers.correlated import Clustered, Independent, Serial, minimise_jointly
from batten.solvers.reml import Penalised, Smoothing
from batten.tables import number
from batten.terms.design import Design
from batten.terms.inputs import Inputs
from batten.terms.scale import Scale
from batten.terms.spline_gram import spline_gram, suits
from batten.values import frozen

_BLOCK_CELLS = 1 << 19
_NEW_SHARE = 1e-11
_PINNED = 1e40
_MOST_COLUMNS = 1500


def _repeated(gram: Array) -> Array:
    """Flag the columns that depend on earlier ones."""
    left, flags = gram.copy(), np.zeros(len(gram), bool)
    factor, failed = lapack.dpotrf(gram, lower=1)
    if not failed and (np.square(factor.diagonal()) > _NEW_SHARE * gram.diagonal()).all():
        return flags
    for j in range(len(gram)):
        flags[j] = left[j, j] <= _NEW_SHARE * gram[j, j]
        if not flags[j]:
            left[j + 1 :, j + 1 :] -= np.outer(left[j + 1 :, j], left[j, j + 1 :] / left[j, j])
    return flags


def own_smoothing(design: Design, gram: Array) -> Smoothing:
    """The terms' penalties, which are diagonal. A free column that repeats others is held at zero.

    Smooth terms give way to plain ones, so that in `a + s(a)` the spline loses its line, without a warning.
    """
    penalties, smooth = design.penalties, design.smooth_columns
    free = np.append(np.flatnonzero(~smooth), np.flatnonzero(smooth & ~penalties.any(axis=0)))
    repeated, fixed = free[_repeated(gram[np.ix_(free, free)])] if len(free) else free, np.zeros(design.size)
    fixed[repeated] = _PINNED * positive(gram.diagonal()[repeated])
    if names := [design.names[j] for j in repeated if not smooth[j]]:
        warn(
            RankWarning(f"Left out {listing(names)}, which the other terms determine. Drop a redundant term.")
        )
    return Smoothing(penalties, fixed=fixed)


@frozen
class Noise:
    """How the rows' errors hang together. A series runs along the input `order`, or else down the rows."""

    kind: type[Independent] = Independent
    order: int | None = None

    @staticmethod
    def of(data: Data, covariance: str) -> "Noise":
        """`covariance` is resolved."""
        if covariance == "HAC":
            return Noise(Serial, 0 if data.rows.width == 1 else data.time)
        return Noise(Clustered if covariance == "cluster" else Independent)

    def arranged(self, rows: Rows) -> Rows:
        if self.order is None:
            return rows
        chunk = in_memory(rows, "A series")
        return chunk.take(np.argsort(dense(chunk.X[:, [self.order]])[:, 0], kind="stable"))

    def facts(self, correlation: float) -> list[tuple[str, str]]:
        where = {Clustered: "within a group", Serial: "between neighbours"}.get(self.kind)
        return [(f"correlation {where}", number(correlation, 3))] if where else []


def summed(
    design: Design, scale: Scale, centre: Array, noise: Noise, weight: float, chunk: Chunk
) -> Independent:
    """The summary of [Z, y] − centre, with the rows' weights in units of `weight`."""

    if noise.kind is Independent and suits(design, len(chunk)):
        gram = spline_gram(design, centre, design.response(chunk, scale))
        if np.isfinite(gram).all():  # otherwise the plain route names the row at fault
            return Independent(gram / weight)

    def block(part: slice) -> Independent:
        rows = design.response(chunk.take(part), scale)
        U = design.columns(rows.X, 1)
        U[:, -1:] = rows.y
        U -= centre
        if rows.weights is not None:
            U *= np.sqrt(rows.weights / weight)[:, None]
        sums = noise.kind.of(U.T, rows.groups)
        if not np.isfinite(sums.gram.diagonal()).all():
            design.require_defined(rows.X, U, rows.positions)
        return sums

    size = max(2000, _BLOCK_CELLS // len(centre)) if noise.kind is Independent else 8000
    return reduce(add, map(block, spans(len(chunk), size)))


@frozen
class Smoothed:
    """A penalised fit of [Z, y] − `centre`, whose weights were divided by their mean, `weight`."""

    fit: Penalised
    correlation: float
    gram: Array
    centre: Array
    n: int
    weight: float

    @staticmethod
    def of(sums: Independent, centre: Array, n: int, weight: float, smoothing: Smoothing) -> "Smoothed":
        criterion = smoothing.criterion(sums.gram, n)
        fit, correlation = minimise_jointly(sums, criterion, smoothing.start, smoothing.tolerance)
        return Smoothed(fit, correlation, sums.gram, centre, n, weight)

    @property
    def theta(self) -> Array:
        """The coefficients of Z − centre for y itself."""
        return self.fit.theta + self.centre[-1] * (np.arange(len(self.fit.theta)) == 0)

    @property
    def rss(self) -> float:
        direction = np.append(-self.fit.theta, 1.0)
        return max(float(direction @ self.gram @ direction), 0.0) * self.weight

    @property
    def df(self) -> float:
        return max(self.n - float(self.fit.edf.sum()), 0.0)

    def estimate(self) -> Estimate:
        """With the posterior covariance (Wahba, 1983), which allows for the bias that the penalties cause."""
        sigma, root = np.sqrt(self.fit.noise * self.weight), self.fit.root / np.sqrt(self.weight)
        return Estimate.of(self.theta, root, sigma, self.df, self.centre[:-1])

    def statistics(self) -> dict[str, float]:
        total = (self.gram[-1, -1] - self.gram[0, -1] ** 2 / (self.gram[0, 0] or 1.0)) * self.weight
        left = self.rss / total if total > 0 else np.nan
        return {
            "sigma": float(np.sqrt(self.fit.noise * self.weight)),
            "r_squared": 1 - left,
            "adj_r_squared": 1 - left * (self.n - 1) / (self.df or np.nan),
        }


def centre_of(design: Design, scale: Scale, survey: Survey) -> Array:
    """Rough means of [Z, y], so that their squares lose no digits. Only an intercept can make up for them."""
    survey.centre(design.intercept)
    centre = np.zeros(design.size + 1)
    if design.intercept and len(survey.sample):
        few = survey.rows.take(slice(0, len(survey.sample), len(survey.sample) // 500 + 1))
        with np.errstate(all="ignore"):
            both = design.columns(few.X, 1)
            both[:, -1] = scale.to(few.y)[:, 0] - design.offsets(few.X)
            centre[1:] = np.nan_to_num(both[0] + (both - both[0]).mean(axis=0), posinf=0, neginf=0)[1:]
    return centre


def smooth_rows(
    rows: Rows, survey: Survey, design: Design, scale: Scale, noise: Noise, smoothing: Smoothing | None = None
) -> Smoothed:
    """One pass over the rows, after which nothing depends on their number. By default the penalties are the terms'."""
    centre, weight = centre_of(design, scale, survey), survey.weight / survey.n
    sums = noise.arranged(rows).reduce(partial(summed, design, scale, centre, noise, weight))
    return Smoothed.of(sums, centre, survey.n, weight, smoothing or own_smoothing(design, sums.gram))


def refined(design: Design, edf: Array, survey: Survey, residuals: Array | None) -> Design | None:
    """The design with more knots, if some term calls for them. `residuals` are those of the survey's sample."""
    inputs, pairs = Inputs(design.schema, survey.rows.X), zip(design.terms, design.places, strict=True)
    terms = tuple(term.finer(edf[place], inputs, residuals) for term, place in pairs)
    finer = replace(design, terms=terms)
    return finer if design.size < finer.size <= _MOST_COLUMNS else None
